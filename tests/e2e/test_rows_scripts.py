"""`rows --format sql` and `--format undo`, applied to a real server."""

import re
import subprocess

import pytest

from scripts import Scene, apply, state

SCHEMA = r"""
CREATE TYPE mood AS ENUM ('it''s', 'back\slash');
CREATE DOMAIN feeling AS mood;
CREATE TYPE pair AS (a int, b text);
CREATE TABLE parents (id int GENERATED ALWAYS AS IDENTITY PRIMARY KEY, name text, body text,
                      twice int GENERATED ALWAYS AS (id * 2) STORED);
CREATE TABLE children (id int PRIMARY KEY, parent int REFERENCES parents ON DELETE CASCADE ON UPDATE CASCADE);
CREATE TABLE history (what text);
CREATE FUNCTION note() RETURNS trigger LANGUAGE plpgsql
  AS $$ BEGIN INSERT INTO history VALUES (TG_OP); RETURN NULL; END $$;
CREATE TRIGGER noted AFTER INSERT OR UPDATE OR DELETE ON children FOR EACH ROW EXECUTE FUNCTION note();
CREATE TABLE keyless (n numeric, f float8, j json, p point, c char(4), t text, b bool, i inet, r pair,
                      a int[], m money, v interval, x bytea, z timestamptz);
CREATE TABLE shifted (id int PRIMARY KEY DEFERRABLE, tag text);
CREATE TABLE odd_keys (f feeling, r pair, v int, PRIMARY KEY (f, r));
CREATE TABLE "we""ird; DROP
:table\" ("a""b" text PRIMARY KEY, "select" text);
CREATE TABLE parts (id int PRIMARY KEY, v text) PARTITION BY RANGE (id);
CREATE TABLE low PARTITION OF parts FOR VALUES FROM (0) TO (10);
CREATE TABLE high PARTITION OF parts DEFAULT;
CREATE TABLE heir () INHERITS (history);
CREATE TABLE nothing ();

INSERT INTO parents (name, body) SELECT 'p' || g, noise(g * 900, g) FROM generate_series(1, 6) g;
INSERT INTO children SELECT g, 1 + g % 6 FROM generate_series(1, 30) g;
INSERT INTO keyless SELECT n, f, '{"a":  1}', '(1,2)', 'ab', t, true, '10.0.0.1', r,
                           '[2:3]={1,NULL}', 1234.5, '1 mon -2 days', '\x00ff', '2026-01-01 00:00+02'
  FROM unnest('{1.0,1.00}'::numeric[]) n, unnest('{0,-0,0.30000000000000004}'::float8[]) f,
       unnest(ARRAY['', NULL]) t, unnest(ARRAY['(,)', NULL]::pair[]) r, generate_series(1, 2);
INSERT INTO shifted SELECT g, 'tag ' || g FROM generate_series(1, 5) g;
INSERT INTO odd_keys VALUES ('it''s', '(1,"x y")', 0), ('back\slash', '(1,)', 0);
INSERT INTO parts VALUES (1, 'one'), (2, 'two');
INSERT INTO heir VALUES ('DELETE');
INSERT INTO nothing SELECT FROM generate_series(1, 2);
"""

WORKLOAD = r"""
DELETE FROM parents WHERE id = 6;
UPDATE parents SET name = E'quote '' backslash \\ newline \n escape \x1b :variable $$ \\q ü' WHERE id = 5;
UPDATE parents SET id = DEFAULT WHERE id = 4;
INSERT INTO parents (name) VALUES ('new');
UPDATE parents SET name = name;
DELETE FROM keyless WHERE ctid IN (SELECT max(ctid::text)::tid FROM keyless
                                   WHERE n::text = '1.00' GROUP BY f::text, t, r::text);
UPDATE keyless SET b = false WHERE f::text = '-0' AND t IS NULL AND r::text IS NULL;
INSERT INTO keyless SELECT * FROM keyless WHERE n::text = '1.0' AND t = '' AND f > 0;
UPDATE shifted SET id = id + 1;
UPDATE odd_keys SET v = 1;
INSERT INTO "we""ird; DROP
:table\" VALUES ($$'); DROP TABLE parents; --$$, E'\\');
UPDATE parts SET id = 20 WHERE id = 1;
DELETE FROM ONLY history WHERE what = 'DELETE';
INSERT INTO nothing DEFAULT VALUES;
BEGIN; INSERT INTO parts SELECT g, 'many' FROM generate_series(100, 9100) g;
  DELETE FROM parts WHERE id > 9000; COMMIT;
"""

