"""A PostgreSQL server, a ClickHouse database that is to mirror it, and how the two differ."""

import itertools
import json
import re
import signal
import subprocess
from collections import Counter
from contextlib import contextmanager

from harness.clickhouse import ClickHouseError
from harness.session import SqlError, identifier
from harness.waiting import wait_until

_numbers = itertools.count()
_KEPT = re.compile("__dropped_|__until_")

_COLUMNS = """
    SELECT nspname, relname, json_agg(attname ORDER BY attnum)
    FROM pg_class c JOIN pg_namespace n ON n.oid = relnamespace JOIN pg_attribute ON attrelid = c.oid
    WHERE c.oid >= 16384 AND relkind IN ('r', 'p') AND NOT relispartition AND relpersistence = 'p'
      AND attnum > 0 AND NOT attisdropped
    GROUP BY 1, 2"""
_META = [
    "_lsn",
    "_seq",
    "_xid",
    "_commit_ts",
    "_op",
    "_is_deleted",
    "_rel",
    "_tid",
    "_exact",
    "_unknown",
    "_version",
    "_walsift_hidden",
]


def quoted(text, quote="`"):
    return quote + text.replace("\\", "\\\\").replace(quote, "\\" + quote) + quote


def _as_text(kind, source, target, exact):
    """Expressions that give a value the same text in PostgreSQL and in ClickHouse.

    A value that its column cannot hold must be in `_exact`, as PostgreSQL prints it.
    """
    theirs, ours = f"{source}::text", f"toString({target})"
    if kind.startswith("Array"):
        unfit = f"{source} IS NULL OR array_ndims({source}) > 1"
        theirs = f"CASE WHEN {unfit} THEN ARRAY[coalesce({theirs}, 'NULL')] ELSE {source}::text[] END"
        return theirs, f"if({exact} != '', [{exact}], arrayMap(x -> toString(x), {target}))"
    if "DateTime64" in kind:
        fits = f"{source} >= '1900-01-01' AND {source} < '2300-01-01'"
        theirs = f"CASE WHEN {fits} THEN to_char({source}, 'YYYY-MM-DD HH24:MI:SS.US') ELSE {theirs} END"
    if "Decimal" in kind:
        ours = f"toDecimalString({target}, {kind.split()[-1].rstrip(')')})"
    unfit = exact if "Nullable" in kind else f"nullIf({exact}, 'NULL')"
    return theirs, f"if({exact} != '', {unfit}, {ours})"


class Replica:
    def __init__(self, walsift, cluster, clickhouse, folder, *source, database=None):
        """`source` is the archive and the options that every run gets."""
        self.walsift, self.cluster, self.clickhouse = walsift, cluster, clickhouse
        self.database = database or f"replica_{next(_numbers)}"
        self.out = folder / "out"
        self.log = folder / "walsift.log"
        self.url = clickhouse.url
        self.source = list(source)

    def target(self):
        return ["--url", self.url, "--target-database", self.database]

    def arguments(self, *more):
        return ["replay", *self.source, "--out", self.out, *self.target(), *more]

    def replay(self, *more, **options):
        return self.walsift(*self.arguments(*more), **options)

    def export(self, *more, **options):
        return self.walsift("export", *self.source, "--format", "native", "--out", self.out, *more, **options)

    def load(self, *more, **options):
        return self.walsift("load", self.out, *self.target(), *more, **options)

    def start(self, *more, **options):
        with self.log.open("a") as log:
            return subprocess.Popen(self.walsift.command(*self.arguments(*more)), stderr=log, **options)

    @contextmanager
    def following(self, *more):
        """Runs `replay --follow`, which must last until SIGTERM and then exit with 0."""
        process = self.start("--follow", *more)
        try:
            yield process
            process.send_signal(signal.SIGTERM)
            assert process.wait(60) == 0, self.log.read_text()
        finally:
            process.kill()
            process.wait()

    def wait_for(self, process, condition, what):
        def is_done():
            assert process.poll() is None, self.log.read_text()
            return condition()

        wait_until(is_done, what)

    def catch_up(self, process):
        self.wait_for(process, lambda: not self.differences(), "ClickHouse to equal the source")

    def table(self, name):
        return f"{quoted(self.database)}.{quoted(name)}"

    def columns(self):
        """The source's columns of each table in ClickHouse, with their types."""
        tables = {}
        query = f"""SELECT table, name, type FROM system.columns WHERE database = {quoted(self.database, "'")}
                    AND table != '_walsift_ledger' AND NOT startsWith(table, '_tmp_replace_')
                    ORDER BY position"""
        for table, name, kind in self.clickhouse.query(query):
            if name not in _META:
                tables.setdefault(table, {})[name] = kind
        return tables

    def differences(self, names=None):
        """`names` gives ClickHouse's name for tables and columns that cannot keep their own."""
        names = names or {}
        expected = {}
        for schema, table, columns in self.cluster.run(_COLUMNS):
            name = names.get(f"{schema}.{table}", table if schema == "public" else f"{schema}_{table}")
            expected[name] = f"{identifier(schema)}.{identifier(table)}", json.loads(columns), "true"
        return self.differences_from(expected, names)

    def differences_from(self, expected, names=None):
        """`expected` has the source table, its columns and a condition for each table in ClickHouse."""
        found = {name: columns for name, columns in self.columns().items() if not _KEPT.search(name)}
        problems = []
        for name, (source, columns, condition) in expected.items():
            kinds = found.pop(name, {})
            if [(names or {}).get(column, column) for column in columns] != list(kinds):
                problems.append(f"{name} has the columns {list(kinds)}, not {columns}")
                continue
            problems += self._compare(f"{source} WHERE {condition}", columns, name, kinds)
        return problems + [f"{name} is not in the source" for name in found]

    def source_value(self, _table, column):
        """What ClickHouse is to have of the column, as an expression for PostgreSQL."""
        return column

    def current_rows(self, name):
        return f"{self.table(name)} FINAL"

    def _compare(self, source, columns, name, kinds):
        texts = [
            _as_text(
                kind,
                self.source_value(name, identifier(column)),
                quoted(target),
                "_exact[" + quoted(target, "'") + "]",
            )
            for column, (target, kind) in zip(columns, kinds.items(), strict=True)
        ]
        theirs, ours = zip(*texts, strict=True)
        try:
            rows = self.cluster.run(f"SELECT json_build_array({', '.join(theirs)}) FROM {source}")
        except SqlError as error:  # a column may have a type that ClickHouse has not got yet
            return [f"{name}: {error}"]
        expected = Counter(repr(json.loads(row)) for (row,) in rows)
        try:
            rows = self.clickhouse.query(f"SELECT {', '.join(ours)} FROM {self.current_rows(name)}")
        except ClickHouseError as error:  # its columns may just have changed
            return [f"{name}: {error}"]
        found = Counter(map(repr, rows))
        missing, surplus = list((expected - found).elements()), list((found - expected).elements())
        return [f"{name} lacks {row[:200]}" for row in missing[:3]] + [
            f"{name} has a surplus {row[:200]}" for row in surplus[:3]
        ]
