"""Writes the fuzzers' first inputs, from real servers, into the folder given. tools/fuzz runs it."""

import gzip
import hashlib
import io
import json
import struct
import sys
import tarfile
import tempfile
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path
from random import Random
from typing import Any

import expression_cases
import record_workload
from filter_cases import COLUMNS, CONDITIONS
from harness import locations
from harness.cluster import Cluster
from harness.program import Walsift
from harness.s3 import S3Server
from harness.session import literal
from type_values import DEFINITIONS, TYPES, VECTOR_TYPES, random_array
from wal_files import pack

FOLDER = Path(sys.argv[1]).absolute()
WALSIFT = Walsift(locations.WALSIFT)
PAGE = 8192
ROW_TABLES = """
CREATE TABLE plain (id int, note text, tags text[], detail jsonb); INSERT INTO plain VALUES (0, 'old');
CREATE TABLE large (id int, body text); CREATE TABLE altered (id int, gone text);
CREATE TABLE emptied (id int)
"""
ROW_WORKLOADS = [
    """INSERT INTO plain VALUES (1, 'a', '{b}', '[1]'); UPDATE plain SET id = id + 1; BEGIN; SAVEPOINT s;
       DELETE FROM plain WHERE id = 1; PREPARE TRANSACTION 'p'; COMMIT PREPARED 'p';
       COPY plain (id) FROM stdin;\n5\n6\n\\.\n""",
    """INSERT INTO large SELECT 1, string_agg(md5(n::text), '') FROM generate_series(1, 70) n;
       INSERT INTO large VALUES (2, repeat('ab', 2000)); UPDATE large SET id = 3; DELETE FROM large;""",
    """INSERT INTO altered VALUES (1); ALTER TABLE altered ADD n numeric DEFAULT 1.5; DELETE FROM altered;""",
    "INSERT INTO emptied VALUES (1); VACUUM FULL emptied; TRUNCATE emptied;",
]


def seed(fuzzer: str, mode: int, content: bytes) -> None:
    path = FOLDER / "corpus" / fuzzer / hashlib.sha1(content + bytes([mode])).hexdigest()
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(bytes([mode]) + content)


def records(segment: bytes) -> Iterator[bytes]:
    content = b"".join(segment[page + 24 : page + PAGE] for page in range(0, len(segment), PAGE))
    at = 16 + (struct.unpack_from("I", segment, 16)[0] + 7) // 8 * 8
    while at + 24 <= len(content) and (size := struct.unpack_from("I", content, at)[0]) >= 24:
        yield content[at : at + size]
        at += (size + 7) // 8 * 8


