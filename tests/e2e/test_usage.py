"""Each mistake in usage names its cause, and what was probably meant."""

import subprocess

import pytest


@pytest.mark.parametrize(
    ("line", "cause", "hint"),
    [
        ("", "no command was given", "--help"),
        ("exprot a", 'there is no command "exprot"', "Did you mean `walsift export`?"),
        ("snap", 'there is no command "snap"', "Did you mean `walsift snapshot`?"),
        ("/archive", 'there is no command "/archive"', "The commands are dump, "),
        ("--catalog c rows", "a command must come before --catalog", "The commands are"),
        ("rows a --catalgo c", "rows has no option --catalgo", "Did you mean --catalog?"),
        ("rows a --form=json", "rows has no option --form", "Did you mean --format?"),
        ("rows a -table t", "rows has no option -table", "Did you mean --table?"),
        ("rows a -t orders", "rows has no option -t", "Did you mean --table, "),
        ("rows a --since 2026-03-01 09:00", "--since has a space", "--since '2026-03-01 09:00'"),
        ("txns --until=2026-03-01 09:00 +02 a", "--until has a space", "--until '2026-03-01 09:00 +02'"),
        ("txns --since 20 minutes ago a", "--since has a space", "--since '20 minutes ago'"),
        ("txns --since yesterday 15:00 CET a", "--since has a space", "--since 'yesterday 15:00 CET'"),
        ("rows a -Z", "rows has no option -Z", "walsift rows --help"),
        ("top a --min-rows 5", "top has no option --min-rows", "--min-rows belongs to txns."),
        ("rows a --catalog", "--catalog needs a value", "--catalog FILE"),
        ("rows a --catalog --format json", "--catalog needs a value", "--catalog FILE"),
        ("rows a --follow=yes", "--follow takes no value", "--help"),
        ("top a --by type --by table", "--by was given twice", "one value"),
        ("top a --format jsno", '--format takes text or json, not "jsno"', "Did you mean json?"),
        ("txns a --op insert,delte", 'drop or ddl, not "delte"', "Did you mean delete?"),
        ("txns a --min-size big", '--min-size takes a size such as 10MB, not "big"', ""),
        ("txns a --start 2026-03-01", "--start takes an LSN", "--since"),
        ("txns", "no ARCHIVE was given", "folder"),
        ("export a --catalog c --format parquet", "export needs --out DIR", "--out: "),
    ],
)
def test_a_mistake_is_explained(walsift, line, cause, hint):
    outcome = walsift(*line.split(), status=2)
    first, _, rest = outcome.stderr.partition("\n")
    assert cause in first
    assert hint in rest
    assert outcome.stdout == ""


def test_two_swapped_letters_are_likelier_than_a_wrong_one(walsift):
    assert "Did you mean --stats?" in walsift("dump", "--stast", status=1).stderr


def test_a_snapshot_that_cannot_be_written_leaves_no_file(walsift, cluster, tmp_path):
    arguments = ["snapshot", "--dsn", cluster.dsn_for(), "-o"]
    assert "is a folder" in walsift(*arguments, f"{tmp_path}/", status=1).stderr
    with_a_size_limit = ["sh", "-c", 'trap "" XFSZ; ulimit -f 1; exec "$@"', "sh"]
    done = subprocess.run(
        with_a_size_limit + walsift.command(*arguments, tmp_path / "a"), capture_output=True
    )
    assert (done.returncode, b"could not write" in done.stderr) == (1, True)
    assert not list(tmp_path.iterdir())


def test_help_wins_over_mistakes_and_the_version_names_the_majors(walsift):
    assert "--catalog" in walsift("export", "--bogus", "--help").stdout
    assert "PostgreSQL 12 to 19" in walsift("--version").stdout
