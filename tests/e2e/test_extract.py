"""`extract`: its moments, its formats, its script, and the commands that lead to it."""

import re
import shlex
import subprocess

import pytest

from harness.cluster import lsn_text, lsn_value, unpadded
from harness.recording import NOISE

SHOP = r"""
CREATE TYPE mood AS ENUM ('calm', 'cross');
CREATE TABLE orders (id bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY, customer int, total numeric(10, 2),
                     twice numeric GENERATED ALWAYS AS (total * 2) STORED);
CREATE TABLE customers (id serial PRIMARY KEY, email text NOT NULL, mood mood DEFAULT 'calm', notes text);
ALTER TABLE orders ADD FOREIGN KEY (customer) REFERENCES customers;
INSERT INTO customers (email, notes)
  SELECT n || '@example.org', noise(n * 200, n) FROM generate_series(1, 30) n;
INSERT INTO orders (customer, total) SELECT n % 30 + 1, n FROM generate_series(1, 200) n;
"""


class Site:
    """A server with a backup, from which each test takes a database of its own."""

    def __init__(self, walsift, cluster):
        self.walsift, self.cluster, self.count = walsift, cluster, 0

    def database(self, setup="", options=""):
        self.count += 1
        name = f"db{self.count}"
        self.cluster.run(f"CREATE DATABASE {name} {options}")
        self.cluster.psql(setup, name)
        return name

    def start(self, setup=SHOP, options=""):
        if self.count:
            self.session.close()
            for (name,) in self.cluster.run("SELECT datname FROM pg_database WHERE datname ~ '^db'"):
                self.cluster.run(f"DROP DATABASE {name}")
            subprocess.run(["rm", "-rf", self.backup], check=True)
        self.name = self.database(f"{NOISE};{setup}", options)
        self.session = self.cluster.session(self.name)
        self.backup = self.cluster.base_backup()
        return self

    def commit(self, statements):
        return self.session.value(f"{statements}; SELECT txid_current()")

    def now(self):
        return self.session.value("SELECT clock_timestamp()")

    def rows(self, table, database=None):
        with self.cluster.session(database or self.name) as session:
            return session.run(f"SELECT t::text FROM {table} t ORDER BY 1")

    def run(self, command, *options, status=0):
        self.cluster.flush()
        return self.walsift(
            command, self.cluster.archive, "--base-backup", self.backup, *options, status=status
        )

    def extract(self, *options, status=0):
        return self.run("extract", "--dbname", self.name, *options, status=status)

    def emails(self, *options):
        done = self.extract("--table=customers (email) WHERE (id = 1)", "--format=json", *options)
        return [row["email"] for row in done.json_lines()]

    def advised_script(self, xid):
        [transaction] = self.run("txns", "--xid", xid, "--format=json").json_lines()
        assert transaction["extract"] in self.run("txns", "--xid", xid).stdout
        return self.walsift(*shlex.split(transaction["extract"])[1:]).stdout


@pytest.fixture(scope="module")
def site(walsift, module_cluster):
    return Site(walsift, module_cluster)


# Moments


@pytest.mark.few_majors
def test_each_way_to_name_a_moment(site):
    site.start()
    open_one = site.cluster.session(site.name)
    site.commit("UPDATE customers SET email = 'first' WHERE id = 1")
    open_one.run("BEGIN", "SAVEPOINT s", "UPDATE customers SET email = 'second' WHERE id = 1")
    subxid = open_one.value("SELECT xmin FROM customers WHERE id = 1")
    time, lsn, xid = site.now(), site.cluster.lsn(), open_one.value("SELECT txid_current()")
    open_one.run("COMMIT")
    open_one.close()
    for moment in (f"--at={time}", f"--at={lsn}", f"--before={xid}", f"--before={subxid}"):
        assert site.emails(moment) == ["first"], moment
    assert site.emails() == ["second"]
    assert f"as of {unpadded(lsn)} on timeline 1, after the commit of 20" in site.extract("--at", lsn).stderr


