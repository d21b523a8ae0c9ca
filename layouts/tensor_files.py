"""Tensors in .npy, .npz, .safetensors and raw .bin files, mapped so that they may be larger than memory."""

import json
import math
import os
import shutil
import tempfile
import zipfile
import zlib
from collections.abc import Callable, Mapping
from pathlib import Path
from tokenize import TokenError
from typing import IO, Any, NamedTuple

import numpy as np
from numpy.lib import format as npy
from safetensors import SafetensorError, safe_open

from npusim.errors import InputError
from npusim.files import replacing
from npusim.layouts.arrays import is_foreign, is_nameless, is_nibble, parse_dtype, storage_dtype, type_name
from npusim.layouts.moves import PIECE_BYTES, Conversion

SUFFIXES = (".npy", ".npz", ".safetensors", ".bin")
_SAFETENSORS_TYPES = {
    **{"BOOL": "bool", "BF16": "bfloat16", "F8_E4M3": "float8_e4m3fn", "F8_E5M2": "float8_e5m2", "C64": "complex64"},
    **{"F8_E8M0": "float8_e8m0fnu", "F16": "float16", "F32": "float32", "F64": "float64"},
    **{f"{sign[0].upper()}{bits}": f"{sign}{bits}" for sign in ("int", "uint") for bits in (8, 16, 32, 64)},
}

Shape = tuple[int, ...]
Fill = Callable[[Conversion, np.ndarray], object]


class Contents(NamedTuple):
    tensors: dict[str, np.ndarray]
    metadata: dict[str, str] | None = None


def load(
    path: str | os.PathLike[str], name: str | None = None, *, shape: Shape | None = None, dtype: Any = None
) -> np.ndarray:
    """One tensor of a .npy, .npz, .safetensors or .bin file, mapped and not yet read. Writes to it stay in memory.

    `name` picks among several. A .bin file needs `shape` and `dtype`. A .npy file cannot name bfloat16 or fp8, so such
    a file needs `dtype` too.
    """
    tensors = read(Path(path), shape, None if dtype is None else parse_dtype(dtype), mode="c").tensors
    if len(tensors) == 1 and (name is None or not is_container(Path(path))):
        [name] = tensors
    if name not in tensors:
        problem = "name the tensor to read" if name is None else f"there is no tensor {name!r}"
        raise InputError(f"{path}: {problem}; it holds {', '.join(tensors) or 'none'}")
    tensor = tensors[name]
    if is_nameless(tensor.dtype):
        raise InputError(f"{path} does not name its {tensor.itemsize}-byte type: give dtype (--dtype), such as bf16")
    return tensor.view(parse_dtype(tensor.dtype))


def suffix_of(path: Path) -> str:
    if path.suffix.lower() not in SUFFIXES:
        raise InputError(f"{path}: the name must end in {', '.join(SUFFIXES[:-1])} or {SUFFIXES[-1]}")
    return path.suffix.lower()


def is_container(path: Path) -> bool:
    return suffix_of(path) in (".npz", ".safetensors")


def read(
    path: Path, shape: Shape | None, dtype: np.dtype | None, scratch: Path | None = None, mode: Any = "r"
) -> Contents:
    """Every tensor of a file. Members of a .npz file are first unpacked into nameless files in `scratch`."""
    suffix = suffix_of(path)
    if not path.is_file():
        raise InputError(f"cannot read {path}: {'it is not a file' if path.exists() else 'there is no such file'}")
    with path.open("rb") as file:
        if suffix == ".bin":
            return Contents({path.stem: _read_bin(file, path, shape, dtype, scratch, mode)})
        if suffix == ".safetensors":
            contents = _read_safetensors(file, path, mode)
        elif suffix == ".npz":
            contents = _read_npz(file, path, scratch, mode)
        else:
            contents = Contents({path.stem: _read_npy(file, str(path), mode)})
    for name, tensor in contents.tensors.items():
        if dtype is not None and _stands_for(tensor.dtype, dtype):
            contents.tensors[name] = tensor.view(dtype)
    return contents


def _stands_for(stored: np.dtype, meant: np.dtype) -> bool:
    """NumPy saves the types that it lacks as bare bytes, and people save them as unsigned integers."""
    return stored.itemsize == meant.itemsize and (is_nameless(stored) or (is_foreign(meant) and stored.kind == "u"))


def _size(file: IO[bytes]) -> int:
    return os.fstat(file.fileno()).st_size


