"""TPipe, its queues and its pools. Each gets a new handle when it is given memory."""

from npusim.ascendc.calls.tensors import array
from npusim.ascendc.core import CppCore
from npusim.ascendc.dispatch import Needs, needs
from npusim.isa.machine import Space
from npusim.lowering import buffers, queues
from npusim.lowering.enums import Hardware, TPosition
from npusim.lowering.state import Buf, Layout, Pool, Queue


def open_pipe(core: CppCore, earlier: Layout | None) -> Layout:
    """Its buffers start above the kernel's local arrays."""
    layout = buffers.init_pipe(core, earlier) if earlier else buffers.open_pipe(core)
    layout.next = [core.objects.get((array, space), 0) for space in Space]
    return layout


def queue(core: CppCore, src: TPosition, dst: TPosition, depth: int, is_bound: bool) -> Queue:
    """With no buffers yet. A TQue, unlike a TQueBind, names one position."""
    if is_bound:
        return queues.bound_queue(core, src, dst, depth)
    return queues.queue_at(core, src if dst is TPosition.GM else dst, depth)


def buf(core: CppCore, position: TPosition) -> Buf:
    """With no memory yet."""
    return Buf(position)


def pool(core: CppCore, position: TPosition, most: int) -> Pool:
    """With no memory yet."""
    return Pool(position, most)


@needs(Needs.FLAGS)
def count(core: CppCore, queue: Queue) -> int:
    """The tensors that are queued."""
    return len(queue.queued)


@needs(Needs.FLAGS)
def has_idle_buffer(core: CppCore, queue: Queue) -> bool:
    """Whether AllocTensor would find one."""
    return queues.has_idle_buffer(queue)


def pool_without_memory(core: CppCore) -> None:
    """A TBufPool is used before InitBufPool."""
    core.fatal("queue.pool-without-memory")


def allocator(core: CppCore, memory: Hardware) -> int:
    """Where a LocalMemAllocator starts: in UB, above the kernel's local arrays."""
    return int(core.objects.get((array, Space.UB), 0)) if memory is Hardware.UB else 0
