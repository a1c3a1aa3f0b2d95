"""`replay --follow` on WAL that is still being written."""

import shutil
import time

import pytest

from clickhouse_proxy import Proxy, exception
from replica import Replica

TABLE = """CREATE TABLE t (id serial PRIMARY KEY, v text);
           INSERT INTO t (v) SELECT 'old' FROM generate_series(1, 50)"""
LARGE = "(SELECT string_agg(md5(random()::text), '') FROM generate_series(1, 20000))"  # most of a segment


@pytest.fixture
def source(cluster):
    cluster.run(TABLE)
    return cluster


@pytest.fixture
def replica_of(walsift, source, clickhouse, tmp_path):
    def make(*archives):
        options = ["--base-backup", source.base_backup(), "--initial-load"]
        return Replica(walsift, source, clickhouse, tmp_path, *archives, *options)

    return make


def change_rows(server):
    server.run(
        f"INSERT INTO t (v) VALUES ('small'), ({LARGE})",
        "UPDATE t SET id = -id WHERE id % 7 = 0",
        "DELETE FROM t WHERE id = (SELECT min(id) FROM t WHERE id > 0)",
    )


def read_metrics(path):
    lines = path.read_text().splitlines() if path.exists() else []
    return {name: float(value) for name, value in (line.split() for line in lines if line[0] != "#")}


@pytest.mark.few_majors
def test_a_live_pg_wal(source, replica_of):
    replica = replica_of(source.data / "pg_wal", source.archive)
    slow = source.session()
    with replica.following() as process:
        replica.catch_up(process)
        slow.run("BEGIN", "INSERT INTO t (v) VALUES ('slow')")
        for _ in range(4):
            change_rows(source)
            replica.catch_up(process)
            source.checkpoint()  # recycles segments
        slow.run("COMMIT")
        source.run("ALTER TABLE t ADD w int DEFAULT 3")
        replica.catch_up(process)


@pytest.mark.few_majors
def test_pg_receivewals_partial_file_across_a_promotion(source, replica_of, tmp_path):
    folder = tmp_path / "wal"
    with source.receiving_wal(folder):
        replica = replica_of(folder)
        source.run("INSERT INTO t (v) VALUES ('first')")
    with replica.following() as process:
        with source.receiving_wal(folder):
            for _ in range(3):
                change_rows(source)
                replica.catch_up(process)
        source.promote()
        with source.receiving_wal(folder):
            for _ in range(2):
                change_rows(source)
                replica.catch_up(process)
    assert list(folder.glob("00000002*.partial"))


def test_a_growing_archive_across_a_failover(source, replica_of):
    replica = replica_of(source.archive)
    standby = source.standby()
    with replica.following() as process:
        change_rows(source)
        source.session().run("BEGIN", "INSERT INTO t (v) VALUES ('never committed')")
        standby.catch_up(source)
        replica.catch_up(process)
        source.stop("immediate")
        standby.promote()
        replica.cluster = standby
        change_rows(standby)
        standby.flush()
        replica.catch_up(process)
    change_rows(standby)
    standby.flush()
    replica.replay()
    assert replica.differences() == []


def test_a_failover_that_abandons_loaded_rows_stops_it(source, replica_of):
    replica = replica_of(source.archive)
    standby = source.standby(streaming=False, restore_command="")
    change_rows(source)
    source.flush()
    with replica.start("--follow") as process:
        try:
            replica.catch_up(process)
            standby.promote()
            standby.flush()
            assert process.wait(60) == 1
        finally:
            process.kill()
    assert "abandons" in replica.log.read_text()
    assert "abandons" in replica.replay(status=1).stderr
    assert replica.differences() == []


def test_a_missing_segment_stops_it_at_a_whole_transaction(source, replica_of, clickhouse, tmp_path):
    replica = replica_of(source.archive)
    source.run("INSERT INTO t (v) VALUES ('before')", "BEGIN", "INSERT INTO t (v) VALUES ('split')")
    source.flush()
    missing = source.archive / source.flush()
    source.run("COMMIT")
    source.flush()
    shutil.move(missing, tmp_path / "aside")
    assert missing.name in replica.replay(status=1).stderr
    assert clickhouse.query(f"SELECT v FROM {replica.table('t')} FINAL WHERE v != 'old'") == [["before"]]
    shutil.move(tmp_path / "aside", missing)
    replica.replay()
    assert replica.differences() == []


