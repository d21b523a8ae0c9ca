"""Formulas over the lanes of tensors: written with Python's operators, and run as vector instructions."""

import functools
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

from npusim.isa.machine import REPEAT, Pipe
from npusim.lowering.buffers import reinterpret
from npusim.lowering.casts import cast
from npusim.lowering.core import Core
from npusim.lowering.dtypes import DataType, uint8
from npusim.lowering.elementwise import instruction
from npusim.lowering.enums import CMPMODE, RoundMode, SelMode
from npusim.lowering.fills import fill
from npusim.lowering.library import temporaries
from npusim.lowering.selection import compare, select
from npusim.lowering.tensors import Tensor, size_of


class Lanes:
    """What `instruction(core, dst, *operands, count)` would give; with no instruction, an input."""

    def __init__(self, instruction: Callable[..., None] | None = None, *operands: Any) -> None:
        self.instruction, self.operands = instruction, operands

    def __add__(self, other: "Operand") -> "Lanes":
        return Lanes(instruction("add") if isinstance(other, Lanes) else instruction("adds"), self, other)

    def __mul__(self, other: "Operand") -> "Lanes":
        return Lanes(instruction("mul") if isinstance(other, Lanes) else instruction("muls"), self, other)

    __radd__, __rmul__ = __add__, __mul__

    def __neg__(self) -> "Lanes":
        return self * -1

    def __sub__(self, other: "Operand") -> "Lanes":
        return Lanes(instruction("sub"), self, other) if isinstance(other, Lanes) else self + -other

    def __rsub__(self, other: float) -> "Lanes":
        return -self + other

    def __truediv__(self, other: "Lanes") -> "Lanes":
        return Lanes(instruction("div"), self, other)

    def __rtruediv__(self, other: float) -> "Lanes":
        return constant(other) / self

    def __abs__(self) -> "Lanes":
        return Lanes(instruction("abs"), self)

    def __lt__(self, other: float) -> "Lanes":
        return Lanes(_compare, self, other, CMPMODE.LT)

    def __gt__(self, other: float) -> "Lanes":
        return Lanes(_compare, self, other, CMPMODE.GT)

    def equals(self, other: float) -> "Lanes":
        return Lanes(_compare, self, other, CMPMODE.EQ)


Operand = Lanes | float
Formula = Callable[..., Lanes]


def constant(value: float) -> Lanes:
    return Lanes(duplicate, value)


def where(test: Lanes, then: Operand, otherwise: Operand) -> Lanes:
    mode = SelMode.VSEL_TENSOR_TENSOR_MODE if isinstance(otherwise, Lanes) else SelMode.VSEL_TENSOR_SCALAR_MODE
    return Lanes(_select, test, then if isinstance(then, Lanes) else constant(then), otherwise, mode)


def polynomial(x: Lanes, coefficients: Sequence[float]) -> Lanes:
    """The constant term comes first."""
    *lower, next_highest, highest = coefficients
    return functools.reduce(lambda total, term: total * x + term, reversed(lower), x * highest + next_highest)


def _compare(core: Core, dst: Tensor, src: Tensor, scalar: float, mode: CMPMODE, count: int) -> None:
    compare(core, reinterpret(core, dst, uint8), src, scalar, mode, _whole_repeats(count, src.dtype))


def _select(core: Core, dst: Tensor, bits: Tensor, *rest: Any) -> None:
    select(core, dst, reinterpret(core, bits, uint8), *rest)


def duplicate(core: Core, dst: Tensor, value: float, count: int) -> None:
    """Fill so many elements."""
    fill(core, "duplicate", dst, value, count)


def _whole_repeats(count: int, dtype: DataType) -> int:
    return count + -count % (REPEAT // dtype.sizeof())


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
    return Program(sources, steps, slots, any(step.instruction is _compare for step in steps))


@dataclass(frozen=True)
class Call:
    """One call of a library function."""

    core: Core
    name: str
    dst: Tensor
    sources: Sequence[Tensor]
    count: int
    temp: Tensor | None

    def run(self, dtype: DataType, formula: Formula, *constants: Any) -> None:
        """Work out `formula(*sources, *constants)` in `dtype`, a piece at a time."""
        program = _program(formula, len(self.sources), constants)
        slots, lanes = max(program.slots.values()) + 1, REPEAT // dtype.sizeof()
        operands = [(tensor, self.count) for tensor in (self.dst, *self.sources)]
        wanted = slots * _whole_repeats(self.count, dtype)
        work = temporaries.memory(self.core, self.name, self.temp, operands, dtype, slots * lanes, wanted)
        piece = max(min(size_of(work), wanted) // slots // lanes, 1) * lanes
        places = [work[slot * piece :] for slot in range(slots)]
        for start in range(0, self.count, piece):
            self._piece(program, places, start, min(piece, self.count - start))
        temporaries.leave(self.core, self.temp, slots * piece * dtype.sizeof())

    def _piece(self, program: Program, places: list[Tensor], start: int, count: int) -> None:
        dst, dtype = self.dst[start:], places[0].dtype
        tensors = {value: places[slot] for value, slot in program.slots.items()}
        # A comparison covers whole repeats, so the lanes up to there need values.
        padded = _whole_repeats(count, dtype) if program.compares else count
        for value, source in zip(program.inputs, self.sources, strict=True):
            if padded > count:
                issue(self.core, duplicate, tensors[value], 1, padded)
            if padded > count or source.dtype is not dtype:
                convert(self.core, tensors[value], source[start:], count)
            else:
                tensors[value] = source[start:]
        result = program.steps[-1]
        if dst.dtype is dtype:
            tensors[result] = dst
        for step in program.steps:
            operands = (tensors[each] if isinstance(each, Lanes) else each for each in step.operands)
            issue(self.core, step.instruction, tensors[step], *operands, count if step is result else padded)
        if dst.dtype is not dtype:
            convert(self.core, dst, tensors[result], count)


def issue(core: Core, lower: Any, *operands: Any) -> None:
    """The library does not rely on auto_sync."""
    lower(core, *operands)
    core.flags.barrier(Pipe.V)


def convert(core: Core, dst: Tensor, src: Tensor, *extent: Any) -> None:
    if dst.dtype is src.dtype:
        issue(core, instruction("muls"), dst, src, 1, *extent)
    else:
        issue(core, cast, dst, src, RoundMode.CAST_NONE, *extent)
