"""Several databases in one export or replay. WALSIFT_SEED chooses the random one."""

import gzip
import json
import os
import random
import signal

import pytest

from harness.session import identifier
from replica import quoted
from tenants import Tenants, read_metrics

SEED = int(os.environ.get("WALSIFT_SEED", "1"))
CHANGES = [
    "INSERT INTO t (v) SELECT 'new {n}' FROM generate_series(1, 5)",
    "UPDATE t SET v = 'changed {n}' WHERE id % 2 = {n} % 2",
    "DELETE FROM t WHERE id % 7 = {n} % 7 AND id > 2",
    "INSERT INTO keyless VALUES ({n}); DELETE FROM keyless WHERE n = {n} % 3",
    "ALTER TABLE t ADD c{n} int DEFAULT {n}",
]


class Life:
    """Random things that befall databases, and what ClickHouse must have in the end."""

    def __init__(self, tenants, dice):
        self.tenants, self.dice = tenants, dice
        self.alive, self.freed, self.dropped = [], [], []
        self.count = 0

    def new_name(self):
        self.count += 1
        if self.freed and self.dice.random() < 0.7:
            return self.freed.pop()
        return f"{self.tenants.prefix}{self.count}"

    def write(self):
        for name in self.alive:
            self.count += 1
            self.tenants.run(name, self.dice.choice(CHANGES).format(n=self.count))

    def create(self):
        name, template = self.new_name(), self.dice.choice(["model", *self.alive])
        self.tenants.create(name, template, self.dice.choice(["wal_log", "file_copy"]))
        self.alive.append(name)

    def adopt(self):
        self.tenants.create("stranger", strategy="file_copy")
        self.tenants.run("stranger", "UPDATE t SET v = 'before it had its name'")
        self.alive.append(self.new_name())
        self.tenants.rename(("stranger", self.alive[-1]))

    def take_one(self):
        return self.alive.pop(self.dice.randrange(len(self.alive)))

    def drop(self):
        name = self.take_one()
        rows = self.tenants.run(name, "SELECT id || ' ' || v FROM t ORDER BY id")
        self.tenants.cluster.run(f"DROP DATABASE {identifier(name)}")
        self.dropped.append((name, [row for (row,) in rows]))
        self.freed.append(name)

    def rename(self):
        old, new = self.take_one(), self.new_name()
        self.tenants.rename((old, new))
        self.alive.append(new)
        self.freed.append(old)

    def swap(self):
        one, other = self.dice.sample(self.alive, 2)
        self.tenants.rename((one, "between"), (other, one), ("between", other))

    def differences(self):
        return [problem for name in self.alive for problem in self.tenants.differences_of(name)]

    def kept(self):
        query = "SELECT concat(toString(id), ' ', v) FROM {}.t FINAL ORDER BY id"
        return sorted(
            (
                name.split("__dropped_")[0],
                [row for (row,) in self.tenants.clickhouse.query(query.format(quoted(name)))],
            )
            for name in self.tenants.in_clickhouse() - set(self.alive)
        )


def test_databases_come_and_go_while_the_replay_is_killed(cluster, walsift, clickhouse, tmp_path):
    dice = random.Random(SEED)
    tenants = Tenants(walsift, cluster, clickhouse, tmp_path, f"random{cluster.major}_")
    life = Life(tenants, dice)
    for _ in range(3):
        life.create()
    tenants.back_up()
    cluster.flush()
    events = [life.create, life.create, life.adopt, life.drop, life.drop, life.rename, life.swap]
    dice.shuffle(events)
    for event in events:
        process = tenants.start("--follow", "--prune", "--log=json")
        try:
            if dice.random() < 0.5:
                tenants.wait_for(process, lambda: not life.differences(), "all to be equal")
            life.write()
            event()
            if dice.random() < 0.3:
                cluster.checkpoint()
            life.write()
            lines = len(tenants.events()) + dice.randrange(1, 6)
            cluster.flush()
            tenants.wait_for(
                process, lambda n=lines: len(tenants.events()) >= n or not life.differences(), "the kill"
            )
        finally:
            process.kill()
            process.wait()
    tenants.replay("--prune")
    assert life.differences() == []
    assert life.kept() == sorted(life.dropped)
    assert {path.parent.name for path in tenants.out.glob("*/manifest.json")} == tenants.in_clickhouse()
    assert [event for event in tenants.events() if event["level"] == "error"] == []


