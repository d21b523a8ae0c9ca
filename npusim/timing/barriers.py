"""Barriers that could go or be narrowed, and what they cost."""

from collections import defaultdict
from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from npusim.isa.machine import PIPES, Pipe, Space
from npusim.isa.records import COPY, FLAG, Op
from npusim.isa.stream import Location, Stream
from npusim.isa.traits import IS_ACCESS
from npusim.timing import hazards, tasks
from npusim.timing.model import Model
from npusim.timing.state import NONE, Kind, Order
from npusim.timing.timeline import Timeline

MOST_PRICED = 3  # each takes another pass over the stream
WORTHWHILE = 0.01  # of the launch's time
MEETING = Kind.BARRIER, Kind.CROSS_SET, Kind.CROSS_WAIT  # what a barrier of all cores is made of
Pairs = tuple[tuple[str, str], ...]


class Barrier(NamedTuple):
    """A line's barrier that orders more than it must."""

    location: Location
    pipe: str
    needs: Pairs
    """The pairs of pipes that it must keep in order; none if it could go."""
    cost_us: float
    """The time that it adds once the others are mended."""


class Barriers:
    """The author's barriers, by line, since a line is mended for all its callers at once."""

    def __init__(self, timeline: Timeline) -> None:
        self._timeline = timeline
        stream, all_tasks = timeline.stream, timeline.model.tasks
        self._indices = np.flatnonzero(all_tasks["kind"] == Kind.BARRIER)
        self._sites = all_tasks["site"][self._indices]
        self._lines = defaultdict[Location, list[int]](list)
        self.pipes: dict[Location, Pipe] = {}
        sites, firsts = np.unique(self._sites, return_index=True)
        meetings = _needless_meetings(timeline, sites)
        self.between_cores: set[Location] = set()
        """The lines at which all cores meet."""
        for site, index in zip(sites, self._indices[firsts], strict=True):
            # The library's own barriers are not the author's to mend.
            asked = stream.records().view(FLAG.dtype)["event_id"][index] or site in meetings
            if asked and (locations := stream.sites[site].locations):
                self._lines[locations[0]].append(site)
                self.pipes[locations[0]] = Pipe(all_tasks["pipe"][index])
                self.between_cores.update(locations[: site in meetings])
        self.follows, self.because = np.full((2, len(stream)), NONE, np.int32)
        """For each record, the instruction that it would have to wait for without the barriers, and whose site."""
        by_site = self._search() if self._lines else np.zeros(0, np.int64)
        self.needs = {line: _pairs(int(np.bitwise_or.reduce(by_site[sites]))) for line, sites in self._lines.items()}
        ends, starts = (all_tasks[field][self._indices] for field in ("end", "start"))
        waited = np.bincount(self._sites, ends - starts)
        loose = [line for line, pipe in self.pipes.items() if pipe == Pipe.ALL or not self.needs[line]]
        self.loose = sorted(loose, key=lambda line: -waited[self._lines[line]].sum())
        """The lines that order more than they must; first those that wait longest."""

    @property
    def of_all_pipes(self) -> list[Location]:
        """The lines that stop every pipe of one core."""
        return [line for line in self.loose if self.pipes[line] == Pipe.ALL and line not in self.between_cores]

    def priced(self) -> list[Barrier]:
        """The dearest of the loose ones, if together they cost enough."""
        loose, total = self.loose[:MOST_PRICED], self._timeline.total
        if not loose or total - (best := self.time_without(loose)) < WORTHWHILE * total:
            return []
        costs = {line: self.time_without(set(loose) - {line}) - best for line in loose}
        barriers = [Barrier(line, self.pipes[line].name, self.needs[line], max(costs[line], 0)) for line in loose]
        return sorted(barriers, key=lambda barrier: -barrier.cost_us)

    def time_without(self, lines: Iterable[Location]) -> float:
        """The launch's time if only the instructions that need these barriers waited."""
        model = Model(self._timeline.stream, self._timeline.conditions)
        self.narrow(model, lines)
        return model.run()

    def narrow(self, model: Model, lines: Iterable[Location]) -> None:
        """Take these barriers out of a model of the stream. What needed one waits for what it `follows`."""
        sites = [site for line in lines for site in self._lines[line]]
        gone = np.isin(model.tasks["site"], sites) & np.isin(model.tasks["kind"], MEETING)
        model.tasks["kind"][gone], model.tasks["pipe"][gone], model.tasks["issue"][gone] = Kind.MARK, Pipe.S, 0
        model.tasks["link"][gone] = NONE
        waiting = np.isin(self.because, sites) & (model.tasks["kind"] <= Kind.TRANSFER) & (self.follows != NONE)
        model.tasks["order"][waiting], model.tasks["link"][waiting] = Order.AFTER, self.follows[waiting]

    def _search(self) -> np.ndarray:
        stream, model = self._timeline.stream, self._timeline.model
        groups, needs = _groups(stream), np.zeros(len(stream.sites), np.int64)
        clocks = np.empty((PIPES + tasks.FLAGS + 2, PIPES), np.int64)
        arrays = {
            "model": model.struct,
            "groups": groups,
            "polled": _polled(stream),
            "judged": np.isin(np.arange(len(stream.sites)), [site for sites in self._lines.values() for site in sites]),
            "needs": needs,
            "follows": self.follows,
            "because": self.because,
            "uses": np.zeros((groups.max() + 1) * PIPES * 2 * hazards.SPANS, hazards.USE),
            "known": clocks[:PIPES],
            "posted": clocks[PIPES:-2],
            "dropped": clocks[-2],
            "phases": clocks[-1],
        }
        search = np.array(tuple(arrays[name].ctypes.data for name in hazards.SEARCH.names or ()), hazards.SEARCH)
        for core in range(len(stream.cores)):
            clocks.fill(NONE)
            hazards.search_core(search.ctypes.data, core)
        return needs


