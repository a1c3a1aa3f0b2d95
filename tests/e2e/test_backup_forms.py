"""Incremental chains, a choice among backups, compressed tar files, and data directories that crashed."""

import shutil

import pytest

from harness.backup_tools import digests_by_walsift, file_digests
from harness.cost import measure
from harness.recording import replayed
from repository_workload import (
    assert_loads,
    change,
    contents,
    errors,
    flip,
    restorable,
    verified,
    with_tables,
)


def named(*backups):
    return [word for backup in backups for word in ("--base-backup", backup)]


def plain_backup(cluster, name, *options):
    return cluster.base_backup("-T", f"{cluster.home}/space={cluster.home}/{name}-space", *options, name=name)


@pytest.fixture(scope="module")
def chain(new_module_cluster):
    cluster = with_tables(new_module_cluster(summarize_wal="on"))
    backups = [plain_backup(cluster, "full", "--manifest-checksums=SHA256")]
    for number in (1, 2, 3):
        change(cluster, number)
        backups.append(
            plain_backup(cluster, f"step{number}", "--incremental", backups[-1] / "backup_manifest")
        )
    change(cluster, 4)
    cluster.flush()
    return cluster, backups


@pytest.mark.majors(18)
def test_a_chain_reads_as_pg_combinebackup_writes_it(walsift, chain, tmp_path):
    cluster, backups = chain
    combined = cluster.home / "combined"
    cluster.tool(
        "pg_combinebackup", "-N", "-T", f"{backups[-1]}-space={combined}-space", "-o", combined, *backups
    )
    own, expected = digests_by_walsift(tmp_path, *backups), file_digests(combined)
    assert own.pop("backup_label") != expected.pop("backup_label")  # it no longer says INCREMENTAL
    assert own == expected
    assert f"backup {backups[-1]}," in assert_loads(
        walsift, cluster, cluster.archive, *named(*reversed(backups))
    )


@pytest.mark.majors(18)
def test_the_newest_before_the_range_is_chosen_and_a_missing_link_is_named(walsift, chain):
    cluster, backups = chain
    start = (backups[2] / "backup_label").read_text().split()[3]
    told = walsift("rows", cluster.archive, *named(*backups), "--start", start, "--table=docs").stderr
    assert f"backup {backups[1]}," in told
    told = walsift("rows", cluster.archive, *named(*backups[:2], backups[3]), status=1).stderr
    assert f'"{backups[3]}" is incremental, and builds on one that started at {start}' in told


@pytest.mark.majors(18)
@pytest.mark.parametrize("damaged", [0, 2])
def test_damage_in_any_link_is_found(walsift, chain, tmp_path, damaged):
    cluster, backups = chain[0], list(chain[1])
    backups[damaged] = shutil.copytree(backups[damaged], tmp_path / "copy", symlinks=True)
    assert restorable(verified(walsift, cluster.archive, *named(*backups), "--backups")) == [True] * 4
    # A file that a later backup has whole is not read from the full one; pg_attribute never changes.
    name = "docs" if damaged else "pg_attribute"
    table = backups[damaged] / cluster.value(f"SELECT pg_relation_filepath('{name}')")
    flip(victim := table.with_name("INCREMENTAL." + table.name) if damaged else table, 8192 + 5000)
    assert (
        str(victim) in walsift("rows", cluster.archive, *named(*backups), "--initial-load", status=1).stderr
    )
    report = verified(walsift, cluster.archive, *named(*backups), "--backups", status=1)
    assert restorable(report) == [number < damaged for number in range(4)]
    assert [str(victim) in message for _, message in errors(report)] == [True]


def test_verify_excuses_a_torn_page_that_the_wal_replaces(walsift, new_cluster):
    cluster = new_cluster(initdb=["--data-checksums"])
    cluster.run("CREATE TABLE t AS SELECT generate_series(1, 1000) AS id", "VACUUM t")
    session, backup = cluster.session(), cluster.home / "copy"
    session.run("SELECT pg_backup_start('manual', true)")
    shutil.copytree(cluster.data, backup, ignore=shutil.ignore_patterns("pg_wal", "postmaster.*"))
    cluster.run("DELETE FROM t WHERE ctid = '(0,1)'")
    (backup / "backup_label").write_text(session.value("SELECT labelfile FROM pg_backup_stop(false)"))
    cluster.flush()
    table = backup / cluster.value("SELECT pg_relation_filepath('t')")
    flip(table, 5000)
    verified(walsift, cluster.archive, *named(backup), "--backups")
    flip(table, 8192 + 5000)
    [(_, message)] = errors(verified(walsift, cluster.archive, *named(backup), "--backups", status=1))
    assert "block 1 of" in message