def test_a_moment_out_of_reach_names_those_within(site):
    site.start()
    site.commit("UPDATE customers SET email = 'last' WHERE id = 1")
    for moment in ("2001-01-01", "2099-01-01", "0/100000", "9/0"):
        done = site.extract("--at", moment, status=1)
        assert done.stdout == ""
        reach = re.search(r"reached is (\S+?)[ ,].*the latest is (\S+) \((.*?)\)", done.stderr)
        assert reach, done.stderr
    earliest, latest, latest_time = reach.groups()
    assert site.emails("--at", earliest) == ["1@example.org"]
    assert site.emails("--at", latest) == ["last"]
    site.extract("--at", latest_time)
    site.extract("--at", lsn_text(lsn_value(earliest) - 1), status=1)


def test_a_time_before_the_archive_is_not_taken_for_its_first_commit(site, tmp_path):
    site.start()
    site.commit("UPDATE customers SET email = 'last'")
    site.cluster.flush()
    first = re.search(r"\(file (\w+)\)", (site.backup / "backup_label").read_text())[1]
    for segment in site.cluster.segments():
        if segment.name >= first:
            (tmp_path / segment.name).symlink_to(segment)
    done = site.walsift("extract", tmp_path, "--base-backup", site.backup, "--at=2001-01-01", status=1)
    assert "needs an earlier backup" in done.stderr


def test_transactions_that_are_no_moment(site):
    site.start()
    site.session.run("BEGIN")
    aborted = site.commit("DELETE FROM orders")
    site.session.run("ROLLBACK")
    assert "was rolled back" in site.extract("--before", aborted, status=1).stderr
    assert "holds no commit" in site.extract("--before", int(aborted) + 1000, status=1).stderr


@pytest.mark.majors(17)
def test_a_commit_is_found_between_a_checkpoint_and_its_redo_point(walsift, new_cluster):
    site = Site(walsift, new_cluster()).start()
    site.commit("CREATE TABLE dirty AS SELECT generate_series(1, 20000)")
    with site.cluster.session() as spreading:
        spreading.send("SELECT pg_backup_start('slow', false)")
        while not site.session.run(
            "SELECT pid FROM pg_stat_activity WHERE wait_event = 'CheckpointWriteDelay'"
        ):
            site.session.run("SELECT pg_sleep(0.05)")
        xid = site.commit("UPDATE customers SET email = 'late' WHERE id = 1")
        site.cluster.flush()
        site.cluster.checkpoint()
        spreading.finish()
    assert site.emails("--before", xid) == ["1@example.org"]


def test_either_side_of_a_fork(walsift, new_cluster):
    site = Site(walsift, new_cluster()).start()
    standby = site.cluster.standby()
    standby.catch_up(site.cluster)
    standby.promote()
    site.commit("UPDATE customers SET email = 'abandoned' WHERE id = 1")
    standby.psql("UPDATE customers SET email = 'promoted' WHERE id = 1", site.name)
    standby.flush()
    assert (site.emails(), site.emails("--timeline=1")) == (["promoted"], ["abandoned"])


def test_a_table_that_is_missing_at_the_moment_fails_the_run(site):
    site.start()
    site.commit("DROP TABLE orders")
    done = site.extract("--table=customers", "--table=orders", status=2)
    assert (done.stdout, "it was dropped or renamed since" in done.stderr) == ("", True)
    assert "Did you mean" in site.extract("--table=customer", status=2).stderr


# The way back


@pytest.mark.few_majors
@pytest.mark.parametrize("accident", ["DROP TABLE orders, customers", "TRUNCATE customers CASCADE"])
def test_the_command_from_txns_puts_the_tables_back(site, accident):
    site.start(
        f"""{SHOP}
        CREATE FUNCTION spoil() RETURNS trigger LANGUAGE plpgsql
          AS 'BEGIN new.email = ''spoilt''; RETURN new; END';
        CREATE TRIGGER spoil BEFORE INSERT ON customers FOR EACH ROW EXECUTE FUNCTION spoil();"""
    )
    site.session.run("UPDATE customers SET notes = notes || '!' WHERE id % 3 = 0", "VACUUM")
    truth = site.rows("customers"), site.rows("orders")
    xid = site.commit(accident)
    site.cluster.psql(site.advised_script(xid), site.name)
    assert (site.rows("customers"), site.rows("orders")) == truth
    new_row = site.session.run("INSERT INTO customers (email) VALUES ('new') RETURNING email")
    assert new_row == [("spoilt" if "TRUNCATE" in accident else "new",)]
    refusal = site.run("rows", "--dbname", site.name, "--format=undo", "--xid", xid, status=1).stderr
    assert re.search(f"walsift extract .* --before {xid} --table public", refusal)


