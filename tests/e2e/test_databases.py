"""Several databases in one pass: `rows`, `txns` and `top` with patterns, and databases that come and go."""

import json
import signal
import subprocess

import pytest

from harness.cluster import lsn_value, server_folder
from harness.cost import measure, size_of

TABLE = (
    "CREATE TABLE t (id int PRIMARY KEY, n int, body text); ALTER TABLE t ALTER body SET STORAGE EXTERNAL;"
)
BODY = "0123456789" * 900


def strategies(major):
    return ["STRATEGY file_copy", "STRATEGY wal_log"] if major >= 15 else ["", ""]


def outline(events):
    """Each event as its database, its op, and the row's id or the table's name."""
    return [
        (
            event["database"],
            event["op"],
            (event.get("after") or event.get("before", {})).get("id", event.get("table")),
        )
        for event in events
    ]


@pytest.fixture(scope="module")
def tenants(new_module_cluster, major):
    """Two tenants and a template in a backup, then work in them, and in tenants that are made later."""
    cluster = new_module_cluster()
    for name in ("shop_a", "shop_b", "model"):
        cluster.run(f"CREATE DATABASE {name}")
        cluster.psql(f"{TABLE} INSERT INTO t VALUES (0, 0, '{BODY}')", name)
    cluster.backup = cluster.base_backup()

    a, b = cluster.session("shop_a"), cluster.session("shop_b")
    a.run("BEGIN", "INSERT INTO t VALUES (1)", "SAVEPOINT s", "INSERT INTO t VALUES (2)")
    b.run("INSERT INTO t VALUES (3)", "BEGIN", "INSERT INTO t VALUES (4)", "PREPARE TRANSACTION 'p'")
    b.run("BEGIN", "INSERT INTO t VALUES (-1)", "ROLLBACK")
    cluster.checkpoint()
    cluster.middle = cluster.checkpoint()
    a.run("COMMIT")
    b.run("COMMIT PREPARED 'p'", "UPDATE t SET n = 1 WHERE id = 0")
    a.run("UPDATE t SET n = 1 WHERE id = 0")

    cluster.psql(
        f"""ALTER TABLE t ADD note text DEFAULT 'new'; INSERT INTO t VALUES (9, 0, '{BODY}');
            BEGIN; ALTER TABLE t RENAME n TO never; ROLLBACK; VACUUM FULL pg_attribute, pg_index""",
        "model",
    )
    for name, strategy in zip(("shop_c", "shop_d"), strategies(major), strict=True):
        cluster.run(f"CREATE DATABASE {name} TEMPLATE model {strategy}")
        cluster.psql(
            "INSERT INTO t VALUES (5); UPDATE t SET n = 2 WHERE id = 0; DELETE FROM t WHERE id = 9", name
        )
    cluster.run(f"CREATE DATABASE draft TEMPLATE shop_c {strategies(major)[0]}")
    cluster.psql("ALTER TABLE t RENAME TO u; INSERT INTO u VALUES (-2)", "draft")
    cluster.run("ALTER DATABASE draft RENAME TO shop_e")
    cluster.psql("UPDATE u SET id = 6 WHERE id = -2; DELETE FROM u WHERE id = 0", "shop_e")

    a.close()
    b.close()
    cluster.run("ALTER DATABASE shop_a RENAME TO former")
    cluster.psql("INSERT INTO t VALUES (7)", "former")
    cluster.run("DROP DATABASE shop_b", "CREATE DATABASE shop_b")
    cluster.psql("CREATE TABLE v (id int); INSERT INTO v VALUES (8)", "shop_b")
    cluster.flush()
    cluster.source = [cluster.archive, "--base-backup", cluster.backup]
    return cluster


