"""`compare` finds every kind of damage, raises no false alarm, and `--repair` mends."""

import itertools

import pytest

from clickhouse_proxy import Proxy
from harness.session import literal
from replica import Replica
from sharded_replica import ShardedReplica, shard_servers
from type_values import DEFINITIONS, TYPES

# A column, its value in row 1, and another for ClickHouse.
CELLS = [
    ("bool", "true", "false"),
    ("int2", "1", "2"),
    ("int4", "0", "NULL"),
    ("int8", "NULL", "0"),
    ("oid", "1", "2"),
    ("float4", "'-0'", "0"),
    ("float8", "'NaN'", "inf"),
    ("numeric(9, 2)", "1.5", "1.51"),
    ("numeric(38, 2)", "1.5", "-1.5"),
    ("numeric(70, 2)", "1.5", "15"),
    ("numeric", "1.50", "'1.5'"),
    ("date", "'2026-01-01'", "'2026-01-02'"),
    ("timestamptz", "'2026-01-01'", "'2026-01-01 00:00:00.000001'"),
    ("uuid", "'00112233-4455-6677-8899-aabbccddeeff'", "'8899aabb-ccdd-eeff-0011-223344556677'"),
    ("bytea", r"'\x00'", "''"),
    ("text", "''", "NULL"),
    ("text", "NULL", "''"),
    ("text", "repeat(md5('x'), 9999)", "concat(c17, ' ')"),
    ("int4[]", "'{1,2}'", "[2, 1]"),
    ("text[]", "'{NULL}'", "['']"),
    ("text[]", "'{a,b}'", "['ab']"),
]
COLUMNS = [f"c{number}" for number in range(len(CELLS))]
COPY = "INSERT INTO {0} SELECT * REPLACE ({1}) FROM (SELECT * FROM {0} FINAL WHERE id = 7)"
# A table, what is done to it, and what is said of it.
DAMAGE = {
    "missing": ("ALTER TABLE {0} DELETE WHERE id = 7", "1 row missing\n  missing: id = 7\n"),
    "hidden": (COPY.format("{0}", "true AS _is_deleted, _seq + 9 AS _seq"), "  missing: id = 7\n"),
    "extra": (COPY.format("{0}", "999 AS id"), "1 row extra\n  extra: id = 999\n"),
    "resurrected": ("ALTER TABLE {0} DELETE WHERE _is_deleted", "  extra: id = 3\n"),
    "same_version": (COPY.format("{0}", "'wrong' AS v"), "  changed: id = 7 (v)\n"),
    "forged": (COPY.format("{0}", "_lsn + 1000000000000 AS _lsn"), "1 version forged\n  forged: id = 7\n"),
    "swapped_rows": ("ALTER TABLE {0} UPDATE v = toString(15 - id) WHERE id IN (7, 8)", "2 rows changed"),
    "swapped_columns": ("ALTER TABLE {0} UPDATE v = w, w = v WHERE id = 7", "  changed: id = 7 (v, w)\n"),
    "inexact": ("ALTER TABLE {0} UPDATE _exact = map('day', '-infinity') WHERE id = 7", "id = 7 (_exact)\n"),
    "dropped_column": ("ALTER TABLE {0} DROP COLUMN v", "lacks the column v"),
    "retyped": (
        "ALTER TABLE {0} MODIFY COLUMN v Nullable(Int32)",
        "is Nullable(Int32), not Nullable(String)",
    ),
    "truncated": ("TRUNCATE TABLE {0}", "49 rows missing"),
    "dropped": ("DROP TABLE {0}", "is missing"),
}
ROWS = "SELECT g, g, 'w', 'infinity' FROM generate_series(1, 50) g"


def table(name, key="PRIMARY KEY"):
    return f"CREATE TABLE {name} (id int {key}, v text, w text, day date); INSERT INTO {name} {ROWS};"


class Copy(Replica):
    def compare(self, *more, live=False, **options):
        self.cluster.flush()
        source = ["--dsn", self.cluster.dsn] if live else []
        return self.walsift("compare", *self.arguments(*source, *more)[1:], **options)

    def run(self, *statements):
        """In the source, and then it is replayed."""
        self.cluster.run(*statements)
        self.cluster.flush()
        self.replay("--prune")

    def damage(self, statement):
        alters = statement.startswith("ALTER")
        self.clickhouse.execute(statement + " SETTINGS mutations_sync = 1" * alters, self.database)


