"""`explain` is given the logs and data directories of real servers that are stuck."""

import gzip
import json
import re
import struct
import subprocess
from functools import partial

import pytest

from harness.cluster import Cluster, lsn_text, lsn_value, unpadded
from harness.session import SqlError
from harness.waiting import wait_until
from stuck_servers import ask_explain, move_on, start_to_fail, wait_for_log
from wal_files import MEGABYTE, PAGE, read_files, segment_name, segment_start, write_files, write_some


@pytest.fixture
def explain(walsift):
    return partial(ask_explain, walsift)


@pytest.mark.every_major
def test_a_standby_that_fell_behind(new_cluster, explain, tmp_path):
    primary = new_cluster()
    standby = primary.standby(restore_command="")
    primary.run("CREATE TABLE early (a int)")
    wait_until(lambda: standby.value("SELECT to_regclass('early') IS NULL") == "f", "the table to arrive")
    standby.restart()
    wait_for_log(standby, "started streaming", 2)
    assert explain(primary.archive, "--log", standby.log)["verdict"] == "end-of-wal"

    standby.stop()
    move_on(primary)
    standby.start()
    wait_for_log(standby, "has already been removed", 2)
    needed = re.search(r"segment (\w+) has already", standby.log.read_text())[1]
    report = explain(primary.archive, "--log", standby.log, "--data-dir", standby.data)
    assert (report["verdict"], report["lsn"]) == ("wal-available", lsn_text(segment_start(needed)))
    assert "restore_command" in report["remedy"]
    assert report["server"]["end_lsn"] == unpadded(standby.value("SELECT pg_last_wal_replay_lsn()"))
    assert explain(primary.archive, "--log", primary.log)["verdict"] == "wal-available"

    files = read_files(primary.archive)
    for part, kept in enumerate((str.__gt__, str.__lt__, str.__ne__)):
        folder = write_files(tmp_path / str(part), {n: files[n] for n in files if kept(n[:24], needed)})
        report = explain(folder, "--log", standby.log)
        assert (report["verdict"], "ebuild" in report["remedy"]) == ("wal-gone", True)

    standby.restart(restore_command=f"cp {primary.archive}/%f %p")
    standby.catch_up(primary)
    assert explain(primary.archive, "--log", standby.log, "--data-dir", standby.data)["harmless"]


@pytest.mark.majors(15, 18)
def test_every_form_of_log(new_cluster, explain, walsift, tmp_path):
    primary = new_cluster()
    standby = primary.standby(restore_command="")
    standby.stop()
    move_on(primary)
    standby.configure(
        logging_collector="on",
        log_destination="stderr,csvlog,jsonlog",
        log_filename="server.log",
        log_line_prefix="%t [%p]: [%l-1] user=%u,db=%d ",
        log_error_verbosity="verbose",
        log_statement="all",
    )
    standby.start()
    logs = [standby.data / f"log/server.{suffix}" for suffix in ("log", "csv", "json")]
    wait_until(lambda: logs[0].read_text().count("has already been removed") > 1, "the standby to complain")
    quoted = 'x",\nFATAL:  requested timeline 9 is not a child of this server\n'
    standby.run(f"SELECT '{quoted}'")
    with pytest.raises(SqlError):
        standby.run(f"SELECT '{quoted}' + 1 FROM nowhere")
    standby.stop()

    for log in logs:
        (tmp_path / "saved").write_bytes(b"\xef\xbb\xbf" + log.read_bytes().replace(b"\n", b"\r\n"))
        (tmp_path / "rotated.gz").write_bytes(gzip.compress(log.read_bytes()))
        for path in (log, tmp_path / "saved", tmp_path / "rotated.gz"):
            assert explain(primary.archive, "--log", path)["verdict"] == "wal-available", path
    for encoding in ("utf-16-le", "utf-16-be"):
        (tmp_path / "wide").write_text("\ufeff" + logs[0].read_text(), encoding)
        refusal = walsift("explain", primary.archive, "--log", tmp_path / "wide", status=1).stderr
        assert 'wide": it is in UTF-16' in refusal
    line = re.search(r"FATAL: .* has already been removed", logs[0].read_text())[0]
    for pasted in (line, line.split("ERROR:")[1], line.replace(" has", "\n   has")):
        assert explain(primary.archive, "--message", pasted)["verdict"] == "wal-available"
    command = walsift.command("explain", primary.archive, "--log", "-")
    assert "wal-available" in subprocess.run(command, input=line, capture_output=True, text=True).stdout
    assert explain(primary.archive, "--message", "LOG:  checkpoint starting")["verdict"] == "undecided"
    walsift("explain", primary.archive, status=2)


