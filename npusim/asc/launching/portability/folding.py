"""What pyasc's optimiser works out. It takes a truth value for a signed integer of one bit, and its C++ does not."""

import math
import operator

from npusim.asc.launching.portability import rules
from npusim.asc.launching.portability.rules import Broken
from npusim.asc.launching.portability.values import BIT, Number
from npusim.lowering.dtypes import DataType
from npusim.lowering.numbers import wrapped

# By operation, the right operand that leaves the left one as it is.
NEUTRAL = {"add": 0, "sub": 0, "or": 0, "xor": 0, "lshift": 0, "rshift": 0, "mul": 1, "truediv": 1, "floordiv": 1}
NEUTRAL |= {"and": -1}
COMMUTING = ("add", "mul", "and", "or", "xor")
WITH_ITSELF = {"sub": 0, "xor": 0, "eq": 1, "le": 1, "ge": 1, "ne": 0, "lt": 0, "gt": 0}


def result(name: str, left: Number, right: Number, dtype: str) -> Number:
    """Of a binary operation on two numbers of one type."""
    a, b, is_float = left.folded, right.folded, left.dtype.startswith("float")
    if not left.dtype:
        return Number(dtype)
    if a is not None and b is not None:
        if left.dtype == BIT and a != b and name in ("lt", "le", "gt", "ge"):
            raise Broken(rules.FOLDED_BIT, "", Number(dtype))
        return Number(dtype, _within(_operate(name, a, b, is_float), dtype))
    if left is right and not is_float and name in WITH_ITSELF:
        return Number(dtype, WITH_ITSELF[name])
    if not is_float and ((name in ("mul", "and") and 0 in (a, b)) or (name, b) == ("mod", 1)):
        return Number(dtype, 0)
    if left.dtype == BIT and name == "or" and 1 in (a, b):
        return Number(dtype, 1)
    for kept, other in [(left, b), *[(right, a)] * (name in COMMUTING)]:
        is_neutral = other is not None and other == NEUTRAL.get(name) and not (is_float and name == "add")
        if is_neutral or (left is right and name in ("and", "or")):
            return Number(dtype, same_as=kept)
    return Number(dtype)


def converted(number: Number, dtype: str) -> Number:
    """As another type, to which pyasc can convert it."""
    value = number.folded
    if value is None or number.dtype.startswith("uint") or dtype.startswith("uint"):
        return Number(dtype)
    if dtype == BIT and value and not value % 2:
        raise Broken(rules.FOLDED_TRUTH, value, Number(dtype))
    if number.dtype == BIT and value:
        raise Broken(rules.FOLDED_BIT, "", Number(dtype))
    return Number(dtype, _within(value, dtype))


def _operate(name: str, a: float, b: float, is_float: bool) -> float | None:
    if name in ("truediv", "floordiv", "mod"):
        if not b or is_float:
            return a / b if b else None
        quotient = abs(a) // abs(b) * (-1 if (a < 0) != (b < 0) else 1)
        return a - b * quotient if name == "mod" else quotient
    return None if name.endswith("shift") and not 0 <= b < 64 else getattr(operator, f"__{name}__")(a, b)


def _within(value: float | None, dtype: str) -> float | None:
    if value is None or dtype.startswith("float"):
        return value
    if not math.isfinite(value):
        return None
    return int(value) & 1 if dtype == BIT else wrapped(int(value), DataType(dtype))
