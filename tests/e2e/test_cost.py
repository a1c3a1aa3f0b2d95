"""Going back in the WAL reads no more than a few times what the job needs."""

import itertools
import shutil

import pytest

from exports import Source
from harness.cost import measure, size_of
from harness.recording import NOISE
from harness.s3_proxy import S3Proxy, refusal
from harness.waiting import wait_until

FILLER = "INSERT INTO filler SELECT repeat('x', 1000) FROM generate_series(1, 500);"
DOCS = """CREATE TABLE filler (v text);
          CREATE TABLE docs (id int PRIMARY KEY, n int, body text);
          ALTER TABLE docs ALTER body SET STORAGE EXTERNAL;"""


def sift(walsift, server, catalog, *options, status=0):
    """Returns the events, and how many times the archive was read."""
    server.flush()
    source = [server.archive, "--catalog", catalog]
    cost = measure(walsift, "rows", *source, "--format=json", *options, status=status)
    return cost.json_lines(), cost.read / size_of(server.archive)


@pytest.fixture(scope="module")
def documents(walsift, new_module_cluster):
    """Row 0 is older than the archive, row 1 as old as it, and row 2 is from two checkpoints back."""
    server = new_module_cluster(segment_mb=1)
    server.psql(NOISE + DOCS + "INSERT INTO docs VALUES (0, 0, noise(9000, 0))")
    server.flush()
    for path in server.segments():
        path.unlink()
    server.psql("CHECKPOINT; INSERT INTO docs VALUES (1, 0, noise(9000, 1));")
    others = (
        "INSERT INTO docs SELECT {0} + g, 0, repeat('x', 8000) FROM generate_series(1, 500) g; CHECKPOINT;"
    )
    server.psql("".join(others.format(1000 * i) for i in range(1, 16)))
    server.psql(
        "INSERT INTO docs VALUES (2, 0, noise(9000, 2)); CHECKPOINT; SELECT pg_switch_wal(); CHECKPOINT"
    )
    ranges = []
    for row in range(3):
        start = server.lsn()
        server.run(f"UPDATE docs SET n = 1 WHERE id = {row}")
        ranges.append(["--start", start, "--end", server.lsn()])
    return server, walsift.snapshot(server), ranges


@pytest.mark.parametrize(("row", "most"), [(2, 0.25), (1, 2)], ids=["recent", "old"])
def test_a_large_value_costs_what_its_age_does(walsift, documents, row, most):
    server, catalog, ranges = documents
    [event], passes = sift(walsift, server, catalog, *ranges[row])
    assert event["after"]["body"] == server.value(f"SELECT noise(9000, {row})")
    assert passes < most


def test_a_large_value_that_is_nowhere_is_sought_once(walsift, documents):
    server, catalog, ranges = documents
    [event], passes = sift(walsift, server, catalog, *ranges[0], status=3)
    assert event["after"]["n"] == 1 and passes < 2


@pytest.mark.parametrize(
    ("choice", "shown"),
    [(["--table", "docs (id, n)"], 1), (["--table", "docs WHERE (id = 7)"], 0), (["--op", "insert"], 0)],
    ids=["column-list", "row-filter", "op"],
)
def test_a_large_value_that_is_not_shown_is_not_sought(walsift, documents, choice, shown):
    server, catalog, ranges = documents
    events, passes = sift(walsift, server, catalog, *ranges[0], *choice)
    assert len(events) == shown and passes < 0.15


def test_a_large_value_that_only_the_filter_reads_is_sought(walsift, documents):
    server, catalog, ranges = documents
    [event], _ = sift(walsift, server, catalog, *ranges[2], "--table", "docs (id) WHERE (body <> '')")
    assert event["after"] == {"id": 2}


def test_a_transaction_that_has_partly_left_goes_on_after_its_value_is_found(walsift, new_cluster):
    server = new_cluster(segment_mb=1)
    server.psql(NOISE + DOCS + "INSERT INTO docs VALUES (0, 0, noise(9000)); SELECT pg_switch_wal()")
    start, catalog = server.checkpoint(), walsift.snapshot(server)
    server.run("INSERT INTO docs SELECT generate_series(1, 9000); UPDATE docs SET n = 1 WHERE id = 0")
    events, _ = sift(walsift, server, catalog, "--start", start)
    assert [event["after"]["id"] for event in events] == [*range(1, 9001), 0]
    assert events[-1]["after"]["body"] == server.value("SELECT noise(9000)")


def test_a_table_that_comes_in_while_a_transaction_is_open_loses_no_row(walsift, new_cluster):
    """The scan goes back no further than it must, and renaming a schema does not wait for its tables."""
    server = new_cluster(segment_mb=1)
    server.run("CREATE SCHEMA staging; CREATE TABLE staging.t (id int); CREATE TABLE other (id int)")
    start, catalog = server.checkpoint(), walsift.snapshot(server)
    with server.session() as writer:
        writer.run("BEGIN", "INSERT INTO staging.t VALUES (1)")
        server.psql("INSERT INTO other VALUES (0); CHECKPOINT;" * 6 + "ALTER SCHEMA staging RENAME TO live")
        writer.run("INSERT INTO live.t VALUES (2)", "COMMIT")
    events, _ = sift(walsift, server, catalog, "--start", start, "--table", "live.*", "--op", "insert")
    assert [event["after"] for event in events] == [{"id": 1}, {"id": 2}]


