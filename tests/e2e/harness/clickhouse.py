"""A real ClickHouse on loopback: chdb's library holds clickhouse-local, which can serve HTTP."""

import json
import os
import socket
import subprocess
import sys
from collections.abc import Mapping, Sequence
from http.client import HTTPConnection
from pathlib import Path
from typing import Any

from harness.waiting import wait_until

_LAUNCHER = """
import ctypes, os, sys
words = [os.fsencode(word) for word in sys.argv[2:]]
ctypes.CDLL(sys.argv[1]).chdb_query_cmdline(len(words), (ctypes.c_char_p * len(words))(*words))
os._exit(0)
"""
# What a server measures about itself costs more than a small query, and no test reads it.
_UNOBSERVED = {
    "query_profiler_real_time_period_ns": 0,
    "query_profiler_cpu_time_period_ns": 0,
    "memory_profiler_step": 0,
    "log_processors_profiles": 0,
    "log_profile_events": 0,
}


class ClickHouseError(Exception):
    pass


def free_port() -> int:
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return int(probe.getsockname()[1])


def _elements(values: Mapping[str, object]) -> str:
    return "".join(f"<{name}>{value}</{name}>" for name, value in values.items())


class ClickHouse:
    """The account `default` has no password. Port and tables outlast `kill`."""

    USER, PASSWORD = "loader", "open sesame"  # a second account, with every right too
    TENANT = "tenant"  # a third, with few rights, and only in the database of that name

    SHARDED = "sharded"  # a fourth, with what Distributed tables need besides
    CLUSTER = "all_shards"

    def __init__(
        self,
        library: Path,
        folder: Path,
        script: str = "",
        shard_ports: Sequence[int] = (),
        shard: int = 0,
        settings: Mapping[str, object] | None = None,
    ) -> None:
        """Its command line client runs `script` first. `shard_ports` are the native ones of CLUSTER.

        `settings` are the defaults of every query.
        """
        self.folder = folder
        self.port = free_port()
        self.url = f"http://127.0.0.1:{self.port}"
        self.process: subprocess.Popen[bytes] | None = None
        self._library = library
        self._lifeline = -1
        least = f"SELECT, INSERT, ALTER, CREATE TABLE, DROP TABLE, TRUNCATE ON {self.TENANT}.*"
        least += ", TABLE ENGINE ON ReplacingMergeTree"
        spread = (
            least
            + f", SELECT, INSERT, CREATE TABLE, DROP TABLE ON {self.TENANT}_all.*, SELECT ON system.clusters"
        )
        spread += ", TABLE ENGINE ON Distributed, REMOTE ON *.*"
        accounts = "".join(
            f"<{name}><password>{password}</password><profile>default</profile>"
            f"<grants><query>GRANT {rights}</query></grants></{name}>"
            for name, password, rights in [
                ("default", "", "ALL ON *.*"),
                (self.USER, self.PASSWORD, "ALL ON *.*"),
                (self.TENANT, "", least),
                (self.SHARDED, "", spread),
            ]
        )
        folder.mkdir(parents=True, exist_ok=True)
        profile = _elements({**_UNOBSERVED, **(settings or {})})
        config = _elements({"users_config": "users.xml", "memory_worker_period_ms": 1000})
        if shard_ports:
            script += "SYSTEM START LISTEN TCP;"
            shards = "".join(
                f"<shard><replica><host>127.0.0.1</host><port>{port}</port></replica></shard>"
                for port in shard_ports
            )
            config += f"<tcp_port>{shard_ports[shard]}</tcp_port>"
            config += f"<remote_servers><{self.CLUSTER}>{shards}</{self.CLUSTER}></remote_servers>"
        (folder / "listen.sql").write_text(script + "SYSTEM START LISTEN HTTP")
        (folder / "config.xml").write_text(f"<clickhouse>{config}</clickhouse>")
        (folder / "users.xml").write_text(
            f"<clickhouse><profiles><default>{profile}</default></profiles><users>{accounts}</users></clickhouse>"
        )
        self.start()

    def __enter__(self) -> "ClickHouse":
        return self

    def __exit__(self, *_: object) -> None:
        self.kill()

    def start(self) -> None:
        # It serves while it waits for its second script, a pipe that closes when this process ends.
        script, self._lifeline = os.pipe()
        command = [sys.executable, "-c", _LAUNCHER, str(self._library), "clickhouse", f"--path={self.folder}"]
        command += ["--config-file=config.xml", "--listen_host=127.0.0.1", f"--http_port={self.port}"]
        command += ["--queries-file", "listen.sql", f"/dev/fd/{script}"]
        self.process = subprocess.Popen(command, cwd=self.folder, stdin=subprocess.DEVNULL, pass_fds=[script])
        os.close(script)
        wait_until(self._answers, "ClickHouse to start")

    def _answers(self) -> bool:
        assert self.process and self.process.poll() is None, "ClickHouse ended"
        try:
            return self.execute("SELECT 1") == "1\n"
        except ConnectionError:
            return False

    def kill(self) -> None:
        if self.process:
            self.process.kill()
            self.process.wait()
            os.close(self._lifeline)
        self.process = None

    def execute(self, sql: str, database: str = "default") -> str:
        connection = HTTPConnection("127.0.0.1", self.port, timeout=600)
        try:
            connection.request("POST", f"/?wait_end_of_query=1&database={database}", sql.encode())
            response = connection.getresponse()
            body = response.read().decode(errors="surrogateescape")
        finally:
            connection.close()
        if response.status != 200:
            raise ClickHouseError(body)
        return body

    def query(self, sql: str) -> list[list[Any]]:
        return [
            json.loads(line) for line in self.execute(f"{sql} FORMAT JSONCompactEachRow").split("\n")[:-1]
        ]
