"""Fails if a file of lib/ includes a header of a layer that it may not use."""

import re
import sys
from pathlib import Path

# Each may use those before it.
CORE = ["base", "pg", "storage", "wal", "redo", "catalog", "rows"]
# Each may use the core, and those that it names.
BRANCHES: dict[str, list[str]] = {
    "sink/text": [],
    "sink/columnar": [],
    "sink/export": ["sink/columnar"],
    "sink/stream": ["sink/text", "sink/columnar", "sink/export"],
    "sink/extract": ["sink/text", "sink/columnar", "sink/export"],
    "sink/clickhouse": ["sink/columnar", "sink/export"],
    "sink/compare": ["sink/columnar", "sink/export", "sink/clickhouse"],
    "inspect/common": [],
    "inspect/dump": ["inspect/common"],
    "inspect/top": ["inspect/common"],
    "inspect/verify": ["inspect/common"],
    "inspect/txns": ["inspect/common", "sink/text"],
    "inspect/explain": ["inspect/common", "inspect/verify", "sink/text"],
    "inspect/report": ["inspect/common", "inspect/verify", "inspect/explain"],
    "api": ["walsift"],
    "include": [],
}
ALLOWED = {layer: CORE[: place + 1] for place, layer in enumerate(CORE)} | {
    layer: [*CORE, layer, *others] for layer, others in BRANCHES.items()
}


def violations(file: Path, lib: Path) -> list[str]:
    layer = next((layer for layer in ALLOWED if file.is_relative_to(lib / layer)), None)
    if layer is None:
        return [f"{file}: lies in no layer"]
    return [
        f"{file}: {layer} may not include {header}"
        for header in re.findall(r'^#include "(.+)"', file.read_text(), re.MULTILINE)
        if not any(Path(header).is_relative_to(allowed) for allowed in ALLOWED[layer])
    ]


def main() -> None:
    lib = Path(sys.argv[1])
    found = [
        line for file in sorted([*lib.rglob("*.h"), *lib.rglob("*.cpp")]) for line in violations(file, lib)
    ]
    sys.exit("\n".join(found) or None)


if __name__ == "__main__":
    main()
