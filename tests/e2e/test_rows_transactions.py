"""Which changes belong to a transaction, and whether it committed."""

import re
from datetime import datetime

import pytest

from harness import audit
from harness.recording import Recording, outline
from harness.waiting import wait_until

pytestmark = pytest.mark.few_majors

TABLE = """
CREATE TABLE t (id int PRIMARY KEY, n int, body text);
INSERT INTO t SELECT id, 0 FROM generate_series(1, 100) id;
"""


def wait_until_blocked(cluster, session):
    wait_until(lambda: cluster.value(f"SELECT pg_blocking_pids({session.pid})") != "{}", "a lock wait")


def test_interleaved_transactions_come_whole_and_in_commit_order(record):
    recording = record(TABLE)
    sessions = [recording.cluster.session() for _ in range(3)]
    for step in ("BEGIN", "UPDATE t SET n = 1 WHERE id = {}", "DELETE FROM t WHERE id = {}"):
        for number, session in enumerate(sessions, 1):
            session.run(step.format(number))
    for number, end in ((2, "COMMIT"), (1, "ROLLBACK"), (0, "COMMIT")):
        sessions[number].run(end)
    assert [event["before"]["id"] for event in recording.check()] == [3, 3, 1, 1]


def test_a_row_that_others_have_locked_is_changed_by_its_updater_not_the_multixact(record):
    recording = record(TABLE)
    for locker in (recording.cluster.session(), recording.cluster.session()):
        locker.run("BEGIN; SELECT FROM t FOR KEY SHARE")
    recording.psql("UPDATE t SET n = 1 WHERE id < 4; UPDATE t SET n = 2 WHERE id = 1")
    recording.check()
    assert "MultiXact" in recording.records


@pytest.mark.every_major
def test_savepoints_merge_in_order_and_rolled_back_ones_still_change_pages(record):
    recording = record(TABLE)
    recording.psql("""
        BEGIN;
          SAVEPOINT a; UPDATE t SET n = 1 WHERE id = 1; ROLLBACK TO a;  -- it had the page's only image
          UPDATE t SET n = 2 WHERE id = 1;
          SAVEPOINT b; UPDATE t SET n = 3 WHERE id = 1;
            SAVEPOINT c; DELETE FROM t WHERE id = 2; RELEASE c;
          ROLLBACK TO b;
          DELETE FROM t WHERE id = 3; RELEASE a;
          UPDATE t SET n = 4 WHERE id = 1;
          SAVEPOINT d; UPDATE t SET n = 5 WHERE id = 1; RELEASE d;
          UPDATE t SET n = 6 WHERE id = 1;
        COMMIT;
        BEGIN; SAVEPOINT e; DELETE FROM t; RELEASE e; ROLLBACK;
    """)
    assert len(recording.check()) == 5


def test_thousands_of_subtransactions(record):
    recording = record(TABLE)
    recording.psql("""
        DO $$ BEGIN
          FOR i IN 1..3000 LOOP
            BEGIN
              INSERT INTO t VALUES (100 + i, 0);
              PERFORM 1 / (i % 3);
            EXCEPTION WHEN division_by_zero THEN
              UPDATE t SET n = i WHERE id = 99 + i;
            END;
          END LOOP;
        END $$
    """)
    assert len(recording.check()) == 3000
    assert "ASSIGNMENT" in recording.records


