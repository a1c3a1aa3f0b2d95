"""What a subscriber to a publication would receive, from PostgreSQL's own output plugin."""

import struct
from io import BytesIO

from harness.session import literal

_OPS = {b"I": "insert", b"U": "update", b"D": "delete"}


def _number(message, form):
    return struct.unpack(form, message.read(struct.calcsize(form)))[0]


def _string(message):
    return b"".join(iter(lambda: message.read(1), b"\0")).decode()


def _relation(message):
    _, name, _ = _string(message), _string(message), message.read(1)
    columns = []
    for _ in range(_number(message, ">H")):
        message.read(1)
        columns.append(_string(message))
        message.read(8)
    return name, columns


def _image(message, columns):
    assert _number(message, ">H") == len(columns)
    return {
        name: None if message.read(1) == b"n" else message.read(_number(message, ">I")).decode()
        for name in columns
    }


def published(cluster, slot, *publications):
    """(table, op, before, after) for each change. `before` is whole only with REPLICA IDENTITY FULL."""
    query = f"""SELECT encode(data, 'hex') FROM pg_logical_slot_peek_binary_changes('{slot}', NULL, NULL,
                'proto_version', '1', 'publication_names', {literal(",".join(publications))})"""
    relations, changes = {}, []
    for (data,) in cluster.run(query):
        message = BytesIO(bytes.fromhex(data))
        kind, oid = message.read(1), message.read(4)
        if kind == b"R":
            relations[oid] = _relation(message)
        elif kind in _OPS:
            name, columns = relations[oid]
            images = {tag: _image(message, columns) for tag in iter(lambda m=message: m.read(1), b"")}
            changes.append((name, _OPS[kind], images.get(b"O") or images.get(b"K"), images.get(b"N")))
    return changes
