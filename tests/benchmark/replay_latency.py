"""Time from a commit in PostgreSQL until ClickHouse shows its row, with `replay --follow`.

All four programs sync to disk. A row's time starts at its commit record's timestamp, and ends when a query
that has seen it returns.
"""

import argparse
import bisect
import statistics
import subprocess
import tempfile
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path

from measuring import cpu_seconds

from harness import locations
from harness.clickhouse import ClickHouse
from harness.cluster import Cluster
from harness.waiting import wait_until

TABLE = """CREATE TABLE events (id bigserial PRIMARY KEY, account int NOT NULL, amount numeric(12, 2),
                                created timestamptz DEFAULT now(), note text)"""
INSERT = (
    "INSERT INTO events (account, amount, note) VALUES (random() * 1e6, random() * 1e4, md5(random()::text));"
)
POLL_SECONDS = 0.01


@dataclass
class Sightings:
    """When ClickHouse was first seen to have each commit, and how many parts it had."""

    clickhouse: ClickHouse
    lsns: list[int] = field(default_factory=list)
    times: list[float] = field(default_factory=list)
    parts: list[int] = field(default_factory=list)
    rows: int = 0

    def look(self) -> None:
        lsn, self.rows = map(int, self.clickhouse.execute("SELECT max(_lsn), count() FROM events").split())
        self.lsns.append(lsn)
        self.times.append(time.time())
        if len(self.lsns) % 50 == 1:
            self.parts.append(int(self.clickhouse.execute("SELECT uniqExact(_part) FROM events")))
        time.sleep(POLL_SECONDS)

    def latencies(self) -> list[float]:
        commits = self.clickhouse.query("SELECT _lsn, toUnixTimestamp64Micro(_commit_ts) FROM events")
        return [self.times[bisect.bisect_left(self.lsns, int(lsn))] - int(at) / 1e6 for lsn, at in commits]


@contextmanager
def replaying(cluster: Cluster, clickhouse: ClickHouse, folder: Path) -> Iterator[subprocess.Popen[bytes]]:
    with cluster.receiving_wal(folder / "wal"):
        source: list[str | Path] = [folder / "wal", "--base-backup", cluster.base_backup(), "--initial-load"]
    with cluster.receiving_wal(folder / "wal"):
        target: list[str | Path] = ["--out", folder / "out", "--url", clickhouse.url, "--prune"]
        with subprocess.Popen([locations.WALSIFT, "replay", *source, *target, "--follow"]) as walsift:
            try:
                wait_until(
                    lambda: walsift.poll() or clickhouse.execute("EXISTS events") == "1\n", "the table"
                )
                yield walsift
            finally:
                walsift.terminate()


def measure(
    cluster: Cluster, clickhouse: ClickHouse, walsift: subprocess.Popen[bytes], rate: int, seconds: int
) -> None:
    postmaster = int((cluster.data / "postmaster.pid").read_text().split()[0])
    before = cpu_seconds(walsift.pid), cpu_seconds(postmaster)
    seen = Sightings(clickhouse)
    with ThreadPoolExecutor() as threads:
        options = ["-n", "-c", 8, "-R", rate, "-T", seconds, "-f", "-", "postgres"]
        writing = threads.submit(cluster.tool, "pgbench", *options, stdin=INSERT)
        while not writing.done():
            seen.look()
        writing.result()
    rows = int(cluster.value("SELECT count(*) FROM events"))
    while seen.rows < rows:
        assert walsift.poll() is None, "walsift ended"
        seen.look()
    ours, servers = cpu_seconds(walsift.pid) - before[0], cpu_seconds(postmaster) - before[1]

    latencies = seen.latencies()
    percentiles = [1000 * value for value in statistics.quantiles(latencies, n=100)]
    print(f"PostgreSQL {cluster.major}: {rows:,} rows, one to a commit, {rows / seconds:,.0f} a second")
    print(
        f"commit to visible: median {percentiles[49]:.0f} ms, 99th percentile {percentiles[98]:.0f} ms, "
        f"worst {1000 * max(latencies):.0f} ms"
    )
    print(f"active parts: median {statistics.median(seen.parts):.0f}, most {max(seen.parts)}")
    print(f"CPU seconds: walsift {ours:.1f}, PostgreSQL {servers:.1f} ({ours / servers:.0%})")


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("--major", type=int, default=locations.installed_majors()[-1])
    parser.add_argument("--rate", type=int, default=1000, help="rows a second")
    parser.add_argument("--seconds", type=int, default=60)
    options = parser.parse_args()
    library = locations.chdb_library()
    assert library, "ClickHouse (chdb) is not installed"
    with (
        tempfile.TemporaryDirectory() as scratch,
        Cluster.create(options.major, segment_mb=16, fsync="on", archive_mode="off") as cluster,
        ClickHouse(library, Path(scratch) / "clickhouse") as clickhouse,
    ):
        cluster.run(TABLE)
        with replaying(cluster, clickhouse, Path(scratch)) as walsift:
            measure(cluster, clickhouse, walsift, options.rate, options.seconds)


if __name__ == "__main__":
    main()
