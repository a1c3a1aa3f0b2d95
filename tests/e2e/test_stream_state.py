"""`rows --state`, and the runbook's recipes that feed other pipelines."""

import json
import os
import re
import shutil
import signal
import subprocess
from pathlib import Path

import pytest

from exports import documented_sql
from harness.cluster import lsn_value
from streams import documented_shell, running, saved_position, while_alive, whole_lines

LARGE = "(SELECT string_agg(md5(i::text), '') FROM generate_series(1, 300) i)"


def ids(events):
    return [event["after"]["id"] for event in events if event["op"] != "m"]


@pytest.fixture
def stream(walsift, module_cluster, tmp_path):
    """The command of a stream of the table t, which begins now."""
    module_cluster.reset()
    module_cluster.run("CREATE TABLE t (id int PRIMARY KEY, v text); CREATE TABLE other (id int)")
    module_cluster.checkpoint()
    source = ["--catalog", walsift.snapshot(module_cluster), "--start", module_cluster.lsn()]
    source += ["--op", "insert"]  # and not the messages of `flush`
    return ["rows", module_cluster.archive, *source, "--format", "debezium", "--state", tmp_path / "state"]


@pytest.mark.parametrize("form", ["wal2json", "debezium"])
def test_a_table_that_arrives_with_rows_is_declared(walsift, module_cluster, tmp_path, form):
    db = module_cluster
    db.reset()
    db.run(
        """CREATE TABLE p (id int PRIMARY KEY) PARTITION BY LIST (id); CREATE TABLE filled (LIKE p);
           CREATE TABLE q (LIKE p) PARTITION BY LIST (id); CREATE TABLE q1 PARTITION OF q DEFAULT;
           INSERT INTO filled VALUES (1); INSERT INTO q VALUES (3)"""
    )
    command = ["rows", db.archive, "--base-backup", db.base_backup(name=form), "--table=p", "--table=r"]

    def run(step, *options, status):
        db.run(step)
        db.flush()
        return walsift(
            *command, "--format", form, "--state", tmp_path / "state", *options, status=status
        ).stderr

    run(
        "CREATE TABLE new (LIKE p); ALTER TABLE p ATTACH PARTITION new FOR VALUES IN (2)",
        "--initial-load",
        status=0,
    )
    assert "public.filled comes into" in run("ALTER TABLE p ATTACH PARTITION filled DEFAULT", status=3)
    assert "comes into" in run("ALTER TABLE q RENAME TO r", status=3)
    run("INSERT INTO p VALUES (4)", status=0)


def test_wal2json_needs_the_key_under_a_full_identity(walsift, module_cluster, stream):
    module_cluster.run("ALTER TABLE t REPLICA IDENTITY FULL; INSERT INTO t VALUES (1, 'a'), (2, 'a')")
    module_cluster.run("DELETE FROM t WHERE id = 1")
    module_cluster.flush()
    command = [*stream[: stream.index("--op")], "--format=wal2json", "--exclude-column"]
    assert '"identity":[{"name":"id"' in walsift(*command, "t.v").stdout
    refused = walsift(*command, "t.id", status=2)
    assert "finds its rows by it" in refused.stderr and '"D"' not in refused.stdout


