"""Edge values and random values of every type, as PostgreSQL's input functions take them."""

import json
import struct
from collections.abc import Callable
from random import Random
from typing import NamedTuple

CHARACTERS = "ab Z0,;\"'\\{}()[]=>\t\n\x01\x7fé€😀"


class Values(NamedTuple):
    edges: list[str]
    random: Callable[[Random], object] | None = None
    since: int = 12


def text(r):
    return "".join(r.choices(CHARACTERS, k=r.randrange(8)))


def integer(r, bits):
    return r.getrandbits(r.randint(1, bits - 1)) * r.choice([1, -1])


def double(r):
    if r.random() < 0.5:
        return struct.unpack("d", r.randbytes(8))[0]
    return r.randint(-999, 999) * 10.0 ** r.randint(-20, 25)


def single(r):
    return (
        struct.unpack("f", r.randbytes(4))[0]
        if r.random() < 0.5
        else f"{r.randint(-999, 999)}e{r.randint(-9, 12)}"
    )


def decimal(r):
    return f"{integer(r, 120)}e{r.choice([r.randint(-40, 10), r.randint(-400, 400)])}"


def date(r):
    return f"{r.choice([r.randint(1, 4000), r.randint(1900, 2100)]):04}-{r.randint(1, 12)}-{r.randint(1, 28)}"


def clock(r):
    return f"{r.randrange(24)}:{r.randrange(60)}:{r.randrange(60)}.{r.randrange(10 ** r.randint(0, 6))}"


def zone(r):
    return f"{r.choice('+-')}{r.randrange(16)}:{r.choice([0, 30, 7]):02}:{r.choice([0, 0, 9]):02}"


def moment(r):
    return f"{date(r)} {clock(r)}{zone(r)}{r.choice(['', '', ' BC'])}"


def interval(r):
    counts = [r.choice([0, 1, -1, integer(r, bits)]) for bits in (20, 20, 31)]
    return "{} months {} days {} microseconds".format(*counts) + r.choice(["", f" {integer(r, 20)} hours"])


def address(r):
    if r.random() < 0.3:
        return ".".join(str(byte) for byte in r.randbytes(4)) + r.choice(["", f"/{r.randint(0, 32)}"])
    groups = (f"{r.choice([0, 0, 0, 1, 0xFFFF, r.getrandbits(16)]):x}" for _ in range(8))
    return ":".join(groups) + r.choice(["", f"/{r.randint(0, 128)}"])


def points(r, count):
    return ",".join(f"({double(r)},{double(r)})" for _ in range(count))


def document(r, depth=3):
    size = r.choice([0, 1, 3, 40 if depth == 1 else 2])
    match r.randrange(6 if depth else 4):
        case 0:
            return json.dumps(text(r))
        case 1:
            return decimal(r)
        case 2 | 3:
            return r.choice(["true", "false", "null", "-0.0"])
        case 4:
            return "[" + ",".join(document(r, depth - 1) for _ in range(size)) + "]"
    return "{" + " ,".join(f"{json.dumps(text(r))}:{document(r, depth - 1)}" for _ in range(size)) + "}"


def lexeme(r):
    return "'x" + text(r).replace("\\", "\\\\").replace("'", "''") + "'"


def search_vector(r):
    def positions():
        return ",".join(f"{r.randint(1, 16383)}{r.choice('ABCD')}" for _ in range(r.randint(1, 3)))

    return " ".join(lexeme(r) + r.choice(["", f":{positions()}"]) for _ in range(r.randrange(5)))


def search_query(r, depth=3):
    if depth == 0 or r.random() < 0.2:
        return lexeme(r) + r.choice(["", ":*", ":AC", ":*D"])
    operator = r.choice(["&", "|", "<->", "<0>", "<16384>"])
    return f"{r.choice(['', '', '!'])}({search_query(r, depth - 1)} {operator} {search_query(r, depth - 1)})"


def path(r, depth=3, start="$"):
    if depth == 0:
        return r.choice([start, "$v", '$"a b"', "1.50", "-2", "1e3", "null", "true", json.dumps(text(r))])
    a, b = path(r, depth - 1, start), path(r, depth - 1, start)
    steps = [".k", '."é\\""', ".*", "[*]", ".**", ".**{2}", ".**{1 to last}", ".type()", ".size()", ".abs()"]
    steps += [".floor()", ".ceiling()", ".double()", ".keyvalue()", f"[{b}, 1 to last]"]
    forms = [f"({a}){r.choice(steps)}", f"({a}) {r.choice('+-*/%')} ({b})", f"{r.choice('+-')}({a})"]
    return r.choice([*forms, f"({a}) ? ({path_predicate(r, depth - 1, '@')})"])


