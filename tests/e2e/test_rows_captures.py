"""The WAL in testdata/, which needs no server."""

import csv
import json
import subprocess
from collections import Counter

import pytest

from harness import audit, locations
from harness.recording import outline, replayed

SHOP = locations.TESTDATA / "shop"


def unpacked(path):
    return subprocess.check_output(["zstd", "--decompress", "--stdout", path], text=True)


@pytest.mark.parametrize("snapshot", ["before", "after"])
@pytest.mark.parametrize("number", locations.MAJORS)
def test_a_capture_gives_what_its_server_recorded(walsift, tmp_path, number, snapshot):
    capture = locations.TESTDATA / "captures" / str(number)
    catalog = tmp_path / "catalog.json"
    catalog.write_text(unpacked(capture / f"{snapshot}.json.zst"))
    expected = [audit.Change(*change) for change in json.loads(unpacked(capture / "expected.json.zst"))]

    events = walsift.rows(capture / "wal", "--catalog", catalog)

    audit.assert_matches(events, expected)
    assert {"rewrite items", "reload items", "create visits", "drop documents"} <= set(outline(events))


@pytest.mark.parametrize("table", ["products", "orders"])
def test_the_sample_archive_adds_up_to_its_servers_tables(walsift, table):
    events = walsift.rows(SHOP / "wal", "--catalog", SHOP / "catalog.json")
    final_rows = csv.DictReader(unpacked(SHOP / f"{table}.csv.zst").splitlines())
    assert replayed(events, table) == Counter(frozenset(row.items()) for row in final_rows)
