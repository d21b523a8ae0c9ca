"""TPipe, which lays out the on-chip memories and hands out event ids; TBufPool; and TBuf."""

from abc import ABC, abstractmethod
from operator import index
from typing import Any, cast

from npusim.asc.dtypes import DataType
from npusim.asc.enums import HardEvent, TPosition
from npusim.asc.params import narrow
from npusim.asc.queues import EventIds, TQueBind
from npusim.asc.sync import EVENTS
from npusim.asc.tensors import LocalTensor, local_space, local_tensor
from npusim.isa.machine import BLOCK, SPACES, Pipe
from npusim.isa.stream import Buffer
from npusim.runtime.core import Core, Modes, here, running

MOST_BUFFERS = 64
TSCM = TPosition.TSCM


class TBuf:
    """A buffer with no synchronisation."""

    def __init__(self, pos: TPosition = TPosition.VECCALC) -> None:
        self._position = pos
        self._buffer: Buffer | None = None

    def get(self, dtype: DataType, len: int | None = None, shape: Any = None) -> LocalTensor:
        return self._tensor(here(), dtype, 0, len or None)

    def alloc_tensor(self, dtype: DataType | LocalTensor | None = None, *, tensor: LocalTensor | None = None) -> Any:
        """The same as `get`. Given a tensor instead of a type, that tensor is pointed at the buffer."""
        core, wanted = here(), dtype or tensor
        if isinstance(wanted, LocalTensor):
            return wanted._become(self._tensor(core, wanted.dtype, 0, None))
        return self._tensor(core, cast(DataType, wanted), 0, None)

    def free_tensor(self, tensor: LocalTensor) -> None:
        """There is nothing to give back: every call hands out the same bytes."""

    def get_with_offset(self, size: int, buf_offset: int, dtype: DataType) -> LocalTensor:
        """`size` elements from byte `buf_offset`."""
        return self._tensor(here(), dtype, index(buf_offset), size)

    def _tensor(self, core: Core, dtype: DataType, offset: int, size: int | None) -> LocalTensor:
        if (buffer := self._buffer) is None:
            core.fatal("queue", "this TBuf has no memory", "call pipe.init_buffer(buf, len) first")
        view = core.launch.memories.view(buffer, buffer.start + offset, dtype.code, core.site)
        end = buffer.end if size is None else view.start + (index(size) * dtype.bitwidth + 7 >> 3)
        if size is not None:
            view.extent = view.start, max(end, view.extent[1] if view.extent else 0)
        return local_tensor(view, dtype, self._position, end)


class _Layout(ABC):
    """What places buffers one after another: a TPipe, or a pool inside one."""

    _queues: list[TQueBind]
    _count: int
    _most: int

    @abstractmethod
    def _advance(self, core: Core, position: TPosition, length: int) -> int:
        """Where the next `length` bytes lie."""

    def init_buffer(
        self, que: TQueBind | TBuf | None = None, num: int = 0, len: int = 0, *, buf: TBuf | None = None
    ) -> None:
        """`(queue, num, len)` for `num` buffers of `len` bytes, or `(buf, len)` for one."""
        core, owner = here(), que or buf
        _require_pipe(core)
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

    def init_buf_pool(self, buf_pool: "TBufPool", len: int = 0, share_buf: "TBufPool | None" = None) -> None:
        """Give a pool `len` bytes: new ones, or those of `share_buf`."""
        core = here()
        _require_pipe(core)
        length = _whole_blocks(narrow(core, "len", len, 32))
        if share_buf is None:
            start = self._advance(core, buf_pool._position, length)
        elif length > share_buf._end - share_buf._base:
            message = f"a pool of {length:,} B cannot share one of {share_buf._end - share_buf._base:,} B"
            core.fatal("capacity", message, "set up the larger pool first, and let the smaller share it")
        else:
            start = share_buf._base
        buf_pool._base = buf_pool._next = start
        buf_pool._end, buf_pool._count = start + length, 0
        buf_pool._queues = []
        core.tpipe._children.append(buf_pool)

    def _take(self, core: Core, position: TPosition, length: int, label: str, queued: bool) -> Buffer:
        space, length = local_space(core, position), _whole_blocks(length)
        self._count += 1
        if self._count == self._most + 1:
            message = f"this {type(self).__name__} has at most {self._most} buffers"
            core.fault("capacity", message, "carve several tensors out of one TBuf")
        start = self._advance(core, position, length)
        return core.reserve(space, start, start + length, label, queued=queued, piped=True)

    def _close_queues(self, core: Core) -> None:
        while self._queues:
            self._queues.pop(0)._close(core)


