"""The definitions in `extract`'s script: pg_dump of the rescued database must equal that of the original."""

from pathlib import Path

import pytest

SCHEMA = Path(__file__).with_name("definitions.sql").read_text()
SEQUENCES = "SELECT schemaname, sequencename, last_value FROM pg_sequences ORDER BY 1, 2"


def dump(cluster, database, *options):
    """Its statements, in any order."""
    text = cluster.tool("pg_dump", "--no-owner", "--load-via-partition-root", *options, database)
    lines = [line for line in text.splitlines() if not line.startswith(("--", "\\restrict", "\\unrestrict"))]
    return sorted(block.strip() for block in "\n".join(lines).split("\n\n") if block.strip())


def rows(cluster, database):
    blocks = dump(cluster, database, "--data-only")
    return sorted(line for block in blocks if block.startswith("COPY") for line in block.splitlines())


class Source:
    """`setup` runs after the backup, so the catalogs come from the WAL."""

    def __init__(self, walsift, cluster, setup):
        self.walsift, self.cluster, self.databases = walsift, cluster, 0
        self.backup = cluster.base_backup()
        cluster.psql(setup)
        cluster.flush()
        self.moment = cluster.lsn()
        cluster.flush()

    def extract(self, *options, status=0):
        arguments = [
            self.cluster.archive,
            "--base-backup",
            self.backup,
            "--dbname=postgres",
            "--at",
            self.moment,
        ]
        return self.walsift("extract", *arguments, *options, status=status)

    def load(self, outcome, setup=""):
        """Runs the script in a new database, and returns its name."""
        self.databases += 1
        name = f"rescue{self.databases}"
        self.cluster.run(f"CREATE DATABASE {name}")
        self.cluster.psql(setup, name)
        assert self.cluster.psql(outcome.stdout, name) == ""
        return name


@pytest.mark.every_major
def test_the_rescued_database_equals_the_original(walsift, cluster):
    source = Source(walsift, cluster, SCHEMA)
    cluster.crash()  # sequences now stand where the WAL has them
    rescue = source.load(source.extract())
    assert dump(cluster, rescue, "--schema-only") == dump(cluster, "postgres", "--schema-only")
    assert rows(cluster, rescue) == rows(cluster, "postgres")
    assert cluster.psql(SEQUENCES, rescue) == cluster.psql(SEQUENCES)


SHOP = """
    CREATE TYPE mood AS ENUM ('calm', 'cross');
    CREATE SEQUENCE tickets;
    CREATE TABLE customers (id serial PRIMARY KEY, mood mood, ticket int DEFAULT nextval('tickets'));
    CREATE TABLE orders (id int GENERATED ALWAYS AS IDENTITY PRIMARY KEY, customer int REFERENCES customers,
                         net int CHECK (net > 0), gross int GENERATED ALWAYS AS (net * 2) STORED);
    CREATE INDEX ON orders (net);
    INSERT INTO customers (mood) VALUES ('calm'), ('cross');
    INSERT INTO orders (customer, net) VALUES (1, 10), (2, 20);
    CREATE TABLE events (id int GENERATED ALWAYS AS IDENTITY, day int, customer int REFERENCES customers,
                         PRIMARY KEY (id, day), CHECK (day > 0)) PARTITION BY RANGE (day);
    CREATE TABLE early PARTITION OF events FOR VALUES FROM (0) TO (10);
    CREATE TABLE late PARTITION OF events DEFAULT PARTITION BY LIST (id);
    CREATE TABLE late_rest PARTITION OF late DEFAULT;
    INSERT INTO events (day) VALUES (1), (11);
    CREATE SCHEMA other;
    CREATE TABLE other.orders (id int);
    CREATE TABLE other.notes (id int CONSTRAINT orders_pkey PRIMARY KEY)"""
