"""The geometry of a vector record: its lanes, which of them are active, and where a reduction's results go."""

from typing import Any

import numpy as np

from npusim.isa.machine import BITS, BLOCK, REPEAT
from npusim.isa.records import Reduction
from npusim.jit.compiling import inline
from npusim.jit.vectors import trailing_zeros


@inline
def lanes_of(record: Any) -> int:
    """Lanes in one repeat, which follow the wider type."""
    return REPEAT * 8 >> trailing_zeros(np.uint64(max(BITS[record.dtype], BITS[record.src_dtype], 16)))


@inline
def lane_limit(record: Any, repeat: int) -> Any:
    """No lane of this repeat from here on is active."""
    return np.int64(record.tail) if record.tail and repeat == record.repeats - 1 else lanes_of(record)


@inline
def unmasked(record: Any, lane: int) -> bool:
    """Whether the mask has this lane's bit."""
    word = record.mask_low if lane < 64 else record.mask_high
    return (word >> np.uint64(lane & 63)) & np.uint64(1) != 0


@inline
def leading_lanes(record: Any) -> int:
    """n if the mask is just the first n lanes; -1 if it has gaps."""
    low, high, one = record.mask_low, record.mask_high, np.uint64(1)
    if low & (low + one) or high & (high + one) or (high and ~low):
        return -1
    return min(trailing_zeros(~low) + trailing_zeros(~high), lanes_of(record))


@inline
def lane_offset(lane: int, bits: int, block_stride: int) -> int:
    """The byte of a lane inside its repeat."""
    byte = lane * bits >> 3
    return (byte >> 5) * block_stride * BLOCK + (byte & 31)


@inline
def reduction_shape(record: Any) -> tuple[int, int, int]:
    """Lanes that make one result, the bytes stored for it, and the bytes from one repeat's results to the next's."""
    lanes, size = lanes_of(record), BITS[record.dtype] // 8
    group, stored = lanes, size
    if record.mode == Reduction.BLOCK:
        group = lanes // 8
    elif record.mode == Reduction.PAIR:
        group = 2
    elif record.mode == Reduction.INDEX:
        stored = 4
    elif record.mode == Reduction.VALUE_INDEX or record.mode == Reduction.INDEX_VALUE:
        stored = 2 * size
    pitch = 0 if record.mode == Reduction.TOTAL else record.dst_repeat * stored * (lanes // group)
    return group, stored, pitch
