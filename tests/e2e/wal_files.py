"""Real WAL as a dictionary of files, to be laid out, packed and damaged."""

import bz2
import gzip
import lzma
import re
import subprocess
from dataclasses import dataclass
from pathlib import Path

import brotli
import crc32c
import snappy

from harness.cluster import lsn_value

PAGE, MEGABYTE = 8192, 1 << 20

# The checksum of Debian 12's python-snappy does not run under its Python.
snappy.snappy._crc32c = crc32c.crc32c


def _through(*command):
    return lambda data: subprocess.run(command, input=data, capture_output=True, check=True).stdout


CODECS = {
    "gz": lambda data: gzip.compress(data, 1),
    "zst": _through("zstd", "-1c"),
    "lz4": _through("lz4", "-c"),
    "bz2": lambda data: bz2.compress(data, 1),
    "xz": lambda data: lzma.compress(data, preset=0),
    "lzma": lambda data: lzma.compress(data, lzma.FORMAT_ALONE, preset=0),
    "br": lambda data: brotli.compress(data, quality=1),
    "snappy": lambda data: snappy.StreamCompressor().add_chunk(data),
}


def pack(codec, data):
    return CODECS[codec](data) if codec else data


def write_files(folder: Path, files) -> Path:
    for name, data in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(data)
    return folder


def read_files(folder: Path):
    return {path.name: path.read_bytes() for path in sorted(folder.iterdir()) if path.is_file()}


def segment_start(name):
    return (int(name[8:16], 16) << 32) + int(name[16:24], 16) * MEGABYTE


def segment_name(lsn, timeline=1):
    return f"{timeline:08X}{lsn >> 32:08X}{(lsn & 0xFFFFFFFF) // MEGABYTE:08X}"


def write_some(cluster, segments):
    """Commits rows of many sizes until that many segments of 1 MB are full."""
    cluster.run("CREATE TABLE IF NOT EXISTS filler (note text)")
    until = (lsn_value(cluster.lsn()) // MEGABYTE + segments) * MEGABYTE + 3 * PAGE
    while lsn_value(cluster.lsn()) < until:
        cluster.run(
            "INSERT INTO filler SELECT repeat(md5(random()::text), 1 + g % 50) FROM generate_series(1, 50) g"
        )


@dataclass
class DumpedRecord:
    lsn: int
    size: int
    is_commit: bool


def dumped_records(text):
    lines = re.findall(r"^rmgr: (\S+) .*?/ *(\d+), tx: .*? lsn: (\S+), .*? desc: (\S+)", text, re.MULTILINE)
    return [
        DumpedRecord(lsn_value(lsn), int(size), (rmgr, kind) == ("Transaction", "COMMIT"))
        for rmgr, size, lsn, kind in lines
    ]


class Recording:
    """All that a server on one timeline has written so far, and what pg_waldump prints of it."""

    def __init__(self, cluster):
        cluster.flush()
        self.folder = cluster.archive
        self.system_id = cluster.value("SELECT system_identifier FROM pg_control_system()")
        self.files = {path.name: path.read_bytes() for path in cluster.segments()}
        self.names = list(self.files)
        self.text = cluster.tool("pg_waldump", "-p", self.folder, self.names[0], self.names[-1])
        self.records = dumped_records(self.text)

    def without(self, *names):
        return {name: data for name, data in self.files.items() if name not in names}

    def is_crossed(self, page):
        """Whether a record goes on from the page before into this one."""
        return bool(self.files[segment_name(page)][page % MEGABYTE + 2] & 1)
