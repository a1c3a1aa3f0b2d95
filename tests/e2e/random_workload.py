"""Sessions that change rows and definitions at random, at the same time."""

import random

from harness.cluster import Cluster
from harness.session import SqlError

TABLES = ["a", "b", "c"]
SESSIONS = 4
COLUMNS = "id int PRIMARY KEY, n int DEFAULT 0, body text"
SETUP = f"""
{"".join(f"CREATE TABLE {name} ({COLUMNS});" for name in TABLES)}
CREATE TABLE split ({COLUMNS}) PARTITION BY HASH (id);
CREATE TABLE even PARTITION OF split FOR VALUES WITH (MODULUS 2, REMAINDER 0);
CREATE TABLE odd (body text, n int DEFAULT 0, id int NOT NULL);
ALTER TABLE split ATTACH PARTITION odd FOR VALUES WITH (MODULUS 2, REMAINDER 1);
CALL audit.watch();
"""
EXTRA_COLUMNS = [
    "int2 DEFAULT 7",
    "int8",
    "text DEFAULT 'it''s new'",
    "numeric DEFAULT random()::numeric(4, 3)",
    "timestamptz DEFAULT now()",
    "float8[] DEFAULT '{1.5,NULL}'",
    "bool DEFAULT true",
]
# A statement may meet a lock, a taken key, or a column that is there or gone.
EXPECTED_ERRORS = {"55P03", "57014", "40P01", "40001", "23505", "42701", "42703", "42710"}


class Client:
    def __init__(self, cluster, number):
        self.session = cluster.session()
        self.session.run("SET lock_timeout = '5ms'")
        self.number = number
        self.depth = 0  # 1 in a transaction, and one more for each savepoint

    def finish(self):
        try:
            self.session.finish()
        except SqlError as error:
            if error.state not in EXPECTED_ERRORS and "concurrently" not in str(error):
                raise
            self.session.run("ROLLBACK TO s" if self.depth > 1 else "ROLLBACK")
            self.depth = self.depth if self.depth > 1 else 0


