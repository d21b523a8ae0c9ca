"""Run-time numbers, which behave as on the device.

In a run-time expression a plain `int` is an int32 and a plain `float` a float32, so the usual case costs little. Any
other type, and any number with a taint, is a Scalar. A result has the type of its left run-time operand, as in pyasc.
"""

import math
import operator
from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np

from npusim.asc.python.drift import Drift, drifting, slope_of
from npusim.asc.python.effects import repeatable
from npusim.asc.python.operators import (
    COMPARISONS,
    DIVISIONS,
    EXACT,
    EXACT_IF_POSITIVE,
    FLOAT_DIVISIONS,
    PYTHON,
    divide,
)
from npusim.asc.python.taints import (
    ADDRESS,
    BRANCH,
    VALUE,
    Taint,
    Undefined,
    Wrapped,
    current_site,
    in_kernel,
    report,
    report_mistranslation,
)
from npusim.asc.python.terms import Term
from npusim.check.faults import Phrase
from npusim.lowering import numbers
from npusim.lowering.dtypes import DataType, float32, int32
from npusim.lowering.numbers import Word, rounded

SMALL = 0x3FFFFFFF  # an int32 for certain; CPython compares ints up to here fastest
_INTEGERS = int, np.integer, np.bool_
_NUMBERS = *_INTEGERS, float, np.floating


class Scalar:
    __slots__ = ("dtype", "taint", "value")

    def __init__(self, value: Any, dtype: DataType, taint: Taint | None = None) -> None:
        self.value, self.dtype, self.taint = value, dtype, taint

    def __index__(self) -> int:
        if self.taint:
            report(self.taint, ADDRESS)
        return operator.index(self.value)

    def __bool__(self) -> bool:
        if self.taint:
            report(self.taint, BRANCH)
        return bool(self.value)

    def __int__(self) -> int:
        return int(self._plain())

    def __float__(self) -> float:
        return float(self._plain())

    def _plain(self) -> Any:
        if isinstance(self.taint, Drift | Term):
            self.taint.pin()
        return self.value

    def __hash__(self) -> int:
        return hash(self._plain() if type(self.taint) is Term else self.taint or self.value)

    @property
    def _key(self) -> Any:
        """A tainted number stands for no other, so that each use of it is seen. Nor does a float stand for an int."""
        if type(self.taint) is Term:
            return self._plain()
        return self.taint or (self.value if type(self.value) is int else repr(self.value))

    def __repr__(self) -> str:
        return "undefined" if isinstance(self.taint, Undefined) else repr(self.value)

    def __format__(self, spec: str) -> str:
        return format(self.value, spec) if spec else repr(self)

    def __neg__(self) -> Any:
        return operate("mul", self, -1, False)

    def __pos__(self) -> "Scalar":
        return self

    def __abs__(self) -> Any:
        return -self if self._plain() < 0 else self

    def __invert__(self) -> Any:
        return operate("xor", self, self.dtype.high - (self.dtype.high + 1) * self.dtype.is_signed(), False)

    def word(self) -> Word:
        """As the scalar of an instruction, which can carry only the taint of an undefined element."""
        if isinstance(self.taint, Undefined) and self.taint.origin:
            return Word(self.value, self.taint.origin)
        if isinstance(self.taint, Undefined) or (isinstance(self.taint, Wrapped) and self.taint.signed):
            report(self.taint, VALUE)
        return Word(self._plain())

    def cast(self, dtype: DataType) -> Any:
        return number(self, dtype)

    def ceildiv(self, other: Any) -> Any:
        return operate("ceildiv", self, other, False)

    def logical_and(self, other: Any) -> Any:
        return logical(False, self, other)

    def logical_or(self, other: Any) -> Any:
        return logical(True, self, other)


def _make(value: Any, dtype: DataType, taint: Taint | None) -> Any:
    return value if taint is None and (dtype is int32 or dtype is float32) else Scalar(value, dtype, taint)


def _parts(value: Any) -> tuple[Any, DataType, Taint | None] | None:
    if type(value) is Scalar:
        return value.value, value.dtype, value.taint
    if isinstance(value, _INTEGERS):
        return int(value), int32, None
    return (float(value), float32, None) if isinstance(value, _NUMBERS) else None


