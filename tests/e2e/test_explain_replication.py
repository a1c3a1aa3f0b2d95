"""`explain` on the replication slots and subscribers of real servers."""

import re
import shutil
from functools import partial

import pytest

from harness.cluster import lsn_value, unpadded
from harness.waiting import wait_until
from stuck_servers import ask_explain, log_until, move_on, wait_for_log
from wal_files import MEGABYTE, read_files, segment_name, write_files, write_some


@pytest.fixture
def explain(walsift):
    return partial(ask_explain, walsift)


@pytest.mark.majors(18)
def test_a_lost_slot_of_another_cluster(new_cluster, explain):
    owner = new_cluster()
    move_on(owner)
    stranger = new_cluster(initdb=["--auth=trust"], max_slot_wal_keep_size="1MB")
    stranger.run("SELECT pg_create_physical_replication_slot('early', true)")
    move_on(stranger)
    report = explain(owner.archive, "--log", stranger.log, "--data-dir", stranger.data)
    assert (report["verdict"], "another cluster's" in report["message"]) == ("slot-lost", True)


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
    slots = primary.run(
        "SELECT slot_name, slot_type, restart_lsn, confirmed_flush_lsn FROM pg_replication_slots ORDER BY 1"
    )
    assert [tuple(slot[field] for field in fields) for slot in report["slots"]] == [
        (name, kind, *map(unpadded, lsns)) for name, kind, *lsns in slots
    ]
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
        wait_until(lambda: not any(primary.data.glob("pg_wal/archive_status/*.ready")), "the archiver")
        report = explain(primary.archive, "--log", primary.log, "--data-dir", primary.data)
        assert (report["verdict"], report["lsn"]) == ("slot-lost", early["restart_lsn"])
        assert f"--start {early['confirmed_lsn']}" in report["remedy"]
        assert [slot["lost"] for slot in report["slots"]] == [True, False, False]
        assert "afresh" in explain(tmp_path / "holed", "--log", primary.log)["remedy"]
        files = read_files(primary.archive)
        stalled = write_files(tmp_path / "stalled", {name: files[name] for name in sorted(files)[:-1]})
        assert "short of the server's" in explain(stalled, "--data-dir", primary.data)["message"]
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

    report = explain(publisher.archive, "--log", log_until(subscriber, "finished at"), "--catalog", snapshot)
    assert report["verdict"] == "subscriber-conflict"
    assert [row["after"] for row in report["rows"]] == [{"id": 1, "note": "a"}, {"id": 2, "note": "b"}]
    assert report["command"].startswith("""ALTER SUBSCRIPTION "Shop's copy" SKIP""")
    context = re.search(r"CONTEXT: .*finished at .*", subscriber.log.read_text())[0]
    for command in (report["command"], explain(publisher.archive, "--message", context)["command"]):
        skipped = subscriber.psql(f"BEGIN;\n{command}\nSELECT subskiplsn FROM pg_subscription;")
        assert unpadded(skipped) == report["lsn"]
    for lead in ("ERROR:  deadlock detected", "LOG:  conflict detected", "FATAL:  terminating connection"):
        assert explain(publisher.archive, "--message", f"{lead}\n{context}")["command"] is None
    wait_for_log(subscriber, "has started", 2)
    retried = explain(publisher.archive, "--log", log_until(subscriber, "has started"))
    assert (retried["verdict"], retried["harmless"], retried["command"]) == (
        "subscriber-conflict",
        None,
        None,
    )
    snapshot.write_text(snapshot.read_text(), "utf-16")
    assert "UTF-16" in walsift("rows", publisher.archive, "--catalog", snapshot, status=1).stderr
    subscriber.psql(report["command"])
    wait_until(lambda: subscriber.value("SELECT max(id) FROM orders") == "3", "the subscriber to go on")
    assert explain(publisher.archive, "--log", subscriber.log)["verdict"] == "no-trouble"