def _pairs(bits: int) -> Pairs:
    return tuple((a.name, b.name) for a in Pipe for b in Pipe if bits >> a * PIPES + b & 1)


def _needless_meetings(timeline: Timeline, sites: np.ndarray) -> list[int]:
    """Those of the barriers' sites at which the cores do nothing but meet, if no core depends on another."""
    all_tasks = timeline.model.tasks
    waiting = np.intersect1d(sites, all_tasks["site"][all_tasks["kind"] == Kind.CROSS_WAIT])
    if len(waiting):
        waiting = np.setdiff1d(waiting, all_tasks["site"][~np.isin(all_tasks["kind"], MEETING)])
    return waiting.tolist() if len(waiting) and _independent(timeline.stream) else []


def _independent(stream: Stream) -> bool:
    """Whether the cores write GM only by plain copies, to separate spans of tensors that nothing reads."""
    records, memories = stream.records(), np.array([view.buffer.memory for view in stream.views])
    stores = np.flatnonzero(memories[records["dst_view"] * IS_ACCESS[records["op"]]] >= 0)
    copies, views = records.view(COPY.dtype), records["dst_view"][stores]
    if (records["op"][stores] != Op.COPY).any() or _polled(stream)[views].any():
        return False
    starts = (memories[views] << 48) + copies["dst"][stores]
    ends = starts + (copies["rows"][stores] - 1) * copies["dst_pitch"][stores] + copies["length"][stores]
    order = np.argsort(starts)
    return bool((starts < ends).all() and (ends[order][:-1] <= starts[order][1:]).all())


def _polled(stream: Stream) -> np.ndarray:
    """For each view, whether it lies in an allocation that the launch reads, and there is a second core to do that."""
    records, memories = stream.records(), np.array([view.buffer.memory for view in stream.views])
    read = np.bincount(records["src_view"][IS_ACCESS[records["op"]]], minlength=len(memories)) > 0
    in_gm = np.array([view.buffer.space == Space.GM for view in stream.views])
    return np.isin(memories, memories[read]) & in_gm & (len(stream.cores) > 1)


def _groups(stream: Stream) -> np.ndarray:
    """For each view, a number above ANY_GM that it shares with those whose buffers overlap its own."""
    numbers, number, memory, reach = {}, hazards.ANY_GM, None, 0
    for buffer in sorted(stream.buffers, key=lambda buffer: (buffer.space, buffer.memory, buffer.start)):
        if (buffer.space, buffer.memory) != memory or buffer.start >= reach:
            number, memory, reach = number + 1, (buffer.space, buffer.memory), buffer.end
        numbers[buffer], reach = number, max(reach, buffer.end)
    return np.array([numbers[view.buffer] for view in stream.views], np.int64)
