"""Expressions for the catalogs to store, by the first major that has their syntax."""

from harness.cluster import Cluster

OBJECTS = r"""
CREATE EXTENSION hstore; CREATE EXTENSION citext; CREATE EXTENSION ltree;
CREATE SCHEMA "odd ""schema";
CREATE TYPE "odd ""schema"."mo'od" AS ENUM ('sad', 'it''s \ fine');
CREATE TYPE pair AS (x int, gone int, "y z" varchar(5));
ALTER TYPE pair DROP ATTRIBUTE gone;
CREATE DOMAIN positive AS int DEFAULT 1.5 CHECK (VALUE > 0);
CREATE DOMAIN short AS varchar(3) DEFAULT 'abc' CHECK (VALUE IN ('abc', 'x') AND VALUE ~ '^\w');
CREATE DOMAIN numbers AS int[] CHECK (VALUE[1] IS NOT NULL);
CREATE DOMAIN flag AS boolean;
CREATE DOMAIN couple AS pair CHECK ((VALUE).x > 0);
CREATE COLLATION bytewise FROM "C";
CREATE SEQUENCE "odd ""schema".U&"se'q\000a\\q";
"""

COLUMNS = r"""
    s smallint, i int, b bigint, n numeric(8, 2), f float8, t text, v varchar(10), w varchar(20), c char(3),
    o boolean, y bytea, bits varbit, d date, tm time, ts timestamp, tz timestamptz, iv interval, a int[],
    va varchar(4)[], j json, jb jsonb, x xml, r int4range, p pair, cp couple, m "odd ""schema"."mo'od",
    pos positive, sh short, ns numbers, fl flag, h hstore, ci citext, lt ltree, pt point,
    "select" int, "A "" :b" int, U&"line\000a\\q" int, "é" int
"""

