"""A restore command that fails, flaps or hangs, and an archive that has holes, lags or ends too early."""

import json
import os
import random
import shlex
import shutil
import signal
import subprocess
from contextlib import contextmanager
from pathlib import Path

import pytest

from harness.cluster import lsn_value, server_folder
from harness.waiting import wait_until
from wal_files import MEGABYTE, pack, read_files, segment_name, write_files, write_some

SEED = int(os.environ.get("WALSIFT_SEED", "1"))
PGBACKREST_GET = Path(__file__).parents[2] / "tools/walsift-pgbackrest-get"


class Story:
    """One row a segment, then a failover that abandons a row."""

    def __init__(self, walsift, cluster):
        cluster.run("CREATE TABLE t (v text)")
        self.first = cluster.flush()
        self.start = cluster.checkpoint()
        self.early = walsift.snapshot(cluster, "early.json")
        self.source = ["--catalog", self.early, "--start", self.start]
        self.names = []
        for row in "abcde":
            cluster.run(f"INSERT INTO t VALUES ('{row}')")
            self.names.append(cluster.flush())
        self.next_segment = walsift.snapshot(cluster, "next.json")
        self.before_failover = read_files(cluster.archive)
        self.backup = cluster.base_backup("-X", "stream")
        standby = cluster.standby(streaming=False)
        standby.catch_up(cluster)
        standby.restart(restore_command="false")
        cluster.run("INSERT INTO t VALUES ('abandoned')")
        cluster.flush()
        standby.promote()
        standby.run("INSERT INTO t VALUES ('f')")
        standby.flush()
        self.promoted = walsift.snapshot(standby, "promoted.json")
        self.folder = cluster.archive
        self.files = read_files(cluster.archive)

    def up_to(self, name):
        return {other: data for other, data in self.before_failover.items() if other <= name}


@pytest.fixture(scope="module")
def story(walsift, module_cluster):
    return Story(walsift, module_cluster)


def values(text):
    return "".join(json.loads(line)["after"]["v"] for line in text.split("\n")[:-1])


def scripted(folder, archive, failing, failure="exit 1"):
    """A command that fails at the calls with these numbers. They are counted in `calls`."""
    folder.mkdir()
    for number in failing:
        (folder / str(number)).touch()
    (folder / "count").write_text("1\n")
    count = f"read n < {folder}/count; echo $((n + 1)) > {folder}/count; echo %f >> {folder}/calls"
    return f"{count}; if [ -e {folder}/$n ]; then {failure}; fi; exec cp {archive}/%f %p"


# The second cannot be told from an absence.
FAILURES = ["exit 1", "exec cp /lost/%f %p", "echo timeout >&2; exit 7", "echo half > %p; exit 1"]


