"""Promotions, settings that keep rows out of the WAL, and an archive that is still growing."""

import os
import signal
import subprocess
from contextlib import contextmanager

import pytest

from harness import audit
from harness.program import parse_json
from harness.recording import NOISE, Recording, outline
from harness.waiting import wait_until

pytestmark = pytest.mark.few_majors

TABLE = """
CREATE TABLE t (id int PRIMARY KEY, n int, body text) WITH (fillfactor = 50);
INSERT INTO t SELECT id, 0, noise(100, id) FROM generate_series(1, 300) id;
"""


def keep_wal(major):
    return {"wal_keep_size": "1GB"} if major >= 13 else {"wal_keep_segments": 1000}


def test_each_branch_of_a_fork_has_its_own_rows_and_catalog(walsift, cluster):
    recording = Recording(walsift, cluster, TABLE)
    standby = cluster.standby()
    recording.psql("UPDATE t SET n = 1 WHERE id < 4; ALTER TABLE t ADD shared int DEFAULT 1")
    session = cluster.session()
    session.run("BEGIN; DELETE FROM t WHERE id = 9")
    standby.catch_up(cluster)
    standby.promote()
    session.run("COMMIT", "ALTER TABLE t RENAME n TO old_branch; DELETE FROM t WHERE id = 1")
    standby.run("ALTER TABLE t RENAME n TO new_branch; DELETE FROM t WHERE id IN (2, 9)")
    snapshots = [recording.before, recording.snapshot(standby), recording.after]
    standby.flush()
    for catalog in snapshots:
        for options, server in (([], standby), (["--timeline=2"], standby), (["--timeline=1"], cluster)):
            events = recording.decode(*options, catalog=catalog).json_lines()
            audit.assert_matches(events, audit.recorded(server))


def test_a_file_number_is_a_catalogs_on_one_branch_and_a_tables_on_the_other(walsift, cluster):
    recording = Recording(walsift, cluster, TABLE)
    cluster.restart()  # both servers now count oids from the same point
    standby = cluster.standby()
    standby.catch_up(cluster)
    standby.promote()
    cluster.run("VACUUM FULL pg_class")
    standby.run("TRUNCATE t", "INSERT INTO t VALUES (1)", "ALTER TABLE t RENAME n TO m", "DELETE FROM t")
    late = standby.lsn()
    standby.run("INSERT INTO t VALUES (2)")
    standby.flush()
    filenode = "SELECT pg_relation_filenode('{}')"
    assert cluster.value(filenode.format("pg_class")) == standby.value(filenode.format("t"))
    events = recording.decode("--start", late, catalog=recording.after).json_lines()
    audit.assert_matches(events, audit.recorded(standby)[3:])


def test_a_promoted_server_changes_pages_that_were_last_logged_checkpoints_ago(walsift, cluster):
    """It judges by its last restartpoint until its checkpointer gets to work, which a busy one does late."""
    recording = Recording(walsift, cluster, TABLE)
    standby = cluster.standby()
    cluster.run("UPDATE t SET n = 1", "UPDATE t SET n = 2")
    for _ in range(3):
        late = recording.cut()
    standby.catch_up(cluster)
    cluster.stop("immediate")
    checkpointer = int(standby.value("SELECT pid FROM pg_stat_activity WHERE backend_type = 'checkpointer'"))
    os.kill(checkpointer, signal.SIGSTOP)
    try:
        standby.promote()
        standby.run("UPDATE t SET n = 3")
    finally:
        os.kill(checkpointer, signal.SIGCONT)
    recording.cluster = standby
    recording.check()
    expected = recording.expected[600:]
    audit.assert_matches(recording.events("--start", late), expected)
    events = recording.decode(archive=recording.archive(late), catalog=recording.after, status=3).json_lines()
    audit.assert_matches(events, expected, allow_unknown=True)


def test_a_prepared_transaction_outlives_a_promotion_and_an_open_one_does_not(walsift, cluster):
    recording = Recording(walsift, cluster, TABLE)
    standby = cluster.standby()
    cluster.session().run("BEGIN; DELETE FROM t WHERE id = 1")
    cluster.run("BEGIN; SAVEPOINT s; UPDATE t SET body = noise(5000) WHERE id = 2; PREPARE TRANSACTION 'p'")
    standby.catch_up(cluster)
    cluster.stop("immediate")
    standby.promote()
    standby.run("CHECKPOINT", "COMMIT PREPARED 'p'", "UPDATE t SET n = 1 WHERE id < 3")
    recording.cluster = standby
    recording.check()


