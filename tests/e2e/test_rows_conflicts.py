"""Scripts that run on tables which have changed since."""

import subprocess

import pytest

from harness.waiting import wait_until
from scripts import Scene, apply, psql_command, state


@pytest.fixture
def scene_of(walsift, module_cluster):
    module_cluster.reset()
    return lambda schema: Scene(walsift, module_cluster, schema)


def refused(scene, xid, on_conflict="fail"):
    """Returns the conflicts."""
    before = state(scene.cluster)
    done = scene.undo(xid, on_conflict)
    assert not done.succeeded
    assert "nothing was changed" in done.messages
    assert state(scene.cluster) == before
    return done.listed


def applied(scene, xid, on_conflict="fail"):
    """Returns the rows that were left out."""
    done = scene.undo(xid, on_conflict)
    assert done.succeeded, done.messages
    return done.listed


PRICES = """CREATE TABLE p (id int PRIMARY KEY, price int, note text);
            INSERT INTO p SELECT g, g * 10 FROM generate_series(1, 5) g;"""
FAMILY = """CREATE TABLE parent (id int PRIMARY KEY, name text);
            CREATE TABLE child (id int PRIMARY KEY, parent int REFERENCES parent ON DELETE CASCADE);
            INSERT INTO parent VALUES (1, 'a'), (2, 'b'); INSERT INTO child VALUES (1, 1), (2, 2);"""


@pytest.mark.every_major
def test_each_way_to_meet_later_work(scene_of):
    scene = scene_of(PRICES)
    xid = scene.commit("UPDATE p SET price = price * 100")
    scene.commit("""UPDATE p SET price = 77 WHERE id = 1; UPDATE p SET note = 'kept' WHERE id = 2;
                    DELETE FROM p WHERE id IN (3, 4); INSERT INTO p VALUES (3, NULL)""")
    conflicts = [
        "public.p id=1: price is 77, expected 1000",
        "public.p id=3: price is NULL, expected 3000",
        "public.p id=4: the row is gone",
    ]
    assert refused(scene, xid) == conflicts
    assert applied(scene, xid, "skip") == conflicts
    assert scene.table("p") == ["(1,77,)", "(2,20,kept)", "(3,,)", "(5,50,)"]
    assert applied(scene, xid, "overwrite") == conflicts[2:]
    assert scene.table("p") == ["(1,10,)", "(2,20,kept)", "(3,30,)", "(5,50,)"]


def test_a_delete_takes_no_later_value_with_it(scene_of):
    scene = scene_of(PRICES)
    xid = scene.commit("INSERT INTO p VALUES (6, 0), (7, 0), (8, 0)")
    scene.commit("""ALTER TABLE p ADD stock int DEFAULT 1;
                    UPDATE p SET note = '' WHERE id = 6; UPDATE p SET stock = 2 WHERE id = 7""")
    assert applied(scene, xid, "skip") == [
        "public.p id=6: note is '', expected NULL",
        "public.p id=7: stock, a newer column, is 2",
    ]
    assert scene.table("p")[5:] == ['(6,0,"",1)', "(7,0,,2)"]


def test_work_between_the_chosen_transactions_is_a_conflict(scene_of):
    scene = scene_of(PRICES)
    first = scene.commit("UPDATE p SET price = 1 WHERE id < 3")
    scene.commit("UPDATE p SET price = 2 WHERE id = 1; UPDATE p SET note = 'kept' WHERE id = 2")
    second = scene.commit("UPDATE p SET price = 3 WHERE id < 3")
    assert applied(scene, f"{first},{second}", "skip") == [
        "public.p id=1: price was also changed between the chosen changes"
    ]
    assert scene.table("p")[:2] == ["(1,3,)", "(2,20,kept)"]


