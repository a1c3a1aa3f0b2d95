"""An export and a replay that an earlier release began go on. testdata/releases/store.py made the samples."""

import json
import re
import tarfile
from collections import Counter

import pytest

from exports import Export, documented_sql
from harness.cluster import lsn_value
from harness.locations import TESTDATA
from replica import Replica


@pytest.fixture(params=sorted(TESTDATA.glob("releases/*.tar.xz")), ids=lambda path: path.name)
def sample(request, tmp_path):
    with tarfile.open(request.param) as archive:
        archive.extractall(tmp_path)
    return tmp_path


def expected_rows(sample):
    tables = json.loads((sample / "rows.json").read_text())
    return {name: Counter(tuple(map(tuple, row)) for row in rows) for name, rows in tables.items()}


def source_without_older_wal(sample, folder):
    """The catalog and the large values can then only come from the folder."""
    position = json.loads((sample / folder / "manifest.json").read_text())["position"]
    for segment in (sample / "archive").iterdir():
        if int(segment.name[-8:], 16) < lsn_value(position["restart"]) >> 20:
            segment.unlink()
    return [sample / "archive", "--catalog", "/dev/null"]


def test_a_parquet_export_goes_on(walsift, duckdb, sample):
    export = Export(walsift, sample / "parquet", "parquet", *source_without_older_wal(sample, "parquet"))
    before = export.files()
    export.run()
    assert before.items() < export.files().items()
    expected = expected_rows(sample)
    del expected["lists"]
    assert export.current(duckdb, list(expected)) == expected
    lists = export.changes(duckdb, "lists", "id, if(_exact['tags'] = 'NULL', NULL, tags::text)")
    assert lists == [(1, "[1, NULL]"), (2, None), (3, "[]"), (3, None), (2, "[2]")]


def restored_replica(walsift, clickhouse, sample, name):
    clickhouse.execute(f"DROP DATABASE IF EXISTS {name} SYNC")
    for statement in json.loads((sample / "clickhouse.json").read_text())[name]:
        clickhouse.execute(statement)
    source = source_without_older_wal(sample, name)
    replica = Replica(walsift, None, clickhouse, sample, *source, database=name)
    replica.out = sample / name
    return replica


def rows_as_text(replica, table):
    columns = replica.columns()[table]

    def text(name, kind):
        if "Decimal" in kind:
            return f"toDecimalString({name}, 2)"
        if "Array" in kind:
            return f"if(_exact['{name}'] = 'NULL', NULL, translate(toString({name}), '[]', '{{}}'))"
        return f"replaceOne(toString({name}), '.000000', '')"

    cells = ", ".join(text(name, kind) for name, kind in columns.items())
    rows = replica.clickhouse.query(f"SELECT {cells} FROM {replica.table(table)} FINAL")
    return Counter(tuple(zip(columns, row, strict=True)) for row in rows)


@pytest.mark.parametrize("name, options", [("kept", []), ("pruned", ["--prune"])])
def test_a_replay_goes_on_with_its_tables_and_its_ledger(walsift, clickhouse, sample, name, options):
    replica = restored_replica(walsift, clickhouse, sample, name)
    replica.replay(*options)
    expected = expected_rows(sample)
    assert {table: rows_as_text(replica, table) for table in replica.columns()} == expected
    assert "0 rows in 0 batches" in replica.replay(*options).stderr


def test_a_ttl_on_the_commit_time_asks_for_the_rows_that_had_none(walsift, clickhouse, sample):
    replica = restored_replica(walsift, clickhouse, sample, "kept")
    manifest = replica.out / "manifest.json"  # the sample has no backup, and so had no initial load
    manifest.write_text(re.sub('("initial_load": *)false', r"\1true", manifest.read_text()))
    clickhouse.execute("ALTER TABLE kept.docs MODIFY TTL toDateTime(_commit_ts) + INTERVAL 50 YEAR")
    stderr = replica.replay(status=3).stderr
    assert "public.docs is set aside" in stderr and "which is 1970 in the rows of its first load" in stderr


def test_the_documented_step_blanks_the_old_markers(walsift, clickhouse, sample):
    replica = restored_replica(walsift, clickhouse, sample, "kept")
    replica.replay()
    marker = "(7, '1987-05-04', {'price': 'NaN'}, true)"  # as it was before a rebuild dropped it
    clickhouse.execute(f"INSERT INTO kept.docs (id, day, _exact, _is_deleted) VALUES {marker}")

    def leftovers():
        rows = "".join(clickhouse.execute(f"SELECT * FROM kept.{table}") for table in ("docs", "log"))
        return [value for value in ("ERASE-ME", "1987-05-04", "NaN") if value in rows]

    assert len(leftovers()) == 3
    query = documented_sql("../CHANGELOG.md", "OPTIMIZE")
    for statement in clickhouse.execute(query, database="kept").split(";")[:-1]:
        clickhouse.execute(statement, database="kept")
    assert leftovers() == []
    assert {table: rows_as_text(replica, table) for table in replica.columns()} == expected_rows(sample)
