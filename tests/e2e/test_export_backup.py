"""Initial loads: at the start, for a table that is added later, and to get past what the WAL lacks."""

import pytest

from exports import Export
from harness.cluster import lsn_value

TABLES = """
CREATE TABLE docs (id int PRIMARY KEY, hits int, body text);
ALTER TABLE docs ALTER body SET STORAGE external;
CREATE TABLE log (line text);
CREATE TABLE later (id int PRIMARY KEY, day date);
INSERT INTO docs SELECT i, 0, repeat(md5(i::text), i % 4 * 40) FROM generate_series(1, 40) i;
INSERT INTO log SELECT 'line ' || i % 5 FROM generate_series(1, 500) i;
INSERT INTO later SELECT i, '2020-01-01' FROM generate_series(1, 50) i;
"""


def change_rows(cluster, number):
    cluster.run(
        f"UPDATE docs SET hits = hits + 1 WHERE id % 3 = {number % 3}",
        f"DELETE FROM log WHERE line = 'line {number}'; INSERT INTO log VALUES ('round {number}')",
        f"DELETE FROM later WHERE id = {number}; UPDATE later SET id = -id WHERE id = 20 + {number}",
    )
    cluster.flush()


@pytest.fixture
def export_from(cluster, walsift, tmp_path):
    cluster.run(TABLES)
    cluster.flush()
    for segment in cluster.segments():
        segment.unlink()

    def make(backup, *tables):
        entries = [word for table in tables for word in ("--table", table)]
        return Export(
            walsift, tmp_path, "parquet", cluster.archive, "--base-backup", backup, "--initial-load", *entries
        )

    return make


@pytest.mark.few_majors
def test_an_initial_load_joins_the_wal_and_tables_can_be_added(cluster, export_from, duckdb):
    backup = cluster.base_backup()
    after_backup = lsn_value(cluster.lsn())
    change_rows(cluster, 1)
    export = export_from(backup, "docs")
    export.run()
    export.assert_equals(duckdb, cluster, "docs")
    loaded = [
        row
        for row in export.changes(duckdb, "docs", "_op, _xid, _seq = _tid, _lsn::int8")
        if row[0] == "reload"
    ]
    assert (
        len(loaded) == 40
        and len(set(loaded)) == 1
        and loaded[0][1:3] == (0, "true")
        and loaded[0][3] < after_backup
    )

    change_rows(cluster, 2)
    export = export_from(backup, "docs", "log")  # from a backup that is older than the export's position
    export.run()
    export.assert_equals(duckdb, cluster, "docs", "log")

    change_rows(cluster, 3)
    newer = cluster.base_backup(name="newer")
    change_rows(cluster, 4)
    export = export_from(newer, "docs", "log", "later WHERE (id < 30)")
    export.run()
    export.assert_equals(duckdb, cluster, "docs", "log", later="SELECT * FROM later WHERE id < 30")
    assert [step["kind"] for step in export.steps("docs")] == ["create"]
    files = export.files()
    export.run()
    assert export.files() == files


@pytest.mark.few_majors
def test_a_reload_across_a_rename_takes_either_name(cluster, export_from, duckdb):
    backup = cluster.base_backup()
    export = export_from(backup)
    cluster.run(
        "ALTER TABLE later RENAME TO interim",
        "ALTER TABLE interim RENAME TO last",
        "DELETE FROM last WHERE id = 1",
    )
    cluster.flush()
    export.run()
    for creates, name, column in (2, "later", "docs.hits"), (3, "last", "last.day"):
        export.run("--reload", name, "--as-string", column)
        export.assert_equals(duckdb, cluster, "last")
        assert [step["kind"] for step in export.steps("later")].count("create") == creates


