"""Queues: buffers that pass from one pipe to another, with the flags that order them."""

from npusim.check.faults import Mention, mention
from npusim.isa.machine import Pipe, Space
from npusim.isa.records import Step
from npusim.isa.stream import View
from npusim.lowering.core import Core
from npusim.lowering.dtypes import DataType
from npusim.lowering.enums import TPosition
from npusim.lowering.fields import narrow
from npusim.lowering.state import FREE, HELD, QUEUED, Pool, Queue, Slot
from npusim.lowering.tensors import SPACES, Tensor

# The pipes that a queue orders follow from its positions, whatever really touches its buffers.
PIPES = {
    (Space.GM, Space.UB): (Pipe.MTE2, Pipe.V),
    (Space.UB, Space.GM): (Pipe.V, Pipe.MTE3),
    (Space.UB, Space.UB): (Pipe.MTE2, Pipe.MTE3),
    (Space.GM, Space.L1): (Pipe.MTE2, Pipe.MTE1),
    (Space.UB, Space.L1): (Pipe.MTE3, Pipe.MTE1),
    (Space.L0C, Space.GM): (Pipe.M, Pipe.FIX),
    (Space.L1, Space.FB): (Pipe.MTE1, Pipe.FIX),
    **{(Space.L1, space): (Pipe.MTE1, Pipe.M) for space in (Space.L0A, Space.L0B, Space.BT)},
    **{(Space.GM, space): (Pipe.MTE2, Pipe.M) for space in (Space.L0A, Space.L0B)},
}
SOURCES = {
    position: TPosition.GM if space in (Space.UB, Space.L1) else TPosition.A1 for position, space in SPACES.items()
}
ROUTES = {position: (source, position) for position, source in SOURCES.items()} | {
    TPosition.VECOUT: (TPosition.VECOUT, TPosition.GM),
    TPosition.CO1: (TPosition.CO1, TPosition.GM),
    TPosition.VECCALC: (TPosition.VECCALC, TPosition.VECCALC),
}
GM, UB = Space.GM, Space.UB
ONE_FOR_BLOCK = 4  # in a queue's mask: the vector cores of a block share its buffers in L1
ALLOC_STEP, ENQUE_STEP, DEQUE_STEP, FREE_STEP = map(int, (Step.ALLOC, Step.ENQUE, Step.DEQUE, Step.FREE))


def bound_queue(core: Core, src: TPosition, dst: TPosition, depth: int, mask: int = 0) -> Queue:
    """A TQueBind."""
    route = SPACES.get(src, GM), SPACES.get(dst, GM)
    if route not in PIPES:
        core.fatal("queue.route", src=src, dst=dst)
    position, pipes = src if route[1] == GM or route[0] == route[1] else dst, PIPES[route]
    live = (SPACES[position] != UB) == core.cube and core.pipes.issuperset(pipes)
    per_vector_core = position == TPosition.TSCM and not mask & ONE_FOR_BLOCK
    return Queue(position, pipes, narrow(core, "depth", depth, 8), core.site, live, per_vector_core=per_vector_core)


def queue_at(core: Core, position: TPosition, depth: int) -> Queue:
    """A TQue."""
    if position == TPosition.VECCALC:
        core.warn("queue.veccalc")
    return bound_queue(core, *ROUTES.get(position, (position, position)), depth)


def attach(queue: Queue, ring: list[Slot]) -> None:
    """Give it its buffers."""
    queue.ring, queue.slots, queue.last = ring, {slot.buffer: slot for slot in ring}, -1
    queue.queued.clear()


def _hand_out(core: Core, queue: Queue, slot: Slot, dtype: DataType, step: int) -> View:
    buffer, site = slot.buffer, core.site
    if (view := core.queue_views.get(key := (buffer, site, dtype))) is None:
        view = core.queue_views[key] = core.view(buffer, buffer.start, dtype)
    if flag := slot.flag:
        core.flags.wait(flag, step, view.id)
        core.flags.release(flag)
    elif queue.live:
        core.mark(step, view.id, queue.pipes[0])
    slot.state, slot.site, slot.flag = HELD, site, None
    return view


def alloc_tensor(core: Core, queue: Queue, dtype: DataType) -> View:
    """The next free buffer, round-robin."""
    ring = queue.ring
    for _ in ring:
        queue.last = last = (queue.last + 1) % len(ring)
        if ring[last].state == FREE:
            if queue.pool:
                _check_pool(core, queue, queue.pool, ring[last])
            return _hand_out(core, queue, ring[last], dtype, ALLOC_STEP)
    if not ring:
        core.fatal("queue.no-buffers", mention(queue.site, "makes-it"))
    core.fatal("queue.none-free", *_holders(queue), queue=_name(core, queue))


def _check_pool(core: Core, queue: Queue, pool: Pool, slot: Slot) -> None:
    if pool.was_reset:
        core.note("queue.after-reset", mention(pool.was_reset, "resets-pool"), queue=_name(core, queue))
    mine, pools = slot.buffer, core.layout.pools if core.layout else []
    for other in (other for sharer in pools if sharer is not pool for other in sharer.queues):
        for rival in other.ring:
            theirs = rival.buffer
            overlaps = theirs.space == mine.space and theirs.start < mine.end and mine.start < theirs.end
            if overlaps and (rival.flag or rival.state != FREE):
                core.warn("queue.pool-not-reset", mention(rival.site, "last-used-pool", buffer=theirs), buffer=mine)
                return


