"""The model's use of `compare`, and its steps that damage the copy or lose loaded commits."""

import shutil
import subprocess

from random_workload import TABLES

COPY = (
    "INSERT INTO {{0}} SELECT * REPLACE ({}) FROM (FROM {{0}} FINAL SELECT * WHERE NOT _is_deleted LIMIT 2)"
)
DAMAGE = [
    COPY.format("'damaged' AS body"),
    COPY.format("id + 999999 AS id"),
    COPY.format("'forged' AS body, _lsn + 99999999999 AS _lsn"),
    "ALTER TABLE {0} DELETE WHERE id % 3 = 0 SETTINGS mutations_sync = 1",
    "TRUNCATE TABLE {0}",
]


class ProofSteps:
    def proof_steps(self):
        return {self.damage_and_repair: 3, self.lose_commits: 3}

    def compare(self, *more):
        """Against the server at times, and whenever the backup's WAL has been pruned."""
        live = self.backup not in self.backups or self.random.random() < 0.3
        arguments = self.replica.arguments(*self.options(*more, *["--dsn", self.cluster.dsn] * live))
        return self.replica.walsift("compare", *arguments[1:], status=None)

    def assert_compare_agrees(self, differences):
        outcome = self.compare()
        if outcome.status == 3 and self.follower:  # it is yet to load a step that changes no row
            self.catch_up_replay()
            outcome = self.compare()
        assert outcome.status == (1 if differences else 0), (outcome.stdout, outcome.stderr, differences)
        assert bool(outcome.stdout) == bool(differences), outcome.stderr

    def damage_and_repair(self):
        self.catch_up()
        statement = self.random.choice(DAMAGE).format(self.random.choice([*TABLES, "split"]))
        self.clickhouse.execute(statement, self.replica.database)
        differences = self.differences()
        self.done["damaged rows"] += bool(differences)
        self.assert_compare_agrees(differences)
        self.work(3)
        self.workload.unlock()
        self.cluster.flush()
        outcome = self.compare("--repair")
        # The server cannot speak for a table that it has altered since.
        if "after the export's position" in outcome.stdout:
            self.catch_up_replay()
            outcome = self.compare("--repair")
        assert outcome.status == 0, outcome.stdout + outcome.stderr

    def catch_up_replay(self):
        self.stop_following()
        self.replay()

    def timeline(self):
        return int(self.cluster.value("SELECT pg_walfile_name(pg_current_wal_lsn())")[:8], 16)

    def restart_after(self, change):
        self.cluster.stop("immediate")
        change()
        self.cluster.start()
        self.job = None

    def lose_commits(self):
        """A standby that has stopped receiving WAL is promoted."""
        cluster, standby, timeline = self.cluster, self.cluster.home / "standby", self.timeline()

        def take_standby():
            shutil.rmtree(cluster.data)
            standby.rename(cluster.data)
            (cluster.data / "standby.signal").touch()
            cluster.configure(restore_command="", primary_conninfo="")

        cluster.flush()
        self.restart_after(lambda: subprocess.run(["cp", "-a", cluster.data, standby], check=True))
        self.workload.connect()
        self.work(self.random.randrange(2, 14))
        self.catch_up_replay()
        if self.timeline() != timeline:  # the standby would take the same number
            shutil.rmtree(standby)
            return
        self.restart_after(take_standby)
        cluster.promote()
        self.workload.connect()
        self.saved = None
        self.work(3)
        if self.backup not in self.backups or self.random.random() < 0.3:
            self.take_backup()
        meant = "--timeline", self.timeline()
        if self.random.random() < 0.5:
            self.kill(*meant)
        self.done["took commits back"] += "abandons" in self.replay(*meant).stderr
