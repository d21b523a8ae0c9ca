"""All the cores of a launch at once: when each works, and how evenly they share the work."""

from collections.abc import Iterator
from functools import cached_property
from typing import NamedTuple

import numpy as np

from npusim.isa.machine import Pipe
from npusim.messages.phrases import counted
from npusim.runtime import Run
from npusim.viz import raster
from npusim.viz.activity import PIPE_ORDER, Activity, Window
from npusim.viz.units import duration


class Load(NamedTuple):
    """One core's. `working` is the time in which any of its pipes runs an instruction."""

    start: float
    end: float
    working: float
    instructions: int


class Balance:
    """Without simulated time, each core counts its own instructions."""

    def __init__(self, run: Run) -> None:
        self.run, self.names = run, run._stream.cores
        owners = np.ascontiguousarray(run._stream.records()["core"])
        counts = np.bincount(owners, minlength=len(self.names))
        self.records = np.split(np.argsort(owners, kind="stable"), np.cumsum(counts)[:-1])
        """By core: the places of its records in the stream."""
        self.activities = [Activity(run, [core], records) for core, records in enumerate(self.records)]
        self.loads = [_load(activity) for activity in self.activities]
        self.order = sorted(range(len(self.names)), key=lambda core: (not self.names[core].cube, core))
        used = {cube: set[int]() for cube in (False, True)}
        for name, activity in zip(self.names, self.activities, strict=True):
            used[name.cube].update(np.flatnonzero(np.bincount(activity.pipe[activity.is_instruction])).tolist())
        self.stripes = [[pipe for pipe in PIPE_ORDER if pipe in (used[cube] - {Pipe.S} or {Pipe.S})] for cube in used]
        """The pipes that are drawn for a vector core, and for a cube core."""

    @cached_property
    def span(self) -> Window:
        """From the launch's start to its end, or only while its cores run if most of the picture would be empty."""
        first = min((load.start for load, own in zip(self.loads, self.records, strict=True) if len(own)), default=0.0)
        last = max(load.end for load in self.loads)
        if self.run.time_us and last - first >= self.run.time_us / 2:
            return 0.0, self.run.time_us
        return first, last if last > first else first + (0.01 if self.run._timeline else 1)

    @property
    def length(self) -> float:
        """What the shares of a launch are shares of."""
        return self.run.time_us or self.span[1] - self.span[0]

    @property
    def window(self) -> Window:
        """A launch that stopped early gets room in which to show who was left waiting."""
        first, last = self.span
        return first, last + (last - first) * 0.3 * (not self.run.finished)

    def overview(self, steps: int) -> list[np.ndarray]:
        """By core: for each of its stripes in turn, the busy part of each step of the window, out of 100."""
        shares = []
        for name, activity in zip(self.names, self.activities, strict=True):
            pipes = self.stripes[name.cube]
            stripe = np.array([pipes.index(pipe) if pipe in pipes else -1 for pipe in Pipe])[activity.pipe]
            work = np.flatnonzero(activity.is_instruction & (stripe >= 0))
            shape = len(pipes), steps
            busy = raster.coverage(*activity.bars(work), stripe[work], stripe[work] + 1, self.window, shape)
            shares.append(np.ceil(busy * 100 - 0.01).astype(np.uint8))
        return shares

    def captions(self) -> Iterator[str]:
        """The imbalance among the cores of each kind."""
        chip = self.run.chip
        for cube, kind, present in ((True, "cube", chip.cube_cores), (False, "vector", chip.vector_cores)):
            loads = {core: load for core, load in enumerate(self.loads) if self.names[core].cube == cube}
            if not loads:
                continue
            text = f"{len(loads)} of the chip's {present} {kind} cores"
            if len(loads) > present:
                text = f"{len(loads):,} {kind} blocks take turns on {present} cores"
            busiest = max(loads, key=lambda core: loads[core].working)
            mean = np.mean([load.working for load in loads.values()])
            if len(loads) > 1 and mean:
                text += (
                    f": the busiest, {self.names[busiest]}, works {loads[busiest].working / mean:.2f} times the mean"
                )
                if self.run._timeline:
                    ends = [load.end for load in loads.values()]
                    text += f", and they end between {duration(min(ends), 'µs')} and {duration(max(ends), 'µs')}"
            if idle := sum(not load.instructions for load in loads.values()):
                text += f"; {counted(idle, 'core')} ran no instruction"
            yield text + "."


def _load(activity: Activity) -> Load:
    if not len(activity.number):
        return Load(0.0, 0.0, 0.0, 0)
    start, end = activity.bars(np.flatnonzero(activity.is_instruction))
    order = np.argsort(start, kind="stable")
    reached = np.maximum.accumulate(end[order])
    working = np.maximum(reached - np.maximum(start[order], np.r_[0, reached][:-1]), 0).sum()
    return Load(float(activity.start.min()), float(activity.end.max()), float(working), len(order))
