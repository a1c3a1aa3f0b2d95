"""`txns` against what the server says of each transaction, pg_waldump's sizes, and real recoveries."""

import os
import random
import re
import shutil
import subprocess
import time
from collections import Counter

import pytest

from harness import audit
from harness.cluster import Cluster, lsn_value
from harness.recording import Recording
from harness.waiting import wait_until
from random_workload import RandomWorkload

XID = "SELECT txid_current() % 4294967296"


def commit(session, *statements):
    """Runs one transaction, and returns its xid."""
    session.run("BEGIN")
    xid = int(session.value(XID))
    session.run(*statements, "COMMIT")
    return xid


def listed(walsift, *arguments, status=0):
    return walsift("txns", *arguments, "--format=json", status=status).json_lines()


def rows_of(transaction):
    return {
        table.get("table") or table["file"]: (table["inserted"], table["updated"], table["deleted"])
        for table in transaction["tables"]
    }


def ddl_of(transaction):
    return [" ".join(step.values()) for step in transaction["ddl"]]


class Story:
    """A day in the life of a small shop. `xids` names its transactions."""

    def __init__(self, cluster, walsift):
        self.cluster, self.walsift, self.xids, self.expected_ddl = cluster, walsift, {}, {}
        cluster.run("CREATE TABLE orders (id int PRIMARY KEY, note text)", "CREATE TABLE log (a int)")
        cluster.run("ALTER TABLE orders ALTER note SET STORAGE external")
        cluster.run("CREATE TABLE parts (a int) PARTITION BY RANGE (a)")
        cluster.run("CREATE TABLE low PARTITION OF parts FOR VALUES FROM (0) TO (10)")
        cluster.run("CREATE TABLE high PARTITION OF parts FOR VALUES FROM (10) TO (20)")
        self.backup = cluster.base_backup()
        self.file = cluster.value(
            "SELECT '1663/' || oid || '/' || pg_relation_filenode('log') FROM pg_database "
            "WHERE datname = current_database()"
        )
        self.start = cluster.checkpoint()
        self._change_rows()
        self._change_tables()
        self._leave_some_open()
        self.snapshot = walsift.snapshot(cluster)
        self.last = cluster.flush()

    def _commit(self, name, *statements):
        self.xids[name] = commit(self.cluster, *statements)

    def _change_rows(self):
        cluster = self.cluster
        slow = cluster.session()
        slow.run("BEGIN", "INSERT INTO log VALUES (1)")
        self.xids["slow"] = int(slow.value(XID))
        self._commit("fill", "INSERT INTO orders SELECT i, repeat('x', 3000) FROM generate_series(1, 200) i")
        cluster.run("CHECKPOINT", "CHECKPOINT")
        time.sleep(0.3)
        self.before_slow_ends = cluster.lsn()
        slow.run("INSERT INTO log VALUES (2)", "COMMIT")
        self._commit(
            "upsert",
            "INSERT INTO orders SELECT generate_series(199, 203) ON CONFLICT (id) DO UPDATE SET note = ''",
        )
        self._commit(
            "savepoints",
            "SAVEPOINT a",
            "INSERT INTO log VALUES (3)",
            "SAVEPOINT b",
            "DELETE FROM log",
            "ROLLBACK TO b",
            "UPDATE log SET a = 0",
        )
        self._commit("move", "INSERT INTO parts VALUES (1), (2)", "UPDATE parts SET a = 11 WHERE a = 1")
        session = cluster.session()
        session.run("BEGIN")
        self.xids["copy"] = int(session.value(XID))
        session.copy_in("COPY log FROM STDIN", "7\n" * 1500)
        session.run("COMMIT", "BEGIN", "DELETE FROM orders")
        self.xids["aborted"] = int(session.value(XID))
        session.run("ROLLBACK")
        self.before_delete = cluster.value("SELECT clock_timestamp()")
        self._commit("delete", "DELETE FROM orders WHERE id > 53")
        self.after_delete = cluster.value("SELECT clock_timestamp()")

    def _change_tables(self):
        for name, statements, expected in [
            (
                "rename",
                "UPDATE orders SET id = 0 WHERE id = 1; ALTER TABLE orders RENAME TO sales; "
                "DELETE FROM sales WHERE id = 0",
                ["rename table public.orders to public.sales"],
            ),
            (
                "rewrite",
                "ALTER TABLE sales ALTER id TYPE bigint; INSERT INTO sales VALUES (1)",
                ["alter table public.sales change the type of column id", "rewrite table public.sales"],
            ),
            (
                "columns",
                "ALTER TABLE sales ADD extra int, DROP note",
                ["alter table public.sales drop column note", "alter table public.sales add column extra"],
            ),
            ("index", "CREATE INDEX by_extra ON sales (extra)", ["create index public.by_extra"]),
            (
                "create",
                "CREATE SCHEMA s; CREATE TYPE s.mood AS ENUM ('ok'); CREATE TABLE s.\"t\x1b\" AS SELECT 1 a",
                ["create schema s", "create type s.mood", "create table s.t\x1b"],
            ),
            (
                "truncate",
                "TRUNCATE sales; CREATE INDEX again ON sales (id)",
                ["truncate table public.sales", "create index public.again"],
            ),
            (
                "empty",
                "CLUSTER sales USING again; TRUNCATE sales",
                ["rewrite table public.sales", "truncate table public.sales"],
            ),
            (
                "partition",
                "CREATE TABLE top PARTITION OF parts DEFAULT",
                ["create table public.top", "attach table public.top to public.parts"],
            ),
            (
                "detach",
                "ALTER TABLE parts DETACH PARTITION high",
                ["detach table public.high from public.parts"],
            ),
            ("drop", "DROP TABLE low, sales", ["drop table public.low", "drop table public.sales"]),
            ("temporary", "CREATE TEMP TABLE scratch AS SELECT 1; DROP TABLE scratch", []),
            ("function", "CREATE FUNCTION f() RETURNS int LANGUAGE sql AS 'SELECT 1'", []),
        ]:
            self._commit(name, statements)
            self.expected_ddl[name] = expected
        self._commit("analyze", "ANALYZE log")

    def _leave_some_open(self):
        for name, gid in [("two_phase", "done"), ("prepared", "it''s stuck")]:
            session = self.cluster.session()
            session.run("BEGIN", "SAVEPOINT a", "INSERT INTO log VALUES (9)")
            self.xids[name] = int(session.value(XID))
            session.run(f"PREPARE TRANSACTION '{gid}'")
        self.cluster.run("COMMIT PREPARED 'done'")
        session.run("BEGIN", "INSERT INTO log VALUES (10)")
        self.xids["open"] = int(session.value(XID))

    def all(self, *arguments, from_backup=False):
        source = ["--base-backup", self.backup] if from_backup else ["--catalog", self.snapshot]
        found = listed(self.walsift, self.cluster.archive, *source, "--start", self.start, *arguments)
        names = {xid: name for name, xid in self.xids.items()}
        return {names[each["xid"]]: each for each in found if each["xid"] in names}

    def text(self, *arguments, status=0):
        return self.walsift(
            "txns", self.cluster.archive, "--catalog", self.snapshot, *arguments, status=status
        )


