"""Taking a snapshot over SQL, and what it proves about WAL that is not next to it."""

import json

import pytest

from exports import Export, source_rows
from harness import audit
from harness.cluster import lsn_text, lsn_value
from harness.recording import Recording, outline
from harness.waiting import wait_until

pytestmark = pytest.mark.few_majors

TABLES = """
CREATE TABLE t (id int PRIMARY KEY, n int);
INSERT INTO t SELECT id, 0 FROM generate_series(1, 20) id;
CREATE TABLE steady (id int);
"""


def of_table(recording, table):
    return [change for change in recording.expected if change.table == table]


@pytest.mark.every_major
def test_a_plain_login_role_with_odd_settings_is_enough(walsift, record, tmp_path):
    recording = record(f"""{TABLES}
        ALTER TABLE t ADD at timestamptz DEFAULT '2020-03-04 05:06Z', ADD x float8 DEFAULT 0.1234567890123456
    """)
    recording.psql("""
        CREATE ROLE visitor LOGIN;
        ALTER ROLE visitor SET DateStyle = German; ALTER ROLE visitor SET TimeZone = 'Asia/Tokyo';
        ALTER ROLE visitor SET extra_float_digits = -3;
        ALTER ROLE visitor SET search_path = public, pg_catalog;
        CREATE TABLE public.pg_enum ();
        DELETE FROM t WHERE id = 1;
    """)
    walsift("snapshot", "--dsn", recording.cluster.dsn_for(user="visitor"), "-o", tmp_path / "catalog.json")
    audit.assert_matches(recording.decode(catalog=tmp_path / "catalog.json").json_lines(), recording.expected)


def test_a_snapshot_in_the_middle_of_open_ddl(record):
    recording = record(TABLES)
    session = recording.cluster.session()
    recording.psql("DELETE FROM t WHERE id = 1; ALTER TABLE t ADD early int DEFAULT 1")
    session.run("BEGIN; SAVEPOINT s; ALTER TABLE t RENAME n TO m; DELETE FROM t WHERE id = 2")
    recording.cut()
    recording.psql("ALTER TABLE steady ADD added int; INSERT INTO steady VALUES (1, 2)")
    between = recording.snapshot()
    session.run("ALTER TABLE t DROP early; COMMIT")
    late = recording.cut()
    recording.psql("DELETE FROM t WHERE id = 3")
    audit.assert_matches(recording.decode(catalog=between).json_lines(), recording.expected)
    audit.assert_matches(
        recording.decode("--start", late, catalog=between).json_lines(), recording.expected[3:]
    )


def test_a_commit_that_is_in_the_wal_but_not_yet_visible(walsift, new_cluster):
    cluster = new_cluster(synchronous_standby_names="absent", synchronous_commit="local")
    recording = Recording(walsift, cluster, TABLES)
    cluster.run("DELETE FROM t WHERE id = 1")
    session = cluster.session()
    session.send("SET synchronous_commit = on; ALTER TABLE t RENAME n TO m")
    waits = f"SELECT 1 FROM pg_stat_activity WHERE pid = {session.pid} AND wait_event = 'SyncRep'"
    wait_until(lambda: cluster.run(waits), "the commit")
    between, late = recording.snapshot(), cluster.lsn()
    cluster.run(f"SELECT pg_cancel_backend({session.pid})")
    session.finish()
    cluster.run("DELETE FROM t WHERE id = 2")
    audit.assert_matches(recording.decode(catalog=between).json_lines(), recording.expected)
    audit.assert_matches(
        recording.decode("--start", late, catalog=between).json_lines(), recording.expected[1:]
    )


def test_snapshots_race_with_ddl_and_moves_of_the_catalogs(record):
    recording = record(TABLES)
    session = recording.cluster.session()
    session.send("""DO $$ BEGIN FOR i IN 1..20 LOOP
                      EXECUTE format('ALTER TABLE t ADD c%s int DEFAULT %1$s', i);
                      DELETE FROM t WHERE id = i; COMMIT;
                      CLUSTER pg_class USING pg_class_oid_index; COMMIT;
                    END LOOP; END $$""")
    snapshots = [recording.snapshot() for _ in range(4)]
    session.finish()
    for snapshot in snapshots:
        audit.assert_matches(recording.decode(catalog=snapshot).json_lines(), recording.expected)


