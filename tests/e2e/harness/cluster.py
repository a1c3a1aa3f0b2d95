"""Throwaway PostgreSQL servers that archive their WAL and listen only on a private Unix socket."""

import errno
import fcntl
import hashlib
import os
import pwd
import shutil
import signal
import subprocess
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from harness import locations
from harness.session import Row, Session, SqlError, literal
from harness.waiting import wait_until

_OWNER = pwd.getpwnam("postgres") if os.geteuid() == 0 else None  # the server refuses to run as root
_AS_OWNER: dict[str, Any] = {"user": _OWNER.pw_uid, "group": _OWNER.pw_gid} if _OWNER else {}
_ENVIRONMENT = {"PATH": os.defpath, "LC_ALL": "C", "TZ": "UTC", "PGCLIENTENCODING": "UTF8"}
_SETTINGS = {
    "listen_addresses": "",
    "archive_mode": "on",
    "autovacuum": "off",
    "checkpoint_timeout": "1h",
    "fsync": "off",
    "max_connections": 30,
    "max_prepared_transactions": 10,
    "max_wal_size": "4GB",
    "shared_buffers": "16MB",
    "timezone": "UTC",
    "wal_retrieve_retry_interval": "50ms",
}


def lsn_value(text: str) -> int:
    high, low = text.split("/")
    return int(high, 16) << 32 | int(low, 16)


def lsn_text(value: int) -> str:
    return f"{value >> 32:X}/{value & 0xFFFFFFFF:X}"


def unpadded(lsn: str | None) -> str | None:
    """As walsift spells an LSN. From 19 on, a server writes eight digits after the slash."""
    return lsn and lsn_text(lsn_value(lsn))


def server_folder(path: Path) -> Path:
    """Makes a folder that the servers may write to."""
    path.mkdir(mode=0o700, exist_ok=True)
    if _OWNER:
        os.chown(path, _OWNER.pw_uid, _OWNER.pw_gid)
    return path


def _run_as_owner(command: Sequence[object], stdin: str = "", **variables: str) -> str:
    words = [str(word) for word in command]
    environment = _ENVIRONMENT | variables
    done: subprocess.CompletedProcess[bytes] = subprocess.run(
        words, input=stdin.encode(), env=environment, cwd="/", capture_output=True, **_AS_OWNER
    )
    if done.returncode != 0:
        raise RuntimeError(f"{words[0]} failed: {done.stderr.decode(errors='replace')}")
    return done.stdout.decode()