@pytest.fixture(scope="module")
def story(new_module_cluster, walsift):
    return Story(new_module_cluster(track_commit_timestamp="on"), walsift)


@pytest.mark.every_major
def test_rows_and_ddl_under_the_names_of_their_time(story):
    found = story.all()
    for name, each in story.all(from_backup=True).items():
        assert (ddl_of(each), rows_of(each)) == (ddl_of(found[name]), rows_of(found[name]))
    assert {name: rows_of(each) for name, each in found.items() if each["tables"]} == {
        "slow": {"log": (2, 0, 0)},
        "fill": {"orders": (200, 0, 0)},
        "upsert": {"orders": (3, 2, 0)},
        "savepoints": {"log": (1, 3, 0)},
        "move": {"low": (2, 0, 1), "high": (1, 0, 0)},
        "copy": {"log": (1500, 0, 0)},
        "aborted": {"orders": (0, 0, 203)},
        "delete": {"orders": (0, 0, 150)},
        "rename": {"orders": (0, 1, 0), "sales": (0, 0, 1)},
        "rewrite": {"sales": (1, 0, 0)},
        "create": {"t\x1b": (1, 0, 0)},
        "two_phase": {"log": (1, 0, 0)},
        "prepared": {"log": (1, 0, 0)},
        "open": {"log": (1, 0, 0)},
    }
    for name, each in found.items():
        assert sorted(ddl_of(each)) == sorted(story.expected_ddl.get(name, [])), name


