"""`money` follows the source's lc_monetary, and is declared unknown where that cannot be learnt."""

import re
import shutil
import subprocess
import tempfile
from pathlib import Path

import pytest

from exports import Export
from harness import cluster as clusters

AMOUNTS = {"ja_JP": "-1500", "de_DE": "-1500.00", "ar_KW": "-1500.000", "en_US": "-$1,500.00"}
YEN = "ja_JP.UTF-8"
LOCALES = Path("/usr/share/i18n/locales")
MONETARY = r"(?ms)^LC_MONETARY$.*^END LC_MONETARY$"


@pytest.fixture(scope="module", autouse=True)
def locales(require):
    """In a folder that the servers search. All but LC_MONETARY is C's, which is quick to compile."""
    require(LOCALES.exists(), "the package locales")
    with tempfile.TemporaryDirectory(prefix="walsift-") as folder, pytest.MonkeyPatch.context() as patch:
        Path(folder).chmod(0o755)
        for name in AMOUNTS:
            source = Path(folder, "source")
            monetary = re.search(MONETARY, (LOCALES / name).read_text())[0]
            source.write_text(re.sub(MONETARY, monetary, (LOCALES / "C").read_text()))
            subprocess.run(["localedef", "-i", source, "-f", "UTF-8", f"{folder}/{name}.UTF-8"], check=True)
        patch.setitem(clusters._ENVIRONMENT, "LOCPATH", folder)
        yield


def price(walsift, cluster, *source):
    """None if it is declared unknown."""
    outcome = walsift("rows", cluster.archive, *source, "--op=insert", "--format=json", status=None)
    [event] = outcome.json_lines()
    assert outcome.status == (3 if "unknown" in event else 0)
    assert ("--lc-monetary" in outcome.stderr) == ("unknown" in event)
    return event["after"].get("price")


@pytest.fixture(scope="module")
def shops(new_module_cluster):
    """The server has yen. A database with a locale's name has that locale."""
    cluster = new_module_cluster(lc_monetary=YEN)
    cluster.run("CREATE ROLE guest LOGIN")
    for name in [*AMOUNTS, "mixed"]:
        cluster.run(f'CREATE DATABASE "{name}"')
        if name not in ("ja_JP", "mixed"):
            cluster.run(f"ALTER DATABASE \"{name}\" SET lc_monetary = '{name}.UTF-8'")
        cluster.psql("CREATE TABLE t (price money)", name)
    cluster.run("""ALTER ROLE guest IN DATABASE mixed SET lc_monetary = 'C';
                   ALTER ROLE guest IN DATABASE "de_DE" SET lc_monetary = 'C'""")
    cluster.backup = cluster.base_backup()
    cluster.tar = cluster.base_backup("--format=tar", name="tar")
    for name in [*AMOUNTS, "mixed"]:
        cluster.psql("INSERT INTO t VALUES (-1500)", name)
    cluster.flush()
    return cluster


@pytest.mark.parametrize(("name", "amount"), [*AMOUNTS.items(), ("mixed", None)])
def test_every_source_gives_the_databases_amount(walsift, shops, name, amount):
    assert price(walsift, shops, "--catalog", walsift.snapshot(shops, dbname=name)) == amount
    assert price(walsift, shops, "--dsn", shops.dsn_for(name, "guest")) == amount
    assert price(walsift, shops, "--base-backup", shops.backup, "--dbname", name) == amount


def test_the_readers_own_setting_is_not_taken_for_the_sources(walsift, shops):
    own = " options='-c lc_monetary=C'"
    assert price(walsift, shops, "--dsn", shops.dsn_for("ar_KW") + own) == AMOUNTS["ar_KW"]
    assert price(walsift, shops, "--dsn", shops.dsn_for("ja_JP") + own) is None


def test_a_backup_in_tar_files(walsift, shops):
    assert price(walsift, shops, "--base-backup", shops.tar, "--dbname=ja_JP") == "-1500"


@pytest.fixture(scope="module")
def copy_of_backup(shops):
    return shutil.copytree(shops.backup, shops.home / "copy")


@pytest.mark.parametrize(
    ("files", "amount"),
    [
        ({"postgresql.conf": "#lc_monetary = 'ja_JP'"}, "-$15.00"),
        ({"postgresql.conf": "\ufeffLC_Monetary de_DE@euro # lc_monetary = C\r\n"}, "-15.00"),
        ({"postgresql.conf": "lc_monetary=C", "postgresql.auto.conf": "lc_monetary = 'ko_KR.utf8'"}, "-1500"),
        (
            {
                "postgresql.conf": "lc_monetary=C\ninclude 'a/b'",
                "a/b": "include c",
                "a/c": "lc_monetary=ar_KW",
            },
            "-1.500",
        ),
        (
            {
                "postgresql.conf": "include_dir='d/'",
                "d/1.conf": "lc_monetary=C",
                "d/2.conf": "lc_monetary=ja_JP",
                "d/3.old": "lc_monetary=C",
            },
            "-1500",
        ),
        ({"postgresql.conf": "lc_monetary=ja_JP\ninclude_if_exists 'none'"}, "-1500"),
        ({"postgresql.conf": "include '/etc/more.conf'\nlc_monetary=ja_JP"}, "-1500"),
        (
            {"postgresql.conf": "lc_monetary=C", "postmaster.opts": 'postgres "-c" "lc_monetary=ja_JP"'},
            "-1500",
        ),
        ({"postgresql.conf": "lc_monetary=C\ninclude_if_exists '/etc/more.conf'"}, None),
        ({"postgresql.conf": "include 'postgresql.conf'"}, None),
        ({"postgresql.conf": "lc_monetary=''"}, None),
        ({"postgresql.conf": "lc_monetary='Japanese_Japan.932'"}, None),
        ({}, None),
    ],
)
def test_a_backups_configuration_is_read_as_the_server_would(walsift, shops, copy_of_backup, files, amount):
    for name in ("postgresql.conf", "postgresql.auto.conf", "postmaster.opts"):
        (copy_of_backup / name).unlink(missing_ok=True)
    for name, text in files.items():
        (copy_of_backup / name).parent.mkdir(exist_ok=True)
        (copy_of_backup / name).write_text(text)
    source = ["--base-backup", copy_of_backup, "--dbname=ja_JP"]
    assert price(walsift, shops, *source) == amount
    if amount is None:
        assert price(walsift, shops, *source, "--lc-monetary", YEN) == "-1500"


