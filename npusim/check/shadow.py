"""Follows undefined bytes. The `shadow` plane has a set bit for each undefined bit of memory.

`marks` is non-zero for each block that may hold any, so that a record with clean sources costs one look at its marks.
For the rest, the engine's own driver runs on the shadow plane, with lane routines that pass on undefinedness.
"""

from typing import Any

import numpy as np

from npusim.check.events import Event, log
from npusim.check.state import Pool, make_room, pool_at
from npusim.engine.frame import FRAME
from npusim.engine.routines import kind_key
from npusim.isa import records
from npusim.isa.footprint import access_at, operand_address, operand_view
from npusim.isa.machine import BLOCK
from npusim.isa.records import AUX, DST, SRC, SRC1, Fill, Function, Op
from npusim.isa.tables import memory_at, memory_row, view_at
from npusim.jit.compiling import inline, internal
from npusim.jit.native import address_of, call, move, pointer, set_bytes, struct_at

ANY, COPY, VECTOR, MMAD, FIXPIPE, SCALAR, WINDOW = (
    getattr(records, name).dtype for name in ("ANY", "COPY", "VECTOR", "MMAD", "FIXPIPE", "SCALAR", "WINDOW")
)
SIZE, FRAME_SIZE = records.SIZE, FRAME.itemsize
LOOK, CLEAR, POISON, REMARK = range(4)
ONES = np.uint64((1 << 64) - 1)


@inline
def memory_of(state: Any, record: Any, operand: int) -> Any:
    """The memory that holds an operand."""
    return memory_at(state.memories, memory_row(view_at(state.views, operand_view(record, operand)), record.core))


@inline
def _any(address: int, length: int) -> bool:
    found = np.uint8(0)
    for i in range(length):
        found = np.uint8(found | pointer(address, np.uint8)[i])
    return found != 0


@inline
def _marked(memory: Any, start: int, end: int) -> bool:
    return _any(memory.marks + (start >> 5), (end + 31 >> 5) - (start >> 5))


@inline
def poison(memory: Any, start: int, end: int) -> None:
    """Make these bytes undefined."""
    set_bytes(memory.shadow + start, 255, end - start)
    set_bytes(memory.marks + (start >> 5), 1, (end + 31 >> 5) - (start >> 5))


@internal
def _visit(memory: Any, access: Any, action: int) -> bool:
    """Apply one of four actions to the bytes of an access. Returns whether any of them is undefined afterwards."""
    compact = access.end - access.address < 64 * access.length * access.count * access.outer_count
    if action <= CLEAR and compact and not _marked(memory, access.address, access.end):
        return False
    found, marks = False, pointer(memory.marks, np.uint8)
    for outer in range(access.outer_count):
        for inner in range(access.count):
            start = access.address + inner * access.stride + outer * access.outer_stride
            end = start + access.length
            if action == POISON:
                poison(memory, start, end)
                found = True
            elif action == REMARK:
                for block in range(start >> 5, end + 31 >> 5):
                    words = pointer(memory.shadow + block * BLOCK, np.uint64)
                    marks[block] = words[0] | words[1] | words[2] | words[3] != 0
                found = found or _any(memory.shadow + start, end - start)
            elif _marked(memory, start, end):
                if action == CLEAR:
                    set_bytes(memory.shadow + start, 0, end - start)
                    set_bytes(memory.marks + (start >> 5), 0, (end + 31 >> 5) - (start >> 5))
                    marks[start >> 5] = _any(memory.shadow + (start & -BLOCK), BLOCK)
                    marks[end - 1 >> 5] = _any(memory.shadow + (end - 1 & -BLOCK), BLOCK)
                elif _any(memory.shadow + start, end - start):
                    return True
    return found


@inline
def is_atomic(record: Any) -> bool:
    """Whether a store combines its values with those that are there."""
    return (record.op == Op.COPY or record.op == Op.FIXPIPE) and Function.MOVE != record.function != Function.CAST


@inline
def _makes_undefined(address: int) -> bool:
    """Whether the record writes undefined bytes whatever its sources hold."""
    op = struct_at(address, ANY).op
    if op == Op.COPY:
        copy = struct_at(address, COPY)
        return copy.fill != Fill.VALUE and (copy.left > 0 or copy.right > 0)
    if op == Op.MMAD:
        mmad = struct_at(address, MMAD)
        return mmad.m % 16 != 0 or mmad.n % 16 != 0 or mmad.function == Function.SPARSE  # an index may be 3
    if op == Op.SCALAR_WRITE:
        return struct_at(address, SCALAR).origin != 0
    return (op == Op.VECTOR or op == Op.COMPARE) and struct_at(address, VECTOR).origin != 0


