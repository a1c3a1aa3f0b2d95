"""Less common DDL. After each statement some rows are updated, so a wrong definition shows at once."""

import re

import pytest

from harness.cluster import lsn_value
from harness.recording import outline

pytestmark = pytest.mark.few_majors

SETUP = """
CREATE TYPE pair AS (a int, b text);
CREATE DOMAIN code AS varchar(5);
CREATE TABLE t (id int NOT NULL, touched int DEFAULT 0, word varchar(10), p pair, c code);
INSERT INTO t SELECT id, 0, 'w' || id, (id, 'b')::pair, 'c' FROM generate_series(1, 3) id;
"""
# With the first major that has them.
MIGRATIONS = {
    "types_that_change_with_no_rewrite": [
        (12, "ALTER TABLE t ADD label varchar(5) DEFAULT 'old', ADD at timestamp DEFAULT '2020-01-01'"),
        (12, "ALTER TABLE t ALTER label TYPE text, ALTER at TYPE timestamptz, ALTER c TYPE varchar"),
        (12, 'ALTER TABLE t ALTER word TYPE text COLLATE "POSIX"'),
    ],
    "composite_types": [
        (12, "ALTER TYPE pair ADD ATTRIBUTE c date"),
        (12, "ALTER TYPE pair DROP ATTRIBUTE a"),
        (12, "ALTER TYPE pair RENAME TO single; CREATE SCHEMA s; ALTER TYPE single SET SCHEMA s"),
        (12, "CREATE TABLE inner_row (x int); ALTER TABLE t ADD r inner_row[]; UPDATE t SET r = '{(1)}'"),
        (12, "ALTER TABLE inner_row ADD y text"),
    ],
    "enums_ranges_and_domains": [
        (
            12,
            "CREATE TYPE e AS ENUM ('a'); ALTER TABLE t ADD e e[] DEFAULT '{a}'",
        ),
        (12, "CREATE TYPE f AS ENUM ('a'); ALTER TABLE t ADD f f; INSERT INTO t (id, f) VALUES (5, 'a')"),
        (12, "ALTER TYPE e RENAME VALUE 'a' TO 'b'"),
        (12, "CREATE TYPE span AS RANGE (subtype = e); ALTER TABLE t ADD s span DEFAULT '[b,b]'"),
        (12, "CREATE DOMAIN d AS pair DEFAULT '(1,x)'; ALTER TABLE t ADD d d"),
        (12, "ALTER TYPE e RENAME VALUE 'b' TO 'c'"),
    ],
    "inheritance": [
        (12, "CREATE TABLE child (own text) INHERITS (t); CALL audit.watch()"),
        (
            12,
            "INSERT INTO child (id) VALUES (9)",
        ),
        (12, "ALTER TABLE t ADD later int DEFAULT 4, DROP word"),
        (12, "ALTER TABLE t ALTER later TYPE text"),
        (12, "ALTER TABLE child NO INHERIT t"),
    ],
    "keys_and_indexes": [
        (12, "CREATE UNIQUE INDEX CONCURRENTLY i ON t (id) INCLUDE (word)"),
        (12, "ALTER TABLE t REPLICA IDENTITY USING INDEX i"),
        (12, "REINDEX INDEX CONCURRENTLY i"),
        (12, "ALTER TABLE t REPLICA IDENTITY DEFAULT"),
        (12, "DROP INDEX CONCURRENTLY i"),
        (12, "ALTER TABLE t ADD tag int DEFAULT 1, ADD PRIMARY KEY (tag, id) DEFERRABLE"),
        (12, "ALTER TABLE t DROP tag"),
    ],
    "generated_columns": [
        (12, "ALTER TABLE t ADD serial int GENERATED ALWAYS AS IDENTITY"),
        (12, "ALTER TABLE t ADD twice int GENERATED ALWAYS AS (id * 2) STORED"),
        (17, "ALTER TABLE t ALTER twice SET EXPRESSION AS (id * 3)"),
        (13, "ALTER TABLE t ALTER twice DROP EXPRESSION"),
        (18, "ALTER TABLE t ADD unstored int GENERATED ALWAYS AS (id * 4) VIRTUAL"),
    ],
    "storage": [
        (12, "ALTER TABLE t ALTER word TYPE text, ALTER word SET STORAGE external"),
        (
            12,
            "UPDATE t SET word = noise(3000)",
        ),
        (12, "UPDATE t SET p = (1, noise(3000))"),
        (12, "ALTER TABLE t SET (toast_tuple_target = 128)"),
        (12, "VACUUM FULL t"),
        (15, "MERGE INTO t USING (VALUES (1), (7)) v (id) ON v.id = t.id WHEN MATCHED THEN DELETE"),
    ],
}


@pytest.mark.parametrize("name", MIGRATIONS)
def test_a_migration(record, major, name):
    recording = record(SETUP)
    recording.psql("INSERT INTO t (id) VALUES (4)")
    touch = "UPDATE t SET touched = touched + 1 WHERE id = {} OR id > 3"
    for number, (since, statements) in enumerate(MIGRATIONS[name]):
        if major >= since:
            recording.cluster.run(statements, touch.format(number % 3 + 1))
    recording.check()


def test_tables_with_no_columns_and_with_the_most(record):
    columns = ", ".join(f"c{i} int2 DEFAULT {'NULL' if i % 3 else i}" for i in range(1600))
    recording = record(f"CREATE TABLE bare (); CREATE TABLE wide ({columns})")
    recording.psql("""
        INSERT INTO bare DEFAULT VALUES; DELETE FROM bare;
        INSERT INTO wide DEFAULT VALUES; UPDATE wide SET c1598 = 1; DELETE FROM wide;
    """)
    recording.check()


def test_a_ddl_event_has_the_lsn_of_the_definitions_last_record_and_not_of_a_constraints(record):
    recording = record(SETUP)
    recording.psql(
        "CREATE TABLE made (id int PRIMARY KEY); ALTER TABLE t ADD PRIMARY KEY (id); DELETE FROM t"
    )
    pg_index = re.findall(r"lsn: (\S+), .*desc: INSERT.* rel \d+/\d+/2610 ", recording.records)
    places = [lsn_value(event["lsn"]) for event in recording.check() if event["op"] == "ddl"]
    assert len(places) == 2 and places == [lsn_value(lsn) for lsn in pg_index[-2:]]


def test_a_schema_is_dropped_with_all_that_is_in_it(record):
    recording = record("""
        CREATE SCHEMA s;
        CREATE TYPE s.e AS ENUM ('a');
        CREATE TABLE s.parent (id int PRIMARY KEY, e s.e) PARTITION BY LIST (id);
        CREATE TABLE s.part PARTITION OF s.parent DEFAULT;
        CREATE TABLE t (id int REFERENCES s.parent, e s.e, last text);
    """)
    recording.psql("""
        BEGIN; INSERT INTO s.parent VALUES (1, 'a'); INSERT INTO t VALUES (1, 'a', 'z');
          DROP SCHEMA s CASCADE; DELETE FROM t; COMMIT
    """)
    assert set(outline(recording.check())[2:-1]) == {"drop part", "drop parent", "alter t"}
