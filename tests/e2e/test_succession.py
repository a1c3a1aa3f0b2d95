"""What entries and publications mean once tables are replaced, attached or dropped, and schemas renamed."""

# ruff: noqa: F401, F811 (fixtures are imported)

import pytest

from selections import EVENTS, LIST, USERS, add_users, backup, copy, db, swap

REPLACE = [
    "CREATE TABLE app.fresh AS TABLE app.users",
    "DROP TABLE app.users",
    "ALTER TABLE app.fresh RENAME TO users",
]


def run_steps(db, copy, options, steps, runs):
    for step in steps:
        if runs == "many":
            copy.run(*options)
        db.run(step)
    return copy.run(*options)


@pytest.mark.parametrize("runs", ["one", "many"])
@pytest.mark.parametrize(
    ("change", "wanted"),
    [
        (f"{swap('app.users', 'name', 'ssn')}; {swap('app.users', 'region', 'spare')}", "id, ssn"),
        (
            "ALTER TABLE app.users RENAME name TO nick; ALTER TABLE app.users RENAME region TO area",
            "id, nick",
        ),
        ("ALTER TABLE app.users DROP name; ALTER TABLE app.users RENAME ssn TO name", "id"),
        ("ALTER TABLE app.users DROP name", "id"),
    ],
    ids=["swapped", "renamed", "name passed on", "dropped"],
)
def test_a_successor_gets_the_columns_that_the_entry_had_come_to_mean(db, backup, copy, change, wanted, runs):
    db.run(USERS, "CREATE TABLE t AS SELECT 1 AS id")
    options = [*backup(), "--table", f"app.users {LIST}", "--table", "t"]
    run_steps(db, copy, options, [change, *REPLACE], runs)
    copy.holds(t="TABLE t", app_users=f"SELECT {wanted} FROM app.users WHERE id = 1")


def test_rows_gives_a_successor_the_same_columns(record):
    recording = record(USERS)
    recording.psql(f"{swap('app.users', 'name', 'ssn')}; {';'.join(REPLACE)}; {add_users('app.users', 3)}")
    events = recording.events("--table", f"app.users {LIST}", "--op", "insert")
    assert [event["after"] for event in events] == [{"id": 3, "ssn": "b"}]


def test_a_successor_may_get_its_columns_one_by_one(db, backup, copy):
    db.run(USERS, "DELETE FROM app.users WHERE id = 2")
    steps = [
        "DROP TABLE app.users",
        "CREATE TABLE app.users (id int PRIMARY KEY); INSERT INTO app.users VALUES (1)",
        "ALTER TABLE app.users ADD name text, ADD ssn text; INSERT INTO app.users VALUES (2, 'b', 'SECRET')",
    ]
    run_steps(db, copy, [*backup(), "--table", "app.users (id, name)"], steps, "one")
    copy.holds(app_users="SELECT id, name FROM app.users")


def test_an_entry_that_comes_back_is_read_anew(db, backup, copy):
    db.run(USERS)
    source = backup()
    db.run(swap("app.users", "name", "ssn"))
    copy.run(*source, "--table", f"app.users {LIST}")
    copy.run(*source, "--table", "app.users (id, ssn) WHERE (region = 1)")
    db.run("UPDATE app.users SET name = 'open'", *REPLACE)
    copy.run(*backup(), "--table", f"app.users {LIST}", "--reload", "app.users")
    copy.holds(app_users="SELECT id, name FROM app.users WHERE region = 1")


def test_a_successor_is_loaded_with_its_as_string(db, backup, copy):
    db.run("CREATE SCHEMA app; CREATE TABLE app.users AS SELECT 'infinity'::date AS day")
    options = [*backup(), "--table", "app.users", "--as-string", "app.users.day"]
    assert "did not fit" not in run_steps(db, copy, options, REPLACE, "one").stderr
    copy.holds(app_users="TABLE app.users")


