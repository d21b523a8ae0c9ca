"""Integers that differ from one run of some code to another, each with the arithmetic that gives it.

One run, the *lead*, has its inputs marked as terms: the core's index, and perhaps a loop's variables. Each operation on
such a number gives another term, and narrows the ranges within which the terms must lie for the run to go as it does.
Any other run whose terms lie in those ranges would take the same path.
"""

from collections.abc import Hashable, Sequence

from npusim.asc.python.operators import COMPARISONS, EXACT, PYTHON
from npusim.lowering.dtypes import DataType

MOST_TERMS = 1 << 15
FAR = 1 << 61  # no term lies further from 0, so that the sum of two fits 64 bits
QUOTIENTS = {"floordiv": "floordiv", "truediv": "floordiv", "mod": "mod"}


class Term:
    """A constant, an input, or an operation on `left` and `right`. One whose range is a single value is *pinned*.

    `sample` is its value in one later run. A term that is the same there is likely to be so in all, and is pinned at
    once: plain numbers are far quicker, and a wrong guess only leaves more Python to run.
    """

    __slots__ = ("formula", "high", "left", "low", "operation", "right", "sample", "value")
    formula: "Formula"
    operation: str
    left: "Term | int"
    right: "Term | int"
    value: int
    sample: int
    low: int
    high: int

    def pin(self) -> None:
        """It has been used in a way that we do not follow."""
        self.sample = self.low = self.high = self.value

    def keep_within(self, low: int, high: int) -> None:
        """The lead's own value lies there."""
        if low > self.low:
            self.low, self.sample = low, max(low, self.sample)
        if high < self.high:
            self.high, self.sample = high, min(high, self.sample)


class Formula:
    """The terms of one lead, in the order in which it came by them. It starts from each input's value and sample."""

    def __init__(self, inputs: Sequence[tuple[int, int]]) -> None:
        self.terms: list[Term] = []
        self.is_open = True
        self.uses = self.offsets = 0
        """Count the times that the lead has asked for a term, and for one that is a part of an address."""
        self._known: dict[Hashable, Term] = {}
        self.inputs = [self.add("input", number, 0, *each) for number, each in enumerate(inputs)]

    def add(
        self, operation: str, left: Term | int, right: Term | int, value: int, sample: int,
        low: int = -FAR, high: int = FAR,
    ) -> Term:  # fmt: skip
        """A new term. If its value is outside the range, the formula is of no use."""
        term = Term()
        term.formula, term.operation, term.left, term.right, term.value = self, operation, left, right, value
        self.uses += 1
        if not (low <= value <= high and len(self.terms) < MOST_TERMS):
            self.close()
        if self.is_open:
            self.terms.append(term)
        if self.is_open and sample != value:
            term.low, term.high, term.sample = low, high, low if sample < low else high if sample > high else sample
        else:
            term.sample = term.low = term.high = value
        return term

    def derive(self, name: str, left: Term | int, right: Term | int, low: int = -FAR, high: int = FAR) -> Term:
        """The result of one of Python's operations."""
        if term := self._known.get(key := (name, left, right, low, high)):
            self.uses += 1
            return term
        a, other_a = (left, left) if isinstance(left, int) else (left.value, left.sample)
        b, other_b = (right, right) if isinstance(right, int) else (right.value, right.sample)
        value, sample = (function := PYTHON[name])(a, b), function(other_a, other_b)
        if name in COMPARISONS:
            sample = value
        if not (-FAR <= a <= FAR and -FAR <= b <= FAR):
            self.close()
        term = self._known[key] = self.add(name, left, right, value, sample, low, high)
        return term

    def combine(self, name: str, a: int, x: Term | None, b: int, y: Term | None, dtype: DataType) -> Term | None:
        """An operation in an integer type that holds `a` and `b`, which have these terms. None if we cannot follow."""
        low, high = dtype.low if dtype.low > -FAR else -FAR, dtype.high if dtype.high < FAR else FAR
        a_low, b_low, b_high = low, low, high
        if name in QUOTIENTS and a >= 0 < b:
            name, a_low, b_low = QUOTIENTS[name], 0, 1
        elif name in ("lshift", "rshift") and 0 <= b < dtype.bitwidth:
            b_low, b_high = 0, dtype.bitwidth - 1
        elif name not in EXACT and name not in COMPARISONS:
            return None
        if not (low <= a <= high and low <= b <= high and low <= PYTHON[name](a, b) <= high):
            return None
        if x and (x.low < a_low or x.high > high):
            x.keep_within(a_low, high)
        if y and (y.low < b_low or y.high > b_high):
            y.keep_within(b_low, b_high)
        return self.derive(name, x or a, y or b, low, high)

    def close(self) -> None:
        """No other run will use it."""
        for term in self.terms:
            term.pin()
        self.forget()

    def forget(self) -> None:
        """Once the lead is over. Its cycles would otherwise wait for a collection."""
        self.is_open, self.terms, self.inputs, self._known = False, [], [], {}
