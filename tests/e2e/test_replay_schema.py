"""Schema changes and row identity: after each one, ClickHouse's tables equal the source's."""

import itertools
from pathlib import Path

import pytest

from clickhouse_proxy import Proxy
from harness.clickhouse import ClickHouse
from replica import Replica


def read_rounds():
    """Round n has the nth line of every case."""
    cases = []
    for case in Path(__file__).with_name("schema_changes.sql").read_text().split("-- case ")[1:]:
        schema, *lines = case.strip().splitlines()
        cases.append([(schema, line) for line in lines])
    return [[line for line in lines if line] for lines in itertools.zip_longest(*cases)]


def run_round(cluster, lines):
    for schema, line in lines:
        cluster.run(f"CREATE SCHEMA IF NOT EXISTS {schema}", f"SET search_path = {schema}")
        cluster.run(*[line] if line.startswith("VACUUM") else ["BEGIN", line, "COMMIT"])


def prepare(cluster):
    first, *rounds = read_rounds()
    run_round(cluster, first)
    return [cluster.archive, "--base-backup", cluster.base_backup(), "--initial-load"], rounds


@pytest.fixture(scope="module")
def history(new_module_cluster):
    cluster = new_module_cluster()
    source, rounds = prepare(cluster)
    for lines in rounds:
        run_round(cluster, lines)
    cluster.flush()
    return cluster, source


@pytest.fixture
def replica(walsift, history, clickhouse, tmp_path):
    return Replica(walsift, history[0], clickhouse, tmp_path, *history[1])


def test_equal_after_every_change(walsift, cluster, clickhouse, tmp_path):
    source, rounds = prepare(cluster)
    replica = Replica(walsift, cluster, clickhouse, tmp_path, *source)
    for number, lines in enumerate([[], *rounds]):
        run_round(cluster, lines)
        cluster.flush()
        replica.replay("--prune")
        assert replica.differences() == [], f"round {number}"
    [kept] = [name for name in replica.columns() if name.startswith("dropped_gone__dropped_")]
    assert clickhouse.query(f"SELECT id FROM {replica.table(kept)} FINAL ORDER BY id") == [[1], [2]]


@pytest.mark.few_majors
def test_equal_after_all_changes_in_one_run_with_the_documented_rights(replica, clickhouse):
    replica.database = clickhouse.TENANT
    clickhouse.execute(f"DROP DATABASE IF EXISTS {replica.database}")
    clickhouse.execute(f"CREATE DATABASE {replica.database}")
    replica.replay(env={"CLICKHOUSE_USER": clickhouse.TENANT})
    assert replica.differences() == []


def test_every_request_may_take_effect_without_an_answer(replica, clickhouse):
    """Each is run, left unanswered, and so sent again, except EXCHANGE, which would undo itself."""
    unanswered, checks, exchanges = set(), [], []

    def lose_first_answer(request):
        answer, key = request.forward(), (request.sql, request.body)
        if request.sql.startswith("EXCHANGE"):
            exchanges.append(checks[-1])
            return b"" if exchanges.count(checks[-1]) == 1 else answer  # a wrong repeat must come to an end
        if request.sql.startswith("SELECT count()"):  # whether the new table, by its stamp, is in place
            checks.append(request.sql)
        if key in unanswered or request.sql.startswith(("SELECT", "EXISTS")):
            unanswered.discard(key)
            return answer
        unanswered.add(key)
        return b""

    with Proxy(clickhouse, lose_first_answer) as proxy:
        replica.url = proxy.url
        replica.replay()
    assert replica.differences() == []
    assert unanswered == set()
    assert exchanges and len(exchanges) == len(set(exchanges))


def test_the_dry_run_of_load_is_a_script_for_clickhouses_own_client(replica, clickhouse_library, tmp_path):
    replica.export()
    script = replica.load("--dry-run").stdout
    assert replica.columns() == {}
    with ClickHouse(clickhouse_library, tmp_path / "clickhouse", script) as loaded:
        replica.clickhouse = loaded
        assert replica.differences() == []


