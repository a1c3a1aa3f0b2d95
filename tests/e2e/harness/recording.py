"""A stretch of WAL, with a snapshot at either end and an audit trigger to say what it holds."""

import os
import tempfile
from collections import Counter
from collections.abc import Iterable
from functools import cached_property
from pathlib import Path

from harness import audit
from harness.audit import Change, Event, Image
from harness.cluster import Cluster, lsn_value, server_folder
from harness.program import Outcome, Walsift
from harness.session import Row

# Text that pglz and lz4 cannot shrink, so that from about 2 kB on it goes out of line.
NOISE = """CREATE OR REPLACE FUNCTION noise(size int, seed int DEFAULT 0) RETURNS text
IMMUTABLE LANGUAGE sql AS $$
  SELECT left(string_agg(md5(seed || ' ' || n), ''), size) FROM generate_series(0, size / 32) n $$;
"""

Contents = Counter[frozenset[tuple[str, str | None]]]


class Recording:
    """It begins with a checkpoint in a new segment. What `setup` does lies before that, out of reach."""

    def __init__(self, walsift: Walsift, cluster: Cluster, setup: str = "", dbname: str = "postgres") -> None:
        self.walsift, self.cluster, self.dbname = walsift, cluster, dbname
        cluster.psql(NOISE + setup, dbname)
        audit.install(cluster, dbname)
        self._segment_size = int(cluster.value("SELECT bytes_per_wal_segment FROM pg_control_init()"))
        cluster.flush()
        self.start = cluster.checkpoint()
        self.before = self.snapshot()

    # Recording

    def psql(self, script: str) -> str:
        return self.cluster.psql(script, self.dbname)

    def snapshot(self, server: Cluster | None = None) -> Path:
        path = self._new_folder() / "catalog.json"
        self.walsift("snapshot", "--dsn", (server or self.cluster).dsn_for(self.dbname), "-o", path)
        return path

    def cut(self) -> str:
        """Goes on in a new segment, with a checkpoint. Returns its redo point."""
        self.cluster.flush()
        return self.cluster.checkpoint()

    @cached_property
    def after(self) -> Path:
        """Asking for this ends the recording, as does all reading."""
        snapshot = self.snapshot()
        self.cluster.flush()
        return snapshot

    @cached_property
    def expected(self) -> list[Change]:
        return audit.recorded(self.cluster, self.dbname)

    # Reading

    def segment_number(self, place: str | Path) -> int:
        """Of an LSN or a segment file."""
        if isinstance(place, str):
            return lsn_value(place) // self._segment_size
        return int(place.name[8:16], 16) * ((1 << 32) // self._segment_size) + int(place.name[16:24], 16)

    def archive(self, first: str | None = None, last: str | None = None) -> Path:
        """A new folder of hard links: the segments from LSN `first` to `last`, and the histories."""
        assert self.after
        low, high = self.segment_number(first or self.start), self.segment_number(last or "FFFFFFFF/0")
        segments = [path for path in self.cluster.segments() if low <= self.segment_number(path) <= high]
        folder = self._new_folder()
        for path in [*segments, *self.cluster.archive.glob("*.history")]:
            os.link(path, folder / path.name)
        return folder

    def decode(
        self,
        *options: object,
        archive: Path | None = None,
        catalog: Path | None = None,
        status: int | None = 0,
    ) -> Outcome:
        """Runs `rows`; by default on the whole recording, with the earlier snapshot."""
        source = ["--catalog", catalog or self.before]
        return self.walsift(
            "rows", archive or self.archive(), *source, "--format=json", *options, status=status
        )

    def check(self, *options: object, status: int = 0, allow_unknown: bool = False) -> list[Event]:
        """The events agree with the trigger."""
        events = self.events(*options, status=status)
        audit.assert_matches(events, self.expected, allow_unknown)
        return events

    def check_table(self, table: str, status: int = 0) -> list[Event]:
        """For changes that fire no trigger: the events add up to the table as the server has it."""
        events = self.events(status=status)
        assert replayed(events, table) == self.contents(table)
        return events

    def events(self, *options: object, status: int = 0) -> list[Event]:
        """What both snapshots agree on, without the trigger's own entries."""
        events = self.decode(*options, status=status).json_lines()
        assert self.decode(*options, catalog=self.after, status=status).json_lines() == events
        return [event for event in events if event.get("schema") != "audit"]

    @cached_property
    def records(self) -> str:
        """What pg_waldump prints, for a test to make sure that its workload wrote the records it is about."""
        names = sorted(path.name for path in self.archive().glob("[0-9A-F]" * 24))
        return self.cluster.tool("pg_waldump", "-p", self.cluster.archive, names[0], names[-1])

    def contents(self, table: str) -> Contents:
        """The table's rows as the server has them now, to compare with `replayed`."""
        names = f"""SELECT attname FROM pg_attribute WHERE attrelid = '{table}'::regclass
                    AND attnum > 0 AND NOT attisdropped ORDER BY attnum"""
        with self.cluster.session(self.dbname) as session:
            columns = [name or "" for (name,) in session.run(names)]
            rows: list[Row] = session.run(f"SELECT * FROM {table}")
        return Counter(frozenset(zip(columns, row, strict=True)) for row in rows)

    def _new_folder(self) -> Path:
        return server_folder(Path(tempfile.mkdtemp(dir=self.cluster.home)))


def replayed(events: Iterable[Event], table: str) -> Contents:
    """What the events make of a table that starts empty."""

    def row(image: Image | None) -> frozenset[tuple[str, str | None]]:
        return frozenset((audit.as_text(image) or {}).items())

    rows: Contents = Counter()
    for event in events:
        if event.get("table") != table or event["op"] == "gap":
            continue
        if event["op"] == "truncate" or event.get("action") in ("rewrite", "drop"):
            rows.clear()
        if event["op"] in ("update", "delete"):
            rows[row(event["before"])] -= 1
        if event["op"] in ("insert", "update", "reload"):
            rows[row(event["after"])] += 1
    return Counter({image: count for image, count in rows.items() if count})


def outline(events: Iterable[Event]) -> list[str]:
    """Such as ["create t", "insert t", "gap"], with no repeats in a row."""
    lines = [f"{event.get('action', event['op'])} {event.get('table') or ''}".strip() for event in events]
    return [line for i, line in enumerate(lines) if i == 0 or line != lines[i - 1]]
