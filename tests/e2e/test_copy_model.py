"""A random workload and random operations on a replay, with ClickHouse held against the source after each.

WALSIFT_SEED is the first seed, and WALSIFT_SEEDS says how many.
"""

import os
import random

import pytest

from copy_model import CopyModel
from harness import locations
from harness.cluster import Cluster
from sharded_replica import shard_servers

FIRST_SEED = int(os.environ.get("WALSIFT_SEED", "1"))
SEEDS = int(os.environ.get("WALSIFT_SEEDS", "4"))
STEPS = 10
# Compilers and helper threads pay off only on large tables. The other tests keep these defaults.
FOR_SMALL_TABLES = {
    "compile_expressions": 0,
    "compile_aggregate_expressions": 0,
    "compile_sort_description": 0,
    "input_format_parallel_parsing": 0,
    "output_format_parallel_formatting": 0,
    "local_filesystem_read_method": "pread",
}


@pytest.fixture(scope="module")
def servers(clickhouse_library, tmp_path_factory):
    """Every third seed has both as shards. The whole folder of the first is put back to earlier states."""
    folder = tmp_path_factory.mktemp("clickhouse")
    with shard_servers(clickhouse_library, folder, settings=FOR_SMALL_TABLES) as shards:
        yield shards


@pytest.mark.parametrize("seed", range(FIRST_SEED, FIRST_SEED + SEEDS))
def test_the_copy_equals_the_source_after_every_step(walsift, servers, require, request, tmp_path, seed):
    require(locations.installed_majors(), "PostgreSQL")
    choices = random.Random(-seed)
    cluster = Cluster.create(
        choices.choice(request.config.getoption("majors") or locations.installed_majors()),
        wal_log_hints=choices.choice(["on", "off"]),
        wal_compression=choices.choice(["on", "off"]),
        max_prepared_transactions=50,
    )
    request.addfinalizer(lambda: cluster.destroy(request.config.getoption("keep")))
    model = CopyModel(walsift, cluster, servers if seed % 3 == 0 else servers[:1], tmp_path, seed)
    request.addfinalizer(model.close)
    for _ in range(STEPS):
        model.step()
    model.finish()
    print(f"seed {seed}, PostgreSQL {cluster.major}: {model.kills} kills, {dict(model.done)}")
