"""What the WAL before an export's position does not show, or no longer shows."""

import shutil
import subprocess

import pytest

from exports import Export
from harness.waiting import wait_until

TABLES = """
CREATE TABLE a (id int PRIMARY KEY);
CREATE TABLE b (id int PRIMARY KEY, v text);
INSERT INTO b VALUES (0, 'old');
"""


@pytest.fixture
def make(cluster, walsift, tmp_path):
    cluster.run(TABLES)
    first = cluster.base_backup()

    def make(*tables, backup=first):
        cluster.flush()
        entries = [word for table in tables for word in ("--table", table)]
        source = "--base-backup", backup, "--initial-load"
        return Export(walsift, tmp_path / "out", "parquet", cluster.archive, *source, *entries)

    return make


def open_a_long_job(cluster):
    job = cluster.session()
    job.run("BEGIN; UPDATE b SET v = 'new'; INSERT INTO b SELECT generate_series(1, 100), 'early'")
    for number in range(5):
        cluster.run(f"INSERT INTO a VALUES ({number})", "CHECKPOINT")
        cluster.flush()
    return job


@pytest.mark.parametrize("newer", [False, True])
def test_an_added_table_gets_a_transaction_that_was_open_and_holds_its_wal(cluster, make, duckdb, newer):
    job = open_a_long_job(cluster)
    make("a").run()
    options = {"backup": cluster.base_backup(name="newer")} if newer else {}
    export = make("a", "b", **options)
    export.run()
    export.prune(cluster)
    job.run("COMMIT")
    export = make("a", "b", **options)
    export.run()
    export.assert_equals(duckdb, cluster, "a", "b")


def test_a_first_run_holds_the_wal_of_a_transaction_that_is_older_than_the_backup(cluster, make, duckdb):
    job = open_a_long_job(cluster)
    newer = cluster.base_backup(name="newer")
    export = make("b", backup=newer)
    export.run()
    export.prune(cluster)
    job.run("COMMIT")
    make("b", backup=newer).run()
    export.assert_equals(duckdb, cluster, "b")


def test_if_that_wal_is_gone_the_added_table_is_loaded_again(cluster, make, duckdb):
    job = open_a_long_job(cluster)
    export = make("a")
    export.run()
    export.prune(cluster)
    newer = cluster.base_backup(name="newer")
    make("a", "b", backup=newer).run()
    job.run("COMMIT")
    export = make("a", "b", backup=newer)
    assert "public.b was added while transaction" in export.run("--log", "text").stderr
    export.assert_equals(duckdb, cluster, "a", "b")


@pytest.mark.parametrize("entry", ["b", "*"])
def test_a_reload_from_an_older_backup_leaves_the_dropped_table_of_that_name_alone(
    cluster, make, duckdb, entry
):
    cluster.run("DROP TABLE b", "CREATE TABLE b (id int); INSERT INTO b VALUES (1)")
    export = make(entry)
    export.run()
    for _ in range(2):
        export.run("--reload", "b")
    drops = [entry for entry in export.manifest()["entries"] if entry["kind"] == "drop"]
    assert len(drops) == len({drop["oid"] for drop in drops}) == len({drop["kept_as"] for drop in drops})
    export.assert_equals(duckdb, cluster, "b")


def test_an_old_timelines_file_does_not_pass_for_a_pruned_segment(cluster, walsift):
    cluster.run(TABLES)
    cluster.promote()
    job = cluster.session()
    job.run("BEGIN; INSERT INTO a VALUES (1)")
    forked = cluster.flush()
    backup = cluster.base_backup()
    job.run("COMMIT")
    cluster.flush()
    (cluster.archive / forked).unlink()
    events = walsift.rows(cluster.archive, "--base-backup", backup, "--initial-load", "--table", "a")
    assert [event["after"] for event in events] == [{"id": 1}]


def take_disk_snapshot(cluster):
    cluster.stop()
    subprocess.run(["cp", "-a", cluster.data, cluster.home / "disk"], check=True)
    cluster.start()


def go_back_to_disk_snapshot(cluster):
    cluster.stop("immediate")
    shutil.rmtree(cluster.data)
    (cluster.home / "disk").rename(cluster.data)
    cluster.start()


