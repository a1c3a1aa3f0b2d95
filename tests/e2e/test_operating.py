"""The log, the metrics, the example rules, a group's access, and keeping up with many tables."""

import grp
import os
import re
import stat
import threading
import time
from datetime import datetime
from pathlib import Path

from clickhouse_proxy import Proxy, exception
from harness.waiting import wait_until
from replica import Replica
from tenants import Tenants, read_metrics

DOCS = Path(__file__).parents[2] / "docs"


def test_the_log_and_the_metrics_tell_of_an_outage_and_of_a_silent_archive(
    cluster, walsift, clickhouse, tmp_path
):
    tenants = Tenants(walsift, cluster, clickhouse, tmp_path, f"told{cluster.major}_")
    name, table = f"{tenants.prefix}a", 'say "hi"'
    tenants.create(name, strategy="file_copy")
    tenants.back_up()
    cluster.flush()
    away = False

    def metric(*key):
        return read_metrics(tenants.metrics).get(key)

    def logged(event, level):
        return [each for each in tenants.events() if (each["event"], each["level"]) == (event, level)]

    with Proxy(clickhouse, lambda request: exception(252) if away else request.forward()) as proxy:
        tenants.url = proxy.url
        with tenants.following("--log=json", "--metrics", tenants.metrics, "--max-silence=0.2s") as process:
            tenants.wait_for(process, lambda: logged("archive_silent", "warning"), "the warning")
            tenants.wait_for(process, lambda: metric("lag_seconds", name) == 0, "the initial load")
            assert metric("archive_silence_seconds") > 0

            away, before = True, time.time()
            tenants.run(name, 'CREATE TABLE "say ""hi""" AS SELECT 1 AS n')
            committed = time.time()
            cluster.flush()
            tenants.wait_for(process, lambda: metric("table_lag_seconds", name, table), "the first batch")
            tenants.run(name, "DELETE FROM t WHERE id = 9")
            cluster.flush()
            tenants.wait_for(process, lambda: metric("table_lag_seconds", name, "t"), "the second batch")
            metrics = read_metrics(tenants.metrics)
            oldest = metrics["updated_timestamp_seconds",] - metrics["lag_seconds", name]
            assert before - 0.1 <= oldest <= committed + 0.1
            assert metrics["table_lag_seconds", name, "keyless"] == 0

            away = False
            tenants.wait_for(process, lambda: metric("lag_seconds", name) == 0, "the end of the outage")
            assert tenants.differences_of(name) == []
            tenants.wait_for(process, lambda: logged("outage", "info"), "its line")

    assert all(datetime.fromisoformat(event["time"]).tzinfo for event in tenants.events())
    assert [event["database"] for event in logged("start", "info")] == [name]
    assert logged("schema_step", "info")[-1]["table"] == table
    assert "252" in logged("outage", "warning")[0]["message"]
    assert logged("archive_silent", "info")

    written = {key[0] for key in read_metrics(tenants.metrics)}
    assert set(re.findall(r"walsift_(\w+)", (DOCS / "walsift-alerts.yml").read_text())) <= written
    manual = (DOCS / "operating.md").read_text()
    assert [metric for metric in written if not re.search(rf"`{metric}[`{{]", manual)] == []

    tenants.url = clickhouse.url
    lines = tenants.replay("--log=text").stderr.splitlines()
    assert all(re.match(r"\d{4}-\d\d-\d\dT[\d:.]{12}Z info: ", line) for line in lines), lines


def test_a_group_reads_tables_and_manifest_but_not_the_state(cluster, walsift, clickhouse, tmp_path):
    groups = [each.gr_gid for each in grp.getgrall()] if os.geteuid() == 0 else os.getgroups()
    group = next((each for each in groups if each != os.getegid()), os.getegid())
    tenants = Tenants(walsift, cluster, clickhouse, tmp_path, "shop_")
    tenants.create("shop_a", strategy="file_copy")
    tenants.back_up(cluster.archive, cluster.data / "pg_wal")

    def open_to_group():
        paths = {path: path.stat() for path in [tenants.out, *tenants.out.rglob("*")]}
        assert not any(status.st_mode & (stat.S_IWGRP | stat.S_IRWXO) for status in paths.values())
        return {
            path for path, status in paths.items() if status.st_mode & stat.S_IRGRP and status.st_gid == group
        }

    def public():
        return {path for path in [tenants.out, *tenants.out.rglob("*")] if ".walsift" not in path.parts}

    tenants.export()
    assert open_to_group() == set()
    assert "no group" in tenants.export("--read-group=no such group", status=2).stderr
    tenants.export("--read-group", grp.getgrgid(group).gr_name)
    assert open_to_group() == public()
    tenants.create("shop_b", strategy="file_copy")
    tenants.run("shop_a", "CREATE TABLE later AS SELECT 1 AS n; DELETE FROM t")
    tenants.export()
    assert (
        open_to_group()
        == public()
        > {*tenants.out.glob("shop_a/later/*"), tenants.out / "shop_b/manifest.json"}
    )


def test_with_many_tables_a_checkpoint_waits_for_the_loader(cluster, walsift, clickhouse, tmp_path):
    tables = [f"t{number}" for number in range(70)]
    cluster.run(";".join(f"CREATE TABLE {table} (id serial PRIMARY KEY)" for table in tables))
    write = ";".join(f"INSERT INTO {table} DEFAULT VALUES" for table in tables)
    source = [cluster.data / "pg_wal", "--base-backup", cluster.base_backup(), "--initial-load"]
    replica, metrics = Replica(walsift, cluster, clickhouse, tmp_path, *source), tmp_path / "walsift.prom"
    released, inserts = threading.Event(), []

    def answer(request):
        if request.is_batch:
            inserts.append(request)
            wait_until(released.is_set, "the release")
        return request.forward()

    def files():
        return len(list(replica.out.glob("t*/*")))

    def has_gone_on_since(moment):
        return read_metrics(metrics).get(("updated_timestamp_seconds",), 0) > moment

    replica.replay()
    with Proxy(clickhouse, answer) as proxy:
        replica.url = proxy.url
        with replica.following("--interval=0", "--file-age=0", "--metrics", metrics) as process:
            for count in range(1, 4):
                cluster.run(write)
                replica.wait_for(process, lambda n=count: files() == n * len(tables), "a checkpoint")
            for _ in range(2):
                cluster.run(write)
                now = time.time()
                replica.wait_for(process, lambda now=now: has_gone_on_since(now), "the next metrics")
            assert files() == 3 * len(tables)
            released.set()
            last = f"SELECT count() FROM {replica.table(tables[-1])}"
            replica.wait_for(process, lambda: clickhouse.execute(last) == "5\n", "the rest")
    assert files() == 4 * len(tables)
    assert len(inserts) <= 3 * len(tables)
    assert (
        clickhouse.execute(f"SELECT count() FROM merge('{replica.database}', '^t')") == f"{5 * len(tables)}\n"
    )
