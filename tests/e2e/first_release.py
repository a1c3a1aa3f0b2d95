"""Makes an export look as if the first release had written it."""

import json


def forget_member(folder, name):
    """Removes a member from each of the manifest's tables."""
    path = folder / "manifest.json"
    manifest = json.loads(path.read_text())
    removed = [table.pop(name, None) for table in manifest["tables"]]
    assert any(removed)
    path.write_text(json.dumps(manifest | {"version": 1}))
