"""--dsn takes the place of --catalog, and its password shows nowhere."""

import subprocess

import pytest

PASSWORD = "hunter2"


@pytest.fixture(scope="module")
def shop(new_module_cluster, walsift):
    cluster = new_module_cluster()
    cluster.run("CREATE DATABASE shop", f"CREATE ROLE reader LOGIN PASSWORD '{PASSWORD}'")
    rules = cluster.data / "pg_hba.conf"
    rules.write_text("local all reader password\n" + rules.read_text())
    cluster.restart()
    cluster.psql(
        """CREATE TABLE t (id int PRIMARY KEY); CREATE TABLE other (id int); CREATE PUBLICATION p FOR TABLE t;
           INSERT INTO t SELECT generate_series(1, 20); INSERT INTO other VALUES (1); DELETE FROM t""",
        "shop",
    )
    cluster.login = f"{cluster.dsn_for('shop', 'reader')} password={PASSWORD}"
    cluster.catalog = walsift.snapshot(cluster, dbname="shop")
    cluster.flush()
    return cluster


@pytest.mark.parametrize(
    "command",
    ["rows", "rows --publication p", "txns --op insert --table other", "top --limit 500", "dump --table t"],
)
def test_the_answer_is_that_of_a_snapshot(walsift, shop, command):
    expected = walsift(*command.split(), shop.archive, "--catalog", shop.catalog).stdout
    assert "public." in expected
    assert walsift(*command.split(), shop.archive, "--dsn", shop.login).stdout == expected


def test_dbname_chooses_the_database(walsift, shop):
    events = walsift.rows(shop.archive, "--dsn", shop.dsn, "--dbname=shop", "--table=other", "--op=insert")
    assert [event["after"] for event in events] == [{"id": 1}]


def test_an_export_stores_no_password_and_goes_on_without_the_server(walsift, shop, tmp_path):
    export = ["export", shop.archive, "--format=parquet", "--out", tmp_path / "out"]
    outcome = walsift(*export, "--dsn", shop.login, "--metrics", tmp_path / "metrics")
    stored = [path.read_bytes() for path in tmp_path.rglob("*") if path.is_file()]
    assert "41 rows" in outcome.stderr
    assert PASSWORD.encode() not in b"".join(stored) + outcome.stderr.encode()
    walsift(*export, "--dsn", f"host={tmp_path}")


def test_the_undo_command_lacks_only_the_password(walsift, shop):
    uri = f"postgresql://reader:{PASSWORD}@/shop?host={shop.home}&application_name=it%27s%20me"
    for dsn in (shop.login, uri):
        text = walsift("txns", shop.archive, "--dsn", dsn, "--op=delete").stdout
        [found] = walsift("txns", shop.archive, "--dsn", dsn, "--op=delete", "--format=json").json_lines()
        assert found["undo"] in text and "PGPASSWORD" in text
        assert PASSWORD not in text
        variables = {"PATH": str(walsift.path.parent), "PGPASSWORD": PASSWORD}
        subprocess.run(["/bin/bash", "-c", found["undo"]], env=variables, check=True, capture_output=True)


@pytest.mark.parametrize(
    ("words", "status"),
    [
        (["--dsn", "host={home} user=reader password=x{password}"], 1),
        (["--dsn", "host={home} password=my {password}"], 2),
        (["--dsn", "host={home} password='{password}"], 2),
        (["--dsn", "host={home}", "password={password}"], 2),
        (["--dsn", "postgresql://reader:%{password}@/shop?host={home}"], 2),
        (["--dsn", "postgresql://reader:a@{password}@/shop?host={home}"], 2),
        (["--dsn", "postgresql://reader:{password}/a@/shop?host={home}"], 2),
        (["--dsn", "postgresql+psycopg://reader:{password}@/shop"], 2),
        (["--catalog", "postgresql://reader:{password}@/shop"], 2),
        (["--dsn", "host={home} password={password}", "--catalog", "file"], 2),
    ],
)
def test_no_error_shows_the_password(walsift, shop, words, status):
    words = [word.format(home=shop.home, password=PASSWORD) for word in words]
    outcome = walsift("rows", shop.archive, *words, status=status, env={"PGHOST": str(shop.home)})
    assert PASSWORD not in outcome.stderr
