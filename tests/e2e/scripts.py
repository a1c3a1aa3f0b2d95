"""Makes the scripts of `rows`, and runs them."""

import re
import subprocess
from dataclasses import dataclass

from harness.recording import NOISE


def state(cluster):
    tables = (
        "SELECT oid::regclass FROM pg_class WHERE relkind = 'r' AND relnamespace = 'public'::regnamespace"
    )
    return {
        table: sorted(cluster.run(f"SELECT whole::text FROM ONLY {table} whole"))
        for (table,) in cluster.run(tables)
    }


@dataclass
class Applied:
    succeeded: bool
    output: str
    messages: str

    @property
    def listed(self):
        return re.findall(r"NOTICE:  (.*)", self.messages)


def psql_command(cluster, dbname="postgres"):
    """With no ON_ERROR_STOP, as a careless user runs it."""
    return [cluster.bindir / "psql", "--no-psqlrc", "-qAt", cluster.dsn_for(dbname)]


def apply(cluster, script, dbname="postgres"):
    done = subprocess.run(
        psql_command(cluster, dbname), input=script, capture_output=True, text=True, errors="replace"
    )
    return Applied(done.returncode == 0, done.stdout, done.stderr)


class Scene:
    def __init__(self, walsift, cluster, schema, old_wal=True):
        self.walsift, self.cluster = walsift, cluster
        cluster.psql(NOISE + schema)
        if not old_wal:
            cluster.flush()
            for segment in cluster.segments():
                segment.unlink()
        self.start = cluster.checkpoint()
        self.snapshot = walsift.snapshot(cluster)

    def rows(self, form, *options, status=0):
        self.cluster.flush()
        source = [self.cluster.archive, "--catalog", self.snapshot, "--start", self.start]
        return self.walsift("rows", *source, "--format", form, *options, status=status)

    def commit(self, statements):
        """Returns the transaction's xid."""
        return self.cluster.value(f"{statements}; SELECT txid_current()")

    def script(self, xid, on_conflict="fail", form="undo"):
        return self.rows(form, "--xid", xid, "--on-conflict", on_conflict).stdout

    def undo(self, xid, on_conflict="fail"):
        return apply(self.cluster, self.script(xid, on_conflict))

    def table(self, name):
        return self.cluster.psql(f"SELECT whole FROM {name} whole ORDER BY whole::text").split("\n")