def test_two_chosen_changes_of_a_reused_key(scene_of):
    scene = scene_of(PRICES)
    first = scene.commit("DELETE FROM p WHERE id = 1; INSERT INTO p VALUES (6, 0)")
    scene.commit("INSERT INTO p VALUES (1, 11); DELETE FROM p WHERE id = 6")
    second = scene.commit("DELETE FROM p WHERE id = 1; INSERT INTO p VALUES (6, 0)")
    assert sorted(applied(scene, f"{first},{second}", "skip")) == [
        "public.p id=1: its key in p_pkey is in use",
        "public.p id=6: the row is gone",
    ]
    assert [row[1] for row in scene.table("p")] == list("12345")


def test_identical_rows_without_a_key_are_counted(scene_of):
    scene = scene_of("CREATE TABLE t (n int, j json); INSERT INTO t VALUES (1, '{}'), (2, '{}'), (2, '{}');")
    xid = scene.commit("UPDATE t SET n = n + 1")
    scene.commit("UPDATE t SET j = '{ }' WHERE ctid = (SELECT ctid FROM t WHERE n = 3 LIMIT 1)")
    assert applied(scene, xid, "skip") == ["public.t n=3 j={}: the row is gone, or has changed"]
    assert scene.table("t") == ["(1,{})", "(2,{})", '(3,"{ }")']


@pytest.mark.few_majors
@pytest.mark.parametrize("rows", [3, 300])
def test_swapped_keys_keep_their_rows_later_values(scene_of, rows):
    scene = scene_of(f"""CREATE TABLE t (id int PRIMARY KEY, mail text, note int);
                         CREATE UNIQUE INDEX ON t (lower(mail)) WHERE id > 0;
                         INSERT INTO t SELECT g, 'M' || g FROM generate_series(1, {rows}) g;""")
    xid = scene.commit(f"""UPDATE t SET id = -id; UPDATE t SET mail = 'm' || (-id % {rows} + 1);
                           UPDATE t SET id = {rows + 1} + id""")
    scene.commit(f"UPDATE t SET note = {rows + 1} - id; ALTER TABLE t ADD extra serial")
    before = scene.cluster.run("SELECT note, extra FROM t ORDER BY note")
    assert applied(scene, xid) == []
    assert scene.cluster.run("SELECT id, extra FROM t WHERE mail = 'M' || id ORDER BY note") == before


@pytest.mark.few_majors
@pytest.mark.parametrize(
    ("constraint", "why"),
    [
        ("ALTER TABLE p ADD CONSTRAINT c UNIQUE (price)", "its key in c is in use"),
        ("ALTER TABLE p ADD CONSTRAINT c UNIQUE (price) DEFERRABLE", "its key in c is in use"),
        ("CREATE UNIQUE INDEX c ON p ((price / 2)) WHERE note IS NULL", "its key in c is in use"),
        ("ALTER TABLE p ADD CONSTRAINT c EXCLUDE USING gist (int4range(price, price + 2) WITH &&) DEFERRABLE",
         "its key in c is in use"),
        ("ALTER TABLE p ADD g int GENERATED ALWAYS AS (price * 2) STORED CONSTRAINT c UNIQUE",
         "its key in c is in use"),
        ("ALTER TABLE p ADD CONSTRAINT c CHECK (id > 1)", "it breaks the check c"),
    ],
)  # fmt: skip
def test_constraints_hold_whatever_is_asked(scene_of, constraint, why):
    scene = scene_of(PRICES + "INSERT INTO p SELECT g, g * 10 FROM generate_series(10, 200) g;")
    xid = scene.commit("DELETE FROM p")
    scene.commit(f"INSERT INTO p VALUES (6, 10); {constraint}")
    assert refused(scene, xid, "overwrite") == applied(scene, xid, "skip") == [f"public.p id=1: {why}"]
    assert len(scene.table("p")) == 196


