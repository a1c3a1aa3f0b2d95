"""The time to write and to run the undo of one statement. The argument is its number of rows."""

import subprocess
import sys
import time
from itertools import product

from measuring import measure, print_table
from workloads import Workload, recorded

from harness.cluster import Cluster

COLUMNS = "id bigint, customer int, at timestamptz, total numeric(12, 2), note text"
KEYS = {"primary key": ", PRIMARY KEY (id)", "none": ""}
DIGEST = "SELECT count(*) || ' ' || coalesce(sum(hashtext(t::text)), 0) FROM t"


def row(count: int, accident: str, key: str) -> list[str]:
    fill = (
        f"INSERT INTO t SELECT g, g % 1000, now(), g / 100.0, md5(g::text) FROM generate_series(1, {count}) g"
    )
    statement = {"UPDATE": "UPDATE t SET total = total * 100", "DELETE": "DELETE FROM t", "INSERT": fill}[
        accident
    ]
    digests = []

    def prepare(cluster: Cluster) -> None:
        cluster.run(
            f"CREATE TABLE t ({COLUMNS}{KEYS[key]})", *([] if accident == "INSERT" else [fill]), "ANALYZE t"
        )
        digests.append(cluster.value(DIGEST))

    with recorded(Workload(prepare, lambda cluster: cluster.run(statement))) as wal:
        command = [str(word) for word in wal.walsift("rows", "--format=undo")]
        writing = measure(command)
        script = wal.cluster.home / "undo.sql"
        with script.open("wb") as out:
            subprocess.run(command, stdout=out, stderr=subprocess.DEVNULL, check=True)
        start = time.perf_counter()
        wal.cluster.tool("psql", "--no-psqlrc", "--quiet", "--file", script)
        running = time.perf_counter() - start
        assert [wal.cluster.value(DIGEST)] == digests
        size = f"{script.stat().st_size / 2**20:,.0f} MB"
        return [
            accident,
            key,
            size,
            f"{writing.seconds:.1f} s, {writing.peak_megabytes:.0f} MB",
            f"{running:.1f} s",
        ]


if __name__ == "__main__":
    rows = int(sys.argv[1]) if sys.argv[1:] else 1_000_000
    print_table(
        [f"{rows:,} rows", "key", "script", "walsift", "psql"],
        (row(rows, accident, key) for accident, key in product(["UPDATE", "DELETE", "INSERT"], KEYS)),
    )
