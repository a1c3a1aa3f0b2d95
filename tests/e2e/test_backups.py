"""Base backups as the source of the catalog, of old large values and of an initial load."""

import hashlib
import shutil
import subprocess
from collections import Counter

import pytest

from harness import audit
from harness.cluster import lsn_text, lsn_value, server_folder
from harness.cost import measure, size_of
from harness.recording import NOISE, replayed

DOCS = """
CREATE TABLE docs (id int PRIMARY KEY, hits int DEFAULT 0, body text);
INSERT INTO docs SELECT g, 0, noise(g * 40, g) FROM generate_series(1, 300) g;
"""


def contents(cluster, table="docs", columns=("id", "hits", "body")):
    rows = cluster.run(f"SELECT {', '.join(columns)} FROM {table}")
    return Counter(frozenset(zip(columns, row, strict=True)) for row in rows)


def forget_earlier_wal(cluster):
    cluster.flush()
    for segment in cluster.segments():
        segment.unlink()


def with_docs(cluster, more=""):
    cluster.psql(NOISE + DOCS + more)
    forget_earlier_wal(cluster)
    return cluster


def loaded(events):
    return [event for event in events if event["op"] == "reload" and event["xid"] == 0]


class ManualBackup:
    """A backup whose files are copied when the test says so."""

    def __init__(self, cluster):
        self.cluster, self.session, self.path = cluster, cluster.session(), cluster.home / "manual"
        start = (
            "pg_backup_start('manual', true)"
            if cluster.major >= 15
            else "pg_start_backup('manual', true, false)"
        )
        self.start = self.session.value(f"SELECT {start}")

    def copy(self):
        shutil.copytree(self.cluster.data, self.path, ignore=shutil.ignore_patterns("pg_wal", "postmaster.*"))

    def finish(self):
        stop = "pg_backup_stop(false)" if self.cluster.major >= 15 else "pg_stop_backup(false, false)"
        [(self.end, label)] = self.session.run(f"SELECT lsn, labelfile FROM {stop}")
        (self.path / "backup_label").write_text(label)
        return self.path


def load(walsift, cluster, backup, *options, status=0):
    cluster.flush()
    return walsift.rows(cluster.archive, "--base-backup", backup, "--initial-load", *options, status=status)


def digest(folder):
    files = sorted(path for path in folder.rglob("*") if path.is_file())
    return [(path, path.stat().st_mtime_ns, hashlib.md5(path.read_bytes()).digest()) for path in files]


@pytest.mark.every_major
def test_the_wal_repairs_stale_and_torn_files(walsift, new_cluster):
    cluster = with_docs(new_cluster(initdb=["--data-checksums"]))
    file = cluster.value("SELECT pg_relation_filepath('docs')")
    backup = ManualBackup(cluster)
    cluster.run("UPDATE docs SET hits = 1 WHERE id < 100")
    backup.copy()
    with (backup.path / file).open("r+b") as table:
        table.seek(4096)
        table.write(b"\xff" * 4096)
    cluster.psql("""
        DELETE FROM docs WHERE id % 7 = 0; CHECKPOINT; VACUUM docs;
        INSERT INTO docs SELECT g, 2, noise(3000, g) FROM generate_series(301, 400) g;
        BEGIN; SAVEPOINT a; UPDATE docs SET hits = 3 WHERE id = 1; RELEASE a;
          SAVEPOINT b; DELETE FROM docs WHERE id = 2; ROLLBACK TO b; COMMIT;
        BEGIN; DELETE FROM docs; ROLLBACK;
        VACUUM FULL pg_class; VACUUM FULL pg_namespace;
        ALTER TABLE docs ADD COLUMN note text DEFAULT 'none';
        BEGIN; CREATE TABLE fresh AS SELECT 1 AS id; TRUNCATE fresh; INSERT INTO fresh VALUES (2); COMMIT;""")
    backup.finish()
    columns = ("id", "hits", "body", "note")
    at_end = contents(cluster, columns=columns)
    cluster.run("UPDATE docs SET hits = 9 WHERE id % 2 = 0", "DELETE FROM docs WHERE id > 390")

    events = load(walsift, cluster, backup.path, "--memory", "1MB")
    assert replayed(loaded(events), "docs") == at_end
    assert replayed(events, "docs") == contents(cluster, columns=columns)
    assert replayed(events, "fresh") == contents(cluster, "fresh", ["id"])
    assert {event["commit_lsn"] for event in loaded(events)} == {lsn_text(lsn_value(backup.end) - 1)}


