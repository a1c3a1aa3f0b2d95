"""Runs the walsift binary."""

import json
import os
import subprocess
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from harness.cluster import Cluster


class Number(str):
    """A JSON number that keeps its spelling, as `1e+20` and `-0` must."""


def parse_json(line: str) -> Any:
    return json.loads(
        line, parse_float=Number, parse_int=lambda text: Number(text) if text == "-0" else int(text)
    )


@dataclass
class Outcome:
    status: int
    output: bytes
    stderr: str

    @property
    def stdout(self) -> str:
        return self.output.decode()

    def json_lines(self) -> list[Any]:
        return [parse_json(line.decode()) for line in self.output.splitlines()]


@dataclass
class Walsift:
    path: Path

    def command(self, *arguments: object) -> list[str]:
        return [str(self.path), *map(str, arguments)]

    def __call__(
        self,
        *arguments: object,
        status: int | None = 0,
        env: dict[str, str] | None = None,
        cwd: Path | None = None,
    ) -> Outcome:
        """Checks the exit status, unless `status` is None. Death by a signal always fails."""
        command = self.command(*arguments)
        variables = os.environ | (env or {})
        done = subprocess.run(
            command, stdin=subprocess.DEVNULL, capture_output=True, env=variables, cwd=cwd, timeout=600
        )
        outcome = Outcome(done.returncode, done.stdout, done.stderr.decode(errors="replace"))
        if outcome.status < 0 or status not in (None, outcome.status):
            raise AssertionError(f"exit status {outcome.status} from {' '.join(command)}\n{outcome.stderr}")
        return outcome

    def snapshot(self, cluster: Cluster, name: str = "catalog.json", dbname: str = "postgres") -> Path:
        self("snapshot", "--dsn", cluster.dsn_for(dbname), "-o", cluster.home / name)
        return cluster.home / name

    def rows(self, *arguments: object, status: int | None = 0) -> list[Any]:
        return self("rows", *arguments, "--format", "json", status=status).json_lines()
