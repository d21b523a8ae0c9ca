"""One core's part of the report: every instruction and wait, and what each does to the core's memories."""

from collections import defaultdict
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from npusim.isa.machine import Pipe
from npusim.isa.stream import Location
from npusim.viz.activity import PIPE_ORDER
from npusim.viz.lanes import Lanes
from npusim.viz.memories import Occupancy, occupancies
from npusim.viz.report.balance import Balance
from npusim.viz.report.packing import pack
from npusim.viz.report.templates import render
from npusim.viz.scene import Captions


class Track(NamedTuple):
    """A pipe, with its count of instructions and the time for which it is busy."""

    pipe: Pipe
    instructions: int
    busy: float


class CorePage:
    """`marked` has the pipes that findings point at, and `line` numbers a source line."""

    def __init__(self, balance: Balance, core: int, marked: set[int], line: Callable[[Location], int]) -> None:
        activity = self.activity = balance.activities[core]
        activity.window, self.length, self.line, self.core = balance.window, balance.length, line, core
        self.name, self.captions = activity.stream.cores[self.core], Captions(activity)
        self.memories = [(memory, Lanes(memory)) for memory in occupancies(activity, self.core)]
        self._work = np.flatnonzero(activity.is_instruction)
        self._waits = np.flatnonzero(activity.is_wait & (activity.end > activity.start))
        used = marked | {pipe for _, pipe, _ in activity.pipes()}
        self.tracks = [self._track(pipe) for pipe in PIPE_ORDER if pipe in used]

    def _track(self, pipe: Pipe) -> Track:
        work = self._work[self.activity.pipe[self._work] == pipe]
        return Track(pipe, len(work), float(self.activity.busy[work].sum()))

    def aliases(self, memory: Occupancy) -> list[list[str]]:
        """By buffer: the other names under which it is used."""
        views, names = self.activity.stream.views, defaultdict[int, dict[str, None]](dict)
        for key in np.unique(memory.patches["buffer"].astype(int) * len(views) + memory.patches["view"]).tolist():
            names[key // len(views)][views[key % len(views)].name] = None
        return [[name for name in names[at] if name != buffer.name] for at, buffer in enumerate(memory.buffers)]

    def origin(self, site: int) -> Location | None:
        """The line of a call."""
        return next(iter(self.activity.stream.sites[site].locations), None)

    @property
    def html(self) -> str:
        """Its panels, with their labels and tables."""
        return render("core.html", page=self, captions=self.captions)

    def packed(self) -> dict[str, str]:
        """In two parts, since the view of all cores needs only the first."""
        row_of = np.cumsum(self.activity.is_instruction) - 1
        memories = [self._memory(memory, lanes, row_of) for memory, lanes in self.memories]
        return {"pipes": pack(self._pipes()), "memories": pack(memories)}

    def _pipes(self) -> dict[str, Any]:
        """The table of `rows` has the instructions and then the waits, each in the order of issue. Times are in cycles.

        Every column is a difference that a loop repeats: a row's bar begins a `gap` after the last of its track ended.
        """
        activity, rows = self.activity, np.r_[self._work, self._waits]
        rate = activity.run.chip.mhz if activity.timed else 1
        start, bar, end = (np.rint(times * rate) for times in (activity.start[rows], *activity.bars(rows)))
        track, gap = activity.pipe[rows] * 2 + ~activity.is_instruction[rows], bar.copy()
        for each in np.unique(track):
            own = np.flatnonzero(track == each)
            gap[own[1:]] -= end[own[:-1]]
        names, mnemonic = activity.mnemonics(rows)
        return {
            **{"html": self.html, "rate": rate, "mnemonics": names},
            "rows": {"track": track, "gap": gap, "length": end - bar, "lead": bar - start}
            | {"site": activity.site[rows], "mnemonic": mnemonic, "critical": activity.critical[rows]},
        }

    def _memory(self, memory: Occupancy, lanes: Lanes, row_of: np.ndarray) -> dict[str, Any]:
        patches, changes = memory.patches, np.flatnonzero(np.diff(memory.reserved, prepend=-1))
        row, views = row_of[patches["record"]], self.activity.stream.views
        return {
            **{"name": memory.memory, "capacity": memory.capacity, "ceiling": self.captions.ceiling(memory)[0]},
            "peak": {"time": memory.peak.time, "bytes": memory.peak.bytes},
            "reserved": {"time": memory.time[changes].tolist(), "bytes": memory.reserved[changes]},
            "buffers": [buffer._asdict() for buffer in memory.buffers],
            "views": {view: views[view].name for view in np.unique(patches["view"]).tolist()},
            **{"addresses": lanes.addresses, "levels": [position / lanes.height for position in lanes.positions]},
            "patches": {name: patches[name] for name in ("low", "high", "bytes", "padding", "state", "buffer", "view")}
            | {"step": np.diff(row, prepend=0)}
            | {"back": np.where(patches["previous"] < 0, -1, row - row_of[patches["previous"]])},
        }
