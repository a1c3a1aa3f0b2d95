"""Drives a server through every kind of WAL record that it can be made to write."""

import os
from pathlib import Path

from harness import locations
from harness.cluster import Cluster, server_folder

SETTINGS = {"wal_level": "logical", "track_commit_timestamp": "on", "wal_log_hints": "on"}


def _move_near_log_boundaries(cluster: Cluster):
    """pg_xact and pg_commit_ts start a new file within a few hundred xids, and pg_multixact a new page."""
    cluster.restart(track_commit_timestamp="off")
    cluster.stop()
    for log in ("pg_xact", "pg_multixact/offsets"):
        os.truncate(cluster.data / log / "0000", 256 * 1024)
    cluster.tool(
        "pg_resetwal", "--next-transaction-id=1048300", "--epoch=3", "--multixact-ids=2046,2046", cluster.data
    )
    for segment in cluster.segments():
        segment.unlink()
    cluster.configure(track_commit_timestamp="on")
    cluster.start()


def _concurrent_work(cluster: Cluster):
    first, second = cluster.session(), cluster.session()
    first.run("BEGIN", "UPDATE item SET n = 9 WHERE id = 15")
    second.run("BEGIN", "SELECT FROM item WHERE id = 15 FOR KEY SHARE", "COMMIT")
    first.run("COMMIT")
    # A rewritten catalog is logged with mappings only while a logical slot may need them.
    first.run("SELECT pg_create_logical_replication_slot('slot', 'pgoutput', true)")
    second.run("CREATE SCHEMA fresh", "VACUUM FULL pg_namespace")
    first.run("SELECT pg_drop_replication_slot('slot')")


def _databases(cluster: Cluster):
    strategies = ["STRATEGY file_copy", "STRATEGY wal_log"] if cluster.major >= 15 else [""]
    for strategy in strategies:
        cluster.run(f"CREATE DATABASE brief {strategy}", "DROP DATABASE brief")
    cluster.run("ALTER DATABASE template0 ALLOW_CONNECTIONS true")
    for name in ("template0", "template1", "postgres"):
        cluster.session(name).run("VACUUM FREEZE")


def _images(cluster: Cluster):
    methods = cluster.value(
        "SELECT coalesce(enumvals, '{on}') FROM pg_settings WHERE name = 'wal_compression'"
    )
    for method in methods.strip("{}").split(","):
        cluster.run(
            f"SET wal_compression = {method}", "CHECKPOINT", "UPDATE item SET n = n + 1 WHERE id < 30"
        )
    cluster.run(
        "SET wal_consistency_checking = 'all'",
        "INSERT INTO tagged VALUES (1, '{all}'), (2, '{all}')",
        "RESET wal_consistency_checking",
    )


def _backup(cluster: Cluster):
    if cluster.major >= 15:
        cluster.run("SELECT pg_backup_start('b', true)", "SELECT pg_backup_stop(false)")
    else:
        cluster.run("SELECT pg_start_backup('b', true, false)", "SELECT pg_stop_backup(false, false)")


def _record_cut_by_a_crash(cluster: Cluster):
    cluster.flush()
    cluster.run("ALTER SYSTEM SET archive_command = 'false'")
    cluster.restart()
    cluster.run("SELECT pg_logical_emit_message(true, 'cut', repeat('x', 1100000))")
    last = cluster.value("SELECT pg_walfile_name(pg_current_wal_insert_lsn())")
    cluster.stop("immediate")
    (cluster.data / "pg_wal" / last).unlink()
    (cluster.data / "postgresql.auto.conf").write_text("")
    cluster.start()


def run(cluster: Cluster):
    """Leaves the WAL in the archive. It ends on timeline 2."""
    if locations.has_client_programs(cluster.major):
        _move_near_log_boundaries(cluster)
    script = Path(__file__).with_suffix(".sql").read_text()
    cluster.psql(f"\\set space '{server_folder(cluster.home / 'space')}'\n{script}")
    _concurrent_work(cluster)
    _images(cluster)
    _databases(cluster)
    _backup(cluster)
    cluster.run("ALTER SYSTEM SET full_page_writes = off", "SELECT pg_reload_conf()", "CHECKPOINT")
    if cluster.major > 12:  # an early 12 has no record for it
        _record_cut_by_a_crash(cluster)
    cluster.flush()
    cluster.promote()
    cluster.run("INSERT INTO counter DEFAULT VALUES")
    cluster.flush()
    cluster.stop("immediate")