HOSTILE_SESSION = """SET DateStyle = 'German, DMY'; SET TimeZone = 'Asia/Tokyo'; SET extra_float_digits = -3;
                     SET bytea_output = escape;
                     SELECT set_config('standard_conforming_strings', 'off', false)
                       WHERE current_setting('server_version_num')::int < 190000;
                     SET client_encoding = LATIN1; SET IntervalStyle = sql_standard; SET search_path = '';"""


@pytest.mark.few_majors
def test_undo_brings_back_the_earlier_tables_and_sql_the_later_ones(walsift, cluster):
    scene = Scene(walsift, cluster, SCHEMA)
    before = state(cluster)
    cluster.psql(WORKLOAD)
    after = state(cluster)
    undo, redo = scene.rows("undo").stdout, scene.rows("sql").stdout
    assert all(before[table] != after[table] for table in before if table != "heir")
    assert not re.search(r"[\x00-\x08\x0b-\x1f]", undo + redo)

    cluster.psql(HOSTILE_SESSION + undo)
    assert state(cluster) == before
    cluster.psql(HOSTILE_SESSION + redo)
    assert state(cluster) == after


@pytest.fixture
def scene_of(walsift, module_cluster):
    module_cluster.reset()
    return lambda schema: Scene(walsift, module_cluster, schema)


SIMPLE = """CREATE TABLE t (id int PRIMARY KEY, a int, b int);
            INSERT INTO t SELECT g, 0, 0 FROM generate_series(1, 3) g;"""


def test_one_transaction_or_operation_is_undone_and_later_work_stays(walsift, cluster):
    scene = Scene(walsift, cluster, SIMPLE)
    xid = cluster.value("UPDATE t SET a = 1; DELETE FROM t WHERE id = 3; SELECT txid_current()")
    cluster.run("UPDATE t SET b = 2")
    deletes, rest = (
        scene.rows("undo", "--xid", xid, "--op", ops).stdout for ops in ("DELETE", "insert, update")
    )
    cluster.psql(deletes)
    assert cluster.psql("TABLE t ORDER BY id") == "1|1|2\n2|1|2\n3|1|0"
    cluster.psql(rest)
    assert cluster.psql("TABLE t ORDER BY id") == "1|0|2\n2|0|2\n3|0|0"


def test_a_filter_chooses_what_is_undone_and_loses_no_row(walsift, cluster):
    scene = Scene(walsift, cluster, SIMPLE)
    cluster.run("UPDATE t SET a = id, b = 9", "DELETE FROM t WHERE id = 3")
    cluster.psql(scene.rows("undo", "--table", "t (id, a) WHERE (a > 1)").stdout)
    assert cluster.psql("TABLE t ORDER BY id") == "1|1|9\n2|0|9\n3|0|9"


def test_an_update_that_enters_the_filter_is_undone_as_an_update(scene_of):
    scene = scene_of(SIMPLE)
    scene.commit("UPDATE t SET a = id")
    scene.cluster.psql(scene.rows("undo", "--table", "t WHERE (a > 1)", "--op", "update").stdout)
    assert scene.table("t") == ["(1,1,0)", "(2,0,0)", "(3,0,0)"]


def test_a_column_list_does_not_make_undo_take_another_row(walsift, cluster):
    scene = Scene(walsift, cluster, "CREATE TABLE t AS SELECT 1 AS id, 'x' AS tag;")
    before = state(cluster)
    cluster.run("INSERT INTO t VALUES (2, 'x')", "UPDATE t SET id = 3, tag = 'y' WHERE id = 2")
    cluster.psql(scene.rows("undo", "--table", "t (tag)").stdout)
    assert state(cluster) == before


