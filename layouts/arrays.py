"""NumPy arrays and torch tensors as the same bytes, and the names of element types."""

import sys
from typing import Any

import ml_dtypes
import numpy as np

from npusim.errors import InputError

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


def parse_dtype(name: Any) -> np.dtype:
    """The element type of a name in any letter case, or of a NumPy or torch type."""
    if isinstance(name, np.dtype | type):
        return np.dtype(name)
    spelled = str(name).strip().lower().removeprefix("torch.").removesuffix("_t")
    spelled = _SHORT_NAMES.get(spelled, spelled)
    scalar = getattr(ml_dtypes, spelled, None) if spelled.startswith(("bfloat", "float8", "int4", "uint4")) else None
    scalar = scalar or np.sctypeDict.get(spelled)
    if scalar is None or (np.dtype(scalar).kind not in "biufc" and scalar.__module__ != "ml_dtypes"):
        raise InputError(f"unknown type {name!r}: use fp16, bf16, fp32, e4m3, e5m2 or a NumPy name such as int8")
    return np.dtype(scalar)


def is_nibble(dtype: np.dtype) -> bool:
    """Whether elements take half a byte on the device. A NumPy array spends a whole byte on each."""
    return dtype.name in ("int4", "uint4")


def _is_torch(x: Array) -> bool:
    return "torch" in sys.modules and isinstance(x, sys.modules["torch"].Tensor)


def as_numpy(x: Array) -> np.ndarray:
    """The same memory as a NumPy array."""
    if not _is_torch(x):
        array = np.asarray(x)
        if array.dtype.hasobject:
            raise InputError(f"expected an array of numbers, not {type(x).__name__} holding Python objects")
        return array
    if x.device.type != "cpu":
        raise InputError(f"the tensor is on {x.device}: move it to the CPU first")
    dtype = parse_dtype(x.dtype)
    x = x.detach().resolve_conj().resolve_neg()
    if dtype.type.__module__ == "ml_dtypes":  # torch hands these to NumPy only as integers
        x = x.view(getattr(sys.modules["torch"], f"int{8 * dtype.itemsize}"))
    return x.numpy().view(dtype)


def like(result: np.ndarray, original: Array) -> Array:
    """`result` as the kind of array that `original` is, without a copy."""
    if not _is_torch(original):
        return result
    torch = sys.modules["torch"]
    carrier = result.view(f"i{result.itemsize}") if result.dtype.type.__module__ == "ml_dtypes" else result
    return torch.from_numpy(carrier).view(getattr(torch, result.dtype.name))
