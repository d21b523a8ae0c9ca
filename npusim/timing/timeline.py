"""When each record of a launch ran."""

import functools

import numpy as np

from npusim.isa.stream import Stream
from npusim.timing.model import Conditions, Model
from npusim.timing.state import NONE, Kind


class Timeline:
    """Times are in microseconds, and arrays have an element for each record.

    The instructions of a pipe start in order, but one may start before the last has ended. A flag or barrier starts
    when its pipe reaches it, and ends when it is raised or lets the pipe go on.
    """

    def __init__(self, stream: Stream, conditions: Conditions) -> None:
        self.stream, self.conditions = stream, conditions
        self.model = Model(stream, conditions)
        self.total = self.model.run()

    def _microseconds(self, field: str) -> np.ndarray:
        return self.model.tasks[field] / self.conditions.chip.mhz

    @functools.cached_property
    def start(self) -> np.ndarray:
        """When each starts; the launch's end if it never ran."""
        return np.where(self.model.tasks["end"] < 0, self.total, self._microseconds("start"))

    @functools.cached_property
    def end(self) -> np.ndarray:
        """When each ends; the launch's end if it never ran."""
        return np.where(self.model.tasks["end"] < 0, self.total, self._microseconds("end"))

    @functools.cached_property
    def busy(self) -> np.ndarray:
        """An instruction's time, less what the one before it covers; 0 for other records."""
        return self._microseconds("busy")

    @functools.cached_property
    def critical(self) -> np.ndarray:
        """The time that each spends on the critical path."""
        return self._microseconds("critical")

    @functools.cached_property
    def released_by(self) -> np.ndarray:
        """For a wait, the index of the set that released it; -1 for other records."""
        tasks = self.model.tasks
        return np.where(np.isin(tasks["kind"], (Kind.WAIT, Kind.CROSS_WAIT)), tasks["link"], NONE)
