"""`dump` against the real pg_waldump of each major."""

import json
import os
import random
import re
import signal
import subprocess
from pathlib import Path

import pytest

import record_workload
from forged_wal import XLOG, ForgedSegment, add_random_records
from harness.cluster import lsn_text, lsn_value

ROOT = Path(__file__).parents[2]
RECORD_LINE = re.compile(
    r"rmgr: (\S+) +len \(rec/tot\): +(\d+)/ *(\d+), tx: +(\d+), lsn: (\S+), prev (\S+), desc: (\S+) (.*)"
)

# The types that the workload does not reach on some major. docs/dump.md lists them too.
ONLY_FORGED = {
    "XLOG/NOOP",
    "Heap/HOT_UPDATE+INIT",
    "CommitTs/SETTS",
    "Gist/ASSIGN_LSN",
}


class Wal:
    """A recorded archive, and both programs."""

    def __init__(self, cluster, walsift):
        self.cluster, self.walsift = cluster, walsift
        self.major, self.folder = cluster.major, cluster.archive
        self.names = [path.name for path in cluster.segments() if path.name.startswith("00000001")]
        self.promoted = [path.name for path in cluster.segments() if path.name.startswith("00000002")]
        self.whole = ["-p", self.folder, self.names[0], self.names[-1]]
        self.part = ["-p", self.folder, self.names[0], self.names[1]]

    def theirs(self, *arguments, env=None, cwd=None):
        command = [self.cluster.bindir / "pg_waldump", *map(str, arguments)]
        return subprocess.run(command, capture_output=True, env=os.environ | (env or {}), cwd=cwd)

    def same(self, *arguments, status=0, env=None, cwd=None):
        """Requires the same output and status from both, and returns the lines."""
        theirs = self.theirs(*arguments, env=env, cwd=cwd)
        assert theirs.returncode == status, theirs.stderr
        ours = self.walsift("dump", *arguments, status=status, env=env, cwd=cwd)
        if ours.output != theirs.stdout:  # pytest's own comparison of so much text takes minutes
            for our_line, their_line in zip(
                ours.output.split(b"\n"), theirs.stdout.split(b"\n"), strict=True
            ):
                assert our_line == their_line
        return theirs.stdout.decode().splitlines()

    def lsns(self, *arguments):
        return [
            lsn_value(lsn) for lsn in re.findall(r", lsn: (\S+),", self.theirs(*arguments).stdout.decode())
        ]

    def forge(self):
        with (self.folder / self.names[0]).open("rb") as file:
            return ForgedSegment(file.read(2))


@pytest.fixture(scope="module")
def wal(new_module_cluster, walsift):
    cluster = new_module_cluster(**record_workload.SETTINGS)
    record_workload.run(cluster)
    return Wal(cluster, walsift)


def types_in(lines):
    return {
        f"{words[1]}/{line.partition('desc: ')[2].split()[0]}"
        for line in lines
        if (words := line.split(None, 2))[0] == "rmgr:"
    }


def known_types(wal, folder):
    """Asks pg_waldump to name every code of every resource manager."""
    segment = wal.forge()
    for rmgr in range(22):
        for info in range(0, 256, 16):
            if (rmgr, info) != (XLOG, 0x40):
                segment.add(rmgr, info, bytes(8))
    path = segment.save(folder)
    table = wal.theirs("--stats=record", path).stdout.decode()
    if wal.major > 12:
        wal.same("--stats=record", path)
    return {name for name in re.findall(r"^(\w+/\S+)", table, re.M) if "UNKNOWN" not in name}


@pytest.mark.every_major
def test_every_record_type_reads_the_same(wal, tmp_path):
    lines = wal.same(*wal.whole) + wal.same("-p", wal.folder, wal.promoted[0], wal.promoted[-1])
    assert known_types(wal, tmp_path) - types_in(lines) <= ONLY_FORGED


def test_the_manual_lists_the_types_that_are_only_forged():
    section = (ROOT / "docs/dump.md").read_text().partition("## How it is tested")[2]
    assert set(re.findall(r"`(\w+/[A-Z_+]+)`", section)) == ONLY_FORGED


@pytest.mark.every_major
def test_forged_records_with_random_fields_read_the_same(wal, tmp_path):
    segment = wal.forge()
    add_random_records(segment, wal.major)
    path = segment.save(tmp_path)

    reached = types_in(wal.same(path))
    wal.same("--stats", path)
    assert ONLY_FORGED & known_types(wal, tmp_path) <= reached


