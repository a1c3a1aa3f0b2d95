"""What the WAL cannot show, and a database that is gone, reach the user and the exit status."""

import subprocess

import pytest

from exports import Export
from harness.recording import outline
from harness.waiting import wait_until

SERVER = "CREATE FOREIGN DATA WRAPPER {0}; CREATE SERVER {0} FOREIGN DATA WRAPPER {0};"


class Shop:
    """The database `shop`, and a run of `rows` and of an export over all that it has written."""

    def __init__(self, walsift, cluster, folder):
        self.walsift, self.cluster = walsift, cluster
        cluster.run("CREATE DATABASE shop", "CREATE DATABASE other")
        cluster.psql("CREATE TABLE t (id int PRIMARY KEY)", "shop")
        self.source = [cluster.archive, "--catalog", walsift.snapshot(cluster, dbname="shop")]
        self.export = Export(walsift, folder, "parquet", *self.source)
        self.insert(1)

    def insert(self, key, dbname="shop"):
        self.cluster.psql(f"INSERT INTO t VALUES ({key})", dbname)

    def rows(self, *options, status=0):
        self.cluster.flush()
        done = self.walsift("rows", *self.source, "--op=insert", "--format=json", *options, status=status)
        return [event["after"]["id"] for event in done.json_lines()], done.stderr

    def exported(self, duckdb, *options, status=0):
        self.cluster.flush()
        stderr = self.export.run(*options, status=status).stderr
        return [key for (key,) in self.export.changes(duckdb, "t", "id")], stderr


@pytest.fixture
def shop(walsift, cluster, tmp_path):
    return Shop(walsift, cluster, tmp_path / "out")


@pytest.mark.few_majors
def test_a_dropped_database_ends_every_run_after_its_last_change(shop, cluster, duckdb):
    cluster.run("DROP DATABASE other")
    assert shop.exported(duckdb)[0] == [1]
    shop.insert(2)
    cluster.run("DROP DATABASE shop", *["CHECKPOINT", "SELECT txid_current()"] * 5)
    later = cluster.lsn()
    for keys, stderr in shop.rows(status=1), shop.exported(duckdb, status=1), shop.exported(duckdb, status=1):
        assert keys == [1, 2] and 'the database "shop" was dropped' in stderr
    assert shop.rows("--end", stderr.split("--end ")[1].split(".")[0])[0] == [1, 2]
    assert "was dropped" in shop.rows("--start", later, status=1)[1]


@pytest.mark.few_majors
@pytest.mark.parametrize("successor", ["CREATE DATABASE shop", "ALTER DATABASE other RENAME TO shop"])
def test_a_renamed_database_is_followed_until_another_takes_its_name(shop, cluster, duckdb, successor):
    cluster.run("VACUUM FULL pg_database", "BEGIN; ALTER DATABASE shop RENAME TO never; ROLLBACK")
    cluster.run("ALTER DATABASE shop CONNECTION LIMIT 9", "ALTER DATABASE shop RENAME TO shop_old")
    shop.insert(2, "shop_old")
    for keys, stderr in shop.rows(), shop.exported(duckdb):
        assert keys == [1, 2] and '"shop" was renamed to "shop_old"' in stderr and "never" not in stderr
    cluster.run(successor, *["CHECKPOINT", "SELECT txid_current()"] * 5)
    later = cluster.lsn()
    shop.insert(3, "shop_old")
    for keys, stderr in shop.rows(status=1), shop.exported(duckdb, status=1), shop.exported(duckdb, status=1):
        assert keys == [1, 2] and '"shop" now means another database' in stderr
    assert "another database" in shop.rows("--start", later, status=1)[1]
    shop.walsift.snapshot(cluster, dbname="shop_old")
    assert shop.exported(duckdb, "--dbname", "shop_old")[0] == [1, 2, 3]


def test_a_name_means_the_database_that_has_it_at_the_start(shop, walsift, cluster):
    source = ["--base-backup", cluster.base_backup(), "--dbname", "shop", "--initial-load"]
    cluster.run("ALTER DATABASE shop RENAME TO old", "CREATE DATABASE shop", "CHECKPOINT", "CHECKPOINT")
    cluster.psql("CREATE TABLE t (id int); INSERT INTO t VALUES (2)", "shop")
    start = cluster.lsn()
    shop.insert(3, "old")
    shop.insert(4)
    cluster.flush()

    def keys(*options):
        done = walsift("rows", cluster.archive, *options, "--start", start, "--format=json")
        assert ("not the one that has it in the backup" in done.stderr) == ("shop" in options)
        return [event["after"]["id"] for event in done.json_lines()]

    assert keys(*source) == [2, 4] and keys(*source[:-1]) == [4]
    assert keys(*source[:3], "old", "--initial-load") == [1, 3]
    listed = walsift("txns", cluster.archive, *source[:-1], "--start", start, "--table=t", "--format=json")
    [event] = walsift.rows(cluster.archive, *source[:-1], "--start", start)
    assert [each["xid"] for each in listed.json_lines()] == [event["xid"]]
    both = walsift(
        "txns", cluster.archive, *source[:-1], "--table=t", "--op=insert", "--format=json"
    ).json_lines()
    assert [each["database"] for each in both] == ["shop", "shop", "old", "shop"]


