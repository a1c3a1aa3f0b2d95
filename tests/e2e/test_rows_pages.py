"""Old and new rows come from page images and the records in between."""

import re
import shutil

import pytest

from harness import audit
from harness.cluster import lsn_value
from harness.recording import Recording
from harness.waiting import wait_until

pytestmark = pytest.mark.every_major

UNREAD_TABLE = """
CREATE TABLE t (id int PRIMARY KEY, head text, n int, tail text) WITH (fillfactor = 70);
INSERT INTO t SELECT id, noise(40, id), 0, noise(40, -id) FROM generate_series(1, 400) id;
"""
TABLE = UNREAD_TABLE + "SELECT count(*) FROM t;"  # with checksums, setting hint bits would log the pages


def assert_logged(recording, *patterns, table="t"):
    """Each pattern matches a record of that table."""
    file = recording.psql(f"SELECT pg_relation_filenode('{table}')")
    lines = "\n".join(line for line in recording.records.splitlines() if f"/{file} " in line)
    for pattern in patterns:
        assert re.search(pattern, lines), f"the workload wrote no {pattern}"


def test_a_page_image_stands_in_for_the_rows_of_its_record(record):
    recording = record(TABLE)
    recording.psql("""
        INSERT INTO t VALUES (401, 'new', 0, NULL);
        UPDATE t SET head = 'other', tail = 'ends' WHERE id = 1;
        DELETE FROM t WHERE id = 100;
        CHECKPOINT;
        COPY t (id) FROM stdin;\n402\n403\n\\.
    """)
    recording.check()
    assert_logged(recording, "desc: INSERT.*FPW", "UPDATE.*FPW", "DELETE.*FPW", "MULTI_INSERT.*FPW")


def test_an_update_that_logs_only_its_middle_with_and_without_an_image(record):
    recording = record(TABLE)
    recording.cluster.run("BEGIN", "UPDATE t SET n = 5 WHERE id = 1")
    recording.psql("CHECKPOINT")
    # This session has yet to learn of the checkpoint, so it plans for a record without an image.
    recording.cluster.run("UPDATE t SET n = 1 WHERE id = 1", "COMMIT")
    recording.psql("""
        UPDATE t SET n = 2 WHERE id = 1;
        UPDATE t SET n = NULL WHERE id = 1;  -- now the row has a null bitmap
        UPDATE t SET head = NULL WHERE id = 1;
        UPDATE t SET n = 3 WHERE id = 1;
    """)
    recording.check()
    assert_logged(recording, "UPDATE.*flags:? 0x60.*FPW", r"UPDATE.*flags:? 0x60.*blk \d+\n")


def test_an_update_whose_row_header_changes_size(record):
    columns = ", ".join(f"c{i} int DEFAULT {i}" for i in range(70))
    recording = record(f"CREATE TABLE t ({columns})")
    recording.psql("INSERT INTO t DEFAULT VALUES; UPDATE t SET c35 = NULL; UPDATE t SET c35 = 0")
    recording.check()


@pytest.mark.parametrize(
    ("statement", "carrier"),
    [
        ("SELECT FROM t FOR UPDATE", "desc: LOCK .*FPW"),
        ("VACUUM FREEZE t", "desc: (FREEZE_PAGE|PRUNE_VACUUM_SCAN).*FPW"),
    ],
)
def test_a_record_that_changes_no_row_carries_the_pages_only_image(record, statement, carrier):
    recording = record(TABLE)
    recording.psql(f"{statement}; UPDATE t SET n = 1 WHERE id % 50 = 0; DELETE FROM t WHERE id % 50 = 1")
    recording.check()
    assert_logged(recording, carrier, r"DELETE.*blk \d+(\n|,)")


@pytest.mark.majors(12, 18)
def test_setting_hint_bits_logs_the_pages_only_image(walsift, new_cluster):
    recording = Recording(walsift, new_cluster(wal_log_hints="on"), UNREAD_TABLE)
    recording.psql("SELECT count(*) FROM t; SELECT FROM t WHERE id = 5; DELETE FROM t WHERE id % 9 = 0")
    recording.check()
    assert_logged(recording, "FPI_FOR_HINT")