class TestOutages:
    def rows(self, walsift, story, command):
        """All of the true history, or an error after a part of it."""
        options = ["--restore-command", command, *story.source, "--format=json", "--threads=1"]
        outcome = walsift("rows", story.first, *options, status=None)
        if outcome.status == 0:
            assert values(outcome.stdout) == "abcdef"
        else:
            assert outcome.status == 1 and "restore command" in outcome.stderr
            assert "abcdef".startswith(values(outcome.stdout))
        return outcome

    @pytest.fixture(scope="class")
    def calls(self, walsift, story, tmp_path_factory):
        """The files that are asked for if all goes well."""
        folder = tmp_path_factory.mktemp("calm") / "command"
        assert self.rows(walsift, story, scripted(folder, story.folder, [])).status == 0
        return (folder / "calls").read_text().split()

    @pytest.mark.parametrize(("name", "length"), [("history", 3), ("history", 12), ("last", 1), ("last", 12)])
    def test_one_that_begins_at_the_deciding_file(self, walsift, story, tmp_path, calls, name, length):
        last = max(other for other in story.files if len(other) == 24)
        begin = 1 + calls.index("00000002.history" if name == "history" else last)
        command = scripted(tmp_path / "outage", story.folder, range(begin, begin + length), FAILURES[1])
        assert self.rows(walsift, story, command).status == 0

    @pytest.mark.parametrize("rhythm", ["x.", ".x", ".xx"])
    def test_one_that_flaps_in_a_rhythm(self, walsift, story, tmp_path, rhythm):
        failing = [number for number in range(3, 1000) if rhythm[number % len(rhythm)] == "x"]
        self.rows(walsift, story, scripted(tmp_path / "flaps", story.folder, failing, FAILURES[1]))

    def test_random_ones(self, walsift, story, tmp_path):
        chance = random.Random(SEED)
        for trial in range(int(os.environ.get("WALSIFT_TRIALS", "6"))):
            rate, longest = chance.choice([(0.01, 14), (0.05, 4), (0.15, 1)])
            begins = [number for number in range(1, 400) if chance.random() < rate]
            failing = {begin + step for begin in begins for step in range(chance.randint(1, longest))}
            command = scripted(tmp_path / str(trial), story.folder, failing, chance.choice(FAILURES))
            self.rows(walsift, story, command)

    def test_a_passing_failure_is_told_and_ends_nothing(self, walsift, story, tmp_path):
        command = scripted(tmp_path / "once", story.folder, [2], "echo half > %p; echo reset >&2; exit 1")
        outcome = self.rows(walsift, story, command)
        assert outcome.status == 0 and "reset; trying again" in outcome.stderr

    def test_an_archive_that_grows_with_every_call_has_an_end(self, walsift, story, tmp_path):
        """Each segment comes just after it was first missed."""
        folder = write_files(tmp_path / "archive", story.before_failover)
        grow = f"[ %f = $(printf %%08X%%016X 1 $((0x$(ls {folder} | tail -1 | cut -c9-) + 1))) ]"
        command = f"cp {folder}/%f %p || {{ {grow} && ln {folder}/{story.first} {folder}/%f; exit 1; }}"
        end = ["--end", f"0/{int(story.names[2][16:], 16) * MEGABYTE:X}"]
        options = ["--restore-command", command, *story.source, *end, "--format=json"]
        assert values(walsift("rows", story.first, *options).stdout) == "ab"


@pytest.mark.parametrize("hole", [1, 70, 3000])
def test_a_long_hole_is_not_the_end(walsift, story, tmp_path, hole):
    folder = write_files(tmp_path, story.up_to(story.names[1]))
    gone = int(story.names[2][16:], 16)
    for number in range(gone + hole, gone + 2 * hole + 1):
        os.link(folder / story.first, folder / segment_name(number * MEGABYTE))
    options = ["--restore-command", f"cp {folder}/%f %p", *story.source, "--format=json"]
    outcome = walsift("rows", story.first, *options, status=1)
    assert values(outcome.stdout) == "ab"
    assert story.names[2] in outcome.stderr and "missing" in outcome.stderr