def test_a_snapshot_of_a_standby(walsift, cluster):
    recording = Recording(walsift, cluster, TABLES)
    standby = cluster.standby()
    recording.psql(
        "DELETE FROM t WHERE id = 1; ALTER TABLE t ADD added int DEFAULT 1; DELETE FROM t WHERE id = 2"
    )
    standby.catch_up(cluster)
    between = recording.snapshot(standby)
    recording.psql("ALTER TABLE t DROP n; DELETE FROM t WHERE id = 3")
    audit.assert_matches(recording.decode(catalog=between).json_lines(), recording.expected)


class TestWalIsMissingBeforeTheSnapshot:
    @pytest.fixture
    def recording(self, record):
        recording = record(TABLES + "CREATE TABLE doomed (id int)")
        recording.psql("""
            CREATE TYPE mood AS ENUM (); ALTER TABLE steady ADD added int DEFAULT 1;
            INSERT INTO steady VALUES (1); DELETE FROM t WHERE id = 1; INSERT INTO doomed VALUES (1);
        """)
        recording.last = recording.cluster.lsn()
        recording.cut()
        recording.missing = recording.cluster.value("SELECT pg_walfile_name(pg_current_wal_insert_lsn())")
        return recording

    def decode(self, recording, *options, status):
        archive = recording.archive(last=recording.last)
        return recording.decode(*options, archive=archive, catalog=recording.after, status=status)

    def test_tables_that_did_not_change_there_are_exact(self, recording):
        recording.psql("CREATE TABLE later (id int); ANALYZE t; CREATE INDEX ON later (id)")
        audit.assert_matches(self.decode(recording, status=0).json_lines(), recording.expected)

    @pytest.mark.parametrize(
        "change",
        ["ALTER TABLE t RENAME n TO m", "ALTER TABLE t RENAME TO u", "VACUUM FULL t", "DROP TABLE t"],
    )
    def test_a_table_that_did_stops_the_run_and_names_the_segment(self, recording, change):
        recording.psql(change)
        for selection in ([], ["--table=t"]):
            outcome = self.decode(recording, *selection, status=1)
            assert recording.missing in outcome.stderr and "--trust-catalog" in outcome.stderr
            assert {event["table"] for event in audit.row_events(outcome.json_lines())} <= {"steady"}
        outcome = self.decode(recording, "--table=steady", status=0)
        audit.assert_matches(outcome.json_lines(), of_table(recording, "steady"))

    @pytest.mark.parametrize(
        "change",
        [
            "ALTER TABLE steady ADD second int",
            "ALTER TABLE steady ADD mood mood",
            "DROP TABLE steady",
        ],
    )
    def test_so_does_a_change_that_builds_on_one_in_the_range(self, recording, change):
        recording.psql(change)
        outcome = self.decode(recording, status=1)
        assert recording.missing in outcome.stderr and not audit.row_events(outcome.json_lines())
        audit.assert_matches(
            self.decode(recording, "--table=t", status=0).json_lines(), of_table(recording, "t")
        )

    def test_trusting_the_catalog_goes_on_and_says_so(self, recording):
        recording.psql("ALTER TABLE t ALTER n SET NOT NULL; DROP TABLE doomed")
        outcome = self.decode(recording, "--trust-catalog", status=3)
        audit.assert_matches(outcome.json_lines(), recording.expected[:2])
        assert "trusted" in outcome.stderr


@pytest.mark.parametrize("change", ["DROP TABLE child", "ALTER TABLE child NO INHERIT t"])
def test_a_last_child_that_leaves_in_missing_wal_stops_the_run(record, change):
    recording = record(TABLES + "CREATE TABLE child () INHERITS (t)")
    recording.psql("INSERT INTO t VALUES (21); INSERT INTO child VALUES (22); INSERT INTO steady VALUES (1)")
    last = recording.cluster.lsn()
    recording.cut()
    recording.psql(change)
    source = {"archive": recording.archive(last=last), "catalog": recording.after}
    assert "--trust-catalog" in recording.decode("--table=t", **source, status=1).stderr
    for entry, table in (("ONLY t", "t"), ("steady", "steady")):
        events = recording.decode("--table", entry, **source).json_lines()
        audit.assert_matches(events, of_table(recording, table))


