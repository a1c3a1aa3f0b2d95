"""A follower merges its small files, under readers and through kills; and pyarrow reads what it writes."""

import json
import os
import shutil
import signal
import subprocess
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

import pytest

from clickhouse_proxy import Proxy, exception
from exports import Source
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


@contextmanager
def following(export, cluster, *options, age="1h"):
    """Gives a function that makes a batch of its own of a commit. The follower is killed at the end."""
    command = export.walsift.command(
        *export.arguments, "--follow", "--interval=0", "--file-age", age, *options
    )
    with running(command) as process:

        def commit(statements):
            before = cluster.lsn()
            cluster.run(statements)

            def is_listed():
                return any(lsn_value(entry["lsn"]) > lsn_value(before) for entry in listing(export.folder)[0])

            while_alive(process, is_listed, "a checkpoint")

        commit.process = process
        yield commit


def live_export(source, folder, **options):
    return source.export(folder, archive=source.cluster.data / "pg_wal", **options)


def visible(export, table="t"):
    return sorted((export.folder / table).iterdir())


def recent(folder):
    return [folder / ".recent" / entry["recent"] for entry in listing(folder)[0] if "recent" in entry]


@pytest.fixture(scope="module")
def unmerged(walsift, module_cluster, tmp_path_factory):
    """The folder of a killed follower: t's first file, which ends a refill, and 12 recent batches."""
    source = Source(module_cluster, walsift, TABLE)
    export = live_export(source, tmp_path_factory.mktemp("unmerged"))
    with following(export, module_cluster) as commit:
        for i in range(13):
            value = "NULL" if i % 5 == 0 else f"repeat('{chr(122 - i % 26)}', {i * 3})"
            commit(
                f"""INSERT INTO t VALUES ({i}, {value}, {"'NaN'" if i == 3 else -i}, {i} - 9, '{{{i},NULL}}');
                    UPDATE t SET f = 100 WHERE id = {i - 7};
                    DELETE FROM t WHERE id = {i - 9} AND id % 2 = 0"""
            )
        while_alive(commit.process, lambda: recent(export.folder)[-1].exists(), "the last file")
    return source, export


def copy_of(unmerged, folder):
    shutil.copytree(unmerged[1].folder, folder)
    return live_export(unmerged[0], folder)


def test_a_merged_file_has_the_rows_and_the_bounds_of_its_members(
    unmerged, duckdb, clickhouse, pyarrow, tmp_path
):
    export = copy_of(unmerged, tmp_path / "out")
    assert len(visible(export)) == 1 and export.manifest()["version"] == 2
    members = pyarrow(f"{export.folder}/.recent/*")
    export.run()
    first, merged = pyarrow(f"{export.folder}/t/*.parquet")
    rows = sorted((row for file in members for row in file["rows"]), key=lambda r: (r["_lsn"], r["_seq"]))
    assert len(members) == 12 and merged["groups"] == 1 and str(merged["rows"]) == str(rows)
    assert clickhouse.query(f"SELECT toString(count()) FROM file({export.glob('t')})") == [
        [str(len(first["rows"]) + len(rows))]
    ]
    bounds = duckdb.query(
        f"""SELECT path_in_schema p, stats_min_value lo, stats_max_value hi, stats_null_count absent
            FROM parquet_metadata('{visible(export)[1]}') WHERE p IN ('id', 'f', 'n') ORDER BY p"""
    )
    expected = [("f", None, None, 0), ("id", "0", "12", 0), ("n", "-9.00", "3.00", 0)]
    assert [tuple(row.values()) for row in bounds] == expected


@pytest.mark.parametrize("calls", ["rename,renameat,renameat2", "unlink,unlinkat"])
def test_a_kill_at_each_step_of_a_merge(unmerged, duckdb, tmp_path, require, calls):
    require(shutil.which("strace"), "strace")
    whole = copy_of(unmerged, tmp_path / "whole")
    before, table = whole.files(), whole.current(duckdb, ["t"])
    whole.run()
    states = [{path.name: content for path, content in files.items()} for files in (before, whole.files())]
    seen = set()
    for count in range(1, 30):
        export = copy_of(unmerged, tmp_path / str(count))
        killer = ["strace", "-o/dev/null", f"-etrace={calls}", f"-einject={calls}:signal=KILL:when={count}"]
        if subprocess.run([*killer, *export.walsift.command(*export.arguments)]).returncode == 0:
            break
        seen.add(states.index({path.name: path.read_bytes() for path in visible(export)}))
        assert export.current(duckdb, ["t"]) == table
        export.run()
        assert {path.name: path.read_bytes() for path in visible(export)} == states[1]
        assert [e["file"] for e in export.manifest()["entries"] if "file" in e] == sorted(states[1])
    assert seen == {0, 1} and count < 29


