"""What becomes of a value in a field of an instruction."""

import math
import operator
from typing import Any

from npusim.check.faults import mention
from npusim.lowering.dtypes import DataType, float32
from npusim.lowering.issuer import Issuer
from npusim.lowering.numbers import FLOAT32, Number, Word, rounded, word_of, wrapped
from npusim.runtime.faults import Effect

Immediate = tuple[bytes, int]
"""The bits of an instruction's scalar, and its origin if it is undefined."""


def narrow(core: Issuer, name: str, value: Any, bits: int) -> int:
    """What a field of this width holds when it is given `value`."""
    value = operator.index(value)
    if value >> bits:
        kept = value % (1 << bits)
        fields = {"field": name, "value": value, "most": (1 << bits) - 1, "kept": kept}
        core.report("integer-width.field", (), fields, Effect.MISBEHAVES, variety=name)
        return kept
    return int(value)


def at_most(core: Issuer, name: str, value: int, most: int) -> int:
    """For a field whose struct is wider than the hardware, where the vendor leaves the effect of the excess open."""
    if value > most:
        fields = {"field": name, "value": value, "most": most}
        core.report("integer-width.range", (), fields, Effect.MISBEHAVES, variety=name)
    return min(value, most)


def converted(core: Issuer, number: Number, dtype: DataType) -> Word:
    """`number` in another type. Narrowing is silent, as in C: 0xFFFF is a usual int16."""
    value, origin = word_of(number)
    if dtype.is_float():
        return Word(rounded(float(value), dtype), origin)
    if not math.isfinite(value):
        if not origin:
            core.fault("undefined.conversion", mention(core.site, "converts", value=str(value), dtype=dtype))
        value = 0
    return Word(wrapped(int(value), dtype), origin)


def encode(core: Issuer, number: Number, dtype: DataType) -> Immediate:
    """The scalar of an instruction."""
    if dtype is float32 and type(number) is float and abs(number) < 3e38:
        return FLOAT32.pack(number), 0
    value, origin = converted(core, number, dtype)
    return dtype.numpy.type(value).tobytes(), origin
