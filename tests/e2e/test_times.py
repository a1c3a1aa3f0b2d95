"""Times as people type them, and moments that the WAL has not reached."""

import json
import re
import subprocess
from contextlib import contextmanager
from datetime import UTC, datetime, timedelta
from pathlib import Path
from zoneinfo import ZoneInfo

import pytest

from harness.waiting import wait_until

SHOP = Path(__file__).parents[2] / "testdata/shop"
INSTANT = r"(\d{4}-\d\d-\d\d \d\d:\d\d:\d\d\.\d{6}) UTC"


def instant_after(words, text):
    return datetime.fromisoformat(re.search(f"{words} {INSTANT}", text)[1]).replace(tzinfo=UTC)


def meant(walsift, typed, **variables):
    """Both the summary and the error for a time beyond the WAL show it."""
    outcome = walsift("txns", SHOP / "wal", "--since", typed, status=None, env=variables)
    assert outcome.status in (0, 1), outcome.stderr
    return instant_after("(?m)^since" if outcome.status == 0 else "before --since", outcome.stderr)


def now(cluster):
    return cluster.value("SELECT clock_timestamp()")


@pytest.mark.parametrize(
    "typed",
    [
        "2020-03-01 14:27",
        "2020-03-01T14:27:48.5-03:30",
        "2020-03-01 14:27:48.123 +0545",
        "2020-03-01 14:27:48.123 CET",
        "2020-07-01 14:27:48.123 CEST",
        "2020-07-01 14:27 CET",
        "2020-07-01 14:27 pdt",
        "2020-01-01 14:27 EST",
        "2020-01-01 14:27 JST",
        "2020-01-01 14:27 ACDT",
        "2012-01-01 14:27 MSK",
        "2020-01-01 14:27 MSK",
        "2020-07-01 14:27 Europe/Berlin",
        "2020-10-25 01:59:59 europe/berlin",
        "2020-10-25 03:00 Europe/Berlin",
        "2020-03-29 03:00 Europe/Berlin",
        "2020-03-01 America/Argentina/Buenos_Aires",
        "2020-03-01 12:10 AM Etc/GMT+5",
        "2020-03-01 2:27:48 pm Japan",
        "2090-07-01 14:27 America/New_York",
    ],
)
def test_a_time_is_the_instant_that_postgresql_takes_it_for(walsift, module_cluster, typed):
    expected = module_cluster.value(f"SET TimeZone = UTC; SELECT '{typed}'::timestamptz")
    assert meant(walsift, typed) == datetime.fromisoformat(expected)


@pytest.mark.parametrize(
    ("typed", "minutes"),
    [
        ("now", 0),
        ("20 minutes ago", 20),
        (" 20\u00a0Min  AGO\r\n", 20),
        ("an hour ago", 60),
        ("1h30m ago", 90),
        ("1.5 hours ago", 90),
        ("1 week, 2 days and 60 seconds ago", 9 * 1440 + 1),
    ],
)
def test_a_span_counts_back_from_now(walsift, typed, minutes):
    before = datetime.now(UTC)
    assert before <= meant(walsift, typed) + timedelta(minutes=minutes) <= datetime.now(UTC)


@pytest.mark.parametrize(
    ("typed", "zone", "days", "hour"),
    [
        ("yesterday 15:00", "UTC", -1, 15),
        ("Yesterday at 3pm", "UTC", -1, 15),
        ("today", "UTC", 0, 0),
        ("9:00", "UTC", 0, 9),
        ("yesterday 15:00 +14", "Etc/GMT-14", -1, 15),
        ("15:00 yesterday Pacific/Pago_Pago", "Pacific/Pago_Pago", -1, 15),
        ("yesterday 15:00 local", "Asia/Tokyo", -1, 15),
    ],
)
def test_a_day_is_that_of_the_zone(walsift, typed, zone, days, hour):
    def expected():
        midnight = datetime.now(ZoneInfo(zone)).replace(hour=0, minute=0, second=0, microsecond=0)
        return midnight + timedelta(days=days, hours=hour)

    before = expected()
    assert meant(walsift, typed, TZ="Asia/Tokyo") in (before, expected())


