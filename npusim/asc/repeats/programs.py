"""A formula as a table of steps, and the compiled code that works it out and fills in a script's records."""

from array import array
from collections.abc import Sequence
from itertools import chain
from typing import Any

import numpy as np

from npusim.asc.python.terms import (
    ADD,
    AND,
    EQ,
    FLOORDIV,
    GE,
    GT,
    INPUT,
    LE,
    LSHIFT,
    LT,
    MAX,
    MIN,
    MOD,
    MUL,
    OR,
    READ,
    RSHIFT,
    SUB,
    XOR,
)
from npusim.isa import records
from npusim.isa.cache_lines import fill_in_line
from npusim.isa.tables import int64_struct
from npusim.jit.compiling import entry, inline
from npusim.jit.native import move, pointer, struct_at

# As a Term has it. An input's place is in `a`. A read is at the host address `a` plus the value of `left`, and has `b`
# bytes: a negative number if it is signed. Python fills in what is given.
STEP = int64_struct("operation", "left", "a", "right", "b", "low", "high", "value")
# The operand's address at `place` in the records is the value of a step plus `distance`. Its view's number, just before
# that, is the value of `view_step`, unless that is -1.
PATCH = int64_struct("place", "step", "distance", "view_step")
# The record at `place` is a scalar read from this buffer, whose cache line follows from its address.
LINE = int64_struct("place", "start", "end", "memory")
PROGRAM = int64_struct("steps", "step_count", "patches", "patch_count", "lines", "line_count", "records", "length")
STEP_SIZE, PATCH_SIZE, LINE_SIZE, SIZE = STEP.itemsize, PATCH.itemsize, LINE.itemsize, records.SIZE
SCALAR = records.SCALAR.dtype
TOO_FAR = (1 << 63) - 1  # outside every step's range
_fill_in_line = inline(fill_in_line)


class Program:
    """Made from the rows of its tables, and the records of a lead."""

    def __init__(self, steps: Sequence[Any], patches: Sequence[Any], lines: Sequence[Any], issued: bytearray) -> None:
        rows = zip((steps, patches, lines), (STEP, PATCH, LINE), strict=True)
        tables = [np.frombuffer(array("q", [*chain.from_iterable(table)]), dtype) for table, dtype in rows]
        self._tables = [*tables, np.frombuffer(issued, np.uint8)]
        self._head = np.array([part for table in self._tables for part in (table.ctypes.data, len(table))], np.int64)
        self.address, self.values = self._head.ctypes.data, self._tables[0]["value"]


@inline
def _value(program: Any, step: int) -> int:
    return struct_at(program.steps + step * STEP_SIZE, STEP).value


@inline
def _element(address: int, size: int) -> Any:
    bits = np.int64(0)
    for i in range(abs(size)):
        bits |= np.int64(pointer(address, np.uint8)[i]) << 8 * i
    spare = 64 + 8 * size if size < 0 else 0
    return bits << spare >> spare


@inline
def _operate(operation: int, a: int, b: int) -> int:
    if operation <= SUB:
        return a + b if operation == ADD else a - b
    if operation == MUL:
        return a * b if abs(float(a) * b) < 2.0**62 else TOO_FAR
    if operation == LSHIFT:
        return a << b if abs(float(a)) * (1 << b >> 1 & TOO_FAR) < 2.0**61 and b < 63 else TOO_FAR
    if operation <= RSHIFT:
        return a // b if operation == FLOORDIV else a % b if operation == MOD else a >> b
    if operation <= XOR:
        return a & b if operation == AND else a | b if operation == OR else a ^ b
    if operation <= MAX:
        return min(a, b) if operation == MIN else max(a, b)
    if operation <= GE:
        return a < b if operation == LT else a <= b if operation == LE else a > b if operation == GT else a >= b
    return (a == b) == (operation == EQ)


@inline
def _holds(program: Any, inputs: np.ndarray) -> bool:
    for at in range(program.steps, program.steps + program.step_count * STEP_SIZE, STEP_SIZE):
        step = struct_at(at, STEP)
        if step.operation == INPUT:
            step.value = inputs[step.a]
        elif step.operation == READ:
            step.value = _element(step.a + _value(program, step.left), step.b)
        elif step.operation > READ:
            a = _value(program, step.left) if step.left >= 0 else step.a
            step.value = _operate(step.operation, a, _value(program, step.right) if step.right >= 0 else step.b)
        if not step.low <= step.value <= step.high:
            return False
    return True


@entry
def first_that_holds(programs: np.ndarray, inputs: np.ndarray) -> int:
    """The place among these addresses of a program whose steps all stay in their ranges, or -1."""
    for place in range(len(programs)):
        if _holds(struct_at(programs[place], PROGRAM), inputs):
            return place
    return -1


@entry
def write_records(address: int, out: np.ndarray, core: int) -> None:
    """Those of a program that has just held."""
    program, start = struct_at(address, PROGRAM), np.int64(out.ctypes.data)
    move(start, program.records, program.length)
    for at in range(start, start + program.length, SIZE):
        struct_at(at, SCALAR).core = core
    for number in range(program.patch_count):
        patch = struct_at(program.patches + number * PATCH_SIZE, PATCH)
        pointer(start + patch.place, np.int64)[0] = _value(program, patch.step) + patch.distance
        if patch.view_step >= 0:
            pointer(start + patch.place - 4, np.int32)[0] = _value(program, patch.view_step)
    for number in range(program.line_count):
        line = struct_at(program.lines + number * LINE_SIZE, LINE)
        _fill_in_line(start + line.place, line.start, line.end, line.memory)
