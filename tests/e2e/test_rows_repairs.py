"""A random accident, random further work, and then the undo under each --on-conflict. See docs/testing.md."""

import json
import os
import random
from collections import Counter

from harness.session import SqlError
from scripts import Scene, apply

SEED = int(os.environ.get("WALSIFT_SEED", "1"))
ROUNDS = int(os.environ.get("WALSIFT_ROUNDS", "12"))

# `uid` never changes and is never used again, so it tells the test which row is which.
SCHEMA = """
CREATE SEQUENCE uids;
CREATE TABLE shops (id int PRIMARY KEY, code int UNIQUE,
                    boss int REFERENCES shops ON DELETE SET NULL ON UPDATE CASCADE,
                    v int, w int, uid int DEFAULT nextval('uids'));
CREATE TABLE items (id int, code int, shop int REFERENCES shops ON DELETE CASCADE ON UPDATE CASCADE,
                    v int, w int, uid int DEFAULT nextval('uids'),
                    PRIMARY KEY (id), UNIQUE (shop, id), UNIQUE (code) DEFERRABLE);
CREATE TABLE notes (id int, code int, v int, w int, uid int DEFAULT nextval('uids'),
                    FOREIGN KEY (code, id) REFERENCES items (shop, id) ON DELETE CASCADE ON UPDATE CASCADE);
CREATE TABLE parts (id int PRIMARY KEY, code int REFERENCES shops (code) ON DELETE CASCADE, v int, w int,
                    uid int DEFAULT nextval('uids')) PARTITION BY RANGE (id);
CREATE TABLE low PARTITION OF parts FOR VALUES FROM (MINVALUE) TO (8);
CREATE TABLE high PARTITION OF parts DEFAULT;
CREATE TABLE ranks (id int PRIMARY KEY DEFERRABLE, code int, v int, w int, uid int DEFAULT nextval('uids'));
"""
TABLES = ["shops", "items", "notes", "parts", "ranks"]
FILL = """
TRUNCATE shops, items, notes, parts, ranks;
INSERT INTO shops (id, code, boss) SELECT g, g, nullif(g / 2, 0) FROM generate_series(1, 10) g;
INSERT INTO items (id, code, shop) SELECT g, g, 1 + g / 2 FROM generate_series(1, 12) g;
INSERT INTO notes (id, code) SELECT id, shop FROM items;
INSERT INTO parts (id, code) SELECT g, 1 + g % 3 FROM generate_series(1, 12) g;
INSERT INTO ranks (id) SELECT generate_series(1, 10);
"""
ROWS = "SELECT json_object_agg(r ->> 'uid', r) FROM ({}) rows (r);".format(
    " UNION ALL ".join(f"""SELECT to_jsonb(t) || '{{"table": "{name}"}}' FROM {name} t""" for name in TABLES)
)
COUNT = "SELECT " + " + ".join(f"(SELECT count(*) FROM {name})" for name in TABLES) + ";"
# The server checks each constraint as it is added.
REVALIDATE = """DO $$ DECLARE c record; BEGIN
  FOR c IN SELECT conrelid::regclass AS rel, pg_get_constraintdef(oid) AS definition FROM pg_constraint
           WHERE connamespace = 'public'::regnamespace AND conparentid = 0
             AND (contype = 'f' OR condeferrable) LOOP
    EXECUTE format('ALTER TABLE %s ADD %s', c.rel, replace(c.definition, 'PRIMARY KEY', 'UNIQUE'));
  END LOOP; END $$;"""


