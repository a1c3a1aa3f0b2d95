"""Rows whose output is far larger than their WAL stay within --memory, however many threads there are."""

import re

import pytest

from exports import Export
from harness.cost import measure

NULLS = ", ".join(f"c{i} numeric(70, 2)" for i in range(200))
WORKLOADS = {
    "toasted": ("v text", "repeat('a', 1000000)", 100),
    "compressed-inline": ("v text", "repeat('a', 100000)", 1000),
    "nulls": (f"v text, {NULLS}", "NULL", 12000),
    "long-numerics": ("v numeric", "1e100000", 1000),
}


@pytest.mark.parametrize("name", WORKLOADS)
def test_rows_that_inflate(cluster, walsift, duckdb, tmp_path, name):
    columns, value, count = WORKLOADS[name]
    cluster.run(f"CREATE TABLE t (id int PRIMARY KEY, {columns})", "CHECKPOINT")
    source = cluster.archive, "--catalog", walsift.snapshot(cluster)
    cluster.run(f"INSERT INTO t (id, v) SELECT id, {value} FROM generate_series(1, {count}) id")
    cluster.flush()
    export = Export(walsift, tmp_path / "parquet", "parquet", *source)
    for arguments in [
        export.arguments,
        ["export", *source, "--format", "native", "--out", tmp_path / "native"],
        ["rows", *source, "--format", "json", "--op", "insert"],
    ]:
        cost = measure(walsift, *arguments, "--memory", "32MB", "--threads", 16)
        assert cost.peak_memory < (32 + 48) << 20, arguments
    ids = [int(id) for id in re.findall(rb'"after":{"id":(\d+)', cost.output)]
    assert ids == list(range(1, count + 1))
    assert export.changes(duckdb, "t", "id") == [(id,) for id in ids]
