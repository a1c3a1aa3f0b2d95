"""Tables of the user's design equal the source, through migrations and changes of the design."""

import hmac
import json
import secrets
import shutil
import subprocess

import pytest

from exports import stored_words
from harness.waiting import wait_until
from replica import Replica

KEY = "pepper"


class Designed(Replica):
    """A replay with --config, whose queries give lists of rows."""

    def __init__(self, walsift, cluster, clickhouse, folder, schema, design):
        cluster.run(schema)
        self.config = folder / "walsift.toml"
        self.config.write_text(design)
        source = [cluster.archive, "--initial-load", "--base-backup", cluster.base_backup()]
        super().__init__(walsift, cluster, clickhouse, folder, *source)

    def go(self, *transactions, more=(), **options):
        self.cluster.run(*transactions, "SELECT 1")
        self.cluster.flush()
        return self.replay("--config", self.config, *more, **options)

    def compare(self):
        return self.walsift("compare", *self.arguments("--config", self.config)[1:])

    def redesign(self, old, new):
        assert old in self.config.read_text()
        self.config.write_text(self.config.read_text().replace(old, new))

    def sql(self, statement):
        return self.clickhouse.execute(statement, database=self.database).strip()

    def rows(self, query):
        return [tuple(line.split("\t")) for line in self.sql(f"{query} FORMAT TabSeparatedRaw").splitlines()]

    def source_rows(self, query):
        return [tuple(r"\N" if value is None else value for value in row) for row in self.cluster.run(query)]

    def definition(self, table):
        return self.sql(f"SHOW CREATE {table} FORMAT TabSeparatedRaw")


@pytest.fixture
def designed(walsift, cluster, clickhouse, tmp_path, monkeypatch):
    monkeypatch.setenv("WALSIFT_HASH_KEY", KEY)
    monkeypatch.setenv("XDG_STATE_HOME", str(tmp_path / "keys"))
    return lambda schema, design: Designed(walsift, cluster, clickhouse, tmp_path, schema, design)


@pytest.fixture
def own():
    """Begins the names of a test's databases, which they also have in the ClickHouse that all tests share."""
    return f"d{secrets.token_hex(4)}"


def hashed(text, key=KEY):
    return hmac.new(key.encode(), text.encode(), "sha256").hexdigest()


def test_the_design_outlasts_migrations_and_changes_in_one_move(designed):
    shop = designed(
        """CREATE TABLE orders (id int PRIMARY KEY, customer int, day date NOT NULL, note text NOT NULL);
        INSERT INTO orders SELECT g, nullif(g % 3, 0), date '2020-01-01' + 31 * g, 'n'
        FROM generate_series(1, 120) g""",
        """[tables.orders]
        name = "sales"
        order-by = "customer"
        partition-by = "toYYYYMM(day)"
        ttl = "day + interval 60 year where note != 'kept'"
        settings = { index_granularity = 1024 }
        columns.note = { type = "LowCardinality(String)", codec = "ZSTD(5)" }""",
    )

    def check(table="sales", source="orders"):
        expected = shop.source_rows(f"SELECT * FROM {source} ORDER BY id")
        assert shop.rows(f"SELECT * EXCEPT '^_' FROM {table} FINAL ORDER BY id") == expected
        apart = "SETTINGS do_not_merge_across_partitions_select_final = 1"
        assert shop.rows(f"SELECT count() FROM {table} FINAL {apart}") == [(str(len(expected)),)]
        return shop.definition(table)

    preview = shop.go(more=["--dry-run"]).stdout
    for part in [
        "`sales`",
        "PARTITION BY toYYYYMM(day)",
        "ORDER BY (customer, `id`, _rel, `day`, `note`)",
        "CODEC (ZSTD(5))",
    ]:
        assert part in preview
    shop.go(
        "UPDATE orders SET customer = CASE WHEN customer IS NULL THEN 7 END WHERE id < 9",
        "UPDATE orders SET day = day + 40 WHERE id % 5 = 0",
        "UPDATE orders SET day = day - 40, id = -id WHERE id = 10; DELETE FROM orders WHERE id IN (3, 15)",
    )
    check()
    shop.sql("ALTER TABLE sales ADD INDEX by_note note TYPE bloom_filter")
    shop.sql("CREATE VIEW notes AS SELECT note FROM sales FINAL")
    shop.sql("CREATE MATERIALIZED VIEW seen ENGINE = Log AS SELECT note FROM sales")
    shop.go(
        "ALTER TABLE orders RENAME day TO due; ALTER TABLE orders RENAME note TO remark",
        "ALTER TABLE orders RENAME TO deals",
        "INSERT INTO deals VALUES (500, 1, '2026-01-01', 'new')",
    )
    assert (
        shop.rows("SELECT * FROM seen") == shop.rows("SELECT * FROM notes WHERE note = 'new'") == [("new",)]
    )
    shop.go("ALTER TABLE deals ALTER id TYPE bigint", "UPDATE deals SET due = due + 99 WHERE id < 30")
    definition = check(source="deals")
    for part in ["toYYYYMM(due)", "TTL due + ", "LowCardinality(String) CODEC(ZSTD(5))", "= 1024", "by_note"]:
        assert part in definition

    shop.redesign('ttl = "day + interval 60 year', '# ttl = "')
    shop.redesign('"customer"', '["lower(note)", "day"]')
    shop.redesign("ZSTD(5)", "ZSTD(6)")
    assert "0 rows" in shop.go().stderr
    shop.go("UPDATE deals SET remark = 'Other' WHERE id < 50")
    definition = check(source="deals")
    assert "(lower(remark), due, id, _rel)" in definition and "ZSTD(6)" in definition
    assert "by_note" in definition and "\nTTL" not in definition

    # A table that takes the source's name takes the designed one, in any database.
    shop.sql("DROP VIEW seen")
    shop.redesign('name = "sales"', f'name = "sold"\ndatabase = "{shop.database}_marts"')
    marts = f"{shop.database}_marts"
    outcome = shop.go("ALTER TABLE deals DROP due", "UPDATE deals SET remark = 'last' WHERE id < 20")
    assert "partition-by reads day" in outcome.stderr
    assert "PARTITION BY" not in check(f"{marts}.sold", "deals").replace("designed:", "").split("ENGINE")[1]
    shop.go(
        "CREATE TABLE fresh (id int PRIMARY KEY, day date NOT NULL, note text NOT NULL)",
        "INSERT INTO fresh VALUES (1, '2026-01-01', 'a')",
        "ALTER TABLE fresh RENAME TO orders",
        "BEGIN; TRUNCATE orders; INSERT INTO orders VALUES (2, '2026-02-01', 'b'); COMMIT",
    )
    assert "PARTITION BY toYYYYMM(day)" in check(f"{marts}.sold")
    check(f"{marts}.deals", "deals")
    shop.compare()
    assert "no --config" in shop.replay(status=2).stderr


