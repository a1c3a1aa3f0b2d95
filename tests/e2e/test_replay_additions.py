"""What the user adds to a table in ClickHouse lasts, and readers never see a table half full."""

import re

import pytest

from clickhouse_proxy import Proxy, exception
from harness.clickhouse import ClickHouseError
from replica import Replica

TABLE = """CREATE TYPE mood AS ENUM ('sad', 'glad');
    CREATE TABLE t (id int PRIMARY KEY, n int NOT NULL, price numeric(8, 2), note text NOT NULL, m mood,
                    at timestamptz NOT NULL, "TTL" int NOT NULL DEFAULT 9);
    INSERT INTO t SELECT g, g, g, 'note', 'sad', now() FROM generate_series(1, 3) g"""
# Each with what SHOW CREATE then says
ADDITIONS = {
    "MODIFY SETTING deduplicate_merge_projection_mode = 'rebuild'": "projection_mode = 'rebuild'",
    "MODIFY TTL toDateTime(at) + toIntervalYear(TTL)": "TTL toDateTime({at}) + toIntervalYear(TTL)",
    "MODIFY COLUMN note LowCardinality(String) COMMENT 'it''s, (a' CODEC(ZSTD(7))": (
        r"`{note}` LowCardinality(String) COMMENT 'it\'s, (a' CODEC(ZSTD(7))"
    ),
    "ADD INDEX by_note note TYPE bloom_filter": "INDEX by_note {note} TYPE bloom_filter",
    "ADD PROJECTION timed (SELECT id, at ORDER BY at)": "PROJECTION timed (SELECT id, {at} ORDER BY {at})",
    "ADD CONSTRAINT sane CHECK notEmpty(note)": "CONSTRAINT sane CHECK notEmpty({note})",
    "ADD COLUMN letters UInt64 MATERIALIZED length(note)": "`letters` UInt64 MATERIALIZED length({note})",
    "ADD COLUMN _mine Int8 DEFAULT 1 AFTER id": "`_mine` Int8 DEFAULT 1",
    "MODIFY COMMENT 'our orders'": "COMMENT 'our orders'",
}
REFILL = "TRUNCATE t; INSERT INTO t SELECT g, g, g, 'new', 'sad', now() FROM generate_series(4, 7) g"


class Shop(Replica):
    def __init__(self, walsift, cluster, clickhouse, folder, schema):
        cluster.run(schema)
        super().__init__(walsift, cluster, clickhouse, folder, cluster.archive, "--initial-load")
        self.backups = 0
        self.back_up()
        self.replay()

    def back_up(self):
        self.backups += 1
        backup = self.cluster.base_backup(name=f"{self.database}_{self.backups}")
        self.source[2:] = ["--base-backup", backup]

    def commit(self, *transactions):
        self.cluster.run(*transactions)
        self.cluster.flush()

    def sql(self, statement):
        return self.clickhouse.execute(statement, database=self.database).strip()

    def add(self, *additions):
        for addition in additions:
            self.sql(f"ALTER TABLE t {addition}")

    def definition(self):
        where = "database = currentDatabase() AND name = 't'"
        return self.sql(f"SELECT create_table_query FROM system.tables WHERE {where} FORMAT RawBLOB")

    def lost_additions(self, at="at", note="note"):
        definition = self.definition()
        return [text for text in ADDITIONS.values() if text.format(at=at, note=note) not in definition]

    def columns(self):
        theirs = ("letters", "_mine", "seen")
        return {
            table: {name: kind for name, kind in columns.items() if name not in theirs}
            for table, columns in super().columns().items()
            if not table.startswith((".inner", "seen", "plain"))
        }

    def add_views(self):
        self.sql("CREATE MATERIALIZED VIEW seen ENGINE = MergeTree ORDER BY id AS SELECT id FROM t")
        self.sql("CREATE VIEW plain AS SELECT id FROM t FINAL")

    def ids(self, table):
        return [int(word) for word in self.sql(f"SELECT id FROM {table} ORDER BY id").split()]


@pytest.fixture
def new_shop(walsift, module_cluster, clickhouse, tmp_path):
    module_cluster.reset()
    return lambda schema=TABLE: Shop(walsift, module_cluster, clickhouse, tmp_path, schema)


