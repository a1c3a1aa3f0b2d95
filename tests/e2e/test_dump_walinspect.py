"""`dump` against pg_walinspect, for a major whose build may have no pg_waldump."""

import pytest

import record_workload
from forged_wal import SEGMENT, ForgedSegment, add_random_records
from harness.cluster import lsn_text, lsn_value
from walinspect import assert_described_alike, inspected

pytestmark = pytest.mark.majors(19)


@pytest.fixture(scope="module")
def server(new_module_cluster):
    cluster = new_module_cluster(**record_workload.SETTINGS, wal_keep_size="4GB")
    record_workload.run(cluster)
    cluster.restart(wal_level="replica")
    cluster.run("CREATE EXTENSION pg_walinspect", "SET timezone = 'UTC'")
    cluster.run("SELECT pg_create_logical_replication_slot('brief', 'pgoutput')", "CHECKPOINT")
    cluster.run("SELECT pg_drop_replication_slot('brief')")
    return cluster


def assert_same(walsift, server, start, end):
    return assert_described_alike(walsift, server.data / "pg_wal", inspected(server, start, end), timeline=2)


def test_the_records_of_a_workload_read_the_same(walsift, server):
    end = server.value("SELECT pg_switch_wal()")
    first = min((server.data / "pg_wal").glob("00000001*"))
    types = assert_same(walsift, server, lsn_text(int(first.name[16:], 16) * SEGMENT), end)
    rare = {"XLOG/LOGICAL_DECODING_STATUS_CHANGE", "XLOG/OVERWRITE_CONTRECORD", "MultiXact/CREATE_ID"}
    assert rare <= types and len(types) > 100


def test_forged_records_with_random_fields_read_the_same(walsift, server):
    """They take the place of a segment that the server has finished with."""
    server.flush()
    start = lsn_value(server.lsn()) // SEGMENT * SEGMENT
    path = server.data / "pg_wal" / server.flush()
    server.checkpoint()
    header = path.read_bytes()[:32]
    segment = ForgedSegment(header[:2], start, int.from_bytes(header[24:], "little"), timeline=2)
    add_random_records(segment, server.major, for_server=True)
    segment.save(path.parent, path.name)
    types = assert_same(walsift, server, lsn_text(start), lsn_text(segment.last_record))
    assert {"XLOG/ASSIGN_LSN", "MultiXact/TRUNCATE_ID"} <= types
