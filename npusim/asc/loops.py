"""Loops inside a kernel."""

import builtins
import sys
import zlib
from typing import Any

from npusim.asc.dtypes import int32
from npusim.asc.scalars import SMALL, Scalar, number
from npusim.isa.machine import SPACES, Space
from npusim.runtime.core import Core, running

MOST_TURNS = 1 << 20  # of one while loop
static_range = builtins.range


def range(*bounds: Any) -> builtins.range:
    """A run-time loop, whose bounds are int32."""
    for bound in bounds:
        if type(bound) is not int or not -SMALL <= bound <= SMALL:
            return builtins.range(*(number(bound, int32) for bound in bounds))
    return builtins.range(*bounds)


class Watch:
    """Called before each turn of a while loop: lets other cores run, and notices a loop that cannot end."""

    def __init__(self) -> None:
        self.turns = 0
        self.state: object = None

    def __call__(self) -> bool:
        self.turns += 1
        if self.turns % 64:
            return True
        core, frame = running(), sys._getframe(1)
        core.site = core.site_of(frame)
        if self.turns >= MOST_TURNS:
            core.fatal("argument", f"this loop has gone round {MOST_TURNS:,} times", "check its condition")
        # Only a loop that has gone on for a while is worth the cost of looking at.
        if self.turns % 256 == 0 or self.state:
            before, self.state = self.state, (_memory(core), [_state(value) for value in frame.f_locals.values()])
            if self.state == before:
                core.launch.spinning_at[core.id] = core.site
                core.launch.scheduler.spin()
                return True
            self.state = None if before else self.state
        core.launch.scheduler.pause()
        return True


def _memory(core: Core) -> list[int]:
    core.launch.executor.flush()
    planes = (core.launch.memories.storage.get(core.id * SPACES + space) for space in (Space.GM, Space.UB))
    return [zlib.crc32(plane["values"].data) for plane in planes if plane]


def _state(value: Any) -> str:
    """What a variable holds, as far as a loop's condition can depend on it."""
    if isinstance(value, Watch):
        return ""
    if isinstance(value, int | float | Scalar | list | tuple | dict):
        return repr(value)
    return repr((getattr(value, "__dict__", None), getattr(value, "address", None)))
