"""A replay needs no human: rows that it lacks come from backup and WAL, or their table is set aside."""

# ruff: noqa: F401, F811 (fixtures are imported)

import json

import pytest

from exports import Source, documented_sql
from harness import locations
from model_recoveries import rebuild
from replica import Replica
from selections import backup, copy, db
from walg_repository import WalG

TWO = """CREATE TABLE a (id int PRIMARY KEY, v text); INSERT INTO a SELECT generate_series(1, 9), 'old';
    CREATE TABLE b (id int PRIMARY KEY, v text); INSERT INTO b VALUES (1, 'old')"""
PAIRS = """CREATE TYPE pair AS (x int); CREATE TABLE c (id int PRIMARY KEY, p pair);
    INSERT INTO c VALUES (1, '(1)'); CREATE TABLE d AS TABLE c"""


def replay(replica, *options, status=0):
    """A run that goes on reads no snapshot, so one that is empty stands for no source at all."""
    replica.cluster.flush()
    has_backup = "--base-backup" in [*replica.source, *options]
    return replica.replay(*options, *([] if has_backup else ["--catalog", "/dev/null"]), status=status)


def states(walsift, folder, status):
    [database] = json.loads(walsift("status", folder, "--format", "json", status=status).stdout)["databases"]
    return {table["table"]: table for table in database["tables"] if table["state"] != "current"}


def marked(replica):
    query = documented_sql("status.md", "system.columns")
    return [table for database, table, _ in replica.clickhouse.query(query) if database == replica.database]


@pytest.mark.majors(15)
def test_repacks_leave_no_scratch_tables(walsift, cluster, clickhouse, require, tmp_path):
    require((locations.postgres_bin(15) / "pg_repack").exists(), "pg_repack")
    cluster.run(
        TWO,
        "CREATE EXTENSION pg_repack; CREATE TABLE u (id int NOT NULL UNIQUE); INSERT INTO u VALUES (1), (2)",
        "ALTER TABLE a ADD n int, ALTER v SET STORAGE external; UPDATE a SET v = repeat(id::text, 5000)",
    )
    replica = Replica(walsift, cluster, clickhouse, tmp_path, cluster.archive)
    replay(replica, "--base-backup", cluster.base_backup(), "--initial-load")
    cluster.tool("pg_repack", "-t", "a", "-t", "u")
    rebuild(cluster, "b", "pg_squeeze")
    cluster.run("CREATE TABLE tmp_20000 AS SELECT 1 AS id", "DELETE FROM u WHERE id = 1", "CHECKPOINT")
    replay(replica)  # with no backup
    cluster.run("UPDATE a SET n = 1; UPDATE b SET v = 'new'")
    replay(replica)
    assert (replica.differences(), sorted(replica.columns())) == ([], ["a", "b", "tmp_20000", "u"])


@pytest.mark.majors(18, 19)
@pytest.mark.parametrize("source", ["backup", "snapshot"])
def test_not_null_makes_a_key_only_once_it_is_valid(walsift, db, backup, copy, source):
    schema = """CREATE TABLE sound (id int NOT NULL UNIQUE); CREATE TABLE t (id int UNIQUE, v int);
        CREATE DOMAIN d AS int NOT NULL; INSERT INTO t VALUES (NULL, 1), (NULL, 2);
        ALTER TABLE t ADD CONSTRAINT filled NOT NULL id NOT VALID"""
    made = Source(db, walsift, schema)
    options = backup() if source == "backup" else ["--catalog", made.snapshot, "--start", made.start]

    def keys(*statements):
        db.run(*statements)
        copy.run(*options)
        return {table["name"]: table["key"] for table in copy.manifest()["tables"]}

    assert keys("UPDATE t SET v = -v WHERE id IS NOT NULL") == {"sound": [1], "t": []}
    assert keys("UPDATE t SET id = v", "ALTER TABLE t VALIDATE CONSTRAINT filled")["t"] == [1]
    assert keys("UPDATE t SET v = 0", "ALTER TABLE t ALTER id DROP NOT NULL")["t"] == []
    assert keys("ALTER TABLE t ADD CONSTRAINT filled NOT NULL id NOT VALID")["t"] == []
    copy.holds(t="TABLE t", sound="TABLE sound")


@pytest.mark.majors(12)
def test_an_index_that_was_given_up_unseen_has_its_table_loaded_again(walsift, db, backup, copy):
    """Early minors of 12 and 13 mark it invalid in place. A snapshot that calls it valid plays that."""
    db.run("CREATE TABLE t (id int NOT NULL); INSERT INTO t VALUES (1), (1)")
    with pytest.raises(Exception, match="could not create unique index"):
        db.run("CREATE UNIQUE INDEX CONCURRENTLY once ON t (id)")
    pages = backup()[:2]
    source = Source(db, walsift, "SELECT 1")
    source.snapshot.write_text(source.snapshot.read_text().replace("[1],true,false,", "[1],true,true,"))
    options = ["--catalog", source.snapshot, "--start", source.start]
    db.run("INSERT INTO t VALUES (2), (2)")
    copy.run(*options)
    assert copy.manifest()["tables"][0]["key"] == [1]
    db.run("DROP INDEX once")
    copy.run(*options, *pages)
    copy.holds(t="TABLE t")


