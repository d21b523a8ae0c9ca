"""Files as arrays. A mapping holds a descriptor, so all the tensors of a file share one."""

import math
import os
from typing import IO, Any

import numpy as np

from npusim.layouts.moves import Conversion
from npusim.layouts.tensor_files.contents import Output, Shape

ALIGNMENT = 64  # of tensors in a scratch file


def size_of(file: IO[bytes]) -> int:
    """The length of an open file."""
    return os.fstat(file.fileno()).st_size


def mapped(file: IO[bytes], mode: Any, start: int = 0) -> np.ndarray:
    """A file's bytes, from `start` to its end."""
    file.flush()
    if size_of(file) <= start:  # nothing can be mapped from an empty file
        return np.empty(0, np.uint8)
    return np.asarray(np.memmap(file, np.uint8, mode, start))


def tensor_at(data: np.ndarray, offset: int, shape: Shape, dtype: np.dtype, order: Any = "C") -> np.ndarray:
    """The tensor that lies among mapped bytes."""
    if not (nbytes := math.prod(shape) * dtype.itemsize):
        return np.empty(shape, dtype)
    return data[offset : offset + nbytes].view(dtype).reshape(shape, order=order)


def append(file: IO[bytes], conversion: Conversion, output: Output, *, native: bool = True) -> np.ndarray:
    """Add a conversion's result to a file. Only NumPy's files can say that they are not in `native` byte order."""
    file.flush()
    start = file.seek(0, os.SEEK_END)
    if conversion.nbytes:
        # Claim the space first: a full disk under a mapping is a bus error, not an exception.
        if hasattr(os, "posix_fallocate"):
            os.posix_fallocate(file.fileno(), start, conversion.nbytes)
        file.truncate(start + conversion.nbytes)
    out = tensor_at(mapped(file, "r+", start), 0, conversion.shape, conversion.dtype)
    output.fill(conversion, out)
    if native and not out.dtype.isnative:
        out.byteswap(inplace=True)
    return out


def align_end(file: IO[bytes]) -> int:
    """Go to where the next tensor of a scratch file starts."""
    file.write(bytes(-file.seek(0, os.SEEK_END) % ALIGNMENT))
    return file.tell()
