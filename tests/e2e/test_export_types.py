"""Every type mapping, as ClickHouse and DuckDB read it, against what PostgreSQL says of the same values."""

import json
import struct

import pytest

from exports import Source

MICROS = (
    "(extract(epoch FROM date_trunc('second', {0}))::int8 * 1000000 + extract(us FROM {0})::int8 % 1000000)"
)
HEX = ("upper(encode({}, 'hex'))", "hex({})", "hex({})")
PLAIN = ("{}", "{}", "{}")
TIME = (MICROS, "toUnixTimestamp64Micro({})", "epoch_us({})")
DECIMAL = ("{}", "toDecimalString({0}, {scale})", "{}")
FLOAT = (
    "upper(encode(float8send({}), 'hex'))",
    "hex(reverse(reinterpretAsFixedString(toFloat64({}))))",
    None,
)
TEXT = "'', 'plain', 'żółć 🐘', repeat('long', 50), repeat(md5('x'), 4000)"

# PostgreSQL's type, ClickHouse's, DuckDB's, how the three print a value alike, and values
TYPES = [
    ("bool", "Bool", "BOOLEAN", PLAIN, "true, false"),
    ("int2", "Int16", "SMALLINT", PLAIN, "-32768, 0, 32767"),
    ("int4", "Int32", "INTEGER", PLAIN, "-2147483648, 2147483647, 0"),
    ("int8", "Int64", "BIGINT", PLAIN, "-9223372036854775808, 9223372036854775807, 1"),
    ("oid", "UInt32", "UINTEGER", PLAIN, "0, 4294967295"),
    ("float4", "Float32", "FLOAT", FLOAT, "1.1, '-0', 'NaN', 'Infinity', 1e-45"),
    ("float8", "Float64", "DOUBLE", FLOAT, "1.1, '-0', 'NaN', '-Infinity', 1.7976931348623157e308"),
    ("numeric(9, 2)", "Decimal(9, 2)", "DECIMAL(9,2)", DECIMAL, "-9999999.99, 0, 0.05"),
    ("numeric(18, 0)", "Decimal(18, 0)", "DECIMAL(18,0)", DECIMAL, "999999999999999999, -1"),
    ("numeric(38, 10)", "Decimal(38, 10)", "DECIMAL(38,10)", DECIMAL, f"-{'9' * 28}.{'9' * 10}, 1e-10"),
    ("numeric(76, 20)", "Decimal(76, 20)", "VARCHAR", DECIMAL, f"-{'9' * 56}.{'9' * 20}, 0, 12.5"),
    ("numeric(77, 1)", "String", "VARCHAR", PLAIN, "1.5, 'NaN'"),
    ("numeric", "String", "VARCHAR", PLAIN, "1.10, 'NaN', 1e100"),
    ("date", "Date32", "DATE", PLAIN, "'1900-01-01', '2299-12-31', '1969-12-31'"),
    ("timestamp", "DateTime64(6, 'UTC')", "TIMESTAMP", TIME, "'0001-01-01', '9999-12-31 23:59:59.999999'"),
    ("timestamptz", "DateTime64(6, 'UTC')", "TIMESTAMP WITH TIME ZONE", TIME, "'1969-12-31 23:59:59.5+02'"),
    ("uuid", "UUID", "VARCHAR", PLAIN, "'00112233-4455-6677-8899-aabbccddeeff'"),
    ("bytea", "String", "BLOB", HEX, r"'', '\x00ff80'"),
    ("text", "String", "VARCHAR", PLAIN, TEXT),
    ("varchar(9)", "String", "VARCHAR", PLAIN, "'short'"),
    ("json", "String", "VARCHAR", PLAIN, """'{"a":  1.10}', '[1]'"""),
    ("jsonb", "String", "VARCHAR", PLAIN, """'{"b": [1.10, null], "a": "ż"}', '1'"""),
    ("interval", "String", "VARCHAR", PLAIN, "'1 year -2 days 03:04:05.6'"),
    ("time", "String", "VARCHAR", PLAIN, "'24:00'"),
    ("mood", "String", "VARCHAR", PLAIN, "'sad', 'glad'"),
    ("int4range", "String", "VARCHAR", PLAIN, "'[1,5)', 'empty'"),
    ("cents", "Decimal(5, 2)", "DECIMAL(5,2)", DECIMAL, "1.5, -999.99"),
]

