"""The memory in which the sanitizer's compiled routines keep their state."""

import ctypes
import functools
from typing import Any

import numpy as np

from npusim.check import history, state
from npusim.check.events import EVENT, EVENT_SLOTS
from npusim.check.shadow_lanes import SHADOWS
from npusim.check.state import Pool
from npusim.chips import Chip
from npusim.engine.frame import FRAME
from npusim.isa import records
from npusim.isa.machine import BLOCK, PIPES, SPACES
from npusim.isa.records import Function
from npusim.isa.stream import Buffer, Stream
from npusim.isa.tables import MEMORY, structure
from npusim.isa.traits import IS_ACCESS
from npusim.jit.compiling import routine

_reallocate = ctypes.CFUNCTYPE(ctypes.c_void_p, ctypes.c_void_p, ctypes.c_size_t)(
    ("PyMem_RawRealloc", ctypes.pythonapi)
)
_Memory = structure(MEMORY)
_free = ctypes.CFUNCTYPE(None, ctypes.c_void_p)(("PyMem_RawFree", ctypes.pythonapi))


class Tables:
    """Those of one launch. `address` is what the routines are given."""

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
        empty_list = _reallocate(None, history.NODE_SIZE)
        ctypes.memset(empty_list, 0, history.NODE_SIZE)
        self._pools[Pool.NODES] = empty_list, history.NODE_SIZE, history.NODE_SIZE

    def open(self, core: int, issued: int) -> None:
        """Make the tables of a core that starts, after so many records."""
        tables = self._cores[core] = np.zeros(state.REMOTE + self.state.width, np.int32)
        tables[state.CUBE] = self.stream.cores[core].cube
        tables[state.ALONE_SINCE] = issued if self.state.width else 0
        self._arrays["cores"][core] = tables.ctypes.data

    def of_core(self, core: int) -> np.ndarray:
        """The tables of a core that has not finished."""
        return self._cores[core]

    def histories(self, row: int, start: int, length: int) -> list[int]:
        """The first node of each block that has some of these bytes."""
        memory = _Memory.from_address(self.state.memories + row * MEMORY.itemsize)
        return ctypes.cast(memory.history, ctypes.POINTER(ctypes.c_int32))[
            start // BLOCK : -(-(start + length) // BLOCK)
        ]

    def close(self, core: int) -> None:
        """Drop the tables of a core that has finished."""
        del self._cores[core]

    def release(self) -> None:
        """Free the pools, which the routines have allocated. No record may run afterwards."""
        for data in self._pools["data"].tolist():
            _free(data)
        self._pools[:] = 0
        self._cores.clear()

    def pool(self, pool: Pool) -> np.ndarray:
        """Its bytes, valid until the next record runs."""
        data, used, _ = self._pools[pool].item()
        return np.frombuffer((ctypes.c_uint8 * used).from_address(data) if used else b"", np.uint8)

    def nodes(self) -> np.ndarray:
        """The entries of all blocks' histories, valid until the next record runs."""
        return self.pool(Pool.NODES).view(history.NODE)

    def allow_allocations(self, count: int) -> None:
        """Make room for this many in GM. No record may be running."""
        if count > len(old := self._arrays["usage"]):
            usage = self._arrays["usage"] = np.zeros(count, state.USAGE)
            usage["low"] = np.iinfo(np.int64).max
            usage[: len(old)], self.state.usage = old, usage.ctypes.data

    @functools.cached_property
    def views_read(self) -> np.ndarray:
        """Once the launch has ended: whether any record read through each view. An atomic store reads its target."""
        issued, read = self.stream.records(), np.zeros(len(self.stream.views), bool)
        accesses = IS_ACCESS[issued["op"]]
        combining = accesses & np.isin(issued["function"], (Function.ADD, Function.MAX, Function.MIN))
        for name in records.OPERANDS:
            read[issued[f"{name}_view"][combining if name == "dst" else accesses]] = True
        return read

    def usage_of(self, buffer: Buffer) -> Any:
        """How the launch has used the allocation that holds an argument."""
        return self._arrays["usage"][buffer.memory - len(self.stream.cores) * SPACES]
