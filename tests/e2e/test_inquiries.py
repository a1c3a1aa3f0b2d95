"""Answers that must not mislead someone who asks what happened."""

import re
import shlex

import pytest

from exports import DOCS
from harness.locations import TESTDATA

OPEN = ["--table", "t WHERE (status = 'open')"]


@pytest.fixture
def crossings(record):
    recording = record("CREATE TABLE t (id int PRIMARY KEY, status text); INSERT INTO t VALUES (1, 'new')")
    recording.psql("""UPDATE t SET status = 'open'; UPDATE t SET id = 2; UPDATE t SET status = 'paid';
                      INSERT INTO t VALUES (3, 'open'); DELETE FROM t""")
    return recording


def test_text_shows_an_update_that_crosses_a_row_filter_as_one(walsift, crossings):
    def lines(*options):
        text = walsift("rows", crossings.archive(), "--catalog", crossings.before, *OPEN, *options).stdout
        return [" ".join(line.split()) for line in text.splitlines() if line.startswith(" ")]

    updates = [
        "update public.t id=1 status: 'new' -> 'open' (enters the filter)",
        "update public.t id: 1 -> 2",
        "update public.t id=2 status: 'open' -> 'paid' (leaves the filter)",
    ]
    others = ["insert public.t id=3 status='open'", "delete public.t id=3 status='open'"]
    assert lines() == updates + others
    assert lines("--op=update") == updates
    assert lines("--op=insert,delete") == others


def test_json_suits_a_copy_and_tells_the_real_change(crossings):
    events = crossings.events(*OPEN)
    assert [(event["op"], event.get("source_op")) for event in events] == [
        ("insert", "update"),
        ("update", None),
        ("delete", "update"),
        ("insert", None),
        ("delete", None),
    ]
    assert "before" not in events[0] and "after" not in events[2]


def test_op_drop_finds_a_dropped_column(walsift, record):
    recording = record("CREATE TABLE t (a int, b int NOT NULL); CREATE TABLE other (a int)")
    recording.psql("ALTER TABLE t ALTER b DROP NOT NULL; ALTER TABLE t DROP b; ALTER TABLE other ADD b int")
    source = [recording.archive(), "--catalog", recording.before, "--format=json"]
    for options in (["--op=drop"], ["--op=drop", "--table=t"]):
        [found] = walsift("txns", *source, *options).json_lines()
        assert [step["detail"] for step in found["ddl"]] == ["drop column b"]
    assert walsift("txns", *source, "--op=drop", "--table=other").stdout == ""
    assert walsift("txns", *source, "--op=truncate").stdout == ""


def test_timelines_leads_to_commits_that_only_the_old_primary_has(walsift, cluster):
    cluster.run("CREATE TABLE t (a int)")
    standby = cluster.standby(streaming=False)
    standby.catch_up(cluster)
    lost = cluster.value("INSERT INTO t VALUES (1) RETURNING txid_current()")
    cluster.stop("immediate")
    standby.promote()
    standby.flush()
    text = walsift("timelines", cluster.archive).stdout
    assert "abandoned" not in text
    [command] = re.findall("walsift (txns .*)", text)
    names = {"ARCHIVE": cluster.archive, "OLD_PRIMARY_DATADIR": cluster.data}
    found = walsift(*(names.get(word, word) for word in shlex.split(command)), "--format=json").json_lines()
    assert [transaction["xid"] for transaction in found] == [int(lost)]


def test_the_runbook_shows_a_rows_history_as_it_is_printed(walsift):
    entry = (DOCS / "runbook.md").read_text().split("## A row's history")[1]
    command, shown = re.search(r"(?s)\$ walsift (.*?)\n(.*?)```", entry).groups()
    names = {"archive": "wal"}
    words = [names.get(word, word) for word in shlex.split(command)]
    assert walsift(*words, cwd=TESTDATA / "shop").stdout == shown