def test_additions_and_views_outlast_every_migration(new_shop):
    shop = new_shop()
    shop.add(*ADDITIONS)
    shop.add("UPDATE _mine = 5 WHERE id = 2 SETTINGS mutations_sync = 2")
    shop.add_views()
    shop.commit(
        "ALTER TABLE t ALTER price TYPE numeric(14, 2)",
        "ALTER TYPE mood RENAME VALUE 'sad' TO 'blue'",
        "ALTER TABLE t DROP CONSTRAINT t_pkey, ADD PRIMARY KEY (n, id)",
        "ALTER TABLE t RENAME note TO remark",
        "ALTER TABLE t ADD extra int DEFAULT 3, DROP m",
    )
    shop.replay()
    assert (shop.lost_additions(note="remark"), shop.differences()) == ([], [])
    assert shop.sql("SELECT _mine, letters FROM t FINAL WHERE id = 2") == "5\t4"
    assert shop.ids("seen") == []

    shop.commit(
        "ALTER TABLE t RENAME at TO sent; ALTER TABLE t ALTER n TYPE bigint, DROP extra",
        "TRUNCATE t",
        "ALTER TABLE t ADD luck float8 DEFAULT random(), DROP price; ALTER TABLE t DROP luck",
        "TRUNCATE t; INSERT INTO t VALUES (4, 4, 'a', now()); ALTER TABLE t RENAME remark TO note",
    )
    shop.replay()
    assert (shop.lost_additions(at="sent"), shop.differences()) == ([], [])
    assert (shop.ids("seen"), shop.ids("plain")) == ([1, 2, 3, 4], [4])

    shop.cluster.run("ALTER TABLE t RENAME sent TO at")
    shop.back_up()
    shop.commit("INSERT INTO t VALUES (5, 5, 'b', now())")
    shop.replay("--reload", "t")
    assert (shop.lost_additions(), shop.differences()) == ([], [])
    assert (shop.ids("seen")[-1], shop.ids("plain")) == (5, [4, 5])

    shop.out = shop.out.with_name("another export")
    shop.replay()
    assert (shop.lost_additions(), shop.differences()) == ([], [])


@pytest.mark.parametrize(
    "migration",
    [
        "CREATE TABLE n (LIKE t); INSERT INTO n TABLE t; DROP TABLE t; ALTER TABLE n RENAME TO t",
        "ALTER TABLE t RENAME TO old; CREATE TABLE t (LIKE old INCLUDING ALL); INSERT INTO t TABLE old",
    ],
    ids=["renamed", "created"],
)
def test_additions_and_views_stay_with_a_name_that_another_table_takes(new_shop, migration):
    shop = new_shop()
    shop.add(*ADDITIONS)
    shop.add_views()
    shop.commit(migration, "UPDATE t SET id = 99 WHERE id = 1")
    assert states_between_requests(shop, "SELECT count() FROM t FINAL") == ["3"]
    assert (shop.lost_additions(), shop.differences()) == ([], [])
    assert 99 in shop.ids("seen")


@pytest.mark.parametrize(
    "transactions",
    [
        ["DROP TABLE t", "ALTER TABLE n RENAME TO t"],
        ["DROP TABLE t", "CREATE TABLE t (LIKE n); INSERT INTO t TABLE n"],
        ["ALTER TABLE t RENAME TO old", "ALTER TABLE n RENAME TO t", "DROP TABLE old"],
    ],
    ids=["renamed", "created", "moved aside"],
)
def test_a_later_table_inherits_the_additions_of_its_name_once(new_shop, transactions):
    shop = new_shop()
    shop.add(*ADDITIONS)
    shop.commit("CREATE TABLE n (LIKE t); INSERT INTO n TABLE t", *transactions)
    shop.export()
    load_statement_by_statement(shop)
    assert (shop.lost_additions(), shop.differences()) == ([], [])

    shop.add("REMOVE TTL")
    shop.commit("ALTER TABLE t RENAME TO a", "CREATE TABLE t (LIKE a)")
    assert "it gets what was added to a," in shop.replay().stderr
    assert "toIntervalYear" not in shop.definition() and "ZSTD(7)" in shop.definition()
    shop.commit("DROP TABLE t", "CREATE TABLE t AS SELECT 1 AS other")
    assert "it does not get what was added to t__dropped_" in shop.replay().stderr
    assert shop.differences() == []


