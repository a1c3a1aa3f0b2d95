"""The columns, values and conditions with which row filters are held against PostgreSQL."""

# Each column's type, and the values that it takes besides NULL.
COLUMNS = {
    "s": ("smallint", ["0", "1", "-5", "32767"]),
    "i": ("integer", ["0", "1", "2", "-5", "16777217", "-2147483648"]),
    "b": ("bigint", ["0", "1", "-5", "9007199254740993", "9223372036854775807"]),
    "o": ("oid", ["0", "5", "4294967295"]),
    "n": ("numeric", ["0", "1.00", "1.5", "-5", "0.1", "1e30", "NaN", "-0.0001"]),
    "r": ("real", ["0", "-0", "0.1", "1.5", "16777216", "NaN", "Infinity"]),
    "f": ("double precision", ["0", "-0", "0.1", "1.5", "9007199254740992", "NaN", "-Infinity"]),
    "flag": ("boolean", ["t", "f"]),
    "t": ("text", ["", "a", "a ", "A", "ab", "a%", "a_c", "abc", "é", "aéc", "it's", "a\\b", "1"]),
    "v": ("varchar(9)", ["a", "a ", "ab", "b", "é"]),
    "c": ("char(3)", ["a", "ab", "abc", ""]),
    "nm": ("name", ["a", "ab", "B"]),
    "ch": ('"char"', ["a", "b", ""]),
    "raw": ("bytea", ["\\x", "\\x00", "\\x61", "\\xff01"]),
    "u": ("uuid", ["00000000-0000-0000-0000-000000000001", "f0000000-0000-0000-0000-00000000000a"]),
    "d": ("date", ["2020-01-01", "2020-01-02", "0044-03-15 BC", "infinity", "5000000-01-01"]),
    "tm": ("time", ["00:00", "09:30:00.5", "24:00"]),
    "tz": ("timetz", ["09:30+00", "11:30+02", "23:00-08"]),
    "ts": ("timestamp", ["2020-01-01", "2020-01-01 00:00:00.000001", "2020-01-02", "-infinity", "infinity"]),
    "tstz": ("timestamptz", ["2020-01-01 00:00+00", "2020-01-01 00:00+02", "infinity"]),
    "span": ("interval", ["1 mon", "30 days", "720:00", "-1 day +02:00", "0", "1 year 00:00:00.5"]),
    "ip": ("inet", ["10.0.0.1", "10.0.0.1/8", "10.0.0.0/8", "10.128.0.0/9", "9.1.1.1", "::1"]),
    "net": ("cidr", ["10.0.0.0/8", "10.0.0.0/16", "::/0"]),
    "mac": ("macaddr", ["08:00:2b:01:02:03", "ff:00:00:00:00:00"]),
    "lsn": ("pg_lsn", ["0/1", "1/0", "FFFFFFFF/0"]),
    "list": ("integer[]", ["{}", "{NULL}"]),
    "j": (
        "jsonb",
        [
            '{"a": 1, "b": {"c": [10, "x", null]}}',
            '{"a": "1", "é": true}',
            '{"a": 1.0, "b": null, "0": "zero"}',
            '[1, {"a": 2}, "last"]',
            '"a"',
            "null",
        ],
    ),
}