def test_an_unknown_value_is_refused_only_where_it_is_needed(walsift, cluster):
    schema = (
        "CREATE TABLE t (id int PRIMARY KEY, hits int, body text); INSERT INTO t VALUES (1, 0, noise(9000));"
    )
    scene = Scene(walsift, cluster, schema + "CREATE TABLE keyless AS TABLE t;", old_wal=False)
    before = state(cluster)["t"]
    cluster.run("UPDATE t SET hits = 1", "UPDATE keyless SET hits = 1")
    refused = scene.rows("undo", status=1)
    assert refused.stdout == ""
    assert "needs a value of public.keyless.body" in refused.stderr
    assert scene.rows("sql", status=1).stdout == ""
    cluster.psql(scene.rows("undo", "--table", "t").stdout)
    assert state(cluster)["t"] == before


@pytest.mark.parametrize(
    ("statement", "message"),
    [
        ("TRUNCATE t", "was truncated"),
        ("DROP TABLE t", "was dropped"),
        ("ALTER TABLE t RENAME a TO c", "renamed column a to c"),
        ("ALTER TABLE t ALTER a TYPE bigint", "was rewritten"),
    ],
)
def test_what_cannot_be_undone_is_refused(walsift, cluster, statement, message):
    scene = Scene(walsift, cluster, SIMPLE)
    cluster.run("DELETE FROM t WHERE id = 1", statement)
    refused = scene.rows("undo", status=1)
    assert refused.stdout == ""
    assert message in refused.stderr


SWAP = "ALTER TABLE t RENAME a TO x; ALTER TABLE t RENAME b TO a; ALTER TABLE t RENAME x TO b;"


@pytest.mark.majors(12, 18)
def test_a_script_fails_where_its_names_have_come_to_mean_something_else(walsift, cluster):
    schema = """CREATE TYPE mood AS ENUM ('good', 'bad');
                CREATE TABLE t (id int PRIMARY KEY, gone int, a int, b int, n numeric(5, 2), m mood);
                ALTER TABLE t DROP gone; INSERT INTO t VALUES (1, 2, 3, 4.25, 'good');"""
    scene = Scene(walsift, cluster, schema)
    cluster.run("UPDATE t SET a = 0, n = 0, m = 'bad'")
    undo, redo = scene.rows("undo").stdout, scene.rows("sql").stdout
    for later, culprit in [
        (SWAP, "column a of public.t"),
        ("ALTER TABLE t RENAME m TO old; ALTER TABLE t ADD m mood;", "column m of public.t"),
        ("ALTER TABLE t ALTER a TYPE bigint USING a * 100;", "column a of public.t"),
        ("ALTER TABLE t ALTER n TYPE numeric(5, 0);", "column n of public.t"),
        ("ALTER TYPE mood RENAME VALUE 'good' TO 'fine';", "enum label 'good' in public.t"),
        ("ALTER TABLE t RENAME TO old; CREATE TABLE t (LIKE old); DROP TABLE old;", "table public.t"),
    ]:
        for script in (undo, redo):
            assert (
                f"ERROR:  {culprit} is not what it was" in apply(cluster, "BEGIN;" + later + script).messages
            )
    assert cluster.psql("TABLE t") == "1|0|3|0.00|bad"

    cluster.run("CREATE DATABASE restored")
    cluster.psql(cluster.tool("pg_dump", "postgres"), "restored")
    assert "ERROR:  column a of" in apply(cluster, "BEGIN;" + SWAP + undo, "restored").messages
    assert "public.t is taken by its name" in apply(cluster, undo, "restored").messages
    assert cluster.psql("TABLE t", "restored") == "1|2|3|4.25|good"

    cluster.run("ALTER TABLE t ADD extra int DEFAULT 7", "ALTER TABLE t RENAME b TO unused")
    assert apply(cluster, undo).messages == ""
    assert cluster.psql("TABLE t") == "1|2|3|4.25|good|7"
    cluster.run("ALTER TABLE t RENAME TO old", "CREATE TABLE t AS TABLE old")
    cluster.psql("SET walsift.trust_names = on;" + redo)
    assert cluster.psql("TABLE t") == "1|0|3|0.00|bad|7"


