"""The forms in which libraries hold a mask.

ASCEND      bool            true hides
TORCH       bool            true is visible, as in scaled_dot_product_attention
ADDITIVE    float           0 is visible, -inf hides
FLASHINFER  flat uint8      bits, lowest first; 1 is visible; each matrix starts on a byte
INT8        int8            1 is visible, or kept
BITS        flat uint8      bits, lowest first; 1 is kept; no padding anywhere, as in Ascend's dropout mask
"""

import math
from collections.abc import Iterator, Sequence
from functools import partial
from typing import Any

import numpy as np

from npusim.errors import InputError
from npusim.layouts.arrays import Array, as_numpy, converted, parse_dtype
from npusim.layouts.lengths import whole_numbers
from npusim.layouts.moves import Conversion, Move

FORMS = ("ASCEND", "TORCH", "ADDITIVE", "FLASHINFER", "INT8", "BITS")
PACKED_FORMS = ("FLASHINFER", "BITS")
_STEP = 1 << 19  # elements recoded at a time, so that the temporaries stay in the cache
_HIDING = -1000.0  # models write -1e4, -1e9 or the type's lowest value for -inf; exp underflows for all of them


def convert_mask(
    mask: Array, source: str, target: str, *, shape: Sequence[int] | None = None, dtype: Any = None
) -> Array:
    """A mask in another of the forms "ascend", "torch", "additive", "flashinfer", "int8" and "bits".

    Packed bits do not know their `shape`, so reading them needs it. `dtype` is the result's type where it is not
    packed: by default bool, int8 for "int8", and float32 for "additive".
    """
    return converted(describe(as_numpy(mask), _form(source), _form(target), shape, dtype).result(), mask)


def bits_to_int8(bits: Array, shape: Sequence[int] | int | None = None) -> Array:
    """One int8, 0 or 1, for each bit, lowest bit first. Without `shape`, every bit, as a flat array."""
    if shape is None:
        shape = 8 * as_numpy(bits).size
    return convert_mask(bits, "bits", "int8", shape=[shape] if isinstance(shape, int) else shape)


def int8_to_bits(mask: Array) -> Array:
    """One bit for each element, lowest bit first, as a flat uint8 array."""
    return convert_mask(mask, "int8", "bits")


def _form(name: str) -> str:
    spelled = str(name).strip().upper()
    if spelled not in FORMS:
        raise InputError(f"unknown mask form {name!r}: choose from {', '.join(FORMS).lower()}")
    return spelled


def _is_float(dtype: np.dtype) -> bool:
    return "float" in dtype.name


def _additive_visible(values: np.ndarray) -> np.ndarray:
    wide = values if values.dtype.kind == "f" and values.itemsize > 2 else values.astype(np.float32)
    visible, hidden = wide == 0, wide <= _HIDING
    if np.count_nonzero(visible) + np.count_nonzero(hidden) < wide.size:
        bias = wide[~(visible | hidden)][0]
        raise InputError(f"an additive mask holds 0 and -inf (or {_HIDING:g} and below); {bias:g} is a bias")
    return visible


def _recode(values: np.ndarray, old: str, new: str, count: int, out: np.ndarray) -> None:
    """Rows of `count` elements, in as few passes as there can be."""
    if old in PACKED_FORMS:
        values = np.unpackbits(values.view(np.uint8), axis=-1, count=count, bitorder="little")
    elif old == "ADDITIVE":
        values = _additive_visible(values)
    flags = values.view(np.uint8) if values.itemsize == 1 else values  # NumPy would widen bool to compare it
    flipped = (old == "ASCEND") != (new == "ASCEND")
    test = np.equal if flipped else np.not_equal
    if new in PACKED_FORMS:
        out[...] = np.packbits(flags == 0 if flipped else flags, axis=-1, bitorder="little")
    elif new == "ADDITIVE":
        np.array([-np.inf, 0], out.dtype).take(test(flags, 0).view(np.uint8), out=out, mode="clip")
    else:
        test(flags, 0, out=out.view(bool) if out.itemsize == 1 else out)