def test_temporary_tables_do_not_make_a_follower_save_its_catalog(cluster, walsift, tmp_path):
    source = Source(cluster, walsift, "CREATE TABLE t (id int)")
    cluster.flush()
    export, metrics = source.export(tmp_path / "out"), tmp_path / "walsift.prom"
    rows = itertools.count(1)

    def states_after(*statements):
        cluster.run(*statements, "INSERT INTO t VALUES (0)")
        cluster.flush()
        line = f"walsift_rows_total {next(rows)}"
        wait_until(lambda: metrics.exists() and line in metrics.read_text().splitlines(), "the row", 60)
        return list(export.folder.glob(".walsift/state-*"))

    with export.spawn("--follow", "--interval", 0.05, "--metrics", metrics) as process:
        try:
            # A session's first temporary table makes its schemas.
            first = states_after("CREATE TEMP TABLE a (id int)")
            assert (
                states_after("CREATE TEMP TABLE b (id serial PRIMARY KEY, v text)", "DROP TABLE a") == first
            )
            assert states_after("TRUNCATE b", "ANALYZE b", "DROP TABLE b") == first
            assert states_after("ALTER TABLE t ADD v text") != first
        finally:
            process.terminate()
        assert process.wait() == 0, process.stderr.read()


def test_a_resumed_export_reads_only_the_head_of_its_snapshot(cluster, walsift, tmp_path):
    source = Source(cluster, walsift, "CREATE TABLE t (id int)")
    cluster.flush()
    export = source.export(tmp_path / "out")
    export.run()
    lean = measure(walsift, *export.arguments).read
    with source.snapshot.open("a") as snapshot:
        snapshot.write(" " * (4 << 20))
    assert measure(walsift, *export.arguments).read < lean + (1 << 20)


def test_many_attaches_do_not_each_cost_a_pass(walsift, new_cluster):
    server = new_cluster(segment_mb=1)
    tables = range(30)
    server.psql(NOISE + DOCS + "CREATE TABLE p (LIKE docs) PARTITION BY LIST (id);")
    server.psql("".join(f"CREATE TABLE s{i} (LIKE docs INCLUDING STORAGE);" for i in tables))
    start, catalog = server.checkpoint(), walsift.snapshot(server)
    steps = (
        f"""INSERT INTO s{i} VALUES ({i}, 0, noise(3000, {i})); {FILLER} {"CHECKPOINT;" * (i % 5 == 0)}
            ALTER TABLE p ATTACH PARTITION s{i} FOR VALUES IN ({i}); UPDATE p SET n = 1 WHERE id = {i};"""
        for i in tables
    )
    server.psql("".join(steps))
    events, passes = sift(walsift, server, catalog, "--start", start, "--table", "p", "--op", "update")
    bodies = [body for (body,) in server.run("SELECT body FROM p ORDER BY id")]
    assert [event["before"]["body"] for event in events] == bodies
    assert passes < 2.5


def test_a_run_from_a_backup_reads_nothing_before_it(walsift, cluster, tmp_path):
    cluster.psql(DOCS + "CHECKPOINT;" + FILLER * 20)
    backup = cluster.base_backup()
    cluster.run("INSERT INTO docs VALUES (1)")
    cluster.flush()
    source = ["--base-backup", backup, "--table", "docs"]
    first = int((backup / "backup_label").read_text().split("(file ")[1][:24], 16)
    needed = tmp_path / "needed"
    needed.mkdir()
    for path in cluster.segments():
        if int(path.name, 16) >= first:
            shutil.copy(path, needed)
    whole, least = (measure(walsift, "rows", archive, *source) for archive in (cluster.archive, needed))
    assert whole.stdout == least.stdout and "id=1" in whole.stdout
    assert whole.read < least.read + (1 << 20)


ACCOUNTS = """CREATE TABLE accounts (id int PRIMARY KEY, n int, pad text) WITH (fillfactor = 95);
              INSERT INTO accounts SELECT g, 0, repeat(md5(g::text), 6) FROM generate_series(1, 60000) g;"""


def scattered_edits(turn):
    """One row of each page changes in every way, and some of the new versions change again."""
    return f"""UPDATE accounts SET n = n + 1 WHERE id % 31 = {turn};
               UPDATE accounts SET pad = pad || pad WHERE id % 310 IN ({turn}, {turn + 10});
               DELETE FROM accounts WHERE id % 620 = {turn + 20};
               VACUUM accounts;
               INSERT INTO accounts SELECT g, 0, 'new' FROM generate_series({turn + 20}, 60000, 310) g
               ON CONFLICT (id) DO UPDATE SET n = -1;
               UPDATE accounts SET n = n + 1 WHERE id % 155 = {turn + 20};"""