def insert_one_by_one(cluster, first, count):
    cluster.run(*(f"INSERT INTO a VALUES ({id})" for id in range(first, first + count)))


@pytest.mark.parametrize(("count", "checkpoints"), [(5, 0), (20, 0), (60, 0), (20, 5)])
def test_a_server_that_went_back_to_a_disk_snapshot_is_refused_every_time(cluster, make, count, checkpoints):
    """With 20 rows again, every record has the place of one that was exported."""
    take_disk_snapshot(cluster)
    insert_one_by_one(cluster, 0, 20)
    cluster.run("SELECT", *["CHECKPOINT"] * checkpoints)
    make("a").run()
    go_back_to_disk_snapshot(cluster)
    insert_one_by_one(cluster, 100, count)
    cluster.run("SELECT", *["CHECKPOINT"] * checkpoints)
    export = make("a")
    files = export.files()
    for _ in range(2):
        assert "put back to an earlier state" in export.run(status=1).stderr
    assert export.files() == files


def test_it_is_refused_too_when_the_last_commit_has_been_pruned(cluster, make):
    def work(first, count):
        insert_one_by_one(cluster, first, count)
        for number in range(5):
            cluster.flush()
            cluster.run(f"SELECT pg_logical_emit_message(false, 'filler', repeat('x', {count + number}0))")
            cluster.checkpoint()
        return make("a")

    take_disk_snapshot(cluster)
    work(0, 20).run()
    go_back_to_disk_snapshot(cluster)
    export = work(100, 30)
    export.prune(cluster)
    assert "put back to an earlier state" in export.run(status=1).stderr


def test_a_follower_notices_that_too(cluster, make):
    take_disk_snapshot(cluster)
    insert_one_by_one(cluster, 0, 20)
    export = make("a")
    with export.spawn("--follow", "--interval", "0.05") as follower:
        try:
            wait_until(lambda: (export.folder / "a").exists(), "the first rows")
            go_back_to_disk_snapshot(cluster)
            insert_one_by_one(cluster, 100, 20)
            cluster.flush()
            insert_one_by_one(cluster, 200, 1)
            cluster.flush()
            assert follower.wait(60) == 1
        finally:
            follower.kill()
        assert "put back to an earlier state" in follower.stderr.read()


@pytest.mark.few_majors
def test_a_load_across_wal_level_minimal_refuses_just_the_tables_that_were_written_whole(
    new_cluster, major, walsift
):
    keep = "wal_keep_size" if major >= 13 else "wal_keep_segments"
    cluster = new_cluster(**{keep: 1000})
    cluster.run(TABLES)
    backup = cluster.base_backup()
    cluster.restart(wal_level="minimal", archive_mode="off", max_wal_senders=0)
    cluster.run("CREATE TABLE bulk AS SELECT generate_series(1, 100000) id", "INSERT INTO a VALUES (1)")
    cluster.restart(wal_level="replica")
    start = cluster.checkpoint()
    load = cluster.data, "--base-backup", backup, "--initial-load", "--start", start
    assert "public.bulk was made or rewritten" in walsift("rows", *load, status=1).stderr
    assert [event["after"] for event in walsift.rows(*load, "--table", "a")] == [{"id": 1}]


@pytest.mark.majors(15)
def test_rows_that_pg_surgery_removes_are_a_gap_in_their_table(cluster, make, walsift, duckdb):
    cluster.run("CREATE EXTENSION pg_surgery", "INSERT INTO a VALUES (1), (2)")
    catalog = walsift.snapshot(cluster)
    make("a", "b").run()
    cluster.run("SELECT heap_force_kill('a', '{\"(0,1)\"}')", "INSERT INTO b VALUES (1, 'later')")
    export = make("a", "b")
    assert "pg_surgery" in export.run("--log", "text").stderr
    export.assert_equals(duckdb, cluster, "a", "b")
    events = walsift.rows(cluster.archive, "--catalog", catalog, status=3)
    assert [event["table"] for event in events if event["op"] == "gap"] == ["a"]
    walsift.rows(cluster.archive, "--catalog", catalog, "--table", "b")
