"""launch.json, which says how an exported kernel is launched."""

import json
import os
from pathlib import Path
from typing import Any

from npusim.errors import InputError

SCHEMA = 1  # also that of a file which names none
_REQUIRED = {"schema": int, "kernel": str, "chip": str, "kernel_type": str, "blocks": int, "arguments": list}


def read_manifest(folder: str | os.PathLike[str]) -> dict[str, Any]:
    """The launch.json of a folder that this release or an earlier one exported."""
    path = Path(folder, "launch.json")
    try:
        manifest = {"schema": SCHEMA} | json.loads(path.read_bytes())
    except (OSError, ValueError, TypeError) as error:
        raise InputError(f"cannot read {path}: {error}") from None
    if type(manifest["schema"]) is int and manifest["schema"] != SCHEMA:
        raise InputError(f"{path} has schema {manifest['schema']!r}, and this npusim reads {SCHEMA}: upgrade npusim")
    for key, kind in _REQUIRED.items():
        if not isinstance(manifest.get(key), kind):
            raise InputError(f"{path} does not describe an exported kernel: {key!r} is missing, or no {kind.__name__}")
    names = [entry.get("name") if isinstance(entry, dict) else None for entry in manifest["arguments"]]
    if not all(isinstance(name, str) and name.isidentifier() and names.count(name) == 1 for name in names):
        raise InputError(f"{path} is damaged: each argument needs a name of its own, such as a parameter has")
    return manifest
