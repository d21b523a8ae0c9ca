"""Raw files: one tensor's bytes as the device has them, little-endian, with int4 two to a byte."""

import math
import tempfile
from pathlib import Path
from typing import IO, Any

import numpy as np
from numpy.lib.format import MAGIC_PREFIX

from npusim.errors import InputError
from npusim.layouts.arrays import is_nibble, type_name
from npusim.layouts.moves import PIECE_BYTES
from npusim.layouts.tensor_files.contents import Output, Shape
from npusim.layouts.tensor_files.mapping import append, mapped, size_of, tensor_at


def bytes_of(shape: Shape, dtype: np.dtype) -> int:
    """The length of such a tensor's file."""
    return -(-math.prod(shape) // 2) if is_nibble(dtype) else math.prod(shape) * dtype.itemsize


def whole_shape(shape: Shape, count: int, holder: object) -> Shape:
    """With its one -1 replaced by the size that makes `count` elements."""
    if -1 not in shape:
        return shape
    rest = math.prod(size for size in shape if size != -1)
    if shape.count(-1) > 1 or rest <= 0:
        raise InputError(f"the shape {list(shape)} may have one -1, beside sizes above 0")
    if count % rest:
        raise InputError(f"{holder} has {count:,} elements, which is no multiple of the {rest:,} in {list(shape)}")
    return tuple(count // rest if size == -1 else size for size in shape)


def read(
    file: IO[bytes], path: Path, shape: Shape | None, dtype: np.dtype | None, scratch: Path | None, mode: Any
) -> np.ndarray:
    """The tensor. int4 is first unpacked into a nameless file in `scratch`."""
    if file.read(len(MAGIC_PREFIX)) == MAGIC_PREFIX:  # its header would pass for elements
        raise InputError(f"{path} is a NumPy file: give it a name that ends in .npy")
    file.seek(0)
    if shape is None or dtype is None:
        raise InputError(f"{path} is raw bytes: give its shape (--shape) and type (--dtype)")
    shape = whole_shape(tuple(shape), size_of(file) * (1 + is_nibble(dtype)) // dtype.itemsize, path)
    if size_of(file) != (needed := bytes_of(shape, dtype)) or min(shape, default=0) < 0:
        raise InputError(f"{type_name(dtype)} {list(shape)} takes {needed:,} bytes, but {path} has {size_of(file):,}")
    if not is_nibble(dtype):
        return tensor_at(mapped(file, mode), 0, shape, dtype)
    with tempfile.TemporaryFile(dir=scratch) as unpacked:
        while piece := file.read(PIECE_BYTES):  # the low half first
            pairs = np.frombuffer(piece, np.uint8)
            unpacked.write(np.stack([pairs & 15, pairs >> 4], axis=1).tobytes())
        return tensor_at(mapped(unpacked, mode), 0, shape, dtype)


def write(file: IO[bytes], output: Output, scratch: Path) -> None:
    """Write the only tensor."""
    [conversion] = output.tensors.values()
    if not is_nibble(conversion.dtype):
        append(file, conversion, output)
        return
    with tempfile.TemporaryFile(dir=scratch) as unpacked:
        flat = append(unpacked, conversion, output).reshape(-1).view(np.uint8)
        for start in range(0, flat.size, PIECE_BYTES):
            piece = flat[start : start + PIECE_BYTES]
            pairs = piece[::2] & 15
            pairs[: piece.size // 2] |= piece[1::2] << 4
            file.write(pairs.tobytes())
