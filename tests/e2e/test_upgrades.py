"""One archive before and after a real pg_upgrade: each cluster is judged, and the source chooses."""

import json
import shutil
import subprocess
from types import SimpleNamespace

import pytest

from exports import Export
from harness import locations
from harness.cluster import Cluster
from harness.waiting import wait_until
from wal_files import Recording, read_files, write_files, write_some

INITDB = ["--data-checksums"]  # pg_upgrade wants it alike, and the default changed in 18


def upgrade(old, new):
    """`new` is a fresh server. It takes over the data of `old`, and its archive."""
    old.stop()
    new.stop()
    places = ["-b", old.bindir, "-B", new.bindir, "-d", old.data, "-D", new.data, "--socketdir", new.home]
    new.tool("/usr/bin/env", "-C", new.home, (new.bindir / "pg_upgrade").resolve(strict=True), *places)
    new.archive = old.archive
    new.configure(archive_mode="on", archive_command=f'cp %p "{old.archive}/%f"')
    new.configure(recovery_target_timeline="current")  # `latest` would follow the old cluster's history
    new.start()


def record_era(walsift, cluster, row, idle_segments=0):
    """A backup, a snapshot, a row and a promotion."""
    backup, catalog = cluster.base_backup(), walsift.snapshot(cluster)
    cluster.run(f"INSERT INTO t VALUES ({row})")
    write_some(cluster, segments=2)
    for _ in range(idle_segments):
        cluster.flush()
    cluster.promote()
    write_some(cluster, segments=1)
    cluster.flush()
    system_id = cluster.value("SELECT system_identifier FROM pg_control_system()")
    return SimpleNamespace(backup=backup, catalog=catalog, system_id=system_id, row=row)


@pytest.fixture(scope="module")
def story(walsift, major, new_module_cluster, require):
    """The old cluster has timelines 1 and 2, and the new one 1 and 3."""
    earlier = max(major - 1, locations.MAJORS[0])
    require(earlier in locations.installed_majors(), f"PostgreSQL {earlier}")
    with Cluster.create(earlier, initdb=INITDB) as before:
        before.run("CREATE TABLE t (id int PRIMARY KEY)")
        old = record_era(walsift, before, row=1)
        after = new_module_cluster(initdb=[*INITDB, "--auth=trust"], archive_mode="off")
        upgrade(before, after)
        old.files = read_files(before.archive)
        # A restore command finds WAL beyond a hole if it is as long as the hole.
        new = record_era(walsift, after, row=2, idle_segments=20)
        files = read_files(before.archive)
        new.files = {name: data for name, data in files.items() if name not in old.files}
        yield SimpleNamespace(old=old, new=new, archive=before.archive, files=files)


@pytest.fixture
def verify(walsift, tmp_path):
    def run(files, *options, status=0):
        shutil.rmtree(tmp_path / "archive", ignore_errors=True)
        folder = write_files(tmp_path / "archive", files)
        return json.loads(walsift("verify", folder, "--format", "json", *options, status=status).stdout)

    return run


def found(report):
    return [(f["severity"], f["code"], f["system_id"]) for f in report["findings"]]


def segments(era, timeline):
    return [name for name in era.files if len(name) == 24 and int(name[:8], 16) == timeline]


def without(files, *names):
    return {name: data for name, data in files.items() if name not in names}


def test_each_cluster_is_judged(story, verify, walsift):
    old, new = story.old, story.new
    report = verify(story.files, "--max-age", "1h")
    assert report["findings"] == []
    assert [(c["system_id"], c["timeline"], c["successor"]) for c in report["clusters"]] == [
        (old.system_id, 2, new.system_id),
        (new.system_id, 3, None),
    ]
    assert [(b["system_id"], b["reaches_end"]) for b in report["backups"]] == [
        (old.system_id, True),
        (new.system_id, True),
    ]
    assert report["clusters"][0] | {"successor": None} == verify(old.files)["clusters"][0]
    assert report["system_id"] == new.system_id
    assert report["records"] == sum(cluster["records"] for cluster in report["clusters"])
    assert f"succeeded by    system {new.system_id}" in walsift("verify", story.archive).stdout

    # As pgBackRest keeps them
    folders = {f"main/17-1/{name}": data for name, data in old.files.items()}
    folders |= {f"main/18-2/{name}": data for name, data in new.files.items()}
    assert verify(folders, "--timeline", 3)["clusters"] == report["clusters"]


def test_damage_is_blamed_on_its_own_cluster(story, verify):
    for era, timeline in ((story.old, 2), (story.new, 3)):
        middle, last = segments(era, 1)[-2], segments(era, timeline)[-1]
        report = verify(without(story.files, middle), status=1)
        assert found(report) == [("error", "missing-segment", era.system_id)]
        for edge in (segments(era, 1)[0], last):
            report = verify(story.files | {edge: b""}, status=1)
            errors = [finding for finding in found(report) if finding[0] == "error"]
            assert errors == [("error", "truncated-segment", era.system_id)]


