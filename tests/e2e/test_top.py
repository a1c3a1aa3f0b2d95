"""`top` against sums over pg_waldump's records."""

import re
from collections import Counter
from datetime import UTC, datetime

import pytest

from forged_wal import ForgedSegment

LINE = re.compile(
    r"rmgr: (\S+) +len \(rec/tot\): +(\d+)/ *(\d+), tx: +(\d+), lsn: (\S+), prev \S+ desc: (\S+) (.*)"
)


class Load:
    """One small table, and a large one with an index and TOAST, filled by a transaction with a savepoint."""

    def __init__(self, cluster, walsift):
        self.cluster, self.walsift = cluster, walsift
        cluster.run("CREATE TABLE big (id int PRIMARY KEY, body text)", 'CREATE TABLE "sm\x1ball" (a int)')
        cluster.run("ALTER TABLE big ALTER body SET STORAGE external")
        self.snapshot = walsift.snapshot(cluster)
        self.backup = cluster.base_backup()
        self.start = cluster.checkpoint()
        cluster.run("BEGIN", "INSERT INTO big SELECT i, repeat('x', 3000) FROM generate_series(1, 100) i")
        cluster.run("SAVEPOINT s", "INSERT INTO big SELECT generate_series(101, 3000)")
        self.xids = {int(xid) for (xid,) in cluster.run("SELECT DISTINCT xmin::text FROM big")}
        cluster.run("COMMIT", "CHECKPOINT", "UPDATE big SET body = '' WHERE id % 100 = 0")
        for number in range(40):
            cluster.run(f'INSERT INTO "sm\x1ball" VALUES ({number})')
        last = cluster.flush()
        first = cluster.value(f"SELECT pg_walfile_name('{self.start}')")
        text = cluster.tool("pg_waldump", "-p", cluster.archive, "-s", self.start, first, last)
        self.records = LINE.findall(text)

    def top(self, *arguments):
        return self.walsift("top", self.cluster.archive, "--start", self.start, *arguments)

    def sizes(self, *arguments):
        [report] = self.top("--format=json", "--limit=1000", *arguments).json_lines()
        return {row["name"]: row["size"] for row in report["rows"]}

    def size_of(self, relations):
        """pg_waldump's sum for the relations that a query names."""
        numbers = [n for (n,) in self.cluster.run(f"SELECT pg_relation_filenode(r) FROM ({relations}) t(r)")]
        wanted = re.compile(rf"blkref #0: rel \d+/\d+/({'|'.join(numbers)}) ")
        return sum(int(record[2]) for record in self.records if wanted.search(record[6]))


@pytest.fixture(scope="module")
def load(new_module_cluster, walsift):
    return Load(new_module_cluster(), walsift)


@pytest.mark.few_majors
def test_tables_with_indexes_and_toast_folded_in_or_apart(load):
    heaps = "SELECT unnest(ARRAY[oid, reltoastrelid]) FROM pg_class WHERE relname = 'big'"
    indexes = f"SELECT indexrelid FROM pg_index WHERE indrelid IN ({heaps})"
    assert load.sizes("--catalog", load.snapshot)["public.big"] == load.size_of(f"{heaps} UNION {indexes}")
    apart = load.sizes("--catalog", load.snapshot, "--by=relation")
    assert apart == load.sizes("--base-backup", load.backup, "--by=relation")
    for name in ("public.big", "public.big_pkey"):
        assert apart[name] == load.size_of(f"SELECT '{name}'::regclass")


def test_without_a_catalog_files_and_databases_go_by_number(load):
    database = load.cluster.value("SELECT oid FROM pg_database WHERE datname = 'postgres'")
    number = load.cluster.value("SELECT pg_relation_filenode('big')")
    assert load.sizes()[f"1663/{database}/{number}"] == load.size_of("SELECT 'big'::regclass")
    in_database = sum(int(record[2]) for record in load.records if f"rel 1663/{database}/" in record[6])
    assert load.sizes("--by=database")[database] == in_database
    assert load.sizes("--by=database", "--catalog", load.snapshot)["postgres"] == in_database


def test_record_types_and_totals(load):
    expected = Counter()
    for rmgr, _, size, _, _, kind, _ in load.records:
        expected[f"{rmgr}/{kind}"] += int(size)
    assert load.sizes("--by=type") == expected

    [report] = load.top("--by=type", "--limit=2", "--format=json").json_lines()
    assert [(row["name"], row["size"]) for row in report["rows"]] == expected.most_common(2)
    assert report["others"]["size"] == sum(size for _, size in expected.most_common()[2:])
    images = sum(int(record[2]) - int(record[1]) for record in load.records)
    assert report["total"] == {"records": len(load.records), "size": expected.total(), "image_size": images}


def test_a_transaction_includes_its_savepoints(load):
    assert len(load.xids) == 2
    size = sum(int(record[2]) for record in load.records if int(record[3]) in load.xids)
    [report] = load.top("--by=transaction", "--limit=1", "--format=json").json_lines()
    assert [(row["name"], row["size"]) for row in report["rows"]] == [(str(min(load.xids)), size)]


def test_text_ranks_tables_and_keeps_control_characters_out(load):
    text = load.top("--catalog", load.snapshot).stdout
    assert text.splitlines()[3].endswith("  public.big")
    assert "public.sm\\x1ball" in text.lower()
    assert "\x1b" not in text


def test_the_chart_counts_records_at_the_next_commit(load, tmp_path):
    segment = ForgedSegment(load.cluster.segments()[0].read_bytes()[:2])
    noon = datetime(2026, 3, 1, 12, tzinfo=UTC) - datetime(2000, 1, 1, tzinfo=UTC)
    expected = Counter()
    for minute, size in [(0, 100), (1, 200), (7, 5000), (6, 300), (58, 400)]:  # clocks can step back
        segment.add(0, 0x20, bytes(size))
        segment.add(1, 0x00, ((int(noon.total_seconds()) + 60 * minute) * 10**6).to_bytes(8, "little"))
        expected[minute // 5] += (29 + size) + (29 + 8)
    expected[11] += 24  # the SWITCH
    [report] = load.walsift("top", segment.save(tmp_path), "--format=json").json_lines()
    assert report["period_seconds"] == 300
    assert [(period["start"], period["size"]) for period in report["periods"]] == [
        (f"2026-03-01T12:{5 * index:02}:00.000000Z", expected[index]) for index in range(12)
    ]


def test_damage_is_reported_and_the_rest_is_counted(load, tmp_path):
    segment = ForgedSegment(load.cluster.segments()[0].read_bytes()[:2])
    for filler in (b"first", b"wrong", b"third"):
        segment.add(0, 0x20, filler)
    path = segment.save(tmp_path)
    path.write_bytes(path.read_bytes().replace(b"wrong", b"WRONG"))
    outcome = load.walsift("top", path, "--format=json", status=1)
    assert outcome.json_lines()[0]["total"]["records"] == 3
    assert "not counted" in outcome.stderr


def test_the_first_files_of_mapped_catalogs_keep_their_names(walsift, cluster):
    early, start = walsift.snapshot(cluster, "early.json"), cluster.checkpoint()
    cluster.run("CREATE TABLE t (id int)", "VACUUM FULL pg_class", "CREATE TABLE u (id int)")
    cluster.run("VACUUM FULL pg_class")
    late = walsift.snapshot(cluster)
    cluster.flush()
    top = ["top", cluster.archive, "--start", start, "--limit", 99]
    forwards, backwards = (walsift(*top, "--catalog", each).stdout for each in (early, late))
    assert backwards == forwards and "pg_catalog.pg_class" in backwards