@pytest.mark.few_majors
def test_values_deleted_while_the_backup_ran_are_known_before_that(walsift, cluster):
    with_docs(cluster)
    audit.install(cluster)
    backup = ManualBackup(cluster)
    cluster.psql("""
        UPDATE docs SET hits = 1; DELETE FROM docs WHERE id % 2 = 0; VACUUM docs; CHECKPOINT;
        INSERT INTO docs SELECT g, 2, noise(9000, g) FROM generate_series(301, 400) g; CHECKPOINT;""")
    backup.copy()
    backup.finish()
    cluster.run("UPDATE docs SET hits = hits + 1")
    cluster.flush()
    events = walsift.rows(cluster.archive, "--base-backup", backup.path)
    audit.assert_matches(events, audit.recorded(cluster))


@pytest.mark.few_majors
def test_an_updater_hidden_in_a_multixact_ends_the_row(walsift, cluster):
    with_docs(cluster)
    locker, updater = cluster.session(), cluster.session()

    def update_while_locked(row, outcome):
        locker.run("BEGIN", f"SELECT FROM docs WHERE id = {row} FOR KEY SHARE")
        updater.run("BEGIN", f"UPDATE docs SET hits = 5 WHERE id = {row}", outcome)
        locker.run("COMMIT")

    update_while_locked(1, "COMMIT")
    update_while_locked(100, "ROLLBACK")
    update_while_locked(150, "COMMIT")
    backup = ManualBackup(cluster)
    backup.copy()
    update_while_locked(200, "COMMIT")
    update_while_locked(300, "ROLLBACK")
    backup.finish()
    assert int(cluster.value("SELECT next_multixact_id FROM pg_control_checkpoint()")) > 3
    assert replayed(load(walsift, cluster, backup.path), "docs") == contents(cluster)


@pytest.mark.few_majors
@pytest.mark.parametrize("keep_earlier_wal", [False, True])
def test_transactions_open_throughout_the_backup_are_loaded_once(walsift, cluster, keep_earlier_wal):
    with_docs(cluster)
    writer, quitter = cluster.session(), cluster.session()
    writer.run(
        "BEGIN", "UPDATE docs SET hits = 1 WHERE id > 290", "INSERT INTO docs VALUES (0, 0, noise(5000))"
    )
    quitter.run("BEGIN", "DELETE FROM docs WHERE id < 10")
    cluster.run("BEGIN", "DELETE FROM docs WHERE id = 200", "PREPARE TRANSACTION 'held'")
    if not keep_earlier_wal:
        forget_earlier_wal(cluster)
    backup = cluster.base_backup()
    writer.run("UPDATE docs SET hits = 2 WHERE id = 100", "COMMIT")
    quitter.run("ROLLBACK")
    cluster.run("COMMIT PREPARED 'held'", "UPDATE docs SET hits = 3 WHERE id IN (0, 300)")
    assert replayed(load(walsift, cluster, backup), "docs") == contents(cluster)


def test_rows_can_be_loaded_as_of_a_later_point_without_page_images(walsift, new_cluster):
    cluster = with_docs(new_cluster(full_page_writes="off"))
    backup = cluster.base_backup()
    cluster.run(
        "CHECKPOINT", "UPDATE docs SET hits = 1 WHERE id % 3 = 0", "DELETE FROM docs WHERE id % 5 = 0"
    )
    assert replayed(load(walsift, cluster, backup, "--start", cluster.lsn()), "docs") == contents(cluster)


def test_a_table_whose_creation_was_open_at_the_backups_end_is_loaded_later(walsift, cluster):
    with_docs(cluster).run("BEGIN", "CREATE TABLE late AS SELECT 1 AS id", "PREPARE TRANSACTION 'late'")
    backup = cluster.base_backup()
    cluster.run("COMMIT PREPARED 'late'")
    events = load(walsift, cluster, backup, "--start", cluster.lsn())
    assert replayed(events, "late") == contents(cluster, "late", ["id"])


def test_a_stopped_standby_without_page_images_gives_every_row_or_an_error(walsift, new_cluster):
    cluster = with_docs(new_cluster(full_page_writes="off"))
    standby = cluster.standby()
    cluster.run("INSERT INTO docs VALUES (0, 0, 'late')")
    standby.catch_up(cluster)
    standby.stop()
    cluster.flush()
    outcome = walsift(
        "rows", cluster.archive, "--base-backup", standby.data, "--initial-load", "--format=json", status=None
    )
    if outcome.status == 0:
        assert replayed(outcome.json_lines(), "docs") == contents(cluster)
    else:
        assert "the WAL has no image" in outcome.stderr


@pytest.fixture(scope="module")
def with_tablespace(new_module_cluster):
    cluster = new_module_cluster()
    space = server_folder(cluster.home / "space")
    more = f"CREATE TABLESPACE far LOCATION '{space}'; ALTER TABLE docs SET TABLESPACE far;"
    return with_docs(cluster, more + "CREATE UNLOGGED TABLE scratch AS SELECT 1 AS id;")


