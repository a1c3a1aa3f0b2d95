"""What `txns` says where it has no undo command, or nothing to list."""

import re
import shlex
import subprocess

import pytest

from harness.cluster import unpadded
from harness.recording import NOISE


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
    start = unpadded(shop.checkpoint())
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


@pytest.fixture(scope="module")
def accidents(new_module_cluster, walsift):
    """The large values are older than the archive, but not than the backup."""
    cluster = new_module_cluster()
    cluster.psql(f"""{NOISE} CREATE EXTENSION cube;
        CREATE TABLE docs (id int PRIMARY KEY, n int, body text); CREATE TABLE keyless (LIKE docs);
        INSERT INTO docs SELECT n, 0, noise(9000, n) FROM generate_series(1, 3) n;
        INSERT INTO keyless TABLE docs;
        CREATE TABLE shapes AS SELECT cube(1) c; CREATE TABLE plain AS SELECT generate_series(1, 9) id;
        CREATE TABLE gone AS SELECT 1 id; CREATE TABLE renamed AS SELECT 1 id""")
    cluster.flush()
    for segment in cluster.segments():
        segment.unlink()
    cluster.backup = cluster.base_backup()
    cluster.catalog = walsift.snapshot(cluster)
    statements = {
        "first": "DELETE FROM plain WHERE id = 1",
        "beside a large value": "UPDATE docs SET n = 1 WHERE id = 1",
        "opaque": "DELETE FROM shapes",
        "keyless": "UPDATE keyless SET n = 1 WHERE id = 1",
        "large value": "DELETE FROM docs WHERE id = 2",
        "dropped later": "DELETE FROM gone",
        "last": "DELETE FROM plain WHERE id = 2",
    }
    cluster.xids = {name: int(commit(cluster, statement)) for name, statement in statements.items()}
    cluster.before_rename = commit(cluster, "DELETE FROM renamed")
    cluster.run("DROP TABLE gone", "ALTER TABLE renamed RENAME id TO number")
    cluster.restart(full_page_writes="off")
    cluster.xids["no page image"] = int(commit(cluster, "UPDATE keyless SET n = 2 WHERE id = 3"))
    cluster.run("CREATE TABLE later AS SELECT 1 id")
    cluster.flush()
    return cluster


@pytest.mark.parametrize("source", ["--catalog", "--base-backup"])
@pytest.mark.parametrize("order", ["lsn", "size"])
def test_every_command_that_is_printed_works(walsift, accidents, source, order):
    words = [accidents.archive, source, accidents.catalog if source == "--catalog" else accidents.backup]
    listed = walsift("txns", *words, "--sort", order, "--format=json").json_lines()
    found = {transaction["xid"]: transaction for transaction in listed}
    offered = {name for name, xid in accidents.xids.items() if "undo" in found[xid]}
    assert {"first", "beside a large value", "last"} <= offered
    assert not {"opaque", "dropped later"} & offered
    assert ("keyless" in offered) == ("no page image" in offered) == (source == "--base-backup")
    for name, xid in accidents.xids.items():
        if name in offered:
            assert "COMMIT" in walsift(*shlex.split(found[xid]["undo"])[1:]).stdout
        elif name != "dropped later":
            walsift("rows", *words, "--format=undo", "--xid", xid, status=1)


def test_the_text_says_what_stands_in_the_way(walsift, accidents):
    def advice(xid):
        return txns(walsift, accidents, "--xid", xid).stdout

    assert re.search("no undo .*type cube", advice(accidents.xids["opaque"]))
    assert re.search("no undo .*public.gone was dropped later", advice(accidents.xids["dropped later"]))
    assert "as it was before the DDL" in advice(accidents.before_rename)
    assert "as it was before the DDL" not in advice(accidents.xids["last"])


def test_no_command_names_a_pipe(walsift, accidents):
    command = walsift.command("txns", accidents.archive, "--catalog=/dev/stdin", "--op=delete")
    done = subprocess.run(command, input=accidents.catalog.read_bytes(), capture_output=True, check=True)
    assert b"through a pipe" in done.stdout and b"to undo it" not in done.stdout
