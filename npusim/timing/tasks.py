"""Turns records into tasks: what each costs, and which earlier record it waits for."""

from typing import Any

import numpy as np

from npusim.isa import records
from npusim.isa.footprint import access_at, operand_view
from npusim.isa.machine import EVENT_IDS, PIPES, Pipe
from npusim.isa.records import Op, Step
from npusim.isa.traits import IS_SYNC
from npusim.jit.compiling import entry, inline
from npusim.jit.native import address_of, call, pointer, set_bytes, struct_at
from npusim.timing.costs import price
from npusim.timing.state import (
    MODEL,
    NONE,
    RECENT,
    TASK,
    Kind,
    Order,
    core_at,
    place_at,
    record_address,
    seen_at,
    signal_at,
    task_at,
)

ANY, CROSS, FLAG = records.ANY.dtype, records.CROSS.dtype, records.FLAG.dtype
MMAD, FIXPIPE = records.MMAD.dtype, records.FIXPIPE.dtype
FLAGS, TASK_SIZE = PIPES * PIPES * EVENT_IDS, TASK.itemsize


@inline
def flag_number(record: Any) -> int:
    """A number for the flag that a record sets or waits for."""
    source, target = (record.pipe, record.peer) if record.op == Op.SET_FLAG else (record.peer, record.pipe)
    return (source * PIPES + target) * EVENT_IDS + record.event_id


@inline
def _chain(model: Any, index: int) -> None:
    """Join a record to the one before it in its core, and a cross-core flag to the sets of its signal."""
    record, task = struct_at(record_address(model, index), CROSS), task_at(model, index)
    set_bytes(address_of(task), 0, TASK_SIZE)
    core = core_at(model, record.core)
    if core.first == NONE:
        core.first = index
    else:
        task_at(model, core.tail).next_in_core = index
    core.tail = index
    task.next_in_core = task.next_in_pipe = task.link = task.cause = NONE
    task.site, task.core, task.pipe, task.end = record.site, record.core, record.pipe, -1
    if record.op == Op.CROSS_SET or record.op == Op.CROSS_WAIT:
        signal = signal_at(model, record.slot % model.signal_count)
        if signal.signal == record.signal + 1:
            task.link = signal.last_set
        if record.op == Op.CROSS_SET:
            signal.signal, signal.last_set = record.signal + 1, index


@inline
def _synchronisation(model: Any, index: int) -> None:
    record, task = struct_at(record_address(model, index), FLAG), task_at(model, index)
    task.issue = model.issue_flag
    if record.op == Op.CROSS_SET or record.op == Op.CROSS_WAIT:
        task.kind = Kind.CROSS_SET.value if record.op == Op.CROSS_SET else Kind.CROSS_WAIT.value
        return
    if Step.ALLOC <= record.step <= Step.FREE:
        task.issue = model.issue_queue
    flags = pointer(model.flags, np.int64)
    if record.op == Op.SET_FLAG:
        task.kind, flags[flag_number(record)] = Kind.SET.value, index
    elif record.op == Op.WAIT_FLAG:
        task.kind, last_set = Kind.WAIT.value, flags[flag_number(record)]
        if last_set != NONE and task_at(model, last_set).core == task.core:
            task.link = last_set
    elif record.op == Op.BARRIER:
        task.kind = Kind.BARRIER.value
        if record.pipe == Pipe.ALL:
            model.seen_count = 0
    elif record.step == Step.WORK:
        cycles = pointer(model.works, np.float64)[record.mode] * (model.work_folded if record.folded else 1.0)
        task.kind, task.issue, task.work = Kind.LOCAL.value, 0, cycles * record.times
    else:
        task.kind = Kind.MARK.value
        if record.step == Step.END:
            task.pipe = Pipe.ALL.value
        if not Step.ALLOC <= record.step <= Step.FREE:
            task.issue = 0


@inline
def _newest_conflict(model: Any, record: Any, index: int, accesses: int, pipes: int, since: int) -> int:
    """The last remembered instruction on one of `pipes` (a bit each) that `record` must follow. Then remember it."""
    newest, count = NONE, model.seen_count
    for i in range(accesses):
        access = access_at(model.accesses, i)
        place = place_at(model, operand_view(record, access.operand))
        low, high = place.base + access.address, place.base + access.end
        for back in range(count - 1, max(model.seen_count - RECENT, 0) - 1, -1):
            seen = seen_at(model, back & RECENT - 1)
            if seen.index <= max(newest, since):
                break
            overlap = seen.space == place.space and seen.low < high and low < seen.high
            if overlap and pipes >> seen.pipe & 1 and (seen.write or access.write):
                newest = seen.index
        if record.pipe != Pipe.S:
            seen = seen_at(model, model.seen_count % RECENT)
            seen.index, seen.pipe, seen.space, seen.write = index, record.pipe, place.space, access.write
            seen.low, seen.high = low, high
            model.seen_count += 1
    return newest


@inline
def _dependencies(model: Any, index: int, accesses: int, fence: int) -> None:
    """The ordering that no record shows: the unit flag, and what auto_sync inserts. `fence` is V's last barrier."""
    address, task = record_address(model, index), task_at(model, index)
    record = struct_at(address, ANY)
    if record.op == Op.MMAD or record.op == Op.FIXPIPE:
        flag = struct_at(address, MMAD).unit_flag if record.op == Op.MMAD else struct_at(address, FIXPIPE).unit_flag
        if not flag:
            return
        order, pipes, fence = Order.TRAILING, 1 << (Pipe.FIX.value if record.op == Op.MMAD else Pipe.M.value), NONE
    elif not model.auto_sync or core_at(model, task.core).cube:
        return
    elif record.pipe == Pipe.S:
        order, pipes, fence = Order.AFTER, -1, NONE
    elif record.pipe == Pipe.V:
        order, pipes = Order.DRAINED, 1 << Pipe.V.value
    else:
        order, pipes, fence = Order.FREE, 0, index
    conflict = _newest_conflict(model, record, index, accesses, pipes, fence)
    if conflict != NONE:
        task.order, task.link = order.value, conflict


@entry
def prepare(address: int) -> None:
    """Give each record its task: its cost, and what it waits for."""
    model = struct_at(address, MODEL)
    for index in range(model.count):
        _chain(model, index)
    for number in range(model.core_count):
        index, fence, model.seen_count = core_at(model, number).first, NONE, 0
        while index != NONE:
            record, task = struct_at(record_address(model, index), ANY), task_at(model, index)
            if not IS_SYNC[record.op]:
                accesses = call(model.footprint, (record_address(model, index), model.accesses))
                price(model, record_address(model, index), task, accesses)
                _dependencies(model, index, accesses, fence)
            else:
                _synchronisation(model, index)
            if task.pipe == Pipe.V and (task.kind == Kind.BARRIER or task.order == Order.DRAINED):
                fence = index - 1
            index = task.next_in_core
