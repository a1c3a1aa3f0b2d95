"""--exclude-table and --exclude-column: what they leave out reaches no output and no folder."""

# ruff: noqa: F401, F811 (fixtures are imported)

import json

import pytest

from selections import EVENTS, PAY, backup, copy, db, swap

PEOPLE = """
CREATE SCHEMA staging;
CREATE TABLE people (id int PRIMARY KEY, name text, ssn text, note text);
ALTER TABLE people ALTER ssn SET STORAGE EXTERNAL, ALTER note SET STORAGE EXTERNAL;
INSERT INTO people VALUES (1, 'a', repeat('SECRET', 999), repeat('n', 5000));
CREATE TABLE vault (id int PRIMARY KEY, v text); INSERT INTO vault VALUES (1, 'SECRET');
CREATE TABLE staging.next (id int PRIMARY KEY); INSERT INTO staging.next VALUES (1);
CREATE TABLE leaving (id int PRIMARY KEY); INSERT INTO leaving VALUES (1);
"""
EXCLUDED = [
    *("--exclude-column", "public.people.ssn", "--exclude-column", "*.*.secret"),
    *("--exclude-table", "vault", "--exclude-table", "staging.*"),
]
STEPS = [
    "ALTER TABLE people RENAME TO members; INSERT INTO members VALUES (2, 'b', repeat('SECRET', 999))",
    f"{swap('members', 'name', 'ssn')}; INSERT INTO members VALUES (3, 'SECRET', 'SECRET')",
    """ALTER TABLE members ADD "Secret" text DEFAULT 'SECRET'; UPDATE members SET id = -id""",
    "ALTER TABLE vault RENAME TO safe; INSERT INTO safe VALUES (2, 'SECRET')",
    "CREATE TABLE later (id int, secret text)",
    "ALTER TABLE later RENAME secret TO hidden",
    "INSERT INTO later VALUES (1, 'SECRET'); INSERT INTO events VALUES (3, 'b', 'SECRET')",
    "ALTER TABLE leaving SET SCHEMA staging; INSERT INTO staging.leaving VALUES (2)",
    "ALTER TABLE staging.next SET SCHEMA public; INSERT INTO next VALUES (2)",
    "ALTER TABLE pay RENAME secret TO pin; INSERT INTO card VALUES (3, 30, 'SECRET', 'y')",
]
TABLES = PEOPLE + EVENTS.replace("(2, 'SECRET',", "(2, 'a',") + PAY


def files_with(folder, word):
    return [path for path in folder.rglob("*") if path.is_file() and word in path.read_bytes()]


@pytest.mark.parametrize("runs", ["one", "many"])
def test_an_export_never_gets_what_is_excluded(db, backup, copy, runs):
    db.run(TABLES)
    options = [*backup(), *EXCLUDED]
    for step in STEPS:
        if runs == "many":
            copy.run(*options)
        db.run(step)
    assert "public.safe stays out" in copy.run(*options).stderr
    copy.holds(
        members="SELECT id, note FROM members",
        later="SELECT id FROM later",
        events="SELECT id, kind FROM events",
        attic="SELECT id, kind FROM attic",
        pay="SELECT id, amount FROM ONLY pay",
        card="SELECT id, amount, last4 FROM card",
        next="TABLE next",
    )
    assert files_with(copy.folder, b"SECRET") + files_with(copy.folder, b"SECRET".hex().encode()) == []


def test_a_column_that_is_renamed_into_a_pattern_leaves(db, backup, copy):
    db.run(PEOPLE)
    options = [*backup(), *EXCLUDED]
    assert "nothing matches --exclude-column *.*.secret" in copy.run(*options).stderr
    assert files_with(copy.folder / ".walsift", b"n" * 1000)
    db.run("ALTER TABLE people RENAME note TO secret", "INSERT INTO people VALUES (2, 'b', '', 'SECRET')")
    assert "nothing matches" not in copy.run(*options).stderr
    copy.holds(people="SELECT id, name FROM people", leaving="TABLE leaving")
    assert files_with(copy.folder / ".walsift", b"n" * 1000) == []


def test_a_newer_backup_does_not_bring_what_matched_only_for_a_while(db, backup, copy):
    db.run(PEOPLE)
    copy.run(*backup(), *EXCLUDED)
    db.run("ALTER TABLE leaving ADD secret text DEFAULT 'SECRET'; CREATE TABLE later (id int, secret text)")
    db.run("ALTER TABLE leaving RENAME secret TO hidden; ALTER TABLE later RENAME secret TO hidden")
    db.run("INSERT INTO later VALUES (1, 'SECRET')")
    options = [*backup(), *EXCLUDED, "--reload", "leaving", "--reload", "later"]
    for key in 2, 3:
        db.run(f"INSERT INTO leaving VALUES ({key}, 'SECRET'); INSERT INTO later VALUES ({key}, 'SECRET')")
        copy.run(*options)
    copy.holds(
        people="SELECT id, name, note FROM people",
        leaving="SELECT id FROM leaving",
        later="SELECT id FROM later",
    )


