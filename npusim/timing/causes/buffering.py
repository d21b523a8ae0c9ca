"""Buffers that are filled and drained in turn, because there is only one of each.

With a second, whatever waits for a buffer to be free waits for the turn before the last one. That holds whether a
queue, a flag or a barrier makes it wait.
"""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from npusim.isa import records as forms
from npusim.isa.machine import PIPES, Pipe
from npusim.isa.records import Op, Step
from npusim.isa.stream import Buffer
from npusim.timing.barriers import Barriers
from npusim.timing.causes.draft import Rows, numbered, previous, take
from npusim.timing.causes.inquiry import Inquiry, Lead
from npusim.timing.causes.stalls import asked_barriers
from npusim.timing.model import Model
from npusim.timing.state import NONE, Kind
from npusim.timing.timeline import Timeline

DEAR_BARRIER = 0.1  # of the launch's time
LOADERS, STORERS = (Pipe.MTE2, Pipe.MTE1), (Pipe.MTE3, Pipe.FIX)
# By the pipe that is waited for and the one that waits: true against the flow of data, where a buffer is handed back.
HANDS_BACK = np.zeros((PIPES, PIPES), bool)
HANDS_BACK[[Pipe.V, Pipe.MTE3, Pipe.MTE1, Pipe.M, Pipe.FIX], Pipe.MTE2] = True
HANDS_BACK[[Pipe.MTE3, Pipe.M, Pipe.FIX, Pipe.FIX], [Pipe.V, Pipe.MTE1, Pipe.MTE1, Pipe.M]] = True


class Moves:
    """The loads and stores of a timeline, and which of them use one buffer turn after turn."""

    def __init__(self, timeline: Timeline) -> None:
        stream, tasks = timeline.stream, timeline.model.tasks
        self._tasks, self._records = tasks, stream.records()
        records, self._rows = self._records, Rows.of(stream, self._records)
        loads = np.isin(tasks["pipe"], LOADERS)
        moving = (tasks["kind"] <= Kind.TRANSFER) & (loads | np.isin(tasks["pipe"], STORERS))
        self.views = np.where(loads, records["dst_view"], records["src_view"]) * moving
        """That of each move's buffer on the chip."""
        positions = np.array([view.buffer.position for view in stream.views])[self.views]
        self.roles = numbered(tasks["core"], tasks["pipe"], positions, self._rows.memory)
        # A batch is the moves of one role that no flag of their pipe, and no barrier of all pipes, comes between.
        self._lanes = tasks["core"].astype(np.int64) * PIPES + tasks["pipe"]
        fences = (tasks["kind"] == Kind.BARRIER) & (tasks["pipe"] == Pipe.ALL)
        flags = np.isin(tasks["kind"], (Kind.SET, Kind.WAIT))
        phases = _counted(flags, self._lanes) + _counted(fences, tasks["core"])
        moves = np.flatnonzero(moving)
        batches = np.unique(numbered(self.roles[moves], phases[moves]), return_inverse=True)[1]
        before = previous(numbered(self.roles[moves], np.where(loads, records["dst"], records["src"])[moves]))
        again = (before >= 0) & (batches[before] == batches - 1)
        self.single = np.zeros(len(tasks), bool)
        self.single[moves] = np.isin(batches, [*batches[again], *batches[before[again]]])
        self._moves = moves[np.argsort(self._lanes[moves], kind="stable")]

    def beside(self, waiting: np.ndarray, awaited: np.ndarray) -> np.ndarray:
        """The move that each wait is about: the next load of its pipe, or else the last store that it waits for.

        NONE where there is none, or where the load reads what was stored.
        """
        load, store = self._nearest(waiting, False), self._nearest(awaited, True)
        rows, loading = self._rows, np.isin(self._tasks["pipe"][waiting], LOADERS)
        distance = rows.address[load] - rows.address[store]
        same = (store != NONE) & rows.store[store] & (rows.memory[store] == rows.memory[load])
        through_gm = same & (distance < rows.size[store]) & (-distance < rows.size[load])
        return np.where(loading, np.where(through_gm, NONE, load), store)

    def _nearest(self, indices: np.ndarray, backwards: bool) -> np.ndarray:
        if not len(self._moves):
            return np.full(len(indices), NONE)
        count, lanes = len(self._tasks), self._lanes
        keys, wanted = lanes[self._moves] * count + self._moves, lanes[indices] * count + indices
        at = np.searchsorted(keys, wanted + backwards) - backwards
        moves = self._moves[at % len(keys)]
        return np.where((at >= 0) & (at < len(keys)) & (lanes[moves] == lanes[indices]), moves, NONE)


def _counted(marked: np.ndarray, groups: np.ndarray) -> np.ndarray:
    """A number for each element, which rises at each marked one of its group."""
    order, counts = np.argsort(groups, kind="stable"), np.empty(len(groups), np.int64)
    counts[order] = np.cumsum(marked[order])
    return counts


def _hands_back(records: np.ndarray) -> np.ndarray:
    waits = records["op"] == Op.WAIT_FLAG
    return waits & HANDS_BACK[records.view(forms.FLAG.dtype)["peer"] * waits, records["pipe"]]


class Guards(NamedTuple):
    """The places at which a single buffer is waited for, in arrays with an element for each."""

    waiting: np.ndarray
    """The record that waits: a flag, or the instruction behind a barrier."""
    awaited: np.ndarray
    """What it would wait for with a second buffer."""
    views: np.ndarray
    sites: np.ndarray
    """Those to mend."""
    means: np.ndarray


