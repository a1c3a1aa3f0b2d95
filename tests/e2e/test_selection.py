"""Entries follow their tables and columns through renames, moves and detaches, and cover children."""

# ruff: noqa: F401, F811 (fixtures are imported)

import pytest

from exports import Source
from harness.recording import outline
from replica import Replica
from selections import EVENTS, LIST, MOVED, MOVES, PAY, USERS, add_users, backup, copy, db, swap


def test_rows_follows_a_table_and_its_columns(record):
    recording = record(USERS)
    recording.psql(";".join(MOVES))
    events = recording.events("--table", f"app.users {LIST}")
    assert [(e["table"], e["after"]) for e in events if e["op"] == "insert"] == [
        ("members", {"id": 3, "name": "b"}),
        *[("members", {"id": key, "ssn": "b"}) for key in (4, 5, 6, 7)],
    ]
    assert (events[-1]["op"], events[-1]["before"]) == ("delete", {"id": 3, "ssn": "b"})


@pytest.mark.parametrize("runs", ["one", "many"])
@pytest.mark.parametrize("chosen", ["name", "pattern", "publication"])
def test_an_export_follows_a_table_and_its_columns(walsift, db, backup, copy, chosen, runs):
    db.run(USERS, f"CREATE PUBLICATION p FOR TABLE app.users {LIST} WITH (publish = '')")
    options = (
        backup()
        + {
            "name": ["--table", f"app.users {LIST}"],
            "pattern": ["--table", f"app.u* {LIST}"],
            "publication": ["--publication", "p", "--catalog", walsift.snapshot(db)],
        }[chosen]
    )
    for move in MOVES:
        if runs == "many":
            copy.run(*options)
        db.run(move)
    copy.run(*options)
    copy.holds(**MOVED)


@pytest.mark.parametrize("begins", ["before", "after"])
def test_a_publication_means_the_tables_and_columns_of_its_snapshot(walsift, db, backup, copy, begins):
    db.run(USERS, f"CREATE PUBLICATION p FOR TABLE app.users {LIST} WITH (publish = '')")
    options = [*backup(), "--publication", "p", "--catalog"]
    if begins == "before":
        copy.run(*options, walsift.snapshot(db))
    db.run(*MOVES)
    copy.run(*options, walsift.snapshot(db))
    copy.holds(**MOVED)
    assert [entry["kind"] for entry in copy.manifest()["entries"]].count("create") == 1


def test_an_entry_may_take_the_new_names_but_no_other_meaning(db, backup, copy):
    db.run(USERS)
    copy.run(*(source := backup()), "--table", f"app.users {LIST}")
    db.run(*MOVES)
    copy.run(*source, "--table", f"app.users {LIST}")
    for other in "", "(id, name) WHERE (spare = 1)", "(id, ssn) WHERE (region = 1)":
        assert (
            "options have changed" in copy.run(*source, "--table", f"last.members {other}", status=1).stderr
        )
    for key in 8, 9:
        db.run(f"{swap('last.members', 'name', 'ssn')}; {add_users('last.members', key)}")
        copy.run(*source, "--table", "last.members (id, ssn) WHERE (spare = 1)")
    copy.holds(**MOVED)


@pytest.mark.parametrize("name", ["app.users", "last.members"])
@pytest.mark.parametrize("age", ["older", "newer"])
def test_a_reload_keeps_to_the_same_columns(db, backup, copy, age, name):
    db.run(USERS)
    source, entry = backup(), ["--table", f"app.users {LIST}"]
    copy.run(*source, *entry)
    db.run(*MOVES)
    if age == "older":
        copy.run(*source, *entry)
    else:
        source = backup()
    db.run(add_users("last.members", 8))
    copy.run(*source, *entry, "--reload", name)
    copy.holds(**MOVED)
    assert sum(entry["kind"] == "create" for entry in copy.manifest()["entries"]) == 2


def test_an_added_entry_has_the_names_of_today_although_the_backup_is_older(db, backup, copy):
    db.run(USERS, "CREATE TABLE t AS SELECT 1 AS id")
    options = [*backup(), "--table", "t"]
    db.run(*MOVES)
    copy.run(*options)
    copy.run(*options, "--table", "last.members (id, ssn) WHERE (spare = 1)")
    copy.holds(t="TABLE t", **MOVED)