class RandomWorkload:
    def __init__(self, cluster: Cluster, seed: int, batch: int):
        """A statement changes up to `batch` rows."""
        self.cluster, self.random, self.batch = cluster, random.Random(seed), batch
        self.more_tables = []  # with COLUMNS among theirs; they get rows, and no DDL
        cluster.psql(SETUP)
        self.connect()

    def connect(self):
        self.clients = [Client(self.cluster, number) for number in range(SESSIONS)]

    def step(self):
        busy = self.random.sample(self.clients, self.random.randint(1, SESSIONS))
        for client in busy:
            client.session.send(self._statement(client))
        if self.random.random() < 0.004:
            self.cluster.crash()
            if self.random.random() < 0.3:
                self.cluster.promote()
            self.connect()
            return
        for client in busy:
            client.finish()
        if self.random.random() < 0.2:
            self._end_prepared()

    def settle(self):
        """Ends every transaction."""
        for client in self.clients:
            client.session.run("COMMIT")
            client.depth = 0
        self._end_prepared()

    def unlock(self):
        """Ends the transactions that keep readers from a table, and leaves the others open."""
        holders = {
            pid for (pid,) in self.cluster.run("SELECT pid FROM pg_locks WHERE mode = 'AccessExclusiveLock'")
        }
        for client in self.clients:
            if str(client.session.pid) in holders:
                client.session.run("COMMIT")
                client.depth = 0
        if None in holders:
            self._end_prepared()

    def _end_prepared(self):
        for (gid,) in self.cluster.run("SELECT gid FROM pg_prepared_xacts"):
            self.cluster.run(f"{self.random.choice(['COMMIT', 'COMMIT', 'ROLLBACK'])} PREPARED '{gid}'")

    def _statement(self, client):
        kinds = [self._dml, self._control, self._ddl, self._maintenance]
        return self.random.choices(kinds, [60, 28, 7, 0 if client.depth else 12])[0](client)

    def _control(self, client):
        moves = [("BEGIN", 1)]
        if client.depth:
            moves = [("COMMIT", 0)] * 6 + [("ROLLBACK", 0)] + [("SAVEPOINT s", client.depth + 1)] * 3
            moves += [(f"PREPARE TRANSACTION '{self.random.getrandbits(60)}'", 0)]
        if client.depth > 1:
            moves += [("RELEASE s", client.depth - 1), ("ROLLBACK TO s", client.depth)] * 2
        statement, client.depth = self.random.choice(moves)
        return statement

    def _dml(self, client):
        """Sessions mostly keep to their own keys, which share pages."""
        pick = self.random
        table = pick.choice([*TABLES, "split", *self.more_tables])
        large = pick.random() < 0.12
        count = pick.randint(1, 3 if large else pick.choice([3, self.batch]))
        owner = client.number if pick.random() < 0.95 else pick.randrange(SESSIONS)
        first = pick.randrange(2 * self.batch) * SESSIONS + owner
        last = first + (count - 1) * SESSIONS
        where = f"WHERE id BETWEEN {first} AND {last} AND id % {SESSIONS} = {owner}"
        text = f"noise({pick.randint(1900, 9000) if large else pick.randint(0, 120)}, {pick.randrange(999)})"
        body = pick.choice([text, text, f"repeat({text}, {2 if large else 0}) || id", "NULL"])
        if large and pick.random() < 0.3:
            body = f"repeat('packed ', {pick.randint(300, 3000)}) || {text}"
        keys = f"generate_series({first}, {last}, {SESSIONS}) id"
        insert = f"INSERT INTO {table} (id, body) SELECT id, {body} FROM {keys}"
        far = SESSIONS * 3 * self.batch
        return pick.choice(
            [
                f"{insert} ON CONFLICT DO NOTHING",
                f"{insert} ON CONFLICT (id) DO UPDATE SET n = -1",
                f"{insert} ON CONFLICT (id) DO UPDATE SET body = excluded.body",
                f"UPDATE {table} SET n = n + 1 {where}",
                f"UPDATE {table} SET n = nullif(id % 3, 0) {where}",
                f"UPDATE {table} SET body = {body} {where}",
                f"UPDATE {table} SET id = id + {far} {where}",
                f"DELETE FROM {table} {where} OR id > {far} AND id % {SESSIONS} = {owner}",
                f"SELECT FROM {table} WHERE id BETWEEN {first} AND {last} FOR KEY SHARE SKIP LOCKED",
            ]
        )

    def _ddl(self, _client):
        pick = self.random
        one, other = pick.sample(TABLES, 2)
        table = pick.choice([one, one, "split"])
        column, new_name = pick.sample(["w", "x", "y", "z"], 2)
        return pick.choice(
            [
                *[f"ALTER TABLE {table} ADD {column} {pick.choice(EXTRA_COLUMNS)}"] * 4,
                *[f"ALTER TABLE {table} DROP {column}"] * 2,
                f"ALTER TABLE {table} RENAME {column} TO {new_name}",
                f"ALTER TABLE {table} ALTER {column} DROP DEFAULT, ALTER {column} TYPE text",
                f"ALTER TABLE {table} ALTER n TYPE {pick.choice(['int4', 'int8', 'numeric'])}",
                f"ALTER TABLE {one} RENAME TO spare; ALTER TABLE {other} RENAME TO {one};"
                f"ALTER TABLE spare RENAME TO {other}",
                f"DROP TABLE {one}; CREATE TABLE {one} ({COLUMNS}); CALL audit.watch()",
                f"TRUNCATE {table}",
                f"REINDEX TABLE {one}",
            ]
        )

    def _maintenance(self, _client):
        table = self.random.choice([*TABLES, "split", *self.more_tables])
        catalog = self.random.choice(["pg_class", "pg_attribute", "pg_type", "pg_index", "pg_inherits"])
        return self.random.choice(
            [
                *["CHECKPOINT", f"VACUUM {table}"] * 4,
                f"VACUUM (FREEZE, ANALYZE) {table}",
                f"VACUUM FULL {table}",
                f"VACUUM {self.random.choice(['FULL', '', ''])} {catalog}",
                "SELECT pg_switch_wal()",
            ]
        )