def test_of_a_page_only_the_rows_are_kept_that_the_index_knows_will_change(walsift, new_cluster):
    server = new_cluster(segment_mb=1)
    server.psql(ACCOUNTS + "CHECKPOINT;")
    start, early = server.checkpoint(), walsift.snapshot(server, "early.json")
    server.psql("CHECKPOINT;".join(scattered_edits(turn) for turn in range(4)))
    late = walsift.snapshot(server)
    server.run("UPDATE accounts SET n = 9 WHERE id % 3100 = 30")
    options = ["--format=json", "--start", start, "--memory=16MB"]
    server.flush()
    # A later snapshot takes a first pass, which fills the index.
    blind, informed = (
        measure(walsift, "rows", server.archive, "--catalog", c, *options) for c in (early, late)
    )
    assert informed.stdout == blind.stdout
    assert blind.written - len(blind.stdout) > 20 << 20
    assert informed.written - len(informed.stdout) < 2 << 20
    assert informed.read < 2.1 * size_of(server.archive)


def test_redo_points_in_the_midst_of_statements_lose_no_row_and_cost_two_passes(walsift, new_cluster):
    server = new_cluster(segment_mb=1, min_wal_size="2MB", max_wal_size="12MB")
    server.psql(ACCOUNTS)
    start, early = server.checkpoint(), walsift.snapshot(server, "early.json")
    server.psql(
        "".join(
            scattered_edits(turn) + f"UPDATE accounts SET n = 0 WHERE id % 7 = {turn};" for turn in range(4)
        )
    )
    events, passes = sift(walsift, server, walsift.snapshot(server), "--start", start, "--memory=128MB")
    blind, one_pass = sift(walsift, server, early, "--start", start)
    assert events == blind and passes < 2.06 * one_pass


def test_a_row_that_was_not_expected_to_change_is_found_again(walsift, new_cluster):
    server = new_cluster(segment_mb=1)
    server.psql(ACCOUNTS)
    start = server.checkpoint()
    server.psql(scattered_edits(0) + "ALTER SYSTEM SET full_page_writes = off; SELECT pg_reload_conf();")
    wait_until(lambda: server.run("SHOW full_page_writes") == [("off",)], "the setting")
    server.psql("CHECKPOINT; SELECT pg_switch_wal();" * 3)
    server.run("UPDATE accounts SET n = 7 WHERE id = 50005")
    options = ["--start", start, "--op", "update", "--memory=16MB"]
    events, _ = sift(walsift, server, walsift.snapshot(server), *options)
    [(pad,)] = server.run("SELECT pad FROM accounts WHERE id = 50005")
    assert (events[-1]["before"], events[-1]["after"]) == tuple(
        {"id": 50005, "n": n, "pad": pad} for n in (0, 7)
    )


def test_a_flood_of_scattered_updates_does_not_swell_the_index(walsift, new_cluster, tmp_path):
    server = new_cluster(segment_mb=1)
    server.psql("""CREATE TABLE t (id int PRIMARY KEY, n int) WITH (fillfactor = 40);
                   INSERT INTO t SELECT g, 0 FROM generate_series(1, 50000) g;""")
    start, early = server.checkpoint(), walsift.snapshot(server, "early.json")
    shuffled = "SELECT g FROM generate_series(1, 50000) g ORDER BY md5(g::text)"
    update = f"UPDATE t SET n = n + 1 FROM unnest(ARRAY({shuffled})) g WHERE id = g; VACUUM t;"
    server.psql("SET enable_hashjoin = off; SET enable_mergejoin = off;" + update * 4)
    server.flush()
    rows = ["rows", server.archive, "--catalog", early, "--start", start, "--format=json", "--memory=16MB"]
    cold, warm = (measure(walsift, *rows, cache=tmp_path) for _ in range(2))
    assert cold.stdout == warm.stdout and cold.stdout.count('"update"') == 200_000
    assert 0 < size_of(tmp_path) < 0.02 * size_of(server.archive)


def test_an_outage_that_is_met_while_looking_ahead_waits_for_its_turn(walsift, new_cluster, s3):
    server = new_cluster(segment_mb=1)
    server.psql(ACCOUNTS + "CHECKPOINT;")
    start, early = server.checkpoint(), walsift.snapshot(server, "early.json")
    server.psql(scattered_edits(0) + "CHECKPOINT;" + scattered_edits(1))
    late = walsift.snapshot(server)
    server.flush()
    server.run("UPDATE accounts SET n = 9 WHERE id = 1")
    denied = server.flush()
    server.run("UPDATE accounts SET n = 9 WHERE id = 2")
    server.flush()
    url = s3.put(s3.new_url(), {file.name: file.read_bytes() for file in server.segments()})
    with S3Proxy(s3) as proxy:
        proxy.fault = lambda request: refusal(403, "AccessDenied") if denied in request.key else None
        options = ["--format=json", "--start", start, "--memory=16MB", "--no-cache"]
        blind, informed = (
            walsift("rows", url, "--catalog", c, *options, env=proxy.variables, status=1)
            for c in (early, late)
        )
    assert "AccessDenied" in informed.stderr
    assert informed.stdout == blind.stdout and blind.stdout.count('"update"') > 4000