def test_runs_go_on_through_open_transactions_renames_and_expired_wal(walsift, cluster, tmp_path):
    cluster.run(f"CREATE TABLE t (id int PRIMARY KEY, v text); INSERT INTO t VALUES (1, {LARGE})")
    backup = cluster.base_backup()
    command = ["rows", cluster.archive, "--base-backup", backup, "--initial-load", "--table", "t (id, v)"]

    def run():
        cluster.flush()
        outcome = walsift(
            *command, "--op=insert,update,reload", "--format=debezium", "--state", tmp_path / "state"
        )
        return outcome, [(e["op"], e["source"]["table"], e["after"]) for e in outcome.json_lines()]

    large = cluster.value("SELECT v FROM t")
    slow = cluster.session()
    slow.run("BEGIN", "INSERT INTO t VALUES (2)")
    assert run()[1] == [("r", "t", {"id": 1, "v": large})]
    assert run()[1] == []
    cluster.checkpoint()
    cluster.run("UPDATE t SET id = 1")
    assert run()[1] == [("u", "t", {"id": 1, "v": large})]
    slow.run("COMMIT")
    cluster.run("ALTER TABLE t RENAME TO u; ALTER TABLE u RENAME v TO w; ALTER TABLE u ADD hidden int")
    assert run()[1] == [("c", "t", {"id": 2, "v": None})]
    for _ in range(2):
        cluster.checkpoint()
        outcome, _ = run()
    oldest = re.search(r"from segment (\w+) on", outcome.stderr)[1]
    expired = [segment for segment in cluster.segments() if segment.name < oldest]
    assert len(expired) > 3
    for segment in expired:
        segment.unlink()
    cluster.run("UPDATE u SET w = 'x', hidden = 5 WHERE id = 2")
    assert run()[1] == [("u", "u", {"id": 2, "w": "x"})]


def test_a_follower_loses_nothing_when_it_is_killed(walsift, module_cluster, stream, tmp_path):
    out, state = tmp_path / "out", tmp_path / "state"

    def add(number):
        module_cluster.run(f"INSERT INTO t VALUES ({number})")
        end = lsn_value(module_cluster.lsn())
        module_cluster.flush()
        return end

    for number in (0, 2, 4):
        with out.open("a") as file, running(walsift.command(*stream, "--follow"), stdout=file) as process:
            end = add(number)
            while_alive(process, lambda e=end: lsn_value(saved_position(state) or "0/0") > e - 64, "a save")
            assert number in ids(whole_lines(out))
            assert "another walsift" in walsift(*stream, status=1).stderr
            add(number + 1)
            if number == 4:
                while_alive(process, lambda: 5 in ids(whole_lines(out)), "the last row")
                process.send_signal(signal.SIGTERM)
                assert process.wait(60) == 0
    found = ids(whole_lines(out))
    assert list(dict.fromkeys(found)) == list(range(6))
    assert found.count(0) == found.count(2) == 1
    assert walsift(*stream).stdout == ""


def test_a_line_that_a_crash_has_cut_does_not_spoil_the_next(walsift, module_cluster, stream, tmp_path):
    out = tmp_path / "out"
    out.write_text('{"before":nu')
    for number in range(2):
        module_cluster.run(f"INSERT INTO t VALUES ({number})")
        module_cluster.flush()
        with out.open("a") as file:
            subprocess.run(walsift.command(*stream), stdout=file, check=True)
    assert ids(map(json.loads, out.read_text().splitlines()[1:])) == [0, 1]


def test_logical_messages_come_once_and_with_their_database(walsift, cluster, tmp_path):
    cluster.run("CREATE DATABASE shop", "CREATE TABLE t (id int)")
    command = ["rows", cluster.archive, "--base-backup", cluster.base_backup(), "--format", "debezium"]
    emit = "SELECT pg_logical_emit_message({}, '{}', '\\x00ff'::bytea)".format

    def run(*options):
        cluster.flush()
        events = [e for e in walsift(*command, *options).json_lines() if e["message"]["prefix"] != "flush"]
        assert all(event["op"] == "m" and event["message"]["content"] == "AP8=" for event in events)
        return [(e["source"]["db"], e["message"]["prefix"], e["source"]["txId"] is None) for e in events]

    state = ["--dbname", "postgres", "--state", tmp_path / "state"]
    slow, shop = cluster.session(), cluster.session("shop")
    slow.run("BEGIN", emit("true", "slow"))
    shop.run(emit("true", "other"))
    cluster.run(emit("false", "alone"), "SELECT txid_current()")
    shop.run(emit("false", "other"), "SELECT txid_current()")
    alone, late = ("postgres", "alone", True), ("postgres", "slow", False)
    assert run(*state) == [alone]
    for _ in range(4):
        cluster.checkpoint()
    assert run(*state) == []
    slow.run("COMMIT")
    assert run(*state) == [late]
    assert run("--dbname", "*") == [("shop", "other", False), alone, ("shop", "other", True), late]
    assert run("--dbname", "*", "--op", "insert") == []