@pytest.mark.every_major
def test_prepared_transactions_outlive_checkpoints_and_crashes(record):
    recording = record(TABLE + "CREATE TABLE old (); CREATE TABLE u (id int)")
    recording.psql("""
        BEGIN; UPDATE t SET n = 1 WHERE id = 1; SAVEPOINT s; INSERT INTO t VALUES (101, 0, noise(5000));
          DROP TABLE old; ALTER TABLE u ADD added int DEFAULT 5; INSERT INTO u VALUES (1);
        PREPARE TRANSACTION 'kept';
        BEGIN; SAVEPOINT s; DELETE FROM t WHERE id = 2; PREPARE TRANSACTION 'dropped';
        CHECKPOINT; CHECKPOINT; UPDATE t SET n = 2 WHERE id = 3;
    """)
    recording.cluster.crash()
    recording.cluster.restart()
    late = recording.cut()
    recording.psql("ROLLBACK PREPARED 'dropped'; COMMIT PREPARED 'kept'; UPDATE u SET id = 2")
    recording.check()
    audit.assert_matches(
        recording.decode("--start", late).json_lines(),
        [change for change in recording.expected if change.after.get("n") != "2"],
    )


def test_a_transaction_lost_in_a_crash_never_shows(record):
    recording = record(TABLE)
    recording.cluster.session().run(
        "BEGIN; DELETE FROM t WHERE id > 1; ALTER TABLE t ALTER n SET STATISTICS 5"
    )
    recording.psql("UPDATE t SET n = 1 WHERE id = 1")  # its commit flushes the other's records too
    recording.cluster.crash()
    recording.psql("UPDATE t SET n = 2 WHERE id < 4")
    assert outline(recording.check()) == ["update t"]
    assert "desc: DELETE" in recording.records and "desc: ABORT" not in recording.records


class TestOpenAtTheStart:
    @pytest.fixture
    def recording(self, record):
        recording = record(TABLE)
        session = recording.cluster.session()
        session.run("BEGIN; UPDATE t SET n = 1 WHERE id = 1")
        for _ in range(3):
            recording.late = recording.cut()
        session.run("UPDATE t SET n = 2 WHERE id = 2; COMMIT")
        recording.psql("UPDATE t SET n = 3 WHERE id = 3")
        return recording

    def test_is_read_back_for(self, recording):
        assert len(recording.check("--start", recording.late)) == 3

    def test_is_a_gap_if_the_wal_does_not_reach_back(self, recording):
        outcome = recording.decode(
            archive=recording.archive(recording.late), catalog=recording.after, status=3
        )
        gap, *events = outcome.json_lines()
        assert gap["op"] == "gap" and gap["xid"] == recording.expected[0].xid
        assert "began before" in gap["reason"]
        audit.assert_matches(events, recording.expected[1:])


def test_racing_commits_keep_the_order_of_their_records_whatever_their_times(walsift, new_cluster):
    cluster = new_cluster(track_commit_timestamp="on")
    recording = Recording(walsift, cluster, TABLE)
    sessions = [cluster.session() for _ in range(4)]
    for number, session in enumerate(sessions, 1):
        session.send(
            f"DO $$ BEGIN FOR i IN 1..100 LOOP"
            f"  UPDATE t SET n = i WHERE id = {number}; COMMIT; END LOOP; END $$"
        )
    for session in sessions:
        session.finish()
    events = recording.check()
    times = cluster.run("SELECT xid, pg_xact_commit_timestamp(xmin) FROM audit.entries")
    assert {event["xid"]: datetime.fromisoformat(event["commit_time"]) for event in events} == {
        int(xid): datetime.fromisoformat(time) for xid, time in times
    }
    commits = re.findall(r"tx: +(\d+), lsn: .*desc: COMMIT", recording.records)
    assert [event["xid"] for event in events] == [int(xid) for xid in commits]


