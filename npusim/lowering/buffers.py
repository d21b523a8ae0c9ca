"""Laying out the on-chip memories: by hand, with a TPipe, or in a TBufPool; and tensors in the buffers."""

from operator import index

from npusim.check.faults import mention
from npusim.isa.machine import BLOCK, PIPES, Pipe, Space
from npusim.isa.stream import Buffer
from npusim.lowering import queues
from npusim.lowering.core import Core
from npusim.lowering.dtypes import DataType
from npusim.lowering.enums import TPosition
from npusim.lowering.fields import narrow
from npusim.lowering.state import Buf, Layout, Pool, Queue
from npusim.lowering.tensors import SPACES, T, Tensor, bytes_of, tensor_of

MOST_BUFFERS = 64  # of a TPipe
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
    view.extent = view.start, max(end, view.extent[1] if view.extent else 0)
    return tensor_of(view, end)


def open_pipe(core: Core) -> Layout:
    """A new TPipe."""
    if core.layout is not None:
        core.fault("queue.second-pipe", mention(core.layout.site, "makes-the-first"))
        close_pipe(core, core.layout)
    layout = core.layout = Layout(core.site, 0)
    core.at_exit.append(lambda: close_pipe(core, layout))
    _start(core, layout)
    for flag in MATRIX_FLAGS * core.cube:
        core.flags.set(flag)
    return layout


def init_pipe(core: Core, layout: Layout) -> Layout:
    """Start a TPipe again: after it was destroyed, or else as a reset does."""
    if core.layout is not layout:
        return open_pipe(core)
    reset_pipe(core, layout)
    return layout


def pipe_of(core: Core) -> Layout:
    """The core's TPipe."""
    if core.layout is None:
        core.fatal("queue.no-pipe")
    return core.layout


def _start(core: Core, layout: Layout) -> None:
    layout.next, layout.shared_top, layout.count = [0] * len(layout.next), core.chip.memory["L1"], 0
    core.flags.taken = [0] * len(core.flags.taken)
    core.flags.taken[Pipe.M * PIPES + Pipe.MTE1] = 0b111 * core.cube


def _close_queues(core: Core, owner: Layout | Pool) -> None:
    while owner.queues:
        queues.close(core, owner.queues.pop(0))
    while isinstance(owner, Layout) and owner.pools:
        _close_queues(core, owner.pools.pop())


def reset_pipe(core: Core, layout: Layout) -> None:
    """Start the layout afresh. The mask and atomic modes return to their defaults."""
    _close_queues(core, layout)
    core.reset_buffers()
    _start(core, layout)
    core.load(core.registers.with_default_modes())


def destroy_pipe(core: Core, layout: Layout) -> None:
    """Give up the buffers too, so that a later use of them is found."""
    _close_queues(core, layout)
    core.reset_buffers()
    close_pipe(core, layout)


def close_pipe(core: Core, layout: Layout) -> None:
    """The end of a TPipe's life, unless it has ended before."""
    if core.layout is layout:
        core.layout, site, core.site = None, core.site, layout.site
        _close_queues(core, layout)
        for flag in MATRIX_FLAGS * core.cube:
            core.flags.wait(flag)
        core.flags.barrier(Pipe.ALL)
        core.flags.taken, core.site = [0] * len(core.flags.taken), site


def reset_pool(core: Core, pool: Pool) -> None:
    """Lay the pool out afresh."""
    _close_queues(core, pool)
    pool.next, pool.count = pool.base, 0


def init_buf(core: Core, owner: Layout | Pool, buf: Buf, length: int) -> None:
    """Give a TBuf `length` bytes."""
    pipe_of(core)
    buf.buffer = _take(core, owner, buf.position, narrow(core, "len", length, 32), "", False)


def init_queue(core: Core, owner: Layout | Pool, queue: Queue, count: int, length: int) -> None:
    """Give a queue `count` buffers of `length` bytes."""
    pipe_of(core)
    count, length = narrow(core, "num", count, 8), narrow(core, "len", length, 32)
    labels = [f"[{i}]" for i in range(count)] if count != 1 else [""]
    queues.close(core, queue)
    queues.attach(core, queue, [_take(core, owner, queue.position, length, label, True) for label in labels])
    owner.queues.append(queue)


def init_pool(core: Core, owner: Layout | Pool, pool: Pool, length: int, shared: Pool | None = None) -> None:
    """Give a pool `length` bytes: new ones, or those of `shared`."""
    layout, length = pipe_of(core), _whole_blocks(narrow(core, "len", length, 32))
    if shared is None:
        start = _advance(core, owner, pool.position, length)
    elif length > shared.end - shared.base:
        core.fatal("capacity.shared-pool", length=length, shared=shared.end - shared.base)
    else:
        start = shared.base
    pool.base, pool.next, pool.end, pool.count, pool.queues = start, start, start + length, 0, []
    layout.pools.append(pool)


def _whole_blocks(length: int) -> int:
    return -(-length // BLOCK) * BLOCK


def _take(core: Core, owner: Layout | Pool, position: TPosition, length: int, label: str, queued: bool) -> Buffer:
    space, length = local_space(core, position), _whole_blocks(length)
    most = owner.most if isinstance(owner, Pool) else MOST_BUFFERS
    owner.count += 1
    if owner.count == most + 1:
        core.fault("capacity.buffers", pool=isinstance(owner, Pool), most=most)
    start = _advance(core, owner, position, length)
    return core.reserve(space, start, start + length, position, label, queued=queued, piped=True)


def _advance(core: Core, owner: Layout | Pool, position: TPosition, length: int) -> int:
    """Where the next `length` bytes lie."""
    space = local_space(core, position)
    if isinstance(owner, Pool):
        if space != local_space(core, owner.position):
            core.fatal("queue.pool-memory", pool=owner.position, position=position)
        owner.next += length
        if owner.next > owner.end:
            core.fault("capacity.pool", needed=owner.next - owner.base, size=owner.end - owner.base)
        return owner.next - length
    if position == TPosition.TSCM:
        owner.shared_top -= length
        return owner.shared_top
    owner.next[space] += length
    return owner.next[space] - length