class TestAnEndThatIsTooEarly:
    COMMANDS = (["rows"], ["txns"], ["top"], ["export", "--format=parquet", "--out=out"])

    @pytest.mark.parametrize("command", COMMANDS, ids=lambda command: command[0])
    @pytest.mark.parametrize("witness", ["snapshot", "base backup"])
    def test_is_an_error_each_time(self, walsift, story, tmp_path, command, witness):
        folder = write_files(tmp_path / "archive", story.up_to(story.names[3]))
        source = (
            ["--catalog", story.next_segment] if witness == "snapshot" else ["--base-backup", story.backup]
        )
        options = [*source, "--start", story.start]
        for archive in ([folder], [story.first, "--restore-command", f"cp {folder}/%f %p"]):
            complaint = walsift(*command, *archive, *options, cwd=tmp_path, status=1).stderr
            assert story.names[4] in complaint and f"the {witness} shows" in complaint
        walsift(*command, story.folder, *options, cwd=tmp_path)

    def test_the_segment_that_is_being_written_is_not_missed(self, walsift, story, tmp_path):
        write_files(tmp_path, story.before_failover)
        options = ["--catalog", story.next_segment, "--start", story.start, "--format=json"]
        assert values(walsift("rows", tmp_path, *options).stdout) == "abcde"

    def test_a_partial_file_does_not_stand_for_the_segment(self, walsift, story, tmp_path):
        last = story.names[4]
        write_files(tmp_path, story.up_to(story.names[3]) | {f"{last}.partial": story.files[last][:48]})
        options = ["--catalog", story.next_segment, "--start", story.start]
        assert last in walsift("rows", tmp_path, *options, status=1).stderr

    def test_a_range_that_ends_before_it_is_complete(self, walsift, story, tmp_path):
        write_files(tmp_path, story.up_to(story.names[3]))
        end = ["--end", f"0/{int(story.names[2][16:], 16) * MEGABYTE:X}"]
        for command in ("rows", "txns", "top"):
            walsift(command, tmp_path, "--catalog", story.next_segment, "--start", story.start, *end)

    def test_a_timeline_that_the_archive_lacks(self, walsift, story, tmp_path):
        write_files(tmp_path, story.before_failover)
        complaint = walsift("top", tmp_path, "--catalog", story.promoted, status=1).stderr
        assert "00000002.history" in complaint
        walsift("top", tmp_path, "--catalog", story.promoted, "--timeline", 1)


class Follower:
    def __init__(self, process, folder):
        self.process, self.folder = process, folder

    def _wait_for(self, name, condition, what):
        def holds():
            assert self.process.poll() is None, (self.folder / "errors").read_text()
            return condition((self.folder / name).read_text())

        wait_until(holds, what, 60)

    def gives(self, expected):
        self._wait_for("output", lambda text: len(values(text)) >= len(expected), expected)
        assert values((self.folder / "output").read_text()) == expected

    def says(self, words):
        self._wait_for("errors", lambda text: words in text, words)


@contextmanager
def following(walsift, folder, *arguments):
    """Ends with SIGTERM, which must give status 0 and leave nothing in $TMPDIR."""
    (folder / "tmp").mkdir()
    command = walsift.command("rows", *arguments, "--follow", "--format=json")
    with (folder / "output").open("w") as output, (folder / "errors").open("w") as errors:
        variables = os.environ | {"TMPDIR": str(folder / "tmp")}
        process = subprocess.Popen(command, stdout=output, stderr=errors, env=variables)
    try:
        yield Follower(process, folder)
        process.send_signal(signal.SIGTERM)
        assert process.wait(60) == 0
        assert not any((folder / "tmp").iterdir())
    finally:
        process.kill()
        process.wait()


def put(folder, name, data):
    (folder / ".new").write_bytes(data)
    (folder / ".new").rename(folder / name)


