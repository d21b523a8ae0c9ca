"""UB bank conflicts. A block at address a lies in group (a >> 5) & 15, and in that group's bank number a >> 16."""

from typing import Any

import numpy as np

from npusim.isa.lanes import lanes_of, leading_lanes
from npusim.isa.machine import BITS, BLOCK
from npusim.isa.records import Op
from npusim.jit.compiling import inline, internal

GROUPS = 16
ONE_EACH = 0x1111111111111111


@internal
def _touched(address: int, blocks: int, stride: int) -> tuple[int, int]:
    """How many blocks of one operand fall in each group, in 4 bits each, and a bit for each bank that they fall in."""
    groups = banks = 0
    for i in range(blocks if stride else min(blocks, 1)):
        at = address + i * stride * BLOCK
        group = at >> 5 & GROUPS - 1
        groups += 1 << 4 * group
        banks |= 1 << group + GROUPS * (at >> 16 & 3)
    return groups, banks


@inline
def _fullest(groups: int, others: int) -> int:
    if not (groups | others) & ~ONE_EACH:
        return (groups & others != 0) + (groups | others != 0)
    most = 0
    for group in range(GROUPS):
        most = max(most, (groups >> 4 * group & 15) + (others >> 4 * group & 15))
    return most


@inline
def access_cycles(model: Any, record: Any) -> float:
    """The mean cycles that UB needs to serve one repeat of a vector record."""
    lanes, repeats = leading_lanes(record), record.repeats
    lanes = lanes_of(record) if lanes < 0 else min(lanes, record.tail) if record.tail and repeats == 1 else lanes
    blocks = (lanes * BITS[record.src_dtype] + 255) >> 8
    # What every repeat reads again is fetched once.
    first = blocks if record.src_view and record.op != Op.BRCB and (record.src_repeat or repeats == 1) else 0
    second = blocks if record.src1_view and (record.src1_repeat or repeats == 1) else 0
    written = (lanes * BITS[record.dtype] + 255) >> 8 if record.op == Op.VECTOR or record.op == Op.BRCB else 0
    if record.src == record.src1 and record.src_block == record.src1_block and record.src_repeat == record.src1_repeat:
        second = 0 if first else second
    strides = np.int64(record.dst_repeat | record.src_repeat | record.src1_repeat) | GROUPS
    samples, total = min(GROUPS // (strides & -strides), repeats), 0.0  # the groups recur after so many repeats
    for i in range(samples):
        groups, banks = _touched(record.src + i * record.src_repeat * BLOCK, first, np.int64(record.src_block))
        groups1, banks1 = _touched(record.src1 + i * record.src1_repeat * BLOCK, second, np.int64(record.src1_block))
        stores, stored = _touched(record.dst + i * record.dst_repeat * BLOCK, written, np.int64(record.dst_block))
        cycles = float(max(_fullest(groups, groups1), _fullest(stores, 0), 1))
        # A write to the very banks of a source is put off by a repeat, at no cost.
        if (stored & banks and stored != banks) or (stored & banks1 and stored != banks1):
            cycles = max(cycles, 1 + model.vector_read_write_conflict)
        total += cycles
    return total / samples
