"""Tables have their source's names, though they are loaded as of different times."""

import pytest

from replica import Replica

SETUP = """CREATE TYPE pair AS (x int);
    CREATE TABLE a (id int PRIMARY KEY, n int); INSERT INTO a VALUES (1, 1);
    CREATE TABLE b (id int PRIMARY KEY, n int, p pair); INSERT INTO b VALUES (2, 2, '(2)')"""


@pytest.fixture
def replica(walsift, cluster, clickhouse, tmp_path):
    cluster.run(SETUP)
    return Replica(walsift, cluster, clickhouse, tmp_path, cluster.archive, "--initial-load")


def replay_from_a_new_backup(replica, name, *more):
    backup = replica.cluster.base_backup(name=name)
    replica.cluster.flush()
    replica.replay("--base-backup", backup, *more)
    return backup


def test_swapped_tables_are_loaded_one_by_one_from_a_later_backup(replica, cluster, tmp_path):
    config = tmp_path / "walsift.toml"
    config.write_text('[tables.a]\norder-by = ["n"]\n[tables.b]\norder-by = ["id"]\n')
    replay_from_a_new_backup(replica, "first", "--config", config)
    cluster.run("ALTER TABLE a RENAME TO spare; ALTER TABLE b RENAME TO a; ALTER TABLE spare RENAME TO b")
    config.write_text('[tables.a]\ncolumns.n.type = "Nullable(Int8)"\n[tables.b]\norder-by = ["id"]\n')
    cluster.run("ALTER TYPE pair ADD ATTRIBUTE y int")
    replay_from_a_new_backup(replica, "second", "--config", config)
    assert replica.differences() == []


def test_a_name_is_given_up_by_a_commit_that_leaves_its_table_without_rows(replica, cluster):
    """A suffix that tells two source tables apart stays, though."""
    cluster.run("CREATE TABLE s_t (id int); CREATE SCHEMA s", "CREATE TABLE s.t (other int)")
    replay_from_a_new_backup(replica, "first")
    cluster.run(
        "ALTER TABLE b RENAME TO c; ALTER TABLE a RENAME TO b; ALTER TYPE pair ADD ATTRIBUTE y int",
        "DROP TABLE s_t",
    )
    replay_from_a_new_backup(replica, "second", "--reload", "a")
    assert replica.differences({"s.t": "s_t~2"}) == []


def test_a_table_that_is_set_aside_gives_back_a_name_from_an_abandoned_commit(replica, cluster):
    replay_from_a_new_backup(replica, "first")
    standby = cluster.standby(streaming=False, restore_command="")
    cluster.run("ALTER TABLE a RENAME TO c")
    lost_backup = replay_from_a_new_backup(replica, "lost")
    cluster.stop("immediate")
    standby.promote()
    standby.run("CREATE TABLE c AS SELECT 3 AS other")
    standby.flush()
    replica.cluster = standby
    replica.replay("--base-backup", lost_backup, "--timeline", "2", status=3)
    assert replica.differences() == []
    replay_from_a_new_backup(replica, "new")
    assert replica.differences() == []


def test_tables_of_one_name_that_a_later_backup_lacks_are_kept_apart(replica, cluster):
    replay_from_a_new_backup(replica, "first", "--prune")
    again = "DROP TABLE b; CREATE TABLE b AS SELECT NULL::pair AS p"
    cluster.run("ALTER TYPE pair ADD ATTRIBUTE y int", again, "ALTER TYPE pair ADD ATTRIBUTE z int", again)
    replay_from_a_new_backup(replica, "second", "--prune")
    assert replica.differences() == []
    assert sum(name.startswith("b__dropped_") for name in replica.columns()) == 2
