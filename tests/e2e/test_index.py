"""The WAL index saves reading, and never changes an answer."""

import gzip
import os
import shutil
import time
from types import SimpleNamespace

import pytest

from harness.cost import measure, size_of

FILL = "INSERT INTO filler SELECT repeat('x', 1000) FROM generate_series(1, 3000)"


def settle():
    """The index takes no file that has only just been written."""
    time.sleep(0.03)


@pytest.fixture(scope="module")
def history(walsift, new_module_cluster):
    cluster = new_module_cluster(autovacuum="off", wal_compression="off")
    cluster.run(*(f"CREATE TABLE {name} (v text)" for name in ("filler", "rare", "live", "later")))
    cluster.flush()
    for segment in cluster.segments():
        segment.unlink()
    cluster.run("CHECKPOINT", FILL, FILL, "INSERT INTO rare VALUES ('a secret')", FILL, "CHECKPOINT", FILL)
    # Only the commit tells that the next row is wanted, and it comes long after the rename.
    with cluster.session() as renaming:
        renaming.run("BEGIN", "ALTER TABLE live RENAME TO old", "ALTER TABLE later RENAME TO live")
        cluster.run(FILL)
        renaming.run("COMMIT")
    cluster.run("INSERT INTO live VALUES ('heir')", FILL, FILL)
    catalog = walsift.snapshot(cluster)
    cluster.flush()
    settle()
    return SimpleNamespace(archive=cluster.archive, catalog=catalog)


def question(history, archive, table="rare"):
    choice = ["--table", table, "--op", "insert", "--format", "json"]
    return ["rows", archive, "--catalog", history.catalog, *choice, "--threads", 2]


@pytest.fixture
def archive(history, tmp_path):
    copy = shutil.copytree(history.archive, tmp_path / "archive")
    settle()
    return copy


def test_a_second_question_reads_little(walsift, history, cache_home):
    asked, size = question(history, history.archive), size_of(history.archive)
    first, second = (measure(walsift, *asked, cache=cache_home) for _ in range(2))
    assert first.output == second.output and b"a secret" in first.output
    assert size * 0.9 < first.read < size * 1.4 and second.read < size * 0.3
    kept = b"".join(file.read_bytes() for file in (cache_home / "walsift/index").iterdir())
    assert 0 < len(kept) < size / 100 and b"a secret" not in kept


def test_a_table_that_takes_the_name_is_followed_from_that_commit_on(walsift, history):
    first, second = (walsift(*question(history, history.archive, "live")) for _ in range(2))
    assert first.output == second.output and [event["after"] for event in first.json_lines()] == [
        {"v": "heir"}
    ]


def test_compressed_segments_are_passed_over(walsift, history, archive, cache_home):
    expected = walsift(*question(history, history.archive), "--no-cache").output
    for segment in archive.glob("[0-9A-F]" * 24):
        segment.with_suffix(".gz").write_bytes(gzip.compress(segment.read_bytes(), compresslevel=0))
        segment.unlink()
    settle()
    first, second = (measure(walsift, *question(history, archive), cache=cache_home) for _ in range(2))
    assert first.output == second.output == expected
    assert second.read < first.read - size_of(archive) * 0.6


def test_no_cache_neither_writes_nor_reads_it(walsift, history, cache_home):
    asked = question(history, history.archive)
    output = walsift(*asked, "--no-cache").output
    assert not list(cache_home.iterdir())
    assert walsift(*asked).output == output
    assert measure(walsift, *asked, "--no-cache", cache=cache_home).read > size_of(history.archive) * 0.9


def test_verify_reads_everything_all_the_same(walsift, history, cache_home):
    walsift(*question(history, history.archive))
    assert measure(walsift, "verify", history.archive, cache=cache_home).read > size_of(history.archive) * 0.9


