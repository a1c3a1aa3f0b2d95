"""Initial loads: at the start, for a table that is added later, and to get past what the WAL lacks."""

import pytest

from exports import Export
from harness.cluster import lsn_value

TABLES = """
CREATE TABLE docs (id int PRIMARY KEY, hits int, body text);
ALTER TABLE docs ALTER body SET STORAGE external;
CREATE TABLE log (line text);
CREATE TABLE later (id int PRIMARY KEY, day date);
INSERT INTO docs SELECT i, 0, repeat(md5(i::text), i % 4 * 40) FROM generate_series(1, 40) i;
INSERT INTO log SELECT 'line ' || i % 5 FROM generate_series(1, 500) i;
INSERT INTO later SELECT i, '2020-01-01' FROM generate_series(1, 50) i;
"""


def change_rows(cluster, number):
    cluster.run(
        f"UPDATE docs SET hits = hits + 1 WHERE id % 3 = {number % 3}",
        f"DELETE FROM log WHERE line = 'line {number}'; INSERT INTO log VALUES ('round {number}')",
        f"DELETE FROM later WHERE id = {number}; UPDATE later SET id = -id WHERE id = 20 + {number}",
    )
    cluster.flush()


@pytest.fixture
def export_from(cluster, walsift, tmp_path):
    cluster.run(TABLES)
    cluster.flush()
    for segment in cluster.segments():
        segment.unlink()

    def make(backup, *tables):
        entries = [word for table in tables for word in ("--table", table)]
        return Export(
            walsift, tmp_path, "parquet", cluster.archive, "--base-backup", backup, "--initial-load", *entries
        )

    return make


@pytest.mark.few_majors
def test_an_initial_load_joins_the_wal_and_tables_can_be_added(cluster, export_from, duckdb):
    backup = cluster.base_backup()
    after_backup = lsn_value(cluster.lsn())
    change_rows(cluster, 1)
    export = export_from(backup, "docs")
    export.run()
    export.assert_equals(duckdb, cluster, "docs")
    loaded = [
        row
        for row in export.changes(duckdb, "docs", "_op, _xid, _seq = _tid, _lsn::int8")
        if row[0] == "reload"
    ]
    assert (
        len(loaded) == 40
        and len(set(loaded)) == 1
        and loaded[0][1:3] == (0, "true")
        and loaded[0][3] < after_backup
    )

    change_rows(cluster, 2)
    export = export_from(backup, "docs", "log")  # from a backup that is older than the export's position
    export.run()
    export.assert_equals(duckdb, cluster, "docs", "log")

    change_rows(cluster, 3)
    newer = cluster.base_backup(name="newer")
    change_rows(cluster, 4)
    export = export_from(newer, "docs", "log", "later WHERE (id < 30)")
    export.run()
    export.assert_equals(duckdb, cluster, "docs", "log", later="SELECT * FROM later WHERE id < 30")
    assert [step["kind"] for step in export.steps("docs")] == ["create"]
    files = export.files()
    export.run()
    assert export.files() == files


@pytest.mark.parametrize(
    ("trouble", "message", "options"),
    [
        (
            [
                "ALTER TABLE later SET UNLOGGED",
                "DELETE FROM later WHERE id = 9",
                "ALTER TABLE later SET LOGGED",
            ],
            "--reload public.later",
            [],
        ),
        (
            [
                "ALTER TABLE later DROP CONSTRAINT later_pkey",
                "DELETE FROM later WHERE id != 2",
                "ALTER TABLE later ADD PRIMARY KEY (day)",
                "INSERT INTO later VALUES (0, 'infinity')",
            ],
            "--as-string",
            ["--as-string", "later.day"],
        ),
    ],
    ids=["unlogged", "key"],
)
def test_reloading_from_a_newer_backup_gets_past_a_stop(
    cluster, export_from, duckdb, trouble, message, options
):
    export = export_from(cluster.base_backup())
    change_rows(cluster, 1)
    export.run()
    cluster.run(*trouble)
    change_rows(cluster, 2)
    assert message in export.run(status=1).stderr

    export = export_from(cluster.base_backup(name="newer"))
    change_rows(cluster, 3)
    export.run("--reload", "later", *options)
    export.assert_equals(duckdb, cluster, "docs", "log", "later")
    files = export.files()
    export.run("--reload", "later", *options)
    assert export.files() == files