def test_a_damaged_or_missing_file_has_its_table_loaded_again(unmerged, duckdb, tmp_path):
    export = copy_of(unmerged, tmp_path / "out")
    files = recent(export.folder)
    files[3].unlink()
    damaged = files[7].read_bytes()[:-1] + b"?"
    files[7].write_bytes(damaged)
    stderr = export.run(status=3).stderr
    assert f'{files[7]}" has the wrong checksum' in stderr and f'{files[3]}" is gone' in stderr
    assert [path.read_bytes() == damaged for path in visible(export)] == [False, False, False, True, False]
    assert "public.t is set aside" in export.run(status=3).stderr
    cluster = unmerged[0].cluster
    backup = cluster.base_backup()
    cluster.flush()
    export.run(cluster.archive, "--base-backup", backup)  # the backup's checkpoint may recycle segments
    found = [(row["id"], row["v"]) for row in map(dict, export.current(duckdb, ["t"])["t"].elements())]
    assert sorted(found) == sorted(cluster.run("SELECT id, v FROM t"))


def test_damage_is_noticed_in_a_file_that_has_none_to_merge_with(walsift, cluster, tmp_path):
    export = live_export(Source(cluster, walsift, TABLE), tmp_path / "out")
    with following(export, cluster) as commit:
        for i in range(2):
            commit(f"INSERT INTO t (id) VALUES ({i})")
        while_alive(commit.process, lambda: recent(export.folder)[-1].exists(), "the last file")
    [file] = recent(export.folder)
    file.write_bytes(file.read_bytes()[:-1] + b"?")
    assert f'{file}" has the wrong checksum' in export.run(status=3).stderr


def test_a_glob_and_a_taker_of_new_files_get_each_row_once(walsift, cluster, duckdb, tmp_path):
    source = Source(cluster, walsift, "CREATE TABLE t (id serial PRIMARY KEY)")
    export, taken, counts, is_done = live_export(source, tmp_path / "out"), {}, set(), False

    def read_again_and_again():
        while not is_done:
            query = f"SELECT count(*) n, count(DISTINCT id) ids, max(id) top FROM {export.glob('t')}"
            [found] = duckdb.query(query)
            assert found["n"] == found["ids"] == found["top"]
            counts.add(found["n"])

    def insert():
        commit("INSERT INTO t DEFAULT VALUES")
        for path in export.folder.glob("t/*"):
            taken.setdefault(path, path.read_bytes())
        return sum("merged" in entry and "recent" not in entry for entry in listing(export.folder)[0]) >= 3

    with following(export, cluster, age="0.5s") as commit, ThreadPoolExecutor() as pool:
        insert()
        while_alive(commit.process, lambda: list(export.folder.glob("t/*")), "a file")
        reader = pool.submit(read_again_and_again)
        try:
            while_alive(
                commit.process, lambda: insert() and (len(counts) > 1 or reader.done()), "merged files"
            )
        finally:
            is_done = True
        reader.result()
        # The age runs out with no further change, too.
        while_alive(commit.process, lambda: not recent(export.folder), "the last file")
    assert taken.items() <= export.files().items()
    assert export.changes(duckdb, "t", "id::text") == cluster.run("SELECT id::text FROM t ORDER BY t.id")


