"""An initial load that is published as it goes, stopped, killed and finished."""

import json
import shutil
import subprocess

import pytest

from exports import Export, stored_words
from replica import Replica

# Each of the large tables takes several steps of a megabyte. `gone` has pages, but no rows.
TABLES = """
CREATE TABLE docs (id int PRIMARY KEY, hits int, body text);
ALTER TABLE docs ALTER body SET STORAGE external;
CREATE TABLE split (id int PRIMARY KEY) PARTITION BY RANGE (id);
CREATE TABLE low PARTITION OF split FOR VALUES FROM (0) TO (10);
CREATE TABLE log (id int, line text) WITH (fillfactor = 10);
CREATE TABLE gone (id int) WITH (autovacuum_enabled = off);
CREATE TABLE empty (id int);
CREATE TABLE high PARTITION OF split FOR VALUES FROM (10) TO (20);
CREATE TABLE last (id int PRIMARY KEY, line text) WITH (fillfactor = 10);
INSERT INTO docs SELECT i, 0, repeat(format('<doc %s>', i), 4000) FROM generate_series(1, 100) i;
INSERT INTO split SELECT generate_series(0, 19);
INSERT INTO log SELECT i, repeat('x', 500) FROM generate_series(1, 700) i;
INSERT INTO gone VALUES (1); DELETE FROM gone;
INSERT INTO last SELECT i, repeat('y', 500) FROM generate_series(1, 400) i;
"""
NAMES = ["docs", "split", "log", "gone", "empty", "last"]
EACH_STEP = ["--interval", "0"]


@pytest.fixture(scope="module")
def source(new_module_cluster):
    cluster = new_module_cluster()
    cluster.psql(TABLES)
    backup = cluster.base_backup()
    cluster.run("UPDATE docs SET hits = 1 WHERE id % 9 = 0", "DELETE FROM docs WHERE id % 10 = 0")
    cluster.run("DELETE FROM log WHERE id % 7 = 0", "INSERT INTO empty VALUES (1)")
    cluster.flush()
    return cluster, backup


def options(source, backup=None):
    return [source[0].archive, "--base-backup", backup or source[1], "--initial-load"]


def position(folder):
    """The latest one that is published."""
    journal = folder / "manifest.journal"
    lines = journal.read_text().split("\n")[:-1] if journal.exists() else []
    return json.loads(lines[-1] if lines else (folder / "manifest.json").read_text())["position"]


@pytest.fixture
def interrupt(walsift, source, require):
    """Runs walsift, which gets the signal at that read of the table's file, however fast it is."""
    require(shutil.which("strace"), "strace")

    def run(arguments, signal, table, read, backup=None):
        file = (backup or source[1]) / source[0].value(f"SELECT pg_relation_filepath({table})")
        trace = ["strace", "-o", "/dev/null", "-P", file, "-e", f"inject=preadv:signal={signal}:when={read}"]
        command = [*trace, *walsift.command(*arguments, "--threads", 1)]
        return subprocess.run(command, capture_output=True, text=True, timeout=120)

    return run


DOCS_TOAST = "(SELECT reltoastrelid FROM pg_class WHERE relname = 'docs')"
POINTS = [(DOCS_TOAST, 6), ("'log'", 4), ("'last'", 3)]


def assert_is_whole(export, duckdb, cluster):
    export.assert_equals(duckdb, cluster, *NAMES)
    for table, count in ("docs", 100), ("log", 700), ("split", 20), ("last", 400):
        loaded = [row for row in export.changes(duckdb, table, "_op, _rel, _tid") if row[0] == "reload"]
        assert len(loaded) == len(set(loaded)) == count
    manifest = export.manifest()
    assert manifest["version"] == 1 and not any("loading" in table for table in manifest["tables"])
    for table in NAMES:
        marks = [
            entry["refill"] for entry in manifest["entries"] if entry["table"] == table and "refill" in entry
        ]
        assert marks == ["begins", *["continues"] * (len(marks) - 2), "ends"] or table in ("empty", "gone")
        assert marks[-1:] in ([], ["ends"])
    assert stored_words(export.folder) == {f"doc {i}" for i in range(1, 101) if i % 10}


