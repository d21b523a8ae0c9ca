"""Formulas over the lanes of tensors: written with Python's operators, and run as vector instructions."""

import functools
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from npusim.isa.machine import REPEAT
from npusim.lowering.casts import cast
from npusim.lowering.dtypes import DataType, uint8
from npusim.lowering.enums import CMPMODE
from npusim.lowering.library.unit import Unit, aligned, pieces
from npusim.lowering.selection import compare
from npusim.lowering.tensors import Tensor


class Lanes:
    """What an operation of the Unit, or "compare", "select" or "round", would give; with none, an input."""

    def __init__(self, instruction: str = "", *operands: Any) -> None:
        self.instruction, self.operands = instruction, operands

    def __add__(self, other: "Operand") -> "Lanes":
        return Lanes("add" if isinstance(other, Lanes) else "adds", self, other)

    def __mul__(self, other: "Operand") -> "Lanes":
        return Lanes("mul" if isinstance(other, Lanes) else "muls", self, other)

    __radd__, __rmul__ = __add__, __mul__

    def __neg__(self) -> "Lanes":
        return self * -1

    def __sub__(self, other: "Operand") -> "Lanes":
        return Lanes("sub", self, other) if isinstance(other, Lanes) else self + -other

    def __rsub__(self, other: float) -> "Lanes":
        return -self + other

    def __truediv__(self, other: "Lanes") -> "Lanes":
        return Lanes("div", self, other)

    def __rtruediv__(self, other: float) -> "Lanes":
        return constant(other) / self

    def __abs__(self) -> "Lanes":
        return Lanes("abs", self)

    def __lt__(self, other: float) -> "Lanes":
        return Lanes("compare", self, other, CMPMODE.LT)

    def __gt__(self, other: float) -> "Lanes":
        return Lanes("compare", self, other, CMPMODE.GT)

    def equals(self, other: float) -> "Lanes":
        return Lanes("compare", self, other, CMPMODE.EQ)


Operand = Lanes | float
Formula = Callable[..., Lanes]


def constant(value: Any) -> Lanes:
    """The same number in every lane."""
    return Lanes("fill", value)


def where(test: Lanes, then: Operand, otherwise: Operand) -> Lanes:
    """By a comparison."""
    return Lanes("select", test, then if isinstance(then, Lanes) else constant(then), otherwise)


def polynomial(x: Lanes, coefficients: Sequence[float]) -> Lanes:
    """The constant term comes first."""
    *lower, next_highest, highest = coefficients
    return functools.reduce(lambda total, term: total * x + term, reversed(lower), x * highest + next_highest)


class Program(NamedTuple):
    inputs: list[Lanes]
    steps: list[Lanes]
    slots: dict[Lanes, int]
    """Where in the working memory each value lies."""
    compares: bool


@functools.lru_cache(maxsize=256)
def _program(formula: Formula, inputs: int, constants: tuple[Any, ...]) -> Program:
    sources = [Lanes() for _ in range(inputs)]
    last_reader: dict[Lanes, Lanes | None] = dict.fromkeys(sources)
    steps, todo = [], [formula(*sources, *constants)]
    while todo:  # operands first, and each once
        value = todo[-1]
        operands = [operand for operand in value.operands if isinstance(operand, Lanes)]
        if waiting := [operand for operand in operands if operand not in last_reader]:
            todo.append(waiting[0])
        else:
            steps.append(todo.pop())
            last_reader |= {value: None} | dict.fromkeys(operands, value)
    slots: dict[Lanes, int] = {}
    live: list[Lanes] = []
    for value in sources + steps:
        slots[value] = min(set(range(len(live) + 1)) - {slots[other] for other in live})
        live = [other for other in live if last_reader[other] is not value] + [value]
    return Program(sources, steps, slots, any(step.instruction == "compare" for step in steps))


def evaluate(
    unit: Unit,
    dtype: DataType,
    step: int,
    count: int,
    dst: Tensor,
    sources: Sequence[Tensor],
    formula: Formula,
    *constants: Any,
) -> None:
    """Work out `formula(*sources, *constants)` in `dtype`, about `step` elements at a time."""
    program = _program(formula, len(sources), constants)
    slots, lanes = max(program.slots.values()) + 1, REPEAT // dtype.sizeof()
    repeats = max(step // lanes, 1) if step < count else -(-count // lanes)
    step = min(repeats, unit.free // slots // REPEAT) * lanes
    places = [unit.take(step, dtype) for _ in range(slots)]
    for start, length in pieces(count, step):
        _piece(unit, program, places, dst[start:], [source[start:] for source in sources], length)


def _piece(unit: Unit, program: Program, places: list[Tensor], dst: Tensor, sources: list[Tensor], count: int) -> None:
    dtype, tensors = places[0].dtype, {value: places[slot] for value, slot in program.slots.items()}
    # A comparison covers whole repeats, so the lanes up to there need values.
    padded = aligned(count, REPEAT // dtype.sizeof()) if program.compares else count
    for value, source in zip(program.inputs, sources, strict=True):
        if padded > count:
            unit.do("fill", padded, tensors[value], 1)
        if padded > count or source.dtype is not dtype:
            unit.do("move", count, tensors[value], source)
        else:
            tensors[value] = source
    result = program.steps[-1]
    if dst.dtype is dtype:
        tensors[result] = dst
    for step in program.steps:
        operands = (tensors[each] if isinstance(each, Lanes) else each for each in step.operands)
        _issue(unit, step.instruction, count if step is result else padded, tensors[step], *operands)
    if dst.dtype is not dtype:
        unit.do("move", count, dst, tensors[result])


def _issue(unit: Unit, name: str, count: int, dst: Tensor, first: Any, *others: Any) -> None:
    if name == "select":
        unit.select(count, dst, unit.view(first, uint8), *others)
    elif name == "compare":
        compare(unit.core, unit.view(dst, uint8), first, others[0], others[1], count)
        unit.barrier()
    elif name == "round":
        cast(unit.core, dst, first, others[0], count)
        unit.barrier()
    else:
        unit.do(name, count, dst, first, *others)
