"""`explain` is given the logs and data directories of real servers that are stuck."""

import gzip
import json
import re
import shutil
import subprocess

import pytest

from harness.cluster import Cluster, lsn_text, lsn_value
from harness.session import SqlError
from harness.waiting import wait_until
from wal_files import MEGABYTE, PAGE, read_files, segment_name, segment_start, write_files, write_some


@pytest.fixture
def explain(walsift):
    def run(*arguments):
        outcome = walsift("explain", *arguments, "--format", "json", status=None)
        assert outcome.stdout, outcome.stderr
        report = json.loads(outcome.stdout)
        assert outcome.status == {True: 0, False: 1, None: 3}[report["harmless"]]
        assert report["verdict"] in walsift("explain", *arguments, status=outcome.status).stdout
        return report

    return run


def wait_for_log(server, text, times=1):
    wait_until(lambda: server.log.read_text().count(text) >= times, f"the log to say {text}", 60)


def start_to_fail(server):
    with pytest.raises(RuntimeError, match="the server ended"):
        server.start()


def move_on(primary):
    """Writes WAL, and removes it from pg_wal."""
    write_some(primary, segments=3)
    primary.flush()
    primary.run("CHECKPOINT", "CHECKPOINT")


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
    assert report["server"]["end_lsn"] == standby.value("SELECT pg_last_wal_replay_lsn()")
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
        (2 * (complaint + streaming), False),
    ):
        assert explain(drill.primary.archive, "--message", log)["harmless"] is harmless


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
    past = lsn_value(other.value("SELECT pg_last_wal_replay_lsn()")) - fork
    wait_for_log(other, f"recovery point {lsn_text(fork + past)}")
    assert f"{past:,} bytes" in explain(old.archive, "--log", other.log)["message"]

    assert explain(old.archive, "--data-dir", old.data)["verdict"] == "past-fork"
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


def test_a_standby_of_another_cluster(drill, new_cluster, explain):
    stranger = new_cluster(initdb=["--auth=trust"])
    standby = stranger.standby(restore_command="")
    standby.restart(primary_conninfo=drill.primary.dsn)
    wait_for_log(standby, "identifier differs")
    for evidence in (["--log", standby.log], ["--data-dir", standby.data]):
        assert explain(drill.primary.archive, *evidence)["verdict"] == "other-cluster"


@pytest.mark.every_major
def test_slots(new_cluster, explain, major, tmp_path):
    primary = new_cluster(wal_level="logical")
    primary.run("SELECT pg_create_logical_replication_slot('early', 'pgoutput')")
    write_some(primary, segments=3)
    primary.run("SELECT pg_create_physical_replication_slot('late', true)")
    primary.run("CHECKPOINT", "SELECT pg_replication_slot_advance('late', pg_current_wal_lsn())")
    primary.run("SELECT pg_create_physical_replication_slot('unused')")
    primary.flush()
    primary.run("CHECKPOINT")

    report = explain(primary.archive, "--data-dir", primary.data)
    assert report["verdict"] == "no-trouble"
    fields = ("name", "type", "restart_lsn", "confirmed_lsn")
    assert [tuple(slot[field] for field in fields) for slot in report["slots"]] == primary.run(
        "SELECT slot_name, slot_type, restart_lsn, confirmed_flush_lsn FROM pg_replication_slots ORDER BY 1"
    )
    early = report["slots"][0]
    assert early["held_bytes"] == lsn_value(primary.lsn()) - lsn_value(early["restart_lsn"])
    assert [slot["archived"] for slot in report["slots"]] == [True, True, False]
    shutil.copytree(primary.archive, tmp_path / "holed")
    (tmp_path / "holed" / segment_name(lsn_value(early["restart_lsn"]) + MEGABYTE)).unlink()
    slots = explain(tmp_path / "holed", "--data-dir", primary.data)["slots"]
    assert [slot["archived"] for slot in slots] == [False, True, False]

    if major >= 13:
        primary.restart(max_slot_wal_keep_size="2MB")
        primary.run("CHECKPOINT")
        report = explain(primary.archive, "--log", primary.log, "--data-dir", primary.data)
        assert (report["verdict"], report["lsn"]) == ("slot-lost", early["restart_lsn"])
        assert f"--start {early['confirmed_lsn']}" in report["remedy"]
        assert [slot["lost"] for slot in report["slots"]] == [True, False, False]
        assert "afresh" in explain(tmp_path / "holed", "--log", primary.log)["remedy"]
        primary.run("SELECT pg_drop_replication_slot('early')")
        primary.run("SELECT pg_create_logical_replication_slot('early', 'pgoutput')")
        assert explain(primary.archive, "--log", primary.log, "--data-dir", primary.data)["harmless"]


@pytest.mark.majors(15, 18)
def test_a_subscribers_conflict(new_cluster, explain, walsift):
    publisher, subscriber = new_cluster(wal_level="logical"), new_cluster()
    for server in (publisher, subscriber):
        server.run("CREATE TABLE orders (id int PRIMARY KEY, note text)")
    publisher.run("CREATE PUBLICATION shop FOR ALL TABLES", "CHECKPOINT")
    subscriber.run("INSERT INTO orders VALUES (2, 'local')")
    options = "PUBLICATION shop WITH (copy_data = false, slot_name = s)"
    subscriber.run(f"""CREATE SUBSCRIPTION "Shop's copy" CONNECTION '{publisher.dsn}' {options}""")
    publisher.run("INSERT INTO orders VALUES (1, 'a'), (2, 'b')", "INSERT INTO orders VALUES (3, 'c')")
    snapshot = walsift.snapshot(publisher)
    publisher.flush()
    wait_for_log(subscriber, "finished at")

    report = explain(publisher.archive, "--log", subscriber.log, "--catalog", snapshot)
    assert report["verdict"] == "subscriber-conflict"
    assert [row["after"] for row in report["rows"]] == [{"id": 1, "note": "a"}, {"id": 2, "note": "b"}]
    assert report["command"].startswith("""ALTER SUBSCRIPTION "Shop's copy" SKIP""")
    context = re.search(r"CONTEXT: .*finished at .*", subscriber.log.read_text())[0]
    for command in (report["command"], explain(publisher.archive, "--message", context)["command"]):
        assert subscriber.psql(f"BEGIN;\n{command}\nSELECT subskiplsn FROM pg_subscription;") == report["lsn"]
    for lead in ("ERROR:  deadlock detected", "LOG:  conflict detected", "FATAL:  terminating connection"):
        assert explain(publisher.archive, "--message", f"{lead}\n{context}")["command"] is None
    subscriber.psql(report["command"])
    wait_until(lambda: subscriber.value("SELECT max(id) FROM orders") == "3", "the subscriber to go on")
    assert explain(publisher.archive, "--log", subscriber.log)["verdict"] == "no-trouble"
