"""Workloads, and the servers and archives that they leave."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from measuring import Command

from harness import locations
from harness.cluster import Cluster
from harness.program import Walsift

MAJOR = 17

EVENTS = """CREATE TABLE events (id bigint PRIMARY KEY, account int, kind text, amount numeric(12, 2),
                                 at timestamptz, ok boolean, trace uuid, url text)"""


def insert_events(first: int, count: int) -> str:
    return f"""INSERT INTO events
               SELECT n, n % 50000, (ARRAY['view', 'click', 'buy'])[n % 3 + 1], n % 99999 / 100.0,
                      '2024-01-01'::timestamptz + n * interval '37 ms', n % 7 <> 0, md5(n::text)::uuid,
                      '/item/' || md5((n % 9973)::text)
               FROM generate_series({first}, {first + count - 1}) n"""


@dataclass
class Workload:
    prepare: Callable[[Cluster], object]
    play: Callable[[Cluster], object]


def play_oltp(cluster: Cluster) -> None:
    for _ in range(3):
        cluster.tool("pgbench", "--no-vacuum", "--protocol=prepared", "--client=2", "--transactions=25000")
        cluster.checkpoint()


def play_bulk(cluster: Cluster, transactions: int = 300) -> None:
    cluster.run(*(insert_events(n * 10_000 + 1, 10_000) for n in range(transactions)))


def play_toast(cluster: Cluster) -> None:
    for n in range(40):
        cluster.run(
            f"""INSERT INTO docs
                SELECT id, 0, 'doc ' || id,
                       (SELECT jsonb_object_agg('k' || k, md5(id || '/' || k)) FROM generate_series(1, 120) k)
                FROM generate_series({n * 500 + 1}, {n * 500 + 500}) id""",
            f"UPDATE docs SET hits = hits + 1 WHERE id % 40 = {n}",
        )


DOCS = "CREATE TABLE docs (id int PRIMARY KEY, hits int, title text, body jsonb)"
WORKLOADS = {
    "oltp": Workload(lambda cluster: cluster.tool("pgbench", "--initialize", "--scale=10"), play_oltp),
    "bulk": Workload(lambda cluster: cluster.run(EVENTS), play_bulk),
    "toast": Workload(lambda cluster: cluster.run(DOCS), play_toast),
}


@dataclass
class Recorded:
    cluster: Cluster
    segments: Path
    snapshot: Path

    def megabytes(self) -> float:
        return sum(file.stat().st_size for file in self.segments.iterdir()) / 2**20

    def walsift(self, command: str, *options: object) -> Command:
        source = ["--catalog", self.snapshot] if command in ("rows", "export", "replay") else []
        out = ["--out", self.cluster.home / "out"] if command in ("export", "replay") else []
        return [locations.WALSIFT, command, self.segments, *source, *out, *options]


@contextmanager
def recorded(workload: Workload, wal_level: str = "replica") -> Iterator[Recorded]:
    """The archive holds just the workload, and the snapshot is taken after it."""
    settings = {"synchronous_commit": "off", "max_wal_size": "30GB", "shared_buffers": "128MB"}
    with Cluster.create(MAJOR, initdb=(), segment_mb=16, wal_level=wal_level, **settings) as cluster:
        workload.prepare(cluster)
        cluster.run("CREATE TABLE small (id int)")
        if wal_level == "logical":
            cluster.run("CREATE PUBLICATION peer FOR ALL TABLES")
        cluster.flush()
        for segment in cluster.segments():
            segment.unlink()
        cluster.checkpoint()
        if wal_level == "logical":
            cluster.run("SELECT pg_create_logical_replication_slot('peer', 'pgoutput')")
        workload.play(cluster)
        cluster.run("INSERT INTO small VALUES (1)")
        snapshot = Walsift(locations.WALSIFT).snapshot(cluster)
        cluster.flush()
        segments = cluster.home / "segments"
        segments.mkdir()
        for segment in cluster.segments():
            (segments / segment.name).hardlink_to(segment)
        yield Recorded(cluster, segments, snapshot)