@pytest.mark.majors(15, 18)
def test_nulls_that_are_not_distinct(scene_of):
    scene = scene_of("""CREATE TABLE t (id int PRIMARY KEY, a int[],
                                        UNIQUE NULLS NOT DISTINCT (a) DEFERRABLE);
                        INSERT INTO t VALUES (1, NULL), (2, '{}');""")
    xid = scene.commit("DELETE FROM t")
    scene.commit("INSERT INTO t VALUES (3, NULL)")
    assert refused(scene, xid) == ["public.t id=1: its key in t_a_key is in use"]


def test_no_orphan_is_left_on_either_side(scene_of):
    scene = scene_of(FAMILY)
    xid = scene.commit("DELETE FROM child; INSERT INTO parent VALUES (3), (4)")
    scene.commit("DELETE FROM parent WHERE id = 2; INSERT INTO child VALUES (3, 3)")
    conflicts = [
        "public.parent id=3: rows of public.child refer to it through child_parent_fkey",
        "public.child id=2: child_parent_fkey would find no row in public.parent",
    ]
    assert refused(scene, xid) == refused(scene, xid, "overwrite") == applied(scene, xid, "skip") == conflicts
    assert (scene.table("parent"), scene.table("child")) == (["(1,a)", "(3,)"], ["(1,1)", "(3,3)"])


@pytest.mark.few_majors
def test_skip_gives_no_children_to_the_row_that_took_their_parents_key(scene_of):
    scene = scene_of("""CREATE TABLE tree (shop text, id int, up int, PRIMARY KEY (shop, id),
                                           FOREIGN KEY (up, shop) REFERENCES tree (id, shop)
                                             ON DELETE CASCADE);
                        INSERT INTO tree SELECT s, g, nullif(g - 1, 0)
                          FROM unnest('{a,b}'::text[]) s, generate_series(1, 80) g;""")
    xid = scene.commit("DELETE FROM tree WHERE id = 1")
    scene.commit("INSERT INTO tree VALUES ('a', 2, NULL)")
    assert refused(scene, xid) == ["public.tree shop=a id=2: its key in tree_pkey is in use"]
    listed = applied(scene, xid, "skip")
    assert len([line for line in listed if "depends on a row that is left out" in line]) == 78
    assert scene.cluster.psql("SELECT shop, count(*) FROM tree GROUP BY 1 ORDER BY 1") == "a|2\nb|80"


@pytest.mark.few_majors
def test_partitions_as_parents_and_rows_that_moved_between_them(scene_of):
    scene = scene_of("""CREATE TABLE t (id int PRIMARY KEY, v text) PARTITION BY RANGE (id);
                        CREATE TABLE low PARTITION OF t FOR VALUES FROM (0) TO (10);
                        CREATE TABLE high (v text, id int NOT NULL);
                        ALTER TABLE t ATTACH PARTITION high DEFAULT;
                        CREATE TABLE child (id int REFERENCES t) PARTITION BY HASH (id);
                        CREATE TABLE all_children PARTITION OF child FOR VALUES WITH (MODULUS 1, REMAINDER 0);
                        INSERT INTO t SELECT generate_series(1, 4);""")
    xid = scene.commit("UPDATE t SET id = id + 10")
    scene.commit(
        "UPDATE t SET v = 'x' WHERE id = 11; INSERT INTO t VALUES (2, 'y'); INSERT INTO child VALUES (13)"
    )
    assert len(refused(scene, xid)) == 3
    assert len(applied(scene, xid, "skip")) == 6
    assert scene.table("t") == ["(11,x)", "(12,)", "(13,)", "(2,y)", "(4,)"]


@pytest.mark.majors(18)
def test_a_foreign_key_with_a_period(scene_of):
    scene = scene_of("""CREATE TABLE room (id int4range, open int4range,
                                           PRIMARY KEY (id, open WITHOUT OVERLAPS));
                        CREATE TABLE stay (id int4range, during int4range,
                                           FOREIGN KEY (id, PERIOD during) REFERENCES room (id, PERIOD open));
                        INSERT INTO room VALUES ('[1,2)', '[0,5)');""")
    xid = scene.commit("INSERT INTO room VALUES ('[1,2)', '[5,9)')")
    scene.commit("INSERT INTO stay VALUES ('[1,2)', '[4,6)')")
    refused(scene, xid)
    scene.commit("UPDATE stay SET during = '[3,5)'")
    assert applied(scene, xid) == []


