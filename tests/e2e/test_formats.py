"""What earlier releases stored still opens. testdata/formats/make.py made the samples."""

import json
import lzma
import tarfile
from collections import Counter
from pathlib import Path

import pytest

from exports import Export
from harness.cluster import lsn_value

SAMPLES = sorted((Path(__file__).parents[2] / "testdata/formats").glob("*.tar.xz"))


@pytest.fixture(params=SAMPLES, ids=lambda path: path.name)
def sample(request, tmp_path):
    with tarfile.open(request.param) as archive:
        archive.extractall(tmp_path)
    return tmp_path


def assert_gives_the_rows(walsift, duckdb, sample, folder, snapshot):
    export = Export(walsift, sample / folder, "parquet", sample / "archive", "--catalog", snapshot)
    export.run()
    tables = json.loads((sample / "rows.json").read_text())
    expected = {name: Counter(tuple(map(tuple, row)) for row in rows) for name, rows in tables.items()}
    assert export.current(duckdb, list(tables)) == expected


def test_the_snapshot_opens(walsift, duckdb, sample):
    assert_gives_the_rows(walsift, duckdb, sample, "new", sample / "catalog.json")


def test_the_export_goes_on_from_its_journal_state_and_large_values(walsift, duckdb, sample):
    checkpoint = json.loads((sample / "export/manifest.journal").read_text().splitlines()[-1])
    first_needed = lsn_value(checkpoint["position"]["restart"]) >> 20
    for segment in (sample / "archive").iterdir():
        if int(segment.name[-8:], 16) < first_needed:
            segment.unlink()
    assert_gives_the_rows(walsift, duckdb, sample, "export", "/dev/null")


def test_a_stream_goes_on_from_its_state(walsift, sample):
    """`rows --format json --table '*.*' --end 0/908000 --state` wrote it, from the first sample."""
    (sample / "state").write_bytes(lzma.decompress(SAMPLES[0].with_name("stream-1.xz").read_bytes()))
    source = [sample / "archive", "--catalog", sample / "catalog.json", "--table", "*.*"]
    rest = walsift.rows(*source, "--state", sample / "state")
    assert rest and rest == walsift.rows(*source, "--start", "0/908000")
