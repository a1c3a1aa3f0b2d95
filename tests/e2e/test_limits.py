"""What docs/limits.md states: input past a limit is refused, under caps on memory and processor time."""

import gzip
import struct
import subprocess
import tarfile

import pytest

from harness.audit import as_text

CAPS = ["prlimit", f"--data={400 << 20}", "--cpu=10", f"--stack={8 << 20}"]


def refusal(walsift, *arguments, status):
    done = subprocess.run(
        [*CAPS, *walsift.command(*arguments, "--threads", 2)], capture_output=True, timeout=300
    )
    message = (done.stderr + done.stdout).decode(errors="replace")
    assert done.returncode == status, message[-1000:]
    return message


@pytest.fixture(scope="module")
def recorded(walsift, new_module_cluster):
    cluster = new_module_cluster()
    cluster.run("CREATE TABLE t (a int, flag bool, j jsonb)")
    cluster.flush()
    cluster.checkpoint()
    cluster.run("INSERT INTO t VALUES (1)")
    catalog = walsift.snapshot(cluster)
    return cluster.archive / cluster.flush(), catalog


@pytest.mark.parametrize(
    ("condition", "words"),
    [
        ("NOT " * 5000 + "flag", "levels of nesting"),
        ("(" * 20000 + "flag" + ")" * 20000, "--table"),
        ("j" + "->0" * 40000 + " IS NULL", "levels of nesting"),
        ("a" + "::int" * 25000 + " = 1", "levels of nesting"),
        ("(" * 60 + "flag" + " BETWEEN SYMMETRIC flag AND flag)" * 60, "terms"),
        ("(" * 60 + "flag" + " IN (flag, flag, true))" * 60, "terms"),
        ("j = '" + "[" * 50000 + "]" * 50000 + "'", "cannot be read as jsonb"),
    ],
    ids=["not", "parentheses", "operators", "casts", "between", "in", "jsonb"],
)
def test_filters(walsift, recorded, condition, words):
    segment, catalog = recorded
    entry = f"t WHERE ({condition})"
    assert words in refusal(walsift, "rows", segment, "--catalog", catalog, "--table", entry, status=2)


@pytest.mark.parametrize("size", [(1 << 30) - 1, (1 << 30) + 1, (1 << 32) - 1])
def test_a_record_that_claims_a_gigabyte(walsift, recorded, tmp_path, size):
    segment, _ = recorded
    content = bytearray(segment.read_bytes())
    struct.pack_into("I", content, 40, size)
    (tmp_path / segment.name).write_bytes(content)
    assert "record" in refusal(walsift, "verify", tmp_path, status=1)


@pytest.mark.parametrize("suffix", ["", ".gz"])
def test_a_tar_member_that_claims_a_terabyte(walsift, recorded, tmp_path, suffix):
    segment, _ = recorded
    member = tarfile.TarInfo(segment.name)
    member.size = 1 << 40
    content = member.tobuf(tarfile.GNU_FORMAT) + segment.read_bytes()
    (tmp_path / f"wal.tar{suffix}").write_bytes(gzip.compress(content) if suffix else content)
    assert "wal.tar" in refusal(walsift, "verify", tmp_path / f"wal.tar{suffix}", status=1)


def test_a_history_file_that_inflates_to_a_gigabyte(walsift, recorded, tmp_path):
    segment, _ = recorded
    (tmp_path / segment.name).write_bytes(segment.read_bytes())
    (tmp_path / "00000002.history.gz").write_bytes(gzip.compress(b"#" * (1 << 20)) * 1024)
    assert "00000002.history" in refusal(walsift, "verify", tmp_path, status=1)


def test_a_snapshot_nested_a_million_deep(walsift, recorded, tmp_path):
    segment, catalog = recorded
    deep = "[" * 1_000_000 + "]" * 1_000_000
    for version in (f'"version": {deep}', f'"version": 1, "publications": {deep}, "more": 0'):
        (tmp_path / "deep.json").write_text(catalog.read_text().replace('"version": 1', version))
        assert "deep.json" in refusal(walsift, "rows", segment, "--catalog", tmp_path / "deep.json", status=1)


@pytest.mark.parametrize("number", ["4294968543", "-1", "1247.5", "2" * 110, "true"])
def test_a_snapshot_with_a_number_that_does_not_fit(walsift, recorded, tmp_path, number):
    segment, catalog = recorded
    (tmp_path / "odd.json").write_text(catalog.read_text().replace("[0,1247,1247]", f"[0,1247,{number}]"))
    message = refusal(walsift, "rows", segment, "--catalog", tmp_path / "odd.json", status=1)
    assert "odd.json" in message
    assert "is not a whole number from 0 to 4294967295" in message


def test_a_log_line_nested_a_million_deep(walsift, recorded, tmp_path):
    segment, _ = recorded
    (tmp_path / "log").write_text('{"message":' + "[" * 1_000_000 + "]" * 1_000_000 + "}\n")
    assert "undecided" in refusal(walsift, "explain", segment, "--log", tmp_path / "log", status=3)


def test_what_the_server_allows_is_within_the_limits(walsift, cluster):
    """The best that each method compresses, and the deepest jsonb that the default stack takes."""
    if (
        "lz4" not in cluster.value("SELECT enumvals FROM pg_settings WHERE name = 'wal_compression'")
        and cluster.major > 18
    ):
        pytest.skip("this server is built without lz4")
    cluster.run("CREATE TABLE t (p text COMPRESSION pglz, l text COMPRESSION lz4, j jsonb)")
    start = cluster.checkpoint()
    [expected] = cluster.run("""INSERT INTO t SELECT x, x, (repeat('[', 10000) || repeat(']', 10000))::jsonb
                                FROM repeat('x', 30000000) x RETURNING *""")
    catalog = walsift.snapshot(cluster)
    cluster.flush()
    [event] = walsift.rows(cluster.archive, "--catalog", catalog, "--start", start)
    assert (tuple(as_text(event["after"]).values()) == expected) is True