class Drill:
    """A base backup and its archive, to be restored with one thing wrong."""

    def __init__(self, primary):
        self.primary = primary
        self.backup = primary.base_backup()
        write_some(primary, segments=4)
        primary.flush()
        self.files = read_files(primary.archive)
        self.victim = primary.segments()[-3].name

    def server(self, files, signal, **settings):
        server = Cluster(self.primary.major)
        write_files(server.archive, files)
        subprocess.run(["cp", "-a", self.backup, server.data], check=True)
        (server.data / f"{signal}.signal").touch()
        own = {"unix_socket_directories": server.home, "archive_command": f"cp %p {server.archive}/%f"}
        server.configure(**own | {"restore_command": f"cp {server.archive}/%f %p"} | settings)
        return server

    def damaged(self, code):
        name, data = self.victim, self.files[self.victim]
        if code == "missing-segment":
            return {other: content for other, content in self.files.items() if other != name}
        return self.files | {
            name: {
                "bad-checksum": data[:500_000] + b"not what it was, nor anything like it" + data[500_037:],
                "bad-page-header": data[: 60 * PAGE] + bytes(PAGE) + data[61 * PAGE :],
                "recycled-segment": self.files[segment_name(segment_start(name) - MEGABYTE)],
                "foreign-system": data[:24] + b"stranger" + data[32:],
                "truncated-segment": data[:500_000],
            }[code]
        }


@pytest.fixture(scope="module")
def drill(new_module_cluster):
    return Drill(new_module_cluster())


def run_to_the_end(server):
    try:
        server.start()
        wait_until(lambda: server.value("SELECT pg_is_in_recovery()") == "f", "the recovery to end")
        if server.value("SHOW archive_mode") == "on":
            server.flush()
    except (RuntimeError, SqlError):
        wait_for_log(server, "FATAL")


@pytest.mark.majors(13, 18)
@pytest.mark.parametrize(
    "code",
    [
        "missing-segment",
        "bad-checksum",
        "bad-page-header",
        "recycled-segment",
        "foreign-system",
        "truncated-segment",
    ],
)
def test_a_recovery_that_met_a_fault(drill, explain, code):
    with drill.server(drill.damaged(code), "recovery") as server:
        run_to_the_end(server)
        report = explain(server.archive, "--log", server.log)
    assert report["verdict"] == "archive-damaged"
    assert (report["finding"]["code"], report["finding"]["segment"]) == (code, drill.victim)


@pytest.mark.majors(18)
@pytest.mark.parametrize("code", ["missing-segment", "bad-checksum", "truncated-segment"])
def test_a_standby_that_waits_at_a_fault(drill, explain, code):
    with drill.server(drill.damaged(code), "standby") as server:
        server.start()
        wait_for_log(server, "waiting for WAL", 3)
        for evidence in (["--log", server.log], ["--data-dir", server.data]):
            report = explain(server.archive, *evidence)
            assert (report["verdict"], report["finding"]["code"]) == ("archive-damaged", code)
        assert explain(drill.primary.archive, "--log", server.log)["verdict"] == "wal-available"
        write_files(server.archive, drill.files)
        wait_for_log(server, f'restored log file "{max(drill.files)}"')
        server.stop()
        assert explain(server.archive, "--log", server.log)["harmless"]


def test_old_bytes_at_the_end_of_a_standbys_wal_are_harmless_if_it_streams_on(drill, explain):
    start = segment_start(drill.victim)
    complaint = f"LOG:  record with incorrect prev-link 0/5A at {lsn_text(start + 5000)}\n"
    streaming = f"LOG:  started streaming WAL from primary at {lsn_text(start)} on timeline 1\n"
    for log, harmless in (
        (complaint, None),
        (complaint + streaming, True),
        (2 * complaint + streaming, True),
        (2 * (complaint + streaming), False),
    ):
        assert explain(drill.primary.archive, "--message", log)["harmless"] is harmless


def test_a_standby_that_meets_old_bytes_at_each_start(new_cluster, explain):
    primary = new_cluster()
    standby = primary.standby(restore_command="")
    primary.run("CREATE TABLE last (a int)")
    wait_until(lambda: standby.value("SELECT to_regclass('last') IS NULL") == "f", "the table to arrive")
    for starts in 2, 3:
        standby.stop()
        end = explain(primary.archive, "--data-dir", standby.data)["server"]["end_lsn"]
        with (standby.data / "pg_wal" / segment_name(lsn_value(end))).open("r+b") as segment:
            segment.seek(lsn_value(end) % MEGABYTE)
            segment.write(struct.pack("<IIQ8x", 50, 0, 0x5A))  # a record's length, xid and link
        standby.start()
        wait_for_log(standby, "started streaming", starts)
    primary.flush()
    assert "incorrect prev-link" in standby.log.read_text()
    assert explain(primary.archive, "--log", standby.log)["verdict"] == "end-of-wal"


