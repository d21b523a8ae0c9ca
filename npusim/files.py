"""Writing a file whole or not at all, and never over an input."""

import os
import shutil
import tempfile
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from npusim.errors import InputError

# Programs and chip files. A command cannot list all that a script imports or includes, so these are known by kind.
_SOURCES = {".py", ".ipynb", ".toml", ".asc", ".c", ".cc", ".cce", ".cpp", ".cxx", ".h", ".hpp"}


def check_writable(path: Path) -> None:
    """Refuse a destination before any long work is spent on it."""
    if path.is_dir():
        raise InputError(f"cannot write {path}: it is a folder")
    if not path.parent.is_dir():
        raise InputError(f"cannot write {path}: there is no folder {path.parent}")
    is_special = path.exists() and not path.is_file()
    needed = [path] * path.exists() + [_target(path).parent] * (not is_special)
    if not all(os.access(each, os.W_OK) for each in needed):
        raise InputError(f"cannot write {path}: permission denied")


def check_outputs(outputs: Iterable[Path | None], inputs: Iterable[Path | None]) -> None:
    """Each can be written, and replaces no input, no other output, and no program or chip file."""
    taken = {identity(path) for path in inputs if path is not None}
    for path in filter(None, outputs):
        check_writable(path)
        if path.exists() and not path.is_file():
            continue  # a device or pipe keeps nothing
        if identity(path) in taken:
            raise InputError(f"{path} is named twice: give each output a file of its own")
        if path.exists() and _SOURCES & {path.suffix.lower(), _target(path).suffix.lower()}:
            raise InputError(f"{path} is a program or chip file, which no output replaces: give it a file of its own")
        taken.add(identity(path))


def identity(path: Path) -> object:
    """Equal for two names of one file, be it through a link or in another letter case."""
    try:
        status = path.stat()
    except OSError:
        return _target(path)
    return status.st_dev, status.st_ino


@contextmanager
def replacing(path: str | os.PathLike[str]) -> Iterator[Path]:
    """Yield a scratch path with the same file name; it becomes `path` only if the block finishes.

    A file that was there keeps its permissions.
    """
    path = Path(path)
    check_writable(path)
    if path.exists() and not path.is_file():
        yield path  # a device or pipe cannot be replaced
        return
    target = _target(path)
    with tempfile.TemporaryDirectory(dir=target.parent, prefix=".npusim-") as folder:
        scratch = Path(folder, path.name)
        yield scratch
        if target.exists():
            _copy_permissions(target, scratch)
        scratch.replace(target)


def _target(path: Path) -> Path:
    """We write through a link, not over it."""
    return Path(os.path.realpath(path))


def _copy_permissions(old: Path, new: Path) -> None:
    if hasattr(os, "chown"):
        for owner, group in ((-1, old.stat().st_gid), (old.stat().st_uid, -1)):
            with suppress(OSError):  # only root can give a file away
                os.chown(new, owner, group)
    with suppress(OSError):  # some file systems have no permissions
        shutil.copystat(old, new)  # the mode and any access list, but also the old times
        os.utime(new)
