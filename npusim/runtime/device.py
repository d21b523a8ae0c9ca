"""The simulated card, with the options of every launch on it."""

import os
import sys
import threading
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar

from npusim import chips
from npusim.check.faults import Fault
from npusim.errors import RefusedLaunch
from npusim.isa.stream import Site
from npusim.messages.collector import Findings, known_kinds
from npusim.messages.findings import Finding, KernelError
from npusim.runtime.global_memory import GlobalMemory
from npusim.runtime.launch_log import LaunchLog
from npusim.runtime.run import Run
from npusim.runtime.saved.files import Folder
from npusim.runtime.verdict import Verdict


class Device:
    """Kernels launched inside `with Device(...)` run on it; others run on a default one, which keeps no runs.

    chip: a name such as "Ascend910B2", or the path of a chip file.
    check: run the sanitizer. Without it, only the faults that would stop a real core are reported.
    timing: work out simulated time.
    values: compute results. Without them only integers of 16 bits and more are real, which is enough for timing.
    keep_going: collect errors instead of raising KernelError, and go on where the device would.
    ignore: kinds of finding to leave out.
    streams: a folder in which to save each launch, for `run_stream`.
    progress: called now and then with the kernel's name, the cores finished, all cores, and the instructions so far.
    on_run: called with each Run as its launch ends.
    log: where launches are put down for a verdict.

    A Device inside another takes over its `streams`, `progress`, `on_run` and `log`, unless it has its own.
    """

    def __init__(
        self,
        chip: str | os.PathLike[str] | None = None,
        *,
        check: bool = True,
        timing: bool = True,
        values: bool = True,
        keep_going: bool = False,
        ignore: Iterable[str] = (),
        streams: str | os.PathLike[str] | None = None,
        progress: Callable[[str, int, int, int], None] | None = None,
        on_run: Callable[[Run], None] | None = None,
        log: LaunchLog | None = None,
    ) -> None:
        self.chip = chips.load(chips.DEFAULT if chip is None else chip)
        self.check, self.timing, self.values, self.keep_going = check, timing, values, keep_going
        self.ignore = known_kinds(ignore)
        self.progress, self.on_run, self.log = progress, on_run, log
        self.streams = None if streams is None else Folder(streams)
        self.runs: list[Run] = []
        """Every launch so far, failed ones included."""
        self.refusals: list[RefusedLaunch] = []
        """The launches that could not start."""
        self.faults: list[Finding] = []
        """What went wrong between launches: the host's use of undefined bytes."""
        self.memory = GlobalMemory()
        self._chip_chosen = chip is not None
        self._entries: list[None] = []  # one for each `with` that is open, in any thread

    def __enter__(self) -> "Device":
        outer = current_device()
        self.progress, self.on_run = self.progress or outer.progress, self.on_run or outer.on_run
        self.log, self.streams = self.log or outer.log, self.streams or outer.streams
        self._entries.append(None)
        _ENTERED.set((*_ENTERED.get(), self))
        return self

    def __exit__(self, *exception: object) -> None:
        self._entries.pop()
        _ENTERED.set(_ENTERED.get()[:-1])

    def __repr__(self) -> str:
        return f"Device({self.chip.name!r})"

    @contextmanager
    def as_default(self) -> Iterator["Device"]:
        """Like `with device:`, and it also serves every thread that has entered no Device of its own."""
        with self:
            _DEFAULTS.append(self)
            try:
                yield self
            finally:
                _DEFAULTS.pop()

    @property
    def verdict(self) -> Verdict:
        """Passed, failed or not checked, over every launch so far."""
        return Verdict.of(self.runs, self.refusals, script_failures=map(str, self.faults))

    def _suggest_chip(self, name: str) -> None:
        """A script's own choice of chip, which gives way to the user's."""
        if not self._chip_chosen:
            self.chip = chips.load(name)

    def _keep(self, run: Run) -> None:
        if self._entries:
            self.runs.append(run)
        if self.on_run:
            self.on_run(run)
        if self.log:
            self.log.add(run)

    def _report(self, fault: Fault, sites: Sequence[Site]) -> None:
        """A fault of the host's, which reads alike in all languages. Raises KernelError, unless told to keep going."""
        if not (self.check and self.values and (finding := Findings(self.ignore).add(fault, sites, "pyasc"))):
            return
        if self._entries:
            self.faults.append(finding)
        if self.log:
            self.log.faults.append(str(finding))
        if not self.keep_going:
            raise KernelError([finding])
        if self.log:
            print(finding, file=sys.stderr)

    def _note(self, finding: Finding) -> None:
        """A finding in a C++ program's own calls."""
        if self._entries and finding.severity == "error":
            self.faults.append(finding)
        if self.log:
            self.log.note(finding)

    def _refuse(self, refusal: RefusedLaunch) -> None:
        if self._entries:
            self.refusals.append(refusal)
        if self.log:
            self.log.refusals.append(refusal)


_ENTERED: ContextVar[tuple[Device, ...]] = ContextVar("devices", default=())
_DEFAULTS = [Device()]

ONE_AT_A_TIME = threading.RLock()
"""Held during a launch. Threads take turns, as on one stream of a card, and share the tables of compiled code."""


def current_device() -> Device:
    """The innermost Device that this thread has entered, or else the default one."""
    return (_ENTERED.get() or _DEFAULTS)[-1]