# The source's type, the chosen one, values that it holds with what ClickHouse shows, and other values
TYPES = [
    ("numeric", "Nullable(Decimal(9, 2))", {"1.5": "1.5", "-3": "-3"}, ["1.005", "10000000", "NaN"]),
    ("numeric", "UInt64", {"18446744073709551615": None}, ["-1", "0.5", "18446744073709551616", None]),
    ("numeric", "Nullable(Float64)", {"0.1": None}, ["0.1000000000000000000001"]),
    ("bigint", "Int8", {"-128": None}, ["128", None]),
    ("int", "Nullable(UInt16)", {"65535": None}, ["-1", "65536"]),
    ("int", "Nullable(Decimal(4, 2))", {"99": None}, ["100"]),
    ("smallint", "Nullable(Bool)", {"1": "true"}, ["2"]),
    ("float8", "Nullable(Float32)", {"0.5": None, "Infinity": "inf"}, ["0.1", "1e+300"]),
    ("text", "Nullable(Int32)", {"-7": None}, ["007", "seven", ""]),
    ("text", "Nullable(UUID)", {"00112233-4455-6677-8899-aabbccddeeff": None}, ["0011"]),
    ("text", "Enum8('a' = 1, 'b' = 2)", {"b": None}, ["c", None]),
    ("text", "LowCardinality(Nullable(FixedString(2)))", {"de": None}, ["d", "deu"]),
    ("date", "Date", {"2149-06-06": None}, ["1969-12-31", "infinity"]),
    ("timestamp", "Nullable(Date32)", {"1950-01-02 00:00:00": "1950-01-02"}, ["1950-01-02 00:00:01"]),
    ("timestamptz", "DateTime", {"2026-01-01 10:00:00+00": "2026-01-01 10:00:00"},
     ["2026-01-01 10:00:00.5+00"]),
    ("inet", "Nullable(IPv4)", {"10.0.0.1": None}, ["10.0.0.1/8", "::1"]),
    ("inet", "IPv6", {"10.0.0.1": "::ffff:10.0.0.1", "2001:db8::1": None}, ["2001:db8::/32"]),
    ("bigint[]", "Array(UInt8)", {"{1,255}": "[1,255]"}, ["{1,NULL}", "{256}", "{{1}}", None]),
    ("int[]", "Nullable(String)", {"{{1}}": None}, []),
    (
        "json",
        "JSON",
        {'{"b": [1, "x", null], "a": {"c": 1.5}}': '{"a":{"c":1.5},"b":[1,"x",null]}'},
        ["[1]", '{"a": null}', '{"a": 1.10}', '{"a": 1, "a": 2}', '{"a.b": 1, "a": {"b": 2}}', '{"a": 1e400}',
         '{"a": "2020/01/01"}', '{"a": [true, 2]}', '{"a": 123456789012345678901234}', '{"a": {}}', None],
    ),
]  # fmt: skip


def test_a_chosen_type_holds_a_value_exactly_or_exact_does(designed):
    design = "".join(f'columns.c{n}.type = "{chosen}"\n' for n, (_, chosen, _, _) in enumerate(TYPES))
    design = "[tables.t]\n" + design + 'columns.later.type = "UInt8"\ncolumns.id.type = "UInt16"\n'
    columns = ", ".join(f"c{n} {source}" for n, (source, *_) in enumerate(TYPES))
    copy = designed(f"CREATE TABLE t (id serial PRIMARY KEY, {columns})", design)
    cases = [
        (n, value, fits.get(value) or value, value in fits)
        for n, (_, _, fits, misfits) in enumerate(TYPES)
        for value in [*fits, *misfits]
    ]
    literals = ["NULL" if value is None else f"'{value}'" for _, value, _, _ in cases]
    copy.go(
        ";".join(
            f"INSERT INTO t (c{case[0]}) VALUES ({text})" for case, text in zip(cases, literals, strict=True)
        ),
        "INSERT INTO t DEFAULT VALUES; DELETE FROM t WHERE id = lastval()",
        "ALTER TABLE t ADD later int DEFAULT 300",
    )
    shown = ", ".join(f"toString(c{n})" for n in range(len(TYPES)))
    rows = copy.clickhouse.query(f"SELECT _exact, {shown} FROM {copy.table('t')} FINAL ORDER BY id")
    for (n, value, text, fits), (exact, *cells) in zip(cases, rows, strict=True):
        expected = (text, None) if fits else (cells[n], "NULL" if value is None else value)
        assert (cells[n], exact.get(f"c{n}")) == expected, TYPES[n][1]
        assert exact["later"] == "300"

    copy.redesign('later.type = "UInt8"', 'later.type = "UInt16"')
    copy.go()
    assert copy.rows("SELECT DISTINCT later, _exact['later'] = '' FROM t FINAL") == [("300", "1")]
    copy.compare()
    assert "wider type" in copy.go("INSERT INTO t (id) VALUES (70000), (70001)").stderr
    assert copy.rows("SELECT _exact['id'] AS n FROM t FINAL WHERE n != '' ORDER BY n") == [
        ("70000",),
        ("70001",),
    ]


@pytest.mark.majors(18)
def test_a_vector_becomes_an_array(designed, cluster, require):
    require(cluster.run("SELECT 1 FROM pg_available_extensions WHERE name = 'vector'"), "pgvector")
    copy = designed(
        "CREATE EXTENSION vector; CREATE TABLE t (id int PRIMARY KEY, v vector(3))",
        '[tables.t]\ncolumns.v.type = "Array(Float32)"',
    )
    copy.go("INSERT INTO t VALUES (1, '[0.1,-2,3e-20]'), (2, NULL)")
    assert copy.rows("SELECT v, _exact FROM t FINAL ORDER BY id") == [
        ("[0.1,-2,3e-20]", "{}"),
        ("[]", "{'v':'NULL'}"),
    ]