def test_ddl_on_pages_that_were_never_logged_stops_the_run(walsift, new_cluster):
    recording = Recording(walsift, new_cluster(full_page_writes="off"), TABLE)
    recording.psql("INSERT INTO t VALUES (301); ALTER TABLE t RENAME n TO m")
    late = recording.cluster.lsn()
    recording.psql("INSERT INTO t VALUES (302)")
    for catalog, known in ((recording.before, recording.expected[:1]), (recording.after, [])):
        outcome = recording.decode(catalog=catalog, status=1)
        assert [audit.as_change(event) for event in audit.row_events(outcome.json_lines())] == known
        assert "full_page_writes" in outcome.stderr
    events = recording.decode("--start", late, catalog=recording.after).json_lines()
    audit.assert_matches(events, recording.expected[1:])


@pytest.mark.few_majors
@pytest.mark.parametrize("rename", ["TYPE mood RENAME VALUE 'glad' TO 'cross'", "SCHEMA app RENAME TO live"])
def test_a_hidden_rename_casts_doubt_on_just_the_tables_that_it_concerns(walsift, new_cluster, rename):
    cluster = new_cluster(full_page_writes="off")
    setup = """CREATE TYPE mood AS ENUM ('glad'); CREATE SCHEMA app; CREATE TABLE app.t (m mood);
               CREATE VIEW v AS TABLE app.t; CREATE TABLE other (id int);"""
    recording = Recording(walsift, cluster, setup)
    cluster.run(f"ALTER {rename}")
    start = cluster.lsn()
    cluster.run("INSERT INTO other VALUES (1)", "INSERT INTO v VALUES (enum_first(NULL::mood))")
    outcome = recording.decode("--start", start, "--table", "app.t", "--table", "other", status=1)
    assert "app.t had then is not certain" in outcome.stderr
    assert outline(outcome.json_lines()) == ["insert other"]


def test_without_full_page_writes_rows_are_right_or_unknown(walsift, cluster):
    recording = Recording(walsift, cluster, TABLE)

    def switch(state):
        cluster.run(f"ALTER SYSTEM SET full_page_writes = {state}", "SELECT pg_reload_conf()")
        shown = "SELECT full_page_writes FROM pg_control_checkpoint()"
        wait_until(lambda: cluster.run("CHECKPOINT", shown) == [("t" if state else "f",)], "the setting")

    cluster.run("UPDATE t SET n = 1 WHERE id = 1")
    switch(False)
    recording.psql("""
        UPDATE t SET n = 2 WHERE id IN (1, 100);
        INSERT INTO t VALUES (301, 0, 'whole'); UPDATE t SET n = 1 WHERE id = 301;
        DELETE FROM t WHERE id = 301; VACUUM t;
        UPDATE t SET n = 3 WHERE id = 300;  -- into the line pointer that 301 had
        UPDATE t SET n = 4 WHERE id = 300;
    """)
    switch(True)
    late = cluster.checkpoint()
    cluster.run("UPDATE t SET n = 5 WHERE id = 200")
    events = recording.check(status=3, allow_unknown=True)
    assert ["unknown" in event for event in events] == [
        False,
        False,
        True,
        False,
        False,
        False,
        True,
        True,
        False,
    ]
    assert "full_page_writes was off" in recording.decode(status=3).stderr
    audit.assert_matches(recording.events("--start", late), recording.expected[-1:])


def test_wal_level_minimal_is_a_gap(walsift, cluster):
    recording = Recording(walsift, cluster, TABLE)
    cluster.run("DELETE FROM t WHERE id = 1")
    cluster.restart(wal_level="minimal", archive_mode="off", max_wal_senders=0, **keep_wal(cluster.major))
    cluster.run("CREATE TABLE loaded AS SELECT * FROM t")
    cluster.restart(wal_level="replica", archive_mode="on")
    late = cluster.checkpoint()
    cluster.run("DELETE FROM loaded WHERE id = 2")
    events = recording.events(status=3)
    assert outline(events)[:2] == ["delete t", "gap"] and "minimal" in events[1]["reason"]
    [event] = recording.events("--start", late)
    assert event["before"] == {"id": 2, "n": 0, "body": cluster.value("SELECT noise(100, 2)")}


@contextmanager
def following(walsift, folder, *arguments):
    """Yields a function that waits for so many row changes and returns them."""
    output = folder / "output"
    with output.open("wb") as file:
        process = subprocess.Popen(
            walsift.command("rows", *arguments, "--follow", "--format=json"), stdout=file
        )

    def rows():
        assert process.poll() is None, "walsift ended"
        return audit.row_events(map(parse_json, output.read_text().split("\n")[:-1]))

    def wait_for(count):
        wait_until(lambda: len(rows()) >= count, f"{count} changes", 30)
        return rows()

    try:
        yield wait_for
        process.send_signal(signal.SIGINT)
        assert process.wait(60) == 0
    finally:
        process.kill()
        process.wait()


