"""Whether an instruction's destination meets its own sources, or itself, in a way that the hardware does not allow."""

from typing import Any

import numpy as np

from npusim.check.events import Event, log
from npusim.check.overwrites import writes_twice
from npusim.check.state import STATE
from npusim.isa import records
from npusim.isa.footprint import access_at, block_offset, operand_address, operand_view
from npusim.isa.lanes import lane_limit, lanes_of, leading_lanes, reduction_shape, unmasked
from npusim.isa.machine import BITS, BLOCK, Type
from npusim.isa.records import AUX, DST, SRC, SRC1, Function, Gathering, Op, Reduction, Selection
from npusim.isa.tables import view_at
from npusim.isa.traits import READS_DESTINATION
from npusim.jit.compiling import inline, internal
from npusim.jit.native import pointer, struct_at

ANY, VECTOR, BLOCKS = records.ANY.dtype, records.VECTOR.dtype, records.BLOCKS.dtype
_ACCUMULATING = (
    Function.ADD,
    Function.SUB,
    Function.MUL,
    Function.MAX,
    Function.MIN,
    Function.ADD_RELU,
    Function.SUB_RELU,
)
ACCUMULATES = sum(1 << function for function in _ACCUMULATING)


@inline
def _used_blocks(record: Any, repeat: int, bits: int) -> int:
    """A bit for each block of an operand that holds an active lane."""
    limit, leading = lane_limit(record, repeat), leading_lanes(record)
    if leading >= 0:
        return (1 << (min(leading, limit) * bits + 255 >> 8)) - 1
    used: Any = 0
    for lane in range(limit):
        used |= np.int64(unmasked(record, lane)) << (lane * bits >> 8)
    return used


@inline
def _plainly_legal(record: Any) -> bool:
    """Each repeat has blocks of its own, and every source is the destination itself or lies elsewhere."""
    blocks = lanes_of(record) * BITS[record.dtype] >> 8
    if leading_lanes(record) >= 0:
        blocks = leading_lanes(record) * BITS[record.dtype] + 255 >> 8
    apart = record.repeats == 1 or record.dst_repeat > (blocks - 1) * record.dst_block
    apart |= 0 < record.dst_repeat * record.repeats <= record.dst_block
    return apart and (record.dst_block > 0 or blocks <= 1)


@inline
def _in_place(record: Any, operand: int) -> bool:
    block, repeat = (record.src_block, record.src_repeat) if operand == SRC else (record.src1_block, record.src1_repeat)
    same = operand_address(record, operand) == record.dst and block == record.dst_block and repeat == record.dst_repeat
    return same and operand != AUX and BITS[record.dtype] == BITS[record.src_dtype]


@inline
def may_overlap(state: Any, address: int, count: int) -> bool:
    """The quick test, on the ranges of the accesses."""
    record, vector = struct_at(address, ANY), struct_at(address, VECTOR)
    if record.op == Op.VECTOR:
        if not _plainly_legal(vector):
            return True
    elif record.op != Op.COPY and writes_twice(address):
        return True
    low, high, space = 1 << 62, 0, view_at(state.views, record.dst_view).space
    for i in range(count - 1, -1, -1):  # the writes come last
        access = access_at(state.accesses, i)
        if access.write:
            low, high = min(low, access.address), max(high, access.end)
        elif access.operand != DST and access.address < high and low < access.end:
            same_memory = view_at(state.views, operand_view(record, access.operand)).space == space
            if same_memory and not (record.op == Op.VECTOR and _in_place(vector, access.operand)):
                return True
    return False


@inline
def _stamp(state: Any, block: int) -> Any:
    """The record that last wrote this block of UB, its first repeat to do so, and which block of that repeat it was."""
    return pointer(state.stamps + 12 * block, np.int32)


