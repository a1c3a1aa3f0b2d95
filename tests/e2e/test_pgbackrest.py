"""Repositories that the real pgBackRest writes, held against its own restore."""

import json
import re
import shutil
import subprocess
import uuid
from pathlib import Path

import pytest

from harness import locations
from harness.backup_tools import PASSPHRASE, PgBackRest, archive_all, digests_by_walsift, file_digests
from harness.cluster import server_folder
from harness.s3_proxy import S3Proxy, refusal
from harness.waiting import wait_until
from repository_workload import assert_loads, change, errors, flip, restorable, verified, with_tables

pytestmark = pytest.mark.majors(15)  # both versions know it

DEBIAN = Path("/usr/bin/pgbackrest")
ENCRYPTED = {"repo1_cipher_type": "aes-256-cbc", "repo1_cipher_pass": PASSPHRASE}
BLOCKS = {"repo1_bundle": "y", "repo1_block": "y", "repo1_bundle_limit": "512KiB"}


@pytest.fixture(scope="module")
def chain(new_module_cluster, require):
    """Encrypted, bundled and block-incremental: a full, a differential and an incremental backup."""
    require(locations.RECENT_PGBACKREST.exists(), "a recent pgBackRest")
    cluster = with_tables(new_module_cluster(initdb=["--data-checksums"], archive_command="true"))
    tool = PgBackRest(cluster, locations.RECENT_PGBACKREST, compress_type="zst", **ENCRYPTED, **BLOCKS)
    tool.moments = []  # just after each backup
    for number, kind in enumerate(["full", "diff", "incr"], 1):
        tool.backup(kind)
        tool.moments.append((cluster.lsn(), cluster.value("SELECT clock_timestamp()")))
        change(cluster, number)
    archive_all(cluster)
    return tool


def copy_of(tool, tmp_path):
    return shutil.copytree(tool.path, tmp_path / "copy", symlinks=True)


def test_a_chain_reads_as_pgbackrest_restores_it(chain, tmp_path):
    label = chain.labels()[-1]
    own = digests_by_walsift(tmp_path, chain.path, label, env=chain.variables)
    restored = file_digests(chain.restore(label))
    assert any(name.startswith("pg_tblspc/") for name in restored)
    # Newer versions of pgBackRest mark the control file as they restore it.
    assert own.pop("global/pg_control") and restored.pop("global/pg_control")
    assert own == restored


@pytest.fixture(scope="module")
def small(new_module_cluster, require):
    """One database, for tests that each give it a repository of their own."""
    require(DEBIAN.exists() and locations.RECENT_PGBACKREST.exists(), "both versions of pgBackRest")
    cluster = with_tables(new_module_cluster(archive_command="true"))
    cluster.run(
        "UPDATE pg_database SET datistemplate = false", "DROP DATABASE template0", "DROP DATABASE template1"
    )
    return cluster


def new_repository(cluster, program=DEBIAN, **options):
    return PgBackRest(cluster, program, server_folder(cluster.home / uuid.uuid4().hex), **options)


# The chain has zstd. A codec has one form in files of their own, and another beside block maps.
@pytest.mark.parametrize(
    ("program", "options"),
    [
        (DEBIAN, {"compress_type": "gz", "repo1_bundle": "y", "repo1_bundle_limit": "64KiB", **ENCRYPTED}),
        (locations.RECENT_PGBACKREST, {"compress_type": "gz", **BLOCKS}),
        (locations.RECENT_PGBACKREST, {"compress_type": "lz4", **BLOCKS}),
        (locations.RECENT_PGBACKREST, {"compress_type": "none", **BLOCKS, **ENCRYPTED}),
        (DEBIAN, {"compress_type": "bz2", "repo1_bundle": "y"}),
    ],
    ids=["gz files and bundles", "gz blocks", "lz4 blocks", "plain blocks", "bz2 bundles"],
)
def test_each_way_to_store_files(small, tmp_path, program, options):
    tool = new_repository(small, program, **options)
    label = tool.backup("full")
    own = digests_by_walsift(tmp_path, tool.path, label, env=tool.variables)
    restored = file_digests(tool.restore(label))
    assert own.pop("global/pg_control") and restored.pop("global/pg_control")
    assert own == restored


