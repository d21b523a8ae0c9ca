"""Integers that differ from one run of some code to another, each with the arithmetic that gives it.

One run, the *lead*, has its inputs marked as terms: the core's index, and perhaps a loop's variables. Each operation on
such a number gives another term, and narrows the ranges within which the terms must lie for the run to go as it does.
Any other run whose terms lie in those ranges would take the same path.
"""

from collections.abc import Hashable, Sequence
from enum import IntEnum
from typing import Any

from npusim.asc.python.operators import PYTHON
from npusim.lowering.dtypes import DataType, int64

MOST_TERMS = 1 << 15
FAR = 1 << 61  # no term lies further from 0, so that the sum of two fits 64 bits
Operation = IntEnum(
    "Operation", "given input read add sub mul floordiv mod lshift rshift and or xor min max lt le gt ge eq ne"
)
GIVEN, INPUT, READ, ADD, SUB, MUL, FLOORDIV, MOD, LSHIFT, RSHIFT, AND, OR, XOR, MIN, MAX, LT, LE, GT, GE, EQ, NE = map(
    int, Operation
)
_FUNCTIONS: dict[str, Any] = PYTHON | {"min": min, "max": max}
_RULES = {each.name: (int(each), _FUNCTIONS[each.name]) for each in Operation if each > READ}
_RULES["truediv"] = _RULES["floordiv"]
CONSTANT = -1  # in place of a term's number


class Term:
    """An input, or an operation on earlier terms and constants. One whose range is a single value is *pinned*.

    `sample` is its value in one later run. A term that is the same there is likely to be so in all, and is pinned at
    once: plain numbers are far quicker, and a wrong guess only leaves more Python to run.
    """

    __slots__ = ("formula", "high", "low", "number", "sample", "step", "value")
    formula: "Formula"
    number: int
    step: tuple[int, int, int, int, int]
    """Its Operation, then for each operand a term's number and the value that it has on the lead."""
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
        self.inputs = [self.add((INPUT, CONSTANT, place, CONSTANT, 0), *each) for place, each in enumerate(inputs)]

    def add(self, step: Any, value: int, sample: int, low: int = -FAR, high: int = FAR) -> Term:
        """A new term. If its value is outside the range, the formula is of no use."""
        term = Term()
        term.formula, term.step, term.value, term.number = self, step, value, len(self.terms)
        self.uses += 1
        if self.is_open and low <= value <= high and term.number < MOST_TERMS:
            self.terms.append(term)
            if sample != value:
                term.low, term.high, term.sample = low, high, low if sample < low else high if sample > high else sample
                return term
        else:
            self.close()
        term.sample = term.low = term.high = value
        return term

    def combine(self, name: str, a: int, x: Term | None, b: int, y: Term | None, dtype: DataType) -> Term | None:
        """An operation in an integer type that holds `a` and `b`, which have these terms. None if we cannot follow."""
        if term := self._known.get(key := (name, x or a, y or b, dtype)):
            self.uses += 1
            return term
        if name not in _RULES:
            return None
        operation, function = _RULES[name]
        a_low = b_low = low = dtype.low if dtype.low > -FAR else -FAR
        b_high = high = dtype.high if dtype.high < FAR else FAR
        if FLOORDIV <= operation <= MOD:
            a_low, b_low = 0, 1
        elif LSHIFT <= operation <= RSHIFT:
            b_low, b_high = 0, dtype.bitwidth - 1
        if not (a_low <= a <= high and b_low <= b <= b_high and low <= (value := function(a, b)) <= high):
            return None
        if x and (x.low < a_low or x.high > high):
            x.keep_within(a_low, high)
        if y and (y.low < b_low or y.high > b_high):
            y.keep_within(b_low, b_high)
        sample = value if operation >= LT else function(x.sample if x else a, y.sample if y else b)
        step = operation, x.number if x else CONSTANT, a, y.number if y else CONSTANT, b
        term = self._known[key] = self.add(step, value, sample, low, high)
        return term

    def derive(self, name: str, left: Term | int, right: Term | int) -> Term:
        """An operation of our own, on offsets or counts."""
        a, x = (left, None) if isinstance(left, int) else (left.value, left if left.low != left.high else None)
        b, y = (right, None) if isinstance(right, int) else (right.value, right if right.low != right.high else None)
        if (term := self.combine(name, a, x, b, y, int64)) is None:
            self.close()
            return self.add(None, _FUNCTIONS[name](a, b), 0)
        return term

    def close(self) -> None:
        """No other run will use it."""
        for term in self.terms:
            term.pin()
        self.forget()

    def forget(self) -> None:
        """Once the lead is over. Its cycles would otherwise wait for a collection."""
        self.is_open, self.terms, self.inputs, self._known = False, [], [], {}
