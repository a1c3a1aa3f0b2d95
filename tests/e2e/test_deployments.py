"""Replicas, Cloud, old servers and proxies. None can be run here, so a proxy plays their answers."""

import re

import pytest

from clickhouse_proxy import QUERY_ID_IN_USE, Answer, Proxy, exception
from replica import Replica

CLUSTERS = "c\t1\t1\t1\ta:9000\nc\t1\t1\t0\tb:9000\n"


@pytest.fixture(scope="module")
def exported(new_module_cluster, walsift, tmp_path_factory):
    cluster = new_module_cluster()
    cluster.run(
        "CREATE TYPE mood AS ENUM ('ok'); CREATE TABLE t (id int PRIMARY KEY, m mood, v int)",
        "INSERT INTO t SELECT g, 'ok', g FROM generate_series(1, 20) g",
    )
    source = [cluster.archive, "--base-backup", cluster.base_backup(), "--initial-load"]
    cluster.run("ALTER TYPE mood RENAME VALUE 'ok' TO 'fine'", "ALTER TABLE t RENAME v TO w")
    cluster.flush()
    folder = tmp_path_factory.mktemp("export")
    walsift("export", *source, "--format", "native", "--out", folder / "out")
    return cluster, folder


@pytest.fixture
def replica(walsift, exported, clickhouse):
    return Replica(walsift, exported[0], clickhouse, exported[1])


def rows(text):
    return Answer(200, {"X-ClickHouse-Query-Id": "1"}, text.encode())


def as_one_server(request):
    """Runs a statement without what needs Keeper."""
    if request.sql.startswith("SYSTEM SYNC REPLICA"):
        return rows("")
    if not request.is_batch:
        sql = request.sql.replace(" ON CLUSTER `c`", "").replace("ReplicatedReplacing", "Replacing")
        request.body = re.sub(r"'/tables/[^']*', '\{replica\}', ", "", sql).encode()
        request.headers["Content-Length"] = str(len(request.body))
    request.path = request.path.replace("_sync=3", "_sync=2")
    return request.forward()


def load(replica, played, *options, query="", status=0):
    """`played` has answers, or functions that give them, for requests with certain words."""
    sent = []

    def answer(request):
        sent.append((request.sql, request.parameters))
        for words, reply in played.items():
            if words in request.sql and (found := reply(request) if callable(reply) else reply) is not None:
                return found
        return as_one_server(request)

    with Proxy(replica.clickhouse, answer) as proxy:
        replica.url = proxy.url + query
        stderr = replica.load(*options, status=status).stderr
    if status == 0:
        assert replica.differences() == []
    return sent, stderr


def in_turn(*answers):
    waiting = list(answers)
    return lambda request: waiting.pop(0) if waiting else None


def settings(sent, words):
    return next(parameters for sql, parameters in sent if words in sql)


@pytest.mark.parametrize(
    "played, options, message",
    [
        ({"version()": rows("24.3.18.7\n")}, [], "is version 24.3.18.7, and walsift needs 24.8"),
        ({"cloud_mode": rows("0\tOrdinary\n")}, [], "has the engine Ordinary"),
        ({}, ["--cluster", "c"], "is in no cluster `c`"),
        ({"system.clusters": rows(CLUSTERS + "c\t2\t1\t0\td:9000\n")}, ["--cluster", "c"], "shard 1 of 2"),
    ],
)
def test_what_cannot_be_kept_right_is_refused_before_any_change(replica, played, options, message):
    sent, stderr = load(replica, played, *options, status=1)
    assert message in stderr and all(sql.startswith("SELECT") for sql, _ in sent)
    assert settings(sent, "version()") == {}


def test_replicas_that_are_away_slow_or_share_a_path(replica):
    inactive = exception(341)
    inactive.body += b" Mutation is not finished because some replicas are inactive right now: b."
    queued = []

    def exchange(request):
        """The first waits in the cluster's queue beyond the timeout, and runs just before the second."""
        queued.append(request)
        if len(queued) == 2:
            as_one_server(queued[0])
        return exception(159) if len(queued) == 1 else None

    played = {
        "system.clusters": rows(CLUSTERS),
        "engine_full": rows("ReplicatedReplacingMergeTree('/tables/ledger', '{replica}', _version)\n"),
        "FORMAT Native": in_turn(*map(exception, [285, 286, 225, 473])),
        "UPDATE `w`": in_turn(inactive),
        "EXCHANGE": exchange,
    }
    sent, _ = load(replica, played, "--cluster", "c", query="/?alter_sync=2&mutations_sync=0")
    assert len(queued) == 3
    wanted = {
        "insert_quorum": "auto",
        "alter_sync": "2",
        "mutations_sync": "1",
        "max_table_size_to_drop": "0",
    }
    assert wanted.items() <= settings(sent, "FORMAT Native").items()
    made = [sql for sql, _ in sent if sql.startswith("CREATE OR REPLACE")]
    assert made and all("MergeTree('/tables/ledger_{uuid}', '{replica}', _version" in sql for sql in made)


def test_a_replicated_database_gets_replicated_tables(replica):
    sent, _ = load(replica, {"cloud_mode": rows("0\tReplicated\n")}, "--cluster", "c")
    text = "\n".join(sql for sql, _ in sent)
    assert "= ReplacingMergeTree" not in text and "ON CLUSTER" not in text
    assert text.index(f"SYSTEM SYNC REPLICA {replica.table('t')}") < text.index("EXCHANGE")


def test_cloud_reads_its_own_writes_and_waits_for_its_other_replicas(replica):
    busy = [rows("1\n")]
    played = {
        "cloud_mode": rows("1\tShared\n"),
        "clusterAllReplicas": lambda request: busy.pop() if busy else rows("0\n"),
        "FORMAT Native": in_turn(b""),
    }
    sent, _ = load(replica, played)
    copy = settings(sent, "insert_allow_materialized_columns")
    assert (copy["select_sequential_consistency"], copy["mutations_sync"]) == ("1", "3")
    assert "session_id" not in copy and not busy and not any("fsync" in sql for sql, _ in sent)
    cut = next(n for n, (sql, _) in enumerate(sent) if "FORMAT Native" in sql)
    assert "system.processes" in sent[cut + 1][0]


@pytest.mark.parametrize(
    "logged, attempts, message",
    [
        (rows("0\t\n"), 1, None),
        (rows("53\tCode: 53. It failed.\n"), 1, "It failed."),
        (exception(497), 3, "Raise the idle timeout"),
    ],
    ids=["finished", "failed", "unknown"],
)
def test_a_statement_that_outlasts_a_proxy_is_looked_up(replica, logged, attempts, message):
    marks, running = [], []

    def time_out(request):
        marks.append(request.parameters["log_comment"])
        running.append(exception(QUERY_ID_IN_USE))
        as_one_server(request)
        return Answer(504, {})

    played = {
        "UPDATE `w`": time_out,
        "SELECT 1": lambda request: running.pop() if running else None,
        "system.query_log": lambda request: logged if marks[-1] in request.sql else rows(""),
    }
    _, stderr = load(replica, played, status=1 if message else 0)
    assert len(marks) == attempts and (message or "") in stderr


def test_a_limit_on_the_body_is_named(replica):
    assert "client_max_body_size" in load(replica, {"FORMAT Native": Answer(413, {})}, status=1)[1]


def test_a_table_above_the_limit_for_drops_is_rebuilt(replica):
    load(replica, {}, query="/?max_table_size_to_drop=1")
