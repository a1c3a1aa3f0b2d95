"""PostGIS's geometry and geography, against Debian's build for PostgreSQL 15."""

import json
from pathlib import Path

import pytest

from exports import Export
from replica import Replica
from scripts import apply

pytestmark = pytest.mark.majors(15)

# P stands for a point, and R for a closed ring.
SIMPLE = [
    "POINT # (P)",
    "LINESTRING # (P, P)",
    "POLYGON # (R)",
    "POLYGON # (R, R)",
    "MULTIPOINT # ((P), EMPTY, (P))",
    "MULTILINESTRING # ((P, P), (P, P, P))",
    "MULTIPOLYGON # ((R), (R, R, R))",
    "GEOMETRYCOLLECTION # (POINT # EMPTY, GEOMETRYCOLLECTION # (POLYGON # (R), LINESTRING # EMPTY))",
    "GEOMETRYCOLLECTION # (POINT # EMPTY)",
]
CURVED = [
    "CIRCULARSTRING # (P, P, P)",
    "COMPOUNDCURVE # (CIRCULARSTRING # R)",
    "CURVEPOLYGON # (CIRCULARSTRING # R, R)",
    "MULTICURVE # ((P, P), CIRCULARSTRING # (P, P, P))",
    "MULTISURFACE # (CURVEPOLYGON # (R), (R))",
    "POLYHEDRALSURFACE # ((R), (R))",
    "TRIANGLE # (T)",
    "TIN # ((T), (T))",
]


def spelt(patterns):
    """In every dimension, and empty."""
    for pattern in [*patterns, *(pattern.split()[0] + " # EMPTY" for pattern in patterns)]:
        for dimensions in ("", "Z", "M", "ZM"):
            points = [f"{n * 1.1} {n * n / 7}" + f" {-n}" * len(dimensions) for n in range(9)]
            parts = {"#": dimensions, "R": [0, 1, 2, 3, 0], "T": [0, 1, 2, 0]}
            words = pattern.replace("(", "( ").replace(")", " )").replace(",", " ,").split()
            for place, word in enumerate(words):
                if word in ("R", "T"):
                    words[place] = f"({', '.join(points[n] for n in parts[word])})"
                elif word in ("P", "#"):
                    words[place] = points[place % 9] if word == "P" else dimensions
            yield " ".join(words)


SETUP = """
CREATE EXTENSION postgis;
CREATE TYPE visit AS (place geometry, area geography);
CREATE TABLE shapes (id serial PRIMARY KEY, g geometry, area geography, list geometry[], v visit);
CREATE TABLE typed (id int PRIMARY KEY, p geometry(Point, 4326) NOT NULL, z geometry(LineStringZ, 3857),
                    a geography(Polygon), arc geometry(CircularStringM));
INSERT INTO typed VALUES (0, 'SRID=4326;POINT(0 0)');
ALTER TABLE typed ADD home geometry(Point, 4326) DEFAULT 'SRID=4326;POINT(7 8)';
CREATE INDEX ON typed USING gist (p);
"""
CHANGES = """
INSERT INTO shapes (g) SELECT ST_SetSRID(text::geometry, srid)
  FROM unnest($${all}$$::text[]) text, unnest(ARRAY[0, 4326, 999999]) srid;
INSERT INTO shapes (area) SELECT text::geography FROM unnest($${simple}$$::text[]) text;
INSERT INTO shapes (g) VALUES (PostGIS_AddBBox('POINT(1 2)')),
  (PostGIS_DropBBox('POLYGON((0 0,0 1,1 1,0 0))'));
INSERT INTO shapes (g) SELECT ST_MakeLine(ST_MakePoint(0, 0)) FROM generate_series(1, 2000);
INSERT INTO shapes (g) SELECT ST_MakeLine(ST_MakePoint(random(), random())) FROM generate_series(1, 2000);
UPDATE shapes SET list = ARRAY[g, NULL, 'POINT(1 1)'], v = ROW(g, area)
  WHERE id % 5 = 0 OR ST_NPoints(g) > 999;
INSERT INTO typed VALUES (1, 'SRID=4326;POINT(10 50)', 'SRID=3857;LINESTRING(0 0 1,1 1 2)',
                          'POLYGON((0 0,0 1,1 1,0 0))', 'CIRCULARSTRINGM(0 0 1,1 1 1,2 0 1)');
UPDATE typed SET p = 'SRID=4326;POINT(1 1)' WHERE id = 0;
"""
CONTENT = "SELECT s::text FROM shapes s ORDER BY id; SELECT t::text FROM typed t ORDER BY id"
TABLES = ["--table=shapes", "--table=typed"]


@pytest.fixture(scope="module")
def places(require, walsift, new_module_cluster):
    require(Path("/usr/share/postgresql/15/extension/postgis.control").exists(), "PostGIS")
    cluster = new_module_cluster()
    cluster.psql(SETUP)
    cluster.backup = cluster.base_backup()
    cluster.snapshot = walsift.snapshot(cluster)

    def array(patterns):
        return "{" + ",".join(f'"{text}"' for text in spelt(patterns)) + "}"

    cluster.psql(CHANGES.format(all=array(SIMPLE + CURVED), simple=array(SIMPLE)))
    cluster.flush()
    return cluster


