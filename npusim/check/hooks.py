"""The two routines through which the sanitizer sees each record: one before it runs, and one after."""

from typing import Any

import numpy as np

from npusim.check.cache import is_cached
from npusim.check.clocks import catch_up, synchronise, synchronise_cores
from npusim.check.events import Event, log
from npusim.check.formats import clear_unit_flags, compare_formats, describe
from npusim.check.history import (
    AUTOMATIC,
    CACHED,
    IN_GM,
    NODE,
    READ,
    SMALL,
    WRITE,
    report_conflicts,
    report_write_races,
)
from npusim.check.non_finite import is_watched, note_compared_nan, note_non_finite
from npusim.check.overlap import may_overlap
from npusim.check.shadow import follow_undefined, is_atomic, memory_of, poison_lazily
from npusim.check.small_stores import is_small, meets_a_store, note_store, restore_memory
from npusim.check.state import BUFFER_SLOTS, BUFFERS, CUBE, RESETS, STATE, Part, Pool, pool_at, table, usage_of
from npusim.isa import records
from npusim.isa.footprint import access_at, operand_view
from npusim.isa.machine import Space, Type
from npusim.isa.records import DST, Comparison, Op, Step
from npusim.isa.tables import memory_at, memory_row, view_at
from npusim.isa.traits import IS_ACCESS, IS_SCALAR, IS_SYNC
from npusim.jit.compiling import inline
from npusim.jit.native import address_of, call, pointer, struct_at

ANY, FLAG, CROSS, SCALAR = records.ANY.dtype, records.FLAG.dtype, records.CROSS.dtype, records.SCALAR.dtype


@inline
def _take_step(state: Any, record: Any) -> None:
    if record.step == Step.RESET:
        resets = table(state, RESETS)
        resets[0], resets[1] = resets[0] + 1, state.number
    elif record.step == Step.CLEAR_UNIT_FLAGS:
        clear_unit_flags(state)
    elif Step.ALLOC <= record.step <= Step.FREE and record.step != Step.ENQUE:
        view = view_at(state.views, record.buffer_view)
        life = table(state, BUFFERS + view.buffer % BUFFER_SLOTS * 3)
        life[0], life[1], life[2] = view.buffer, record.step, state.number
        memory = memory_at(state.memories, memory_row(view, record.core))
        if record.step == Step.ALLOC and state.values and view.memory < 0 and view.start < min(view.end, memory.high):
            poison_lazily(memory, max(view.start, 0), min(view.end, memory.high))


@inline
def _check_owner(state: Any, view: Any, access: Any) -> None:
    life, resets = table(state, BUFFERS + view.buffer % BUFFER_SLOTS * 3), table(state, RESETS)
    if 0 <= view.generation < resets[0]:
        log(state, Event.RESET, access.operand, access.address, resets[1], -1)
    elif life[0] == view.buffer and life[1] == Step.FREE:
        log(state, Event.FREED, access.operand, access.address, life[2], -1)


@inline
def _note_usage(state: Any, record: Any, view: Any, access: Any) -> None:
    usage = usage_of(state, view.memory)
    usage.read |= not access.write or is_atomic(record)
    if access.write:
        usage.low, usage.high = min(usage.low, access.address), max(usage.high, access.end)


@inline
def _same_bytes(first: Any, second: Any) -> bool:
    shaped = first.length == second.length and first.count == second.count and first.stride == second.stride
    return shaped and first.address == second.address and first.end == second.end and first.outer_count == 1


@inline
def _may_poll(state: Any, address: int) -> bool:
    """Whether a small record fetches bytes of GM that another core may still be changing."""
    record, scalar, read = struct_at(address, ANY), struct_at(address, SCALAR), access_at(state.accesses, 0)
    view = view_at(state.views, record.src_view)
    if not record.src_view or view.space != Space.GM or state.polled == state.number + 1:
        return False
    start, end = read.address, read.end
    if record.op == Op.SCALAR_READ and scalar.line_length:
        if is_cached(state, scalar, view.memory):
            return False
        start, end = scalar.line, scalar.line + scalar.line_length
    return meets_a_store(state, np.int64(record.core), view.memory, start, end)