def test_a_repository_in_a_bucket(walsift, chain, s3):
    def fetched():
        return sum(len(request.reply.body) for request in proxy.requests if "/backup/" in request.key)

    url = s3.copy(chain.path)
    stored = sum(file.stat().st_size for file in chain.path.glob("backup/main/2*/**/*") if file.is_file())
    with S3Proxy(s3) as proxy:
        variables = proxy.variables | chain.variables
        assert_loads(walsift, chain.cluster, url, env=variables)
        assert fetched() < stored / 2 and len(proxy.requests) < 150
        proxy.requests.clear()
        assert restorable(verified(walsift, url, "--backups", env=variables)) == [True] * 3
        assert fetched() <= stored * 1.01

        # A denial is neither damage nor a reason to take another backup.
        proxy.fault = lambda request: refusal(403, "AccessDenied") if "I/" in request.key else None
        for command in (["rows", "--initial-load"], ["verify", "--backups"]):
            outcome = walsift(*command, url, env=variables, status=None)
            assert outcome.status != 0 and "AccessDenied" in outcome.stderr
            assert "cannot be re" not in outcome.stdout + outcome.stderr


def test_names_come_from_another_backup_if_the_first_is_damaged(walsift, small, tmp_path):
    tool = new_repository(small, compress_type="lz4", repo1_bundle="y", repo1_bundle_limit="64KiB")
    first, second = tool.backup("full"), tool.backup("full")
    small.run("UPDATE docs SET hits = hits + 1 WHERE id = 1")
    archive_all(small)
    columns = small.value("SELECT pg_relation_filepath('pg_attribute')")
    for victim in (f"pg_data/{columns}.lz4", "bundle/1"):  # read for the names, and to open the backup
        (tool.path / "backup/main" / first / victim).write_bytes(b"decayed")
        for command in (["txns"], ["top", "--dbname=postgres"], ["rows"]):
            outcome = walsift(*command, tool.path)
            assert "public.docs" in outcome.stdout
            assert f"backup {second}," in outcome.stderr and f"{first} cannot be read" in outcome.stderr
    walsift("txns", tool.path, "--backup", first, status=1)
    for lost in ("archive/main/archive.info", "backup/main/backup.info"):
        copy = copy_of(tool, tmp_path / lost)
        for twin in copy.glob(f"{lost}*"):
            twin.unlink()
        [(_, message)] = errors(verified(walsift, copy, status=1))
        assert f'{lost}" is missing' in message
    (tool.path / "backup/main" / second / "bundle/1").write_bytes(b"decayed")
    assert "bundle/1" in walsift("txns", tool.path, status=1).stderr


def test_the_repository_is_all_that_a_load_needs(walsift, chain):
    told = assert_loads(walsift, chain.cluster, chain.path, env=chain.variables)
    assert f"pgBackRest backup {chain.labels()[-1]}," in told


def test_the_backup_suits_the_range(walsift, chain):
    def chosen(*options, status=0):
        told = walsift(
            "rows", chain.path, "--table=docs", *options, env=chain.variables, status=status
        ).stderr
        return [label for label in labels if f"backup {label}," in told]

    labels = chain.labels()
    lsn, time = chain.moments[1]
    assert chosen() == labels[:1]
    assert chosen("--start", lsn) == chosen("--since", time) == labels[1:2]
    assert chosen("--initial-load", "--until", chain.moments[0][1]) == labels[:1]
    assert chosen("--initial-load", "--backup", labels[1]) == labels[1:2]
    assert labels[2] in walsift("rows", chain.path, "--backup=none", env=chain.variables, status=2).stderr


def test_old_large_values_come_from_it_also_beside_a_snapshot(walsift, chain):
    since = ["--start", chain.moments[2][0], "--table=docs", "--format=json"]
    events = walsift("rows", chain.path, "--dsn", chain.cluster.dsn, *since, env=chain.variables).json_lines()
    assert sorted(len(event["after"]["body"]) for event in events) == [120, 2120, 4120, 6120]