def test_history_and_deleted_rows_outlast_rewrites_and_truncates(designed):
    tables = {"h": "PRIMARY KEY", "k": "PRIMARY KEY", "bare": ""}
    copy = designed(
        ";".join(
            f"CREATE TABLE {name} (id int {key}, v text);"
            f"INSERT INTO {name} VALUES (1, 'a'), (2, 'b'), (3, NULL)"
            for name, key in tables.items()
        ),
        """[tables."*"]
        mode = "keep-deleted"
        order-by = ["v"]
        [tables.h]
        mode = "history"
        """,
    )

    def on_all(*statements):
        return copy.go(*(";".join(each.format(name) for name in tables) for each in statements))

    def check_kept(*expected):
        for name in ("k", "bare"):
            assert copy.rows(f"SELECT id, v, _is_deleted FROM {name} FINAL ORDER BY id") == list(expected), (
                name
            )

    def history():
        return " ".join(map(":".join, copy.rows("SELECT id, _op, v FROM h FINAL ORDER BY id, _lsn, _seq")))

    on_all(
        "UPDATE {} SET v = 'c' WHERE id = 1",
        "DELETE FROM {} WHERE id > 1",
        "ALTER TABLE {} ALTER v SET NOT NULL",
    )
    copy.cluster.run("VACUUM bare")
    on_all("INSERT INTO {} VALUES (4, 'd')")
    kept = [("2", "b", "true"), ("3", "", "true")]
    check_kept(("1", "c", "false"), *kept, ("4", "d", "false"))
    assert history() == "1:reload:a 1:update:c 2:reload:b 2:delete:b 3:reload: 3:delete: 4:insert:d"
    assert copy.rows("SELECT _exact FROM k FINAL WHERE id = 3") == [("{'v':'NULL'}",)]

    on_all("ALTER TABLE {} ALTER id TYPE bigint")
    check_kept(("1", "c", "false"), *kept, ("4", "d", "false"))
    copy.compare()
    on_all("TRUNCATE {0}; INSERT INTO {0} VALUES (5, 'e')")
    on_all("TRUNCATE {}")
    check_kept(("1", "c", "true"), *kept, ("4", "d", "true"), ("5", "e", "true"))
    whole = history()
    assert whole == (
        "1:reload:a 1:update:c 1:reload:c 1:delete:c 2:reload:b 2:delete:b 3:reload: 3:delete: "
        "4:insert:d 4:reload:d 4:delete:d 5:insert:e 5:delete:e"
    )

    copy.redesign('"history"', '"current"')
    outcome = copy.go("INSERT INTO h VALUES (6, 'f')")
    [(old,)] = copy.rows("SHOW TABLES LIKE 'h__until%'")
    assert old in outcome.stderr and history() == "6:insert:f"
    assert copy.rows(f"SELECT count() FROM {old} FINAL") == [(str(len(whole.split())),)]


def test_hashed_values_reach_neither_clickhouse_nor_the_folder(designed, monkeypatch):
    large = "repeat('<secret 1>', 2000)"
    copy = designed(
        f"""
        CREATE TABLE people (email text PRIMARY KEY, born date, bio text, n int) PARTITION BY LIST (email);
        CREATE TABLE rest PARTITION OF people DEFAULT; ALTER TABLE people ALTER bio SET STORAGE external;
        INSERT INTO people VALUES ('<secret 2>', 'infinity', {large}, 1), ('<secret 3>', NULL, NULL, 2)""",
        """[tables.people]
        columns = { email.hash = true, born.hash = true, bio.hash = true, token.hash = true }""",
    )

    def check(table, key=KEY):
        source = copy.source_rows(f"SELECT * FROM {table} ORDER BY n")
        expected = [
            tuple(v if v == r"\N" or at == 3 else hashed(v, key) for at, v in enumerate(row))
            for row in source
        ]
        assert copy.rows(f"SELECT * EXCEPT '^_' FROM {table} FINAL ORDER BY n") == expected
        assert copy.rows(f"SELECT count() FROM {table} WHERE notEmpty(_exact)") == [("0",)]
        assert stored_words(copy.out) == set()
        for path in [*copy.out.glob("manifest*"), *copy.out.glob("*/*.zst")]:
            content = subprocess.run(["zstd", "-dcf", path], capture_output=True, check=True).stdout
            assert b"secret" not in content, path

    copy.redesign("email.hash", "emial.hash")
    assert "Did you mean email?" in copy.go(status=2).stderr
    copy.redesign("emial.hash", "email.hash")
    monkeypatch.delenv("WALSIFT_HASH_KEY")
    assert "WALSIFT_HASH_KEY is not set" in copy.go(status=2).stderr
    monkeypatch.setenv("WALSIFT_HASH_KEY", KEY)
    copy.go("UPDATE people SET email = '<secret 4>' WHERE n = 2", "ALTER TABLE people RENAME bio TO story")
    copy.go(
        "ALTER TABLE people ADD token text DEFAULT '<secret 6>'",
        "UPDATE people SET n = 0 WHERE n = 1",
        f"INSERT INTO people VALUES ('<secret 5>', NULL, {large}, 3)",
    )
    check("people")
    assert "secret" not in copy.definition("people")

    monkeypatch.setenv("WALSIFT_HASH_KEY", "salt")
    assert "is not the key" in copy.go(status=1).stderr
    copy.go(more=["--reload", "people"])
    check("people", "salt")
    copy.go("ALTER TABLE people DETACH PARTITION rest", f"UPDATE rest SET story = {large} || 'x' WHERE n = 2")
    check("rest", "salt")
    copy.compare()
    copy.redesign("born.hash = true, ", "")
    assert "hash = false" in copy.go(status=2).stderr


def test_the_default_of_a_hashed_column_is_kept_but_not_shown(designed):
    copy = designed(
        """CREATE TABLE t (id int PRIMARY KEY); INSERT INTO t VALUES (1), (2);
        ALTER TABLE t ADD token text DEFAULT 'swordfish'""",
        '[tables.t]\nmode = "keep-deleted"',
    )

    def shows_it():
        stored = b"".join(path.read_bytes() for path in copy.out.glob(".walsift/state-*"))
        assert b"pg_attribute" in stored
        return b"swordfish" in stored or b"swordfish".hex().encode() in stored

    copy.go()
    assert shows_it()
    copy.redesign("mode", "columns.token.hash = true\nmode")
    copy.go()
    assert not shows_it()
    copy.source = [copy.cluster.archive, "--catalog", "/dev/null"]
    copy.go("DELETE FROM t WHERE id = 1")
    assert copy.rows("SELECT token FROM t FINAL WHERE _is_deleted") == [(hashed("swordfish"),)]
    assert not shows_it()


