"""Fails if two headers define a type of the same name, which the linker would silently take for one."""

import re
import sys
from pathlib import Path

NAMESPACE = re.compile(r"^namespace ([\w:]+) \{", re.MULTILINE)
DEFINITION = re.compile(
    r"^(?:struct|class|enum class) (?:alignas\(\d+\) )?(\w+)(?: final)?(?: : .*)? \{", re.MULTILINE
)


def main() -> None:
    places: dict[str, list[str]] = {}
    for header in sorted(path for folder in sys.argv[1:] for path in Path(folder).rglob("*.h")):
        text = header.read_text()
        namespace = "::".join(NAMESPACE.findall(text)[:1])
        for name in DEFINITION.findall(text):
            places.setdefault(f"{namespace}::{name}", []).append(str(header))
    found = [
        f"{name} is defined in {' and '.join(files)}" for name, files in places.items() if len(files) > 1
    ]
    sys.exit("\n".join(found) or None)


if __name__ == "__main__":
    main()
