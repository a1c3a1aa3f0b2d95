"""Stored expressions: a server that loads an extract must store the same trees as the original did."""

import re
from os.path import commonprefix

import pytest

import expression_cases
from harness.session import literal
from type_values import DEFINITIONS, TYPES

STORED = """
    SELECT place, pg_get_expr(tree, relation), tree FROM (
        SELECT adrelid::regclass || ' default ' || attname, adbin, adrelid
        FROM pg_attrdef JOIN pg_attribute ON (attrelid, attnum) = (adrelid, adnum)
        UNION ALL SELECT conrelid::regclass || ' check ' || conname, conbin, conrelid FROM pg_constraint
        UNION ALL SELECT typname || ' default', typdefaultbin, 0 FROM pg_type
        UNION ALL SELECT indexrelid::regclass || ' keys', indexprs, indrelid FROM pg_index
        UNION ALL SELECT indexrelid::regclass || ' predicate', indpred, indrelid FROM pg_index
        UNION ALL SELECT partrelid::regclass || ' keys', partexprs, partrelid FROM pg_partitioned_table
        UNION ALL SELECT relname || ' bound', relpartbound, oid FROM pg_class
    ) stored (place, tree, relation) WHERE tree IS NOT NULL"""
# What may differ in a tree. The printed expression still shows columns, values and users' objects.
INCIDENTAL = [
    r":(location|list_start|list_end|varattno|varoattno|varattnosyn|fieldnum) -?\d+",
    r":(func|relabel|coerce|coercion|convert|row_)format [012]",
    r"\{CONST :consttype 23 [^{}]*:constisnull true[^{}]*\} ",  # stands for a dropped field
    r":consttype (?!16 |23 )\d+ [^{}]*",
    r"\b(1[6-9]|[2-9]\d)\d{3}\b",
]


def stored(cluster, dbname):
    """By place: the expression as the server prints it, and its tree, which also tells overloads apart."""
    with cluster.session(dbname) as session:
        rows = session.run("SET search_path = ''", STORED)
    return {place: (text, re.sub("|".join(INCIDENTAL), "", tree)) for place, text, tree in rows}


def rescue(walsift, cluster, *options, dbname="postgres", status=0):
    """Loads an extract of the database into a new one, `rescued`."""
    backup = cluster.base_backup()
    cluster.flush()
    source = ["--base-backup", backup, "--dbname", dbname]
    outcome = walsift("extract", cluster.archive, *source, *options, status=status)
    cluster.run("CREATE DATABASE rescued")
    cluster.psql(outcome.stdout, "rescued")
    return outcome


def difference(was, found):
    start = max(0, len(commonprefix([was, found])) - 150)
    return f"\n  was {was[start : start + 300]}\n  now {found[start : start + 300]}"


def assert_stored_alike(cluster, dbname="postgres"):
    original, rescued = stored(cluster, dbname), stored(cluster, "rescued")
    assert rescued.keys() == original.keys()
    differences = [
        f"{place}: {difference(was, found)}"
        for place, forms in original.items()
        for was, found in zip(forms, rescued[place], strict=True)
        if was != found
    ]
    assert not differences, "\n".join(differences)


@pytest.mark.every_major
def test_every_kind_of_expression_is_stored_as_it_was(walsift, cluster):
    expression_cases.create_all(cluster)
    rescue(walsift, cluster)
    assert len(stored(cluster, "postgres")) > 100
    assert_stored_alike(cluster)


def test_a_default_of_every_type(walsift, cluster):
    cluster.run(DEFINITIONS)
    for number, (name, (edges, _, since)) in enumerate(TYPES.items()):
        if cluster.major >= since:
            defaults = [f"{name} DEFAULT {literal(value)}" for value in edges if len(value) < 1000]
            columns = (
                f"c{i} {column}" for i, column in enumerate([*defaults, f"{name}[] DEFAULT '{{NULL}}'"])
            )
            cluster.run(f"CREATE TABLE t{number} ({', '.join(columns)})")
    rescue(walsift, cluster)
    assert_stored_alike(cluster)


def test_names_and_constants_in_another_encoding(walsift, cluster):
    cluster.run("CREATE DATABASE latin ENCODING 'LATIN1' TEMPLATE template0")
    cluster.psql(
        """CREATE TABLE "tablé" (
               n serial, "é" text DEFAULT 'ü' CHECK (concat("é", 'ß') <> XMLELEMENT(NAME "ñ")::text))""",
        "latin",
    )
    rescue(walsift, cluster, dbname="latin")
    printed = [
        {place: text for place, (text, _) in stored(cluster, name).items()} for name in ("latin", "rescued")
    ]
    assert printed[0] == printed[1]


