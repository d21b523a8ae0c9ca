"""TPipe, which lays out the on-chip memories and hands out event ids; TBufPool; TBuf; and the queues."""

from operator import index
from typing import Any

from npusim.asc.python.core import PythonCore, here, running
from npusim.asc.python.effects import LEDGER, contained, repeatable_method
from npusim.asc.tensors import LocalTensor
from npusim.lowering import buffers, queues, sync, system
from npusim.lowering.dtypes import DataType
from npusim.lowering.enums import HardEvent, TPosition
from npusim.lowering.queues import alloc_tensor, deque, enque, free_tensor
from npusim.lowering.state import Buf, Layout, Pool
from npusim.lowering.tensors import new, tensor_of


@contained
class TBuf:
    """A buffer with no synchronisation."""

    def __init__(self, pos: TPosition = TPosition.VECCALC) -> None:
        self._buf = Buf(pos)

    @repeatable_method
    def get(self, dtype: DataType, len: int | None = None, shape: Any = None) -> LocalTensor:
        """All of it, or the first `len` elements."""
        return new(LocalTensor)._become(buffers.carve(here(), self._buf, dtype, 0, len or None))

    @repeatable_method
    def get_with_offset(self, size: int, buf_offset: int, dtype: DataType) -> LocalTensor:
        """`size` elements from byte `buf_offset`."""
        return new(LocalTensor)._become(buffers.carve(here(), self._buf, dtype, buf_offset, size))

    @repeatable_method
    def alloc_tensor(self, dtype: DataType | LocalTensor | None = None, *, tensor: LocalTensor | None = None) -> Any:
        """The same as `get`. Given a tensor instead of a type, that tensor is pointed at the buffer."""
        wanted: Any = dtype or tensor
        if not isinstance(wanted, LocalTensor):
            return new(LocalTensor)._become(buffers.carve(here(), self._buf, wanted))
        wanted._become(buffers.carve(here(), self._buf, wanted.dtype))
        LEDGER.effects += 1
        return None

    @repeatable_method
    def free_tensor(self, tensor: LocalTensor) -> None:
        """There is nothing to give back: every call hands out the same bytes."""


@contained
class TQueBind:
    """Buffers that pass from the pipe of one position to that of another."""

    def __init__(
        self, src: TPosition = TPosition.VECIN, dst: TPosition = TPosition.VECIN, depth: int = 0, mask: int = 0
    ) -> None:
        self._queue = queues.bound_queue(here(), src, dst, depth, mask)

    @repeatable_method
    def alloc_tensor(self, dtype: DataType | None = None, *, tensor: LocalTensor | None = None) -> LocalTensor:
        """The next free buffer, round-robin. At depth 0 it takes a tensor instead of a type, and points it there."""
        if type(dtype) is DataType:
            if not self._queue.depth:
                queues.require_form(here(), self._queue, in_place=False)
            return tensor_of(alloc_tensor(here(), self._queue, dtype), None, LocalTensor)
        given: Any = dtype or tensor
        queues.require_form(here(), self._queue, in_place=True)
        LEDGER.effects += 1
        return given._become(tensor_of(alloc_tensor(here(), self._queue, given.dtype)))

    @repeatable_method
    def enque(
        self, tensor: LocalTensor, src_user_pos: TPosition | None = None, dst_user_pos: TPosition | None = None
    ) -> None:
        """Hand a filled buffer to the pipe that drains it."""
        enque(here(), self._queue, tensor, src_user_pos, dst_user_pos)

    @repeatable_method
    def deque(
        self,
        dtype: DataType | None = None,
        src_user_pos: TPosition | None = None,
        dst_user_pos: TPosition | None = None,
        *,
        tensor: LocalTensor | None = None,
    ) -> LocalTensor:
        """The buffer that was queued first, once it is filled. A queue of depth 0 takes the tensor to wait for."""
        if type(dtype) is DataType:
            return tensor_of(deque(here(), self._queue, dtype, src_user_pos, dst_user_pos), None, LocalTensor)
        given: Any = dtype or tensor
        queues.require_form(here(), self._queue, in_place=True)
        queues.deque_in_place(here(), self._queue, given)
        return given

    @repeatable_method
    def free_tensor(self, tensor: LocalTensor) -> None:
        """Give a buffer back."""
        free_tensor(here(), self._queue, tensor)

    def free_all_event(self) -> None:
        """Wait until the freed buffers are drained, and give up their event ids."""
        queues.free_all_event(here(), self._queue)

    def get_tensor_count_in_que(self) -> int:
        """How many are queued."""
        return len(self._queue.queued)

    def has_tensor_in_que(self) -> bool:
        """Whether any is queued."""
        return bool(self._queue.queued)

    def vacant_in_que(self) -> bool:
        """Whether its depth allows one more."""
        return len(self._queue.queued) < self._queue.depth

    def has_idle_buffer(self) -> bool:
        """Whether `alloc_tensor` would find one."""
        return queues.has_idle_buffer(self._queue)


