"""The WAL in testdata/, which needs no server."""

import csv
import json
from collections import Counter

import pytest

from exports import Export
from harness import audit, locations
from harness.recording import outline, replayed
from harness.testdata import CAPTURES, REPACKED, SHOP, unpacked
from walinspect import assert_described_alike


@pytest.mark.parametrize("snapshot", ["before", "after"])
@pytest.mark.parametrize("number", locations.MAJORS + locations.OPTIONAL_MAJORS)
def test_a_capture_gives_what_its_server_recorded(walsift, tmp_path, number, snapshot):
    capture = CAPTURES / str(number)
    catalog = tmp_path / "catalog.json"
    catalog.write_bytes(unpacked(capture / f"{snapshot}.json.zst"))
    expected = [audit.Change(*change) for change in json.loads(unpacked(capture / "expected.json.zst"))]

    events = walsift.rows(capture / "wal", "--catalog", catalog)

    audit.assert_matches(events, expected)
    assert {"rewrite items", "reload items", "create visits", "drop documents"} <= set(outline(events))


@pytest.mark.parametrize("table", ["products", "orders"])
def test_the_sample_archive_adds_up_to_its_servers_tables(walsift, table):
    events = walsift.rows(SHOP / "wal", "--catalog", SHOP / "catalog.json")
    final_rows = csv.DictReader(unpacked(SHOP / f"{table}.csv.zst").decode().splitlines())
    assert replayed(events, table) == Counter(frozenset(row.items()) for row in final_rows)


def test_a_concurrent_repack_and_stored_multixacts_give_the_servers_rows(walsift, duckdb, tmp_path):
    source = [REPACKED / "wal", "--base-backup", REPACKED / "backup", "--dbname", "postgres", "--table"]
    rows = list(csv.DictReader(unpacked(REPACKED / "docs.csv.zst").decode().splitlines()))
    expected = Counter(frozenset(row.items()) for row in rows)

    extracted = walsift("extract", *source, "docs", "--format=json").json_lines()
    assert Counter(frozenset(audit.as_text(row).items()) for row in extracted) == expected
    assert not {"rewrite docs", "reload docs"} & set(outline(walsift.rows(*source, "docs")))
    for name, columns in ("keyed", ("id", "n", "body")), ("addressed", ("n", "body")):
        export = Export(walsift, tmp_path / name, "parquet", *source, f"docs ({', '.join(columns)})")
        export.run("--initial-load")
        wanted = Counter(tuple((column, row[column]) for column in columns) for row in rows)
        assert export.current(duckdb, ["docs"])["docs"] == wanted


def test_dump_describes_those_records_as_their_server_did(walsift):
    theirs = json.loads(unpacked(REPACKED / "records.json.zst"))
    assert_described_alike(walsift, REPACKED / "wal", theirs)


@pytest.mark.parametrize("magic", [0xD120, 0xD121])
def test_the_wal_of_a_beta_is_refused_by_name(walsift, tmp_path, magic):
    first = min((REPACKED / "wal").iterdir())
    (tmp_path / first.stem).write_bytes(magic.to_bytes(2, "little") + unpacked(first)[2:])
    assert "a pre-release of PostgreSQL 19" in walsift("dump", tmp_path, status=1).stderr