@pytest.mark.few_majors
def test_rows_that_return_to_partitions_move_their_parents_sequence(site):
    site.start(
        """CREATE TABLE t (id int GENERATED ALWAYS AS IDENTITY PRIMARY KEY) PARTITION BY HASH (id);
           CREATE TABLE t1 PARTITION OF t FOR VALUES WITH (MODULUS 1, REMAINDER 0);
           INSERT INTO t DEFAULT VALUES"""
    )
    site.cluster.psql(site.advised_script(site.commit("TRUNCATE t RESTART IDENTITY")), site.name)
    assert site.session.value("INSERT INTO t DEFAULT VALUES RETURNING id > 1") == "t"


def test_ties_that_the_script_does_not_restore_are_named(site):
    site.start(
        f"""{SHOP} CREATE TABLE t (a int) PARTITION BY LIST (a); CREATE TABLE t1 PARTITION OF t DEFAULT;
            SELECT lo_create(0), lo_create(0)"""
    )
    xid = site.commit("DROP TABLE customers, t1 CASCADE")
    done = site.extract("--table=customers", "--table=t1", "--before", xid)
    for words in ("orders_customer_fkey of public.orders", "from its parent public.t,", "2 large objects"):
        assert words in done.stderr
    site.cluster.psql(done.stdout + "\n".join(re.findall("^--   (.*)", done.stdout, re.MULTILINE)), site.name)
    assert site.rows("(SELECT conname FROM pg_constraint WHERE contype = 'f')") == [
        ("(orders_customer_fkey)",)
    ]


@pytest.mark.few_majors
def test_a_type_that_has_changed_alters_no_value(site):
    site.start(
        """CREATE DOMAIN price AS numeric(5, 2); CREATE TYPE span AS RANGE (subtype = timestamp);
           CREATE TYPE mood AS ENUM ('calm'); CREATE TYPE pair AS (a text, b text, c mood[], d int[]);
           CREATE TABLE t (x price, y pair, z span);
           INSERT INTO t VALUES (1.25, ('a', 'b', '{calm}', '{1}'), '[2020-01-01 10:00,)')"""
    )
    script, truth = site.extract("--into=rescue").stdout, site.rows("t")
    refill = site.extract("--data-only").stdout
    for change in (
        "ALTER TABLE t ALTER x TYPE numeric(5, 1)",
        "ALTER TYPE pair DROP ATTRIBUTE d, ADD ATTRIBUTE e int[]",
    ):
        with pytest.raises(RuntimeError, match="has changed, and could alter the values"):
            site.cluster.psql(f"BEGIN; {change};\n{refill}", site.name)
    with pytest.raises(RuntimeError, match="has lost labels"):
        site.cluster.psql(f"BEGIN; ALTER TYPE mood RENAME VALUE 'calm' TO 'still';\n{script}", site.name)
    for change in (
        "DROP DOMAIN price CASCADE; CREATE DOMAIN price AS numeric(5, 0)",
        "DROP TYPE span CASCADE; CREATE TYPE span AS RANGE (subtype = date)",
        "DROP TYPE pair CASCADE; CREATE TYPE pair AS (b text, a text, c mood[], d int[])",
        "ALTER TYPE pair DROP ATTRIBUTE d, ADD ATTRIBUTE e int[]",
    ):
        with pytest.raises(RuntimeError, match="has changed, and could alter the values"):
            site.cluster.psql(f"BEGIN; {change};\n{script}", site.name)
    site.session.run("ALTER TYPE pair RENAME ATTRIBUTE a TO z", "ALTER TYPE mood RENAME TO temper")
    site.cluster.psql(script, site.name)
    site.cluster.psql(f"TRUNCATE t; ALTER TABLE t ALTER z TYPE text;\n{refill}", site.name)
    site.cluster.psql(script + "DROP SCHEMA rescue CASCADE;\n" + script, other := site.database())
    assert site.rows("t") == site.rows("rescue.t") == site.rows("rescue.t", other) == truth