def path_predicate(r, depth, start):
    a, b = path(r, depth, start), path(r, depth, start)
    forms = [f"({a}) {r.choice(['==', '!=', '<', '<=', '>', '>='])} ({b})", f"exists ({a})"]
    forms += [f'({a}) starts with "x"', f'({a}) like_regex "^a\\\\." flag "{r.choice(["", "i", "smq"])}"']
    if depth == 0:
        return r.choice(forms)
    p, q = path_predicate(r, depth - 1, start), path_predicate(r, depth - 1, start)
    return r.choice([*forms, f"({p}) && ({q})", f"({p}) || ({q})", f"!({p})", f"({p}) is unknown"])


def quoted(value):
    return '"' + str(value).replace("\\", "\\\\").replace('"', '\\"') + '"'


def ranges(bound, key=None):
    def one(r):
        low, high = (r.choice([quoted(value)] * 4 + [""]) for value in sorted([bound(r), bound(r)], key=key))
        return f"{r.choice('[(')}{low},{high}{r.choice('])')}"

    return one


def multiranges(bound):
    def several(r):
        ends = sorted(bound(r) for _ in range(2 * r.randrange(12)))
        return (
            "{"
            + ",".join(f"[{quoted(a)},{quoted(b)})" for a, b in zip(ends[::2], ends[1::2], strict=True))
            + "}"
        )

    return several


def year(r):
    return f"{r.randint(1000, 9999)}-01-01"


def person(r):
    return f"({integer(r, 16)},{quoted(text(r))},{r.choice(['', 'fine'])},{quoted('{1.5,NULL}')},{double(r)})"


def pairs(r):
    return ",".join(
        f"{quoted(text(r))}=>{r.choice(['NULL', quoted(text(r))])}" for _ in range(r.randrange(5))
    )


def coordinates(r):
    return [r.randint(-2000, 2000) * 2.0 ** r.randint(-24, 4) for _ in range(r.randint(1, 9))]


DEFINITIONS = """
CREATE EXTENSION hstore; CREATE EXTENSION citext; CREATE EXTENSION ltree;
CREATE TYPE mood AS ENUM ('sad', 'fine', '', 'NULL', 'a "b", é');
CREATE DOMAIN price AS numeric(12,2);
CREATE DOMAIN small_price AS price;
CREATE DOMAIN numbers AS int[];
CREATE TYPE person AS (age smallint, gone text, name text, mood mood, scores numeric[], height float8);
ALTER TYPE person DROP ATTRIBUTE gone;
CREATE TYPE couple AS (a person, b person[], since daterange);
CREATE TYPE nothing AS ();
CREATE TYPE textrange AS RANGE (subtype = text);
CREATE TYPE floatrange AS RANGE (subtype = float8);
"""

FLOATS = [
    "0",
    "-0",
    "NaN",
    "Infinity",
    "-Infinity",
    "1e-4",
    "9e-5",
    "1e5",
    "1e6",
    "1e14",
    "1e15",
    "1e16",
    "1e23",
]
TEXTS = ["", " ", "NULL", "null", CHARACTERS, "x" * 126, "x" * 127, "long é " * 3000]
MOMENTS = ["infinity", "-infinity", "epoch", "4714-11-24 00:00+00 BC", "294276-12-31 23:59:59.999999+00"]
MOMENTS += ["0001-01-01", "0001-12-31 23:59:59.9 BC", "2000-02-29", "1999-12-31 23:59:59.999999"]
DOCUMENTS = [
    "{}",
    "[]",
    " 1.10 ",
    '{"b":1, "aa":2, "b":3}',
    '"\\u001f\\ud83d\\ude00\\/"',
    "[" * 3000 + "]" * 3000,
]
RANGES = ["empty", "(,)"]

