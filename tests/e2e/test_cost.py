"""Going back in the WAL reads no more than a few times what the job needs."""

import pytest

from harness.cost import measure, size_of
from harness.recording import NOISE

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
