"""A program with the text of its files, so that it can be built again after an edit, or on another machine."""

import hashlib
import os
from collections.abc import Iterable
from dataclasses import dataclass, replace
from pathlib import Path

from npusim.ascendc import toolchain
from npusim.ascendc.build import CUBE, VECTOR, Sources, authored_files
from npusim.ascendc.cache import cache_folder
from npusim.files import replacing

COPIES = "copies"


def is_derived(file: Path) -> bool:
    """Whether this is a build, or a copy of a source: a file that only follows from the author's."""
    return file.parent == cache_folder().absolute() or file.is_relative_to(cache_folder().absolute() / COPIES)


@dataclass(frozen=True)
class Snapshot:
    """Sources with absolute paths, and the contents of those files and of the author's headers."""

    sources: Sources
    contents: dict[Path, bytes]

    @classmethod
    def of(cls, sources: Sources, files: Iterable[Path] | None = None) -> "Snapshot":
        """`files` are those of its Build. Without them the preprocessor is asked, which may raise CompileError."""
        paths, folders = ([path.absolute() for path in group] for group in (sources.files, sources.include_dirs))
        if files is None:
            units = [(file, sources.options(file, kind)) for kind in (VECTOR, CUBE) for file in paths]
            files = authored_files([toolchain.preprocess(*unit) for unit in units])
        contents = {file: file.read_bytes() for file in files if file.is_file()}
        return cls(replace(sources, files=paths, include_dirs=folders), contents)

    def restored(self) -> Sources:
        """The files themselves if they are still as they were, or else copies in the cache."""
        if all(file.is_file() and file.read_bytes() == contents for file, contents in self.contents.items()):
            return self.sources
        root = cache_folder() / COPIES / hashlib.sha256(repr(self.contents).encode()).hexdigest()[:16]

        def moved(path: Path) -> Path:
            return root / os.path.normpath(path).lstrip("/")

        for file, contents in self.contents.items():
            moved(file).parent.mkdir(parents=True, exist_ok=True)
            with replacing(moved(file)) as scratch:
                scratch.write_bytes(contents)
        files, folders = map(moved, self.sources.files), map(moved, self.sources.include_dirs)
        return replace(self.sources, files=[*files], include_dirs=[*folders])
