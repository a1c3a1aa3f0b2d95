"""What `txns` says where it has no undo command, or nothing to list."""

import re

import pytest


def commit(cluster, statements):
    return cluster.value(f"{statements}; SELECT txid_current()")


@pytest.fixture(scope="module")
def shop(new_module_cluster, walsift):
    cluster = new_module_cluster()
    cluster.psql("""CREATE SCHEMA billing; CREATE TABLE billing."Invoices" (a int);
                    CREATE TABLE t (id int PRIMARY KEY, a int); INSERT INTO t SELECT generate_series(1, 50);
                    CREATE MATERIALIZED VIEW v AS SELECT id FROM t; CREATE UNIQUE INDEX ON v (id);""")
    cluster.catalog = walsift.snapshot(cluster)
    cluster.deletes = [commit(cluster, f"DELETE FROM t WHERE id = {n}") for n in range(1, 6)]
    cluster.xids = {
        then: commit(cluster, f"DELETE FROM t WHERE id = {n}; {then}")
        for n, then in enumerate(
            [
                "REFRESH MATERIALIZED VIEW CONCURRENTLY v",
                "CLUSTER t USING t_pkey",
                "ALTER TABLE t ADD b int",
                "ALTER TABLE t ADD c float8 DEFAULT random()",
                "ALTER TABLE t RENAME a TO z",
                "ALTER TABLE t ALTER z TYPE bigint",
                "ALTER TABLE t RENAME TO u",
            ],
            10,
        )
    }
    cluster.refresh = commit(cluster, "REFRESH MATERIALIZED VIEW CONCURRENTLY v")
    cluster.flush()
    return cluster


def txns(walsift, cluster, *options, status=0):
    return walsift("txns", cluster.archive, "--catalog", cluster.catalog, *options, status=status)


def test_each_xid_that_is_asked_for_gets_advice(walsift, shop):
    text = txns(walsift, shop, "--xid", ",".join(shop.deletes)).stdout
    assert re.findall(r"to undo it .* --xid (\d+)", text) == shop.deletes


def test_a_refresh_has_no_undo(walsift, shop):
    assert re.search("no undo .*materialized view", txns(walsift, shop, "--xid", shop.refresh).stdout)


def test_an_undo_command_is_offered_just_where_it_gives_a_script(walsift, shop):
    for then, xid in shop.xids.items():
        [found] = txns(walsift, shop, "--xid", xid, "--format=json").json_lines()
        source = [shop.archive, "--catalog", shop.catalog]
        script = walsift("rows", *source, "--format=undo", "--xid", xid, status=None)
        assert ("undo" in found) == (script.status == 0), then


def test_a_hint_quotes_a_name_as_sql_needs(walsift, shop):
    for typed in ("billing.Invoices", "invoices", "billing.Invoics"):
        assert 'Did you mean billing."Invoices"?' in txns(walsift, shop, "--table", typed, status=2).stderr


def test_an_empty_list_names_its_range(walsift, shop):
    start = shop.checkpoint()
    shop.flush()
    text = txns(walsift, shop, "--start", start, "--op=drop").stdout
    assert f"No transaction matches from {start} to " in text
    assert "pg_switch_wal()" in text
    as_json = txns(walsift, shop, "--start", start, "--op=drop", "--format=json")
    assert (as_json.stdout, as_json.stderr) == ("", text)
    assert txns(walsift, shop, "--end", start, "--op=drop").stdout.endswith(f" to {start}.\n")


def test_a_catalog_in_doubt_asks_for_the_current_segment(walsift, cluster):
    cluster.run("CREATE TABLE t AS SELECT 1 a", "CREATE TABLE other (a int)")
    cluster.flush()
    for segment in cluster.segments():  # so that only the snapshot can name the tables
        segment.unlink()
    cluster.checkpoint()
    xid = commit(cluster, "DELETE FROM t")
    cluster.flush()
    cluster.run("TRUNCATE t")
    cluster.catalog = walsift.snapshot(cluster)
    [obstacle] = re.findall("no undo.*", txns(walsift, cluster, "--xid", xid).stdout)
    assert "pg_switch_wal()" in obstacle
    assert "--catalog" not in obstacle
    for table in ("t", "other"):
        assert "pg_switch_wal()" in txns(walsift, cluster, "--table", table, status=3).stderr
    cluster.flush()
    assert "to undo it" in txns(walsift, cluster, "--table=t", "--xid", xid).stdout
