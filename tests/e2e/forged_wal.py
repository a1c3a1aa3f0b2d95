"""Writes a WAL segment by hand, for records that no server can be made to write."""

import struct
from pathlib import Path

PAGE, SEGMENT = 8192, 1 << 20
NAME = "000000010000000A00000001"
START = 0xA << 32 | SEGMENT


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

    def __init__(self, magic: bytes):
        self._magic, self._data, self._previous = magic, bytearray(), 0

    def _start_page(self, remaining):
        flags = (1 if remaining else 0) | (0 if self._data else 2)
        header = self._magic + struct.pack("<HIQI4x", flags, 1, START + len(self._data), remaining)
        self._data += header if self._data else header + struct.pack("<QII", 1, SEGMENT, PAGE)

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
        self._previous = START + len(self._data)
        while rest:
            if len(self._data) % PAGE == 0:
                self._start_page(len(rest))
            room = -len(self._data) % PAGE
            self._data += rest[:room]
            rest = rest[room:]
        self._data += bytes(-len(self._data) % 8)

    def save(self, folder: Path) -> Path:
        """Ends the segment with a SWITCH."""
        self.add(0, 0x40)
        assert len(self._data) <= SEGMENT
        (folder / NAME).write_bytes(self._data.ljust(SEGMENT, b"\0"))
        return folder / NAME