@pytest.mark.parametrize("declared", ["varchar", "varchar(9)"])
def test_a_script_does_not_let_a_shortened_varchar_cut_off_spaces(walsift, cluster, declared):
    scene = Scene(walsift, cluster, f"CREATE TABLE t (v {declared}); INSERT INTO t VALUES ('abc  ');")
    cluster.run("DELETE FROM t")
    undo = scene.rows("undo").stdout
    shortened = "BEGIN; ALTER TABLE t ALTER v TYPE varchar(3);"
    assert "ERROR:  column v of public.t is not what it was" in apply(cluster, shortened + undo).messages
    cluster.run(f"ALTER TABLE t ALTER v TYPE {declared.replace('9', '10')}")
    assert apply(cluster, undo).messages == ""
    assert cluster.psql("SELECT v || '.' FROM t") == "abc  ."


@pytest.mark.parametrize("form", ["text", "json", "sql", "undo"])
def test_an_xid_that_matches_nothing_is_an_error(scene_of, form):
    scene = scene_of(SIMPLE)
    xid = scene.commit("DELETE FROM t")
    refused = scene.rows(form, "--xid", f"{xid},4000000", status=1)
    assert "--xid 4000000 has no committed change" in refused.stderr
    assert "COMMIT" not in refused.stdout
    assert f"--xid {xid} has no" in scene.rows(form, "--xid", xid, "--op", "insert", status=1).stderr


def test_what_is_left_out_of_the_chosen_transactions_is_counted(scene_of):
    scene = scene_of(f"""{SIMPLE} CREATE TABLE child (id int REFERENCES t ON DELETE CASCADE);
                         INSERT INTO child VALUES (1), (1), (2); CREATE TABLE log (id int);""")
    scene.commit("DELETE FROM t WHERE id = 1; UPDATE t SET a = 1, b = 1; TRUNCATE log")
    scene.commit("INSERT INTO child VALUES (3)")
    others = ["public.child: 2 deleted", "public.log: truncated"]
    for options, counts in [
        (["--table=t"], others),
        (["--table=t WHERE (id < 3)"], [*others, "public.t: 1 updated"]),
        (["--table=t (id, a)"], [*others, "public.t: 2 updated in other columns"]),
        (["--op=update"], [*others, "public.t: 1 deleted"]),
    ]:
        done = scene.rows("undo", *options)
        assert re.findall("left out of the chosen transactions: (.*)", done.stderr) == counts
        assert "transactions:\n" + "".join(f"--   {line}\n" for line in counts) + "-- If" in done.stdout
    assert "left out" not in scene.rows("sql").stderr


def test_a_snapshot_may_come_through_a_pipe(walsift, scene_of):
    scene = scene_of(SIMPLE + "CREATE TABLE log (id int);")
    scene.commit("DELETE FROM t; INSERT INTO log VALUES (1)")
    expected = scene.rows("undo", "--table=t").stdout
    source = [scene.cluster.archive, "--catalog=/dev/stdin", "--start", scene.start]
    command = walsift.command("rows", *source, "--format=undo", "--table=t")
    assert "public.log: 1 inserted" in expected
    assert subprocess.check_output(command, input=scene.snapshot.read_text(), text=True) == expected


def test_an_initial_load_and_the_changes_after_it_fill_empty_tables(walsift, cluster):
    cluster.psql(SIMPLE + "CREATE TABLE bare AS SELECT 1 AS a FROM t; CREATE TABLE log (id int);")
    backup = cluster.base_backup()
    cluster.run("UPDATE t SET a = 1 WHERE id = 1; DELETE FROM t WHERE id = 2; INSERT INTO log VALUES (1)")
    cluster.run("UPDATE bare SET a = 2 WHERE ctid = '(0,1)'")
    cluster.flush()
    after = state(cluster)
    source = [cluster.archive, "--base-backup", backup, "--initial-load"]
    done = walsift("rows", *source, "--format=sql", "--table=t", "--table=bare")
    assert "public.log: 1 inserted" in done.stderr
    cluster.psql("TRUNCATE t, bare;" + done.stdout)
    assert state(cluster) == after


