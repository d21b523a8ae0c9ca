"""The host storage behind GM and the on-chip memories, and the tables that tell numba where it is."""

import functools
from collections import defaultdict
from collections.abc import Callable, Hashable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any, NamedTuple

import numpy as np

from npusim import recycling
from npusim.check.shadow import SPELT_OUT, WHOLLY
from npusim.chips import Chip
from npusim.engine.frame import SLACK
from npusim.engine.scalar import CACHE_BYTES
from npusim.isa.machine import BLOCK, INDEX_SHARE, SPACES, Space, Type
from npusim.isa.stream import Buffer, Site, Stream, View
from npusim.isa.tables import MEMORY, VIEW, Plane
from npusim.runtime.allocation import Allocation, busy_zeros

VALUES = Plane("values", np.uint8, 1, None)
NO_MEMORY = np.zeros(SPACES, MEMORY)
SPILL_BYTES = 256 * 1024
"""Past the end of UB, for the high-level API: its method here may need more room than the vendor's does."""


@functools.cache
def _junk() -> np.ndarray:
    """Seeded noise. A quarter of its words are NaN in every floating-point type."""
    generator = np.random.default_rng(910)
    words = generator.integers(1, 256, 1 << 18, dtype=np.uint8).view(np.uint32)
    words[generator.random(len(words)) < 0.25] |= 0x7FC07FC0
    return words.view(np.uint8)


def _refresh(array: np.ndarray, plane: Plane) -> None:
    if plane.fresh is not None:
        array[:] = plane.fresh
        return
    for start in range(0, len(array), len(_junk())):
        part = array[start : start + len(_junk())]
        part[:] = _junk()[: len(part)]


def _start_afresh(arrays: Sequence[tuple[Plane, np.ndarray]], used: bool) -> None:
    """Fill a memory on the chip as a core finds it. `used`: it has served another core of this launch."""
    planes = {plane.name: array for plane, array in arrays}
    for plane, array in arrays:
        if plane.name not in ("shadow", "marks"):
            _refresh(array, plane)
    if "marks" in planes:
        if not used or SPELT_OUT in planes["marks"].tobytes():
            planes["shadow"].fill(0)
        planes["marks"].fill(WHOLLY)