# A column, a value, and what the column then holds in ClickHouse and in Parquet
FITS = object()
MISFITS = [
    ("day", "infinity", "2299-12-31", "9999-12-31"),
    ("day", "-infinity", "1900-01-01", "0001-01-01"),
    ("day", "1899-12-31", "1900-01-01", FITS),
    ("day", "4714-11-24 BC", "1900-01-01", FITS),
    ("day", "5874897-12-31", "2299-12-31", FITS),
    ("at", "-infinity", "0001-01-01 00:00:00.000000", "0001-01-01 00:00:00"),
    ("at", "1899-12-31 23:59:59.999999", "1899-12-31 23:59:59.999999", FITS),
    ("at", "2300-01-01 00:00:00", "2300-01-01 00:00:00.000000", FITS),
    ("at", "10000-01-01 00:00:00", "9999-12-31 23:59:59.999999", FITS),
    ("at", "294247-01-10 04:00:54.775806", "9999-12-31 23:59:59.999999", FITS),
    ("at", "294276-12-31 00:00:00", "9999-12-31 23:59:59.999999", "9999-12-31 23:59:59.999999"),
    ("price", "NaN", None, None),
    ("required", "NaN", "0", "0.00"),
    ("list", "{{1,2},{3,4}}", "[]", "[]"),
    ("list", "[0:1]={7,8}", "[7,8]", "[7, 8]"),
    ("list", None, "[]", FITS),
    ("days", "{2000-01-01,infinity}", "['2000-01-01','2299-12-31']", "[2000-01-01, 9999-12-31]"),
]


@pytest.fixture(scope="module")
def source(new_module_cluster, walsift):
    source = Source(
        new_module_cluster(),
        walsift,
        "CREATE TYPE mood AS ENUM ('sad', 'glad'); CREATE DOMAIN cents AS numeric(5, 2)",
        *(
            f"CREATE TABLE t{n} (id serial PRIMARY KEY, v {kind}, required {kind} NOT NULL, list {kind}[])"
            for n, (kind, *_) in enumerate(TYPES)
        ),
        """CREATE TABLE misfits (id int PRIMARY KEY, day date, at timestamp, price numeric(5, 2),
           required numeric(6, 2) NOT NULL, list int[], days date[])""",
        "CREATE TABLE periods (day date PRIMARY KEY)",
        """CREATE TABLE many (id int8 PRIMARY KEY, n int, f float8, wide numeric(30, 2), word text,
           u oid, d date)""",
    )
    for n, (kind, *_, values) in enumerate(TYPES):
        array = f"ARRAY[{values}]::{kind}[]"
        source.run(
            f"INSERT INTO t{n} (v, required, list) SELECT v, v, ARRAY[v] FROM unnest({array}) v",
            f"""INSERT INTO t{n} (required, list)
                VALUES (({array})[1], {array} || NULL::{kind}), (({array})[1], '{{}}')""",
        )
    for n, (column, value, *_) in enumerate(MISFITS):
        row = {"id": n, "required": 1, "list": "{}", "days": "{}", column: value}
        source.run(
            f"INSERT INTO misfits SELECT * FROM json_populate_record(NULL::misfits, '{json.dumps(row)}')"
        )
    source.run(
        """SELECT setseed(0.5); INSERT INTO many SELECT i, nullif((random() * 2e9 - 1e9)::int % 5000, 7),
           CASE WHEN i = 129999 THEN 'NaN' ELSE random() - 0.5 END, (random() - 0.5) * 1e25,
           CASE WHEN i % 9 > 0 THEN repeat(chr(97 + i % 20) || 'é', i % 40) END, (random() * 4e9)::int8::oid,
           date '2000-01-01' + i / 100 FROM generate_series(1, 130000) i"""
    )
    source.before_periods = source.cluster.lsn()
    source.run("INSERT INTO periods VALUES ('9999-12-31')", "INSERT INTO periods VALUES ('infinity')")
    source.cluster.flush()
    return source