@pytest.mark.majors(13, 17, 18)
def test_which_unique_indexes_are_keys(db, backup, copy):
    indexes = {
        "plain": "(a, b)",
        "covering": "(b) INCLUDE (n)",
        "nullable": "(n)",
        "partial": "(a) WHERE a > 0",
        "expression": "(a, abs(b))",
        "dated": "(day)",
        "spoilt": "(day)",
        "daily": "(day)",
    }
    for name in [*indexes, "deferred", "invalid"]:
        db.run(f"""CREATE TABLE {name} (a int NOT NULL, b int NOT NULL, n int, day date NOT NULL);
            INSERT INTO {name} VALUES (0, 1, NULL, '2020-1-1'), (0, 2, NULL, '2020-1-2')""")
    db.run(*(f"CREATE UNIQUE INDEX ON {name} {columns}" for name, columns in indexes.items()))
    db.run("ALTER TABLE deferred ADD UNIQUE (b) DEFERRABLE")
    copy.run(*backup())
    with pytest.raises(Exception, match="could not create unique index"):
        db.run("CREATE UNIQUE INDEX CONCURRENTLY ON invalid (a)")
    db.run("CREATE UNIQUE INDEX CONCURRENTLY ON dated (b)", "REINDEX TABLE CONCURRENTLY plain")
    db.run("UPDATE plain SET b = -b; UPDATE dated SET b = -b; UPDATE spoilt SET b = -b")
    db.run("UPDATE spoilt SET day = 'infinity' WHERE b = -1; UPDATE spoilt SET day = '2020-1-3' WHERE b = -1")
    copy.run("--catalog", "/dev/null")
    keys = {table["name"]: table["key"] for table in copy.manifest()["tables"]}
    assert {name: key for name, key in keys.items() if key} == {
        "plain": [1, 2],
        "covering": [2],
        "dated": [2],
        "daily": [4],
    }
    assert [step["kind"] for step in copy.steps("plain")] == ["create"]
    copy.holds(**{name: f"TABLE {name}" for name in keys})


def test_migrations_need_no_new_backup(walsift, db, backup, clickhouse, tmp_path):
    db.run(TWO, PAIRS, "CREATE TABLE p (id int PRIMARY KEY) PARTITION BY RANGE (id)")
    entries = [word for name in "acdp" for word in ("--table", name)]
    replica = Replica(walsift, db, clickhouse, tmp_path, db.archive, *backup(), *entries, "--prune")
    replay(replica)
    seen = replica.table("seen")
    clickhouse.execute(
        f"CREATE MATERIALIZED VIEW {seen} ENGINE = MergeTree ORDER BY id "
        f"AS SELECT id FROM {replica.table('a')}"
    )
    db.run(
        "DROP TABLE a; ALTER TABLE b RENAME TO a; INSERT INTO a VALUES (77)",
        "CREATE TABLE n (LIKE a INCLUDING ALL); INSERT INTO n TABLE a;"
        "DROP TABLE a; ALTER TABLE n RENAME TO a",
        "CREATE UNLOGGED TABLE p1 (id int NOT NULL); INSERT INTO p1 VALUES (1)",
        "ALTER TABLE p1 SET LOGGED",
        "ALTER TABLE p ATTACH PARTITION p1 DEFAULT",
        "ALTER TYPE pair ADD ATTRIBUTE y int; INSERT INTO c VALUES (2, '(2,2)')",
        "ALTER TABLE p1 SET UNLOGGED",
        "INSERT INTO p VALUES (2)",
        "ALTER TABLE p1 SET LOGGED",
        "INSERT INTO a VALUES (99); INSERT INTO p VALUES (3); DELETE FROM d",
    )
    replay(replica)
    assert [line for line in replica.differences() if "seen" not in line and ".inner" not in line] == []
    assert clickhouse.query(f"SELECT count() > 0 FROM {seen} WHERE id = 99") == [[1]]


def test_tables_are_set_aside_and_come_back(walsift, db, backup, clickhouse, tmp_path):
    db.run(TWO, PAIRS)
    replica = Replica(walsift, db, clickhouse, tmp_path, db.archive)
    replay(replica, *backup())
    db.run("ALTER TABLE b SET UNLOGGED", "ALTER TYPE pair ADD ATTRIBUTE y int", "UPDATE a SET v = 'new'")
    db.run("ALTER TABLE c RENAME TO e; INSERT INTO b VALUES (2)")
    for _ in range(2):
        assert "public.b is set aside" in replay(replica, status=3).stderr
    aside = states(walsift, replica.out, 3)
    assert (sorted(aside), sorted(marked(replica))) == (["b", "d", "e"],) * 2
    assert "SET LOGGED" in aside["b"]["remedy"] and "no base backup" in aside["e"]["reason"]
    assert "set aside" in walsift("status", replica.out, status=3).stdout
    assert not [line for line in replica.differences() if line.startswith("a ")]
    replica.load(status=3)

    db.run("ALTER TABLE b SET LOGGED", "TRUNCATE d; INSERT INTO d VALUES (5, '(5,5)')")
    replay(replica, status=3)
    assert (list(states(walsift, replica.out, 3)), marked(replica)) == (["e"], ["e"])
    newer = backup()
    db.run("INSERT INTO e VALUES (3)")
    replay(replica, *newer)
    assert (replica.differences(), states(walsift, replica.out, 0), marked(replica)) == ([], {}, [])


