"""Row filters, column lists and --publication. A real publication supplies the expected changes."""

from collections import defaultdict
from random import Random

import pytest

from filter_cases import COLUMNS, CONDITIONS, random_condition
from harness.audit import as_text
from harness.session import SqlError, literal
from pgoutput import published

pytestmark = pytest.mark.majors(15, 18)

PARTITIONS = """
CREATE TABLE events (id int, region int, note text, PRIMARY KEY (id, region)) PARTITION BY LIST (region);
CREATE TABLE events_1 PARTITION OF events FOR VALUES IN (1);
CREATE TABLE events_2 (note text, region int NOT NULL, id int NOT NULL);
ALTER TABLE events ATTACH PARTITION events_2 FOR VALUES IN (2);
CREATE SCHEMA "Odd *";
CREATE TABLE "Odd *"."a""b?" (id int PRIMARY KEY, "Wanted é" text, secret text);
CREATE TABLE "Odd *".other (id int PRIMARY KEY);
CREATE MATERIALIZED VIEW summary AS SELECT count(*) FROM events;
CREATE PUBLICATION by_root FOR TABLE events WHERE (id > 2), events_1 WHERE (id = 1)
  WITH (publish_via_partition_root);
CREATE PUBLICATION by_leaf FOR TABLE events, events_1 WHERE (id = 1);
CREATE PUBLICATION second_leaf FOR TABLE events_1 WHERE (id = 2);
CREATE PUBLICATION listed FOR TABLE "Odd *"."a""b?" (id, "Wanted é") WHERE (id <> 2);
CREATE PUBLICATION odd_rows FOR TABLE "Odd *".other WHERE (id = 1);
CREATE PUBLICATION whole_schema FOR TABLES IN SCHEMA "Odd *";
CREATE PUBLICATION everything FOR ALL TABLES;
CREATE PUBLICATION nothing;
CREATE PUBLICATION beyond FOR TABLE "Odd *".other WHERE (id % 2 = 0);
"""

PARTITION_CHANGES = """
CREATE TABLE events_3 PARTITION OF events FOR VALUES IN (3);
INSERT INTO events SELECT id, region, 'n' FROM generate_series(1, 4) id, generate_series(1, 3) region;
UPDATE events SET id = id + 10 WHERE id = 1;
UPDATE events SET id = -id WHERE id = 3;
UPDATE events SET region = 2, id = 20 WHERE id = 4 AND region = 1;
DELETE FROM events WHERE region = 3;
INSERT INTO "Odd *"."a""b?" VALUES (1, 'x', 's'), (2, 'y', 's');
UPDATE "Odd *"."a""b?" SET "Wanted é" = 'z';
CREATE TABLE "Odd *".later (id int);
INSERT INTO "Odd *".later VALUES (1);
INSERT INTO "Odd *".other VALUES (1), (2);
REFRESH MATERIALIZED VIEW summary;
"""

ODD_COLUMNS = """
CREATE EXTENSION citext;
CREATE TYPE mood AS ENUM ('sad', 'fine');
CREATE DOMAIN positive AS int CHECK (VALUE > 0);
CREATE COLLATION loose (provider = icu, locale = 'und-u-ks-level2', deterministic = false);
CREATE TABLE odd (id positive, m mood, ci citext, german text COLLATE "de-x-icu", loose text COLLATE loose,
                  t text, j json, tstz timestamptz, p point);
"""


def row_changes(events, *, root=False):
    return [
        (
            event["root"].removeprefix("public.") if root and "root" in event else event["table"],
            event["op"],
            as_text(event.get("before")),
            as_text(event.get("after")),
        )
        for event in events
        if event["op"] in ("insert", "update", "delete", "reload")
    ]


def by_table(changes):
    tables = defaultdict(list)
    for table, *change in changes:
        tables[table].append(change)
    return tables


class Recording:
    def __init__(self, walsift, cluster, *changes):
        self.walsift, self.cluster = walsift, cluster
        cluster.run("SELECT pg_create_logical_replication_slot('slot', 'pgoutput')")
        start = cluster.checkpoint()
        cluster.run(*changes)
        self.arguments = [cluster.archive, "--catalog", walsift.snapshot(cluster), "--start", start]
        cluster.flush()

    def rows(self, option, *values):
        return self.walsift.rows(*self.arguments, *(word for value in values for word in (option, value)))

    def refusal(self, *options):
        outcome = self.walsift("rows", *self.arguments, *options, status=2)
        assert outcome.stdout == ""
        return outcome.stderr


def publish(cluster, entry):
    try:
        cluster.run(f"ALTER PUBLICATION p ADD TABLE {entry}")
    except SqlError as error:
        if "invalid publication WHERE expression" not in str(error):
            raise
        return False
    return True


