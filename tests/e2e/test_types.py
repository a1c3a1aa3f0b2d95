"""Every type's text, held against what the server prints. WALSIFT_SEED chooses other random values."""

import os
from random import Random

import pytest

from harness.audit import as_text
from harness.session import SqlError, literal
from type_values import DEFINITIONS, TYPES, VECTOR_TYPES, random_array

SEED = int(os.environ.get("WALSIFT_SEED", "1"))
# Those from 1 to 34 can be a database's. 6 is UTF8, and 7 MULE_INTERNAL, which has no conversion to it.
SERVER_ENCODINGS = "SELECT pg_encoding_to_char(id) FROM generate_series(1, 34) id WHERE id NOT IN (6, 7)"


def decode(walsift, cluster, start, *options, dbname="postgres", status=0):
    catalog = walsift.snapshot(cluster, dbname=dbname)
    cluster.flush()
    return walsift("rows", cluster.archive, "--catalog", catalog, "--start", start, *options, status=status)


def new_rows(outcome):
    return [
        (event["table"], as_text(event["after"]))
        for event in outcome.json_lines()
        if event["op"] in ("insert", "update")
    ]


def fill(cluster, types):
    """A table for each type, with its values and arrays of them behind a byte that upsets their alignment."""
    tables = {}
    for name, (edges, generate, since) in types.items():
        if cluster.major < since:
            continue
        random = Random(f"{SEED} {name}")
        values = edges + [str(generate(random)) for _ in range(60 if generate else 0)]
        arrays = ["{}"] + [random_array(random, values, ";" if name == "box" else ",") for _ in range(6)]
        rows = [f"({literal(value)}, NULL)" for value in values] + [
            f"(NULL, {literal(array)})" for array in arrays
        ]
        table = f"t{len(tables)}"
        tables[table] = name
        cluster.run(
            f"CREATE TABLE {table} (id serial, pad bool DEFAULT true, value {name}, list {name}[])",
            f"INSERT INTO {table} (value, list) VALUES {', '.join(rows)}",
        )
    return tables


def assert_printed_alike(walsift, cluster, types):
    start = cluster.checkpoint()
    tables = fill(cluster, types)
    outcome = decode(walsift, cluster, start, "--format", "json")
    assert "warning" not in outcome.stderr
    found = {(table, row["id"]): (row["value"], row["list"]) for table, row in new_rows(outcome)}
    differences = {}
    for table, name in tables.items():
        for key, *expected in cluster.run(f"SELECT id, value, list FROM {table}"):
            if (printed := found.pop((table, key))) != tuple(expected):
                differences.setdefault(name, f"{printed!r:.400} is not {expected!r:.400}")
    assert not differences, "\n".join(f"{name}: {difference}" for name, difference in differences.items())
    assert not found


@pytest.mark.every_major
def test_every_type_prints_as_the_server_does(walsift, cluster):
    cluster.run(DEFINITIONS)
    assert_printed_alike(walsift, cluster, TYPES)


def test_floats_whose_shortest_digits_lie_halfway(walsift, cluster):
    """Few digits times a large power of ten, and powers of two, where the neighbours are not equally far."""
    cluster.run("CREATE TABLE t (r real, d float8)")
    start = cluster.checkpoint()
    expected = cluster.run("""INSERT INTO t SELECT least(x, 1e38), x FROM (
        SELECT digits * 10::numeric ^ power FROM generate_series(1::numeric, 2999, 2) digits,
             generate_series(4, 24) power
        UNION ALL SELECT 2::numeric ^ power FROM generate_series(0, 1023) power) numbers (x) RETURNING *""")
    found = new_rows(decode(walsift, cluster, start, "--format", "json"))
    assert {(row["r"], row["d"]) for _, row in found} ^ set(expected) == set()


def test_no_built_in_type_is_left_out(cluster):
    cluster.run(DEFINITIONS)
    tried = ", ".join(
        f"pg_typeof(NULL::{name})" for name, values in TYPES.items() if values.since <= cluster.major
    )
    others = cluster.run(f"""SELECT typname FROM pg_type WHERE oid < 10000 AND typtype IN ('b', 'r', 'm')
                             AND typcategory NOT IN ('A', 'Z') AND typname !~ '^reg'
                             AND oid NOT IN ({tried})""")
    assert {name for (name,) in others} <= {"aclitem", "gtsvector"}


@pytest.mark.majors(18)
def test_pgvector(walsift, cluster, require):
    require((cluster.bindir.parent / "share/extension/vector.control").exists(), "pgvector")
    cluster.run("CREATE EXTENSION vector")
    assert_printed_alike(walsift, cluster, VECTOR_TYPES)