class ShardedCopy(ShardedReplica, Copy):
    pass


backups = itertools.count()


@pytest.fixture
def copy_of(walsift, module_cluster, clickhouse, tmp_path):
    def make(setup, *options):
        module_cluster.reset()
        module_cluster.psql(setup)
        backup = module_cluster.base_backup(name=f"backup{next(backups)}")
        source = [module_cluster.archive, "--base-backup", backup, "--initial-load", *options]
        copy = Copy(walsift, module_cluster, clickhouse, tmp_path, *source)
        copy.run()
        return copy

    return make


def sections(text):
    """What is said of each table."""
    found = {}
    for line in text.splitlines(keepends=True):
        name = list(found)[-1] if line.startswith(" ") else line.split()[0].removeprefix("public.")
        found[name] = found.get(name, "") + line
    return found


def test_every_kind_of_damage_is_named_and_mended(copy_of):
    columns = ", ".join(f"{name} {kind}" for name, (kind, _, _) in zip(COLUMNS, CELLS, strict=True))
    values = ", ".join(value for _, value, _ in CELLS)
    setup = "".join(map(table, [*DAMAGE, "sound"])) + table("keyless", key="")
    setup += f"CREATE TABLE cells (id int PRIMARY KEY, {columns});"
    setup += "".join(f"INSERT INTO cells VALUES ({number}, {values});" for number in range(len(CELLS)))
    copy = copy_of(setup)
    copy.run(*(f"DELETE FROM {name} WHERE id = 3" for name in DAMAGE if name != "resurrected"))
    copy.damage("CREATE TABLE before ENGINE = Memory AS SELECT * FROM resurrected WHERE id = 3")
    copy.run("DELETE FROM resurrected WHERE id = 3")
    for name, (statement, _) in DAMAGE.items():
        copy.damage(statement.format(name))
    copy.damage("INSERT INTO resurrected SELECT * FROM before")
    copy.damage("DROP TABLE before")
    copy.damage("ALTER TABLE keyless UPDATE v = '' WHERE id = 2")
    changes = [
        f"c{n} = if(id = {n}, CAST({other}, toTypeName(c{n})), c{n})" for n, (_, _, other) in enumerate(CELLS)
    ]
    copy.damage(f"ALTER TABLE cells UPDATE {', '.join(changes)} WHERE 1")

    reports = [copy.compare(live=live, status=1).stdout for live in (False, True)]
    for found in map(sections, reports):
        assert set(found) == {*DAMAGE, "keyless", "cells"}
        assert [name for name, (_, words) in DAMAGE.items() if words not in found[name]] == [], found
        assert "changed: ctid = (0,2) (v)" in found["keyless"]
        assert f"{len(CELLS)} rows changed" in found["cells"]
        assert "changed: id = 0 (c0)" in found["cells"]
    assert set(sections(copy.compare("--table", "extra", "--table", "sound", status=1).stdout)) == {"extra"}

    assert copy.compare("--repair").stdout.count("was mended") == len(DAMAGE) + 2
    assert copy.compare(live=True).stdout == ""
    copy.run("DROP TABLE cells", *(f"UPDATE {name} SET v = 'later' WHERE id IN (7, 8)" for name in DAMAGE))
    assert copy.differences() == []


def test_no_type_gives_a_false_alarm(copy_of, major):
    kinds = {kind: values.edges for kind, values in TYPES.items() if values.since <= major and values.edges}
    kinds = {kind: edges for kind, edges in kinds.items() if "aclitem" not in kind}
    rows = max(map(len, kinds.values()))
    columns, cells = [], [[] for _ in range(rows)]
    for number, (kind, edges) in enumerate(kinds.items()):
        columns += [f"c{number} {kind}", f"a{number} {kind}[]"]
        for row, edge in itertools.zip_longest(cells, edges):
            value = f"{'NULL' if edge is None else literal(edge)}::{kind}"
            row += [value, "NULL" if kind.endswith("]") or kind == "numbers" else f"ARRAY[{value}]"]
    inserts = "".join(f"INSERT INTO t VALUES ({', '.join(row)});" for row in cells)
    copy = copy_of(f"{DEFINITIONS} CREATE TABLE t ({', '.join(columns)}); {inserts}")
    assert (copy.compare().stdout, copy.compare(live=True).stdout) == ("", "")


