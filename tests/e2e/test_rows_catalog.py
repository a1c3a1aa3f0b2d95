"""The catalog follows the WAL, forwards from the earlier snapshot and backwards from the later one."""

import pytest

from harness import audit
from harness.cluster import server_folder
from harness.recording import Recording, outline, replayed
from wal_editing import set_next_oid

pytestmark = pytest.mark.few_majors

TABLE = """
CREATE TABLE t (id int PRIMARY KEY, n int, body text);
INSERT INTO t SELECT id, id * 10, 'row ' || id FROM generate_series(1, 20) id;
"""
CATALOGS = ["pg_class", "pg_attribute", "pg_type", "pg_namespace", "pg_enum", "pg_index", "pg_inherits"]


@pytest.mark.every_major
def test_ddl_between_the_rows_of_one_transaction_and_rolled_back(record):
    recording = record(TABLE)
    recording.psql("""
        BEGIN;
          UPDATE t SET n = 1 WHERE id = 1;
          ALTER TABLE t RENAME n TO m; UPDATE t SET m = 2 WHERE id = 1;
          SAVEPOINT s; ALTER TABLE t DROP body; DELETE FROM t; ROLLBACK TO s;
          ALTER TABLE t ADD added date; UPDATE t SET added = '2020-02-02' WHERE id = 1;
          ALTER TABLE t RENAME TO u; DELETE FROM u WHERE id = 2;
        COMMIT;
        BEGIN; ALTER TABLE u RENAME TO never; ALTER TABLE never ADD never int DEFAULT 1; ROLLBACK;
        BEGIN; DROP TABLE u; ROLLBACK;
        DELETE FROM u WHERE id < 4;
        BEGIN; DELETE FROM u; DROP TABLE u; COMMIT;
    """)
    assert outline(recording.check()) == [
        *("update t", "alter t", "update t", "alter t", "update t"),
        *("rename u", "delete u", "drop u"),
    ]


def test_tables_swap_names_and_schemas_are_renamed(record):
    recording = record(TABLE + "CREATE TABLE u (other text); CREATE SCHEMA s")
    recording.psql("""
        BEGIN; ALTER TABLE t RENAME TO x; ALTER TABLE u RENAME TO t; ALTER TABLE x RENAME TO u; COMMIT;
        INSERT INTO t VALUES ('was u'); DELETE FROM u WHERE id = 1;
        ALTER TABLE u SET SCHEMA s; DELETE FROM s.u WHERE id = 2;
        ALTER SCHEMA s RENAME TO "Other ""one"" é"; DELETE FROM "Other ""one"" é".u WHERE id = 3;
    """)
    recording.check()


def test_a_table_is_renamed_into_the_selection_after_its_pages_were_passed_over(record):
    recording = record(TABLE + "ALTER TABLE t RENAME TO staging")
    recording.psql("""
        UPDATE staging SET body = noise(5000) WHERE id = 1;
        BEGIN; UPDATE staging SET n = 0 WHERE id = 2; ALTER TABLE staging RENAME TO t;
          UPDATE t SET n = 1; COMMIT;
        ALTER TABLE t RENAME TO retired; DELETE FROM retired;
    """)
    events = recording.events("--table=t")
    audit.assert_matches(events, [change for change in recording.expected if change.table != "staging"])


@pytest.mark.every_major
def test_old_rows_take_the_default_that_a_column_was_added_with(record):
    recording = record(TABLE)
    recording.psql("""
        CREATE TYPE mood AS ENUM ('sad', 'fine');
        ALTER TABLE t ADD a int2 DEFAULT 7, ADD b text DEFAULT 'a "b", {c}', ADD c int8[] DEFAULT '{1,NULL}',
          ADD d text DEFAULT repeat('long ', 900), ADD e int, ADD f mood DEFAULT 'fine',
          ADD g timestamptz DEFAULT '2020-01-01 10:00+02', ADD h numeric DEFAULT 1.50, ADD i text DEFAULT '';
        DELETE FROM t WHERE id = 1;
        GRANT SELECT (a, b) ON t TO PUBLIC;
        ALTER TABLE t ALTER a SET DEFAULT 8, ALTER b SET STATISTICS 5,
          ALTER b SET (n_distinct = 3), ALTER e SET DEFAULT 1;
        ALTER TYPE mood RENAME VALUE 'fine' TO 'good';
        UPDATE t SET n = 0 WHERE id = 2;
    """)
    between = recording.snapshot()
    recording.psql("DELETE FROM t WHERE id = 3; VACUUM FULL t; DELETE FROM t WHERE id = 4")
    recording.check()
    audit.assert_matches(recording.decode(catalog=between).json_lines(), recording.expected)


