"""The outcome of a search, as data."""

from dataclasses import dataclass
from typing import Any

from npusim.runtime.verdict import Verdict
from npusim.tune.trials import Trial


@dataclass(frozen=True)
class Ranking:
    """The trials of a search, and its winner."""

    chip: str
    trials: list[Trial]
    """One for each candidate, in the order of the space, after that of the function's defaults if it has them."""
    best: Trial | None
    """The fastest that passed its check."""
    checked: bool
    """Whether the best was run with values and every check."""
    has_default: bool

    @property
    def ranked(self) -> list[Trial]:
        """Those that ran clean, fastest first. Of equally fast ones, that with the smaller buffers leads."""
        return fastest_first(self.trials)

    @property
    def dropped(self) -> list[Trial]:
        """The candidates that failed, in the order of the search."""
        return [trial for trial in self.trials if not trial.ok]

    @property
    def default(self) -> Trial | None:
        """The trial of the function's own defaults, if the search had one."""
        return self.trials[0] if self.has_default else None

    @property
    def trade_offs(self) -> list[Trial]:
        """Those that no faster one matches in buffer use."""
        front: list[Trial] = []
        for trial in self.ranked:
            if not front or trial.buffer_bytes < front[-1].buffer_bytes:
                front.append(trial)
        return front

    @property
    def verdict(self) -> Verdict:
        """On the winner."""
        if self.best is None:
            why = "the fastest all failed their check" if self.ranked else "every candidate was dropped"
            return Verdict((f"no winner: {why}",), status=1)
        return Verdict(unchecked=(self.best.unchecked,) * bool(self.best.unchecked))

    def to_json(self) -> dict[str, Any]:
        """What `npusim tune --json` writes. Times are in microseconds."""
        front = {id(trial) for trial in self.trade_offs}
        return {
            "schema": 1,
            "chip": self.chip,
            "default_time_us": self.default and self.default.time_us,
            "best_time_us": self.best and self.best.time_us,
            "best": self.best and dict(self.best.params),
            "best_compared": bool(self.best and self.best.compared),
            "verdict": self.verdict.to_json(),
            "candidates": [vars(trial) | {"trade_off": id(trial) in front} for trial in self.ranked + self.dropped],
        }


def fastest_first(trials: list[Trial]) -> list[Trial]:
    """Those that ran clean."""
    return sorted((trial for trial in trials if trial.ok), key=lambda trial: (trial.time_us, trial.buffer_bytes))
