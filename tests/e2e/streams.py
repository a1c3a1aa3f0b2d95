"""Helpers for `rows` as a stream, and the values that Debezium gives by default."""

import base64
import json
import re
import struct
import subprocess
from contextlib import contextmanager

from exports import DOCS
from harness.waiting import wait_until


def documented_shell(page, word):
    [block] = [b for b in re.findall(r"```sh\n(.*?)```", (DOCS / page).read_text(), re.S) if word in b]
    return block


def whole_lines(path):
    return [json.loads(line) for line in path.read_text().split("\n")[:-1]]


def saved_position(state):
    return json.loads(state.read_text().split("\n")[2])["position"]["next"] if state.exists() else None


@contextmanager
def running(command, **options):
    process = subprocess.Popen(["setpriv", "--pdeathsig", "KILL", *command], **options)
    try:
        yield process
    finally:
        process.kill()
        process.wait()


def while_alive(process, condition, what):
    def holds():
        assert process.poll() is None, f"it has ended with {process.returncode}"
        return condition()

    return wait_until(holds, what)


def b64(data):
    return base64.b64encode(data).decode()


def unscaled(number):
    """As Java's BigInteger.toByteArray."""
    size = (number if number >= 0 else ~number).bit_length() // 8 + 1
    return b64(number.to_bytes(size, "big", signed=True))


def point(x, y):
    return {"x": x, "y": y, "wkb": b64(struct.pack("<BIdd", 1, 1, x, y)), "srid": None}


def figure(kind, coordinates, **extensions):
    head = struct.pack("<BII", 1, 3, 1) if kind in ("box", "polygon") else struct.pack("<BI", 1, 2)
    wkb = head + struct.pack(f"<I{len(coordinates)}d", len(coordinates) // 2, *coordinates)
    return {"wkb": b64(wkb), "srid": None, "extensions": {"type": kind, **extensions}}


# The type, a value, and what Debezium gives for it.
DEBEZIUM_VALUES = [
    ("timestamp", "2018-06-20 15:13:16.945104", 1529507596945104),
    ("timestamp", "infinity", 9223372036825200000),
    ("timestamp", "-infinity", -9223372036832400000),
    ("timestamp(3)", "2018-06-20 15:13:16.945", 1529507596945),
    ("timestamp(0)", "1969-12-31 23:59:59", -1000),
    ("timestamptz", "2018-06-20 15:13:16.9+02", "2018-06-20T13:13:16.900000Z"),
    ("timestamptz(2)", "1960-01-01 00:00:00.5+00", "1960-01-01T00:00:00.50Z"),
    ("timestamptz(0)", "0002-01-01 00:00+00 BC", "-0001-01-01T00:00:00Z"),
    ("timestamptz", "10000-01-01 00:00+00", "+10000-01-01T00:00:00.000000Z"),
    ("timestamptz", "-infinity", "-infinity"),
    ("date", "1969-12-31", -1),
    ("date", "infinity", -2147472692),
    ("time", "00:00:01.5", 1500000),
    ("time(3)", "24:00", 86400000),
    ("timetz", "01:02:03.40+05:30", "19:32:03.4Z"),
    ("timetz", "24:00+00", "24:00:00Z"),
    ("interval", "1 year 2 mons -3 days 04:05:06.7", int((14 * 30.4375 - 3) * 86400) * 10**6 + 14706700000),
    ("interval", "-1 day", -86400 * 10**6),
    ("interval", "-00:00:00.5", -500000),
    ("bool", "t", True),
    ("int8", "-9223372036854775808", -(2**63)),
    ("oid", "4294967295", 2**32 - 1),
    ("float8", "1e300", 1e300),
    ("float4", "NaN", "NaN"),
    ("numeric(8,2)", "1.28", unscaled(128)),
    ("numeric(8,2)", "-1.28", unscaled(-128)),
    ("numeric(8,2)", "0", unscaled(0)),
    ("numeric(5,-2)", "1200", unscaled(12)),
    ("numeric(5,-2)", "0", unscaled(0)),
    ("numeric(50,0)", str(-(2**128)), unscaled(-(2**128))),
    ("numeric", "-12.500", {"scale": 1, "value": unscaled(-125)}),
    ("numeric", "1e40", {"scale": 0, "value": unscaled(10**40)}),
    ("numeric", "0.00", {"scale": 0, "value": unscaled(0)}),
    ("price", "3", unscaled(300)),
    ("money", "-1234.5", unscaled(-123450)),
    ("bytea", r"\x00ff", "AP8="),
    ("bit", "1", True),
    ("bit(12)", "001000000011", b64(b"\x03\x02")),
    ("char(3)", "é", "é  "),
    ("jsonb", '{"a":1}', '{"a": 1}'),
    ("mood", "sad", "sad"),
    ("int4range", "[1,2]", "[1,3)"),
    ("hstore", r'a=>"\"=>", bb=>NULL', r'{"a":"\"=>","bb":null}'),
    ("point", "(1,-2.5)", point(1, -2.5)),
    ("circle", "<(1,2),3>", {"center": point(1, 2), "radius": 3}),
    ("line", "{1,2,3}", {"a": 1, "b": 2, "c": 3}),
    ("lseg", "(1,2),(3,4)", figure("lseg", [1, 2, 3, 4])),
    ("path", "[(1,2),(3,4)]", figure("path", [1, 2, 3, 4], closed="false")),
    ("box", "(3,4),(1,2)", figure("box", [3, 4, 3, 2, 1, 2, 1, 4, 3, 4])),
    ("polygon", "(0,0),(1,0),(0,1)", figure("polygon", [0, 0, 1, 0, 0, 1, 0, 0])),
    ("numeric(4,1)[]", "{1,NULL}", [unscaled(10), None]),
    ("date[]", "{{1970-01-02},{1970-01-03}}", [[1], [2]]),
    ("interval[]", "{1 sec}", [10**6]),
    ("text[]", "{}", []),
]
