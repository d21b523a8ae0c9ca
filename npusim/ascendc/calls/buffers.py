"""TPipe, its queues and its pools. Each gets a new handle when it is given memory."""

from npusim.ascendc.calls.tensors import array
from npusim.ascendc.core import CppCore
from npusim.ascendc.dispatch import Needs, needs
from npusim.isa.machine import Space
from npusim.lowering import buffers, queues
from npusim.lowering.enums import Hardware, TPosition
from npusim.lowering.state import Buf, Layout, Pool, Queue, Slot


@needs(Needs.LAYOUT)
def open_pipe(core: CppCore, earlier: Layout | None) -> Layout:
    """Its buffers start above the kernel's local arrays."""
    layout = buffers.init_pipe(core, earlier) if earlier else buffers.open_pipe(core)
    layout.next = [core.objects.get((array, space), 0) for space in Space]
    return layout


@needs(Needs.LAYOUT)
def queue(
    core: CppCore, src: TPosition, dst: TPosition, depth: int, is_bound: bool, mask: bool, earlier: Queue | None
) -> Queue:
    """With no buffers yet. A TQue, unlike a TQueBind, names one position."""
    if earlier and earlier.pool and earlier in earlier.pool.queues and not queues.is_in_use(earlier):
        earlier.pool.queues.remove(earlier)  # or a loop that sets it up again would pile them up
    if is_bound:
        return queues.bound_queue(core, src, dst, depth, queues.ONE_FOR_BLOCK * mask)
    return queues.queue_at(core, src if dst is TPosition.GM else dst, depth)


def match_config(core: CppCore, fixed_count: int, fixed_length: int, count: int, length: int) -> None:
    """A TQueConfig fixes those of its figures that are not 0."""
    for name, fixed, given in (("bufferNumber", fixed_count, count), ("bufferLen", fixed_length, length)):
        if fixed not in (0, given):
            core.error("queue.config", name=name, fixed=fixed, given=given)


def name_slots(core: CppCore, queue: Queue, first: int, count: int) -> None:
    """In a pool of the author's own, a queue has the buffers that go by these handles. Queues may share them."""
    handles = core.objects.setdefault(name_slots, {})[queue] = range(first, first + count)
    slots = core.objects.setdefault(fill_slot, {})
    queues.attach(queue, [slots[handle] for handle in handles if handle in slots])


def fill_slot(core: CppCore, pool: Pool, queue: Queue, handle: int, address: int, length: int) -> None:
    """Give the buffer of that handle its bytes."""
    slots, named = core.objects.setdefault(fill_slot, {}), core.objects.setdefault(name_slots, {})
    slots[handle] = Slot(buffers.take_at(core, pool, queue.position, address, length, queued=True), core.site)
    for sharer, handles in named.items():
        if handle in handles and (sharer is queue or sharer in pool.queues):
            if sharer.pipes != queue.pipes:
                core.fatal("queue.shared-handle")
            queues.attach(sharer, [slots[each] for each in handles if each in slots])
    buffers.adopt(pool, queue)


@needs(Needs.LAYOUT)
def buf(core: CppCore, position: TPosition) -> Buf:
    """With no memory yet."""
    return Buf(position)


def pool(core: CppCore, position: TPosition, most: int, earlier: Pool | None) -> Pool:
    """With no memory yet. One that is set up again keeps its queues."""
    return earlier or Pool(position, most)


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