def test_clickhouse_parses_the_statements_for_a_cluster(replica, clickhouse):
    """They cannot be run: the tests' ClickHouse has no Keeper."""
    replica.export()
    statements = replica.load("--dry-run", "--cluster", "my `cluster").stdout.split(";\n")[:-1]
    for statement in statements:
        clickhouse.execute(f"SELECT formatQuery(unhex('{statement.encode().hex()}'))")
        if statement.startswith(("CREATE", "DROP", "RENAME", "EXCHANGE", "TRUNCATE")):
            assert "ON CLUSTER `my \\`cluster`" in statement
        assert "ENGINE" not in statement or "ENGINE = ReplicatedReplacingMergeTree" in statement
    assert any(statement.startswith("SYSTEM SYNC REPLICA") for statement in statements)


def test_a_table_whose_rows_the_wal_lacks_is_reloaded(walsift, cluster, clickhouse, tmp_path):
    cluster.run(
        "CREATE TABLE t (id int PRIMARY KEY) PARTITION BY RANGE (id); CREATE TABLE other (id int)",
        "CREATE TABLE a PARTITION OF t FOR VALUES FROM (0) TO (10); INSERT INTO t VALUES (1)",
        "CREATE SCHEMA outside; CREATE TABLE outside.p (id int PRIMARY KEY)",
        "INSERT INTO outside.p VALUES (11)",
    )
    replica = Replica(
        walsift, cluster, clickhouse, tmp_path, cluster.archive, "--table", "public.*", "--initial-load"
    )
    first = cluster.base_backup()
    cluster.run(
        "ALTER TABLE t ATTACH PARTITION outside.p FOR VALUES FROM (10) TO (20); INSERT INTO other VALUES (1)",
        "ALTER TABLE a SET UNLOGGED; INSERT INTO t VALUES (2)",
        "INSERT INTO other VALUES (2)",
    )
    cluster.flush()
    assert "public.t is set aside" in replica.replay("--base-backup", first, status=3).stderr
    assert clickhouse.query(f"SELECT id FROM {replica.table('other')} FINAL ORDER BY id") == [[1], [2]]
    assert clickhouse.query(f"SELECT id FROM {replica.table('t')} FINAL ORDER BY id") == [[1], [11]]

    cluster.run("ALTER TABLE a SET LOGGED")
    second = cluster.base_backup(name="second")
    cluster.run("INSERT INTO t VALUES (3)", "INSERT INTO other VALUES (3)")
    cluster.flush()
    replica.replay("--base-backup", second)
    assert [problem for problem in replica.differences() if not problem.startswith("outside_p ")] == []


def test_marks_of_unknown_values_follow_their_columns(walsift, cluster, clickhouse, tmp_path):
    cluster.run(
        "CREATE TABLE t (id int PRIMARY KEY, n int, a text, b text)",
        "INSERT INTO t SELECT 1, 0, v, v FROM "
        "(SELECT string_agg(md5(g::text), '') v FROM generate_series(1, 500) g) large",
    )
    cluster.flush()
    for segment in cluster.segments():
        segment.unlink()
    cluster.checkpoint()
    replica = Replica(
        walsift, cluster, clickhouse, tmp_path, cluster.archive, "--catalog", walsift.snapshot(cluster)
    )
    cluster.run("INSERT INTO t VALUES (2)", "UPDATE t SET n = 1")
    cluster.flush()
    assert "--on-unknown=mark" in replica.replay(status=1).stderr

    for change, marks in [
        ("SELECT", ["a", "b"]),
        ("ALTER TABLE t RENAME a TO c", ["c", "b"]),
        ("ALTER TABLE t DROP b", ["c"]),
        ("ALTER TABLE t RENAME id TO key; ALTER TABLE t RENAME c TO d", ["d"]),
    ]:
        cluster.run(change)
        cluster.flush()
        replica.replay("--on-unknown=mark", status=3 if change == "SELECT" else 0)
        assert clickhouse.query(f"SELECT _unknown FROM {replica.table('t')} FINAL ORDER BY 1") == [
            [[]],
            [marks],
        ]
