"""TPipe, which lays out the on-chip memories and hands out event ids; and TBuf."""

from operator import index
from typing import Any

from npusim.asc.dtypes import DataType
from npusim.asc.enums import HardEvent, TPosition
from npusim.asc.params import narrow
from npusim.asc.queues import EventIds, TQueBind
from npusim.asc.sync import EVENTS
from npusim.asc.tensors import LocalTensor, local_space, local_tensor
from npusim.isa.machine import BLOCK, Pipe, Space
from npusim.isa.stream import Buffer
from npusim.runtime.core import Core, Modes, here

MOST_BUFFERS = 64


class TBuf:
    """A buffer with no synchronisation."""

    def __init__(self, pos: TPosition = TPosition.VECCALC) -> None:
        self._position = pos
        self._buffer: Buffer | None = None

    def get(self, dtype: DataType, len: int | None = None, shape: Any = None) -> LocalTensor:
        return self._tensor(here(), dtype, 0, len)

    def get_with_offset(self, size: int, buf_offset: int, dtype: DataType) -> LocalTensor:
        """`size` elements from byte `buf_offset`."""
        return self._tensor(here(), dtype, index(buf_offset), size)

    def _tensor(self, core: Core, dtype: DataType, offset: int, size: int | None) -> LocalTensor:
        if (buffer := self._buffer) is None:
            core.fatal("queue", "this TBuf has no memory", "call pipe.init_buffer(buf, len) first")
        view = core.launch.memories.view(buffer, buffer.start + offset, dtype.code, core.site)
        end = buffer.end if size is None else view.start + (index(size) * dtype.bitwidth + 7 >> 3)
        return local_tensor(view, dtype, self._position, end)


class TPipe:
    def __init__(self) -> None:
        core = here()
        if core.tpipe is not None:
            message = "a core has one TPipe at a time; a second lays its buffers over those of the first"
            core.fault("queue", message, "pass the first on, or destroy it", [(core.tpipe._site, "makes the first")])
            core.tpipe._destroy(core)
        self._site, self._queues = core.site, list[TQueBind]()
        core.tpipe = self
        core.at_exit.append(lambda: self._destroy(core))
        self._start(core)
        # The vendor's TPipe sets these on the cube core, for its matrix library.
        self._primed = self._ids(Pipe.M, Pipe.MTE1).flags[:3] if core.cube else []
        for flag in self._primed:
            core.flags.set(flag)

    def _start(self, core: Core) -> None:
        self._next = dict.fromkeys(Space, 0)
        self._shared_top = core.launch.device.chip.memory["L1"]
        self._count = 0
        self._pools: dict[tuple[Pipe, Pipe], EventIds] = {}
        self._ids(Pipe.M, Pipe.MTE1).taken = 0b111 if core.cube else 0

    def _ids(self, source: Pipe, target: Pipe) -> EventIds:
        if (source, target) not in self._pools:
            self._pools[source, target] = EventIds(source, target)
        return self._pools[source, target]

    def init_buffer(
        self, que: TQueBind | TBuf | None = None, num: int = 0, len: int = 0, *, buf: TBuf | None = None
    ) -> None:
        """`(queue, num, len)` for `num` buffers of `len` bytes, or `(buf, len)` for one."""
        core, owner = here(), que or buf
        if isinstance(owner, TBuf):
            owner._buffer = self._take(core, owner._position, narrow(core, "len", num or len, 32), "", False)
        elif isinstance(owner, TQueBind):
            count, length = narrow(core, "num", num, 8), narrow(core, "len", len, 32)
            labels = [f"[{i}]" for i in range(count)] if count != 1 else [""]
            owner._close(core)
            owner._attach(core, [self._take(core, owner._position, length, label, True) for label in labels])
            self._queues.append(owner)
        else:
            raise TypeError(f"expected a queue or a TBuf, not {type(owner).__name__}")

    def _take(self, core: Core, position: TPosition, length: int, label: str, queued: bool) -> Buffer:
        space, length = local_space(core, position), -(-length // BLOCK) * BLOCK
        self._count += 1
        if self._count == MOST_BUFFERS + 1:
            core.fault(
                "capacity", f"a TPipe has at most {MOST_BUFFERS} buffers", "carve several tensors out of one TBuf"
            )
        if position == TPosition.TSCM:
            start = self._shared_top = self._shared_top - length
        else:
            start, self._next[space] = self._next[space], self._next[space] + length
        return core.reserve(space, start, start + length, label, queued=queued, piped=True)

    def alloc_event_id(self, event: HardEvent = HardEvent.V_S) -> int:
        return self._ids(*EVENTS[event]).take(here())[2]

    def fetch_event_id(self, event: HardEvent = HardEvent.V_S) -> int:
        """The lowest free id, which stays free."""
        return self._ids(*EVENTS[event]).lowest(here())

    def release_event_id(self, id: int, event: HardEvent = HardEvent.V_S) -> None:
        self._ids(*EVENTS[event]).release(narrow(here(), "id", id, 3))

    def reset(self) -> None:
        """Start the layout afresh. The mask and atomic modes return to their defaults."""
        core = here()
        self._give_up(core)
        self._start(core)
        core.modes = Modes(pad_value=core.modes.pad_value, deq_scale=core.modes.deq_scale)

    def init(self) -> None:
        self.reset()

    def destroy(self) -> None:
        core = here()
        self._give_up(core)
        self._destroy(core)

    def _give_up(self, core: Core) -> None:
        self._close_queues(core)
        core.reset_buffers()

    def _close_queues(self, core: Core) -> None:
        while self._queues:
            self._queues.pop(0)._close(core)

    def _destroy(self, core: Core) -> None:
        if core.tpipe is self:
            core.tpipe, core.site = None, self._site
            self._close_queues(core)
            for flag in self._primed:
                core.flags.wait(flag)
            core.flags.barrier(Pipe.ALL)


def get_tpipe_ptr() -> TPipe:
    core = here()
    if not isinstance(core.tpipe, TPipe):
        core.fatal("queue", "this kernel has no TPipe yet", "call asc.TPipe() first")
    return core.tpipe