@pytest.mark.every_major
def test_dropped_columns_are_stepped_over(record, major):
    virtual = ", unstored int GENERATED ALWAYS AS (a + 1) VIRTUAL" if major >= 18 else ""
    recording = record(f"""
        CREATE TYPE gone AS ENUM ('x');
        CREATE TABLE t (a int2, wide float8, b bool, long text, c int2, e gone, nm name {virtual}, d text);
        INSERT INTO t (a, wide, b, long, c, e, nm, d) SELECT n, 1.5, true, noise(n), 3, 'x', 'nm', 'end'
        FROM unnest('{{1, 200, 5000}}'::int[]) n;
    """)
    recording.psql("""
        ALTER TABLE t DROP wide, DROP long, DROP nm; DROP TYPE gone CASCADE;
        ALTER TABLE t ADD wide text; UPDATE t SET wide = 'again'; DELETE FROM t;
    """)
    assert list(recording.check()[-1]["before"]) == ["a", "b", "c", "d", "wide"]


def test_partitions_are_attached_and_detached(record):
    recording = record("""
        CREATE TABLE t (id int, body text) PARTITION BY RANGE (id);
        CREATE TABLE middle PARTITION OF t FOR VALUES FROM (0) TO (10) PARTITION BY LIST (id);
        CREATE TABLE leaf (body text, id int);
    """)
    recording.psql("""
        INSERT INTO leaf VALUES ('alone', 1);
        ALTER TABLE middle ATTACH PARTITION leaf DEFAULT; INSERT INTO t VALUES (2, 'attached');
        ALTER TABLE t DETACH PARTITION middle; INSERT INTO middle VALUES (3, 'lower');
    """)
    events = recording.check()
    assert outline(events) == ["insert leaf", "attach leaf", "insert leaf", "detach middle", "insert leaf"]
    assert [event.get("root") for event in audit.row_events(events)] == [None, "public.t", "public.middle"]
    audit.assert_matches(recording.events("--table=t"), recording.expected[1:])


@pytest.mark.every_major
def test_the_catalogs_move_to_new_files(record):
    recording = record(TABLE + "CREATE TYPE mood AS ENUM ('first'); ALTER TABLE t ADD mood mood")
    starts = []
    for i, catalog in enumerate([*CATALOGS, "pg_class"]):
        starts.append(recording.cluster.lsn())
        recording.psql(f"""
            ALTER TYPE mood ADD VALUE 'm{i}'; CREATE SCHEMA s{i}; CREATE DOMAIN d{i} AS int;
            VACUUM FULL {catalog};
            ALTER TABLE t ADD c{i} d{i} DEFAULT {i}; ALTER TABLE t SET SCHEMA s{i};
            UPDATE s{i}.t SET mood = 'm{i}' WHERE id = 1; ALTER TABLE s{i}.t SET SCHEMA public;
        """)
    recording.check()
    audit.assert_matches(recording.events("--start", starts[3]), recording.expected[3:])


def test_ddl_commits_after_the_catalog_file_that_it_wrote_to_was_replaced(record):
    recording = record(TABLE)
    session = recording.cluster.session()
    session.run("BEGIN; ALTER TABLE t ADD added int DEFAULT 1; ALTER TABLE t RENAME TO u")
    recording.psql("VACUUM FULL pg_attribute; VACUUM FULL pg_class")
    late = recording.cut()
    session.run("ALTER TABLE u RENAME added TO renamed; COMMIT", "DELETE FROM u WHERE id = 1")
    recording.check()
    recording.check("--start", late)


def test_a_move_of_the_catalogs_is_rolled_back(record):
    recording = record(TABLE)
    recording.psql("""
        BEGIN; CLUSTER pg_attribute USING pg_attribute_relid_attnum_index; ROLLBACK;
        BEGIN; CLUSTER pg_namespace USING pg_namespace_oid_index; ROLLBACK;
        ALTER TABLE t ADD added int DEFAULT 1; DELETE FROM t WHERE id = 1;
    """)
    recording.check()