@inline
def _judge_accesses(state: Any, address: int, count: int, small: bool) -> None:
    record, entry, seen = struct_at(address, ANY), struct_at(state.entry, NODE), 0
    catch_up(state, record.pipe)
    entry.number, entry.core, entry.site, entry.pipe = state.number, record.core, record.site, record.pipe
    by_pointer = view_at(state.views, record.dst_view).by_pointer | view_at(state.views, record.src_view).by_pointer
    entry.traits = AUTOMATIC if state.auto_sync and not (table(state, CUBE)[0] or by_pointer) else 0
    entry.traits |= SMALL * small
    describe(state, address, entry)
    traits, target = entry.traits, view_at(state.views, record.dst_view)
    for i in range(count):
        access = access_at(state.accesses, i)
        view, memory = (
            view_at(state.views, operand_view(record, access.operand)),
            memory_of(state, record, access.operand),
        )
        entry.buffer, state.operand, entry.traits = view.buffer, access.operand, traits
        entry.kind = READ if not access.write else record.function if is_atomic(record) else WRITE
        if view.space == Space.GM:
            entry.traits |= IN_GM | CACHED * (
                record.op == Op.SCALAR_WRITE and struct_at(address, SCALAR).line_length > 0
            )
            _note_usage(state, record, view, access)
        if not seen >> access.operand & 1 and view.space != Space.GM:
            _check_owner(state, view, access)
            if not access.write:
                compare_formats(state, address, access, memory, entry)
        seen |= 1 << access.operand
        last = access_at(state.accesses, count - 1)
        if access.write or not (last.write and view.buffer == target.buffer and _same_bytes(access, last)):
            call(state.touch, (address_of(state), address_of(memory), address_of(access)))


def before(state_address: int, address: int, number: int, count: int) -> int:
    """Returns 0; or a Part that it needs, having changed nothing, to be called again once that is there."""
    state, record = struct_at(state_address, STATE), struct_at(address, ANY)
    state.number, state.site, state.core = number, record.site, pointer(state.cores, np.int64)[record.core]
    if state.exhausted:
        return Part.OUT_OF_MEMORY.value
    if record.op == Op.CROSS_SET or record.op == Op.CROSS_WAIT:
        synchronise_cores(state, struct_at(address, CROSS))
    elif IS_SYNC[record.op]:
        if record.op != Op.MARK:
            synchronise(state, struct_at(address, FLAG))
        _take_step(state, struct_at(address, FLAG))
    else:
        cached = record.op == Op.CACHE_CLEAN or (IS_SCALAR[record.op] and struct_at(address, SCALAR).line_length)
        overlaps = count and may_overlap(state, address, count)
        if cached and not state.cache:
            return Part.CACHE.value
        if overlaps and not state.overlap:
            return Part.OVERLAP.value
        small = is_small(state, address)
        if small and count:
            if pool_at(state, Pool.STORES).used and _may_poll(state, address):
                return Part.POLL.value
            note_store(state, address)
        if count and state.values and not follow_undefined(state, address, count):
            return Part.SHADOW.value
        if overlaps:
            call(state.overlap, (state_address, address, count))
        if record.op == Op.COMPARE and record.mode == Comparison.NE and state.values and record.dtype >= Type.FLOAT16:
            note_compared_nan(state, record, count)
        _judge_accesses(state, address, count, small)
        if cached:
            call(state.cache, (state_address, address))
        state.scalar_accesses += IS_SCALAR[record.op] and IS_ACCESS[record.op]
        report_conflicts(state, struct_at(state.entry, NODE))
    return 0


def after(state_address: int, address: int, number: int, count: int) -> int:
    """Called once a record has run, to judge what depends on the values that it wrote."""
    state, record = struct_at(state_address, STATE), struct_at(address, ANY)
    restore_memory(state)
    report_write_races(state)
    if is_watched(record.op, record.dtype, view_at(state.views, record.dst_view).space):
        note_non_finite(state, record, memory_of(state, record, DST), count)
    return 0
