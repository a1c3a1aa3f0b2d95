"""Two real servers as shards, with Distributed tables over them."""

import itertools
import re
import threading

import pytest

from clickhouse_proxy import Proxy, exception
from harness.clickhouse import ClickHouse
from sharded_replica import ShardedReplica, shard_servers

WIDE = ", ".join(f"a_column_with_a_long_name_{n} int" for n in range(40))
SETUP = f"""
    CREATE TYPE mood AS ENUM ('sad', 'ok', 'glad');
    CREATE TABLE t (id int PRIMARY KEY, code text NOT NULL, day date, tags text[]);
    INSERT INTO t SELECT g, 'c' || g, 'infinity', ARRAY['x', NULL] FROM generate_series(1, 60) g;
    CREATE TABLE typed (m mood, n numeric(6, 2), at timestamptz, f float8, {WIDE}, PRIMARY KEY (m, n, at, f));
    INSERT INTO typed SELECT 'ok', g, '2024-01-01', 0 FROM generate_series(1, 30) g;
    CREATE TABLE parted (id int NOT NULL, v int NOT NULL) PARTITION BY RANGE (id);
    CREATE TABLE part (id int NOT NULL, v int PRIMARY KEY);
    INSERT INTO part SELECT g, -g FROM generate_series(1, 30) g"""
# After each change of identity, rows are changed: a marker on another shard would not hide its row.
MIGRATIONS = [
    "UPDATE t SET id = id + 100 WHERE id % 2 = 0; DELETE FROM t WHERE id < 6",
    "ALTER TABLE t DROP CONSTRAINT t_pkey, ADD PRIMARY KEY (code)",
    "DELETE FROM t WHERE id % 3 = 0; UPDATE t SET id = -id",
    "ALTER TYPE mood RENAME VALUE 'ok' TO 'fine'",
    "ALTER TABLE typed ALTER n TYPE numeric(20, 2)",
    "DELETE FROM typed WHERE n < 9; UPDATE typed SET f = '-0' WHERE n < 20",
    "ALTER TABLE parted ATTACH PARTITION part FOR VALUES FROM (0) TO (100)",
    "DELETE FROM parted WHERE id < 10",
    "ALTER TABLE parted DETACH PARTITION part",
    "DELETE FROM part WHERE id < 20",
    "ALTER TABLE t RENAME TO renamed; DROP TABLE parted",
]


@pytest.fixture(scope="module")
def shards(clickhouse_library, tmp_path_factory):
    with shard_servers(clickhouse_library, tmp_path_factory.mktemp("shards")) as servers:
        yield servers


@pytest.fixture(scope="module")
def history(new_module_cluster):
    cluster = new_module_cluster()
    cluster.run(SETUP)
    source = [cluster.archive, "--base-backup", cluster.base_backup(), "--initial-load"]
    first = cluster.lsn()
    cluster.run(*MIGRATIONS)
    cluster.flush()
    return cluster, source, first


@pytest.fixture
def replica(walsift, history, shards, tmp_path):
    made = ShardedReplica(walsift, history[0], shards, tmp_path, *history[1])
    yield made
    made.drop()


def assert_by_the_rule(replica):
    assert replica.differences() == []
    for table, texts in ("renamed", "code"), ("part", "toString(v)"):
        for number, shard in enumerate(replica.shards):
            query = f"SELECT DISTINCT xxHash64({texts}) % 2 FROM {replica.local_table(table)}"
            assert [int(found) for (found,) in shard.query(query)] == [number]


