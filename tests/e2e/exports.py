"""Runs `export`, and reads what it wrote with DuckDB and ClickHouse."""

import json
import re
import subprocess
from collections import Counter
from pathlib import Path

from harness.session import identifier, literal

DOCS = Path(__file__).parents[2] / "docs"
EXTENSIONS = {"parquet": "parquet", "native": "native.zst"}


class Source:
    """A cluster whose tables were empty when the snapshot was taken, so that the WAL holds all their rows."""

    def __init__(self, cluster, walsift, *definitions):
        self.cluster, self.walsift = cluster, walsift
        self.run = cluster.run
        cluster.run(*definitions)
        self.snapshot = walsift.snapshot(cluster)
        self.start = cluster.checkpoint()

    def export(self, folder, *options, file_format="parquet", archive=None):
        wal = archive or self.cluster.archive
        return Export(self.walsift, folder, file_format, wal, "--catalog", self.snapshot, *options)


class Export:
    def __init__(self, walsift, folder, file_format, *arguments):
        self.walsift, self.folder, self.format = walsift, Path(folder), file_format
        self.arguments = ["export", *arguments, "--format", file_format, "--out", folder]

    def run(self, *options, status=0):
        return self.walsift(*self.arguments, *options, status=status)

    def spawn(self, *options):
        command = self.walsift.command(*self.arguments, *options)
        return subprocess.Popen(
            ["setpriv", "--pdeathsig", "KILL", *command], stderr=subprocess.PIPE, text=True
        )

    def manifest(self):
        return json.loads((self.folder / "manifest.json").read_text())

    def steps(self, table):
        entries = self.manifest()["entries"]
        return [entry for entry in entries if entry["kind"] != "batch" and entry["table"] == table]

    def files(self):
        """Every visible batch, with its content."""
        return {path: path.read_bytes() for path in self.folder.glob("[!.]*/*")}

    def prune(self, cluster):
        """Removes the segments that the next run does not need."""
        oldest = cluster.value(f"SELECT pg_walfile_name('{self.manifest()['position']['restart']}')")
        for segment in cluster.segments():
            if segment.name[8:] < oldest[8:]:
                segment.unlink()

    def glob(self, table):
        return literal(f"{self.folder}/{table}/*.{EXTENSIONS[self.format]}")

    def changes(self, duckdb, table, columns):
        """Of every batch, also those that a reload has voided: a change that it repeats comes twice."""
        rows = duckdb.query(f"SELECT {columns} FROM {self.glob(table)} t ORDER BY t._lsn, t._seq, t.filename")
        return [tuple(row.values()) for row in rows]

    def current(self, duckdb, tables):
        """Each table's rows as text, by the query that docs/current_state.sql writes."""
        script = [(DOCS / "current_state.sql").read_text(), "SET TimeZone = 'UTC';"]
        selects = []
        for number, table in enumerate(tables):
            script.append(
                f"SET VARIABLE q{number} = current_state({literal(str(self.folder))}, {literal(table)});"
            )
            cells = f"SELECT COLUMNS(* EXCLUDE _exact)::text FROM query(getvariable('q{number}'))"
            selects.append(f"SELECT {number} AS number, to_json(t)::text AS cells FROM ({cells}) t")
        found = {table: Counter() for table in tables}
        for row in duckdb.query("\n".join(script) + " UNION ALL ".join(selects)):
            found[tables[row["number"]]][tuple(json.loads(row["cells"]).items())] += 1
        return found

    def assert_equals(self, duckdb, cluster, *tables, **queries):
        """Tables have the same name on both sides; `queries` give the expected rows of others."""
        queries = {table: f"TABLE {identifier(table)}" for table in tables} | queries
        found = self.current(duckdb, list(queries))
        for table, query in queries.items():
            assert found[table] == source_rows(cluster, query), table


def stored_words(folder):
    """Every `<word 12>` in the files that the next run needs, free pages included."""
    files = [path for path in (Path(folder) / ".walsift").rglob("*") if path.is_file()]
    return {word.decode() for path in files for word in re.findall(rb"<([a-z]+ \d+)>", path.read_bytes())}


def source_rows(cluster, query):
    """As DuckDB prints them, if the columns are numbers, strings, dates, times and booleans."""
    cluster.run(f"CREATE TEMP VIEW expected AS {query}")
    names = cluster.run(
        "SELECT attname FROM pg_attribute WHERE attrelid = 'expected'::regclass ORDER BY attnum"
    )
    names = [name for (name,) in names]
    rows = cluster.run(f"SELECT {', '.join(f'{identifier(name)}::text' for name in names)} FROM expected")
    cluster.run("DROP VIEW expected")
    return Counter(tuple(zip(names, row, strict=True)) for row in rows)


def documented_sql(page, word):
    """The block of SQL on a page of the manual that holds the word."""
    [block] = [b for b in re.findall(r"```sql\n(.*?)```", (DOCS / page).read_text(), re.S) if word in b]
    return block
