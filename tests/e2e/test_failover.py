"""A failover that loses exported commits, and `--timeline` to say that it was meant."""

import json

from exports import Export, stored_words
from harness.recording import NOISE
from replica import Replica

ROWS = ["changed", "keyless", "parted", "untouched"]
RESHAPED = ["altered", "truncated", "dropped", "renamed"]
SETUP = f"""{NOISE}
    CREATE FUNCTION large(word text) RETURNS text LANGUAGE sql
      AS $$ SELECT repeat(format('<%s 1>', word), 900) $$;
    CREATE TABLE changed (id int PRIMARY KEY, n int, v text);
    ALTER TABLE changed ALTER v SET STORAGE external;
    CREATE TABLE keyless (id int, n int, v text);
    CREATE TABLE parted (LIKE changed INCLUDING INDEXES) PARTITION BY RANGE (id);
    CREATE TABLE low PARTITION OF parted FOR VALUES FROM (0) TO (50);
    CREATE TABLE high PARTITION OF parted DEFAULT;
""" + "".join(f"CREATE TABLE {name} (LIKE changed INCLUDING INDEXES);" for name in ["untouched", *RESHAPED])
LOST = """UPDATE {0} SET n = 1 WHERE id < 5; UPDATE {0} SET n = 2, v = 'lost' WHERE id = 2;
    DELETE FROM {0} WHERE id IN (3, 6); INSERT INTO {0} VALUES (6, 6, 'lost'), (77, 7, 'lost');
    UPDATE {0} SET id = 88 WHERE id = 8; UPDATE {0} SET id = 8 WHERE id = 9"""
MIGRATION = """ALTER TABLE altered DROP v, ADD w int DEFAULT 5; TRUNCATE truncated; DROP TABLE dropped;
    CREATE TABLE dropped (other int); ALTER TABLE renamed RENAME TO lost_name; CREATE TABLE made (id int)"""


def test_the_abandoned_commits_are_taken_back(walsift, cluster, clickhouse, duckdb, tmp_path):
    cluster.psql(SETUP)
    cluster.run(
        *(f"INSERT INTO {name} SELECT g, 0, 'old' FROM generate_series(1, 20) g" for name in ROWS + RESHAPED)
    )
    cluster.run("UPDATE changed SET v = large('kept') WHERE id IN (1, 2, 3)")
    source = [cluster.archive, "--base-backup", cluster.base_backup(), "--initial-load"]
    replica = Replica(walsift, cluster, clickhouse, tmp_path, *source)
    parquet = Export(walsift, tmp_path / "parquet", "parquet", *source)
    cluster.run("UPDATE changed SET n = -1 WHERE id = 4")
    standby = cluster.standby(streaming=False, restore_command="")
    for _ in range(3):  # so that the lost commits have the larger LSNs
        cluster.flush()
    cluster.run(*map(LOST.format, ROWS[:-1]), "UPDATE changed SET v = large('lost') WHERE id = 5", MIGRATION)
    cluster.flush()
    replica.replay("--prune")
    parquet.run()
    for name in ROWS:
        clickhouse.execute(f"OPTIMIZE TABLE {replica.table(name)} FINAL")
    clickhouse.execute(
        f"ALTER TABLE {replica.table('changed')} DELETE WHERE id = 15 SETTINGS mutations_sync = 1"
    )
    walsift("compare", *replica.arguments("--repair")[1:])
    uuids = f"SELECT uuid FROM system.tables WHERE database = '{replica.database}' AND name IN {ROWS}"
    before = clickhouse.query(uuids)
    loaded = json.loads((replica.out / "manifest.json").read_text())["entries"][-1]["n"]

    cluster.stop("immediate")
    standby.promote()
    standby.run("UPDATE changed SET n = 9 WHERE id IN (2, 3, 4)", "INSERT INTO altered VALUES (99, 9, 'new')")
    standby.flush()
    replica.cluster = standby
    assert "--timeline 2" in replica.replay(status=1).stderr
    assert "failover" in walsift("compare", *replica.arguments()[1:], status=1).stderr

    # It is exported, as if the run were killed before ClickHouse has heard of it.
    assert "3 tables put back, 4 to be loaded again" in replica.export("--timeline", "2").stderr
    entries = [
        e for e in json.loads((replica.out / "manifest.json").read_text())["entries"] if e["n"] > loaded
    ]
    assert not [entry for entry in entries if entry["table"] == "untouched"]
    assert next(entry["rows"] for entry in entries if entry["table"] == "changed" and "rows" in entry) == 10
    assert stored_words(replica.out) == {"kept 1"}
    replica.replay("--prune", "--timeline", "2")
    assert (replica.differences(), clickhouse.query(uuids)) == ([], before)
    walsift("compare", *replica.arguments()[1:])
    # The rows that were put back have xids which the new primary is yet to reach.
    clickhouse.execute(
        f"ALTER TABLE {replica.table('parted')} DELETE WHERE id = 15 SETTINGS mutations_sync = 1"
    )
    walsift("compare", *replica.arguments("--dsn", standby.dsn, "--repair")[1:])
    assert replica.differences() == []

    parquet.run("--timeline", "2")
    parquet.assert_equals(duckdb, standby, *ROWS, *RESHAPED)


