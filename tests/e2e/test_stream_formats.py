"""`--format wal2json` against the plugin itself, and `--format debezium` against that connector's rules."""

import json
import time
from pathlib import Path

import pytest

from harness.cluster import lsn_value
from harness.session import literal
from streams import DEBEZIUM_VALUES, b64
from test_types import fill
from type_values import DEFINITIONS, TYPES

pytestmark = pytest.mark.majors(15)  # the one that Debian has the plugin for

LARGE = "(SELECT string_agg(md5(i::text), '') FROM generate_series(1, {}) i)"


@pytest.fixture(scope="module")
def server(new_module_cluster):
    cluster = new_module_cluster(wal_level="logical", lc_monetary="C")
    if cluster.run("SELECT FROM pg_settings WHERE name = 'output_plugin_libraries'"):
        cluster.restart(output_plugin_libraries="wal2json")
    cluster.run(DEFINITIONS)
    return cluster


@pytest.fixture
def both(walsift, server, require):
    """both(work) gives the plugin's lines for what `work` does, and walsift's outcome."""
    require((Path(server.tool("pg_config", "--pkglibdir").strip()) / "wal2json.so").exists(), "wal2json")

    def compare(work, *options, status=0):
        server.checkpoint()
        server.run("SELECT pg_create_logical_replication_slot('s', 'wal2json')")
        catalog, start = walsift.snapshot(server), server.lsn()
        work()
        theirs = server.run(
            "SELECT data FROM pg_logical_slot_get_changes('s', NULL, NULL, 'format-version', '2')"
        )
        server.run("SELECT pg_drop_replication_slot('s')")
        range_ = ["--catalog", catalog, "--start", start, "--end", server.lsn()]
        server.flush()
        ours = walsift("rows", server.archive, *range_, "--format", "wal2json", *options, status=status)
        return [line for (line,) in theirs], ours

    return compare


def test_wal2json_prints_every_type_as_the_plugin_does(server, both):
    theirs, ours = both(lambda: fill(server, TYPES))
    assert len(theirs) > 1000
    for line, expected in zip(ours.stdout.split("\n")[:-1], theirs, strict=True):
        assert line == expected or json.loads(line) == json.loads(expected)  # C1 controls are escaped here
    assert "null for NaN" in ours.stderr


def test_wal2json_identities_large_values_partitions_and_transactions(server, both):
    kinds = {"plain": "DEFAULT", "whole": "FULL", "indexed": "USING INDEX indexed_b_a_id_key"}
    for name, identity in kinds.items():
        server.run(
            f"""CREATE TABLE {name} (id int PRIMARY KEY, gone int, a text NOT NULL, b int NOT NULL, body text,
                twice int GENERATED ALWAYS AS (2 * b) STORED, UNIQUE (b, a) INCLUDE (id));
                ALTER TABLE {name} REPLICA IDENTITY {identity}, DROP gone, ALTER a SET STORAGE EXTERNAL"""
        )
    server.run(
        """CREATE TABLE parts (id int PRIMARY KEY, v text) PARTITION BY RANGE (id);
           CREATE TABLE low PARTITION OF parts FOR VALUES FROM (0) TO (10);
           CREATE SCHEMA "Odd one"; CREATE TABLE "Odd one"."hi""gh" (v text, id int NOT NULL);
           ALTER TABLE parts ATTACH PARTITION "Odd one"."hi""gh" DEFAULT;
           CREATE TYPE "Kind" AS ENUM ('x'); CREATE TABLE bare (); CREATE TABLE odd (k "Kind", l "Kind"[])"""
    )

    def work():
        for name in kinds:
            server.run(
                f"INSERT INTO {name} VALUES (1, 'a', 1, {LARGE.format(300)})",
                f"INSERT INTO {name} VALUES (2, repeat('k', 2400), 2, NULL)",
                f"ALTER TABLE {name} ADD later int DEFAULT 7",
                f"UPDATE {name} SET later = later + 1",
                f"UPDATE {name} SET id = -id, b = -b",
                f"UPDATE {name} SET body = body || ''",
                f"BEGIN; UPDATE {name} SET body = {LARGE.format(400)}; UPDATE {name} SET b = b - 5; COMMIT",
                f"DELETE FROM {name}",
            )
        server.run(
            "INSERT INTO parts VALUES (1, 'a'), (20, 'b'); INSERT INTO bare DEFAULT VALUES",
            "INSERT INTO odd VALUES ('x', '{x}')",
            "UPDATE parts SET id = 21 WHERE id = 1",
            "TRUNCATE low, plain",
            "BEGIN; INSERT INTO low VALUES (2); ROLLBACK",
            "SELECT txid_current()",
            "CREATE FUNCTION nothing() RETURNS int RETURN 1",
            "CREATE INDEX ON low (v)",
            "BEGIN; INSERT INTO low VALUES (3); SAVEPOINT s; DELETE FROM low; ROLLBACK TO s; COMMIT",
            "BEGIN; INSERT INTO low VALUES (5); PREPARE TRANSACTION 'p'",
            "INSERT INTO plain SELECT i, 'many', i FROM generate_series(1, 9000) i",
            "COMMIT PREPARED 'p'",
            "ALTER TABLE low REPLICA IDENTITY FULL",
            "UPDATE low SET v = 'whole'",
            "ALTER TABLE odd ALTER k TYPE text",
            "VACUUM FULL low",
        )

    theirs, ours = both(work)
    assert ours.stdout.splitlines() == theirs
    assert "public.odd was rewritten" in ours.stderr