def _convert(value: Any, dtype: DataType, taint: Taint | None) -> tuple[Any, Taint | None]:
    if dtype.is_float():
        return rounded(float(value), dtype), taint if isinstance(taint, Undefined) else None
    if not math.isfinite(value):
        return 0, taint or Undefined(current_site(), Phrase("converts", {"value": str(value), "dtype": dtype}))
    value = int(value)
    if dtype.low <= value <= dtype.high:
        return value, None if isinstance(taint, Wrapped) and taint.exact == value else taint
    wrapped = numbers.wrapped(value, dtype)
    if isinstance(taint, Wrapped) and taint.exact == wrapped:
        return wrapped, None
    if taint or not in_kernel():
        return wrapped, taint
    story = Phrase("does-not-fit", {"value": value, "dtype": dtype, "result": wrapped})
    return wrapped, Wrapped(value, current_site(), story, dtype.is_signed())


def _drift_of(value: Any) -> Drift | None:
    return value.taint if type(value) is Scalar and type(value.taint) is Drift else None


def _still(value: Any) -> Any:
    """The number that a run without drift would have here."""
    return _make(value.value, value.dtype, drift.term) if (drift := _drift_of(value)) else value


def term_of(value: Any) -> Term | None:
    """That of a number which may differ on other cores."""
    term = value.taint if type(value) is Scalar else None
    term = term.term if type(term) is Drift else term
    return term if type(term) is Term and term.low != term.high else None


def with_term(value: int, dtype: DataType, term: Term | None) -> Any:
    """A run-time number."""
    return _make(value, dtype, term if term and term.low != term.high else None)


def own_value(value: Any) -> Any:
    """The number that a core which does not lead would have here. The caller sees to its term."""
    if type(value) is not Scalar:
        return value
    if type(taint := value.taint) is Drift and taint.term:
        return Scalar(value.value, value.dtype, replace(taint, term=None))
    return _make(value.value, value.dtype, None) if type(taint) is Term else value


def pinned(value: Any) -> Any:
    """The same, for a use that is not followed."""
    if term := term_of(value):
        term.pin()
    return own_value(value)


def without_drift(value: Any) -> Any:
    """The number with neither drift nor term, for a use that is not followed."""
    if drift := _drift_of(value):
        drift.horizon.close()
    return pinned(_still(value))


def _moved(result: Any, slope: int, drift: Drift) -> Any:
    """A result with its drift."""
    value, dtype, taint = _parts(own_value(result)) or (0, float32, None)
    if taint or dtype.is_float():
        drift.horizon.close()
    elif slope:
        return _make(value, dtype, drifting(value, slope, dtype, drift.horizon, term_of(result)))
    return result


def _operate_on_drift(name: str, left: Any, right: Any, left_is_constant: bool, drift: Drift) -> Any:
    slopes = [own.slope if (own := _drift_of(operand)) else 0 for operand in (left, right)]
    # What is linear in the counter holds for any core in all periods if it does in the first and the last, which run.
    linear = [name in ("add", "sub") or (name == "mul" and slope) for slope in slopes]
    a, b = (_still(each if keep else pinned(each)) for each, keep in zip((left, right), linear, strict=True))
    result = operate(name, a, b, left_is_constant)
    first, second = _parts(a := own_value(a)), _parts(own_value(b))
    if first and second and not (first[2] or second[2]) and first[1].is_int() and second[1].is_int():
        dtype = second[1] if left_is_constant and type(a) is not Scalar else first[1]
        if all(dtype.low <= value <= dtype.high for value in (first[0], second[0])) and not _is_tainted(result):
            for value, slope in zip((first[0], second[0]), slopes, strict=True):
                drift.horizon.keep_within(value, slope, dtype.low, dtype.high)
            return _moved(result, slope_of(name, first[0], slopes[0], second[0], slopes[1], drift.horizon), drift)
    drift.horizon.close()
    return result


def _is_tainted(value: Any) -> bool:
    return type(value) is Scalar and value.taint is not None and type(value.taint) is not Term


@repeatable
def number(value: Any, dtype: DataType) -> Any:
    """`value` as a run-time number of this type."""
    plain = value.value if type(value) is Scalar and value.taint is None else value
    if type(plain) is int and dtype.low <= plain <= dtype.high and (dtype is int32 or dtype.is_int()):
        return plain if dtype is int32 else Scalar(plain, dtype)
    if drift := _drift_of(value):
        return _moved(number(_still(value), dtype), drift.slope, drift)
    if type(value) is Scalar and type(term := value.taint) is Term:
        if not (dtype.is_int() and dtype.low <= value.value <= dtype.high):
            return number(pinned(value), dtype)
        term.keep_within(dtype.low, dtype.high)
        return with_term(value.value, dtype, term)
    if (parts := _parts(value)) is None:
        raise TypeError(f"expected a number, not {type(value).__name__}")
    converted, taint = _convert(parts[0], dtype, parts[2])
    return _make(converted, dtype, taint)