def test_sigterm_ends_a_load_at_once_and_the_next_run_goes_on(walsift, source, interrupt, duckdb, tmp_path):
    export = Export(walsift, tmp_path, "parquet", *options(source))
    assert interrupt(export.arguments, "TERM", DOCS_TOAST, 2).returncode == 1
    assert not (tmp_path / "manifest.json").exists()
    reached = []
    for point in POINTS:
        stopped = interrupt(export.arguments, "TERM", *point)
        assert stopped.returncode == 1 and "same command" in stopped.stderr
        assert export.manifest()["version"] == 2
        reached.append([position(tmp_path)["loading"][key] for key in ("relation", "block", "item")])
    assert reached[0] < reached[1] < reached[2]
    assert sum(export.current(duckdb, ["split"])["split"].values()) == 20
    with pytest.raises(Exception, match="initial load of last is not finished"):
        export.current(duckdb, ["last"])
    published = export.files()
    export.run("--threads", 3)
    assert published.items() <= export.files().items()
    assert_is_whole(export, duckdb, source[0])


def test_a_killed_load_keeps_what_it_has_published(walsift, source, interrupt, duckdb, tmp_path):
    export = Export(walsift, tmp_path, "parquet", *options(source))
    assert interrupt([*export.arguments, *EACH_STEP], "KILL", "'log'", 4).returncode == -9
    published = export.files()
    assert published and "loading" in position(tmp_path)
    assert interrupt([*export.arguments, *EACH_STEP], "KILL", "'last'", 4).returncode == -9
    export.run("--memory", "1MB", *EACH_STEP)
    assert published.items() <= export.files().items()
    assert_is_whole(export, duckdb, source[0])


def test_only_the_same_load_goes_on(walsift, source, interrupt, duckdb, tmp_path):
    cluster, backup = source
    export = Export(walsift, tmp_path, "parquet", *options(source))
    interrupt(export.arguments, "TERM", "'log'", 4)
    newer = cluster.base_backup(name="newest")
    cluster.flush()
    for arguments, cause in [
        (options(source, newer), "this base backup ends later"),
        ([cluster.archive, "--base-backup", backup], "no --initial-load"),
        ([*options(source), "--table", "log"], "must be finished"),
    ]:
        assert cause in Export(walsift, tmp_path, "parquet", *arguments).run(status=1).stderr
    export.run()
    assert_is_whole(export, duckdb, cluster)


@pytest.mark.majors(18)
def test_no_row_of_a_damaged_file_is_published(walsift, source, duckdb, tmp_path):
    damaged = shutil.copytree(source[1], tmp_path / "damaged")
    file = damaged / source[0].value("SELECT pg_relation_filepath('log')")
    file.write_bytes(file.read_bytes().replace(b"xxxx", b"xyxx", 1))
    export = Export(walsift, tmp_path / "out", "parquet", *options(source, damaged))
    has_manifest = (damaged / "backup_manifest").exists()
    fault = "checksum that backup_manifest gives" if has_manifest else "block 0 has a wrong checksum"
    assert fault in export.run(*EACH_STEP, status=1).stderr
    assert not list(export.folder.glob("log/*"))
    export = Export(walsift, tmp_path / "out", "parquet", *options(source))
    export.run()
    assert_is_whole(export, duckdb, source[0])


def test_clickhouse_gets_rows_during_the_load_and_a_live_table_changes_in_one_move(
    walsift, source, interrupt, clickhouse, tmp_path
):
    cluster = source[0]
    first = Replica(walsift, cluster, clickhouse, tmp_path / "first", *options(source))

    def count(table):
        return int(clickhouse.query(f"SELECT count() FROM {first.table(table)} FINAL")[0][0])

    assert interrupt(first.arguments(), "TERM", "'log'", 4).returncode == 1
    assert "not finished" in first.load(status=3).stderr
    assert 0 < count("log") < 700
    first.replay()
    assert not first.differences()

    second = Replica(
        walsift, cluster, clickhouse, tmp_path / "second", *options(source), database=first.database
    )
    assert interrupt(second.arguments(), "TERM", "'log'", 4).returncode == 1
    second.load(status=3)
    assert (count("docs"), count("split"), count("log"), count("last")) == (90, 20, 600, 400)
    second.replay()
    assert not second.differences()