def test_a_folder_without_bindings_goes_on(db, backup, copy):
    db.run(USERS)
    copy.run(*(options := [*backup(), "--table", f"app.users {LIST}"]))
    copy.forget_bindings()
    db.run(*MOVES[:2])
    copy.run(*options)
    db.run(*MOVES[2:])
    copy.run(*options)
    copy.holds(**MOVED)


def test_a_folder_without_bindings_is_reloaded_with_the_names_of_its_position(db, backup, copy):
    db.run(USERS)
    copy.run(*backup(), "--table", f"app.users {LIST}")
    copy.forget_bindings()
    db.run(*MOVES)
    copy.run(*backup(), "--table", f"app.users {LIST}", "--reload", "app.users")
    copy.holds(**MOVED)


def test_two_tables_that_swap_names_keep_their_own_lists(db, backup, copy):
    db.run(
        "CREATE TABLE a AS SELECT 1 AS id, 'a' AS x, 'SECRET' AS y",
        "CREATE TABLE b AS SELECT 2 AS id, 'SECRET' AS x, 'b' AS y",
    )
    options = [*backup(), "--table", "a (id, x)", "--table", "b (id, y)"]
    db.run("ALTER TABLE a RENAME TO c; ALTER TABLE b RENAME TO a; ALTER TABLE c RENAME TO b")
    for again in [], [], ["--reload", "*"]:
        db.run("INSERT INTO a TABLE a; INSERT INTO b TABLE b")
        assert "public.b keeps the entry 'a (id, x)'" in copy.run(*options, *again).stderr
        copy.holds(a="SELECT id, y FROM a", b="SELECT id, x FROM b")


def test_the_name_of_a_dropped_column_passes_to_a_new_one_only(db, backup, copy):
    db.run(USERS)
    options = [*backup(), "--table", f"app.users {LIST}"]
    db.run("ALTER TABLE app.users DROP name; ALTER TABLE app.users RENAME ssn TO name")
    db.run("INSERT INTO app.users VALUES (3, 'SECRET', 1)")
    assert 'without the listed column "name"' in copy.run(*options).stderr
    copy.holds(app_users="SELECT id FROM app.users WHERE region = 1")
    db.run("ALTER TABLE app.users DROP name, ADD name text DEFAULT 'new'")
    copy.run(*options)
    copy.holds(app_users="SELECT id, name FROM app.users WHERE region = 1")


@pytest.mark.parametrize("made", ["before the backup", "since", "with the rename"])
def test_a_table_that_takes_a_selected_name_comes_with_its_rows(db, backup, copy, made):
    make = f"CREATE TABLE app.fresh (LIKE app.users INCLUDING ALL); {add_users('app.fresh', 3)};"
    db.run(USERS + (make if made == "before the backup" else ""))
    copy.run(*(options := [*backup(), "--table", f"app.users {LIST}"]))
    if made == "since":
        db.run(make)
    db.run(
        (make if made == "with the rename" else "")
        + f"{add_users('app.fresh', 4)}; ALTER TABLE app.users RENAME TO old;"
        + "ALTER TABLE app.fresh RENAME TO users",
        f"{add_users('app.users', 5)}; {add_users('app.old', 6)}",
    )
    copy.run(*options)
    copy.holds(**{f"app_{t}": f"SELECT id, name FROM app.{t} WHERE region = 1" for t in ("users", "old")})


def test_such_a_table_is_set_aside_until_a_backup_has_its_list(walsift, db, backup, copy):
    source = Source(db, walsift, "CREATE SCHEMA app; CREATE TABLE app.fresh (id int, name text, ssn text)")
    options = ["--catalog", source.snapshot, "--start", source.start, "--table", 'app."Users" (id, name)']
    db.run("INSERT INTO app.fresh VALUES (1, 'a', 'SECRET')", 'ALTER TABLE app.fresh RENAME TO "Users"')
    assert "app.Users is set aside" in copy.run(*options, status=3).stderr
    copy.run(*options, *backup()[:2])
    copy.holds(app_Users='SELECT id, name FROM app."Users"')


