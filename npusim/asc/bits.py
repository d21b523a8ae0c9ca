"""The scalar unit's own instructions: counting bits, and rounding."""

import math
from collections.abc import Callable
from operator import index
from typing import Any

import numpy as np

from npusim.asc import scalars
from npusim.asc.dtypes import DataType, float16, float32, int32, int64
from npusim.asc.enums import RoundMode
from npusim.runtime.core import ALL_LANES, here

ROUNDINGS: dict[RoundMode, Callable[[float], int]] = {
    RoundMode.CAST_RINT: round,
    RoundMode.CAST_FLOOR: math.floor,
    RoundMode.CAST_CEIL: math.ceil,
    RoundMode.CAST_ROUND: lambda x: int(x + math.copysign(0.5, x)),
}


def _marked(value: int, bit: int) -> int:
    """A 1 wherever the 64-bit value has `bit`."""
    if bit not in (0, 1):
        here().fatal("argument", f"count_value is {bit}", "use 0 or 1")
    return (index(value) if bit else ~index(value)) & ALL_LANES


def scalar_get_count_of_value(value_in: int, count_value: int) -> Any:
    return scalars.number(_marked(value_in, count_value).bit_count(), int64)


def scalar_get_sff_value(value_in: int, count_value: int) -> Any:
    """The lowest bit that equals `count_value`, or -1."""
    bits = _marked(value_in, count_value)
    return scalars.number((bits & -bits).bit_length() - 1, int64)


def scalar_count_leading_zero(value_in: int) -> Any:
    return scalars.number(64 - _marked(value_in, 1).bit_length(), int64)


def count_bits_cnt_same_as_sign_bit(value_in: int) -> Any:
    """How many bits after the sign equal it; -1 if all do."""
    others = _marked(value_in, 1 - (index(value_in) >> 63 & 1))
    return scalars.number(63 - others.bit_length() if others else -1, int64)


def scalar_cast(value_in: float, dtype: DataType, round_mode: RoundMode) -> Any:
    """A float32 as int32, or as float16 rounded to odd."""
    core, number = here(), scalars.boxed(scalars.number(value_in, float32))
    value = number.value
    result: float | None = None
    if dtype is int32 and round_mode in ROUNDINGS:
        result = 0 if math.isnan(value) else ROUNDINGS[round_mode](min(max(value, int32.low), int32.high))
    elif dtype is float16 and round_mode == RoundMode.CAST_ODD:
        result = _to_odd(value)
    if result is None:
        fix = f"use asc.int32 with {', '.join(mode.name for mode in ROUNDINGS)}, or asc.float16 with CAST_ODD"
        core.fatal("type", f"the scalar unit has no cast to {dtype} with {RoundMode(round_mode).name}", fix)
    return scalars.number(scalars.Scalar(result, dtype, number.flaw), dtype)


def _to_odd(value: float) -> float:
    with np.errstate(over="ignore"):
        nearest = np.float16(value)
    if float(nearest) == value or math.isnan(value):
        return value
    towards_zero = int(nearest.view(np.uint16)) - (abs(float(nearest)) > abs(value))
    return float(np.uint16(towards_zero | 1).view(np.float16))