def test_a_view_waits_for_a_dropped_table_and_a_rename_is_pointed_out(new_shop):
    shop = new_shop()
    shop.add_views()
    shop.commit("DROP TABLE t", "CREATE TABLE t AS SELECT 7 AS id", "ALTER TABLE t RENAME TO u")
    assert "materialized views keep the old name" in shop.replay().stderr
    [kept] = [name for name in shop.columns() if "__dropped_" in name]
    assert (shop.ids("seen"), shop.ids(kept), shop.differences()) == ([7], [1, 2, 3], [])


def test_an_index_goes_with_its_column_but_a_ttl_or_a_column_stops_the_run(new_shop):
    shop = new_shop()
    shop.add("ADD INDEX by_price price TYPE minmax", "MODIFY TTL toDateTime(at) + INTERVAL 9 YEAR")
    shop.add("ADD COLUMN seen Int8")
    shop.commit("ALTER TABLE t DROP price", "ALTER TABLE t DROP at", "ALTER TABLE t ADD seen text")
    stderr = shop.replay(status=1).stderr
    assert "INDEX by_price goes with the column price" in stderr and "column at, which the TTL" in stderr
    assert shop.sql("SELECT count() FROM t WHERE at > '2020-01-01'") == "3"
    shop.add("REMOVE TTL")
    assert "now has a column seen" in shop.replay(status=1).stderr
    shop.add("RENAME COLUMN seen TO _mine")
    shop.replay()
    assert "`seen` Nullable(String)" in shop.definition() and "`_mine` Int8" in shop.definition()


def states_between_requests(shop, query, *options):
    """What a reader sees while `replay` runs, with no repeats."""
    states = []

    def look(request):
        answer = request.forward()
        if not request.sql.startswith(("SELECT", "EXISTS")):
            try:
                states.append(shop.sql(query))
            except ClickHouseError as error:
                states.append(str(error))
        return answer

    with Proxy(shop.clickhouse, look) as proxy:
        shop.url = proxy.url
        shop.replay(*options)
    shop.url = shop.clickhouse.url
    return list(dict.fromkeys(states))


def load_statement_by_statement(shop, after_request=lambda request: None, after_run=lambda: None):
    """Each run gets one new statement through and is refused its answer."""
    done = set()

    def end_after_a_new_one(request):
        answer = request.forward()
        if request.sql in done or request.sql.startswith(("SELECT", "EXISTS")):
            return answer
        done.add(request.sql)
        after_request(request)
        return exception(497)

    with Proxy(shop.clickhouse, end_after_a_new_one) as proxy:
        shop.url = proxy.url
        while (outcome := shop.load("--prune", status=None)).status != 0:
            assert "Made up" in outcome.stderr
            after_run()
    shop.url = shop.clickhouse.url


def test_readers_see_the_old_rows_or_the_new_ones(new_shop):
    shop = new_shop(
        """CREATE TABLE t (id int PRIMARY KEY, n int); INSERT INTO t VALUES (1, 1), (2, 2);
        CREATE SEQUENCE s START 29; CREATE MATERIALIZED VIEW v AS SELECT nextval('s') AS n;
        CREATE TABLE p (id int PRIMARY KEY, n int) PARTITION BY LIST (id);
        CREATE TABLE p1 PARTITION OF p FOR VALUES IN (1); CREATE TABLE p2 PARTITION OF p DEFAULT;
        INSERT INTO p TABLE t"""
    )
    for table, change, before, after in [
        ("t", "ALTER TABLE t ALTER n TYPE bigint USING n * 10", "3", "30"),
        ("v", "REFRESH MATERIALIZED VIEW v", "29", "30"),
        (
            "t",
            "TRUNCATE t; INSERT INTO t VALUES (1, 5); ALTER TABLE t ADD w int; INSERT INTO t VALUES (2, 6)",
            "30",
            "11",
        ),
        ("p", "TRUNCATE p1; INSERT INTO p VALUES (1, 7)", "3", "9"),
        ("p", "ALTER TABLE p ALTER n TYPE bigint USING n * 10", "9", "90"),
    ]:
        shop.commit(change)
        assert states_between_requests(shop, f"SELECT sum(n) FROM {table} FINAL") == [before, after], change
    shop.cluster.run("UPDATE t SET n = 1")
    shop.back_up()
    assert states_between_requests(shop, "SELECT sum(n) FROM t FINAL", "--reload", "t") == ["11", "2"]
    assert [name for name in shop.columns() if name.startswith("_")] == []