def test_a_trigger_that_fires_all_the_same_cannot_spoil_the_result(scene_of):
    scene = scene_of(FAMILY)
    xid = scene.commit("DELETE FROM child")
    for body, message in [
        ("NEW.parent := 9; RETURN NEW", "break the foreign key"),
        ("RETURN NULL", "kept rows"),
    ]:
        trigger = f"""BEGIN; CREATE FUNCTION f() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN {body}; END $$;
                      CREATE TRIGGER f BEFORE INSERT ON child FOR EACH ROW EXECUTE FUNCTION f();
                      ALTER TABLE child ENABLE ALWAYS TRIGGER f;"""
        assert message in apply(scene.cluster, trigger + scene.script(xid)).messages
    assert scene.table("child") == [""]


def test_a_tables_own_functions_and_types_work_as_in_its_sessions(scene_of):
    scene = scene_of("""CREATE EXTENSION ltree; CREATE DOMAIN positive AS int NOT NULL CHECK (VALUE > 0);
        CREATE FUNCTION one() RETURNS int IMMUTABLE LANGUAGE sql AS 'SELECT 1';
        CREATE FUNCTION f(a int) RETURNS int IMMUTABLE LANGUAGE plpgsql AS 'BEGIN RETURN a + one(); END';
        CREATE TABLE t (path ltree PRIMARY KEY, n positive CHECK (f(n) > 0),
                        s positive, t regclass, ctid_ bit(2));
        CREATE UNIQUE INDEX ON t (f(n));
        INSERT INTO t VALUES ('a.b', 1, 1, 't', '10'), ('c', 2, 1, 't', '01');""")
    before = state(scene.cluster)
    xid = scene.commit(
        "UPDATE t SET n = 3, t = 'pg_class' WHERE n = 1; UPDATE t SET s = 2, ctid_ = '11' WHERE n = 2"
    )
    assert applied(scene, xid) == []
    assert state(scene.cluster) == before


def test_a_truncate_is_redone_only_for_rows_that_are_older(scene_of):
    scene = scene_of(PRICES)
    cluster = scene.cluster
    copy = cluster.standby(streaming=False, restore_command="false", archive_mode="off")
    copy.promote()
    scene.start = cluster.lsn()
    for _ in range(3):
        cluster.run("BEGIN", "INSERT INTO p VALUES (7)", "ROLLBACK")
    xid = scene.commit("INSERT INTO p VALUES (8); TRUNCATE p; INSERT INTO p VALUES (1, 1)")
    copy.run("INSERT INTO p VALUES (9)")
    failed = apply(copy, scene.script(xid, form="sql"))
    assert failed.listed == ["public.p id=9: TRUNCATE would remove it, and it may be later work"]
    assert copy.value("SELECT count(*) FROM p") == "6"
    assert apply(copy, scene.script(xid, "skip", "sql")).succeeded
    assert copy.psql("TABLE p ORDER BY id") == "1|1|\n9||"
    assert apply(copy, scene.script(xid, "overwrite", "sql")).succeeded
    assert copy.psql("TABLE p") == "1|1|"
    copy.stop("immediate")


def test_a_value_that_cannot_be_checked_is_a_conflict(scene_of):
    scene = scene_of("CREATE EXTENSION seg; CREATE TABLE t (id int PRIMARY KEY, opaque seg);")
    xid = scene.commit("INSERT INTO t VALUES (1, '1 .. 2')")
    done = apply(scene.cluster, scene.rows("undo", status=3).stdout)
    assert done.listed == ["public.t id=1: opaque cannot be checked, as its expected value is unknown"]
    assert applied(scene, xid, "overwrite") == []
    assert scene.table("t") == [""]


