"""`verify` and `timelines` on real WAL: one fault gives one error, at the place where it was put."""

import json
import random
import re
import shutil
from datetime import datetime

import pytest

from harness.cluster import lsn_text, lsn_value
from wal_files import (
    MEGABYTE,
    PAGE,
    Recording,
    pack,
    read_files,
    segment_name,
    segment_start,
    write_files,
    write_some,
)


@pytest.fixture(scope="module")
def plain(new_module_cluster):
    cluster = new_module_cluster()
    write_some(cluster, segments=8)
    return Recording(cluster)


@pytest.fixture
def verify(walsift, tmp_path):
    """Takes a folder or a dictionary of files, and gives the report with its errors as tuples."""

    def run(files, *options):
        if isinstance(files, dict):
            shutil.rmtree(tmp_path / "archive", ignore_errors=True)
            files = write_files(tmp_path / "archive", files)
        outcome = walsift("verify", files, "--format", "json", *options, status=None)
        report = json.loads(outcome.stdout)
        report["errors"] = [
            (finding["code"], finding["segment"], finding["lsn"] and lsn_value(finding["lsn"]))
            for finding in report["findings"]
            if finding["severity"] == "error"
        ]
        assert outcome.status == (1 if report["errors"] else 0)
        return report

    return run


def error(code, lsn, timeline=1):
    return [(code, segment_name(lsn, timeline), lsn)]


def patched(files, lsn, patch):
    data, offset = files[segment_name(lsn)], lsn % MEGABYTE
    return files | {segment_name(lsn): data[:offset] + patch + data[offset + len(patch) :]}


def flipped(files, lsn, bit=0):
    return patched(files, lsn, bytes([files[segment_name(lsn)][lsn % MEGABYTE] ^ 1 << bit]))


def commits(records):
    return sum(record.is_commit for record in records)


@pytest.mark.every_major
def test_the_counts_are_those_of_pg_waldump(new_cluster, verify, walsift):
    cluster = new_cluster()
    write_some(cluster, segments=2)
    cluster.crash()
    write_some(cluster, segments=1)
    wal = Recording(cluster)
    report = verify(wal.folder)
    assert report["findings"] == []
    assert (report["records"], report["commits"]) == (len(wal.records), commits(wal.records))
    assert (report["segments"], report["system_id"]) == (len(wal.names), wal.system_id)
    last_commit = re.findall(r"desc: COMMIT (\S+ \S+) UTC", wal.text)[-1]
    assert datetime.fromisoformat(report["last_commit_time"]) == datetime.fromisoformat(last_commit + "Z")
    assert verify(cluster.data)["findings"] == []
    assert walsift("verify", wal.folder).stdout.startswith("sound: 0 errors")


def test_any_run_of_segments_is_sound(plain, verify):
    for first, last in ((1, 3), (2, 2), (4, 7)):
        assert verify({name: plain.files[name] for name in plain.names[first : last + 1]})["findings"] == []


def test_a_flipped_bit_is_placed_and_its_cost_is_counted(plain, verify):
    chance = random.Random(1)
    crossing = [r for r in plain.records if r.lsn % MEGABYTE + r.size > MEGABYTE]
    for record in chance.sample(plain.records[1:-2], 25) + crossing + [plain.records[-1]]:
        index = plain.records.index(record)
        on_page = min(record.size, PAGE - record.lsn % PAGE)
        at = record.lsn + chance.randrange(chance.choice([on_page, min(on_page, 24)]))
        report = verify(flipped(plain.files, at, chance.randrange(8)))
        assert report["errors"] == error("bad-checksum", record.lsn)
        (finding,) = report["findings"]
        assert 0 <= record.lsn - lsn_value(finding["reaches_lsn"]) <= 40
        after = plain.records[index + 1 :]
        assert finding["readable_again_lsn"] == (lsn_text(after[0].lsn) if after else None)
        assert finding["stranded_commits"] == commits(after)


