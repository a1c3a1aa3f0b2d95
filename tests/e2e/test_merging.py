"""A follower merges its small files, under readers and through kills; and pyarrow reads what it writes."""

import fcntl
import json
import os
import shutil
import signal
import subprocess
import tarfile

import pytest

from clickhouse_proxy import Proxy, exception
from exports import Export, Source
from harness import locations
from harness.cluster import lsn_value
from harness.waiting import wait_until
from replica import Replica
from sharded_replica import ShardedReplica, shard_servers
from streams import running, while_alive

ARROW = """
import glob, json, sys
import pyarrow.parquet as pq
def ids(field):
    inner = field.type.field(0) if field.type.num_fields else None
    parts = [] if inner is None else list(inner.type) if inner.type.num_fields else [inner]
    return [int(each.metadata[b"PARQUET:field_id"]) for each in [field, *parts]]
files = [pq.ParquetFile(path) for path in sorted(glob.glob(sys.argv[1]))]
json.dump([{"ids": {field.name: ids(field) for field in file.schema_arrow}, "groups": file.num_row_groups,
            "rows": file.read().to_pylist()} for file in files], sys.stdout, default=str)
"""
TABLE = "CREATE TABLE t (id int PRIMARY KEY, v text, f float8, n numeric(30, 2), tags int[])"


@pytest.fixture
def pyarrow(require):
    require(locations.PYARROW.exists(), "pyarrow")
    return lambda glob: json.loads(subprocess.check_output([locations.PYARROW, "-c", ARROW, glob]))


def listing(folder):
    """The entries and the position, as docs/formats.md says to read them."""
    try:
        lines = (folder / "manifest.journal").read_text().split("\n")[:-1]
    except FileNotFoundError:
        lines = []
    if not (folder / "manifest.json").exists():
        return [], 0
    states = [json.loads((folder / "manifest.json").read_text())]
    states += [line for line in map(json.loads, lines) if line["checkpoint"] > states[0]["checkpoint"]]
    return [entry for state in states for entry in state["entries"]], lsn_value(
        states[-1]["position"]["next"]
    )


def small_batches(export, cluster, count):
    """A run for each commit, as that makes a file of each."""
    ends = []
    for i in range(count):
        value = "NULL" if i % 5 == 0 else f"repeat('{chr(122 - i % 26)}', {i * 3})"
        cluster.run(
            f"""INSERT INTO t VALUES ({i}, {value}, {"'NaN'" if i == 3 else -i}, {i} - 9, '{{{i},NULL}}');
                UPDATE t SET f = 100 WHERE id = {i - 7}; DELETE FROM t WHERE id = {i - 9} AND id % 2 = 0"""
        )
        ends.append(cluster.lsn())
    cluster.flush()
    for end in ends:
        export.run("--end", end)


def follow_to_the_end(export, cluster, *wrapper, options=()):
    """Runs a follower up to a commit of its own, and returns its exit status and messages."""
    cluster.run("INSERT INTO beat DEFAULT VALUES")
    end = cluster.lsn()
    cluster.flush()
    command = export.walsift.command(*export.arguments, "--follow", "--end", end, *options)
    done = subprocess.run([*map(str, wrapper), *command], capture_output=True, text=True, timeout=300)
    return done.returncode, done.stderr


@pytest.fixture(scope="module")
def unmerged(walsift, module_cluster, tmp_path_factory):
    source = Source(module_cluster, walsift, TABLE, "CREATE TABLE beat (n int)")
    export = source.export(tmp_path_factory.mktemp("unmerged"))
    small_batches(export, module_cluster, 33)
    return source, export


def copy_of(unmerged, folder):
    shutil.copytree(unmerged[1].folder, folder)
    return unmerged[0].export(folder)


def test_with_no_merge_a_visible_file_is_final(unmerged, tmp_path):
    export = copy_of(unmerged, tmp_path / "out")
    before = {path: path.read_bytes() for path in (export.folder / "t").iterdir()}
    assert follow_to_the_end(export, unmerged[0].cluster, options=["--no-merge"])[0] == 0
    assert {path: path.read_bytes() for path in (export.folder / "t").iterdir()} == before
    assert export.manifest()["version"] == 1 and not (export.folder / ".aliases").exists()


