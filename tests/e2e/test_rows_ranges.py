"""One workload, read in parts, with little memory and with any number of threads."""

import random
import re
import tempfile
from datetime import datetime
from itertools import pairwise

import pytest

from harness import audit
from harness.cluster import lsn_text, lsn_value
from harness.recording import Recording
from wal_editing import set_commit_times

pytestmark = pytest.mark.majors(12, 18)


@pytest.fixture(scope="module")
def recording(walsift, new_module_cluster):
    """Each transaction stays open while two others commit, across checkpoints and segments."""
    cluster = new_module_cluster()
    recording = Recording(
        walsift,
        cluster,
        """CREATE TABLE t (id int PRIMARY KEY, n int, body text); CREATE TABLE altered (id int);
           INSERT INTO t SELECT id, 0, noise(200, id) FROM generate_series(1, 900) id""",
    )
    sessions = [cluster.session() for _ in range(3)]
    for step in range(12):
        sessions[step % 3].run(f"""
            COMMIT; BEGIN; UPDATE t SET n = {step} WHERE id % 9 = {step % 9};
            SAVEPOINT s; INSERT INTO t SELECT 900 + 9 * ({step} * 5 + i) + {step % 9}, 0, noise(9000, i)
            FROM generate_series(1, 5) i""")
        recording.psql(f"ALTER TABLE altered ADD c{step} int DEFAULT {step}; INSERT INTO altered VALUES (1)")
        if step % 3 == 1:
            recording.cut()
    for session in sessions:
        session.run("COMMIT")
    return recording


@pytest.fixture(scope="module")
def events(recording):
    return recording.check()


def part(recording, *options, catalog=None):
    return [e for e in recording.decode(*options, catalog=catalog).json_lines() if e["schema"] != "audit"]


def test_adjacent_ranges_give_each_change_once(recording, events):
    generator = random.Random(1)
    commits = sorted({lsn_value(event["commit_lsn"]) for event in events})
    cuts = {lsn_value(recording.start), commits[-1] + 1}
    cuts |= {commit + generator.choice([-1, 0, 1]) for commit in generator.sample(commits, 5)}
    cuts |= {generator.randrange(commits[0], commits[-1]) for _ in range(3)} | {commits[9] >> 20 << 20}
    for start, end in pairwise(sorted(cuts)):
        catalog = generator.choice([recording.before, recording.after])
        found = part(recording, "--start", lsn_text(start), "--end", lsn_text(end), catalog=catalog)
        assert found == [event for event in events if start <= lsn_value(event["commit_lsn"]) < end]


def test_since_includes_its_time_and_until_does_not(recording, events):
    times = sorted({event["commit_time"] for event in events})
    since, until = times[5], times[-5]
    assert part(recording, "--since", since, "--until", until) == [
        event for event in events if since <= event["commit_time"] < until
    ]
    local = datetime.fromisoformat(until).astimezone(datetime.strptime("-0330", "%z").tzinfo).isoformat(" ")
    assert part(recording, "--since", local) == [event for event in events if event["commit_time"] >= until]


def test_times_before_the_archive(recording, events):
    assert part(recording, "--since", "2001-01-01") == events
    assert part(recording, "--until", "2001-01-01") == []


@pytest.mark.parametrize("command", ["rows", "txns", "top", "export"])
def test_a_time_before_the_first_commit_gets_a_warning(walsift, recording, events, command, tmp_path):
    cluster = recording.cluster
    first = cluster.tool("pg_waldump", "--rmgr=Transaction", cluster.segments()[0], cluster.segments()[-1])
    time = re.search(r"desc: COMMIT (.{26} \w+)", first)[1]
    time = cluster.value(f"SELECT to_char('{time}' AT TIME ZONE 'UTC', 'YYYY-MM-DD HH24:MI:SS.US')")

    def messages(*options):
        more = ["--format=parquet", "--out", tempfile.mkdtemp(dir=tmp_path)] if command == "export" else []
        source = [cluster.archive, "--catalog", recording.after, *more]
        return walsift(command, *source, *options).stderr

    for option in ("--since", "--until"):
        assert re.search(
            f"begins later than {option} 2001-01-01.* first commit is at {time}",
            messages(option, "2001-01-01"),
        )
    assert "begins later" not in messages("--since", events[-1]["commit_time"])
    assert "begins later" not in messages("--since", "2001-01-01", "--start", events[-1]["commit_lsn"])


def test_an_empty_range(recording, events):
    assert part(recording, "--start", events[0]["commit_lsn"], "--end", events[0]["commit_lsn"]) == []


def test_a_range_that_the_archive_does_not_cover_is_an_error(recording):
    assert "starts in this segment" in recording.decode("--start", "0/10", status=1).stderr
    assert "starts in this segment" in recording.decode("--start", "5/0", status=1).stderr
    outcome = recording.decode("--end", "5/0", status=1)
    assert "the WAL ends here" in outcome.stderr
    audit.assert_matches(outcome.json_lines(), recording.expected)


def test_commits_before_the_first_checkpoint_are_left_out_and_counted(record):
    recording = record("CREATE TABLE t (id int)")
    recording.cluster.flush()
    first = recording.cluster.lsn()
    recording.psql("INSERT INTO t VALUES (1); INSERT INTO t VALUES (2); CHECKPOINT; INSERT INTO t VALUES (3)")
    outcome = recording.decode(archive=recording.archive(first), catalog=recording.after)
    audit.assert_matches(outcome.json_lines(), recording.expected[2:])
    assert "left out 2 commits" in outcome.stderr