@pytest.mark.parametrize("runs", ["one", "many"])
def test_a_detached_partition_keeps_the_list_and_filter_of_its_table(db, backup, copy, runs):
    db.run(EVENTS)
    options = [*backup(), "--table", "events (id, kind) WHERE (kind = 'a')"]
    for step in [
        swap("events", "kind", "secret"),
        "ALTER TABLE events DETACH PARTITION early; ALTER TABLE events DETACH PARTITION late",
        "INSERT INTO early VALUES ('SECRET', 'a', 3), ('SECRET', 'SECRET', 4)",
        swap("early", "kind", "secret"),
        "ALTER TABLE attic ATTACH PARTITION early DEFAULT",
        "INSERT INTO attic VALUES ('SECRET', 5, 'a'), ('SECRET', 6, 'SECRET')",
        "INSERT INTO late VALUES (12, 'a', 'SECRET'), (13, 'SECRET', 'SECRET')",
    ]:
        if runs == "many":
            copy.run(*options)
        db.run(step)
    copy.run(*options)
    copy.holds(
        events="SELECT id, secret FROM events",
        late="SELECT id, secret FROM late WHERE secret = 'a'",
        attic="SELECT id, kind FROM attic WHERE kind = 'a'",
    )


@pytest.mark.parametrize("age", ["older", "newer"])
def test_a_reload_across_a_detach(db, backup, copy, age):
    db.run(EVENTS)
    source, entry = backup(), ["--table", "events (id, kind) WHERE (kind = 'a')"]
    copy.run(*source, *entry)
    db.run("ALTER TABLE events DETACH PARTITION late", "INSERT INTO late VALUES (12, 'a', 'SECRET')")
    if age == "older":
        copy.run(*source, *entry)
    else:
        source = backup()
    db.run("INSERT INTO late VALUES (13, 'a', 'SECRET')")
    copy.run(*source, *entry, "--reload", "events")
    copy.holds(**{t: f"SELECT id, kind FROM {t} WHERE kind = 'a'" for t in ("events", "late")})


def test_partitions_that_come_and_go_before_a_newer_backup(db, backup, copy):
    db.run(EVENTS)
    entry = ["--table", "events (id, kind) WHERE (kind = 'a')"]
    copy.run(*backup(), *entry)
    for name in "kept", "gone":
        db.run(
            f"CREATE TABLE {name} PARTITION OF events DEFAULT; INSERT INTO {name} VALUES (30, 'a', 'SECRET')",
            f"ALTER TABLE events DETACH PARTITION {name}",
        )
    db.run("DROP TABLE gone")
    copy.run(*backup()[:2], *entry, "--reload", "events")
    copy.holds(**{t: f"SELECT id, kind FROM {t} WHERE kind = 'a'" for t in ("events", "kept")})


def test_a_schema_that_takes_a_selected_name_brings_all_its_tables(db, backup, copy):
    db.run(f"CREATE SCHEMA fresh; SET LOCAL search_path = fresh; {EVENTS} {PAY} CREATE TABLE t ()")
    options = [*backup(), "--table", "app.events (id)", "--table", "app.pay (id)"]
    db.run("ALTER SCHEMA fresh RENAME TO app", "INSERT INTO app.events VALUES (12, 'a', 'SECRET')")
    copy.run(*options)
    only = {f"app_{t}": f"SELECT id FROM ONLY app.{t}" for t in ("pay", "card")}
    copy.holds(app_events="SELECT id FROM app.events", **only)


def test_as_string_follows_its_column(db, backup, copy):
    db.run("CREATE TABLE t AS SELECT 1 AS id, 'infinity'::date AS day, date '2020-01-01' AS other")
    options = [*backup(), "--as-string", "t.day"]
    for step in "ALTER TABLE t RENAME TO u", swap("u", "day", "other"), "INSERT INTO u TABLE u":
        db.run(step)
        assert "warning" not in copy.run(*options).stderr
    copy.holds(u="TABLE u")


def test_an_entry_covers_children_unless_it_says_only(record):
    recording = record(PAY + "CREATE TABLE cash (secret text, amount int, id int)")
    recording.psql("""
        CREATE TABLE gold () INHERITS (card); INSERT INTO cash VALUES ('SECRET', 30, 3);
        ALTER TABLE cash INHERIT pay; UPDATE pay SET amount = amount + 1; INSERT INTO gold VALUES (4, 40);
        ALTER TABLE cash NO INHERIT pay; DELETE FROM cash;
    """)
    events = recording.events("--table", "pay (id, amount) WHERE (id > 1)")
    assert outline(events) == [
        *("create gold", "alter cash", "update card", "update cash", "insert gold", "delete cash")
    ]
    assert all(set(e["after"]) == {"id", "amount"} for e in events if e["op"] in ("insert", "update"))
    assert outline(recording.events("--table", "ONLY pay")) == ["update pay"]
    own = recording.events("--table", "pay (id)", "--table", "ONLY card (last4)", "--op", "insert,update")
    assert {e["table"]: list(e["after"]) for e in own} == {
        "pay": ["id"],
        "card": ["last4"],
        "cash": ["id"],
        "gold": ["id"],
    }


