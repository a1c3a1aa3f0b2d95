"""Every layout and codec gives the records that pg_waldump finds in the plain files."""

import gzip
import hashlib
import random
import shlex
import shutil
import signal
import subprocess
import tarfile

import pytest

from harness.cluster import server_folder
from harness.waiting import wait_until
from wal_files import CODECS, MEGABYTE, Recording, pack, read_files, write_files, write_some


@pytest.fixture(scope="module")
def plain(new_module_cluster):
    cluster = new_module_cluster()
    write_some(cluster, segments=5)
    return Recording(cluster)


@pytest.fixture(scope="module")
def dump(walsift):
    return lambda *arguments, **options: walsift("dump", *arguments, env={"TZ": "UTC"}, **options)


def sha1(data):
    return hashlib.sha1(data).hexdigest()


# Each gives the path and the codec of a segment, and files that the tool keeps beside its WAL.
LAYOUTS = {
    "lower case": (lambda name, data: (name.lower(), None), {}),
    "nested": (lambda name, data: (f"day {name[-1]}/it's here/{name}", None), {}),
    "pgbackrest": (
        lambda name, data: (f"archive/main/17-1/{name[:16]}/{name}-{sha1(data)}.zst", "zst"),
        {"archive/main/archive.info": b"[backrest]\n", "backup/main/backup.info": b"[backrest]\n"},
    ),
    "wal-g": (
        lambda name, data: (f"wal_005/{name}.lzma", "lzma"),
        {"wal_005/000000010000000000000002.json": b"{}", "wal_005/000000010000000000000000_delta.lz4": b"x"},
    ),
    "barman": (
        lambda name, data: (f"main/wals/{name[:16]}/{name}", "bz2"),
        {
            "main/wals/xlog.db": b"",
            "main/incoming/0000000100000000000000F0": b"half",
            "main/errors/000000010000000000000002": b"rejected",
        },
    ),
    "cloudnativepg": (lambda name, data: (f"main/wals/{name[:16]}/{name}.xz", "xz"), {}),
    "pg_probackup": (
        lambda name, data: (f"wal/main/{name}.gz", "gz"),
        {"wal/main/0000000100000000000000F0.gz.part": b"half"},
    ),
    "strays": (
        lambda name, data: (name, None),
        {"README": b"", "000000010000000000000002.tmp": b"x", ".0000000100000000000000F0.Xk29fA": b"x"},
    ),
}


@pytest.mark.parametrize("layout", LAYOUTS)
def test_layout(plain, dump, tmp_path, layout):
    place, files = LAYOUTS[layout]
    for name, data in plain.files.items():
        path, codec = place(name, data)
        files = files | {path: pack(codec, data)}
    folder = write_files(tmp_path / "folder", files)
    assert dump(folder).stdout == plain.text
    with tarfile.open(tmp_path / "all.tar", "w") as tar:
        tar.add(folder, ".")
    assert dump(tmp_path / "all.tar").stdout == plain.text


@pytest.mark.parametrize("codec", CODECS)
def test_codec_with_and_without_its_suffix(plain, dump, tmp_path, codec):
    files = {
        name + f".{codec}" * (index % 2 or codec == "br"): pack(codec, plain.files[name])
        for index, name in enumerate(plain.names)
    }
    assert dump(write_files(tmp_path, files)).stdout == plain.text


@pytest.mark.parametrize("codec", ["gz", "zst", "lz4", "bz2", "xz"])
def test_a_file_of_several_streams(plain, dump, tmp_path, codec):
    name = plain.names[1]
    data = plain.files[name]
    files = plain.files | {name: pack(codec, data[:300_001]) + pack(codec, data[300_001:]) + bytes(512)}
    assert dump(write_files(tmp_path, files)).stdout == plain.text


