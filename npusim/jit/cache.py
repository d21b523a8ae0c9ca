"""Machine code, kept in the user's cache folder so that a read-only install works.

numba's own cache keeps stale code when a callee in another file changes, misses for closures over functions, and
trusts a damaged file.
"""

import contextlib
import functools
import hashlib
import os
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any

import llvmlite
import numba
import numpy as np
import platformdirs

from npusim.jit import sources
from npusim.version import __version__


@functools.cache
def folder(module: str) -> Path | None:
    """Where the code of a module's functions is kept. None if we cannot tell what it was made from."""
    made_from = sources.digest(module)
    if made_from is None:
        return None
    versions = __version__, numba.__version__, llvmlite.__version__, np.__version__, sys.implementation.cache_tag
    root = numba.config.CACHE_DIR or platformdirs.user_cache_dir()
    return Path(root, "npusim", f"{module.removeprefix('npusim.')}-{_short_hash((made_from, versions))}")


def has_cache(module: str) -> bool:
    """Whether any function of the module has been compiled, as it is today."""
    path = folder(module)
    return path is not None and os.path.isdir(path)


class Entry:
    """One compiled function: its code in an .nbc file, and the checksum of that in an .nbi file."""

    def __init__(self, function: Callable[..., Any], target: object) -> None:
        self._folder = folder(function.__module__)
        key = function.__qualname__, function.__code__.co_firstlineno, target
        self._name = f"{function.__name__.strip('<>')}-{_short_hash(key)}"

    def load(self) -> bytes | None:
        """The code, unless it is missing or damaged."""
        if self._folder:
            with contextlib.suppress(OSError):
                code = (self._folder / f"{self._name}.nbc").read_bytes()
                if (self._folder / f"{self._name}.nbi").read_bytes() == self._checksum(code):
                    return code
        _announce()
        return None

    def save(self, code: bytes) -> None:
        """A home that cannot be written costs time, not the run. Nor does a half-written file need more care."""
        if self._folder:
            with contextlib.suppress(OSError):
                self._folder.mkdir(parents=True, exist_ok=True)
                (self._folder / f"{self._name}.nbc").write_bytes(code)
                (self._folder / f"{self._name}.nbi").write_bytes(self._checksum(code))

    def _checksum(self, code: bytes) -> bytes:
        return hashlib.sha256(self._name.encode() + code).hexdigest().encode()


def _short_hash(key: object) -> str:
    return hashlib.sha256(repr(key).encode()).hexdigest()[:16]


@functools.cache
def _announce() -> None:
    print("npusim: compiling parts of the simulator; they are kept for later runs", file=sys.stderr)