def test_catalogs_that_are_not_followed_change_and_move(record):
    recording = record(TABLE)
    recording.psql("""
        SELECT lo_from_bytea(0, noise(9000)::bytea); COMMENT ON TABLE t IS 'a note'; ANALYZE t;
        CREATE VIEW v AS SELECT * FROM t; CREATE SEQUENCE q; SELECT nextval('q');
        VACUUM FULL pg_description, pg_proc, pg_rewrite, pg_authid;
        COMMENT ON TABLE t IS 'another'; CREATE FUNCTION f() RETURNS int LANGUAGE sql AS 'SELECT 1';
        DELETE FROM v WHERE id = 1;
    """)
    assert outline(recording.check()) == ["delete t"]


def test_temporary_tables_never_show(record):
    recording = record(TABLE)
    recording.cluster.session().run("CREATE TEMP TABLE lasting (id int PRIMARY KEY, body text)")
    recording.psql("""
        CREATE TEMP TABLE brief AS SELECT * FROM t; ALTER TABLE brief ALTER n TYPE text; TRUNCATE brief;
        DELETE FROM t WHERE id = 1;
    """)
    assert outline(recording.check()) == ["delete t"]


def test_a_file_number_is_used_again_and_by_a_temporary_table(walsift, cluster):
    recording = Recording(walsift, cluster, TABLE + "CREATE TABLE u (word text, at date)")
    files = set()
    for table, values in (("t", "(1, 2, 'three')"), ("u", "('word', '2020-01-01')")):
        set_next_oid(cluster, 50000)
        recording.psql(f"TRUNCATE {table}; INSERT INTO {table} VALUES {values}")
        files.add(cluster.value(f"SELECT pg_relation_filenode('{table}')"))
        set_next_oid(cluster, 50000)
        session = cluster.session()
        session.run("CREATE TEMP TABLE same_number (x int)", f"DELETE FROM {table}")
        recording.psql(f"TRUNCATE {table}; CHECKPOINT")
    assert len(files) == 1
    recording.check()


@pytest.mark.every_major
def test_a_database_is_copied_from_a_template_and_moved(walsift, cluster):
    """The copies have the same file numbers as the template, which goes on changing."""
    cluster.run(f"CREATE TABLESPACE elsewhere LOCATION '{server_folder(cluster.home / 'ts')}'")
    cluster.run("CREATE DATABASE model")
    model = Recording(walsift, cluster, TABLE, "model")
    cluster.run("CREATE DATABASE copy TEMPLATE model")
    cluster.psql("ALTER TABLE t DROP n; DELETE FROM t WHERE id < 4", "model")
    cluster.psql("UPDATE t SET body = noise(5000) WHERE id = 1", "copy")
    early = walsift.snapshot(cluster, "early.json", "copy")
    cluster.run("ALTER DATABASE copy SET TABLESPACE elsewhere")
    moved = cluster.lsn()
    cluster.psql(
        "UPDATE t SET n = 0 WHERE id = 1; ALTER TABLE t ADD x int; DELETE FROM t WHERE id = 2", "copy"
    )
    late = walsift.snapshot(cluster, "late.json", "copy")
    model.check()
    expected = audit.recorded(cluster, "copy")
    for catalog in (early, late):
        audit.assert_matches(model.decode(catalog=catalog).json_lines(), expected)
        audit.assert_matches(model.decode("--start", moved, catalog=catalog).json_lines(), expected[1:])


def test_a_table_that_is_made_and_dropped_between_the_snapshots(record):
    recording = record()
    recording.psql(TABLE + "UPDATE t SET body = noise(4000) WHERE id = 1")
    contents, end = recording.contents("t"), recording.cluster.lsn()
    recording.psql("DROP TABLE t")
    assert replayed(recording.events("--end", end), "t") == contents
    assert outline(recording.events()) == ["create t", "insert t", "update t", "drop t"]


def test_an_archive_that_reaches_back_to_initdb(walsift, new_cluster):
    cluster = new_cluster(segment_mb=16)
    for dbname in ("postgres", "template1"):
        recording = Recording(walsift, cluster, dbname=dbname)
        recording.psql(TABLE + "UPDATE t SET n = 0")
        events = recording.decode(archive=recording.archive("0/0"), catalog=recording.after).json_lines()
        assert replayed(events, "t") == recording.contents("t")
