"""Numbers for a core's state, so that the native runtime can repeat a call's effect without asking Python.

The runtime moves from number to number on its own. When it next asks, the core is put into the state that it names.
"""

from collections.abc import Hashable
from typing import Any

from npusim.lowering.core import Core
from npusim.lowering.state import Queue

MOST_STATES = 1 << 16  # in one launch; later ones get no number, and their calls all go to Python


class Numbering:
    """Shared by the cores of a launch. 0 is no state's number."""

    def __init__(self) -> None:
        self._numbers: dict[Hashable, int] = {}
        self.states: list[Any] = [None]

    def __call__(self, state: Hashable) -> int:
        """Its number."""
        if not (number := self._numbers.get(state, 0)) and len(self.states) < MOST_STATES:
            number = self._numbers[state] = len(self.states)
            self.states.append(state)
        return number


def live_queues(core: Core) -> list[Queue]:
    """Those that have buffers."""
    layout = core.layout
    return layout.queues + [queue for pool in layout.pools for queue in pool.queues] if layout else []


def save_flags(core: Core) -> Hashable:
    """Its flags, its event ids and its queues."""
    queues = tuple(map(Queue.save, live_queues(core)))
    pools = tuple(pool.was_reset for pool in core.layout.pools) if core.layout else ()  # only Python changes these
    return core.flags.save(), queues, pools


def load_flags(core: Core, saved: Any) -> None:
    """What `save_flags` gave on a core with the same buffers."""
    flags, queues, _ = saved
    core.flags.load(flags)
    for queue, held in zip(live_queues(core), queues, strict=True):
        queue.load(held)