@pytest.mark.few_majors
@pytest.mark.parametrize(
    ("condition", "trouble"),
    [
        ("a = 1", "ALTER TABLE t DROP a, ADD a int DEFAULT 1"),
        ("m = 'x'", "ALTER TYPE mark RENAME VALUE 'x' TO 'z'; ALTER TYPE mark RENAME VALUE 'y' TO 'x'"),
    ],
    ids=["added again", "relabelled"],
)
def test_a_filter_whose_column_changes_meaning_has_the_table_loaded_again(
    cluster, export_from, duckdb, condition, trouble
):
    cluster.run(
        "CREATE TYPE mark AS ENUM ('x', 'y')",
        "CREATE TABLE t (id int PRIMARY KEY, a int, b int, m mark)",
        "INSERT INTO t VALUES (1, 1, 2, 'x'), (2, 2, 1, 'y')",
    )
    export = export_from(cluster.base_backup(), f"t WHERE ({condition})")
    cluster.run(trouble)
    cluster.flush()
    export.run()
    export.assert_equals(duckdb, cluster, t=f"SELECT * FROM t WHERE {condition}")
    export.run("--reload", "t")
    files = export.files()
    export.run("--reload", "t")
    assert export.files() == files
    export.assert_equals(duckdb, cluster, t=f"SELECT * FROM t WHERE {condition}")


@pytest.mark.few_majors
def test_a_corrected_entry_is_not_held_against_what_its_reload_covers(cluster, export_from, duckdb):
    cluster.run(
        "CREATE TABLE p (id int PRIMARY KEY, a int) PARTITION BY HASH (id)",
        "CREATE TABLE p0 PARTITION OF p FOR VALUES WITH (MODULUS 1, REMAINDER 0)",
        "INSERT INTO p VALUES (1, 1), (2, 2)",
    )
    export = export_from(cluster.base_backup(), "p WHERE (a = 1)")
    export.run()
    cluster.run("VACUUM FULL p0", "ALTER TABLE p RENAME a TO b", "INSERT INTO p VALUES (3, 1)")
    export = export_from(cluster.base_backup(name="newer"), "p WHERE (b = 1)")
    export.run("--reload", "p")
    export.assert_equals(duckdb, cluster, p="SELECT * FROM p WHERE b = 1")


@pytest.mark.parametrize(
    ("trouble", "message", "options"),
    [
        (
            [
                "ALTER TABLE later SET UNLOGGED",
                "DELETE FROM later WHERE id = 9",
                "ALTER TABLE later SET LOGGED",
            ],
            "public.later is set aside",
            [],
        ),
        (
            [
                "ALTER TABLE later DROP CONSTRAINT later_pkey",
                "DELETE FROM later WHERE id != 2",
                "ALTER TABLE later ADD PRIMARY KEY (day)",
                "INSERT INTO later VALUES (0, 'infinity')",
            ],
            "--as-string",
            ["--as-string", "later.day"],
        ),
    ],
    ids=["unlogged", "key"],
)
def test_reloading_from_a_newer_backup_ends_a_tables_trouble(
    cluster, export_from, duckdb, trouble, message, options
):
    export = export_from(cluster.base_backup())
    change_rows(cluster, 1)
    export.run()
    cluster.run(*trouble)
    change_rows(cluster, 2)
    assert message in export.run().stderr

    export = export_from(cluster.base_backup(name="newer"))
    change_rows(cluster, 3)
    export.run("--reload", "later", *options)
    export.assert_equals(duckdb, cluster, "docs", "log", "later")
    files = export.files()
    export.run("--reload", "later", *options)
    assert export.files() == files


def test_a_reload_brings_no_rows_from_after_the_end(cluster, export_from, duckdb):
    export_from(cluster.base_backup(), "later").run()
    cluster.run("DELETE FROM later WHERE id = 1")
    ends = [["--end", cluster.lsn()], ["--until", cluster.value("SELECT clock_timestamp()")]]
    cluster.run("UPDATE later SET day = NULL")
    export = export_from(cluster.base_backup(name="newer"), "later")
    cluster.flush()
    for end in ends:
        assert "after the end of the range" in export.run("--reload", "later", *end, status=2).stderr
    export.run("--reload", "later")
    export.assert_equals(duckdb, cluster, later="SELECT * FROM later")