@pytest.mark.parametrize("live", [False, True])
def test_the_application_and_a_replay_go_on_meanwhile(copy_of, clickhouse, live):
    """They do so between any two questions, and merges take the versions that are being compared."""
    parts = """CREATE TABLE p (id int PRIMARY KEY, v text, w text, day date) PARTITION BY HASH (id);
        CREATE TABLE p0 PARTITION OF p FOR VALUES WITH (MODULUS 2, REMAINDER 0);
        CREATE TABLE p1 PARTITION OF p FOR VALUES WITH (MODULUS 2, REMAINDER 1);"""
    entries = ["--table", "t (id, v) WHERE (w = 'w')", "--table", "p", "--table", "keyless"]
    copy = copy_of(f"{table('t')} {table('keyless', key='')} {parts} INSERT INTO p {ROWS}", *entries)
    numbers = itertools.count(10, 4)
    steps = ["ALTER TABLE p ADD extra int DEFAULT 1; TRUNCATE p0; ALTER TABLE keyless RENAME w TO x"]
    questions = ["_walsift_bucket", "_lsn >="]

    def go_on(request):
        if "`t`" in request.sql and questions and questions[0] in request.sql:
            n = next(numbers)
            changes = [
                f"""UPDATE {name} SET v = 'new' WHERE id = {n}; DELETE FROM {name} WHERE id = {n + 1};
                    UPDATE {name} SET id = -id WHERE id = {n + 2};
                    INSERT INTO {name} VALUES ({n}00, 'new', 'w')"""
                for name in ("t", "p", "keyless")
            ]
            copy.url = clickhouse.url
            copy.run(*changes, f"UPDATE t SET w = 'hidden' WHERE id = {n + 3}", *steps)
            copy.damage("OPTIMIZE TABLE t FINAL")
            copy.cluster.run(f"UPDATE t SET v = 'not loaded' WHERE id = {n // 4}")
            del steps[:], questions[0]
        return request.forward()

    def compare(*more, **options):
        with Proxy(clickhouse, go_on) as proxy:
            copy.url = proxy.url
            outcome = copy.compare(*more, live=live, **options)
        copy.url = clickhouse.url
        assert not questions
        return outcome.stdout

    assert compare() == ""
    copy.damage("ALTER TABLE t UPDATE v = 'wrong' WHERE id = 50")
    questions += ["_walsift_bucket", "NOT _is_deleted", "_lsn >=", "INSERT INTO"]
    assert compare("--repair") == "public.t was mended: 1 row changed\n  changed: id = 50 (v)\n"
    copy.run()
    expected = {"t": ("t", ["id", "v"], "w = 'w'"), "keyless": ("keyless", ["id", "v", "x", "day"], "true")}
    assert copy.differences_from(expected | {"p": ("p", ["id", "v", "w", "day", "extra"], "true")}) == []


def test_what_expires_is_not_missed_and_what_cannot_be_compared_is_declared(copy_of):
    days = "UPDATE {0} SET day = date '2001-01-01' + 36500 * (id % 2);"
    copy = copy_of("".join(table(name) + days.format(name) for name in ("rows", "cells", "aged")))
    copy.damage("ALTER TABLE rows MODIFY TTL toDateTime(assumeNotNull(day))")
    copy.damage("ALTER TABLE cells MODIFY COLUMN v TTL toDateTime(assumeNotNull(day))")
    assert copy.clickhouse.query(f"SELECT count() FROM {copy.table('rows')}") == [[25]]
    assert copy.compare().stdout == ""
    copy.damage("ALTER TABLE aged MODIFY TTL toDateTime(_commit_ts) - INTERVAL 1 DAY")
    assert copy.compare("--repair", status=3).stdout.startswith(
        "public.aged was not compared: it lacks 50 rows"
    )
    copy.damage("ALTER TABLE rows DELETE WHERE id = 7")
    assert "public.rows differs: 1 row missing" in copy.compare(status=1).stdout