def argument(name: str, value: Any, dtype: DataType, in_struct: bool = False) -> Any:
    """The number that a launch argument or a struct's field holds."""
    result = number(value, dtype)
    if type(result) is Scalar and isinstance(taint := result.taint, Wrapped) and type(own_value(value)) is not Scalar:
        result.taint = replace(taint, name=name, in_struct=in_struct)
    return result


def undefined(dtype: DataType, story: str, **fields: Any) -> Scalar:
    """What the current call gives where the device would give anything. `story` names a phrase."""
    return Scalar(0.0 if dtype.is_float() else 0, dtype, Undefined(current_site(), Phrase(story, fields)))


def element(word: Word, dtype: DataType, site: int) -> Any:
    """The number that the call at `site` has read from a tensor."""
    return _make(word.value, dtype, Undefined(site, Phrase("reads-undefined"), word.origin) if word.origin else None)


def boxed(value: Any) -> Any:
    """A run-time number with pyasc's methods."""
    return Scalar(*parts) if isinstance(value, _NUMBERS) and (parts := _parts(value)) else value


def operate(name: str, left: Any, right: Any, left_is_constant: bool) -> Any:
    """A binary operation of a kernel that is not two small int32. Wide offsets come first, since they are common."""
    a, b, dtype = left, right, int32
    x: Any = None
    y: Any = None
    if type(b) is Scalar and ((y := b.taint) is None or type(y) is Term):
        b, dtype = b.value, b.dtype if left_is_constant else int32
    if type(a) is Scalar and ((x := a.taint) is None or type(x) is Term):
        a, dtype = a.value, a.dtype
    if not (type(a) is int is type(b) and dtype.low <= a <= dtype.high and dtype.low <= b <= dtype.high):
        pass
    elif (x and x.low != x.high) or (y and y.low != y.high):
        x, y = x and x.low != x.high and x, y and y.low != y.high and y
        if term := (x or y).formula.combine(name, a, x, b, y, dtype):
            if term.low != term.high:
                return Scalar(term.value, dtype, term)
            return term.value if dtype is int32 or name in COMPARISONS else Scalar(term.value, dtype)
    else:
        if name in COMPARISONS:
            return PYTHON[name](a, b)
        quick = EXACT.get(name)
        if quick is None and a >= 0 < b:
            quick = operator.rshift if name == "rshift" and b < dtype.bitwidth else EXACT_IF_POSITIVE.get(name)
        if quick and dtype.low <= (exact := quick(a, b)) <= dtype.high:
            return exact if dtype is int32 else Scalar(exact, dtype)
    if drift := _drift_of(left) or _drift_of(right):
        return _operate_on_drift(name, left, right, left_is_constant, drift)
    if any(type(each) is Scalar and type(each.taint) is Term for each in (left, right)):
        if name == "add" and hasattr(type(left), "shift"):  # a pointer follows it
            return left + right
        return operate(name, pinned(left), pinned(right), left_is_constant)
    first, second = _parts(left), _parts(right)
    if first is None or second is None:
        return PYTHON[name](left, right)
    dtype = second[1] if left_is_constant and type(left) is not Scalar else first[1]
    a, a_taint = _convert(first[0], dtype, first[2])
    b, b_taint = _convert(second[0], dtype, second[2])
    if dtype.is_int() and any(isinstance(v, float) and v % 1 for v in (first[0], second[0])) and in_kernel():
        report_mistranslation("portability.dropped-fraction", dtype=dtype)
    taint = a_taint if isinstance(a_taint, Undefined) or not b_taint else b_taint
    if name in COMPARISONS:
        result = PYTHON[name](a, b)
        if isinstance(taint, Wrapped) and result == PYTHON[name](_exact(a, a_taint), _exact(b, b_taint)):
            taint = None
        return result if taint is None else Scalar(int(result), int32, taint)
    if dtype.is_float():
        function = FLOAT_DIVISIONS.get(name) or PYTHON[name]
        return _make(rounded(function(a, b), dtype), dtype, taint)
    if (name in DIVISIONS and b == 0) or (name.endswith("shift") and not 0 <= b < max(dtype.bitwidth, 32)):
        story = Phrase("divides-by-zero" if name in DIVISIONS else "shifts-too-far", {"dtype": dtype, "by": b})
        return Scalar(0, dtype, taint or Undefined(current_site(), story))
    function = DIVISIONS.get(name) or PYTHON[name]
    exact = int(function(a, b))
    if name == "ceildiv" and taint is None and in_kernel():
        total = numbers.wrapped(a + b - 1, dtype if dtype.bitwidth >= 32 else int32)
        if (result := divide(total, b)) != exact:
            report_mistranslation("portability.negative-ceildiv", a=a, b=b, result=result, exact=exact)
    if taint is None and dtype.low <= exact <= dtype.high:
        return exact if dtype is int32 else Scalar(exact, dtype)
    result = numbers.wrapped(exact, dtype)
    if taint is None and in_kernel():
        story = Phrase(
            "overflows", {"a": a, "operation": name, "b": b, "exact": exact, "dtype": dtype, "result": result}
        )
        taint = Wrapped(exact, current_site(), story, dtype.is_signed())
    elif isinstance(taint, Wrapped):
        # Without bounds on its right operand, an exact shift or division might never end.
        exact = int(function(_exact(a, a_taint), _exact(b, b_taint) if name in ("add", "sub", "mul") else b))
        taint = None if exact == result else replace(taint, exact=_wrap_far(exact))
    return _make(result, dtype, taint)