def test_no_position_is_saved_for_output_that_nobody_took(walsift, module_cluster, stream, tmp_path):
    module_cluster.run("INSERT INTO t VALUES (1)")
    module_cluster.flush()
    with running(walsift.command(*stream), stdout=subprocess.PIPE, stderr=subprocess.PIPE) as process:
        assert os.read(process.stdout.fileno(), 1) == b"{"
        process.stdout.close()
        assert process.wait(60) == 1 and b"has not taken" in process.stderr.read()
    with Path("/dev/full").open("w") as full:
        assert subprocess.run(walsift.command(*stream), stdout=full, stderr=subprocess.PIPE).returncode == 1
    assert "no table matches" in walsift(*stream, "--table", "tt", status=2).stderr
    assert not (tmp_path / "state").exists()
    assert ids(walsift(*stream).json_lines()) == [1]


def test_what_would_make_the_stream_wrong_is_refused(walsift, module_cluster, new_cluster, stream, tmp_path):
    state = tmp_path / "state"
    standby = module_cluster.standby(streaming=False, archive_mode="off")
    standby.promote()
    module_cluster.run("INSERT INTO t VALUES (1)")
    module_cluster.flush()
    assert ids(walsift(*stream).json_lines()) == [1]
    saved = state.read_bytes()

    def refusal(*arguments, status=1):
        outcome = walsift(*arguments, status=status)
        assert outcome.stdout == "" and state.read_bytes() == saved
        return outcome.stderr

    message = refusal(*stream, "--table", "other")
    assert "began without --table 'other'" in message and f"--start {saved_position(state)}" in message
    assert "began with --format debezium" in refusal(*[w if w != "debezium" else "json" for w in stream])
    assert "--exclude-column" in refusal(*stream, "--exclude-column", "t.v")
    assert "--xid" in refusal(*stream, "--xid", "5", status=2)
    assert "not for scripts" in refusal(*[w if w != "debezium" else "sql" for w in stream], status=2)
    assert "database" in refusal(*stream, "--dbname", "template1")
    assert "timeline 2 abandons" in refusal(*stream[:2], standby.data / "pg_wal", *stream[2:])
    stranger = new_cluster(initdb=["--data-checksums"])
    stranger.flush()
    assert "another cluster" in refusal("rows", stranger.archive, *stream[2:])
    for content, cause in ((saved[:-20], "damaged"), (b"notes\n", "not the state of a stream")):
        saved = content
        state.write_bytes(saved)
        assert cause in refusal(*stream)


def test_the_recipe_for_kafka_loses_nothing_to_a_broker_that_is_away(
    walsift, module_cluster, stream, tmp_path, require
):
    require(shutil.which("kcat"), "kcat")
    recipe = documented_shell("runbook.md", "kcat")
    source = f"{stream[1]} --catalog {stream[3]} --start {stream[5]}"
    for documented, here in (("/backups/main", source), ("sleep 10", "break")):
        assert documented in recipe
        recipe = recipe.replace(documented, here)
    variables = os.environ | {"PATH": f"{walsift.path.parent}:{os.environ['PATH']}"}

    def deliver(broker, number):
        module_cluster.run(f"INSERT INTO t VALUES ({number}, E'two\\nlines')")
        module_cluster.flush()
        subprocess.run(["bash", "-c", recipe.replace("kafka:9092", broker)], cwd=tmp_path, env=variables)

    # librdkafka's own mock cluster, which lives as long as the client that has made it
    log = tmp_path / "broker.log"
    host = ["kcat", "-P", "-b", "127.0.0.1:1", "-t", "idle", "-X", "test.mock.num.brokers=1", "-d", "mock"]
    with log.open("w") as file, running(host, stdin=subprocess.PIPE, stderr=file) as mock:
        broker = while_alive(mock, lambda: re.search(r"127\.0\.0\.1:\d{4,5}", log.read_text()), "a broker")[0]
        deliver(broker, 1)
        mock.send_signal(signal.SIGSTOP)
        deliver(f"{broker} -X message.timeout.ms=300", 2)
        mock.send_signal(signal.SIGCONT)
        deliver(broker, 3)
        consumer = ["kcat", "-C", "-b", broker, "-t", "changes", "-p", "0", "-e", "-q"]
        messages = subprocess.run(consumer, capture_output=True, check=True, timeout=120).stdout
    assert ids(map(json.loads, messages.splitlines())) == [1, 2, 3]