def test_readers_of_the_manifest_outlast_merges_and_ids_outlast_renames(
    walsift, cluster, duckdb, pyarrow, tmp_path
):
    source = Source(
        cluster,
        walsift,
        "CREATE TABLE t (gone int, id int PRIMARY KEY, tags text[]); ALTER TABLE t DROP gone",
    )
    export = live_export(source, tmp_path / "out")
    with following(export, cluster) as commit:
        for number in range(5):
            commit(f"INSERT INTO t VALUES ({number}, '{{a}}')")
        listed = recent(export.folder)
        commit("ALTER TABLE t RENAME tags TO labels")
        commit("INSERT INTO t VALUES (5, '{a}')")
        commit("INSERT INTO t VALUES (6)")
        commit.process.send_signal(signal.SIGTERM)
        assert commit.process.wait(60) == 0
    _, old, new = pyarrow(f"{export.folder}/t/*.parquet")
    assert len(old["rows"]) == 4
    assert old["ids"].pop("tags") == new["ids"].pop("labels") == [3, 2003] and old["ids"] == new["ids"]
    assert old["ids"]["id"] == [2] and old["ids"]["_exact"] == [10009, 14009, 12009]
    assert duckdb.query(f"SELECT count(*) n FROM read_parquet({list(map(str, listed))})") == [{"n": 4}]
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
    export = live_export(source, tmp_path / "out", file_format="native")
    replicas = [Replica(walsift, cluster, clickhouse, tmp_path) for _ in range(4)]
    with following(export, cluster) as commit:
        for number in range(12):
            commit(f"INSERT INTO t VALUES ({number}); DELETE FROM t WHERE id = {number - 2} AND id % 2 = 0")
            if number in (3, 8):  # another table's step, in the midst of the batches
                commit(f"ALTER TABLE beat ADD c{number} int")
            if number == 1:
                commit.process.send_signal(signal.SIGSTOP)
                os.waitid(os.P_PID, commit.process.pid, os.WSTOPPED)
                shutil.copytree(export.folder, tmp_path / "older")
                commit.process.send_signal(signal.SIGCONT)
            if number in (2, 5):
                replicas[number // 3].load()
    assert "COMPRESSION 'zstd'" in walsift("load", export.folder, "--dry-run").stdout
    merges = []

    def merge_under_the_loader(request):
        if request.is_batch and not merges:
            (export.folder / ".walsift/loaded").unlink()  # as if it had been away for long
            merges.append(export.run())
        return request.forward()

    with Proxy(clickhouse, merge_under_the_loader) as proxy:
        replicas[2].url = proxy.url
        replicas[2].load()
    assert merges and replicas[2].differences() == []
    assert len(visible(export)) == 2 and list((export.folder / ".recent").iterdir()) == []
    for replica in replicas[:2]:
        replica.load()
        assert replica.differences() == []
    assert "0 rows in 0 batches" in replicas[0].load().stderr
    replicas[3].load("--prune")
    assert replicas[3].differences() == [] and visible(export) == []
    replicas[0].out = tmp_path / "older"
    assert "later copy" in replicas[0].load(status=1).stderr


def test_no_merge_spans_the_position_of_the_slowest_shard(walsift, cluster, clickhouse_library, tmp_path):
    source = Source(cluster, walsift, "CREATE TABLE t (id serial PRIMARY KEY); CREATE TABLE beat (n int)")
    export = live_export(source, tmp_path / "out", file_format="native")
    insert, sent = "INSERT INTO t DEFAULT VALUES", []

    def count(request):
        sent.append(request.is_batch)
        return request.forward()

    def fail_behind_the_other(request):
        if not request.is_batch:
            return request.forward()
        wait_until(lambda: sum(sent) == 2, "the first shard's batch after the step")
        return exception(497)

    with shard_servers(clickhouse_library, tmp_path) as shards:
        replica = ShardedReplica(walsift, cluster, shards, tmp_path)
        with following(export, cluster) as commit:
            for _ in range(3):
                commit(insert)
            replica.load()
            for statement in [insert, insert, insert, "ALTER TABLE t ADD later int", insert]:
                commit(statement)
        with Proxy(shards[0], count) as first, Proxy(shards[1], fail_behind_the_other) as second:
            replica.urls = [first.url, second.url]
            replica.load(status=1)
        export.run()
        assert [e["rows"] for e in export.manifest()["entries"] if "rows" in e] == [1, 2, 1, 1, 1, 1]
        replica.urls = [shard.url for shard in shards]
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
    assert len(list((replica.out / "t").iterdir())) <= count - 30 and not list(replica.out.glob(".recent/*"))
