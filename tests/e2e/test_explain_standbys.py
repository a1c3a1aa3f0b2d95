"""`explain` on standbys and recoveries that are stuck with a sound archive, and on slots that hold WAL."""

import re
import shutil
import subprocess
from functools import partial
from pathlib import Path

import pytest

from harness.cluster import Cluster
from harness.waiting import wait_until
from stuck_servers import LogWatch, ask_explain, judged, log_until, move_on, start_to_fail, wait_for_log
from wal_files import MEGABYTE, read_files, write_files, write_some


@pytest.fixture
def explain(walsift):
    return partial(ask_explain, walsift)


@pytest.mark.majors(14, 18)
def test_replay_that_a_query_blocks(cluster, explain):
    cluster.run("CREATE TABLE orders (id int)")
    standby = cluster.standby(
        max_standby_streaming_delay=-1, log_recovery_conflict_waits="on", deadlock_timeout="50ms"
    )
    wait_for_log(standby, "started streaming")
    reader = standby.session()
    reader.run("BEGIN", "TABLE orders")
    cluster.run("DROP TABLE orders")
    wait_for_log(standby, "Conflicting process")
    report = explain(cluster.archive, "--log", standby.log)
    assert (*judged(report), f"({reader.pid})" in report["command"]) == ("replay-blocked", False, True)
    standby.psql(report["command"])
    wait_for_log(standby, "finished waiting")
    assert explain(cluster.archive, "--log", standby.log)["harmless"]

    cluster.run("CREATE TABLE later (id int)")
    standby.restart(max_standby_streaming_delay=0, max_standby_archive_delay=0)
    standby.catch_up(cluster)
    standby.session().run("BEGIN", "TABLE later")
    cluster.run("DROP TABLE later")
    standby.catch_up(cluster)
    assert judged(explain(cluster.archive, "--log", standby.log)) == ("query-cancelled", True)


def recovery_of(primary, backup, **settings):
    server = Cluster(primary.major, primary.archive)
    subprocess.run(["cp", "-a", backup, server.data], check=True)
    (server.data / "recovery.signal").touch()
    own = {"unix_socket_directories": server.home, "restore_command": f"cp {primary.archive}/%f %p"}
    server.configure(**own | {"archive_mode": "off"} | settings)
    return server


@pytest.mark.majors(12, 18)
def test_recoveries_that_stop_short(cluster, explain):
    early = cluster.lsn()
    backup = cluster.base_backup()
    write_some(cluster, segments=2)
    last = cluster.flush()

    with recovery_of(cluster, backup, recovery_target_lsn=early) as server:
        start_to_fail(server)
        report = explain(cluster.archive, "--log", server.log)
        assert judged(report) == ("target-before-consistency", False)
        stop = cluster.value(f"SELECT '{report['lsn']}'::pg_lsn")  # as this major spells it
        assert f"STOP WAL LOCATION: {stop} " in next(cluster.archive.glob("*.backup")).read_text()
        settings = server.data / "postgresql.conf"
        settings.write_text(settings.read_text().replace(f"recovery_target_lsn = '{early}'", ""))
        server.configure(recovery_target="immediate")
        server.start()
        wait_for_log(server, "pg_wal_replay_resume")
        assert judged(explain(cluster.archive, "--log", server.log)) == ("paused-at-target", False)
        server.stop()
        server.configure(recovery_target_action="shutdown", hot_standby="off")
        start_to_fail(server)
        report = explain(cluster.archive, "--log", server.log)
        assert (*judged(report), "shut down" in report["message"]) == ("paused-at-target", False, True)

    cut_off = f"cp {cluster.archive}/%f %p && if [ %f = {last} ]; then truncate -s 500000 %p; fi"
    with recovery_of(cluster, backup, restore_command=cut_off, hot_standby="off") as server:
        start_to_fail(server)
        report = explain(cluster.archive, "--log", server.log)
        assert (*judged(report), "whole and sound" in report["message"]) == ("short-fetch", False, True)
        server.configure(restore_command=f"cp {cluster.archive}/%f %p")
        server.start()
        assert explain(cluster.archive, "--log", server.log)["harmless"]
        assert judged(explain(cluster.archive, "--log", log_until(server, "was interrupted")))[1] is not True


@pytest.mark.majors(12, 18)
def test_a_standby_is_not_harmless_just_because_it_is_silent(cluster, explain):
    standby = cluster.standby(streaming=False, restore_command="false", log_min_messages="fatal")
    write_some(cluster, segments=2)
    cluster.flush()
    assert judged(explain(cluster.archive, "--data-dir", standby.data)) == ("wal-available", None)
    assert judged(explain(cluster.archive, "--message", "LOG:  redo starts at 0/100028")) == (
        "undecided",
        None,
    )