@pytest.mark.parametrize("options", ["--threads=1", "--threads=7", "--memory=64kB", "--memory=1MB"])
def test_threads_and_memory_change_nothing(recording, events, options):
    assert part(recording, options) == events
    start = events[len(events) // 2]["commit_lsn"]
    assert part(recording, options, "--start", start, catalog=recording.after) == [
        event for event in events if lsn_value(event["commit_lsn"]) >= lsn_value(start)
    ]


def test_what_outgrows_the_memory_goes_to_the_temporary_folder(walsift, recording, tmp_path):
    arguments = ["rows", recording.archive(), "--catalog", recording.before, "--memory=64kB"]
    assert "absent" in walsift(*arguments, env={"TMPDIR": str(tmp_path / "absent")}, status=1).stderr
    walsift(*arguments, env={"TMPDIR": str(tmp_path)})
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize("memory", ["64kB", "1MB"])
def test_pages_transactions_and_large_values_each_outgrow_the_memory(record, memory):
    recording = record(
        "CREATE TABLE t AS SELECT id, 0 n, noise(200, id) body FROM generate_series(1, 2500) id"
    )
    recording.psql("""
        INSERT INTO t SELECT 0, 0, noise(50000, seed) FROM generate_series(1, 8) seed;
        UPDATE t SET n = 1 WHERE id % 20 = 0;
        BEGIN; UPDATE t SET n = 2 WHERE id < 900; SAVEPOINT s; DELETE FROM t WHERE id % 4 = 0; COMMIT;
    """)
    recording.check("--memory", memory)


@pytest.mark.parametrize(
    "edit",
    [
        "UPDATE t SET n = 1 WHERE id % 7 = 0",
        "BEGIN; INSERT INTO t VALUES (0, 0, 'first'); CHECKPOINT; DELETE FROM t WHERE id > 4900; COMMIT",
        "INSERT INTO t VALUES (9000, 0, 'new'), (3, 0, 'old') ON CONFLICT (id) DO UPDATE SET n = 1",
    ],
    ids=["update", "delete", "upsert"],
)
def test_a_table_that_only_grew_is_edited_after_all(record, edit):
    """With little memory, its pages are soon left out. The rollback leaves line pointers to use again."""
    recording = record("CREATE TABLE t (id int PRIMARY KEY, n int, body text)")
    rows = "SELECT id, 0, md5(id::text) FROM generate_series"
    for _ in range(4):
        recording.cut()
    recording.psql(f"""
        BEGIN; INSERT INTO t {rows}(-400, -1) id; ROLLBACK;
        CHECKPOINT; INSERT INTO t VALUES (5000, 0, 'keeps the pages'); VACUUM t;
        INSERT INTO t {rows}(1, 4999) id;
        {edit}; UPDATE t SET n = n + 2 WHERE id % 50 = 1;
    """)
    recording.check("--memory=64kB")


class TestADayOfCommits:
    """Row n is committed at n o'clock, in a segment of its own. For row 13, the clock is set back."""

    @pytest.fixture(scope="class")
    def recording(self, walsift, new_module_cluster):
        recording = Recording(walsift, new_module_cluster(), "CREATE TABLE t (n int)")
        recording.starts = []
        for hour in range(20):
            recording.starts.append(recording.cluster.checkpoint())
            recording.cluster.run(f"INSERT INTO t VALUES ({hour})", "SELECT pg_switch_wal()")
        segments = list(recording.archive().iterdir())
        minutes = {
            change.xid: 60 * n if n != 13 else 12 * 60 - 2 for n, change in enumerate(recording.expected)
        }
        for segment in segments:
            set_commit_times(segment, {xid: minute * 60_000_000 for xid, minute in minutes.items()})
        return recording

    def hours(self, recording, *options, **keywords):
        events = recording.decode("--table=t", *options, catalog=recording.after, **keywords).json_lines()
        return [event["after"]["n"] for event in events]

    def test_a_time_means_the_first_commit_at_or_after_it(self, recording):
        for since, first in (("00:30", 1), ("05:00", 5), ("11:59", 12), ("12:01", 14), ("19:00", 19)):
            assert self.hours(recording, "--since", f"2000-01-01 {since}") == list(range(first, 20))
            assert self.hours(recording, "--until", f"2000-01-01 {since}") == list(range(first))

    def test_an_old_hole_matters_only_to_a_time_that_may_lie_in_it(self, recording):
        archive = recording.archive()
        missing = sorted(archive.iterdir())[8]
        missing.unlink()
        until = ["--until", "2000-01-01 11:00"]
        assert self.hours(recording, "--since", "2000-01-01 09:01", *until, archive=archive) == [10]
        assert self.hours(recording, "--start", recording.starts[9], *until, archive=archive) == [9, 10]
        assert (
            self.hours(
                recording, "--start", recording.starts[9], "--until", "2000-01-01 08:00", archive=archive
            )
            == []
        )
        outcome = recording.decode(
            "--since", "2000-01-01 08:00", archive=archive, catalog=recording.after, status=1
        )
        assert missing.name in outcome.stderr