def test_a_merged_file_has_the_rows_and_the_bounds_of_its_members(
    unmerged, duckdb, clickhouse, pyarrow, tmp_path
):
    export, cluster = copy_of(unmerged, tmp_path / "out"), unmerged[0].cluster
    before = pyarrow(f"{export.folder}/t/*.parquet")
    history = export.changes(duckdb, "t", "t::text")
    reader = os.open(export.folder / "t", os.O_RDONLY)
    fcntl.flock(reader, fcntl.LOCK_SH)
    assert follow_to_the_end(export, cluster)[0] == 0
    assert len(list((export.folder / "t").iterdir())) == 33 and export.manifest()["version"] == 1
    os.close(reader)

    assert follow_to_the_end(export, cluster)[0] == 0
    after = pyarrow(f"{export.folder}/t/*.parquet")
    # The first file came with the table, and so ends a refill.
    assert len(after) == 10 and after[1]["groups"] == 1 and export.manifest()["version"] == 2
    assert str([row for file in after for row in file["rows"]]) == str([r for f in before for r in f["rows"]])
    assert export.changes(duckdb, "t", "t::text") == history
    assert clickhouse.query(f"SELECT toString(count()) FROM file({export.glob('t')})") == [
        [str(len(history))]
    ]
    merged = sorted((export.folder / "t").iterdir())[1]
    bounds = duckdb.query(
        f"""SELECT path_in_schema p, stats_min_value lo, stats_max_value hi, stats_null_count absent
            FROM parquet_metadata('{merged}') WHERE p IN ('id', 'f', 'n') ORDER BY p"""
    )
    expected = [("f", None, None, 0), ("id", "0", "24", 0), ("n", "-9.00", "15.00", 0)]
    assert [tuple(row.values()) for row in bounds] == expected


@pytest.mark.parametrize("call", ["rename", "unlink"])
def test_a_kill_at_each_step_of_a_merge(unmerged, duckdb, tmp_path, require, call):
    require(shutil.which("strace"), "strace")
    cluster, query = unmerged[0].cluster, "SELECT id, v, n FROM t"
    history = unmerged[1].changes(duckdb, "t", "t::text")
    calls = f"{call},{call}at" + (",renameat2" if call == "rename" else "")
    was_doubled = False
    for count in range(1, 100, 1 if call == "rename" else 9):
        export = copy_of(unmerged, tmp_path / str(count))
        killer = [
            "strace",
            "-o",
            "/dev/null",
            "-e",
            f"trace={calls}",
            "-e",
            f"inject={calls}:signal=KILL:when={count}",
        ]
        if follow_to_the_end(export, cluster, *killer)[0] == 0:
            break
        left = export.changes(duckdb, "t", "t::text")
        assert set(left) == set(history)
        was_doubled |= len(left) > len(history)
        assert len(export.current(duckdb, ["t"])["t"]) == len(cluster.run(query))
        export.run()
        assert export.changes(duckdb, "t", "t::text") == history
        listed = {
            entry["file"]: entry["bytes"]
            for entry in export.manifest()["entries"]
            if entry.get("file") and entry["table"] == "t"
        }
        assert {path.name: path.stat().st_size for path in (export.folder / "t").iterdir()} == listed
    assert was_doubled and count < 90


def test_a_damaged_or_missing_file_is_left_out_of_merges(unmerged, tmp_path):
    export = copy_of(unmerged, tmp_path / "out")
    files = sorted((export.folder / "t").iterdir())
    files[5].unlink()
    damaged = files[12].read_bytes()[:-1] + b"?"
    files[12].write_bytes(damaged)
    status, messages = follow_to_the_end(export, unmerged[0].cluster)
    assert status == 0 and f'{files[12]}" is not merged: its checksum is wrong' in messages
    assert follow_to_the_end(export, unmerged[0].cluster)[0] == 0
    assert files[12].read_bytes() == damaged