@pytest.mark.majors(12, 18)
def test_a_stream_that_breaks_off(cluster, explain):
    standby = cluster.standby(restore_command="")
    for breaks, after_restart in enumerate((True, None), 1):
        wait_for_log(standby, "started streaming", breaks)
        cluster.run("SELECT pg_terminate_backend(pid) FROM pg_stat_replication")
        wait_for_log(standby, "started streaming", breaks + 1)
        broken = log_until(standby, "could not receive data")
        assert judged(explain(cluster.archive, "--log", broken)) == ("cannot-stream", False)
        assert explain(cluster.archive, "--log", standby.log)["harmless"] is after_restart


@pytest.mark.majors(12, 18)
def test_a_standby_that_stays_on_an_ended_timeline(cluster, explain):
    standby = cluster.standby(restore_command="", recovery_target_timeline="current")
    wait_for_log(standby, "started streaming")
    cluster.promote()
    cluster.flush()
    watch = LogWatch(standby)
    wait_until(
        lambda: re.search("terminated by primary|contains no more WAL", watch.text()), "the timeline's end"
    )
    report = explain(cluster.archive, "--log", log_until(standby, "primary server"))
    assert (*judged(report), "'latest'" in report["remedy"]) == ("cannot-stream", False, True)
    standby.restart(recovery_target_timeline="latest")
    standby.catch_up(cluster)
    assert explain(cluster.archive, "--log", standby.log)["harmless"]

    standby.stop()
    standby.configure(shared_preload_libraries="absent")
    start_to_fail(standby)
    assert judged(explain(cluster.archive, "--log", standby.log)) == ("server-failed", False)


@pytest.mark.few_majors
def test_a_rewind_that_lacks_a_segment(new_cluster, explain, major, tmp_path):
    old = new_cluster(wal_log_hints="on")
    new = old.standby()
    write_some(old, segments=2)
    new.catch_up(old)
    new.promote()
    new.run("CHECKPOINT")
    new.flush()
    move_on(old)
    old.stop()
    rewind = partial(old.tool, "pg_rewind", "--no-sync", "-D", old.data, f"--source-server={new.dsn}")
    with pytest.raises(RuntimeError) as failure:
        rewind()
    output = str(failure.value)
    report = explain(old.archive, "--message", output)
    assert (*judged(report), "--restore-target-wal" in report["remedy"]) == ("rewind-lacks-wal", False, True)

    first = report["remedy"].split(" on, into it")[0][-24:]
    files = read_files(old.archive)
    holed = write_files(tmp_path / "holed", {name: files[name] for name in files if name != first})
    assert "rebuild" in explain(holed, "--message", output)["remedy"]
    if major == 12:
        for segment in old.archive.glob("00000001" + "?" * 16):
            if segment.name >= first:
                shutil.copy(segment, old.data / "pg_wal")
                (old.data / "pg_wal" / segment.name).chmod(0o644)
        rewind()
    else:
        old.configure(restore_command=f"cp {old.archive}/%f %p")
        rewind("--restore-target-wal")
    assert (old.data / "backup_label").exists()


@pytest.mark.majors(16, 18)
def test_a_slot_that_is_lost_to_the_xid_horizon(new_cluster, explain):
    primary = new_cluster(wal_level="logical")
    standby = primary.standby()
    maker = standby.session()
    maker.send("SELECT pg_create_logical_replication_slot('feed', 'pgoutput')")
    made = "SELECT 1 FROM pg_replication_slots WHERE confirmed_flush_lsn IS NOT NULL"
    wait_until(lambda: primary.run("SELECT pg_log_standby_snapshot()") and standby.run(made), "the slot")
    maker.finish()
    primary.run("CREATE TABLE brief (a int)", "DROP TABLE brief", "VACUUM pg_class, pg_attribute")
    standby.catch_up(primary)
    wait_for_log(standby, "xid horizon")
    standby.restart()
    wait_for_log(standby, "started streaming", 2)
    for evidence in (["--log", standby.log], ["--data-dir", standby.data]):
        report = explain(primary.archive, *evidence)
        assert judged(report) == ("slot-lost", False)
        assert ("xid horizon" in report["message"], "hot_standby_feedback" in report["remedy"]) == (
            True,
            True,
        )
    standby.run("SELECT pg_drop_replication_slot('feed')")
    assert explain(primary.archive, "--log", standby.log, "--data-dir", standby.data)["harmless"]


