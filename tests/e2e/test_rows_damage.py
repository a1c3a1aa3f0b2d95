"""Bad input, made from the captures: the result is the right rows or a clear error."""

import os
import random
import re
from dataclasses import dataclass
from pathlib import Path

import pytest

from forged_wal import PAGE
from harness import locations
from harness.cluster import lsn_text, lsn_value
from harness.program import Walsift
from harness.testdata import CAPTURES, unpacked
from wal_editing import RECORD_HEADER, read_record, record_places, write_record

SEED = int(os.environ.get("WALSIFT_SEED", "1"))
TRIALS = int(os.environ.get("WALSIFT_TRIALS", "25"))


@dataclass
class Capture:
    walsift: Walsift
    folder: Path
    major: int

    def __post_init__(self):
        source = CAPTURES / str(self.major)
        self.packed = {path.name: path.read_bytes() for path in sorted((source / "wal").iterdir())}
        self.segments = {path.stem: unpacked(path) for path in sorted((source / "wal").iterdir())}
        self.names = list(self.segments)
        (self.folder / "wal").mkdir(parents=True)
        for name in ("before.json", "after.json"):
            (self.folder / name).write_bytes(unpacked(source / f"{name}.zst"))
        self.range = []
        self.sound = self.decode(self.segments, status=0).json_lines()
        # Without a range, damage at either end looks like a shorter archive.
        end = lsn_text(lsn_value(self.sound[-1]["commit_lsn"]) + 1)
        self.range = ["--start", self.sound[0]["commit_lsn"], "--end", end]

    def decode(self, files, catalog="before.json", status=None):
        for path in (self.folder / "wal").iterdir():
            path.unlink()
        for name, data in files.items():
            (self.folder / "wal" / name).write_bytes(data)
        arguments = [self.folder / "wal", "--catalog", self.folder / catalog, "--format=json", *self.range]
        return self.walsift("rows", *arguments, status=status)

    def assert_right_or_refused(self, outcome):
        events = outcome.json_lines()
        if outcome.status == 0:
            assert events == self.sound
            return
        assert outcome.status == 1, outcome.stderr
        assert events == self.sound[: len(events)]
        if 0 < len(events) < len(self.sound):
            assert events[-1]["xid"] != self.sound[len(events)]["xid"], "a transaction is cut short"
        assert re.search("[0-9A-F]{24}", outcome.stderr) and "hint:" in outcome.stderr, outcome.stderr


@pytest.fixture
def capture(walsift, tmp_path):
    return Capture(walsift, tmp_path, 17)


def changed(data, at, new):
    return data[:at] + new + data[at + len(new) :]


class TestAFaultInTheSecondSegment:
    def refusal(self, capture, replacement):
        """The first segment's rows are given, and the error names the second."""
        files = capture.segments | {capture.names[1]: replacement}
        outcome = capture.decode({name: data for name, data in files.items() if data is not None}, status=1)
        capture.assert_right_or_refused(outcome)
        assert outcome.output and capture.names[1] in outcome.stderr
        return outcome.stderr

    def test_a_flipped_bit(self, capture):
        data = capture.segments[capture.names[1]]
        message = self.refusal(capture, changed(data, 5000, bytes([data[5000] ^ 1])))
        assert "checksum" in message and re.search("0/[0-9A-F]{6,7}", message)

    def test_it_is_missing(self, capture):
        assert "missing" in self.refusal(capture, None)

    def test_it_is_cut_short(self, capture):
        self.refusal(capture, capture.segments[capture.names[1]][: PAGE + 100])

    def test_it_is_of_another_cluster(self, capture):
        assert "cluster" in self.refusal(
            capture, changed(capture.segments[capture.names[1]], 24, b"other id")
        )

    def test_it_is_another_segment(self, capture):
        self.refusal(capture, capture.segments[capture.names[2]])


def test_an_unknown_major_is_refused(capture):
    files = {name: changed(data, 0, b"\x98\xd0") for name, data in capture.segments.items()}
    outcome = capture.decode(files, status=1)
    assert "D098" in outcome.stderr and not outcome.output


def test_a_snapshot_of_another_cluster_is_refused(walsift, capture, tmp_path):
    other = Capture(walsift, tmp_path / "other", 16)
    outcome = capture.decode(capture.segments, catalog=other.folder / "before.json", status=1)
    assert "another cluster" in outcome.stderr and "before.json" in outcome.stderr and not outcome.output


def damaged(capture, pick):
    packed = pick.random() < 0.15
    files = dict(capture.packed if packed else capture.segments)
    name, other = pick.sample(list(files), 2)
    data = files[name]
    at = pick.randrange(len(data.rstrip(b"\0")))
    page = at // PAGE * PAGE
    header_byte = page + pick.randrange(RECORD_HEADER)
    files[name] = pick.choice(
        [
            changed(data, at, bytes([data[at] ^ 1 << pick.randrange(8)])),
            changed(data, header_byte, pick.randbytes(1)),
            changed(data, at, pick.randbytes(pick.randint(1, 600))),
            changed(data, at, bytes(pick.choice([8, 512, 4096]))),
            changed(data, page, bytes(PAGE)),
            changed(data, page, files[other][page : page + PAGE]),
            data[:page].ljust(len(data), b"\0"),
            data[:at],
            data[:at] + data[at + 1 :],
            files[other],
        ]
    )
    if pick.random() < 0.05:
        del files[name]
    return files


@pytest.mark.parametrize("number", locations.MAJORS + locations.OPTIONAL_MAJORS)
def test_random_damage_never_gives_a_wrong_row(walsift, tmp_path, number):
    capture, pick = Capture(walsift, tmp_path, number), random.Random(SEED * 100 + number)
    outcomes = [
        capture.decode(damaged(capture, pick), pick.choice(["before.json", "after.json"]))
        for _ in range(TRIALS)
    ]
    for outcome in outcomes:
        capture.assert_right_or_refused(outcome)
    assert sum(outcome.status for outcome in outcomes) > TRIALS / 3


@pytest.mark.parametrize("number", [12, 18])
def test_nonsense_under_a_right_checksum_never_crashes(walsift, tmp_path, number):
    """What a server with bad memory would write. No reader can tell it from data, so any rows may come."""
    capture, pick = Capture(walsift, tmp_path, number), random.Random(SEED * 100 + number)
    places = {name: list(record_places(data)) for name, data in capture.segments.items()}
    statuses = set()
    for _ in range(2 * TRIALS):
        name = pick.choice(capture.names)
        segment = bytearray(capture.segments[name])
        for record_at in pick.choices(places[name], k=2):
            record = read_record(segment, record_at)
            body = range(RECORD_HEADER, len(record))
            for _ in range(3):
                at = pick.choice(
                    pick.choice([range(4, 8), range(16, 18), body[:96], body[-40:], body]) or [4]
                )
                record[at] = pick.choice([0, 1, 0xFF, pick.randrange(256)])
            write_record(segment, record_at, record)
        outcome = capture.decode(
            capture.segments | {name: segment}, pick.choice(["before.json", "after.json"])
        )
        statuses.add(outcome.status)
    assert {1} <= statuses <= {0, 1, 3}