@pytest.mark.parametrize("source", ["archive", "pg_wal"])
def test_following_goes_on_through_ddl_a_crash_and_a_promotion(walsift, new_cluster, tmp_path, source, major):
    cluster = new_cluster(**keep_wal(major))
    recording = Recording(walsift, cluster, TABLE)
    folder = cluster.archive if source == "archive" else cluster.data / "pg_wal"
    cluster.flush()
    with following(
        walsift, tmp_path, folder, "--catalog", recording.before, "--start", recording.start
    ) as wait_for:

        def change(sql):
            cluster.run(sql)
            if source == "archive":
                cluster.flush()
            expected = audit.recorded(cluster)
            audit.assert_matches(wait_for(len(expected)), expected)

        session = cluster.session()
        session.run("BEGIN; UPDATE t SET body = noise(9000) WHERE id = 1")
        change("DELETE FROM t WHERE id = 2")
        session.run("COMMIT")
        change("ALTER TABLE t ADD added int DEFAULT 1; UPDATE t SET n = 1")
        cluster.crash()
        change("UPDATE t SET n = 2 WHERE id < 5")
        cluster.promote()
        change("UPDATE t SET n = 3 WHERE id < 5")
        change("TRUNCATE t")


def test_following_waits_for_the_wal_up_to_the_snapshot(walsift, cluster, tmp_path):
    recording = Recording(walsift, cluster, TABLE)
    cluster.run("DELETE FROM t WHERE id = 1")
    cluster.flush()
    cluster.run("ALTER TABLE t RENAME n TO m; DELETE FROM t WHERE id = 2")
    arguments = [cluster.archive, "--catalog", recording.snapshot(), "--start", recording.start]
    with following(walsift, tmp_path, *arguments) as wait_for:
        cluster.run("SELECT pg_sleep(0.3)")
        cluster.flush()
        audit.assert_matches(wait_for(2), audit.recorded(cluster))


def test_a_long_follower_does_not_go_back_to_wal_that_was_pruned(walsift, cluster, tmp_path):
    recording = Recording(walsift, cluster, "CREATE TABLE t (id int); CREATE TABLE outside (id int);")
    cluster.flush()
    source = [cluster.archive, "--catalog", recording.before, "--start", recording.start, "--table", "t*"]
    with following(walsift, tmp_path, *source) as wait_for:
        for count in range(1, 7):
            cluster.run("INSERT INTO outside VALUES (0)", "CHECKPOINT", "INSERT INTO t VALUES (1)")
            last = cluster.flush()
            wait_for(count)
            if count == 1:
                pruned = [segment for segment in cluster.segments() if segment.name <= last]
        for segment in pruned:
            segment.unlink()
        cluster.run("ALTER TABLE outside RENAME TO taken_in; UPDATE taken_in SET id = 7")
        cluster.flush()
        assert [event["after"] for event in wait_for(12)[6:]] == [{"id": 7}] * 6


def test_a_follower_needs_no_old_wal_to_edit_a_table_that_only_grew(walsift, cluster, tmp_path):
    recording = Recording(walsift, cluster, "CREATE TABLE t (id int)")
    cluster.flush()
    source = [cluster.archive, "--catalog", recording.before, "--start", recording.start, "--memory=64kB"]
    with following(walsift, tmp_path, *source) as wait_for:
        cluster.run("INSERT INTO t SELECT generate_series(1, 1000)")
        cluster.flush()
        wait_for(1000)
        for segment in cluster.segments()[:-1]:
            segment.unlink()
        cluster.run("DELETE FROM t WHERE id = 1000")
        cluster.flush()
        assert wait_for(1001)[-1]["before"] == {"id": 1000}


def test_a_signal_does_not_cut_a_transaction_that_has_to_read_back(walsift, cluster):
    setup = "CREATE TABLE many (id int); CREATE TABLE docs AS SELECT 0 AS hits, noise(9000) AS body;"
    cluster.psql(NOISE + setup)
    cluster.flush()
    start = cluster.checkpoint()
    snapshot = walsift.snapshot(cluster)
    cluster.run("INSERT INTO many SELECT generate_series(1, 60000); UPDATE docs SET hits = 1")
    cluster.flush()
    command = walsift.command(
        "rows", cluster.archive, "--catalog", snapshot, "--start", start, "--follow", "--format=json"
    )
    with subprocess.Popen(command, stdout=subprocess.PIPE) as process:
        process.stdout.readline()  # the full pipe now holds it up inside the transaction
        process.terminate()
        rest = process.stdout.readlines()
    assert process.returncode == 0
    assert len(rest) == 60000
    assert len(parse_json(rest[-1].decode())["after"]["body"]) == 9000
