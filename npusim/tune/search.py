"""`tune`: time every combination of parameters, then check the fastest."""

import itertools
import math
from typing import TYPE_CHECKING, Unpack

from npusim.errors import InputError
from npusim.tune import tables
from npusim.tune.ranking import Ranking, fastest_first
from npusim.tune.runner import Runner, Settings, Space, checked_space, misfit
from npusim.tune.trials import Function, Params, Trial

if TYPE_CHECKING:
    from matplotlib.figure import Figure

MOST_CANDIDATES = 100_000
MOST_CHECKED = 10  # if so many of the fastest are wrong, the fault is not in the tiling
CHECK_PATIENCE = 10  # values and a reference take much longer than timing


class Tuning(Ranking):
    """A ranking that can show itself."""

    def plot(self) -> "Figure":
        """Time against buffer use, with the best trade-offs marked."""
        from npusim.tune.trade_offs import draw

        return draw(self)

    def table(self, rows: int = 10) -> str:
        """The ranking as text, with the `rows` fastest candidates."""
        return tables.tuning_text(self, rows)

    def __str__(self) -> str:
        return self.table()


def tune(
    function: Function, space: Space, *,
    values: bool = False, check_best: bool = True, default: Params | None = None, **settings: Unpack[Settings],
) -> Tuning:  # fmt: skip
    """Call `function` with every combination of the values in `space`, and rank them by simulated time.

    The function launches its kernels and returns (result, expected), several of those, or a check: a function that
    returns them or makes its own assertions. It may raise InputError to reject a combination.
    values: compute them for every candidate. The search does so by itself once it sees that data steers the kernel.
    check_best: run the fastest with values and compare. If it fails, the next is tried.
    default: the parameters of the candidate to measure the others against. Unless given, they are those that have
        one value, with the function's own defaults for the rest.
    settings: chip, jobs, scheduler, timeout, results, progress.
    """
    lists = checked_space(function, space)
    if (count := math.prod(map(len, lists.values()))) > MOST_CANDIDATES:
        raise InputError(f"the space has {count:,} combinations, and the limit is {MOST_CANDIDATES:,}")
    candidates: list[Params] = [dict(zip(lists, row, strict=True)) for row in itertools.product(*lists.values())]
    if default is None:
        default = {name: options[0] for name, options in lists.items() if len(options) == 1}
    if has_default := len(default) < len(lists) and not misfit(function, {}):
        candidates.insert(0, dict(default))
    with Runner(function, settings) as runner:
        outcome = None if values else _search_blind(runner, candidates, check_best)
        if outcome is None:
            patience = 1 if values else CHECK_PATIENCE
            trials = runner.run("timing with values", candidates, values=True, timing=True, patience=patience)
            outcome = trials, next(iter(fastest_first(trials)), None)
    trials, best = outcome
    return Tuning(runner.chip.name, trials, best, bool(best and not best.unchecked), has_default)


def _search_blind(runner: Runner, candidates: list[Params], check: bool) -> tuple[list[Trial], Trial | None] | None:
    """The trials without values, and the best. None if it turns out that values steer the function."""
    trials = runner.run("timing", candidates, values=False, timing=True)
    if any(trial.needs_values for trial in trials) or all(trial.status == "timeout" for trial in trials):
        return None
    for trial in fastest_first(trials)[:MOST_CHECKED]:
        if not check:
            return trials, trial
        [again] = runner.run("checking the fastest", [trial.params], values=True, timing=True, patience=CHECK_PATIENCE)
        if again.ok and again.time_us != trial.time_us:
            return None
        trials = [again if other is trial else other for other in trials]
        if again.ok:
            return trials, again
    return trials, None