def test_a_large_value_from_just_before_the_fork_is_kept(walsift, cluster, tmp_path):
    """It came with the checkpoint that has the abandoned commits, which had no large value themselves."""
    cluster.psql(SETUP)
    source = [cluster.archive, "--base-backup", cluster.base_backup(), "--initial-load"]
    export = Export(walsift, tmp_path / "out", "native", *source, "--table", "changed (id, n, v)")
    cluster.run("INSERT INTO changed VALUES (1, 0, large('kept'))")
    standby = cluster.standby(streaming=False, restore_command="")
    cluster.run("INSERT INTO changed VALUES (2, 0, 'lost')")
    cluster.flush()
    export.run()
    standby.promote()
    standby.flush()
    export.run("--timeline", "2")
    assert stored_words(export.folder) == {"kept 1"}


def test_a_table_that_is_ahead_of_the_export_loses_its_abandoned_rows(walsift, cluster, clickhouse, tmp_path):
    """A gap in the archive, and then its end, hold the export before the fork."""
    cluster.run("CREATE TABLE t (id int PRIMARY KEY); CREATE TABLE gone (id int)")
    first_backup = "--base-backup", cluster.base_backup()
    replica = Replica(walsift, cluster, clickhouse, tmp_path, cluster.archive, "--initial-load")
    replica.replay(*first_backup)
    cluster.run("INSERT INTO t VALUES (1)")
    cluster.flush()
    late = cluster.segments()[-1]
    standby = cluster.standby(streaming=False, restore_command="")
    shared = cluster.segments()
    cluster.run("INSERT INTO t VALUES (2); DROP TABLE gone")
    lost_backup = cluster.base_backup(name="lost")
    cluster.stop("immediate")
    hidden = late.rename(tmp_path / "late")
    replica.replay("--base-backup", lost_backup, "--reload", "*.*", status=1)
    assert clickhouse.query(f"SELECT max(id) FROM {replica.table('t')}") == [[2]]
    assert "gone" not in replica.columns()
    hidden.rename(late)
    for segment in set(cluster.segments()) - set(shared):
        segment.unlink()

    follower = replica.start(*first_backup, "--follow")
    try:
        replica.wait_for(follower, (replica.out / "manifest.journal").exists, "a checkpoint")
        standby.promote()
        standby.run("INSERT INTO t VALUES (3)")
        standby.flush()
        assert follower.wait(60) == 1
    finally:
        follower.kill()
    assert "--timeline 2" in replica.log.read_text()
    assert "--timeline 2" in replica.replay(*first_backup, status=1).stderr
    replica.cluster = standby
    replica.replay(*first_backup, "--timeline", "2")
    assert replica.differences() == []


def test_a_table_that_only_an_abandoned_commit_has_logged_is_set_aside(
    walsift, cluster, clickhouse, tmp_path
):
    cluster.run("CREATE UNLOGGED TABLE t AS SELECT 1 AS id")
    source = [cluster.archive, "--base-backup", cluster.base_backup(), "--initial-load"]
    replica = Replica(walsift, cluster, clickhouse, tmp_path, *source)
    replica.replay()
    standby = cluster.standby(streaming=False, restore_command="")
    cluster.run("ALTER TABLE t SET LOGGED")
    cluster.flush()
    replica.replay()
    standby.promote()
    standby.flush()
    replica.cluster = standby
    assert "SET LOGGED" in replica.replay("--timeline", "2", status=3).stderr
    standby.run("INSERT INTO t VALUES (2); ALTER TABLE t SET LOGGED")
    standby.flush()
    replica.replay()
    assert replica.differences() == []
