"""The scalar unit's own instructions: counting bits, and rounding."""

from typing import Any

from npusim.asc.python import scalars
from npusim.asc.python.core import here
from npusim.lowering import (
    scalar,
)
from npusim.lowering.dtypes import DataType, float32, int64
from npusim.lowering.enums import RoundMode


def scalar_get_count_of_value(value_in: int, count_value: int) -> Any:
    """How many of the 64 bits equal `count_value`."""
    return scalars.number(scalar.count_bits(here(), value_in, count_value), int64)


def scalar_get_sff_value(value_in: int, count_value: int) -> Any:
    """The lowest bit that equals `count_value`, or -1."""
    return scalars.number(scalar.first_bit(here(), value_in, count_value), int64)


def scalar_count_leading_zero(value_in: int) -> Any:
    """Of 64 bits."""
    return scalars.number(scalar.leading_zeros(here(), value_in), int64)


def count_bits_cnt_same_as_sign_bit(value_in: int) -> Any:
    """How many bits after the sign equal it; -1 if all do."""
    return scalars.number(scalar.sign_bits(here(), value_in), int64)


def scalar_cast(value_in: float, dtype: DataType, round_mode: RoundMode) -> Any:
    """A float32 as int32, or as float16 rounded to odd."""
    number = scalars.boxed(scalars.number(value_in, float32))
    result = scalar.cast(here(), number.value, dtype, round_mode)
    return scalars.number(scalars.Scalar(result, dtype, number.taint), dtype)