def test_columns_may_have_the_names_that_the_script_uses(scene_of):
    names = [
        "n",
        "op",
        "mask",
        "note",
        "why",
        "tab",
        "tid",
        "rel",
        "k1",
        "c1",
        "s",
        "t",
        "m",
        "image",
        '"%s $q$"',
    ]
    columns = ", ".join(f"{name} int DEFAULT 0 CHECK ({name} >= 0)" for name in names)
    scene = scene_of(f"""CREATE TABLE s ({columns}, PRIMARY KEY (n), UNIQUE (tid, "%s $q$"));
                         CREATE TABLE "%I$$" ({columns}, CONSTRAINT "%1$s" FOREIGN KEY (rel) REFERENCES s);
                         INSERT INTO s (n, tid) VALUES (0, 0), (1, 1);
                         INSERT INTO "%I$$" (n) VALUES (0), (1);""")
    xid = scene.commit(
        """UPDATE s SET tid = 2, "%s $q$" = n; UPDATE "%I$$" SET rel = 1;
           INSERT INTO s (n, tid) VALUES (2, 3)"""
    )
    scene.commit('UPDATE s SET "%s $q$" = 5 WHERE n = 1; DELETE FROM "%I$$" WHERE n = 1')
    assert applied(scene, xid, "skip")[0] == 'public.s n=1: "%s $q$" is 5, expected 1'
    assert scene.cluster.psql('SELECT n, tid FROM s ORDER BY n; SELECT rel FROM "%I$$"') == "0|0\n1|2\n0"


@pytest.mark.few_majors
def test_sequences_move_only_forwards(scene_of):
    scene = scene_of("""CREATE SEQUENCE down INCREMENT -1;
        CREATE TABLE t (a serial, b int GENERATED ALWAYS AS IDENTITY,
                        c int DEFAULT nextval('down'), d serial) PARTITION BY HASH (a);
        CREATE TABLE whole PARTITION OF t FOR VALUES WITH (MODULUS 1, REMAINDER 0);""")
    xid = scene.commit("INSERT INTO t SELECT FROM generate_series(1, 5)")
    scene.commit("TRUNCATE t RESTART IDENTITY; ALTER SEQUENCE down RESTART; SELECT setval('t_d_seq', 50)")
    scene.cluster.psql(scene.script(xid, form="sql"))
    assert scene.cluster.run("INSERT INTO t DEFAULT VALUES RETURNING *") == [("6", "6", "-6", "51")]


def test_a_sequence_keeps_its_step_and_a_next_value(scene_of):
    scene = scene_of("""CREATE SEQUENCE odd INCREMENT 2; CREATE SEQUENCE ring MAXVALUE 500 CYCLE;
        CREATE TABLE t (a serial, b int DEFAULT nextval('odd'), c int DEFAULT nextval('ring'));
        INSERT INTO t DEFAULT VALUES; INSERT INTO t VALUES (2147483647, 100, 400);""")
    done = scene.undo(scene.commit("DELETE FROM t"))
    assert done.messages == "INFO:  moved the sequence public.odd from 1 to 101\n"
    assert scene.cluster.run("INSERT INTO t DEFAULT VALUES RETURNING *") == [("2", "103", "2")]


@pytest.mark.few_majors
def test_the_constraints_of_a_domain_are_conflicts(scene_of):
    scene = scene_of("""CREATE DOMAIN base int; CREATE DOMAIN amount base;
        CREATE TABLE t (id int PRIMARY KEY, v amount); INSERT INTO t VALUES (1, -1), (2, 2), (3, NULL);""")
    xid = scene.commit("DELETE FROM t")
    scene.commit("ALTER DOMAIN base ADD CONSTRAINT c CHECK (VALUE > 0); ALTER DOMAIN amount SET NOT NULL")
    conflicts = ["public.t id=1: v breaks the check c", "public.t id=3: v must not be NULL"]
    assert refused(scene, xid) == applied(scene, xid, "skip") == conflicts
    assert scene.table("t") == ["(2,2)"]