def test_a_publication_has_just_the_children_that_it_lists(record):
    recording = record(PAY + "CREATE PUBLICATION only_pay FOR TABLE ONLY pay WITH (publish = '')")
    recording.psql("UPDATE pay SET amount = 0")
    assert outline(recording.events("--publication", "only_pay")) == ["update pay"]


def test_an_export_gets_children_that_are_made_or_attached_later(db, backup, copy):
    db.run(PAY, "CREATE TABLE cash AS TABLE pay")
    copy.run(*(options := [*backup(), "--table", "pay (id, amount)"]))
    db.run("CREATE TABLE gold () INHERITS (card); INSERT INTO gold VALUES (4, 40, 'SECRET')")
    db.run("ALTER TABLE cash INHERIT pay", "UPDATE pay SET amount = 0 WHERE id = 1")
    copy.run(*options)
    copy.holds(**{t: f"SELECT id, amount FROM ONLY {t}" for t in ("pay", "card", "cash", "gold")})


def test_an_export_that_lacks_the_children_loads_them(db, backup, copy):
    db.run(PAY)
    source = backup()
    copy.run(*source, "--table", "ONLY pay (id)")
    copy.forget_bindings()
    db.run("INSERT INTO card VALUES (3)")
    copy.run(*source[:2], "--table", "ONLY pay (id)")
    copy.holds(pay="SELECT id FROM ONLY pay")
    copy.run(*source[:2], "--table", "pay (id)")
    copy.holds(pay="SELECT id FROM ONLY pay", card="SELECT id FROM card")
    assert "options have changed" in copy.run(*source, "--table", "ONLY pay (id)", status=1).stderr


def test_a_follower_loads_a_table_that_arrives(walsift, db, backup, clickhouse, tmp_path):
    db.run("CREATE TABLE t (id int PRIMARY KEY); CREATE TABLE fresh AS SELECT 1 AS id")
    replica = Replica(walsift, db, clickhouse, tmp_path, db.archive, *backup(), "--table", "t")
    with replica.following() as follower:
        replica.wait_for(follower, replica.columns, "the first table")
        db.run("ALTER TABLE t RENAME TO old; ALTER TABLE fresh RENAME TO t", "INSERT INTO t VALUES (2)")
        db.flush()
        replica.catch_up(follower)


def test_clickhouse_follows_too(walsift, db, backup, clickhouse, tmp_path):
    db.run(USERS)
    replica = Replica(
        walsift, db, clickhouse, tmp_path, db.archive, *backup(), "--table", f"app.users {LIST}"
    )
    for moves in MOVES[:2], MOVES[2:]:
        db.run(*moves)
        db.flush()
        replica.replay()
    assert {name: list(columns) for name, columns in replica.columns().items()} == {
        "last_members": ["id", "ssn"]
    }
    found = clickhouse.query(f"SELECT id, ssn FROM {replica.table('last_members')} FINAL ORDER BY id")
    assert found == [[1, "a"], *[[key, "b"] for key in (4, 5, 6, 7)]]


@pytest.mark.parametrize(
    ("steps", "loads"),
    [
        (
            [
                "ALTER TABLE k DROP CONSTRAINT k_pkey",
                "ALTER TABLE k ADD PRIMARY KEY (v)",
                "CLUSTER k USING k_pkey",
            ],
            0,
        ),
        (
            [
                "VACUUM FULL k",
                "TRUNCATE k",
                "INSERT INTO k VALUES (3, 3)",
                "ALTER TABLE k DROP CONSTRAINT k_pkey",
            ],
            0,
        ),
        (["VACUUM FULL k", "ALTER TABLE k DROP CONSTRAINT k_pkey"], 1),
    ],
    ids=["new key", "emptied", "lost key"],
)
def test_moved_rows_count_at_their_place_in_the_stream(db, backup, copy, steps, loads):
    db.run("CREATE TABLE k (id int PRIMARY KEY, v int NOT NULL); INSERT INTO k VALUES (1, 2), (2, 1)")
    source = backup()
    db.run(*steps)
    assert ("lost its key" in copy.run(*source, "--log", "text").stderr) == (loads == 1)
    copy.holds(k="TABLE k")
