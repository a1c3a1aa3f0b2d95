"""One small table from an encrypted repository, and a check of all of it, against pgBackRest itself."""

import argparse
import os
import time
from collections.abc import Callable

from measuring import print_table
from workloads import EVENTS, MAJOR, insert_events

from harness import locations
from harness.backup_tools import PASSPHRASE, PgBackRest, archive_all
from harness.cluster import Cluster, server_folder
from harness.program import Walsift
from harness.waiting import wait_until

ROWS_PER_MEGABYTE = 7250  # of `events`, with its index
SMALL_ROWS = 75_000  # 10 MB


def timed(work: Callable[[], object]) -> tuple[float, float]:
    """Seconds on the clock, and those of the processes that ended meanwhile."""
    start, before = time.perf_counter(), os.times()
    work()
    after = os.times()
    cpu = after.children_user + after.children_system - before.children_user - before.children_system
    return time.perf_counter() - start, cpu


def restore_and_dump(tool: PgBackRest, threads: int) -> None:
    with Cluster(MAJOR) as restored:
        tool.run("restore", f"--pg1-path={server_folder(restored.data)}", f"--process-max={threads}")
        restored.configure(unix_socket_directories=restored.home, archive_mode="off")
        restored.start()
        wait_until(lambda: restored.value("SELECT pg_is_in_recovery()") == "f", "the recovery", 3600)
        assert restored.tool("pg_dump", "--table=small", "postgres").count("\n") > SMALL_ROWS


def row(name: str, own: tuple[float, float], peer: tuple[float, float]) -> list[str]:
    costs = [f"{seconds:.2f} s, {cpu:.2f} s of CPU" for seconds, cpu in (own, peer)]
    return [name, *costs, f"{peer[0] / own[0]:.1f}x"]


def main(megabytes: int, threads: int) -> None:
    walsift = Walsift(locations.WALSIFT)
    settings = {"max_wal_size": "2GB", "shared_buffers": "128MB", "archive_command": "true"}
    with Cluster.create(MAJOR, initdb=["--data-checksums"], segment_mb=16, **settings) as cluster:
        cluster.run(EVENTS, insert_events(1, SMALL_ROWS), "CREATE TABLE small AS TABLE events")
        for first in range(SMALL_ROWS + 1, megabytes * ROWS_PER_MEGABYTE, 500_000):
            cluster.run(insert_events(first, min(500_000, megabytes * ROWS_PER_MEGABYTE - first)))
        archive_all(cluster)
        options = {
            "repo1_cipher_type": "aes-256-cbc",
            "repo1_cipher_pass": PASSPHRASE,
            "compress_type": "zst",
        }
        options |= {"repo1_bundle": "y", "repo1_block": "y"}
        tool = PgBackRest(cluster, locations.RECENT_PGBACKREST, None, "main", **options)
        tool.backup("full", f"--process-max={threads}")
        cluster.run("UPDATE small SET ok = NOT ok WHERE id % 100 = 0")
        archive_all(cluster)
        size = cluster.value("SELECT pg_size_pretty(pg_database_size('postgres'))")
        cluster.stop()

        def own(*arguments: object) -> tuple[float, float]:
            return timed(lambda: walsift(*arguments, tool.path, f"--threads={threads}", env=tool.variables))

        load = own("rows", "--initial-load", "--table=small", "--format=json")
        check = own("verify", "--backups")
        peer_check = timed(lambda: tool.run("verify", f"--process-max={threads}"))
        print_table(
            [f"{size}, {threads} threads", "walsift", "pgBackRest", "as fast"],
            [
                row("one table of 10 MB", load, timed(lambda: restore_and_dump(tool, threads))),
                row("verify", check, peer_check),
            ],
        )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--megabytes", type=int, default=5120, help="the size of the database")
    parser.add_argument("--threads", type=int, default=os.cpu_count())
    given = parser.parse_args()
    main(given.megabytes, given.threads)