class TestFollowing:
    @pytest.fixture
    def archive(self, story, tmp_path):
        return write_files(tmp_path / "archive", story.up_to(story.names[0]))

    @pytest.fixture(params=["folder", "command"])
    def follower(self, request, walsift, story, archive, tmp_path):
        fetch = f"cp {archive}/%f %p"
        place = [archive] if request.param == "folder" else [story.first, "--restore-command", fetch]
        with following(walsift, tmp_path, *place, *story.source) as follower:
            follower.gives("a")
            yield follower

    def test_segments_come_out_of_order(self, story, archive, follower):
        put(archive, story.names[2], story.files[story.names[2]])
        follower.says(f"waiting for {story.names[1]}")
        put(archive, story.names[1], story.files[story.names[1]])
        follower.gives("abc")
        follower.says("no longer waiting")

    @pytest.mark.parametrize("shape", ["cut", "zeros", "gz", "zst"])
    def test_a_segment_is_half_copied_while_the_next_is_there(self, story, archive, follower, shape):
        name = story.names[1]
        whole = pack(shape, story.files[name]) if shape in ("gz", "zst") else story.files[name]
        put(archive, name, whole[:70].ljust(len(whole) if shape == "zeros" else 0, b"\0"))
        put(archive, story.names[2], story.files[story.names[2]])
        follower.says(f"waiting for {name}")
        with (archive / name).open("r+b") as file:
            file.write(whole)
        follower.gives("abc")

    def test_a_history_comes_half_copied(self, story, archive, follower):
        history = "00000002.history"
        put(archive, history, story.files[history][:2])
        for name in story.files.keys() - {history}:
            put(archive, name, story.files[name])
        follower.says("waiting, as")
        put(archive, history, story.files[history])
        follower.gives("abcdef")

    def test_a_lost_mount_is_told_and_outlasted(self, story, archive, follower):
        away = archive.rename(archive.with_name("away"))
        follower.says("warning")
        write_files(away, story.files)
        away.rename(archive)
        follower.gives("abcdef")

    def test_damage_is_not_waited_for(self, walsift, story, archive):
        data = bytearray(story.files[story.names[1]])
        data[45] ^= 1
        write_files(archive, {story.names[1]: data, story.names[2]: story.files[story.names[2]]})
        assert "checksum" in walsift("rows", archive, *story.source, "--follow", status=1).stderr

    def test_a_failure_with_its_own_status_is_told_and_outlasted(self, walsift, story, archive, tmp_path):
        down = tmp_path / "down"
        fetch = f"[ -e {down} ] && echo no route && exit 1; cp {archive}/%f %p || exit 74"
        with following(walsift, tmp_path, story.first, "--restore-command", fetch, *story.source) as follower:
            follower.gives("a")
            down.touch()
            follower.says("no route; trying again")
            write_files(archive, story.files)
            down.unlink()
            follower.gives("abcdef")
            follower.says("works again")

    def test_a_failover_during_an_outage_that_flaps(self, walsift, story, archive, tmp_path):
        fetch = scripted(tmp_path / "flaps", archive, [], FAILURES[1])
        with following(walsift, tmp_path, story.first, "--restore-command", fetch, *story.source) as follower:
            follower.gives("a")
            calls = len((tmp_path / "flaps/calls").read_text().split())
            for number in range(calls, calls + 90, 3):
                (tmp_path / f"flaps/{number}").touch()
            for name in sorted(story.files, key=len):
                put(archive, name, story.files[name])
            follower.gives("abcdef")

    @pytest.mark.parametrize("when", ["at the start", "while idle"])
    @pytest.mark.parametrize(
        "trouble", ["sleep 600 & echo $! > {0}.pid; wait", "echo 0 > {0}.pid; kill -9 $$"]
    )
    def test_sigterm_ends_a_call_or_a_pause(self, walsift, story, archive, tmp_path, when, trouble):
        down, note = tmp_path / "down", tmp_path / "down.pid"
        fetch = f"if [ -e {down} ]; then trap '' TERM; {trouble.format(down)}; fi; cp {archive}/%f %p"
        if when == "at the start":
            down.touch()
        with following(walsift, tmp_path, story.first, "--restore-command", fetch, *story.source) as follower:
            if when == "while idle":
                follower.gives("a")
                down.touch()
            sleeper = wait_until(lambda: note.exists() and note.read_text().strip(), "the trouble")
        words = Path(f"/proc/{sleeper}/cmdline")
        wait_until(lambda: not words.exists() or not words.read_bytes(), "the command's child to end")


