"""The discrete-event loop.

Inside a core, each time follows from earlier ones, so a core runs ahead as far as it can. Only what cores compete for
waits its turn in the heap of events: the chunks of transfers, and a place on the chip for the next block.
"""

from typing import Any

import numpy as np

from npusim.isa.machine import PIPES, Pipe
from npusim.jit.compiling import entry, inline, internal
from npusim.jit.native import pointer, struct_at
from npusim.timing.memory import plan_transfer, serve_chunk
from npusim.timing.state import MODEL, NONE, Kind, Order, core_at, event_at, pipe_at, task_at

SCALAR, ALL = int(Pipe.S), int(Pipe.ALL)
UNPLANNED = -1  # in place of the chunks of a transfer that has not started
ADVANCE, NEXT_BLOCK = SCALAR, ALL  # events that name these in place of a pipe with a transfer
EVENTS_AT_ONCE = 1 << 20  # then Python gets a turn, to notice Ctrl-C


@internal
def _push(model: Any, time: float, core: int, pipe: int) -> None:
    at = model.event_count
    model.event_count += 1
    while at and event_at(model, (at - 1) // 2).time > time:
        _copy_event(model, at, (at - 1) // 2)
        at = (at - 1) // 2
    event = event_at(model, at)
    event.time, event.core, event.pipe = time, core, pipe


@inline
def _copy_event(model: Any, to: int, source: int) -> None:
    target, event = event_at(model, to), event_at(model, source)
    target.time, target.core, target.pipe = event.time, event.core, event.pipe


@inline
def _pop(model: Any) -> tuple[float, int, int]:
    first = event_at(model, 0)
    time, core, pipe = first.time, first.core, first.pipe
    model.event_count -= 1
    at, last = 0, model.event_count
    while 2 * at + 1 < last:
        child = 2 * at + 1
        child += event_at(model, child + 1).time < event_at(model, child).time
        if event_at(model, last).time <= event_at(model, child).time:
            break
        _copy_event(model, at, child)
        at = child
    _copy_event(model, at, last)
    return time, core, pipe


@inline
def _retire(model: Any, pipe: Any, index: int, end: float, free: float) -> None:
    """A task ends at `end`, and lets its pipe start the next at `free`."""
    task = task_at(model, index)
    task.end = end
    if task.kind <= Kind.TRANSFER:
        task.idle, task.busy = max(task.start - pipe.worked, 0), max(end - max(task.start, pipe.worked), 0)
        pipe.worked = max(pipe.worked, end)
    if free > task.start:
        pipe.holder = index
    if end > pipe.drained:
        pipe.drained, pipe.last = end, index
    pipe.free, pipe.head = free, task.next_in_pipe


@inline
def _later(time: float, cause: int, other: float, other_cause: int) -> tuple[float, int]:
    return (other, other_cause) if other > time else (time, cause)


@inline
def _may_run(model: Any, index: int) -> bool:
    task = task_at(model, index)
    return task.link == NONE or task.kind >= Kind.CROSS_SET or task_at(model, task.link).end >= 0


@internal
def _run(model: Any, number: int, pipe: Any, index: int) -> bool:
    """Time a task that may run, at the head of its pipe. False if it is not over: try again after other events."""
    core, task = core_at(model, number), task_at(model, index)
    start, cause = _later(task.start, np.int64(task.cause), pipe.free, pipe.holder)
    link, end = task_at(model, max(task.link, 0)), start
    if task.kind <= Kind.TRANSFER:
        if task.order == Order.DRAINED:
            start, cause = _later(start, cause, pipe.drained + model.sync_barrier, pipe.last)
        elif task.order == Order.AFTER:
            start, cause = _later(start, cause, link.end + model.sync_flag, task.link)
        elif task.order == Order.TRAILING:
            trailing = max(link.start, link.end - link.latency - task.work) + model.sync_unit_flag
            start, cause = _later(start, cause, trailing, task.link)
        task.start, task.cause = start, cause
        if task.kind == Kind.TRANSFER and task.pipe != SCALAR and task.pipe != ALL:
            pipe.chunks = UNPLANNED
            _push(model, start, number, np.int64(task.pipe))
            return False
        _retire(model, pipe, index, start + task.work + task.latency, start + task.work)
        return True
    if task.pipe == ALL:
        for other_pipe in range(1, ALL):
            other = pipe_at(model, core, other_pipe)
            if other.head != NONE:
                return False
            end, cause = _later(end, cause, other.drained, other.last)
    elif task.kind == Kind.WAIT:
        if task.link != NONE:
            end, cause = _later(end, cause, link.end + model.sync_flag, task.link)
    elif task.kind == Kind.CROSS_WAIT:
        sender, arrival, latest = np.int64(task.link), -1.0, NONE
        while sender != NONE:
            if task_at(model, sender).end < 0:
                core.awaited = sender
                return False
            arrival, latest = _later(arrival, latest, task_at(model, sender).end + model.sync_cross_core, sender)
            sender = np.int64(task_at(model, sender).link)
        task.link = latest
        end, cause = _later(end, cause, arrival, latest)
    elif task.kind != Kind.MARK:
        end, cause = _later(end, cause, pipe.drained, pipe.last)
    if task.kind == Kind.BARRIER:
        end += model.sync_barrier
    task.start, task.cause = start, cause
    _retire(model, pipe, index, end, start if task.kind == Kind.SET or task.kind == Kind.CROSS_SET else end)
    if task.kind == Kind.CROSS_SET:
        _wake(model, index, end)
    return True


@inline
def _wake(model: Any, sender: int, time: float) -> None:
    for place in range(model.place_count):
        number = pointer(model.running, np.int64)[place]
        core = core_at(model, number)
        if core.awaited == sender:
            if not core.woken:
                _push(model, time, number, np.int64(ADVANCE))
            core.awaited, core.woken = NONE, 1


@inline
def _issue(model: Any, number: int) -> bool:
    """The scalar unit hands its next record to a pipe, or runs it. False if it must wait."""
    core = core_at(model, number)
    index, scalar = core.next, pipe_at(model, core, SCALAR)
    task = task_at(model, index)
    task.start, task.cause = scalar.free + task.issue, scalar.holder
    if task.pipe == SCALAR or task.pipe == ALL:
        if core.awaited != NONE or not (_may_run(model, index) and _run(model, number, scalar, index)):
            return False
    else:
        pipe = pipe_at(model, core, task.pipe)
        if pipe.queued == model.issue_depth:
            oldest = task_at(model, pipe.oldest)
            if oldest.end < 0:
                return False
            left = oldest.start if oldest.kind <= Kind.SET else oldest.end
            if left > task.start:
                task.start, task.cause, scalar.holder = left, pipe.oldest, pipe.oldest
            pipe.oldest, pipe.queued = oldest.next_in_pipe, pipe.queued - 1
        if pipe.queued:
            task_at(model, pipe.tail).next_in_pipe = index
        else:
            pipe.oldest = index
        if pipe.head == NONE:
            pipe.head = index
        pipe.tail, pipe.queued, scalar.free = index, pipe.queued + 1, task.start
    core.next = task.next_in_core
    return True


@inline
def _advance(model: Any, number: int) -> None:
    """Run a core as far as it can go."""
    core, moved, idle = core_at(model, number), True, True
    while moved:
        moved, idle = False, True
        while core.next != NONE and _issue(model, number):
            moved = True
        for which in range(1, ALL):
            pipe = pipe_at(model, core, which)
            while (
                pipe.head != NONE
                and not pipe.chunks
                and _may_run(model, pipe.head)
                and _run(model, number, pipe, pipe.head)
            ):
                moved = True
            idle &= pipe.head == NONE
    if idle and core.next == NONE and core.end < 0:
        for which in range(ALL):
            pipe = pipe_at(model, core, which)
            core.end, core.last = _later(core.end, core.last, max(pipe.drained, pipe.free), pipe.last)
        _push(model, core.end, number, np.int64(NEXT_BLOCK))


@inline
def _start_block(model: Any, place: int, time: float, cause: int) -> None:
    for i in range(model.block_size):
        number = model.started + i
        core, ready = core_at(model, number), time + model.launch_startup
        core.place, core.next, core.start, core.last = place + i, core.first, time, cause
        pointer(model.running, np.int64)[core.place] = number
        for which in range(PIPES):
            pipe = pipe_at(model, core, which)
            pipe.free = pipe.drained = pipe.worked = pipe.sustained = ready
            pipe.head, pipe.queued, pipe.holder, pipe.last = NONE, 0, cause, cause
        _push(model, ready, number, np.int64(ADVANCE))
    model.started += model.block_size


@inline
def _block_is_over(model: Any, number: int) -> bool:
    """True for the one core of a block whose end is the last to be seen."""
    first = number - number % model.block_size
    core_at(model, first).ended += 1
    return core_at(model, first).ended == model.block_size


@inline
def _serve(model: Any, number: int, which: int, time: float) -> bool:
    """Serve a chunk of the transfer at the head of a pipe. True if it was the last."""
    pipe = pipe_at(model, core_at(model, number), which)
    task = task_at(model, pipe.head)
    if pipe.chunks == UNPLANNED:
        plan_transfer(model, pipe.head, pipe, number, time)
    done = serve_chunk(model, pipe, time, task.latency)
    pipe.chunks -= 1
    if pipe.chunks:
        _push(model, done - task.latency, number, which)
    else:
        _retire(model, pipe, pipe.head, done, done - task.latency)
    return not pipe.chunks


@entry
def simulate(address: int) -> bool:
    """Go on with the launch for a while. True once it is over."""
    model = struct_at(address, MODEL)
    for _ in range(EVENTS_AT_ONCE):
        place, time, cause = model.started, model.started // model.block_size * model.launch_stagger, NONE
        if model.started >= model.place_count:
            if not model.event_count:
                return True
            time, number, pipe = _pop(model)
            if pipe == ADVANCE:
                core_at(model, number).woken = 0
            if pipe != NEXT_BLOCK:
                if core_at(model, number).end < 0 and (pipe == ADVANCE or _serve(model, number, pipe, time)):
                    _advance(model, number)
                continue
            if not _block_is_over(model, number) or model.started == model.core_count:
                continue
            core = core_at(model, number)
            place, cause = core.place - number % model.block_size, core.last
        _start_block(model, place, time, cause)
    return False


@entry
def trace_back(address: int, index: int, time: float) -> None:
    """Give each instruction on the chain that ends with `index` its time on that chain."""
    model = struct_at(address, MODEL)
    while index != NONE:
        task = task_at(model, index)
        if task.kind <= Kind.TRANSFER:
            task.critical, time = max(min(time, task.end) - task.start, 0), min(time, task.start)
        index = task.cause
