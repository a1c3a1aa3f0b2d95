"""Designs, shards, several databases, failovers, repacks and `compare`, each with the others."""

import pytest

from exports import Export, stored_words
from harness.clickhouse import ClickHouse
from model_recoveries import swap_files
from replica import Replica
from sharded_replica import shard_servers
from tenants import Tenants

pytestmark = pytest.mark.majors(17)

LARGE = """CREATE FUNCTION large(word text) RETURNS text LANGUAGE sql
    AS $$ SELECT repeat(format('<%s 1>', word), 900) $$"""
TABLES = ["sorted", "kept", "filtered", "logged"]
# The test does the merging, so that the oldest part is sure to stay apart.
DESIGN = """
[tables."public.*"]
settings = { max_bytes_to_merge_at_max_space_in_pool = 1 }
[tables."public.t"]
columns.big = { hash = true }
[tables."public.sorted"]
order-by = ["n"]
[tables."public.kept"]
mode = "keep-deleted"
[tables."public.keyless"]
mode = "keep-deleted"
[tables."public.logged"]
mode = "history"
"""
# Each leaves a marker over a row of the initial load, and then puts a row that is to be lost over the marker.
KEPT = """UPDATE sorted SET n = 2 WHERE id < 5; DELETE FROM kept WHERE id < 5;
    UPDATE filtered SET n = 0 WHERE id < 5; UPDATE logged SET n = 2 WHERE id < 5;
    UPDATE t SET big = large('secret') WHERE id = 1"""
LOST = """UPDATE sorted SET n = 3 WHERE id < 5; UPDATE sorted SET n = 1 WHERE id < 5;
    INSERT INTO kept SELECT g, 9 FROM generate_series(1, 4) g; DELETE FROM kept WHERE id = 8;
    UPDATE filtered SET n = -1 WHERE id < 5; UPDATE filtered SET n = 9 WHERE id < 5;
    UPDATE logged SET n = 9; INSERT INTO keyless VALUES (9); DELETE FROM keyless WHERE n = 2;
    UPDATE t SET big = large('lost') WHERE id = 1"""


class ShardedTenants(Tenants):
    shards = ()

    def target(self):
        return [*(f"--url={shard.url}" for shard in self.shards), "--cluster", ClickHouse.CLUSTER]

    def compare(self, *more, **options):
        return self.walsift("compare", *self.arguments(*more)[1:], **options)


def test_designed_databases_on_shards_outlast_a_failover(
    walsift, cluster, clickhouse_library, tmp_path, monkeypatch
):
    monkeypatch.setenv("WALSIFT_HASH_KEY", "pepper")
    (tmp_path / "walsift.toml").write_text(DESIGN)
    with shard_servers(clickhouse_library, tmp_path) as shards:
        tenants = ShardedTenants(walsift, cluster, shards[0], tmp_path, "shop_")
        tenants.shards = shards
        tenants.run("model", LARGE)
        for name in TABLES:
            tenants.run("model", f"CREATE TABLE {name} (id int PRIMARY KEY, n int NOT NULL)")
            tenants.run("model", f"INSERT INTO {name} SELECT g, 1 FROM generate_series(1, 8) g")
        tenants.create("shop_a", strategy="file_copy")
        tenants.back_up()
        tenants.source += ["--config", tmp_path / "walsift.toml", "--table=filtered WHERE (n > 0)"]
        tenants.source += [f"--table={name}" for name in ["t", "keyless", "sorted", "kept", "logged"]]
        tenants.create("shop_b", strategy="file_copy")
        cluster.flush()
        tenants.replay()

        names = ["shop_b", "shop_c"]
        tenants.rename(("shop_a", "shop_c"))
        for name in names:
            tenants.run(name, KEPT)
        standby = cluster.standby(streaming=False, restore_command="")
        cluster.flush()
        tenants.replay()
        for name in names:
            tenants.run(name, LOST)
        cluster.flush()
        tenants.replay()
        for shard in shards:  # as if only the later parts had merged
            for table, marked in ("sorted", "n = 1"), ("kept", "id < 5"), ("filtered", "1"):
                merge = f"ALTER TABLE shop_c.{table} DELETE WHERE _is_deleted AND {marked}"
                shard.execute(f"{merge} SETTINGS mutations_sync = 1")

        cluster.stop("immediate")
        standby.promote()
        tenants.cluster = standby
        for name in names:
            tenants.run(name, "UPDATE t SET v = 'on the new timeline' WHERE id = 1")
        standby.flush()
        assert "--timeline 2" in tenants.replay(status=1).stderr
        tenants.replay("--timeline=2")

        def rows(query):
            return [tuple(map(int, row)) for row in shards[0].query(query)]

        untouched = [(key, 1) for key in range(5, 9)]
        for name in names:
            current = f"SELECT id, n FROM {name}_all.{{}} FINAL WHERE NOT _is_deleted ORDER BY id"
            assert rows(current.format("sorted")) == [(key, 2) for key in range(1, 5)] + untouched
            assert rows(current.format("kept")) == rows(current.format("filtered")) == untouched
            assert rows(f"SELECT n FROM {name}_all.keyless FINAL ORDER BY n") == [(1,), (1,), (2,)]
            assert rows(f"SELECT count(), max(n) FROM {name}_all.logged FINAL") == [(12, 2)]
            assert stored_words(tenants.out / name) == set()
        assert "12 tables equal" in tenants.compare("--dsn", standby.dsn).stderr

        for shard in shards:
            shard.execute("ALTER TABLE shop_b.sorted DELETE WHERE n = 2 SETTINGS mutations_sync = 1")
        told = tenants.compare("--repair")
        assert "shop_b.public.sorted was mended: 4 rows missing" in told.stdout
        assert "12 tables equal" in told.stderr


