"""The large values in an export's folder: all that a later run needs, and no byte that was not chosen."""

import pytest

from exports import Export, stored_words
from harness.cluster import server_folder

TABLES = """
CREATE FUNCTION large(word text, id int) RETURNS text LANGUAGE sql
  AS $$ SELECT repeat(format('<%s %s>', word, id), 600) $$;
CREATE TABLE docs (id int PRIMARY KEY, shown bool, body text, notes text);
CREATE TABLE other (id int PRIMARY KEY, body text);
ALTER TABLE docs ALTER body SET STORAGE external, ALTER notes SET STORAGE external;
ALTER TABLE other ALTER body SET STORAGE external;
"""
CHOSEN = "docs (id, shown, body) WHERE (shown)"
CHOSEN_ROWS = "SELECT id, shown, body FROM docs WHERE shown"
# With so many rows after it, the position is saved at this very commit.
MOVE = """ALTER TABLE docs SET TABLESPACE elsewhere;
    INSERT INTO docs SELECT -generate_series(1, 5000), false; DELETE FROM docs WHERE id < 0"""


def add_rows(cluster, first):
    cluster.run(
        f"INSERT INTO docs VALUES ({first}, true, large('kept', {first}), large('secret', {first})),"
        f" ({first + 1}, false, large('hidden', {first + 1}), large('secret', {first + 1}))",
        f"INSERT INTO other VALUES ({first}, large('other', {first}))",
    )


def leave_only_new_wal(cluster, export):
    """Moves the export on until it needs none of the WAL so far, and removes that."""
    for _ in range(4):
        cluster.checkpoint()
        cluster.flush()
    export.run()
    export.prune(cluster)


@pytest.fixture
def docs(new_cluster, walsift, tmp_path):
    cluster = new_cluster(wal_log_hints="on")
    cluster.run(TABLES)
    add_rows(cluster, 10)
    backup = cluster.base_backup()
    add_rows(cluster, 20)
    cluster.flush()

    def export(*options, source=("--base-backup", backup, "--initial-load")):
        return Export(walsift, tmp_path / "out", "parquet", cluster.archive, *source, *options)

    export.backup = backup
    return cluster, export


def without_backup(walsift, cluster):
    return "--catalog", walsift.snapshot(cluster)


@pytest.mark.parametrize(
    "move", ["VACUUM FULL docs", MOVE, "CHECKPOINT"], ids=["rewrite", "tablespace", "none"]
)
def test_only_chosen_values_are_stored_and_a_hidden_row_can_still_come_in(docs, walsift, duckdb, move):
    cluster, make = docs
    cluster.run(f"CREATE TABLESPACE elsewhere LOCATION '{server_folder(cluster.home / 'ts')}'")
    export = make("--table", CHOSEN)
    export.run()
    cluster.run(move, "VACUUM FULL other", "CREATE TABLE made AS SELECT id, large('other', 1) FROM other")
    add_rows(cluster, 30)
    cluster.flush()
    export.run("--interval", "0.001")
    leave_only_new_wal(cluster, export)
    assert stored_words(export.folder) == {"kept 10", "kept 20", "kept 30"}

    cluster.run("UPDATE docs SET shown = id <> 10")
    cluster.flush()
    export = make("--table", CHOSEN, source=without_backup(walsift, cluster))
    export.run()
    export.assert_equals(duckdb, cluster, docs=CHOSEN_ROWS)
    assert stored_words(export.folder) == {"hidden 11", "kept 20", "hidden 21", "kept 30", "hidden 31"}


def test_without_their_key_hidden_values_come_from_the_backup_and_the_wal(docs, walsift, duckdb, tmp_path):
    cluster, make = docs
    export = make("--table", CHOSEN)
    walsift(*export.arguments, env={"XDG_STATE_HOME": str(tmp_path / "lost")})
    [key] = (tmp_path / "lost/walsift").iterdir()
    assert key.stat().st_mode & 0o077 == 0
    for _ in range(4):
        cluster.checkpoint()
    cluster.flush()
    export.run()
    cluster.run("UPDATE docs SET shown = true")
    cluster.flush()
    export.run()
    export.assert_equals(duckdb, cluster, docs=CHOSEN_ROWS)


@pytest.mark.parametrize("entry", ["docs", CHOSEN])
def test_values_from_before_the_start_need_no_backup_later(docs, walsift, duckdb, entry):
    cluster, make = docs
    start = cluster.checkpoint()
    cluster.flush()
    export = make("--table", entry, "--start", start, source=("--base-backup", make.backup))
    leave_only_new_wal(cluster, export)
    cluster.run("UPDATE docs SET shown = true")
    cluster.flush()
    export = make("--table", entry, "--start", start, source=without_backup(walsift, cluster))
    export.run()
    export.assert_equals(duckdb, cluster, docs="TABLE docs" if entry == "docs" else CHOSEN_ROWS)