def test_an_upsert_is_a_row_only_once_it_is_confirmed(record):
    """The second index waits for a lock, so that a rival's row gets in after the check for conflicts."""
    recording = record("""
        CREATE FUNCTION pause(n int) RETURNS int IMMUTABLE LANGUAGE plpgsql AS $$ BEGIN
          IF n = 1 THEN PERFORM pg_advisory_xact_lock_shared(1); END IF; RETURN n; END $$;
        CREATE TABLE t (id int, n int, body text);
        CREATE INDEX ON t (pause(n));
        CREATE UNIQUE INDEX ON t (id);
    """)
    cluster, loser = recording.cluster, recording.cluster.session()
    cluster.run("SELECT pg_advisory_lock(1)")
    loser.send("INSERT INTO t VALUES (1, 1, noise(5000)) ON CONFLICT (id) DO UPDATE SET n = 3")
    wait_until_blocked(cluster, loser)
    cluster.run("INSERT INTO t VALUES (1, 2, 'rival') ON CONFLICT DO NOTHING", "SELECT pg_advisory_unlock(1)")
    loser.finish()
    cluster.run("INSERT INTO t VALUES (2, 2, noise(5000, 2)), (1, 2, '') ON CONFLICT DO NOTHING")
    assert outline(recording.check()) == ["insert t", "update t", "insert t"]
    assert re.search("desc: DELETE.*flags:? 0x08", recording.records)


def test_an_upsert_that_is_confirmed_after_a_checkpoint(record):
    recording = record("""
        CREATE FUNCTION pause(n int) RETURNS int IMMUTABLE LANGUAGE plpgsql AS $$ BEGIN
          PERFORM pg_advisory_xact_lock_shared(1); RETURN n; END $$;
        CREATE TABLE t (id int UNIQUE, n int);
        CREATE INDEX ON t (pause(n));
    """)
    cluster, session = recording.cluster, recording.cluster.session()
    cluster.run("SELECT pg_advisory_lock(1)")
    session.send("INSERT INTO t VALUES (1, 1) ON CONFLICT (id) DO NOTHING")
    wait_until_blocked(cluster, session)
    cluster.run("CHECKPOINT", "SELECT pg_advisory_unlock(1)")
    session.finish()
    cluster.run("DELETE FROM t")
    recording.check()
    assert re.search("CONFIRM.*FPW", recording.records)


def test_a_row_that_moves_between_partitions_is_a_delete_and_an_insert(record):
    recording = record("""
        CREATE TABLE t (id int, body text) PARTITION BY RANGE (id);
        CREATE TABLE low PARTITION OF t FOR VALUES FROM (0) TO (10);
        CREATE TABLE high (body text, id int);
        ALTER TABLE t ATTACH PARTITION high DEFAULT;
        INSERT INTO t VALUES (1, 'moves');
    """)
    recording.psql("UPDATE t SET id = 11")
    events = recording.check()
    assert outline(events) == ["delete low", "insert high"]
    assert [event["root"] for event in events] == ["public.t", "public.t"]


def test_transaction_ids_wrap_around(walsift, cluster):
    cluster.run("VACUUM FREEZE")
    cluster.stop()
    oldest = ["--oldest-transaction-id", 2**32 - 1000] if cluster.major > 12 else []
    cluster.tool("pg_resetwal", "--next-transaction-id", 2**32 - 50, *oldest, cluster.data)
    cluster.tool("/usr/bin/truncate", "--size=256K", cluster.data / "pg_xact/0FFF")
    cluster.start()
    recording = Recording(walsift, cluster, TABLE)
    session = cluster.session()
    session.run("BEGIN; CREATE TABLE u AS SELECT 1 id WITH NO DATA; UPDATE t SET n = 1 WHERE id = 1")
    recording.psql("UPDATE t SET n = n + 1 WHERE id = 2;" * 60)
    late = recording.cut()
    between = recording.snapshot()
    session.run("SAVEPOINT s; ALTER TABLE t ADD added int; DELETE FROM t WHERE id = 3; COMMIT")
    recording.psql("ALTER TABLE t RENAME n TO m; UPDATE t SET m = 0 WHERE id = 2")
    events = recording.check()
    assert events[0]["xid"] > 2**31 > events[-1]["xid"]
    for catalog in (recording.before, between, recording.after):
        tail = recording.decode("--start", late, catalog=catalog).json_lines()
        assert [event for event in tail if event["schema"] != "audit"] == events[60:]