@pytest.mark.parametrize("design", ['partition-by = "toYYYYMM(day)"', 'order-by = ["toYYYYMM(day)"]'])
def test_compare_follows_rows_that_a_design_moves(walsift, cluster, clickhouse, tmp_path, design):
    (tmp_path / "walsift.toml").write_text(f'[tables."public.t"]\n{design}\n')
    cluster.run(
        "CREATE TABLE t (id int PRIMARY KEY, day date NOT NULL)",
        "INSERT INTO t SELECT g, '2026-01-01' FROM generate_series(1, 4) g",
    )
    source = [cluster.archive, "--base-backup", cluster.base_backup(), "--initial-load"]
    source += ["--config", tmp_path / "walsift.toml"]
    replica = Replica(walsift, cluster, clickhouse, tmp_path, *source)
    table = replica.table("t")

    def update(first, second, replayed):
        cluster.run(f"UPDATE t SET day = '2026-01-02' WHERE id = {first}")
        cluster.run(f"UPDATE t SET day = '2026-02-01' WHERE id = {second}")
        cluster.flush()
        replayed.replay()

    def compare(*more):
        return walsift("compare", *replica.arguments(*more)[1:]).stdout

    replica.replay()
    clickhouse.execute(f"CREATE TABLE {replica.table('old')} ENGINE = Memory AS SELECT * FROM {table}")
    update(1, 2, replica)
    clickhouse.execute(f"TRUNCATE TABLE {table}")
    clickhouse.execute(f"INSERT INTO {table} SELECT * FROM {replica.table('old')}")
    clickhouse.execute(f"DROP TABLE {replica.table('old')}")
    assert "was mended: 2 rows changed" in compare("--repair")
    assert replica.differences() == []
    apart = (
        f"SELECT id FROM {table} FINAL ORDER BY id SETTINGS do_not_merge_across_partitions_select_final = 1"
    )
    assert [int(key) for (key,) in clickhouse.query(apart)] == [1, 2, 3, 4]

    # What a running replay would load while the comparison lasts.
    ahead = Replica(walsift, cluster, clickhouse, tmp_path / "ahead", *source)
    update(3, 4, ahead)
    clickhouse.execute(f"INSERT INTO {table} SELECT * FROM {ahead.table('t')} WHERE id > 2 AND _xid != 0")
    assert compare("--dsn", cluster.dsn) == ""


def test_a_repack_shows_no_value_that_is_left_out(walsift, cluster, duckdb, tmp_path):
    cluster.run(
        LARGE,
        "CREATE SCHEMA repack; CREATE TABLE users (id int PRIMARY KEY, n int, note text, secret text)",
        "ALTER TABLE users ALTER note SET STORAGE external, ALTER secret SET STORAGE external",
        "INSERT INTO users VALUES (1, 0, large('note'), large('secret'))",
    )
    backup = ["--base-backup", cluster.base_backup(), "--initial-load"]
    export = Export(walsift, tmp_path / "out", "parquet", cluster.archive, "--exclude-column=users.secret")

    def go(*statements, more=("--catalog", "/dev/null")):
        cluster.run(*statements)
        cluster.flush()
        export.run(*more)
        assert "secret 1" not in stored_words(export.folder)

    go("SELECT 1", more=backup)
    copy = "repack.table_" + cluster.value("SELECT 'users'::regclass::oid")
    go(f"CREATE TABLE {copy} (LIKE users INCLUDING STORAGE); INSERT INTO {copy} TABLE users")
    go(swap_files("users", copy), f"DROP TABLE {copy}")
    go("UPDATE users SET n = 1")
    query = f"SELECT note FROM '{export.folder}/users/*.parquet' WHERE n = 1"
    assert duckdb.query(query) == [{"note": "<note 1>" * 900}]
