"""Laying out the on-chip memories: by hand, with a TPipe, or in a TBufPool; and tensors in the buffers."""

from collections.abc import Sequence
from operator import index

from npusim.check.faults import mention
from npusim.isa.machine import BLOCK, Pipe, Space
from npusim.isa.stream import Buffer
from npusim.lowering import queues, system
from npusim.lowering.core import Core
from npusim.lowering.dtypes import DataType
from npusim.lowering.enums import Hardware, TPosition
from npusim.lowering.fields import narrow
from npusim.lowering.state import Buf, Layout, Pool, Queue, Slot
from npusim.lowering.tensors import SPACES, T, Tensor, bytes_of, tensor_of

MOST_BUFFERS, MOST_IN_POOL = 64, 16  # of a TPipe, and of a TBufPool
ALL_FB_REGIONS = 7 * 1024  # a buffer may span the four, though the instructions reach only the first
POOL_SPACES = (Space.UB, Space.L1)
MATRIX_FLAGS = [(Pipe.M, Pipe.MTE1, number) for number in range(3)]  # a TPipe sets them for the vendor's Matmul


def local_space(core: Core, position: TPosition) -> Space:
    """The memory of a position on the chip."""
    if SPACES.get(position, Space.GM) == Space.GM:
        core.fatal("argument.position", position=position)
    return SPACES[position]


def place(core: Core, dtype: DataType, position: TPosition, address: int, count: int) -> Tensor:
    """A tensor that the author places by hand."""
    space, start = local_space(core, position), narrow(core, "addr", address, 32)
    end = start + bytes_of(narrow(core, "tile_size", count, 32), dtype)
    return tensor_of(core.view(core.reserve(space, start, end, position), start, dtype))


def allocate(core: Core, memory: Hardware, dtype: DataType, position: TPosition, address: int, count: int) -> Tensor:
    """A tensor of a LocalMemAllocator."""
    if local_space(core, position) != Space(memory):
        core.fatal("argument.allocator-memory", position=position, memory=Space(memory))
    return place(core, dtype, position, address, count)


def reinterpret(core: Core, tensor: T, dtype: DataType, named: bool = True) -> T:
    """The same bytes as another type."""
    other = tensor[0:]
    other.dtype, other.view = dtype, core.view(tensor.view.buffer, tensor.address, dtype, named)
    other.view.extent = tensor.view.extent
    return other


def carve(core: Core, buf: Buf, dtype: DataType, offset: int = 0, count: int | None = None) -> Tensor:
    """`count` elements from byte `offset` of a TBuf; by default, all."""
    if (buffer := buf.buffer) is None:
        core.fatal("queue.buf-without-memory")
    view = core.view(buffer, buffer.start + index(offset), dtype)
    if count is None:
        return tensor_of(view)
    end = view.start + bytes_of(index(count), dtype)
    if end > buffer.end:
        core.warn(
            "local-overrun.carved",
            mention(buffer.site_id, "places-it"),
            buffer=buffer,
            needed=end - buffer.start,
            size=buffer.end - buffer.start,
        )
    view.extent = view.start, max(end, view.extent[1] if view.extent else 0)
    return tensor_of(view, end)


def open_pipe(core: Core) -> Layout:
    """A new TPipe. Its constructor, but not its `init`, goes on to `system.init_soc_state`."""
    if core.layout is not None:
        core.fault("queue.second-pipe", mention(core.layout.site, "makes-the-first"))
        close_pipe(core, core.layout)
    if core.pipe_destroyed:
        core.pipe_destroyed = False
        core.reset_buffers()
    layout = core.layout = Layout(core.site, 0)
    core.at_exit.append(lambda: close_pipe(core, layout))
    _start(core, layout)
    _set_matrix_flags(core)
    return layout


def _set_matrix_flags(core: Core) -> None:
    for _ in MATRIX_FLAGS * core.cube:
        core.flags.set(core.flags.take(Pipe.M, Pipe.MTE1))


def init_pipe(core: Core, layout: Layout) -> Layout:
    """Start a TPipe again. It leaves the modes alone. Unless it was destroyed, a cube core sets its flags twice."""
    if core.layout is not layout:
        return open_pipe(core)
    _clear(core, layout)
    _set_matrix_flags(core)
    return layout


