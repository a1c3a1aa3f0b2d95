"""What `dump` does beyond pg_waldump."""

import gzip
import re
import shutil
import signal
import struct
import subprocess

import pytest

from harness.cluster import lsn_text, lsn_value
from harness.waiting import wait_until


class History:
    """An archive with a few segments, whose tables are made, renamed, rewritten and dropped."""

    def __init__(self, cluster, walsift):
        self.cluster, self.folder = cluster, cluster.archive
        self.files, self.times = {}, []
        cluster.run("CREATE TABLE orders (id int PRIMARY KEY, note text)", "CREATE TABLE brief (a int)")
        self._note_files("orders", "orders_pkey", "brief")
        cluster.run("INSERT INTO orders SELECT i, md5(i::text) FROM generate_series(1, 9000) i")
        for number in range(3):
            self.times.append(cluster.value("SELECT clock_timestamp()"))
            cluster.run(f"INSERT INTO brief VALUES ({number})")
        self.renamed_at = lsn_value(cluster.lsn())
        cluster.run("ALTER TABLE orders RENAME TO sales", "DELETE FROM sales WHERE id > 10")
        cluster.run("VACUUM FULL sales", "DROP TABLE brief", "INSERT INTO sales VALUES (0, '')")
        self._note_files("sales")
        self.snapshot = walsift.snapshot(cluster)
        cluster.flush()
        self.names = [path.name for path in cluster.segments()]
        self.text = cluster.tool("pg_waldump", "-p", self.folder, self.names[0], self.names[-1])

    def _note_files(self, *names):
        database = self.cluster.value("SELECT oid FROM pg_database WHERE datname = current_database()")
        for name in names:
            number = self.cluster.value(f"SELECT pg_relation_filenode('{name}')")
            self.files[name] = f"1663/{database}/{number}"

    def lines(self):
        return self.text.splitlines()


@pytest.fixture(scope="module")
def history(new_module_cluster, walsift):
    return History(new_module_cluster(), walsift)


def dump(walsift, *arguments, status=0):
    return walsift("dump", *arguments, status=status, env={"TZ": "UTC"})


def lsn_of(line):
    return lsn_value(re.search(r"lsn: (\S+),", line)[1])


def test_a_folder_or_compressed_files_need_no_range(history, walsift, tmp_path):
    for name in history.names:
        (tmp_path / f"{name}.gz").write_bytes(gzip.compress((history.folder / name).read_bytes(), 1))
    files = sorted(tmp_path.iterdir())
    assert len(files) > 2
    for arguments in (
        [history.folder],
        ["-p", tmp_path],
        files,
        [files[0], files[-1]],
        ["-p", tmp_path, history.names[0], history.names[-1]],
        ["--threads=1", f"{tmp_path}/"],
    ):
        assert dump(walsift, *arguments).stdout.splitlines() == history.lines()


def test_the_end_of_a_live_pg_wal_is_no_error_unless_a_range_was_given(cluster, walsift):
    start = cluster.lsn()
    cluster.run("CREATE TABLE t (a int)")
    assert "COMMIT" in dump(walsift, cluster.data).stdout.splitlines()[-1]
    assert "the WAL ends here" in dump(walsift, "-p", cluster.data, "-s", start, status=1).stderr


def test_since_and_until_cut_at_commits(history, walsift):
    lines = history.lines()
    inserts = [i for i, line in enumerate(lines) if f"rel {history.files['brief']} " in line]
    commits = [next(i for i in range(at, len(lines)) if "desc: COMMIT" in lines[i]) for at in inserts]
    ours = dump(walsift, history.folder, "--since", history.times[0], "--until", history.times[2])
    assert ours.stdout.splitlines() == lines[commits[0] : commits[2]]


def test_keep_going_loses_only_the_damaged_record(history, walsift, tmp_path):
    lines = history.lines()
    folder = shutil.copytree(history.folder, tmp_path / "archive")
    victim = next(line for line in lines[5000:] if lsn_of(line) % 8192 < 4000)
    lsn = lsn_of(victim)
    with (folder / f"{1:08X}{0:08X}{lsn >> 20:08X}").open("r+b") as file:
        file.seek(lsn % (1 << 20) + 4)
        file.write(b"\xff\xff\xff\xff")
    assert dump(walsift, folder, status=1).stdout.splitlines() == lines[: lines.index(victim)]
    ours = dump(walsift, folder, "--keep-going", status=1)
    assert ours.stdout.splitlines() == [line for line in lines if line != victim]
    assert lsn_text(lsn) in ours.stderr


