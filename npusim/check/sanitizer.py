"""The sanitizer of one launch: it owns the routines' memory, and turns what they noticed into faults."""

import ctypes
import weakref
from collections.abc import Iterator
from typing import Any

import numpy as np

from npusim.check import cache, history, hooks, overflows, overlap, races, state
from npusim.check.events import EVENT, EVENT_SLOTS, Event
from npusim.check.findings import Fault, Mention
from npusim.check.incident import Incident
from npusim.check.origins import NonFinite, scalar_origin
from npusim.check.outputs import Contents
from npusim.check.polling import Polling
from npusim.check.reports import WORDING
from npusim.check.shadow_lanes import SHADOWS
from npusim.check.state import Part, Pool
from npusim.check.waits import Waits
from npusim.chips import Chip
from npusim.engine.frame import FRAME
from npusim.isa import records
from npusim.isa.machine import BLOCK, PIPES, SPACES
from npusim.isa.records import DST, SRC
from npusim.isa.stream import Buffer, Stream, View
from npusim.isa.tables import MEMORY, Plane, structure
from npusim.jit.compiling import routine

PLANES = (
    Plane("shadow", np.uint8, 1, 255),
    Plane("marks", np.uint8, BLOCK, 1, True),
    Plane("history", np.int32, BLOCK, 0),
)
_reallocate = ctypes.CFUNCTYPE(ctypes.c_void_p, ctypes.c_void_p, ctypes.c_size_t)(
    ("PyMem_RawRealloc", ctypes.pythonapi)
)
_Memory = structure(MEMORY)
_free = ctypes.CFUNCTYPE(None, ctypes.c_void_p)(("PyMem_RawFree", ctypes.pythonapi))


class Sanitizer:
    def __init__(self, stream: Stream, chip: Chip, arguments: int, values: bool, auto_sync: bool) -> None:
        self.stream, cores = stream, len(stream.cores)
        self._memory = np.zeros(state.STATE_SIZE + len(Pool) * state.POOL_SIZE, np.uint8)
        self.address = self._memory.ctypes.data
        self.state: Any = state.Fields.from_address(self.address)
        self._pools = self._memory[state.STATE_SIZE :].view(state.POOL)
        self._arrays = {
            "cores": np.zeros(cores, np.int64),
            "entry": np.zeros(1, history.NODE),
            "conflicts": np.zeros(history.MOST_CONFLICTS, history.CONFLICT),
            "usage": np.zeros(arguments, state.USAGE),
            "events": np.zeros(EVENT_SLOTS, EVENT),
            "copy": np.zeros(records.SIZE, np.uint8),
            "shadow_frame": np.zeros(1, FRAME),
            "shadow_index": SHADOWS.index,
            "shadow_routines": SHADOWS.rows,
            "stamps": np.zeros((max(chip.memory.values()) // BLOCK + 8, 3), np.int32),
        }
        self._arrays["usage"]["low"] = np.iinfo(np.int64).max
        self._cores: dict[int, np.ndarray] = {}
        for name, array in self._arrays.items():
            setattr(self.state, name, array.ctypes.data)
        self.state.values, self.state.auto_sync, self.state.core_count = values, auto_sync, cores
        self.state.width = cores * PIPES if cores <= chip.cube_cores + chip.vector_cores else 0
        self.state.reallocate = ctypes.cast(_reallocate, ctypes.c_void_p).value
        self.state.touch = routine(history.touch)
        self.hooks = routine(hooks.before), routine(hooks.after)
        empty_list = _reallocate(None, history.NODE_SIZE)
        ctypes.memset(empty_list, 0, history.NODE_SIZE)
        self._pools[Pool.NODES] = empty_list, history.NODE_SIZE, history.NODE_SIZE
        self.polling = Polling(weakref.proxy(self))  # a cycle would keep the tables until the next collection

    def open(self, core: int) -> None:
        tables = self._cores[core] = np.zeros(state.REMOTE + self.state.width, np.int32)
        tables[state.CUBE] = self.stream.cores[core].cube
        self._arrays["cores"][core] = tables.ctypes.data

    def tables(self, core: int) -> np.ndarray:
        """Those of a core that has not finished."""
        return self._cores[core]

    def histories(self, row: int, start: int, length: int) -> list[int]:
        """The first node of each block that has some of these bytes."""
        memory = _Memory.from_address(self.state.memories + row * MEMORY.itemsize)
        return ctypes.cast(memory.history, ctypes.POINTER(ctypes.c_int32))[
            start // BLOCK : -(-(start + length) // BLOCK)
        ]

    def close(self, core: int) -> None:
        del self._cores[core]

    def release(self) -> None:
        for data in self._pools["data"].tolist():
            _free(data)
        self._pools[:] = 0
        self._cores.clear()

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

    def pool(self, pool: Pool) -> np.ndarray:
        """Its bytes, valid until the next record runs."""
        data, used, _ = self._pools[pool].item()
        return np.frombuffer((ctypes.c_uint8 * used).from_address(data) if used else b"", np.uint8)

    def nodes(self) -> np.ndarray:
        return self.pool(Pool.NODES).view(history.NODE)

    def allow_allocations(self, count: int) -> None:
        """Make room for this many in GM. No record may be running."""
        if count > len(old := self._arrays["usage"]):
            usage = self._arrays["usage"] = np.zeros(count, state.USAGE)
            usage["low"] = np.iinfo(np.int64).max
            usage[: len(old)], self.state.usage = old, usage.ctypes.data

    def usage_of(self, buffer: Buffer) -> Any:
        return self._arrays["usage"][buffer.memory - len(self.stream.cores) * SPACES]

    def trace_scalar(self, number: int) -> list[Mention]:
        """How the undefined scalar that a record read came about."""
        return scalar_origin(self.stream, self.pool(Pool.TAINTED), number).mentions

    def incidents(self) -> Iterator[tuple[Incident, Fault]]:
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
            flag = incident.kind == Event.CROSS_RACE and waits.early_flag(incident.number, incident.other)
            yield incident, races.raised_early(incident, flag.number) if flag else WORDING[incident.kind](incident)

    def inspect(self, view: View, planes: dict[str, np.ndarray], declared: bool) -> Iterator[Fault]:
        """Look at an argument that is no workspace, once the kernel has ended. `declared`: it is an output."""
        if declared or self.usage_of(view.buffer)["high"]:
            contents = Contents(self, view, planes)
            yield from contents.undefined()
            if self._pools[Pool.NON_FINITE]["used"]:
                yield from contents.non_finite(NonFinite(self.stream, self.pool(Pool.NON_FINITE)))
            yield from contents.unwritten(declared)
