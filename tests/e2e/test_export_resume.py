"""Going on with an export: after its end, a crash, a gap, and where it must be refused."""

import json
import os
import random
import shutil
import signal
import subprocess
import time

import pytest

from exports import Source
from harness.cluster import lsn_text, lsn_value
from harness.waiting import wait_until

TABLES = """CREATE TABLE accounts (id int PRIMARY KEY, balance int, notes text);
            ALTER TABLE accounts ALTER notes SET STORAGE external;
            CREATE TABLE log (round int, line text)"""
ROUNDS = 10


def play_round(source, number):
    source.run(
        f"""INSERT INTO accounts SELECT {number * 100} + i, 0, repeat(md5(i::text), i % 9 * 30)
            FROM generate_series(0, 29) i""",
        f"UPDATE accounts SET balance = balance + 1 WHERE id % 5 = {number % 5}",
        f"INSERT INTO log SELECT {number}, md5(i::text) FROM generate_series(1, 200) i",
        f"DELETE FROM accounts WHERE id % 17 = {number}",
    )


@pytest.fixture(scope="module")
def source(new_module_cluster, walsift):
    """A segment and a checkpoint for each round. Large values stay, and a transaction spans rounds."""
    source = Source(new_module_cluster(), walsift, TABLES)
    source.ends = []
    slow = source.cluster.session()
    for number in range(ROUNDS):
        if number == 1:
            slow.run("BEGIN", "INSERT INTO log VALUES (-1, 'slow')")
        play_round(source, number)
        if number == 4:
            slow.run("COMMIT")
        source.ends.append(source.cluster.lsn())
        source.cluster.checkpoint()
        source.cluster.flush()
    return source


@pytest.fixture(scope="module")
def changes(source, duckdb, tmp_path_factory):
    """Of one undisturbed run, whose outcome is that of the source."""
    export = source.export(tmp_path_factory.mktemp("whole"))
    export.run()
    export.assert_equals(duckdb, source.cluster, "accounts", "log")
    return all_changes(export, duckdb)


def all_changes(export, duckdb):
    return {table: export.changes(duckdb, table, "COLUMNS(*)::text") for table in ("accounts", "log")}


def copy_segments(segments, folder):
    folder.mkdir(exist_ok=True)
    for segment in segments:
        shutil.copy(segment, folder)
    return folder


@pytest.mark.few_majors
def test_each_run_adds_what_is_new_and_needs_only_the_wal_that_it_names(source, changes, duckdb, tmp_path):
    archive = copy_segments(source.cluster.segments()[:1], tmp_path / "archive")
    export = source.export(tmp_path / "out", archive=archive)
    earlier = {}
    for segment in source.cluster.segments()[1:]:
        shutil.copy(segment, archive)
        oldest = export.run().stderr.split("from segment ")[1][:24]
        assert earlier.items() <= export.files().items()
        earlier = export.files()
        for old in archive.iterdir():
            if old.name < oldest:
                old.unlink()
    assert len(list(archive.iterdir())) <= 4
    manifest = export.manifest()
    assert export.run().stderr.startswith("0 rows")
    assert (export.manifest(), export.files()) == (manifest, earlier)
    assert all_changes(export, duckdb) == changes


def test_a_resumed_run_does_not_read_before_its_restart_point(source, changes, duckdb, tmp_path):
    archive = copy_segments(source.cluster.segments(), tmp_path / "archive")
    export = source.export(tmp_path / "out", archive=archive)
    oldest = export.run("--end", source.ends[-2]).stderr.split("from segment ")[1][:24]
    spoilt = [segment for segment in archive.iterdir() if segment.name < oldest]
    assert len(spoilt) > 3
    for segment in spoilt:
        content = segment.read_bytes()
        segment.write_bytes(content[:40].ljust(len(content), b"\xaa"))
    assert "warning" not in export.run().stderr
    assert all_changes(export, duckdb) == changes


def test_kills_lose_and_double_nothing(source, changes, duckdb, tmp_path):
    chance = random.Random(7)
    kills = attempt = 0
    while kills < 20:
        attempt += 1
        export = source.export(tmp_path / str(attempt), "--interval", 0, "--memory", "1MB")
        seen, patience = {}, 0.02
        while True:
            with export.spawn() as process:
                time.sleep(chance.uniform(0, patience))
                process.kill()
                assert process.wait() in (0, -signal.SIGKILL), process.stderr.read()
            assert seen.items() <= export.files().items()
            seen, patience = export.files(), patience * 1.2
            if process.returncode == 0:
                break
            kills += bool(seen)
        assert all_changes(export, duckdb) == changes
        assert not list(export.folder.glob(".walsift/staging/*"))