def test_the_recipes_fill_the_hole_in_a_table_of_peerdb_or_walshadow(
    walsift, module_cluster, clickhouse, tmp_path
):
    server = module_cluster
    server.reset()
    server.run(
        "CREATE TABLE orders (id int PRIMARY KEY, status text NOT NULL, total numeric(8, 2))",
        "INSERT INTO orders SELECT i, 'old', i FROM generate_series(1, 6) i",
    )
    start, catalog = server.checkpoint(), walsift.snapshot(server)
    server.run(
        "UPDATE orders SET status = 'a' WHERE id < 4; UPDATE orders SET status = 'b' WHERE id < 4",
        "DELETE FROM orders WHERE id IN (4, 5); UPDATE orders SET id = 60 WHERE id = 6",
        "INSERT INTO orders VALUES (7, 'new', 1.5), (8, 'brief', NULL); DELETE FROM orders WHERE id = 8",
    )
    end, resumed = server.lsn(), server.value("SELECT (extract(epoch FROM clock_timestamp()) * 1e9)::int8")
    server.run("UPDATE orders SET status = 'later' WHERE id = 2; DELETE FROM orders WHERE id = 3")
    server.run("INSERT INTO orders VALUES (5, 'back', 5)")
    server.flush()
    range_ = ["--catalog", catalog, "--start", start, "--end", end, "--table", "orders"]
    target = ["--out", tmp_path / "hole", "--url", clickhouse.url, "--target-database", "hole"]
    walsift("replay", server.archive, *range_, *target)
    clickhouse.execute("OPTIMIZE TABLE hole.orders FINAL")

    columns = "id Int32, status String, total Nullable(Decimal(8, 2))"
    tools = {
        "peerdb": (
            "_peerdb_synced_at DateTime64(9) DEFAULT now64(),"
            "_peerdb_is_deleted UInt8, _peerdb_version UInt64",
            ("_peerdb_version", "_peerdb_is_deleted", 0, int(resumed) + 1),
        ),
        "walshadow": (
            "_lsn UInt64, _xid UInt32, _commit_ts DateTime64(6, 'UTC'), _is_deleted Bool",
            ("_lsn", "_is_deleted", lsn_value(start) - 1, lsn_value(end)),
        ),
    }
    for tool, (own, (version, deleted, before, after)) in tools.items():
        engine = f"ReplacingMergeTree({version}, {deleted}) ORDER BY id"
        clickhouse.execute(f"CREATE DATABASE {tool}")
        clickhouse.execute(f"CREATE TABLE {tool}.orders ({columns}, {own}) ENGINE = {engine}")
        insert = f"INSERT INTO {tool}.orders (id, status, total, {version}, {deleted})"
        clickhouse.execute(f"{insert} SELECT number, 'old', number, {before}, 0 FROM numbers(1, 6)")
        later = f"(2, 'later', 2, {after}, 0), (3, '', NULL, {after}, 1), (5, 'back', 5, {after}, 0)"
        clickhouse.execute(f"{insert} VALUES {later}")
        recipe = documented_sql("runbook.md", f"INSERT INTO {tool}.orders")
        recipe = recipe.replace("1772357400000000000", resumed)
        for _ in range(2):
            clickhouse.execute(recipe.strip().rstrip(";"))
        found = clickhouse.query(
            f"SELECT toString(id), status, toDecimalString(total, 2) FROM {tool}.orders FINAL ORDER BY id"
        )
        assert list(map(tuple, found)) == list(map(tuple, server.run("TABLE orders ORDER BY id"))), tool
