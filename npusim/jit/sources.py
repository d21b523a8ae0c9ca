"""What a module's compiled code is made from: its own text, and that of every module of ours that it imports.

Import statements are found by pattern, since parsing these files would slow every start.
"""

import functools
import hashlib
import importlib.util
import os
import re
import time
from collections.abc import Iterator
from typing import NamedTuple

_STARTED = time.time()
_FOR_TYPES_ONLY = re.compile(r"\nif TYPE_CHECKING:(?:\n(?: .*)?$)*", re.MULTILINE)
_IMPORT = re.compile(r"\n *(?:from ([\w.]+) import (\([^)]*\)|.*)|import ([\w.]+))")


class _Source(NamedTuple):
    digest: str | None
    imports: tuple[str, ...] = ()


def closure(module: str) -> set[str]:
    """The module and those of ours that it imports, directly or not."""
    found, waiting = set(), [module]
    while waiting:
        if (name := waiting.pop()) not in found:
            found.add(name)
            waiting += _read(name).imports
    return found


def digest(module: str) -> str | None:
    """A hash of the texts of the module's closure. None if a file is not, or is no longer, what was imported."""
    parts = [(name, _read(name).digest) for name in sorted(closure(module))]
    return hashlib.sha256(repr(parts).encode()).hexdigest() if all(part for _, part in parts) else None


@functools.cache
def _read(module: str) -> _Source:
    if (path := _path(module)) is None:
        return _Source(None)
    with open(path, "rb") as file:
        text, changed = file.read(), os.fstat(file.fileno()).st_mtime
    if _STARTED < changed <= time.time():
        return _Source(None)
    package = module if os.path.basename(path) == "__init__.py" else module.rpartition(".")[0]
    return _Source(hashlib.sha256(text).hexdigest(), tuple(_imports(text.decode().replace("\r", ""), package)))


def _imports(text: str, package: str) -> Iterator[str]:
    for origin, names, whole in _IMPORT.findall(_FOR_TYPES_ONLY.sub("", "\n" + text)):
        module = importlib.util.resolve_name(origin or whole, package)
        if module.partition(".")[0] != "npusim" or (path := _path(module)) is None:
            continue
        if whole or os.path.basename(path) != "__init__.py":
            yield module
            continue
        for name in re.findall(r"(\w+|\*)(?: as \w+)?", re.sub(r"#.*", "", names)):
            yield f"{module}.{name}" if name.islower() and _path(f"{module}.{name}") else module


@functools.cache
def _path(module: str) -> str | None:
    """A module's file, found without running any package above it."""
    parts = module.split(".")
    spec = importlib.util.find_spec(".".join(parts[:2])) if parts[0] == "npusim" else None
    if spec is None or spec.origin is None:
        return None
    stem = os.path.join(os.path.dirname(spec.origin), *parts[2:])
    candidates = [os.path.join(stem, "__init__.py"), f"{stem}.py"] if parts[2:] else [spec.origin]
    return next(filter(os.path.isfile, candidates), None)