@pytest.mark.few_majors
def test_outcomes_times_and_sizes(story):
    found, cluster = story.all(), story.cluster
    assert set(found) == set(story.xids)
    for name, each in found.items():
        assert each["outcome"] == (name if name in ("aborted", "prepared", "open") else "committed")
        if each["outcome"] == "committed":
            assert (
                cluster.value(f"SELECT pg_xact_commit_timestamp('{each['xid']}') = '{each['time']}'") == "t"
            )
    assert (found["two_phase"]["gid"], found["prepared"]["gid"]) == ("done", "it's stuck")
    assert 0.3 <= float(found["slow"]["min_seconds"]) < 600

    first = cluster.value(f"SELECT pg_walfile_name('{story.start}')")
    text = cluster.tool("pg_waldump", "-p", cluster.archive, "-s", story.start, first, story.last)
    sizes = Counter()
    for size, xid in re.findall(r"/ *(\d+), tx: +(\d+),", text):
        sizes[int(xid)] += int(size)
    for name in ("slow", "fill", "aborted", "rewrite", "open"):
        assert found[name]["size"] == sizes[story.xids[name]]
    top = story.xids["savepoints"]  # the next two are savepoint a and the one that is rolled back
    assert found["savepoints"]["size"] == sizes[top] + sizes[top + 1] + sizes[top + 3]


def test_filters_and_rankings(story):
    def names(*arguments):
        return list(story.all(*arguments))

    assert names("--op=delete", "--outcome=committed") == ["move", "delete", "rename"]
    assert names("--op=delete", "--min-rows=150") == ["aborted", "delete"]
    assert names("--op=delete", "--table=sales") == ["rename"]
    assert names("--table=parts") == ["move", "partition", "detach", "drop"]
    assert names("--op=TRUNCATE,drop") == ["columns", "truncate", "empty", "drop"]
    assert names("--op=ddl") == list(story.expected_ddl)
    assert names("--op=ddl", "--table=s.*") == ["create"]
    assert names("--outcome=prepared", "--outcome=open") == ["prepared", "open"]
    assert names("--xid", story.xids["copy"] + 2**32) == ["copy"]
    assert names("--xid", story.xids["savepoints"] + 1) == ["savepoints"]
    assert "not all of the range" in story.text("--start=FF/0").stderr
    assert names("--since", story.before_delete, "--until", story.after_delete) == ["delete"]
    # The DELETE that is rolled back logs the image of each page that "fill" wrote.
    assert names("--min-size=500kB") == ["fill", "aborted"]
    assert names("--sort=size", "--limit=1", "--outcome=committed") == ["fill"]
    assert names("--sort=rows", "--limit=3") == ["copy", "aborted", "fill"]
    assert names("--sort=duration", "--until", story.before_delete, "--limit=1") == ["slow"]
    assert names("--limit=2") == ["fill", "slow"]
    assert "Did you mean public.orders?" in story.text("--table=ordres", status=2).stderr


