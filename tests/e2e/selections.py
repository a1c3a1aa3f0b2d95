"""Tables with secrets, and an export that must not get them."""

import json

import pytest

from exports import Export

USERS = """
CREATE SCHEMA app; CREATE SCHEMA other;
CREATE TABLE app.users (id int PRIMARY KEY, name text, ssn text, region int, spare int);
INSERT INTO app.users VALUES (1, 'a', 'SECRET', 1, 2), (2, 'SECRET', 'SECRET', 2, 1);
"""
LIST = "(id, name) WHERE (region = 1)"


def swap(table, a, b):
    return "; ".join(f"ALTER TABLE {table} RENAME {x} TO {y}" for x, y in [(a, "tmp"), (b, a), ("tmp", b)])


def add_users(table, key):
    return f"INSERT INTO {table} VALUES ({key}, 'b', 'SECRET', 1, 2), (-{key}, 'SECRET', 'SECRET', 2, 1)"


MOVES = [
    f"ALTER TABLE app.users RENAME TO members; {add_users('app.members', 3)}",
    f"{swap('app.members', 'name', 'ssn')}; {add_users('app.members', 4)}",
    f"{swap('app.members', 'region', 'spare')}; {add_users('app.members', 5)}",
    f"ALTER TABLE app.members SET SCHEMA other; {add_users('other.members', 6)}",
    f"ALTER SCHEMA other RENAME TO last; {add_users('last.members', 7)}",
    "UPDATE last.members SET spare = 2 WHERE id = 3",
]
MOVED = {"last_members": "SELECT id, ssn FROM last.members WHERE spare = 1"}

EVENTS = """
CREATE TABLE events (id int PRIMARY KEY, kind text, secret text) PARTITION BY RANGE (id);
CREATE TABLE early (secret text, kind text, id int NOT NULL);
ALTER TABLE events ATTACH PARTITION early FOR VALUES FROM (0) TO (10);
CREATE TABLE late PARTITION OF events FOR VALUES FROM (10) TO (20);
CREATE TABLE attic (secret text, id int PRIMARY KEY, kind text) PARTITION BY RANGE (id);
INSERT INTO events VALUES (1, 'a', 'SECRET'), (2, 'SECRET', 'SECRET'), (11, 'a', 'SECRET');
"""
PAY = """
CREATE TABLE pay (id int, amount int, secret text);
CREATE TABLE card (last4 text) INHERITS (pay);
INSERT INTO pay VALUES (1, 10, 'SECRET'); INSERT INTO card VALUES (2, 20, 'SECRET', 'x');
"""


@pytest.fixture
def db(module_cluster):
    module_cluster.reset()
    module_cluster.run("DROP PUBLICATION IF EXISTS p")
    return module_cluster


@pytest.fixture
def backup(db, tmp_path):
    """backup() gives the options for an initial load from a new base backup."""
    made = []

    def take():
        made.append(db.base_backup(name=f"{tmp_path.name}-{len(made)}"))
        return ["--base-backup", made[-1], "--initial-load"]

    return take


class Copy(Export):
    """A Parquet export whose runs see all that the server has written."""

    def __init__(self, walsift, cluster, duckdb, folder):
        super().__init__(walsift, folder, "parquet", cluster.archive)
        self.cluster, self.duckdb = cluster, duckdb

    def run(self, *options, status=0):
        self.cluster.flush()
        return super().run(*options, status=status)

    def holds(self, **queries):
        """Just these tables, and no file with a secret."""
        assert {table["name"] for table in self.manifest()["tables"] if "name" in table} == set(queries)
        self.assert_equals(self.duckdb, self.cluster, **queries)
        rows = self.duckdb.query(f"FROM read_parquet('{self.folder}/*/*.parquet', union_by_name = true)")
        assert "SECRET" not in json.dumps(rows)

    def forget_bindings(self):
        """As in a folder from before they were saved."""
        manifest = self.manifest()
        assert manifest.pop("bindings")
        (self.folder / "manifest.json").write_text(json.dumps(manifest))


@pytest.fixture
def copy(walsift, db, duckdb, tmp_path):
    return Copy(walsift, db, duckdb, tmp_path / "out")
