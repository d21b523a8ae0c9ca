"""One core while its kernel runs: where it is in the source, its sticky modes, and its buffers."""

import sys
from collections.abc import Callable, Hashable, Sequence
from contextvars import ContextVar
from types import FrameType, TracebackType
from typing import TYPE_CHECKING, Any, NamedTuple, NoReturn

from npusim.check import bounds
from npusim.check.findings import Mention, Severity
from npusim.isa.machine import CUBE_PIPES, VECTOR_PIPES, Pipe, Space, Type
from npusim.isa.records import Function, Op, Step, pack_flag
from npusim.isa.stream import Buffer, CoreName
from npusim.runtime.executor import FULL
from npusim.runtime.faults import Effect
from npusim.runtime.flags import Flags
from npusim.runtime.sites import Calls, CallSite

if TYPE_CHECKING:
    from npusim.runtime.launch import Launch

ALL_LANES = (1 << 64) - 1
UB, MARK, RESERVE, BYTES = Space.UB, Op.MARK, Step.RESERVE, Type.UINT8  # an enum's members are slow to look up


class Modes(NamedTuple):
    """Registers that outlive the call that sets them."""

    mask_low: int = ALL_LANES
    mask_high: int = ALL_LANES
    mask_is_count: bool | None = None
    """What the author meant the mask to be, where the call that set it tells."""
    counter_mode: CallSite | None = None
    """Where counter mode was entered, while it is on."""
    atomic: Function = Function.MOVE
    atomic_type: Type = Type.FLOAT32
    atomic_site: CallSite | None = None
    pad_value: bytes | None = None
    """None while the pad register is undefined."""


