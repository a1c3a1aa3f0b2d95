"""Writes a WAL segment by hand, for records that no server can be made to write."""

import random
import struct
from pathlib import Path

PAGE, SEGMENT = 8192, 1 << 20
NAME = "000000010000000A00000001"
START = 0xA << 32 | SEGMENT
XLOG, CLOG, MULTIXACT, HEAP2, HEAP, BTREE, HASH, GIST = 0, 3, 6, 9, 10, 11, 12, 14
SEQUENCE, SPGIST, BRIN, COMMIT_TS, ORIGIN, GENERIC = 15, 16, 17, 18, 19, 20


def _crc_entry(value):
    for _ in range(8):
        value = value >> 1 ^ (0x82F63B78 if value & 1 else 0)
    return value


_CRC_TABLE = [_crc_entry(byte) for byte in range(256)]


def crc32c(data):
    crc = 0xFFFFFFFF
    for byte in data:
        crc = _CRC_TABLE[(crc ^ byte) & 0xFF] ^ crc >> 8
    return crc ^ 0xFFFFFFFF


class ForgedSegment:
    """`magic` is the first two bytes of any real segment of the major."""

    def __init__(self, magic: bytes, start=START, system_id=1, timeline=1):
        self._magic, self._data, self._previous = magic, bytearray(), 0
        self._start, self._system_id, self._timeline = start, system_id, timeline

    @property
    def last_record(self):
        return self._previous

    def _start_page(self, remaining):
        flags = (1 if remaining else 0) | (0 if self._data else 2)
        header = self._magic + struct.pack(
            "<HIQI4x", flags, self._timeline, self._start + len(self._data), remaining
        )
        self._data += header if self._data else header + struct.pack("<QII", self._system_id, SEGMENT, PAGE)

    def add(self, rmgr, info, main=b"", block_data=None):
        """`block_data` goes with block 0."""
        headers = b""
        if block_data is not None:
            headers = struct.pack("<BBH4I", 0, 0x20 if block_data else 0, len(block_data), 1663, 5, 16384, 7)
        if main:
            headers += struct.pack("<BI", 254, len(main))
        body = headers + (block_data or b"") + main
        header = struct.pack("<IIQBB2x", 24 + len(body), 4_000_000_000, self._previous, info, rmgr)
        rest = header + struct.pack("<I", crc32c(body + header)) + body

        if len(self._data) % PAGE == 0:
            self._start_page(0)
        self._previous = self._start + len(self._data)
        while rest:
            if len(self._data) % PAGE == 0:
                self._start_page(len(rest))
            room = -len(self._data) % PAGE
            self._data += rest[:room]
            rest = rest[room:]
        self._data += bytes(-len(self._data) % 8)

    def save(self, folder: Path, name=NAME) -> Path:
        """Ends the segment with a SWITCH."""
        self.add(0, 0x40)
        assert len(self._data) <= SEGMENT
        (folder / name).write_bytes(self._data.ljust(SEGMENT, b"\0"))
        return folder / name


def add_random_records(segment, major, for_server=False):
    """Bytes of 0 and 1 are valid in any member, and still show a field that is read from the wrong place."""
    every_code = range(0, 256, 16)
    codes = dict.fromkeys((CLOG, BTREE, HASH, GIST, SEQUENCE, SPGIST, BRIN, COMMIT_TS, ORIGIN), every_code)
    switch, overwrite = 0x40, 0xD0  # early releases of 12 do not know the second
    codes[XLOG] = [code for code in every_code if code != switch and (code, major) != (overwrite, 12)]
    codes[MULTIXACT] = [0x00, 0x10, 0x30, 0x40]
    codes[HEAP] = [code for code in every_code if code & 0x70 not in (0x30, 0x70)]
    codes[HEAP2] = [0x00, 0x40, 0x60, 0x70, 0xC0]
    if major >= 15 and not for_server:
        codes |= {128: [0x00, 0x30], 255: [0xF0]}
    generator = random.Random(major)
    for rmgr, infos in codes.items():
        for info in infos:
            for _ in range(8):
                main, block = (bytes(generator.choices((0, 1), k=96)) for _ in range(2))
                segment.add(rmgr, info, main, block if (rmgr, info) == (BTREE, 0xE0) else b"")
    for number in (0.5, 123456789.0, 1e-7, -1.0, float("inf"), float("nan")):
        segment.add(HASH, 0xB0, struct.pack("<d", number))
    for micros in (0, 999_999) if for_server else (0, -1, -1_500_000, 999_999):
        segment.add(XLOG, 0x90, struct.pack("<qIIi4x", micros, 2, 1, 1))
    segment.add(GENERIC, 0, struct.pack("<HH2sHH3s", 24, 2, b"ab", 80, 3, b"cde"))
    segment.add(XLOG, 0x20, bytes(20_000))
