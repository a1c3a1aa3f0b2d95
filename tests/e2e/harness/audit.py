"""Holds the output of `rows --format json` against an audit trigger."""

import json
import re
from collections import defaultdict
from collections.abc import Iterable
from itertools import groupby, zip_longest
from pathlib import Path
from typing import Any, NamedTuple

from harness.cluster import Cluster, lsn_value

Event = dict[str, Any]
Image = dict[str, str | None]

ROW_OPS = ("insert", "update", "delete", "truncate")
_FIELD = re.compile(r'(?:"((?:[^"\\]++|""|\\.)*+)"|([^,)]*))[,)]', re.DOTALL)
_ESCAPE = re.compile(r'["\\](.)', re.DOTALL)


class Change(NamedTuple):
    xid: int
    op: str
    schema: str
    table: str
    before: Image | None
    after: Image | None


def install(cluster: Cluster, dbname: str = "postgres") -> None:
    """Watches the tables that exist. After making more, run `CALL audit.watch()`."""
    with cluster.session(dbname) as session:
        session.run(Path(__file__).with_suffix(".sql").read_text())


def _image(names: list[str | None], record: str | None) -> Image | None:
    """Splits PostgreSQL's text of a record, such as (1,,"a ""b"" c")."""
    if record is None:
        return None
    values = [m[2] or None if m[1] is None else _ESCAPE.sub(r"\1", m[1]) for m in _FIELD.finditer(record, 1)]
    return {name: value for name, value in zip(names, values, strict=bool(names)) if name is not None}


def recorded(cluster: Cluster, dbname: str = "postgres") -> list[Change]:
    """The committed changes, each transaction's in order."""
    query = """SELECT json_build_array(xid, op, schema_name, table_name, column_names, old_record, new_record)
               FROM audit.entries ORDER BY position"""
    with cluster.session(dbname) as session:
        entries = (json.loads(entry or "") for (entry,) in session.run(query))
    return [
        Change(xid, op, schema, table, _image(names or [], old), _image(names or [], new))
        for xid, op, schema, table, names, old, new in entries
    ]


def as_text(image: dict[str, Any] | None) -> Image | None:
    """An image from walsift's JSON, with each value as PostgreSQL prints it."""
    if image is None:
        return None
    return {
        name: ("t" if value else "f") if isinstance(value, bool) else None if value is None else str(value)
        for name, value in image.items()
    }


def row_events(events: Iterable[Event]) -> list[Event]:
    """Those events that a trigger sees too."""
    return [event for event in events if event["op"] in ROW_OPS and event["schema"] != "audit"]


def as_change(event: Event) -> Change:
    images = as_text(event.get("before")), as_text(event.get("after"))
    return Change(event["xid"], event["op"], event["schema"], event["table"], *images)


def _without_unknown(expected: Change, event: Event) -> Change:
    """Drops the values that the event both lacks and declares unknown."""
    unknown = set(event.get("unknown", ()))

    def known(image: Image | None, found: Image | None) -> Image | None:
        return image and {
            name: value for name, value in image.items() if name in (found or {}) or name not in unknown
        }

    return expected._replace(
        before=known(expected.before, event.get("before")), after=known(expected.after, event.get("after"))
    )


def assert_commit_order(events: list[Event]) -> None:
    commits = [key for key, _ in groupby((lsn_value(event["commit_lsn"]), event["xid"]) for event in events)]
    assert commits == sorted(set(commits)), "transactions are out of commit order"
    assert len({xid for _, xid in commits}) == len(commits), "a transaction commits twice"


def assert_matches(events: Iterable[Event], expected: list[Change], allow_unknown: bool = False) -> None:
    """Every transaction has exactly the expected changes, in order, with every value."""
    assert expected, "the trigger recorded nothing"
    found = row_events(events)
    assert_commit_order(found)
    transactions: dict[int, tuple[list[Change], list[Event]]] = defaultdict(lambda: ([], []))
    for change in expected:
        transactions[change.xid][0].append(change)
    for event in found:
        transactions[event["xid"]][1].append(event)
    for xid, sides in transactions.items():
        for number, (change, event) in enumerate(zip_longest(*sides), 1):
            wanted = _without_unknown(change, event) if allow_unknown and change and event else change
            if event is None or wanted != as_change(event) or ("unknown" in event and not allow_unknown):
                raise AssertionError(
                    f"change {number} of transaction {xid} differs\n"
                    f"trigger: {_shortened(change)}\nwalsift: {_shortened(event)}"
                )


def _shortened(value: object) -> str:
    return re.sub(r"([^']{60})[^']{20,}", r"\1...", repr(value))
