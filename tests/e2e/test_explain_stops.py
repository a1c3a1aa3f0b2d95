"""`explain` on real servers that are held up by something other than their WAL, and on some that are not."""

from functools import partial

import pytest

from harness.waiting import wait_until
from stuck_servers import ask_explain, log_until, start_to_fail, wait_for_log
from wal_files import write_some


@pytest.fixture
def explain(walsift):
    return partial(ask_explain, walsift)


@pytest.fixture
def verdict(explain):
    def judge(server, *options, log=None):
        report = explain(server.archive, "--log", log or server.log, *options)
        return report["verdict"], report["harmless"]

    return judge


@pytest.fixture
def primary(new_cluster):
    cluster = new_cluster()
    cluster.flush()
    return cluster


@pytest.mark.majors(12, 18)
def test_servers_that_have_opened_for_writes(primary, verdict):
    standby = primary.standby()
    standby.catch_up(primary)
    primary.crash()
    write_some(primary, segments=2)
    primary.flush()
    assert verdict(primary) == ("no-trouble", True)

    primary.stop()
    wait_for_log(standby, "could not connect to the primary")
    standby.promote()
    write_some(standby, segments=2)
    standby.flush()
    assert verdict(standby) == verdict(standby, "--data-dir", standby.data) == ("no-trouble", True)


@pytest.mark.majors(12, 18)
def test_a_standby_that_cannot_stream(primary, explain, verdict):
    standby = primary.standby(primary_conninfo=f"host={primary.home} port=1", restore_command="")
    wait_for_log(standby, "could not connect to the primary")
    write_some(primary, segments=2)
    primary.flush()
    assert verdict(standby) == verdict(standby, "--data-dir", standby.data) == ("cannot-stream", False)

    standby.restart(primary_conninfo=primary.dsn, primary_slot_name="receiver")
    wait_for_log(standby, 'slot "receiver" does not exist')
    assert "Make that slot" in explain(primary.archive, "--log", standby.log)["remedy"]
    standby.stop()
    primary.run("SELECT pg_create_physical_replication_slot('receiver', true)")
    rival = primary.standby(primary_slot_name="receiver")
    wait_for_log(rival, "started streaming")
    standby.start()
    wait_for_log(standby, 'slot "receiver" is active')
    assert "Another consumer" in explain(primary.archive, "--log", standby.log)["remedy"]
    rival.stop()
    write_some(primary, segments=2)
    standby.catch_up(primary)
    assert verdict(standby)[1]


def test_a_subscriber_that_cannot_stream(primary, new_cluster, explain):
    publisher = new_cluster(wal_level="logical")
    publisher.run("CREATE PUBLICATION shop")
    options = "PUBLICATION shop WITH (create_slot = false)"
    primary.run(f"CREATE SUBSCRIPTION copy CONNECTION '{publisher.dsn}' {options}")
    wait_for_log(primary, "has started", 2)
    for last, harmless in (("does not exist", False), ("has started", None)):
        report = explain(primary.archive, "--log", log_until(primary, last))
        assert (report["verdict"], report["harmless"]) == ("cannot-stream", harmless)


@pytest.mark.majors(12, 18)
def test_pauses(primary, explain, verdict):
    standby = primary.standby()
    standby.run("SELECT pg_wal_replay_pause()")
    primary.run("CREATE TABLE later (a int)", "SELECT pg_create_restore_point('here')")
    primary.flush()
    wait_for_log(standby, "recovery has paused")
    assert verdict(standby) == ("recovery-paused", None)
    lines = standby.log.read_text().splitlines(keepends=True)
    late = standby.home / "late-receiver.log"
    late.write_text("".join(sorted(lines, key=lambda line: "started streaming" in line)))
    assert verdict(standby, log=late) == ("recovery-paused", None)
    standby.restart(recovery_target_name="here")
    wait_for_log(standby, "pg_wal_replay_resume", 2)
    assert verdict(standby) == ("paused-at-target", False)
    standby.psql(explain(primary.archive, "--log", standby.log)["command"])
    wait_for_log(standby, "ready to accept connections")
    assert verdict(standby) == ("no-trouble", True)


@pytest.mark.majors(13, 18)
def test_a_setting_that_is_lower_than_the_primarys(primary, verdict):
    standby = primary.standby()
    primary.restart(max_connections=31)
    wait_for_log(standby, "hot standby is not possible")
    assert verdict(standby) == ("setting-too-low", False)
    standby.stop()
    start_to_fail(standby)
    assert verdict(standby) == ("setting-too-low", False)
    standby.restart(max_connections=31)
    standby.catch_up(primary)
    assert verdict(standby)[1]


@pytest.mark.majors(12, 18)
def test_a_server_that_does_not_start(primary, explain, verdict):
    standby = primary.standby()
    standby.stop()
    standby.configure(restore_command="no-such-program %f %p")
    start_to_fail(standby)
    assert verdict(standby) == ("restore-command-broken", False)

    standby.configure(restore_command="false", log_min_messages="debug2")
    (standby.data / "pg_twophase").chmod(0)
    start_to_fail(standby)
    report = explain(primary.archive, "--log", standby.log)
    assert (report["verdict"], "pg_twophase" in report["log"][0]) == ("server-failed", True)
    (standby.data / "pg_twophase").chmod(0o700)

    origins = standby.data / "pg_logical/replorigin_checkpoint"
    sound = origins.read_bytes()
    origins.write_bytes(bytes(len(sound)))
    start_to_fail(standby)
    report = explain(primary.archive, "--log", standby.log)
    assert report["verdict"] == "server-failed"
    assert f"PANIC:  {report['log'][0]}" in standby.log.read_text()

    origins.write_bytes(sound)
    standby.start()
    standby.catch_up(primary)
    assert "DEBUG:  could not restore file" in standby.log.read_text()
    assert verdict(standby)[1]


@pytest.mark.parametrize(
    ("command", "complaint"), [("false", "failed too many times"), ("no-such-program %p", "exit code 127")]
)
def test_an_archiver_that_fails(primary, verdict, command, complaint):
    primary.restart(archive_command=command)
    primary.run("CREATE TABLE later (a int)", "SELECT pg_switch_wal()")
    wait_for_log(primary, complaint)
    wait_for_log(primary, "The failed archive command was")
    assert verdict(primary) == verdict(primary, "--data-dir", primary.data) == ("archiver-failing", False)

    primary.stop("immediate")
    primary.configure(archive_command=f"cp %p {primary.archive}/%f")
    primary.start()
    wait_until(lambda: not any(primary.data.glob("pg_wal/archive_status/*.ready")), "the archiver")
    assert verdict(primary) == ("archiver-failing", None)
    assert verdict(primary, "--data-dir", primary.data) == ("no-trouble", True)
    primary.flush()
    assert verdict(primary) == ("no-trouble", True)