@repeatable
def ceildiv(x: Any, y: Any) -> Any:
    """The quotient of `x + y - 1` by `y`, so at run time it rounds up only for positive numbers."""
    return (x + y - 1) // y


def ceildiv_at_run_time(x: Any, y: Any, x_is_constant: bool) -> Any:
    """What a kernel's call of `ceildiv` becomes."""
    if type(x) is int is type(y) and 0 <= x <= SMALL >= y > 0:
        return (x + y - 1) // y
    return operate("floordiv", operate("sub", operate("add", x, y, x_is_constant), 1, False), y, False)


def update(name: str, left: Any, right: Any, left_is_constant: bool) -> Any:
    """An augmented assignment, which changes a list in place."""
    if _parts(left) is None:
        return getattr(operator, f"__i{name}__")(left, pinned(right))
    return operate(name, left, right, left_is_constant)


def _wrap_far(exact: int) -> int:
    """Keep a hash's exact value from growing without end, while keeping it out of range."""
    return exact if abs(exact) < 1 << 256 else exact % (1 << 128) + (1 << 255)


def _exact(value: int, taint: Taint | None) -> int:
    return taint.exact if isinstance(taint, Wrapped) else value


def chosen(name: str, test: str, left: Any, right: Any) -> Any:
    """The smaller or the larger of two numbers, where a conditional expression would pick it after this test.

    Runs that pick different sides can then share a script.
    """
    x, y = term_of(left), term_of(right)
    if (term := x or y) and not (_drift_of(left) or _drift_of(right)):
        a, b = own_value(left), own_value(right)
        if type(a) is int is type(b) and (term := term.formula.combine(name, a, x, b, y, int32)):
            return with_term(term.value, int32, term)
    return left if operate(test, left, right, False) else right


def loop_step(step: Any) -> Any:
    """The step of a range, where it is known only at run time."""
    if step < 0 and in_kernel():
        report_mistranslation("portability.negative-step")
    return step


def logical(deciding: bool, left: Any, right: Any) -> Any:
    """`or` (deciding is True) and `and`. Both sides have been evaluated: the device does not short-circuit."""
    if type(left) is bool is type(right):
        return left | right if deciding else left & right
    left, right = without_drift(left), without_drift(right)
    first, second = _parts(left), _parts(right)
    if first is None or second is None:
        return left if bool(left) == deciding else right
    if any(taint is None and bool(value) == deciding for value, _, taint in (first, second)):
        return deciding
    result, taint = (any if deciding else all)((first[0], second[0])), first[2] or second[2]
    return result if taint is None else Scalar(int(result), int32, taint)


def _add_operators() -> None:
    def method(name: str, reflected: bool) -> Callable[[Scalar, Any], Any]:
        def apply(self: Scalar, other: Any) -> Any:
            if _parts(other) is None:
                return NotImplemented
            return operate(name, other, self, True) if reflected else operate(name, self, other, False)

        return apply

    for name in PYTHON:
        setattr(Scalar, f"__{name}__", method(name, False))
        if name not in COMPARISONS:
            setattr(Scalar, f"__r{name}__", method(name, True))


_add_operators()
