"""The file of a saved stream: an uncompressed NumPy archive, whose checksums show damage."""

import json
import os
import re
import zipfile
from collections.abc import Mapping
from pathlib import Path

import numpy as np

from npusim.errors import InputError
from npusim.files import check_writable, replacing
from npusim.runtime.saved.manifest import SCHEMA, Manifest, from_json, require, to_json

SUFFIX = ".stream"


class Folder:
    """Where launches are saved. Their files are numbered on from those that are there, so none is replaced."""

    def __init__(self, path: str | os.PathLike[str]) -> None:
        self.path, self._number = Path(path).absolute(), 0
        try:
            self.path.mkdir(parents=True, exist_ok=True)
            for file in self.path.iterdir():
                if file.suffix == SUFFIX and (number := re.match(r"(\d{1,9})-", file.name)):
                    self._number = max(self._number, int(number[1]) + 1)
        except OSError as error:
            raise InputError(f"cannot save streams in {path}: {error.strerror}") from None
        check_writable(self.path / f"0{SUFFIX}")

    def write(self, manifest: Manifest, arrays: Mapping[str, np.ndarray]) -> Path:
        """Save one launch, whole or not at all."""
        name, text = re.sub(r"\W+", "_", manifest.kernel)[:48], json.dumps(to_json(manifest))
        while (path := self.path / f"{self._number:04}-{name}{SUFFIX}").exists():
            self._number += 1
        self._number += 1
        try:
            with replacing(path) as scratch, scratch.open("wb") as file:
                np.savez(file, manifest=np.frombuffer(text.encode(), np.uint8), **arrays)  # type: ignore[arg-type]
        except OSError as error:
            raise InputError(f"cannot write {path}: {error.strerror}") from None
        return path


def read(path: str | os.PathLike[str]) -> tuple[Manifest, dict[str, np.ndarray]]:
    """A file's manifest and arrays, which take no more memory than the file has bytes."""
    require(os.path.isfile(path), "there is no such file")
    require(zipfile.is_zipfile(path), "it is no saved stream, or it was cut short")
    with np.load(path, allow_pickle=False) as archive:
        members = archive.zip.infolist()
        require("manifest" in archive.files, "it is no saved stream")
        stored = all(member.compress_type == zipfile.ZIP_STORED for member in members)
        require(stored and sum(member.file_size for member in members) <= os.path.getsize(path), "it was repacked")
        require(archive.zip.testzip() is None, "it is damaged: a checksum is wrong")
        document = json.loads(archive["manifest"].tobytes())
        schema = document["schema"]
        require(
            schema == SCHEMA, f"it has schema {schema!r:.20}, and this npusim reads schema {SCHEMA}: upgrade npusim"
        )
        return from_json(document), {name: archive[name] for name in archive.files}