@pytest.mark.every_major
def test_block_details_and_statistics(wal):
    details = "\n".join(wal.same("-b", "-r", "Heap", *wal.whole))
    assert "compression saved" in details
    assert "FPW for WAL verification" in details
    wal.same("--stats", *wal.whole)
    wal.same("--stats", "--xid=1", *wal.part)
    # Early releases of 12 count one kind of transaction record in two rows.
    wal.same("--stats=record", *(["--rmgr=btree"] if wal.major == 12 else []), *wal.whole)
    wal.same("--rmgr=list")


@pytest.mark.few_majors
def test_filters(wal):
    insert = RECORD_LINE.match(
        next(line for line in wal.same("-r", "heap", *wal.part) if "HOT_UPDATE" in line)
    )
    assert wal.same("-x", insert[4], *wal.part)
    assert len(wal.same("-r", "btree", "-n", 7, *wal.part)) == 7
    wal.same("-z", "-n", 100, "-r", "Heap2", *wal.part)
    wal.same("-r", "Storage", "-r", "Standby", "--limit=0", *wal.part)
    if wal.major >= 15:
        file, block = re.search(r"rel (\S+) blk (\d+)", insert[8]).groups()
        assert wal.same("-R", file, "-B", block, *wal.part)
        assert wal.same("-R", file, "-F", "vm", *wal.whole)
        assert wal.same("-w", "-n", 50, *wal.part)
        assert not wal.same("-q", "-z", *wal.part)


