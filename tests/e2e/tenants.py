"""A PostgreSQL server with many databases, and the one replay that is to mirror them all."""

import json
import re

from harness.session import Session, identifier
from replica import Replica, quoted

TEMPLATE = """
    CREATE TABLE t (id serial PRIMARY KEY, v text, big text);
    ALTER TABLE t ALTER big SET STORAGE EXTERNAL;
    CREATE TABLE keyless (n int);
    INSERT INTO t (v, big) SELECT 'old', CASE WHEN n < 3 THEN repeat(n::text, 3000) END
        FROM generate_series(1, 20) n;
    INSERT INTO keyless VALUES (1), (1), (2)"""

_SAMPLE = re.compile(r"walsift_(\w+)(?:\{(.*)\})? (\S+)")
_LABEL = re.compile(r'(\w+)="((?:[^"\\\n]|\\[\\"n])*)"(?:,|$)')


def read_metrics(path):
    """Each value by its name and the values of its labels. A line that Prometheus would refuse fails."""
    samples = {}
    for line in path.read_text().split("\n")[:-1] if path.exists() else []:
        if line.startswith("#"):
            continue
        name, labels, value = _SAMPLE.fullmatch(line).groups("")
        assert not _LABEL.sub("", labels), line
        key = (name, *(json.loads(f'"{text}"', strict=False) for _, text in _LABEL.findall(labels)))
        assert key not in samples, line
        samples[key] = float(value)
    return samples


class Tenants(Replica):
    """Their names begin with `prefix`, which no other test may use."""

    def __init__(self, walsift, cluster, clickhouse, folder, prefix):
        super().__init__(walsift, cluster, clickhouse, folder)
        self.prefix, self.folder = prefix, folder
        self.metrics = folder / "walsift.prom"
        cluster.run("CREATE DATABASE model")
        self.run("model", TEMPLATE)

    def back_up(self, *archives):
        backup = self.cluster.base_backup()
        self.source = [*(archives or [self.cluster.archive]), "--base-backup", backup, "--initial-load"]
        self.source += ["--dbname", f"{self.prefix}*"]

    def target(self):
        return ["--url", self.url]

    def session(self, name):
        return Session(self.cluster.dsn_for(quoted(name, "'")))

    def run(self, name, *statements):
        with self.session(name) as session:
            return session.run(*statements)

    def create(self, name, template="model", strategy="wal_log"):
        how = f" STRATEGY {strategy}" if self.cluster.major >= 15 else ""
        self.cluster.run(f"CREATE DATABASE {identifier(name)} TEMPLATE {identifier(template)}{how}")

    def rename(self, *pairs):
        self.cluster.run(
            "; ".join(f"ALTER DATABASE {identifier(old)} RENAME TO {identifier(new)}" for old, new in pairs)
        )

    def differences_of(self, name, database=None):
        with self.session(name) as session:
            copy = Replica(self.walsift, session, self.clickhouse, self.folder, database=database or name)
            return [f"{name}: {problem}" for problem in copy.differences()]

    def in_clickhouse(self):
        return {name for (name,) in self.clickhouse.query("SHOW DATABASES") if name.startswith(self.prefix)}

    def events(self):
        """Of `--log json`."""
        return [json.loads(line) for line in self.log.read_text().split("\n")[:-1]]