def test_users_functions_are_found_again_beside_the_live_table(walsift, cluster):
    cluster.run("""
        CREATE FUNCTION "F"(bigint, VARIADIC ":a b" text[] DEFAULT '{}') RETURNS int
            IMMUTABLE LANGUAGE sql AS 'SELECT 1';
        CREATE FUNCTION parts(int, OUT a int, INOUT b int) IMMUTABLE LANGUAGE sql AS 'SELECT 1, 2';
        CREATE DOMAIN short AS varchar(2);
        CREATE FUNCTION size(short) RETURNS int IMMUTABLE LANGUAGE sql AS 'SELECT 1';
        CREATE OPERATOR + (LEFTARG = int, RIGHTARG = int, FUNCTION = int4mi);
        CREATE OPERATOR `? (RIGHTARG = int, FUNCTION = int4um);
        CREATE TABLE t (
            id serial, n int CHECK ("F"(n) + "F"(n, 'a') + "F"(1, VARIADIC ":a b" => '{}') > 0),
            v text CHECK (size(v) > 0),
            CHECK (n OPERATOR(public.+) (`? n) > (parts(n, n)).b AND t IS NOT NULL));
        CREATE FUNCTION "F"(int) RETURNS int LANGUAGE sql AS 'SELECT -1'""")
    backup = cluster.base_backup()
    cluster.flush()
    cluster.psql(walsift("extract", cluster.archive, "--base-backup", backup, "--into", "copy").stdout)
    found = stored(cluster, "postgres")
    original = {place: forms for place, forms in found.items() if place.startswith("public.t ")}
    assert len(original) == 4
    for place, (text, tree) in original.items():
        expected = text.replace("public.t_id_seq", "copy.t_id_seq"), tree
        assert found[place.replace("public.", "copy.")] == expected


def test_a_cast_that_the_server_does_not_print_still_holds(walsift, cluster):
    cluster.run("""
        CREATE TYPE cut AS (v varchar(2));
        CREATE TABLE t (a text, same boolean GENERATED ALWAYS AS (ROW(a)::cut = ROW('ab')::cut
                        AND ROW(a)::cut IS NOT DISTINCT FROM ROW('ab')::cut) STORED);
        INSERT INTO t VALUES ('abc'), ('b')""")
    rescue(walsift, cluster)
    assert cluster.psql("TABLE t", "rescued") == cluster.psql("TABLE t") == "abc|t\nb|f"


@pytest.mark.majors(13)
def test_a_postfix_operator(walsift, cluster):
    cluster.run("CREATE TABLE t (n int CHECK ((n !) - 1 > 0))")
    rescue(walsift, cluster)
    assert_stored_alike(cluster)


@pytest.mark.majors(18)
def test_the_modifier_of_an_extensions_type(walsift, cluster, require):
    require((cluster.bindir.parent / "share/extension/vector.control").exists(), "pgvector")
    cluster.run("CREATE EXTENSION vector; CREATE TABLE t (v vector(2) DEFAULT '[1,2]', w halfvec(3)[])")
    rescue(walsift, cluster)
    types = """SELECT format_type(atttypid, atttypmod) FROM pg_attribute
               WHERE attrelid = 't'::regclass AND attnum > 0 ORDER BY attnum"""
    assert cluster.psql(types, "rescued").split() == ["vector(2)", "halfvec(3)[]"]
    assert_stored_alike(cluster)


def test_what_has_no_exact_sql_is_named_and_the_rows_still_come(walsift, cluster):
    cluster.run(f"""
        CREATE EXTENSION citext; CREATE EXTENSION ltree;
        CREATE TABLE t (
            c citext, l ltree, n int CONSTRAINT kept CHECK (n > 0),
            CONSTRAINT unnamed_operator CHECK (NULLIF(c, 'A') IS NOT NULL),
            CONSTRAINT unknown_constant CHECK (l ~ 'a.*'),
            CONSTRAINT array_of_oids CHECK ('{{t}}'::regclass[] IS NOT NULL),
            CONSTRAINT deep CHECK (n{" + 1" * 600} > 0),
            CONSTRAINT nearly_as_deep CHECK (n{" + 1" * 490} > 0));
        INSERT INTO t VALUES ('b', 'a.b', 1)""")
    outcome = rescue(walsift, cluster, status=3)
    reasons = {
        "unnamed_operator": 'NULLIF compares with OPERATOR("public".=)',
        "unknown_constant": "constant of type lquery",
        "array_of_oids": "constant of type regclass[]",
        "deep": "over 1000 deep",
    }
    for name, reason in reasons.items():
        assert any(name in line and reason in line for line in outcome.stderr.splitlines()), name
    checks = "SELECT conname FROM pg_constraint WHERE conrelid = 't'::regclass ORDER BY 1"
    assert cluster.psql(checks, "rescued").split() == ["kept", "nearly_as_deep"]
    assert cluster.psql("TABLE t", "rescued") == "b|a.b|1"
