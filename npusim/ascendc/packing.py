"""Python's numbers and structs as the bytes that a C++ type holds. What does not fit is refused, never cut."""

import ctypes
import itertools
import math
import reprlib
from collections.abc import Mapping, Sequence
from typing import Any

import ml_dtypes
import numpy as np

from npusim.ascendc.structs import Array, Field, Layout, Number, Struct
from npusim.errors import InputError
from npusim.tensors import as_array, is_torch

RAW = (bytes, bytearray, memoryview, ctypes.Structure, ctypes.Union, np.void)
"""What has been laid out already."""


def is_laid_out(value: object) -> bool:
    """Whether this is a struct that brings its own bytes."""
    return isinstance(value, RAW) or (isinstance(value, np.ndarray) and value.dtype.names is not None)


def bytes_of(value: Any) -> bytes:
    """Of a value that is laid out."""
    return value.tobytes() if isinstance(value, np.void | np.ndarray) else bytes(value)


def pack(name: str, value: Any, layout: Layout) -> bytes:
    """`name` is what errors call the value."""
    return _bits(name, value, layout).to_bytes(layout.size, "little")


def _bits(name: str, value: Any, layout: Layout) -> int:
    if isinstance(layout, Number):
        return _number(name, value, layout)
    if is_laid_out(value) and not (isinstance(layout, Array) and isinstance(value, np.ndarray)):
        if len(raw := bytes_of(value)) != layout.size:
            raise InputError(f"`{name}` takes {layout.size:,} bytes, padding included, and was given {len(raw):,}")
        check_fields(name, value, layout)
        return int.from_bytes(raw, "little")
    if isinstance(layout, Struct):
        return _struct(name, value, layout)
    if isinstance(layout, Array):
        items = as_array(value) if is_torch(value) else value
        if not isinstance(items, Sequence | np.ndarray) or not getattr(items, "ndim", 1) or len(items) != layout.length:
            raise InputError(f"`{name}` is an array of {layout.length}, and cannot take {reprlib.repr(value)}")
        parts = (pack(f"{name}[{index}]", item, layout.element) for index, item in enumerate(items))
        return int.from_bytes(b"".join(parts), "little")
    if value is not None:
        raise InputError(f"`{name}` can only be None here: give a tensor to a parameter of the kernel's own")
    return 0


def _number(name: str, given: Any, layout: Number) -> int:
    dtype, value = layout.dtype, given
    if isinstance(value, np.generic | np.ndarray) or is_torch(value):
        value = as_array(value).item() if not value.ndim else None
    if _is_float(dtype):
        if not isinstance(value, int | float):
            raise InputError(f"`{name}` takes a number, not {_described(given)}")
        limits = ml_dtypes.finfo(dtype)
        largest = int(limits.max)
        if largest + 2 ** (limits.maxexp - limits.nmant - 2) <= abs(value) < math.inf:  # it would round to infinity
            raise InputError(f"`{name}` is {dtype}, which holds up to {float(largest):g}, not {reprlib.repr(value)}")
        return int.from_bytes(dtype.type(float(value)).tobytes(), "little")
    if not isinstance(value, int):
        raise InputError(f"`{name}` takes an integer, not {_described(given)}")
    bits = 1 if dtype.kind == "b" else layout.bits or 8 * dtype.itemsize
    low = -(1 << bits - 1) if dtype.kind == "i" else 0
    if not low <= value < low + (1 << bits):
        kind = f"a field of {bits} bits" if layout.bits else dtype
        raise InputError(f"`{name}` is {kind}, which holds {low:,} to {low + (1 << bits) - 1:,}, not {value:,}")
    return int(value) % (1 << bits)


def _is_float(dtype: np.dtype) -> bool:
    return "float" in dtype.name


def _described(value: Any) -> str:
    return "a tensor" if getattr(value, "ndim", 0) else reprlib.repr(value)


def _struct(name: str, value: Any, struct: Struct) -> int:
    fields = {field.name: field for field in struct.fields}
    if not isinstance(value, Mapping):
        raise InputError(
            f"`{name}` is a {struct.name or 'struct'}, not {_described(value)}: give a dict of {', '.join(fields)}, "
            "a ctypes Structure, a NumPy structured scalar or bytes"
        )
    if unknown := [key for key in value if key not in fields]:
        raise InputError(f"`{name}` has no field {unknown[0]!r}: it has {', '.join(fields)}")
    given = sorted((fields[key] for key in value), key=lambda field: field.bit)
    for first, second in itertools.pairwise(given):
        if _overlap(first, second):
            raise InputError(f"`{name}` holds {first.name} or {second.name}, not both: they share their bytes")
    # A default in the struct's declaration is code, which only C++ can run. Zero in its place would be a wrong value.
    absent = (field for key, field in fields.items() if key not in value and field.end > field.bit)
    if missing := [field.name for field in absent if not any(_overlap(field, other) for other in given)]:
        raise InputError(f"`{name}` needs a value for {', '.join(missing)}")
    return sum(_bits(f"{name}.{field.name}", value[field.name], field.layout) << field.bit for field in given)


def _overlap(first: Field, second: Field) -> bool:
    return first.bit < second.end and second.bit < first.end


def check_fields(name: str, value: Any, layout: Layout) -> None:
    """Where a value that is laid out names a field as C++ does, the two must agree on its place and type."""
    if isinstance(value, np.void | np.ndarray):
        _compare(name, value.dtype, layout)
    elif isinstance(value, ctypes.Structure | ctypes.Union):
        try:
            dtype = np.dtype(type(value))
        except TypeError:  # NumPy has no bit-fields or pointers
            return
        _compare(name, dtype, layout)


def _compare(name: str, dtype: np.dtype, layout: Layout) -> None:
    while isinstance(layout, Array):
        layout = layout.element
    dtype = dtype.base
    if isinstance(layout, Number) and dtype.kind in "iuf":
        carries_bits = dtype.kind != "f" and layout.size == 2  # ctypes has no 16-bit floats
        if not dtype.isnative or not (_is_float(dtype) == _is_float(layout.dtype) or carries_bits):
            raise InputError(f"`{name}` is {layout.dtype} in C++, and {dtype} in what was given")
    for field in layout.fields if isinstance(layout, Struct) else ():
        if dtype.fields and (found := dtype.fields.get(field.name)) and not getattr(field.layout, "bits", 0):
            ours, theirs = (field.bit // 8, field.end // 8), (found[1], found[1] + found[0].itemsize)
            if ours != theirs:
                raise InputError(
                    f"`{name}.{field.name}` lies in bytes {ours[0]}:{ours[1]} in C++, and in {theirs[0]}:{theirs[1]} "
                    "in what was given: a dict of the fields gets the compiler's layout"
                )
            _compare(f"{name}.{field.name}", found[0], field.layout)