@contained
class TQue(TQueBind):
    """A queue into or out of one position."""

    def __init__(self, pos: TPosition = TPosition.VECIN, depth: int = 1, mask: int = 0) -> None:
        self._queue = queues.queue_at(here(), pos, depth)


class _Owner:
    """What places buffers one after another: a TPipe, or a pool inside one."""

    _owner: Any

    def init_buffer(
        self, que: TQueBind | TBuf | None = None, num: int = 0, len: int = 0, *, buf: TBuf | None = None
    ) -> None:
        """`(queue, num, len)` for `num` buffers of `len` bytes, or `(buf, len)` for one."""
        if isinstance(taker := que or buf, TBuf):
            buffers.init_buf(here(), self._owner, taker._buf, num or len)
        elif isinstance(taker, TQueBind):
            buffers.init_queue(here(), self._owner, taker._queue, num, len)
        else:
            raise TypeError(f"expected a queue or a TBuf, not {type(taker).__name__}")

    def init_buf_pool(self, buf_pool: "TBufPool", len: int = 0, share_buf: "TBufPool | None" = None) -> None:
        """Give a pool `len` bytes: new ones, or those of `share_buf`."""
        buffers.init_pool(here(), self._owner, buf_pool._owner, len, share_buf._owner if share_buf else None)


class TBufPool(_Owner):
    """A part of UB or L1, which pools for different stages of a kernel can share."""

    _owner: Pool

    def __init__(self, pos: TPosition = TPosition.VECCALC, buf_id_size: int = 4) -> None:
        self._owner = Pool(pos, index(buf_id_size))

    def reset(self) -> None:
        """Wait until its freed buffers are drained, so that a pool on the same bytes can be used."""
        buffers.reset_pool(here(), self._owner)


@contained
class TPipe(_Owner):
    """A core has one at a time."""

    _owner: Layout
    _implicit = False
    """It was made for a LocalTensorAuto, and the author's own `TPipe()` then means this one."""

    def __new__(cls) -> "TPipe":
        current = running().objects.get(TPipe)
        return current if current and current._implicit and running().layout else super().__new__(cls)

    def __init__(self) -> None:
        if not self._implicit:
            self._open(core := here())
            system.init_soc_state(core)

    def _open(self, core: PythonCore) -> None:
        self._owner, core.objects[TPipe] = buffers.open_pipe(core), self

    @repeatable_method
    def alloc_event_id(self, event: HardEvent = HardEvent.V_S) -> int:
        """The lowest free id, which is then taken."""
        return sync.alloc_event_id(here(), event)

    @repeatable_method
    def fetch_event_id(self, event: HardEvent = HardEvent.V_S) -> int:
        """The lowest free id, which stays free."""
        return sync.fetch_event_id(here(), event)

    @repeatable_method
    def release_event_id(self, id: int, event: HardEvent = HardEvent.V_S) -> None:
        """Give an id back."""
        sync.release_event_id(here(), event, id)

    def reset(self) -> None:
        """Start the layout afresh. The mask and atomic modes return to their defaults."""
        buffers.reset_pipe(here(), self._owner)

    def init(self) -> None:
        """Start again after `destroy`."""
        core = here()
        self._owner, core.objects[TPipe] = buffers.init_pipe(core, self._owner), self

    def destroy(self) -> None:
        """Free every event id, and wait for all pipes. Its tensors stay good until the next TPipe or `init`."""
        buffers.destroy_pipe(here(), self._owner)


def get_tpipe_ptr() -> TPipe:
    """The core's TPipe."""
    buffers.pipe_of(core := here())
    return core.objects[TPipe]
