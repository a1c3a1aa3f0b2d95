"""The recorded WAL in testdata/."""

import subprocess
from pathlib import Path

from harness.locations import ROOT

CAPTURES = ROOT / "testdata/captures"
SHOP = ROOT / "testdata/shop"


def unpacked(path: Path) -> bytes:
    return subprocess.check_output(["zstd", "--decompress", "--stdout", path])
