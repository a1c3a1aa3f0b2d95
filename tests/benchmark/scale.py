"""Time and memory where an input is large in one way. It needs about 30 GB in $TMPDIR."""

import os
import sys
from functools import partial

from measuring import measure, print_table
from workloads import EVENTS, Workload, insert_events, play_bulk, recorded

from harness.cluster import Cluster

TABLES = 10_000
WIDE = "CREATE TABLE wide (id int, hits int, body text); ALTER TABLE wide ALTER body SET STORAGE EXTERNAL"


def create_events(cluster: Cluster) -> None:
    cluster.run(EVENTS)


def create_tables(cluster: Cluster) -> None:
    cluster.run(
        *(f"CREATE TABLE t{n} (id int, at timestamptz, amount numeric(12, 2))" for n in range(TABLES))
    )


def play_tables(cluster: Cluster) -> None:
    for _ in range(3):
        cluster.run(
            *(f"INSERT INTO t{n} SELECT g, now(), g FROM generate_series(1, 100) g" for n in range(TABLES))
        )


def play_while_open(cluster: Cluster) -> None:
    with cluster.session() as lingering:
        lingering.run("BEGIN", insert_events(0, 1))
        play_bulk(cluster)
        lingering.run("COMMIT")


def play_wide(cluster: Cluster, size: int) -> None:
    """Writes 5 GB of values, and then updates rows all over them."""
    per_statement = 5 * 2**30 // size // 100 + 1
    rows = f"SELECT g, 0, repeat(md5(g::text), {size // 32}) FROM generate_series(1, {per_statement}) g"
    cluster.run(*[f"INSERT INTO wide {rows}"] * 100)
    cluster.run("UPDATE wide SET hits = 1 WHERE id % 16 = 0")


WORKLOADS = {
    "bulk": Workload(create_events, play_bulk),
    "ten times bulk": Workload(create_events, partial(play_bulk, transactions=3000)),
    "bulk with a transaction open throughout": Workload(create_events, play_while_open),
    "3 million rows in 10,000 tables": Workload(create_tables, play_tables),
    "one transaction of 20 million rows": Workload(
        create_events, lambda c: c.run(insert_events(1, 20_000_000))
    ),
    "5 GB of TOAST values": Workload(lambda c: c.run(WIDE), partial(play_wide, size=51_200)),
    "5 GB of pages between checkpoints": Workload(lambda c: c.run(WIDE), partial(play_wide, size=1_920)),
}
COMMANDS = ("rows --format json", "export --format parquet")


def row(name: str) -> list[str]:
    with recorded(WORKLOADS[name]) as wal:
        wal.cluster.stop("immediate")
        os.sync()  # or an export would wait for the files that the server has left unsynced
        costs = [measure(wal.walsift(*command.split())) for command in COMMANDS]
        return [
            name,
            f"{wal.megabytes():,.0f} MB",
            *(f"{c.seconds:.1f} s, {c.peak_megabytes:.0f} MB" for c in costs),
        ]


if __name__ == "__main__":
    chosen = [name for name in WORKLOADS if all(word in name for word in sys.argv[1:])]
    print_table(["workload", "WAL", *(f"`{command}`" for command in COMMANDS)], map(row, chosen))
