"""What a figure or a report shows of a launch, and its captions."""

import itertools
from collections import Counter
from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from npusim.errors import InputError
from npusim.isa.machine import Pipe
from npusim.messages import phrases
from npusim.runtime import Run
from npusim.viz.activity import Activity, Cores, Window, choose_cores
from npusim.viz.lanes import Lanes, shorten
from npusim.viz.memories import Occupancy, occupancies, space_named
from npusim.viz.units import byte_size, duration, percent

MOST_ROUNDS = 24  # of a kernel's loop that can be told apart across a figure
CLOSE_UP_ROUNDS = 8
AVERAGED_FROM = 60  # rounds; colours would run together
ROUNDS_PER_STEP, MOST_STEPS = 4, 60
PIPE_JOBS = {
    Pipe.MTE2: "load",
    Pipe.MTE1: "L1 to L0",
    Pipe.M: "cube",
    Pipe.V: "vector",
    Pipe.FIX: "fixpipe",
    Pipe.MTE3: "store",
    Pipe.S: "scalar",
}


class View(NamedTuple):
    window: Window
    steps: int = 0
    """If not 0, the window is drawn as this many averages."""


def subtitle(run: Run) -> str:
    """The chip, the cores, and the size of the launch."""
    kinds = Counter("cube core" if name.cube else "vector core" for name in run._stream.cores)
    cores = " and ".join(phrases.counted(count, kind) for kind, count in kinds.items())
    parts = [run.chip.name, cores, phrases.counted(sum(run.instructions.values()), "instruction")]
    return " · ".join(parts + ([] if run.time_us is None else [f"{duration(run.time_us, 'µs')} simulated"]))


class Captions:
    """The words beside a memory's panels."""

    def __init__(self, activity: Activity) -> None:
        self.activity = activity

    @property
    def unit(self) -> str:
        return "µs" if self.activity.timed else "instructions"

    def moment(self, time: float) -> str:
        return duration(time, self.unit) if self.activity.timed else f"instruction {time + 1:,.0f}"

    def ceiling(self, memory: Occupancy) -> tuple[int, str]:
        """The top of the scale of bytes, and what it is. Under a capacity far above them, curves would be flat."""
        reserved = int(memory.reserved.max())
        if 0 < reserved < memory.capacity / 4:
            return reserved, f"1/{memory.capacity / reserved:,.0f} of capacity"
        return max(reserved, memory.capacity), "capacity" if reserved <= memory.capacity else "over capacity"

    def reserved_caption(self, memory: Occupancy) -> str:
        reserved, padding = int(memory.reserved.max()), int(memory.padding.max())
        text = f"{byte_size(reserved)} of {byte_size(memory.capacity)} reserved ({percent(reserved, memory.capacity)})"
        text += f", {byte_size(memory.mean_live)} live on average" * self.activity.timed
        return text + f", up to {byte_size(padding)} of padding" * (padding > 0)

    def peak_caption(self, memory: Occupancy, width: int | None = None) -> str:
        """With every owner, or those that fit into `width` characters."""
        peak = memory.peak
        if not peak.bytes:
            return "never used"
        owners = [f"{shorten(name) if width else name} {byte_size(size)}" for name, size in peak.owners.items()]
        fitting = sum(not width or end <= width for end in itertools.accumulate(len(owner) + 2 for owner in owners))
        owners[fitting:] = [f"{len(owners) - fitting:,} more"] * (fitting < len(owners))
        return f"peak {byte_size(peak.bytes)} live at {self.moment(peak.time)}: {', '.join(owners)}"


class Scene(Captions):
    """The cores of one figure."""

    def __init__(self, run: Run, core: Cores, memories: Iterable[str] | None = None) -> None:
        self.run, self.names = run, run._stream.cores
        super().__init__(Activity(run, choose_cores(run, core)))
        found = [memory for number in self.activity.cores for memory in occupancies(self.activity, number)]
        if memories is not None:
            wanted = [space_named(name).name for name in ([memories] if isinstance(memories, str) else memories)]
            found = [memory for memory in found if memory.memory in wanted]
            if absent := [name for name in wanted if all(memory.memory != name for memory in found)]:
                where = phrases.cores(self.names[number] for number in self.activity.cores)
                raise InputError(f"nothing is reserved in {absent[0]} on {where}")
        self.memories = [(memory, Lanes(memory)) for memory in sorted(found, key=lambda memory: memory.memory != "UB")]
        self.pipes = self.activity.pipes()

    @property
    def axis_title(self) -> str:
        return "simulated time (µs)" if self.activity.timed else "instructions, in the order that they ran"

    def pipe_label(self, core: int, pipe: Pipe) -> str:
        name = self.names[core]
        return f"{'cube' if name.cube else 'vector'} {name.number}  {pipe.name}"

    def pipe_share(self, pipe: Pipe, records: np.ndarray) -> str:
        activity = self.activity
        if not activity.timed:
            return f"{activity.is_instruction[records].sum():,}"
        if pipe == Pipe.S:
            return ""  # most of its work is issuing instructions, which is not drawn
        return percent(activity.busy[records].sum(), activity.window[1] - activity.window[0])

    def views(self) -> list[View]:
        """The whole launch; and a few rounds from its middle, if its loop goes round too often to be seen whole."""
        activity = self.activity
        moves = activity.is_instruction & np.isin(activity.pipe, [Pipe.MTE2, Pipe.MTE3, Pipe.FIX])
        rounds = 0.0
        for core in activity.cores:
            counts = np.bincount(activity.site[moves & (activity.core == core)])
            rounds = max(rounds, float(np.median(counts[counts > 1])) if (counts > 1).any() else 0)
        if rounds <= MOST_ROUNDS:
            return [View(activity.window)]
        first, last = activity.window
        width = (last - first) * CLOSE_UP_ROUNDS / rounds
        start = min(float(np.quantile(activity.start[moves], 0.5, method="lower")), last - width)
        steps = min(int(rounds) // ROUNDS_PER_STEP, MOST_STEPS) if rounds > AVERAGED_FROM else 0
        return [View(activity.window, steps), View((start, start + width))]