@pytest.mark.few_majors
def test_any_start_and_end(wal):
    lsns = wal.lsns(*wal.part)
    generator = random.Random(1)
    page = lsns[len(lsns) // 2] & ~8191
    starts = [
        page,
        page + 1,
        page + 24,
        *(generator.choice(lsns[:-500]) + shift for shift in (0, 0, 1, 8, -1)),
    ]
    for start in starts:
        later = [lsn for lsn in lsns if lsn > start]
        for end in (later[50], later[50] - 1, later[50] - 7, later[50] + 24, (later[50] | 8191) + 1):
            wal.same("-p", wal.folder, "-s", lsn_text(start), "-e", lsn_text(end))
        wal.same("-z", "-p", wal.folder, "-s", lsn_text(start), "-n", 3)
    for end in (lsns[5], lsns[5] + 8, lsns[4]):
        wal.same("-z", "-p", wal.folder, "-s", lsn_text(lsns[5]), "-e", lsn_text(end), status=1)


@pytest.mark.parametrize("zone", ["America/St_Johns", "Asia/Kathmandu", "AAA-3:30", ""])
def test_times_are_local(wal, zone):
    assert wal.same("-r", "Transaction", *wal.part, env={"TZ": zone})


def test_ways_to_name_the_wal(wal, tmp_path):
    first, second = wal.names[:2]
    (tmp_path / "pg_wal").symlink_to(wal.folder)
    start = lsn_text(wal.lsns("-n", 5, wal.folder / second)[-1])
    wal.same(wal.folder / second)
    wal.same("-z", wal.folder / first, second)
    wal.same("-z", first, cwd=wal.folder)
    wal.same("-z", first, cwd=tmp_path)
    wal.same("-z", first, env={"PGDATA": str(tmp_path)})
    wal.same("-z", f"--path={tmp_path}/", first)
    wal.same("-n", 3, "-s", start.lower(), cwd=tmp_path)
    wal.same("-n", 3, "-t", 7, "-s", start, wal.folder / second)
    promoted = lsn_text(wal.lsns("-n", 1, wal.folder / wal.promoted[0])[0])
    wal.same("-n", 3, "-t", "0x2", "-s", promoted, "-p", wal.folder)


def test_getopt_spellings(wal):
    first = wal.names[0]
    assert wal.same(first, "-bwn3", f"-p{wal.folder}")
    assert wal.same("--pa", wal.folder, "--for=main", "--lim", 2, "--t", 1, "--bk", "--", first)
    assert wal.same("--p", wal.folder, "--stats=rmgr", "--re=1663/5/1259", first)


def test_mistakes_fail_as_in_pg_waldump(wal):
    first, second = wal.names[:2]
    wal.same(status=1)
    for mistake in (
        ["--bogus"], ["--s", "0/1"], ["-Y"], ["-r", "nobody"], ["-r", "custom127"], ["-s", "zz"], ["-n", "x"],
        ["-B", 1], ["-R", "1/2"], ["-F", "fork"], ["-t", 0], ["--stats=all"], ["--quiet=1"], ["-s", "F/0"],
        ["-e", "F/0"], [second], [second, second], ["0" * 7 + "1" + "0" * 15 + "1"],
    ):  # fmt: skip
        assert not wal.same("-p", wal.folder, *mistake, first, status=1)
    wal.same("-p", wal.folder / "absent", first, status=1)
    wal.same("-p", wal.folder, first, "-n", status=1)
    assert "--limit" in wal.walsift("dump", "--limt=3", status=1).stderr
    unquoted = wal.walsift("dump", wal.folder, "--since", "2026-03-01", "09:00", status=1)
    assert "--since '2026-03-01 09:00'" in unquoted.stderr


@pytest.mark.few_majors
@pytest.mark.parametrize("damage", ["flipped bit", "zeros to the end"])
def test_damage_and_the_end_of_wal(wal, tmp_path, damage):
    name = wal.names[0]
    offset = wal.lsns(wal.folder / name)[2000] % (1 << 20)
    content = bytearray((wal.folder / name).read_bytes())
    if damage == "flipped bit":
        content[offset + 4] ^= 1
    else:
        content[offset:] = bytes(len(content) - offset)
    (tmp_path / name).write_bytes(content)
    assert len(wal.same(tmp_path / name, status=1)) == 2000
    wal.same("--stats", tmp_path / name, status=1)
    wal.same("-n", 2000, tmp_path / name)


@pytest.mark.majors(16, 18)
def test_saved_page_images(wal, tmp_path):
    def content(folder):
        return {path.name: path.read_bytes() for path in folder.iterdir()}

    arguments = ["-q", "-r", "Heap", *wal.whole]
    wal.theirs(f"--save-fullpage={tmp_path}/theirs", *arguments)
    wal.walsift("dump", f"--save-fullpage={tmp_path}/new/ours", *arguments)
    assert content(tmp_path / "new/ours") == content(tmp_path / "theirs") != {}
    wal.same(f"--save-fullpage={tmp_path}/theirs", *arguments, status=1)


def test_a_link_named_pg_waldump_acts_as_dump(wal, tmp_path):
    (tmp_path / "pg_waldump").symlink_to(wal.walsift.path)
    ours = subprocess.run([tmp_path / "pg_waldump", "-z", *wal.part], capture_output=True, check=True)
    assert ours.stdout == wal.theirs("-z", *wal.part).stdout


def test_a_closed_pipe_ends_it_quietly(wal):
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    with subprocess.Popen(wal.walsift.command("dump", *wal.whole), restore_signals=False, **pipes) as process:
        process.stdout.readline()
        process.stdout.close()
        assert process.stderr.read() == b""
        assert process.wait() == -signal.SIGPIPE


@pytest.mark.few_majors
def test_json_holds_what_the_text_says(wal):
    text = wal.theirs(*wal.whole, env={"TZ": "UTC"}).stdout.decode().splitlines()
    lines = wal.walsift("dump", "--format=json", *wal.whole).output.splitlines()
    assert len(lines) == len(text)
    seen = {}
    for line, theirs in zip(lines, text, strict=True):
        rmgr, size, total, xid, lsn, previous, kind, description = RECORD_LINE.match(theirs).groups()
        seen[rmgr, kind] = seen.get((rmgr, kind), 0) + 1
        if seen[rmgr, kind] > 50:
            continue
        record = json.loads(line)
        assert (record["rmgr"], record["type"], record["xid"]) == (rmgr, kind, int(xid))
        assert (record["size"], record["image_size"]) == (int(total), int(total) - int(size))
        assert [record["lsn"], record["previous_lsn"]] == [lsn_text(lsn_value(x)) for x in (lsn, previous)]
        blocks = re.findall(r"blkref #(\d+): rel (\S+)(?: fork (\w+))? blk (\d+)( FPW)?", description)
        assert [(b["id"], b["file"], b["fork"], b["block"], "image" in b) for b in record["blocks"]] == [
            (int(number), file, fork or "main", int(block), bool(image))
            for number, file, fork, block, image in blocks
        ]
        if (rmgr, kind) == ("Heap", "INSERT"):
            assert record["fields"]["offset"] == int(re.search(r"\d+", description)[0])
        if kind == "COMMIT":
            assert record["fields"]["time"] == description[:26].replace(" ", "T") + "Z"
        if kind == "RESTORE_POINT":
            assert record["fields"]["name"] == description