def test_a_later_backup_and_few_bytes_for_equal_tables(copy_of, clickhouse):
    copy = copy_of(
        "CREATE TABLE t (id int PRIMARY KEY, v text); INSERT INTO t SELECT generate_series(1, 30000)"
    )
    copy.cluster.run(
        "UPDATE t SET v = 'new' WHERE id < 9", "DELETE FROM t WHERE id = 9", "INSERT INTO t VALUES (0)"
    )
    copy.source[2] = copy.cluster.base_backup(name=f"backup{next(backups)}")
    sizes = []

    def count(request):
        answer = request.forward()
        sizes.append(len(request.body) + len(answer.body))
        return answer

    with Proxy(clickhouse, count) as proxy:
        copy.url = proxy.url
        assert "30,000 rows" in copy.compare().stderr
    assert sum(sizes) < 30000
    copy.url = clickhouse.url
    copy.damage("ALTER TABLE t UPDATE v = 'wrong' WHERE id % 2 = 1")
    assert "and perhaps more" in copy.compare("--memory", "1MB", status=1).stdout
    assert "15,000 rows changed" in copy.compare("--memory", "1MB", "--repair").stdout
    copy.run()
    assert copy.differences() == []


def test_the_server_needs_no_backup_whose_wal_is_pruned(walsift, cluster, clickhouse, tmp_path):
    cluster.psql(table("t") + "ALTER TABLE t ALTER v SET STORAGE external; UPDATE t SET v = repeat(v, 9000)")
    source = [cluster.archive, "--base-backup", cluster.base_backup(), "--initial-load"]
    copy = Copy(walsift, cluster, clickhouse, tmp_path, *source)
    for _ in range(5):
        copy.run("CHECKPOINT", "UPDATE t SET w = w || '.' WHERE id = 1")
    oldest = copy.replay("--prune").stderr.split("from segment ")[1][:24]
    for segment in cluster.segments():
        if segment.name < oldest:
            segment.unlink()
    assert "segment is missing" in copy.compare(status=1).stderr

    clickhouse.execute(f"ALTER TABLE {copy.table('t')} DELETE WHERE id = 7 SETTINGS mutations_sync = 1")
    cluster.run("UPDATE t SET w = 'later' WHERE id = 2")
    assert "missing: id = 7" in copy.compare("--repair", live=True).stdout
    copy.run("SELECT 1")
    assert copy.differences() == []


def test_a_history_is_compared_as_its_merges_will_leave_it(copy_of, clickhouse, tmp_path):
    (tmp_path / "walsift.toml").write_text('[tables.t]\nmode = "history"')
    copy = copy_of(table("t"), "--config", tmp_path / "walsift.toml")
    name = copy.table("t")
    clickhouse.execute(f"SYSTEM STOP MERGES {name}")
    # Of rows with one version, the later part's is the one that stays.
    for value, condition in [("'wrong'", "id <= 20"), ("toString(id)", "id <= 10")]:
        some = f"SELECT * FROM {name} FINAL WHERE {condition}"
        clickhouse.execute(f"INSERT INTO {name} SELECT * REPLACE ({value} AS v) FROM ({some})")
    copy.run("UPDATE t SET w = 'later' WHERE id > 30")
    assert "10 rows changed" in copy.compare(status=1).stdout
    clickhouse.execute(f"SYSTEM START MERGES {name}")
    copy.damage("ALTER TABLE t MODIFY TTL toDateTime(id) WHERE w = 'later'")
    assert "t differs: 10 rows changed" in copy.compare(status=1).stdout


