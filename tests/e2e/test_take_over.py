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

    # One that selects less leaves the rest alone.
    replica.out, replica.source[-1] = tmp_path / "narrower", "a"
    assert "`c` is left as it is" in replica.replay().stderr
    assert replica.differences() == []
