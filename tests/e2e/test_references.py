"""Values that name other objects, and text that a terminal or an encoding makes difficult."""

import json
import re
from pathlib import Path

import pytest

from exports import Export
from first_release import forget_member
from scripts import Scene, apply

OBJECTS = """
CREATE ROLE "Night ""shift\"\"\"; CREATE ROLE reader; CREATE SCHEMA "user";
CREATE TABLE "user"."order" (a int); CREATE TABLE public.pg_class (a int); CREATE TABLE "Caps" (a int);
CREATE DOMAIN "user".numbers AS int[]; CREATE TEXT SEARCH CONFIGURATION "user".own (COPY = english);
CREATE TABLE t (id serial PRIMARY KEY, rel regclass, type regtype, space regnamespace, role regrole,
                config regconfig, dictionary regdictionary, item aclitem, items aclitem[], rels regclass[]);
"""
EVERY_OBJECT = """
DO $$ DECLARE word text; BEGIN
  FOR word IN SELECT k.word FROM pg_get_keywords() k LOOP
    EXECUTE format('CREATE SCHEMA IF NOT EXISTS %I', word);
  END LOOP;
END $$;
INSERT INTO t (rel) SELECT oid FROM pg_class UNION VALUES (0), (4000000000::oid);
INSERT INTO t (type) SELECT oid FROM pg_type;
INSERT INTO t (space) SELECT oid FROM pg_namespace;
INSERT INTO t (role) SELECT oid FROM pg_roles;
INSERT INTO t (config) SELECT oid FROM pg_ts_config;
INSERT INTO t (dictionary) SELECT oid FROM pg_ts_dict;
INSERT INTO t (item, items) SELECT list[1], list
  FROM pg_roles, unnest('{r,s,d,f,n,c,l}'::"char"[]) kind, acldefault(kind, oid) list
  WHERE cardinality(list) > 0;
INSERT INTO t (item, rels) VALUES ('reader=r*wD*/postgres', '{t,"\\"Caps\\""}');
"""
COLUMNS = ["rel", "type", "space", "role", "config", "dictionary", "item", "items", "rels"]


def printed_rows(cluster):
    rows = cluster.run(f"SELECT id, {', '.join(COLUMNS)} FROM t ORDER BY id")
    return [{"id": int(number), **dict(zip(COLUMNS, row, strict=True))} for number, *row in rows]


@pytest.mark.few_majors
def test_objects_and_roles_go_by_the_names_that_they_had(walsift, cluster):
    scene = Scene(walsift, cluster, OBJECTS)
    backup = cluster.base_backup()
    cluster.psql(EVERY_OBJECT)
    expected = printed_rows(cluster)
    cluster.psql("""ALTER TABLE "Caps" RENAME TO lower; ALTER SCHEMA "user" RENAME TO client;
                    INSERT INTO t (rel, type, config) VALUES ('lower', 'client.numbers[]', 'client.own')""")
    expected.append(printed_rows(cluster)[-1])
    assert [event["after"] for event in scene.rows("json", "--op=insert").json_lines()] == expected
    events = walsift.rows(cluster.archive, "--base-backup", backup, "--op=insert")
    assert [event["after"] for event in events] == expected

    before = scene.table("t")
    xid = scene.commit("DELETE FROM t")
    cluster.run("ALTER ROLE reader RENAME TO viewer")
    assert "role reader in public.t is not what it was" in scene.undo(xid).messages
    cluster.run("ALTER ROLE viewer RENAME TO reader")
    assert scene.undo(xid).succeeded
    assert scene.table("t") == before