@pytest.mark.few_majors
@pytest.mark.parametrize("form", ["plain", "tar", "gzip", "base.tar", "one tar"])
def test_every_form_of_backup_is_read_and_left_alone(walsift, with_tablespace, form):
    cluster, name = with_tablespace, f"my {form} backup"
    plain = ["-T", f"{cluster.home}/space={cluster.home}/{name} space"]
    options = {"plain": plain, "one tar": plain, "gzip": ["-Ft", "-Z1"]}.get(form, ["-Ft"])
    backup = path = cluster.base_backup(*options, name=name)
    if form == "base.tar":
        path = backup / "base.tar"
    if form == "one tar":
        path = cluster.home / "all.tar.zst"
        subprocess.run(["tar", "--zstd", "-chf", path, "-C", cluster.home, name], check=True)
    cluster.run("UPDATE docs SET hits = hits + 1 WHERE id > 280")
    cluster.flush()
    before = digest(backup)
    outcome = walsift(
        "rows",
        cluster.archive,
        "--base-backup",
        f"{path}/" if path.is_dir() else path,
        "--initial-load",
        "--format=json",
    )
    assert replayed(outcome.json_lines(), "docs") == contents(cluster)
    assert "public.scratch is unlogged" in outcome.stderr
    assert digest(backup) == before


@pytest.mark.every_major
def test_a_snapshot_from_a_backup_or_a_stopped_server_decodes_as_one_from_sql(walsift, cluster, tmp_path):
    cluster.run("CREATE DATABASE shop ENCODING 'LATIN1' TEMPLATE template0")
    cluster.psql("CREATE TYPE mood AS ENUM ('süß'); CREATE TABLE \"café\" (id int, mood mood);", "shop")
    start = cluster.checkpoint()
    cluster.psql("INSERT INTO \"café\" VALUES (1, 'süß')", "shop")
    from_sql = walsift.snapshot(cluster, dbname="shop")
    with_wal = cluster.base_backup("-X", "stream", "-Ft", name="with wal")
    without_wal = cluster.base_backup()
    cluster.flush()
    cluster.stop()

    expected = walsift.rows(cluster.archive, "--catalog", from_sql, "--start", start)
    assert [event["after"] for event in expected] == [{"id": 1, "mood": "süß"}]
    for source in ([with_wal], [without_wal, cluster.archive], [cluster.data]):
        walsift("snapshot", "--base-backup", *source, "-o", tmp_path / "catalog.json")
        assert (
            walsift.rows(
                cluster.archive, cluster.data, "--catalog", tmp_path / "catalog.json", "--start", start
            )
            == expected
        )
    assert (
        "is consistent only with the WAL"
        in walsift("snapshot", "--base-backup", without_wal, "-o", "-", status=1).stderr
    )


@pytest.mark.few_majors
def test_a_backup_of_a_standby(walsift, cluster):
    standby = with_docs(cluster).standby()
    cluster.run("UPDATE docs SET hits = 1 WHERE id % 2 = 0")
    standby.catch_up(cluster)
    backup = standby.base_backup()
    assert "BACKUP FROM: standby" in (backup / "backup_label").read_text()
    cluster.run("UPDATE docs SET hits = 2 WHERE id % 3 = 0")
    assert replayed(load(walsift, cluster, backup), "docs") == contents(cluster)


def test_a_backup_taken_after_the_range_supplies_its_large_values(walsift, cluster):
    with_docs(cluster)
    audit.install(cluster)
    forget_earlier_wal(cluster)
    start = cluster.checkpoint()
    cluster.run("UPDATE docs SET hits = 1 WHERE id > 250", "ALTER TABLE docs RENAME hits TO views")
    backup = cluster.base_backup()
    cluster.flush()
    audit.assert_matches(
        walsift.rows(cluster.archive, "--base-backup", backup, "--start", start), audit.recorded(cluster)
    )


def test_the_database_is_chosen_or_asked_for(walsift, cluster):
    with_docs(cluster).run("CREATE DATABASE other")
    cluster.psql("CREATE TABLE docs AS SELECT 7 AS id", "other")
    snapshot = walsift.snapshot(cluster, dbname="other")
    backup = cluster.base_backup()
    for choice in (["--dbname", "other"], ["--catalog", snapshot]):
        assert [event["after"] for event in load(walsift, cluster, backup, *choice)] == [{"id": 7}]
    source = ["rows", cluster.archive, "--base-backup", backup]
    assert "several databases" in walsift(*source, status=2).stderr
    assert 'no database "otter"' in walsift(*source, "--dbname", "otter", status=2).stderr