def _initialized(bindir: Path, options: Sequence[str]) -> Path:
    """A data directory to copy: initdb costs more than most tests, so it runs once per set of options."""
    key = repr((bindir, (bindir / "postgres").stat().st_mtime, options))
    (locations.CACHE / "initdb").mkdir(parents=True, exist_ok=True)
    folder = server_folder(locations.CACHE / "initdb" / hashlib.sha256(key.encode()).hexdigest()[:16])
    with (folder / "lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not (folder / "data").exists():
            shutil.rmtree(folder / "new", ignore_errors=True)
            _run_as_owner([bindir / "initdb", "-N", "-U", "postgres", *options, folder / "new"])
            (folder / "new").rename(folder / "data")
    return folder / "data"


class Cluster:
    """One server. `home` holds its data, log, socket and backups; standbys share the primary's `archive`."""

    def __init__(self, major: int, archive: Path | None = None) -> None:
        self.major = major
        self.bindir = locations.postgres_bin(major)
        self.home = server_folder(Path(tempfile.mkdtemp(prefix="walsift-")))
        self.data = self.home / "data"
        self.log = self.home / "server.log"
        self.archive = archive or server_folder(self.home / "archive")
        self.dsn = self.dsn_for()
        self._server: subprocess.Popen[bytes] | None = None
        self._sessions: list[Session] = []
        self._main_session: Session | None = None
        self._standbys: list[Cluster] = []

    @classmethod
    def create(
        cls, major: int, *, initdb: Sequence[str] = (), segment_mb: int = 1, **settings: object
    ) -> "Cluster":
        """A running server. Clusters with the same major, `initdb` and `segment_mb` have one system id."""
        options = ["--encoding=UTF8", "--locale=C", f"--wal-segsize={segment_mb}", *initdb]
        template = _initialized(locations.postgres_bin(major), options)
        cluster = cls(major)
        _run_as_owner(["cp", "-a", template, cluster.data])
        cluster.configure(**_SETTINGS | cluster._own_settings() | settings)
        cluster.start()
        return cluster

    def __enter__(self) -> "Cluster":
        return self

    def __exit__(self, *_: object) -> None:
        self.destroy()

    def destroy(self, keep_files: bool = False) -> None:
        for standby in self._standbys:
            standby.destroy(keep_files)
        self.stop("immediate")
        if not keep_files:
            shutil.rmtree(self.home, ignore_errors=True)

    def _own_settings(self) -> dict[str, object]:
        return {"unix_socket_directories": self.home, "archive_command": f'cp %p "{self.archive}/%f"'}

    # Running

    def configure(self, **settings: object) -> None:
        """Appends to postgresql.conf, for the next start."""
        with (self.data / "postgresql.conf").open("a") as file:
            file.writelines(f"{name} = {literal(str(value))}\n" for name, value in settings.items())

    def start(self) -> None:
        """The server dies with the calling thread, so that a killed test run leaves none behind."""
        command = ["setpriv", "--pdeathsig", "QUIT", f"{self.bindir}/postgres", "-D", str(self.data)]
        with self.log.open("ab") as log:
            self._server = subprocess.Popen(command, env=_ENVIRONMENT, cwd="/", stderr=log, **_AS_OWNER)
        wait_until(self._accepts_connections, "the server to start")

    def _accepts_connections(self) -> bool:
        assert self._server
        if self._server.poll() is not None:
            raise RuntimeError(f"the server ended:\n{self.log.read_text(errors='replace')[-2000:]}")
        try:
            self._main_session = self.session()
        except SqlError:
            return False
        return True

    def stop(self, mode: str = "fast") -> None:
        if self._server:
            self._server.send_signal({"fast": signal.SIGINT, "immediate": signal.SIGQUIT}[mode])
            self._server.wait()
            self._remove_half_copies()
        for session in self._sessions:
            session.close()
        self._server, self._sessions, self._main_session = None, [], None

    def _remove_half_copies(self) -> None:
        """An immediate stop also ends the `cp` that is archiving a segment."""
        for mark in self.data.glob("pg_wal/archive_status/*.ready"):
            original, copy = self.data / "pg_wal" / mark.stem, self.archive / mark.stem
            if original.exists() and copy.exists() and copy.stat().st_size < original.stat().st_size:
                copy.unlink()

    def restart(self, **settings: object) -> None:
        self.stop()
        self.configure(**settings)
        self.start()

    def crash(self) -> None:
        """Kills the server with no checkpoint and lets it recover. All sessions end."""
        self.stop("immediate")
        self.start()

    # SQL

    def dsn_for(self, dbname: str = "postgres", user: str = "postgres") -> str:
        return f"host={self.home} port=5432 dbname={dbname} user={user}"

    def session(self, dbname: str = "postgres", user: str = "postgres") -> Session:
        """One more connection, closed when the server stops."""
        self._sessions.append(Session(self.dsn_for(dbname, user)))
        return self._sessions[-1]

    def run(self, *statements: str) -> list[Row]:
        assert self._main_session, "the server is not running"
        return self._main_session.run(*statements)

    def value(self, sql: str) -> str:
        assert self._main_session, "the server is not running"
        return self._main_session.value(sql)

    def reset(self) -> None:
        """Ends the other sessions and drops every user schema, which is cheaper than a new server."""
        for session in self._sessions:
            if session is not self._main_session:
                session.close()
        for (gid,) in self.run("SELECT gid FROM pg_prepared_xacts"):
            self.run(f"ROLLBACK PREPARED {literal(gid or '')}")
        schemas = """SELECT string_agg(oid::regnamespace::text, ', ') FROM pg_namespace
                     WHERE nspname !~ '^(pg_|information_schema$)'"""
        self.run(f"DROP SCHEMA {self.value(schemas)} CASCADE; CREATE SCHEMA public")

    def psql(self, script: str, dbname: str = "postgres") -> str:
        """Runs a script statement by statement, on a connection of its own."""
        options = ["--no-psqlrc", "--quiet", "--no-align", "--tuples-only", "--set=ON_ERROR_STOP=1"]
        return self.tool("psql", *options, dbname, stdin=script).rstrip("\n")

    def tool(self, name: str, *arguments: object, stdin: str = "") -> str:
        """Runs one of this major's programs, connected to this server, and returns its output."""
        if name == "pg_waldump" and not locations.has_client_programs(self.major):
            # Tests find records by it, and test_dump_walinspect.py holds this stand-in against the server.
            command = [str(word) for word in (locations.WALSIFT, "dump", *arguments)]
            return subprocess.check_output(command, env=_ENVIRONMENT, text=True)
        variables = {"PGHOST": str(self.home), "PGUSER": "postgres", "PGDATA": str(self.data)}
        return _run_as_owner([self.bindir / name, *arguments], stdin, **variables)

    # WAL

    def lsn(self) -> str:
        return self.value("SELECT pg_current_wal_insert_lsn()")

    def checkpoint(self) -> str:
        """Returns the redo point."""
        self.run("CHECKPOINT")
        return self.value("SELECT redo_lsn FROM pg_control_checkpoint()")

    def flush(self) -> str:
        """Puts all WAL so far into the archive, and returns the name of the last segment."""
        self.run("SELECT pg_logical_emit_message(false, 'flush', '')")  # an empty segment is not switched
        switch = lsn_value(self.value("SELECT pg_switch_wal()"))
        name = self.value(f"SELECT pg_walfile_name('{lsn_text(switch - 1)}')")
        status = self.data / "pg_wal/archive_status"
        wait_until(lambda: (self.archive / name).exists() and not any(status.glob("*.ready")), name)
        return name

    def segments(self) -> list[Path]:
        return sorted(self.archive.glob("[0-9A-F]" * 24))

    def base_backup(self, *options: object, name: str = "backup") -> Path:
        """Without WAL, unless `options` for pg_basebackup ask for it."""
        target = self.home / name
        self._back_up(target, "-X", "none", *options)
        return target

    def _back_up(self, target: Path, *options: object) -> None:
        if locations.has_client_programs(self.major):
            self.tool("pg_basebackup", "-D", target, "--no-sync", "--checkpoint=fast", *options)
            return
        is_plain = set(options) <= {"-X", "none", "stream", "--no-manifest", "--no-sync"}
        if not is_plain or any((self.data / "pg_tblspc").iterdir()):
            raise FileNotFoundError(errno.ENOENT, "no such program", str(self.bindir / "pg_basebackup"))
        self._copy_files(target, with_wal="stream" in options)

    def _copy_files(self, target: Path, with_wal: bool) -> None:
        """A backup by the low-level functions, which has no manifest."""
        left_out = ("pg_wal/0*", "pg_wal/archive_status/*", "pg_replslot/*", "postmaster.*", "standby.signal")
        patterns = [f"--exclude=./{pattern}" for pattern in left_out]
        script = 'cd "$1" && mkdir -m 700 "$2" && tar -c "${@:3}" . | tar -xC "$2"'
        with self.session() as session:
            session.run("SELECT pg_backup_start('copy', true)")
            _run_as_owner(["bash", "-c", script, "copy", self.data, target, *patterns])
            [(label, end)] = session.run("SELECT labelfile, lsn FROM pg_backup_stop(false)")
        if with_wal:
            last = self.value(f"SELECT pg_walfile_name('{end}')")
            written = [path for path in (self.data / "pg_wal").glob("0*[0-9A-Fy]") if path.name <= last]
            _run_as_owner(["cp", *written, target / "pg_wal"])
        _run_as_owner(["tee", target / "backup_label"], label or "")

    @contextmanager
    def receiving_wal(self, folder: Path) -> Iterator[None]:
        """Streams the WAL into `folder`, from the current segment or from where the folder ends."""
        receiver_path = (self.bindir / "pg_receivewal").resolve(strict=True)
        if not folder.exists():
            folder.mkdir()
            self.run("SELECT pg_create_physical_replication_slot('receiver', true)")
        options = ["--synchronous", "--no-loop", "--slot=receiver", "-d", self.dsn, "-D", str(folder)]
        program = ["setpriv", "--pdeathsig", "KILL", str(receiver_path)]
        with subprocess.Popen([*program, *options], stderr=subprocess.DEVNULL) as receiver:
            try:
                streams = "SELECT 1 FROM pg_stat_replication WHERE application_name = 'pg_receivewal'"
                wait_until(lambda: self.run(f"{streams} AND flush_lsn IS NOT NULL"), "pg_receivewal")
                yield
                written = self.value("SELECT pg_current_wal_flush_lsn()")
                wait_until(lambda: self.run(f"{streams} AND flush_lsn >= '{written}'"), "pg_receivewal")
            finally:
                receiver.kill()

    # Standbys

    def standby(self, *, streaming: bool = True, **settings: object) -> "Cluster":
        """A running hot standby, destroyed with this cluster."""
        standby = Cluster(self.major, self.archive)
        self._standbys.append(standby)
        self._back_up(standby.data, "-X", "stream")
        (standby.data / "standby.signal").touch()
        recovery = {
            "primary_conninfo": self.dsn if streaming else "",
            "restore_command": f'cp "{self.archive}/%f" %p',
        }
        standby.configure(**standby._own_settings() | recovery | settings)
        standby.start()
        return standby

    def catch_up(self, primary: "Cluster") -> None:
        primary.flush()
        target = primary.value("SELECT pg_current_wal_flush_lsn()")
        replayed = f"SELECT pg_last_wal_replay_lsn() >= '{target}'"
        wait_until(lambda: self.value(replayed) == "t", "the standby to catch up")

    def promote(self) -> None:
        """Promotes a standby. A primary is first restarted as one, so it moves to the next timeline."""
        if self.value("SELECT pg_is_in_recovery()") == "f":
            self.stop()
            (self.data / "standby.signal").touch()
            self.configure(restore_command=f'cp "{self.archive}/%f" %p', primary_conninfo="")
            self.start()
        self.run("SELECT pg_promote(false)")
        wait_until(lambda: self.value("SELECT pg_is_in_recovery()") == "f", "the promotion")