def test_a_deleted_value_leaves_and_no_page_image_brings_it_back(docs):
    cluster, make = docs
    export = make("--table", "other")
    export.run()
    assert stored_words(export.folder) == {"other 10", "other 20"}
    holder = cluster.session()
    holder.run("BEGIN ISOLATION LEVEL REPEATABLE READ; SELECT 1")  # so that the dead chunks stay
    cluster.run("DELETE FROM other WHERE id = 10")
    aborted = "BEGIN; INSERT INTO other VALUES (1, large('aborted', 1)); ROLLBACK"
    for statement in [
        aborted,
        "INSERT INTO other VALUES (2, large('other', 2))",
        "VACUUM FULL other",
        "SELECT",
    ]:
        cluster.run("CHECKPOINT", statement, "VACUUM other")
        cluster.flush()
        export.run()
        assert stored_words(export.folder) == {f"other {id}" for (id,) in cluster.run("SELECT id FROM other")}


@pytest.mark.parametrize("loads", [["--initial-load"], []])
def test_the_values_of_a_dropped_column_leave(docs, walsift, loads):
    cluster, make = docs
    export = make("--table", "docs", source=("--base-backup", make.backup, *loads))
    export.run()
    cluster.run("ALTER TABLE docs DROP notes")
    leave_only_new_wal(cluster, export)
    assert stored_words(export.folder) == {"kept 10", "hidden 11", "kept 20", "hidden 21"}
    cluster.run("UPDATE docs SET id = -id")
    cluster.flush()
    make("--table", "docs", source=without_backup(walsift, cluster)).run()


@pytest.mark.parametrize("newer", [False, True])
def test_a_reload_replaces_the_values_of_its_table_alone(docs, walsift, duckdb, newer):
    cluster, make = docs
    make("--table", "docs", "--table", "other").run()
    cluster.run("UPDATE other SET id = -id", "VACUUM FULL other", "DELETE FROM other WHERE id = -10")
    backup = cluster.base_backup(name="newer") if newer else make.backup
    cluster.flush()
    tables = "--table", CHOSEN, "--table", "other"
    export = make(*tables, "--reload", "docs", source=("--base-backup", backup, "--initial-load"))
    leave_only_new_wal(cluster, export)
    assert stored_words(export.folder) == {"kept 10", "kept 20", "other 20"}
    cluster.run("UPDATE docs SET shown = true", "UPDATE other SET id = -id")
    cluster.flush()
    export = make(*tables, source=without_backup(walsift, cluster))
    export.run()
    export.assert_equals(duckdb, cluster, "other", docs=CHOSEN_ROWS)


def test_a_reload_takes_the_values_that_the_folder_has_from_the_backup_again(docs, duckdb):
    cluster, make = docs
    leave_only_new_wal(cluster, make("--table", CHOSEN))
    newer = cluster.base_backup(name="newer")
    cluster.flush()
    export = make("--table", CHOSEN, "--reload", "docs", source=("--base-backup", newer, "--initial-load"))
    export.run()
    export.assert_equals(duckdb, cluster, docs=CHOSEN_ROWS)


def test_a_table_that_swaps_files_with_a_copy_keeps_its_values(docs, walsift, duckdb):
    cluster, make = docs
    export = make("--table", "other")
    export.run()
    cluster.run(
        "CREATE TABLE copy (LIKE other INCLUDING STORAGE); INSERT INTO copy TABLE other",
        """UPDATE pg_class a SET relfilenode = b.relfilenode, reltoastrelid = b.reltoastrelid FROM pg_class b
           WHERE (a.relname, b.relname) IN (('other', 'copy'), ('copy', 'other'))""",
        "REINDEX TABLE other",
    )
    leave_only_new_wal(cluster, export)
    cluster.run("UPDATE other SET id = -id")
    cluster.flush()
    export = make("--table", "other", source=without_backup(walsift, cluster))
    export.run()
    export.assert_equals(duckdb, cluster, "other")


def test_the_values_of_a_transaction_that_a_promotion_cut_off_leave(docs):
    cluster, make = docs
    standby = cluster.standby(streaming=False)
    standby.catch_up(cluster)
    standby.stop()
    with cluster.session() as doomed:
        doomed.run("BEGIN", "INSERT INTO other VALUES (1, large('cut', 1))")
        cluster.flush()
        export = make("--table", "other")
        export.run()
    assert stored_words(export.folder) == {"other 10", "other 20", "cut 1"}
    standby.configure(restore_command="false")
    standby.start()
    standby.promote()
    standby.flush()
    export.run()
    assert stored_words(export.folder) == {"other 10", "other 20"}


def test_a_damaged_value_is_refused_and_comes_from_the_backup_once_the_store_is_gone(docs, duckdb):
    cluster, make = docs
    export = make("--table", "other")
    export.run()
    [log] = export.folder.glob(".walsift/toast.*")
    log.write_bytes(log.read_bytes().replace(b"<other 10>", b"<other 99>", 1))
    cluster.run("UPDATE other SET id = -id")
    cluster.flush()
    message = export.run(status=1).stderr
    assert str(log) in message and "wrong checksum" in message
    for path in export.folder.glob(".walsift/toast*"):
        path.unlink()
    export.run()
    export.assert_equals(duckdb, cluster, "other")