def test_changes_to_all_visible_pages_whose_records_may_name_the_visibility_map(record):
    recording = record(TABLE + "VACUUM FREEZE t")
    recording.psql("""
        INSERT INTO t VALUES (401);
        DELETE FROM t WHERE id = 1;
        UPDATE t SET n = 1 WHERE id = 70;
        VACUUM t;
        UPDATE t SET head = noise(1900) WHERE id BETWEEN 150 AND 155;
        DELETE FROM t WHERE id = 2;
    """)
    recording.check()
    assert_logged(recording, "DELETE.*flags:? 0x01")


def test_an_update_onto_another_page_that_is_new_imaged_or_known(record):
    recording = record(TABLE)
    recording.psql("UPDATE t SET head = noise(900, id) WHERE id <= 40; UPDATE t SET n = 1 WHERE id <= 40")
    recording.cut()
    recording.psql("UPDATE t SET head = noise(900, id) WHERE id BETWEEN 100 AND 120")
    recording.check()
    assert_logged(recording, r"UPDATE\+INIT", "UPDATE .*#0[^#]* FPW, blkref #1", r"UPDATE .*#0[^#F]*#1")


def test_a_page_that_is_started_anew_has_no_image(record):
    recording = record("CREATE TABLE t (id int, body text)")
    for round_ in range(2):
        recording.psql(f"""
            INSERT INTO t SELECT id, noise(100, id + {round_}) FROM generate_series(1, 200) id;
            UPDATE t SET id = -id WHERE id % 20 = 0;
            DELETE FROM t;
            VACUUM t;
        """)
    recording.check()
    assert len(re.findall(r"INSERT\+INIT.* blk 1\n", recording.records)) >= 2


def test_line_pointers_are_used_again_after_pruning(record):
    recording = record(TABLE)
    recording.psql(
        "UPDATE t SET n = n + 1 WHERE id = 7;" * 300
        + """DELETE FROM t WHERE id % 2 = 0;
             VACUUM t;
             INSERT INTO t SELECT id, 'again' FROM generate_series(2, 400, 2) id;
             UPDATE t SET n = -1"""
    )
    recording.check()
    assert_logged(recording, "desc: (CLEAN|PRUNE)")


def test_a_catalog_row_that_was_overwritten_in_place_is_updated_later(record):
    recording = record(TABLE)
    recording.psql("""
        ALTER TABLE t RENAME TO u;
        CREATE INDEX ON u (n);
        VACUUM ANALYZE u;
        ALTER TABLE u RENAME TO t;
        TRUNCATE t;
        INSERT INTO t VALUES (1);
    """)
    recording.check()
    assert "INPLACE" in recording.records


def test_copy_with_and_without_freeze_counts_only_if_it_commits(record):
    rows = "".join(f"{i}\tcopied\n" for i in range(1000, 1300)) + "\\.\n"
    recording = record(TABLE)
    recording.psql(f"""
        COPY t (id, head) FROM stdin;\n{rows}
        BEGIN; TRUNCATE t; COPY t (id, tail) FROM stdin FREEZE;\n{rows} ROLLBACK;
        CREATE TABLE frozen (id int, body text);
        CALL audit.watch();
        BEGIN; TRUNCATE frozen; COPY frozen FROM stdin FREEZE;\n{rows} COMMIT;
        DELETE FROM frozen WHERE id % 100 = 0;
    """)
    recording.check()
    assert_logged(recording, "MULTI_INSERT", table="frozen")


@pytest.mark.majors(12, 16, 18)
def test_pages_logged_between_a_redo_point_and_its_checkpoint_record_are_kept(walsift, new_cluster):
    cluster = new_cluster(checkpoint_completion_target=0.9, log_checkpoints="on")
    recording = Recording(walsift, cluster, TABLE)
    # Each dirty page gives the checkpoint a tenth of a second.
    cluster.run("UPDATE t SET n = 1", "SELECT lo_from_bytea(0, noise(1500000)::bytea)")
    started = cluster.log.read_text().count("checkpoint starting")
    backup = cluster.session()  # it asks for a slow checkpoint
    backup.send(f"SELECT pg_{'backup_start' if cluster.major >= 15 else 'start_backup'}('slow')")
    wait_until(lambda: cluster.log.read_text().count("checkpoint starting") > started, "the checkpoint")
    cluster.run("UPDATE t SET n = 2")
    inside = cluster.lsn()
    cluster.run("CHECKPOINT")
    backup.finish()  # the redo point that it returns may be that of either checkpoint
    cluster.run("UPDATE t SET n = 3")
    recording.check()
    checkpoints = re.findall(r"lsn: (\S+), .*CHECKPOINT_ONLINE redo (\S+);", recording.records)
    [redo] = [start for end, start in checkpoints if lsn_value(start) < lsn_value(inside) <= lsn_value(end)]

    expected = [change for change in recording.expected if change.after["n"] != "1"]
    audit.assert_matches(recording.decode("--start", redo).json_lines(), expected)