def test_wal2json_names_routines_and_truncates_partitions_alone(server, both):
    server.run(
        """CREATE TABLE named (a regproc, b regprocedure, c regoper, d regoperator, e regcollation)
             PARTITION BY LIST (a);
           CREATE TABLE named_rest PARTITION OF named DEFAULT"""
    )
    insert = "INSERT INTO named VALUES (1397, 'abs(int)', '||/', '-(NONE,int)', '\"C\"')"
    theirs, ours = both(lambda: server.run(insert, "TRUNCATE named"))
    theirs.remove('{"action":"T","schema":"public","table":"named"}')
    assert ours.stdout.splitlines() == theirs


def test_wal2json_declares_the_changes_that_the_plugin_passes_over(walsift, server, both):
    server.run(
        "CREATE TABLE keyless (id int); CREATE TABLE late (id int PRIMARY KEY DEFERRABLE)",
        "CREATE TABLE hidden (id int PRIMARY KEY); ALTER TABLE hidden REPLICA IDENTITY NOTHING",
    )
    names = ["keyless", "late", "hidden"]
    changes = [
        f"INSERT INTO {name} VALUES (1); UPDATE {name} SET id = 2; DELETE FROM {name}" for name in names
    ]
    theirs, ours = both(lambda: server.run(*changes), status=3)
    assert ours.stdout.splitlines() == theirs
    assert all(f"public.{name} has no replica identity" in ours.stderr for name in names)

    server.run("CREATE TABLE secret (id int PRIMARY KEY, v int); INSERT INTO secret VALUES (1234)")
    _, ours = both(lambda: server.run("DELETE FROM secret"), "--exclude-column", "secret.id", status=2)
    assert "finds its rows by it" in ours.stderr and "1234" not in ours.stdout


def test_wal2json_gives_logical_messages_where_the_plugin_does(server, both):
    server.run("CREATE TABLE outbox (id int)", "CREATE DATABASE elsewhere")
    emit = "SELECT pg_logical_emit_message({}, 'p\"é', {})".format
    savepoints = "; ".join(
        f"SAVEPOINT s; {emit('true', f'{n}::text')}; {'RELEASE' if n % 3 else 'ROLLBACK TO'} s"
        for n in range(70)
    )

    def work():
        server.run(
            emit("false", "'alone'"),
            emit("true", LARGE.format(9000)),
            f"BEGIN; INSERT INTO outbox VALUES (1); {emit('true', 'chr(10)')}; {emit('false', 'user::text')}",
            "INSERT INTO outbox VALUES (2); COMMIT",
            f"BEGIN; {emit('true', 'version()')}; {emit('false', LARGE.format(9000))}; ROLLBACK",
            f"BEGIN; {savepoints}; COMMIT",
            emit("false", r"'\x610062'::bytea"),
            "INSERT INTO outbox VALUES (3)",
        )
        server.session("elsewhere").run(emit("false", "'foreign'"), emit("true", "'foreign'"))

    theirs, ours = both(work)
    assert ours.stdout.splitlines() == theirs and sum('"action":"M"' in line for line in theirs) == 52
    assert "at a zero byte" in ours.stderr


def debezium(walsift, server, *statements, more=(), status=0):
    start, catalog = server.checkpoint(), walsift.snapshot(server)
    server.run(*statements)
    options = ["--catalog", catalog, "--start", start, "--end", server.lsn(), "--format", "debezium", *more]
    server.flush()
    outcome = walsift("rows", server.archive, *options, status=status)
    return [json.loads(line) for line in outcome.stdout.splitlines()], outcome.stderr