@pytest.mark.parametrize("runs", ["one", "many"])
def test_a_publication_keeps_a_schema_that_is_renamed(walsift, db, backup, copy, runs):
    db.run(
        "CREATE SCHEMA app; CREATE TABLE app.a AS SELECT 1 AS id; CREATE TABLE moved AS SELECT 2 AS id",
        "CREATE TABLE outside AS SELECT 'SECRET' AS v; CREATE PUBLICATION p FOR TABLES IN SCHEMA app",
    )
    options = [*backup(), "--publication", "p", "--catalog", walsift.snapshot(db)]
    steps = [
        "ALTER SCHEMA app RENAME TO last",
        "CREATE TABLE last.b AS SELECT 3 AS id; CREATE MATERIALIZED VIEW last.m AS TABLE outside",
        "ALTER TABLE moved SET SCHEMA last",
    ]
    run_steps(db, copy, options, steps, runs)
    copy.holds(**{f"last_{t}": f"TABLE last.{t}" for t in ("a", "b", "moved")})


def test_a_schema_that_a_newer_snapshot_publishes_comes_with_its_rows(walsift, db, backup, copy):
    db.run(
        "CREATE SCHEMA app; CREATE SCHEMA fresh; CREATE PUBLICATION p FOR TABLES IN SCHEMA app",
        "CREATE TABLE app.a AS SELECT 1 AS id; CREATE TABLE fresh.a AS SELECT 2 AS id",
    )
    options = [*backup(), "--publication", "p", "--catalog"]
    copy.run(*options, walsift.snapshot(db))
    db.run(
        "DROP SCHEMA app CASCADE; ALTER SCHEMA fresh RENAME TO app",
        "ALTER PUBLICATION p ADD TABLES IN SCHEMA app",
    )
    copy.run(*options, walsift.snapshot(db))
    copy.holds(app_a="TABLE app.a")


def test_a_published_table_may_be_dropped_between_runs(walsift, db, backup, copy):
    db.run("CREATE TABLE a AS SELECT 1 AS id; CREATE TABLE b (id int); CREATE PUBLICATION p FOR TABLE a, b")
    options = [*backup(), "--publication", "p", "--catalog"]
    for step in "SELECT", "INSERT INTO b VALUES (7); DROP TABLE b", "INSERT INTO a VALUES (2)":
        db.run(step)
        copy.run(*options, walsift.snapshot(db))
    copy.holds(a="TABLE a")
    assert copy.duckdb.query(f"SELECT id FROM '{copy.folder}/b/*.parquet'") == [{"id": 7}]
    assert copy.manifest()["options"]["tables"] == ['"public"."a"']


def test_the_hint_for_an_entry_that_is_given_up_works(db, backup, copy):
    db.run('CREATE TABLE a AS SELECT 1 AS id; CREATE TABLE "B" AS SELECT 2 AS id')
    copy.run(*(options := [*backup(), "--table", "a"]), "--table", '"B" (id)')
    assert """--reload 'public."B"'.""" in copy.run(*options, status=1).stderr
    copy.run(*options, "--reload", 'public."B"')
    copy.holds(a="TABLE a")


def test_a_reload_that_names_nothing_is_refused(db, backup, copy):
    db.run(USERS, "CREATE TABLE t (id int)")
    copy.run(*(options := [*backup(), "--table", "app.users (id)"]))
    assert "Did you mean app.users?" in copy.run(*options, "--reload", "app.user", status=2).stderr
    assert "names no table" in copy.run(*options, "--reload", "t", status=2).stderr


@pytest.mark.parametrize("made", ["before the backup", "since", "with the attach"])
@pytest.mark.parametrize("shape", ["plain", "partitioned"])
def test_a_table_that_is_attached_comes_with_its_rows(db, backup, copy, made, shape):
    make = "CREATE TABLE fresh (secret text, id int NOT NULL, kind text)"
    if shape == "partitioned":
        make += " PARTITION BY RANGE (id); CREATE TABLE leaf PARTITION OF fresh DEFAULT"
    make += "; INSERT INTO fresh VALUES ('SECRET', 21, 'a'), ('SECRET', 22, 'SECRET');"
    db.run(EVENTS + (make if made == "before the backup" else ""))
    copy.run(*(options := [*backup(), "--table", "events (id, kind) WHERE (kind = 'a')"]))
    if made == "since":
        db.run(make)
    db.run(
        (make if made == "with the attach" else "")
        + "INSERT INTO fresh VALUES ('SECRET', 23, 'a'); ALTER TABLE events ATTACH PARTITION fresh DEFAULT",
        "UPDATE events SET id = 24 WHERE id = 23",
    )
    copy.run(*options)
    copy.holds(events="SELECT id, kind FROM events WHERE kind = 'a'")
