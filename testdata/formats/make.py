"""Keeps a sample of today's stored formats. Run it when a version rises, and never replace an older sample.

Usage:  PYTHONPATH=tests/e2e /usr/bin/python3 testdata/formats/make.py testdata/formats/NAME.tar.xz

The sample holds a snapshot, its WAL, an export of the first half that was killed while following, and the
tables' final rows as PostgreSQL gave them.
"""

import json
import sys
import tarfile
from pathlib import Path

from exports import Source, source_rows
from harness import locations
from harness.cluster import Cluster
from harness.program import Walsift
from harness.waiting import wait_until

TABLES = """CREATE TYPE mood AS ENUM ('sad', 'glad');
CREATE TABLE docs (id int PRIMARY KEY, mood mood, price numeric(6, 2), body text);
ALTER TABLE docs ALTER body SET STORAGE external;
CREATE TABLE log (part int, line text) PARTITION BY LIST (part);
CREATE TABLE log1 PARTITION OF log FOR VALUES IN (1);
CREATE TABLE log2 PARTITION OF log FOR VALUES IN (2);
CREATE PUBLICATION everything FOR ALL TABLES WITH (publish = 'insert')"""
FIRST_HALF = [
    "INSERT INTO docs SELECT i, 'sad', i / 4.0, repeat(md5(i::text), 100) FROM generate_series(1, 3) i",
    "INSERT INTO log VALUES (1, 'one'), (2, 'two')",
    "ALTER TABLE docs ADD since date DEFAULT '2020-01-01'; ALTER TYPE mood RENAME VALUE 'sad' TO 'blue'",
    "TRUNCATE log1; ALTER TABLE log DETACH PARTITION log2; ALTER TABLE log2 RENAME TO old",
    "INSERT INTO log VALUES (1, 'again')",
]
SECOND_HALF = "UPDATE docs SET mood = 'glad' WHERE id > 1; INSERT INTO log VALUES (1, 'last')"


def record(cluster: Cluster) -> None:
    source = Source(cluster, Walsift(locations.WALSIFT), TABLES)
    cluster.flush()
    export = source.export(cluster.home / "export")
    export.run()
    for transaction in FIRST_HALF:
        cluster.run(transaction, "CHECKPOINT")
        cluster.flush()
    journal = export.folder / "manifest.journal"
    with export.spawn("--follow", "--interval", 0) as process:
        wait_until(lambda: journal.exists() and len(list(export.folder.glob("log/*"))) > 1, "the first half")
        process.kill()
    cluster.run(SECOND_HALF)
    cluster.flush()
    rows = {
        table: list(source_rows(cluster, f"TABLE {table}").elements()) for table in ("docs", "log", "old")
    }
    (cluster.home / "rows.json").write_text(json.dumps(rows))


if __name__ == "__main__":
    with Cluster.create(17) as cluster, tarfile.open(Path(sys.argv[1]), "x:xz") as sample:
        record(cluster)
        for name in ("catalog.json", "archive", "export", "rows.json"):
            sample.add(cluster.home / name, name)