FUNCTION = "CREATE FUNCTION twice(int) RETURNS int IMMUTABLE LANGUAGE sql AS 'SELECT $1 * 2';"
ODDITIES = f"""{FUNCTION}
    CREATE DOMAIN even AS int CHECK (twice(VALUE / 2) = VALUE);
    CREATE TABLE calls (a int DEFAULT twice(1) CHECK (twice(a) > 0),
                        b int GENERATED ALWAYS AS (twice(a)) STORED, c even);
    CREATE INDEX ON calls (twice(a));
    INSERT INTO calls (a, c) VALUES (4, 2);
    CREATE TABLE split (a int) PARTITION BY LIST (twice(a));
    CREATE TABLE split_all PARTITION OF split DEFAULT;
    INSERT INTO split VALUES (1);
    CREATE VIEW names AS SELECT 'x'::text AS name;
    CREATE TABLE holder (held names);
    INSERT INTO holder VALUES (ROW('y'));
    CREATE ROLE guest;
    CREATE TABLE secrets (owner name);
    INSERT INTO secrets VALUES ('boss');
    ALTER TABLE secrets ENABLE ROW LEVEL SECURITY;
    CREATE POLICY open ON secrets USING (true);
    CREATE POLICY own ON secrets AS RESTRICTIVE USING (owner IN (SELECT name FROM names));
    CREATE TABLE diaries (owner name);
    ALTER TABLE diaries ENABLE ROW LEVEL SECURITY;
    CREATE POLICY own ON diaries TO guest USING (owner = current_user);
    CREATE DOMAIN at_home AS int CHECK (current_database() = 'postgres');
    CREATE TABLE stale (a at_home[] CHECK (current_catalog = 'postgres'));
    INSERT INTO stale VALUES ('{{1}}');
    GRANT SELECT ON secrets TO guest;
    CREATE TRIGGER quiet BEFORE UPDATE ON secrets
        FOR EACH ROW EXECUTE FUNCTION suppress_redundant_updates_trigger();
    CREATE TABLE orphans (customer int REFERENCES customers CHECK (customer > 0));
    SET session_replication_role = replica;
    INSERT INTO orphans VALUES (404);
    CREATE EXTENSION isn;
    CREATE TABLE rights AS SELECT '4006381333931'::ean13 AS item;
    CREATE INDEX ON rights USING hash (item);
    CREATE TABLE trees AS SELECT adbin FROM pg_attrdef LIMIT 1;
    CREATE EXTENSION citext;
    CREATE TABLE settings (id serial, name citext);
    INSERT INTO settings (name) VALUES ('kept');
    ALTER EXTENSION citext ADD TABLE settings;
    VACUUM FULL pg_constraint, pg_attrdef, pg_proc, pg_depend"""


@pytest.fixture(scope="module")
def shop(walsift, module_cluster):
    return Source(walsift, module_cluster, f"{SHOP}; {ODDITIES}")


def names_in(shop, database, catalog, column, condition):
    return shop.cluster.psql(f"SELECT {column} FROM {catalog} WHERE {condition} ORDER BY 1", database).split()


def constraints(shop, database, table):
    return names_in(
        shop, database, "pg_constraint", "contype", f"conrelid = '{table}'::regclass AND contype <> 'n'"
    )


def test_types_and_shared_sequences_that_are_still_there_are_used(shop):
    rescue = shop.load(
        shop.extract("--table=customers"),
        f"{SHOP}; DROP TABLE customers CASCADE; SELECT setval('tickets', 500)",
    )
    assert (
        shop.cluster.psql("INSERT INTO customers DEFAULT VALUES RETURNING id > 2, ticket", rescue) == "t|501"
    )


def test_into_moves_what_belongs_to_the_tables_and_leaves_the_live_ones_alone(shop):
    outcome = shop.extract("--table=customers", "--table=public.orders", "--table=other.notes", "--into=copy")
    rescue, untouched = shop.load(outcome, SHOP), shop.load(outcome, SHOP)
    shop.cluster.psql("DROP SCHEMA copy CASCADE", untouched)
    shop.cluster.psql(
        "INSERT INTO copy.customers (ticket) VALUES (0); INSERT INTO copy.orders DEFAULT VALUES", rescue
    )
    assert dump(shop.cluster, rescue, "--exclude-schema=copy") == dump(shop.cluster, untouched)
    assert shop.cluster.psql("SELECT last_value FROM customers_id_seq", rescue) == "2"
    targets = names_in(
        shop,
        rescue,
        "pg_constraint",
        "confrelid::regclass",
        "conrelid = 'copy.orders'::regclass AND contype = 'f'",
    )
    assert targets == ["copy.customers"]
    assert "becomes copy.orders_pkey_2" in outcome.stderr


def test_into_refuses_two_tables_of_one_name(shop):
    outcome = shop.extract("--table=public.orders", "--table=other.orders", "--into=copy", status=2)
    assert "would both become copy.orders" in outcome.stderr and not outcome.stdout


@pytest.mark.parametrize(
    "customers", [[], ["--table=customers WHERE (id = 1)"], ["--table=customers (mood)"]]
)
def test_a_foreign_key_to_what_is_left_out_is_left_out(shop, customers):
    outcome = shop.extract("--table=public.orders", *customers)
    assert constraints(shop, shop.load(outcome), "orders") == ["c", "p"]
    assert "the foreign key orders_customer_fkey of public.orders is left out" in outcome.stderr


def test_some_columns_come_with_what_uses_only_them(shop):
    rescue = shop.load(shop.extract("--table=public.orders (id, gross)"))
    assert shop.cluster.psql("TABLE orders", rescue).split() == ["1|20", "2|40"]
    assert names_in(shop, rescue, "pg_indexes", "indexname", "tablename = 'orders'") == ["orders_pkey"]


def test_partitions_without_their_key_column_inherit(shop):
    rescue = shop.load(shop.extract("--table=events (id)"))
    assert names_in(shop, rescue, "events", "id", "true") == ["1", "2"]


def test_a_partition_alone_has_what_it_got_from_its_parent(shop):
    rescue = shop.load(shop.extract("--table=early", "--table=customers"))
    assert constraints(shop, rescue, "early") == ["c", "f", "p"]
    assert shop.cluster.psql("TABLE early", rescue) == "1|1|"