ROUTINES = """
CREATE SCHEMA "Own"; CREATE DOMAIN "Own".d AS int; CREATE DOMAIN signature AS regprocedure;
CREATE FUNCTION now() RETURNS int LANGUAGE sql AS 'SELECT 1';
CREATE FUNCTION pi("Own".d[], "char", varchar) RETURNS int LANGUAGE sql AS 'SELECT 1';
CREATE FUNCTION "select"(a int, OUT b int, VARIADIC c text[]) LANGUAGE sql AS 'SELECT 1';
CREATE PROCEDURE "Own".lone(INOUT a bit) LANGUAGE sql AS 'SELECT a';
CREATE OPERATOR + (LEFTARG = int, RIGHTARG = int, FUNCTION = int4mi);
CREATE OPERATOR <+> (RIGHTARG = int, FUNCTION = int4um);
CREATE OPERATOR "Own".<+> (RIGHTARG = int, FUNCTION = int4um);
CREATE COLLATION "C" FROM "POSIX"; CREATE COLLATION mine FROM "C"; CREATE COLLATION "Own".mine FROM "C";
CREATE TABLE t (id serial PRIMARY KEY, proc regproc, full_proc signature, oper regoper, full_oper regoperator,
                procs regproc[], coll regcollation);
"""
EVERY_ROUTINE = """
CREATE OR REPLACE TEMP VIEW absent(oid) AS VALUES (0::oid), (4000000000::oid);
INSERT INTO t (proc, full_proc) SELECT oid, oid FROM (SELECT oid FROM pg_proc UNION TABLE absent) p WHERE {0};
INSERT INTO t (oper, full_oper) SELECT oid, oid FROM (SELECT oid FROM pg_operator UNION TABLE absent) o
  WHERE {0};
INSERT INTO t (coll) SELECT oid FROM pg_collation WHERE {0};
INSERT INTO t (procs) VALUES (ARRAY['abs(int)'::regprocedure::oid, 'pg_catalog.pi()'::regprocedure]);
"""
ROUTINE_CHANGES = [
    """ALTER FUNCTION pi("Own".d[], "char", varchar) RENAME TO lone; ALTER SCHEMA "Own" RENAME TO own;
       ALTER COLLATION mine RENAME TO "POSIX"; CREATE OPERATOR <+> (RIGHTARG = int8, FUNCTION = int8um)""",
    "CLUSTER pg_proc USING pg_proc_oid_index",
    "ALTER PROCEDURE own.lone SET SCHEMA public; ALTER DOMAIN own.d RENAME TO e",
    "VACUUM FULL pg_proc, pg_operator",
    "DROP PROCEDURE lone(bit); DROP OPERATOR <+> (NONE, int); ALTER FUNCTION public.now RENAME TO later",
]


@pytest.mark.few_majors
def test_functions_operators_and_collations_go_by_name(walsift, cluster, tmp_path):
    plain = json.loads(Path(walsift.snapshot(cluster)).read_text())
    assert not {"pg_proc", "pg_operator", "pg_collation"} & plain.keys()
    has_regcollation = cluster.value("SELECT to_regtype('regcollation') IS NOT NULL") == "t"
    scene = Scene(
        walsift, cluster, ROUTINES if has_regcollation else ROUTINES.replace("regcollation", "text")
    )
    backup, expected = cluster.base_backup(), []
    source = [cluster.archive, "--start", scene.start, "--op=insert"]
    columns = ["proc", "full_proc", "oper", "full_oper", "procs", "coll"]

    def add_rows(condition):
        cluster.psql(EVERY_ROUTINE.format(condition))
        rows = cluster.run(f"SELECT id, {', '.join(columns)} FROM t ORDER BY id OFFSET {len(expected)}")
        expected.extend({"id": int(n), **dict(zip(columns, row, strict=True))} for n, *row in rows)
        cluster.flush()

    def from_state():
        return walsift.rows(*source, "--catalog", scene.snapshot, "--state", tmp_path / "state")

    add_rows("true")
    resumed = from_state()
    for change in ROUTINE_CHANGES:
        cluster.psql(change)
        add_rows("oid > 16383 OR oid = 1299")
    later = walsift.snapshot(cluster)
    cluster.flush()
    for events in (
        resumed + from_state(),
        walsift.rows(*source, "--catalog", later),
        walsift.rows(cluster.archive, "--base-backup", backup, "--op=insert"),
    ):
        assert [event["after"] for event in events] == expected

    # An overloaded name would be refused, and so comes as its oid.
    before = scene.table("t")
    script = walsift("extract", cluster.archive, "--base-backup", backup, "--data-only", status=3).stdout
    assert "\tpg_catalog.now\tnow()\t" in script and "\t1397\tabs(integer)\t" in script
    cluster.run("TRUNCATE t")
    assert apply(cluster, script).succeeded and scene.table("t") == before
    assert (
        scene.undo(scene.commit("DELETE FROM t WHERE id % 50 = 0")).succeeded and scene.table("t") == before
    )


def test_what_has_no_name_is_an_oid_or_declared(walsift, duckdb, cluster, tmp_path):
    cluster.psql("""CREATE TABLE t (id int, rel regclass, item aclitem); CREATE VIEW v AS SELECT 1;
                    INSERT INTO t VALUES (1, 't', '=r/postgres');
                    ALTER TABLE t ADD config regconfig DEFAULT 'english'""")
    backup = cluster.base_backup()
    scene = Scene(walsift, cluster, "")
    cluster.run("UPDATE t SET id = 2")
    [event] = scene.rows("json").json_lines()
    assert event["before"] == {"id": 1, "rel": "t", "item": "=r/postgres", "config": "english"}
    script = walsift("extract", cluster.archive, "--base-backup", backup).stdout
    assert "2\tpublic.t\t=r/postgres\tenglish\n" in script

    cluster.run("CREATE ROLE later; INSERT INTO t VALUES (3, 'v', 'later=w/postgres')")
    outcome = scene.rows("json", "--op=insert", status=3)
    assert (
        outcome.json_lines()[0]["unknown"]
        and "a role that the snapshot or backup does not have" in outcome.stderr
    )
    extracted = walsift("extract", cluster.archive, "--base-backup", backup, status=3)
    view, role, config = cluster.run(
        "SELECT 'v'::regclass::oid, 'later'::regrole::oid, 'english'::regconfig::oid"
    )[0]
    assert (
        f"3\t{view}\tlater=w/postgres" in extracted.stdout and "public.t.rel come as oids" in extracted.stderr
    )

    export = Export(
        walsift, tmp_path, "parquet", cluster.archive, "--catalog", scene.snapshot, "--start", scene.start
    )
    export.run()
    assert export.changes(duckdb, "t", "rel, item, config")[-1] == (view, f"{role}=w/10", config)


