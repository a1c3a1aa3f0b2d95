"""Edits real records under a right checksum, for states that a server would take hours or years to reach."""

import struct

from forged_wal import PAGE, crc32c
from harness.cluster import lsn_value

RECORD_HEADER, CHECKSUM = 24, 20


def record_places(segment):
    """Each record, as the positions of its bytes, which page headers interrupt. None may span segments."""
    payload = [at for at in range(40, len(segment.rstrip(b"\0")) + PAGE) if at % PAGE >= 24]
    start = 0
    while size := struct.unpack_from("<I", segment, payload[start])[0]:
        yield payload[start : start + size]
        start += -(-size // 8) * 8


def read_record(segment, places):
    return bytearray(segment[at] for at in places)


def write_record(segment, places, record):
    struct.pack_into("<I", record, CHECKSUM, crc32c(record[RECORD_HEADER:] + record[:CHECKSUM]))
    for at, byte in zip(places, record, strict=True):
        segment[at] = byte


def set_commit_times(path, times):
    """`times` maps an xid to microseconds since 2000."""
    segment = bytearray(path.read_bytes())
    for places in list(record_places(segment)):
        record = read_record(segment, places)
        xid, info, rmgr = struct.unpack_from("<4xI8xBB", record)
        if (rmgr, info & 0x70) == (1, 0) and xid in times:
            struct.pack_into("<q", record, RECORD_HEADER + 2, times[xid])
            write_record(segment, places, record)
    path.write_bytes(segment)


def set_next_oid(cluster, oid):
    """Restarts the server from a checkpoint that says so. pg_resetwal would break the WAL's chain."""
    cluster.restart(archive_mode="off")  # or it would archive the checkpoint as it stops
    cluster.stop()
    facts = dict(line.split(":", 1) for line in cluster.tool("pg_controldata").splitlines())
    path = cluster.data / "pg_wal" / facts["Latest checkpoint's REDO WAL file"].strip()
    segment = bytearray(path.read_bytes())
    start = lsn_value(facts["Latest checkpoint location"].strip()) % len(segment)
    places = range(start, start + struct.unpack_from("<I", segment, start)[0])
    record = read_record(segment, places)
    struct.pack_into("<I", record, RECORD_HEADER + 2 + 32, oid)
    write_record(segment, places, record)
    path.write_bytes(segment)

    # pg_control has a copy of the checkpoint, and ends with a checksum.
    path = cluster.data / "global/pg_control"
    control = bytearray(path.read_bytes())
    end = (len(control.rstrip(b"\0")) - 1) // 4 * 4
    struct.pack_into("<I", control, 40 + 32, oid)
    struct.pack_into("<I", control, end, crc32c(control[:end]))
    path.write_bytes(control)
    cluster.configure(archive_mode="on")
    cluster.start()