def pipe_of(core: Core) -> Layout:
    """The core's TPipe."""
    if core.layout is None:
        core.fatal("queue.no-pipe")
    return core.layout


def _start(core: Core, layout: Layout) -> None:
    layout.next, layout.shared_top, layout.count = [0] * len(layout.next), system.usable_l1(core), 0
    core.flags.taken = bytearray(len(core.flags.taken))


def _close_queues(core: Core, owner: Layout | Pool) -> None:
    while owner.queues:
        queues.close(core, owner.queues.pop(0))
    while isinstance(owner, Layout) and owner.pools:
        _close_queues(core, owner.pools.pop())


def _clear(core: Core, layout: Layout) -> None:
    _close_queues(core, layout)
    core.reset_buffers()
    _start(core, layout)


def reset_pipe(core: Core, layout: Layout) -> None:
    """Start the layout afresh, with the default modes. Every id is free, even those of the flags that stay set."""
    _clear(core, layout)
    system.init_soc_state(core)


def destroy_pipe(core: Core, layout: Layout, barrier: bool = True) -> None:
    """Its tensors stay good until another TPipe lays out the same memory: CATLASS keeps them, to have all the ids."""
    close_pipe(core, layout, barrier)
    core.pipe_destroyed = True


def close_pipe(core: Core, layout: Layout, barrier: bool = True) -> None:
    """The end of a TPipe's life, unless it has ended before."""
    if core.layout is layout:
        core.layout, site, core.site = None, core.site, layout.site
        _close_queues(core, layout)
        for flag in MATRIX_FLAGS * core.cube:
            core.flags.wait(flag)
        if barrier:
            core.flags.barrier(Pipe.ALL)
        core.flags.taken, core.site = bytearray(len(core.flags.taken)), site


def reset_pool(core: Core, pool: Pool) -> None:
    """Wait until its freed buffers are drained. They stay usable, but the pool forgets where it lies."""
    for queue in pool.queues:
        queues.free_all_event(core, queue)
    pool.next, pool.count, pool.was_reset = 0, 0, core.site


def init_buf(core: Core, owner: Layout | Pool, buf: Buf, length: int) -> None:
    """Give a TBuf `length` bytes."""
    pipe_of(core)
    buf.buffer = _take(core, owner, buf.position, _length(core, length), "", False)


def place_buf(core: Core, pool: Pool, buf: Buf, address: int, length: int) -> None:
    """The same, at an address that the author gives."""
    buf.buffer = take_at(core, pool, buf.position, address, length)


def init_queue(core: Core, owner: Layout | Pool, queue: Queue, count: int, length: int) -> None:
    """Give a queue `count` buffers of `length` bytes."""
    layout, count, length = pipe_of(core), narrow(core, "num", count, 8), _length(core, length)
    if not count:
        core.warn("argument.empty-buffer", name="num")
    if isinstance(owner, Pool) and not queue.depth:
        core.error("queue.in-place-in-pool")
    queues.close(core, queue)
    if queue.position == TPosition.TSCM and owner is layout:
        sets = system.task_ratio(core) if queue.per_vector_core else 1
        core.impurities += 1  # the vector cores of a block differ
        layout.shared_top -= sets * count * length
        start = layout.shared_top + system.sub_block_index(core) % sets * count * length
        place_queue(core, layout, queue, [(start + i * length, length) for i in range(count)])
        return
    ring = [Slot(_take(core, owner, queue.position, length, label, True), core.site) for label in _labels(count)]
    queues.attach(queue, ring)
    adopt(owner, queue)


def place_queue(core: Core, layout: Layout, queue: Queue, places: Sequence[tuple[int, int]]) -> None:
    """Give a queue a buffer for each address and length. The TPipe does not keep its other buffers clear of them."""
    ring = []
    for (address, length), label in zip(places, _labels(len(places)), strict=True):
        _count(core, layout)
        ring.append(Slot(take_at(core, layout, queue.position, address, length, label, True), core.site))
    queues.attach(queue, ring)
    adopt(layout, queue)