def test_a_catalog_from_before_the_first_regproc_column_gives_oids(walsift, cluster):
    scene = Scene(walsift, cluster, "CREATE VIEW v AS SELECT 'now'::regproc")
    cluster.run("CREATE FUNCTION f() RETURNS int LANGUAGE sql AS 'SELECT 1'; CREATE TABLE t AS TABLE v")
    outcome = scene.rows("json", "--op=insert")
    assert (
        outcome.json_lines()[0]["after"] == {"regproc": "1299"} and "regproc come as oids" in outcome.stderr
    )


def test_bytes_that_are_no_utf8_come_back(walsift, new_cluster):
    cluster = new_cluster(initdb=["--encoding=SQL_ASCII"])
    scene = Scene(walsift, cluster, "CREATE TABLE p (name text PRIMARY KEY, list text[], doc jsonb)")
    backup = cluster.base_backup()
    content = "SELECT encode(convert_to(p::text, 'SQL_ASCII'), 'hex') FROM p"
    inserted = scene.commit(
        r"""INSERT INTO p VALUES (E'M\xfcller', ARRAY[E'\xe9 \\', 'ü'], E'{"\xff": 1}')"""
    )
    before = cluster.run(content)
    assert r"name=\x4dfc6c6c6572 " in scene.rows("text", status=3).stdout
    extracted = walsift("extract", cluster.archive, "--base-backup", backup).stdout
    undo, redo = scene.script(scene.commit("DELETE FROM p")), scene.script(inserted, form="sql")
    for preparation, script in [("", undo), ("DELETE FROM p", redo), ("DROP TABLE p", extracted)]:
        cluster.psql(preparation)
        assert apply(cluster, script).succeeded
        assert cluster.run(content) == before


@pytest.mark.parametrize("encoding", ["UTF8", "LATIN1"])
def test_no_format_lets_a_c1_control_out(walsift, new_cluster, encoding):
    cluster = new_cluster(initdb=[f"--encoding={encoding}"])
    table, text = '"t\x9b"', "é\x9b31m\x85"
    scene = Scene(walsift, cluster, f'CREATE TABLE {table} (id int PRIMARY KEY, "c\x90" text, doc jsonb)')
    backup = cluster.base_backup()
    inserted = scene.commit(f"""INSERT INTO {table} VALUES (1, '{text}', '["{text}"]')""")
    before = cluster.run(f"TABLE {table}")
    outcomes = {form: scene.rows(form, "--xid", inserted) for form in ("text", "json", "sql", "undo")}
    outcomes["txns"] = walsift("txns", cluster.archive, "--catalog", scene.snapshot, "--format=json")
    outcomes["error"] = scene.rows("json", "--table", '"u\x9b"', status=None)
    if encoding == "UTF8":
        outcomes["extract"] = walsift("extract", cluster.archive, "--base-backup", backup)
    for name, outcome in outcomes.items():
        assert not re.search("[\x80-\x9f]", outcome.stdout + outcome.stderr), name
    after = json.loads(outcomes["json"].stdout)["after"]
    assert (after["c\x90"], after["doc"]) == before[0][1:]
    cluster.psql(outcomes["undo"].stdout + outcomes["sql"].stdout)
    assert cluster.run(f"TABLE {table}") == before


def test_a_table_of_the_first_release_keeps_its_spelling_until_a_reload(walsift, duckdb, cluster, tmp_path):
    cluster.run("CREATE TABLE t (id int PRIMARY KEY, item aclitem)")
    export = Export(walsift, tmp_path, "parquet", cluster.archive, "--base-backup", cluster.base_backup())
    cluster.flush()
    export.run()
    assert export.manifest()["version"] == 2
    forget_member(tmp_path, "prints_types")
    cluster.run("INSERT INTO t VALUES (1, '=r/postgres')")
    cluster.flush()
    export.run()
    assert export.changes(duckdb, "t", "item[:20]") == [(r"\x000000000a00000002",)]
    export.run("--reload=t")
    export.assert_equals(duckdb, cluster, t="SELECT id, '=r/10' AS item FROM t")