def test_rows_follow_their_identity_through_kills(replica, shards, history):
    replica.replay("--end", history[2])
    for shard in shards:
        mine = "ADD COLUMN mine UInt8 DEFAULT 7, ADD INDEX by_day day TYPE minmax"
        shard.execute(f"ALTER TABLE {replica.local_table('t')} {mine}")
        shard.execute(
            f"ALTER TABLE {replica.local_table('t')} UPDATE mine = 9 WHERE 1 SETTINGS mutations_sync = 1"
        )
    replica.export()
    lock, left, stages, crashes = threading.Lock(), 0, set(), [shards[1]]

    def answer(request):
        nonlocal left
        reply = request.forward()
        with lock:
            if crashes and "formatRow" in request.sql and request.port == shards[1].port:
                crashes.pop().kill()
                shards[1].start()
            left -= not request.sql.startswith(("SELECT", "EXISTS"))
            if left == 0:
                stages.add(" ".join(request.sql.split()[:2]))
                process.kill()
        return reply

    with Proxy(shards[0], answer) as first, Proxy(shards[1], answer) as second:
        replica.urls = [first.url, second.url]
        for statements in itertools.count(3, 2):
            left = statements
            with replica.start("--prune") as process:
                pass
            if process.returncode >= 0:
                break
    assert process.returncode == 0, replica.log.read_text()
    assert len(stages) > 1 and not crashes and not list(replica.out.glob("*/*.zst"))
    assert replica.clickhouse.query(
        f"SELECT DISTINCT mine FROM {replica.table('renamed')} FINAL ORDER BY 1"
    ) == [[7]]
    for shard in shards:
        shard.execute(f"ALTER TABLE {replica.local_table('renamed')} DROP INDEX by_day, DROP COLUMN mine")
    assert_by_the_rule(replica)
    query = f"SELECT count() FROM {replica.table('part')} FINAL WHERE v IN (-20, -21, -22, -23)"
    assert shards[1].execute(query + " SETTINGS optimize_skip_unused_shards = 1") == "4\n"


def test_shards_go_on_when_one_loses_a_table_before_or_while_its_rows_move(replica, shards, history):
    replica.replay("--end", history[2])
    for table in "typed", "parted":
        shards[0].execute(f"DROP TABLE {replica.local_table(table)} SYNC")
    doomed = ["t"]

    def answer(request):
        if doomed and "formatRow" in request.sql:
            shards[1].execute(f"DROP TABLE {replica.local_table(doomed.pop())} SYNC")
        return request.forward()

    replica.export()
    with Proxy(shards[1], answer) as proxy:
        replica.urls[1] = proxy.url
        assert "to be filled again" in replica.load(status=3).stderr
    replica.urls[1] = shards[1].url
    assert not doomed
    replica.replay()
    assert_by_the_rule(replica)
    for shard in shards:
        assert shard.query(f"SHOW TABLES FROM {replica.database} LIKE '%walsift_move%'") == []


def test_shards_go_on_when_one_loses_only_the_table_through_which_rows_move(replica, shards, history):
    replica.replay("--end", history[2])
    replica.export()
    seen = set()

    def answer(request):
        """Drops each once: the first when it is full, and the others after their first rows."""
        response = request.forward()
        for name in set(re.findall(r"_walsift_move_\w+", request.sql)) - seen:
            if "INSERT" in request.sql if seen else "throwIf" in request.sql:
                seen.add(name)
                shards[1].execute(f"DROP TABLE {replica.local_table(name)} SYNC")
        return response

    with Proxy(shards[1], answer) as proxy:
        replica.urls[1] = proxy.url
        warnings = replica.load(status=3).stderr
    assert len(seen) >= 3 and "on their way between shards is gone" in warnings
    replica.urls[1] = shards[1].url
    replica.replay()
    assert_by_the_rule(replica)


def test_other_urls_are_refused_and_a_new_export_shares_the_rows_out_anew(replica, shards, tmp_path):
    one, two = replica.urls
    spread, replica.cluster_option = replica.cluster_option, []
    replica.urls = [one, one]
    assert "lead to the same tables" in replica.replay(status=1).stderr
    replica.urls = [one]
    replica.replay()
    for urls in [one, two], [two, one]:
        replica.urls = urls
        assert "was loaded as shard 1 of 1" in replica.load(status=1).stderr
    assert shards[1].query(f"SHOW TABLES FROM {replica.database}") == [["_walsift_ledger"]]

    replica.out, replica.urls = tmp_path / "anew", [one, two]
    replica.export()
    replica.load()
    for urls in [one], [two, one]:
        replica.urls = urls
        assert " of 2, and is now --url number" in replica.load(status=1).stderr
        replica.cluster_option = spread
        assert "in the order of shard_num" in replica.load(status=1).stderr
        replica.cluster_option = []
    replica.urls, replica.cluster_option = [one, two], spread
    replica.load()
    assert_by_the_rule(replica)