@pytest.fixture(scope="module")
def conditions(walsift, new_module_cluster):
    """A table for each condition. All get the same rows, change them into other ones, and lose them."""
    random = Random(5)
    cluster = new_module_cluster(wal_level="logical")
    where = dict(enumerate(CONDITIONS + [random_condition(random) for _ in range(30)]))
    cluster.run(f"CREATE TABLE pool (id int, {', '.join(f'{name} {t}' for name, (t, _) in COLUMNS.items())})")
    size = 28
    cells = []
    for _, values in COLUMNS.values():
        cells.append(([*map(literal, values), "NULL"] * size)[:size])
        random.shuffle(cells[-1])
    cluster.run(
        *(
            f"INSERT INTO pool VALUES ({i}, {', '.join(row)})"
            for i, row in enumerate(zip(*cells, strict=True))
        )
    )
    cluster.run(*(f"CREATE TABLE t{i} (LIKE pool); ALTER TABLE t{i} REPLICA IDENTITY FULL" for i in where))
    cluster.run("CREATE PUBLICATION p")
    entries = {f"t{i}": f"t{i} WHERE ({condition})" for i, condition in where.items()}
    beyond = {table: entries.pop(table) for table in list(entries) if not publish(cluster, entries[table])}
    names = ", ".join(COLUMNS)
    changes = [
        f"""INSERT INTO {t} TABLE pool;
            UPDATE {t} SET ({names}) = (SELECT {names} FROM pool WHERE pool.id = {t}.id + 1) WHERE id < 10;
            DELETE FROM {t} WHERE id < 3"""
        for t in entries
    ]
    changes += [f"INSERT INTO {table} TABLE pool" for table in beyond]
    recording = Recording(walsift, cluster, *changes)
    recording.entries, recording.beyond = entries, beyond
    recording.expected = by_table(published(cluster, "slot", "p"))
    return recording


@pytest.fixture(scope="module")
def shop(walsift, new_module_cluster):
    cluster = new_module_cluster(wal_level="logical")
    cluster.run(PARTITIONS, ODD_COLUMNS)
    odd_rows = """INSERT INTO odd (id, m, ci, german, loose) VALUES
                  (1, 'sad', 'A', 'ä', 'A'), (2, 'fine', 'a', 'z', 'a'), (3, NULL, NULL, 'B', NULL)"""
    return Recording(walsift, cluster, *PARTITION_CHANGES.strip().splitlines(), odd_rows)


@pytest.mark.parametrize("option", ["--table", "--publication"])
def test_conditions_select_what_a_publication_sends(conditions, option):
    values = conditions.entries.values() if option == "--table" else ["p"]
    found = by_table(row_changes(conditions.rows(option, *values)))
    assert len(conditions.expected) > 0.8 * len(CONDITIONS)
    assert [
        entry for table, entry in conditions.entries.items() if found[table] != conditions.expected[table]
    ] == []


def test_conditions_that_publications_do_not_allow(conditions):
    found = by_table(row_changes(conditions.rows("--table", *conditions.beyond.values())))
    for table, entry in conditions.beyond.items():
        expected = conditions.cluster.run(f"SELECT id FROM {entry}")
        assert [(after["id"],) for _, _, after in found[table]] == expected, entry


def without_old_rows(changes):
    """Of an old row, a publication sends only the key, and in an update only if that changes."""
    return [(table, op, after or before["id"]) for table, op, before, after in changes]


@pytest.mark.parametrize(
    "names",
    [
        "by_root",
        "by_leaf",
        "by_leaf second_leaf",
        "listed",
        "odd_rows",
        "odd_rows whole_schema",
        "everything",
    ],
)
def test_publications_choose_tables_partitions_and_columns(shop, names):
    expected = published(shop.cluster, "slot", *names.split())
    found = row_changes(shop.rows("--publication", *names.split()), root=names == "by_root")
    assert expected
    assert without_old_rows(found) == without_old_rows(expected)


def test_the_highest_ancestor_decides_among_publications(shop):
    expected = published(shop.cluster, "slot", "second_leaf", "by_root")
    found = row_changes(shop.rows("--publication", "second_leaf", "by_root"), root=True)
    assert without_old_rows(found) == without_old_rows(expected)


def test_an_entry_covers_present_and_future_partitions(shop):
    found = row_changes(shop.rows("--table", "events WHERE (id > 2)"), root=True)
    assert without_old_rows(found) == without_old_rows(published(shop.cluster, "slot", "by_root"))


@pytest.mark.parametrize(
    "condition",
    [
        "id > 1",
        "m = 'sad'",
        "m IN ('fine'::mood, NULL)",
        "m::text LIKE 'f%'",
        "ci::text = 'a'",
        "german = 'ä'",
        "german COLLATE \"C\" > 'a'",
        "loose COLLATE \"C\" = 'a'",
    ],
)
def test_types_that_publications_do_not_allow(shop, condition):
    found = [event["after"]["id"] for event in shop.rows("--table", f"odd WHERE ({condition})")]
    assert found == [int(key) for (key,) in shop.cluster.run(f"SELECT id FROM odd WHERE {condition}")] != []


