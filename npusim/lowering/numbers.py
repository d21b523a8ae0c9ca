"""Scalars as the chip holds them."""

import struct
from typing import NamedTuple, Protocol

import numpy as np

from npusim.lowering.dtypes import DataType, float32, float64

FLOAT32 = struct.Struct("<f")


class Word(NamedTuple):
    """A scalar that may be undefined."""

    value: float
    origin: int = 0
    """If it is undefined, one more than the number of the record that read it."""

    def word(self) -> "Word":
        """Itself, as a Boxed number."""
        return self

    @property
    def _key(self) -> object:
        return tuple(self) if self.origin else self.value


class Boxed(Protocol):
    """A front end's own kind of number."""

    def word(self) -> Word:
        """As the operand of an instruction."""


Number = float | Boxed


def word_of(number: Number) -> Word:
    """Any kind of number."""
    if isinstance(number, int | np.integer | np.bool_):
        return Word(int(number))
    if isinstance(number, float | np.floating):
        return Word(float(number))
    if not hasattr(number, "word"):
        raise TypeError(f"expected a number, not {type(number).__name__}")
    return number.word()


def rounded(value: float, dtype: DataType) -> float:
    """To the nearest of a floating-point type."""
    if dtype is float32 and abs(value) < 3e38:
        return float(FLOAT32.unpack(FLOAT32.pack(value))[0])
    with np.errstate(all="ignore"):
        return value if dtype is float64 else float(dtype.numpy.type(value))


def wrapped(value: int, dtype: DataType) -> int:
    """Into the range of an integer type, as in C."""
    return (value - dtype.low) % (1 << dtype.bitwidth) + dtype.low


def decode(bits: int, dtype: DataType) -> float:
    """The number that the low bits of a word hold."""
    if dtype.is_int():
        return wrapped(bits, dtype)
    return float(np.frombuffer(bits.to_bytes(8, "little"), dtype.numpy)[0])
