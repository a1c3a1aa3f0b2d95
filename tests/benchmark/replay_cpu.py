"""The processor time of walsift and of ClickHouse while `replay` catches up with an archive."""

from measuring import cpu_seconds, measure, print_table
from workloads import WORKLOADS, recorded

from harness import locations
from harness.clickhouse import ClickHouse


def row(name: str) -> list[str]:
    library = locations.chdb_library()
    assert library, "ClickHouse (chdb) is not installed"
    with recorded(WORKLOADS[name]) as wal, ClickHouse(library, wal.cluster.home / "clickhouse") as clickhouse:
        assert clickhouse.process
        before = cpu_seconds(clickhouse.process.pid)
        ours = measure(wal.walsift("replay", "--url", clickhouse.url))
        servers = cpu_seconds(clickhouse.process.pid) - before
    times = (f"{seconds:.2f} s" for seconds in (ours.seconds, ours.cpu_seconds, servers))
    return [name, *times, f"{ours.cpu_seconds / servers:.0%}"]


if __name__ == "__main__":
    print_table(["workload", "wall time", "walsift's CPU", "ClickHouse's CPU", "ratio"], map(row, WORKLOADS))
