"""The tables that the tests of repositories back up, and what they ask of walsift."""

import json
from collections import Counter

from harness.cluster import server_folder
from harness.recording import NOISE, replayed

TABLES = """
CREATE TABLE docs (id int PRIMARY KEY, hits int DEFAULT 0, body text);
INSERT INTO docs SELECT g, 0, noise(g * 40, g) FROM generate_series(1, 200) g;
CREATE TABLE far (id int, hits int DEFAULT 0, body text) TABLESPACE space;
INSERT INTO far SELECT g, 0, md5(g::text) FROM generate_series(1, 20000) g;
VACUUM FREEZE far;  -- or else the first change would set hint bits on all its pages
"""


def with_tables(cluster):
    cluster.psql(
        f"CREATE TABLESPACE space LOCATION '{server_folder(cluster.home / 'space')}';" + NOISE + TABLES
    )
    return cluster


def change(cluster, number):
    """Scatters changed pages over the files, and has one grow and then shrink."""
    cluster.run(
        f"UPDATE docs SET hits = {number} WHERE id % 50 = {number}",
        f"UPDATE far SET hits = {number} WHERE id % 3000 = {number * 700 % 3000}",
        f"DELETE FROM far WHERE id > {21000 - 1000 * number}",
        "VACUUM far",
    )


def contents(cluster, table):
    rows = cluster.run(f"SELECT id, hits, body FROM {table}")
    return Counter(frozenset(zip(("id", "hits", "body"), row, strict=True)) for row in rows)


def assert_loads(walsift, cluster, *source, env=None):
    """Returns what walsift told the user."""
    outcome = walsift("rows", *source, "--initial-load", "--format=json", env=env)
    events = outcome.json_lines()
    for table in ("docs", "far"):
        assert replayed(events, table) == contents(cluster, table)
    return outcome.stderr


def verified(walsift, *arguments, status=0, env=None):
    return json.loads(walsift("verify", *arguments, "--format=json", status=status, env=env).stdout)


def restorable(report):
    return [backup["restorable"] for backup in report["backups"]]


def errors(report):
    return [(each["code"], each["message"]) for each in report["findings"] if each["severity"] == "error"]


def flip(path, offset=None):
    content = bytearray(path.read_bytes())
    content[len(content) // 2 if offset is None else offset] ^= 1
    path.write_bytes(content)