@pytest.mark.parametrize(
    "change",
    [
        REFILL,
        f"{REFILL}; ALTER TABLE t ALTER price TYPE numeric(14, 2)",
        f"{REFILL}; CREATE TABLE n AS TABLE t; DROP TABLE t; ALTER TABLE n RENAME TO t",
    ],
    ids=["refill", "rebuild within", "handover"],
)
def test_a_run_may_end_after_any_statement(new_shop, change):
    """The user also adds an index while the rows are on their way."""
    shop = new_shop(TABLE)
    shop.add("MODIFY COLUMN note CODEC(ZSTD(7))")
    shop.add_views()
    shop.commit(change)
    shop.export()
    counts = set()

    def add_index(request):
        if request.is_batch:
            shop.add("ADD INDEX IF NOT EXISTS late n TYPE minmax")

    load_statement_by_statement(shop, add_index, lambda: counts.add(tuple(shop.ids("plain"))))
    assert counts == {(1, 2, 3), (4, 5, 6, 7)}
    assert "ZSTD(7)" in shop.definition() and "INDEX late" in shop.definition()
    assert (shop.differences(), set(shop.ids("seen"))) == ([], {4, 5, 6, 7})


@pytest.mark.parametrize(
    "change", [REFILL, "ALTER TABLE t ALTER price TYPE numeric(14, 2)"], ids=["refill", "rebuild"]
)
def test_an_exchange_that_runs_twice_is_noticed(new_shop, change):
    """A cluster's queue runs both a statement that timed out and its repeat."""
    shop = new_shop()
    shop.commit(change, "UPDATE t SET price = 1")
    repeats = [True]

    def repeat_once(request):
        if request.sql.startswith("EXCHANGE") and repeats and repeats.pop():
            request.forward()
        return request.forward()

    with Proxy(shop.clickhouse, repeat_once) as proxy:
        shop.url = proxy.url
        shop.replay()
    assert (repeats, shop.differences()) == ([], [])


def begin_refill(shop):
    """Stops it before its rows, and returns the name of the table that awaits them."""
    shop.commit(REFILL)
    with Proxy(shop.clickhouse, lambda r: exception(497) if r.is_batch else r.forward()) as proxy:
        shop.url = proxy.url
        shop.replay("--prune", status=1)
    shop.url = shop.clickhouse.url
    [draft] = [name for name in shop.columns() if name.startswith("_walsift_refill_")]
    return draft


def test_a_refill_does_not_go_on_in_the_old_table(new_shop):
    shop = new_shop()
    draft = begin_refill(shop)
    shop.sql(f"RENAME TABLE {draft} TO away")
    assert "in which it was being filled again is gone" in shop.load(status=3).stderr
    assert shop.ids("t") == [1, 2, 3]
    shop.sql("DROP TABLE away")
    shop.replay()
    assert shop.differences() == []


def test_a_refill_is_safe_from_another_source_with_the_same_oids(walsift, new_cluster, clickhouse, tmp_path):
    shop = Shop(walsift, new_cluster(), clickhouse, tmp_path, TABLE)
    begin_refill(shop)
    other = new_cluster()
    other.run(TABLE, "ALTER TABLE t RENAME TO seen")
    assert other.run("SELECT 'seen'::regclass::oid") == shop.cluster.run("SELECT 't'::regclass::oid")
    source = [other.archive, "--base-backup", other.base_backup(), "--initial-load"]
    Replica(walsift, other, clickhouse, tmp_path / "other", *source, database=shop.database).replay()
    shop.replay()
    assert (shop.differences(), shop.ids("seen")) == ([], [1, 2, 3])


@pytest.mark.parametrize(
    "change", ["INSERT INTO t SELECT 8, 8, 8, '', 'sad', now()", "TRUNCATE t"], ids=["rows", "step"]
)
def test_an_export_is_refused_once_another_has_taken_its_tables(new_shop, change):
    shop = new_shop()
    old = shop.out
    shop.commit(change)
    shop.export()
    shop.commit("TRUNCATE t", "INSERT INTO t SELECT 9, 9, 9, '', 'sad', now()")
    shop.back_up()
    shop.out = old.with_name("newer")
    shop.replay()
    shop.out = old
    assert "has taken the table over" in shop.load(status=1).stderr
    assert shop.differences() == []