def test_readers_of_the_manifest_outlast_merges_and_ids_outlast_renames(
    walsift, cluster, duckdb, pyarrow, tmp_path
):
    source = Source(
        cluster,
        walsift,
        "CREATE TABLE t (gone int, id int PRIMARY KEY, tags text[]); ALTER TABLE t DROP gone",
    )
    export = source.export(tmp_path / "out", archive=cluster.data / "pg_wal")
    command = walsift.command(*export.arguments, "--follow", "--interval", "0")
    listed = {}

    def rows():
        return sum(entry.get("rows", 0) for entry in listing(export.folder)[0])

    with running(command) as process:
        for number in range(6):
            if number == 5:
                cluster.run("ALTER TABLE t RENAME tags TO labels")
            cluster.run(f"INSERT INTO t VALUES ({number}, '{{a}}')")
            while_alive(process, lambda n=number: rows() == n + 1, "a checkpoint")
            listed |= {e["alias"]: e["rows"] for e in listing(export.folder)[0] if "alias" in e}
        cluster.run("INSERT INTO t VALUES (6)")
        while_alive(process, lambda: rows() == 7, "a checkpoint")
        process.send_signal(signal.SIGTERM)
        assert process.wait(60) == 0
    _, old, *_, new = pyarrow(f"{export.folder}/t/*.parquet")
    assert len(old["rows"]) == 4
    assert old["ids"].pop("tags") == new["ids"].pop("labels") == [3, 2003] and old["ids"] == new["ids"]
    assert old["ids"]["id"] == [2] and old["ids"]["_exact"] == [10009, 14009, 12009]
    for alias, count in listed.items():
        assert duckdb.query(f"SELECT count(*) n FROM read_parquet('{export.folder}/.aliases/{alias}')") == [
            {"n": count}
        ]
    export.assert_equals(duckdb, cluster, t="SELECT id, '[' || labels[1] || ']' AS labels FROM t")

    backup = cluster.base_backup()
    cluster.flush()
    walsift(
        "extract", cluster.archive, "--base-backup", backup, "--format", "parquet", "--out", tmp_path / "x"
    )
    [plain] = pyarrow(f"{tmp_path}/x/t/*.parquet")
    assert plain["ids"] == {"id": [2], "labels": [3, 2003], "_exact": old["ids"]["_exact"]}