def test_one_pass_over_the_backups_wal_finds_its_end_and_every_databases_catalog(walsift, cluster):
    cluster.run("CREATE DATABASE one", "CREATE DATABASE two", "CREATE TABLE early (line text)")
    forget_earlier_wal(cluster)
    backup = ManualBackup(cluster)
    backup.copy()
    cluster.run("INSERT INTO early SELECT repeat('x', 1000) FROM generate_series(1, 20000)")
    cluster.run("ALTER TABLE early RENAME TO late")
    backup.finish()
    cluster.flush()
    cost = measure(
        walsift, "snapshot", "--base-backup", backup.path, cluster.archive, "--no-cache", "-o", "-"
    )
    assert '"late"' in cost.stdout and cost.read < 1.5 * size_of(cluster.archive)


def flip(path, offset):
    content = bytearray(path.read_bytes())
    content[offset] ^= 1
    path.write_bytes(content)


def negate_a_size(manifest):
    manifest.write_text(manifest.read_text().replace('"Size": 8192', '"Size": -8192', 1))


DAMAGE = {
    "flipped bit": (lambda backup, table: flip(table, 8000), "checksum that backup_manifest gives"),
    "flipped bit, no manifest": (
        lambda backup, table: (flip(table, 8000), (backup / "backup_manifest").unlink()),
        "block 0 has a wrong checksum",
    ),
    "cut off": (lambda backup, table: table.write_bytes(table.read_bytes()[:8192]), "has 8192 bytes"),
    "manifest": (lambda backup, table: negate_a_size(backup / "backup_manifest"), "-8192 is not a whole"),
    "missing": (lambda backup, table: table.unlink(), "lacks base/"),
    "control file": (
        lambda backup, table: ((backup / "backup_manifest").unlink(), flip(backup / "global/pg_control", 40)),
        'pg_control": it is damaged',
    ),
    "a digit of the label": (
        lambda backup, table: flip(
            backup / "backup_label", (backup / "backup_label").read_text().index("\nBACKUP METHOD") - 1
        ),
        'backup_label" does not have the checksum',
    ),
    "no label": (lambda backup, table: (backup / "backup_label").unlink(), "has no backup_label"),
    "not a backup": (lambda backup, table: shutil.rmtree(backup / "global"), "is not a base backup"),
}


@pytest.fixture(scope="module")
def with_checksums(new_module_cluster):
    cluster = with_docs(new_module_cluster(initdb=["--data-checksums"], summarize_wal="on"))
    backup = cluster.base_backup()
    cluster.flush()
    return cluster, backup


@pytest.mark.majors(17)
@pytest.mark.parametrize("kind", DAMAGE)
def test_a_damaged_backup_is_refused_by_name(walsift, with_checksums, tmp_path, kind):
    cluster, sound = with_checksums
    backup = shutil.copytree(sound, tmp_path / "backup")
    damage, message = DAMAGE[kind]
    damage(backup, backup / cluster.value("SELECT pg_relation_filepath('docs')"))
    error = walsift("rows", cluster.archive, "--base-backup", backup, "--initial-load", status=1).stderr
    assert message in error
    assert str(backup) in error
    assert "hint:" in error


@pytest.mark.majors(17)
def test_a_label_as_an_editor_saves_it(walsift, with_checksums, tmp_path):
    cluster, sound = with_checksums
    label = shutil.copytree(sound, tmp_path / "backup") / "backup_label"
    label.write_bytes(b"\xef\xbb\xbf" + label.read_bytes().replace(b"\n", b"\r\n"))
    assert replayed(load(walsift, cluster, label.parent), "docs") == contents(cluster)


@pytest.mark.majors(17)
def test_incremental_and_foreign_backups_are_refused(walsift, with_checksums, new_cluster):
    cluster, full = with_checksums
    incremental = cluster.base_backup("--incremental", full / "backup_manifest", name="incremental")
    assert (
        "pg_combinebackup" in walsift("rows", cluster.archive, "--base-backup", incremental, status=1).stderr
    )
    foreign = new_cluster().base_backup()
    assert "another cluster" in walsift("rows", cluster.archive, "--base-backup", foreign, status=1).stderr


def test_a_backup_on_an_abandoned_branch_is_refused(walsift, cluster):
    standby = with_docs(cluster).standby()
    standby.catch_up(cluster)
    standby.promote()
    standby.flush()
    cluster.run("DELETE FROM docs WHERE id > 1")
    backup = cluster.base_backup()
    cluster.flush()
    assert "--timeline 1" in walsift("rows", cluster.archive, "--base-backup", backup, status=1).stderr
    assert replayed(load(walsift, cluster, backup, "--timeline", 1), "docs") == contents(cluster)
