"""REPACK (CONCURRENTLY) under concurrent writers, and multixacts on either side of a backup."""

from collections.abc import Callable
from threading import Thread

from harness.cluster import Cluster
from harness.waiting import wait_until

# While somebody has the lock, the index of `held(id)` keeps a repack between its copy and its catching up.
TABLES = """
CREATE FUNCTION held(n int) RETURNS int IMMUTABLE LANGUAGE plpgsql AS $$ BEGIN
  IF current_query() LIKE 'REPACK%' THEN PERFORM pg_advisory_xact_lock(1); END IF; RETURN n; END $$;
CREATE TABLE docs (id int PRIMARY KEY, n int, body text);
ALTER TABLE docs ALTER body SET STORAGE EXTERNAL;
CREATE INDEX ON docs (held(id));
CREATE TABLE keyless (n int, body text);
"""
ROWS = """
INSERT INTO docs SELECT id, 0, repeat(md5(id::text), CASE WHEN id <= 10 THEN 100 ELSE 1 END)
  FROM generate_series(1, 200) id;
INSERT INTO keyless SELECT n, body FROM docs WHERE id IN (1, 11, 12);
DELETE FROM docs WHERE id % 7 = 0;
"""
MEANWHILE = (
    "INSERT INTO docs VALUES (300, 0, repeat('new', 1000)), (301, 0, repeat('gone', 1000))",
    "UPDATE docs SET n = n + 1 WHERE id IN (1, 11, 300)",
    "CHECKPOINT",
    "UPDATE docs SET body = repeat('other', 1000) WHERE id IN (2, 12)",
    "UPDATE docs SET id = -id WHERE id IN (3, 13)",
    "DELETE FROM docs WHERE id IN (4, 15, 301)",
)
AFTERWARDS = "UPDATE docs SET n = n + 10 WHERE id < 20 OR id = 300; DELETE FROM docs WHERE id IN (5, 16)"


def repack_while(cluster: Cluster, meanwhile: Callable[[], object]) -> None:
    with cluster.session() as holder, cluster.session() as repacker:
        holder.run("SELECT pg_advisory_lock(1)")
        thread = Thread(target=repacker.run, args=["REPACK (CONCURRENTLY) docs"])
        before = cluster.value("SELECT pg_relation_filenode('docs')")
        thread.start()
        try:
            waits = "SELECT 1 FROM pg_locks WHERE locktype = 'advisory' AND NOT granted"
            wait_until(lambda: cluster.run(waits), "the repack to have copied the table")
            meanwhile()
        finally:
            holder.run("SELECT pg_advisory_unlock(1)")
            thread.join()
    assert cluster.value("SELECT pg_relation_filenode('docs')") != before


def update_under_a_lock(cluster: Cluster, key: int, ending: str = "COMMIT") -> None:
    """The old row's xmax is then a multixact."""
    with cluster.session() as locker:
        locker.run("BEGIN", f"SELECT FROM docs WHERE id = {key} FOR KEY SHARE")
        cluster.run("BEGIN", f"UPDATE docs SET n = n + 100 WHERE id = {key}", ending)