def test_ledgers_stay_valid_wherever_they_stand_in_a_merge(walsift, cluster, clickhouse, tmp_path):
    source = Source(cluster, walsift, "CREATE TABLE t (id int PRIMARY KEY); CREATE TABLE beat (n int)")
    export = source.export(tmp_path / "out", file_format="native")
    replicas = [Replica(walsift, cluster, clickhouse, tmp_path) for _ in range(4)]
    for number in range(12):
        cluster.run(f"INSERT INTO t VALUES ({number}); DELETE FROM t WHERE id = {number - 2} AND id % 2 = 0")
        if number in (3, 8):  # another table's step, in the midst of the batches
            cluster.run(f"ALTER TABLE beat ADD c{number} int")
        cluster.flush()
        export.run()
        if number == 1:
            shutil.copytree(export.folder, tmp_path / "older")
        if number in (2, 5):
            replicas[number // 3].load()
    cluster.run("ALTER TABLE t ADD later int DEFAULT 4")
    assert follow_to_the_end(export, cluster)[0] == 0
    assert len(list((export.folder / "t").iterdir())) == 12  # too few before the loader's position
    merges = []

    def merge_under_the_loader(request):
        if request.is_batch and not merges:
            (export.folder / ".walsift/loaded").unlink()  # as if it had been away for long
            merges.append(follow_to_the_end(export, cluster)[0])
        return request.forward()

    with Proxy(clickhouse, merge_under_the_loader) as proxy:
        replicas[2].url = proxy.url
        replicas[2].load()
    assert merges == [0] and replicas[2].differences() == []
    assert len(list((export.folder / "t").iterdir())) == 2
    for replica in replicas[:2]:
        replica.load()
        assert replica.differences() == []
    assert "0 rows in 0 batches" in replicas[0].load().stderr
    replicas[3].load("--prune")
    assert replicas[3].differences() == [] and list((export.folder / "t").iterdir()) == []
    replicas[0].out = tmp_path / "older"
    assert "later copy" in replicas[0].load(status=1).stderr


def test_no_merge_spans_the_position_of_the_slowest_shard(walsift, cluster, clickhouse_library, tmp_path):
    source = Source(cluster, walsift, "CREATE TABLE t (id serial PRIMARY KEY); CREATE TABLE beat (n int)")
    export = source.export(tmp_path / "out", file_format="native")

    def add_batches(count):
        for _ in range(count):
            cluster.run("INSERT INTO t DEFAULT VALUES")
            cluster.flush()
            export.run()

    with shard_servers(clickhouse_library, tmp_path) as shards:
        replica = ShardedReplica(walsift, cluster, shards, tmp_path)
        add_batches(3)
        replica.load()
        add_batches(3)
        cluster.run("ALTER TABLE t ADD later int")
        add_batches(1)

        sent = []

        def count(request):
            sent.append(request.is_batch)
            return request.forward()

        def fail_behind_the_other(request):
            if not request.is_batch:
                return request.forward()
            wait_until(lambda: sum(sent) == 2, "the first shard's batch after the step")
            return exception(497)

        with Proxy(shards[0], count) as first, Proxy(shards[1], fail_behind_the_other) as second:
            replica.urls = [first.url, second.url]
            replica.load(status=1)
        assert follow_to_the_end(export, cluster)[0] == 0
        assert len(list((export.folder / "t").iterdir())) == 7
        replica.urls = [shard.url for shard in shards]
        replica.load()
        assert follow_to_the_end(export, cluster)[0] == 0
        assert len(list((export.folder / "t").iterdir())) < 7
        replica.load()
        assert replica.differences() == []


def test_a_replay_keeps_few_files_and_sends_no_row_twice(walsift, cluster, clickhouse, tmp_path):
    source = Source(cluster, walsift, "CREATE TABLE t (id serial PRIMARY KEY)")
    replica = Replica(
        walsift, cluster, clickhouse, tmp_path, cluster.data / "pg_wal", "--catalog", source.snapshot
    )

    def has_merged():
        count = int(cluster.value("INSERT INTO t DEFAULT VALUES RETURNING id"))
        replica.wait_for(
            process, lambda: sum(e.get("rows", 0) for e in listing(replica.out)[0]) == count, "a batch"
        )
        return any("merged" in entry for entry in listing(replica.out)[0])

    with replica.following("--interval", "0") as process:
        replica.wait_for(process, has_merged, "a merge")
        replica.catch_up(process)
    count = int(cluster.value("SELECT count(*) FROM t"))
    assert f" {count} rows in {count} batches" in replica.log.read_text()
    assert len(list((replica.out / "t").iterdir())) <= count - 23


def test_the_files_of_the_last_release_are_merged_too(walsift, duckdb, tmp_path):
    with tarfile.open(locations.TESTDATA / "releases/a4f90cd.tar.xz") as archive:
        archive.extractall(tmp_path)
    export = Export(walsift, tmp_path / "parquet", "parquet", tmp_path / "archive", "--catalog", "/dev/null")
    manifest = export.manifest()
    batch = next(e for e in reversed(manifest["entries"]) if e["kind"] == "batch" and "refill" not in e)
    table, last = export.folder / batch["folder"], manifest["entries"][-1]["n"]
    for number in range(last + 1, last + 33):  # versions of the same rows, as after many checkpoints
        manifest["entries"].append(batch | {"n": number, "file": f"{number:012}.parquet"})
        shutil.copy(table / batch["file"], table / f"{number:012}.parquet")
    (export.folder / "manifest.json").write_text(json.dumps(manifest))
    with running(walsift.command(*export.arguments, "--follow", "--interval", "0")) as process:
        merged = while_alive(
            process, lambda: [e for e in listing(export.folder)[0] if "merged" in e], "a merge"
        )
    found = duckdb.query(f"SELECT count(*) n, count(DISTINCT t) d FROM '{table / merged[0]['file']}' t")
    assert found[0]["n"] == merged[0]["rows"] > found[0]["d"] >= batch["rows"]
