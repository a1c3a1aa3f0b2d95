"""What a run of walsift costs, in measures that do not depend on the machine's speed."""

import os
import subprocess
import tempfile
from dataclasses import dataclass
from pathlib import Path

from harness.program import Outcome, Walsift


@dataclass
class Cost(Outcome):
    read: int  # bytes, from files and pipes, whether or not the page cache had them
    written: int
    peak_memory: int


def size_of(folder: Path) -> int:
    return sum(path.stat().st_size for path in folder.rglob("*") if path.is_file())


def measure(walsift: Walsift, *arguments: object, status: int = 0, cache: Path | None = None) -> Cost:
    """The WAL index is cold, unless an earlier run has filled the folder `cache`."""
    with tempfile.TemporaryDirectory() as scratch:
        out, err, peak = (Path(scratch) / name for name in ("out", "err", "peak"))
        # A child's own peak would count the memory that it had before exec, which is Python's.
        command = ["/usr/bin/time", "-qf", "%M", "-o", str(peak), *walsift.command(*arguments)]
        variables = os.environ | {"XDG_CACHE_HOME": str(cache or scratch)}
        with out.open("wb") as stdout, err.open("wb") as stderr:
            process = subprocess.Popen(
                command, stdin=subprocess.DEVNULL, stdout=stdout, stderr=stderr, env=variables
            )
        # The counters of a process that has ended last until it is reaped.
        os.waitid(os.P_PID, process.pid, os.WEXITED | os.WNOWAIT)
        counters = dict(line.split(": ") for line in Path(f"/proc/{process.pid}/io").read_text().splitlines())
        assert process.wait() == status, f"exit status {process.returncode}\n{err.read_text()}"
        return Cost(
            status,
            out.read_bytes(),
            err.read_text(),
            read=int(counters["rchar"]),
            written=int(counters["wchar"]),
            peak_memory=int(peak.read_text()) << 10,
        )