def test_of_a_compressed_tar_file_only_what_is_wanted_is_kept(walsift, cluster):
    with_tables(cluster).run(
        "CREATE TABLE ballast (body text); ALTER TABLE ballast ALTER body SET STORAGE PLAIN",
        "INSERT INTO ballast SELECT repeat('x', 8000) FROM generate_series(1, 10000)",
    )
    backup = cluster.base_backup("-Ft", "-Z1")
    change(cluster, 1)
    cluster.flush()
    cost = measure(
        walsift, "rows", cluster.archive, *named(backup), "--initial-load", "--table=far", "--format=json"
    )
    assert replayed(cost.json_lines(), "far") == contents(cluster, "far")
    assert cost.written < 40 << 20  # the ballast alone has 78 MB


@pytest.mark.few_majors
def test_a_data_directory_that_crashed(walsift, cluster):
    with_tables(cluster).run("CHECKPOINT")
    before = contents(cluster, "docs")
    cluster.run("UPDATE docs SET hits = 1", "CREATE TABLE late AS SELECT 1 AS id")
    cluster.session().run("BEGIN", "DELETE FROM docs")
    cluster.run("UPDATE far SET hits = 2")  # its commit flushes the WAL of the open transaction too
    source = ["rows", cluster.data, *named(cluster.data), "--format=json"]
    assert "its server is running" in walsift(*source, status=1).stderr
    after = contents(cluster, "docs")
    cluster.stop("immediate")

    updates = walsift(*source, "--table=docs").json_lines()
    assert (
        replayed([event | {"op": "insert", "after": event["before"]} for event in updates], "docs") == before
    )
    events = walsift(*source, "--initial-load").json_lines()
    assert (replayed(events, "docs"), len(replayed(events, "late"))) == (after, 1)


def test_a_standby_that_crashed_and_a_backup_that_lost_its_label(walsift, cluster):
    cluster.run("CREATE TABLE docs AS SELECT g AS id, 0 AS hits, '' AS body FROM generate_series(1, 500) g")
    backup = cluster.base_backup("-X", "stream")
    (backup / "backup_label").unlink()
    assert "has no backup_label" in walsift("rows", cluster.archive, *named(backup), status=1).stderr
    standby = cluster.standby()
    cluster.run("UPDATE docs SET hits = 1 WHERE id > 400")
    standby.catch_up(cluster)
    standby.stop("immediate")
    events = walsift.rows(cluster.archive, *named(standby.data), "--initial-load")
    assert replayed(events, "docs") == contents(cluster, "docs")


def test_the_manifest_that_a_server_was_made_from_is_not_that_of_its_backups(walsift, cluster):
    cluster.run("CREATE TABLE docs AS SELECT g AS id, 0 AS hits, '' AS body FROM generate_series(1, 500) g")
    origin = cluster.base_backup("--manifest-checksums=CRC32C", name="origin")
    cluster.run("UPDATE docs SET hits = 1")
    backup = cluster.base_backup()
    cluster.flush()
    shutil.copy(origin / "backup_manifest", backup)
    source = [cluster.archive, *named(backup)]
    assert "backup_manifest" in walsift("rows", *source, "--initial-load", status=1).stderr
    shutil.copy(origin / "backup_label", backup / "backup_label.old")
    assert replayed(walsift.rows(*source, "--initial-load"), "docs") == contents(cluster, "docs")
    verified(walsift, *source, "--backups")


def test_a_backup_in_a_bucket(walsift, cluster, s3):
    url = s3.copy(with_tables(cluster).base_backup("-Ft", "-Z1"))
    change(cluster, 1)
    cluster.flush()
    assert_loads(walsift, cluster, cluster.archive, *named(url), env=s3.variables)
    assert restorable(verified(walsift, cluster.archive, *named(url), "--backups", env=s3.variables)) == [
        True
    ]