def test_a_stopped_reload_leaves_the_export_as_it_was(walsift, source, interrupt, duckdb, tmp_path):
    export = Export(walsift, tmp_path, "parquet", *options(source), "--table", "docs")
    export.run()
    before = export.manifest()
    assert interrupt([*export.arguments, "--table", "log"], "TERM", "'log'", 2).returncode == 1
    assert export.manifest() == before
    export.run("--table", "log")
    export.assert_equals(duckdb, source[0], "docs", "log")


def test_the_rows_do_not_depend_on_threads_or_memory(walsift, source):
    ways = [["--threads", 1], ["--threads", 5], ["--threads", 5, "--memory", "1MB"]]
    assert len({walsift("rows", *options(source), "--format=json", *way).output for way in ways}) == 1


def test_only_the_wanted_tables_are_replayed(walsift, cluster):
    cluster.run("CREATE TABLE wanted AS SELECT 1 AS id", "CREATE TABLE busy (line text)")
    backup = cluster.base_backup()
    cluster.run("INSERT INTO busy SELECT repeat('x', 1000) FROM generate_series(1, 8000)", "CHECKPOINT")
    cluster.run("UPDATE wanted SET id = 2", "CHECKPOINT")
    moment = cluster.lsn()
    cluster.flush()
    command = ["rows", cluster.archive, "--base-backup", backup, "--initial-load", "--start", moment]
    command += ["--format=json", "--memory", "16MB", "--table"]
    nowhere = {"TMPDIR": str(cluster.home / "missing")}  # so no page may be spilled
    assert [event["after"] for event in walsift(*command, "wanted", env=nowhere).json_lines()] == [{"id": 2}]
    assert "missing" in walsift(*command, "busy", env=nowhere, status=1).stderr


@pytest.mark.parametrize("more", ["--format=json", "--format=sql", "--dbname=post*"])
def test_rows_fails_if_it_is_stopped_within_its_load(source, interrupt, more):
    """Nothing can finish it, and a script with some of the rows would pass for a whole one."""
    done = interrupt(["rows", *options(source), "--follow", "--table=last", more], "TERM", "'last'", 2)
    assert done.returncode == 1 and "only a part" in done.stderr
    assert "COMMIT" not in done.stdout


def test_a_range_that_ends_before_the_load_is_refused(walsift, cluster, tmp_path):
    cluster.run("CREATE TABLE t (v text)", "INSERT INTO t VALUES ('good')")
    ends = [["--end", cluster.lsn()], ["--until", cluster.value("SELECT clock_timestamp()")]]
    cluster.run("UPDATE t SET v = 'ruined'")
    expired = cluster.flush()
    idle = cluster.lsn()
    source = [cluster.archive, "--base-backup", cluster.base_backup(), "--initial-load"]
    cluster.run("INSERT INTO t VALUES ('later')")
    cluster.flush()
    assert [event["after"] for event in walsift.rows(*source, "--end", idle)] == [{"v": "ruined"}]
    for command in (
        ["rows"],
        ["rows", "--dbname=*"],
        ["export", "--format=parquet", "--out", tmp_path / "out"],
    ):
        for end in ends:
            assert "after the end of the range" in walsift(*command, *source, *end, status=2).stderr
    for path in cluster.segments():
        if path.name <= expired:
            path.unlink()
    for end in ends:
        assert "after the end of the range" in walsift("rows", *source, *end, status=2).stderr


def test_a_load_whose_wal_is_gone_asks_for_another_folder(walsift, source, interrupt, tmp_path):
    export = ["export", "--format=parquet", "--out", tmp_path / "out", *EACH_STEP]
    interrupt([*export, *options(source)], "TERM", "'log'", 4)
    (tmp_path / "rest").mkdir()
    source[0].flush()
    shutil.copy(source[0].segments()[-1], tmp_path / "rest")
    assert "another folder" in walsift(*export, tmp_path / "rest", *options(source)[1:], status=1).stderr