def test_failed_writes_lose_and_double_nothing(cluster, walsift, duckdb, tmp_path):
    """A limit on the size of files stands in for a full disk, at one kind of file after another."""
    source = Source(cluster, walsift, TABLES)
    ends = {}
    for large_file, statement in {
        "state-": "INSERT INTO log VALUES (1, 'first')",
        "staging": "INSERT INTO log SELECT i, md5(i::text) FROM generate_series(1, 40000) i",
        "toast": "INSERT INTO accounts VALUES (1, 0, repeat('x', 400000))",
    }.items():
        source.run(statement)
        ends[large_file] = cluster.lsn()
    cluster.flush()
    export = source.export(tmp_path)
    limit = ["env", "--ignore-signal=XFSZ", "prlimit", "--fsize=100000"]
    for large_file, end in ends.items():
        command = walsift.command(*export.arguments, "--end", end)
        done = subprocess.run([*limit, *command], capture_output=True, text=True)
        assert done.returncode == 1 and f"{tmp_path}/.walsift/{large_file}" in done.stderr, done.stderr
        export.run("--end", end)
    export.assert_equals(duckdb, cluster, "accounts", "log")
    assert export.changes(duckdb, "log", "round").count((1,)) == 2


def test_a_sync_that_fails_while_its_file_grows_publishes_nothing(
    cluster, walsift, duckdb, tmp_path, require
):
    """The kernel reports a lost write just once, so the file's last sync succeeds."""
    require(shutil.which("strace"), "strace")
    source = Source(cluster, walsift, TABLES)
    source.run("INSERT INTO log SELECT i, 'line' FROM generate_series(1, 130000) i")
    cluster.flush()
    export = source.export(tmp_path)
    draft = tmp_path / ".walsift/staging/draft-1"
    failing = ["strace", "-f", "-o/dev/null", "-etrace=fdatasync", "-einject=fdatasync:error=EIO"]
    done = subprocess.run([*failing, *walsift.command(*export.arguments)], capture_output=True, text=True)
    assert done.returncode == 1 and f'{draft}"' in done.stderr, done.stderr
    assert not export.files()
    export.run()
    export.assert_equals(duckdb, cluster, "log")


def test_a_disk_that_fills_while_large_values_are_stored_loses_none(cluster, walsift, duckdb, tmp_path):
    """The rest of a checkpoint would still fit."""
    source = Source(cluster, walsift, TABLES)
    ends = []
    for number in range(30):
        source.run(f"INSERT INTO accounts VALUES ({number}, 0, repeat('x', 1000000))")
        ends.append(cluster.checkpoint())
    source.run("UPDATE accounts SET balance = 1 WHERE id = 1")
    cluster.flush()
    export = source.export(tmp_path)
    export.run("--end", ends[0])
    published = export.files()
    command = walsift.command(*export.arguments)
    limit = ["env", "--ignore-signal=XFSZ", "prlimit", "--fsize=12000000"]
    done = subprocess.run([*limit, *command], capture_output=True, text=True)
    assert done.returncode == 1 and f"{tmp_path}/.walsift/toast" in done.stderr, done.stderr
    assert export.files() == published
    export.run()
    assert export.changes(duckdb, "accounts", "id, length(notes)") == [(n, 1000000) for n in [*range(30), 1]]


def test_a_missing_segment_stops_the_run_until_it_arrives(source, changes, duckdb, tmp_path):
    segments = source.cluster.segments()
    missing = segments.pop(-4)
    export = source.export(tmp_path / "out", archive=copy_segments(segments, tmp_path / "archive"))
    assert missing.name in export.run(status=1).stderr
    whole = [
        end for end in source.ends if source.cluster.value(f"SELECT pg_walfile_name('{end}')") < missing.name
    ]
    assert export.changes(duckdb, "log", "round")[-1] == (len(whole) - 1,)
    shutil.copy(missing, tmp_path / "archive")
    export.run()
    assert all_changes(export, duckdb) == changes


def test_adjacent_ranges_by_separate_processes_equal_one_run(source, changes, duckdb, tmp_path):
    cuts = [source.start, source.ends[2], lsn_text(lsn_value(source.ends[5]) - 9001), source.ends[-1]]
    parts = [
        source.export(tmp_path / str(n), "--start", cuts[n], "--end", cuts[n + 1], "--threads", n + 1)
        for n in range(3)
    ]
    for process in [part.spawn() for part in parts]:
        with process:
            assert process.wait() == 0, process.stderr.read()
    found = [all_changes(part, duckdb) for part in parts]
    assert {table: [row for part in found for row in part[table]] for table in changes} == changes


@pytest.mark.parametrize(
    "options",
    [["--table", "log"], ["--as-string", "log.round"], ["--start", "0/1"], ["--since", "2001-01-01"]],
    ids=lambda options: options[0],
)
def test_changed_options_are_refused(source, tmp_path, options):
    export = source.export(tmp_path)
    export.run("--end", source.ends[0])
    before = export.manifest()
    error = export.run(*options, status=1).stderr
    assert "the options have changed" in error and options[0] in error
    assert "--format parquet" in source.export(tmp_path, file_format="native").run(status=1).stderr
    assert export.manifest() == before