def test_a_replica_identity_that_changes_in_missing_wal_stops_the_run(record):
    recording = record("""
        CREATE TABLE t (id int PRIMARY KEY, a int NOT NULL UNIQUE, b int NOT NULL UNIQUE);
        ALTER TABLE t REPLICA IDENTITY USING INDEX t_a_key""")
    recording.psql("INSERT INTO t VALUES (1, 2, 3); DELETE FROM t")
    last = recording.cluster.lsn()
    recording.cut()
    recording.psql("ALTER TABLE t REPLICA IDENTITY USING INDEX t_b_key")
    outcome = recording.decode(archive=recording.archive(last=last), catalog=recording.after, status=1)
    assert "the definition that public.t had then is not certain" in outcome.stderr


@pytest.mark.every_major
def test_an_archive_from_initdb_on_needs_no_wal_up_to_the_snapshot(walsift, new_cluster):
    cluster = new_cluster(segment_mb=16)  # initdb keeps only the last of several segments
    recording = Recording(walsift, cluster, "CREATE TABLE t (id int PRIMARY KEY)")
    recording.psql("INSERT INTO t VALUES (1)")
    last = cluster.lsn()
    recording.cut()
    recording.psql("ALTER TABLE t RENAME id TO other")
    source = {"archive": recording.archive("0/0", last), "catalog": recording.after}
    audit.assert_matches(recording.decode("--table=t", **source).json_lines(), recording.expected)


@pytest.mark.every_major
def test_a_table_from_a_template_is_in_doubt_only_if_it_changes_in_missing_wal(walsift, cluster):
    first = cluster.checkpoint()
    cluster.psql("CREATE TABLE t (id int PRIMARY KEY); CREATE TABLE renamed (id int)", "template1")
    cluster.run("CREATE DATABASE shop")
    recording = Recording(walsift, cluster, dbname="shop")
    recording.psql("INSERT INTO t VALUES (1); INSERT INTO renamed VALUES (2)")
    last = cluster.lsn()
    recording.cut()
    recording.psql("ALTER TABLE renamed RENAME id TO other")
    source = {"archive": recording.archive(first, last), "catalog": recording.after}
    events = recording.decode("--table=t", "--start", first, **source).json_lines()
    audit.assert_matches(events, of_table(recording, "t"))
    assert "not certain" in recording.decode("--table=renamed", "--start", first, **source, status=1).stderr


@pytest.mark.parametrize("is_archived", [False, True], ids=["in missing WAL", "in the WAL"])
def test_a_later_database_with_the_same_oid_lends_no_definitions(walsift, cluster, is_archived):
    if cluster.major < 15:
        pytest.skip("CREATE DATABASE takes no oid")
    cluster.run("CREATE DATABASE first")
    cluster.psql("CREATE TABLE t (a int, b int)", "first")
    cluster.run("CREATE DATABASE second TEMPLATE first")
    cluster.psql("ALTER TABLE t RENAME a TO c", "second")
    cluster.run("CREATE DATABASE shop TEMPLATE first OID 40001")
    recording = Recording(walsift, cluster)  # its trigger would change the tables of shop
    cluster.psql("INSERT INTO t VALUES (1, 2)", "shop")
    last = cluster.lsn()
    recording.cut()
    cluster.run("DROP DATABASE shop", "CREATE DATABASE shop TEMPLATE second OID 40001")
    archive = recording.archive(last=None if is_archived else last)
    for name in ("shop", "sho*"):
        source = ["--dsn", cluster.dsn, "--dbname", name]
        outcome = walsift("rows", archive, *source, "--end", last, "--format=json", status=None)
        assert outcome.status in (1, 3) and '"insert"' not in outcome.stdout


@pytest.mark.parametrize("is_archived", [False, True], ids=["in missing WAL", "in the WAL"])
def test_an_earlier_database_of_the_same_name_is_told_of(walsift, cluster, is_archived):
    cluster.run("CREATE DATABASE shop")
    recording = Recording(walsift, cluster, "CREATE TABLE t (id int)", dbname="shop")
    recording.psql("INSERT INTO t VALUES (1)")
    last = cluster.lsn()
    recording.cut()
    cluster.run("DROP DATABASE shop", "CREATE DATABASE shop")
    if is_archived:
        assert 'another database had the name "shop"' in recording.decode(catalog=recording.after).stderr
    else:
        outcome = recording.decode(
            "--end", last, archive=recording.archive(last=last), catalog=recording.after
        )
        assert "another may have had its name" in outcome.stderr