def test_no_new_name_or_folder_brings_clear_values_to_a_hashed_table(designed):
    columns = "(id int PRIMARY KEY, email text)"
    copy = designed(
        f"CREATE TABLE people {columns}; CREATE TABLE taken (id int); CREATE TABLE other (id int)",
        '[tables.people]\ncolumns.email.hash = true\n[tables.other]\nname = "taken"',
    )
    assert "public.other cannot be called taken" in copy.go(status=2).stderr
    copy.redesign('"taken"', '"free"')

    def swap(email):
        copy.go(
            "DROP TABLE people; CREATE TABLE stage (id int PRIMARY KEY)",  # so far it is like no other
            f"ALTER TABLE stage ADD email text; INSERT INTO stage VALUES (1, '{email}')",
        )
        copy.cluster.run("ALTER TABLE stage RENAME TO people")
        copy.cluster.flush()

    # The rows that `stage` has in ClickHouse never get the name, whether or not a backup has them.
    swap("ann")
    copy.go()
    *_, batch, rename = json.loads((copy.out / "manifest.json").read_text())["entries"]
    assert (batch["table"], batch["rows"], rename["table"], rename["to"]) == ("stage", 1, "stage", "people")
    assert copy.rows("SELECT email FROM people FINAL") == [(hashed("ann"),)]
    swap("bob")
    source, copy.source = copy.source, [copy.cluster.archive, "--catalog", "/dev/null"]
    copy.go(status=3)
    copy.source = source
    assert copy.rows("SHOW TABLES LIKE 'people'") == copy.rows("SHOW TABLES LIKE 'stage'") == []
    copy.go("ALTER TABLE people RENAME email TO mail; ALTER TABLE other RENAME TO another")

    # A table that is set aside is still known to be hashed.
    copy.go("ALTER TABLE people SET UNLOGGED", status=3)
    copy.redesign("columns.email.hash", "# hash")
    assert "hash = false" in copy.go("ALTER TABLE people SET LOGGED", status=2).stderr
    copy.redesign("# hash", "columns.email.hash")
    copy.go()

    shutil.rmtree(copy.out)
    assert "holds public.another" in copy.go(status=2).stderr
    copy.redesign("tables.other", "tables.another")
    assert "has hashes of public.people.mail" in copy.go(status=2).stderr
    assert not list(copy.out.glob("*/*.zst"))
    copy.redesign("email.hash", "mail.hash")
    copy.go()
    assert copy.rows("SELECT mail FROM people FINAL") == [(hashed("bob"),)]


def test_a_successor_under_another_name_shows_no_more_than_its_original(designed):
    copy = designed(
        """CREATE TABLE users (id int PRIMARY KEY, email text, ssn text, born date);
        INSERT INTO users VALUES (1, '<secret 1>', '<secret 2>'); CREATE TABLE users_v2 AS TABLE users""",
        """exclude-column = ["public.users.ssn"]
        [tables.users]
        order-by = ["born"]
        columns.email.hash = true
        """,
    )
    assert "public.users_v2.email is hashed, as its table looks like" in copy.go().stderr
    stderr = copy.go(
        "ALTER TABLE users RENAME email TO mail; ALTER TABLE users RENAME ssn TO code;"
        "CREATE TABLE n (LIKE users, extra int); INSERT INTO n TABLE users",
        "CREATE TABLE tmp_users (id int); INSERT INTO tmp_users VALUES (1)",
        "ALTER TABLE tmp_users ADD email text DEFAULT '<secret 1>', ADD ssn text DEFAULT '<secret 2>'",
        "CREATE TABLE users_shops AS SELECT 1 AS id, 'open' AS email, 'open' AS code, 0 a, 0 b",
        "CREATE TABLE vendors AS SELECT 1 AS id, 'open' AS mail, 'open' AS code, 0 a",
    ).stderr
    assert "public.n.code is left out" in stderr and "public.n.mail is hashed" in stderr

    def texts(table):
        return copy.rows(f"SELECT * EXCEPT '^(_.*|id|born|extra|a|b)$' FROM {table} FINAL")

    assert texts("users_v2") == texts("n") == texts("tmp_users") == [(hashed("<secret 1>"),)]
    assert texts("users_shops") == texts("vendors") == [("open", "open")]
    assert "born" not in copy.sql(
        "SELECT sorting_key FROM system.tables WHERE (database, name) = (currentDatabase(), 'n')"
    )
    copy.compare()

    # The swap needs no backup.
    source, copy.source = copy.source, [copy.cluster.archive, "--catalog", "/dev/null"]
    copy.go("DROP TABLE users; ALTER TABLE n RENAME TO users", "UPDATE users SET extra = 1")
    copy.source = source
    assert texts("users") == [(hashed("<secret 1>"),)]
    for path in copy.out.glob("*/*.zst"):
        assert b"secret" not in subprocess.run(["zstd", "-dc", path], capture_output=True, check=True).stdout

    copy.config.write_text(copy.config.read_text() + "[tables.users_v2]\ncolumns.email.hash = false")
    copy.go(more=["--table", "*.*", "--table", "users_v2 (id, email, ssn)", "--reload", "users_v2"])
    assert texts("users_v2") == [("<secret 1>", "<secret 2>")] and texts("users") == [(hashed("<secret 1>"),)]


def test_a_copy_is_hashed_however_it_joins_the_export(designed):
    copy = designed(
        """CREATE SCHEMA side; CREATE TABLE users (id int PRIMARY KEY, email text, _version int);
        INSERT INTO users VALUES (1, 'ann')""",
        "[tables.users]\ncolumns.email.hash = true\n",
    )
    chosen = ["--table", "public.*"]
    copy.go(
        *(f"CREATE TABLE side.{name} AS TABLE users" for name in ("moved", "added", "aside")), more=chosen
    )
    copy.source[-1] = copy.cluster.base_backup(name="later")
    chosen += ["--table", "side.added"]
    copy.go("ALTER TABLE side.moved SET SCHEMA public", more=chosen)
    source, copy.source = copy.source, [copy.cluster.archive, "--catalog", "/dev/null"]
    copy.go("ALTER TABLE side.aside SET SCHEMA public", more=chosen, status=3)
    copy.source = source
    copy.go(more=chosen)
    for table in "moved", "side_added", "aside":
        assert copy.rows(f"SELECT email FROM {table}") == [(hashed("ann"),)], table


