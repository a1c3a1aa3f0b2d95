"""Builds a WAL-G repository from a running server. Debian does not package WAL-G, so this follows
the rules in its source (commit 43fb039: bundle.go, pagefile.go, backup_sentinel_dto.go, crypto/libsodium)."""

import io
import json
import os
import re
import struct
import tarfile
from pathlib import Path

from nacl import bindings as sodium

from harness.cluster import lsn_value
from wal_files import PAGE, pack, write_files

KEY = "a key that is longer than the 32 bytes which count"
LEFT_OUT = {"pg_wal", "postmaster.pid", "postmaster.opts", "pg_internal.init", "pg_stat_tmp", "pg_subtrans"}
PART_SIZE = 6 << 20


def sealed(data):
    state = sodium.crypto_secretstream_xchacha20poly1305_state()
    pieces = [sodium.crypto_secretstream_xchacha20poly1305_init_push(state, KEY.encode()[:32])]
    for at in range(0, len(data) + 1, PAGE):
        is_last = at + PAGE > len(data)
        tag = sodium.crypto_secretstream_xchacha20poly1305_TAG_FINAL if is_last else 0
        pieces.append(sodium.crypto_secretstream_xchacha20poly1305_push(state, data[at : at + PAGE], tag=tag))
    return b"".join(pieces)


def tar_of(members):
    packed = io.BytesIO()
    with tarfile.open(fileobj=packed, mode="w", format=tarfile.USTAR_FORMAT) as tar:
        for name, data in members.items():
            header = tarfile.TarInfo(name)
            header.size = len(data)
            tar.addfile(header, io.BytesIO(data))
    return packed.getvalue()


def increment(data, since):
    def is_new(page):
        high, low = struct.unpack_from("<II", page)
        return page[14:16] == b"\0\0" or high << 32 | low >= since

    pages = {at // PAGE: data[at : at + PAGE] for at in range(0, len(data), PAGE)}
    pages = {block: page for block, page in pages.items() if is_new(page)}
    return (
        b"wi1U" + struct.pack(f"<QI{len(pages)}I", len(data), len(pages), *pages) + b"".join(pages.values())
    )


class WalG:
    def __init__(self, cluster, codec="lz4", encrypted=False, name="walg"):
        self.cluster, self.codec, self.encrypted = cluster, codec, encrypted
        self.path = cluster.home / name
        self.variables = {"WALG_LIBSODIUM_KEY": KEY} if encrypted else {}
        self.parent = None  # the label, the sentinel and the files of the latest backup

    def put(self, name, data):
        data = pack(self.codec, data)
        write_files(self.path, {f"{name}.{self.codec}": sealed(data) if self.encrypted else data})

    def flush(self):
        self.cluster.flush()
        for file in self.cluster.archive.iterdir():
            if not (self.path / f"wal_005/{file.name}.{self.codec}").exists():
                self.put(f"wal_005/{file.name}", file.read_bytes())

    def read_cluster(self):
        files = {}
        for parent, folders, names in os.walk(self.cluster.data, followlinks=True):
            folders[:] = set(folders) - LEFT_OUT
            for path in (Path(parent) / name for name in sorted(set(names) - LEFT_OUT)):
                files[f"/{path.relative_to(self.cluster.data)}"] = path.read_bytes()
        return files

    def backup(self, delta=False, lists_files=True):
        """Returns its label and the content of its files."""
        session = self.cluster.session()
        start = session.value("SELECT pg_backup_start('wal-g', true)")
        files = self.read_cluster()
        [(stop, label_file)] = session.run("SELECT lsn, labelfile FROM pg_backup_stop(false)")
        segment = self.cluster.value(f"SELECT pg_walfile_name('{start}')")
        system_id = int(self.cluster.value("SELECT system_identifier FROM pg_control_system()"))
        label = f"base_{segment}"
        sentinel = {"LSN": lsn_value(start), "FinishLSN": lsn_value(stop), "SystemIdentifier": system_id}
        sentinel |= {
            "PgVersion": self.cluster.major * 10000,
            "Version": 2,
            "StartTime": "2026-01-01T00:00:00Z",
        }
        parent_label, parent, before = self.parent if delta else ("", {}, {})
        if delta:
            label += "_D_" + parent_label[5:29]
            sentinel |= {"DeltaFrom": parent_label, "DeltaLSN": parent["LSN"]}

        listed, parts = {}, [{}]
        for name, data in files.items():
            if name == "/global/pg_control":
                continue
            is_skipped = before.get(name) == data
            is_paged = name in before and data and re.fullmatch(r"/(base|pg_tblspc)/.*/\d+(\.\d+)?", name)
            listed[name] = {"IsSkipped": is_skipped, "IsIncremented": bool(is_paged) and not is_skipped}
            if not is_skipped:
                parts[-1][name] = increment(data, parent["LSN"]) if is_paged else data
            if sum(map(len, parts[-1].values())) > PART_SIZE:
                parts.append({})
        named = {f"part_{number:03}.tar": part for number, part in enumerate(parts, 1)}
        named["backup_label.tar"] = {"backup_label": label_file.encode(), "tablespace_map": b""}
        sets = {f"{name}.{self.codec}": list(part) for name, part in named.items()}
        named["pg_control.tar"] = {"/global/pg_control": files["/global/pg_control"]}
        for name, part in named.items():
            self.put(f"basebackups_005/{label}/tar_partitions/{name}", tar_of(part))
        texts = {f"{label}_backup_stop_sentinel.json": sentinel | {"FilesMetadataDisabled": not lists_files}}
        if lists_files:
            texts[f"{label}/files_metadata.json"] = {"Files": listed, "TarFileSets": sets}
        write_files(
            self.path / "basebackups_005", {name: json.dumps(text).encode() for name, text in texts.items()}
        )
        self.parent = label, sentinel, files
        return label, {name[1:]: data for name, data in files.items()}
