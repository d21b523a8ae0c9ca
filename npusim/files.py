"""Writing a file whole or not at all."""

import os
import tempfile
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path

from npusim.errors import InputError


def check_writable(path: Path) -> None:
    """Refuse a destination before any long work is spent on it."""
    if path.is_dir():
        raise InputError(f"cannot write {path}: it is a folder")
    if not path.parent.is_dir():
        raise InputError(f"cannot write {path}: there is no folder {path.parent}")
    if not os.access(path if path.exists() and not path.is_file() else path.resolve().parent, os.W_OK):
        raise InputError(f"cannot write {path}: permission denied")


def check_outputs(outputs: Iterable[Path | None], inputs: Iterable[Path | None]) -> None:
    """Each can be written, and replaces neither an input nor another output."""
    taken = {path.resolve() for path in inputs if path is not None}
    for path in filter(None, outputs):
        check_writable(path)
        if path.resolve() in taken:
            raise InputError(f"{path} is named twice: give each output a file of its own")
        taken.add(path.resolve())


@contextmanager
def replacing(path: str | os.PathLike[str]) -> Iterator[Path]:
    """Yield a scratch path with the same file name; it becomes `path` only if the block finishes."""
    check_writable(Path(path))
    target = Path(path).resolve()  # write through a link, not over it
    if target.exists() and not target.is_file():
        yield target  # a device or pipe cannot be replaced
        return
    with tempfile.TemporaryDirectory(dir=target.parent, prefix=".npusim-") as folder:
        scratch = Path(folder, Path(path).name)
        yield scratch
        scratch.replace(target)
