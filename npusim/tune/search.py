"""`tune`: time every combination of parameters, then check the fastest."""

import itertools
import math
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any, Unpack

from npusim.errors import InputError
from npusim.tune import tables
from npusim.tune.runner import Runner, Settings, Space, checked_space, misfit
from npusim.tune.trials import Function, Trial

if TYPE_CHECKING:
    from matplotlib.figure import Figure

MOST_CANDIDATES = 100_000
MOST_CHECKED = 10  # if so many of the fastest are wrong, the fault is not in the tiling
CHECK_PATIENCE = 10  # values and a reference take much longer than timing


@dataclass(frozen=True)
class Tuning:
    chip: str
    trials: list[Trial]
    """One for each candidate, in the order of the space, after that of the function's defaults if it has them."""
    best: Trial | None
    """The fastest that passed its check."""
    checked: bool
    """Whether the best was run with values."""

    @property
    def ranked(self) -> list[Trial]:
        """Those that ran clean, fastest first. Of equally fast ones, that with the smaller buffers leads."""
        return _ranked(self.trials)

    @property
    def dropped(self) -> list[Trial]:
        return [trial for trial in self.trials if not trial.ok]

    @property
    def default(self) -> Trial | None:
        return None if self.trials[0].params else self.trials[0]

    @property
    def trade_offs(self) -> list[Trial]:
        """Those that no faster one matches in buffer use."""
        front: list[Trial] = []
        for trial in self.ranked:
            if not front or trial.buffer_bytes < front[-1].buffer_bytes:
                front.append(trial)
        return front

    def to_json(self) -> dict[str, Any]:
        front = {id(trial) for trial in self.trade_offs}
        return {
            "schema": 1,
            "chip": self.chip,
            "default_time_us": self.default and self.default.time_us,
            "best_time_us": self.best and self.best.time_us,
            "best": self.best and dict(self.best.params),
            "best_compared": bool(self.best and self.best.compared),
            "candidates": [vars(trial) | {"trade_off": id(trial) in front} for trial in self.ranked + self.dropped],
        }

    def plot(self) -> "Figure":
        """Time against buffer use, with the best trade-offs marked."""
        from npusim.tune.trade_offs import draw

        return draw(self)

    def table(self, rows: int = 10) -> str:
        return tables.tuning_text(self, rows)

    def __str__(self) -> str:
        return self.table()


def _ranked(trials: list[Trial]) -> list[Trial]:
    return sorted((trial for trial in trials if trial.ok), key=lambda trial: (trial.time_us, trial.buffer_bytes))


def tune(
    function: Function, space: Space, *, values: bool = False, check_best: bool = True, **settings: Unpack[Settings]
) -> Tuning:
    """Call `function` with every combination of the values in `space`, and rank them by simulated time.

    The function launches its kernels and returns (result, expected), or a check: a function that returns that pair
    or makes its own assertions. It may raise InputError to reject a combination.
    values: compute them for every candidate. A kernel needs this if floating-point data steers it.
    check_best: run the fastest with values and compare. If it fails, the next is tried.
    settings: chip, jobs, scheduler, timeout, results, progress.
    """
    lists = checked_space(function, space)
    if (count := math.prod(map(len, lists.values()))) > MOST_CANDIDATES:
        raise InputError(f"the space has {count:,} combinations, and the limit is {MOST_CANDIDATES:,}")
    candidates = [dict(zip(lists, combination, strict=True)) for combination in itertools.product(*lists.values())]
    if lists and not misfit(function, {}):
        candidates.insert(0, {})
    with Runner(function, settings) as runner:
        trials = runner.run("timing", candidates, values=values, timing=True)
        if values or not check_best:
            return Tuning(runner.chip.name, trials, next(iter(_ranked(trials)), None), values)
        for trial in _ranked(trials)[:MOST_CHECKED]:
            [check] = runner.run(
                "checking the fastest", [trial.params], values=True, timing=False, patience=CHECK_PATIENCE
            )
            trials[trials.index(trial)] = check = replace(check, time_us=trial.time_us) if check.ok else check
            if check.ok:
                return Tuning(runner.chip.name, trials, check, True)
        return Tuning(runner.chip.name, trials, None, True)