@pytest.fixture(scope="module")
def exports(source, tmp_path_factory):
    exports = {}
    for name in ("native", "parquet"):
        exports[name] = source.export(tmp_path_factory.mktemp(name), file_format=name)
        exports[name].summary = exports[name].run("--end", source.before_periods).stderr
    return exports


def expected_rows(source, n):
    form = TYPES[n][3][0]
    v, required, e = (f"{form.format(name)}::text" for name in ("v", "required", "e"))
    sql = f"SELECT json_build_array({v}, {required}, ARRAY(SELECT {e} FROM unnest(list) e))"
    return [json.loads(row) for (row,) in source.run(f"{sql} FROM t{n} ORDER BY id")]


@pytest.mark.parametrize("file_format", ["native", "parquet"])
def test_clickhouse_reads_every_type(source, exports, clickhouse, file_format):
    for n, (kind, wanted, in_parquet, forms, _) in enumerate(TYPES):
        table = f"file({exports[file_format].glob(f't{n}')})"
        form = forms[1]
        if file_format == "native":
            types = [row[1] for row in clickhouse.query(f"DESCRIBE {table}")[1:4]]
            assert types == [f"Nullable({wanted})", wanted, f"Array(Nullable({wanted}))"]
        elif in_parquet == "VARCHAR":
            form = "{}"
        scale = wanted.rstrip(")").split(" ")[-1]
        v, required, e = (f"toString({form.format(name, scale=scale)})" for name in ("v", "required", "e"))
        found = clickhouse.query(f"SELECT {v}, {required}, arrayMap(e -> {e}, list) FROM {table} ORDER BY id")
        assert found == expected_rows(source, n), kind


def test_duckdb_reads_every_type(source, exports, duckdb):
    selects = []
    for n, (*_, forms, _) in enumerate(TYPES):
        v, required, e = (
            f"{(forms[2] or '{}::double').format(name)}::text" for name in ("v", "required", "e")
        )
        selects.append(f"""SELECT {n} AS n, id, typeof(v) || ',' || typeof(list) AS types,
            json_array({v}, {required}, [{e} FOR e IN list])::text AS cells
            FROM {exports["parquet"].glob(f"t{n}")}""")
    rows = duckdb.query(" UNION ALL ".join(selects) + " ORDER BY n, id")
    for n, (kind, _, wanted, forms, _) in enumerate(TYPES):
        assert {row["types"] for row in rows if row["n"] == n} == {f"{wanted},{wanted}[]"}
        found = [json.loads(row["cells"]) for row in rows if row["n"] == n]
        assert (float_bits(found) if forms is FLOAT else found) == expected_rows(source, n), kind


def float_bits(value):
    if isinstance(value, list):
        return [float_bits(item) for item in value]
    return value and struct.pack(">d", float(value)).hex().upper()


def test_a_value_that_clickhouse_may_not_show_goes_to_exact(exports, clickhouse):
    table = f"file({exports['native'].glob('misfits')})"
    for n, (column, value, stand_in, _) in enumerate(MISFITS):
        found = clickhouse.query(f"SELECT toString({column}), _exact FROM {table} WHERE id = {n}")
        assert found == [[stand_in, {column: value or "NULL"}]]
    assert "5 values of misfits.day did not fit" in exports["native"].summary


def test_parquet_holds_all_that_it_can(exports, duckdb):
    files = exports["parquet"].glob("misfits")
    rows = duckdb.query(f"SELECT COLUMNS(*)::text, to_json(_exact)::text exact FROM {files} t ORDER BY t.id")
    for row, (column, value, _, stand_in) in zip(rows, MISFITS, strict=True):
        whole = value and value.replace("BC", "(BC)")
        expected = (whole, {}) if stand_in is FITS else (stand_in, {column: value})
        assert (row[column], json.loads(row["exact"])) == expected
        assert int(row["_seq"]) < 2**63
    assert "2 values of misfits.day did not fit" in exports["parquet"].summary


