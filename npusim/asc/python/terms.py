"""Integers that differ from one run of some code to another, each with the arithmetic that gives it.

One run, the *lead*, has its inputs marked as terms: the core's index, and perhaps a loop's variables. Each operation on
such a number gives another term, and narrows the ranges within which the terms must lie for the run to go as it does.
Any other run whose terms lie in those ranges would take the same path.
"""

import operator
from collections.abc import Callable, Hashable, Sequence

from npusim.asc.python.operators import COMPARISONS, EXACT, PYTHON
from npusim.lowering.dtypes import DataType

MOST_TERMS = 1 << 15
FAR = 1 << 58  # no offset lies further from 0, so that an address made with it fits its record
WIDEST = 1 << 64  # outside every type
QUOTIENTS = {"floordiv": operator.floordiv, "truediv": operator.floordiv, "mod": operator.mod}
Function = Callable[[int, int], int]


class Term:
    """`function(left.value, right.value)`, or a constant. One whose range holds a single value is *pinned*.

    `sample` is its value in one later run. A term that is the same there is likely to be so in all, and is pinned at
    once: plain numbers are far quicker, and a wrong guess only leaves more Python to run.
    """

    __slots__ = ("formula", "function", "high", "left", "low", "right", "sample", "value")
    formula: "Formula"
    function: Function
    left: "Term"
    right: "Term"

    def __init__(self, value: int) -> None:
        self.value = self.sample = self.low = self.high = value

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
        self.uses = 0
        """Counts the times that the lead has asked for a term."""
        self._known: dict[Hashable, Term] = {}
        self._telling: set[Term] = set()
        self.inputs = [Term(value) for value, _ in inputs]
        for term, (_, sample) in zip(self.inputs, inputs, strict=True):
            term.formula, term.sample, term.low, term.high = self, sample, -WIDEST, WIDEST

    def derive(self, function: Function, left: Term, right: Term, low: int = -FAR, high: int = FAR) -> Term:
        """A new term, whose value on the lead must lie in this range."""
        sample = function(left.sample, right.sample) if self.is_open else 0  # first, since a read keeps its last
        term = Term(value := function(left.value, right.value))
        term.formula = self
        self.uses += 1
        if self.is_open and low <= value <= high and len(self.terms) < MOST_TERMS:
            term.function, term.left, term.right = function, left, right
            if sample != value:
                term.low, term.high, term.sample = low, high, low if sample < low else high if sample > high else sample
            self.terms.append(term)
        else:
            self.close()
        return term

    def combine(self, name: str, left: Term | int, right: Term | int, dtype: DataType) -> Term | None:
        """An operation in an integer type that holds both operands. None if we cannot follow it."""
        if term := self._known.get(key := (name, left, right, dtype)):
            self.uses += 1
            return term
        a, b = (left if type(left) is Term else Term(left)), (right if type(right) is Term else Term(right))  # type: ignore[arg-type]
        low, high, function = dtype.low, dtype.high, PYTHON.get(name)
        a_low = b_low = low
        if name in QUOTIENTS and a.value >= 0 < b.value:
            function, a_low, b_low = QUOTIENTS[name], 0, 1
        elif name in ("lshift", "rshift") and 0 <= b.value < dtype.bitwidth:
            b.keep_within(0, dtype.bitwidth - 1)
        elif name not in EXACT and name not in COMPARISONS:
            return None
        if not (function and low <= (value := function(a.value, b.value)) <= high):
            return None
        if a.low < a_low or a.high > high:
            a.keep_within(a_low, high)
        if b.low < b_low or b.high > high:
            b.keep_within(b_low, high)
        if name in COMPARISONS:
            low = high = value
        term = self._known[key] = self.derive(function, a, b, low, high)
        return term

    def offset(self, base: Term | None, count: Term, size: int) -> Term:
        """`base + count * size`."""
        if not (term := self._known.get(key := (base, count, size))):
            scale: Function = lambda base, count: base + count * size  # noqa: E731
            term = self._known[key] = self.derive(scale, base or Term(0), count)
        self.uses += 1
        return term

    def close(self) -> None:
        """No other run will use it."""
        for term in (*self.inputs, *self.terms) if self.is_open else ():
            term.pin()
        self.forget()

    def forget(self) -> None:
        """The same once the launch has ended. Its cycles would otherwise wait for a collection."""
        self.is_open, self.terms, self.inputs = False, [], [*map(Term, (term.value for term in self.inputs))]
        self._known, self._telling = {}, set()

    def settle(self) -> None:
        """The lead has finished. What follows from pinned terms alone need not be worked out again."""
        self._known.clear()
        terms, self.terms = self.terms, []
        for term in terms:
            if term.left.low == term.left.high and term.right.low == term.right.high:
                term.pin()
            else:
                self.terms.append(term)

    def holds_for(self, inputs: list[int]) -> bool:
        """Whether a run from these inputs would take the lead's path. If so, the terms now have its values."""
        for term, value in zip(self.inputs, inputs):  # noqa: B905 - a keyword would slow it down
            if not term.low <= value <= term.high:
                return False
            term.value = value
        for term in self.terms:
            if not term.low <= (value := term.function(term.left.value, term.right.value)) <= term.high:
                if term not in self._telling:
                    self._put_first(term)
                return False
            term.value = value
        return True

    def _put_first(self, term: Term) -> None:
        """It has told one run from the lead's, and so is likely to tell others."""
        needed = {term}
        for each in reversed(self.terms):
            if each in needed:
                needed |= {each.left, each.right}
        self._telling |= needed
        self.terms.sort(key=lambda each: each not in self._telling)
