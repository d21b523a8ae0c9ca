"""The calls that lay out a core's buffers, as the first core to make each in its state has found them.

A later core takes over the records, the buffers and the answer. It makes the calls themselves only if it comes to need
their objects, and that is never if the native runtime knows all its other calls.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

from npusim.ascendc.values import Value
from npusim.isa.stream import Buffer
from npusim.lowering.core import Core


class Outcome(NamedTuple):
    """What a call has done to the launch."""

    records: bytes
    buffers: list[tuple[Buffer, int]]
    """Each with how many of the records come before it is reserved."""

    def repeat(self, core: Core) -> None:
        """On another core."""
        core.reserve_again(self.buffers)
        if self.records:
            core.emit_whole(core.stamped(self.records))


class Setup(NamedTuple):
    """One such call."""

    function: Callable[..., Any]
    site: int
    values: list[Value]
    before: tuple[int, int]
    after: tuple[int, int]
    """The numbers of the core's states."""
    answer: list[int]
    outcome: Outcome


class Watch:
    """Made just before a call."""

    def __init__(self, core: Core) -> None:
        self._core, self._counts = core, self._count(core)
        self._start, self._issued, self._buffers = len(core.pending), core.launch.executor.issued, len(core.buffers)

    @staticmethod
    def _count(core: Core) -> tuple[int, ...]:
        return core.impurities, core.resets, core.launch.stream.staged

    def outcome(self) -> Outcome | None:
        """None if the call has had a fault or has done more, or if some of its records are lost or held back."""
        core = self._core
        if core.stalled or self._counts != self._count(core):
            return None
        return Outcome(b"".join(core.pending[self._start :]), core.reserved_after(self._buffers, self._issued))
