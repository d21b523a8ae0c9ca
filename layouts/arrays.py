"""NumPy arrays and torch tensors as the same bytes, and the names of element types."""

from typing import Any

import numpy as np

from npusim.errors import InputError
from npusim.tensors import as_array, like, without_gradient

Array = Any  # a NumPy array or a torch CPU tensor

_SHORT_NAMES = {
    "fp16": "float16",
    "bf16": "bfloat16",
    "fp32": "float32",
    "float": "float32",  # as in Ascend C and torch
    "fp64": "float64",
    "fp8": "float8_e4m3fn",
    "e4m3": "float8_e4m3fn",
    "e5m2": "float8_e5m2",
}
_FP8 = ("e3m4", "e4m3", "e4m3b11fnuz", "e4m3fn", "e4m3fnuz", "e5m2", "e5m2fnuz", "e8m0fnu")
_FOREIGN_BYTES = {"bfloat16": 2, "int4": 1, "uint4": 1, **{f"float8_{kind}": 1 for kind in _FP8}}  # not NumPy's own


def parse_dtype(name: Any) -> np.dtype:
    """The element type of a name in any letter case, or of a NumPy or torch type."""
    dtype = np.dtype(name) if isinstance(name, np.dtype | type) else storage_dtype(name)
    if not dtype.names or not is_foreign(dtype):
        return dtype
    import ml_dtypes

    return np.dtype(getattr(ml_dtypes, type_name(dtype)))


def storage_dtype(name: Any) -> np.dtype:
    """Like parse_dtype, but a type that NumPy lacks is a record of its bits, with one field that bears its name.

    That is enough to move it, and importing ml_dtypes can take several times as long as converting a small file.
    """
    spelled = str(name).strip().lower().removeprefix("torch.").removesuffix("_t")
    spelled = _SHORT_NAMES.get(spelled, spelled)
    if spelled in _FOREIGN_BYTES:
        return np.dtype([(spelled, f"u{_FOREIGN_BYTES[spelled]}")])
    if spelled not in np.sctypeDict or not issubclass(np.sctypeDict[spelled], np.number | np.bool_):
        raise InputError(f"unknown type {name!r}: use fp16, bf16, fp32, e4m3, e5m2 or a NumPy name such as int8")
    return np.dtype(np.sctypeDict[spelled])


def type_name(dtype: np.dtype) -> str:
    return dtype.names[0] if dtype.names else dtype.name


def is_foreign(dtype: np.dtype) -> bool:
    return type_name(dtype) in _FOREIGN_BYTES


def is_nameless(dtype: np.dtype) -> bool:
    """Whether these are the bare bytes that NumPy saves a foreign type as."""
    return type_name(dtype).startswith("void")


def is_nibble(dtype: np.dtype) -> bool:
    """Whether elements take half a byte on the device. A NumPy array spends a whole byte on each."""
    return type_name(dtype) in ("int4", "uint4")


def as_numpy(x: Array) -> np.ndarray:
    """The same memory as a NumPy array."""
    array = as_array(x)
    if array.dtype.hasobject:
        raise InputError(f"expected an array of numbers, not {type(x).__name__} holding Python objects")
    return array


def converted(result: np.ndarray, original: Array) -> Array:
    """`result` as the kind of array that `original` is. `backward` through it says that there is no gradient."""
    return without_gradient(like(result, original), "layout conversion", original)
