"""Where a launch's time goes, by pipe and by source line."""

import functools
from collections import defaultdict
from typing import NamedTuple

import numpy as np

from npusim.isa.machine import PIPES, Pipe
from npusim.isa.stream import Location
from npusim.timing.barriers import Barrier, Barriers
from npusim.timing.state import Kind
from npusim.timing.timeline import Timeline

AT_ONCE = 1 << 18  # tasks, to keep the temporaries small
OVERHEAD = "launch, issue and flags"
NOWHERE = Location("", 0, "")
# The vendor profiler's name for each pipe, in the order of its columns.
CUBE_COLUMNS = {
    Pipe.M: "cube",
    Pipe.S: "scalar",
    Pipe.MTE1: "mte1",
    Pipe.MTE2: "mte2",
    Pipe.MTE3: "mte3",
    Pipe.FIX: "fixpipe",
}
VECTOR_COLUMNS = {Pipe.V: "vec", Pipe.S: "scalar", Pipe.MTE2: "mte2", Pipe.MTE3: "mte3"}


class LineTime(NamedTuple):
    """What one source line does to one pipe. Times but `critical_us` are means over the cores of the kind."""

    location: Location
    pipe: str
    cube: bool
    count: int  # type: ignore[assignment]
    """Of instructions, over all cores."""
    busy_us: float
    stall_us: float
    """How long the pipe had nothing to do because this line waited."""
    critical_us: float
    conflict_us: float
    """The part of `busy_us` lost to UB bank conflicts."""
    padding_us: float
    """The part spent on masked lanes, on padding bytes, and on the unused rows and columns of fractals."""