@pytest.mark.majors(12, 18)
def test_why_a_slot_holds_much_wal(new_cluster, explain):
    primary = new_cluster(wal_level="logical")
    primary.run("CREATE TABLE orders (id int)")

    def pile_up():
        primary.run(*["SELECT pg_create_restore_point('pad'); SELECT pg_switch_wal()"] * 66)
        primary.run("CHECKPOINT")

    def consume():
        for _ in range(3):  # a slot moves on in steps
            primary.run("CHECKPOINT", "SELECT pg_replication_slot_advance('feed', pg_current_wal_lsn())")
        primary.restart()  # 12 does not save a slot that was only advanced

    def ask():
        wait_until(lambda: not any(primary.data.glob("pg_wal/archive_status/*.ready")), "the archiver")
        return explain(primary.archive, "--data-dir", primary.data)

    primary.run("SELECT pg_create_physical_replication_slot('gone', true)", "CREATE TABLE early (id int)")
    primary.run("SELECT pg_create_logical_replication_slot('feed', 'pgoutput')")
    pile_up()
    report = ask()
    assert (*judged(report), '"gone"' in report["message"]) == ("slot-holds-wal", False, True)
    primary.run("SELECT pg_drop_replication_slot('gone')")
    report = ask()
    assert judged(report) == ("slot-holds-wal", False)
    assert "no commit in the slot's database" in report["message"]
    primary.run("SELECT pg_logical_emit_message(false, 'outbox', 'for the consumer'); SELECT pg_switch_wal()")
    assert ask()["command"] is None
    primary.psql(report["command"])
    behind = "SELECT pg_current_wal_lsn() - confirmed_flush_lsn FROM pg_replication_slots"
    assert int(primary.value(behind)) < 5 * MEGABYTE

    primary.run("BEGIN; SAVEPOINT s; INSERT INTO orders VALUES (1); PREPARE TRANSACTION 'it''s forgotten'")
    primary.run("INSERT INTO orders VALUES (2)")
    pile_up()
    report = ask()
    assert ("confirmed nothing" in report["message"], "1 commit" in report["message"]) == (True, True)

    consume()
    report = ask()
    assert f"transaction {primary.value('SELECT transaction FROM pg_prepared_xacts')} " in report["message"]
    assert "it's forgotten" in primary.psql(report["command"])
    assert primary.run("SELECT 1 FROM pg_prepared_xacts")  # only its coordinator knows how it must end
    primary.run(re.search(r"`(COMMIT PREPARED .*?)`", report["remedy"])[1])
    consume()
    assert judged(ask()) == ("no-trouble", True)


@pytest.mark.majors(12, 18)
def test_a_standby_that_receives_but_does_not_replay(new_cluster, explain):
    primary = new_cluster()
    primary.run("CREATE TABLE orders (id int)")
    with primary.standby(max_standby_streaming_delay=-1, log_checkpoints="on") as standby:
        standby.catch_up(primary)
        wait_for_log(standby, "started streaming")

        def ask(*options):
            standby.run("CHECKPOINT")
            return judged(explain(primary.archive, "--log", standby.log, *options))

        with standby.session() as reader:
            reader.run("BEGIN", "SELECT FROM orders")
            primary.run("TRUNCATE orders")
            primary.flush()
            startup = standby.value("SELECT pid FROM pg_stat_activity WHERE backend_type = 'startup'")
            wait_until(lambda: "waiting" in Path(f"/proc/{startup}/cmdline").read_text(), "replay to wait")
            assert ask("--data-dir", standby.data) == ("replay-blocked", False)

            primary.run(*["CHECKPOINT"] * 5)
            received = f"SELECT 1 WHERE pg_last_wal_receive_lsn() >= '{primary.lsn()}'"
            primary.flush()
            wait_until(lambda: standby.run(received), "the WAL to arrive")
            copy = standby.home / "copy"
            shutil.copytree(
                standby.data, copy, ignore=shutil.ignore_patterns("base", "pg_stat_tmp", "*.stat", "*.tmp")
            )
            assert ask() == ask("--data-dir", copy) == ("replay-behind", None)
        standby.catch_up(primary)
        assert ask()[1]
        assert ask("--data-dir", standby.data)[1]


@pytest.mark.majors(12, 18)
def test_commits_that_wait_for_a_synchronous_standby(new_cluster, explain):
    primary = new_cluster(synchronous_standby_names="*", synchronous_commit="on")
    primary.flush()
    with primary.session() as writer:
        writer.send("CREATE TABLE orders (id int)")
        cancel = "SELECT pg_cancel_backend(pid) FROM pg_stat_activity WHERE wait_event = 'SyncRep'"
        wait_until(lambda: primary.run(cancel), "the commit to wait")
        writer.finish()
    assert judged(explain(primary.archive, "--log", primary.log)) == ("commits-wait", None)
    with primary.standby():
        wait_for_log(primary, "is now a synchronous standby")
        assert judged(explain(primary.archive, "--log", primary.log)) == ("no-trouble", True)


def test_an_archiver_that_hangs(cluster, explain):
    cluster.flush()
    cluster.restart(archive_command="")
    cluster.run(*["SELECT pg_logical_emit_message(false, 'pad', ''); SELECT pg_switch_wal()"] * 17)
    assert judged(explain(cluster.archive, "--data-dir", cluster.data)) == ("archiver-failing", None)
    wait_for_log(cluster, "enabled, yet")
    assert judged(explain(cluster.archive, "--log", cluster.log)) == ("replication-error", None)
