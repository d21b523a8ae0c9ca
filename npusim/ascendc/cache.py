"""Objects and libraries, kept under a hash of all that they were made from."""

import contextlib
import hashlib
import os
import time
from collections.abc import Callable
from pathlib import Path

import platformdirs

from npusim.ascendc import toolchain
from npusim.errors import InputError
from npusim.files import replacing

MOST_BYTES = 2 << 30
IN_USE_SECONDS = 24 * 3600  # a process that is still running may yet read a younger file's lines


def cache_folder() -> Path:
    """Beside the simulator's own compiled code."""
    return Path(os.environ.get("NUMBA_CACHE_DIR") or platformdirs.user_cache_dir(), "npusim", "ascendc")


def cached(suffix: str, key: object, make: Callable[[Path], object], announce: Callable[[], None]) -> Path:
    """The file for this key. If there is none, `announce` is called, and `make` writes it."""
    digest = hashlib.sha256(repr((toolchain.identity(), key)).encode()).hexdigest()[:24]
    if (path := cache_folder() / f"{digest}{suffix}").is_file() and path.stat().st_size:
        with contextlib.suppress(OSError):  # the folder may be read-only
            os.utime(path)
        return path
    announce()
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise InputError(f"cannot keep builds in {path.parent} ({error.strerror}): set NUMBA_CACHE_DIR") from None
    with replacing(path) as scratch:
        make(scratch)
    _prune(path.parent)
    return path


def _prune(folder: Path) -> None:
    """Every edit leaves a build behind, so those that were used longest ago go."""
    with contextlib.suppress(OSError):  # another process may be doing the same
        files = sorted(
            ((e.stat().st_mtime, e.stat().st_size, e.path) for e in os.scandir(folder) if e.is_file()), reverse=True
        )
        total = 0
        for used, size, path in files:
            total += size
            if total > MOST_BYTES and used < time.time() - IN_USE_SECONDS:
                os.remove(path)