def require_form(core: Core, queue: Queue, in_place: bool) -> None:
    """For a front end whose compiler does not check it: the calls that take a tensor are for depth 0, and only they."""
    if in_place == bool(queue.depth):
        core.error("queue.form", queue=_name(core, queue), depth=queue.depth)


def _pipes_between(core: Core, src: TPosition, dst: TPosition) -> tuple[Pipe, Pipe]:
    route = SPACES.get(src, GM), SPACES.get(dst, GM)
    if route not in PIPES or not set(route) <= {GM, UB}:
        core.fatal("queue.route", src=src, dst=dst)
    return PIPES[route]


def enque(core: Core, queue: Queue, tensor: Tensor, src: TPosition | None = None, dst: TPosition | None = None) -> None:
    """With `src` and `dst`, it orders the pipes of those positions and not its own."""
    slot = queue.slots.get(tensor.view.buffer)
    if slot is None or slot.state != HELD:
        return _misuse(core, queue, tensor, slot, QUEUED)
    if len(queue.queued) == queue.depth != 0:
        core.fault("queue.full", *_holders(queue), queue=_name(core, queue), depth=queue.depth)
    source, target = queue.pipes if src is None or dst is None else _pipes_between(core, src, dst)
    queue.queued.append(slot)
    slot.state, slot.site = QUEUED, core.site
    if queue.live:
        slot.flag = flag = core.flags.take(source, target)
        core.flags.set(flag, ENQUE_STEP, tensor.view.id)
    return None


def deque(
    core: Core, queue: Queue, dtype: DataType, src: TPosition | None = None, dst: TPosition | None = None
) -> View:
    """The buffer that has been queued longest. `src` and `dst` are those that `enque` had."""
    if not queue.queued:
        core.fatal("queue.empty", *_holders(queue), queue=_name(core, queue))
    slot = queue.queued.popleft()
    pipes = queue.pipes if src is None or dst is None else _pipes_between(core, src, dst)
    if slot.flag and slot.flag[:2] != pipes:
        queued = mention(slot.site, "handed-it-over", queued=True)
        core.fatal("queue.other-positions", queued, flag=slot.flag, awaited=(*pipes, slot.flag[2]))
    return _hand_out(core, queue, slot, dtype, DEQUE_STEP)


def deque_in_place(core: Core, queue: Queue, tensor: Tensor) -> None:
    """A queue of depth 0 keeps no order: it waits for the buffer that the tensor already has."""
    slot = queue.slots.get(tensor.view.buffer)
    if slot is None:
        return _misuse(core, queue, tensor, slot, HELD)
    if slot.state != QUEUED:
        core.fatal("queue.not-queued", *_holders(queue), tensor=tensor)
    queue.queued.remove(slot)
    _hand_out(core, queue, slot, tensor.dtype, DEQUE_STEP)
    return None


def free_tensor(core: Core, queue: Queue, tensor: Tensor) -> None:
    """The filling pipe will wait for the draining one before it has the buffer again."""
    slot = queue.slots.get(tensor.view.buffer)
    if slot is None or slot.state != HELD:
        return _misuse(core, queue, tensor, slot, FREE)
    slot.state, slot.site = FREE, core.site
    if queue.live:
        slot.flag = flag = core.flags.take(queue.pipes[1], queue.pipes[0])
        core.flags.set(flag, FREE_STEP, tensor.view.id)
    return None


def free_all_event(core: Core, queue: Queue, states: tuple[int, ...] = (FREE,)) -> None:
    """Wait for the flags of the buffers in these states, and give up their ids."""
    for slot in queue.ring:
        if slot.flag and slot.state in states:
            core.flags.wait(slot.flag)
            core.flags.release(slot.flag)
            slot.flag = None


def has_idle_buffer(queue: Queue) -> bool:
    """Whether `alloc_tensor` would find one."""
    return any(slot.state == FREE for slot in queue.ring)


def is_in_use(queue: Queue) -> bool:
    """Whether any of its buffers is out, or has a flag that is yet to be waited for."""
    return any(slot.flag or slot.state != FREE for slot in queue.ring)


def close(core: Core, queue: Queue) -> None:
    """Its TPipe is reset or destroyed, or it gets other buffers."""
    free_all_event(core, queue, (FREE, QUEUED))
    site = core.site
    for slot in queue.ring:
        core.site = slot.site
        if slot.state == QUEUED and queue.live:
            core.error("queue.flag-left-set", queue=_name(core, queue))
        elif slot.state != FREE:
            core.warn("queue.not-freed", queue=_name(core, queue), queued=slot.state == QUEUED)
    core.site, queue.ring, queue.slots = site, [], {}


def _name(core: Core, queue: Queue) -> str:
    return core.launch.stream.sites[queue.site].subject


def _holders(queue: Queue) -> list[Mention]:
    taken = [slot for slot in queue.ring if slot.state != FREE]
    return [mention(slot.site, "has-buffer", queued=slot.state == QUEUED, buffer=slot.buffer) for slot in taken]


def _misuse(core: Core, queue: Queue, tensor: Tensor, slot: Slot | None, wanted: int) -> None:
    if slot is None:
        made = mention(tensor.view.site_id, "makes-tensor", tensor=tensor)
        core.error("queue.foreign-tensor", made, tensor=tensor, queue=_name(core, queue))
    else:
        queued = slot.state == QUEUED
        fields = {"tensor": tensor, "queuing": wanted == QUEUED, "queued": queued, "other_site": slot.site}
        core.error("queue.handed-over", mention(slot.site, "handed-it-over", queued=queued), **fields)
