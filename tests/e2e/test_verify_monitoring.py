"""What a monitor relies on: `verify` fails when recovery would, and only then."""

import json
import random
import subprocess
import time
from datetime import datetime

import pytest

from harness.cluster import lsn_text, lsn_value
from wal_files import MEGABYTE, PAGE, Recording, read_files, segment_name, write_files, write_some


@pytest.fixture
def verify(walsift):
    """Gives the severity and code of each finding."""

    def run(archive, *options):
        outcome = walsift("verify", archive, "--format", "json", *options, status=None)
        findings = [(f["severity"], f["code"]) for f in json.loads(outcome.stdout)["findings"]]
        assert outcome.status == any(severity == "error" for severity, _ in findings)
        return findings

    return run


def read_metrics(path):
    samples = (line.split() for line in path.read_text().splitlines() if not line.startswith("#"))
    return {name.split("{")[0].removeprefix("walsift_verify_"): float(value) for name, value in samples}


def test_an_archive_that_can_restore_none_of_its_backups(cluster, verify, tmp_path):
    def prune(label):
        for path in cluster.segments():
            if path.name <= label.name:
                path.unlink()

    cluster.base_backup(name="first")
    write_some(cluster, segments=1)
    cluster.flush()
    prune(*cluster.archive.glob("*.backup"))
    unusable = ("warning", "unusable-backup")
    assert verify(cluster.archive, "--metrics", tmp_path / "m") == [
        ("error", "no-restorable-backup"),
        unusable,
    ]
    metrics = read_metrics(tmp_path / "m")
    assert [metrics[name] for name in ("errors", "warnings", "backups", "restorable_backups")] == [1, 1, 1, 0]

    cluster.checkpoint()  # recycles that WAL in pg_wal too, where the .backup file stays
    assert verify(cluster.data) == [unusable]

    cluster.base_backup(name="second")
    cluster.flush()
    assert verify(cluster.archive) == [unusable]
    (cluster.archive / max(cluster.archive.glob("*.backup")).name[:24]).unlink()
    assert verify(cluster.archive) == [("error", "missing-segment"), unusable, unusable]


def test_a_whole_segment_under_a_name_that_no_server_asks_for(cluster, verify, tmp_path):
    cluster.base_backup()
    write_some(cluster, segments=2)
    cluster.flush()
    files = read_files(cluster.archive)
    names = [path.name for path in cluster.segments()]
    start = next(cluster.archive.glob("*.backup")).name[:24]
    missing = ("error", "missing-segment")
    for name, findings in {
        start: [missing, ("warning", "unusable-backup")],
        names[-2]: [missing],
        names[-1]: [],
    }.items():
        renamed = {f"{own}.partial" if own == name else own: content for own, content in files.items()}
        archive = write_files(tmp_path / name, renamed)
        for _ in ("read", "cached"):
            assert verify(archive, "--cache", tmp_path / "cache") == findings


def test_the_age_is_that_of_the_wal_and_not_of_its_files(cluster, verify, walsift, tmp_path):
    cluster.run("CREATE TABLE t ()")
    cluster.flush()
    report = json.loads(walsift("verify", cluster.archive, "--format", "json").stdout)
    committed = datetime.fromisoformat(report["last_commit_time"]).timestamp()
    time.sleep(1.1)  # a checkpoint's time has whole seconds
    copy = write_files(tmp_path / "copy", read_files(cluster.archive))
    options = ["--cache", tmp_path / "cache", "--metrics", tmp_path / "m", "--max-age"]
    assert verify(copy, *options, "1h30min") == []
    assert verify(copy, *options, "1 s") == [("error", "stale-archive")]
    assert read_metrics(tmp_path / "m")["last_write_timestamp_seconds"] == pytest.approx(committed, abs=1e-3)

    cluster.checkpoint()
    checkpoint = cluster.value("SELECT extract(epoch FROM checkpoint_time) FROM pg_control_checkpoint()")
    cluster.flush()
    cluster.flush()  # a segment with no time in it
    for _ in ("read", "cached"):
        assert verify(cluster.archive, *options, "2 days") == []
        assert read_metrics(tmp_path / "m")["last_write_timestamp_seconds"] == float(checkpoint)

    failure = walsift("verify", tmp_path / "unmounted", *options, "1h", status=1)
    assert "unmounted" in failure.stderr
    assert read_metrics(tmp_path / "m")["errors"] == 1


@pytest.mark.parametrize("age", ["", "0", "-1h", "soon", "1h30", "2 months", "inf"])
def test_an_age_that_makes_no_sense(walsift, tmp_path, age):
    assert "--max-age" in walsift("verify", tmp_path, f"--max-age={age}", status=2).stderr


def test_a_named_timeline_does_not_hide_the_one_that_the_server_has_moved_to(new_cluster, verify):
    old = new_cluster()
    new = old.standby()
    new.catch_up(old)
    new.promote()
    old.run("CREATE TABLE lost ()")
    old.flush()
    write_some(new, segments=3)
    new.flush()
    [path for path in new.segments() if path.name.startswith("00000002")][1].unlink()
    fork = ("warning", "divergent-timeline")
    assert verify(old.archive, "--timeline", 1) == [("error", "missing-segment"), fork]

    old.run("CREATE TABLE lives_on ()")  # so timeline 2 was only a trial
    old.flush()
    assert verify(old.archive, "--timeline", 1) == [("warning", "missing-segment"), fork]


@pytest.mark.few_majors
def test_what_a_recycled_file_holds_beyond_a_promotion(cluster, verify, walsift, tmp_path):
    """A standby writes only the bytes that it receives, so the file's old content follows them."""
    write_some(cluster, segments=3)
    before = Recording(cluster)
    cluster.promote()
    write_some(cluster, segments=1)
    cluster.flush()
    files = read_files(cluster.archive)
    fork = lsn_value(files["00000002.history"].decode().split()[1])
    name, offset = segment_name(fork), fork % MEGABYTE
    written, older = files.pop(f"{name}.partial")[:offset], before.files[before.names[1]]
    record = next(
        r
        for r in before.records
        if r.lsn % MEGABYTE > offset
        and segment_name(r.lsn) == before.names[1]
        and r.lsn % PAGE + r.size < PAGE
        and r.size < PAGE - offset % PAGE
    )
    old_record = older[record.lsn % MEGABYTE :][: record.size]
    sound = walsift("dump", cluster.archive, "--timeline", 1).stdout

    for rest in (old_record, random.Random(1).randbytes(40), bytes(PAGE - offset % PAGE)):
        content = written + rest + older[offset + len(rest) :]
        for suffix in (".partial", ""):  # the second as with archive_mode=always
            folder = write_files(tmp_path / f"{len(rest)}{suffix}", files | {name + suffix: content})
            assert verify(folder) == []
            assert walsift("dump", folder, "--timeline", 1).stdout == sound

    # For a range that is asked for, pg_waldump prints the same records, and fails at the end of the WAL.
    folder = write_files(tmp_path / "alone", {name: written + old_record + older[offset + record.size :]})
    arguments = ["-p", folder, "-s", lsn_text(fork - offset)]
    expected = subprocess.run(
        [cluster.bindir / "pg_waldump", *arguments], capture_output=True, text=True, env={"TZ": "UTC"}
    )
    assert "incorrect prev-link" in expected.stderr
    assert (
        walsift("dump", *arguments, env={"TZ": "UTC"}, status=expected.returncode).stdout == expected.stdout
    )
    # With no promotion to explain it, the file was archived too early.
    assert verify(folder) == [("error", "recycled-segment")]