# A name may have a comment behind it, so that values which need a later major can have an entry of their own.
TYPES = {
    "boolean": Values(["t", "f"]),
    "smallint": Values(["-32768", "32767"], lambda r: integer(r, 16)),
    "integer": Values(["-2147483648", "2147483647"], lambda r: integer(r, 32)),
    "bigint": Values(["-9223372036854775808", "9223372036854775807"], lambda r: integer(r, 64)),
    "oid": Values(["0", "4294967295"]),
    "real": Values([*FLOATS, "1e-45", "3.4028235e38", "1.17549435e-38"], single),
    "float8": Values([*FLOATS, "5e-324", "1.7976931348623157e308", "9007199254740993"], double),
    "numeric": Values(["0", "0.000", "NaN", "9" * 131072 + "." + "9" * 16383, "1e-16383", "-10000"], decimal),
    "numeric /* infinite */": Values(["Infinity", "-Infinity"], since=14),
    "numeric(5,-2)": Values(["1234567", "0"], since=15),
    "money": Values(
        ["0", "-0.01", "92233720368547758.07", "-92233720368547758.08"], lambda r: integer(r, 50) / 100
    ),
    "text": Values(TEXTS, text),
    "varchar": Values(TEXTS),
    "char(9)": Values([""], text),
    "name": Values(["x" * 63, "é" * 40], text),
    '"char"': Values(["", "a", "\\", '"', "\x01"]),
    '"char" /* octal */': Values(["\\377", "\\200"], since=15),
    "refcursor": Values(["a"]),
    "bytea": Values(["", "\\x00"], lambda r: "\\x" + r.randbytes(r.randrange(200)).hex()),
    "uuid": Values([], lambda r: r.randbytes(16).hex()),
    "varbit": Values([""], lambda r: f"{r.getrandbits(r.randint(1, 70)):b}"),
    "bit(9)": Values(["100000001"]),
    "date": Values([*MOMENTS, "5874897-12-31"], moment),
    "timestamp": Values(MOMENTS, moment),
    "timestamptz": Values(MOMENTS, moment),
    "time": Values(["00:00", "24:00", "23:59:59.999999"], clock),
    "timetz": Values(["24:00-15:59:59", "00:00+15:59:59"], lambda r: clock(r) + zone(r)),
    "interval": Values(["0", "178956970 years 7 mons", "-2147483648 days", "-0.000001 s"], interval),
    "interval /* extreme */": Values(
        ["-2562047788 hours -54.775807 s", "2562047788 hours 54.775807 s"], since=15
    ),
    "interval /* infinite */": Values(["infinity", "-infinity"], since=17),
    "inet": Values(
        ["::", "::1", "::2", "::1.2.3.4", "::ffff:1.2.3.4", "::0.0.1.0", "1:0:0:1::", "0.0.0.0/0"], address
    ),
    "cidr": Values(["10/8", "1.2.3.4", "::/0", "2001:db8::/32", "::ffff:1.2.3.0/120", "1:0:1::/48", "::1"]),
    "macaddr": Values([], lambda r: r.randbytes(6).hex(":")),
    "macaddr8": Values([], lambda r: r.randbytes(8).hex(":")),
    "point": Values(["(NaN,-Infinity)", "(-0,0)"], lambda r: points(r, 1)),
    "line": Values(["{1,-1,0}", "{0,1e30,0.1}"]),
    "lseg": Values([], lambda r: points(r, 2)),
    "box": Values([], lambda r: points(r, 2)),
    "path": Values(["[(0,0),(1,1)]"], lambda r: f"({points(r, r.randint(1, 5))})"),
    "polygon": Values([], lambda r: f"({points(r, r.randint(1, 5))})"),
    "circle": Values(["<(0,0),0>"], lambda r: f"<{points(r, 1)},{abs(double(r))}>"),
    "json": Values(DOCUMENTS, document),
    "jsonb": Values(DOCUMENTS, document),
    "jsonpath": Values(
        ["strict $", "$" + ".a" * 2000], lambda r: r.choice([path(r), path_predicate(r, 2, "$")])
    ),
    "jsonpath /* datetime */": Values(["$.datetime()", '$.datetime("HH24")[last] starts with $a'], since=13),
    "jsonpath /* conversions */": Values(
        [
            "$.bigint().boolean().date().integer().number().string()",
            "$.decimal().decimal(4).decimal(4,-2)",
            "$.time().time(1).time_tz(2).timestamp(3).timestamp_tz()",
        ],
        since=17,
    ),
    "xml": Values(
        [
            "",
            "text <b>é</b>",
            "\n<a/>",
            '<?xml version="1.0"?>\n<a/>',
            "<?xml version='1.1' encoding='latin1'?><a/>",
            '<?xml version="1.0" standalone="yes" ?>\n<a/>',
            '<?xml-stylesheet href="a"?><a/>',
        ]
    ),
    "tsvector": Values([], search_vector),
    "tsquery": Values(["", "!!a"], search_query),
    "pg_lsn": Values(["0/0", "FFFFFFFF/FFFFFFFF", "1/A"]),
    "tid": Values(["(0,0)", "(4294967295,65535)", "(65536,1)"]),
    "xid": Values(["0", "4294967295"]),
    "cid": Values(["7"]),
    "xid8": Values(["9223372036854775807"], since=13),
    "oid8": Values(["0", "4294967296", "18446744073709551615"], since=19),
    "txid_snapshot": Values(["1:1:", "10:20:10,14,15"]),
    "pg_snapshot": Values(["5000000000:5000000002:5000000001"], since=13),
    "int2vector": Values(["", "1 -2 3"]),
    "oidvector": Values(["", "1 4294967295"]),
    "int4range": Values(RANGES, ranges(lambda r: integer(r, 31))),
    "int8range": Values(RANGES, ranges(lambda r: integer(r, 63))),
    "numrange": Values([*RANGES, "[1.0,1.00]", f"[1,{'9' * 300}]"], ranges(lambda r: integer(r, 40) / 8)),
    "daterange": Values([*RANGES, "[-infinity,infinity]"], ranges(year)),
    "tsrange": Values(RANGES, ranges(year)),
    "tstzrange": Values(RANGES, ranges(year)),
    "textrange": Values([*RANGES, f"[a,{'b' * 200}]"], ranges(text)),
    "floatrange": Values(["[-Infinity,NaN]"]),
    "int4multirange": Values(["{(,)}", "{(,1),[5,)}"], multiranges(lambda r: integer(r, 31)), 14),
    "int8multirange": Values([], multiranges(lambda r: integer(r, 63)), 14),
    "nummultirange": Values([], multiranges(lambda r: integer(r, 40) / 8), 14),
    "datemultirange": Values([], multiranges(year), 14),
    "tsmultirange": Values([], multiranges(year), 14),
    "tstzmultirange": Values([], multiranges(year), 14),
    "textmultirange": Values([f"{{[a,{'b' * 200}],[c,d]}}"], multiranges(text), 14),
    "mood": Values(["sad", "", "NULL", 'a "b", é']),
    "small_price": Values(["1", "NaN"]),
    "numbers": Values(["{}", "[0:1]={1,NULL}"]),
    "person": Values(["(,,,,)", f"(1,{'long' * 3000},sad,{{}},0)"], person),
    "couple": Values(
        ["(,,)"], lambda r: f"({quoted(person(r))},{quoted('{' + quoted(person(r)) + '}')},empty)"
    ),
    "nothing": Values(["()"]),
    "hstore": Values([], pairs),
    "citext": Values(["MiXed"], text),
    "ltree": Values(["", "a", "Top.a_b.x123456.y1234567", ".".join(["label"] * 500)]),
}

VECTOR_TYPES = {
    "vector": Values(["[0,-0,1e-45,3.4e38]", str([0.25] * 2000)], coordinates),
    "halfvec": Values(["[0,-0,6e-8,65504]"], coordinates),
    "sparsevec": Values(["{}/1", "{1:0.5,1000000000:-1e30}/1000000000"]),
}


def random_array(r, elements, delimiter):
    """Up to six dimensions, with NULLs and any lower bounds."""
    lengths = [
        r.randint(1, 2 if count > 2 else 5) for count in [r.choice([1, 1, 2, 3, 6])] for _ in range(count)
    ]
    choices = [quoted(element) for element in elements if len(element) < 300] + ["NULL"] * r.choice([0, 5])

    def level(rest):
        return (
            "{" + delimiter.join(level(rest[1:]) for _ in range(rest[0])) + "}" if rest else r.choice(choices)
        )

    lows = [r.choice([1, 1, 1, 0, -(2**31)]) for _ in lengths]
    return (
        "".join(f"[{low}:{low + n - 1}]" for low, n in zip(lows, lengths, strict=True)) + "=" + level(lengths)
    )
