"""A predicted time is a weighted sum over simulated launches."""

import statistics
from collections.abc import Callable, Collection
from typing import NamedTuple

from npusim import Run
from npusim.runtime import current_device

# Two figures of how times were taken, both fitted: the share of L2 that a training step's earlier kernels or a flush
# have left to be written back, and the gap between launches that a host's loop counts as well.
DIRTY = {"in_model": 0.6, "flushed": 0.2}
LOOP_GAP_US = 3.5


class Term(NamedTuple):
    run: Run
    weight: float = 1.0


Estimate = list[Term]


def launches(call: Callable[[], object]) -> Estimate:
    """Each launch that `call` makes, once."""
    runs = current_device().runs
    before = len(runs)
    call()
    return [Term(run) for run in runs[before:]]


def scaled(estimate: Estimate, factor: float) -> Estimate:
    return [Term(run, weight * factor) for run, weight in estimate]


def extrapolated(simulate: Callable[[int], Estimate], full: int, most: float) -> Estimate:
    """The time of `full` passes through a loop, on the line through those of `most` and half as many."""
    half = max(int(most) // 2, 1)
    if full <= 3 * half:
        return simulate(full)
    steps = full / half - 1
    return scaled(simulate(half), 1 - steps) + scaled(simulate(2 * half), steps)


def with_l2(estimate: Estimate, resident: Collection[str] | bool, dirty: float = 0.0) -> Estimate:
    return [Term(run.with_l2(resident, dirty), weight) for run, weight in estimate]


def microseconds(estimate: Estimate, metric: str, timer: str) -> float:
    return sum(weight * _time(run, metric) for run, weight in estimate) + LOOP_GAP_US * (timer == "event_loop")


def _time(run: Run, metric: str) -> float:
    """Times that are taken inside the cores leave out the launch."""
    assert run.time_us is not None and run.diagnosis is not None
    if "ai" not in metric and metric not in ("loop_time", "system_counter"):
        return run.time_us
    rows = run.diagnosis.pipe_rows()
    times = [time for row in rows for kind in ("aic", "aiv") if isinstance(time := row[f"{kind}_time(us)"], float)]
    return max(times) if metric.startswith("max") else statistics.mean(times)