def test_rows_are_followed_through_schema_changes(scene_of):
    scene = scene_of("CREATE TABLE t (id int PRIMARY KEY, a int); CREATE TABLE bare (a int);")
    cluster = scene.cluster
    cluster.run("INSERT INTO t VALUES (1, 1), (2, 2)", "INSERT INTO bare VALUES (1), (2)")
    for name in ("t", "bare"):
        cluster.run(f"ALTER TABLE {name} ADD b int DEFAULT 7", f"VACUUM FULL {name}")
        cluster.run(f"UPDATE {name} SET b = 8 WHERE a = 1")
    cluster.run("ALTER TABLE bare ADD PRIMARY KEY (a)", "UPDATE bare SET b = 9 WHERE a = 1")
    after = state(cluster)
    undo, redo = scene.rows("undo").stdout, scene.rows("sql").stdout
    assert "--   alter public.t added column b integer" in undo
    cluster.psql(undo)
    assert state(cluster) == {"t": [], "bare": []}
    cluster.psql(redo)
    assert state(cluster) == after

    cluster.run("ALTER TABLE t ADD c serial", "INSERT INTO t VALUES (3)")
    assert "needs a value of public.t.c" in scene.rows("sql", "--op=insert", status=1).stderr
    cluster.run("ALTER TABLE t ALTER a TYPE text", "UPDATE t SET a = 'x'")
    assert "has another type" in scene.rows("undo", "--op=insert,update", status=1).stderr


def test_a_value_stays_text_even_if_its_copy_fails(scene_of, tmp_path):
    scene = scene_of("CREATE TABLE t (note text); CREATE TABLE bystander ();")
    notes = [
        "\\.",
        "\n\\.\n",
        "x; ROLLBACK; DROP TABLE bystander;",
        f"\\! touch {tmp_path}/x",
        ":USER",
        "\\N",
        "\r",
    ]
    scene.cluster.run(*(f"INSERT INTO t VALUES ($q${note}$q$)" for note in notes))
    before = state(scene.cluster)
    undo = scene.script(scene.commit("DELETE FROM t"))
    failing = undo.replace("\\set ON_ERROR_STOP on", "").replace("COPY pg_temp.", "COPY nowhere.")
    assert "does not exist" in apply(scene.cluster, failing).messages
    assert state(scene.cluster) == {"t": [], "bystander": []}
    assert not list(tmp_path.iterdir())
    scene.cluster.psql(undo)
    assert state(scene.cluster) == before


def test_bytes_that_are_no_utf8_come_back(walsift, new_cluster):
    cluster = new_cluster(initdb=["--encoding=SQL_ASCII"])
    schema = r"""CREATE TABLE t (name text PRIMARY KEY, names text[]);
                 INSERT INTO t VALUES (E'M\xfcller', ARRAY[E'\xe9 \\']), (E'\xff', NULL);"""
    scene = Scene(walsift, cluster, schema)
    in_hex = "SELECT encode(convert_to(t::text, 'SQL_ASCII'), 'hex') FROM t ORDER BY 1"
    before = cluster.run(in_hex)
    xid = scene.commit("DELETE FROM t")
    cluster.run(r"INSERT INTO t VALUES (E'\xff', NULL)")
    assert len(scene.undo(xid, "skip").listed) == 1
    assert cluster.run(in_hex) == before


def test_text_shows_what_changed_and_nothing_that_moves_the_cursor(walsift, cluster):
    scene = Scene(walsift, cluster, "CREATE TABLE t (id int PRIMARY KEY, ok bool, note text);")
    xid = cluster.value(r"""INSERT INTO t VALUES (1, true, E'it''s \x1b[2J\n');
                            UPDATE t SET note = repeat('ü', 100); ALTER TABLE t ADD n numeric(5, 2);
                            DELETE FROM t; TRUNCATE t; SELECT txid_current()""")
    heading, *lines = scene.rows("text").stdout.splitlines()
    assert re.fullmatch(rf"20\d\d-\d\d-\d\d [\d:.]+ UTC  xid {xid}  commit 0/[0-9A-F]+", heading)
    long = f"'{'ü' * 60}'...(200 bytes)"
    assert lines == [
        r"  insert    public.t  id=1 ok=true note='it''s \x1b[2J\n'",
        rf"  update    public.t  id=1 note: 'it''s \x1b[2J\n' -> {long}",
        "  alter     public.t  added column n numeric(5,2)",
        f"  delete    public.t  id=1 ok=true note={long} n=NULL",
        "  truncate  public.t",
    ]
