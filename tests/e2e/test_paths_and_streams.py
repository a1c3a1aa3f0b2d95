"""A URL is no local path, and a standard stream may be closed."""

import subprocess
from pathlib import Path

import pytest

SHOP = Path(__file__).parents[2] / "testdata/shop"
SOURCE = [SHOP / "wal", "--catalog", SHOP / "catalog.json"]


@pytest.mark.parametrize(
    "words",
    [
        ["export", *SOURCE, "--format=parquet", "--out", "s3://lake/shop"],
        ["export", *SOURCE, "--format=parquet", "--out=GS://lake"],
        ["export", *SOURCE, "--format=parquet", "--out", "file:///lake"],
        ["export", *SOURCE, "--format=parquet", "--out", "lake", "--metrics", "s3://lake/metrics"],
        ["snapshot", "--base-backup", "backup", "-o", "abfss://lake/catalog.json"],
        ["rows", SHOP / "wal", "--base-backup", "gs://lake/backup"],
        ["verify", SHOP / "wal", "--cache", "s3://lake/cache"],
        ["load", "s3://lake/shop", "--dry-run"],
        ["--write-manuals", "s3://lake"],
        ["dump", SHOP / "wal", "--save-fullpage", "s3://lake"],
    ],
)
def test_a_url_is_refused_and_creates_nothing(walsift, words, tmp_path):
    outcome = walsift(*words, status=1 if words[0] == "dump" else 2, cwd=tmp_path)
    assert "takes a local path, not a URL" in outcome.stderr
    assert not list(tmp_path.iterdir())


def test_a_folder_may_still_have_such_a_name(walsift, tmp_path):
    walsift("export", *SOURCE, "--format=parquet", "--out", "./s3://lake", cwd=tmp_path)
    assert (tmp_path / "s3:/lake/manifest.json").exists()


def run_with(redirections, command):
    return subprocess.run(["sh", "-c", f'exec "$@" {redirections}', "sh", *command], capture_output=True)


@pytest.mark.parametrize("closed", ["2>&-", ">&-", "<&-", "<&- >&- 2>&-"])
def test_an_export_is_the_same_with_closed_streams(walsift, duckdb, closed, tmp_path):
    def export(name, redirections):
        # The early time brings a warning while the export's files are open.
        options = ["--format=parquet", "--since=2001-01-01", "--out", tmp_path / name]
        assert run_with(redirections, walsift.command("export", *SOURCE, *options)).returncode == 0
        files = [path for path in (tmp_path / name).rglob("*") if path.is_file()]
        assert not [path for path in files if b"warning:" in path.read_bytes()]
        changes = f"read_parquet('{tmp_path / name}/*/*.parquet', union_by_name = true)"
        return duckdb.query(f"SELECT t::text AS change FROM {changes} t ORDER BY 1")

    assert export("closed", closed) == export("open", "") != []


def test_rows_that_go_nowhere_are_a_failure(walsift):
    done = run_with(">&-", walsift.command("rows", *SOURCE))
    assert (done.returncode, b"could not write" in done.stderr) == (1, True)


@pytest.mark.parametrize("redirection", ["2>&-", "2>/dev/full"])
def test_an_error_keeps_its_status_when_it_cannot_be_told(walsift, redirection):
    assert run_with(redirection, walsift.command("rows", "--bogus")).returncode == 2