@pytest.mark.parametrize(
    "secret", ["tables.users.columns.email.hash = true", 'exclude-column = ["users.email"]']
)
def test_a_partition_goes_by_its_table_whatever_it_looks_like(designed, secret):
    copy = designed(
        """CREATE TABLE users (id int PRIMARY KEY, email text);
        CREATE TABLE invites (id int PRIMARY KEY, email text) PARTITION BY LIST (id);
        CREATE TABLE first PARTITION OF invites FOR VALUES IN (1); INSERT INTO first VALUES (1, 'ann')""",
        secret,
    )
    copy.go(
        "CREATE TABLE second (LIKE invites); INSERT INTO second VALUES (2, 'bob')",
        "ALTER TABLE invites ATTACH PARTITION second FOR VALUES IN (2)",
        """CREATE TABLE n (LIKE users) PARTITION BY LIST (id); CREATE TABLE rest PARTITION OF n DEFAULT;
        INSERT INTO n VALUES (1, 'secret')""",
    )
    assert copy.rows("SELECT email FROM invites FINAL ORDER BY id") == [("ann",), ("bob",)]
    assert "secret" not in copy.sql("SELECT * FROM n")

    copy.config.write_text(f"{secret}\ntables.n.columns.email.hash = false")
    chosen = ["--table", "*.*", "--table", "n (id, email)"]
    copy.go(more=[*chosen, "--reload", "n"])
    assert copy.rows("SELECT email FROM n") == [("secret",)]

    copy.source = [copy.cluster.archive, "--catalog", "/dev/null"]
    copy.go(*(f"ALTER TABLE invites DETACH PARTITION {name}" for name in ("first", "second")), more=chosen)
    assert copy.rows("SELECT email FROM first") + copy.rows("SELECT email FROM second") == [
        ("ann",),
        ("bob",),
    ]


def test_a_hashed_table_that_becomes_a_partition_is_not_shown(designed):
    root = "(id int PRIMARY KEY, contact text) PARTITION BY RANGE (id)"
    copy = designed(
        f"""CREATE TABLE users (id int PRIMARY KEY, email text);
        CREATE TABLE people {root}; CREATE TABLE visitors {root};
        CREATE TABLE guests (LIKE users INCLUDING ALL); INSERT INTO users VALUES (1, 'ann')""",
        "[tables]\nusers.columns.email.hash = true\nguests.columns.email.hash = true\n",
    )
    copy.go()

    def attach(table, root):
        return f"""ALTER TABLE {table} RENAME email TO contact; ALTER TABLE {table} RENAME TO old_{table};
            ALTER TABLE {root} ATTACH PARTITION old_{table} DEFAULT"""

    stderr = copy.go(attach("users", "people"), status=3).stderr
    assert "public.old_users.contact is hashed, and is now a part of public.people" in stderr
    assert copy.rows("SELECT contact FROM people") == []
    copy.redesign("users.columns.email", "people.columns.contact")
    copy.go()
    assert copy.rows("SELECT contact FROM people FINAL") == [(hashed("ann"),)]

    copy.go("TRUNCATE guests; " + attach("guests", "visitors"))
    assert "is hashed" in copy.go("INSERT INTO visitors VALUES (2, 'bob')", status=1).stderr
    assert copy.rows("SELECT contact FROM visitors") == []
    copy.redesign("guests.columns", "visitors.columns.contact.hash = false\nguests.columns")
    copy.go()
    assert copy.rows("SELECT contact FROM visitors") == [("bob",)]


def test_a_later_database_has_the_designs_under_the_names_of_the_others(designed, cluster, own):
    cluster.run(f"CREATE DATABASE {own}_a")
    copy = designed("SELECT 1", '[tables.people]\nname = "persons"\ncolumns.email.hash = true')
    copy.target = lambda: ["--url", copy.url, "--dbname", f"{own}_*"]
    cluster.psql(
        """CREATE TABLE people (id int PRIMARY KEY, email text);
        ALTER TABLE people RENAME email TO contact; ALTER TABLE people RENAME TO users""",
        f"{own}_a",
    )
    copy.go()
    cluster.run(f"CREATE DATABASE {own}_b TEMPLATE {own}_a")
    cluster.psql("INSERT INTO users VALUES (1, 'ann')", f"{own}_b")
    copy.go()
    assert copy.clickhouse.query(f"SELECT contact FROM {own}_b.persons") == [[hashed("ann")]]


def test_load_puts_no_clear_values_in_the_place_of_hashes(designed):
    copy = designed(
        "CREATE TABLE people (id int PRIMARY KEY, email text); INSERT INTO people VALUES (1, 'ann')", ""
    )
    marts = f"{copy.database}_marts"
    copy.config.write_text(f'[tables.people]\ndatabase = "{marts}"\ncolumns.email.hash = true')
    copy.go()

    def load_anew(migration, status):
        copy.cluster.run(migration)
        shutil.rmtree(copy.source[-1])
        copy.source[-1] = copy.cluster.base_backup()
        copy.cluster.flush()
        shutil.rmtree(copy.out)
        copy.export("--config", copy.config)
        return copy.load(status=status).stderr

    assert "hashes of public.people.contact" in load_anew("ALTER TABLE people RENAME email TO contact", 2)
    assert "hashes of public.users.contact" in load_anew("ALTER TABLE people RENAME TO users", 2)
    assert copy.rows(f"SELECT email FROM {marts}.people") == [(hashed("ann"),)]
    assert copy.rows("SHOW TABLES LIKE 'users'") == []
    copy.config.write_text("[tables.users]\ncolumns.contact.hash = false")
    copy.export("--config", copy.config)
    copy.load()
    assert copy.rows("SELECT contact FROM users FINAL") == [("ann",)]