def check_under(walsift, cluster):
    recording = Recording(walsift, cluster, TABLE + "ALTER TABLE t REPLICA IDENTITY FULL")
    recording.psql("""
        INSERT INTO t VALUES (401, noise(5000), 0, 'x');
        UPDATE t SET n = 1 WHERE id % 40 = 1;
        CHECKPOINT;
        BEGIN; SAVEPOINT s; COPY t (id) FROM stdin;\n402\n403\n\\.
        DELETE FROM t WHERE id % 50 = 1; ALTER TABLE t ADD extra int DEFAULT 7; COMMIT;
        INSERT INTO t VALUES (2), (404) ON CONFLICT (id) DO UPDATE SET n = 5;
        TRUNCATE t;
    """)
    recording.check()
    return recording.records


@pytest.mark.majors(12, 14, 18)
def test_wal_level_logical_logs_both_an_image_and_the_row(walsift, new_cluster):
    assert "desc: TRUNCATE" in check_under(walsift, new_cluster(wal_level="logical"))


@pytest.mark.majors(14, 18)
def test_images_compressed_with_pglz(walsift, new_cluster):
    check_under(walsift, new_cluster(wal_compression="on"))


@pytest.mark.majors(15)  # Debian's build has both
@pytest.mark.parametrize("method", ["lz4", "zstd"])
def test_images_compressed_with_other_methods(walsift, new_cluster, method):
    check_under(walsift, new_cluster(wal_compression=method))


@pytest.mark.majors(13, 18)
@pytest.mark.parametrize("segment_mb", [2, 16])
def test_switches_between_segments_of_any_size(walsift, new_cluster, segment_mb):
    recording = Recording(walsift, new_cluster(segment_mb=segment_mb), TABLE)
    recording.psql("BEGIN; UPDATE t SET n = 1; SELECT pg_switch_wal(); UPDATE t SET n = 2; COMMIT")
    recording.check()


@pytest.mark.majors(12, 13, 18)
def test_a_record_that_a_crash_cut_short_is_dropped(walsift, cluster):
    recording = Recording(walsift, cluster, TABLE)
    cluster.run("UPDATE t SET n = 1")
    cluster.flush()
    cluster.run("DELETE FROM t WHERE id = 1")
    cluster.configure(archive_command="false")
    cluster.restart()
    cluster.run("SELECT pg_logical_emit_message(true, 'long', repeat('x', 1200000))")
    last = cluster.value(f"SELECT pg_walfile_name('{cluster.lsn()}')")
    cluster.stop("immediate")
    shutil.move(cluster.data / "pg_wal" / last, cluster.home)
    cluster.configure(archive_command=f'cp %p "{cluster.archive}/%f"')
    cluster.start()
    cluster.run("UPDATE t SET n = 2")
    recording.check()
    assert cluster.major == 12 or "OVERWRITE_CONTRECORD" in recording.records  # early 12s write over it


def test_a_start_before_the_first_checkpoint_gives_what_can_be_known(record):
    recording = record(TABLE)
    recording.psql("UPDATE t SET n = 1 WHERE id = 1")
    recording.cluster.flush()
    start = recording.cluster.lsn()
    recording.psql(
        "DELETE FROM t WHERE id = 2; DELETE FROM t WHERE id = 300; CHECKPOINT; DELETE FROM t WHERE id = 3"
    )
    outcome = recording.decode(
        "--start", start, archive=recording.archive(start), catalog=recording.after, status=3
    )
    audit.assert_matches(outcome.json_lines(), recording.expected[1:], allow_unknown=True)
    assert ["unknown" in event for event in audit.row_events(outcome.json_lines())] == [True, False, False]
