"""The recorded WAL in testdata/."""

import subprocess
from pathlib import Path

from harness.locations import TESTDATA

CAPTURES = TESTDATA / "captures"
SHOP = TESTDATA / "shop"
REPACKED = TESTDATA / "repacked"
DROPPED = TESTDATA / "dropped"


def unpacked(path: Path) -> bytes:
    return subprocess.check_output(["zstd", "--decompress", "--stdout", path])