EXPECTED = [
    ("shop_b", "insert", 3),
    ("shop_a", "insert", 1),
    ("shop_a", "insert", 2),
    ("shop_b", "insert", 4),
    ("shop_b", "update", 0),
    ("shop_a", "update", 0),
    *[
        (name, op, id)
        for name in ("shop_c", "shop_d")
        for op, id in (("insert", 5), ("update", 0), ("delete", 9))
    ],
    ("shop_e", "update", 6),
    ("shop_e", "delete", 0),
    ("former", "insert", 7),
    ("shop_b", "ddl", "v"),
    ("shop_b", "insert", 8),
]


@pytest.mark.every_major
def test_a_pattern_follows_databases_that_are_made_renamed_and_dropped(walsift, tenants):
    outcome = walsift("rows", *tenants.source, "--dbname=shop_*", "--format=json")
    events = outcome.json_lines()
    assert outline(events) == EXPECTED
    commits = [lsn_value(event["commit_lsn"]) for event in events]
    assert commits == sorted(commits)
    old_rows = [event["before"] for event in events if event.get("before", {}).get("id") in (0, 9)]
    assert [row["body"] for row in old_rows] == [BODY] * 7
    assert events[6]["after"] == {"id": 5, "n": None, "body": None, "note": "new"}
    assert events[9]["after"] == events[6]["after"]
    assert '"shop_a" was renamed to "former"' in outcome.stderr and '"shop_b" was dropped' in outcome.stderr


def test_a_later_start_goes_back_for_open_transactions_and_old_values(walsift, tenants):
    events = walsift.rows(*tenants.source, "--dbname=shop_?", "--start", tenants.middle, "--memory=64kB")
    assert outline(events) == EXPECTED[1:]
    later = events[7]["commit_lsn"]
    assert walsift.rows(*tenants.source, "--dbname=shop_*", "--start", later) == events[7:]


def test_each_database_gives_what_it_gives_alone(walsift, tenants):
    together = walsift.rows(*tenants.source, "--dbname=model", "--dbname=shop_c", "--dbname=shop_d")
    for name in ("model", "shop_c", "shop_d"):
        alone = walsift.rows(*tenants.source, "--dbname", name)
        assert alone and all("database" not in event for event in alone)
        assert [{**event, "database": name} for event in alone] == [
            e for e in together if e["database"] == name
        ]


def test_text_and_filters_span_databases(walsift, tenants):
    text = walsift("rows", *tenants.source, "--dbname=shop_*", "--table=t (id) WHERE (id = 5)").stdout
    assert [line.split() for line in text.splitlines() if "insert" in line] == [
        ["insert", "shop_c.public.t", "id=5"],
        ["insert", "shop_d.public.t", "id=5"],
    ]


def test_an_initial_load_has_the_rows_of_each(walsift, tenants):
    events = walsift.rows(*tenants.source, "--dbname=shop_*", "--initial-load", status=3)
    rows = [each for each in outline(events) if each[1] != "gap"]
    assert rows == [("shop_a", "reload", 0), ("shop_b", "reload", 0), *EXPECTED]
    assert [event["database"] for event in events if event["op"] == "gap"] == ["shop_c", "shop_d", "shop_e"]
    assert [event["after"]["body"] for event in events[:2]] == [BODY, BODY]


def test_an_initial_load_finds_databases_that_have_moved_since_the_backup(walsift, cluster):
    for name in ("shop_a", "shop_b"):
        cluster.run(f"CREATE DATABASE {name}")
        cluster.psql(f"{TABLE} INSERT INTO t VALUES (0, 0, '{BODY}')", name)
    backup = cluster.base_backup()
    cluster.run(f"CREATE TABLESPACE far LOCATION '{server_folder(cluster.home / 'far')}'")
    cluster.run("ALTER DATABASE shop_a SET TABLESPACE far")
    start, snapshot = cluster.checkpoint(), cluster.home / "shop_a.json"
    walsift("snapshot", "--dsn", cluster.dsn_for("shop_a"), "-o", snapshot)
    for name in ("shop_a", "shop_b"):
        cluster.psql("UPDATE t SET n = 1", name)
    cluster.flush()
    source = [cluster.archive, "--base-backup", backup, "--initial-load", "--start", start]
    events = walsift.rows(*source, "--dbname=shop_*")
    assert outline(events) == [(name, op, 0) for op in ("reload", "update") for name in ("shop_a", "shop_b")]
    alone = walsift.rows(*source, "--catalog", snapshot)
    assert [event["after"]["body"] for event in events + alone] == [BODY] * 6