def test_a_key_that_does_not_fit_merges_no_rows_and_can_be_a_string(source, duckdb, tmp_path):
    chosen = ["--start", source.start, "--table", "periods", "--table", "t7"]
    keyless = source.export(tmp_path / "keyless", *chosen)
    assert "the key column public.periods.day has a value that does not fit" in keyless.run().stderr
    assert keyless.current(duckdb, ["periods"])["periods"] == {(("day", "9999-12-31"),): 2}
    export = source.export(tmp_path / "text", *chosen)
    assert "Did you mean periods.day?" in export.run("--as-string", "periods.dya", status=2).stderr
    options = ["--as-string=public.periods.day", "--as-string=t7.list", "--as-string=absent.day"]
    assert "absent.day names no exported column" in export.run(*options).stderr
    export.assert_equals(duckdb, source.cluster, "periods", "t7")


def test_parquet_statistics_are_the_true_bounds(source, exports, duckdb):
    files = exports["parquet"].glob("many")
    chunks = duckdb.query(f"FROM parquet_metadata({files}) ORDER BY file_name, row_group_id")
    groups = [chunk for chunk in chunks if chunk["path_in_schema"] == "id"]
    assert len(groups) > 1 and sum(group["row_group_num_rows"] for group in groups) == 130000
    for group in groups:
        rows = f"FROM many WHERE id BETWEEN {group['stats_min_value']} AND {group['stats_max_value']}"
        same = [
            c
            for c in chunks
            if (c["file_name"], c["row_group_id"]) == (group["file_name"], group["row_group_id"])
        ]
        for chunk in same[:7]:
            name = chunk["path_in_schema"]
            [(low, high, nulls)] = source.run(
                f"SELECT min({name}), max({name}), count(*) - count({name}) {rows}"
            )
            found = chunk["stats_min_value"], chunk["stats_max_value"]
            assert chunk["stats_null_count"] == int(nulls)
            if high == "NaN":
                assert found == (None, None)
            elif name == "word":  # too long to be kept whole
                assert found[0] == low and high < found[1] and len(found[1]) < len(high)
            else:
                assert found == (low, high), name


def test_many_pages_and_row_groups_read_back(source, exports, duckdb, clickhouse):
    sums = "count(n), sum(n * id), sum(wide % 1000), count(word), sum({}(word) * id), max(u), max(d)"
    where = "WHERE id % 7 = 3"
    [expected] = source.run(f"SELECT {sums.format('octet_length')} FROM many {where}")
    totals = f"SELECT {sums.format('strlen')} FROM {exports['parquet'].glob('many')} {where}"
    sql = f"SELECT COLUMNS(*)::text FROM ({totals})"
    assert tuple(duckdb.query(sql)[0].values()) == expected
    for export in exports.values():
        sql = f"SELECT {sums.format('length')} FROM file({export.glob('many')}) {where}"
        text = clickhouse.execute(f"{sql} SETTINGS output_format_decimal_trailing_zeros = 1")
        assert tuple(text.split()) == expected


def test_an_unknown_value_stops_the_run_unless_it_is_marked(cluster, walsift, duckdb, tmp_path):
    cluster.run("CREATE TABLE docs (id int PRIMARY KEY, hits int, body text)")
    cluster.run(
        "ALTER TABLE docs ALTER body SET STORAGE external",
        "INSERT INTO docs VALUES (1, 0, repeat('x', 9000))",
    )
    cluster.flush()
    for segment in cluster.segments():
        segment.unlink()
    source = Source(cluster, walsift)
    source.run(
        "INSERT INTO docs VALUES (2, 0, 'small')",
        "INSERT INTO docs VALUES (3, 0, ''); UPDATE docs SET hits = 1",
    )
    cluster.flush()

    export = source.export(tmp_path)
    error = export.run(status=1).stderr
    assert "the value of body is unknown" in error and "--on-unknown=mark" in error
    assert export.changes(duckdb, "docs", "id") == [(2,)]
    assert "1 unknown value" in export.run("--on-unknown=mark", status=3).stderr
    expected = """SELECT id, hits, nullif(body, repeat('x', 9000)) AS body,
                  CASE id WHEN 1 THEN '[body]' ELSE '[]' END AS _unknown FROM docs"""
    export.assert_equals(duckdb, cluster, docs=expected)
    assert "--on-unknown=mark" in export.run(status=1).stderr
