"""A random workload against the audit trigger. WALSIFT_SEED and WALSIFT_CHANGES choose it."""

import os
import random
from itertools import pairwise

import pytest

from harness import audit
from harness.recording import Recording
from random_workload import RandomWorkload

SEED = int(os.environ.get("WALSIFT_SEED", "1"))
CHANGES = int(os.environ.get("WALSIFT_CHANGES", "3000"))
ROUNDS = max(2, CHANGES // 40_000)  # each is checked by itself, which bounds the test's memory


@pytest.mark.every_major
def test_a_random_workload_matches_the_trigger(walsift, new_cluster, major):
    choices = random.Random(SEED * 100 + major)
    cluster = new_cluster(
        wal_level=choices.choice(["replica", "replica", "logical"]),
        wal_compression=choices.choice(["on", "off"]),
        wal_log_hints=choices.choice(["on", "off"]),
        max_prepared_transactions=50,
    )
    recording = Recording(walsift, cluster)
    workload = RandomWorkload(cluster, choices.getrandbits(32), batch=min(400, CHANGES // 100))
    snapshots, cuts, checked = [recording.before], [recording.start], 0
    while checked < CHANGES:
        # These snapshots and cuts fall among open transactions.
        for share in (0.3, 0.6, 1):
            while int(cluster.value("SELECT count(*) FROM audit.entries")) < share * CHANGES / ROUNDS:
                for _ in range(25):
                    workload.step()
            snapshots.append(recording.snapshot())
            cuts.append(cluster.lsn())
        workload.settle()
        expected, cuts[-1] = audit.recorded(cluster), cluster.lsn()
        cluster.run("TRUNCATE audit.entries")
        cluster.flush()

        events = []
        for start, end in pairwise(cuts[-4:]):
            source = [cluster.archive, "--catalog", choices.choice(snapshots[-5:]), "--table=public.*"]
            memory = choices.choice(["512MB", "1MB"])
            events += walsift.rows(*source, "--start", start, "--end", end, "--memory", memory)
        audit.assert_matches(events, expected)
        checked += len(expected)
    print(f"PostgreSQL {major}, seed {SEED}: {checked} changes match")
