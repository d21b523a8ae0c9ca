"""What the numba routines notice, for Python to turn into faults when the launch ends."""

from enum import IntEnum
from typing import Any

import numpy as np

from npusim.isa.tables import int64_struct
from npusim.jit.compiling import inline, internal
from npusim.jit.native import struct_at


class Event(IntEnum):
    """Each has a function in `reports` that makes its fault."""

    RACE = 1
    THROUGH_QUEUE = 2  # a race that auto_sync mends only if the compiler sees through a queue
    CROSS_RACE = 3
    SAME_VALUES = 4
    COUNTER = 5
    UNIT_FLAG = 6
    FREED = 7
    RESET = 8
    NOT_FLUSHED = 9
    STALE_LINE = 10
    SHARED_LINE = 11
    READS_RESULT = 12
    SHIFTED = 13
    OVERWRITES_ITSELF = 14
    TYPE = 15
    PITCH = 16
    UNDEFINED_OFFSET = 17
    NAN_COMPARED = 18
    # Python finds the rest when the launch has ended.
    OTHER_STORE = 19
    MISSED_FLAG = 20
    UNDEFINED_FLAG = 21
    OVERFLOW = 22


# `number` and `other` are the records involved, the later first; `operand` and `address` are those of the later.
# Repeats between the same two sites are counted. `last` and `last_other` are from the latest of them.
EVENT = int64_struct(
    "kind", "site", "other_site", "number", "other", "operand", "address", "count", "last", "last_other"
)
EVENT_SIZE = EVENT.itemsize
EVENT_SLOTS = 2048  # a hash table; once half is in use, further events are dropped, and harmless ones before


@inline
def log(state: Any, kind: Event, operand: int, address: int, other: int, other_site: int) -> None:
    """Note an event of the record in hand. -1 stands for no other record."""
    _log(state, np.int64(kind.value), np.int64(operand), np.int64(address), np.int64(other), np.int64(other_site))


@internal
def _log(state: Any, kind: int, operand: int, address: int, other: int, other_site: int) -> None:
    slot = kind + 61 * state.site + 1021 * other_site
    while True:
        event = struct_at(state.events + slot % EVENT_SLOTS * EVENT_SIZE, EVENT)
        if not event.kind:
            mild = kind == Event.SAME_VALUES or kind == Event.THROUGH_QUEUE or kind == Event.TYPE
            if (4 if mild else 2) * state.event_count >= EVENT_SLOTS:
                return
            state.event_count += 1
            event.kind, event.site, event.other_site, event.last = kind, state.site, other_site, -1
            event.number, event.other, event.operand, event.address = state.number, other, operand, address
        if event.kind == kind and event.site == state.site and event.other_site == other_site:
            event.count += event.last != state.number
            event.last, event.last_other = state.number, other
            return
        slot += 1