@pytest.mark.parametrize("databases", [["shop"], ["shop", "postgres"]], ids=["one", "several"])
def test_a_grant_on_the_database_that_the_wal_shows_casts_no_doubt(walsift, cluster, databases):
    cluster.run("CREATE DATABASE shop")
    recording = Recording(walsift, cluster, "CREATE TABLE t (id int)", dbname="shop")
    recording.psql("INSERT INTO t VALUES (1)")
    cluster.run("GRANT CREATE ON DATABASE shop TO PUBLIC")
    last = cluster.lsn()
    recording.cut()
    names = [f"--dbname={name}" for name in databases]
    archive = recording.archive(last=last)
    outcome = walsift("rows", archive, "--dsn", cluster.dsn, *names, "--end", last, "--format=json")
    assert outline(event for event in outcome.json_lines() if event.get("table") == "t") == ["insert t"]
    assert "its name" not in outcome.stderr


@pytest.mark.parametrize("command", ["rows", "txns", "top"])
def test_a_segment_that_ends_before_its_snapshot_is_named(walsift, record, command):
    recording = record(TABLES)
    recording.cut()
    recording.psql("INSERT INTO t VALUES (21)")
    cut = lsn_value(recording.cluster.lsn())
    recording.psql("INSERT INTO t VALUES (22)")
    folder = recording.archive()
    segment = max(folder.iterdir())
    whole = segment.read_bytes()

    recording.psql("INSERT INTO t VALUES (23)")

    def is_told(path, data, *options, source=("--catalog", recording.after)):
        segment.unlink(missing_ok=True)  # it is a link into the server's archive
        path.write_bytes(data)
        stderr = walsift(command, folder, *source, *options).stderr
        return f"in {segment.name}, but the snapshot shows that the server wrote on" in stderr

    zeroed = whole[: cut % len(whole)].ljust(len(whole), b"\0")
    assert is_told(segment, zeroed)
    assert is_told(segment, bytes(len(whole)))
    assert is_told(segment, zeroed, source=("--dsn", recording.cluster.dsn))
    assert not is_told(segment, whole, source=("--dsn", recording.cluster.dsn))
    assert not is_told(segment, zeroed, "--end", lsn_text(cut))
    assert not is_told(segment, whole)
    assert not is_told(segment.with_suffix(".partial"), zeroed)


@pytest.mark.parametrize("command", ["rows", "txns", "top"])
def test_a_parents_segment_that_stands_in_is_not_called_unfinished(walsift, cluster, command):
    recording = Recording(walsift, cluster, TABLES)
    standby = cluster.standby()
    recording.psql("INSERT INTO t VALUES (21)")
    wait_until(lambda: standby.value("SELECT max(id) FROM t") == "21", "the row")  # in mid-segment
    standby.promote()
    standby.run("INSERT INTO t VALUES (22)")
    snapshot, fork = recording.snapshot(standby), standby.lsn()
    wait_until((cluster.archive / "00000002.history").exists, "the history")
    folder = recording.archive(last=fork)
    assert not list(folder.glob("00000002" + "?" * 16))
    assert "wrote on" not in walsift(command, folder, "--catalog", snapshot).stderr


def test_an_export_is_right_though_a_key_is_dropped_in_missing_wal(walsift, duckdb, record, tmp_path):
    recording = record("CREATE TABLE t (id int PRIMARY KEY, n int)")
    recording.psql("""INSERT INTO t SELECT id, 0 FROM generate_series(1, 5) id;
                      UPDATE t SET id = 9 WHERE id = 2; UPDATE t SET n = 1 WHERE id < 4""")
    last, earlier = recording.cluster.lsn(), source_rows(recording.cluster, "TABLE t")
    recording.cut()
    recording.psql("""UPDATE t SET n = 2 WHERE id = 1; DELETE FROM t WHERE id = 3;
                      ALTER TABLE t DROP CONSTRAINT t_pkey;
                      INSERT INTO t VALUES (4, 4); UPDATE t SET n = 5 WHERE id = 5""")
    options = ["--catalog", recording.after, "--table=t"]
    first = Export(walsift, tmp_path / "out", "parquet", recording.archive(last=last), *options)
    first.run()
    assert first.current(duckdb, ["t"])["t"] == earlier
    second = Export(walsift, tmp_path / "out", "parquet", recording.archive(), *options)
    second.run()
    second.assert_equals(duckdb, recording.cluster, "t")