def _require_pipe(core: Core) -> None:
    if core.tpipe is None:
        core.fatal("queue", "this core has no TPipe, or it was destroyed", "make one, or call pipe.init() first")


def _whole_blocks(length: int) -> int:
    return -(-length // BLOCK) * BLOCK


class TBufPool(_Layout):
    """A part of a memory that can be laid out afresh without resetting the TPipe."""

    def __init__(self, pos: TPosition = TPosition.VECCALC, buf_id_size: int = 4) -> None:
        self._position, self._most, self._queues = pos, index(buf_id_size), []
        self._base = self._next = self._end = self._count = 0

    def _advance(self, core: Core, position: TPosition, length: int) -> int:
        if local_space(core, position) != local_space(core, self._position):
            message = f"this pool is in {self._position.name}, so it has no room in {position.name}"
            core.fatal("queue", message, "take it from a pool in the same memory")
        start, self._next = self._next, self._next + length
        if self._next > self._end:
            message = f"this pool needs {self._next - self._base:,} B but has {self._end - self._base:,} B"
            core.fault("capacity", message, "give it more in init_buf_pool, or reset it first")
        return start

    def reset(self) -> None:
        self._close_queues(here())
        self._next, self._count = self._base, 0


class TPipe(_Layout):
    _most = MOST_BUFFERS
    _implicit = False
    """It was made for a LocalTensorAuto, and the author's own `TPipe()` then means this one."""

    def __new__(cls) -> "TPipe":
        current = running().tpipe
        return current if current is not None and current._implicit else super().__new__(cls)

    def __init__(self) -> None:
        if not self._implicit:
            self._open(here())

    def _open(self, core: Core) -> None:
        if core.tpipe is not None:
            message = "a core has one TPipe at a time; a second lays its buffers over those of the first"
            core.fault("queue", message, "pass the first on, or destroy it", [(core.tpipe._site, "makes the first")])
            core.tpipe._destroy(core)
        self._site, self._queues, self._children = core.site, [], list[TBufPool]()
        core.tpipe = self
        core.at_exit.append(lambda: self._destroy(core))
        self._start(core)
        # The vendor's TPipe sets these on the cube core, for its matrix library.
        self._primed = self._ids(Pipe.M, Pipe.MTE1).flags[:3] if core.cube else []
        for flag in self._primed:
            core.flags.set(flag)

    def _start(self, core: Core) -> None:
        self._next = [0] * SPACES
        self._shared_top = core.launch.device.chip.memory["L1"]
        self._count = 0
        self._pools: dict[tuple[Pipe, Pipe], EventIds] = {}
        self._ids(Pipe.M, Pipe.MTE1).taken = 0b111 if core.cube else 0

    def _ids(self, source: Pipe, target: Pipe) -> EventIds:
        if (source, target) not in self._pools:
            self._pools[source, target] = EventIds(source, target)
        return self._pools[source, target]

    def _advance(self, core: Core, position: TPosition, length: int) -> int:
        if position == TSCM:
            self._shared_top -= length
            return self._shared_top
        space = local_space(core, position)
        self._next[space] += length
        return self._next[space] - length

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
        core.modes = Modes(pad_value=core.modes.pad_value)

    def init(self) -> None:
        """Start again after `destroy`."""
        if (core := here()).tpipe is self:
            self.reset()
        else:
            self._open(core)

    def destroy(self) -> None:
        core = here()
        self._give_up(core)
        self._destroy(core)

    def _give_up(self, core: Core) -> None:
        self._close_queues(core)
        core.reset_buffers()

    def _close_queues(self, core: Core) -> None:
        super()._close_queues(core)
        while self._children:
            self._children.pop()._close_queues(core)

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