@pytest.mark.parametrize(
    ("typed", "words"),
    [
        ("2020-03-01 14:27 IST", ["ambiguous", "+05:30 as in Asia/Kolkata", "+02:00", "+01:00"]),
        ("2020-07-01 14:27 CST", ["ambiguous", "-06:00", "+08:00"]),
        ("2020-03-01 14:27 UTC+2", ["ambiguous", "+02"]),
        ("2020-10-25 02:30 Europe/Berlin", ["twice", "+02:00 before the change, or +01:00 after"]),
        ("2020-03-29 02:30 Europe/Berlin", ["does not exist", "+01:00 before the change, or +02:00 after"]),
        ("2020-03-01 14:27 Europe/Berlim", ["does not know", "Europe/Berlim"]),
        ("2020-03-01 14:27 Europe", ["does not know"]),
        ("2020-03-01 14:27 zone.tab", ["does not know"]),
        ("2020-03-01 14:27 +01 CET", ["--since"]),
        ("20 minutes", ["takes a time", "20 minutes ago"]),
        ("20 ago", ["takes a time"]),
        ("03/01/2020", ["takes a time"]),
        ("13pm", ["takes a time"]),
        ("9" * 30 + " days ago", ["takes a time"]),
        ("ago", ["takes a time"]),
        ("", ["takes a time"]),
    ],
)
def test_what_is_not_one_instant_is_never_guessed(walsift, typed, words):
    stderr = walsift("txns", SHOP / "wal", "--since", typed, status=2, env={"TZ": "UTC"}).stderr
    assert [word for word in words if word not in stderr] == []


@pytest.mark.parametrize(
    ("abbreviation", "zone", "offset"),
    [
        ("PST", "UTC", "-08:00"),
        ("PST", "Asia/Manila", "+08:00"),
        ("CST", "America/Chicago", "-06:00"),
        ("CST", "Asia/Shanghai", "+08:00"),
        ("IST", "Asia/Kolkata", "+05:30"),
    ],
)
def test_the_machines_zone_settles_a_shared_abbreviation(walsift, abbreviation, zone, offset):
    expected = datetime.fromisoformat(f"2020-07-01 14:27{offset}")
    assert meant(walsift, f"2020-07-01 14:27 {abbreviation}", TZ=zone) == expected


def test_a_zone_does_not_reach_the_restore_command(walsift, tmp_path):
    command = f'echo "$TZ" > {tmp_path}/zone; zstd -dq {SHOP}/wal/%f.zst -o %p'
    options = ["--restore-command", command, "--since", "2020-03-01 14:27 CET"]
    walsift("txns", min((SHOP / "wal").iterdir()), *options, env={"TZ": "Asia/Tokyo"})
    assert (tmp_path / "zone").read_text() == "Asia/Tokyo\n"


@pytest.fixture(scope="module")
def unarchived(new_module_cluster, walsift):
    """The last update is only in pg_wal."""
    cluster = new_module_cluster()
    cluster.run("CREATE TABLE t (id int PRIMARY KEY, n int); INSERT INTO t VALUES (1, 1)")
    cluster.backup = cluster.base_backup()
    cluster.run("UPDATE t SET n = 2")
    cluster.run("SELECT pg_create_restore_point('mark')")
    cluster.flush()
    cluster.run("UPDATE t SET n = 3")
    cluster.moment = now(cluster)
    return cluster