def test_load_keeps_designed_names_to_their_tables(designed, tmp_path):
    copy = designed(
        "CREATE TABLE a AS SELECT 1 AS n; CREATE TABLE b AS SELECT 2 AS n",
        '[tables.a]\nname = "x"',
    )
    copy.go(more=["--table", "a"])

    def load_anew(folder, *options, status=2):
        copy.out = tmp_path / folder
        copy.export("--config", copy.config, *options)
        stderr = copy.load(status=status).stderr
        assert copy.rows("SHOW TABLES NOT LIKE '\\_%'") == [("x",)] and copy.rows("SELECT n FROM x") == [
            ("1",)
        ]
        return stderr

    copy.redesign("tables.a", "tables.b")
    assert "which another export feeds" in load_anew("other", "--table", "b", status=1)
    assert "which another export feeds" in copy.go(more=["--table", "b"], status=1).stderr

    copy.redesign("tables.b", "tables.a")
    copy.cluster.run("ALTER TABLE a RENAME TO c")
    copy.source[-1] = copy.cluster.base_backup(name="later")
    copy.cluster.flush()
    assert "holds public.c" in load_anew("renamed", "--table", "c")


def test_a_copy_of_a_template_keeps_its_hashes_whenever_it_was_made(designed, cluster, own):
    people = "CREATE TABLE people (id int PRIMARY KEY, email text)"
    cluster.run(f"CREATE DATABASE {own}_a", "CREATE DATABASE unfollowed")
    cluster.psql(people, f"{own}_a")
    cluster.psql(people + "; ALTER TABLE people RENAME email TO other", "unfollowed")
    copy = designed("SELECT 1", '[tables.people]\nname = "persons"\ncolumns.email.hash = true')
    copy.target = lambda: ["--url", copy.url, "--dbname", f"{own}_*"]

    def rename_and_copy(database, table, column):
        rename = "ALTER TABLE {0} RENAME {2} TO {3}; ALTER TABLE {0} RENAME TO {1}"
        cluster.psql(rename.format(*table, *column), f"{own}_a")
        cluster.run(f"CREATE DATABASE {database} TEMPLATE {own}_a")
        cluster.psql(f"INSERT INTO {table[1]} VALUES (1, 'ann')", database)

    def values(database, column):
        query = copy.clickhouse.query
        if not query(f"SELECT 1 FROM system.tables WHERE (database, name) = ('{database}', 'persons')"):
            return []
        return [tuple(row) for row in query(f"SELECT {column} FROM {database}.persons")]

    rename_and_copy(f"{own}_b", ("people", "users"), ("email", "contact"))
    rename_and_copy(f"{own}_c", ("users", "members"), ("contact", "address"))
    copy.go()
    assert values(f"{own}_b", "contact") == values(f"{own}_c", "address") == [(hashed("ann"),)]
    with copy.start("--config", copy.config, "--follow") as process:
        try:
            rename_and_copy(f"{own}_d", ("members", "folk"), ("address", "mail"))
            cluster.flush()
            wait_until(lambda: values(f"{own}_d", "mail"), "the new database's row")
        finally:
            process.terminate()
    assert values(f"{own}_d", "mail") == [(hashed("ann"),)]

    # No export has seen what became of this template's column.
    cluster.run(f"CREATE DATABASE {own}_e TEMPLATE unfollowed")
    cluster.psql("INSERT INTO people VALUES (1, 'ann')", f"{own}_e")
    assert "public.people.other may be what other databases hash" in copy.go(status=1).stderr
    assert values(f"{own}_e", "other") == []
    copy.redesign("columns.email", "columns.other.hash = true\ncolumns.email")
    copy.go()
    assert values(f"{own}_e", "other") == [(hashed("ann"),)]


@pytest.mark.parametrize("strategy", ["wal_log", "file_copy"])
@pytest.mark.majors(17)
def test_what_a_template_that_is_not_exported_renames_stays_hashed_or_out(designed, cluster, own, strategy):
    cluster.run("CREATE DATABASE mould")
    cluster.psql(
        """CREATE TABLE people (id int PRIMARY KEY, email text, ssn text, kept text);
        CREATE TABLE vault (v text); CREATE TABLE log (id int, email text) PARTITION BY LIST (id);
        CREATE TABLE old_log PARTITION OF log DEFAULT;
        INSERT INTO people VALUES (1, 'ann', 'secret', 'kept'); INSERT INTO vault VALUES ('secret');
        INSERT INTO log VALUES (1, 'ann')""",
        "mould",
    )
    cluster.psql("VACUUM FULL pg_attribute", "mould")
    first, second, restored = (f"{own}_{n}" for n in "abc")
    cluster.run(f"CREATE DATABASE {first}")
    cluster.psql("CREATE TABLE cards (pin text)", first)
    copy = designed(
        "SELECT 1",
        """exclude-column = ["*.*.ssn", "cards.pin"]
        exclude-table = ["vault"]
        [tables]
        people.columns.email.hash = true
        log.columns.email.hash = true
        "*.*".columns.iban.hash = true""",
    )
    copy.target = lambda: ["--url", copy.url, "--dbname", f"{own}_?"]
    cluster.psql(
        """ALTER TABLE people RENAME email TO contact; ALTER TABLE people RENAME ssn TO code;
        ALTER TABLE vault RENAME TO safe; ALTER TABLE log DETACH PARTITION old_log; DROP TABLE log;
        CREATE TABLE pay AS SELECT 'ann' AS iban; ALTER TABLE pay RENAME iban TO account""",
        "mould",
    )
    cluster.psql("ALTER TABLE cards RENAME pin TO digits; ALTER TABLE cards ADD kept text", first)
    cluster.run("CHECKPOINT")
    copy.go()

    # From here on, only the folder knows of those renames.
    cluster.run("CHECKPOINT", f"CREATE DATABASE middle TEMPLATE mould STRATEGY {strategy}")
    cluster.psql("VACUUM FULL pg_class", "middle")
    cluster.psql(
        "CREATE SCHEMA s; ALTER TABLE people SET SCHEMA s; ALTER TABLE s.people RENAME TO users", "middle"
    )
    cluster.run(
        f"CREATE DATABASE {second} TEMPLATE middle STRATEGY {strategy}", f"CREATE DATABASE {restored}"
    )
    cluster.psql("CREATE TABLE cards AS SELECT 'secret' AS digits, 'kept' AS kept", restored)
    copy.go()
    cluster.psql("INSERT INTO s.users VALUES (2, 'bob', 'secret', 'kept')", second)
    copy.go()

    def rows(table):
        return sorted(copy.clickhouse.query(f"SELECT * EXCEPT '^(_|id)' FROM {table}"))

    assert rows(f"{second}.s_users") == sorted([hashed(name), "kept"] for name in ("ann", "bob"))
    assert rows(f"{second}.old_log") == rows(f"{second}.pay") == [[hashed("ann")]]
    assert rows(f"{restored}.cards") == [["kept"]]
    assert copy.clickhouse.query(f"SHOW TABLES FROM {second} LIKE 'safe'") == []
    copy.compare()


