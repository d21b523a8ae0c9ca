"""The sanitizer of one launch: it supplies the routines, and turns what they noticed into faults."""

import weakref
from collections.abc import Iterator
from typing import Any

import numpy as np

from npusim.check import cache, hooks, overflows, overlap, races
from npusim.check.events import EVENT, Event
from npusim.check.faults import Fault, Mention
from npusim.check.incident import Incident
from npusim.check.origins import scalar_origin
from npusim.check.outputs import Contents
from npusim.check.overflows import NonFinite
from npusim.check.polling import Polling
from npusim.check.reports import FAULTS
from npusim.check.shadow_lanes import SHADOWS
from npusim.check.state import Part, Pool
from npusim.check.tables import Tables
from npusim.check.waits import Waits
from npusim.chips import Chip
from npusim.isa.machine import BLOCK
from npusim.isa.records import DST, SRC
from npusim.isa.stream import Stream, View
from npusim.isa.tables import Plane
from npusim.jit.compiling import routine

PLANES = (
    Plane("shadow", np.uint8, 1, 255),
    Plane("marks", np.uint8, BLOCK, 1, True),
    Plane("history", np.int32, BLOCK, 0),
)

LIBRARY_MEMORY = "the library's working memory"
"""The high-level API works out both sides of a choice there, so an overflow says nothing about the kernel."""


class Sanitizer(Tables):
    """The executor calls its two `hooks` around each record."""

    def __init__(self, stream: Stream, chip: Chip, arguments: int, values: bool, auto_sync: bool) -> None:
        super().__init__(stream, chip, arguments, values, auto_sync)
        self.hooks = routine(hooks.before), routine(hooks.after)
        self.polling = Polling(weakref.proxy(self))  # a cycle would keep the tables until the next collection

    def supply(self, part: int, record: Any) -> None:
        """Provide what `before` has asked for."""
        if part == Part.POLL:
            self.polling.fetch(record)
        elif part == Part.SHADOW:
            SHADOWS.add(record)
        elif part == Part.CACHE:
            self.state.cache = routine(cache.follow_cache)
        elif part == Part.OVERLAP:
            self.state.overlap = routine(overlap.find_overlap)
        else:
            raise MemoryError("the sanitizer has run out of memory; try a smaller shape, or check=False")

    def trace_scalar(self, number: int) -> list[Mention]:
        """How the undefined scalar that a record read came about."""
        return scalar_origin(self.stream, self.pool(Pool.TAINTED), number).mentions

    def incidents(self) -> Iterator[tuple[Incident, Fault]]:
        """What was noticed, in the order of the records, once the launch has ended."""
        events = self._arrays["events"]
        events = (
            events[(events["kind"] != 0) & (events["number"] < len(self.stream))]
            if self.state.event_count
            else events[:0]
        )
        waits = Waits(self.polling)
        found = [(kind, number, other, SRC, address) for kind, number, other, address in waits.conclude()]
        if self._pools[Pool.NON_FINITE]["used"]:
            log = NonFinite(self.stream, self.pool(Pool.NON_FINITE))
            found += [(Event.OVERFLOW, number, -1, DST, address) for number, address in overflows.find(log)]
        late = np.ones(len(found), EVENT)
        late[["kind", "number", "other", "operand", "address"]] = found
        events = np.concatenate([events[[not waits.excuses(event) for event in events]], late])
        # Of one record's races the nearest comes first, since its fix often mends the others.
        for event in events[np.lexsort((-events["other"], events["number"]))]:
            incident = Incident(self.stream, event, self.pool(Pool.TAINTED))
            if incident.kind == Event.OVERFLOW and incident.operand(DST).buffer.label == LIBRARY_MEMORY:
                continue
            flag = incident.kind == Event.CROSS_RACE and waits.early_flag(incident.number, incident.other)
            yield incident, races.raised_early(incident, flag.number) if flag else FAULTS[incident.kind](incident)

    def inspect(self, view: View, planes: dict[str, np.ndarray], declared: bool) -> Iterator[Fault]:
        """Look at an argument that is no workspace, once the kernel has ended. `declared`: it is an output."""
        if declared or self.usage_of(view.buffer)["high"]:
            contents = Contents(self, view, planes)
            yield from contents.undefined()
            if self._pools[Pool.NON_FINITE]["used"]:
                yield from contents.non_finite(NonFinite(self.stream, self.pool(Pool.NON_FINITE)))
            yield from contents.unwritten(declared)