_SINCE = {
    12: r"""
        "select" + "A "" :b" + U&"line\000a\\q" + "é"
        tableoid
        subject
        ROW(subject.*::subject, 1)
        (subject).i
        -1, 0, 2147483647, -2147483648, 2147483648, 1.50, -1.5, 1e3, 1e-3, 5::numeric, 5::bigint, '5'::bigint
        -(5::int), -(1.5::numeric), - i, + i, @ i, ~ i, |/ f, - - i, (-1)::text, -1::bigint
        true, false, NULL, NULL::int, NULL::varchar(3), NULL::positive, 'text', 'x'::cstring, B'101', X'1F'
        E'a\'b\\c\nd\\.\n\\q', ':USER :''USER'' `id` $$ -- /*', 'é€😀', '', ' ', '{} () <> [ ]'
        'a'::varchar(3), 'a'::char, 'a'::"char", 'a'::name, 1.5::numeric(4, 1), '1'::bit(3), '1'::"bit"
        interval '1' day, interval '1.5' second(0)
        '1 day'::interval::interval(2), '1:2'::interval minute to second
        '12:00'::time(1), '12:00+02'::timetz(2), '2020-01-01'::timestamp(3), '2020-01-01'::timestamptz(0)
        '{a}'::varchar(2)[], '{1 day}'::interval day[], '{1}'::numbers, '(1,a)'::pair, '(1,a)'::couple
        'x'::short, 1::positive, '{1}'::positive[], 'sad'::"odd ""schema"."mo'od", m > 'it''s \ fine'
        nextval(E'"odd ""schema"."se''q\n\\q"'), nextval('no_such'::text), 'pg_class'::regclass, '-'::regclass
        'int'::regtype, 'varchar[]'::regtype, 'pair'::regtype, 'now'::regproc, 'lower(text)'::regprocedure
        '||/'::regoper, '+(int,int)'::regoperator, '-(NONE,int)'::regoperator, '->(hstore,text)'::regoperator
        'simple'::regdictionary, to_tsvector('english', t), '"odd ""schema"'::regnamespace
        i + s * b - n / f, (i + 1) * 2, i - (s - b), i % 2, 2 ^ i, i << 2, i & 3, i # 1, t || v || c || i
        i = 1, s = 1, b > 1, n >= 0, f < 1, v = 'a', v = w, c = 'a', c = t, d < ts, ts < tz, pos = 1, sh = 'x'
        t LIKE 'a%', v NOT ILIKE 'a!%' ESCAPE '!', t SIMILAR TO 'a*', t !~* 'a'
        jb ? 'a', jb #>> '{a,b}', r @> i
        h -> 'a', h ? 'a', ci = 'a', ci = t, ci IN ('a', 'b'), lt <@ 'a.b', akeys(h), pt <-> '(0,0)'
        o AND o AND o, o AND (o AND o), (o OR o) AND NOT o, NOT NOT o, fl AND fl, NOT fl
        i BETWEEN 1 AND 2 AND o, i NOT BETWEEN 1 AND 2 OR o, i BETWEEN SYMMETRIC s AND b
        i IN (1, 2), v IN ('a', 'b'), c NOT IN ('a', 'b'), b IN (1, 2)
        n IN (1, 2.5), i IN (s, 1, 2), sh IN ('x', 'y')
        v IN ('a'::varchar(3), 'b'::varchar(3)), i = ANY (a), i > ALL ('{1,2}'), t LIKE ANY (va), i = ANY (ns)
        i IS NULL, v IS NOT NULL, p IS NULL, p IS DISTINCT FROM NULL
        cp IS NOT DISTINCT FROM NULL, (i, t) IS NULL
        o IS TRUE, o IS NOT TRUE, o IS FALSE, fl IS NOT FALSE, o IS UNKNOWN, o IS NOT UNKNOWN
        i IS DISTINCT FROM b, v IS NOT DISTINCT FROM 'a', (i, t) IS DISTINCT FROM (1, 'a')
        ROW(i, t)::record IS DISTINCT FROM ROW(1, t), ROW(i, t)::record = ROW(1, t), p = ROW(1, 'a')::pair
        (i, v) < (1, 'a'), (i, v) = (1, 'a'), (s, n, d) >= (b, 1, ts), ROW(), ROW(1, 'a'), (i, NULL)
        ROW(s, t)::pair, ROW(1, 'a')::couple, (p).x, (p)."y z", (cp).x, (ARRAY[p])[1].x
        (pg_stat_file(t)).modification, (CASE WHEN o THEN p END).x, (COALESCE(p, p)).x
        i::text, t::int, i::bigint, n::int, v::text, v::varchar, t::varchar(3), i::varchar(3), n::numeric(3)
        i::positive, b::positive, t::short, pos::int, pos::bigint, sh::text
        ts::date, tz::timestamp(0), i::bit(4)
        a::bigint[], a::text, va::text[], a::varchar(2)[], a::numbers, int8(i), text(i), text(v), i::text::int
        ARRAY[1, 2], ARRAY[s, b], ARRAY[]::text[], ARRAY[[1, 2], [i, 4]]
        ARRAY[a, a], ARRAY['a', NULL], ARRAY[pos]
        v IN ('a'::varchar(3), 'b'), ARRAY[v, w]::text, ARRAY[[v, w], [v, v]]::text
        ARRAY[1, 2]::numeric[], ARRAY[v, v]::varchar(10)[]::text[]
        ARRAY[1]::text, ARRAY[1]::numbers, ARRAY[]::numbers
        a[1], a[b], a[1][2], (a[1:2])[1], a[s:"select"], a[:2], a[1:], a[:]
        a[1:2][3], ns[1], pt[0], (a || 1)[1]
        CASE WHEN o THEN 1 END
        CASE WHEN fl THEN s WHEN i > 1 THEN b ELSE 1.5 END, CASE WHEN o THEN v ELSE w END
        CASE i WHEN 1 THEN 'a' WHEN b THEN t END
        CASE v WHEN 'a' THEN 1 WHEN w THEN 2 END, CASE 'a' WHEN t THEN 1 END
        CASE n WHEN 1 THEN CASE m WHEN 'sad' THEN pos END END
        COALESCE(s, b, 0), COALESCE(v, 'a'), NULLIF(v, ''), NULLIF(n, 0), GREATEST(i, n), LEAST(d, ts, NULL)
        t COLLATE "C", (t || v) COLLATE "C", lower(v COLLATE "C")
        (v COLLATE "C")::text, (v COLLATE "C")::char(2)
        v COLLATE bytewise < 'a'
        now(), lower(v), left(t, 1), round(n, 1), round(i), "char"(t)
        "numeric"(i), date_trunc('day', d), length(c)
        concat(i, 'a', NULL), concat(VARIADIC a), format('%s', t)
        jsonb_extract_path(jb, 'a', v), cardinality(ns)
        jsonb_extract_path(jb, VARIADIC va), make_interval(days => s), make_interval(1, secs => 2, mins => i)
        jsonb_set(jb, '{a}', '1'), jsonb_extract_path(from_json => jb, VARIADIC path_elems => ARRAY['a'])
        EXTRACT(year FROM d), EXTRACT(epoch FROM iv), EXTRACT('DOW' FROM tz), date_part('day', ts)
        tz AT TIME ZONE 'UTC', ts AT TIME ZONE v, d AT TIME ZONE iv, (ts + iv) AT TIME ZONE (t || 'a')
        TRIM(t), TRIM(v), TRIM(LEADING FROM t), TRIM(TRAILING 'x' FROM c), TRIM(BOTH y FROM y), btrim(v)
        TRIM(LEADING 'x' FROM t), TRIM(TRAILING FROM t), POSITION('a' IN v)
        POSITION(B'1' IN bits), COLLATION FOR (t)
        SUBSTRING(t FROM 2), SUBSTRING(v FROM s FOR 2), SUBSTRING(t FOR 2)
        SUBSTRING(v FROM 'a'), substring(t, 1, 2)
        SUBSTRING(t FROM 'a' FOR '#'), OVERLAY(v PLACING 'a' FROM 1), OVERLAY(y PLACING y FROM 1 FOR 2)
        (d, d) OVERLAPS (d, iv), (ts, ts) OVERLAPS (ts, ts), xmlexists('/a' PASSING x)
        CURRENT_DATE, CURRENT_TIME, CURRENT_TIME(1), CURRENT_TIMESTAMP
        CURRENT_TIMESTAMP(0), LOCALTIME, LOCALTIME(2)
        LOCALTIMESTAMP, LOCALTIMESTAMP(3), CURRENT_ROLE, CURRENT_USER, USER, SESSION_USER, CURRENT_CATALOG
        CURRENT_SCHEMA, current_schema(), "current_user"()
        XMLCONCAT(x, '<a/>'), XMLELEMENT(NAME a), XMLELEMENT(NAME "B", XMLATTRIBUTES(i, 'v' AS "xml"), t, 'c')
        XMLFOREST(i, t AS "U"), XMLPARSE(DOCUMENT v), XMLPARSE(CONTENT t PRESERVE WHITESPACE), x IS DOCUMENT
        XMLPI(NAME p), XMLPI(NAME p, v), XMLROOT(x, VERSION '1.0')
        XMLROOT(x, VERSION NO VALUE, STANDALONE YES)
        XMLROOT(x, VERSION t, STANDALONE NO VALUE), XMLSERIALIZE(CONTENT x AS text)
        XMLSERIALIZE(DOCUMENT x AS varchar(9)), XMLSERIALIZE(CONTENT x AS varchar) || 'a'
    """,
    13: r"""
        NORMALIZE(v), NORMALIZE(t, NFKD), t IS NORMALIZED, v IS NOT NFD NORMALIZED, '"C"'::regcollation
    """,
    14: r"""
        (ROW(1, 2)).f2
        jb['a'], jb[1][v], h['a'], SUBSTRING(t SIMILAR 'a' ESCAPE '#')
        int4multirange(r, r), TRIM(LEADING y FROM y)
    """,
    16: r"""
        SYSTEM_USER, XMLSERIALIZE(DOCUMENT x AS text INDENT), JSON_OBJECT(), JSON_ARRAY(RETURNING jsonb)
        JSON_OBJECT('a': i, t VALUE jb ABSENT ON NULL WITH UNIQUE KEYS)
        JSON_OBJECT(v: t FORMAT JSON RETURNING text)
        JSON_ARRAY(1, 'a', NULL NULL ON NULL RETURNING varchar(30)), JSON_ARRAY(y FORMAT JSON ENCODING UTF8)
        JSON_ARRAY(i RETURNING bytea FORMAT JSON ENCODING UTF8), JSON_ARRAY(j RETURNING jsonb FORMAT JSON)
        t IS JSON, v IS NOT JSON OBJECT, jb IS JSON ARRAY, j IS JSON SCALAR WITH UNIQUE KEYS, y IS JSON
    """,
    17: r"""
        tz AT LOCAL, JSON(t), JSON('{}' WITH UNIQUE KEYS), JSON(y FORMAT JSON ENCODING UTF8), JSON_SCALAR(i)
        JSON_SERIALIZE(j), JSON_SERIALIZE(t RETURNING bytea)
        JSON_EXISTS(jb, '$.a'), JSON_EXISTS(t, '$' TRUE ON ERROR)
        JSON_VALUE(jb, '$.a')
        JSON_VALUE(j, '$[$n]' PASSING i AS n, 'a' AS ":b c" RETURNING int ERROR ON ERROR)
        JSON_VALUE(jb, t RETURNING bigint DEFAULT 1 ON EMPTY DEFAULT '2' ON ERROR)
        JSON_VALUE(jb, '$' RETURNING short)
        JSON_QUERY(jb FORMAT JSON, '$')
        JSON_QUERY(t FORMAT JSON, '$' RETURNING text WITH WRAPPER EMPTY ARRAY ON EMPTY)
        JSON_QUERY(jb, '$' WITH CONDITIONAL WRAPPER)
        JSON_QUERY(jb, '$' WITHOUT WRAPPER OMIT QUOTES EMPTY OBJECT ON ERROR)
    """,
}

