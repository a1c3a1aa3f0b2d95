"""Holds `dump` against the records as pg_walinspect describes them."""

import re
from pathlib import Path

from harness.cluster import Cluster
from harness.program import Walsift
from harness.session import Row

LINE = "rmgr: {:11} len (rec/tot): {:>6}/{:>6}, tx: {:>10}, lsn: {}, prev {}, desc: {} {} {}"


def inspected(server: Cluster, start: str, end: str) -> list[Row]:
    return server.run(
        f"""SELECT resource_manager, record_length - fpi_length, record_length, xid, start_lsn, prev_lsn,
                   record_type, coalesce(description, ''), coalesce(block_ref, '')
            FROM pg_get_wal_records_info('{start}', '{end}')"""
    )


def assert_described_alike(walsift: Walsift, folder: Path, records: list[Row], timeline: int = 1) -> set[str]:
    """But for white space and the spelling of times. Returns the types of the records."""
    options = ["--bkp-details", "--start", records[0][4], "--limit", len(records), "--timeline", timeline]
    ours = walsift("dump", "-p", folder, *options, env={"TZ": "UTC"}).stdout
    ours = re.sub(r"(\.\d*[1-9])0* UTC|\.0+ UTC", r"\1+00", ours)
    differences: dict[object, str] = {}
    for our_text, fields in zip(re.split(r"\n(?=rmgr: )", ours), records, strict=True):
        their_text = LINE.format(*fields).replace("blkref", " blkref")
        if our_text.split() != their_text.split():
            differences.setdefault((fields[0], fields[6]), f"{our_text}\n{their_text}")
    assert not differences, "\n\n".join(differences.values())
    return {f"{fields[0]}/{fields[6]}" for fields in records}