@internal
def _write_repeat(state: Any, record: Any, repeat: int, accumulates: bool) -> None:
    if record.op == Op.VECTOR or record.op == Op.DEQUANTISE or record.op == Op.SORT:
        start, stride = record.dst + repeat * record.dst_repeat * BLOCK, record.dst_block * BLOCK
        used = _used_blocks(record, repeat, BITS[record.src_dtype if record.op == Op.DEQUANTISE else record.dtype])
    elif record.op == Op.COMPARE:
        start, stride, used = record.dst + repeat * lanes_of(record) // 8, BLOCK, 1
    else:
        group, stored, pitch = reduction_shape(record)
        results = min(lane_limit(record, repeat), leading_lanes(record) % 256) + group - 1
        start, stride = record.dst + repeat * pitch, BLOCK
        used = (1 << (results // group * stored + BLOCK - 1) // BLOCK) - 1 if leading_lanes(record) >= 0 else 0
    for i in range(8):
        if used >> i & 1:
            stamp = _stamp(state, start + i * stride >> 5)
            again = stamp[0] == state.number + 1 and record.op == Op.VECTOR
            if again and (stamp[1] == repeat or (record.dst_repeat == 0 and not accumulates)):
                log(state, Event.OVERWRITES_ITSELF, DST, start + i * stride, -1, -1)
            if stamp[0] != state.number + 1:
                stamp[1] = repeat
            stamp[0], stamp[2] = state.number + 1, i


@internal
def _read_repeat(state: Any, record: Any, repeat: int, operand: int, may_accumulate: bool) -> None:
    block, pitch = (record.src_block, record.src_repeat) if operand == SRC else (record.src1_block, record.src1_repeat)
    start, used = (
        operand_address(record, operand) + repeat * pitch * BLOCK,
        _used_blocks(record, repeat, BITS[record.src_dtype]),
    )
    if record.op == Op.SORT:
        used = (1 << pitch) - 1
    elif operand == AUX and record.op == Op.DEQUANTISE:
        start, block, used = record.aux, 1, 15
    elif operand == AUX:
        start, used = record.aux + (repeat * lanes_of(record) // 8 if record.mode == Selection.ADVANCING else 0), 1
    # Results that are smaller than their sources may lie over them, as long as they do not run ahead.
    narrows = (BITS[record.dtype] < BITS[record.src_dtype] and record.op == Op.VECTOR) or record.op == Op.REDUCE
    narrows |= record.op == Op.COMPARE
    widens = BITS[record.dtype] > BITS[record.src_dtype] or record.op == Op.SORT
    for i in range(8):
        address = start + i * block * BLOCK
        if used >> i & 1 and _stamp(state, address >> 5)[0] == state.number + 1:
            stamp = _stamp(state, address >> 5)
            if stamp[1] < repeat:
                if not may_accumulate:
                    log(state, Event.READS_RESULT, operand, address, -1, -1)
            elif operand != AUX and (widens or stamp[2] < i or (stamp[2] > i and not narrows)):
                log(state, Event.SHIFTED, operand, address, -1, -1)


@inline
def _turn_blocks(state: Any, record: Any) -> None:
    """In each repeat, the 16 sources of a TRANSPOSE_BLOCKS are among its destinations, all or none."""
    if BITS[record.dtype] == 8 and record.mode & 1 != record.mode >> 1 & 1:
        return  # they use different halves of a block
    for repeat in range(record.repeats):
        for i in range(16):
            stamp = _stamp(state, (record.dst + block_offset(record, DST, i) >> 5) + repeat * record.dst_repeat)
            if stamp[0] != state.number + 1:
                stamp[0], stamp[1] = state.number + 1, repeat
        shared, last = 0, 0
        for i in range(16):
            address = record.src + block_offset(record, SRC, i) + repeat * record.src_repeat * BLOCK
            if _stamp(state, address >> 5)[0] == state.number + 1:
                shared, last = shared + 1, address
                if _stamp(state, address >> 5)[1] < repeat:
                    log(state, Event.READS_RESULT, SRC, address, -1, -1)
                    return
        if 0 < shared < 16:
            log(state, Event.SHIFTED, SRC, last, -1, -1)


@inline
def _shared_byte(state: Any, count: int) -> tuple[int, int]:
    """An operand and an address that the record both reads and writes; -1 if there is none."""
    for write in (True, False):
        for i in range(count):
            access = access_at(state.accesses, i)
            for piece in range(access.count * access.outer_count if (access.operand == DST) == write else 0):
                start = (
                    access.address + piece % access.count * access.stride + piece // access.count * access.outer_stride
                )
                for block in range(start >> 5, start + access.length + 31 >> 5):
                    if write:
                        _stamp(state, block)[0] = state.number + 1
                    elif _stamp(state, block)[0] == state.number + 1:
                        return access.operand, block * BLOCK
    return -1, -1


def find_overlap(state_address: int, address: int, count: int) -> int:
    """The exact test, for a record that `may_overlap`."""
    state, record = struct_at(state_address, STATE), struct_at(address, VECTOR)
    op = record.op
    lanewise = op == Op.VECTOR or op == Op.COMPARE or op == Op.DEQUANTISE or op == Op.SORT
    lanewise |= op == Op.REDUCE and record.mode != Reduction.TOTAL
    # What adds to a wider destination may share no byte with it.
    apart = op == Op.VECTOR and READS_DESTINATION[record.function] and record.dtype != record.src_dtype
    if op != Op.VECTOR and op != Op.COPY and writes_twice(address):
        log(state, Event.OVERWRITES_ITSELF, DST, record.dst, -1, -1)
    elif op == Op.TRANSPOSE_BLOCKS:
        _turn_blocks(state, struct_at(address, BLOCKS))
    elif lanewise and not apart:
        typed = record.dtype == record.src_dtype and record.dtype != Type.INT16
        sums = op == Op.VECTOR and typed and ACCUMULATES >> record.function & 1 != 0
        sums &= record.src1_view != 0 and (record.src1_repeat == 0 or record.dst_repeat == 0)
        accumulates = READS_DESTINATION[record.function] or record.dst == record.src or record.dst == record.src1
        for repeat in range(record.repeats):
            _write_repeat(state, record, repeat, accumulates)
            for operand in range(SRC, AUX + 1):
                if operand_view(record, operand):
                    _read_repeat(state, record, repeat, operand, sums and operand == SRC1)
    elif apart or op == Op.BRCB or op == Op.MERGE or op == Op.COPY or op == Op.TRANSPOSE or op == Op.GATHER:
        whole = (
            count == 2
            and record.dst == record.src
            and access_at(state.accesses, 0).end == access_at(state.accesses, 1).end
        )
        allowed = whole and (op == Op.COPY or (op == Op.TRANSPOSE and access_at(state.accesses, 0).length == 512))
        if op == Op.GATHER and record.mode == Gathering.PACKED:  # packing never overtakes a source that moves on
            allowed = record.dst <= record.src and (record.repeats == 1 or record.src_repeat > 0)
        if not allowed:
            operand, shared = _shared_byte(state, count)
            if operand >= 0:
                log(state, Event.SHIFTED, operand, shared, -1, -1)
    return 0