def test_the_command_for_lost_values_puts_the_table_beside_the_live_one(site):
    site.start()
    for accident in ("DROP notes", "ALTER email TYPE text USING ''", "ALTER email TYPE int USING 0"):
        truth = site.rows("customers")
        site.cluster.psql(site.advised_script(site.commit(f"ALTER TABLE customers {accident}")), site.name)
        assert site.rows("rescue.customers") == truth
        site.session.run("DROP SCHEMA rescue CASCADE")
    site.session.run("ALTER TABLE customers ADD a int DEFAULT 1")
    for harmless in (
        "CLUSTER customers USING customers_pkey",
        "ALTER TABLE orders ADD b float8 DEFAULT random()",
    ):
        assert "walsift extract" not in site.run("txns", "--xid", site.commit(harmless)).stdout


def test_the_commands_for_a_schema_for_a_parent_alone_and_for_a_database(site):
    site.start(
        """CREATE SCHEMA "Old $x"; CREATE TABLE "Old $x".t (a int) PARTITION BY LIST (a);
           CREATE TABLE "Old $x".t1 PARTITION OF "Old $x".t DEFAULT; INSERT INTO "Old $x".t VALUES (1);
           CREATE SEQUENCE "Old $x".invoices START 7; CREATE TABLE parent AS SELECT 1 a;
           CREATE TABLE child () INHERITS (parent); INSERT INTO child VALUES (2);"""
    )
    truth = site.rows('"Old $x".t'), site.rows("parent")
    for accident in ('DROP SCHEMA "Old $x" CASCADE', "TRUNCATE ONLY parent"):
        site.cluster.psql(site.advised_script(site.commit(accident)), site.name)
        assert (site.rows('"Old $x".t'), site.rows("parent")) == truth
    assert site.session.value("""SELECT nextval('"Old $x".invoices')""") == "7"
    site.session.close()
    start = site.cluster.lsn()
    site.cluster.run(f"DROP DATABASE {site.name}")
    [drop] = site.run("txns", "--op=drop", "--start", start, "--format=json").json_lines()
    site.cluster.psql(site.advised_script(drop["xid"]), rescue := site.database())
    assert (site.rows('"Old $x".t', rescue), site.rows("parent", rescue)) == truth
    assert "choose an earlier moment" in site.extract(status=2).stderr


# The script


def test_no_name_or_value_becomes_a_command(site):
    table = '"t\n\\! false\n\\.\n:v\';--$$"'
    site.start(
        rf"""CREATE TABLE {table} ("a
\q" text, "b"")" bytea); CREATE TABLE bare (); INSERT INTO bare DEFAULT VALUES;
            INSERT INTO {table} VALUES ('\.', '\x00'), (E'\n\\.\nDROP TABLE bare;\r\n', NULL),
                                       ('\N', ''), (E'\t\x1b', '\x5c2e');"""
    )
    script = site.extract().stdout
    assert "\x1b" not in script
    site.cluster.psql("\\encoding SJIS\n" + script, rescue := site.database())
    site.cluster.psql(site.extract("--data-only").stdout, rescue)
    for name in (table, "bare"):
        assert site.rows(name, rescue) == sorted(site.rows(name) * 2)


def test_bytes_with_no_form_in_utf8_need_their_own_encoding(site):
    windows = "ENCODING 'WIN1252' TEMPLATE template0"
    site.start(r"CREATE TABLE t AS SELECT unnest(ARRAY['é', E'\xc3\x81']) a", windows)
    script = site.extract().stdout
    site.cluster.psql(script, rescue := site.database(options=windows))
    stored = "(SELECT convert_to(a, 'WIN1252') FROM t)"
    assert site.rows(stored, rescue) == site.rows(stored)
    with pytest.raises(RuntimeError, match="needs a database in the encoding WIN1252"):
        site.cluster.psql(script, site.database())


def test_a_name_with_no_form_in_utf8_is_declared(site):
    site.start(
        r"""CREATE TABLE plain (); DO $$ BEGIN EXECUTE E'CREATE TABLE odd ("caf\xe9" int)'; END $$""",
        "ENCODING 'SQL_ASCII' TEMPLATE template0",
    )
    assert "does not define" in site.extract(status=3).stderr
    site.extract("--table=plain")


def test_rows_with_no_column_to_copy_invent_no_value(site):
    site.start("CREATE TABLE t (); INSERT INTO t DEFAULT VALUES")
    script = site.extract("--data-only").stdout
    site.cluster.psql(script, rescue := site.database("CREATE TABLE t (later text)"))
    assert site.rows("t", rescue) == [("()",)]


