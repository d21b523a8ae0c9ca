"""The core that Python is running, and where in the source it is."""

import sys
from collections.abc import Callable
from contextvars import ContextVar
from types import FrameType, TracebackType
from typing import Any

from npusim.asc.python.effects import LEDGER
from npusim.asc.python.sites import Calls, CallSite
from npusim.asc.python.tracing import Lead, Rehearsal
from npusim.lowering.core import Core, Cores

GO_BETWEENS = "npusim.asc.repeats.helpers", "npusim.asc.repeats.cores"  # their frames are no part of a site


class Return(BaseException):
    """Ends the kernel on this core, as a `return` inside one of the vendor's macros does."""


class PythonCore(Core):
    """It finds the site of each call from the frame that makes it."""

    def __init__(
        self, cores: Cores, number: int, root: CallSite, kernel: Callable[["PythonCore"], None], repeats: dict[Any, Any]
    ) -> None:
        super().__init__(cores, number)
        self.root, self._kernel = root, kernel
        self.frame: FrameType | None = None
        self.calls = Calls(root, here.__code__)
        self.frames: dict[FrameType, Calls] = {}
        self.erases_sync = False
        """pyasc's `insert_sync` drops the author's flags and barriers."""
        self.objects: dict[type, Any] = {}
        """What pyasc keeps on a core, by its class."""
        self.repeats = repeats
        """What the launch has learnt of its helpers and loops, by their site."""
        self.recordings: list[Any] = []
        """Those that are under way, outermost first."""
        self.lead: Lead | None = None
        self.has_led = False
        self.rehearsal: Rehearsal | None = None

    def run(self) -> None:
        """The kernel, on this core."""
        CURRENT.set(self)
        try:
            self._kernel(self)
        finally:
            LEDGER.leads -= self.has_led
            self.frame = None
            self.frames.clear()

    def calls_in(self, frame: FrameType) -> Calls:
        """For a frame that is not in `frames`."""
        known, parent = self.frames, frame.f_back
        while parent and parent not in known and parent.f_globals.get("__name__") in GO_BETWEENS:
            parent = parent.f_back
        caller: Any = self.root
        if parent is not None:
            caller = self.launch.stream.sites[(known.get(parent) or self.calls_in(parent))[parent.f_lasti]]
        if (calls := caller.callees.get(id(frame.f_code))) is None:
            calls = caller.callees[id(frame.f_code)] = Calls(caller, frame.f_code)
        if len(known) > 128:  # most have returned by now
            known.clear()
        known[frame] = calls
        return calls

    def site_of(self, frame: FrameType) -> int:
        """That of the call which a frame is making."""
        return (self.frames.get(frame) or self.calls_in(frame))[frame.f_lasti]

    def site_of_traceback(self, traceback: TracebackType | None) -> int:
        """That of the call which raised."""
        site = self.root
        while traceback:
            site = CallSite(site.stream, site, traceback.tb_frame.f_code, traceback.tb_lasti)
            traceback = traceback.tb_next
        return site.id


CURRENT: ContextVar[PythonCore] = ContextVar("core")


def running() -> PythonCore:
    """The core whose kernel is calling."""
    try:
        return CURRENT.get()
    except LookupError:
        raise RuntimeError("this can only be called inside a kernel: launch one with kernel[cores](...)") from None


def here() -> PythonCore:
    """The running core, with `site` set to where the function that calls this was called from."""
    core = CURRENT.get(None) or running()
    frame = sys._getframe(2)
    if frame is not core.frame:
        core.frame, core.calls = frame, core.frames.get(frame) or core.calls_in(frame)
    core.site = core.calls[frame.f_lasti]
    return core
