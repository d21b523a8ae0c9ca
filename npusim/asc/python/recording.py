"""What a stretch of a kernel does, provided that all of it is repeatable."""

from collections.abc import Callable
from typing import Any

from npusim.asc.python.core import PythonCore
from npusim.asc.python.effects import LEDGER
from npusim.asc.python.tracing import Signalling
from npusim.isa.stream import View
from npusim.runtime.executor import BATCH


class Recording:
    """Starts when it is made."""

    def __init__(self, core: PythonCore) -> None:
        self._core, self._whole = core, True
        self.parts: list[bytes] = []
        """The records before each of the `signals`, and after the last."""
        self.signals: list[Signalling] = []
        self.reads: list[tuple[View, int]] = []
        """Of the scalar unit, as the scheduler counts them. All are of GM that nothing has written."""
        if not core.recordings:
            _make_room(core)
        core.recordings.append(self)
        self._resume()

    def _count(self) -> tuple[int, ...]:
        launch = self._core.launch
        return LEDGER.effects, self._core.impurities, launch.stream.staged, launch.scheduler.turns

    def _resume(self) -> None:
        self._start, self._counts = len(self._core.pending), self._count()

    @property
    def is_whole(self) -> bool:
        """So far."""
        self._whole = self._whole and self._counts == self._count() and not self._core.stalled
        return self._whole

    def _pause(self) -> None:
        if self.is_whole:
            self.parts.append(b"".join(self._core.pending[self._start :]))

    def finish(self) -> bool:
        """False if there has been an effect or a fault, or if some records are lost or held back."""
        del self._core.recordings[self._core.recordings.index(self) :]
        self._pause()
        return self._whole


def _make_room(core: PythonCore) -> None:
    """A recording loses the records that are submitted while it runs."""
    if core.launch.executor.waiting > BATCH // 4:
        core.launch.executor.submit()


def signal(core: PythonCore, call: Callable[..., None], *args: Any) -> None:
    """`call(core, *args)`, during which other cores may run."""
    if core.rehearsal:
        return core.rehearsal.signal()
    if not (core.recordings or core.lead):
        return call(core, *args)
    if core.lead:
        core.lead.pause(Signalling(core.site, call, args))
    for recording in core.recordings:
        recording._whole &= all(isinstance(arg, int) for arg in args)
        recording._pause()
        recording.signals.append(Signalling(core.site, call, args))
    entered, LEDGER.entered = LEDGER.entered, set()
    call(core, *args)
    LEDGER.entered = entered
    if core.recordings:
        _make_room(core)
    for recording in core.recordings:
        recording._resume()
    if core.lead:
        core.lead.resume()
    return None


def note_reads(core: PythonCore, reads: list[tuple[View, int]]) -> None:
    """Any read that had to wait for earlier records has spoilt the recordings, by submitting those."""
    for recording in core.recordings:
        recording._whole &= not recording.signals  # another core could write it first, when this is repeated
        recording.reads += reads
