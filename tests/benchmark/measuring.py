"""Runs commands, and prints what they cost as Markdown tables."""

import os
import shutil
import statistics
import subprocess
import tempfile
import time
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import astuple, dataclass
from pathlib import Path

Command = Sequence[object]
RUNS = 5


@dataclass
class Cost:
    seconds: float
    cpu_seconds: float
    main_thread_seconds: float
    peak_megabytes: float


def measure(command: Command) -> Cost:
    """Output is thrown away. The folder after `--out` is emptied first, and the cache starts empty."""
    words = [str(word) for word in command]
    if "--out" in words:
        shutil.rmtree(words[words.index("--out") + 1], ignore_errors=True)
    with tempfile.TemporaryFile() as errors, tempfile.TemporaryDirectory() as cache:
        environment = os.environ | {"XDG_CACHE_HOME": cache}
        start = time.perf_counter()
        process = subprocess.Popen(words, stdout=subprocess.DEVNULL, stderr=errors, env=environment)
        os.waitid(os.P_PID, process.pid, os.WEXITED | os.WNOWAIT)
        seconds = time.perf_counter() - start
        main_thread_nanoseconds = int(Path(f"/proc/{process.pid}/schedstat").read_text().split()[0])
        _, process.returncode, usage = os.wait4(process.pid, 0)
        if process.returncode != 0:
            errors.seek(0)
            raise RuntimeError(f"{' '.join(words)} failed: {errors.read().decode()}")
    return Cost(
        seconds, usage.ru_utime + usage.ru_stime, main_thread_nanoseconds / 1e9, usage.ru_maxrss / 1024
    )


def cpu_seconds(pid: int) -> float:
    """Of the process, and of its children both ended and running."""
    try:
        ticks = Path(f"/proc/{pid}/stat").read_text().rsplit(")", 1)[1].split()[11:15]
        children = Path(f"/proc/{pid}/task/{pid}/children").read_text().split()
    except FileNotFoundError:
        return 0
    return sum(map(int, ticks)) / os.sysconf("SC_CLK_TCK") + sum(
        cpu_seconds(int(child)) for child in children
    )


def medians(commands: Mapping[str, Command], runs: int = RUNS) -> dict[str, Cost]:
    """The commands take turns, so that a slow spell of the machine falls on all of them."""
    rounds = [{name: astuple(measure(command)) for name, command in commands.items()} for _ in range(runs)]
    return {
        name: Cost(
            *(statistics.median(each) for each in zip(*(costs[name] for costs in rounds), strict=True))
        )
        for name in commands
    }


def print_table(heading: Sequence[str], rows: Iterable[Sequence[str]]) -> None:
    lines = [heading, ["---"] * len(heading), *rows]
    print("", *("| " + " | ".join(cells) + " |" for cells in lines), sep="\n", flush=True)
