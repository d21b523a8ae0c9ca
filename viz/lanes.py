"""The address axis of a map. It is stretched so that the smallest buffer still has room for its name."""

import itertools
from collections import defaultdict
from typing import NamedTuple

import numpy as np

from npusim.viz.memories import Occupancy, Reservation
from npusim.viz.units import byte_size

MOST_LANES = 48
LONGEST_LABEL = 30
HOLE = 0.4  # the height of a gap between buffers


class Lane(NamedTuple):
    """Addresses from one buffer's start to the next. Heights count lines of text."""

    low: int
    high: int
    bottom: float
    top: float
    buffers: list[Reservation]
    """Those that start here."""

    @property
    def label(self) -> str:
        names = list(dict.fromkeys(buffer.name for buffer in self.buffers))
        places = {buffer.low for buffer in self.buffers}
        if len(places) == 1:
            return shorten(" / ".join(names))
        return shorten(f"{len(places)} × {' / '.join(dict.fromkeys(map(_stem, names)))}")

    @property
    def size(self) -> str:
        return byte_size(max(buffer.high for buffer in self.buffers) - self.low)


class Lanes:
    def __init__(self, memory: Occupancy) -> None:
        groups = _grouped(memory.buffers)
        reach = itertools.accumulate((max(buffer.high for buffer in group) for group in groups), max)
        lows = [group[0].low for group in groups]
        highs = [min(pair) for pair in zip(reach, [*lows[1:], np.inf], strict=False)]
        spare = float(np.clip(len(groups) * 0.8, 2, 9)) / max(sum(highs) - sum(lows), 1)
        self.lanes: list[Lane] = []
        self.height = end = 0.0
        for low, high, group in zip(lows, highs, groups, strict=True):
            bottom = self.height + HOLE * (low > end)
            self.height, end = bottom + 1 + spare * (high - low), high
            self.lanes.append(Lane(low, int(high), bottom, self.height, group))
        self.height = max(self.height, 1)
        self.addresses = [0, *(address for lane in self.lanes for address in (lane.low, lane.high))]
        self.positions = [0, *(position for lane in self.lanes for position in (lane.bottom, lane.top))]

    def position(self, address: np.ndarray) -> np.ndarray:
        return np.interp(address, self.addresses, self.positions)


def shorten(name: str) -> str:
    """The end is kept too, since it tells the buffers of a queue apart."""
    return name if len(name) <= LONGEST_LABEL else f"{name[: LONGEST_LABEL - 7]}…{name[-6:]}"


def _stem(name: str) -> str:
    return name.partition("[")[0]


def _grouped(buffers: list[Reservation]) -> list[list[Reservation]]:
    """By start address. Of too many, neighbours share a lane: first those of one name, then any."""
    starting = defaultdict(list)
    for buffer in buffers:
        if buffer.high > buffer.low:
            starting[buffer.low].append(buffer)
    groups = [starting[low] for low in sorted(starting)]
    if len(groups) > MOST_LANES:
        alike = itertools.groupby(groups, lambda group: _stem(group[0].name))
        groups = [list(itertools.chain(*neighbours)) for _, neighbours in alike]
    share = -(-len(groups) // MOST_LANES) or 1
    return [list(itertools.chain(*groups[i : i + share])) for i in range(0, len(groups), share)]