def test_adjacent_ranges_give_each_transaction_once_and_whole(story, walsift):
    source = [story.cluster.archive, "--catalog", story.snapshot]
    whole = listed(walsift, *source, "--start", story.start)
    ends = [each["lsn"] for each in whole if each["outcome"] == "committed"]
    for cut in [story.before_slow_ends, *random.Random(1).sample(ends, 3)]:
        parts = listed(walsift, *source, "--start", story.start, "--end", cut) + listed(
            walsift, *source, "--start", cut
        )
        # Only a range that reaches a table's drop knows that an undo would come too late.
        assert [each | {"undo": None} for each in parts] == [each | {"undo": None} for each in whole]


def test_without_a_catalog_files_stand_for_tables(story, walsift):
    found = {each["xid"]: each for each in listed(walsift, story.cluster.archive, "--table", story.file)}
    assert rows_of(found[story.xids["copy"]]) == {story.file: (1500, 0, 0)}
    assert story.xids["fill"] not in found
    dropping = {each["xid"]: each for each in listed(walsift, story.cluster.archive, "--op=truncate")}
    assert dropping[story.xids["truncate"]]["recovery_target"] == story.all()["truncate"]["recovery_target"]
    assert "--catalog" in walsift("txns", story.cluster.archive, "--table=log", status=2).stderr


def test_one_that_began_before_the_wal_is_marked(story, walsift, tmp_path):
    cluster = story.cluster
    session = cluster.session()
    session.run("BEGIN", "INSERT INTO log VALUES (1)")
    xid = int(session.value(XID))
    cluster.flush()
    cluster.run("CHECKPOINT")
    session.run("INSERT INTO log VALUES (2)", "COMMIT")
    later = commit(cluster, "INSERT INTO log VALUES (3)")
    shutil.copy(cluster.archive / cluster.flush(), tmp_path)
    assert {each["xid"]: (each["outcome"], each.get("partial")) for each in listed(walsift, tmp_path)} == {
        xid: ("committed", True),
        later: ("committed", None),
        story.xids["prepared"]: ("open", True),
        story.xids["open"]: ("open", True),
    }


def test_text_says_what_stands_out(story):
    text = story.text("--start", story.start, "--outcome=committed,prepared").stdout
    assert re.search(rf"^ +{story.xids['delete']}  committed .*  public.orders: 150 deleted$", text, re.M)
    assert re.search(rf"largest +{story.xids['fill']},", text)
    assert "ROLLBACK PREPARED 'it''s stuck';" in text
    advised = [int(xid) for xid in re.findall(r"^Transaction (\d+) at", text, re.M)]
    assert advised == [story.xids[name] for name in ("delete", "truncate", "empty", "drop")]
    assert "WAL holds no user names" in text
    assert "\x1b" not in text


def test_damage_ends_the_list_and_names_where_to_go_on(new_cluster, walsift):
    cluster = new_cluster()
    before = commit(cluster, "CREATE TABLE t (a int)")
    straddling = cluster.session()
    straddling.run("BEGIN", "INSERT INTO t VALUES (0)")
    cluster.flush()
    commit(cluster, "INSERT INTO t SELECT generate_series(1, 100)")
    straddling.run("COMMIT")
    victim = cluster.archive / cluster.flush()
    cluster.run("CHECKPOINT")
    after = commit(cluster, "DELETE FROM t")
    cluster.flush()
    content = bytearray(victim.read_bytes())
    content[1000] ^= 0xFF
    victim.write_bytes(content)
    outcome = walsift("txns", cluster.archive, "--format=json", status=1)
    assert outcome.json_lines()[-1]["xid"] == before
    assert victim.name in outcome.stderr
    start = re.search(r"--start (\S+)", outcome.stderr)[1]
    assert [each["xid"] for each in listed(walsift, cluster.archive, "--start", start)] == [after]