def test_a_follower_of_a_server_traces_the_renames_of_a_template(designed, cluster, own):
    cluster.run("CREATE DATABASE pattern", f"CREATE DATABASE {own}_a")
    cluster.psql("CREATE TABLE people (id int PRIMARY KEY, ssn text)", "pattern")
    cluster.psql("CREATE TABLE other (id int)", f"{own}_a")
    copy = designed("SELECT 1", 'exclude-column = ["people.ssn"]')
    copy.source = [cluster.archive, "--dsn", cluster.dsn, "--start", cluster.lsn(), "--changes-only"]
    copy.target = lambda: ["--url", copy.url, "--dbname", f"{own}_*"]
    copy.go()
    query = f"""SELECT name FROM system.columns
        WHERE database = '{own}_b' AND table = 'people' AND NOT startsWith(name, '_')"""
    with copy.following("--config", copy.config) as process:
        cluster.psql("ALTER TABLE people RENAME ssn TO code", "pattern")
        cluster.run("CHECKPOINT", "CHECKPOINT", f"CREATE DATABASE {own}_b TEMPLATE pattern")
        cluster.psql("INSERT INTO people VALUES (1, 'secret')", f"{own}_b")
        cluster.flush()
        copy.wait_for(process, lambda: copy.clickhouse.query(query), "the new database's table")
    assert copy.clickhouse.query(query) == [["id"]]


def test_a_version_that_expires_brings_no_older_one_back(designed):
    copy = designed(
        """CREATE TABLE t (id int PRIMARY KEY, day date NOT NULL);
        INSERT INTO t SELECT g, '2100-01-01' FROM generate_series(1, 3) g""",
        """[tables.t]
        ttl = "toDate(day) + interval 1 day"
        settings = { max_bytes_to_merge_at_max_space_in_pool = 1 }""",
    )
    copy.go()
    copy.go("UPDATE t SET day = '2001-01-01' WHERE id = 1; UPDATE t SET day = day + 1 WHERE id = 2")
    copy.sql("ALTER TABLE t MATERIALIZE TTL SETTINGS mutations_sync = 2")
    assert copy.rows("SELECT id, day FROM t FINAL ORDER BY id") == [("2", "2100-01-02"), ("3", "2100-01-01")]
    copy.compare()


def test_a_ttl_on_the_commit_time_counts_from_the_load(designed):
    moment = "toDateTime(_commit_ts) + interval 1 year"
    ttl = f'ttl = "{moment}"\n'
    copy = designed(
        """CREATE TABLE t (id int PRIMARY KEY) PARTITION BY RANGE (id);
        CREATE TABLE low PARTITION OF t FOR VALUES FROM (0) TO (5); INSERT INTO t VALUES (1), (2);
        CREATE TABLE high AS SELECT 7 AS id; ALTER TABLE high ADD PRIMARY KEY (id);
        CREATE TABLE later AS SELECT 1 AS id; CREATE TABLE by_hand AS TABLE later;
        CREATE TABLE plain AS TABLE later""",
        f"[tables.t]\n{ttl}",
    )
    copy.go()
    copy.sql(f"ALTER TABLE by_hand MODIFY TTL {moment} SETTINGS mutations_sync = 2")
    assert copy.rows("SELECT id FROM by_hand") == [("1",)]
    copy.config.write_text(f"[tables.t]\n{ttl}[tables.later]\n{ttl}[tables.renamed]\n{ttl}")
    copy.go(more=["--reload", "by_hand"])
    copy.sql("TRUNCATE plain")
    copy.walsift(
        "compare", *copy.arguments("--config", copy.config, "--dsn", copy.cluster.dsn, "--repair")[1:]
    )
    copy.go(
        "ALTER TABLE plain RENAME TO renamed",
        "ALTER TABLE t ATTACH PARTITION high FOR VALUES FROM (5) TO (9)",
        "UPDATE t SET id = 3 WHERE id = 2",
    )
    for table in "t", "later", "by_hand", "renamed":
        copy.sql(f"ALTER TABLE {table} MATERIALIZE TTL SETTINGS mutations_sync = 2")
    assert copy.differences() == []
    assert copy.rows("SELECT argMax(id, _commit_ts) FROM t FINAL") == [("3",)]
    copy.compare()


def test_a_follower_makes_a_ttl_safe_that_is_added_to_a_designed_table(designed):
    copy = designed(
        """CREATE TABLE t (id int PRIMARY KEY, day date NOT NULL, email text);
        INSERT INTO t SELECT g, '2100-01-01', 'ann' FROM generate_series(1, 3) g""",
        """[tables.t]
        mode = "keep-deleted"
        columns.email.hash = true
        settings = { max_bytes_to_merge_at_max_space_in_pool = 1 }""",
    )
    copy.go()
    copy.source.insert(1, copy.cluster.data / "pg_wal")
    with copy.following("--config", copy.config) as process:
        copy.sql("ALTER TABLE t MODIFY TTL toDate(day)")
        copy.cluster.run("UPDATE t SET day = '2001-01-01' WHERE id = 1; DELETE FROM t WHERE id = 2")
        copy.wait_for(process, lambda: "(id, _rel, day)" in copy.definition("t"), "the new sorting key")
    copy.go("UPDATE t SET day = day + 1 WHERE id = 3")
    copy.sql("ALTER TABLE t MATERIALIZE TTL SETTINGS mutations_sync = 2")
    assert copy.rows("SELECT id, day, _is_deleted, email FROM t FINAL ORDER BY id") == [
        ("2", "2100-01-01", "true", hashed("ann")),
        ("3", "2100-01-02", "false", hashed("ann")),
    ]
    copy.compare()


def test_a_default_need_not_suit_a_table_that_has_a_design_of_its_own(designed):
    defaults = '[tables."*.*"]\norder-by = ["day"]\ncolumns.v.type = "Date"\n[tables.t]\n'
    copy = designed("CREATE TABLE t AS SELECT 1 AS id, true AS v", f'{defaults}order-by = ["day"]')
    assert "order-by reads day" in copy.go(status=2).stderr
    copy.config.write_text(f'{defaults}partition-by = "id % 2"')
    assert "Date is no type for the column v" in copy.go().stderr
    assert "PARTITION BY id % 2" in copy.definition("t")
    assert copy.differences() == []


