"""Barriers that could go or be narrowed, and what they cost."""

from collections import defaultdict
from typing import NamedTuple

import numpy as np

from npusim.isa.machine import PIPES, Pipe
from npusim.isa.records import FLAG
from npusim.isa.stream import Location, Stream
from npusim.timing import hazards, tasks
from npusim.timing.model import Model
from npusim.timing.state import NONE, Kind, Order
from npusim.timing.timeline import Timeline

MOST_PRICED = 3  # each takes another pass over the stream
WORTHWHILE = 0.01  # of the launch's time


class Barrier(NamedTuple):
    """A line's barrier that orders more than it must."""

    location: Location
    pipe: str
    needs: tuple[tuple[str, str], ...]
    """The pairs of pipes that it must keep in order; none if it could go."""
    cost_us: float
    """The time that it adds once the others are mended."""


class Barriers:
    """`loose` are the dearest of those that order more than they must, and mending them all saves `saving_us`."""

    def __init__(self, timeline: Timeline) -> None:
        self.loose: list[Barrier] = []
        self.saving_us = 0.0
        self._timeline = timeline
        stream, all_tasks = timeline.stream, timeline.model.tasks
        self._indices = np.flatnonzero(all_tasks["kind"] == Kind.BARRIER)
        barriers = all_tasks[self._indices]
        self._sites = barriers["site"]
        # A line is mended for all its callers at once. The library's own barriers are not the author's to mend.
        lines, pipes = defaultdict(list), {}
        asked = stream.records().view(FLAG.dtype)["event_id"][self._indices]
        for site, first in zip(*np.unique(self._sites, return_index=True), strict=True):
            if asked[first] and (locations := stream.sites[site].locations):
                lines[locations[0]].append(site)
                pipes[locations[0]] = Pipe(barriers["pipe"][first])
        if not lines:
            return
        by_site = self._search([site for sites in lines.values() for site in sites])
        needs = {line: _pairs(int(np.bitwise_or.reduce(by_site[sites]))) for line, sites in lines.items()}
        waited = np.bincount(self._sites, barriers["end"] - barriers["start"])
        loose = [line for line in lines if pipes[line] == Pipe.ALL or not needs[line]]
        loose = sorted(loose, key=lambda line: -waited[lines[line]].sum())[:MOST_PRICED]
        if not loose:
            return
        best = self._time_without([site for line in loose for site in lines[line]])
        self.saving_us = max(timeline.total - best, 0)
        if self.saving_us < WORTHWHILE * timeline.total:
            return
        for line in loose:
            others = [site for other in loose if other != line for site in lines[other]]
            cost = (self._time_without(others) if others else timeline.total) - best
            self.loose.append(Barrier(line, pipes[line].name, needs[line], max(cost, 0)))
        self.loose.sort(key=lambda barrier: -barrier.cost_us)

    def _search(self, sites: list[int]) -> np.ndarray:
        stream, model = self._timeline.stream, self._timeline.model
        groups, needs = _groups(stream), np.zeros(len(stream.sites), np.int64)
        self._follows, self._because = np.full((2, len(stream)), NONE, np.int32)
        clocks = np.empty((PIPES + tasks.FLAGS + 1, PIPES), np.int64)
        arrays = {
            "model": model.struct,
            "groups": groups,
            "judged": np.isin(np.arange(len(stream.sites)), sites),
            "needs": needs,
            "follows": self._follows,
            "because": self._because,
            "uses": np.zeros((groups.max() + 1) * PIPES * 2, hazards.USE),
            "known": clocks[:PIPES],
            "posted": clocks[PIPES:-1],
            "dropped": clocks[-1],
        }
        search = np.array(tuple(arrays[name].ctypes.data for name in hazards.SEARCH.names or ()), hazards.SEARCH)
        for core in range(len(stream.cores)):
            clocks.fill(NONE)
            hazards.search_core(search.ctypes.data, core)
        return needs

    def _time_without(self, sites: list[int]) -> float:
        """The launch's time if only the instructions that need these barriers waited."""
        model = Model(self._timeline.stream, self._timeline.conditions)
        gone = self._indices[np.isin(self._sites, sites)]
        model.tasks["kind"][gone], model.tasks["pipe"][gone], model.tasks["issue"][gone] = Kind.MARK, Pipe.S, 0
        waiting = np.isin(self._because, sites) & (model.tasks["kind"] <= Kind.TRANSFER)
        model.tasks["order"][waiting], model.tasks["link"][waiting] = Order.AFTER, self._follows[waiting]
        return model.run()


def _pairs(bits: int) -> tuple[tuple[str, str], ...]:
    return tuple((a.name, b.name) for a in Pipe for b in Pipe if bits >> a * PIPES + b & 1)


def _groups(stream: Stream) -> np.ndarray:
    """For each view, a number above ANY_GM that it shares with those whose buffers overlap its own."""
    numbers, number, memory, reach = {}, hazards.ANY_GM, None, 0
    for buffer in sorted(stream.buffers, key=lambda buffer: (buffer.space, buffer.memory, buffer.start)):
        if (buffer.space, buffer.memory) != memory or buffer.start >= reach:
            number, memory, reach = number + 1, (buffer.space, buffer.memory), buffer.end
        numbers[buffer], reach = number, max(reach, buffer.end)
    return np.array([numbers[view.buffer] for view in stream.views], np.int64)
