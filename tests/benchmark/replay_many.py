"""`replay --follow` with many busy tables, or with many databases: its lag, its drain and its memory.

All programs sync to disk. The drain is the time from the last commit until walsift reports every row as
loaded, which it does once a second. The worst lag follows from that count and the commits' times, to hold
against walsift_lag_seconds.
"""

import argparse
import bisect
import re
import subprocess
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path

from measuring import cpu_seconds, print_table

from harness import locations
from harness.clickhouse import ClickHouse
from harness.cluster import Cluster
from harness.waiting import wait_until

TABLE = "CREATE TABLE t{} (id bigserial PRIMARY KEY, amount numeric(12, 2), note text)"
INSERT = "INSERT INTO t{} (amount, note) VALUES (random() * 1e4, md5(random()::text))"


@dataclass
class Sample:
    time: float
    reported_lag: float
    loaded_rows: int


def read_sample(metrics: Path) -> Sample:
    text = metrics.read_text() if metrics.exists() else ""

    def values(name: str) -> list[float]:
        return [float(value) for value in re.findall(rf"^walsift_{name}(?:{{.*}})? (\S+)$", text, re.M)]

    return Sample(
        max(values("updated_timestamp_seconds"), default=0),
        max(values("lag_seconds"), default=0),
        int(sum(values("loaded_rows_total"))),
    )


def write(cluster: Cluster, databases: list[str], options: argparse.Namespace) -> list[float]:
    """One row to a commit, to each table in turn. Returns the commits' times."""
    times: list[float] = []
    with ExitStack() as stack:
        sessions = [stack.enter_context(cluster.session(name)) for name in databases]
        start = time.time()
        for number in range(options.rate * options.seconds):
            time.sleep(max(0, start + number / options.rate - time.time()))
            turn, database = divmod(number, len(sessions))
            sessions[database].run(INSERT.format(turn % options.tables))
            times.append(time.time())
    return times


def count(clickhouse: ClickHouse, what: str) -> int:
    where = "startsWith(database, 'tenant_') AND startsWith(name, 't')"
    return int(clickhouse.execute(f"SELECT ifNull({what}, 0) FROM system.tables WHERE {where}"))


def measure(
    cluster: Cluster, clickhouse: ClickHouse, databases: list[str], folder: Path, options: argparse.Namespace
) -> None:
    metrics = folder / "walsift.prom"
    backup = cluster.base_backup()
    switched = cluster.value("SELECT pg_current_wal_flush_lsn()")
    wait_until(
        lambda: cluster.run(f"SELECT 1 FROM pg_stat_replication WHERE flush_lsn >= '{switched}'"), "the WAL"
    )
    command: list[str | Path] = [locations.WALSIFT, "replay", folder / "wal", "--base-backup", backup]
    command += ["--initial-load", "--dbname=tenant_*", "--out", folder / "out", "--url", clickhouse.url]
    command += ["--prune", "--follow", "--log=plain", "--metrics", metrics]
    with subprocess.Popen(command) as walsift, ThreadPoolExecutor() as threads:
        try:
            tables = len(databases) * options.tables
            wait_until(
                lambda: (
                    walsift.poll()
                    or (
                        metrics.exists()
                        and read_sample(metrics).reported_lag == 0
                        and count(clickhouse, "count()") == tables
                    )
                ),
                "the tables",
                900,
            )
            before = cpu_seconds(walsift.pid)
            writing = threads.submit(write, cluster, databases, options)
            samples = [read_sample(metrics)]
            while samples[-1].loaded_rows < options.rate * options.seconds:
                assert walsift.poll() is None, "walsift ended"
                assert not (writing.done() and writing.exception()), writing.result()
                time.sleep(0.2)
                samples.append(read_sample(metrics))
            cpu = cpu_seconds(walsift.pid) - before
            peak = re.findall(r"VmHWM:\s+(\d+)", Path(f"/proc/{walsift.pid}/status").read_text())[0]
        finally:
            walsift.terminate()
    commits = writing.result()
    assert count(clickhouse, "sum(total_rows)") == len(commits)
    lags = [
        each.time - commits[each.loaded_rows]
        for each in samples
        if each.loaded_rows < bisect.bisect(commits, each.time)
    ]
    print_table(
        [
            "Databases",
            "Tables in each",
            "Rows a second",
            "Drain",
            "Worst lag",
            "as reported",
            "CPU",
            "Peak memory",
        ],
        [
            [
                str(len(databases)),
                f"{options.tables:,}",
                f"{len(commits) / (commits[-1] - commits[0]):,.0f}",
                f"{samples[-1].time - commits[-1]:.1f} s",
                f"{max(lags, default=0):.1f} s",
                f"{max(each.reported_lag for each in samples):.1f} s",
                f"{cpu:.1f} s",
                f"{int(peak) >> 10} MB",
            ]
        ],
    )


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("--major", type=int, default=locations.installed_majors()[-1])
    parser.add_argument("--databases", type=int, default=1)
    parser.add_argument("--tables", type=int, default=2000, help="in each database")
    parser.add_argument("--rate", type=int, default=1000, help="rows a second, in all")
    parser.add_argument("--seconds", type=int, default=30)
    options = parser.parse_args()
    library = locations.chdb_library()
    assert library, "ClickHouse (chdb) is not installed"
    settings = {"fsync": "on", "archive_mode": "off", "max_connections": options.databases + 30}
    with (
        tempfile.TemporaryDirectory() as scratch,
        Cluster.create(
            options.major,
            initdb=(),
            segment_mb=16,
            synchronous_commit="off",
            wal_writer_delay="10ms",
            **settings,
        ) as cluster,
        ClickHouse(library, Path(scratch) / "clickhouse") as clickhouse,
    ):
        cluster.run("CREATE DATABASE model")
        cluster.psql("".join(TABLE.format(number) + ";" for number in range(options.tables)), "model")
        databases = [f"tenant_{number}" for number in range(options.databases)]
        for name in databases:
            cluster.run(f"CREATE DATABASE {name} TEMPLATE model")
        with cluster.receiving_wal(Path(scratch) / "wal"):
            measure(cluster, clickhouse, databases, Path(scratch), options)


if __name__ == "__main__":
    main()