def test_trouble_in_one_database_stops_no_other(cluster, walsift, clickhouse, tmp_path):
    tenants = Tenants(walsift, cluster, clickhouse, tmp_path, f"trouble{cluster.major}_")
    good, bad = f"{tenants.prefix}good", f"{tenants.prefix}bad"
    for name in good, bad:
        tenants.create(name, strategy="file_copy")
    tenants.back_up(cluster.archive, cluster.data / "pg_wal")
    clickhouse.execute(f"CREATE DATABASE {bad}")
    clickhouse.execute(f"CREATE TABLE {bad}.t (mine Int8) ENGINE = Log")

    assert f"walsift: [{bad}] " in tenants.replay(status=1).stderr
    assert tenants.differences_of(good) == []
    listed = {
        each["name"]: each for each in json.loads((tenants.out / "databases.json").read_text())["databases"]
    }
    assert "`t`" in listed[bad]["trouble"]
    assert "trouble" not in listed[good]
    assert "`t`" in walsift("status", tenants.out, status=3).stdout

    def is_up(name):
        return read_metrics(tenants.metrics).get(("database_up", name))

    options = ["--log=json", "--metrics", tenants.metrics]
    process = tenants.start("--follow", *options)
    try:
        tenants.wait_for(process, lambda: is_up(bad) == 0, "the failure")
        tenants.run(good, "DELETE FROM t WHERE id > 10")
        tenants.wait_for(process, lambda: not tenants.differences_of(good), "the other database")
        assert is_up(good) == 1
        assert read_metrics(tenants.metrics)["lag_seconds", bad] > 0
        clickhouse.execute(f"DROP TABLE {bad}.t")
        tenants.wait_for(process, lambda: is_up(bad) == 1, "it to come back")
        assert tenants.differences_of(bad) == []

        later = f"{tenants.prefix}later"
        tenants.create(later, template=good)
        tenants.wait_for(process, lambda: not tenants.differences_of(later), "a new database")
        clickhouse.execute(f"DROP TABLE {later}.t")
        tenants.run(later, "UPDATE t SET v = 'after its table was lost' WHERE id = 1")
        tenants.wait_for(process, lambda: not tenants.differences_of(later), "its table to be loaded again")

        cluster.promote()
        tenants.run(bad, "UPDATE t SET v = 'on the next timeline'")
        tenants.wait_for(process, lambda: not tenants.differences_of(bad), "the promotion")
        process.send_signal(signal.SIGTERM)
        assert process.wait(60) == 0, tenants.log.read_text()
    finally:
        process.kill()
    assert {event["database"] for event in tenants.events() if event["level"] == "error"} == {bad}
    assert "trouble" not in (tenants.out / "databases.json").read_text().replace(tenants.prefix, "")


def test_export_and_load_with_hostile_names_from_a_compressed_archive(cluster, walsift, clickhouse, tmp_path):
    tenants = Tenants(walsift, cluster, clickhouse, tmp_path, f"names{cluster.major}_")
    p = tenants.prefix
    control = "\n" if tenants.cluster.major < 19 else "\t"  # 19 refuses a line break in a name
    names = {f"{p}/../x": f"{p}_.._x", f"{p}{control}..\\x": f"{p}_.._x~2", f"{p}`'\"; é": f"{p}`'\"; é"}
    names |= {"system": "system~2", "..": "_.", "databases.json": "databases.json~2"}
    first, *later = names
    tenants.create(first, strategy="file_copy")
    tenants.back_up(tmp_path / "wal")
    tenants.source += [f"--dbname={name}" for name in [*later[2:], "postgres"]]
    for name in later:
        tenants.create(name, strategy="file_copy")
        tenants.run(name, f"UPDATE t SET v = '{len(name)}' WHERE id < 5")

    def archive():
        cluster.flush()
        (tmp_path / "wal").mkdir(exist_ok=True)
        for segment in cluster.segments():
            (tmp_path / "wal" / f"{segment.name}.gz").write_bytes(gzip.compress(segment.read_bytes(), 1))

    archive()
    tenants.export("--metrics", tenants.metrics, "--table=t", "--table=keyless")
    assert {path.parent.name for path in tenants.out.glob("*/manifest.json")} == set(names.values())
    metrics = read_metrics(tenants.metrics)
    assert all(metrics["table_rows_total", folder, "t"] >= 20 for folder in names.values())
    assert "--target-database" in tenants.load("--target-database=one", status=2).stderr
    tenants.load()
    assert [problem for pair in names.items() for problem in tenants.differences_of(*pair)] == []

    tenants.rename((first, f"{p}plain"))
    tenants.run(f"{p}plain", "DELETE FROM t WHERE id > 1")
    archive()
    tenants.export("--table=t", "--table=keyless")
    clickhouse.execute(f"CREATE DATABASE {p}plain")
    assert "has already" in tenants.load(status=1).stderr
    clickhouse.execute(f"DROP DATABASE {p}plain")
    tenants.load()
    assert tenants.differences_of(f"{p}plain") == []
    assert names[first] not in tenants.in_clickhouse()
    for name in later[2:]:
        clickhouse.execute(f"DROP DATABASE {quoted(names[name])}")


@pytest.mark.parametrize("source", ["--base-backup", "--dsn"])
def test_without_an_initial_load_each_gets_its_changes(
    cluster, walsift, clickhouse, duckdb, tmp_path, source
):
    tenants = Tenants(walsift, cluster, clickhouse, tmp_path, "shop_")
    tenants.create("shop_a", strategy="file_copy")
    backup, start = cluster.base_backup(), cluster.lsn()
    tenants.create("shop_b")
    for name in "shop_a", "shop_b":
        tenants.run(name, f"UPDATE t SET v = '{name}' WHERE id = 9")
    tenants.rename(("shop_a", "shop_c"))
    options = [cluster.archive, cluster.data, source, backup if source == "--base-backup" else cluster.dsn]
    command = ["export", *options, "--start", start, "--format=parquet", "--out", tenants.out]
    assert "no database matches" in walsift(*command, "--dbname=none*", status=2).stderr
    walsift(*command, "--dbname=shop_*")
    for folder, value in ("shop_c", "shop_a"), ("shop_b", "shop_b"):
        rows = duckdb.query(f"SELECT id, v FROM '{tenants.out}/{folder}/t/*.parquet'")
        assert rows == [{"id": 9, "v": value}]
    assert "--dbname" in walsift(*command, status=2).stderr