def recover(request, cluster, backup, text):
    """Starts a copy of the backup with the settings that `txns` printed."""
    copy = Cluster(cluster.major, cluster.archive)
    request.addfinalizer(copy.destroy)
    subprocess.run(["cp", "-a", backup, copy.data], check=True)
    copy.configure(unix_socket_directories=copy.home, restore_command=f'cp "{cluster.archive}/%f" %p')
    with (copy.data / "postgresql.conf").open("a") as file:
        file.writelines(re.findall(r"^ +(\w+ = .*\n)", text, re.M))
    (copy.data / "recovery.signal").touch()
    copy.start()
    wait_until(lambda: copy.value("SELECT pg_is_in_recovery()") == "f", "the end of recovery")
    return copy


@pytest.mark.few_majors
def test_the_printed_ways_back_work(request, cluster, walsift):
    cluster.run("CREATE TABLE t (id int PRIMARY KEY)", "CREATE TABLE other (a int)", "CREATE DATABASE gone")
    cluster.session("gone").run("CREATE TABLE kept AS SELECT 42 a")
    cluster.restart()
    backup = cluster.base_backup(name="it's a backup")
    snapshot = walsift.snapshot(cluster, "it's a catalog")
    cluster.run("INSERT INTO t SELECT generate_series(1, 500)")
    careless = cluster.session()
    careless.run("BEGIN", "DELETE FROM t WHERE id > 100")
    cluster.run("INSERT INTO other VALUES (1)")  # the last commit before it must survive
    careless.run("COMMIT")
    cluster.run("INSERT INTO other VALUES (2)", "TRUNCATE other", "DROP DATABASE gone")
    cluster.flush()

    def advice(*arguments):
        return walsift("txns", cluster.archive, "--catalog", snapshot, *arguments).stdout

    copy = recover(request, cluster, backup, advice("--op=delete", "--table=t"))
    assert copy.run("SELECT (SELECT count(*) FROM t), (SELECT count(*) FROM other)") == [("500", "1")]
    copy = recover(request, cluster, backup, advice("--op=truncate", "--table=other"))
    assert copy.run("SELECT (SELECT count(*) FROM t), (SELECT count(*) FROM other)") == [("100", "2")]
    copy = recover(request, cluster, backup, advice("--op=drop"))
    assert copy.session("gone").value("SELECT a FROM kept") == "42"

    [command] = re.findall(r"to undo it +(.*)", advice("--table=t"))
    path = {"PATH": f"{walsift.path.parent}:{os.environ['PATH']}"}
    cluster.psql(
        subprocess.run(command, shell=True, env=path, check=True, capture_output=True, text=True).stdout
    )
    assert cluster.value("SELECT count(*) FROM t") == "500"


def test_what_a_failover_lost_and_a_crash_ended(cluster, walsift):
    cluster.run("CREATE TABLE t (a int)")
    standby = cluster.standby(streaming=False)
    straddling = cluster.session()
    straddling.run("BEGIN", "INSERT INTO t VALUES (1)")
    lost = [int(straddling.value(XID))]
    commit(cluster, "INSERT INTO t VALUES (2)")
    standby.catch_up(cluster)
    standby.promote()
    snapshot = walsift.snapshot(standby)
    standby.flush()
    straddling.run("INSERT INTO t VALUES (3)", "COMMIT")
    lost.append(commit(cluster, "INSERT INTO t VALUES (4)"))
    cluster.flush()
    fork = (cluster.archive / "00000002.history").read_text().split()[1]

    found = listed(walsift, cluster.archive, "--catalog", snapshot, "--timeline=1", "--start", fork)
    assert [(each["xid"], rows_of(each)) for each in found] == [
        (lost[0], {"t": (2, 0, 0)}),
        (lost[1], {"t": (1, 0, 0)}),
    ]
    [ended] = listed(walsift, cluster.archive, "--xid", lost[0])
    assert (ended["outcome"], "time" in ended) == ("aborted", False)
    assert lsn_value(ended["lsn"]) >= lsn_value(fork)