# Deletion markers


def test_a_marker_holds_the_identity_only(new_shop):
    columns = "secret text NOT NULL, born date NOT NULL, odd numeric(4, 1), tags text[]"
    values = "'SECRET', '1987-05-04', 'NaN', '{{SECRET}}'"
    shop = new_shop(
        f"""CREATE TABLE t (id int PRIMARY KEY, {columns}); CREATE TABLE keyless ({columns});
        INSERT INTO t VALUES (1, {values}), (2, {values}); INSERT INTO keyless VALUES ({values})"""
    )
    shop.add("ADD CONSTRAINT sane CHECK secret != ''")
    shop.commit(
        "DELETE FROM t WHERE id = 1; DELETE FROM keyless",
        "UPDATE t SET id = 3, secret = 'open', born = '2000-01-01', odd = 0, tags = '{}'",
        "ALTER TABLE t ADD later date NOT NULL DEFAULT 'infinity'",
    )
    shop.replay()
    blank = "secret, born = toDate32(_commit_ts), odd, tags, _exact"
    assert shop.sql(f"SELECT id, {blank}, later = born FROM t WHERE _is_deleted ORDER BY id").split("\n") == [
        f"{key}\t\t1\t\\N\t[]\t{{}}\t1" for key in (1, 2)
    ]
    assert shop.sql(f"SELECT 0, {blank} FROM keyless WHERE _is_deleted") == "0\t\t1\t\\N\t[]\t{}"
    assert shop.differences() == []


@pytest.mark.parametrize(
    "ttl, comes_first",
    [
        ("toDateTime(expires)", True),
        ("toDateTime(expires) + INTERVAL 1 DAY WHERE id > 0 OR expires = 0", True),
        ("toDateTime(at) + INTERVAL 9 YEAR", False),
        ("toDateTime(assumeNotNull(day)) + INTERVAL 9 YEAR", False),
    ],
)
def test_a_ttl_does_not_bring_a_deleted_row_back(new_shop, ttl, comes_first):
    shop = new_shop(
        """CREATE TABLE t (id int PRIMARY KEY, at timestamptz NOT NULL, day date, expires bigint NOT NULL);
        INSERT INTO t VALUES (1, now(), now(), 4e9), (2, now(), now(), 4e9), (3, '2000-1-1', '2000-1-1', 5)"""
    )
    shop.add("MODIFY SETTING max_bytes_to_merge_at_max_space_in_pool = 1")
    shop.add(*[f"MODIFY TTL {ttl}"] * comes_first)
    shop.commit("DELETE FROM t WHERE id = 1")
    shop.replay()
    shop.add(("MATERIALIZE TTL" if comes_first else f"MODIFY TTL {ttl}") + " SETTINGS mutations_sync = 2")
    shop.replay()
    shop.add("MATERIALIZE TTL SETTINGS mutations_sync = 2")  # a reload brings the expired row too
    assert shop.ids("t FINAL") == [2]


@pytest.mark.parametrize(
    "ttl, later",
    [
        ("toDateTime(due)", "SELECT"),
        ("toDateTime(epoch) + INTERVAL 1 DAY", "INSERT INTO t VALUES (3, '2090-1-1', 4e9)"),
        ("toDateTime(due) WHERE id > 0", "ALTER TABLE t RENAME due TO until"),
    ],
)
def test_a_ttl_that_has_brought_a_deleted_row_back_has_the_table_loaded_again(new_shop, ttl, later):
    shop = new_shop(
        """CREATE TABLE t (id int PRIMARY KEY, due timestamptz NOT NULL, epoch bigint NOT NULL);
        INSERT INTO t VALUES (1, '2090-1-1', 4e9), (2, '2090-1-1', 4e9)"""
    )
    shop.add("MODIFY SETTING max_bytes_to_merge_at_max_space_in_pool = 1")
    shop.commit("DELETE FROM t WHERE id = 1")
    shop.replay()
    shop.add(f"MODIFY TTL {ttl} SETTINGS mutations_sync = 2")
    assert shop.ids("t FINAL") == [1, 2]
    shop.commit(later)
    assert "deleted deletion markers" in shop.replay().stderr
    assert shop.differences() == []


