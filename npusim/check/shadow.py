"""Follows undefined bytes. The `shadow` plane has a set bit for each undefined bit of memory.

`marks` is non-zero for each block that may hold any, so that a record with clean sources costs one look at its marks.
On the chip, a block that is all undefined needs only its mark, until something reads it.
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
SPELT_OUT, WHOLLY = 1, 2  # marks: the shadow tells which bits are undefined; all are, though the shadow is zero
ONES = np.uint64((1 << 64) - 1)


@inline
def memory_of(state: Any, record: Any, operand: int) -> Any:
    """The memory that holds an operand."""
    return memory_at(state.memories, memory_row(view_at(state.views, operand_view(record, operand)), record.core))


def shadow_of(planes: dict[str, np.ndarray], span: slice) -> np.ndarray:
    """For Python: a copy of some of a memory's shadow, with nothing left to the marks."""
    shadow, first = planes["shadow"][span], span.start // BLOCK
    wholly = planes["marks"][first : -(-span.stop // BLOCK)] == WHOLLY
    return shadow | np.repeat(wholly, BLOCK)[span.start - first * BLOCK :][: len(shadow)] * np.uint8(255)


@inline
def _joined(address: int, length: int) -> Any:
    found = np.uint64(0)
    if length < 8:
        for i in range(length):
            found |= pointer(address, np.uint8)[i]
        return np.uint8(found)
    for i in range(length >> 3):
        found |= pointer(address, np.uint64)[i]
    found |= pointer(address + length - 8, np.uint64)[0]
    for shift in (32, 16, 8):
        found |= found >> np.uint64(shift)
    return np.uint8(found)


@internal
def _marks(memory: Any, start: int, end: int) -> Any:
    """Those of the blocks that have any of these bytes, joined."""
    return _joined(memory.marks + (start >> 5), (end + 31 >> 5) - (start >> 5))


@internal
def _spell_out(memory: Any, start: int, end: int) -> None:
    """Bring the shadow of those blocks up to their marks."""
    marks = pointer(memory.marks, np.uint8)
    for block in range(start >> 5, end + 31 >> 5 if _marks(memory, start, end) & WHOLLY else 0):
        if marks[block] == WHOLLY:
            set_bytes(memory.shadow + block * BLOCK, 255, BLOCK)
            marks[block] = SPELT_OUT


@internal
def _set(memory: Any, start: int, end: int, mark: int) -> None:
    """Make these bytes defined with a mark of 0, or else undefined."""
    first, last, marks = start + 31 >> 5, end >> 5, pointer(memory.marks, np.uint8)
    if first < last:
        if mark == SPELT_OUT or _marks(memory, first * BLOCK, last * BLOCK) & SPELT_OUT:
            set_bytes(memory.shadow + first * BLOCK, 255 * (mark == SPELT_OUT), (last - first) * BLOCK)
        set_bytes(memory.marks + first, mark, last - first)
    head = min(first * BLOCK, end)
    for low, high in ((start, head), (max(last * BLOCK, head), end)):  # the parts of a block at either end
        if low < high:
            _spell_out(memory, low, high)
            set_bytes(memory.shadow + low, 255 * (mark != 0), high - low)
            marks[low >> 5] = _joined(memory.shadow + (low & -BLOCK), BLOCK) != 0


@inline
def poison_lazily(memory: Any, start: int, end: int) -> None:
    """Make these bytes on the chip undefined."""
    _set(memory, np.int64(start), np.int64(end), np.int64(WHOLLY))


@internal
def _visit(memory: Any, access: Any, action: int) -> bool:
    """Apply one of four actions to the bytes of an access. Returns whether any of them is undefined afterwards."""
    compact = access.end - access.address < 64 * access.length * access.count * access.outer_count
    if action <= CLEAR and compact and not _marks(memory, access.address, access.end):
        return False
    found, marks = False, pointer(memory.marks, np.uint8)
    for outer in range(access.outer_count):
        for inner in range(access.count):
            start = access.address + inner * access.stride + outer * access.outer_stride
            end = start + access.length
            if action == POISON:
                _set(memory, start, end, np.int64(SPELT_OUT))
                found = True
            elif action == REMARK:
                for block in range(start >> 5, end + 31 >> 5):
                    words = pointer(memory.shadow + block * BLOCK, np.uint64)
                    marks[block] = words[0] | words[1] | words[2] | words[3] != 0
                found = found or _joined(memory.shadow + start, end - start) != 0
            else:
                marked = _marks(memory, start, end)
                if marked and action == CLEAR:
                    _set(memory, start, end, np.int64(0))
                elif marked & WHOLLY or (marked and _joined(memory.shadow + start, end - start)):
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
        for i in range(count):
            access = access_at(state.accesses, i)
            if view_at(state.views, operand_view(record, access.operand)).memory < 0:
                _spell_out(memory_of(state, record, access.operand), access.address, access.end)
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
