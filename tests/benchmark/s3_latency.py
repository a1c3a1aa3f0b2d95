"""`verify` of compressed segments in a folder, and in a bucket whose every answer comes 30 ms late.

The argument is the number of transactions of 10,000 rows, of which about eight fill a segment.
"""

import os
import subprocess
import sys
import tempfile
from pathlib import Path

from measuring import medians, print_table
from workloads import WORKLOADS, Workload, play_bulk, recorded

from harness import locations
from harness.s3 import Reply, S3Server
from harness.s3_proxy import S3Proxy

DELAY = 0.03
CODECS = {"gzip": ["gzip", "-6"], "zstd": ["zstd", "-3", "--quiet", "--rm"]}


class RememberingServer(S3Server):
    """Answers from memory after the first time, so that the server takes little of the cores under test."""

    def __init__(self, program: Path, folder: Path) -> None:
        self.answers: dict[tuple[str, str], Reply] = {}
        super().__init__(program, folder)

    def get(self, target: str, wanted: str) -> Reply:
        if (target, wanted) not in self.answers:
            self.answers[target, wanted] = super().get(target, wanted)
        return self.answers[target, wanted]


def row(segments: Path, codec: str, server: S3Server) -> list[str]:
    folder = segments.with_name(codec)
    folder.mkdir()
    for segment in segments.iterdir():
        (folder / segment.name).write_bytes(segment.read_bytes())
        subprocess.run([*CODECS[codec], folder / segment.name], check=True)
    verify = [locations.WALSIFT, "verify", "--no-cache"]
    costs = medians({"folder": [*verify, folder], "bucket": [*verify, server.copy(folder)]})
    local, remote = costs["folder"].seconds, costs["bucket"].seconds
    return [codec, f"{local:.2f} s", f"{remote:.2f} s", f"{local / remote:.0%}"]


if __name__ == "__main__":
    transactions = int(sys.argv[1]) if sys.argv[1:] else 1000
    workload = Workload(WORKLOADS["bulk"].prepare, lambda cluster: play_bulk(cluster, transactions))
    with (
        recorded(workload) as wal,
        tempfile.TemporaryDirectory() as scratch,
        RememberingServer(locations.SEAWEEDFS, Path(scratch)) as s3,
        S3Proxy(s3) as slow,
    ):
        wal.cluster.stop()
        slow.delay = DELAY
        os.environ.update(slow.variables)
        print_table(
            [
                f"{wal.megabytes():,.0f} MB of WAL",
                "folder",
                f"S3 with {DELAY * 1000:.0f} ms",
                "share of the speed",
            ],
            [row(wal.segments, codec, s3) for codec in CODECS],
        )
