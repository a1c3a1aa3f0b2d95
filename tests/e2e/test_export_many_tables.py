"""An export of more tables than its memory holds rows for."""

from exports import Source
from harness.session import literal

TABLES = 300


def for_each_table(statement):
    return f"DO $$ BEGIN FOR n IN 1..{TABLES} LOOP EXECUTE format({literal(statement)}, n); END LOOP; END $$"


def test_each_table_gets_one_file_with_its_rows_in_order(walsift, cluster, duckdb, tmp_path):
    source = Source(cluster, walsift, for_each_table("CREATE TABLE t%s (id int, own int, tags int[])"))
    for first in 1, 21, 41:
        rows = f"SELECT g, nullif(%1$s, g), ARRAY[g, %1$s] FROM generate_series({first}, {first + 19}) g"
        source.run(for_each_table(f"INSERT INTO t%1$s {rows}"))
    cluster.flush()
    export = source.export(tmp_path, "--memory", "4MB", "--interval", 3600)
    export.run()
    assert len(export.files()) == TABLES
    found = duckdb.query(f"""
        SELECT regexp_extract(filename, 't(\\d+)/\\d+.parquet', 1)::int AS n, file_row_number AS place,
               id, own, tags
        FROM read_parquet({export.glob("t*")}, filename = true, file_row_number = true) ORDER BY n, place""")
    assert [tuple(row.values()) for row in found] == [
        (n, i - 1, i, None if i == n else n, [i, n]) for n in range(1, TABLES + 1) for i in range(1, 61)
    ]


def test_one_long_value_in_each_table_does_not_use_up_the_memory(walsift, cluster, duckdb, tmp_path):
    tables = [f"t{n}" for n in range(40)]
    source = Source(cluster, walsift, *(f"CREATE TABLE {table} (id int, v text)" for table in tables))
    rows = "SELECT g, repeat('x', CASE g WHEN 1 THEN 70000 ELSE 1 END) FROM generate_series(1, 100) g"
    source.run(*(f"INSERT INTO {table} {rows}" for table in tables))
    cluster.flush()
    export = source.export(tmp_path / "out", "--memory", "256MB")
    walsift(*export.arguments, env={"TMPDIR": str(tmp_path / "missing")})  # so nothing may be parked
    export.assert_equals(duckdb, cluster, tables[0], tables[-1])