def statement(dice):
    table, a, b = dice.choice(TABLES), dice.randint(1, 14), dice.randint(1, 14)
    some = dice.choice([f"id = {a}", f"id % 4 = {a % 4}", f"id BETWEEN {a} AND {a + 2}"])
    column = dice.choice(["id", "code"])
    reference = {"shops": "boss", "items": "shop"}.get(table, "code")
    return dice.choice([
        f"UPDATE {table} SET {dice.choice('vw')} = {dice.randrange(10**9)} WHERE {some}",
        f"UPDATE {table} SET {dice.choice('vw')} = {dice.randrange(10**9)} WHERE {some}",
        f"UPDATE {table} SET {reference} = {b} WHERE {some}",
        f"UPDATE {table} SET {column} = {b} WHERE id = {a}",
        f"UPDATE {table} SET {column} = {column} + 1",
        f"""UPDATE {table} SET {column} = 99 WHERE {column} = {a};
            UPDATE {table} SET {column} = {a} WHERE {column} = {b};
            UPDATE {table} SET {column} = {b} WHERE {column} = 99""",
        f"DELETE FROM {table} WHERE {some}",
        f"INSERT INTO {table} (id, {reference}) VALUES ({a}, {b})",
        f"DELETE FROM {table} WHERE id = {a}; INSERT INTO {table} (id) VALUES ({a})",
    ])  # fmt: skip


def work(cluster, dice, count):
    """One transaction of the statements that the constraints allow. Returns its xid."""
    cluster.run("BEGIN", "INSERT INTO notes DEFAULT VALUES")
    for _ in range(count):
        try:
            cluster.run("SAVEPOINT s", statement(dice), "RELEASE s")
        except SqlError:
            cluster.run("ROLLBACK TO s")
    xid = cluster.value("SELECT txid_current()")
    cluster.run("COMMIT")
    return xid


def changed(before, after):
    return {column for column in before if before[column] != after[column]}


def assert_later_work_stays(second, third, result):
    for uid in second.keys() - third.keys():
        assert uid not in result
    for uid, row in third.items():
        for column in changed(second[uid], row) if uid in second else row:
            assert result[uid][column] == row[column]


def not_undone(first, second, result):
    def is_undone(uid):
        if uid not in first or uid not in second:
            return result.get(uid) == first.get(uid)
        return all(
            result.get(uid, {}).get(c, "gone") == first[uid][c] for c in changed(first[uid], second[uid])
        )

    return {uid for uid in first.keys() | second.keys() if not is_undone(uid)}


def test_an_undo_loses_no_later_work_and_breaks_no_constraint(walsift, cluster):
    scene = Scene(walsift, cluster, SCHEMA)
    outcomes = Counter()
    for round_ in range(ROUNDS):
        print("seed", SEED, "round", round_)
        dice = random.Random(f"{SEED} {round_}")
        cluster.run(FILL)
        scene.start = cluster.checkpoint()
        first = json.loads(cluster.value(ROWS))
        xid = work(cluster, dice, dice.randint(2, 10))
        second = json.loads(cluster.value(ROWS))
        work(cluster, dice, [0, 2, 6, 12][round_ % 4])
        third = json.loads(cluster.value(ROWS))
        for mode in ("fail", "skip", "overwrite"):
            ending = f"\nRESET search_path; {ROWS} {COUNT} {REVALIDATE} ROLLBACK;"
            done = apply(cluster, scene.script(xid, mode).replace("\nCOMMIT;", ending))
            outcomes[mode, done.succeeded, bool(done.listed)] += 1
            if not done.succeeded:
                assert mode != "skip" and round_ % 4 != 0, done.messages
                assert "nothing was changed, because of conflicts" in done.messages
                assert json.loads(cluster.value(ROWS)) == third
                continue
            rows, count = done.output.splitlines()
            result = json.loads(rows)
            assert len(result) == int(count) or mode == "overwrite"
            if mode != "overwrite":
                assert_later_work_stays(second, third, result)
                assert len(not_undone(first, second, result)) <= len(done.listed)
                assert all(result[uid] == third[uid] for uid in third if first.get(uid) == second.get(uid))
    assert outcomes["fail", True, False] > 0
    assert outcomes["fail", False, True] == outcomes["skip", True, True] > 0