def test_metrics_name_the_oldest_segment_that_is_needed(source, replica_of, tmp_path):
    replica, metrics = replica_of(source.archive), tmp_path / "walsift.prom"
    source.flush()
    with replica.following("--metrics", metrics, "--prune") as process:
        for _ in range(5):
            source.run("INSERT INTO t (v) VALUES ('one')")
            source.checkpoint()
            source.flush()
        replica.wait_for(
            process, lambda: read_metrics(metrics).get("walsift_loaded_rows_total") == 55, "metrics"
        )
        replica.wait_for(process, lambda: not list(replica.out.glob("t/*")), "pruning")
    values = read_metrics(metrics)
    assert values["walsift_rows_total"] == 55
    assert values["walsift_errors_total"] == values["walsift_load_lag_seconds"] == 0
    [oldest] = [name.split('"')[1] for name in values if name.startswith("walsift_oldest_segment")]
    assert oldest in replica.log.read_text()

    unneeded = [segment for segment in source.segments() if segment.name < oldest]
    assert len(unneeded) >= 4
    for segment in unneeded:
        segment.unlink()
    change_rows(source)
    source.flush()
    replica.replay()
    assert replica.differences() == []


def test_it_exports_on_while_clickhouse_is_away_and_then_joins_the_batches(
    source, replica_of, clickhouse, tmp_path
):
    replica, metrics = replica_of(source.data / "pg_wal"), tmp_path / "walsift.prom"
    away, inserts = False, []

    def answer(request):
        if away:
            return exception(252)
        inserts.extend([request] if request.is_batch else [])
        return request.forward()

    with Proxy(clickhouse, answer) as proxy:
        replica.url = proxy.url
        with replica.following("--metrics", metrics, "--interval", "0", "--file-age", "0") as process:
            replica.catch_up(process)
            away, before = True, len(inserts)
            for _ in range(10):
                files = len(list(replica.out.glob("t/*")))
                source.run("INSERT INTO t (v) VALUES ('waits')")
                replica.wait_for(process, lambda n=files: len(list(replica.out.glob("t/*"))) > n, "a batch")
            replica.wait_for(process, lambda: read_metrics(metrics)["walsift_load_retries_total"], "a retry")
            away = False
            replica.catch_up(process)
    assert len(inserts) - before <= 2
    assert "Code: 252" in replica.log.read_text()


def test_it_inserts_less_often_when_merges_fall_behind(source, replica_of, clickhouse):
    replica = replica_of(source.data / "pg_wal")
    table, inserts = replica.table("t"), []
    replica.replay()
    clickhouse.execute(f"SYSTEM STOP MERGES {table}")
    clickhouse.execute(
        f"INSERT INTO {table} (id, _is_deleted) SELECT 1000000 + number, 1 FROM numbers(100) "
        "SETTINGS max_block_size = 1, min_insert_block_size_rows = 1, min_insert_block_size_bytes = 1"
    )

    def answer(request):
        inserts.extend([time.monotonic()] if request.is_batch else [])
        return request.forward()

    with Proxy(clickhouse, answer) as proxy:
        replica.url = proxy.url
        with replica.following("--interval", "0") as process:
            for count in range(3):
                source.run("INSERT INTO t (v) VALUES ('new')")
                replica.wait_for(process, lambda count=count: len(inserts) > count, "an insert")
    assert inserts[2] - inserts[1] >= 1
    assert replica.differences() == []


def test_a_batch_has_two_checks_which_begin_before_it_is_published(source, replica_of, clickhouse):
    replica = replica_of(source.data / "pg_wal", source.archive)
    rounds, checks = [], []

    def answer(request):
        published = len(list(replica.out.glob("t/*.zst")))
        if request.is_batch:
            rounds.append([(kind, seen < published) for kind, seen in checks])
            checks.clear()
        elif request.sql.startswith("SELECT throwIf((SELECT max((entry"):
            checks.append(("ledger", published))
        elif "' TTL ', ' CHECK '" in request.sql:
            checks.append(("tables", published))
        return request.forward()

    def has_prompt_rounds():
        source.run("INSERT INTO t (v) VALUES ('new')")
        return sum(len(each) == 2 and each[0] == ("ledger", True) for each in rounds[1:]) >= 3

    with Proxy(clickhouse, answer) as proxy:
        replica.url = proxy.url
        with replica.following("--file-age", "0") as process:
            replica.catch_up(process)
            replica.wait_for(process, has_prompt_rounds, "batches whose checks were made ahead")
            replica.catch_up(process)
    assert all({kind for kind, _ in each} == {"ledger", "tables"} for each in rounds)