def test_pages_shows_the_stored_headers(history, walsift):
    path = history.folder / history.names[-1]
    content = path.read_bytes()
    pages = dump(walsift, "--pages", "--format=json", path).json_lines()
    stored = [struct.unpack_from("<H2xIQI", content, at) for at in range(0, len(content), 8192)]
    assert [(p["magic"], p["timeline"], lsn_value(p["address"]), p["remaining"]) for p in pages] == stored
    system_id = history.cluster.value("SELECT system_identifier FROM pg_control_system()")
    assert pages[0]["segment"]["system_id"] == system_id
    text = dump(walsift, "--pages", "-n", 2, path).stdout.splitlines()
    assert [line.split(":")[0] for line in text] == ["segment", "page", "page"]
    assert system_id in text[0]


def test_statistics_as_json(history, walsift):
    rows = dump(walsift, "--stats=record", "--format=json", history.folder).json_lines()
    [row] = [row for row in rows if (row["rmgr"], row["type"]) == ("Heap", "DELETE")]
    sizes = re.findall(r"Heap +len \(rec/tot\): +\d+/ *(\d+),.* desc: DELETE", history.text)
    assert (row["records"], row["size"]) == (len(sizes), sum(map(int, sizes)))


@pytest.mark.few_majors
def test_a_catalog_gives_files_the_names_of_their_time(history, walsift):
    named = dump(walsift, history.folder, "--catalog", history.snapshot).stdout
    assert re.sub(r"(?<=\d) \(\w+\.\w+\)", "", named).splitlines() == history.lines()

    names = {}
    for record in dump(walsift, history.folder, "--catalog", history.snapshot, "--format=json").json_lines():
        for block in record["blocks"]:
            key = block["file"], lsn_value(record["lsn"]) > history.renamed_at
            names.setdefault(key, set()).add((block.get("relation"), block.get("table")))
    files = history.files
    assert names[files["orders"], False] == {("public.orders", "public.orders")}
    assert names[files["orders"], True] == {("public.sales", "public.sales")}
    assert names[files["orders_pkey"], False] == {("public.orders_pkey", "public.orders")}
    assert names[files["sales"], True] == {("public.sales", "public.sales")}


def test_table_chooses_the_records_of_its_files(history, walsift):
    source = [history.folder, "--catalog", history.snapshot]
    number = history.files["brief"].partition("/")[2]
    expected = [lsn_of(line) for line in history.lines() if re.search(rf"(rel 1663|base)/{number}\b", line)]
    lines = dump(walsift, *source, "--table", "public.br*").stdout.splitlines()
    assert [lsn_of(line) for line in lines] == expected
    assert [line.split()[1] for line in lines] == ["Storage", "Heap", "Heap", "Heap", "Transaction"]
    assert all("(public.brief)" in line for line in lines)
    assert "(public.orders_pkey)" in dump(walsift, *source, "--table=orders", "-r", "Btree", "-n", 1).stdout
    assert "public.sales" in dump(walsift, *source, "--table=public.sale", status=1).stderr
    assert "--catalog" in dump(walsift, history.folder, "--table=sales", status=1).stderr


def test_follow_prints_new_records_across_segments(cluster, walsift, tmp_path):
    start, output = cluster.lsn(), tmp_path / "output"
    cluster.run("CREATE TABLE t (a int)")
    command = walsift.command("dump", "--follow", "-p", cluster.data, "-s", start)
    with output.open("wb") as file, subprocess.Popen(command, stdout=file, env={"TZ": "UTC"}) as process:
        try:
            for name in ("first", "second"):
                cluster.run("INSERT INTO t SELECT generate_series(1, 500)", "SELECT pg_switch_wal()")
                cluster.run(f"SELECT pg_create_restore_point('{name}')", "INSERT INTO t VALUES (0)")
                wait_until(lambda name=name: f"RESTORE_POINT {name}" in output.read_text(), name)
        finally:
            process.send_signal(signal.SIGINT)
        assert process.wait() == 0
    lines = [line for line in output.read_text().splitlines() if line.startswith("rmgr")]
    theirs = cluster.tool("pg_waldump", "-p", cluster.data, "-s", start, "-n", len(lines))
    assert lines == [line for line in theirs.splitlines() if line.startswith("rmgr")]
