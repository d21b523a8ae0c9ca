"""Reading and writing element i of a dense array. Floats are worked on as float32, and integers as int64."""

import functools
from typing import Any

import numpy as np

from npusim.engine.numerics import (
    from_bits,
    integer_to_float,
    narrow_bfloat,
    narrow_half,
    whole,
    widen_half,
)
from npusim.isa.machine import Type
from npusim.jit.compiling import inline
from npusim.jit.native import pointer


def is_float(dtype: Type) -> bool:
    """Whether it is a floating-point type."""
    return dtype >= Type.FLOAT16


def _storage(dtype: Type) -> Any:
    return getattr(np, dtype.name.lower())


@functools.cache
def reader(dtype: Type) -> Any:
    """`read(address, i)`."""
    if dtype == Type.FLOAT16:
        return inline(lambda address, i: widen_half(pointer(address, np.uint16)[i]))
    if dtype == Type.BFLOAT16:
        return inline(lambda address, i: from_bits(pointer(address, np.uint16)[i] << 16))
    if dtype == Type.FLOAT32:
        return inline(lambda address, i: pointer(address, np.float32)[i])
    if dtype == Type.INT4:
        return inline(lambda address, i: (np.int64(pointer(address, np.uint8)[i >> 1]) >> 4 * (i & 1) & 15 ^ 8) - 8)
    storage = _storage(dtype)
    return inline(lambda address, i: np.int64(pointer(address, storage)[i]))


@functools.cache
def writer(dtype: Type, mode: int = 0) -> Any:
    """`write(address, i, value)`: floats are rounded by `mode`, and integers wrap."""
    if dtype == Type.INT4:
        return _write_nibble
    if dtype in (Type.FLOAT16, Type.BFLOAT16):
        narrow = narrow_half if dtype == Type.FLOAT16 else narrow_bfloat

        def write_short(address: int, i: int, value: Any) -> None:
            pointer(address, np.uint16)[i] = narrow(value, mode)

        return inline(write_short)
    storage = _storage(dtype)

    def write(address: int, i: int, value: Any) -> None:
        pointer(address, storage)[i] = value

    return inline(write)


@inline
def _write_nibble(address: int, i: int, value: int) -> None:
    bytes_ = pointer(address, np.uint8)
    bytes_[i >> 1] = bytes_[i >> 1] & 15 | (value & 15) << 4 if i & 1 else value & 15


@inline
def unchanged(value: Any) -> Any:
    """The conversion that does nothing."""
    return value


@functools.cache
def rounder(dtype: Type) -> Any:
    """`rounded(value)`: an intermediate result as the type would hold it."""
    if dtype == Type.FLOAT16:
        return inline(lambda value: widen_half(narrow_half(value, 0)))
    if is_float(dtype):
        return unchanged
    storage = _storage(dtype)
    return inline(lambda value: np.int64(storage(value)))


@functools.cache
def converter(dtype: Type, source: Type, mode: int = 0) -> Any:
    """`convert(value)`: a value read as `source`, ready to be written as `dtype`. Integer results saturate."""
    if dtype == source == Type.FLOAT32:
        return inline(lambda value: whole(value, mode) + np.float32(0))
    if is_float(dtype):
        return unchanged if is_float(source) else inline(lambda value: integer_to_float(value, mode))
    low, high = (-8, 7) if dtype == Type.INT4 else (int(np.iinfo(_storage(dtype)).min), np.iinfo(_storage(dtype)).max)
    if not is_float(source):
        return inline(lambda value: min(max(value, low), high))

    def convert(value: Any) -> Any:
        value = whole(value, mode)
        return high if value >= high else low if value <= low else 0 if value != value else np.int64(value)

    return inline(convert)