def test_other_exclusions_load_just_the_tables_that_they_touch(walsift, db, backup, copy, duckdb):
    db.run("CREATE TABLE a (id int PRIMARY KEY); CREATE TABLE b (LIKE a); CREATE TABLE c (LIKE a)")
    db.run("INSERT INTO a VALUES (1), (2); INSERT INTO b VALUES (1); INSERT INTO c VALUES (1)")
    source = backup()
    db.run("ALTER TABLE a ADD v text DEFAULT 'old'")
    copy.run(*source, "--exclude-column", "a.v")
    db.run("ALTER TABLE a RENAME v TO w")
    copy.run(*source, "--exclude-column", "a.v")

    def loads(*options):
        before = len(copy.manifest()["entries"])
        copy.run(*source, *options)
        return {e["table"] for e in copy.manifest()["entries"][before:] if e["kind"] in ("create", "drop")}

    assert loads("--exclude-column", "a.w", "--exclude-table", "none") == set()
    refused = copy.run("--catalog", walsift.snapshot(db), "--exclude-table", "b", status=1)
    assert "With --base-backup" in refused.stderr
    assert loads("--exclude-column", "a.w", "--exclude-table", "b") == {"b"}
    copy.holds(a="SELECT id FROM a", c="TABLE c")
    db.run("INSERT INTO b VALUES (2)")
    assert loads() == {"a", "b"}
    db.run("UPDATE a SET id = 3 WHERE id = 1")
    copy.run(*source)
    copy.holds(a="TABLE a", b="TABLE b", c="TABLE c")
    assert loads("--exclude-column", "a.id") == {"a"}
    db.run("DELETE FROM a WHERE id = 2")
    copy.run(*source, "--exclude-column", "a.id")
    copy.assert_equals(duckdb, db, a="SELECT w FROM a")


def test_rows_scripts_and_extracts_leave_it_out(walsift, db, backup):
    db.run(TABLES, "ALTER TABLE people ALTER ssn SET DEFAULT 'SECRET', ADD CHECK (ssn <> 'no SECRET')")
    source = [db.archive, *backup()[:2]]
    start = db.lsn()
    db.run("UPDATE people SET name = 'b', ssn = 'SECRET'; INSERT INTO vault VALUES (2, 'SECRET')")
    db.flush()
    for command, form in ("rows", "text"), ("rows", "json"), ("rows", "sql"), ("extract", "sql"):
        output = walsift(command, *source, *EXCLUDED, "--format", form).stdout
        assert "people" in output and "SECRET" not in output, form
    (event,) = map(json.loads, walsift("rows", *source, *EXCLUDED, "--format", "json").stdout.splitlines())
    assert list(event["before"]) == list(event["after"]) == ["id", "name", "note"]

    def transactions(*options):
        listed = walsift("txns", *source, "--start", start, "--format=json", *options).json_lines()
        return [each["xid"] for each in listed]

    assert transactions("--exclude-table", "vault") == [event["xid"]]
    assert transactions("--exclude-table", "vault", "--exclude-table", "peo*") == []

    for options, message in [
        (["--exclude-column", "people.ssn", "--format", "undo"], "whole rows"),
        (["--exclude-column", "people.id", "--format", "sql"], "by that key"),
        (["--exclude-column", "people.ssn", "--table", "people WHERE (ssn = '')"], "which is excluded"),
        (["--exclude-column", "ssn"], "SCHEMA.TABLE.COLUMN"),
        (["--exclude-column", "people.ssn,people.note"], "once for each"),
        (["--exclude-table", "people (ssn)"], "--exclude-column"),
    ]:
        refused = walsift("rows", *source, *options, status=2)
        assert message in refused.stderr and not refused.stdout
    partial = walsift("extract", *source, "--exclude-column", "early.secret", status=2)
    assert "comes as a part of public.events" in partial.stderr
    for command in "rows", "extract":
        slips = walsift(command, *source, "--exclude-column", "peeple.ssn", "--exclude-table", "valt").stderr
        assert "--exclude-column peeple.ssn. Did you mean public.people.ssn?" in slips
        assert "--exclude-table valt. Did you mean public.vault?" in slips
