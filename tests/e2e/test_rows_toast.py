"""Large values, which lie in a table of their own and are logged only when they are written."""

import pytest

from harness import audit
from harness.cluster import server_folder
from harness.recording import Recording
from wal_editing import set_next_oid

pytestmark = pytest.mark.few_majors

TABLE = "CREATE TABLE t (id int PRIMARY KEY, n int, body text);"
OLD_ROWS = TABLE + "INSERT INTO t SELECT id, 0, noise(9000, id) FROM generate_series(1, 5) id;"


@pytest.mark.every_major
def test_values_of_every_size_and_storage(record, module_cluster):
    has_lz4 = "SELECT 1 FROM pg_settings WHERE name = 'default_toast_compression' AND 'lz4' = ANY(enumvals)"
    lz4 = "COMPRESSION lz4" if module_cluster.run(has_lz4) else ""
    recording = record(f"""
        CREATE TABLE t (id int, usual text, plain text, quick text {lz4}, main text);
        ALTER TABLE t ALTER plain SET STORAGE external, ALTER main SET STORAGE main;
    """)
    recording.psql("""
        INSERT INTO t SELECT size, v, v, v, v
        FROM unnest('{126, 127, 1995, 1996, 1997, 3992, 3993, 20000}'::int[]) size,
             unnest(ARRAY[noise(size), repeat('ab', size),
                          repeat(noise(700), 2) || noise(size) || repeat('c', size)]) v;
        CHECKPOINT;
        UPDATE t SET id = -id;
        UPDATE t SET usual = plain || 'x', quick = NULL WHERE id % 2 = 0;
        DELETE FROM t;
    """)
    recording.check()


def test_deleting_or_replacing_an_old_value_shows_it(record):
    recording = record(OLD_ROWS)
    recording.psql("DELETE FROM t WHERE id = 1; UPDATE t SET body = noise(3000) WHERE id = 2")
    recording.psql(
        "BEGIN; DELETE FROM t WHERE id = 3; CHECKPOINT; UPDATE t SET body = '' WHERE id = 4; COMMIT"
    )
    recording.check()


def test_an_old_value_that_stays_is_unknown_and_never_null(record):
    recording = record(OLD_ROWS)
    recording.psql("UPDATE t SET n = 1 WHERE id = 3")
    [event] = recording.check(status=3, allow_unknown=True)
    assert (event["before"], event["after"]) == ({"id": 3, "n": 0}, {"id": 3, "n": 1})
    assert event["unknown"] == ["body"]


def test_a_value_that_stays_is_fetched_from_wal_before_the_range(record):
    recording = record(TABLE)
    recording.psql("INSERT INTO t VALUES (1, 0, noise(9000)), (2, 0, noise(9000, 2))")
    for _ in range(3):
        late = recording.cut()
    recording.psql("BEGIN; INSERT INTO t VALUES (3); UPDATE t SET n = 1; COMMIT")
    events = recording.decode("--start", late).json_lines()
    audit.assert_matches(events, recording.expected[2:])


def test_a_value_outlives_a_delete_that_is_rolled_back(record):
    recording = record(TABLE)
    recording.psql("""
        INSERT INTO t VALUES (1, 0, noise(9000));
        BEGIN; DELETE FROM t; ROLLBACK;
        BEGIN; SAVEPOINT s; UPDATE t SET body = noise(9000, 1); ROLLBACK TO s; UPDATE t SET n = 1; COMMIT;
        BEGIN; TRUNCATE t; ROLLBACK;
        UPDATE t SET n = 2;
    """)
    recording.check()


@pytest.mark.parametrize(
    "rewrite",
    [
        "VACUUM FULL t",
        "CLUSTER t USING t_pkey",
        "ALTER TABLE t SET TABLESPACE elsewhere",
        "ALTER TABLE t ALTER n TYPE bigint",
    ],
)
def test_a_rewrite_logs_old_values_anew(record, module_cluster, rewrite):
    if not module_cluster.run("SELECT 1 FROM pg_tablespace WHERE spcname = 'elsewhere'"):
        module_cluster.run(
            f"CREATE TABLESPACE elsewhere LOCATION '{server_folder(module_cluster.home / 'ts')}'"
        )
    recording = record(OLD_ROWS)
    recording.psql(f"{rewrite}; CHECKPOINT; UPDATE t SET n = 1")
    late = recording.cut()
    recording.psql("UPDATE t SET n = 2")
    recording.check()
    for catalog in (recording.before, recording.after):
        events = recording.decode("--start", late, catalog=catalog).json_lines()
        audit.assert_matches(events, recording.expected[5:])


def test_a_value_is_fetched_from_before_the_range_for_a_table_that_was_made_there(record):
    recording = record()
    recording.psql(OLD_ROWS + "ALTER TABLE t RENAME TO u; CALL audit.watch()")
    recording.cut()
    late = recording.cut()
    recording.psql("UPDATE u SET n = 1")
    recording.check("--start", late)


def test_a_value_id_is_used_again_and_in_two_tables(walsift, cluster):
    """The counter is set back, as it is when it wraps around."""
    recording = Recording(walsift, cluster, TABLE + "CREATE TABLE u (LIKE t)")
    toast = "SELECT reltoastrelid::regclass FROM pg_class WHERE relname = '{}'"
    ids = set()
    for seed, table in enumerate(["t", "u", "t"]):
        recording.psql(f"DELETE FROM {table}; VACUUM {table}")
        set_next_oid(cluster, 50000)
        recording.psql(f"INSERT INTO {table} VALUES (1, 0, noise(5000, {seed}))")
        ids.add(cluster.value(f"SELECT DISTINCT chunk_id FROM {cluster.value(toast.format(table))}"))
        recording.psql("UPDATE t SET n = n + 1; UPDATE u SET n = n + 1")
    assert len(ids) == 1
    recording.check()