@inline
def _prepare(state: Any, address: int) -> None:
    """Copy the record and the frame, with every value that the driver would write replaced by its shadow."""
    move(state.copy, address, SIZE)
    move(state.shadow_frame, state.frame, FRAME_SIZE)
    record, frame = struct_at(state.copy, ANY), pointer(state.shadow_frame, np.int64)
    for operand in range(4):
        steers = (operand == AUX and record.op == Op.VECTOR) or (operand == SRC1 and record.op == Op.GATHER)
        steers |= operand == AUX and record.function == Function.SPARSE
        if operand_view(record, operand) and not steers:  # those that choose lanes keep their values
            frame[operand] = memory_of(state, record, operand).shadow + operand_address(record, operand)
    if record.op == Op.COPY:
        copy = struct_at(state.copy, COPY)
        copy.fill, copy.scalar = Fill.VALUE, ONES * np.uint64(copy.fill != Fill.VALUE)
    elif record.op == Op.VECTOR or record.op == Op.COMPARE:
        struct_at(state.copy, VECTOR).scalar = ONES * np.uint64(struct_at(state.copy, VECTOR).origin != 0)
    elif record.op == Op.SORT or record.op == Op.MERGE:
        frame[AUX] = pointer(state.frame, np.int64)[SRC]
    elif record.op == Op.LOAD_WINDOW:
        struct_at(state.copy, WINDOW).scalar = 0
    elif record.op == Op.FIXPIPE:
        struct_at(state.copy, FIXPIPE).relu = struct_at(state.copy, FIXPIPE).scalar = 0


@inline
def follow_undefined(state: Any, address: int, count: int) -> bool:
    """Carry undefined bytes through a record that is about to run. False if that needs code not yet compiled."""
    record, undefined = struct_at(address, ANY), 0
    for i in range(count):
        access = access_at(state.accesses, i)
        if not access.write or is_atomic(record):
            undefined |= _visit(memory_of(state, record, access.operand), access, np.int64(LOOK)) << access.operand
    if record.op == Op.SCALAR_READ:
        struct_at(address, SCALAR).origin = state.number + 1 if undefined else 0
        return True
    if record.op == Op.REDUCE:
        struct_at(address, VECTOR).origin = state.number + 1 if undefined else 0
    action = CLEAR
    if undefined or _makes_undefined(address):
        row = pointer(state.shadow_index, np.int32)[kind_key(record)]
        if not row:
            return False
        routines, frame = pointer(state.shadow_routines + 24 * row, np.int64), struct_at(state.shadow_frame, FRAME)
        unsteered = record.op == Op.GATHER and undefined >> SRC1 & 1
        unindexed = record.function == Function.SPARSE and undefined >> AUX & 1
        action = REMARK if routines[0] and not unsteered and not unindexed else POISON
        if unsteered:
            log(state, Event.UNDEFINED_OFFSET, SRC1, record.src1, -1, -1)
        if action == REMARK:
            _prepare(state, address)
            frame.lanes, frame.combine = routines[1], routines[2]
            call(routines[0], (state.copy, address_of(frame)))
        if record.op == Op.VECTOR and undefined >> AUX & 1:  # a second pass, for lanes chosen by an undefined bit
            vector = struct_at(state.copy, VECTOR)
            vector.src_block, vector.src_repeat, vector.src1_view = vector.dst_block, vector.dst_repeat, 0
            frame.src, frame.aux, frame.lanes = (
                frame.dst,
                memory_of(state, record, AUX).shadow + record.aux,
                routines[2],
            )
            call(routines[0], (state.copy, address_of(frame)))
    tainted = False
    for i in range(count):
        access = access_at(state.accesses, i)
        if access.write:
            tainted |= _visit(memory_of(state, record, DST), access, action)
    pool = pool_at(state, Pool.TAINTED)
    if tainted and make_room(state, pool, state.number + 1):
        pointer(pool.data, np.uint8)[state.number], pool.used = 1, state.number + 1
    return True
