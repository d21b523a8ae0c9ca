"""Why a launch takes as long as it does, in words."""

import functools
import os
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from npusim.check.faults import phrase
from npusim.isa.stream import Location
from npusim.messages.writer import say
from npusim.timing.profile import OVERHEAD, LineTime, Profile, pipe_name

NOTABLE = 0.02  # of the launch's time; less is left out of the summary
SATURATED = 0.7  # a pipe or memory that is busy for this share of the time is what limits
WORTH_SPREADING = 0.75  # of the launch's time, with all cores at work
MOST_LINES = 3
SOURCE_WIDTH = 60


@dataclass(frozen=True)
class Cause:
    """Something that costs a launch time, with its line and the change to make."""

    cause: str
    """Its name, such as "short-rows"."""
    file: str
    line: int
    source: str
    saves_us: float
    """What mending it would save, at this line and the related ones. The savings of several causes do not add up."""
    message: str
    fix: str
    related: tuple[Location, ...]
    """The other lines to mend."""

    def __str__(self) -> str:
        lines = [_quote(each) for each in (Location(self.file, self.line, self.source), *self.related[:MOST_LINES])]
        if len(self.related) > MOST_LINES:
            lines.append(f"and {len(self.related) - MOST_LINES} more")
        return "\n  ".join([f"{self.cause}: {self.message}", *lines, f"fix: {self.fix}"])

    def to_json(self) -> dict[str, Any]:
        """One of a launch's "diagnosis"."""
        return vars(self) | {"related": [location._asdict() for location in self.related]}


class Diagnosis(Profile):
    """What limits a launch, with the figures that show it. Print it for a summary."""

    def __repr__(self) -> str:
        rows = [(f"save {_time(cause.saves_us)}", str(cause).splitlines()) for cause in self.causes[:MOST_LINES]]
        if others := self.causes[MOST_LINES:]:
            rows.append(("also", [", ".join(f"{cause.cause} {_time(cause.saves_us)}" for cause in others)]))
        return "\n".join(filter(None, [_table(rows), self.figures]))

    @functools.cached_property
    def causes(self) -> list[Cause]:
        """What costs time, the largest first."""
        from npusim.timing.causes import find_causes

        causes, language = [], self._timeline.stream.language
        for name, (first, *related), saves_us, fields in find_causes(self._timeline):
            message, fix = (say(phrase(each, **fields), language) for each in (name, f"{name}-fix"))
            causes.append(Cause(name, *first, saves_us, message, fix, tuple(related)))
        return causes

    @property
    def figures(self) -> str:
        """The summary without its causes."""
        bounds = [f"{name} {_time(us)} ({us / self._total:.1%})" for name, us in self.bounds_us.items()]
        rows = {
            "idle cores": self._idle_cores(),
            "chip's bounds": [f"{', '.join(bounds)} of the {_time(self._total)} taken"] if bounds else [],
            "limited by": [self.verdict],
            "pipes busy": _shares(self.pipes),
            "critical path": _shares({name: time / self._total for name, time in self.critical_path.items()}),
        }
        if not self._mostly_overhead:
            rows["longest lines"] = self._worst("on the critical path", lambda line: line.critical_us)
            rows["stalls"] = self._worst("idle", self._stall_of_limiting_pipe)
        return _table(list(rows.items()))

    def to_json(self) -> dict[str, Any]:
        """Its entries in a launch of `--json`."""
        lines = [
            line.location._asdict()
            | {"pipe": pipe_name(line.cube, line.pipe), "count": line.count}
            | {name: getattr(line, name) for name in ("busy_us", "stall_us", "critical_us")}
            for line in self.lines
        ]
        return {
            "diagnosis": [cause.to_json() for cause in self.causes],
            "bounds_us": self.bounds_us,
            "pipes_us": {name: share * self._total for name, share in self.pipes.items()},
            "lines": lines,
        }

    @property
    def verdict(self) -> str:
        """What limits the launch."""
        chip, pipe = self._timeline.conditions.chip, self.limiting_pipe
        if pipe is None or self._mostly_overhead:
            return "the launch and the issue of instructions: there is little work in each"
        verdict = f"{pipe}, busy {self.pipes[pipe]:.0%} of the time"
        if self.share_of_peak.get("HBM", 0) >= SATURATED * chip.timing["gm"]["hbm_read"]:
            return f"the bandwidth of HBM, through {verdict}"
        if self.pipes[pipe] < SATURATED:
            verdict = f"waiting: the busiest pipe is {verdict}"
        cube = pipe.startswith("cube")
        if (used := self._places[cube]) < (cores := chip.cube_cores if cube else chip.vector_cores):
            verdict += f", on {used} of {cores} cores"
        return verdict

    @property
    def _mostly_overhead(self) -> bool:
        return next(iter(self.critical_path), OVERHEAD) == OVERHEAD and max(self.pipes.values(), default=0) < SATURATED

    def _stall_of_limiting_pipe(self, line: LineTime) -> float:
        """Other pipes wait for that one, and lose nothing by it."""
        return line.stall_us * (pipe_name(line.cube, line.pipe) == self.limiting_pipe)

    def _worst(self, what: str, time: Callable[[LineTime], float]) -> list[str]:
        lines = sorted((line for line in self.lines if time(line) > NOTABLE * self._total), key=time, reverse=True)
        return [f"{line.pipe} {time(line):,.2f} us {what}: {_quote(line.location)}" for line in lines[:MOST_LINES]]

    def _idle_cores(self) -> list[str]:
        """No line of the kernel is to blame for these, so they are not among the causes."""
        from npusim.timing.causes.cores import time_if_even

        chip, cube = self._timeline.conditions.chip, self._places[True] > 0
        used, cores = self._places[cube], chip.cube_cores if cube else chip.vector_cores
        if used == cores or (spread := time_if_even(self._timeline, cores)) > WORTH_SPREADING * self._total:
            return []
        return [f"{cores - used} of {cores}: shared between {cores} blocks, this work could take {_time(spread)}"]


def _table(rows: list[tuple[str, list[str]]]) -> str:
    return "\n".join(f"{'' if i else title:13} {text}" for title, row in rows for i, text in enumerate(row))


def _time(us: float) -> str:
    return f"{us:,.{2 if us < 100 else 0}f} us"


def _shares(shares: dict[str, float]) -> list[str]:
    cells = [f"{name} {share:.{int(share < 0.1)}%}" for name, share in shares.items() if share >= NOTABLE]
    return [", ".join(cells)] if cells else []


def _quote(location: Location) -> str:
    source = location.source if len(location.source) <= SOURCE_WIDTH else location.source[: SOURCE_WIDTH - 3] + "..."
    return f"{os.path.basename(location.file)}:{location.line}  {source}"