def test_large_objects_are_counted_as_left_out(scene_of):
    scene = scene_of("""CREATE TABLE t (id int PRIMARY KEY, body oid);
                        INSERT INTO t VALUES (1, lo_from_bytea(0, 'hello'));""")
    outcome = scene.rows("undo", "--xid", scene.commit("SELECT lo_unlink(body) FROM t; DELETE FROM t"))
    assert "pg_largeobject: 1 deleted" in outcome.stderr
    assert "pg_largeobject: 1 deleted" in outcome.stdout


@pytest.mark.majors(15, 18)
def test_one_run_names_all_missing_privileges_and_they_are_enough(walsift, cluster):
    schema = """CREATE ROLE app; CREATE TABLE parent (id int PRIMARY KEY); INSERT INTO parent VALUES (1);
                CREATE TABLE child (id serial, parent int REFERENCES parent); INSERT INTO child VALUES (7, 1);
                ALTER TABLE parent ENABLE ROW LEVEL SECURITY;"""
    scene = Scene(walsift, cluster, schema)
    script = "SET ROLE app;" + scene.script(scene.commit("DELETE FROM child"))
    messages = apply(cluster, script).messages
    for needed, grant in [
        ("BYPASSRLS, as row security hides rows of public.parent", "ALTER ROLE app BYPASSRLS"),
        *(
            (f"{privilege} on public.{name}", f"GRANT {privilege.split()[0]} ON {name} TO app")
            for name, privileges in [
                ("child", ["SELECT", "INSERT", "UPDATE or DELETE (for a lock)"]),
                ("parent", ["SELECT", "UPDATE or DELETE (for a lock)"]),
                ("child_id_seq", ["SELECT", "UPDATE"]),
            ]
            for privilege in privileges
        ),
        (
            "SET on the parameter session_replication_role",
            "GRANT SET ON PARAMETER session_replication_role TO app",
        ),
    ]:
        assert needed in messages
        cluster.run(grant)
    assert apply(cluster, script).messages == "INFO:  moved the sequence public.child_id_seq from 1 to 7\n"
    assert scene.table("child") == ["(7,1)"]


@pytest.mark.parametrize(
    ("other_work", "conflict"),
    [
        ("UPDATE parent SET name = 'later' WHERE id = 3", "name is later, expected c"),
        ("INSERT INTO child VALUES (3, 3)", "rows of public.child refer to it"),
    ],
)
def test_work_that_commits_while_the_script_runs_is_seen(scene_of, other_work, conflict):
    scene = scene_of(FAMILY)
    cluster = scene.cluster
    script = scene.script(scene.commit("INSERT INTO parent VALUES (3, 'c')"))
    other = cluster.session()
    other.run("BEGIN", other_work)
    with subprocess.Popen(
        psql_command(cluster), stdin=subprocess.PIPE, stderr=subprocess.PIPE, text=True
    ) as psql:
        psql.stdin.write("SET default_transaction_isolation = 'repeatable read';" + script)
        psql.stdin.close()
        wait_until(lambda: cluster.run("SELECT 1 FROM pg_locks WHERE NOT granted"), "the script to wait")
        other.run("COMMIT")
        assert conflict in psql.stderr.read()
    assert len(scene.table("parent")) == 3


def test_no_table_is_scanned_once_for_each_row(scene_of):
    scene = scene_of(FAMILY + "CREATE TABLE bare (parent int REFERENCES parent);")
    xid = scene.commit("""INSERT INTO parent SELECT generate_series(3, 2002);
                          INSERT INTO bare SELECT generate_series(3, 2002)""")
    read = "SELECT seq_tup_read FROM pg_stat_xact_user_tables WHERE relname = 'bare';"
    done = apply(scene.cluster, scene.script(xid).replace("\nCOMMIT;", f"\n{read} COMMIT;"))
    assert scene.table("bare") == [""]
    assert int(done.output) < 20 * 2000
