"""Tables of other access methods, of Citus, and of TimescaleDB.

TimescaleDB is Debian's Apache edition, which cannot compress. Its compression, and Citus's mark on a table,
are played in SQL, with the steps that their sources take.
"""

import json

import pytest

from exports import Export
from first_release import forget_member
from harness import locations
from harness.cluster import Cluster
from harness.recording import outline
from replica import Replica
from scripts import Scene


def test_a_heap_by_another_name_is_read(walsift, cluster):
    method = """CREATE ACCESS METHOD {0} TYPE TABLE HANDLER heap_tableam_handler;
                CREATE TABLE {0} (id int) USING {0};"""
    scene = Scene(walsift, cluster, method.format("twin") + "INSERT INTO twin VALUES (1)")
    backup = cluster.base_backup()
    cluster.run(method.format("later") + "INSERT INTO twin VALUES (2); INSERT INTO later VALUES (3)")
    assert [event["after"]["id"] for event in scene.rows("json", "--op=insert").json_lines()] == [2, 3]
    extracted = walsift("extract", cluster.archive, "--base-backup", backup, "--table=twin", "--format=json")
    assert extracted.json_lines() == [{"id": 1}, {"id": 2}]

    snapshot = json.loads(scene.snapshot.read_text())
    for later in ("pg_am", "pg_trigger", "pg_ts_config", "pg_ts_dict"):
        del snapshot[later]
    scene.snapshot.write_text(json.dumps(snapshot))
    outcome = scene.rows("json", "--op=insert", status=3)
    assert [event["table"] for event in outcome.json_lines()] == ["later"]
    assert "public.twin has an access method that the snapshot" in outcome.stderr


DISTRIBUTE = """
CREATE TRIGGER truncate_trigger_1 AFTER TRUNCATE ON {0} EXECUTE FUNCTION suppress_redundant_updates_trigger();
UPDATE pg_trigger SET tgisinternal = true WHERE tgrelid = '{0}'::regclass;
"""


def test_rows_that_lie_elsewhere_are_declared(walsift, cluster, tmp_path):
    cluster.psql(
        """CREATE FUNCTION other(internal) RETURNS table_am_handler
             LANGUAGE internal AS 'heap_tableam_handler';
           CREATE ACCESS METHOD columnar TYPE TABLE HANDLER other; CREATE TABLE wide (id int) USING columnar;
           CREATE TABLE spread (id int); CREATE TABLE plain (id int);"""
        + DISTRIBUTE.format("spread")
    )
    source = [cluster.archive, "--base-backup", cluster.base_backup()]
    scene = Scene(walsift, cluster, "")
    cluster.run("INSERT INTO wide VALUES (1); INSERT INTO plain VALUES (2)")
    export = Export(walsift, tmp_path, "parquet", *source, "--initial-load")
    for outcome in scene.rows("json", status=3), walsift("extract", *source, status=3), export.run(status=3):
        assert "public.wide is not a heap table" in outcome.stderr
        assert "public.spread is a Citus table" in outcome.stderr
    export.run(status=3)
    assert {entry["table"] for entry in export.manifest()["entries"]} == {"plain"}
    scene.rows("json", "--table=plain")

    cluster.psql(DISTRIBUTE.format("plain"))
    assert outline(scene.rows("json", "--table=plain", status=3).json_lines())[-1] == "gap plain"


@pytest.fixture(scope="module")
def timescale_server(require):
    require(locations.TIMESCALEDB.exists(), "TimescaleDB")
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("WALSIFT_PG17", str(locations.TIMESCALEDB))
        settings = {"timescaledb.telemetry_level": "off", "timescaledb.max_background_workers": 0}
        cluster = Cluster.create(17, shared_preload_libraries="timescaledb", **settings)
    with cluster:
        cluster.psql("CREATE EXTENSION timescaledb")
        yield cluster


class Hypertable:
    """A hypertable with ten days of rows to a chunk, and its copy in ClickHouse."""

    def __init__(self, walsift, cluster, clickhouse, folder, name, key=", PRIMARY KEY (day)"):
        self.cluster, self.name = cluster, name
        cluster.psql(f"""CREATE TABLE {name} (gone int, day int NOT NULL, {name}_value text{key});
                         ALTER TABLE {name} DROP gone;
                         INSERT INTO {name} SELECT n, n FROM generate_series(0, 29) n""")
        self.source = [cluster.archive, "--base-backup", cluster.base_backup(name=name), "--table", name]
        self.replica = Replica(walsift, cluster, clickhouse, folder, *self.source, "--initial-load")
        self.check(f"SELECT create_hypertable('{name}', by_range('day', 10), migrate_data => true)")

    def chunk(self, day):
        return self.cluster.value(f"SELECT tableoid::regclass FROM {self.name} WHERE day = {day}")

    def copied(self):
        rows = f"SELECT day, {self.name}_value FROM {self.replica.table(self.name)} FINAL ORDER BY day"
        return [(str(day), value) for day, value in self.replica.clickhouse.query(rows)]

    def rows(self):
        return self.cluster.run(f"SELECT day, {self.name}_value FROM {self.name} ORDER BY day")

    def replay(self, statements, status=0):
        self.cluster.psql(statements)
        self.cluster.flush()
        return self.replica.replay(status=status)

    def check(self, statements):
        self.replay(statements)
        assert self.copied() == self.rows()

    def compression(self, day, batches, emptying="TRUNCATE"):
        return f"""BEGIN; CREATE TABLE {batches} (_ts_meta_count int, day bytea, {self.name}_value bytea);
                   INSERT INTO {batches} VALUES (10); {emptying} {self.chunk(day)}; COMMIT;"""