@pytest.mark.parametrize("harm", ["damaged", "removed"])
def test_what_befalls_a_segment_that_is_passed_over_is_reported(walsift, history, archive, harm):
    walsift(*question(history, archive))
    segment = sorted(archive.glob("[0-9A-F]" * 24))[2]
    if harm == "removed":
        segment.unlink()
    else:
        before = segment.stat()
        with segment.open("r+b") as file:
            file.seek(500_000)
            file.write(b"harm" * 4)
        os.utime(segment, ns=(before.st_atime_ns, before.st_mtime_ns))
        settle()
    outcome = walsift(*question(history, archive), status=1)
    assert segment.name in outcome.stderr
    assert outcome == walsift(*question(history, archive), "--no-cache", status=1)


def test_a_cache_that_is_damaged_or_unusable_is_passed_by(walsift, history, cache_home, tmp_path):
    asked = question(history, history.archive)
    expected = walsift(*asked).output
    for number, entry in enumerate(sorted((cache_home / "walsift/index").iterdir())):
        content = entry.read_bytes()
        entry.write_bytes([b"", content[:-9] + b"\xff" * 9, content * 2][number % 3])
    assert walsift(*asked).output == expected
    (tmp_path / "file").touch()
    assert walsift(*asked, env={"XDG_CACHE_HOME": str(tmp_path / "file")}).output == expected
    assert walsift(*asked, env={"XDG_CACHE_HOME": "", "HOME": ""}).output == expected
    assert walsift(*asked, env={"XDG_CACHE_HOME": "", "HOME": str(tmp_path)}).output == expected
    assert size_of(tmp_path / ".cache/walsift/index") > 0


@pytest.mark.parametrize("level", ["replica", "logical"])
def test_txns_of_one_table_are_described_by_all_their_records(walsift, new_cluster, cache_home, level):
    cluster = new_cluster(autovacuum="off", wal_level=level)
    cluster.run("CREATE TABLE filler (v text)", "CREATE TABLE rare (v int)")
    cluster.flush()
    for segment in cluster.segments():
        segment.unlink()
    some, rare = FILL.replace("3000", "700"), "INSERT INTO rare VALUES (1)"
    cluster.run("CHECKPOINT", FILL, FILL)
    cluster.run("BEGIN", some, "SAVEPOINT a", some, "ROLLBACK TO a", rare, some, "COMMIT", FILL, FILL)
    cluster.run(
        "BEGIN", some, rare, "ROLLBACK", FILL, FILL, "BEGIN", some, "TRUNCATE rare", "COMMIT", FILL, FILL
    )
    catalog = walsift.snapshot(cluster)
    asked = ["txns", cluster.archive, "--catalog", catalog, "--format", "json"]

    def listed():
        cluster.flush()
        settle()
        whole = [line for line in walsift(*asked).output.splitlines() if b"rare" in line]
        sifted = measure(walsift, *asked, "--table", "rare", "--threads", 1, cache=cache_home)
        assert sifted.output.splitlines() == whole
        return len(whole), sifted.read

    count, read = listed()
    assert count == 3 and read < size_of(cluster.archive) * 0.8
    with cluster.session() as unfinished:
        unfinished.run("BEGIN", some, "SAVEPOINT a", some, rare)
        assert listed()[0] == 4


def test_a_servers_own_files_are_written_on_and_recycled(walsift, new_cluster):
    cluster = new_cluster(autovacuum="off", min_wal_size="16MB")
    cluster.run("CREATE TABLE filler (v text)", "CREATE TABLE rare (v int)")
    inodes, recycled = {}, False
    for turn in range(4):
        cluster.flush()
        start = cluster.checkpoint()
        catalog = walsift.snapshot(cluster)
        for count in (1, 2):
            cluster.run(FILL.replace("3000", "700"), f"INSERT INTO rare VALUES ({turn})")
            settle()
            events = walsift.rows(cluster.data, "--catalog", catalog, "--start", start, "--table", "rare")
            assert [event["after"] for event in events] == [{"v": turn}] * count
        for file in (cluster.data / "pg_wal").glob("[0-9A-F]" * 24):
            recycled |= inodes.setdefault(file.stat().st_ino, file.name) != file.name
    assert recycled