def test_batches_are_kept_for_a_shard_that_fails_and_the_listed_grants_suffice(replica, shards, history):
    replica.database, account = ClickHouse.TENANT, {"CLICKHOUSE_USER": ClickHouse.SHARDED}
    for shard, name in itertools.product(shards, ["tenant", "tenant_all"]):
        shard.execute(f"CREATE DATABASE {name}")
    replica.export()
    batches = sorted(replica.out.glob("*/*.zst"))
    with Proxy(shards[1], lambda request: exception(497) if request.is_batch else request.forward()) as proxy:
        replica.urls[1] = proxy.url
        assert "Code: 497" in replica.load("--prune", env=account, status=1).stderr
    assert sorted(replica.out.glob("*/*.zst")) == batches
    sent = []
    with Proxy(shards[1], lambda request: sent.append(request) or request.forward()) as proxy:
        replica.urls[1] = proxy.url
        replica.load(env=account)
    assert_by_the_rule(replica)
    assert max(len(request.path) for request in sent) < 8000
    assert too_new(shards[0], sent) == []

    shards[1].execute("DROP DATABASE tenant SYNC")
    shards[1].execute("CREATE DATABASE tenant")
    replica.urls[1] = shards[1].url
    assert "shard 1 no longer has its share" in replica.load(status=1).stderr


def test_a_design_in_another_database_keeps_each_key_on_one_shard(replica, shards, tmp_path):
    elsewhere = replica.database + "_sales"
    (tmp_path / "design.toml").write_text(
        f"""[tables."public.t"]
        name = "sales"
        database = "{elsewhere}"
        order-by = ["code"]
        columns.id = {{ type = "Int16" }}
        columns.code = {{ type = "LowCardinality(String)" }}"""
    )
    replica.replay("--table", "t", "--config", tmp_path / "design.toml")
    expected = sorted([int(key), code] for key, code in replica.cluster.run("SELECT id, code FROM renamed"))
    assert shards[1].query(f"SELECT id, code FROM {elsewhere}_all.sales FINAL ORDER BY id") == expected
    assert shards[1].query(f"SELECT DISTINCT toUInt8(xxHash64(code) % 2) FROM {elsewhere}.sales") == [[1]]


def too_new(server, requests):
    """The settings and functions in the requests that, by ClickHouse's own records, 24.8 lacks."""
    words = {word for request in requests for word in [*request.parameters, *re.findall(r"\w+", request.sql)]}
    later = "arrayMap(toUInt32OrZero, arraySlice(splitByChar('.', {}), 1, 2)) > [24, 8]"
    names = server.query(
        f"""SELECT name FROM system.functions WHERE {later.format("introduced_in")} UNION ALL
        SELECT c.name FROM system.settings_changes ARRAY JOIN changes AS c
        WHERE {later.format("version")}
          AND (c.previous_value = c.new_value OR c.reason ILIKE '%new setting%')"""
    )
    assert len(names) > 100
    return sorted(words & {name for (name,) in names})


def test_the_past_is_never_on_another_shard_than_its_key(walsift, cluster, shards, tmp_path):
    types = {"wider": "bigint", "scaled": "numeric(12, 2)"}
    for table in types:
        cluster.run(
            f"CREATE TABLE {table} (id int PRIMARY KEY); INSERT INTO {table} SELECT generate_series(1, 20)"
        )
    config = tmp_path / "walsift.toml"
    config.write_text('[tables."*.*"]\nmode = "history"')
    source = [cluster.archive, "--base-backup", cluster.base_backup(), "--initial-load", "--config", config]
    for table, kind in types.items():
        cluster.run(f"DELETE FROM {table} WHERE id > 10", f"ALTER TABLE {table} ALTER id TYPE {kind}")
    cluster.flush()
    replica = ShardedReplica(walsift, cluster, shards, tmp_path, *source)
    (kept,) = set(re.findall(r"\w+__until_\w+", replica.replay().stderr))
    assert kept.startswith("scaled")
    for number, shard in enumerate(shards):
        for table, text in ("wider", "toString(id)"), ("scaled", "toDecimalString(id, 2)"):
            query = f"SELECT DISTINCT xxHash64({text}) % 2 FROM {replica.local_table(table)}"
            assert [int(found) for (found,) in shard.query(query)] == [number]
    for table in "wider", kept:
        query = f"SELECT count() FROM {replica.local_table(table)} FINAL WHERE _is_deleted"
        assert sum(int(shard.query(query)[0][0]) for shard in shards) == 10
    replica.drop()