def test_the_suggested_statements_tie_tables_to_those_that_are_still_there(shop):
    script = shop.extract("--table=early", "--table=public.orders").stdout
    suggested = [line[2:] for line in script.splitlines() if line.startswith("--   ALTER TABLE")]
    shop.cluster.run("CREATE DATABASE live")
    shop.cluster.psql(SHOP, "live")
    before = dump(shop.cluster, "live", "--schema-only")
    shop.cluster.psql("\n".join(["DROP TABLE early, orders;", script, *suggested]), "live")
    assert dump(shop.cluster, "live", "--schema-only") == before


def test_data_only_moves_sequences_forwards_only(shop):
    setup = f"{SHOP}; TRUNCATE customers RESTART IDENTITY CASCADE; SELECT setval('tickets', 500)"
    rescue = shop.load(shop.extract("--table=customers", "--data-only"), setup)
    assert (
        shop.cluster.psql("INSERT INTO customers DEFAULT VALUES RETURNING id > 2, ticket", rescue) == "t|501"
    )


def test_what_needs_a_function_is_declared_and_comes_where_the_function_is(shop):
    outcome = shop.extract("--table=calls", "--table=split", status=3)
    for part in (
        "default of public.calls.a",
        "calls_a_check",
        "public.calls.b",
        "calls_twice_idx",
        "even_check",
        "public.split",
    ):
        assert any(
            part in line and "the function public.twice" in line
            for line in outcome.stdout.splitlines()
            if line.startswith("--")
        )
    bare, equipped = shop.load(outcome), shop.load(outcome, FUNCTION)
    for database in (bare, equipped):
        assert shop.cluster.psql("TABLE calls; TABLE split", database).split() == ["4|8|2", "1"]
    assert (constraints(shop, bare, "calls"), constraints(shop, equipped, "calls")) == ([], ["c"])
    assert shop.cluster.psql("INSERT INTO calls DEFAULT VALUES RETURNING a", equipped) == "2"


def test_a_column_whose_type_takes_no_input_is_text(shop):
    outcome = shop.extract("--table=trees", status=3)
    assert "the column public.trees.adbin is text" in outcome.stderr
    assert shop.cluster.psql("TABLE trees", shop.load(outcome)) == shop.cluster.psql("TABLE trees")


def test_a_column_whose_type_has_no_known_text_keeps_its_bytes(shop):
    outcome = shop.extract("--table=rights", status=3)
    assert "the column public.rights.item is text" in outcome.stderr
    assert "the index rights_item_idx of public.rights is left out" in outcome.stderr
    assert shop.cluster.psql("TABLE rights", shop.load(outcome)).endswith(
        (2 * 4006381333931).to_bytes(8, "little").hex()
    )


def test_a_salvage_keeps_rows_that_break_a_key(shop):
    rescue = shop.load(shop.extract("--table=orphans", "--table=customers", "--salvage"))
    assert shop.cluster.psql("TABLE orphans", rescue) == "404"
    assert (constraints(shop, rescue, "orphans"), constraints(shop, rescue, "customers")) == (["c"], ["p"])


def test_the_row_type_of_a_view_has_a_stand_in(shop):
    assert (
        shop.cluster.psql("SELECT (held).name FROM holder", shop.load(shop.extract("--table=holder"))) == "y"
    )


def test_row_security_stays_on_without_its_policies(shop):
    outcome = shop.extract("--table=secrets", status=3)
    assert "the set of policies of public.secrets is left out" in outcome.stderr
    assert all(
        count in outcome.stderr for count in ("1 function", "1 view", "1 trigger", "2 policies", "1 grant")
    )
    counts = "TABLE secrets; GRANT SELECT ON secrets TO guest; SET ROLE guest; SELECT count(*) FROM secrets"
    assert shop.cluster.psql(counts, shop.load(outcome)).split() == ["boss", "0"]


def test_a_policy_for_a_role_comes_where_the_role_is(shop):
    outcome = shop.extract("--table=diaries", status=3)
    assert "it needs the role guest" in outcome.stderr
    assert shop.cluster.psql("SELECT roles FROM pg_policies", shop.load(outcome)) == "{guest}"


def test_checks_that_the_rows_no_longer_pass_hold_for_new_rows(shop):
    rescue = shop.load(shop.extract("--table=stale"))
    assert shop.cluster.psql("TABLE stale", rescue) == "{1}"
    assert names_in(shop, rescue, "pg_constraint", "conname", "NOT convalidated") == [
        "at_home_check",
        "stale_check",
    ]


def test_a_table_of_an_extension_stands_aside(shop):
    rescue = shop.load(shop.extract("--table=settings"))
    assert shop.cluster.psql("SELECT id FROM citext_tables.settings WHERE name = 'KEPT'", rescue) == "1"


def test_names_and_comments_of_another_encoding(walsift, new_cluster):
    cluster = new_cluster(initdb=["--encoding=LATIN1"])
    setup = """CREATE TYPE "größe" AS ENUM ('groß'); CREATE TABLE "café" ("é" "größe" DEFAULT 'groß' UNIQUE);
               COMMENT ON TABLE "café" IS 'très bien'"""
    source = Source(walsift, cluster, setup)
    assert dump(cluster, source.load(source.extract())) == dump(cluster, "postgres")
