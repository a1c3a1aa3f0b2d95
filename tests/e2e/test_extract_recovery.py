"""`extract` against point-in-time recovery, at random LSNs. WALSIFT_SEED and WALSIFT_MOMENTS choose them."""

import os
import random
import subprocess

import pytest

from harness.cluster import Cluster, lsn_text, lsn_value
from harness.recording import Recording
from random_workload import RandomWorkload

SEED = int(os.environ.get("WALSIFT_SEED", "1"))
MOMENTS = int(os.environ.get("WALSIFT_MOMENTS", "3"))
BACKUPS = 3
STEPS = 40 + 2 * MOMENTS  # after each backup

COLUMNS = """SELECT table_name, column_name, udt_name, is_nullable, column_default
             FROM information_schema.columns WHERE table_schema = '{}'
             ORDER BY table_name, ordinal_position"""


def content(server, schema):
    columns = server.run(COLUMNS.format(schema))
    tables = sorted({table for table, *_ in columns})
    return columns, {
        table: server.run(f"SELECT * FROM ONLY {schema}.{table} ORDER BY id") for table in tables
    }


def recovered(cluster, backup, lsn):
    """It is promoted, as a paused server would hold the locks of the transactions that were open."""
    server = Cluster(cluster.major)
    subprocess.run(["cp", "-a", backup, server.data], check=True)
    (server.data / "recovery.signal").touch()
    server.configure(
        unix_socket_directories=server.home,
        archive_mode="off",
        hot_standby="off",
        restore_command=f'cp "{cluster.archive}/%f" %p',
        recovery_target_lsn=lsn,
        recovery_target_inclusive="off",
        recovery_target_action="promote",
    )
    server.start()
    for (gid,) in server.run("SELECT gid FROM pg_prepared_xacts"):
        server.run(f"ROLLBACK PREPARED '{gid}'")
    return server


@pytest.mark.few_majors
def test_the_extract_equals_a_server_that_was_recovered_to_the_same_lsn(walsift, new_cluster, major):
    dice = random.Random(SEED * 100 + major)
    cluster = new_cluster(wal_compression=dice.choice(["on", "off"]), max_prepared_transactions=50)
    Recording(walsift, cluster)
    workload = RandomWorkload(cluster, dice.getrandbits(32), batch=60)
    backups, stretches = [], []
    for number in range(BACKUPS):
        backups.append(cluster.base_backup(name=f"backup{number}"))  # among open transactions
        for _ in range(STEPS):
            start = lsn_value(cluster.lsn())
            workload.step()
            if (end := lsn_value(cluster.lsn())) > start:
                stretches.append((start, end, len(backups)))
    cluster.flush()

    rows = 0
    for start, end, earlier_backups in dice.choices(stretches, k=MOMENTS):
        lsn = lsn_text(dice.randint(start, end))
        given = backups[: dice.choice([1, 1, BACKUPS])]
        options = [f"--base-backup={backup}" for backup in given] + [
            "--memory",
            dice.choice(["512MB", "1MB"]),
        ]
        script = walsift(
            "extract", cluster.archive, *options, "--table=public.*", "--into=rescue", "--at", lsn
        ).stdout
        with recovered(cluster, backups[earlier_backups - 1], lsn) as server:
            server.psql(script)
            expected = content(server, "public")
            assert content(server, "rescue") == expected, lsn
        rows += sum(map(len, expected[1].values()))
    assert rows > 0
    print(f"PostgreSQL {major}, seed {SEED}: {rows} rows at {MOMENTS} moments match")
