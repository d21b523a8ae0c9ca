"""What is known of one launch."""

import functools
from collections.abc import Collection, Sequence
from dataclasses import dataclass, field
from typing import Any

from npusim.check.findings import Finding
from npusim.check.producers import Producers
from npusim.chips import Chip
from npusim.errors import InputError
from npusim.isa.stream import Stream
from npusim.runtime.results import Results
from npusim.timing.diagnosis import Diagnosis
from npusim.timing.model import Conditions
from npusim.timing.timeline import Timeline


@dataclass(eq=False)
class Run:
    kernel: str
    chip: Chip = field(repr=False)
    findings: list[Finding]
    instructions: dict[str, int]
    """By pipe, over all cores; flags and barriers are not counted."""
    bytes_moved: dict[str, int]
    """By route, such as "GM->UB"."""
    peak_bytes: dict[str, int]
    """By memory: the most that one core had reserved."""
    finished: bool
    """False if a fault or an exception ended the launch early."""
    _stream: Stream = field(repr=False)
    _results: Results = field(repr=False)
    _timed: bool = field(repr=False)
    """Whether the Device asks for simulated time."""
    _auto_sync: bool = field(default=True, repr=False)

    @property
    def time_us(self) -> float | None:
        """Simulated time, from an empty L2. None if the Device was not timing, or the launch did not finish."""
        return self._timeline.total if self.finished and self._timeline else None

    @functools.cached_property
    def diagnosis(self) -> Diagnosis | None:
        """Where the time went; print it for a summary. None where `time_us` is."""
        return Diagnosis(self._timeline) if self.finished and self._timeline else None

    def time_with(self, *, in_l2: Collection[str] = (), dirty_l2: float = 0.0) -> float | None:
        """The time in microseconds had other kernels run just before.

        in_l2: the names of the arguments that they left in L2.
        dirty_l2: the share of the rest of L2 that they wrote, which goes out to HBM as this launch evicts it.
        """
        in_l2 = [in_l2] if isinstance(in_l2, str) else in_l2
        names = [buffer.label for buffer in self._stream.buffers if buffer.memory >= 0]
        if unknown := [name for name in in_l2 if name not in names]:
            raise InputError(f"{self.kernel} has no tensor argument {unknown[0]!r}: it has {', '.join(names)}")
        if not 0 <= dirty_l2 <= 1:
            raise InputError(f"dirty_l2 is a share from 0 to 1, not {dirty_l2}")
        conditions = Conditions(self.chip, self._auto_sync, in_l2, dirty_l2)
        return Timeline(self._stream, conditions).total if self.finished else None

    @functools.cached_property
    def _timeline(self) -> Timeline | None:
        """As far as the launch got."""
        return Timeline(self._stream, Conditions(self.chip, self._auto_sync)) if self._timed else None

    @property
    def errors(self) -> list[Finding]:
        return [finding for finding in self.findings if finding.severity == "error"]

    def producers(self, tensor: Any, index: int | Sequence[int]) -> Producers:
        """The instructions and source lines that made one element.

        tensor: an argument, a view into one, or its name.
        index: a tuple, or one number for a flat index.
        """
        return self._results.producers(tensor, index)

    def assert_close(self, tensor: Any, expected: Any, *, atol: float | None = None, rtol: float | None = None) -> None:
        """Compare an argument with what it should hold; NaN fails. The error names the lines behind a wrong element."""
        self._results.assert_close(tensor, expected, atol, rtol)

    def _repr_html_(self) -> str:
        from npusim import viz  # only a notebook needs it

        return viz.notebook_html(self)

    def to_json(self) -> dict[str, Any]:
        return {
            "kernel": self.kernel,
            "chip": self.chip.name,
            "time_us": self.time_us,
            "instructions": self.instructions,
            "bytes_moved": self.bytes_moved,
            "peak_bytes": self.peak_bytes,
            "findings": [finding.to_json() for finding in self.findings],
        }