@pytest.mark.few_majors
def test_defaults_of_added_columns(walsift, cluster):
    """A snapshot has them only as text, and the rows that were there before do not have them at all."""
    cluster.run(DEFINITIONS, "CREATE TABLE t (id int)", "INSERT INTO t VALUES (1)")
    random = Random(SEED)
    for name, (edges, generate, since) in TYPES.items():
        values = [edge for edge in edges if len(edge) < 200][:8] + [
            str(generate(random)) for _ in range(3 if generate else 0)
        ]
        if cluster.major >= since:
            columns = (f"ADD c{random.getrandbits(48)} {name} DEFAULT {literal(value)}" for value in values)
            cluster.run(f"ALTER TABLE t {', '.join(columns)}")
    start = cluster.checkpoint()
    [expected] = cluster.run("TABLE t")
    cluster.run("DELETE FROM t")
    [event] = decode(walsift, cluster, start, "--format", "json").json_lines()
    assert tuple(as_text(event["before"]).values()) == expected


def test_other_types_come_as_hex_with_a_warning(walsift, cluster):
    cluster.run("CREATE EXTENSION isn; CREATE TABLE t (code ean13, codes ean13[])")
    start = cluster.checkpoint()
    cluster.run("INSERT INTO t VALUES ('4006381333931', '{4006381333931}')")
    outcome = decode(walsift, cluster, start, "--format", "json")
    stored = "\\x" + (2 * 4006381333931).to_bytes(8, "little").hex()
    assert new_rows(outcome) == [("t", {"code": stored, "codes": f'{{"\\{stored}"}}'})]
    assert "ean13" in outcome.stderr


# Each sequence of bytes that the server can turn into UTF-8, as one row.
EVERY_CHARACTER = """
CREATE TABLE t (bytes bytea, s text);
CREATE FUNCTION converts(b bytea) RETURNS bool LANGUAGE plpgsql AS $$
BEGIN
  RETURN convert(b, getdatabaseencoding(), 'UTF8') IS NOT NULL;
EXCEPTION WHEN OTHERS THEN
  RETURN false;
END $$;
INSERT INTO t SELECT b, convert_from(b, getdatabaseencoding()) FROM (
  SELECT decode(prefix || to_hex(x) || to_hex(y), 'hex')
  FROM unnest(CASE getdatabaseencoding()
              WHEN 'EUC_TW' THEN '{"",8ea1,8ea2,8ea3,8ea4,8ea5,8ea6,8ea7}' ELSE '{"",8f}' END::text[]
       ) prefix,
       generate_series(142, 254) x, generate_series(161, 254) y
  WHERE getdatabaseencoding() LIKE 'EUC%' AND (x > 160 OR x = 142)
  UNION ALL SELECT decode(to_hex(x), 'hex') FROM generate_series(128, 255) x
) candidates (b) WHERE converts(b);
"""


def test_every_character_of_every_server_encoding(walsift, cluster):
    differences = {}
    for (encoding,) in cluster.run(SERVER_ENCODINGS):
        name = encoding.lower()
        cluster.run(f"CREATE DATABASE {name} TEMPLATE template0 ENCODING '{encoding}' STRATEGY file_copy")
        start = cluster.checkpoint()
        with cluster.session(name) as session:
            expected = set(session.run(EVERY_CHARACTER, "TABLE t"))
        outcome = decode(walsift, cluster, start, "--format", "json", dbname=name, status=None)
        found = {(row["bytes"], row.get("s")) for _, row in new_rows(outcome)}
        cluster.run(f"DROP DATABASE {name}")
        assert len(expected) > 80
        if found != expected:
            differences[encoding] = sorted(found ^ expected, key=str)
    assert differences == {}


def test_names_nested_values_and_filters_in_another_encoding(walsift, cluster):
    cluster.run("CREATE DATABASE latin TEMPLATE template0 ENCODING 'LATIN9'")
    start = cluster.checkpoint()
    with cluster.session("latin") as session:
        [expected] = session.run(
            "CREATE TYPE état AS ENUM ('prêt')",
            "CREATE TABLE café (é état, t text, l text[], j jsonb, v tsvector, x xml, n name)",
            "CREATE PUBLICATION où FOR TABLE café WHERE (t LIKE '_é' AND j ->> 'é' = '€' AND t < 'é')",
            "INSERT INTO café (t) VALUES ('éé')",
            """INSERT INTO café VALUES ('prêt', '€é', '{€}', '{"é": "€"}', 'œ', '<a>é</a>', 'ß')""",
            "SELECT * FROM café WHERE n = 'ß'",
        )
    outcome = decode(walsift, cluster, start, "--format", "json", "--publication", "où", dbname="latin")
    assert new_rows(outcome) == [("café", dict(zip("étljvxn", expected, strict=True)))]


def test_bytes_that_are_no_text_are_declared_unknown(walsift, cluster):
    cluster.run("CREATE DATABASE bytes TEMPLATE template0 ENCODING 'SQL_ASCII'")
    start = cluster.checkpoint()
    with cluster.session("bytes") as session:
        session.run("CREATE TABLE t (good text, bad text)", r"INSERT INTO t VALUES ('é', E'\xe9')")
        with pytest.raises(SqlError, match="invalid byte sequence"):
            session.run("TABLE t")
    event = decode(walsift, cluster, start, "--format", "json", dbname="bytes", status=3).json_lines()[-1]
    assert (event["after"], event["unknown"]) == ({"good": "é"}, ["bad"])
