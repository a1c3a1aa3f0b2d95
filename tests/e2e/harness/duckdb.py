import json
import subprocess
from dataclasses import dataclass
from pathlib import Path
from typing import Any


@dataclass
class DuckDB:
    path: Path

    def query(self, sql: str) -> list[dict[str, Any]]:
        """Runs one query in an empty in-memory database."""
        prelude = "SET autoinstall_known_extensions = false;"
        done = subprocess.run(
            [self.path, "-bail", "-json"], input=prelude + sql, capture_output=True, text=True
        )
        if done.returncode != 0:
            raise RuntimeError(f"DuckDB: {done.stderr}")
        rows: list[dict[str, Any]] = (
            [] if done.stdout.strip() in ("", "[]", "[{]") else json.loads(done.stdout)
        )
        return rows