def test_an_export_that_is_stopped_in_a_call_that_hangs_keeps_its_rows(walsift, story, tmp_path):
    hangs = tmp_path / "hangs"
    hang = f"[ %f = {story.names[2]} ] && [ -e {hangs} ] && echo >> {hangs} && sleep 600"
    fetch = f"{hang}; cp {tmp_path}/wal/%f %p"
    write_files(tmp_path / "wal", story.up_to(story.names[1]))
    export = ["export", *story.source, "--format=parquet", "--out", tmp_path / "out"]
    following = [story.first, "--restore-command", fetch, "--follow", "--interval=600"]
    with subprocess.Popen(walsift.command(*export, *following), stderr=subprocess.PIPE, text=True) as process:
        try:
            wait_until(lambda: (tmp_path / "out").exists(), "the export to begin")
            hangs.touch()
            wait_until(hangs.read_text, "the call that hangs")
            process.send_signal(signal.SIGTERM)
            summary = process.communicate(timeout=60)[1]
        finally:
            process.kill()
    assert process.returncode == 0 and "2 rows" in summary
    assert "4 rows" in walsift(*export, story.folder).stderr


def test_wal_g_does_not_fetch_ahead_into_tmpdir(walsift, story, tmp_path):
    """As `wal-g wal-fetch` does, this leaves a process that makes its folder again, unless told not to."""
    (tmp_path / "wal-g").write_text(f"""
        [ "$WALG_DOWNLOAD_CONCURRENCY" = 1 ] || echo "$1" >> {tmp_path}/prefetches
        cp {story.folder}/"$1" "$2" || exit 74
    """)
    fetch = ["--restore-command", f"sh {tmp_path}/wal-g %f %p"]
    walsift("rows", story.first, *fetch, *story.source, env={"WALG_DOWNLOAD_CONCURRENCY": "10"})
    assert not (tmp_path / "prefetches").exists()


def test_a_folder_that_a_command_makes_again_is_removed_again(walsift, story, tmp_path):
    scratch, last = tmp_path / "tmp", tmp_path / "last"
    scratch.mkdir()
    again = f'[ -s {last} ] && mkdir -p "$(cat {last})/.wal-g/prefetch"; dirname %p > {last}'
    fetch = ["--restore-command", f"{again}; cp {story.folder}/%f %p", "--threads=1"]
    walsift("rows", story.first, *fetch, *story.source, env={"TMPDIR": str(scratch)})
    assert not any(scratch.iterdir())


@pytest.mark.majors(15)  # Debian's pgBackRest knows it
def test_pgbackrest_with_archive_async_and_with_no_data_directory(new_cluster, require, walsift):
    require(shutil.which("pgbackrest"), "pgBackRest")
    cluster = new_cluster(archive_command="false")
    home, program = cluster.home, shutil.which("pgbackrest")
    spool, config = server_folder(home / "spool"), home / "pgbackrest.conf"
    config.write_text(
        f"[global]\nrepo1-path={server_folder(home / 'repository')}\nlock-path={home}\nlog-level-file=off\n"
        f"repo1-cipher-type=aes-256-cbc\nrepo1-cipher-pass=secret\nspool-path={spool}\n"
        "[global:archive-get]\narchive-async=y\n"
        f"[main]\npg1-path={cluster.data}\npg1-socket-path={home}\npg1-user=postgres\n"
    )
    config.chmod(0o644)
    options = [f"--config={config}", "--stanza=main"]
    cluster.tool(program, *options, "stanza-create")
    tool = shlex.join([program, *options])
    cluster.restart(archive_command=f"{tool} archive-push %p && cp %p {cluster.archive}/%f")
    write_some(cluster, segments=1)
    cluster.promote()
    cluster.flush()
    cluster.stop("immediate")
    expected = walsift("dump", cluster.archive).stdout
    assert "end_of_recovery" in expected.lower()

    queued = write_files(spool / "archive/main/in", {segment_name(lsn_value("9/0")): b"a standby's"})
    assert walsift("dump", "--restore-command", f"{tool} archive-get %f %p").stdout == expected
    assert [path.read_bytes() for path in queued.iterdir()] == [b"a standby's"]

    shutil.rmtree(cluster.data)
    fetch = ["--restore-command", f"{PGBACKREST_GET} main %f %p --config={config}"]
    assert walsift("dump", *fetch).stdout == expected
