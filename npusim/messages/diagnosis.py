"""Why a launch takes as long as it does, in words."""

import os
from collections.abc import Callable, Iterator

from npusim.check.faults import phrase
from npusim.isa.stream import Location
from npusim.messages.writer import say
from npusim.timing.profile import OVERHEAD, LineTime, Profile, pipe_name

NOTABLE = 0.02  # of the launch's time; less is left out of the summary
SATURATED = 0.7  # a pipe or memory that is busy for this share of the time is what limits
MOST_LINES = 3
SOURCE_WIDTH = 60


class Diagnosis(Profile):
    """What limits a launch, with the figures that show it. Print it for a summary."""

    def __repr__(self) -> str:
        rows = {
            "limited by": [self.verdict],
            "pipes busy": _shares(self.pipes),
            "share of peak": _shares(self.share_of_peak, least=0),
            "critical path": _shares({name: time / self._total for name, time in self.critical_path.items()}),
            "longest lines": self._worst("on the critical path", lambda line: line.critical_us),
            "stalls": self._worst("idle", self._stall_of_limiting_pipe),
            "conflicts": self._worst("in UB bank conflicts", lambda line: line.conflict_us),
            "padding": self._worst("on padding", lambda line: line.padding_us),
            "barriers": list(self._barrier_advice()),
        }
        if self._mostly_overhead:
            del rows["longest lines"], rows["stalls"]
        return "\n".join(f"{'' if i else title:14}{text}" for title, row in rows.items() for i, text in enumerate(row))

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

    def _barrier_advice(self) -> Iterator[str]:
        for barrier in self.barriers:
            advice = say(phrase("barrier-advice", needs=barrier.needs), self._timeline.stream.language)
            yield f"costs {barrier.cost_us:,.2f} us and {advice}: {_quote(barrier.location)}"
        if len(self.barriers) > 1:
            yield f"mending these together saves up to {self._barriers.saving_us:,.2f} us"


def _shares(shares: dict[str, float], least: float = NOTABLE) -> list[str]:
    cells = [f"{name} {share:.{int(share < 0.1)}%}" for name, share in shares.items() if share >= least]
    return [", ".join(cells)] if cells else []


def _quote(location: Location) -> str:
    source = location.source if len(location.source) <= SOURCE_WIDTH else location.source[: SOURCE_WIDTH - 3] + "..."
    return f"{os.path.basename(location.file)}:{location.line}  {source}"