def last_rows(events, table):
    return {event["after"]["id"]: event["after"] for event in events if event["table"] == table}


def test_values_read_as_the_server_prints_them(walsift, places):
    events = walsift.rows(places.archive, "--catalog", places.snapshot, *TABLES, "--op=insert,update")
    for table, columns in {"shapes": "g area list v", "typed": "p z a arc home"}.items():
        texts = ", ".join(f"{column}::text" for column in columns.split())
        rows = json.loads(places.psql(f"SELECT json_agg(x) FROM (SELECT id, {texts} FROM {table}) x"))
        assert last_rows(events, table) == {row["id"]: row for row in rows}


def test_extract_makes_the_tables_again(walsift, places):
    script = walsift("extract", places.archive, "--base-backup", places.backup, *TABLES).stdout
    places.run("CREATE DATABASE rescued")
    places.psql(script, "rescued")
    assert places.psql(CONTENT, "rescued") == places.psql(CONTENT)
    assert places.psql(r"\d typed", "rescued") == places.psql(r"\d typed")


def test_parquet_is_geoparquet(walsift, duckdb, places, tmp_path):
    source = [places.archive, "--base-backup", places.backup, "--dbname=postgres", *TABLES]
    export = Export(walsift, tmp_path / "export", "parquet", *source, "--initial-load")
    export.run()
    walsift("extract", *source, "--format=parquet", "--out", tmp_path / "plain")
    for folder in ("export", "plain"):
        files = f"'{tmp_path / folder}/typed/*.parquet'"
        [row, *_] = duckdb.query(
            f"SELECT decode(value) AS geo FROM parquet_kv_metadata({files}) WHERE key = 'geo'"
        )
        geo = json.loads(row["geo"])
        assert geo["primary_column"] == "p"
        assert {
            name: (each["edges"], each.get("crs", "WGS 84")) for name, each in geo["columns"].items()
        } == {
            "p": ("planar", "WGS 84"),
            "z": ("planar", None),
            "a": ("spherical", "WGS 84"),
            "home": ("planar", "WGS 84"),
        }
        query = f"""SELECT p::text AS p, home::text AS home, cardinality(_exact)::int AS n
                    FROM {files} WHERE id = 1"""
        assert duckdb.query(query) == [{"p": "POINT (10 50)", "home": "POINT (7 8)", "n": 0}]

    # What the column cannot hold, a curve or an SRID of its own, is in `_exact`.
    ours = duckdb.query(f"""SET enable_geoparquet_conversion = false;
        SELECT id, hex(g) AS wkb, _exact['g'] AS exact
        FROM '{tmp_path}/plain/shapes/*.parquet' WHERE g IS NOT NULL OR exact IS NOT NULL ORDER BY id""")
    theirs = places.run("""
        SELECT id, CASE WHEN is_simple THEN upper(encode(ST_AsBinary(g), 'hex')) END,
               CASE WHEN NOT is_simple OR ST_SRID(g) <> 0 THEN g::text END,
               ST_IsEmpty(g) AND ST_IsCollection(g)
        FROM shapes, LATERAL (SELECT ST_AsText(g) !~ 'CURVE|CIRC|SURFACE|TRIANGLE|TIN' AS is_simple) s
        WHERE g IS NOT NULL ORDER BY id""")
    assert len(ours) == len(theirs)
    for row, (number, wkb, exact, drops_members) in zip(ours, theirs, strict=True):
        assert (row["id"], row["exact"]) == (int(number), exact)
        assert row["wkb"] == wkb or drops_members == "t"
    assert duckdb.query(f"SELECT max(length(g::text)) > 9999 AS read FROM {export.glob('shapes')}") == [
        {"read": "true"}
    ]


def test_clickhouse_holds_the_text(walsift, clickhouse, places, tmp_path):
    source = [places.archive, "--base-backup", places.backup, "--dbname=postgres", "--table=typed"]
    replica = Replica(walsift, places, clickhouse, tmp_path, *source, "--initial-load")
    replica.replay()
    ours = clickhouse.query(f"SELECT p, arc, home FROM {replica.table('typed')} FINAL ORDER BY id")
    assert [tuple(row) for row in ours] == places.run("SELECT p, arc, home FROM typed ORDER BY id")


def test_undo_brings_them_back(walsift, places):
    before = places.psql(CONTENT)
    xid = places.value(
        "DELETE FROM shapes; UPDATE typed SET p = 'SRID=4326;POINT(2 2)'; SELECT txid_current()"
    )
    places.flush()
    script = walsift(
        "rows", places.archive, "--catalog", places.snapshot, "--xid", xid, "--format=undo"
    ).stdout
    applied = apply(places, script)
    assert applied.succeeded, applied.messages
    assert places.psql(CONTENT) == before
