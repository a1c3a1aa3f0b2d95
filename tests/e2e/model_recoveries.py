"""The model's steps after which an export lacks rows: repacks, swaps by name, tables set aside."""

import json


def swap_files(table, copy):
    """What pg_repack and pg_squeeze do to the catalog, in SQL."""
    return f"""
        UPDATE pg_depend SET refobjid = '{table}'::regclass::int + '{copy}'::regclass::int - refobjid::int
        WHERE refclassid = 'pg_class'::regclass AND objid IN
          (SELECT reltoastrelid FROM pg_class WHERE oid IN ('{table}'::regclass, '{copy}'::regclass));
        UPDATE pg_class one SET relfilenode = other.relfilenode, reltoastrelid = other.reltoastrelid,
          relfrozenxid = other.relfrozenxid, relminmxid = other.relminmxid
        FROM pg_class other WHERE (one.oid, other.oid) IN
          (('{table}'::regclass, '{copy}'::regclass), ('{copy}'::regclass, '{table}'::regclass));
        REINDEX TABLE {table}"""


def rebuild(cluster, table, tool):
    """The steps of pg_repack or pg_squeeze, for a table that has lost no column."""
    oid, schema = cluster.run(
        f"SELECT oid, relnamespace::regnamespace FROM pg_class WHERE oid = '{table}'::regclass"
    )[0]
    copy = f"{schema}.tmp_{oid}" if tool == "pg_squeeze" else f"repack.table_{oid}"
    fill = f"CREATE TABLE {copy} (LIKE {table} INCLUDING STORAGE); INSERT INTO {copy} TABLE {table}"
    swap = swap_files(table, copy)
    if tool == "pg_squeeze":
        cluster.run(f"{fill}; {swap}; DROP TABLE {copy}")
        return
    log = f"repack.log_{oid}"
    cluster.run(
        f"CREATE SCHEMA IF NOT EXISTS repack; CREATE TABLE {log} (id bigserial PRIMARY KEY, row text)",
        fill,
        f"INSERT INTO {log} (row) VALUES ('a change'); DELETE FROM {log}",
        swap,
        f"DROP TABLE {log}, {copy}",
    )


class RecoverySteps:
    """They work on a table of their own, which the entry `public.*` selects."""

    def recovery_steps(self):
        return {self.repack: 2, self.swap_by_name: 2, self.set_aside: 1.5, self.drop_in_clickhouse: 1.5}

    def recovery_tables(self):
        query = (
            "SELECT name FROM unnest('{mended, mended_new}'::text[]) name WHERE to_regclass(name) IS NOT NULL"
        )
        return [name for (name,) in self.cluster.run(query)]

    def tables_set_aside(self):
        told = self.replica.walsift("status", self.replica.out, "--format", "json", status=None).stdout
        databases = json.loads(told)["databases"] if told else []
        return [table for each in databases for table in each["tables"] if table["state"] == "set_aside"]

    def awaits_a_backup(self):
        """Only an operator who has pruned the WAL since the backup may cause that."""
        return self.backup not in self.backups and bool(self.tables_set_aside())

    def fill_mended(self, name):
        self.cluster.run(
            f"""CREATE TABLE IF NOT EXISTS {name} (id int PRIMARY KEY, v text);
            INSERT INTO {name} SELECT g, md5(random()::text)
            FROM generate_series(1, {self.random.randrange(9)}) g
            ON CONFLICT (id) DO UPDATE SET v = excluded.v"""
        )

    def have_a_backup(self):
        if self.backup not in self.backups:
            self.choose_backup()

    def repack(self):
        self.fill_mended("mended")
        rebuild(self.cluster, "mended", self.random.choice(["pg_repack", "pg_squeeze"]))
        self.fill_mended("mended")

    def swap_by_name(self):
        self.fill_mended("mended")
        self.fill_mended("side.mended")
        self.have_a_backup()
        self.cluster.run("DROP TABLE mended; ALTER TABLE side.mended SET SCHEMA public")
        self.fill_mended("mended")

    def set_aside(self):
        self.stop_following()
        self.have_a_backup()
        self.fill_mended("mended")
        self.cluster.run("ALTER TABLE mended SET UNLOGGED")
        self.fill_mended("mended")
        self.workload.unlock()
        self.cluster.flush()
        self.replica.replay(*self.options(), status=3)
        assert [table["table"] for table in self.tables_set_aside()] == ["mended"]
        assert not [line for line in self.differences() if not line.startswith("mended")]
        self.cluster.run("ALTER TABLE mended SET LOGGED")
        if self.random.random() < 0.3:
            self.kill()

    def drop_in_clickhouse(self):
        self.stop_following()
        self.fill_mended("mended")
        self.have_a_backup()
        self.catch_up()
        self.clickhouse.execute(f"DROP TABLE {self.replica.table('mended')} SYNC")
        if self.random.random() < 0.5:
            self.cluster.run("INSERT INTO mended VALUES (99) ON CONFLICT (id) DO UPDATE SET v = random()")
