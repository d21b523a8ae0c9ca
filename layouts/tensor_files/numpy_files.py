""".npy and .npz files. No pickle in them is ever loaded."""

import math
import shutil
import tempfile
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from tokenize import TokenError
from typing import IO, Any

import numpy as np
from numpy.lib import format as npy

from npusim.errors import InputError
from npusim.layouts.arrays import is_foreign
from npusim.layouts.moves import PIECE_BYTES, Conversion
from npusim.layouts.tensor_files.contents import Contents, Held, Output, Shape
from npusim.layouts.tensor_files.mapping import align_end, append, mapped, size_of, tensor_at

_HELD = b"npusim "  # starts the comment of a member that holds fractals


class _NoTensor(InputError):
    """Something that may lie beside the tensors of a .npz file."""


def _header(file: IO[bytes], label: str) -> tuple[int, Shape, np.dtype, str]:
    """The offset, shape, type and order of the array that takes the rest of a file."""
    size = size_of(file) - file.tell()
    try:
        read_header = npy.read_array_header_1_0 if npy.read_magic(file) == (1, 0) else npy.read_array_header_2_0
        shape, fortran, dtype = read_header(file)
    except (ValueError, TokenError, SyntaxError) as error:
        raise InputError(f"{label} ({size:,} bytes) is not a .npy file: {str(error).splitlines()[0]}") from None
    if dtype.hasobject:
        raise _NoTensor(f"{label} holds pickled Python objects, which are never loaded")
    if dtype.kind not in "biufcV" or dtype.names or dtype.shape or min(shape, default=0) < 0:
        raise _NoTensor(f"{label} holds {dtype} of shape {shape}, which is not a tensor of numbers")
    start, needed = file.tell(), math.prod(shape) * dtype.itemsize
    if (has := size_of(file) - start) < needed:
        raise InputError(f"{label} is cut short: {dtype} of shape {shape} needs {needed:,} bytes, but it has {has:,}")
    file.seek(start + needed)
    if file.read(len(npy.MAGIC_PREFIX)) == npy.MAGIC_PREFIX:
        raise InputError(f"{label} holds several arrays, one after another: save them with np.savez")
    return start, shape, dtype, "F" if fortran else "C"


def read_npy(file: IO[bytes], path: Path, mode: Any) -> np.ndarray:
    """The array of a .npy file."""
    place = _header(file, str(path))
    return tensor_at(mapped(file, mode), *place)


@contextmanager
def _opened(path: Path) -> Iterator[zipfile.ZipFile]:
    try:
        with zipfile.ZipFile(path) as archive:
            if any(member.header_offset < 0 for member in archive.infolist()):
                raise zipfile.BadZipFile("its start is missing")
            yield archive
    except (zipfile.BadZipFile, zlib.error, EOFError, RuntimeError) as error:
        raise InputError(f"{path} ({path.stat().st_size:,} bytes) is cut short or not a .npz file: {error}") from None


def names_in_npz(path: Path) -> list[str]:
    """Those of all its members."""
    with _opened(path) as archive:
        return [member.removesuffix(".npy") for member in archive.namelist()]


def read_npz(path: Path, scratch: Path | None, mode: Any) -> Contents:
    """The members are first unpacked into a nameless file in `scratch`."""
    places, held, others = {}, {}, {}
    with _opened(path) as archive, tempfile.TemporaryFile(dir=scratch) as unpacked:
        for member in archive.infolist():
            name, label = member.filename.removesuffix(".npy"), f"{member.filename} in {path}"
            if name == member.filename:
                others[name] = f"{label} is not an array"
                continue
            start = align_end(unpacked)
            with archive.open(member) as packed:
                shutil.copyfileobj(packed, unpacked, PIECE_BYTES)
            unpacked.flush()
            unpacked.seek(start)
            try:
                places[name] = _header(unpacked, label)
            except _NoTensor as reason:
                others[name] = str(reason)
            if member.comment.startswith(_HELD):
                held[name] = Held.parse(member.comment.removeprefix(_HELD), name)
        data = mapped(unpacked, mode)
    return Contents({name: tensor_at(data, *place) for name, place in places.items()}, held, others, path)


def _write_array(file: IO[bytes], conversion: Conversion, output: Output) -> None:
    dtype = conversion.dtype
    descr = f"|V{dtype.itemsize}" if is_foreign(dtype) else dtype.str
    npy.write_array_header_1_0(file, {"descr": descr, "fortran_order": False, "shape": conversion.shape})
    append(file, conversion, output, native=False)


def write_npy(file: IO[bytes], output: Output, scratch: Path) -> None:
    """Write the only tensor."""
    [conversion] = output.tensors.values()
    _write_array(file, conversion, output)


def write_npz(file: IO[bytes], output: Output, scratch: Path) -> None:
    """Write the tensors, and the other members of their origin as they were."""
    with zipfile.ZipFile(file, "w") as archive:

        def add(filename: str, source: IO[bytes], held: Held | None = None) -> None:
            member = zipfile.ZipInfo(filename)
            member.comment = _HELD + held.text().encode() if held else b""
            with archive.open(member, "w", force_zip64=True) as packed:
                shutil.copyfileobj(source, packed, PIECE_BYTES)

        for name, conversion in output.tensors.items():
            with tempfile.TemporaryFile(dir=scratch) as array:
                _write_array(array, conversion, output)
                array.seek(0)
                add(f"{name}.npy", array, output.held.get(name))
        if output.origin and output.origin.others:
            with _opened(output.origin.rest) as origin:
                for filename in origin.namelist():
                    if filename.removesuffix(".npy") in output.origin.others:
                        with origin.open(filename) as other:
                            add(filename, other)
