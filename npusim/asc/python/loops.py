"""Loops inside a kernel."""

import builtins
import gc
import sys
import zlib
from collections.abc import Iterable, Iterator
from enum import Enum
from types import FrameType, FunctionType, ModuleType
from typing import Any

import numpy as np

from npusim.asc.python.core import CURRENT, PythonCore
from npusim.asc.python.effects import LEDGER, repeatable
from npusim.asc.python.scalars import SMALL, Scalar, number, own_value, pinned, term_of, with_term
from npusim.asc.python.terms import FAR, Term
from npusim.isa.machine import SPACES, Space
from npusim.isa.records import Work
from npusim.isa.stream import Buffer, Site, View
from npusim.lowering.dtypes import DataType, int32
from npusim.lowering.work import MOST_UNROLLED, spend

MOST_TURNS = 1 << 20  # of one while loop
DEEPEST = 5  # objects within objects
static_range = builtins.range


@repeatable
def range(*bounds: Any) -> builtins.range:
    """A run-time loop, whose bounds are int32."""
    for bound in bounds:
        if type(bound) is not int or not -SMALL <= bound <= SMALL:
            return builtins.range(*(number(bound, int32) for bound in bounds))
    return builtins.range(*bounds)


def span(*bounds: Any) -> tuple[builtins.range, Term | None]:
    """`range`, and the term of its start. On other cores it may start elsewhere, but has as many turns."""
    if not (LEDGER.leads and any(map(term_of, bounds)) and len(bounds) <= 3):
        return range(*map(own_value, bounds)), None
    start, stop, *step = (number(bound, int32) for bound in ((0, *bounds) if len(bounds) == 1 else bounds))
    turns = range(own_value(start), own_value(stop), *map(pinned, step))
    first, end = term_of(start), term_of(stop)
    if term := first or end:
        left, right = (end or turns.stop, first or turns.start)[:: 1 if turns.step > 0 else -1]
        most = len(turns) * abs(turns.step)
        least = most - abs(turns.step) + 1 if turns else -FAR
        term.formula.derive("sub", left, right).keep_within(least, most)
    return turns, first


def counter(value: int, start: Term | None) -> Term | None:
    """The term of a loop's counter."""
    if not start or start.low == start.high:
        return None
    return start.formula.derive("add", start, value - start.value)


def counters(turns: builtins.range, start: Term | None) -> Iterable[Any]:
    """Of some of a span's turns."""
    return (with_term(i, int32, counter(i, start)) for i in turns) if start else turns


def traced_range(*bounds: Any) -> Iterable[Any]:
    """What `range` becomes at the head of a loop."""
    return counters(*span(*bounds)) if LEDGER.leads else range(*bounds)


def timed(turns: builtins.range) -> builtins.range:
    """Those of a run-time loop that makes no call."""
    if len(turns) > MOST_UNROLLED and (core := CURRENT.get(None)):
        core.site = core.site_of(sys._getframe(1))
        spend(core, Work.LOOP_TURN, len(turns))
    return turns


class Watch:
    """Called before each turn of a while loop: lets other cores run, and notices a loop that cannot end."""

    def __init__(self) -> None:
        self.turns = 0
        self.state: object = None

    def __call__(self) -> bool:
        self.turns += 1
        if self.turns % 64 or (core := CURRENT.get(None)) is None:  # host code uses helpers for their arithmetic
            return True
        frame = sys._getframe(1)
        core.site = core.site_of(frame)
        if self.turns >= MOST_TURNS:
            core.fatal("argument.long-loop", turns=MOST_TURNS)
        # Only a loop that has gone on for a while is worth the cost of looking at.
        if self.turns % 256 == 0 or self.state:
            before, self.state = self.state, (_memory(core), _variables(frame))
            if self.state == before:
                core.counters.spin(core)
                return True
            self.state = None if before else self.state
        core.launch.scheduler.pause()
        return True


def _memory(core: PythonCore) -> list[int]:
    core.launch.executor.flush()
    planes = (core.launch.memories.storage.get(core.id * SPACES + space) for space in (Space.GM, Space.UB))
    revealed = core.launch.sanitizer.polling.revealed if core.launch.sanitizer else 0
    return [revealed, *(zlib.crc32(plane["values"].data) for plane in planes if plane)]


def _variables(frame: FrameType) -> list[Any]:
    named = [frame.f_globals.get(name) for name in frame.f_code.co_names]
    return [_state(value, DEEPEST) for value in (*frame.f_locals.values(), *named)]


def _state(value: Any, depth: int) -> Any:
    """What a variable holds, as far as a loop's condition can depend on it."""
    if isinstance(value, int | float | str | Scalar | np.generic):
        return repr(value)
    if isinstance(value, np.ndarray):
        return zlib.crc32(value.tobytes())
    if isinstance(value, Iterator):
        return object()  # it may have moved on
    if not depth or isinstance(value, _SETTLED):
        return None
    return [_state(part, depth - 1) for part in gc.get_referents(value)]


_SETTLED = Watch, type, ModuleType, FunctionType, Enum, DataType, Site, View, Buffer, PythonCore