def test_an_earlier_database_of_the_same_name_is_no_concern(shop, walsift, cluster):
    cluster.run("DROP DATABASE shop", "CREATE DATABASE shop")
    cluster.psql("CREATE TABLE t (id int)", "shop")
    shop.insert(2)
    walsift.snapshot(cluster, dbname="shop")
    assert shop.rows()[0] == [2]


@pytest.mark.parametrize("when", ["before", "within"])
@pytest.mark.parametrize(
    ("definition", "words"),
    [
        ("CREATE UNLOGGED TABLE x (id int)", "public.x is unlogged"),
        ("CREATE VIEW x AS SELECT 1", "public.x is a view"),
        ("CREATE FOREIGN TABLE x (id int) SERVER {}", "public.x is a foreign table"),
        ("CREATE TABLE x (id int); CREATE UNLOGGED TABLE y () INHERITS (x)", "public.y is unlogged"),
        (
            "CREATE TABLE x (id int) PARTITION BY LIST (id);"
            "CREATE FOREIGN TABLE y PARTITION OF x DEFAULT SERVER {}",
            "public.y is a foreign table",
        ),
    ],
    ids=["unlogged", "view", "foreign", "child", "partition"],
)
def test_a_named_table_that_the_wal_cannot_show_gives_status_3(
    record, walsift, duckdb, tmp_path, definition, words, when
):
    definition = (SERVER + definition).replace("{}", "{0}").format(tmp_path.name)
    recording = record("CREATE TABLE t (id int);" + (definition if when == "before" else ""))
    recording.psql((definition if when == "within" else "") + "; INSERT INTO t VALUES (1)")
    entries = ["--table=t", "--table=x"]
    assert words in recording.decode(*entries, status=3).stderr
    assert "warning" not in recording.decode("--table=t").stderr
    export = Export(
        walsift, tmp_path, "parquet", recording.archive(), "--catalog", recording.before, *entries
    )
    for _ in range(2):
        assert words in export.run(status=3).stderr
    assert export.changes(duckdb, "t", "id") == [(1,)]


def test_a_view_that_stands_in_for_a_followed_table_is_not_missed(record):
    recording = record("CREATE TABLE t (id int)")
    recording.psql("ALTER TABLE t RENAME TO u; CREATE VIEW t AS TABLE u; INSERT INTO t VALUES (1)")
    assert outline(recording.events("--table=t")) == ["rename u", "insert u"]


def test_an_export_is_whole_once_its_table_is_logged(record, walsift, duckdb, tmp_path):
    recording = record("CREATE UNLOGGED TABLE t AS SELECT 1 AS id")
    recording.psql("ALTER TABLE t SET LOGGED")
    export = Export(walsift, tmp_path, "parquet", recording.archive(), "--catalog", recording.before)
    export.run("--table=t")
    export.assert_equals(duckdb, recording.cluster, "t")


@pytest.mark.majors(18)
def test_virtual_columns_are_declared(record):
    recording = record(
        "CREATE TABLE t (a int, twice int GENERATED ALWAYS AS (a * 2)); CREATE TABLE u (a int)"
    )
    recording.psql("ALTER TABLE u ADD half int GENERATED ALWAYS AS (a / 2); INSERT INTO t VALUES (1)")
    stderr = recording.decode().stderr
    assert "public.t comes without its virtual generated column twice" in stderr
    assert "public.u comes without its virtual generated column half" in stderr
    assert "virtual" not in recording.decode("--table=t (a)").stderr
    for entry in "t (a, twice)", "t WHERE (twice = 2)":
        assert '"twice" is a virtual generated column' in recording.decode("--table", entry, status=2).stderr


@pytest.mark.parametrize("command", ["rows", "export"])
def test_a_run_that_follows_warns_at_once_and_ends_at_a_drop(shop, walsift, cluster, tmp_path, command):
    cluster.flush()
    log = tmp_path / "log"
    target = ["--format=parquet", "--out", tmp_path / "out"] if command == "export" else []
    arguments = walsift.command(command, *shop.source, *target, "--follow", "--table=*", "--table=absent")
    with (
        log.open("w") as file,
        subprocess.Popen(arguments, stdout=subprocess.DEVNULL, stderr=file) as follower,
    ):
        try:
            wait_until(
                lambda: "no table matches --table public.absent" in log.read_text(), "the first warning"
            )
            cluster.psql("".join(f"CREATE UNLOGGED TABLE s{n} ();" for n in range(30)), "shop")
            cluster.flush()
            wait_until(lambda: "public.s29 is unlogged" in log.read_text(), "the last warning")
            assert follower.poll() is None
            cluster.run("DROP DATABASE shop")
            cluster.flush()
            assert follower.wait(120) == 1
        finally:
            follower.kill()
    assert log.read_text().count("public.s0 is unlogged") == 1 and "was dropped" in log.read_text()
