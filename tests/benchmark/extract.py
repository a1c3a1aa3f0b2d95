"""`extract` against a restore, a recovery and pg_dump: for 1% of a cluster, and for all of it."""

import argparse
import os
import subprocess
import time

from measuring import Cost, measure, print_table
from workloads import EVENTS, MAJOR, insert_events

from harness import locations
from harness.cluster import Cluster, lsn_value
from harness.waiting import wait_until

ROWS_PER_MEGABYTE = 7250  # of `events`, with its index
WAL_SHARE = 0.4  # of the cluster's size
ROUNDS = 100  # at least, so that the small table's changes lie all over the WAL
MEMORY = "512MB"


def fill(cluster: Cluster, rows: int) -> None:
    cluster.run(EVENTS, "CREATE TABLE small (LIKE events INCLUDING ALL)")
    cluster.run(insert_events(1, rows // 100).replace("INTO events", "INTO small"))
    for first in range(1, rows, 500_000):
        cluster.run(insert_events(first, min(500_000, rows - first + 1)))
    cluster.run("VACUUM")


def write_wal(cluster: Cluster, rows: int, megabytes: float) -> None:
    """Both tables get new rows, and updates of old ones, in proportion to their sizes."""
    end = lsn_value(cluster.lsn()) + megabytes * 2**20
    count = max(100, int(megabytes * 2**20 / ROUNDS / 1000))
    done = 0
    while lsn_value(cluster.lsn()) < end:
        for table, share in (("events", 1), ("small", 100)):
            first, some = done // share + 1, count // share
            cluster.run(
                insert_events(rows + first, some).replace("INTO events", f"INTO {table}"),
                f"UPDATE {table} SET ok = NOT ok WHERE id BETWEEN {first} AND {first + some - 1}",
            )
        done += count


def restore_and_dump(cluster: Cluster, moment: str) -> dict[str, float]:
    """Seconds for each step. The server syncs nothing, which is in its favour."""
    seconds = {}
    clock = time.perf_counter()

    def lap(name: str) -> None:
        nonlocal clock
        seconds[name] = time.perf_counter() - clock
        clock += seconds[name]

    with Cluster(MAJOR) as server:
        subprocess.run(["cp", "-a", "--reflink=never", cluster.home / "backup", server.data], check=True)
        lap("restore")
        (server.data / "recovery.signal").touch()
        server.configure(
            unix_socket_directories=server.home,
            archive_mode="off",
            shared_buffers=MEMORY,
            restore_command=f'cp "{cluster.archive}/%f" %p',
            recovery_target_lsn=moment,
            recovery_target_inclusive="off",
        )
        server.start()
        wait_until(lambda: server.value("SELECT pg_is_wal_replay_paused()") == "t", "the recovery", 3600)
        lap("recovery")
        for name, tables in (("one table", "small"), ("all tables", "public.*")):
            server.tool("pg_dump", "--no-sync", "--file=/dev/null", f"--table={tables}", "postgres")
            lap(name)
    return seconds


def row(name: str, own: Cost, peer: dict[str, float]) -> list[str]:
    steps = [peer["restore"], peer["recovery"], peer[name]]
    return [
        name,
        f"{own.seconds:.2f} s, {own.peak_megabytes:.0f} MB",
        f"{' + '.join(f'{step:.2f}' for step in steps)} s",
        f"{sum(steps) / own.seconds:.1f}x",
    ]


def main(megabytes: int, threads: int) -> None:
    rows = megabytes * ROWS_PER_MEGABYTE
    settings = {"max_wal_size": "2GB", "shared_buffers": "128MB", "archive_mode": "off"}
    with Cluster.create(MAJOR, initdb=["--data-checksums"], segment_mb=16, **settings) as cluster:
        fill(cluster, rows)
        cluster.restart(archive_mode="on")
        size = cluster.value("SELECT pg_size_pretty(pg_database_size('postgres'))")
        backup = cluster.base_backup()
        write_wal(cluster, rows, megabytes * WAL_SHARE)
        moment = cluster.lsn()
        cluster.flush()
        cluster.stop()
        subprocess.run(["rm", "-rf", cluster.data], check=True)

        extract = [locations.WALSIFT, "extract", cluster.archive, "--base-backup", backup, "--at", moment]
        extract += ["--memory", MEMORY, f"--threads={threads}"]
        own = {"one table": measure([*extract, "--table=small"]), "all tables": measure(extract)}
        peer = restore_and_dump(cluster, moment)
        title = f"{size}, {megabytes * WAL_SHARE:.0f} MB of WAL, {threads} threads"
        heading = [title, f"extract --memory {MEMORY}", "restore + recovery + pg_dump", "as fast"]
        print_table(heading, [row(name, cost, peer) for name, cost in own.items()])


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--megabytes", type=int, default=5120, help="the size of the database")
    parser.add_argument("--threads", type=int, default=os.cpu_count())
    given = parser.parse_args()
    main(given.megabytes, given.threads)