def test_several_databases_and_a_table_that_is_set_aside(walsift, module_cluster, clickhouse, tmp_path):
    for name in ("shop1", "shop2"):
        module_cluster.run(f"CREATE DATABASE {name}")
        module_cluster.psql(table("t") + table("u"), name)
    backup = module_cluster.base_backup(name=f"backup{next(backups)}")
    module_cluster.psql("ALTER TABLE u SET UNLOGGED", "shop1")
    module_cluster.flush()
    source = [module_cluster.archive, "--base-backup", backup, "--initial-load", "--dbname", "shop*"]
    arguments = [*source, "--out", tmp_path / "out", "--url", clickhouse.url]
    walsift("replay", *arguments, status=3)
    clickhouse.execute("TRUNCATE TABLE shop2.t")
    found = sections(walsift("compare", *arguments, "--repair", status=3).stdout)
    assert [text.splitlines()[0].split(",")[0] for text in found.values()] == [
        "shop1.public.u was not compared: it is set aside",
        "shop2.public.t was mended: 50 rows missing",
    ]
    module_cluster.run("DROP DATABASE shop1", "DROP DATABASE shop2")
    for name in ("shop1", "shop2"):
        clickhouse.execute(f"DROP DATABASE {name} SYNC")


DESIGN = """
[tables."public.placed"]
name = "sales"
order-by = ["w", "id"]
partition-by = "id % 2"
columns.v = { hash = true }
columns.id = { type = "UInt8" }
[tables."public.past"]
mode = "history"
[tables."public.kept"]
mode = "keep-deleted"
[tables."public.documents"]
columns.body = { type = "JSON" }
"""


def test_designs_on_two_shards(walsift, module_cluster, clickhouse_library, tmp_path, monkeypatch):
    monkeypatch.setenv("WALSIFT_HASH_KEY", "pepper")
    (tmp_path / "walsift.toml").write_text(DESIGN)
    module_cluster.reset()
    module_cluster.psql(
        "".join(map(table, ["placed", "past", "kept", "plain"]))
        + """ALTER TABLE placed ALTER w SET NOT NULL;
        CREATE TABLE documents (id int PRIMARY KEY, body jsonb NOT NULL);
        INSERT INTO documents SELECT g, jsonb_build_object('n', g, 'a', 'b') FROM generate_series(1, 9) g"""
    )
    backup = module_cluster.base_backup(name=f"backup{next(backups)}")
    source = [module_cluster.archive, "--base-backup", backup, "--initial-load"]
    with shard_servers(clickhouse_library, tmp_path / "shards") as shards:
        copy = ShardedCopy(
            walsift, module_cluster, shards, tmp_path, *source, "--config", tmp_path / "walsift.toml"
        )
        changes = "UPDATE {0} SET w = 'new' WHERE id < 9; DELETE FROM {0} WHERE id = 3"
        copy.run(*map(changes.format, ["placed", "past", "kept"]))
        assert copy.compare(live=True).stdout == ""

        shards[1].execute(
            f"ALTER TABLE {copy.local_table('plain')} DELETE WHERE 1 SETTINGS mutations_sync = 1"
        )
        shards[1].execute(f"DROP TABLE {copy.table('past')}")
        shards[0].execute(f"ALTER TABLE {copy.table('kept')} DROP COLUMN v")
        found = sections(copy.compare(status=1).stdout)
        assert set(found) == {"plain", "past", "kept"}
        assert "missing" in found["plain"] and "on shard 2 is missing" in found["past"]
        assert set(sections(copy.compare("--repair").stdout)) == set(found)

        rows = shards[1].execute("SELECT * FROM plain LIMIT 1 FORMAT Values", copy.database)
        copy.damage(f"INSERT INTO plain VALUES {rows}")
        copy.damage("DROP TABLE sales")
        copy.damage("ALTER TABLE past DELETE WHERE _op != 'reload'")
        copy.damage("ALTER TABLE kept UPDATE v = 'wrong' WHERE 1")
        copy.damage("""ALTER TABLE documents UPDATE body = '{"n": 0}' WHERE 1""")
        found = sections(copy.compare("--repair").stdout)
        assert set(found) == {"placed", "past", "kept", "plain", "documents"}
        assert "on the wrong shard" in found["plain"]
        totals = "SELECT count(), sum(id), countIf(v = 'wrong') FROM {} FINAL WHERE NOT _is_deleted"
        for name, expected in [("sales", [49, 1272, 0]), ("kept", [49, 1272, 0]), ("plain", [50, 1275, 0])]:
            assert shards[0].query(totals.format(copy.table(name))) == [expected]