@pytest.mark.parametrize("index", [0, 4, -2], ids=["oldest", "middle", "newest"])
def test_each_kind_of_fault_in_a_file(plain, verify, index):
    files = plain.without(plain.names[-1])
    name = plain.names[index]
    start, data = segment_start(name), files[name]
    # A page's count of continued bytes means something only if a record continues there.
    page = next(at for at in range(start + 100 * PAGE, start, -PAGE) if plain.is_crossed(at))
    older = plain.files[plain.names[1]]
    cases = [
        (files | {name: b""}, "truncated-segment", start),
        (files | {name: data[:30]}, "truncated-segment", start + 30),
        (files | {name: data[:-1]}, "truncated-segment", start + MEGABYTE - 1),
        (files | {name: data[: 64 * PAGE]}, "truncated-segment", start + 64 * PAGE),
        (files | {name: pack("zst", data[:777_777])}, "truncated-segment", start + 777_777),
        (files | {name: data + b"\n"}, "oversized-segment", start),
        (files | {name: bytes(MEGABYTE)}, "bad-page-header", start),
        (files | {name: random.Random(1).randbytes(MEGABYTE)}, "bad-page-header", start),
        (patched(files, start, b"\xad\xde"), "bad-page-header", start),
        (patched(files, page, bytes(512)), "bad-page-header", page),
        (patched(files, page, bytes(28 * PAGE)), "bad-page-header", page),
        (flipped(files, page + 2, 6), "bad-page-header", page),
        (flipped(files, page + 5), "bad-page-header", page),
        (flipped(files, page + 9), "bad-page-header", page),
        (flipped(files, page + 16, 3), "bad-page-header", page),
        (files | {name: older}, "recycled-segment", start),
        (patched(files, page, older[page - start :]), "recycled-segment", page),
    ]
    for number, (damaged, code, lsn) in enumerate(cases):
        assert verify(damaged)["errors"] == error(code, lsn), number
    assert verify(files | {name: pack("gz", data)[:-9]})["errors"] == [("bad-compression", name, None)]