def test_chunks_go_to_their_hypertable(walsift, timescale_server, clickhouse, tmp_path):
    table = Hypertable(walsift, timescale_server, clickhouse, tmp_path, "m")
    table.check(
        """INSERT INTO m VALUES (45, 'new'); UPDATE m SET m_value = 'x' WHERE day % 7 = 0;
           DELETE FROM m WHERE day = 11"""
    )
    table.check("ALTER TABLE m ADD more int DEFAULT 7; SELECT drop_chunks('m', older_than => 10)")
    table.check("ALTER TABLE m ALTER more TYPE bigint; VACUUM FULL m")
    assert list(table.replica.columns()) == ["m"]

    extracted = walsift("extract", *table.source, "--format=json").json_lines()
    assert sorted(row["day"] for row in extracted) == [int(day) for day, _ in table.rows()]
    timescale_server.psql(walsift("extract", *table.source, "--into=rescue").stdout)
    assert timescale_server.run("TABLE ONLY rescue.m ORDER BY day") == timescale_server.run(
        "TABLE m ORDER BY day"
    )

    table.replica.clickhouse.execute(f"TRUNCATE TABLE {table.replica.table('m')}")
    forget_member(table.replica.out, "has_chunks")
    table.check("INSERT INTO m VALUES (46, 'after an upgrade')")
    table.check("TRUNCATE m; INSERT INTO m VALUES (1, 'again')")


BATCHES = "_timescaledb_internal.compress_hyper_9_{}_chunk"


def test_compression_keeps_the_rows_in_the_copy(walsift, timescale_server, clickhouse, tmp_path):
    table = Hypertable(walsift, timescale_server, clickhouse, tmp_path, "kept")
    rows, first = table.rows(), table.chunk(0)
    older, newer = BATCHES.format(1), table.chunk(10) + "_compressed"
    table.replay(table.compression(0, older) + table.compression(10, newer))
    assert table.copied() == rows
    table.replay(f"BEGIN; DROP TABLE {first}; DROP TABLE {older}; COMMIT; INSERT INTO kept VALUES (30, '30')")
    assert table.copied() == [*rows[10:], ("30", "30")]

    assert "TimescaleDB has compressed" in walsift("extract", *table.source, status=3).stderr
    later = [timescale_server.archive, "--base-backup", timescale_server.base_backup(name="compressed")]
    timescale_server.flush()
    export = Export(walsift, tmp_path / "later", "parquet", *later, "--table=kept", "--initial-load")
    assert "TimescaleDB has compressed" in export.run(status=3).stderr
    export.run(status=3)

    assert (
        "compressed or merged chunks of public.kept" in table.replay(f"DELETE FROM {newer}", status=3).stderr
    )
    assert len(table.copied()) == 21


def test_decompressed_rows_are_loaded_again(walsift, timescale_server, clickhouse, tmp_path):
    table = Hypertable(walsift, timescale_server, clickhouse, tmp_path, "thawed", key="")
    chunk = table.chunk(0)
    table.replay(table.compression(0, BATCHES.format(2)))
    table.check(
        f"INSERT INTO {chunk} SELECT n, n FROM generate_series(0, 9) n \\; DROP TABLE {BATCHES.format(2)}"
    )


@pytest.mark.parametrize("step", ["deletes", "inserts_batches", "reuses_addresses"])
def test_other_changes_to_compressed_rows_are_gaps(walsift, timescale_server, clickhouse, tmp_path, step):
    table = Hypertable(walsift, timescale_server, clickhouse, tmp_path, step, key="")
    rows, batches = table.rows(), BATCHES.format(len(step) + 10)
    statements = {
        "deletes": table.compression(0, batches, "DELETE FROM"),
        "inserts_batches": table.compression(0, batches, "ANALYZE"),
        "reuses_addresses": table.compression(0, batches) + f"INSERT INTO {step} VALUES (1, 'late')",
    }
    assert f"chunks of public.{step} changed" in table.replay(statements[step], status=3).stderr
    assert table.copied() == rows
