"""Kills walsift and ClickHouse, and fills their disks, at random moments of a random workload.

WALSIFT_FAULTS says how often, and WALSIFT_SEED picks the workload and the faults.
"""

import os
import random
import shutil
import signal
import subprocess
import time
from collections import Counter

import pytest

from harness.clickhouse import ClickHouse
from harness.waiting import wait_until
from replica import Replica

FAULTS = int(os.environ.get("WALSIFT_FAULTS", "12"))
SEED = int(os.environ.get("WALSIFT_SEED", "1"))

SCHEMA = """
    CREATE TYPE state AS ENUM ('a', 'b');
    CREATE TABLE history (id serial PRIMARY KEY, n int, body text);
    CREATE TABLE twins (n int);
    CREATE TABLE changing (id serial PRIMARY KEY, x int, y text, s state);
    CREATE TABLE parts (id int PRIMARY KEY, n int) PARTITION BY RANGE (id);
    CREATE TABLE low PARTITION OF parts FOR VALUES FROM (0) TO (100);
    CREATE TABLE high PARTITION OF parts FOR VALUES FROM (100) TO (200);
    CREATE TABLE left_one (id serial PRIMARY KEY);
    CREATE TABLE right_one (id serial PRIMARY KEY, other int DEFAULT 1);
    INSERT INTO history (n) SELECT generate_series(1, 2000)"""

ROWS = [
    "INSERT INTO history (n) SELECT generate_series({n}, {n} + 20)",
    "INSERT INTO history (body) SELECT string_agg(md5(g || '{n}'), '') FROM generate_series(1, 300) g",
    "UPDATE history SET n = n + 1 WHERE id % 199 = {n} OR body IS NOT NULL",
    "UPDATE history SET id = -id WHERE id % 199 = {n}",
    "DELETE FROM history WHERE id % 997 = {n}",
    "INSERT INTO twins SELECT {n} % 5 FROM generate_series(1, 4)",
    "UPDATE twins SET n = n + 1 WHERE n = {n} % 7",
    "DELETE FROM twins WHERE ctid = (SELECT ctid FROM twins WHERE n = {n} % 7 LIMIT 1)",
    "INSERT INTO changing VALUES (DEFAULT, {n}, '{n}', 'a'), (DEFAULT, {n}, '0', 'b')",
    "INSERT INTO parts VALUES ({n}, 0) ON CONFLICT (id) DO UPDATE SET n = parts.n + 1",
    "INSERT INTO left_one DEFAULT VALUES; INSERT INTO right_one DEFAULT VALUES",
    "BEGIN; DELETE FROM history; ROLLBACK",
    "CHECKPOINT",
]


def swap(rename, a, b, spare="spare"):
    return "; ".join(f"{rename} {old} TO {new}" for old, new in [(a, spare), (b, a), (spare, b)])


# Most would do harm if they ran twice, or after the rows that follow them.
STEPS = [
    swap("ALTER TABLE", "left_one", "right_one").replace(" TO", " RENAME TO"),
    swap("ALTER TABLE changing RENAME", "x", "y"),
    swap("ALTER TYPE state RENAME VALUE", "'a'", "'b'", "'c'"),
    "ALTER TABLE changing DROP IF EXISTS extra, ADD extra int DEFAULT {n}; "
    "UPDATE changing SET extra = 0 WHERE id % 2 = 0",
    "ALTER TABLE parts DETACH PARTITION high; UPDATE high SET n = n + 1; "
    "ALTER TABLE parts ATTACH PARTITION high FOR VALUES FROM (100) TO (200)",
    "TRUNCATE low; INSERT INTO low VALUES (1, {n})",
    "TRUNCATE left_one; INSERT INTO left_one DEFAULT VALUES",
    "VACUUM FULL twins",
    "DROP TABLE IF EXISTS brief; CREATE TABLE brief AS SELECT {n} AS n",
]


class Disk:
    """A tmpfs whose size can be changed."""

    def __init__(self, path):
        self.path = path
        path.mkdir()
        self.is_mounted = self._mount("-t", "tmpfs", "-o", "size=2g", "tmpfs")

    def _mount(self, *arguments):
        return subprocess.run(["mount", *arguments, self.path], capture_output=True).returncode == 0

    def leave_free(self, size):
        def resize():  # fails if more has been written meanwhile
            return self._mount("-o", f"remount,size={max(1, shutil.disk_usage(self.path).used + size)}")

        wait_until(resize, "the disk's new size")

    def make_room(self):
        self.leave_free(2 << 30)