def adopt(owner: Layout | Pool, queue: Queue) -> None:
    """The queue has its buffers from `owner`, which will settle its flags."""
    if queue.pool and queue.pool is not owner and queue in queue.pool.queues:
        queue.pool.queues.remove(queue)
    queue.pool = owner if isinstance(owner, Pool) else None
    if queue not in owner.queues:
        owner.queues.append(queue)


def init_pool(core: Core, owner: Layout | Pool, pool: Pool, length: int, shared: Pool | None = None) -> tuple[int, int]:
    """Give a pool `length` new bytes, or all those of `shared`. Returns their start and length."""
    layout, length, space = pipe_of(core), _length(core, length), local_space(core, pool.position)
    if space not in POOL_SPACES:
        core.fatal("argument.pool-position", position=pool.position)
    if pool.most > MOST_IN_POOL:
        core.warn("capacity.pool-size", size=pool.most, most=MOST_IN_POOL)
    if shared is None:
        start = _advance(core, owner, pool.position, length)
    else:
        if local_space(core, shared.position) != space:
            core.fatal("queue.pool-memory", pool=shared.position, position=pool.position)
        if length > shared.end - shared.base:
            core.fatal("capacity.shared-pool", length=length, shared=shared.end - shared.base)
        _require_room(core, shared)
        start, length = 0 if shared.was_reset else shared.base, shared.end - shared.base
    pool.base, pool.next, pool.end, pool.count, pool.was_reset = start, start, start + length, 0, 0
    if pool not in layout.pools:
        layout.pools.append(pool)
    return start, length


def take_at(
    core: Core,
    owner: Layout | Pool,
    position: TPosition,
    start: int,
    length: int,
    label: str = "",
    queued: bool = False,
) -> Buffer:
    """A buffer at an address that the author or the library has worked out."""
    end = start + _whole_blocks(length)
    if isinstance(owner, Pool) and not owner.base <= start <= end <= owner.end:
        core.warn("capacity.outside-pool", start=start, end=end, base=owner.base, limit=owner.end)
    return core.reserve(local_space(core, position), start, end, position, label, queued=queued, piped=True)


def _labels(count: int) -> list[str]:
    return [f"[{i}]" for i in range(count)] if count != 1 else [""]


def _whole_blocks(length: int) -> int:
    return -(-length // BLOCK) * BLOCK


def _length(core: Core, length: int) -> int:
    if not (length := narrow(core, "len", length, 32)):
        core.warn("argument.empty-buffer", name="len")
    return _whole_blocks(length)


def _count(core: Core, owner: Layout | Pool) -> None:
    most = owner.most if isinstance(owner, Pool) else MOST_BUFFERS
    owner.count += 1
    if owner.count == most + 1:
        core.fault("capacity.buffers", pool=isinstance(owner, Pool), most=most)


def _take(core: Core, owner: Layout | Pool, position: TPosition, length: int, label: str, queued: bool) -> Buffer:
    _count(core, owner)
    start, space = _advance(core, owner, position, length), local_space(core, position)
    if space is Space.FB and start < core.chip.memory["FB"] < start + length <= ALL_FB_REGIONS:
        length = core.chip.memory["FB"] - start
    return core.reserve(space, start, start + length, position, label, queued=queued, piped=True)


def _require_room(core: Core, pool: Pool) -> None:
    """A pool that lay at address 0 anyway still gives the right addresses, in a build without the library's checks."""
    if pool.was_reset:
        report = core.error if pool.base else core.warn
        report("queue.reset-pool", mention(pool.was_reset, "resets-pool"), base=pool.base)


def _advance(core: Core, owner: Layout | Pool, position: TPosition, length: int) -> int:
    """Where the next `length` bytes lie."""
    space = local_space(core, position)
    if isinstance(owner, Layout):
        owner.next[space] += length
        return owner.next[space] - length
    if space != local_space(core, owner.position):
        core.fatal("queue.pool-memory", pool=owner.position, position=position)
    _require_room(core, owner)
    owner.next += length
    if (needed := owner.next - (0 if owner.was_reset else owner.base)) > owner.end - owner.base:
        core.fault("capacity.pool", needed=needed, size=owner.end - owner.base)
    return owner.next - length