def _guards(waiting: np.ndarray, awaited: np.ndarray, kinds: np.ndarray, single: np.ndarray, *rest: Any) -> Guards:
    """Of all waits, those for a `single` buffer that recur. A wait of the same kind is that of another turn."""
    before = previous(kinds)
    recurs = (before >= 0) | np.isin(np.arange(len(before)), before)
    columns = np.broadcast_arrays(waiting, np.where(before >= 0, awaited[before], NONE), *rest)
    return Guards(*(column[single & recurs] for column in columns))


def _by_flags(timeline: Timeline, moves: Moves) -> Guards:
    stream, tasks = timeline.stream, timeline.model.tasks
    waits = np.flatnonzero(_hands_back(stream.records()) & (tasks["link"] != NONE))
    flags, sets = take(stream.records(), waits).view(forms.FLAG.dtype), tasks["link"][waits]
    moved, queued = moves.beside(waits, sets), flags["step"] == Step.ALLOC
    views = np.where(queued, flags["buffer_view"], moves.views[moved])
    buffers = [view.buffer for view in stream.views]
    alone = np.array([buffer.queued and not buffer.label for buffer in buffers])[views]
    single = np.where(queued, alone, (moved != NONE) & moves.single[moved])
    owners = np.array([buffer.id for buffer in buffers])[views]
    kinds = numbered(
        flags["core"], flags["site"] * ~queued, flags["peer"], np.where(queued, owners, moves.roles[moved])
    )
    sites = np.where(queued, np.array([buffer.site_id for buffer in buffers])[views], flags["site"])
    return _guards(waits, sets, kinds, single, views, sites, np.where(queued, "queue", "flag"))


def _by_barriers(timeline: Timeline, moves: Moves, barriers: Barriers) -> Guards:
    tasks, follows = timeline.model.tasks, barriers.follows
    blocked = np.flatnonzero((follows != NONE) & HANDS_BACK[tasks["pipe"][follows], tasks["pipe"]])
    moved, kinds = moves.beside(blocked, follows[blocked]), numbered(moves.roles[blocked], tasks["site"][blocked])
    single = (moved != NONE) & moves.single[moved]
    return _guards(blocked, follows[blocked], kinds, single, moves.views[moved], barriers.because[blocked], "barrier")


def missing_second_buffer(inquiry: Inquiry) -> Iterator[Lead]:
    """One lead for all the buffers, since doubling one of them seldom helps."""
    fences = asked_barriers(inquiry.records) & (inquiry.records["pipe"] == Pipe.ALL)
    if not (found := inquiry.suspects(inquiry.weights * (_hands_back(inquiry.records) | fences))):
        return
    timeline, stream, tasks = found.excerpt, found.excerpt.stream, found.excerpt.model.tasks
    moves, barriers = Moves(timeline), Barriers(timeline) if fences.any() else None
    parts = [_by_flags(timeline, moves), *([_by_barriers(timeline, moves, barriers)] if barriers else [])]
    guards = Guards(*map(np.concatenate, zip(*parts, strict=True)))
    if not len(guards.waiting):
        return
    model = Model(stream, timeline.conditions)
    model.tasks["link"][parts[0].waiting] = parts[0].awaited
    narrowed = []
    if barriers and (fenced := barriers.of_all_pipes):
        # A barrier that costs little by itself would still undo the second buffer. A dear one is a cause of its own.
        if len(parts[1].waiting) or barriers.time_without(fenced) > (1 - DEAR_BARRIER) * timeline.total:
            narrowed = fenced
        barriers.follows[parts[1].waiting] = parts[1].awaited
        barriers.narrow(model, narrowed)
    critical = tasks["critical"] > 0
    weights = (np.isin(guards.waiting, tasks["cause"][critical]) | critical[guards.waiting]) + 1 / len(guards.waiting)
    if lines := inquiry.rank(guards.sites, weights, 0):
        by_view = np.bincount(guards.views, weights)
        views = sorted(np.flatnonzero(by_view), key=lambda view: -by_view[view])
        shared = np.isin(tasks["pipe"], tasks["pipe"][guards.waiting[guards.means != "queue"]])  # one flag, many loads
        buffers = [stream.views[view].buffer for view in (*views, *np.unique(moves.views[moves.single & shared]))]
        fields = {
            "buffers": list(dict.fromkeys(buffer.name for buffer in buffers)),
            "means": str(guards.means[np.isin(guards.sites, inquiry.sites_of(lines[:1]))][0]),
            "matmul": inquiry.is_matmul(lines[0]),
            "full": _full(inquiry, buffers),
            "barriers": sorted(line.line for line in narrowed),
        }
        yield Lead("missing-second-buffer", list(dict.fromkeys(lines + narrowed)), found.saving(model.run()), fields)


def _full(inquiry: Inquiry, doubled: list[Buffer]) -> str:
    """A memory that has no room for these buffers twice; empty if all have."""
    for space in {buffer.space: None for buffer in doubled}:
        used = max(buffer.end for buffer in inquiry.stream.buffers if buffer.space == space)
        extra = sum(end - start for start, end in {(each.start, each.end) for each in doubled if each.space == space})
        if used + extra > inquiry.chip.memory.get(space.name, np.inf):
            return space.name
    return ""