class Profile:
    """The figures behind a Diagnosis. Each is worked out when it is first asked for."""

    def __init__(self, timeline: Timeline) -> None:
        self._timeline, self._tasks, self._cores = timeline, timeline.model.tasks, timeline.model.cores
        self._mhz, self._total = timeline.conditions.chip.mhz, timeline.total
        # Blocks that take turns on a core count as that one core.
        cube = self._cores["cube"][: timeline.model.place_count]
        self._places = {True: int(cube.sum()), False: int((cube == 0).sum())}

    @functools.cached_property
    def _busy(self) -> np.ndarray:
        """Microseconds by core and pipe."""
        tasks, shape = self._tasks, (len(self._cores), PIPES)
        busy = np.bincount(tasks["core"] * PIPES + tasks["pipe"], tasks["busy"], shape[0] * PIPES).reshape(shape)
        busy[:, Pipe.S] += np.bincount(tasks["core"], tasks["issue"], shape[0])
        return busy / self._mhz

    @functools.cached_property
    def pipes(self) -> dict[str, float]:
        """The share of the time for which each pipe is busy, such as "cube MTE2"; means over cores, busiest first."""
        shares = {
            pipe_name(cube, pipe.name): self._busy[self._cores["cube"] == cube, pipe].sum() / places / self._total
            for cube, places in self._places.items()
            for pipe in Pipe
            if places and self._total
        }
        return {name: float(share) for name, share in sorted(shares.items(), key=lambda item: -item[1]) if share}

    @property
    def limiting_pipe(self) -> str | None:
        """The busiest; None if none did anything."""
        return next(iter(self.pipes), None)

    @functools.cached_property
    def share_of_peak(self) -> dict[str, float]:
        """Useful work of the cube and vector units and traffic of HBM, against what the whole chip could do."""
        chip, model, tasks = self._timeline.conditions.chip, self._timeline.model.struct, self._tasks
        useful = np.bincount(tasks["pipe"], tasks["work"] - tasks["conflict"] - tasks["padding"], PIPES)
        useful[Pipe.M] -= model["cube_interval"] * sum(line.count for line in self.lines if line.pipe == "M")
        cycles = {
            "cube": useful[Pipe.M] / chip.cube_cores,
            "vector": useful[Pipe.V] / chip.vector_cores,
            "HBM": (model["hbm_read_bytes"] + model["hbm_written_bytes"]) / model["hbm_peak"],
        }
        return {name: float(time / self._mhz / self._total) for name, time in cycles.items() if time > 0}

    @property
    def bounds_us(self) -> dict[str, float]:
        """The least time that the whole chip needs for that work and traffic, the longest first."""
        shares = sorted(self.share_of_peak.items(), key=lambda item: -item[1])
        return {name: share * self._total for name, share in shares}

    @functools.cached_property
    def lines(self) -> list[LineTime]:
        """Busiest first."""
        sites = self._timeline.stream.sites
        table = np.zeros((len(sites) * 2 * PIPES, 6))
        for first in range(0, len(self._tasks), AT_ONCE):
            table += self._sums(first, len(table))
        totals = defaultdict[tuple[Location, str, bool], np.ndarray](lambda: np.zeros(6))
        for key in np.flatnonzero(table.any(axis=1)):
            site, cube, pipe = np.unravel_index(key, (len(sites), 2, PIPES))
            places = self._places[bool(cube)]
            location = next(iter(sites[site].locations), NOWHERE)
            totals[location, Pipe(int(pipe)).name, bool(cube)] += table[key] / (1, places, places, 1, places, places)
        lines = [LineTime(*key, int(row[0]), *row[1:].tolist()) for key, row in totals.items()]
        return sorted(lines, key=lambda line: -line.busy_us)

    def _sums(self, first: int, rows: int) -> np.ndarray:
        """LineTime's figures over some of the tasks, with a row for each site, kind of core and pipe."""
        tasks = self._tasks
        indices = first + np.flatnonzero(tasks["kind"][first : first + AT_ONCE] <= Kind.TRANSFER)
        instructions = tasks.take(indices)
        lanes = self._cores["cube"][instructions["core"]] * PIPES + instructions["pipe"]
        cause = instructions["cause"]
        waited = (cause >= 0) & (tasks["kind"][cause] > Kind.TRANSFER) & (tasks["core"][cause] == instructions["core"])
        own, blamed = (tasks["site"][at] * 2 * PIPES + lanes for at in (indices, np.where(waited, cause, indices)))
        times = [
            np.bincount(blamed if name == "idle" else own, instructions[name], rows) / self._mhz
            for name in ("busy", "idle", "critical", "conflict", "padding")
        ]
        return np.stack([np.bincount(own, minlength=rows), *times], axis=1)

    @functools.cached_property
    def critical_path(self) -> dict[str, float]:
        """Microseconds of the chain of instructions that sets the launch's time, by pipe, longest first."""
        times = defaultdict[str, float](float)
        for line in self.lines:
            times[pipe_name(line.cube, line.pipe)] += line.critical_us
        times[OVERHEAD] = self._total - sum(times.values())
        return {name: time for name, time in sorted(times.items(), key=lambda item: -item[1]) if time > 0}

    @functools.cached_property
    def barriers(self) -> list[Barrier]:
        """The dearest of those that could go or be narrowed, if together they cost 1% of the time or more."""
        return Barriers(self._timeline).priced()

    def pipe_rows(self) -> list[dict[str, object]]:
        """A row for each core, under the column names of the vendor profiler's PipeUtilization.csv."""
        rows = []
        for number, name in enumerate(self._timeline.stream.cores):
            cycles = float(self._cores["end"][number] - self._cores["start"][number])
            vector = (
                name.number % max(self._places[False] // max(self._places[True], 1), 1) if self._places[True] else 0
            )
            row: dict[str, object] = {
                "block_id": name.block,
                "sub_block_id": "cube0" if name.cube else f"vector{vector}",
            }
            for kind, columns, own in (("aic", CUBE_COLUMNS, name.cube), ("aiv", VECTOR_COLUMNS, not name.cube)):
                figures = {"time(us)": cycles / self._mhz, "total_cycles": round(cycles)}
                for pipe, column in columns.items():
                    busy = float(self._busy[number, pipe])
                    figures |= {f"{column}_time(us)": busy, f"{column}_ratio": busy * self._mhz / (cycles or 1)}
                row |= {f"{kind}_{key}": round(value, 6) if own else "NA" for key, value in figures.items()}
            rows.append(row)
        return rows


def pipe_name(cube: bool, pipe: str) -> str:
    """Such as "cube MTE2"."""
    return f"{'cube' if cube else 'vector'} {pipe}"