def capacities(chip: Chip) -> dict[Space, int]:
    """The bytes of each on-chip memory, in the order of Space."""
    sizes = {**chip.memory, Space.INDEX.name: chip.memory["L0B"] // INDEX_SHARE}
    return {space: sizes[space.name] for space in Space if space != Space.GM}


class _OnChip(NamedTuple):
    """The storage of one memory, which passes from core to core."""

    wholes: list[tuple[Plane, np.ndarray]]
    """With the slack either side."""
    planes: dict[str, np.ndarray]
    entry: tuple[int, ...]
    spills: Sequence[tuple[Plane, np.ndarray]] = ()


class Memories:
    """The memories, buffers and views of one launch."""

    def __init__(self, chip: Chip, stream: Stream, planes: Sequence[Plane], tensors: int) -> None:
        self.chip, self.stream, self.planes = chip, stream, [VALUES, *planes]
        self.capacity = capacities(chip)
        self.unwritten: dict[int, dict[Hashable, Any]] = {}
        """The allocations that are defined and that no record so far could change, each with its known scalar reads."""
        self.table = np.zeros(len(stream.cores) * SPACES + tensors, MEMORY)
        self.views = np.zeros(256, VIEW)
        self.storage: dict[int, dict[str, np.ndarray]] = {}
        """By row of the table and name of plane; element 0 is address 0."""
        self.opened: set[int] = set()
        """The rows on the chip that have had storage."""
        self._next_row = len(stream.cores) * SPACES
        self._held: dict[int, _OnChip] = {}
        self._spare: dict[int, list[_OnChip]] = defaultdict(list)
        self._buffers: dict[tuple[object, ...], Buffer] = {}
        self._named: dict[tuple[object, ...], View] = {}
        self.spill_start, self._spilling = self.capacity[Space.UB] + SLACK, False

    def add_allocation(self, allocation: Allocation) -> int:
        """Give it a row of the table, which may move. Its shadow is its own, and its history is this launch's."""
        row, self._next_row = self._next_row, self._next_row + 1
        if row == len(self.table):
            self.table = np.concatenate([self.table, np.zeros_like(self.table)])
        if allocation.all_defined or not allocation.planes()["marks"].any():
            self.unwritten[row] = {}
        planes = {"values": allocation.values} | (allocation.planes() if self.planes[1:] else {})
        for plane in self.planes:
            if plane.name not in planes:
                planes[plane.name] = busy_zeros(allocation.size // plane.grain + BLOCK, plane.dtype)
        self._install(row, planes, 0, allocation.size)
        return row

    def open(self, core: int, space: Space) -> None:
        """Give a core one of its memories; for GM, its scalar cache."""
        row = core * SPACES + space
        if row in self.storage:
            return
        self.opened.add(row)
        spare = self._spare[space]
        used = bool(spare)
        memory = self._held[row] = spare.pop() if used else self._make(space)
        _start_afresh(memory.wholes, used)
        self.storage[row], self.table[row] = memory.planes, memory.entry
        if self._spilling:
            self._open_spill(row)

    def open_on(self, core: int) -> list[Space]:
        """The memories that a core has now."""
        return [space for space in Space if core * SPACES + space in self.storage]

    def _open_spill(self, row: int) -> None:
        """Only a launch that uses these bytes pays for them."""
        if spills := self._held[row].spills:
            _start_afresh(spills, used=False)
            self.table[row]["high"] = self.spill_start + SPILL_BYTES

    def _make(self, space: Space) -> _OnChip:
        if space == Space.GM:
            cache = recycling.empty(CACHE_BYTES, np.uint8)
            return _OnChip([(VALUES._replace(fresh=0), cache)], {"values": cache}, self._entry({"values": cache}, 0, 0))
        size, spill = self.capacity[space], (SPILL_BYTES + SLACK) * (space == Space.UB)
        wholes: list[tuple[Plane, np.ndarray]]
        wholes = [
            (plane, recycling.empty((size + 2 * SLACK + spill) // plane.grain, plane.dtype)) for plane in self.planes
        ]
        planes = {plane.name: whole[SLACK // plane.grain :] for plane, whole in wholes}
        parts = [(plane, np.split(whole, [(size + 2 * SLACK) // plane.grain])) for plane, whole in wholes]
        spills = [(plane, rest) for plane, (_, rest) in parts if spill]
        return _OnChip([(plane, own) for plane, (own, _) in parts], planes, self._entry(planes, 0, size), spills)

    def close(self, core: int) -> None:
        """Take back a finished core's memories, for the next to use."""
        for row in self._held.keys() & range(core * SPACES, (core + 1) * SPACES):
            self._spare[row % SPACES].append(self._held.pop(row))
            del self.storage[row]
        self.table[core * SPACES : (core + 1) * SPACES] = NO_MEMORY

    def release(self) -> None:
        """Let go of all storage now, not at the next garbage collection."""
        self.storage.clear()
        self._held.clear()
        self._spare.clear()

    def _entry(self, planes: dict[str, np.ndarray], low: int, high: int, origin: int = 0) -> tuple[int, ...]:
        """A row of the table."""
        fields = {"low": low, "high": high, "read_only": not planes["values"].flags.writeable}
        for plane in self.planes:
            if (array := planes.get(plane.name)) is not None:
                fields[plane.name] = array.ctypes.data - origin // plane.grain * array.itemsize
        return tuple(fields.get(name, 0) for name in MEMORY.names or ())

    def _install(self, row: int, planes: dict[str, np.ndarray], low: int, high: int, origin: int = 0) -> None:
        self.storage[row], self.table[row] = planes, self._entry(planes, low, high, origin)

    @contextmanager
    def window(self, row: int, low: int, high: int, inside: Buffer) -> Iterator[None]:
        """For one access that leaves its argument: outside it, reads meet junk and writes are dropped."""
        real, size, origin = self.storage[row], int(self.table[row]["high"]), low // BLOCK * BLOCK
        temporary, shared = {}, []
        for plane in self.planes:
            grain = plane.grain
            array: np.ndarray = np.empty((high - origin) // grain + BLOCK, plane.dtype)
            _refresh(array, plane)
            first, last = max(origin, inside.start) // grain, -(-min(high, inside.end) // grain)
            if first < last:
                copy, original = array[first - origin // grain : last - origin // grain], real[plane.name][first:last]
                copy[:] = original | plane.fresh if plane.summary else original
                shared.append((original, copy))
            array.flags.writeable = real[plane.name].flags.writeable
            temporary[plane.name] = array
        self._install(row, temporary, low, high, origin)
        try:
            yield
        finally:
            for original, copy in shared:
                if original.flags.writeable:
                    original[:] = copy
            self._install(row, real, 0, size)

    def buffer(self, key: tuple[object, ...], make: Callable[[int], Buffer]) -> Buffer:
        """Cores that lay out their memory alike share one entry for each buffer."""
        if key not in self._buffers:
            self._buffers[key] = make(len(self.stream.buffers))
            self.stream.buffers.append(self._buffers[key])
        return self._buffers[key]

    def view(self, buffer: Buffer, start: int, dtype: Type, site: Site | None, by_pointer: bool = False) -> View:
        """A buffer as elements from `start` on. Equal views share one entry."""
        key = buffer, start, dtype, site, by_pointer
        if (view := self._named.get(key)) is None:
            view = self._named[key] = View(len(self.stream.views), buffer, start, dtype, site, None, by_pointer)
            self.stream.views.append(view)
            if view.id == len(self.views):
                self.views = np.concatenate([self.views, np.zeros_like(self.views)])
            row = buffer.space, buffer.id, buffer.start, buffer.end, buffer.memory, buffer.queued, buffer.generation
            self.views[view.id] = *row, dtype, by_pointer
            if buffer.space == Space.UB and buffer.start == self.spill_start and not self._spilling:
                self._spilling = True
                for held in self._held:
                    self._open_spill(held)
        return view