TABLES = r"""
CREATE TABLE defaults (
    a serial, b bigint DEFAULT 1, c smallint DEFAULT -1, d numeric(5,
    2) DEFAULT 0, e varchar(3) DEFAULT 'abc',
    f varchar(3) DEFAULT NULL, g text DEFAULT 5, h date DEFAULT now(),
    i timestamp(0) DEFAULT CURRENT_TIMESTAMP,
    j interval(1) DEFAULT '1.25 s', k positive DEFAULT 2, l short DEFAULT 'x', m pair DEFAULT ROW(1, 'a'),
    n bigint[] DEFAULT ARRAY[1], o varchar(2)[] DEFAULT '{}', p boolean DEFAULT (1 < 2 AND NOT false),
    q text DEFAULT ('a' COLLATE "C"), r citext DEFAULT 'a'::text,
    s bit(2) DEFAULT B'10', t float4 DEFAULT 0.1,
    u timestamp DEFAULT (now() AT TIME ZONE 'utc'), v bigint GENERATED ALWAYS AS (a * c) STORED,
    w varchar(9) GENERATED ALWAYS AS (upper(e) || g) STORED);
CREATE INDEX ON defaults (lower(e), b, (a + 1) DESC, (g COLLATE "C"), (e::text),
    ((m).x), (n[1]), COALESCE(b, 0));
CREATE UNIQUE INDEX ON defaults (a) WHERE e IN ('a', 'b') AND b BETWEEN 1 AND 2;
CREATE INDEX ON defaults (a) WHERE p;

CREATE TABLE parent (a int, CHECK (parent IS NOT NULL) NO INHERIT, CHECK (a > 0));
CREATE TABLE child (gone int, b int CHECK (b > a)) INHERITS (parent);
ALTER TABLE child DROP gone;

CREATE TABLE ranges (d date, t text, n numeric(4, 1)) PARTITION BY RANGE (d, lower(t), (n + 1));
CREATE TABLE ranges_low PARTITION OF ranges
    FOR VALUES FROM (MINVALUE, MINVALUE, MINVALUE) TO ('2020-01-01', 'a''b', -1.5);
CREATE TABLE ranges_high PARTITION OF ranges
    FOR VALUES FROM ('2021-01-01', E'\\\n', 2) TO ('infinity', MAXVALUE, MAXVALUE);
CREATE TABLE ranges_rest PARTITION OF ranges DEFAULT;
CREATE TABLE lists (m "odd ""schema"."mo'od", o boolean, s short) PARTITION BY LIST (m);
CREATE TABLE lists_sad PARTITION OF lists FOR VALUES IN ('sad', NULL) PARTITION BY LIST (o);
CREATE TABLE lists_true PARTITION OF lists_sad FOR VALUES IN (true) PARTITION BY LIST (s);
CREATE TABLE lists_x PARTITION OF lists_true FOR VALUES IN ('x') PARTITION BY HASH (m, (s || 'a'));
CREATE TABLE lists_hash PARTITION OF lists_x FOR VALUES WITH (MODULUS 4, REMAINDER 3);
"""


def create_all(cluster: Cluster) -> None:
    """Each line of expressions becomes a check of the table `subject`."""
    cluster.run(OBJECTS, TABLES, f"CREATE TABLE subject ({COLUMNS})")
    texts = (text for since, text in _SINCE.items() if since <= cluster.major)
    for number, line in enumerate(line for text in texts for line in text.strip().split("\n")):
        cluster.run(f"ALTER TABLE subject ADD CONSTRAINT c{number} CHECK (num_nulls({line}) >= 0)")