def _map(file: IO[bytes], offset: int, shape: Shape, dtype: np.dtype, mode: Any, order: Any = "C") -> np.ndarray:
    if not math.prod(shape) * dtype.itemsize:  # nothing can be mapped from an empty file
        return np.empty(shape, dtype)
    flat = np.memmap(file, np.uint8, mode, offset, math.prod(shape) * dtype.itemsize)
    return np.asarray(flat).view(dtype).reshape(shape, order=order)


def _read_npy(file: IO[bytes], label: str, mode: Any) -> np.ndarray:
    try:
        read_header = npy.read_array_header_1_0 if npy.read_magic(file) == (1, 0) else npy.read_array_header_2_0
        shape, fortran, dtype = read_header(file)
    except (ValueError, TokenError, SyntaxError) as error:
        raise InputError(f"{label} ({_size(file):,} bytes) is not a .npy file: {str(error).splitlines()[0]}") from None
    if dtype.hasobject:
        raise InputError(f"{label} holds pickled Python objects, which are never loaded")
    if dtype.kind not in "biufcV" or dtype.names or dtype.shape or min(shape, default=0) < 0:
        raise InputError(f"{label} holds {dtype} of shape {shape}, which is not a tensor of numbers")
    needed, held = math.prod(shape) * dtype.itemsize, _size(file) - file.tell()
    if held < needed:
        raise InputError(f"{label} is cut short: {dtype} of shape {shape} needs {needed:,} bytes, but it has {held:,}")
    return _map(file, file.tell(), shape, dtype, mode, "F" if fortran else "C")


def _read_npz(file: IO[bytes], path: Path, scratch: Path | None, mode: Any) -> Contents:
    tensors = {}
    try:
        with zipfile.ZipFile(file) as archive:
            for member in archive.namelist():
                with archive.open(member) as packed, tempfile.TemporaryFile(dir=scratch) as unpacked:
                    shutil.copyfileobj(packed, unpacked, PIECE_BYTES)
                    unpacked.seek(0)
                    tensors[member.removesuffix(".npy")] = _read_npy(unpacked, f"{member} in {path}", mode)
    except (zipfile.BadZipFile, zlib.error, EOFError, RuntimeError) as error:
        raise InputError(f"{path} ({_size(file):,} bytes) is cut short or not a .npz file: {error}") from None
    return Contents(tensors)


def _read_safetensors(file: IO[bytes], path: Path, mode: Any) -> Contents:
    """The library checks the file, but hands NumPy neither a mapping nor bfloat16 and fp8."""
    start = 8 + int.from_bytes(file.read(8), "little")
    try:
        with safe_open(path, "numpy"):
            header = json.loads(file.read(start - 8))
    except SafetensorError as error:
        raise InputError(f"{path} {_safetensors_fault(file, start) or f'is not a safetensors file: {error}'}") from None
    metadata, tensors = header.pop("__metadata__", None), {}
    for name, entry in header.items():
        if entry["dtype"] not in _SAFETENSORS_TYPES:
            raise InputError(f"{name} in {path} has the type {entry['dtype']}, which is not supported")
        dtype = storage_dtype(_SAFETENSORS_TYPES[entry["dtype"]])
        tensors[name] = _map(file, start + entry["data_offsets"][0], tuple(entry["shape"]), dtype, mode)
    return Contents(tensors, metadata)


def _safetensors_fault(file: IO[bytes], start: int) -> str | None:
    """The numbers, which the library's message lacks, if the file has the wrong length."""
    if start > _size(file):
        return f"is cut short or not a safetensors file: its header needs {start:,} bytes, but it has {_size(file):,}"
    try:
        header = json.loads(file.read(min(start - 8, 100 << 20)))
        needed = start + max(entry["data_offsets"][1] for name, entry in header.items() if name != "__metadata__")
    except (ValueError, TypeError, LookupError, AttributeError):
        return None
    return f"is cut short: it needs {needed:,} bytes, but has {_size(file):,}" if needed > _size(file) else None


