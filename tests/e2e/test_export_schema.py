"""Row identity and schema steps: the current state that DuckDB computes from an export equals the source."""

import pytest

from exports import Source
from harness.cluster import lsn_value
from harness.session import identifier

TABLES = """
CREATE TYPE mood AS ENUM ('sad', 'fine', 'glad');
CREATE TABLE keyed (id int PRIMARY KEY, note text);
CREATE TABLE pairs (a int, b text, note text, PRIMARY KEY (b, a));
CREATE TABLE deferred (id int PRIMARY KEY DEFERRABLE, note text);
CREATE TABLE keyless (n int, note text);
CREATE TABLE users (id int PRIMARY KEY, name text, age smallint, note text, price numeric(6, 2), mood mood);
CREATE TABLE rekeyed (id int PRIMARY KEY, code int NOT NULL);
CREATE TABLE scratch (id int PRIMARY KEY);
CREATE TABLE first (id int PRIMARY KEY);
CREATE TABLE doomed (id int PRIMARY KEY);
CREATE TABLE orders (id int, region int, note text, PRIMARY KEY (id, region)) PARTITION BY LIST (region);
CREATE TABLE north PARTITION OF orders FOR VALUES IN (0);
CREATE TABLE south PARTITION OF orders FOR VALUES IN (1);
CREATE TABLE east PARTITION OF orders FOR VALUES IN (2);
CREATE TABLE west PARTITION OF orders FOR VALUES IN (3);
CREATE TABLE abroad (note text, region int NOT NULL, id int NOT NULL, PRIMARY KEY (id, region));
"""

# Each line is a transaction; a backslash continues it.
HISTORY = """
INSERT INTO keyed SELECT i, 'k' || i FROM generate_series(1, 20) i
UPDATE keyed SET id = -1 WHERE id = 1; UPDATE keyed SET id = 1 WHERE id = 2; \
  UPDATE keyed SET id = 2 WHERE id = -1
UPDATE keyed SET id = id + 100 WHERE id > 15; DELETE FROM keyed WHERE id = 3
INSERT INTO keyed VALUES (3, 'again'); DELETE FROM keyed WHERE id = 4
INSERT INTO pairs SELECT i % 3, (i / 3)::text, 'p' FROM generate_series(0, 11) i
UPDATE pairs SET b = b || 'x' WHERE a = 1; UPDATE pairs SET note = NULL WHERE a = 2
INSERT INTO deferred SELECT i, 'd' || i FROM generate_series(1, 20) i
UPDATE deferred SET id = id + 1
INSERT INTO keyless SELECT i % 4, 'twin' FROM generate_series(1, 20) i
DELETE FROM keyless WHERE ctid = '(0,1)'; UPDATE keyless SET note = 'changed' WHERE n = 2
VACUUM keyless
INSERT INTO keyless VALUES (9, 'in a used slot')
VACUUM FULL keyless
DELETE FROM keyless WHERE n = 3
INSERT INTO users SELECT i, 'u' || i, i, 'n', i / 4.0, (enum_range(NULL::mood))[1 + i % 3] \
  FROM generate_series(1, 30) i
ALTER TABLE users ALTER age TYPE bigint USING age * 12
ALTER TABLE users ADD plan text NOT NULL DEFAULT 'it''s free', ADD since date DEFAULT '1999-12-31'
ALTER TABLE users ADD seen timestamptz DEFAULT '2020-02-03 04:05:06.7Z', ADD ok bool DEFAULT true, \
  ADD unset int
UPDATE users SET plan = 'pro' WHERE id = 1; ALTER TABLE users DROP note; ALTER TABLE users RENAME name TO note
ALTER TABLE users ALTER price TYPE numeric(20, 2); INSERT INTO users (id, price) VALUES (31, 123456789.5)
ALTER TYPE mood RENAME VALUE 'sad' TO 'blue'
VACUUM FULL users
DELETE FROM users WHERE id = 2
INSERT INTO rekeyed SELECT i, 100 - i FROM generate_series(1, 9) i; UPDATE rekeyed SET code = 0 WHERE id = 1
ALTER TABLE rekeyed DROP CONSTRAINT rekeyed_pkey, ADD PRIMARY KEY (code)
UPDATE rekeyed SET id = 7 WHERE code < 95
INSERT INTO scratch VALUES (1), (2)
INSERT INTO scratch VALUES (3); TRUNCATE scratch; INSERT INTO scratch VALUES (2)
INSERT INTO first VALUES (1); INSERT INTO doomed VALUES (5), (6)
ALTER TABLE first RENAME TO second; CREATE TABLE first (word text); INSERT INTO first VALUES ('new')
INSERT INTO second VALUES (2); DELETE FROM doomed WHERE id = 5
DROP TABLE doomed
INSERT INTO orders SELECT i, i % 4, 'o' FROM generate_series(1, 40) i; \
  INSERT INTO abroad VALUES ('far', 9, 1), ('', 9, 2)
UPDATE orders SET region = 1 WHERE id = 4; DELETE FROM abroad WHERE id = 2
TRUNCATE north; INSERT INTO orders VALUES (50, 0, 'after')
DROP TABLE east
ALTER TABLE orders DETACH PARTITION west
ALTER TABLE orders ATTACH PARTITION abroad FOR VALUES IN (9)
ALTER TABLE orders ADD rush int DEFAULT 5
UPDATE orders SET note = 'last' WHERE id < 6; DELETE FROM west WHERE id = 3
""".strip().splitlines()

LIVE = [
    "keyed",
    "pairs",
    "deferred",
    "keyless",
    "users",
    "rekeyed",
    "scratch",
    "first",
    "second",
    "orders",
    "west",
]