@pytest.mark.parametrize("option", ["--since", "--until"])
@pytest.mark.parametrize("command", ["rows", "export", "txns", "top", "dump"])
def test_a_moment_beyond_the_wal_is_refused(walsift, unarchived, command, option, tmp_path):
    source = [] if command == "dump" else ["--base-backup", unarchived.backup]
    source += ["--format=parquet", "--out", tmp_path] if command == "export" else []
    refusal = walsift(command, unarchived.archive, *source, option, unarchived.moment, status=1)
    assert refusal.stdout == ""
    last = instant_after("can vouch for is", refusal.stderr)
    walsift(command, unarchived.archive, *source, option, last + timedelta(microseconds=1), status=1)
    answer = walsift(command, unarchived.archive, *source, option, last)
    assert instant_after(f"(?m)^{option[2:]}", answer.stderr) == last


def test_the_state_at_a_moment_comes_only_from_wal_that_has_it(walsift, unarchived):
    def state(moment, *more, status=0):
        source = [unarchived.archive, *more, "--base-backup", unarchived.backup, "--initial-load"]
        return walsift("rows", *source, "--since", moment, "--until", moment, "--format=json", status=status)

    last = instant_after("can vouch for is", state(unarchived.moment, status=1).stderr)
    assert [event["after"]["n"] for event in state(last).json_lines()] == [2]
    state(unarchived.moment, "--dsn", unarchived.dsn, status=1)
    # The server is idle, so only its snapshot shows that nothing came after the update.
    state(unarchived.moment, unarchived.data, status=1)
    live = [unarchived.data, "--dsn", unarchived.dsn]
    catalog = walsift.snapshot(unarchived)
    unarchived.run("CHECKPOINT")  # flushes what the snapshot's own reading has logged
    for source in (live, [unarchived.data, "--catalog", catalog]):
        assert [event["after"]["n"] for event in state(unarchived.moment, *source).json_lines()] == [3]


def test_an_earlier_end_makes_a_late_until_harmless(walsift, unarchived):
    source = [unarchived.archive, "--base-backup", unarchived.backup]
    [update] = walsift.rows(*source)
    assert walsift.rows(*source, "--end", update["commit_lsn"], "--until", "2999-01-01") == []


@contextmanager
def following(walsift, cluster, *options):
    source = [cluster.archive, cluster.data, "--dsn", cluster.dsn, "--format=json", "--op=insert"]
    command = walsift.command("rows", *source, "--follow", *options)
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True) as process:
        try:
            yield process
        finally:
            process.kill()


def test_a_follower_waits_for_times_that_are_still_to_come(walsift, new_cluster):
    cluster = new_cluster(track_commit_timestamp="on")
    cluster.run("CREATE TABLE t (n serial)")
    cluster.checkpoint()
    since = datetime.now(UTC) + timedelta(seconds=1.5)
    until = since + timedelta(seconds=1)
    with following(walsift, cluster, "--since", since, "--until", until) as process:

        def has_ended():
            cluster.run("INSERT INTO t DEFAULT VALUES")
            return process.poll() is not None

        wait_until(has_ended, "the follower to end")
        output, messages = process.communicate()
    assert process.returncode == 0, messages
    committed = "pg_xact_commit_timestamp(xmin)"
    rows = cluster.run(
        f"SELECT n FROM t WHERE {committed} >= '{since}' AND {committed} < '{until}' ORDER BY n"
    )
    assert [json.loads(line)["after"]["n"] for line in output.splitlines()] == [int(n) for (n,) in rows]


def test_an_export_keeps_the_instant_that_a_relative_time_first_meant(walsift, cluster, duckdb, tmp_path):
    cluster.run("CREATE TABLE t (n int)")
    export = ["export", cluster.archive, "--dsn", cluster.dsn, "--format=parquet", "--out", tmp_path]
    instants = []
    for n in (1, 2):
        cluster.run(f"INSERT INTO t VALUES ({n})")
        cluster.flush()
        instants.append(instant_after("(?m)^since", walsift(*export, "--since", "1 day ago").stderr))
    assert instants[0] == instants[1]
    assert duckdb.query(f"SELECT n FROM '{tmp_path}/t/*.parquet' ORDER BY n") == [{"n": 1}, {"n": 2}]
    assert "options have changed" in walsift(*export, "--since", "2001-01-01", status=1).stderr