def seed_records(major: int) -> None:
    """The smallest record of each type, the history file, and the log of a crash and a promotion."""
    with Cluster.create(major, **record_workload.SETTINGS) as cluster:
        record_workload.run(cluster)
        by_type = defaultdict(list)
        for segment in cluster.segments():
            for record in records(segment.read_bytes()):
                by_type[record[16:18], len(record) // 300 > 0].append(record)
        for found in by_type.values():
            seed("records", locations.MAJORS.index(major), min(found, key=len)[:20000])
        seed("files", 0, next(cluster.archive.glob("*.history")).read_bytes())
        seed(
            "files",
            2 + 7 * locations.MAJORS.index(major),
            (cluster.data / "global/pg_control").read_bytes()[: 292 if major >= 18 else 288],
        )
        lines = cluster.log.read_bytes().splitlines(keepends=True)
        for i in range(0, len(lines), 8):
            seed("files", 6, b"".join(lines[i : i + 8])[:2000])


def seed_values(cluster: Cluster) -> None:
    """A row of `sample` for each value. The server itself cuts the stored values out of the tuples."""
    types = {name: kind for name, kind in (TYPES | VECTOR_TYPES).items() if kind.since <= cluster.major}
    names = [name + suffix for name in types for suffix in ("", "[]")]
    cluster.run(f"CREATE TABLE sample ({', '.join(f'c{i} {name}' for i, name in enumerate(names))})")
    random = Random(1)
    for i, (name, (edges, generate, _)) in enumerate(types.items()):
        values = [
            v for v in edges + [str(generate(random)) for _ in range(4 if generate else 0)] if len(v) < 999
        ]
        array = random_array(random, values[:2], ";" if name == "box" else ",")
        for column, value in [*((2 * i, value) for value in values), (2 * i + 1, array)]:
            stored = cluster.value(f"INSERT INTO sample (c{column}) VALUES ({literal(value)}) RETURNING ctid")
            page, item = stored.strip("()").split(",")
            data, length = cluster.run(f"""
                SELECT encode(t_data, 'hex'), attlen
                FROM heap_page_items(get_raw_page('sample', {page})), pg_attribute
                WHERE lp = {item} AND attrelid = 'sample'::regclass AND attnum = {column + 1}""")[0]
            datum = bytes.fromhex(data or "")
            header = 0 if length != "-1" else 1 if datum[0] & 1 else 4
            seed("values", 2 if header == 4 and datum[0] & 2 else 0, bytes([column]) + datum[header:])
            seed("values", 1, bytes([column]) + value.encode())
    for method in ("pglz", "lz4"):
        cluster.run(
            f"CREATE TABLE {method} (t text COMPRESSION {method})",
            f"INSERT INTO {method} VALUES (repeat('abcabd', 500))",
        )
        data = cluster.value(
            f"SELECT encode(t_data, 'hex') FROM heap_page_items(get_raw_page('{method}', 0))"
        )
        seed("values", 2, bytes([names.index("text")]) + bytes.fromhex(data)[4:])
    # A geometry: a collection of an empty point and a polygon with a ring of one point.
    seed(
        "values",
        3,
        bytes.fromhex("0010e6400700000002000000010000000000000003000000010000000100000000000000") + bytes(16),
    )


def seed_entries(cluster: Cluster) -> None:
    columns = (f"ADD {name} {kind} DEFAULT {literal(values[0])}" for name, (kind, values) in COLUMNS.items())
    cluster.run("CREATE TABLE pool ()", f"ALTER TABLE pool {', '.join(columns)}")
    for condition in CONDITIONS:
        seed("entries", 0, f"pool WHERE ({condition})".encode())
    seed("entries", 0, b'ONLY "pub"lic.p?o* (i, "t")')


def seed_trees(major: int) -> None:
    with Cluster.create(major) as cluster:
        expression_cases.create_all(cluster)
        for (tree,) in cluster.run("""
                SELECT conbin FROM pg_constraint WHERE conbin IS NOT NULL UNION ALL
                SELECT relpartbound FROM pg_class WHERE relispartition AND relkind IN ('r', 'p')"""):
            seed("trees", 0, (tree or "").encode())
    (FOLDER / "trees").mkdir(exist_ok=True)


def reduced(snapshot: dict[str, Any], tables: set[str]) -> bytes:
    """Without the rows that these tables do not need, so that reading it does not take all of the time."""

    def keep(catalog: str, column: str, wanted: set[int]) -> list[dict[str, Any]]:
        names, rows = snapshot[catalog]["columns"], snapshot[catalog]["rows"]
        kept = [row for row in rows if row[names.index(column)] in wanted]
        result[catalog] = {"columns": names, "rows": kept}
        return [dict(zip(names, row, strict=True)) for row in kept]

    result = dict(snapshot)
    catalogs = {name for name in snapshot if name.startswith("pg_")}
    named = [row for row in snapshot["pg_class"]["rows"] if row[2] in tables | catalogs]
    relations = keep(
        "pg_class", "oid", {row[1] for row in named} | {row[8] for row in named if row[2] in tables}
    )
    owners = {row["oid"] for row in relations if row["relname"] in tables}
    types = {row["atttypid"] for row in keep("pg_attribute", "attrelid", owners)} | {23, 25, 1700}
    keep("pg_type", "oid", types)
    keep("pg_index", "indrelid", owners)
    return json.dumps(result, separators=(",", ":")).encode()


def seed_rows(cluster: Cluster) -> None:
    cluster.run(
        ROW_TABLES, "ALTER TABLE plain ADD price numeric DEFAULT 1.5", "CREATE PUBLICATION p FOR TABLE pool"
    )
    whole = WALSIFT.snapshot(cluster)
    small = reduced(json.loads(whole.read_text()), {"plain", "large", "altered", "emptied"})
    for fuzzer in ("pages", "records", "rows", "values", "files", "entries", "stores"):
        (FOLDER / fuzzer).mkdir(exist_ok=True)
        (FOLDER / fuzzer / "catalog.json").write_bytes(small if fuzzer == "rows" else whole.read_bytes())
    seed("files", 4, small)
    for number, workload in enumerate(ROW_WORKLOADS):
        cluster.flush()
        cluster.checkpoint()
        cluster.psql(workload)
        name = cluster.flush()
        pages = (cluster.archive / name).read_bytes()
        used = pages[
            : max(i for i in range(0, len(pages), PAGE) if any(pages[i + 24 : i + PAGE])) + PAGE
        ].rstrip(b"\0")
        for mode in range(4):
            seed("rows", mode, used)
        seed("records", locations.MAJORS.index(cluster.major), b"".join(records(pages))[:20000])
        seed("pages", number % 2, used[: 3 * PAGE])
        packed = io.BytesIO()
        with tarfile.open(fileobj=packed, mode="w", format=tarfile.USTAR_FORMAT) as tar:
            member, content = tarfile.TarInfo(f"{name}.gz"), gzip.compress(pages[:PAGE])
            member.size = len(content)
            tar.addfile(member, io.BytesIO(content))
        seed("pages", 2, packed.getvalue())
    out = cluster.home / "export"
    WALSIFT(
        "export",
        cluster.archive,
        "--catalog",
        whole,
        "--format",
        "native",
        "--out",
        out,
        "--table",
        "altered",
    )
    manifest = json.dumps(json.loads((out / "manifest.json").read_text()), separators=(",", ":")).encode()
    seed("files", 5, manifest)
    seed("files", 5, manifest + b"\0" + manifest)
    seed("files", 1, (cluster.base_backup() / "backup_label").read_bytes())
    seed("files", 3, (cluster.data / "PG_VERSION").read_bytes())


def seed_stores() -> None:
    with (
        tempfile.TemporaryDirectory() as scratch,
        S3Server(locations.SEAWEEDFS, Path(scratch)) as s3,
    ):
        s3.put(f"s3://{s3.BUCKET}", {"a&b": b"1", "c/d": b"2"})
        listing = s3.get(f"/{s3.BUCKET}?list-type=2&delimiter=/&max-keys=2", "").body
        seed("stores", 1, s3.get(f"/{s3.BUCKET}/missing", "").body)
    seed("stores", 0, listing)
    seed("stores", 2, b'[profile "a"]\nregion = r\ns3 =\n  addressing_style = path\n')
    seed("stores", 3, pack("snappy", listing))
    seed("stores", 4, pack("br", listing))


def seed_repositories() -> None:
    def joined(files: dict[str, bytes]) -> bytes:
        return b"\n----\n".join(name.encode() + b"\0" + content for name, content in files.items())

    def tar_of(name: str, content: bytes) -> bytes:
        packed = io.BytesIO()
        with tarfile.open(fileobj=packed, mode="w", format=tarfile.USTAR_FORMAT) as tar:
            member = tarfile.TarInfo(name)
            member.size = len(content)
            tar.addfile(member, io.BytesIO(content))
        return packed.getvalue()[:2048]

    def text(value: object) -> bytes:
        return json.dumps(value).encode()

    (FOLDER / "repositories").mkdir(exist_ok=True)
    delta = b"wi1U" + (PAGE).to_bytes(8, "little") + bytes(4)
    walg = {"wal_005/x": b""}
    for label, parent, content in [
        ("base_00000001", None, b"page"),
        ("base_00000002", "base_00000001", delta),
    ]:
        listed = {
            "Files": {"/base/5/1": {"IsIncremented": True}},
            "TarFileSets": {"part_001.tar": ["/base/5/1"]},
        }
        sentinel = {"LSN": 1, "FinishLSN": 2, "DeltaFrom": parent} | listed
        walg[f"basebackups_005/{label}_backup_stop_sentinel.json"] = text(sentinel)
        walg[f"basebackups_005/{label}/tar_partitions/part_001.tar"] = tar_of("/base/5/1", content)
    seed("repositories", 0, joined(walg))
    info = b"status=DONE\nbegin_xlog=0/1\nend_xlog=0/2\ntimeline=1\nparent_backup_id=None\n"
    packed = gzip.compress(tar_of("base/5/1", b"page"))
    seed(
        "repositories",
        0,
        joined({"wals/xlog.db": b"", "base/A/backup.info": info, "base/A/data.tar.gz": packed}),
    )
    block_map = b"\x00\x01\x21x"
    line = {"bi": 1, "bic": 1, "bim": len(block_map), "checksum": "0", "repo-size": 8, "size": 4}
    stored = {"A/pg_data/a.pgbi": b"page", "B/pg_data/a.pgbi": b"page" + block_map}
    seed("repositories", 1, joined({"line": text(line)} | stored))
    seed("repositories", 2, b'[backrest]\nbackrest-format=5\nbackrest-checksum="0"\n[db]\na=b={"c":"="}\n')
    manifest = {"Files": [{"Path": "a", "Size": 1, "Checksum-Algorithm": "CRC32C", "Checksum": "0"}]}
    seed(
        "repositories",
        3,
        joined({"base.tar": tar_of("backup_label", b"x"), "backup_manifest": text(manifest)}),
    )
    seed("repositories", 4, bytes.fromhex("0d1faed3 00000000 01000000"))
    seed("repositories", 5, delta)


if __name__ == "__main__":
    with Cluster.create(locations.MAJORS[-1], wal_recycle="off") as server:
        server.run(DEFINITIONS, "CREATE EXTENSION pageinspect; CREATE EXTENSION vector")
        seed_values(server)
        seed_entries(server)
        seed_rows(server)
    seed_stores()
    for version in (12, 15, 18):
        seed_records(version)
        seed_trees(version)
    seed_repositories()
