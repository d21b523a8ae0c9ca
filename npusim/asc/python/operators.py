"""The binary operations by name, on plain numbers: as Python has them, and where the device differs."""

import math
import operator
from collections.abc import Callable
from typing import Any


def divide(a: int, b: int) -> int:
    """As in C, towards zero."""
    return -(-a // b) if (a < 0) != (b < 0) else a // b


def _divide_floats(a: float, b: float) -> float:
    return a / b if b else math.nan if a == 0 or a != a else math.copysign(math.inf, a) * math.copysign(1, b)


FLOAT_DIVISIONS = {
    "truediv": _divide_floats,
    "floordiv": _divide_floats,
    "mod": lambda a, b: math.fmod(a, b) if b and math.isfinite(a) else math.nan,
}
DIVISIONS = {
    "truediv": divide,
    "floordiv": divide,
    "mod": lambda a, b: a - b * divide(a, b),
    "ceildiv": lambda a, b: -(-a // b),
}
COMPARISONS = ("lt", "le", "gt", "ge", "eq", "ne")
_ARITHMETIC = ("add", "sub", "mul", "pow", "truediv", "floordiv", "mod", "lshift", "rshift", "and", "or", "xor")
PYTHON: dict[str, Callable[[Any, Any], Any]] = {
    name: getattr(operator, f"__{name}__") for name in (*_ARITHMETIC, *COMPARISONS)
}
# Where Python's result is the device's, provided that it fits: for any operands, and for those that are not negative.
EXACT = {name: PYTHON[name] for name in ("add", "sub", "mul", "and", "or", "xor")}
EXACT_IF_POSITIVE = {name: PYTHON[name] for name in ("floordiv", "mod")}
