"""Host tensors as the kernel addresses them: flat memory, with an origin and two strides for each sequence."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import ml_dtypes
import numpy as np

from npusim.errors import InputError
from npusim.layouts.formats import AXES, PACKED
from npusim.runtime.arguments import Argument, as_argument, is_tensor, output, placeholder
from npusim.runtime.transfers import packed
from npusim.tensors import as_array, is_torch, like

Tensor = Any  # a NumPy array, a torch CPU tensor or a placeholder
FLOATS = tuple(map(np.dtype, (np.float16, ml_dtypes.bfloat16, np.float32)))
BYTES = tuple(map(np.dtype, (np.bool_, np.uint8)))


@dataclass(frozen=True)
class Operand:
    """Element (row, column) of a sequence's head lies at origin + head * head_stride + row * row_stride + column.

    Each of the three is one number, or an array with one for each sequence.
    """

    data: Argument
    origin: Any
    head_stride: Any
    row_stride: Any


@dataclass(frozen=True)
class Strided:
    """A tensor seen as [batch, heads, rows, width], with strides in elements."""

    data: Argument
    shape: tuple[int, ...]
    strides: tuple[int, ...]

    def by_batch(self, batch: int) -> Operand:
        return Operand(self.data, np.arange(batch) * self.strides[0], self.strides[1], self.strides[2])

    def by_lengths(self, lengths: np.ndarray) -> Operand:
        """Sequences that lie end to end along the rows."""
        return Operand(self.data, starts_of(lengths) * self.strides[2], self.strides[1], self.strides[2])


def starts_of(sizes: Any) -> np.ndarray:
    sizes = np.asarray(sizes, np.int64)
    return np.cumsum(sizes) - sizes


def tensor(value: Tensor, name: str, dtypes: Sequence[np.dtype], ranks: Sequence[int] = ()) -> Argument:
    if not is_tensor(value):
        raise InputError(f"{name} must be a NumPy array or a torch tensor, not {type(value).__name__}")
    argument = as_argument(value)
    if argument.dtype not in dtypes:
        raise InputError(f"{name} must be {' or '.join(dtype.name for dtype in dtypes)}, not {argument.dtype}")
    if ranks and argument.ndim not in ranks:
        raise InputError(f"{name} must have {' or '.join(map(str, ranks))} axes, but its shape is {argument.shape}")
    return argument


def refuse_two_devices(tensors: Mapping[str, Any]) -> None:
    """Of these arguments, the torch tensors must all be on the card or all on the host."""
    places = {value.device.type: name for name, value in reversed(list(tensors.items())) if is_torch(value)}
    if len(places) > 1 and "npu" in places:
        card, host = places.pop("npu"), places.popitem()[1]
        raise InputError(f"{card} is on the card but {host} is not: move it there with .npu()")


def numbers(value: Any, name: str) -> np.ndarray:
    """A short list of real numbers, as float32."""
    try:
        return np.ascontiguousarray(as_array(value) if is_torch(value) else getattr(value, "array", value), np.float32)
    except (TypeError, ValueError):
        raise InputError(f"{name} must hold numbers") from None


def real(value: Any, name: str) -> float:
    try:
        number = float(value)
    except (TypeError, ValueError):
        number = math.nan
    if not abs(number) <= float(np.finfo(np.float32).max):
        raise InputError(f"{name} must be a finite number, not {value!r}")
    return number


def whole(value: Any, name: str) -> int:
    if not hasattr(value, "__index__"):
        raise InputError(f"{name} must be a whole number, not {value!r}")
    return int(value)


def _in_place(x: Argument) -> tuple[Argument, list[int]]:
    """The memory that an array spans, and its strides. Only one that no DMA could walk is copied."""
    dense = [math.prod(x.shape[axis + 1 :]) for axis in range(x.ndim)]
    if x.array is None or x.array.flags.c_contiguous:
        return x, dense
    size = x.dtype.itemsize
    strides = [step if count > 1 else 0 for step, count in zip(x.array.strides, x.shape, strict=True)]
    rows_overlap = any(0 < step < x.shape[-1] * size for step in strides[:-1])
    if (x.shape[-1] > 1 and strides[-1] != size) or rows_overlap or any(step < 0 or step % size for step in strides):
        return packed(x), dense
    span = 1 + sum((count - 1) * step // size for count, step in zip(x.shape, strides, strict=True))
    flat = np.lib.stride_tricks.as_strided(x.array, (span,), (size,))
    return Argument((span,), x.dtype, flat), [step // size for step in strides]


def in_layout(x: Argument, name: str, layout: str, heads: int | None = None) -> Strided:
    """`layout` is a key of AXES. BSH and SBH keep `heads` heads side by side in their last axis."""
    rank = 4 if layout in ("BSND", "BNSD") else 3
    if x.ndim != rank:
        raise InputError(f"in the {layout} layout {name} has {rank} axes, but its shape is {x.shape}")
    data, strides = _in_place(x)
    shape = list(x.shape)
    if layout in PACKED:
        shape, strides = [1, *shape], [0, *strides]
    elif rank == 3:
        if not heads or shape[2] % heads:
            raise InputError(f"the last axis of {name}, {shape[2]} long, does not divide into {heads} heads")
        shape[2:] = heads, shape[2] // heads
        strides[2:] = shape[3], 1
    order = [AXES[layout].index(axis) for axis in "BNSD"]
    shape, strides = [shape[axis] for axis in order], [strides[axis] for axis in order]
    if shape[2] <= 1:
        strides[2] = shape[3]
    return Strided(data, tuple(shape), tuple(strides))


def broadcast(x: Argument, name: str, shape: tuple[int, int, int, int]) -> Operand:
    """A mask or bias for [batch, heads, queries, keys], repeated along leading axes by strides of 0."""
    own = (1,) * (4 - x.ndim) + x.shape
    if len(own) != 4 or own[3] != shape[3] or any(have not in (1, want) for have, want in zip(own, shape, strict=True)):
        raise InputError(f"{name} of shape {x.shape} does not broadcast to [batch, heads, queries, keys] = {shape}")
    data, strides = _in_place(x)
    strides = [0] * (4 - x.ndim) + strides
    batch, head, row = (stride if count > 1 else 0 for stride, count in zip(strides[:3], own, strict=False))
    return Operand(data, np.arange(shape[0]) * batch, head, shape[3] if shape[2] == 1 else row)


def new_output(shape: Sequence[int], dtype: Any, source: Tensor, tokens: int | None = None) -> tuple[Argument, Tensor]:
    """An output for the kernel, and the same memory as the kind of tensor that `source` is.

    The kernel writes only the first `tokens` of the first axis. A card leaves anything in the rest, and we leave NaN.
    """
    tokens = shape[0] if tokens is None else tokens
    if as_argument(source).array is None:
        return output(placeholder((tokens, *shape[1:]), dtype)), placeholder(shape, dtype)
    values = np.zeros(shape, dtype)
    if tokens < shape[0]:
        values[tokens:] = np.nan
    result = like(values, source)
    return output(result[:tokens]), result