def test_a_reload_from_an_older_backup_seals_no_values_of_a_table_without_hashes(designed):
    copy = designed(
        """CREATE TABLE people (email text); CREATE TABLE t (id int, v text);
        ALTER TABLE t ALTER v SET STORAGE external; INSERT INTO t VALUES (1, repeat('<plain 1>', 900))""",
        "[tables.people]\ncolumns.email.hash = true",
    )
    copy.go()
    older = copy.source[-1]
    for backup in copy.cluster.base_backup(name="later"), older:
        copy.source[-1] = backup
        copy.go(more=["--reload", "t"])
        assert stored_words(copy.out) == {"plain 1"}


def test_no_ttl_may_choose_deleted_rows(designed):
    copy = designed(
        """CREATE TABLE t (id int PRIMARY KEY, day date NOT NULL);
        INSERT INTO t SELECT g, '2100-01-01' FROM generate_series(1, 2) g""",
        "",
    )
    unmerged = "[tables.t]\nsettings = { max_bytes_to_merge_at_max_space_in_pool = 1 }\n"
    for rule in (
        "toDateTime(_commit_ts) where _is_deleted",
        "toDate(day) where id > 0 or not _is_deleted",
        "toDateTime(_commit_ts) where _op = 'update'",
        "toDate(day) where _commit_ts > '1971-01-01'",
        "toDate(day) group by id",
    ):
        copy.config.write_text(f'{unmerged}mode = "keep-deleted"\nttl = "{rule}"')
        assert "bring an older one back" in copy.go(status=2).stderr
    copy.config.write_text(f'{unmerged}ttl = "toDate(day) where (id > 0 or id < 0) and _is_deleted = 0"')
    assert "older one back" not in copy.go("UPDATE t SET day = day + 1").stderr

    copy.config.write_text(unmerged)
    copy.go()
    copy.go("DELETE FROM t WHERE id = 1")
    copy.sql("ALTER TABLE t MODIFY TTL toDateTime(_commit_ts) WHERE _is_deleted SETTINGS mutations_sync = 2")
    assert copy.rows("SELECT id FROM t FINAL ORDER BY id") == [("1",), ("2",)]
    assert "its TTL chooses deleted rows" in copy.go().stderr
    assert copy.rows("SELECT id FROM t FINAL") == [("2",)]
    assert "TTL" not in copy.go("DELETE FROM t").stderr
    copy.sql("ALTER TABLE t MATERIALIZE TTL SETTINGS mutations_sync = 2")
    assert copy.rows("SELECT id FROM t FINAL") == []


@pytest.mark.parametrize("key", ["UNIQUE", "PRIMARY KEY"])
def test_a_key_serves_while_its_values_fit(designed, key):
    kinds = {"d": "date", "t": "timestamptz", "n": "numeric(9, 2)", "a": "int[]"}
    fits = {"d": "'2299-12-31'", "t": "'2020-01-01'", "n": "0", "a": "'{}'"}
    unfit = {"d": "'infinity'", "t": "'infinity'", "n": "'NaN'", "a": "'{{1},{2}}'"}
    copy = designed(
        ";".join(
            f"CREATE TABLE {name} (k {kind} NOT NULL {key}, v int);"
            f"INSERT INTO {name} VALUES ({fits[name]}, 1)"
            for name, kind in kinds.items()
        )
        + f"""; CREATE TABLE loaded (k date NOT NULL {key}); CREATE TABLE later (k date NOT NULL);
        INSERT INTO loaded VALUES ('infinity'), ('9999-12-31'); INSERT INTO later TABLE loaded""",
        '[tables.d]\ncolumns.v.codec = "ZSTD"',
    )

    def keyed():
        query = (
            f"SELECT name FROM system.tables WHERE database = '{copy.database}' AND sorting_key LIKE 'k,%'"
        )
        return {name for (name,) in copy.rows(query)}

    copy.go(*(f"UPDATE {name} SET v = 2" for name in kinds))
    assert keyed() == set(kinds)
    copy.go(f"ALTER TABLE later ADD {key} (k)", "UPDATE later SET k = '9999-01-01' WHERE k = 'infinity'")
    assert keyed() == set(kinds)
    copy.source = [copy.cluster.archive, "--catalog", "/dev/null"]
    copy.go(*(f"INSERT INTO {name} VALUES ({unfit[name]}, 3); UPDATE {name} SET v = -v" for name in kinds))
    copy.go(*(f"UPDATE {name} SET v = v * 2" for name in kinds))
    assert keyed() == set()
    for name in kinds:
        assert copy.rows(f"SELECT v FROM {name} FINAL ORDER BY v") == [("-6",), ("-4",)]
    copy.source = [copy.cluster.archive, "--base-backup", copy.cluster.base_backup(name="later")]
    copy.go(more=["--reload=d", "--as-string=d.k", "--reload=t"])
    assert keyed() == {"d"}
    copy.compare()


def test_a_source_partition_goes_without_a_mutation_of_the_table(designed):
    parts = {"jan": ("01-01", "02-01"), "feb_a": ("02-01", "02-15"), "feb_b": ("02-15", "03-01")}
    copy = designed(
        "CREATE TABLE t (day date PRIMARY KEY) PARTITION BY RANGE (day);"
        + "".join(
            f"CREATE TABLE {name} PARTITION OF t FOR VALUES FROM ('2026-{start}') TO ('2026-{end}');"
            for name, (start, end) in parts.items()
        )
        + "INSERT INTO t SELECT date '2026-01-01' + g FROM generate_series(0, 58) g",
        '[tables.t]\npartition-by = "toYYYYMM(dya)"',
    )
    assert "Did you mean day?" in copy.go(status=2).stderr
    # Only ClickHouse can tell that this is wrong, and by then the export has it.
    copy.redesign("toYYYYMM(dya)", "toYYYYM(day)")
    assert "toYYYYM" in copy.go(status=1).stderr
    copy.redesign("toYYYYM(day)", "toYYYYMM(day)")
    copy.go()
    mutations = f"SELECT command FROM system.mutations WHERE database = '{copy.database}'"
    copy.go("DROP TABLE jan")
    assert not copy.differences() and copy.rows(mutations) == []
    copy.go("DROP TABLE feb_a")
    [(command,)] = copy.rows(mutations)
    assert not copy.differences() and "IN PARTITION ID '202602'" in command