def test_a_server_has_no_catalog_of_a_dropped_database(walsift, tenants):
    # The first read of a catalog prunes its pages, and the server is in no hurry to write that WAL.
    for [name] in tenants.run("SELECT datname FROM pg_database WHERE datallowconn"):
        walsift.snapshot(tenants, dbname=name)
    tenants.flush()
    range_ = ["--start", tenants.middle, "--op=insert"]
    events = walsift.rows(
        tenants.archive, tenants.data, "--dsn", tenants.dsn, "--dbname=shop_*", *range_, status=3
    )
    inserts = [each for each in EXPECTED[1:] if each[1] == "insert"]
    draft = ("draft", "insert", -2)  # the server knows it as shop_e, so it is followed from the start
    assert outline(events) == [*inserts[:2], ("shop_b", "gap", None), *inserts[3:5], draft, *inserts[5:]]


@pytest.mark.parametrize(
    ("words", "message"),
    [
        (["rows", "--dbname=shop_*", "--format=undo"], "one database"),
        (["rows", "--dbname=shop_a", "--dbname=shop_c", "--format=sql"], "one database"),
        (["rows", "--dbname=shop_*", "--publication=p"], "one database"),
        (["replay", "--dbname=shop_*", "--dry-run"], "one database"),
        (["rows", "--dbname=tenant*"], "no database matches --dbname tenant*"),
        (["rows", r"--dbname=shop_\*"], 'no database "shop_*"'),
        (["top", "--dbname=tenant*"], "no database matches --dbname tenant*"),
    ],
)
def test_what_cannot_span_databases_is_refused(walsift, tenants, tmp_path, words, message):
    assert message in walsift(words[0], *tenants.source, *words[1:], status=2, cwd=tmp_path).stderr
    assert not list(tmp_path.iterdir())


@pytest.mark.few_majors
def test_txns_and_top_name_the_tables_of_every_database(walsift, tenants):
    listed = walsift("txns", *tenants.source, "--op=delete", "--format=json").json_lines()
    assert [(each["database"], each["tables"][0]["table"]) for each in listed] == [
        ("shop_c", "t"),
        ("shop_d", "t"),
        ("shop_e", "u"),
    ]
    for each in listed:
        variables = {"PATH": str(walsift.path.parent)}
        undo = subprocess.run(
            ["/bin/bash", "-c", each["undo"]], env=variables, check=True, capture_output=True
        )
        assert BODY.encode() in undo.stdout
    text = walsift("txns", *tenants.source, "--op=ddl").stdout
    for line in ("CREATE DATABASE shop_c", "RENAME TABLE draft.public.t to public.u", "DROP DATABASE shop_b"):
        assert line in text

    [report] = walsift("top", *tenants.source, "--limit=10000", "--format=json").json_lines()
    tables = {(row["database"], row["name"]) for row in report["rows"] if row["name"].startswith("public.")}
    with_t = {(name, "public.t") for name in ("former", "shop_b", "model", "shop_c", "shop_d")}
    assert tables >= with_t | {("shop_e", "public.u"), ("shop_b", "public.v")}


@pytest.mark.majors(18)
def test_the_wal_is_read_once_for_all(walsift, cluster):
    names = [f"shop_{number}" for number in range(4)]
    for name in names:
        cluster.run(f"CREATE DATABASE {name}")
        cluster.psql("CREATE TABLE t (id int, body text)", name)
    backup = cluster.base_backup()
    for name in names * 2:
        cluster.psql("INSERT INTO t SELECT n, repeat('x', 1500) FROM generate_series(1, 2000) n", name)
    cluster.flush()
    options = ["--dbname=shop*", "--memory=1GB"]  # a transaction that spills would count as read
    cost = measure(walsift, "rows", cluster.archive, "--base-backup", backup, *options)
    assert "16,000 rows" in cost.stderr
    assert cost.read < size_of(cluster.archive)  # of which the copies before the backup are two fifths