@pytest.mark.majors(13, 18)
def test_recoveries_from_a_sound_archive(drill, explain):
    def verdict(**settings):
        with drill.server(drill.files, "recovery", **settings) as server:
            run_to_the_end(server)
            return explain(server.archive, "--log", server.log, "--data-dir", server.data)["verdict"]

    middle = lsn_text(segment_start(drill.victim))
    assert verdict() == "end-of-wal"
    assert verdict(recovery_target_lsn=middle, recovery_target_action="promote") == "no-trouble"
    assert verdict(recovery_target_lsn="9/0") == "ended-early"
    assert verdict(restore_command=f"[ %f != {drill.victim} ] && cp ../archive/%f %p") == "ended-early"
    assert verdict(restore_command="false") == "wal-available"


@pytest.mark.few_majors
def test_after_a_failover(new_cluster, explain):
    old = new_cluster()
    new, other = old.standby(), old.standby()
    new.catch_up(old)
    new.promote()
    write_some(new, segments=1)
    new.flush()
    fork = lsn_value((old.archive / "00000002.history").read_text().split()[1])
    write_some(old, segments=1)
    other.catch_up(old)
    old.stop()
    wait_for_log(other, "forked off")
    report = explain(old.archive, "--log", other.log)
    assert (report["verdict"], report["lsn"]) == ("past-fork", lsn_text(fork))
    assert "pg_rewind" in report["remedy"]
    replayed = other.value("SELECT pg_last_wal_replay_lsn()")
    past = lsn_value(replayed) - fork
    wait_for_log(other, f"recovery point {replayed}")
    assert f"{past:,} bytes" in explain(old.archive, "--log", other.log)["message"]

    report = explain(old.archive, "--data-dir", old.data)
    assert (report["verdict"], "recovery_target_timeline" in report["remedy"]) == ("past-fork", False)
    assert explain(old.archive, "--data-dir", old.data, "--timeline", 1)["verdict"] == "no-trouble"
    assert explain(old.archive, "--data-dir", new.data)["verdict"] == "no-trouble"
    (old.data / "standby.signal").touch()
    old.configure(restore_command=f"cp {old.archive}/%f %p")
    start_to_fail(old)
    report = explain(old.archive, "--log", old.log)
    assert report["verdict"] == "past-fork"


@pytest.mark.majors(13, 18)
def test_a_history_file_that_is_lost(new_cluster, explain):
    drill = Drill(primary := new_cluster())
    primary.promote()
    write_some(primary, segments=1)
    primary.flush()
    files = read_files(primary.archive)
    del files["00000002.history"]
    for history in ({}, {"00000002.history": b""}, {"00000002.history": b"nonsense"}):
        with drill.server(files | history, "recovery", archive_mode="off") as server:
            run_to_the_end(server)
            report = explain(server.archive, "--log", server.log)
        assert (report["verdict"], report["finding"]["code"]) == ("archive-damaged", "missing-history")


def test_a_skipped_timeline_hides_the_later_ones(new_cluster, explain, walsift):
    drill = Drill(primary := new_cluster())
    (primary.archive / "00000002.history").write_text("1\t0/100000\tof a drill, and pruned later\n")
    primary.configure(recovery_target_timeline="current")
    primary.promote()
    write_some(primary, segments=1)
    assert primary.flush().startswith("00000003")
    (primary.archive / "00000002.history").unlink()
    with drill.server(read_files(primary.archive), "recovery", archive_mode="off") as server:
        run_to_the_end(server)
        assert "selected new timeline ID: 2" in server.log.read_text()
        report = explain(server.archive, "--log", server.log)
    assert (report["verdict"], report["finding"]["code"]) == ("archive-damaged", "missing-history")

    assert json.loads(walsift("timelines", primary.archive, "--format", "json").stdout)["latest"] == 1
    for options, status, severity in (([], 1, "error"), (["--timeline", 3], 0, "warning")):
        verified = walsift("verify", primary.archive, "--format", "json", *options, status=status)
        (finding,) = json.loads(verified.stdout)["findings"]
        assert (finding["code"], finding["severity"]) == ("missing-history", severity)
        assert "00000002.history" in finding["message"]
    assert "no timeline 2" in walsift("verify", primary.archive, "--timeline", 2, status=1).stderr


def test_a_standby_of_another_cluster(drill, new_cluster, explain):
    stranger = new_cluster(initdb=["--auth=trust"])
    standby = stranger.standby(restore_command="")
    standby.restart(primary_conninfo=drill.primary.dsn)
    wait_for_log(standby, "identifier differs")
    for evidence in (["--log", standby.log], ["--data-dir", standby.data]):
        assert explain(drill.primary.archive, *evidence)["verdict"] == "other-cluster"
