"""The random workload in several databases at once, against their audit triggers. WALSIFT_SEED chooses it."""

import os
import random

from harness import audit
from harness.cluster import lsn_value
from harness.recording import NOISE
from random_workload import RandomWorkload

SEED = int(os.environ.get("WALSIFT_SEED", "1"))
STEPS = int(os.environ.get("WALSIFT_STEPS", "150"))
NAMES = ["shop_a", "shop_b"]
# More subtransactions than PostgreSQL logs an assignment for, of which some are rolled back.
MANY_SUBTRANSACTIONS = """DO $$ BEGIN FOR i IN 1..150 LOOP BEGIN
    INSERT INTO nested VALUES ({first} + i, i, noise(CASE i % 20 WHEN 0 THEN 5000 ELSE 9 END, i));
    BEGIN UPDATE nested SET n = -n WHERE id = {first} + i - 20; PERFORM 1 / (i % 3);
    EXCEPTION WHEN division_by_zero THEN NULL; END;
    PERFORM 1 / (i % 7);
EXCEPTION WHEN division_by_zero THEN NULL; END; END LOOP; END $$"""


class Tenant:
    """One database, as RandomWorkload wants a cluster. A crash ends the sessions of all `tenants`."""

    def __init__(self, cluster, name, tenants):
        self.cluster, self.name, self.tenants = cluster, name, tenants
        cluster.run(f"CREATE DATABASE {name}")
        self.psql(NOISE + "CREATE TABLE nested (id int PRIMARY KEY, n int, body text)")
        audit.install(cluster, name)
        self.workload = None
        self.connect()

    def connect(self):
        self.own, self.nesting = self.session(), self.session()
        self.nesting.run("BEGIN")

    def session(self):
        return self.cluster.session(self.name)

    def psql(self, script):
        return self.cluster.psql(script, self.name)

    def run(self, sql):
        mine = " WHERE database = current_database()" if sql.endswith("pg_prepared_xacts") else ""
        return self.own.run(sql + mine)

    def crash(self):
        self.cluster.crash()
        for tenant in self.tenants:
            tenant.connect()
            if tenant is not self:
                tenant.workload.connect()

    def promote(self):
        pass


def test_databases_that_share_a_reader_match_their_triggers(walsift, new_cluster, major):
    choices = random.Random(SEED * 100 + major)
    cluster = new_cluster(max_prepared_transactions=50, wal_compression=choices.choice(["on", "off"]))
    tenants = []
    for name in NAMES:
        tenants.append(Tenant(cluster, name, tenants))
        tenants[-1].workload = RandomWorkload(tenants[-1], choices.getrandbits(32), batch=20)
    backup = cluster.base_backup()
    cuts = [cluster.lsn()]
    for step in range(1, STEPS + 1):
        for tenant in tenants:
            tenant.workload.step()
            if choices.random() < 0.03:
                tenant.nesting.run(MANY_SUBTRANSACTIONS.format(first=step * 1000))
            if choices.random() < 0.03:
                tenant.nesting.run(choices.choice(["COMMIT", "COMMIT", "ROLLBACK"]), "BEGIN")
        if step % (STEPS // 3) == 0:
            cuts.append(cluster.lsn())
    for tenant in tenants:
        tenant.nesting.run("COMMIT")
        tenant.workload.settle()
    cuts[-1] = cluster.lsn()
    cluster.flush()

    events = []
    for start, end in zip(cuts, cuts[1:], strict=False):
        source = [cluster.archive, "--base-backup", backup, "--dbname=shop_*", "--table=public.*"]
        memory = choices.choice(["512MB", "1MB"])
        events += walsift.rows(*source, "--start", start, "--end", end, "--memory", memory)
    commits = [lsn_value(event["commit_lsn"]) for event in events]
    assert commits == sorted(commits)
    for name in NAMES:
        own = [event for event in events if event["database"] == name]
        audit.assert_matches(own, audit.recorded(cluster, name))
