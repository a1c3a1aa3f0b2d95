"""What is new in PostgreSQL 19: REPACK, logical WAL that comes and goes, EXCEPT, and failing sequences."""

# ruff: noqa: F401, F811 (fixtures are imported)

import pytest

from harness.recording import outline, replayed
from repack_workload import AFTERWARDS, MEANWHILE, ROWS, TABLES, repack_while, update_under_a_lock
from replica import Replica
from selections import backup, copy, db
from stuck_servers import judged

pytestmark = pytest.mark.majors(19)


def test_a_repack_changes_no_row(walsift, record):
    recording = record(TABLES)
    cluster = recording.cluster
    recording.psql(ROWS)
    repack_while(cluster, lambda: cluster.run(*MEANWHILE))
    cluster.run(AFTERWARDS, "REPACK keyless", "REPACK docs USING INDEX docs_pkey", AFTERWARDS)
    assert "flags: 0x20" in recording.records and "LOGICAL_DECODING_STATUS_CHANGE true" in recording.records
    assert {event["op"] for event in recording.check()} == {"insert", "update", "delete"}

    listed = walsift("txns", recording.archive(), "--catalog", recording.before, "--op=ddl", "--format=json")
    repacks = [each for each in listed.json_lines() if "public.docs" in str(each["ddl"])]
    assert len(repacks) == 2
    for transaction in repacks:
        assert transaction["tables"] == [] and "extract" not in str(transaction)


def test_other_rewrites_still_bring_their_rows(record):
    rewrites = {
        "retyped": "ALTER m TYPE int USING n + 1",
        "widened": "ADD r float8 DEFAULT random()",
        "generated": "ALTER g SET EXPRESSION AS (n * 3)",
        "rehoused": "SET ACCESS METHOD other",
    }
    columns = "(n int PRIMARY KEY, m int, g int GENERATED ALWAYS AS (n * 2) STORED)"
    tables = "".join(f"CREATE TABLE {name} {columns};" for name in rewrites)
    recording = record(
        f"{tables} CREATE UNLOGGED TABLE logged {columns};"
        "CREATE ACCESS METHOD other TYPE TABLE HANDLER heap_tableam_handler"
    )
    rewrites["logged"] = "SET LOGGED"
    for name, clause in rewrites.items():
        recording.psql(f"INSERT INTO {name} VALUES (1), (5); ALTER TABLE {name} {clause}")
    events = recording.events()
    for name in rewrites:
        assert f"reload {name}" in outline(events) and replayed(events, name) == recording.contents(name)


@pytest.mark.parametrize("columns", ["id, n, body", "n, body"], ids=["by key", "by address"])
def test_a_replay_goes_through_a_repack(walsift, db, backup, clickhouse, tmp_path, columns):
    db.run(TABLES, ROWS)
    update_under_a_lock(db, 20)
    source = backup()
    entries = ["--table", f"docs ({columns})", "--table", "keyless"]
    replica = Replica(walsift, db, clickhouse, tmp_path, db.archive, *source, *entries)

    def catch_up():
        db.flush()
        replica.replay()
        expected = {
            "docs": ("docs", columns.split(", "), "true"),
            "keyless": ("keyless", ["n", "body"], "true"),
        }
        assert replica.differences_from(expected) == []

    catch_up()
    repack_while(db, lambda: (db.run(*MEANWHILE), catch_up()))
    db.run("REPACK keyless")
    catch_up()
    db.run("CHECKPOINT", AFTERWARDS, "UPDATE keyless SET n = 1")
    update_under_a_lock(db, 22)
    catch_up()
    rows = walsift("extract", db.archive, *source[:2], "--table", "docs", "--format=json").json_lines()
    assert sorted((str(r["id"]), str(r["n"]), r["body"]) for r in rows) == sorted(
        map(tuple, db.run("TABLE docs"))
    )


def test_a_publication_excepts_tables(walsift, db, backup, copy):
    db.run(
        """CREATE TABLE a (id int PRIMARY KEY); CREATE TABLE b (LIKE a); CREATE TABLE c (LIKE a);
           CREATE TABLE parts (id int, note text) PARTITION BY LIST (id);
           CREATE TABLE part PARTITION OF parts DEFAULT;
           CREATE PUBLICATION p FOR ALL TABLES EXCEPT (TABLE b, c, parts) WITH (publish = '');
           CREATE PUBLICATION q FOR TABLE c WHERE (id = 1) WITH (publish = '')"""
    )
    options = [*backup(), "--publication", "p", "--publication", "q", "--catalog"]
    snapshot = walsift.snapshot(db)
    db.run("ALTER TABLE b RENAME TO old; CREATE TABLE b (id int)")
    db.run(*(f"INSERT INTO {table} VALUES (1), (2)" for table in ("a", "b", "c", "old")))
    db.run("INSERT INTO parts VALUES (1, 'SECRET')")
    copy.run(*options, snapshot)
    copy.holds(a="TABLE a", b="TABLE b", c="SELECT 1 AS id")
    db.run("ALTER PUBLICATION p SET ALL TABLES EXCEPT (TABLE a, c, parts)")
    copy.run(*options, walsift.snapshot(db))
    copy.holds(b="TABLE b", c="SELECT 1 AS id", old="TABLE old")


def test_explain_names_sequences_that_fail_to_follow(pair):
    pair.publisher.run("CREATE SEQUENCE numbers AS int", "CREATE PUBLICATION shop FOR ALL SEQUENCES")
    pair.subscriber.run(
        "CREATE SEQUENCE numbers AS bigint",
        f"""CREATE SUBSCRIPTION "Shop's copy" CONNECTION '{pair.publisher.dsn}'
            PUBLICATION shop WITH (slot_name = shop)""",
    )
    answer = pair.explain(pair.log.until('sequencesync worker" (PID'))
    assert judged(answer) == ("sequence-copy-failing", False) and "public.numbers" in str(answer)
    pair.subscriber.run("ALTER SEQUENCE numbers AS int")
    assert pair.explain(pair.log.until("has finished"))["harmless"]