@pytest.mark.parametrize("codec", CODECS)
@pytest.mark.parametrize("index", [2, -1])
def test_a_damaged_stream_is_named_and_is_never_the_end(plain, dump, tmp_path, codec, index):
    name = plain.names[index]
    good = pack(codec, plain.files[name])
    damaged = [good[: len(good) // 2], good[:-1], good[:7], b"", pack(codec, plain.files[name] + b"x")]
    if codec not in ("lzma", "br"):  # which have no checksum
        at = 14 if codec == "snappy" else len(good) - {"gz": 6, "bz2": 3, "xz": 26}.get(codec, 2)
        damaged.append(good[:at] + bytes([good[at] ^ 1]) + good[at + 1 :])
    write_files(tmp_path, plain.without(name))
    for data in damaged:
        (tmp_path / f"{name}.{codec}").write_bytes(data)
        outcome = dump(tmp_path, status=1)
        assert f"{name}.{codec}" in outcome.stderr
        assert outcome.stdout and plain.text.startswith(outcome.stdout)


def test_a_corrupt_partial_file_is_not_the_end(plain, dump, tmp_path):
    name = plain.names[-1]
    data = bytearray(pack("gz", plain.files[name]))
    data[-6] ^= 1
    write_files(tmp_path, plain.without(name) | {f"{name}.gz.partial": data})
    assert f"{name}.gz.partial" in dump(tmp_path, status=1).stderr


@pytest.mark.parametrize("codec", [None, "gz"])
def test_a_segment_must_have_the_sha1_in_its_name(plain, dump, walsift, tmp_path, codec):
    files = {f"{name}-{sha1(data)}": pack(codec, data) for name, data in plain.files.items()}
    assert dump(write_files(tmp_path, files)).stdout == plain.text
    # No record's checksum covers the unused end of a segment.
    name, data = plain.names[-1], plain.files[plain.names[-1]]
    write_files(tmp_path, {f"{name}-{sha1(data)}": pack(codec, data[:-1] + b"x")})
    assert f"was stored with {sha1(data)}" in dump(tmp_path, status=1).stderr
    assert "bad-file-checksum" in walsift("verify", tmp_path, "--format=json", status=1).stdout


def test_a_file_that_inflates_without_end_is_refused(plain, dump, tmp_path):
    name = plain.names[2]
    terabyte = pack("zst", plain.files[name]) + pack("zst", bytes(64 * MEGABYTE)) * 16384
    write_files(tmp_path, plain.without(name) | {f"{name}.zst": terabyte})
    assert "inflates to more than the segment size" in dump(tmp_path, status=1).stderr


@pytest.mark.parametrize(
    ("suffix", "head"),
    [(".gz", b"Salted__"), (".lzo", b"\x89LZO"), (".gpg", b""), (".lz4", b"")],
)
def test_a_file_that_needs_its_own_tool_points_to_the_option(plain, dump, tmp_path, suffix, head):
    noise = head + random.Random(1).randbytes(5000)
    write_files(tmp_path, {name + suffix: noise for name in plain.names})
    assert "--restore-command" in dump(tmp_path, status=1).stderr
    write_files(tmp_path, plain.without(plain.names[-1]))
    assert "--restore-command" in dump(tmp_path, status=1).stderr


@pytest.mark.parametrize("codec", [None, *CODECS])
def test_tar_with_members_in_any_order(plain, dump, tmp_path, codec):
    with tarfile.open(tmp_path / "plain", "w") as tar:
        for name in reversed(plain.names):
            tar.add(plain.folder / name, f"wal/{name}")
    whole = pack(codec, (tmp_path / "plain").read_bytes())
    path = tmp_path / ("wal.tar" + f".{codec}" * bool(codec))
    path.write_bytes(whole)
    assert dump(path).stdout == plain.text
    path.write_bytes(whole[: len(whole) // 2])
    assert path.name in dump(path, status=1).stderr


def test_duplicates(plain, dump, tmp_path):
    name = plain.names[2]
    data = plain.files[name]
    copies = {f"{name}.gz": pack("gz", data), f"{name}.partial": data[:70_000].ljust(MEGABYTE, b"\0")}
    first, second = write_files(tmp_path / "a", plain.files), write_files(tmp_path / "b", copies)
    assert dump(first, second).stdout == plain.text
    (first / name).write_bytes(data[:300_000])
    assert dump(first, second).stdout == plain.text
    (first / name).write_bytes(data[:300_000] + bytes([data[300_000] ^ 1]) + data[300_001:])
    assert "other WAL under the same name" in dump(first, second, status=1).stderr


def test_names_that_do_not_fit_the_segment_size(plain, walsift, tmp_path):
    write_files(tmp_path, {"000000010000000000001000": plain.files[plain.names[0]]})
    for command in (["dump"], ["verify"], ["timelines"], ["explain", "--message", "redo done at 0/100028"]):
        assert "no file has a name" in walsift(*command, tmp_path, status=1).stderr


def test_several_clusters_are_listed_and_one_can_be_chosen(plain, new_cluster, dump, tmp_path):
    other = Recording(new_cluster(initdb=["--auth=trust"]))
    write_files(tmp_path / "archive/shop/17-1", plain.files)
    write_files(tmp_path / "archive/crm/17-1", other.files)
    question = dump(tmp_path, status=1).stderr
    for part in (plain.system_id, other.system_id, "shop/17-1", "crm/17-1", "--system-id"):
        assert part in question
    assert dump(tmp_path, "--system-id", plain.system_id).stdout == plain.text
    assert dump(tmp_path, "--system-id", other.system_id).stdout == other.text


def test_a_folder_of_very_many_segments(plain, dump, tmp_path):
    """Only a few are opened: the others are links to nowhere."""
    write_files(tmp_path, plain.files)
    for number in range(1, 20_000):
        (tmp_path / f"00000001{number:08X}00000000").symlink_to("nowhere")
    assert dump(tmp_path, "--limit", 100).stdout.splitlines() == plain.text.splitlines()[:100]


def test_a_live_data_directory_and_its_tar_backup(new_cluster, dump):
    cluster = new_cluster(min_wal_size="8MB")
    write_some(cluster, segments=3)
    cluster.flush()
    cluster.checkpoint()
    backup = cluster.base_backup("-Ft", "-z", "-X", "stream")
    cluster.run("INSERT INTO filler VALUES ('last')")
    cluster.stop("immediate")
    current = max(cluster.segments()).name
    assert len([path for path in (cluster.data / "pg_wal").glob("?" * 24) if path.name > current]) > 1
    shutil.copytree(cluster.archive, cluster.data / "pg_wal", dirs_exist_ok=True)
    command = [cluster.bindir / "pg_waldump", "-p", cluster.data / "pg_wal", "-s", "0/100000"]
    command[-1] = dump(cluster.archive, "--limit", 1).stdout.split("lsn: ")[1].split(",")[0]
    expected = subprocess.run(command, capture_output=True, text=True, env={"TZ": "UTC"}).stdout
    assert dump(cluster.data).stdout == expected
    in_backup = dump(backup).stdout
    assert "BACKUP_END" in in_backup
    assert in_backup in expected


def test_promotions_are_followed(new_cluster, dump, tmp_path):
    cluster = new_cluster()
    for _ in range(2):
        write_some(cluster, segments=1)
        cluster.promote()
    cluster.flush()
    files = read_files(cluster.archive)
    # pg_waldump reads one timeline, so it gets the newest file of each position under one timeline's name.
    newest = {"00000003" + name[8:]: files[name] for name in sorted(files) if len(name) == 24}
    folder = write_files(server_folder(cluster.home / "flat"), newest)
    expected = cluster.tool("pg_waldump", "-p", folder, min(newest), max(newest))
    assert dump(cluster.archive).stdout == expected
    assert dump("--restore-command", f"cp {cluster.archive}/%f %p").stdout == expected

    history = files.pop("00000003.history")
    saved_on_windows = b"\xef\xbb\xbf" + history.replace(b"\n", b"\r\n")
    write_files(tmp_path, files | {"00000003.history.gz": gzip.compress(saved_on_windows)})
    assert dump(tmp_path).stdout == expected
    (tmp_path / "00000003.history.gz").unlink()
    assert "00000003.history is missing" in dump(tmp_path, status=1).stderr


@pytest.mark.majors(15)  # Debian's pgBackRest knows it, and its pg_receivewal has lz4
class TestRealTools:
    @pytest.mark.parametrize("compression", ["none", "gzip:1", "lz4"])
    def test_pg_receivewal(self, new_cluster, dump, tmp_path, compression):
        cluster = new_cluster()
        command = [cluster.bindir / "pg_receivewal", "-d", cluster.dsn, "-D", tmp_path, "--synchronous"]
        with subprocess.Popen([*command, "--compress", compression]) as receiver:
            try:
                wait_until(lambda: any(tmp_path.iterdir()), "pg_receivewal to start")
                write_some(cluster, segments=2)
                caught_up = f"SELECT bool_or(flush_lsn >= '{cluster.lsn()}') FROM pg_stat_replication"
                wait_until(lambda: cluster.run(caught_up) == [("t",)], "pg_receivewal to catch up")
                while_running = dump(tmp_path).stdout
            finally:
                receiver.send_signal(signal.SIGINT)
        assert len(list(tmp_path.glob("*.partial"))) == 1
        found = dump(tmp_path).stdout
        assert while_running and found.startswith(while_running)
        expected = Recording(cluster).text
        assert expected.startswith(found)
        assert found.count("Heap ") == expected.count("Heap ")

    @pytest.mark.parametrize("encrypted", [False, True])
    def test_pgbackrest(self, new_cluster, require, walsift, dump, encrypted):
        require(shutil.which("pgbackrest"), "pgBackRest")
        cluster = new_cluster(archive_command="false")
        repository, config = server_folder(cluster.home / "repository"), cluster.home / "pgbackrest.conf"
        config.write_text(
            f"[global]\nrepo1-path={repository}\nlock-path={cluster.home}\nlog-level-file=off\n"
            + "repo1-cipher-type=aes-256-cbc\nrepo1-cipher-pass=secret\n" * encrypted
            + f"[main]\npg1-path={cluster.data}\npg1-socket-path={cluster.home}\npg1-user=postgres\n"
        )
        config.chmod(0o644)
        program, options = shutil.which("pgbackrest"), [f"--config={config}", "--stanza=main"]
        cluster.tool(program, *options, "stanza-create")
        tool = shlex.join([program, *options])
        cluster.restart(archive_command=f"{tool} archive-push %p && cp %p {cluster.archive}/%f")
        write_some(cluster, segments=2)
        expected = Recording(cluster).text

        if encrypted:
            assert "passphrase" in dump(repository, status=1).stderr
            variables = {"TZ": "UTC", "PGBACKREST_REPO1_CIPHER_PASS": "secret"}
            assert walsift("dump", repository, env=variables).stdout == expected
            fetch = f"{tool} --lock-path={repository}/locks archive-get %f %p"
            assert dump("--restore-command", fetch).stdout == expected
        else:
            assert dump(repository).stdout == expected
            walsift("verify", repository)


class TestRestoreCommand:
    def test_it_finds_the_range_by_itself_and_leaves_nothing_behind(self, plain, walsift, tmp_path):
        packed = {f"{name}.gz": pack("gz", data) for name, data in plain.files.items()}
        folder = shlex.quote(str(write_files(tmp_path / "it's $HOME", packed)))
        scratch = tmp_path / "a b; touch x"
        scratch.mkdir()
        for command in (f"gunzip < {folder}/%f.gz > %p", f'cp {folder}/%f.gz "%p" # 100%%'):
            variables = {"TZ": "UTC", "TMPDIR": str(scratch)}
            outcome = walsift("dump", "--restore-command", command, env=variables, cwd=scratch)
            assert outcome.stdout == plain.text
            assert not any(scratch.iterdir())

    def test_it_fills_the_holes_of_a_local_folder(self, plain, dump, tmp_path):
        write_files(tmp_path, {plain.names[2]: plain.files[plain.names[2]]})
        assert dump(tmp_path, "--restore-command", f"cp {plain.folder}/%f %p").stdout == plain.text

    def test_a_hole_is_not_the_end(self, plain, dump, tmp_path):
        write_files(tmp_path, plain.without(plain.names[2]))
        complaint = dump("--restore-command", f"cp {tmp_path}/%f %p", status=1).stderr
        assert plain.names[2] in complaint
        assert "missing" in complaint

    @pytest.mark.parametrize(
        "failure", ["echo no route >&2; exit 2", "kill -9 $$", "no-such-program", "echo half > %p; exit 1"]
    )
    def test_a_failure_is_not_the_end(self, plain, dump, failure):
        command = f"if [ %f = {plain.names[-1]} ]; then {failure}; else cp {plain.folder}/%f %p; fi"
        assert "not the end of the archive" in dump("--restore-command", command, status=1).stderr

    def test_an_outage_that_looks_like_absence_is_not_the_end(self, plain, dump, tmp_path):
        down = tmp_path / "down"
        command = f"[ %f = {plain.names[-1]} ] && touch {down}; [ ! -e {down} ] && cp {plain.folder}/%f %p"
        assert "not the end of the archive" in dump("--restore-command", command, status=1).stderr

    def test_mistakes_are_explained(self, walsift):
        assert "%p" in walsift("verify", "--restore-command", "cp /archive/%f", status=2).stderr
        assert "No such file" in walsift("verify", "--restore-command", "cp /nowhere/%f %p", status=1).stderr
