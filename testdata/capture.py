"""Records the WAL in testdata/ anew, on real servers.

Usage, after tools/test:  PYTHONPATH=tests/e2e /usr/bin/python3 testdata/capture.py
"""

import json
import shutil
import subprocess
from pathlib import Path

import repack_workload
from harness import locations
from harness.cluster import Cluster
from harness.program import Walsift
from harness.recording import Recording
from harness.testdata import CAPTURES, DROPPED, REPACKED, SHOP
from walinspect import inspected

WALSIFT = Walsift(locations.WALSIFT)
SHOP_MAJOR = 17


def compress(source: Path, target: Path, *options: str) -> None:
    target.parent.mkdir(parents=True, exist_ok=True)
    target.write_bytes(subprocess.check_output(["zstd", "-19", *options, "--stdout", source]))


def capture(major: int) -> None:
    folder = CAPTURES / str(major)
    shutil.rmtree(folder, ignore_errors=True)
    with Cluster.create(major, wal_recycle="off") as cluster:
        recording = Recording(WALSIFT, cluster, (CAPTURES / "setup.sql").read_text())
        recording.psql((CAPTURES / "workload.sql").read_text())
        for segment in recording.archive().iterdir():
            compress(segment, folder / "wal" / f"{segment.name}.zst")
        compress(recording.before, folder / "before.json.zst")
        compress(recording.after, folder / "after.json.zst")
        expected = cluster.home / "expected.json"
        expected.write_text(json.dumps(recording.expected))
        compress(expected, folder / "expected.json.zst")


def capture_shop() -> None:
    """With no audit trigger, which would show in the demo. The tables' final rows stand in for it."""
    shutil.rmtree(SHOP / "wal", ignore_errors=True)
    with Cluster.create(SHOP_MAJOR, segment_mb=16, wal_recycle="off") as cluster:
        cluster.run("CREATE DATABASE shop")
        earlier = cluster.flush()
        cluster.checkpoint()
        cluster.psql((SHOP / "shop.sql").read_text(), "shop")
        shutil.copy(WALSIFT.snapshot(cluster, dbname="shop"), SHOP / "catalog.json")
        cluster.flush()
        for segment in cluster.segments():
            if segment.name > earlier:
                compress(segment, SHOP / "wal" / f"{segment.name}.zst")
        for table in ("products", "orders"):
            rows = cluster.home / table
            rows.write_text(cluster.psql(f"COPY {table} TO stdout (FORMAT csv, HEADER)", "shop"))
            compress(rows, SHOP / f"{table}.csv.zst")


def capture_dropped() -> None:
    """The same shop with a base backup, some more sales, and then a table that is dropped."""
    shutil.rmtree(DROPPED, ignore_errors=True)
    with Cluster.create(SHOP_MAJOR, wal_recycle="off") as cluster:
        cluster.run("CREATE DATABASE shop")
        cluster.psql((SHOP / "shop.sql").read_text(), "shop")
        earlier = cluster.flush()
        backup = cluster.base_backup("--format=tar", "--no-manifest")
        compress(backup / "base.tar", DROPPED / "backup/base.tar.zst", "--long=25")
        cluster.psql("CALL sell(20); DROP TABLE orders;", "shop")
        cluster.flush()
        for segment in cluster.segments():
            if segment.name > earlier:
                compress(segment, DROPPED / "wal" / f"{segment.name}.zst")


def capture_repacked() -> None:
    """A backup of 19 whose rows only pg_multixact tells the fate of, and then a concurrent repack."""
    shutil.rmtree(REPACKED, ignore_errors=True)
    with Cluster.create(19, wal_recycle="off", wal_keep_size="1GB") as cluster:
        cluster.run("CREATE EXTENSION pg_walinspect", repack_workload.TABLES, repack_workload.ROWS)
        repack_workload.update_under_a_lock(cluster, 20)
        repack_workload.update_under_a_lock(cluster, 22, "ROLLBACK")
        earlier = cluster.flush()
        start = cluster.checkpoint()
        backup = cluster.base_backup("--no-manifest")
        templates = ["--exclude=./base/1/*", "--exclude=./base/4/*"]
        subprocess.run(["tar", "-cf", cluster.home / "base.tar", "-C", backup, *templates, "."], check=True)
        compress(cluster.home / "base.tar", REPACKED / "backup/base.tar.zst", "--long=25")
        repack_workload.update_under_a_lock(cluster, 23)
        repack_workload.repack_while(cluster, lambda: cluster.run(*repack_workload.MEANWHILE))
        cluster.run(repack_workload.AFTERWARDS, "VACUUM FREEZE docs")
        repack_workload.update_under_a_lock(cluster, 24)
        end = cluster.checkpoint()
        cluster.flush()
        for segment in cluster.segments():
            if segment.name > earlier:
                compress(segment, REPACKED / "wal" / f"{segment.name}.zst")
        for name, text in (
            ("docs.csv", cluster.psql("COPY docs TO stdout (FORMAT csv, HEADER)")),
            ("records.json", json.dumps(inspected(cluster, start, end))),
        ):
            (cluster.home / name).write_text(text)
            compress(cluster.home / name, REPACKED / f"{name}.zst")


if __name__ == "__main__":
    for number in locations.MAJORS + locations.OPTIONAL_MAJORS:
        capture(number)
    capture_shop()
    capture_dropped()
    capture_repacked()