class Core:
    def __init__(self, launch: "Launch", number: int, name: CoreName) -> None:
        self.launch, self.id, self.name = launch, number, name
        self.cube = name.cube
        self.pipes = CUBE_PIPES if name.cube else VECTOR_PIPES
        self.modes = Modes()
        self.stamp = number.to_bytes(4, "little")
        self.pending = launch.executor.pending
        self.flags = Flags(self)
        self.stalled = self.flags.stalled
        self.buffers: dict[Buffer, int] = {}
        """Those reserved now, in order, each with the number of the record that reserves it."""
        self.ub_end = 0
        self.resets = self.faults = 0
        self.uses_cache = False
        self.tpipe: Any = None
        self.registers: dict[str, Any] = {}
        """Sticky state that few kernels use, by name. While there is any, no call counts as a repeat."""
        self.library: dict[object, Any] = {}
        """What the library keeps on this core, which no single instruction depends on."""
        self.erases_sync = False
        """pyasc's `insert_sync` drops the author's flags and barriers."""
        self.at_exit: list[Callable[[], None]] = []
        self.site = launch.root
        """The call that is being made."""
        self.frame: FrameType | None = None
        self.calls = Calls(launch.stream.sites, launch.root, here.__code__)
        self._known: dict[FrameType, Calls] = {}

    def calls_in(self, frame: FrameType) -> Calls:
        """For a frame that is not in `_known`."""
        known, parent = self._known, frame.f_back
        if parent is None:
            caller = self.launch.root
        else:
            caller = (known.get(parent) or self.calls_in(parent))[parent.f_lasti]
        if (calls := caller.callees.get(id(frame.f_code))) is None:
            calls = caller.callees[id(frame.f_code)] = Calls(self.launch.stream.sites, caller, frame.f_code)
        if len(known) > 32:  # most have returned by now
            known.clear()
        known[frame] = calls
        return calls

    def site_of(self, frame: FrameType) -> CallSite:
        return (self._known.get(frame) or self.calls_in(frame))[frame.f_lasti]

    def site_of_traceback(self, traceback: TracebackType | None) -> CallSite:
        site = self.launch.root
        while traceback:
            site = CallSite(self.launch.stream.sites, site, traceback.tb_frame.f_code, traceback.tb_lasti)
            traceback = traceback.tb_next
        return site

    def emit(self, pipe: int, fields: bytes) -> None:
        """Issue a record: `fields` is what a Form packs."""
        if self.stalled and self.flags.hold(pipe, self.emit, pipe, fields):
            return
        pending = self.pending
        pending += self.site.stamp, self.stamp, fields
        if len(pending) >= FULL:
            self.launch.executor.submit()

    def set_modes(self, **changes: Any) -> None:
        self.modes = self.modes._replace(**changes)

    def mark(self, step: int, view: int = 0, pipe: int = Pipe.S) -> None:
        self.emit(pipe, pack_flag(MARK, pipe, 0, 0, step, view))

    def has(self, pipe: Pipe, space: Space) -> bool:
        """Both kinds of core run the same text, and what is meant for the other kind compiles to nothing."""
        if (space != UB) == self.cube:
            return True
        if self.launch.vectors_per_block == 0 if self.cube else not self.launch.has_cubes:
            missing = "vector" if self.cube else "cube"
            message = f"this {pipe.name} instruction needs a {missing} core, and the launch has none: it does nothing"
            self.fault(
                "argument", message, "pass kernel_type=KernelType.MIX_AIC_1_2 (or AIC_ONLY, AIV_ONLY) to asc.jit"
            )
        return False

    def reserve(
        self, space: Space, start: int, end: int, label: str = "", *, queued: bool = False, piped: bool = False
    ) -> Buffer:
        """Take bytes of an on-chip memory, in the name of the current call."""
        launch, site, generation = self.launch, self.site, self.resets if piped else -1
        buffer = launch.memories.buffer(
            (site, space, start, end, label, generation),
            lambda number: Buffer(number, space, start, end, site, label, -1, queued, generation),
        )
        if buffer in self.buffers or (space != UB) != self.cube:
            return buffer
        if end > (capacity := launch.memories.capacity[space]):
            kind, message, fix, mentions, *_ = bounds.over_capacity(buffer, launch.buffers_of(self.id, space), capacity)
            self.fault(kind, message, fix, effect=Effect.STOPS, note=mentions[0][1])
        self.buffers[buffer] = launch.executor.issued
        self.ub_end = max(self.ub_end, end if space == UB else 0)
        launch.memories.open(self.id, space)
        self.mark(RESERVE, launch.memories.view(buffer, start, BYTES, None).id)
        return buffer

    def reset_buffers(self) -> None:
        """Give up the buffers of the core's TPipe."""
        self.launch.executor.flush()  # faults name their neighbours from the buffers of the time
        self.launch.note_peak(self)
        self.buffers = {buffer: since for buffer, since in self.buffers.items() if buffer.generation < 0}
        self.resets += 1
        self.mark(Step.RESET)

    def fault(
        self,
        kind: str,
        message: str,
        fix: str,
        related: Sequence[Mention] = (),
        *,
        effect: Effect = Effect.MISBEHAVES,
        severity: Severity = "error",
        note: str = "",
        variety: Hashable = None,
    ) -> None:
        """Report a fault of the current call."""
        self.faults += 1
        if effect != Effect.NONE or self.launch.device.check:
            self.launch.executor.flush()  # an earlier fault comes first
        mentions = [(self.site, note), *related]
        self.launch.fault(
            kind, message, fix, mentions, effect=effect, severity=severity, core=self.name, variety=variety
        )

    def warn(self, kind: str, message: str, fix: str, related: Sequence[Mention] = ()) -> None:
        self.fault(kind, message, fix, related, effect=Effect.NONE, severity="warning")

    def fatal(self, kind: str, message: str, fix: str, related: Sequence[Mention] = ()) -> NoReturn:
        self.fault(kind, message, fix, related, effect=Effect.FATAL)
        raise AssertionError("a fatal fault ends the launch")

    def finish(self) -> None:
        """The kernel has returned."""
        self.site = self.launch.root
        for cleanup in self.at_exit:
            cleanup()
        self.flags.finish()
        modes = self.modes
        if modes.atomic != Function.MOVE and modes.atomic_site:
            self.site = modes.atomic_site
            message = "atomic mode is still on when the kernel ends, so later stores combine instead of overwriting"
            self.fault("leftover-mode", message, "call asc.set_atomic_none() on every path", effect=Effect.NONE)
        if modes.counter_mode:
            self.site = modes.counter_mode
            fix = "call asc.set_mask_norm() and asc.reset_mask() on every path"
            self.fault(
                "leftover-mode", "the mask is still in counter mode when the kernel ends", fix, effect=Effect.NONE
            )
        self.site = self.launch.root
        self.mark(Step.END)
        self.frame = None
        self._known.clear()


CURRENT: ContextVar[Core] = ContextVar("core")


def running() -> Core:
    try:
        return CURRENT.get()
    except LookupError:
        raise RuntimeError("this can only be called inside a kernel: launch one with kernel[cores](...)") from None


def here() -> Core:
    """The running core, with `site` set to where the function that calls this was called from."""
    core = CURRENT.get(None) or running()
    frame = sys._getframe(2)
    if frame is not core.frame:
        core.frame, core.calls = frame, core._known.get(frame) or core.calls_in(frame)
    core.site = core.calls[frame.f_lasti]
    return core