CONDITIONS = r"""
true
NULL
flag
NOT flag
flag = 'yes'
flag > false
flag IS TRUE
flag IS NOT FALSE
(i = 1) IS UNKNOWN
i = 1
i != -5
i > - 5
i >= -2147483648
1 < i
i = '2'
i = 1.0
i < 1.5
i = s
i < b
s = 40000
s = 1::smallint
b = 9007199254740993
b < 9223372036854775808
b = f
i = r
i = n
o = 5
o > 2147483648
o = '4294967295'
n = 1
n > 1e29
n < -.00001
n = 'NaN'
n >= 1.50
n = f
n = r
r = 0.1
r = '0.1'
r = 0.1::real
r = 16777217
r IN (0.1, 1.5)
r IN (0.1)
r IN (16777217, 0)
r = ANY (ARRAY[0.1, 1.5])
r = ANY ('{0.1,NaN}')
r = f
f = 0
f = 0.1
f > 'Infinity'
f < '-1e308'::float8
i IN (1, 2)
i IN (1, NULL)
i NOT IN (1, 2)
i NOT IN (1, NULL)
i IN (s, 2, b)
i IN (1, 1.5, '2')
i = ANY ('{1,2}')
i = ANY ('{}')
i <> ALL ('{}')
i <> ALL (ARRAY[1, -5])
i > ALL (ARRAY[0, 1])
i < ANY (ARRAY[0, NULL])
i BETWEEN -5 AND 1
i NOT BETWEEN 0 AND s
i BETWEEN SYMMETRIC 2 AND 0
i NOT BETWEEN SYMMETRIC 2 AND 0
i IS NULL
list IS NOT NULL
i = NULL
i IS DISTINCT FROM 1
i IS NOT DISTINCT FROM s
i IS DISTINCT FROM NULL
i::bigint = 1
i::numeric > 1.5
i::text = t
n::text = '1.00'
t = 'a'
t <> ''
t = 'it''s'
t = E'a\\b'
t = U&'\00e9'
t = $$a $$
t < 'ab'
t COLLATE "C" >= 'a'
t BETWEEN 'A' AND 'a%'
t IN ('a', 'é')
t = v
t = c
v = c
v = 'a '
v IN ('a', 'b')
v NOT IN ('a ', 'é')
v = 'a '::bpchar
c = 'a '
c = 'a '::text
c = 'a '::varchar
c IN ('a  ', 'ab')
c > 'a'
c::text = 'a'
nm = 'a'
nm < t
nm IN ('a', 'B')
nm LIKE 'a%'
ch = 'a'
ch > ''
ch IN ('a', '')
t LIKE 'a%'
t LIKE 'a_c'
t LIKE '_'
t LIKE 'a\%'
t LIKE 'a#_c' ESCAPE '#'
t LIKE 'a\b' ESCAPE ''
t LIKE '%%c'
t NOT LIKE '%b%'
t LIKE NULL
t LIKE ANY (ARRAY['é%', '%c'])
t NOT LIKE ALL (ARRAY['a%', ''])
v LIKE 'a%'
c LIKE 'a'
c LIKE 'a__'
raw = '\x61'
raw = 'a'
raw < '\xff'
u = 'F0000000-0000-0000-0000-00000000000A'
u > '{10000000000000000000000000000000}'
u::text LIKE 'f%'
d = '2020-01-01'
d < DATE '0001-01-01'
d = 'infinity'
d < ts
d >= TIMESTAMP '2020-01-01 00:00:01'
d IN ('2020-01-02', '0044-03-15 BC')
tm > '09:30'
tm = '24:00:00'
tz = '09:30+00'
tz < '09:30+00'
ts > '2020-01-01'
ts = DATE '2020-01-02'
ts BETWEEN '2020-01-01T00:00:00.000001' AND '2020-01-02 00:00+05'
tstz < '2020-01-01 00:00Z'
tstz = '2019-12-31 22:00'
span = '30 days'
span > INTERVAL '1 year'
span <= '-22 hours'
span IN ('00:00', '1 year 00:00:00.5')
ip = '10.0.0.1'
ip < '10.0.0.1/9'
ip >= net
net IN ('10.0.0.0/8', '::/0')
mac = '08-00-2B-01-02-03'
mac > 'a0:00:00:00:00:00'
lsn > '0/FFFFFFFF'
j = '"a"'
j = '{"é": true, "a": "1"}'
j -> 'a' = '1'
j ->> 'a' = '1'
j ->> 'é' = 'true'
j -> 'b' IS NULL
j ->> 'b' IS NULL
j -> 'b' -> 'c' ->> 1 = 'x'
j ->> 'b' LIKE '{"c": [10, %'
j ->> -1 = 'last'
j ->> 0 IN ('1', 'a')
j ->> '0' = 'zero'
j #>> '{b,c,0}' = '10'
j #>> '{1,a}' = '2'
j #>> '{0}' IS NOT NULL
j #>> '{}' = 'a'
j #>> ARRAY['b', 'c', '-2'] = 'x'
j #> '{b,c,2}' = 'null'
j #>> '{a,NULL}' IS NULL
j -> 'a' IN ('1', '"1"')
""".strip().splitlines()


def random_condition(random, depth=2):
    if depth == 0:
        return random.choice(CONDITIONS)
    left, right = (random_condition(random, depth - 1) for _ in range(2))
    return f"{random.choice(['', 'NOT '])}(({left}) {random.choice(['AND', 'OR'])} ({right}))"
