"""Host tensors as kernel arguments."""

import functools
import math
import operator
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import ml_dtypes  # noqa: F401  (NumPy then knows bfloat16 and the 8-bit floats by name)
import numpy as np

from npusim.errors import InputError
from npusim.isa.machine import Type
from npusim.tensors import as_array, is_torch

MOST_BLOCKS = 65535  # of one launch
LARGEST = 1 << 40  # bytes in a placeholder: far more than any card holds


@dataclass(frozen=True, eq=False)
class Argument:
    """A tensor with what the caller says about it. `array` is None for a placeholder."""

    shape: tuple[int, ...]
    dtype: np.dtype
    array: np.ndarray | None = None
    role: str = ""

    @property
    def ndim(self) -> int:
        """How many axes it has."""
        return len(self.shape)

    @property
    def size(self) -> int:
        """How many elements it has."""
        return math.prod(self.shape)

    @property
    def nbytes(self) -> int:
        """How many bytes its elements take."""
        return self.size * self.dtype.itemsize


def output(tensor: Any) -> Argument:
    """Mark an argument as an output, every byte of which the kernel must write."""
    return replace(as_argument(tensor), role="output")


def workspace(tensor: Any) -> Argument:
    """Mark an argument as scratch memory, which may be left holding undefined bytes."""
    return replace(as_argument(tensor), role="workspace")


def placeholder(shape: int | Sequence[int], dtype: Any) -> Argument:
    """A tensor with no storage, for timing and for huge offsets. It reads as zeros."""
    try:
        sizes = tuple(map(operator.index, shape if isinstance(shape, Sequence) else [shape]))
        named = not isinstance(dtype, type | np.dtype)
        tensor = Argument(sizes, np.dtype(str(dtype).removeprefix("torch.") if named else dtype))
    except TypeError as error:
        raise InputError(f"a placeholder needs a shape of integers and an element type: {error}") from None
    if min(sizes, default=0) < 0 or tensor.nbytes > LARGEST:
        raise InputError(f"a placeholder has sizes from 0 and at most {LARGEST:,} bytes, not shape {sizes}")
    return tensor


def is_tensor(value: object) -> bool:
    """Whether a kernel would be given this as a pointer to GM."""
    return isinstance(value, np.ndarray | Argument) or is_torch(value)


def as_argument(tensor: Any) -> Argument:
    """A NumPy array or a torch tensor, without copying it."""
    if isinstance(tensor, Argument):
        return tensor
    if not is_tensor(tensor):
        raise InputError(f"expected a NumPy array or a torch tensor, not {type(tensor).__name__}")
    array = card_array(tensor) if is_torch(tensor) and tensor.device.type == "npu" else as_array(tensor)
    return Argument(array.shape, array.dtype, array)


def card_array(tensor: Any, dtype: np.dtype | None = None) -> np.ndarray:
    """A torch tensor on the simulated card, as an array in its allocation."""
    size, dtype = tensor.element_size(), dtype or placeholder((), tensor.dtype).dtype
    if not tensor.numel():
        return np.empty(tuple(tensor.shape), dtype)
    strides, start = tuple(size * step for step in tensor.stride()), size * tensor.storage_offset()
    return tensor.untyped_storage().allocation.array(dtype, tuple(tensor.shape), strides, start)


def names_workspace(name: str) -> bool:
    """Whether a parameter's name says that it takes scratch memory."""
    return "workspace" in name.lower()


def is_workspace(name: str, tensor: Argument) -> bool:
    """Whether the argument of this parameter is scratch memory: by its role, or for want of one by the name."""
    return tensor.role == "workspace" if tensor.role else names_workspace(name)


@functools.lru_cache(maxsize=1024)
def element_type(dtype: np.dtype, name: str) -> Type:
    """The type that a kernel sees. The chip has no booleans or 8-bit floats, so those arrive as bytes."""
    if dtype.name == "bool" or dtype.name.startswith("float8"):
        return Type.UINT8
    if dtype.name.upper() not in Type.__members__ or not dtype.isnative or dtype.name == "int4":
        raise InputError(f"`{name}` has the element type {dtype}, which a kernel cannot take")
    return Type[dtype.name.upper()]