@pytest.mark.majors(18)
def test_at_wal_level_logical_a_rolled_back_savepoint_is_folded_in_too(new_cluster, walsift):
    cluster = new_cluster(wal_level="logical")
    cluster.run("CREATE TABLE t (a int)")
    start = cluster.checkpoint()
    xid = commit(cluster, "INSERT INTO t VALUES (1)", "SAVEPOINT a", "DELETE FROM t", "ROLLBACK TO a")
    cluster.flush()
    [found] = listed(walsift, cluster.archive, "--start", start)
    assert (found["xid"], *rows_of(found).values()) == (xid, (1, 0, 0))


def test_a_snapshot_from_after_the_accident_and_beyond_the_archive(cluster, walsift):
    cluster.run("CREATE TABLE gone AS SELECT 1 a", "CREATE TABLE kept (a int)", "CREATE TABLE moved (a int)")
    cluster.run("CHECKPOINT")  # so that reading back does not meet these
    start = cluster.checkpoint()
    accident = commit(cluster, "DELETE FROM gone", "INSERT INTO kept VALUES (1)", "DROP TABLE gone")
    end = cluster.lsn()
    hidden = commit(cluster, "INSERT INTO moved VALUES (1)")
    cluster.flush()
    cluster.run("ALTER TABLE moved RENAME TO elsewhere")
    arguments = [
        "txns",
        cluster.archive,
        "--catalog",
        walsift.snapshot(cluster),
        "--format=json",
        "--start",
        start,
    ]

    outcome = walsift(*arguments, "--xid", accident, "--end", end)
    [found] = outcome.json_lines()
    assert (rows_of(found), ddl_of(found)) == (
        {"gone": (0, 0, 1), "kept": (1, 0, 0)},
        ["drop table public.gone"],
    )
    assert outcome.stderr == ""
    outcome = walsift(*arguments, "--xid", hidden)
    assert "table" not in outcome.json_lines()[0]["tables"][0]
    assert "without names" in outcome.stderr


@pytest.mark.few_majors
def test_a_random_workload_matches_the_trigger(walsift, cluster):
    cluster.restart(max_prepared_transactions=50)
    recording = Recording(walsift, cluster)
    workload = RandomWorkload(cluster, seed=cluster.major, batch=10)
    for _ in range(400):
        workload.step()
    workload.settle()
    expected = Counter((change.xid, change.table, change.op) for change in audit.recorded(cluster))
    cluster.flush()

    found = Counter()
    for each in listed(
        walsift,
        cluster.archive,
        "--catalog",
        recording.before,
        "--start",
        recording.start,
        "--outcome=committed",
    ):
        for table in each["tables"]:
            for op, count in [("insert", "inserted"), ("update", "updated"), ("delete", "deleted")]:
                found[each["xid"], table["table"], op] += table[count] if table["schema"] == "public" else 0
        for step in each["ddl"]:
            found[each["xid"], step["name"].removeprefix("public."), "truncate"] += (
                step["action"] == "truncate"
            )
    assert len(expected) > 50
    assert +found == expected


def test_a_swap_of_files_as_in_pg_repack_is_no_truncate(cluster, walsift):
    cluster.run("CREATE TABLE t AS SELECT 1 a", "CREATE TABLE copy AS TABLE t")
    snapshot = walsift.snapshot(cluster)
    xid = commit(
        cluster,
        """UPDATE pg_class one SET relfilenode = other.relfilenode FROM pg_class other
                             WHERE (one.relname, other.relname) IN (('t', 'copy'), ('copy', 't'))""",
    )
    cluster.flush()
    [found] = listed(walsift, cluster.archive, "--catalog", snapshot, "--xid", xid)
    assert [step["action"] for step in found["ddl"]] == ["rewrite", "rewrite"]
    assert "recovery_target" not in found