pytestmark = pytest.mark.few_majors


@pytest.fixture(scope="module")
def source(new_module_cluster, walsift):
    source = Source(new_module_cluster(), walsift, TABLES)
    source.ends = []
    for number, transaction in enumerate(HISTORY):
        source.run(transaction)
        source.ends.append(source.cluster.lsn())
        if number % 5 == 0:
            source.cluster.checkpoint()
    source.cluster.flush()
    return source


@pytest.fixture(scope="module")
def export(source, tmp_path_factory):
    export = source.export(tmp_path_factory.mktemp("export"))
    export.run()
    return export


def test_current_state_equals_the_source(source, export, duckdb):
    [drop] = export.steps("doomed")[1:]
    export.assert_equals(duckdb, source.cluster, *LIVE, **{drop["kept_as"]: "SELECT 6 AS id"})


def test_a_run_for_each_transaction_gives_the_same(source, export, duckdb, tmp_path):
    stepwise = source.export(tmp_path)
    for end in source.ends:
        stepwise.run("--end", end)
    stepwise.assert_equals(duckdb, source.cluster, *LIVE)
    for table in LIVE:
        assert [step["kind"] for step in stepwise.steps(table)] == [
            step["kind"] for step in export.steps(table)
        ]


def test_the_manifest_lists_steps_and_files(export):
    def kinds(table):
        return [step["kind"] for step in export.steps(table)]

    assert kinds("keyed") == ["create"]
    assert kinds("scratch") == ["create", "truncate"]
    assert kinds("first") == ["create", "rename", "create"]
    assert kinds("west") == ["create", "copy"]
    assert kinds("abroad") == ["create", "drop"]
    assert [step["folder"] for step in export.steps("first")] == ["first", "first", "first~2"]

    entries = export.manifest()["entries"]
    assert [entry["n"] for entry in entries] == list(range(1, len(entries) + 1))
    listed = {export.folder / e["folder"] / e["file"]: e["bytes"] for e in entries if e["kind"] == "batch"}
    assert listed == {path: len(content) for path, content in export.files().items()}


def test_a_key_change_writes_a_tombstone_just_before_the_row(source, export, duckdb):
    rows = export.changes(duckdb, "keyed", "id, note, _op, _is_deleted::int, _seq::text, _lsn::text, _xid")
    [(old, new)] = [pair for pair in zip(rows, rows[1:], strict=False) if pair[1][0] == 116]
    assert old[:4] == (16, "k16", "delete", 1)
    assert new[:4] == (116, "k16", "update", 0)
    assert int(old[4]) + 1 == int(new[4]) and int(old[4]) % 2 == 0
    assert lsn_value(source.ends[1]) <= int(new[5]) < lsn_value(source.ends[2])
    assert str(new[6]) == source.cluster.value("SELECT xmin FROM keyed WHERE id = 116")


def test_rel_and_tid_are_the_rows_address(source, export, duckdb):
    found = export.changes(duckdb, "orders", "note, _rel::text, format('({},{})', _tid >> 16, _tid & 65535)")
    expected = source.run("SELECT note, tableoid, ctid FROM orders WHERE note = 'last'")
    assert sorted(row for row in found if row[0] == "last") == sorted(expected)


def test_tables_of_one_name_that_are_dropped_together_are_kept_apart(cluster, walsift, duckdb, tmp_path):
    source = Source(cluster, walsift, "CREATE TABLE s (id int)")
    source.run("INSERT INTO s VALUES (1)", "DROP TABLE s; CREATE TABLE s AS SELECT 2 AS id; DROP TABLE s")
    cluster.flush()
    export = source.export(tmp_path)
    export.run()
    first, second = (step["kept_as"] for step in export.steps("s") if step["kind"] == "drop")
    export.assert_equals(duckdb, cluster, **{first: "SELECT 1 AS id"}, **{second: "SELECT 2 AS id"})


HOSTILE = [
    "../up",
    "/etc/x",
    ".walsift",
    "manifest.json",
    "a\nb",
    'it\'s "x"; --',
    "*",
    "a=[1]",
    "ü" * 31,
    "A",
    "a",
]


@pytest.mark.majors(17)
def test_names_stay_inside_a_private_folder(cluster, walsift, duckdb, tmp_path):
    column = identifier("x'\"`\\ {}")
    definitions = [
        f"CREATE TABLE {identifier(n)} (id int PRIMARY KEY, {column} text, _lsn int)" for n in HOSTILE
    ]
    source = Source(cluster, walsift, *definitions, "CREATE SCHEMA a", "CREATE TABLE a.b (id int)")
    source.run("CREATE TABLE a_b (id int)", "INSERT INTO a.b VALUES (1)", "INSERT INTO a_b VALUES (2)")
    for number, name in enumerate(HOSTILE):
        source.run(f"INSERT INTO {identifier(name)} VALUES ({number}, 'v', 3)")
    cluster.flush()
    export = source.export(tmp_path / "deep/out")
    export.run()

    assert list((tmp_path / "deep").iterdir()) == [export.folder]
    for path in [export.folder, *export.folder.rglob("*")]:
        assert path.stat().st_mode & 0o077 == 0, path
    tables = export.manifest()["tables"]
    assert {path.parent for path in export.files()} == {export.folder / table["folder"] for table in tables}
    queries = {}
    for table in tables:
        columns = f"id, {column}, _lsn AS _lsn_" if table["source_table"] in HOSTILE else "id"
        queries[table["name"]] = (
            f"SELECT {columns} FROM {table['source_schema']}.{identifier(table['source_table'])}"
        )
    assert len(queries) == len(HOSTILE) + 2
    export.assert_equals(duckdb, cluster, **queries)