@pytest.mark.parametrize(
    ("entry", "words"),
    [
        ("odd WHERE (german > 'a')", "outside the C collation"),
        ("odd WHERE (loose = 'a')", "collation"),
        ("odd WHERE (ci = 'a')", "citext"),
        ("odd WHERE (m > 'sad')", "order of an enum"),
        ("odd WHERE (m = 'glad')", "'glad' cannot be read as mood"),
        ("odd WHERE (t = 1)", "a comparison of"),
        ("odd WHERE (t::int = 1)", "text as integer"),
        ("odd WHERE (j ->> 'a' = 'b')", "jsonb"),
        ("odd WHERE (tstz > DATE '2020-01-01')", "date as timestamp with time zone"),
        ("odd WHERE (tstz > 'now')", "'now' cannot be read"),
        ("odd WHERE (p = '(0,0)')", "point"),
        ("odd WHERE (lower(t) = 'a')", "lower()"),
        ("odd WHERE id = 1", "parentheses"),
        ("odd (id, germen)", 'Did you mean "german"?'),
        ("event", "Did you mean public.events?"),
        ("later", 'Did you mean "Odd *".later?'),
    ],
)
def test_refusals_come_before_any_output(shop, entry, words):
    also = ["--table", "events"] if entry.startswith("odd") else []
    assert words in shop.refusal("--table", entry, *also)


@pytest.mark.parametrize(
    ("names", "words"),
    [
        ("by_rot", "Did you mean by_root?"),
        ("nothing", "has no tables"),
        ("beyond", "the operator %"),
        ("listed whole_schema", "different column lists"),
    ],
)
def test_publications_that_cannot_be_used(shop, names, words):
    assert words in shop.refusal(*(f"--publication={name}" for name in names.split()))


def test_text_is_not_ordered_in_a_database_with_a_locale(walsift, cluster):
    cluster.run("CREATE DATABASE icu TEMPLATE template0 LOCALE_PROVIDER icu ICU_LOCALE 'en'")
    cluster.psql("CREATE TABLE t (s text)", "icu")
    catalog = walsift.snapshot(cluster, dbname="icu")
    cluster.flush()
    outcome = walsift(
        "rows",
        cluster.archive,
        "--catalog",
        catalog,
        "--table",
        "t WHERE (s < 'a')",
        "--start",
        cluster.lsn(),
        status=2,
    )
    assert "outside the C collation" in outcome.stderr


@pytest.mark.majors(12)
def test_a_publication_from_before_row_filters(walsift, new_cluster):
    cluster = new_cluster(wal_level="logical")
    cluster.run("CREATE TABLE a (id int); CREATE TABLE b (id int); CREATE PUBLICATION p FOR TABLE a")
    recording = Recording(walsift, cluster, "INSERT INTO a VALUES (1); INSERT INTO b VALUES (2)")
    assert row_changes(recording.rows("--publication", "p")) == published(cluster, "slot", "p") != []


@pytest.mark.majors(18)
def test_an_export_of_a_publication_with_its_initial_load(walsift, cluster, duckdb, tmp_path):
    """It publishes nothing, so it may filter on any column, at wal_level=replica."""
    cluster.run(
        "CREATE TABLE t (id int PRIMARY KEY, region int, secret text); CREATE TABLE other AS SELECT 1",
        "CREATE PUBLICATION p FOR TABLE t (id) WHERE (region = 1) WITH (publish = '')",
        "INSERT INTO t SELECT n, n % 3 FROM generate_series(1, 30) n",
    )
    backup = cluster.base_backup()
    cluster.run("UPDATE t SET region = (region + 1) % 3 WHERE id <= 10")
    source = ["--catalog", walsift.snapshot(cluster), "--base-backup", backup, "--initial-load"]
    cluster.flush()
    walsift(
        "export", cluster.archive, *source, "--publication", "p", "--format", "parquet", "--out", tmp_path
    )
    assert [folder.name for folder in tmp_path.glob("[!.]*") if folder.is_dir()] == ["t"]
    rows = duckdb.query(f"""FROM '{tmp_path}/t/*.parquet'
        QUALIFY row_number() OVER (PARTITION BY id ORDER BY _lsn DESC, _seq DESC) = 1 AND NOT _is_deleted
        ORDER BY id""")
    assert [(str(row["id"]),) for row in rows] == cluster.run("SELECT id FROM t WHERE region = 1 ORDER BY id")
    assert [name for name in rows[0] if not name.startswith("_")] == ["id"]


@pytest.mark.majors(18)
def test_a_filter_that_needs_an_unknown_value_stops(walsift, cluster):
    cluster.run(
        "CREATE TABLE t (id int, body text); ALTER TABLE t ALTER body SET STORAGE EXTERNAL",
        "INSERT INTO t VALUES (1, repeat('x', 9000))",
    )
    earlier = cluster.flush()
    cluster.checkpoint()
    cluster.run("UPDATE t SET id = 2")
    catalog = walsift.snapshot(cluster)
    cluster.flush()
    arguments = [
        *(path for path in cluster.segments() if path.name > earlier),
        "--catalog",
        catalog,
        "--table",
    ]
    assert "--base-backup" in walsift("rows", *arguments, "t (id) WHERE (body LIKE 'x%')", status=1).stderr
    found = walsift.rows(*arguments, "t (id) WHERE (id > 0 OR body LIKE 'x%')")
    assert row_changes(found) == [("t", "update", {"id": "1"}, {"id": "2"})]
