"""What is known of one launch."""

import functools
from collections import defaultdict
from collections.abc import Collection, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from npusim.chips import Chip
from npusim.errors import InputError
from npusim.isa.machine import Space
from npusim.isa.stream import Stream
from npusim.messages.diagnosis import Diagnosis
from npusim.messages.findings import Finding
from npusim.messages.producers import Producers
from npusim.runtime.results import Results
from npusim.runtime.verdict import Verdict
from npusim.timing.model import Conditions
from npusim.timing.timeline import Timeline


@dataclass(eq=False)
class Run:
    """The result of a launch: its findings, its figures and its simulated time."""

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
    checked: bool = field(default=True, repr=False, kw_only=True)
    """Whether the sanitizer ran."""
    has_values: bool = field(default=True, repr=False, kw_only=True)
    ignored: frozenset[str] = field(default=frozenset(), repr=False, kw_only=True)
    """The kinds of finding that the Device left out, and those of errors that a comment silenced."""
    exception: str = field(default="", repr=False, kw_only=True)
    """The Python error that ended the kernel, with its line."""
    stream_file: Path | None = field(default=None, repr=False, kw_only=True)
    """Where the launch was saved, if its Device saves streams."""
    _kept_going: bool = field(default=False, repr=False, kw_only=True)
    _in_l2: tuple[str, ...] = field(default=(), repr=False, kw_only=True)
    _dirty_l2: float = field(default=0.0, repr=False, kw_only=True)

    @property
    def time_us(self) -> float | None:
        """Simulated time; L2 starts empty. None if the Device was not timing, or the launch did not finish."""
        return self._timeline.total if self.finished and self._timeline else None

    @functools.cached_property
    def diagnosis(self) -> Diagnosis | None:
        """Where the time went; print it for a summary. None where `time_us` is."""
        return Diagnosis(self._timeline) if self.finished and self._timeline else None

    def with_l2(self, resident: Collection[str] | bool = False, dirty: float = 0.0) -> "Run":
        """The same launch, timed as if other kernels had run just before.

        resident: the names of the arguments that they left in L2, or True for all.
        dirty: the share of the rest of L2 that they wrote, which goes out to HBM as this launch evicts it.
        """
        names = [buffer.label for buffer in self._stream.buffers if buffer.memory >= 0]
        if isinstance(resident, bool | str):
            resident = names * resident if isinstance(resident, bool) else [resident]
        if unknown := [name for name in resident if name not in names]:
            raise InputError(f"{self.kernel} has no tensor argument {unknown[0]!r}: it has {', '.join(names)}")
        if not 0 <= dirty <= 1:
            raise InputError(f"dirty is a share from 0 to 1, not {dirty}")
        return replace(self, _timed=True, _in_l2=(*resident,), _dirty_l2=dirty)

    @functools.cached_property
    def _timeline(self) -> Timeline | None:
        """As far as the launch got."""
        conditions = Conditions(self.chip, self._auto_sync, self._in_l2, self._dirty_l2)
        return Timeline(self._stream, conditions) if self._timed else None

    @property
    def errors(self) -> list[Finding]:
        """The findings of severity "error"."""
        return [finding for finding in self.findings if finding.severity == "error"]

    @property
    def verdict(self) -> Verdict:
        """Passed, failed or not checked, with the reasons."""
        return Verdict.of([self])

    def producers(self, tensor: Any, index: int | Sequence[int]) -> Producers:
        """The instructions and source lines that made one element.

        tensor: an argument, a view into one, or its name.
        index: a tuple, or one number for a flat index.
        """
        return self._results.producers(tensor, index)

    def assert_close(self, tensor: Any, expected: Any, *, atol: float | None = None, rtol: float | None = None) -> None:
        """Compare an argument with what it should hold; NaN fails. The error names the lines behind a wrong element."""
        self._results.assert_close(tensor, expected, atol, rtol)

    def assert_max_time_us(self, budget: float) -> None:
        """Fail unless the launch's verdict, with this budget for its simulated time, has no failure."""
        __tracebackhide__ = True
        if (verdict := Verdict.of([self], max_time_us=budget)).failures:
            raise AssertionError(f"{verdict}\n{self.diagnosis or ''}".rstrip())

    def _repr_html_(self) -> str:
        from npusim import viz  # only a notebook needs it

        return viz.notebook_html(self)

    def to_json(self) -> dict[str, Any]:
        """One of the "launches" of `--json`."""
        return {
            "kernel": self.kernel,
            "chip": self.chip.name,
            "finished": self.finished,
            "verdict": self.verdict.to_json(),
            "time_us": self.time_us,
            "instructions": self.instructions,
            "bytes_moved": self.bytes_moved,
            "peak_bytes": self.peak_bytes,
            "findings": [finding.to_json() for finding in self.findings],
            "buffers": self._buffers(),
        } | (self.diagnosis.to_json() if self.diagnosis else {"diagnosis": []})

    def _buffers(self) -> list[dict[str, Any]]:
        """The buffers on the chip, with those of one queue together."""
        spans = defaultdict[tuple[str, str], set[tuple[int, int]]](set)
        for buffer in self._stream.buffers:
            if buffer.space != Space.GM:
                name = buffer.name.removesuffix(buffer.label) if buffer.queued else buffer.name
                spans[name, buffer.space.name].add((buffer.start, buffer.end))
        return [
            {"name": name, "memory": memory, "count": len(each), "bytes": sum(end - start for start, end in each)}
            for (name, memory), each in spans.items()
        ]