def test_other_commands_take_their_names_from_it(walsift, chain, tmp_path):
    walsift("snapshot", chain.path / "archive/main", "-o", tmp_path / "catalog.json", env=chain.variables)
    assert '"far"' in (tmp_path / "catalog.json").read_text()
    for command in (["txns"], ["txns", "--table=docs"], ["top"]):
        assert "public.docs" in walsift(*command, chain.path, env=chain.variables).stdout


def test_the_passphrase(walsift, chain, tmp_path):
    assert "no passphrase was given" in walsift("txns", chain.path, status=1).stderr
    told = walsift("txns", chain.path, env={"PGBACKREST_REPO1_CIPHER_PASS": "mistaken"}, status=1).stderr
    assert "the passphrase does not open" in told and "mistaken" not in told
    (tmp_path / "key").write_bytes(b"\xef\xbb\xbf" + PASSPHRASE.encode() + b"\r\n")
    for file in (tmp_path / "key", chain.config):
        walsift("snapshot", chain.path, "--key-file", file, "-o", "-")


def test_verify_reads_what_backups_share_and_blames_them_all(walsift, chain, tmp_path):
    copy = copy_of(chain, tmp_path)
    report = verified(walsift, copy, "--backups", env=chain.variables)
    assert [(each["label"], each["files_read"]) for each in report["backups"]] == [
        (x, True) for x in chain.labels()
    ]
    assert restorable(report) == [True] * 3

    flip(victim := next(copy.glob("backup/main/*F/bundle/1")))
    assert restorable(verified(walsift, copy, env=chain.variables)) == [True] * 3
    report = verified(walsift, copy, "--backups", status=1, env=chain.variables)
    assert restorable(report) == [False] * 3
    assert {(code, str(victim) in message) for code, message in errors(report)} == {("damaged-backup", True)}


def test_a_backup_that_was_removed_by_hand_breaks_its_chain(walsift, chain, tmp_path):
    copy = copy_of(chain, tmp_path)
    full, differential, _ = chain.labels()
    shutil.rmtree(copy / "backup/main" / differential)
    assert restorable(verified(walsift, copy, status=1, env=chain.variables)) == [True, False, False]
    told = assert_loads(walsift, chain.cluster, copy, env=chain.variables)
    assert f"backup {full}," in told and "which is gone" in told


def test_a_damaged_block_stops_a_load_and_a_twin_stands_in(walsift, chain, tmp_path):
    copy = copy_of(chain, tmp_path)
    flip(copy / "backup/main/backup.info")
    next(copy.glob("backup/main/*I/backup.manifest")).unlink()
    assert_loads(walsift, chain.cluster, copy, env=chain.variables)
    flip(victim := next(copy.glob("backup/main/*F/pg_tblspc/**/*.pgbi")), 5000)
    assert str(victim) in walsift("rows", copy, "--initial-load", env=chain.variables, status=1).stderr
    flip(copy / "backup/main/backup.info.copy")
    [(code, message)] = errors(verified(walsift, copy, status=1, env=chain.variables))
    assert (code, "backup.info" in message) == ("damaged-backup", True)


def test_stanzas_and_generations_keep_their_own_backups(walsift, new_cluster, require):
    require(DEBIAN.exists(), "pgBackRest")
    path, labels = None, {}
    for stanza, initdb in [("main", []), ("main", ["--data-checksums"]), ("other", ["--no-instructions"])]:
        cluster = new_cluster(initdb=initdb, archive_command="true")
        cluster.run(f"CREATE TABLE t AS SELECT {len(labels)} AS id")
        tool = PgBackRest(cluster, DEBIAN, path, stanza, compress_type="lz4", repo1_bundle="y")
        path = tool.path
        labels[cluster.value("SELECT system_identifier FROM pg_control_system()")] = tool.backup("full")
        archive_all(cluster)
    for number, system_id in enumerate(labels):
        events = walsift.rows(path, "--system-id", system_id, "--initial-load")
        assert [event["after"] for event in events] == [{"id": number}]
    assert [event["after"] for event in walsift.rows(path / "archive/other", "--initial-load")] == [{"id": 2}]
    assert {
        each["system_id"]: each["label"] for each in verified(walsift, path, "--backups")["backups"]
    } == labels