def test_only_the_newest_cluster_must_be_restorable(story, verify):
    old, new = story.old, story.new
    (old_label,), (new_label,) = ([name for name in era.files if ".backup" in name] for era in (old, new))
    old_start, new_start = (
        [name for name in segments(era, 1) if name <= label]
        for era, label in ((old, old_label), (new, new_label))
    )
    assert found(verify(without(story.files, *old_start))) == [("warning", "unusable-backup", old.system_id)]
    assert found(verify(without(story.files, *new_start), status=1)) == [
        ("error", "no-restorable-backup", new.system_id),
        ("warning", "unusable-backup", new.system_id),
    ]
    just_upgraded = old.files | {new_start[0]: new.files[new_start[0]]}
    assert found(verify(just_upgraded)) == [
        ("warning", "no-restorable-backup", new.system_id),
        ("warning", "foreign-history", new.system_id),
    ]


def test_one_cache_serves_all_clusters(story, walsift, tmp_path):
    command = ["verify", story.archive, "--format", "json", "--cache", tmp_path / "cache"]
    walsift(*command)
    report = json.loads(walsift(*command).stdout)
    assert report["cached_segments"] > max(cluster["segments"] for cluster in report["clusters"])


@pytest.mark.parametrize("option", ["catalog", "backup"])
def test_the_source_chooses_the_cluster(story, walsift, option):
    for era in (story.old, story.new):
        source = ["--catalog", era.catalog] if option == "catalog" else ["--base-backup", era.backup]
        rows = walsift.rows(story.archive, *source, "--table", "t", "--op", "insert")
        assert [row["after"] for row in rows] == [{"id": era.row}]
        for command in ("txns", "top"):
            chosen = walsift(command, story.archive, *source)
            assert "public.filler" in chosen.stdout
            named = walsift(command, story.archive, *source, "--system-id", era.system_id)
            assert chosen.stdout.splitlines()[:5] == named.stdout.splitlines()[:5]
            assert (story.new.system_id in chosen.stderr) == (era is story.old)


def test_with_no_source_the_newest_is_read_and_the_other_is_named(story, walsift, tmp_path):
    newest = walsift("dump", story.archive)
    assert newest.stdout == walsift("dump", write_files(tmp_path, story.new.files)).stdout
    assert f"--system-id {story.old.system_id}" in newest.stderr


def test_through_a_restore_command(story, walsift, tmp_path):
    first_timeline = {name: story.files[name] for era in (story.old, story.new) for name in segments(era, 1)}
    command = ["--restore-command", f"cp {write_files(tmp_path, first_timeline)}/%f %p"]
    report = json.loads(walsift("verify", *command, "--format", "json").stdout)
    assert [c["system_id"] for c in report["clusters"]] == [story.old.system_id, story.new.system_id]
    rows = walsift.rows(*command, "--catalog", story.new.catalog, "--table", "t", "--op", "insert")
    assert [row["after"] for row in rows] == [{"id": 2}]


def test_an_export_stays_with_its_cluster_and_its_follower_stops_at_the_upgrade(story, walsift, tmp_path):
    archive = write_files(tmp_path / "archive", story.old.files)
    export = Export(walsift, tmp_path / "out", "parquet", archive, "--table", "t")
    with export.spawn("--catalog", story.old.catalog, "--follow", "--interval", "0.1") as follower:
        try:
            wait_until(export.files, "the first batch")
            write_files(archive / ".arriving", story.new.files).rename(archive / "0000000100000000")
            complaint = follower.communicate(timeout=60)[1]
        except subprocess.TimeoutExpired:
            complaint = "it still waits"
        finally:
            follower.kill()
    assert f"goes on with system {story.new.system_id}" in complaint
    assert follower.returncode == 1
    assert story.new.system_id in export.run("--catalog", story.old.catalog).stderr
    assert "another cluster" in export.run("--catalog", story.new.catalog, status=1).stderr
    assert export.manifest()["source"]["system_id"] == story.old.system_id


def test_a_cluster_made_anew_in_a_pruned_archive(new_cluster, verify):
    clusters = [new_cluster(), new_cluster(initdb=["--auth=trust"])]
    clusters.sort(key=lambda cluster: cluster.value("SELECT system_identifier FROM pg_control_system()"))
    write_some(clusters[0], segments=2)
    for _ in range(12):
        clusters[0].flush()
    old = Recording(clusters[0])
    clusters[1].run("CREATE TABLE anew ()")
    new = Recording(clusters[1])
    report = verify(old.without(*old.names[:-3]) | new.files)
    assert found(report) == [("warning", "shared-folder", new.system_id)]
    assert [f["code"] for f in verify(old.files | new.files, status=1)["findings"]] == ["foreign-system"]