def test_a_script_that_is_cut_short_commits_nothing(site):
    script = site.start().extract().stdout
    rescue = site.database()
    for cut in (script.index("\\.\n"), script.index("CLOSE")):
        site.cluster.psql(script[:cut], rescue)
        with pytest.raises(RuntimeError, match="this script was cut short"):
            site.cluster.tool("psql", "-X", "--single-transaction", "-f-", rescue, stdin=script[:cut])
        assert site.rows("(SELECT to_regclass('orders') IS NULL)", rescue) == [("(t)",)]
    with pytest.raises(RuntimeError, match="already exists"):
        site.cluster.psql(script, site.name)


def test_what_the_script_cannot_carry_is_declared(site):
    site.start(
        """CREATE EXTENSION cube; CREATE TABLE shapes AS SELECT 1 id, cube(1) shape;
           CREATE UNLOGGED TABLE scratch AS SELECT 1 a; CREATE MATERIALIZED VIEW sums AS SELECT 2 a;"""
    )
    site.session.run("CREATE TEMP TABLE passing AS SELECT 1")
    done = site.extract(status=3)
    assert "cube" in done.stderr
    assert "public.shapes.shape is left out" in site.extract("--data-only", status=3).stderr
    assert "public.scratch is unlogged" in done.stderr
    assert not re.search("passing|sums", done.stdout)
    site.cluster.psql(done.stdout, rescue := site.database())
    site.cluster.psql(site.extract("--table=sums").stdout, rescue)
    assert [site.rows(name, rescue) for name in ("scratch", "sums")] == [[], [("(2)",)]]
    assert "000000000000f03f" in str(site.rows("shapes", rescue))


# Other formats


def test_json_is_for_one_table(site):
    site.start()
    assert "public.orders, public.customers" in site.extract("--format=json", status=2).stderr
    rows = site.extract("--format=json", "--table=orders WHERE (id = 2)").json_lines()
    assert rows == [{"id": 2, "customer": 3, "total": "2.00", "twice": "4.00"}]


def test_parquet_files_are_plain_tables(site, duckdb, tmp_path):
    site.start(
        """CREATE TABLE empty (a int);
           CREATE TABLE t (_lsn int PRIMARY KEY, n numeric(5, 1)) PARTITION BY LIST (_lsn);
           CREATE TABLE between_them AS SELECT 1 a; CREATE TABLE t1 PARTITION OF t FOR VALUES IN (1);
           CREATE TABLE t2 (n numeric(5, 1), _lsn int NOT NULL); ALTER TABLE t ATTACH PARTITION t2 DEFAULT;
           INSERT INTO t VALUES (1, 1.5), (2, 'NaN');"""
    )
    done = site.extract("--format=parquet", "--out", tmp_path)
    assert "1 value of public.t.n did not fit" in done.stderr
    assert sorted(path.name for path in tmp_path.iterdir()) == ["between_them", "empty", "t"]
    assert duckdb.query(f"SELECT count(a) c FROM '{tmp_path}/empty/*.parquet'") == [{"c": 0}]
    files = f"'{tmp_path}/t/*.parquet'"
    assert [
        column["column_name"] for column in duckdb.query(f"SELECT column_name FROM (DESCRIBE FROM {files})")
    ] == [
        "_lsn",
        "n",
        "_exact",
    ]
    assert duckdb.query(f"SELECT _lsn, coalesce(_exact['n'], n::text) n FROM {files} ORDER BY 1") == [
        {"_lsn": 1, "n": "1.5"},
        {"_lsn": 2, "n": "NaN"},
    ]
    assert "is no empty folder" in site.extract("--format=parquet", "--out", tmp_path, status=2).stderr


def test_a_damaged_table_leaves_no_result(site, tmp_path):
    site.start()
    path = site.backup / site.session.value("SELECT pg_relation_filepath('customers')")
    path.write_bytes(path.read_bytes().replace(b"1@example", b"2@example"))
    site.extract("--format=parquet", "--out", tmp_path, status=1)
    assert list(tmp_path.iterdir()) == []
    with pytest.raises(RuntimeError, match="walsift could not finish"):
        site.cluster.psql(site.extract(status=1).stdout, site.database())
