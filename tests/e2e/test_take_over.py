"""A new export takes the place of one whose folder is lost, or that was of another cluster."""

import shutil

from clickhouse_proxy import Proxy
from replica import Replica


def tables(replica):
    names = replica.clickhouse.query(f"SHOW TABLES FROM {replica.database}")
    return sorted(name.split("__dropped_")[0] + "*" * ("__dropped_" in name) for (name,) in names)


def replay_with_reader(replica, query, *options):
    """Gives what the query has seen after each of walsift's statements."""
    seen = []

    def answer(request):
        reply = request.forward()
        if not request.sql.startswith("SELECT"):
            seen.append(replica.clickhouse.execute(query, replica.database).strip())
        return reply

    with Proxy(replica.clickhouse, answer) as proxy:
        replica.url = proxy.url
        replica.replay(*options)
    replica.url = replica.clickhouse.url
    return list(dict.fromkeys(seen))


def test_a_lost_folder_and_then_another_cluster(walsift, new_cluster, clickhouse, tmp_path):
    cluster = new_cluster()
    cluster.run(*(f"CREATE TABLE {name} (id int PRIMARY KEY, v text)" for name in ["a", "b", "gone", "anew"]))
    source = [
        cluster.archive,
        "--base-backup",
        cluster.base_backup(),
        "--initial-load",
        "--table",
        "public.*",
    ]
    cluster.run("INSERT INTO a SELECT g, 'old' FROM generate_series(1, 9) g", "CREATE TABLE later (id int)")
    cluster.flush()
    replica = Replica(walsift, cluster, clickhouse, tmp_path, *source)
    replica.replay("--prune")
    for name in "a", "b":
        clickhouse.execute(f"ALTER TABLE {replica.table(name)} ADD INDEX by_v v TYPE bloom_filter")
    view = f"{replica.database}_views"
    clickhouse.execute(f"CREATE DATABASE {view}")
    clickhouse.execute(
        f"CREATE MATERIALIZED VIEW {view}.seen ENGINE = Log AS SELECT id FROM {replica.table('a')}"
    )
    indexes = (
        f"SELECT table FROM system.data_skipping_indices WHERE database = '{replica.database}' ORDER BY 1"
    )

    # The same command, with the backup in which the tables are empty.
    shutil.rmtree(replica.out)
    cluster.run("DELETE FROM a WHERE id = 1")
    cluster.flush()
    assert replay_with_reader(replica, "SELECT count() FROM a FINAL") == ["9", "8"]
    assert replica.differences() == [] and tables(replica) == [
        "_walsift_ledger",
        "a",
        "anew",
        "b",
        "gone",
        "later",
    ]

    # A later backup, before which tables were renamed, dropped and made again.
    shutil.rmtree(replica.out)
    cluster.run("ALTER TABLE b RENAME TO c", "DROP TABLE gone, anew", "CREATE TABLE anew AS SELECT 1 AS n")
    replica.source[2] = cluster.base_backup(name="later")
    cluster.flush()
    assert "`gone` becomes `gone__dropped_" in replica.replay().stderr
    assert replica.differences() == [] and clickhouse.query(indexes) == [["a"], ["c"]]

    # Another cluster, in which `c` has the oid that `a` had.
    other = new_cluster(initdb=["--no-sync"])  # a template of its own, and so another identifier
    other.run(
        "CREATE TABLE c (id int PRIMARY KEY, v text); CREATE TABLE a (extra int, v text, id int PRIMARY KEY)",
        "INSERT INTO a VALUES (0, 'new', 77)",
    )
    replica.cluster, replica.out = other, tmp_path / "other"
    replica.source[0], replica.source[2] = other.archive, other.base_backup()
    other.flush()
    assert "--take-over" in replica.replay(status=1).stderr
    assert replay_with_reader(replica, "SELECT count() FROM a FINAL", "--take-over") == ["8", "1"]
    assert replica.differences() == [] and clickhouse.query(indexes) == [["a"], ["c"]]
    assert tables(replica) == ["_walsift_ledger", "a", "anew*", "c", "gone*", "later*"]
    assert clickhouse.query(f"SELECT id FROM {view}.seen WHERE id = 77") == [[77]]


def test_another_selection_takes_only_the_tables_of_a_folder_that_is_gone(
    walsift, cluster, clickhouse, tmp_path
):
    cluster.run(*(f"CREATE TABLE {name} AS SELECT generate_series(1, 3) id, 0 v" for name in "abc"))
    replica = Replica(walsift, cluster, clickhouse, tmp_path, cluster.archive)
    replica.source += ["--base-backup", cluster.base_backup()]
    cluster.flush()
    first = ["--table", "a", "--table", "b"]
    replica.replay(*first)
    state = f"""SELECT name, uuid, total_rows, create_table_query FROM system.tables
        WHERE database = '{replica.database}' AND name != '_walsift_ledger' ORDER BY name"""
    before = clickhouse.query(state)

    (tmp_path / "renaming.toml").write_text('[tables.a]\nname = "x"')
    rivals = [
        ["--table", "c", "--table", "a WHERE (id = 1)"],
        ["--table", "a", "--changes-only"],
        ["--table", "a", "--config", tmp_path / "renaming.toml"],
        [*first, "--exclude-column", "b.v"],
    ]
    for number, options in enumerate(rivals):
        replica.out = tmp_path / f"rival{number}"
        assert "--take-over" in replica.replay(*options, status=1).stderr
        assert clickhouse.query(state) == before

    # Other tables are free, and the first export goes on.
    replica.out = tmp_path / "beside"
    replica.replay("--table", "c")
    replica.out = tmp_path / "out"
    cluster.run("DELETE FROM a WHERE id = 3")
    cluster.flush()
    replica.replay(*first)
    assert replica.differences() == []

    shutil.rmtree(replica.out)
    assert "`b` is left as it is" in replica.replay("--table", "a").stderr
    assert replica.differences() == []
    replica.out = tmp_path / "rival0"
    replica.replay(*rivals[0], "--take-over")
    assert clickhouse.query(f"SELECT id FROM {replica.table('a')} FINAL") == [[1]]


def test_a_new_export_does_not_send_what_the_lost_one_left_out(walsift, cluster, clickhouse, tmp_path):
    cluster.run("CREATE TABLE users AS SELECT 1 id, 'a' name, 'secret' ssn")
    replica = Replica(walsift, cluster, clickhouse, tmp_path, cluster.archive, "--initial-load")
    replica.source += ["--exclude-column", "users.ssn", "--base-backup", cluster.base_backup()]
    cluster.run("CREATE TABLE n AS TABLE users", "ALTER TABLE users RENAME ssn TO code")
    cluster.flush()
    replica.replay()
    before = replica.columns()
    assert list(before["n"]) == list(before["users"]) == ["id", "name"]

    shutil.rmtree(replica.out)
    replica.source[-1] = cluster.base_backup(name="later")
    cluster.flush()
    stderr = replica.replay(status=2).stderr
    assert "public.n.ssn" in stderr and "public.users.code" in stderr and not replica.out.exists()
    replica.export("--exclude-column", "n.ssn")
    assert "send public.users.code," in replica.load(status=2).stderr
    assert replica.columns() == before
    replica.load("--take-over")
    assert "code" in replica.columns()["users"]

    shutil.rmtree(replica.out)
    replica.replay("--exclude-column", "n.ssn", "--exclude-column", "users.code")
    assert replica.columns() == before
