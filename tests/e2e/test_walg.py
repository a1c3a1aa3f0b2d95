"""Repositories in WAL-G's layout. See walg_repository.py for how they are made."""

import base64
import hashlib
import json
import shutil

import pytest

from harness.backup_tools import digests_by_walsift
from repository_workload import assert_loads, change, errors, flip, restorable, verified, with_tables
from walg_repository import KEY, WalG


def without_old_wal(cluster):
    cluster.flush()
    for segment in cluster.segments():
        segment.unlink()
    return cluster


@pytest.fixture(scope="module")
def deltas(new_module_cluster):
    cluster = without_old_wal(with_tables(new_module_cluster(initdb=["--data-checksums"])))
    walg = WalG(cluster, "br", encrypted=True)
    walg.backups = []
    for number in (1, 2, 3):
        walg.backups.append(walg.backup(delta=number > 1))
        change(cluster, number)
    walg.flush()
    return walg


def test_deltas_add_up_to_the_files_that_were_read(walsift, deltas, tmp_path):
    label, files = deltas.backups[-1]
    own = digests_by_walsift(tmp_path, deltas.path, label, env=deltas.variables)
    # Without checksums a delta would lack the pages whose hint bits alone have changed.
    tables = [deltas.cluster.value(f"SELECT pg_relation_filepath('{name}')") for name in ("docs", "far")]
    assert {name: own[name] for name in tables} == {
        name: hashlib.md5(files[name]).hexdigest() for name in tables
    }
    assert set(files) - set(own) == {"global/pg_control", "postgresql.auto.conf"}
    assert f"WAL-G backup {label}," in assert_loads(
        walsift, deltas.cluster, deltas.path, env=deltas.variables
    )
    assert restorable(verified(walsift, deltas.path, "--backups", env=deltas.variables)) == [True] * 3


def test_the_key_in_each_spelling(walsift, deltas, tmp_path):
    key = KEY.encode()[:32]
    (tmp_path / "key").write_text(KEY + "\n")
    for variables in (
        {"WALG_LIBSODIUM_KEY_PATH": str(tmp_path / "key")},
        {"WALG_LIBSODIUM_KEY": key.hex(), "WALG_LIBSODIUM_KEY_TRANSFORM": "hex"},
        {"WALG_LIBSODIUM_KEY": base64.b64encode(key).decode(), "WALG_LIBSODIUM_KEY_TRANSFORM": "base64"},
    ):
        walsift("timelines", deltas.path / "wal_005", env=variables)
    walsift("timelines", deltas.path, "--key-file", tmp_path / "key")
    told = walsift("rows", deltas.path, env={"WALG_LIBSODIUM_KEY": "x" * 32}, status=1).stderr
    assert "key" in told and "x" * 32 not in told


def test_damage_and_a_broken_chain(walsift, deltas, tmp_path):
    copy = shutil.copytree(deltas.path, tmp_path / "copy")
    full, middle, _ = (copy / "basebackups_005" / label for label, _ in deltas.backups)
    flip(victim := middle / "tar_partitions/part_001.tar.br")
    report = verified(walsift, copy, "--backups", status=1, env=deltas.variables)
    assert restorable(report) == [True, False, False]
    assert [str(victim) in message for _, message in errors(report)] == [True]

    middle.with_name(middle.name + "_backup_stop_sentinel.json").unlink()
    assert restorable(verified(walsift, copy, status=1, env=deltas.variables)) == [True, False]
    told = assert_loads(walsift, deltas.cluster, copy, env=deltas.variables)
    assert f"backup {full.name}," in told and "which is gone" in told


def test_a_lost_part_of_a_backup_that_lists_files_and_no_parts(walsift, deltas, tmp_path):
    """WAL-G writes such a list when it takes the backup from a remote server."""
    copy = shutil.copytree(deltas.path, tmp_path / "copy")
    folder = copy / "basebackups_005" / deltas.backups[0][0]
    metadata = json.loads((folder / "files_metadata.json").read_text())
    parts = metadata.pop("TarFileSets")
    (folder / "files_metadata.json").write_text(json.dumps(metadata))
    assert restorable(verified(walsift, copy, "--backups", env=deltas.variables)) == [True] * 3
    needed_to_open = {"/PG_VERSION", "backup_label"}
    lost = max((part for part in parts if not needed_to_open & set(parts[part])), key=lambda x: len(parts[x]))
    (folder / "tar_partitions" / lost).unlink()
    report = verified(walsift, copy, "--backups", status=1, env=deltas.variables)
    assert restorable(report) == [False] * 3


def test_a_backup_with_no_list_of_files_and_foreign_encryption(walsift, cluster):
    walg = WalG(without_old_wal(with_tables(cluster)))
    label, _ = walg.backup(lists_files=False)
    change(cluster, 1)
    walg.flush()
    assert_loads(walsift, cluster, walg.path)
    part = walg.path / f"basebackups_005/{label}/tar_partitions/pg_control.tar.lz4"
    part.write_bytes(b"\xc1\x5e\x03" + b"a key id\x12" + bytes(range(256)) * 4)
    assert "encrypted with PGP" in walsift("rows", walg.path, status=1).stderr
    part.write_bytes(bytes(range(256)) * 4)
    assert "no key was given" in walsift("rows", walg.path, status=1).stderr
    assert "with a KMS" in walsift("rows", walg.path, env={"WALG_CSE_KMS_ID": "x"}, status=1).stderr