@pytest.fixture
def disks(tmp_path):
    """One for walsift and one for ClickHouse. Without the right to mount, they are plain folders."""
    both = Disk(tmp_path / "ours"), Disk(tmp_path / "theirs")
    yield both
    for disk in both:
        if disk.is_mounted:
            subprocess.run(["umount", "--lazy", disk.path], check=True)


class Trial:
    def __init__(self, replica, disks):
        self.our_disk, self.their_disk = disks
        self.replica, self.random = replica, random.Random(SEED)
        self.process = None

    def work(self):
        for _ in range(self.random.randrange(5, 20)):
            statements = STEPS if self.random.random() < 0.15 else ROWS
            self.replica.cluster.run(self.random.choice(statements).format(n=self.random.randrange(200)))

    def keep_running(self):
        if self.process is None:
            self.process = self.replica.start("--follow", "--prune", "--interval", "0.01")
        assert self.process.poll() is None, self.replica.log.read_text()[-2000:]

    def stop(self, how=signal.SIGKILL):
        if self.process:
            self.process.send_signal(how)
            self.process.wait(60)
        self.process = None

    def linger(self):
        time.sleep(self.random.random() ** 2 * 0.6)

    def kill_walsift(self):
        self.stop()

    def terminate_walsift(self):
        self.stop(signal.SIGTERM)

    def kill_clickhouse(self):
        self.replica.clickhouse.kill()
        self.stop()
        self.replica.clickhouse.start()

    def restart_clickhouse_under_walsift(self):
        self.replica.catch_up(self.process)  # one that has never had an answer gives up
        self.work()
        time.sleep(self.random.random() * 0.1)
        self.replica.clickhouse.kill()
        self.replica.clickhouse.start()

    def fill_walsifts_disk(self):
        self.our_disk.leave_free(int(2 ** self.random.uniform(10, 17)) // 4096 * 4096)
        self.work()
        self.linger()
        self.stop()
        self.our_disk.make_room()

    def fill_clickhouses_disk(self):
        self.their_disk.leave_free(1000 << 10)  # too little for a new part, but those under way can finish
        self.work()
        self.linger()
        self.their_disk.make_room()

    def faults(self):
        """Every kind comes within any twelve."""
        kinds = [self.kill_walsift] * 5
        kinds += [self.terminate_walsift, self.kill_clickhouse, self.restart_clickhouse_under_walsift]
        if self.our_disk.is_mounted:
            kinds += [self.fill_walsifts_disk, self.fill_clickhouses_disk] * 2
        while True:
            yield from self.random.sample(kinds, len(kinds))


def test_nothing_is_lost_or_doubled(walsift, cluster, clickhouse_library, tmp_path, disks):
    cluster.run(SCHEMA)
    source = [
        cluster.archive,
        cluster.data / "pg_wal",
        "--base-backup",
        cluster.base_backup(),
        "--initial-load",
    ]
    with ClickHouse(clickhouse_library, disks[1].path) as clickhouse:
        replica = Replica(walsift, cluster, clickhouse, tmp_path, *source)
        replica.out = disks[0].path / "out"
        trial, done = Trial(replica, disks), Counter()
        try:
            for number, fault in zip(range(1, FAULTS + 1), trial.faults(), strict=False):
                trial.keep_running()
                trial.work()
                trial.linger()
                fault()
                done[fault.__name__] += 1
                if number % 6 == 0 or number == FAULTS:  # before later changes can hide a loss
                    trial.stop()
                    replica.replay("--prune")
                    assert replica.differences() == [], f"after fault {number} of seed {SEED}"
        finally:
            trial.stop()
    print(dict(done))


def test_a_schema_change_waits_for_space_on_clickhouses_disk(
    walsift, cluster, clickhouse_library, tmp_path, disks
):
    if not disks[1].is_mounted:
        pytest.skip("full disks are not tested: that needs the right to mount a tmpfs")
    cluster.run("CREATE TABLE t AS SELECT 1 AS a")
    source = [cluster.data, "--base-backup", cluster.base_backup(), "--initial-load"]
    with ClickHouse(clickhouse_library, disks[1].path) as clickhouse:
        replica = Replica(walsift, cluster, clickhouse, tmp_path, *source)
        replica.replay()
        disks[1].leave_free(0)
        cluster.run("ALTER TABLE t ADD b int", "ALTER TABLE t ADD c int DEFAULT 3")
        with replica.following() as process:
            replica.wait_for(process, lambda: "trying again" in replica.log.read_text(), "a warning")
            disks[1].make_room()
            replica.catch_up(process)
