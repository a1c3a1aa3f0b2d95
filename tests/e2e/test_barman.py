"""What the real Barman and barman-cloud write, held against their own restores."""

import shutil
import subprocess

import pytest

from harness.backup_tools import Barman, digests_by_walsift, file_digests
from harness.cluster import server_folder
from repository_workload import assert_loads, change, errors, flip, restorable, verified, with_tables
from wal_files import pack

pytestmark = pytest.mark.majors(15)  # Debian's Barman knows it


@pytest.mark.parametrize(
    "options",
    [
        {"backup_method": "local-rsync", "compression": "gzip"},
        {"backup_method": "postgres", "backup_compression": "gzip", "backup_compression_level": 1},
    ],
    ids=["rsync", "tar"],
)
def test_a_barman_host(walsift, new_cluster, require, tmp_path, options):
    require(shutil.which("barman"), "Barman")
    cluster = with_tables(new_cluster(initdb=["--data-checksums"], archive_command="true"))
    barman = Barman(cluster, **options, recovery_staging_path=server_folder(cluster.home / "staging"))
    label = barman.backup()
    change(cluster, 1)
    barman.flush()
    assert f"Barman backup {label}," in assert_loads(walsift, cluster, barman.home)
    assert restorable(verified(walsift, barman.path / "wals", "--backups")) == [True]

    own = digests_by_walsift(tmp_path / "own", barman.path, label)
    restored = file_digests(barman.restore(label, f"--tablespace=space:{cluster.home}/restored-space"))
    # Barman turns archiving off in the restored configuration, and keeps the original.
    restored["postgresql.conf"] = restored.pop("postgresql.conf.origin")
    restored.pop("postgresql.auto.conf.origin")
    restored.pop(f"backup_manifest.{label}", None)
    assert own == restored

    info = barman.path / "base" / label / "backup.info"
    moved = info.rename(server_folder(barman.path / "meta") / f"{label}-backup.info")  # as from 3.13.2 on
    assert restorable(verified(walsift, barman.path)) == [True]
    if options["backup_method"] == "local-rsync":
        table = cluster.value("SELECT pg_relation_filepath('docs')")
        flip(info.parent / "data" / table, 3 * 8192 + 5000)
        [(code, message)] = errors(verified(walsift, barman.path, "--backups", status=1))
        assert (code, f"block 3 of {table} is damaged" in message) == ("damaged-backup", True)

        moved.write_text(moved.read_text() + "snapshots_info={'provider': 'gcp'}\n")
        assert "is a disk snapshot" in walsift("rows", barman.path, status=1).stderr
        assert [code for code, _ in errors(verified(walsift, barman.path, "--backups", status=1))] == [
            "unread-backup"
        ]


@pytest.mark.parametrize("codec", [["--gzip", "--max-archive-size=10MB"], []], ids=["gzip in parts", "plain"])
def test_barman_cloud(walsift, new_cluster, require, s3, tmp_path, codec):
    require(shutil.which("barman-cloud-backup"), "barman-cloud")
    cluster = with_tables(new_cluster())
    url = s3.new_url("cloud")

    def cloud(program, *arguments):
        command = [f"barman-cloud-{program}", "--endpoint-url", s3.url, *map(str, arguments)]
        variables = {name: value for name, value in s3.variables.items() if value} | {"PATH": "/usr/bin:/bin"}
        return subprocess.run(command, env=variables, check=True, stdout=subprocess.PIPE, text=True).stdout

    cluster.flush()
    earlier = set(cluster.segments())
    connection = ["-h", cluster.home, "-U", "postgres", "--immediate-checkpoint"]
    cloud("backup", *codec, *connection, url, "main")
    change(cluster, 1)
    cluster.flush()
    for segment in set(cluster.segments()) - earlier:
        cloud("wal-archive", *codec[:1], url, "main", segment)

    assert_loads(walsift, cluster, url, env=s3.variables)
    [backup] = verified(walsift, f"{url}/main", "--backups", env=s3.variables)["backups"]
    assert backup["restorable"]
    cloud(
        "restore", f"--tablespace=space:{tmp_path}/space", url, "main", backup["label"], tmp_path / "restored"
    )
    own = digests_by_walsift(tmp_path / "own", url, backup["label"], env=s3.variables)
    assert own == file_digests(tmp_path / "restored")
    if codec:
        return

    # `barman-cloud-backup --snappy` does not run on Debian 12, so the same tar file is packed here.
    name = f"main/base/{backup['label']}/data.tar"
    content = s3.get(f"{url.removeprefix('s3:/')}/{name}", "").body
    s3.put(url, {f"{name}.snappy": pack("snappy", content)})
    s3.delete(url, name)
    assert digests_by_walsift(tmp_path / "snappy", url, backup["label"], env=s3.variables) == own