def test_a_file_that_was_copied_while_the_server_filled_it(plain, verify):
    start = segment_start(plain.names[4])
    lsn = next(r.lsn for r in plain.records if r.lsn > start + 50 * PAGE + 100)
    stale = (lsn // PAGE + 1) * PAGE
    content = bytes(stale - lsn) + plain.files[plain.names[1]][stale - start :]
    assert verify(patched(plain.files, lsn, content))["errors"] == error("recycled-segment", stale)


def test_zeros_from_a_record_to_the_end_of_a_segment(plain, verify):
    start = segment_start(plain.names[4])
    records = [r for r in plain.records if start < r.lsn < start + MEGABYTE]
    for record in (records[0], records[len(records) // 2], records[-1]):
        files = patched(plain.files, record.lsn, bytes(start + MEGABYTE - record.lsn))
        report = verify(files)
        assert report["errors"] == error("truncated-segment", record.lsn)
        assert 0 <= record.lsn - lsn_value(report["findings"][0]["reaches_lsn"]) <= 40
    assert verify(patched(plain.files, records[9].lsn, bytes(8)))["errors"] == error(
        "bad-checksum", records[9].lsn
    )


def test_a_file_that_begins_with_zeros_and_has_wal_further_in(plain, verify, walsift, tmp_path):
    name = plain.names[4]
    start = segment_start(name)
    for size in (512, 3 * PAGE):
        damaged = {name: bytes(size) + plain.files[name][size:]}
        report = verify(damaged)
        assert report["errors"] == error("bad-page-header", start)
        assert (report["system_id"], report["segment_size"]) == (None, MEGABYTE)
        assert lsn_value(report["findings"][0]["readable_again_lsn"]) < start + size + 2 * PAGE
        # It is no file that a server has only prepared, so the hole before it is not the end.
        files = {earlier: plain.files[earlier] for earlier in plain.names[:3]} | damaged
        assert verify(files)["errors"] == error("missing-segment", start - MEGABYTE)


def test_a_damaged_size_is_blamed_on_its_record(plain, verify):
    crossing = [r for r in plain.records if r.lsn % MEGABYTE + r.size > MEGABYTE]
    before = plain.records[plain.records.index(crossing[0]) - 1]
    for record in (*crossing[:3], before, plain.records[-1]):
        for byte, bit in ((0, 0), (1, 5), (2, 1)):
            assert verify(flipped(plain.files, record.lsn + byte, bit))["errors"] == error(
                "bad-checksum", record.lsn
            )


def test_it_goes_on_past_each_fault(plain, verify):
    names = plain.names
    record = next(r for r in plain.records if r.lsn > segment_start(names[6]) + 5000)
    files = flipped(plain.without(names[1], names[2]), record.lsn + 4) | {names[4]: b""}
    assert verify(files)["errors"] == (
        error("missing-segment", segment_start(names[1]))
        + error("truncated-segment", segment_start(names[4]))
        + error("bad-checksum", record.lsn)
    )


def test_a_bad_spare_copy_is_only_a_warning(plain, verify):
    name = plain.names[3]
    report = verify(plain.files | {f"{name}.gz": pack("gz", plain.files[name])[:5000]})
    assert [(f["severity"], f["code"], f["segment"]) for f in report["findings"]] == [
        ("warning", "bad-copy", name)
    ]


def test_other_writers(plain, new_cluster, verify):
    twin, stranger = new_cluster(), new_cluster(initdb=["--auth=trust"])
    for cluster in (twin, stranger):
        cluster.run("CREATE TABLE differs (a int)")
        write_some(cluster, segments=8)
    for cluster, code in ((twin, "divergent-timeline"), (stranger, "foreign-system")):
        other = Recording(cluster)
        for taken in (plain.names[3:4], plain.names[2:5], plain.names[6:]):
            files = plain.files | {name: other.files[name] for name in taken}
            options = ["--system-id", plain.system_id] * (len(taken) > 1)
            assert verify(files, *options)["errors"] == error(code, segment_start(taken[0]))


def test_backups_reach_as_far_as_the_wal_after_them_is_sound(new_cluster, verify):
    cluster = new_cluster()
    starts = []
    for label in ("monday", "tuesday"):
        backup = cluster.base_backup("--label", label, name=label)
        starts.append(re.search(r"START WAL LOCATION: (\S+)", (backup / "backup_label").read_text())[1])
        write_some(cluster, segments=3)
    cluster.flush()
    files = read_files(cluster.archive)

    def backups(*lost):
        report = verify({name: data for name, data in files.items() if name not in lost})
        assert [backup["start_lsn"] for backup in report["backups"]] == starts
        return [
            (backup["label"], backup["restorable"], backup["reaches_end"]) for backup in report["backups"]
        ]

    first = lsn_value(starts[0])
    assert backups() == [("monday", True, True), ("tuesday", True, True)]
    assert backups(segment_name(first + 2 * MEGABYTE)) == [("monday", True, False), ("tuesday", True, True)]
    assert backups(segment_name(first)) == [("monday", False, False), ("tuesday", True, True)]


@pytest.mark.few_majors
def test_wal_level_minimal(new_cluster, verify):
    cluster = new_cluster()
    cluster.restart(wal_level="minimal", archive_mode="off", max_wal_senders=0)
    cluster.restart(wal_level="replica", archive_mode="on", max_wal_senders=5)
    wal = Recording(cluster)
    (lsn,) = re.findall(r"lsn: (\S+), .*PARAMETER_CHANGE.*wal_level=minimal", wal.text)
    assert verify(wal.folder)["errors"] == error("wal-level-minimal", lsn_value(lsn))


def test_full_page_writes_off(new_cluster, verify):
    cluster = new_cluster(full_page_writes="off")
    cluster.checkpoint()
    wal = Recording(cluster)
    assert [(f["severity"], f["code"]) for f in verify(wal.folder)["findings"]] == [
        ("warning", "full-page-writes-off")
    ]


def test_the_cache_spares_unchanged_files_and_changes_no_report(plain, verify, walsift, tmp_path):
    folder, cache = tmp_path / "nightly", tmp_path / "cache"

    def cached_segments():
        with_cache, without = verify(folder, "--cache", cache), verify(folder)
        count = with_cache.pop("cached_segments")
        assert with_cache | {"cached_segments": 0} == without
        return count

    write_files(folder, plain.without(*plain.names[6:]))
    assert cached_segments() == 0
    finished = 5 if plain.is_crossed(segment_start(plain.names[6])) else 6
    assert cached_segments() == finished
    write_files(folder, plain.without(*plain.names[:6]))
    assert cached_segments() == finished
    assert cached_segments() == len(plain.names)
    assert verify(folder, "--cache", cache, "--no-cache")["cached_segments"] == 0
    for lsn in (segment_start(plain.names[3]) + 48, segment_start(plain.names[5]) + 500_004):
        name = segment_name(lsn)
        (folder / name).write_bytes(patched(plain.files, lsn, b"not what it was.")[name])
        assert cached_segments() >= len(plain.names) - 3
        assert len(verify(folder, "--cache", cache)["errors"]) == 1
        (folder / name).write_bytes(plain.files[name])
        assert cached_segments() >= len(plain.names) - 3
    for name in (plain.names[0], plain.names[4]):
        (folder / name).unlink()
        assert cached_segments() > 0
    cache.write_bytes(cache.read_bytes()[:-9])
    assert cached_segments() == 0
    cache.write_text("my notes")
    assert "not a cache" in walsift("verify", folder, "--cache", cache, status=1).stderr
    assert cache.read_text() == "my notes"


@pytest.mark.few_majors
def test_a_split_brain(new_cluster, verify, walsift):
    old = new_cluster()
    write_some(old, segments=1)
    new = old.standby()
    new.catch_up(old)
    new.promote()
    write_some(new, segments=1)
    new.flush()
    assert verify(old.archive)["errors"] == []
    fork = lsn_value((old.archive / "00000002.history").read_text().split()[1])
    for _ in range(7):
        old.run("INSERT INTO filler VALUES ('lost')")
    old.flush()

    report = verify(old.archive)
    assert report["errors"] == error("divergent-timeline", fork)
    assert report["findings"][0]["stranded_commits"] == 7
    for timeline in (1, 2):
        (finding,) = verify(old.archive, "--timeline", timeline)["findings"]
        assert (finding["severity"], finding["code"]) == ("warning", "divergent-timeline")

    tree = json.loads(walsift("timelines", old.archive, "--format", "json").stdout)
    assert tree["latest"] == 2
    assert [
        (t["timeline"], t["parent"], t["fork_lsn"], t["abandoned_commits"]) for t in tree["timelines"]
    ] == [
        (1, None, None, 7),
        (2, 1, lsn_text(fork), 0),
    ]
    assert tree["timelines"][1]["fork_time"] < tree["timelines"][0]["last_commit_time"]
    assert f"--timeline 1 --start {lsn_text(fork)}" in walsift("timelines", old.archive).stdout


def test_promotions(new_cluster, verify):
    cluster = new_cluster()
    for _ in range(3):
        write_some(cluster, segments=2)
        cluster.promote()
    write_some(cluster, segments=1)
    cluster.flush()
    files = read_files(cluster.archive)
    assert verify(files)["findings"] == []
    for timeline in (2, 3, 4):
        history = f"{timeline:08X}.history"
        first = min(name for name in files if name.startswith(history[:8] + "0"))
        expected = [("missing-history", first, None)]
        for content in (b"", b"\0" * 40, files[history][:3]):
            assert verify(files | {history: content})["errors"] == expected
        assert verify({name: files[name] for name in files if name != history})["errors"] == expected
        rest = {name: files[name] for name in files if name != first}
        assert verify(rest)["errors"] == error("missing-segment", segment_start(first), timeline)
        pruned = {name: files[name] for name in files if name >= first or name.endswith(".history")}
        assert verify(pruned)["findings"] == []
