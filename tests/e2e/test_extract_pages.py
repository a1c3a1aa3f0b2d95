"""`extract` long after its backup: databases that were copied, moved or dropped, and files replaced."""

import pytest

from harness.cluster import server_folder

TABLE = """CREATE TABLE t (id serial, v text); ALTER TABLE t ALTER v SET STORAGE EXTERNAL;
           INSERT INTO t (v) SELECT repeat(g::text, 1 + g % 50 * 40) FROM generate_series(1, 300) g"""


def change(mark):
    return f"""UPDATE t SET v = v || '{mark}' WHERE id % 7 = length('{mark}');
               DELETE FROM t WHERE id % 31 = length('{mark}'); INSERT INTO t (v) VALUES ('{mark}')"""


class Moments:
    def __init__(self, walsift, cluster):
        self.walsift, self.cluster, self.noted = walsift, cluster, []

    def note(self, *databases):
        for database in databases:
            rows = self.cluster.psql("SELECT id || ' ' || v FROM t", database)
            self.noted.append((database, self.cluster.lsn(), sorted(rows.splitlines())))

    def rows(self, backup, database, *moment):
        outcome = self.walsift(
            "extract",
            self.cluster.archive,
            "--base-backup",
            backup,
            "--dbname",
            database,
            "--table",
            "t",
            "--format",
            "json",
            *moment,
        )
        return sorted(f"{row['id']} {row['v']}" for row in outcome.json_lines())

    def check(self, backup):
        """All runs but the first have the WAL index."""
        self.cluster.flush()
        for database, lsn, rows in reversed(self.noted):
            assert self.rows(backup, database, "--at", lsn) == rows, (database, lsn)


def add_tablespace(cluster):
    cluster.run(f"CREATE TABLESPACE other LOCATION '{server_folder(cluster.home / 'other')}'")


@pytest.mark.few_majors
@pytest.mark.parametrize("full_page_writes", ["on", "off"])
def test_databases_that_were_copied_and_moved(walsift, new_cluster, full_page_writes):
    cluster = new_cluster(full_page_writes=full_page_writes)
    by_files, by_wal = ("STRATEGY file_copy", "STRATEGY wal_log") if cluster.major >= 15 else ("", "")
    cluster.run("CREATE DATABASE a")
    cluster.psql(TABLE, "a")
    backup, moments = cluster.base_backup(), Moments(walsift, cluster)
    add_tablespace(cluster)
    cluster.psql(change("x") + "; VACUUM FULL pg_class; ALTER TABLE t ADD extra int DEFAULT 1", "a")
    cluster.run(f"CREATE DATABASE b TEMPLATE a {by_files}")
    cluster.psql(change("aa"), "a")
    cluster.psql(change("bbb"), "b")
    moments.note("a", "b")
    cluster.run(f"CREATE DATABASE c TEMPLATE b {by_wal}", f"CREATE DATABASE d TEMPLATE c {by_files}")
    for tablespace in ("other", "pg_default"):
        cluster.run(f"ALTER DATABASE b SET TABLESPACE {tablespace}")
        cluster.psql(change(tablespace[:5]) + "; VACUUM t", "b")
        moments.note("b")
    cluster.run("DROP DATABASE a", f"CREATE DATABASE a {by_files}")
    cluster.psql(TABLE, "a")
    cluster.psql(change("dddd"), "d")
    moments.note("a", "b", "c", "d")
    moments.check(backup)
    script = walsift("extract", cluster.archive, "--base-backup", backup, "--dbname", "d").stdout
    cluster.psql(script)
    assert 302 < int(cluster.value("SELECT nextval('t_id_seq')")) < 340


@pytest.mark.few_majors
def test_files_that_were_replaced_or_cut(walsift, cluster):
    cluster.run(TABLE)
    backup, moments = cluster.base_backup(), Moments(walsift, cluster)
    add_tablespace(cluster)
    for step in (
        "DELETE FROM t WHERE id > 100; VACUUM FREEZE t; INSERT INTO t (v) SELECT v FROM t",
        "ALTER TABLE t SET TABLESPACE other; VACUUM FULL pg_attribute",
        "BEGIN; TRUNCATE t; ROLLBACK; BEGIN; DELETE FROM t WHERE id = 3; PREPARE TRANSACTION 'p'",
        "CHECKPOINT; COMMIT PREPARED 'p'; ALTER TABLE t SET UNLOGGED; ALTER TABLE t SET LOGGED",
        "DELETE FROM t; VACUUM t",
    ):
        cluster.psql(step + "; UPDATE t SET v = v || '!' WHERE id % 5 = 0; INSERT INTO t (v) VALUES ('new')")
        moments.note("postgres")
    moments.check(backup)


def test_a_stopped_server_has_its_unlogged_rows(walsift, cluster):
    cluster.run("CREATE UNLOGGED TABLE t AS SELECT 1 AS id")
    backup = cluster.base_backup()
    cluster.stop()
    arguments = ["extract", cluster.data, cluster.archive, "--format", "json", "--base-backup"]
    assert walsift(*arguments, cluster.data).json_lines() == [{"id": 1}]
    assert "unlogged" in walsift(*arguments, backup, status=3).stderr
