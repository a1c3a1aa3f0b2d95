"""Conflicts that no value shows: a row that looks like another, a second run, and xids of another history."""

import pytest

from harness.cluster import lsn_text, lsn_value
from harness.waiting import wait_until
from scripts import Scene, apply

REPLACED = "another row has taken its key since"
REPEATED = "an identical row has come since, as from an earlier run of this script"
LATER_WORK = "TRUNCATE would remove it, and it may be later work"
USERS = """CREATE TABLE u (id int PRIMARY KEY, name text, active bool);
           INSERT INTO u SELECT g, 'user' || g, true FROM generate_series(1, 6) g;"""


@pytest.fixture
def scene_of(walsift, module_cluster):
    module_cluster.reset()
    return lambda schema: Scene(walsift, module_cluster, schema)


@pytest.mark.parametrize("by", ["--xid", "--end"])
def test_a_row_that_took_the_key_and_has_the_expected_value_is_left_alone(scene_of, by):
    scene = scene_of(USERS)
    xid = scene.commit("UPDATE u SET active = false")
    choice = [by, xid if by == "--xid" else scene.cluster.lsn()]
    scene.commit("ALTER TABLE u ADD note text; DELETE FROM u WHERE id IN (1, 4)")
    scene.commit("""INSERT INTO u VALUES (1, 'banned', false), (4, 'user4', false);
                    UPDATE u SET id = 9 WHERE id = 2; UPDATE u SET id = 2 WHERE id = 3;
                    UPDATE u SET id = 3 WHERE id = 9; UPDATE u SET name = 'renamed' WHERE id = 5""")
    conflicts = [f"public.u id={key}: {REPLACED}" for key in (1, 2, 3)]
    failed = apply(scene.cluster, scene.rows("undo", *choice).stdout)
    assert (failed.succeeded, failed.listed) == (False, conflicts)
    assert (
        apply(scene.cluster, scene.rows("undo", *choice, "--on-conflict", "skip").stdout).listed == conflicts
    )
    assert (
        scene.cluster.value("SELECT array_agg(name ORDER BY id) FROM u WHERE active")
        == "{user4,renamed,user6}"
    )


def test_later_wal_that_cannot_be_read_is_told(walsift, new_cluster):
    scene = Scene(walsift, new_cluster(), USERS)
    scene.commit("UPDATE u SET active = false")
    end = scene.cluster.lsn()
    scene.cluster.flush()
    (scene.cluster.archive / scene.cluster.flush()).unlink()
    outcome = scene.rows("undo", "--end", end)
    assert "the WAL after the range was not read to its end" in outcome.stderr
    assert apply(scene.cluster, outcome.stdout).succeeded


@pytest.mark.every_major
def test_a_second_run_adds_no_row_twice(scene_of):
    scene = scene_of("""CREATE TABLE p (id int PRIMARY KEY); INSERT INTO p VALUES (1), (2);
                        CREATE TABLE t (p int REFERENCES p); INSERT INTO t VALUES (1), (1), (2);""")
    xid = scene.commit("DELETE FROM t")
    scene.commit("DELETE FROM p WHERE id = 2; INSERT INTO t VALUES (1)")
    script = scene.script(xid, "skip")
    assert len(apply(scene.cluster, script).listed) == 1
    scene.commit("INSERT INTO p VALUES (2)")
    assert apply(scene.cluster, script).listed == [f"public.t p=1: {REPEATED}"] * 2
    scene.cluster.run("BEGIN", "DELETE FROM t WHERE p = 2", "ROLLBACK")
    assert not scene.undo(xid).succeeded
    assert len(scene.undo(xid, "overwrite").listed) == 3
    assert scene.table("t") == ["(1)", "(1)", "(1)", "(2)"]
    assert apply(scene.cluster, "SET walsift.add_twins = on;" + script).listed == []
    assert len(scene.table("t")) == 7


@pytest.mark.parametrize("accident", ["INSERT INTO t VALUES (1)", "UPDATE t SET n = 1 WHERE n = 2"])
def test_a_second_run_takes_no_older_twin(scene_of, accident):
    scene = scene_of("CREATE TABLE t (n int); INSERT INTO t VALUES (1), (2);")
    script = scene.script(scene.commit(accident))
    assert apply(scene.cluster, script).succeeded
    assert apply(scene.cluster, script).listed == ["public.t n=1: the row is gone, or has changed"]
    assert scene.table("t") == ["(1)", "(2)"]


@pytest.mark.few_majors
def test_a_range_that_starts_after_the_fork_takes_no_row_of_the_new_primary(walsift, new_cluster):
    scene = Scene(walsift, new_cluster(), USERS + "CREATE TABLE log (line text);")
    promoted = scene.cluster.standby(streaming=False, restore_command="false", archive_mode="off")
    promoted.promote()
    promoted.run("INSERT INTO u VALUES (100)")
    for _ in range(5):
        scene.commit("INSERT INTO log VALUES ('lost')")
    scene.start = scene.cluster.lsn()
    script = scene.script(scene.commit("TRUNCATE u; INSERT INTO log VALUES ('last')"), "skip", "sql")
    assert f"public.u id=100: {LATER_WORK}" in apply(promoted, script).listed
    assert f"public.log line=last: {REPEATED}" in apply(promoted, script).listed
    assert promoted.psql("SELECT id FROM u WHERE id = 100; TABLE log") == "100\nlast"


def test_a_truncate_is_not_redone_for_what_an_older_transaction_wrote_later(scene_of):
    scene = scene_of(USERS)
    slow = scene.cluster.session()
    slow.run("BEGIN", "CREATE TABLE other ()")
    scene.commit("SELECT")
    scene.start = scene.cluster.checkpoint()
    xid = scene.commit("TRUNCATE u")
    slow.run("INSERT INTO u VALUES (100)", "COMMIT")
    assert apply(scene.cluster, scene.script(xid, form="sql")).listed == [f"public.u id=100: {LATER_WORK}"]


def test_a_recovered_copy_gets_the_work_that_followed_the_accident(walsift, new_cluster):
    scene = Scene(walsift, new_cluster(), USERS + "CREATE TABLE jobs (id int); INSERT INTO jobs VALUES (1);")
    cluster = scene.cluster
    copy = cluster.standby(streaming=False, archive_mode="off")
    copy.stop("immediate")
    xid = scene.commit("DELETE FROM u")
    scene.commit("INSERT INTO u VALUES (7); TRUNCATE jobs; INSERT INTO jobs VALUES (2)")
    cluster.flush()
    [accident] = walsift("txns", cluster.archive, "--xid", xid, "--format", "json").json_lines()
    copy.configure(
        recovery_target_lsn=accident["lsn"], recovery_target_inclusive="off", recovery_target_action="promote"
    )
    copy.start()
    wait_until(lambda: copy.value("SELECT pg_is_in_recovery()") == "f", "the recovery")
    scene.start = lsn_text(lsn_value(accident["lsn"]) + 1)
    done = apply(copy, scene.rows("sql").stdout)
    assert done.succeeded, done.messages
    assert copy.psql("SELECT count(*) FROM u; TABLE jobs") == "7\n2"
