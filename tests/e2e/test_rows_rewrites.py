"""Operations on a whole table, which give it a new file or none of its rows."""

import pytest

from harness import audit
from harness.cluster import server_folder
from harness.recording import outline, replayed

pytestmark = pytest.mark.few_majors

TABLE = """
CREATE TABLE t (id int PRIMARY KEY, n int, body text);
INSERT INTO t SELECT id, id * 10, noise(100, id) FROM generate_series(1, 300) id;
"""


@pytest.fixture(scope="module", autouse=True)
def tablespace(module_cluster):
    module_cluster.run(f"CREATE TABLESPACE elsewhere LOCATION '{server_folder(module_cluster.home / 'ts')}'")


@pytest.mark.every_major
def test_truncate_of_an_old_file_and_of_one_made_in_the_same_transaction(record):
    recording = record(TABLE)
    recording.psql("""
        BEGIN; TRUNCATE t; ROLLBACK;
        DELETE FROM t WHERE id = 1;
        BEGIN; TRUNCATE t; INSERT INTO t VALUES (1); TRUNCATE t; INSERT INTO t VALUES (2, 2, noise(5000));
          SAVEPOINT s; TRUNCATE t; INSERT INTO t VALUES (3); ROLLBACK TO s; UPDATE t SET n = 4; COMMIT;
        BEGIN; CREATE TABLE u (id int); CALL audit.watch(); INSERT INTO u VALUES (1); TRUNCATE u;
          INSERT INTO u VALUES (2); COMMIT;
    """)
    recording.check()
    assert "blocks flags" in recording.records, "no file was cut in place"


@pytest.mark.every_major
def test_maintenance_is_no_change(record):
    recording = record(TABLE + "DELETE FROM t WHERE id > 20")
    steps = ["VACUUM t", "VACUUM FULL t", "CLUSTER t USING t_pkey", "ALTER TABLE t SET TABLESPACE elsewhere"]
    steps += ["REINDEX TABLE t", "REINDEX TABLE CONCURRENTLY t", "VACUUM FULL t", "ANALYZE t"]
    steps += ["ALTER TABLE t SET TABLESPACE pg_default", "DELETE FROM t", "VACUUM t"]
    recording.psql("".join(f"{step}; UPDATE t SET n = n + 1 WHERE id < 3;" for step in steps))
    assert outline(recording.check()) == ["update t", "delete t"]


def test_maintenance_inside_a_transaction_that_changes_rows(record):
    recording = record(TABLE)
    recording.psql("""
        BEGIN; DELETE FROM t WHERE id = 1; CLUSTER t USING t_pkey; DELETE FROM t WHERE id = 2;
          ALTER TABLE t SET TABLESPACE elsewhere; DELETE FROM t WHERE id = 3; COMMIT;
        BEGIN; DELETE FROM t; ALTER TABLE t ADD extra int; CLUSTER t; INSERT INTO t VALUES (1); COMMIT;
    """)
    assert "reload t" not in outline(recording.check())


@pytest.mark.parametrize(
    "rewrite",
    [
        "ALTER n TYPE text USING 'was ' || n",
        "ADD luck float8 DEFAULT random()",
        "ADD twice int GENERATED ALWAYS AS (n * 2) STORED, DROP body",
    ],
)
def test_a_rewrite_reloads_the_new_values_and_later_inserts_stay_inserts(record, rewrite):
    recording = record(TABLE)
    recording.psql(f"""
        BEGIN; INSERT INTO t (id) VALUES (301); ALTER TABLE t {rewrite}; INSERT INTO t (id) VALUES (302);
          DELETE FROM t WHERE id = 1; COMMIT
    """)
    events = recording.check()
    assert outline(events) == ["insert t", "alter t", "rewrite t", "reload t", "insert t", "delete t"]
    assert replayed(events, "t") == recording.contents("t")


def test_two_rewrites_in_one_transaction_and_one_rolled_back(record):
    recording = record(TABLE)
    recording.psql("""
        BEGIN; ALTER TABLE t ALTER n TYPE bigint; SAVEPOINT s; ALTER TABLE t ALTER n TYPE text; ROLLBACK TO s;
          ALTER TABLE t ALTER body TYPE text USING noise(3000, id % 2) || id;
          UPDATE t SET n = 0 WHERE id = 1; COMMIT
    """)
    assert replayed(recording.check(), "t") == recording.contents("t")