def _read_bin(
    file: IO[bytes], path: Path, shape: Shape | None, dtype: np.dtype | None, scratch: Path | None, mode: Any
) -> np.ndarray:
    if shape is None or dtype is None:
        raise InputError(f"{path} is raw bytes: give its shape (--shape) and type (--dtype)")
    count = math.prod(shape)
    needed = -(-count // 2) if is_nibble(dtype) else count * dtype.itemsize
    if _size(file) != needed or min(shape, default=0) < 0:
        raise InputError(f"{type_name(dtype)} {list(shape)} takes {needed:,} bytes, but {path} has {_size(file):,}")
    if not is_nibble(dtype):
        return _map(file, 0, shape, dtype, mode)
    with tempfile.TemporaryFile(dir=scratch) as unpacked:
        while piece := file.read(PIECE_BYTES):  # two to a byte, the low half first
            pairs = np.frombuffer(piece, np.uint8)
            unpacked.write(np.stack([pairs & 15, pairs >> 4], axis=1).tobytes())
        unpacked.flush()
        return _map(unpacked, 0, shape, dtype, mode)


def write(path: Path, tensors: Mapping[str, Conversion], metadata: dict[str, str] | None, fill: Fill) -> None:
    """Write a file whole or not at all. `fill` runs each conversion straight into the file's mapped bytes."""
    suffix = suffix_of(path)
    header = _safetensors_header(tensors, metadata) if suffix == ".safetensors" else b""
    with replacing(path) as partial, partial.open("w+b") as file:
        if suffix == ".npz":
            with zipfile.ZipFile(file, "w") as archive:
                for name, conversion in tensors.items():
                    with tempfile.TemporaryFile(dir=partial.parent) as member:
                        _write_npy(member, conversion, fill)
                        member.seek(0)
                        with archive.open(f"{name}.npy", "w", force_zip64=True) as packed:
                            shutil.copyfileobj(member, packed, PIECE_BYTES)
            return
        file.write(header)
        for conversion in _widest_first(tensors).values():
            if suffix == ".npy":
                _write_npy(file, conversion, fill)
            elif is_nibble(conversion.dtype):
                _write_nibbles(file, conversion, fill, partial.parent)
            else:
                _append(file, conversion, fill)


def _append(file: Any, conversion: Conversion, fill: Fill) -> np.ndarray:
    file.flush()
    start = file.seek(0, os.SEEK_END)
    if conversion.nbytes:
        # Claim the space first: a full disk under a mapping is a bus error, not an exception.
        if hasattr(os, "posix_fallocate"):
            os.posix_fallocate(file.fileno(), start, conversion.nbytes)
        file.truncate(start + conversion.nbytes)
    out = _map(file, start, conversion.shape, conversion.dtype, "r+")
    fill(conversion, out)
    return out


def _write_npy(file: Any, conversion: Conversion, fill: Fill) -> None:
    dtype = conversion.dtype
    descr = f"|V{dtype.itemsize}" if is_foreign(dtype) else dtype.str
    npy.write_array_header_1_0(file, {"descr": descr, "fortran_order": False, "shape": conversion.shape})
    _append(file, conversion, fill)


def _write_nibbles(file: IO[bytes], conversion: Conversion, fill: Fill, scratch: Path) -> None:
    with tempfile.TemporaryFile(dir=scratch) as unpacked:
        flat = _append(unpacked, conversion, fill).reshape(-1).view(np.uint8)
        for start in range(0, flat.size, PIECE_BYTES):
            piece = flat[start : start + PIECE_BYTES]
            pairs = piece[::2] & 15
            pairs[: piece.size // 2] |= piece[1::2] << 4
            file.write(pairs.tobytes())


def _widest_first(tensors: Mapping[str, Conversion]) -> dict[str, Conversion]:
    """The order that keeps every tensor aligned to its element."""
    return dict(sorted(tensors.items(), key=lambda item: -item[1].dtype.itemsize))


def _safetensors_header(tensors: Mapping[str, Conversion], metadata: dict[str, str] | None) -> bytes:
    codes = {name: code for code, name in _SAFETENSORS_TYPES.items()}
    header: dict[str, Any] = {"__metadata__": metadata} if metadata else {}
    end = 0
    for name, conversion in _widest_first(tensors).items():
        if not conversion.dtype.isnative:
            raise InputError(f"{name} is big-endian, which a safetensors file cannot hold")
        if type_name(conversion.dtype) not in codes:
            hint = ": say what it is with --dtype" if is_nameless(conversion.dtype) else ""
            raise InputError(f"a safetensors file cannot hold {name}, of type {type_name(conversion.dtype)}{hint}")
        span = [end, end := end + conversion.nbytes]
        header[name] = {"dtype": codes[type_name(conversion.dtype)], "shape": conversion.shape, "data_offsets": span}
    text = json.dumps(header).encode()
    text += b" " * (-len(text) % 8)
    return len(text).to_bytes(8, "little") + text
