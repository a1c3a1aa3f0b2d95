"""Keeps what a release stored, with later WAL to go on from. Never replace an older sample.

Usage:  WALSIFT_BINARY=RELEASE PYTHONPATH=tests/e2e /usr/bin/python3 testdata/releases/store.py NAME.tar.xz

    archive/, catalog.json   the WAL of all three parts below, and a snapshot from before them
    parquet/                 an export of LOADED and EXPORTED
    kept/, pruned/           replays of LOADED, without and with --prune, that have then exported EXPORTED
    clickhouse.json          for each replay, the statements that make its tables and its ledger again
    rows.json                the tables after LATER, as PostgreSQL gave them
"""

import json
import sys
import tarfile
from pathlib import Path

from exports import Source, source_rows
from harness import locations
from harness.clickhouse import ClickHouse
from harness.cluster import Cluster
from harness.program import Walsift

TABLES = """CREATE TYPE mood AS ENUM ('sad', 'glad');
CREATE TABLE docs (id int PRIMARY KEY, mood mood, price numeric(6, 2), n int, day date NOT NULL, body text);
ALTER TABLE docs ALTER body SET STORAGE external;
CREATE TABLE periods (id int, until timestamp, note text, PRIMARY KEY (id, until));
CREATE TABLE lists (id int PRIMARY KEY, tags int[]);
CREATE TABLE log (part int, line text) PARTITION BY LIST (part);
CREATE TABLE log1 PARTITION OF log FOR VALUES IN (1);
CREATE TABLE log2 PARTITION OF log FOR VALUES IN (2);
CREATE TABLE wide (id int PRIMARY KEY, n int, gone text, day date NOT NULL)"""
LOADED = [
    """INSERT INTO docs SELECT i, 'sad', i / 4.0, 0, '2020-01-01', repeat(md5(i::text), 100)
       FROM generate_series(1, 6) i""",
    "INSERT INTO docs VALUES (7, 'sad', 'NaN', 0, '1987-05-04', 'ERASE-ME')",
    "UPDATE docs SET n = 1 WHERE id < 3; UPDATE docs SET n = 2 WHERE id = 1; DELETE FROM docs WHERE id = 7",
    "INSERT INTO periods SELECT i, '9999-12-31', 'open' FROM generate_series(1, 3) i",
    "INSERT INTO lists VALUES (1, '{1,NULL}'), (2, NULL), (3, '{}')",
    "INSERT INTO log VALUES (1, 'one'), (1, 'one'), (2, 'two'), (2, 'ERASE-ME')",
    "DELETE FROM log WHERE line = 'ERASE-ME'",
    "INSERT INTO wide VALUES (1, 1, 'a', '2020-01-01'), (2, 2, 'b', '2020-01-01')",
    "ALTER TYPE mood RENAME VALUE 'glad' TO 'happy'",
]
EXPORTED = [
    "TRUNCATE wide; INSERT INTO wide VALUES (3, 3, 'c', '2020-01-01')",
    "UPDATE docs SET n = 3 WHERE id = 2",
]
LATER = [
    "UPDATE docs SET n = n + 1 WHERE id < 4; DELETE FROM docs WHERE id = 4",
    "UPDATE docs SET id = 50 WHERE id = 5",
    "UPDATE periods SET note = 'changed' WHERE id = 1; DELETE FROM periods WHERE id = 2",
    "UPDATE lists SET tags = NULL WHERE id = 3; UPDATE lists SET tags = '{2}' WHERE id = 2",
    "DELETE FROM log1 WHERE ctid = '(0,1)'; UPDATE log SET line = 'deux' WHERE part = 2",
    "ALTER TABLE docs ADD since date DEFAULT '2021-01-01'; ALTER TABLE docs RENAME n TO hits",
    "ALTER TABLE wide ALTER n TYPE bigint, DROP gone; INSERT INTO wide VALUES (4, 5000000000, '2020-01-01')",
]
NAMES = ("docs", "periods", "lists", "log", "wide")


def dump(clickhouse: ClickHouse, database: str) -> list[str]:
    statements = [f"CREATE DATABASE {database}"]
    tables = f"SELECT name, create_table_query FROM system.tables WHERE database = '{database}'"
    for name, definition in clickhouse.query(tables):
        rows = clickhouse.execute(f"SELECT * FROM {database}.{name} FORMAT Values")
        statements += [definition, f"INSERT INTO {database}.{name} VALUES {rows}"]
    return statements


def record(cluster: Cluster, clickhouse: ClickHouse) -> None:
    def commit(transactions: list[str]) -> None:
        cluster.run(*transactions, "CHECKPOINT")
        cluster.flush()

    walsift = Walsift(locations.WALSIFT)
    source = Source(cluster, walsift, TABLES)
    commit(LOADED)
    for name in "kept", "pruned":
        target = ["--out", cluster.home / name, "--url", clickhouse.url, "--target-database", name]
        target += ["--prune"] * (name == "pruned")
        walsift("replay", cluster.archive, "--catalog", source.snapshot, *target)
    commit(EXPORTED)
    for name, file_format in ("kept", "native"), ("pruned", "native"), ("parquet", "parquet"):
        source.export(cluster.home / name, file_format=file_format).run()
    commit(LATER)
    dumps = {name: dump(clickhouse, name) for name in ("kept", "pruned")}
    (cluster.home / "clickhouse.json").write_text(json.dumps(dumps))
    rows = {table: list(source_rows(cluster, f"TABLE {table}").elements()) for table in NAMES}
    (cluster.home / "rows.json").write_text(json.dumps(rows))


if __name__ == "__main__":
    library = locations.chdb_library()
    assert library, "ClickHouse is not installed"
    with Cluster.create(17) as cluster, ClickHouse(library, cluster.home / "clickhouse") as clickhouse:
        record(cluster, clickhouse)
        with tarfile.open(Path(sys.argv[1]), "x:xz") as sample:
            for name in (
                "archive",
                "catalog.json",
                "parquet",
                "kept",
                "pruned",
                "clickhouse.json",
                "rows.json",
            ):
                sample.add(cluster.home / name, name)