# TTLs that could bring an older version back

DUE = """CREATE TABLE t (id int PRIMARY KEY, due date NOT NULL); CREATE TABLE other (id int PRIMARY KEY);
    INSERT INTO t SELECT g, '2090-1-1' FROM generate_series(1, 3) g"""
NO_MERGES = "MODIFY SETTING max_bytes_to_merge_at_max_space_in_pool = 1"


@pytest.mark.parametrize("comes_first", [True, False])
def test_a_ttl_on_a_column_that_changes_brings_no_older_version_back(new_shop, comes_first):
    shop = new_shop(DUE)
    shop.add(NO_MERGES, "ADD COLUMN _mine Date MATERIALIZED due + 1")
    if comes_first:  # no row has two versions, so it takes no backup
        shop.add("MODIFY TTL _mine")
        shop.source[1:] = ["--catalog", "/dev/null"]
        shop.replay()
    shop.commit("UPDATE t SET due = '2001-1-1' WHERE id = 1")
    shop.replay()
    if not comes_first:
        shop.add("MODIFY TTL due SETTINGS mutations_sync = 2")
        assert shop.ids("t FINAL") == [1, 2, 3]
    shop.commit("ALTER TABLE t RENAME due TO until", "UPDATE t SET until = '2002-1-1' WHERE id = 2")
    shop.replay()
    shop.commit("UPDATE t SET until = until + 1 WHERE id = 3")
    assert "TTL" not in shop.replay().stderr
    shop.add("MATERIALIZE TTL SETTINGS mutations_sync = 2")
    assert shop.sql("SELECT id, until FROM t FINAL") == "3\t2090-01-02"


def test_a_ttl_that_nothing_makes_safe_sets_its_table_aside(new_shop):
    shop = new_shop(DUE)
    shop.add("MODIFY TTL toDateTime(_commit_ts) + INTERVAL 9 YEAR WHERE _op = 'update'")
    stderr = shop.replay(status=3).stderr
    assert "chooses rows by _op" in stderr and "once that TTL is changed or removed" in stderr
    shop.commit("DELETE FROM t WHERE id = 1; INSERT INTO other VALUES (1)")
    shop.replay(status=3)
    assert (shop.ids("t FINAL"), shop.ids("other")) == ([1, 2, 3], [1])
    shop.add("REMOVE TTL")
    shop.replay()
    assert shop.differences() == []


def test_a_ttl_that_reads_a_column_with_its_own_sets_its_table_aside(new_shop):
    shop = new_shop(DUE)
    shop.add("MODIFY COLUMN due TTL toDateTime(_commit_ts) + INTERVAL 9 YEAR", "MODIFY TTL due")
    assert "reads due, which has a TTL of its own" in shop.replay(status=3).stderr
    shop.add("REMOVE TTL")
    shop.replay()
    assert shop.differences() == []


def test_a_table_of_the_first_release_is_loaded_once_for_its_ttl(new_shop):
    shop = new_shop(DUE)
    where = "(database, table, name) = (currentDatabase(), 't', '_version')"
    comment = shop.sql(f"SELECT comment FROM system.columns WHERE {where}")
    shop.add(f"COMMENT COLUMN _version '{comment.split(' Columns: ')[0]}'", "MODIFY TTL due")
    assert shop.replay().stderr.count("3 rows in 1 batch") == 1
    assert "(id, _rel, due)" in shop.sql("SHOW CREATE t")


def test_undated_rows_stay_known_as_such_in_a_detached_partition(new_shop):
    shop = new_shop(
        """CREATE TABLE p (id int PRIMARY KEY) PARTITION BY RANGE (id);
        CREATE TABLE t PARTITION OF p DEFAULT; INSERT INTO p VALUES (1)"""
    )
    manifest = shop.out / "manifest.json"  # as the first release left it
    manifest.write_text(re.sub('("is_dated": *)true', r"\1false", manifest.read_text()))
    shop.commit("ALTER TABLE p DETACH PARTITION t")
    shop.replay()
    shop.add("MODIFY TTL toDateTime(_commit_ts) + INTERVAL 9 YEAR")
    assert "which is 1970" in shop.replay().stderr