def forget_money(path):
    """Makes a snapshot, or an export's state, what it was before walsift knew of lc_monetary."""
    text = path.read_text()
    path.write_text(text.replace(',"money":{"digits":0,"dollars":false}', ""))
    assert path.read_text() != text


def test_an_older_snapshot_needs_another_source(walsift, shops):
    catalog = walsift.snapshot(shops, "older.json", "ja_JP")
    forget_money(catalog)
    assert price(walsift, shops, "--catalog", catalog) is None
    assert price(walsift, shops, "--catalog", catalog, "--base-backup", shops.backup) == "-1500"


@pytest.fixture
def yen(new_cluster, walsift):
    cluster = new_cluster(lc_monetary=YEN)
    cluster.psql("""CREATE TYPE offer AS (price money); CREATE DOMAIN cost AS money;
        CREATE TABLE t (id int PRIMARY KEY, price cost, prices money[], offer offer);
        INSERT INTO t VALUES (1, 1500::money, '{7}', '(8)'),
                             (2, '-92233720368547758'::money * 100, NULL, NULL);
        ALTER TABLE t ADD fee money DEFAULT 120, ADD fees money[] DEFAULT '{1300}'""")
    cluster.backup = cluster.base_backup()
    cluster.begin = cluster.checkpoint()
    cluster.catalog = walsift.snapshot(cluster)
    return cluster


def test_text_json_filters_and_scripts(walsift, yen):
    rows = yen.run("TABLE t ORDER BY id")
    yen.run("DELETE FROM t")
    yen.flush()
    source = [yen.archive, "--catalog", yen.catalog, "--start", yen.begin]
    first, second = (event["before"] for event in walsift.rows(*source))
    assert first == {
        "id": 1,
        "price": "1500",
        "prices": "{7}",
        "offer": "(8)",
        "fee": "120",
        "fees": "{1300}",
    }
    assert second["price"] == "-9223372036854775800"
    assert "price='1500'" in walsift("rows", *source).stdout

    def filtered(condition):
        return [event["before"]["id"] for event in walsift.rows(*source, "--table", f"t WHERE ({condition})")]

    assert filtered("price = '1500' AND fee < '121'::money") == [1]
    assert filtered("price < '1500'") == [2]
    walsift("rows", *source, "--table", "t WHERE (price = '15.5')", status=2)

    yen.psql(walsift("rows", *source, "--format=undo", "--table", "t WHERE (price <= '1500')").stdout)
    assert yen.run("TABLE t ORDER BY id") == rows


@pytest.mark.majors(18)
def test_a_publications_filter(walsift, yen):
    yen.run("CREATE PUBLICATION dear FOR TABLE t WHERE (fee > '1500') WITH (publish = '')")
    yen.run("INSERT INTO t (id, fee) VALUES (3, 1500), (4, 1501)")
    yen.flush()
    events = walsift.rows(yen.archive, "--dsn", yen.dsn, "--publication=dear", "--start", yen.begin)
    assert [event["after"]["id"] for event in events] == [4]


def test_a_default_that_is_only_text_is_not_given_in_dollars(walsift, yen):
    yen.run("ALTER TABLE t ADD best offer DEFAULT '(900)'")
    start = yen.checkpoint()
    catalog = walsift.snapshot(yen)
    yen.run("DELETE FROM t WHERE id = 1")
    yen.flush()
    [event] = walsift.rows(yen.archive, "--catalog", catalog, "--start", start, status=3)
    assert event["unknown"] == ["best"]
    [event] = walsift.rows(yen.archive, "--base-backup", yen.backup, "--start", start)
    assert event["before"]["best"] == "(900)"


def test_native_files(walsift, yen, clickhouse, tmp_path):
    yen.flush()
    export = ["--base-backup", yen.backup, "--initial-load", "--out", tmp_path]
    walsift("replay", yen.archive, *export, "--url", clickhouse.url, "--target-database=money")
    assert clickhouse.query("SELECT price, prices, fee FROM money.t WHERE id = 1") == [["1500", ["7"], "120"]]


def test_an_older_export_learns_it_from_the_source_of_the_next_run(walsift, yen, duckdb, tmp_path):
    yen.flush()
    export = Export(walsift, tmp_path, "parquet", yen.archive)
    export.run("--base-backup", yen.backup, "--initial-load")
    for path in [yen.catalog, *tmp_path.glob(".walsift/state-*")]:
        forget_money(path)
    yen.run("INSERT INTO t (id, price) VALUES (3, 250::money)")
    yen.flush()
    assert "--lc-monetary" in export.run("--catalog", yen.catalog, status=1).stderr
    assert "--reload" in export.run("--dsn", yen.dsn).stderr
    yen.run("INSERT INTO t (id, price) VALUES (4, 3::money)")
    yen.flush()
    export.run("--catalog", yen.catalog)
    assert [row for row in export.changes(duckdb, "t", "id, price") if row[0] != 2] == [
        (1, "1500"),
        (3, "250"),
        (4, "3"),
    ]