def test_the_current_segment_can_come_from_pg_wal(walsift, record):
    recording = record(TABLES)
    recording.psql("DELETE FROM t WHERE id = 1")
    recording.cluster.flush()
    recording.psql("ALTER TABLE t RENAME n TO m; DELETE FROM t WHERE id = 2")
    cluster, options = recording.cluster, ["--catalog", recording.snapshot(), "--start", recording.start]
    assert "pg_switch_wal" in walsift("rows", cluster.archive, *options, status=1).stderr
    audit.assert_matches(
        walsift.rows(cluster.archive, cluster.data / "pg_wal", *options), audit.recorded(cluster)
    )


def test_a_snapshot_from_before_missing_wal_proves_nothing(record):
    recording = record(TABLES)
    first = recording.cluster.value("SELECT pg_walfile_name(pg_current_wal_insert_lsn())")
    recording.psql("INSERT INTO steady VALUES (1)")
    late = recording.cut()
    recording.psql("DELETE FROM t WHERE id = 1")
    outcome = recording.decode(archive=recording.archive(late), status=1)
    assert first in outcome.stderr and not outcome.output
    trusting = recording.decode("--trust-catalog", archive=recording.archive(late), status=3)
    audit.assert_matches(trusting.json_lines(), of_table(recording, "t"))


def test_a_doubt_outlasts_later_changes_to_the_table(record):
    recording = record(TABLES)
    session = recording.cluster.session()
    session.run("BEGIN; ALTER TABLE t RENAME n TO m")
    late = recording.cut()
    between = recording.snapshot()
    session.run("COMMIT", "GRANT SELECT ON t TO PUBLIC", "DELETE FROM t WHERE id = 1")
    outcome = recording.decode(archive=recording.archive(late), catalog=between, status=1)
    assert not audit.row_events(outcome.json_lines())


def test_ddl_that_began_before_the_available_wal(record):
    recording = record(TABLES)
    session = recording.cluster.session()
    session.run("BEGIN; ALTER TABLE t RENAME n TO m")
    late = recording.cut()
    between = recording.snapshot()
    session.run("COMMIT", "INSERT INTO steady VALUES (1)", "DELETE FROM t WHERE id = 1")
    archive = recording.archive(late)
    events = recording.decode(archive=archive, catalog=recording.after, status=3).json_lines()
    assert outline(events)[0] == "gap"
    audit.assert_matches(events, recording.expected)
    outcome = recording.decode(archive=archive, catalog=between, status=1)
    assert "began before the available WAL" in outcome.stderr
    audit.assert_matches(outcome.json_lines(), of_table(recording, "steady"))


@pytest.mark.majors(18)
class TestTheFile:
    @pytest.fixture
    def recording(self, record):
        recording = record(TABLES)
        recording.psql("DELETE FROM t WHERE id = 1")
        return recording

    def test_may_go_to_standard_output_and_be_saved_on_windows(self, walsift, recording, tmp_path):
        text = walsift("snapshot", "--dsn", recording.cluster.dsn, "-o", "-").stdout
        saved = tmp_path / "my catalog.json"
        saved.write_text(json.dumps(json.loads(text), indent=1), encoding="utf-8-sig", newline="\r\n")
        audit.assert_matches(recording.decode(catalog=saved).json_lines(), recording.expected)

    def test_is_refused_by_name_if_it_is_no_snapshot(self, recording, tmp_path):
        whole = recording.before.read_text()
        newer = json.dumps(json.loads(whole) | {"version": 999})
        for number, text in enumerate(["", "[]", "{}", whole[: len(whole) // 2], newer]):
            path = tmp_path / f"{number}.json"
            path.write_text(text)
            outcome = recording.decode(catalog=path, status=1)
            assert path.name in outcome.stderr and not outcome.output

    def test_is_left_as_it_was_if_the_server_refuses(self, walsift, recording):
        saved = recording.before.read_bytes()
        outcome = walsift(
            "snapshot", "--dsn", recording.cluster.dsn_for("absent"), "-o", recording.before, status=1
        )
        assert '"absent" does not exist' in outcome.stderr
        assert recording.before.read_bytes() == saved
