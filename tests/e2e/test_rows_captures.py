"""The WAL in testdata/, which needs no server."""

import csv
import json
from collections import Counter

import pytest

from harness import audit, locations
from harness.recording import outline, replayed
from harness.testdata import CAPTURES, SHOP, unpacked


@pytest.mark.parametrize("snapshot", ["before", "after"])
@pytest.mark.parametrize("number", locations.MAJORS)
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