def test_a_reader_of_parquet_is_told(walsift, db, copy):
    source = Source(db, walsift, "CREATE TABLE a (id int); CREATE TABLE b (id int)")
    db.run("INSERT INTO a VALUES (1)", "ALTER TABLE b SET UNLOGGED", "INSERT INTO a VALUES (2)")
    copy.run("--catalog", source.snapshot, "--start", source.start, status=3)
    assert copy.manifest()["version"] == 2
    copy.assert_equals(copy.duckdb, db, "a")
    with pytest.raises(Exception, match="b is set aside"):
        copy.current(copy.duckdb, ["b"])


def test_a_follower_mends_what_clickhouse_loses_and_takes_a_new_backup(
    walsift, cluster, clickhouse, tmp_path
):
    cluster.run(TWO, PAIRS)
    walg = WalG(cluster)
    first, _ = walg.backup()
    walg.flush()
    replica = Replica(walsift, cluster, clickhouse, tmp_path, walg.path, "--prune")
    with replica.following() as follower:
        replica.catch_up(follower)
        clickhouse.execute(f"DROP TABLE {replica.table('a')} SYNC")
        cluster.run("UPDATE a SET v = 'new' WHERE id = 1; INSERT INTO b VALUES (2)")
        walg.flush()
        replica.catch_up(follower)

        (walg.path / "basebackups_005" / f"{first}_backup_stop_sentinel.json").unlink()
        cluster.run("ALTER TYPE pair ADD ATTRIBUTE y int", "INSERT INTO b VALUES (3)")
        walg.flush()
        replica.wait_for(follower, lambda: len(marked(replica)) == 2, "two tables to be set aside")
        assert "public.c is set aside" in replica.log.read_text()
        assert sorted(states(walsift, replica.out, 3)) == ["c", "d"]
        walg.backup()
        cluster.run("INSERT INTO c VALUES (2, '(2,2)')")
        walg.flush()
        replica.catch_up(follower)
    clickhouse.execute(f"DROP TABLE {replica.table('b')} SYNC")
    replica.replay()
    assert replica.differences() == []


def test_a_later_backup_serves_for_a_swap_and_an_attach(walsift, db, backup, clickhouse, tmp_path):
    db.run(TWO, "CREATE TABLE p (id int PRIMARY KEY) PARTITION BY RANGE (id)")
    db.run("CREATE TABLE p1 (id int NOT NULL); INSERT INTO p1 VALUES (1)")
    replica = Replica(walsift, db, clickhouse, tmp_path, db.archive, "--table", "a", "--table", "p")
    replay(replica, *backup())
    db.run("DROP TABLE a; ALTER TABLE b RENAME TO a", "ALTER TABLE p ATTACH PARTITION p1 DEFAULT")
    later = backup()
    db.run("INSERT INTO a VALUES (2); INSERT INTO p VALUES (2)")
    replay(replica, *later)
    assert replica.differences() == []


@pytest.mark.majors(17)
def test_the_key_outlasts_a_snapshot_that_does_not_know_it(walsift, db, backup, copy):
    """Such are those of the first release, while a backup always tells which indexes are unique."""
    source = Source(db, walsift, "CREATE TABLE u (id int NOT NULL UNIQUE, v int)")
    source.snapshot.write_text(source.snapshot.read_text().replace('"indisunique"', '"unread"'))
    options = ["--catalog", source.snapshot, "--start", source.start]
    db.run("INSERT INTO u VALUES (1, 1), (2, 2)")
    copy.run(*options)
    assert copy.manifest()["tables"][0]["key"] == []
    copy.run(*options, *backup()[:2], "--reload", "u")
    db.run("UPDATE u SET v = 0 WHERE id = 1; DELETE FROM u WHERE id = 2")
    copy.run(*options)
    copy.holds(u="TABLE u")


def test_the_status_of_several_databases(walsift, cluster, tmp_path):
    for name in ("shop1", "shop2"):
        cluster.run(f"CREATE DATABASE {name}")
        cluster.psql(TWO, name)
    source = ["--base-backup", cluster.base_backup(), "--initial-load", "--dbname", "shop*"]
    cluster.psql("ALTER TABLE b SET UNLOGGED", "shop2")
    cluster.flush()
    walsift("export", cluster.archive, *source, "--format", "parquet", "--out", tmp_path, status=3)
    told = json.loads(walsift("status", tmp_path, "--format", "json", status=3).stdout)
    assert {each["database"]: [t["state"] for t in each["tables"]] for each in told["databases"]} == {
        "shop1": ["current", "current"],
        "shop2": ["current", "set_aside"],
    }
    walsift("status", tmp_path / "shop1")