def test_a_mistyped_table_does_not_fix_the_options(source, duckdb, tmp_path):
    assert "no table matches" in source.export(tmp_path).run("--table", "acounts", status=2).stderr
    export = source.export(tmp_path, "--table", "accounts")
    export.run()
    export.assert_equals(duckdb, source.cluster, "accounts")


def test_the_archive_is_refused_as_the_folder(source, tmp_path):
    archive = copy_segments(source.cluster.segments(), tmp_path / "archive")
    before = set(archive.iterdir())
    assert "new or empty folder" in source.export(archive, archive=archive).run(status=1).stderr
    assert set(archive.iterdir()) == before


def test_another_cluster_is_refused(source, new_cluster, walsift, tmp_path):
    source.export(tmp_path).run("--end", source.ends[0])
    other = Source(new_cluster(initdb=["--data-checksums"]), walsift, TABLES)
    other.cluster.flush()
    assert "another cluster" in other.export(tmp_path).run(status=1).stderr


def test_a_damaged_folder_is_refused(source, tmp_path):
    export = source.export(tmp_path)
    export.run("--end", source.ends[0])
    path = tmp_path / "manifest.json"
    text = path.read_text()
    path.write_text("\ufeff" + json.dumps(json.loads(text), indent=2).replace("\n", "\r\n"))
    export.run("--end", source.ends[1])
    for damaged, message in [
        (text[:200], "cannot be read"),
        (text.replace('"version":1', '"version":3'), "a later one"),
        (text.replace('"folder":"log"', '"folder":"../log"'), "a folder name is not valid"),
        (text.replace('"timeline":1', '"timeline":4294967297'), "4294967297 is not a whole number"),
        (text.replace('"timeline":1', '"timeline":1e99'), "is not a whole number"),
    ]:
        path.write_text(damaged)
        assert message in export.run(status=1).stderr
    path.unlink()
    assert "has no manifest.json" in export.run(status=1).stderr


def test_a_timeline_that_abandons_exported_commits_is_refused(cluster, walsift, duckdb, tmp_path):
    source = Source(cluster, walsift, TABLES)
    play_round(source, 0)
    standby = cluster.standby(streaming=False)
    standby.catch_up(cluster)
    early, late = source.export(tmp_path / "early"), source.export(tmp_path / "late")
    early.run()
    standby.stop()
    play_round(source, 1)
    cluster.flush()
    late.run()
    standby.configure(restore_command="false")
    standby.start()
    standby.promote()
    standby.run("INSERT INTO log VALUES (0, 'promoted')")
    standby.flush()

    assert "timeline 2 abandons" in late.run(status=1).stderr
    late.run("--timeline", 1)
    late.assert_equals(duckdb, cluster, "accounts", "log")
    early.run()
    early.assert_equals(duckdb, standby, "accounts", "log")


def metrics_in(path):
    lines = path.read_text().splitlines() if path.exists() else []
    return {line.split()[0]: float(line.split()[1]) for line in lines if not line.startswith("#")}


@pytest.mark.few_majors
def test_following_across_a_promotion_until_sigterm(cluster, walsift, duckdb, tmp_path):
    source = Source(cluster, walsift, TABLES)
    cluster.flush()
    export, metrics = source.export(tmp_path / "out"), tmp_path / "walsift.prom"

    def caught_up():
        assert process.poll() is None, process.stderr.read()
        return metrics_in(metrics).get("walsift_position_lsn", 0) > last_commit

    with export.spawn("--follow", "--interval", 0.05, "--metrics", metrics) as process:
        try:
            for number in range(2):
                play_round(source, number)
                last_commit = lsn_value(cluster.lsn())
                source.run("INSERT INTO log VALUES (0, 'last')")
                cluster.flush()
                wait_until(caught_up, "the export to catch up", 30)
                export.assert_equals(duckdb, cluster, "accounts", "log")
                if number == 0:
                    assert "another walsift is writing" in export.run(status=1).stderr
                    cluster.promote()
        finally:
            process.terminate()
        assert process.wait() == 0, process.stderr.read()
    assert metrics_in(metrics)["walsift_rows_total"] == sum(map(len, all_changes(export, duckdb).values()))
    assert not (export.folder / "manifest.journal").exists()


def test_a_run_that_is_stopped_before_its_end_does_not_exit_with_0(walsift, record, tmp_path):
    recording = record("CREATE TABLE t (id int)")
    recording.psql("INSERT INTO t VALUES (1); INSERT INTO t VALUES (2); INSERT INTO t VALUES (3)")
    export = ["export", recording.archive(), "--table=t", "--format=parquet", "--out", tmp_path / "out"]
    os.mkfifo(pipe := tmp_path / "catalog.json")  # holds the run until it has its signal
    command = walsift.command(*export, "--catalog", pipe)
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as process:
        with pipe.open("wb") as catalog:
            process.terminate()
            catalog.write(recording.before.read_bytes())
        complaint = process.communicate(timeout=60)[1]
    assert process.returncode == 1 and "stopped before the end of the range" in complaint
    assert "3 rows" not in complaint
    assert "1 file" in walsift(*export, "--catalog", recording.before).stderr