def test_a_materialized_view_is_filled_refreshed_and_emptied(record):
    recording = record(TABLE)
    steps = [
        ("CREATE MATERIALIZED VIEW m AS SELECT id, n FROM t; CREATE UNIQUE INDEX ON m (id)", None),
        ("DELETE FROM t WHERE id > 9; REFRESH MATERIALIZED VIEW m", ["rewrite m", "reload m"]),
        (
            "UPDATE t SET n = 0 WHERE id = 1; REFRESH MATERIALIZED VIEW CONCURRENTLY m",
            ["delete m", "insert m"],
        ),
        ("REFRESH MATERIALIZED VIEW m WITH NO DATA", ["rewrite m"]),
        ("REFRESH MATERIALIZED VIEW m", ["rewrite m", "reload m"]),
    ]
    ends = []
    for statements, _ in steps:
        recording.psql(statements)
        ends.append((recording.cluster.lsn(), recording.contents("m") if "NO DATA" not in statements else {}))
    earlier = []
    for (_, kinds), (end, contents) in zip(steps, ends, strict=True):
        events = recording.events("--table=m", "--end", end)
        assert replayed(events, "m") == contents
        assert kinds in (None, outline(events[len(earlier) :]))
        earlier = events


def test_create_table_as_is_a_create_and_inserts(record):
    recording = record(TABLE)
    recording.psql("CREATE TABLE u AS SELECT id, noise(id * 20) FROM t")
    events = recording.check_table("u")
    assert outline(events) == ["create u", "insert u"]


def test_set_unlogged_is_a_gap_and_set_logged_a_reload(record):
    recording = record(TABLE)
    recording.psql("""
        DELETE FROM t WHERE id = 1;
        ALTER TABLE t SET UNLOGGED;
        UPDATE t SET n = 0; TRUNCATE t; INSERT INTO t VALUES (1, 1, noise(5000));
        ALTER TABLE t SET LOGGED;
        UPDATE t SET n = 2;
    """)
    events = recording.check_table("t", status=3)
    assert outline(events) == ["delete t", "alter t", "gap t", "alter t", "rewrite t", "reload t", "update t"]


def test_a_table_that_is_emptied_while_unlogged_is_empty_once_it_is_logged(record):
    recording = record()
    recording.psql(TABLE + "ALTER TABLE t SET UNLOGGED; DELETE FROM t; ALTER TABLE t SET LOGGED")
    recording.check_table("t", status=3)


def test_an_unlogged_table_is_named_in_a_warning(record):
    recording = record("CREATE UNLOGGED TABLE scratch (id int); CREATE TABLE t (id int)")
    recording.psql("INSERT INTO scratch VALUES (1); INSERT INTO t VALUES (1); TRUNCATE scratch")
    assert outline(recording.check()) == ["insert t"]
    assert "public.scratch is unlogged" in recording.decode().stderr
    assert "unlogged" not in recording.decode("--table=t").stderr


def test_a_table_takes_over_the_files_of_its_copy_as_with_pg_repack(record):
    recording = record(TABLE)
    recording.psql("""
        UPDATE t SET body = noise(5000) WHERE id = 1;
        CREATE SCHEMA repack;
        CREATE TABLE repack.copy AS SELECT id, n, body || '' body FROM t;
    """)
    late = recording.cut()
    recording.psql("""
        BEGIN;
          UPDATE pg_class one SET relfilenode = other.relfilenode, reltoastrelid = other.reltoastrelid
          FROM pg_class other WHERE (one.relname, other.relname) IN (('t', 'copy'), ('copy', 't'));
          REINDEX TABLE t;
        COMMIT;
        UPDATE t SET n = 0 WHERE id < 3;
    """)
    audit.assert_matches(recording.events("--table=t"), recording.expected)
    assert outline(recording.events("--start", late)) == ["update t"]
    audit.assert_matches(recording.events("--table=t", "--start", late), recording.expected[1:])
    assert "pg_repack" in recording.decode().stderr


def test_a_change_on_a_transient_file_that_no_rewrite_makes_is_refused(record):
    recording = record("CREATE TABLE t (a int); CREATE TABLE stray (a int)")
    recording.psql("UPDATE pg_class SET relrewrite = 't'::regclass WHERE relname = 'stray'")
    recording.psql("INSERT INTO stray VALUES (1); UPDATE pg_class SET relrewrite = 0 WHERE relname = 'stray'")
    assert "that of public.t has a change which no rewrite" in recording.decode(status=1).stderr
    recording.decode("--exclude-table", "t")
