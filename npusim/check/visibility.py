"""What one core sees of the small stores of others: no more than it must, whichever core happened to run first."""

from collections import defaultdict
from dataclasses import dataclass
from typing import Any

import numpy as np

from npusim.check import naming
from npusim.check.small_stores import CLOCK_SIZE, STORE
from npusim.isa.machine import CACHE_LINE, PIPES, Pipe
from npusim.isa.records import Function

COMBINE: dict[int, Any] = {Function.ADD: np.add, Function.MAX: np.maximum, Function.MIN: np.minimum}


@dataclass(eq=False)
class Store:
    """A small store to GM, with the bytes before and after it."""

    number: int
    core: int
    pipe: int
    start: int
    function: int
    dtype: np.dtype
    undefined: int
    """A bit for each byte that was undefined before it."""
    old: np.ndarray
    new: np.ndarray
    """Of an atomic, the operand."""
    clock: np.ndarray
    """By core and pipe: what had finished before it."""
    seen: bool = False

    def known_to(self, clock: np.ndarray) -> bool:
        """Whether it has landed, for a core that knows this much."""
        return bool(self.number < clock[self.core, self.pipe] or (self.seen and self.number < clock[self.core, -1]))

    def implies(self, other: "Store") -> bool:
        """Whether all that had finished before the other had finished before this one."""
        return bool((self.clock[:, : Pipe.ALL] >= other.clock[:, : Pipe.ALL]).all())


class Series:
    """The stores of one pipe of one core to one range of bytes, in order."""

    def __init__(self, stores: "Stores", core: int, start: int, length: int) -> None:
        self.stores, self.core, self.start, self.length = stores, core, start, length
        self.indices: list[int] = []

    def __len__(self) -> int:
        return len(self.indices)

    def __getitem__(self, position: int) -> Store:
        return self.stores.at(self.indices[position])


class Stores:
    """The small stores of a launch, by place."""

    def __init__(self, cores: int) -> None:
        self._cores, self._count = cores, 0
        self._series: dict[tuple[int, ...], Series] = {}
        self._by_line: dict[tuple[int, int], list[Series]] = defaultdict(list)
        self._made: dict[int, Store] = {}

    def update(self, table: np.ndarray, data: np.ndarray) -> None:
        """Take in the pools as they are now. Call it whenever records have run."""
        self._table, self._data = table.view(STORE), data
        for _, *key in self._table[self._count :].view(np.int64).reshape(-1, STORE.itemsize // 8)[:, :7].tolist():
            core, _, row, start, length, _ = key
            if (series := self._series.get(tuple(key))) is None:
                series = self._series[tuple(key)] = Series(self, core, start, length)
                for line in _lines(start, length):
                    self._by_line[row, line].append(series)
            series.indices.append(self._count)
            self._count += 1

    def at(self, index: int) -> Store:
        """A store, by its place in the pool."""
        if index not in self._made:
            number, core, pipe, _, start, length, function, dtype, undefined, remote, at = self._table[index].item()
            clock = self._data[remote : remote + CLOCK_SIZE * self._cores].view(np.int32).reshape(-1, PIPES).copy()
            clock[core] = np.maximum(clock[core], self._data[at : at + CLOCK_SIZE].view(np.int32))
            old, new = self._data[at + CLOCK_SIZE :][: 2 * length].reshape(2, length).copy()
            element = np.dtype(naming.type_name(dtype) if function in COMBINE else np.uint8)
            self._made[index] = Store(number, core, pipe, start, function, element, undefined, old, new, clock)
        return self._made[index]

    def meeting(self, row: int, start: int, length: int) -> list[Series]:
        """The series that share bytes with a range."""
        near = dict.fromkeys(series for line in _lines(start, length) for series in self._by_line.get((row, line), ()))
        return [series for series in near if series.start < start + length and start < series.start + series.length]


def _lines(start: int, length: int) -> range:
    return range(start // CACHE_LINE, (start + length - 1) // CACHE_LINE + 1)


class Window:
    """A range of GM, as one core sees it."""

    def __init__(self, core: int, row: int, start: int, length: int) -> None:
        self.core, self.row, self.start, self.length = core, row, start, length
        self.unseen: dict[Series, int] = {}
        """For each series that has any, the place of its first store that is still hidden."""
        self._taken: dict[Series, int] = {}
        self._shown = np.zeros(length, np.uint8)
        self._hidden = np.zeros(length, np.int64)  # how many unseen stores cover each byte

    def shared(self, store: Store) -> tuple[slice, slice]:
        """The bytes that a store has in common with the window: counted from the window's start, and from its own."""
        low = max(store.start, self.start)
        high = max(low, min(store.start + len(store.new), self.start + self.length))
        return slice(low - self.start, high - self.start), slice(low - store.start, high - store.start)

    def changed_by(self, store: Store) -> np.ndarray:
        """Which of its bytes a store can change. Adding zero changes none."""
        (here, there), changed, size = self.shared(store), np.zeros(self.length, bool), store.dtype.itemsize
        changed[here] = True
        if store.function == Function.ADD and len(store.new) % size == 0:
            changed[here] = store.new.reshape(-1, size).any(axis=1).repeat(size)[there]
        return changed

    def update(self, stores: Stores, clock: np.ndarray) -> None:
        """Hide the stores made since the last call, then show all that the core knows to have landed."""
        fresh = []
        for series in stores.meeting(self.row, self.start, self.length):
            if (taken := self._taken.get(series, 0)) < len(series):
                fresh += [series[i] for i in range(taken, len(series))]
                self._taken[series] = len(series)
                self.unseen.setdefault(series, taken)
        for store in sorted(fresh, key=_number):
            here, there = self.shared(store)
            np.copyto(self._shown[here], store.old[there], where=self._hidden[here] == 0)
            self._hidden[here] += 1
        landed = []
        for series, position in list(self.unseen.items()):
            while position < len(series) and (series.core == self.core or series[position].known_to(clock)):
                landed.append(series[position])
                position = self.unseen[series] = position + 1
            if position == len(series):
                del self.unseen[series]
        for store in sorted(landed, key=_number):
            self._land(store)

    def _land(self, store: Store) -> None:
        (here, there), result = self.shared(store), store.new
        self._hidden[here] -= 1
        if store.function in COMBINE and len(result) % store.dtype.itemsize == 0:
            before = store.old.copy()
            before[there] = self._shown[here]
            with np.errstate(all="ignore"):
                result = COMBINE[store.function](before.view(store.dtype), result.view(store.dtype)).view(np.uint8)
        self._shown[here] = result[there]

    def show(self, memory: np.ndarray) -> None:
        """Take the unseen stores out of the window's bytes."""
        np.copyto(memory, self._shown, where=self._hidden > 0)


def _number(store: Store) -> int:
    return store.number
