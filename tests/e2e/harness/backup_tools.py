"""The real backup tools, each set up for one server, and a comparison with what they restore."""

import getpass
import hashlib
import json
import os
import shlex
import subprocess
from collections.abc import Mapping
from pathlib import Path

from harness import locations
from harness.cluster import Cluster, server_folder
from harness.waiting import wait_until

PASSPHRASE = "open sesame"
# A restore writes these for the recovery, or Barman keeps them for itself.
_NOT_FROM_THE_BACKUP = {
    "postgresql.auto.conf",
    "recovery.signal",
    "backup_manifest",
    "tablespace_map",
    ".barman-recover.info",
}


def file_digests(folder: Path) -> dict[str, str]:
    """Of a data directory with its tablespaces, and without its WAL."""
    digests = {}
    for parent, _, names in os.walk(folder, followlinks=True):
        for name in names:
            relative = str((Path(parent) / name).relative_to(folder))
            if name not in _NOT_FROM_THE_BACKUP and not relative.startswith("pg_wal/"):
                digests[relative] = hashlib.md5((folder / relative).read_bytes()).hexdigest()
    return digests


def digests_by_walsift(folder: Path, *source: object, env: Mapping[str, str] | None = None) -> dict[str, str]:
    command = [str(word) for word in (locations.RESTORE_BACKUP, folder, *source)]
    done = subprocess.run(command, env=os.environ | dict(env or {}), capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return file_digests(folder)


def archive_all(cluster: Cluster) -> None:
    """As Cluster.flush, for any archive_command."""
    cluster.run("SELECT pg_logical_emit_message(false, 'flush', '')", "SELECT pg_switch_wal()")
    current = "SELECT pg_walfile_name(pg_current_wal_lsn() - 1)"
    done = cluster.data / f"pg_wal/archive_status/{cluster.value(current)}.done"
    wait_until(done.exists, "the archiver")


class PgBackRest:
    """A stanza that the server archives to. `options` go into pgbackrest.conf."""

    def __init__(
        self,
        cluster: Cluster,
        program: Path,
        path: Path | None = None,
        stanza: str = "main",
        **options: object,
    ) -> None:
        self.cluster, self.stanza = cluster, stanza
        self.path = path or server_folder(cluster.home / "repository")
        self.config = cluster.home / "pgbackrest.conf"
        settings: dict[str, object] = {
            "cmd": program,
            "repo1_path": self.path,
            "lock_path": cluster.home / "locks",
        }
        settings |= {"log_level_file": "off", "start_fast": "y", "archive_check": "n", "compress_level": 1}
        lines = [f"{name.replace('_', '-')}={value}" for name, value in (settings | options).items()]
        lines += [f"[{stanza}]", f"pg1-path={cluster.data}", f"pg1-socket-path={cluster.home}"]
        self.config.write_text("\n".join(["[global]", *lines, "pg1-user=postgres", ""]))
        self.config.chmod(0o644)
        self.command = [str(program), f"--config={self.config}", f"--stanza={stanza}"]
        passphrase = options.get("repo1_cipher_pass")
        self.variables = {"PGBACKREST_REPO1_CIPHER_PASS": str(passphrase)} if passphrase else {}
        self.run("stanza-upgrade" if (self.path / "backup" / stanza).exists() else "stanza-create")
        cluster.restart(archive_command=f"{shlex.join(self.command)} archive-push %p")

    def run(self, *arguments: object) -> str:
        return self.cluster.tool(*self.command, *arguments)

    def labels(self) -> list[str]:
        return [backup["label"] for backup in json.loads(self.run("info", "--output=json"))[0]["backup"]]

    def backup(self, kind: str, *options: str) -> str:
        # Files are compared by their content, as their times may be within one second.
        self.run("backup", f"--type={kind}", "--delta", *options)
        return self.labels()[-1]

    def restore(self, label: str, *options: str) -> Path:
        target = server_folder(self.path.with_name(f"{self.path.name}-{label}"))
        places = [f"--pg1-path={target}/data", f"--tablespace-map-all={target}/spaces"]
        self.run("restore", f"--set={label}", *places, *options)
        return target / "data"


class Barman:
    """A Barman host with one server. `options` go into its configuration."""

    def __init__(self, cluster: Cluster, **options: object) -> None:
        self.cluster = cluster
        self.home = server_folder(cluster.home / "barman")
        self.path = self.home / "main"
        config = cluster.home / "barman.conf"
        user = "postgres" if os.geteuid() == 0 else getpass.getuser()
        lines = [
            "[barman]",
            f"barman_home={self.home}",
            f"barman_user={user}",
            f"log_file={cluster.home}/barman.log",
        ]
        lines += ["[main]", f"conninfo={cluster.dsn}", f"streaming_conninfo={cluster.dsn}", "archiver=on"]
        lines += [
            f"path_prefix={cluster.bindir}",
            "immediate_checkpoint=true",
            "backup_options=concurrent_backup",
        ]
        config.write_text("\n".join([*lines, *(f"{name}={value}" for name, value in options.items()), ""]))
        config.chmod(0o644)
        self.command = ["/usr/bin/barman", "--config", str(config)]
        server_folder(self.path)
        cluster.restart(archive_command=f"cp %p {server_folder(self.path / 'incoming')}/%f")
        self.flush()

    def run(self, *arguments: object) -> str:
        return self.cluster.tool(*self.command, *arguments)

    def flush(self) -> None:
        archive_all(self.cluster)
        self.run("archive-wal", "main")

    def backup(self) -> str:
        self.run("backup", "main")
        return max(folder.name for folder in (self.path / "base").iterdir())

    def restore(self, label: str, *options: str) -> Path:
        target = self.cluster.home / f"restored-{label}"
        self.run("recover", *options, "main", label, target)
        return target
