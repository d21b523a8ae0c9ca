"""Runs a subject with its records replaced, and gives each mutant a verdict."""

import contextlib
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple
from unittest.mock import patch

import numpy as np

import npusim
from mutation import mutants, schedules
from mutation.mutants import Mutant
from npusim.isa.stream import Stream
from npusim.runtime.executor import Executor
from npusim.runtime.scheduler import Scheduler

Subject = Callable[[], np.ndarray]
"""Makes one launch, whose course depends on no value that the launch computes, and returns its output."""


class Verdict(NamedTuple):
    """Whether the sanitizer reported a mutant, and whether its output can be wrong."""

    reported: bool
    wrong: bool
    """Under some legal schedule."""


@contextlib.contextmanager
def replaced(records: np.ndarray) -> Iterator[None]:
    """The kernel runs as ever and sets up its memories, but these records are replayed in place of its own."""
    executors, run_cores = list[Executor](), Scheduler.run

    def hold(executor: Executor, *_: Any) -> None:
        executors[:] = [executor]

    def run(scheduler: Scheduler) -> bool:
        with patch.multiple(Executor, flush=hold, submit=hold, then=hold):
            ended = run_cores(scheduler)
        executors[0].pending[:] = [records.tobytes()]
        return ended

    with patch.object(Scheduler, "run", run):
        yield


def _outcome(subject: Subject, records: np.ndarray, check: bool) -> tuple[bytes, list[npusim.Finding]]:
    with npusim.Device(check=check, timing=False, keep_going=True) as device, replaced(records):
        output = subject()
    return output.tobytes(), [finding for finding in device.runs[0].findings if finding.severity != "note"]


class Trial:
    """A subject, with its sound stream and output."""

    def __init__(self, subject: Subject) -> None:
        with npusim.Device(timing=False) as device:
            self.subject, self.expected = subject, subject().tobytes()
            subject()  # the first launch numbers its calls differently, since it prepares each helper on the way
        self.stream: Stream = device.runs[1]._stream
        assert self.judge(Mutant("none", "", "", self.stream.records())) == (False, False), "it must start out sound"

    def mutants(self) -> Iterator[Mutant]:
        """Every removal and shift."""
        yield from mutants.removals(self.stream)
        yield from mutants.shifts(self.stream)

    def judge(self, mutant: Mutant) -> Verdict:
        """Replay the mutant under the sanitizer, and under other schedules if need be."""
        output, findings = _outcome(self.subject, mutant.records, check=True)
        if output != self.expected or (findings and mutant.kind in ("offset", "length")):
            return Verdict(bool(findings), output != self.expected)
        return Verdict(bool(findings), self._can_go_wrong(mutant.records))

    def _can_go_wrong(self, records: np.ndarray) -> bool:
        needs = schedules.prerequisites(records)
        orders = (schedules.order(records, needs, priority) for priority in schedules.priorities(records))
        outputs = (_outcome(self.subject, mutants.taken(records, order), check=False)[0] for order in orders)
        return any(output != self.expected for output in outputs)