def _result_dtype(form: str, wanted: Any) -> np.dtype:
    default = {"ADDITIVE": np.float32, "INT8": np.int8, "ASCEND": np.bool_, "TORCH": np.bool_}.get(form, np.uint8)
    dtype = parse_dtype(default if wanted is None else wanted)
    if form == "ADDITIVE":
        fits = _is_float(dtype) and bool(np.isinf(np.array(-np.inf, dtype)))
    else:
        fits = dtype == np.uint8 if form in PACKED_FORMS else dtype.kind in "biu"
    if not fits:
        raise InputError(f"a mask in the {form.lower()} form cannot be {dtype}")
    return dtype


def _packed_bytes(form: str, shape: tuple[int, ...]) -> int:
    if form == "FLASHINFER":
        return math.prod(shape[:-2]) * -(-math.prod(shape[-2:]) // 8)
    return -(-math.prod(shape) // 8)


def _is_rounded_up(size: int, needed: int) -> bool:
    """torch_npu pads a dropout mask to 16 bytes and adds 32; others pad to a larger power of two."""
    padded = size in (needed + -needed % unit for unit in (64, 128, 256, 512)) and size < 2 * needed
    return padded or needed < size <= needed + -needed % 16 + 32


def _source_shape(x: np.ndarray, form: str, shape: Sequence[int] | None) -> tuple[int, ...]:
    wanted = None if shape is None else tuple(whole_numbers(shape, "shape"))
    if form not in PACKED_FORMS:
        if not (_is_float(x.dtype) if form == "ADDITIVE" else x.dtype.kind in "biu"):
            hint = "; a mask of 0 and -inf is the additive form" if _is_float(x.dtype) else ""
            raise InputError(f"a mask in the {form.lower()} form cannot be {x.dtype}{hint}")
        if wanted not in (None, x.shape):
            raise InputError(f"shape is {wanted}, but the mask has shape {x.shape}")
        return x.shape
    if x.dtype.kind not in "iu" or x.itemsize != 1:
        raise InputError(f"packed bits are uint8, not {x.dtype}")
    if wanted is None:
        raise InputError("packed bits need shape (--shape), the shape of the mask that they hold")
    needed = _packed_bytes(form, wanted)
    if x.size != needed and not (form == "BITS" and _is_rounded_up(x.size, needed)):
        raise InputError(f"a mask of shape {wanted} packs into {needed} bytes, but there are {x.size}")
    return wanted


def describe(x: np.ndarray, old: str, new: str, shape: Sequence[int] | None, mask_dtype: Any) -> Conversion:
    x = x.view(parse_dtype(x.dtype))
    shape, dtype = _source_shape(x, old, shape), _result_dtype(new, mask_dtype)
    # Work on rows that each start on a byte: FlashInfer's matrices, or else the whole mask as one row.
    rows = math.prod(shape[:-2]) if "FLASHINFER" in (old, new) else 1
    width = math.prod(shape) // max(rows, 1)
    if {old, new} == set(PACKED_FORMS) and rows > 1 and width % 8:
        raise InputError(f"matrices of {width} bits start on a byte in one form only: go through int8")

    def columns(flat: np.ndarray, form: str, index: slice, start: int, stop: int) -> np.ndarray:
        if form not in PACKED_FORMS:
            return flat.reshape(rows, width)[index, start:stop]
        row_bytes = -(-width // 8)
        return flat[: rows * row_bytes].reshape(rows, row_bytes)[index, start // 8 : -(-stop // 8)]

    def moves(out: np.ndarray) -> Iterator[Move]:
        source, result, step = x.reshape(-1), out.reshape(-1), max(1, _STEP // width)
        for row in range(0, rows, step):
            for start in range(0, width, _STEP):
                part = (slice(row, row + step), start, min(start + _STEP, width))
                recode = partial(_recode, columns(source, old, *part), old, new, part[2] - start)
                yield columns(result, new, *part), recode

    return Conversion(x, (_packed_bytes(new, shape),) if new in PACKED_FORMS else shape, dtype, moves)