def test_a_follower_takes_up_new_databases_and_a_new_timeline(walsift, cluster):
    cluster.run("CREATE DATABASE shop_a")
    cluster.psql(TABLE, "shop_a")
    source = [cluster.archive, "--base-backup", cluster.base_backup()]
    command = walsift.command("rows", *source, "--dbname=shop*", "--format=json", "--follow")
    with subprocess.Popen(command, stdout=subprocess.PIPE) as follower:

        def insert(name, id):
            cluster.psql(f"INSERT INTO t VALUES ({id})", name)
            cluster.flush()
            assert outline([json.loads(follower.stdout.readline())]) == [(name, "insert", id)]

        try:
            insert("shop_a", 1)
            cluster.run("CREATE DATABASE shop_b TEMPLATE shop_a")
            insert("shop_b", 2)
            cluster.promote()
            insert("shop_a", 3)
            insert("shop_b", 4)
        finally:
            follower.send_signal(signal.SIGTERM)
        assert follower.stdout.read() == b""
    assert follower.returncode == 0


@pytest.mark.majors(12, 18)
def test_a_copy_that_is_older_than_its_source_has_the_large_values_of_its_template(walsift, cluster, major):
    cluster.run(f"CREATE TABLESPACE fast LOCATION '{server_folder(cluster.home / 'fast')}'")
    cluster.run("CREATE DATABASE model")
    first = cluster.lsn()
    cluster.psql(f"{TABLE} INSERT INTO t VALUES (0, 0, '{BODY}')", "model")
    cluster.run(f"CREATE DATABASE shop_a TEMPLATE model {strategies(major)[0]}")
    cluster.run(f"CREATE DATABASE shop_b TEMPLATE shop_a TABLESPACE fast {strategies(major)[0]}")
    cluster.psql("UPDATE t SET body = 'later'", "model")
    cluster.flush()
    later = cluster.checkpoint()
    for name in ("shop_a", "shop_b"):
        cluster.psql("UPDATE t SET n = 1", name)
    backup = ["--base-backup", cluster.base_backup("--format=tar")]
    walsift("snapshot", "--dsn", cluster.dsn_for("shop_b"), "-o", cluster.home / "catalog.json")
    cluster.flush()
    for source, count in (
        ([*backup, "--dbname=shop_a"], 1),
        ([*backup, "--dbname=shop_*"], 2),
        (["--catalog", cluster.home / "catalog.json"], 1),
    ):
        for start in (first, later):
            events = walsift.rows(cluster.archive, *source, "--start", start)
            assert [event["before"]["body"] for event in events] == [BODY] * count


@pytest.mark.majors(18)
def test_the_large_objects_of_a_template_are_not_held_in_memory(walsift, new_cluster, major):
    server = new_cluster(segment_mb=16, wal_compression="lz4" if major == 18 else "on")
    server.run("CREATE DATABASE model")
    server.psql(
        """CREATE TABLE t (id int); SET allow_system_table_mods = on;
           ALTER TABLE pg_largeobject ALTER data SET STORAGE PLAIN;
           SELECT count(lo_from_bytea(0, repeat('x', 1000000)::bytea)) FROM generate_series(1, 60)""",
        "model",
    )
    backup = server.base_backup()
    server.run("CREATE DATABASE shop TEMPLATE model STRATEGY wal_log")
    server.psql("INSERT INTO t VALUES (1)", "shop")
    server.flush()
    options = ["--base-backup", backup, "--dbname=shop*", "--memory=16MB", "--format=json"]
    cost = measure(walsift, "rows", server.archive, *options)
    assert outline(cost.json_lines()) == [("shop", "insert", 1)]
    assert cost.peak_memory < 80 << 20