def test_debezium_values_both_stored_and_as_a_snapshots_defaults(walsift, server):
    columns = [
        f"ADD c{n} {kind} DEFAULT {literal(text)}" for n, (kind, text, _) in enumerate(DEBEZIUM_VALUES)
    ]
    server.run(
        "CREATE TABLE typed (); INSERT INTO typed DEFAULT VALUES", f"ALTER TABLE typed {', '.join(columns)}"
    )
    (old, new), _ = debezium(walsift, server, "DELETE FROM typed", "INSERT INTO typed DEFAULT VALUES")
    for n, case in enumerate(DEBEZIUM_VALUES):
        assert (new["after"][f"c{n}"], old["before"][f"c{n}"]) == (case[2], case[2]), case


def test_debezium_envelopes(walsift, server):
    server.run("CREATE TABLE d (id int PRIMARY KEY, body text, n numeric)")
    began = time.time()
    events, messages = debezium(
        walsift,
        server,
        f"INSERT INTO d VALUES (txid_current(), {LARGE.format(300)})",
        "UPDATE d SET n = 'NaN'",
        "UPDATE d SET id = 0, n = NULL",
        "ALTER TABLE d ALTER id TYPE int8",
        "DELETE FROM d",
        "TRUNCATE d",
        status=3,
    )
    first = events[0]
    row = first["after"]
    no_number, moved = {"id": row["id"], "body": row["body"]}, row | {"id": 0}
    assert len(row["body"]) == 9600
    assert [(event["op"], event["before"], event["after"]) for event in events] == [
        ("c", None, row),
        ("u", row, no_number),
        ("d", no_number, None),
        ("c", None, moved),
        ("t", None, None),
        ("r", None, moved),
        ("d", moved, None),
        ("t", None, None),
    ]
    assert "public.d.n is declared unknown" in messages
    assert list(first) == ["before", "after", "source", "transaction", "op", "ts_ms", "ts_us", "ts_ns"]
    source = first["source"]
    fixed = {
        "connector": "postgresql",
        "snapshot": "false",
        "db": "postgres",
        "schema": "public",
        "table": "d",
    }
    assert source.items() >= (fixed | {"txId": row["id"], "xmin": None}).items()
    assert source["ts_ms"] == source["ts_us"] // 1000 and source["ts_ns"] == source["ts_us"] * 1000
    assert began * 1e6 <= source["ts_us"] <= first["ts_us"] <= time.time() * 1e6
    order = [tuple(map(int, json.loads(event["source"]["sequence"]))) for event in events]
    assert order == sorted(order) and order[0][1] == source["lsn"] < order[0][0] < lsn_value(server.lsn())


def test_debezium_gives_no_event_that_would_mislead_its_reader(walsift, server):
    server.run("CREATE TABLE keyed (id int PRIMARY KEY, v int)")
    changes = ["INSERT INTO keyed VALUES (1, 1)", "ALTER TABLE keyed ALTER v TYPE int8"]
    events, _ = debezium(walsift, server, *changes, more=["--op=insert,ddl"])
    assert [event["op"] for event in events] == ["c"]
    events, messages = debezium(
        walsift, server, "DELETE FROM keyed", more=["--exclude-column=keyed.id"], status=2
    )
    assert events == [] and "the column id of public.keyed is left out" in messages


def test_a_large_value_that_is_older_than_the_wal(walsift, server):
    server.run(
        "CREATE TABLE aged (id int PRIMARY KEY, t text, b bytea)",
        f"INSERT INTO aged SELECT 1, v, v::bytea FROM {LARGE.format(300)} v(v)",
    )
    last_old = server.flush()
    start, catalog = server.checkpoint(), walsift.snapshot(server)
    server.run("UPDATE aged SET id = 1")
    server.flush()
    rows = [
        "rows",
        *(s for s in server.segments() if s.name > last_old),
        "--catalog",
        catalog,
        "--start",
        start,
        "--op=update",
    ]
    [event] = walsift(*rows, "--format", "debezium", status=3).json_lines()
    mark = "__debezium_unavailable_value"
    assert event["after"] == {"id": 1, "t": mark, "b": b64(mark.encode())}
    assert [c["name"] for c in walsift(*rows, "--format", "wal2json").json_lines()[1]["columns"]] == ["id"]


def test_debezium_gives_postgis_values_as_extended_wkb(walsift, server, require):
    require(server.run("SELECT 1 FROM pg_available_extensions WHERE name = 'postgis'"), "PostGIS")
    server.run("CREATE EXTENSION postgis; CREATE TABLE places (a geometry, b geography)")
    [event], _ = debezium(walsift, server, "INSERT INTO places VALUES ('POINT(1 2)', 'LINESTRING(0 0, 1 1)')")
    [texts] = server.run("TABLE places")
    assert list(event["after"].values()) == [
        {"wkb": b64(bytes.fromhex(text)), "srid": srid, "extensions": None}
        for text, srid in zip(texts, (None, 4326), strict=True)
    ]