def test_wal_that_expired_between_backups_is_no_error(walsift, new_cluster, require):
    require(DEBIAN.exists(), "pgBackRest")
    cluster = new_cluster(archive_command="true")
    tool = PgBackRest(cluster, DEBIAN, compress_type="lz4", repo1_bundle="y")
    for kind in ("full", "incr", "full"):
        tool.backup(kind, "--no-expire-auto")
        for _ in range(3):
            archive_all(cluster)
    before = {segment: segment.read_bytes() for segment in tool.path.glob("archive/main/*/*/*-*.lz4")}
    tool.run("expire", "--repo1-retention-full=2", "--repo1-retention-archive=1")
    report = verified(walsift, tool.path)
    assert [each["code"] for each in report["findings"]] == ["expired-wal"] * 2
    assert restorable(report) == [True] * 3

    # Expiry would not have left this segment, so the gap before it is a loss.
    last_expired = max(segment for segment in before if not segment.exists())
    last_expired.write_bytes(before[last_expired])
    assert [code for code, _ in errors(verified(walsift, tool.path, status=1))] == ["missing-segment"]


@pytest.mark.parametrize("databases", [[], ["--dbname=*"]], ids=["one database", "several"])
def test_a_follower_outlives_the_backups_that_it_reads(walsift, small, tmp_path, databases):
    small.run("DROP TABLE IF EXISTS twin", "CREATE TABLE twin AS TABLE docs")
    archive_all(small)  # so that only a backup has its values
    tool = new_repository(small, compress_type="lz4", repo1_bundle="y", repo1_bundle_limit="64KiB")
    first = tool.backup("full")
    archive_all(small)

    def printed(sql):
        hits = 1 + int(small.value("SELECT max(hits) FROM (TABLE docs UNION ALL TABLE twin) AS rows"))
        small.run(sql.format(hits))
        archive_all(small)
        wait_until(lambda: follower.poll() is not None or f'"hits":{hits},' in output.read_text(), sql)
        assert follower.poll() is None, follower.communicate()[1]
        return json.loads(output.read_text().splitlines()[-1])["after"]

    output = tmp_path / "rows.json"
    command = walsift.command("rows", tool.path, *databases, "--follow", "--format=json")
    with output.open("w") as out, subprocess.Popen(command, stdout=out, stderr=subprocess.PIPE) as follower:
        try:
            printed("UPDATE docs SET hits = {}, body = '' WHERE id = 1")
            second, third = tool.backup("full"), tool.backup("full")
            printed("UPDATE docs SET hits = {}, body = '' WHERE id = 1")
            tool.run("expire", "--repo1-retention-full=2")
            assert len(printed("UPDATE docs SET hits = {} WHERE id = 200")["body"]) == 8000
            # As it finds a backup that it has open, and whose removal has begun.
            shutil.rmtree(tool.path / "backup/main" / third / "pg_data")
            assert len(printed("UPDATE twin SET hits = {} WHERE id = 200")["body"]) == 8000
        finally:
            follower.terminate()
        told = follower.communicate()[1].decode()
    assert (follower.returncode, re.findall(r"reading the pgBackRest backup (\S+),", told)) == (
        0,
        [first, third, second],
    )


def test_an_export_outlives_the_wal_of_its_last_commit(walsift, small, tmp_path):
    tool = new_repository(small, compress_type="lz4", repo1_bundle="y", repo1_retention_full=1)
    tool.backup("full")

    def export():
        archive_all(small)
        walsift("export", tool.path, "--table=docs", "--format=parquet", "--out", tmp_path / "out")
        return json.loads((tmp_path / "out/manifest.json").read_text())["entries"]

    small.run("UPDATE docs SET body = 'before' WHERE id = 2")
    tool.backup("full", "--no-expire-auto")
    entries = export()
    tool.run("expire")
    small.run("UPDATE docs SET body = 'after' WHERE id = 2")
    assert len(export()) > len(entries)
