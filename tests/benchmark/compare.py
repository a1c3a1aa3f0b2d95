"""`compare` of a table of ten million rows, or of so many: equal, against the server, and with damage."""

import os
import subprocess
import sys
import time

from measuring import print_table
from workloads import MAJOR

from harness import locations
from harness.clickhouse import ClickHouse
from harness.cluster import Cluster

TABLE = """CREATE TABLE orders (id bigint, customer int, total numeric(12, 2), made timestamptz, note text);
    INSERT INTO orders SELECT g, g % 100000, g % 9973 / 7.0, to_timestamp(1800000000 + g), md5(g::text)
    FROM generate_series(1, {rows}) g; ALTER TABLE orders ADD PRIMARY KEY (id)"""


def row(name: str, status: int, *arguments: object) -> list[str]:
    began = time.perf_counter()
    process = subprocess.Popen([locations.WALSIFT, *map(str, arguments)], stdout=subprocess.DEVNULL)
    _, ended, usage = os.wait4(process.pid, 0)
    process.returncode = os.waitstatus_to_exitcode(ended)
    assert process.returncode == status, name
    return [name, f"{time.perf_counter() - began:.1f} s", f"{usage.ru_maxrss / 1024:.0f} MB"]


def main(rows: int) -> None:
    library = locations.chdb_library()
    assert library, "ClickHouse (chdb) is not installed"
    with (
        Cluster.create(MAJOR, segment_mb=16) as cluster,
        ClickHouse(library, cluster.home / "clickhouse") as clickhouse,
    ):
        cluster.psql(TABLE.format(rows=rows))
        cluster.flush()
        for segment in cluster.segments():
            segment.unlink()
        backup = cluster.base_backup()
        cluster.run("UPDATE orders SET note = 'later' WHERE id <= 10000")
        cluster.flush()
        copy = [
            cluster.archive,
            "--base-backup",
            backup,
            "--out",
            cluster.home / "out",
            "--url",
            clickhouse.url,
        ]
        results = [
            row("replay --initial-load", 0, "replay", *copy, "--initial-load", "--prune"),
            row("compare, equal", 0, "compare", *copy),
            row("compare --dsn, equal", 0, "compare", *copy, "--dsn", cluster.dsn),
        ]
        clickhouse.execute(
            f"ALTER TABLE orders UPDATE total = -1 WHERE id % {rows // 100} = 0 SETTINGS mutations_sync = 1"
        )
        results.append(row("compare, 100 rows changed", 1, "compare", *copy))
        results.append(row("compare --repair", 0, "compare", *copy, "--repair"))
    print_table([f"{rows:,} rows", "wall time", "peak memory"], results)


if __name__ == "__main__":
    main(int(sys.argv[1]) if len(sys.argv) > 1 else 10_000_000)
