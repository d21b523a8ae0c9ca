"""The driver of element-wise vector instructions.

Repeats are taken in chunks: strided sources are made dense, a lane routine computes, and the active lanes are stored.
"""

from typing import Any

import numpy as np

from npusim.engine.frame import FRAME
from npusim.isa import records
from npusim.isa.footprint import half_block_offset
from npusim.isa.lanes import lane_limit, lane_offset, lanes_of, leading_lanes, unmasked
from npusim.isa.machine import BITS, BLOCK, REPEAT
from npusim.isa.records import Function, Op, Selection
from npusim.isa.traits import READS_DESTINATION
from npusim.jit.compiling import inline, internal
from npusim.jit.native import call, move, pointer, set_bytes, struct_at

VECTOR = records.VECTOR.dtype
CHUNK = 16  # repeats; four such arrays stay in the host's first-level cache
AREA = CHUNK * REPEAT + 320  # not a multiple of 4096, which would make loads wait for unrelated stores


@inline
def spread(scalar: Any, bits: int) -> Any:
    """A scalar's bits, repeated to fill 64."""
    word = np.uint64(scalar) & (~np.uint64(0) >> np.uint64(64 - bits))
    while bits < 64:
        word, bits = word | word << np.uint64(bits), bits * 2
    return word


@internal
def byte_mask(out: int, record: Any, limit: int, bits: int) -> int:
    """Write a byte of ones at `out` for each active byte of one repeat. Returns a bit for each eighth in use."""
    leading, lanes = leading_lanes(record), lanes_of(record)
    set_bytes(out, 0, REPEAT)
    if leading >= 0:
        set_bytes(out, 255, (min(leading, limit) * bits + 7) >> 3)
        return (1 << (min(leading, limit) * 8 + lanes - 1) // lanes) - 1
    eighths = 0
    for lane in range(limit):
        if unmasked(record, lane):
            set_bytes(out + (lane * bits >> 3), 255, (bits + 7) >> 3)
            eighths |= 1 << lane * 8 // lanes
    return eighths


@internal
def dense(out: int, start: int, repeats: int, blocks: int, block_stride: int, repeat_stride: int, eighths: int) -> int:
    """The address of these repeats laid end to end: where they are, or else gathered at `out`."""
    if block_stride == 1 and (repeat_stride == blocks or repeats == 1):
        return start
    share = 8 // blocks
    for block in range(blocks):
        if eighths >> block * share & (1 << share) - 1:  # an idle block may lie outside the memory
            dst, src = out + block * BLOCK, start + block * block_stride * BLOCK
            for repeat in range(repeats):
                move(dst + repeat * blocks * BLOCK, src + repeat * repeat_stride * BLOCK, BLOCK)
    return out


@inline
def _store(record: Any, start: int, results: int, repeats: int, blocks: int, mask: int, full: bool) -> None:
    if full and record.dst_block == 1 and record.dst_repeat == blocks:
        move(start, results, repeats * blocks * BLOCK)
        return
    jump, pitch = record.dst_block * BLOCK, record.dst_repeat * BLOCK
    for repeat in range(repeats):
        for block in range(blocks):
            dst, src = start + repeat * pitch + block * jump, results + (repeat * blocks + block) * BLOCK
            if full:
                move(dst, src, BLOCK)
                continue
            old, new, active = pointer(dst, np.uint64), pointer(src, np.uint64), pointer(mask, np.uint64)
            for i in range(4):
                if active[4 * block + i]:
                    old[i] ^= (old[i] ^ new[i]) & active[4 * block + i]


@inline
def _meets(record: Any, dst: int, src: int, block_stride: int, repeat_stride: int) -> bool:
    last = record.repeats - 1
    dst_end = dst + (last * record.dst_repeat + 7 * record.dst_block + 1) * BLOCK
    return src < dst_end and dst < src + (last * repeat_stride + 7 * block_stride + 1) * BLOCK


@inline
def _plan(record: Any, frame: Any) -> tuple[int, bool]:
    """How many repeats can run at once with the result of running them in turn; and whether dst is near a source."""
    used = 8 if leading_lanes(record) < 0 else (leading_lanes(record) * 8 + lanes_of(record) - 1) // lanes_of(record)
    blocks = (used * lanes_of(record) * BITS[record.dtype] + 2047) // 2048
    apart = record.dst_repeat > (blocks - 1) * record.dst_block
    apart |= 0 < record.dst_repeat * record.repeats <= record.dst_block
    near = READS_DESTINATION[record.function]
    safe = apart or not near
    for view, src, block_stride, repeat_stride in (
        (record.src_view, frame.src, record.src_block, record.src_repeat),
        (record.src1_view, frame.src1, record.src1_block, record.src1_repeat),
    ):
        if view and _meets(record, frame.dst, src, block_stride, repeat_stride):
            near = True
            safe &= apart and src == frame.dst and BITS[record.dtype] == BITS[record.src_dtype]
            safe &= block_stride == record.dst_block and repeat_stride == record.dst_repeat and record.op == Op.VECTOR
    if record.function == Function.SELECT:
        bits_end = frame.aux + record.repeats * lanes_of(record) // 8
        if _meets(record, frame.dst, frame.aux, 0, 0) or frame.aux <= frame.dst < bits_end:
            near, safe = True, False
        safe &= record.mode == Selection.ADVANCING
    return (CHUNK if safe else 1), near


def vector(address: int, frame_address: int) -> int:
    """The driver of elementwise and comparing records."""
    record, frame = struct_at(address, VECTOR), struct_at(frame_address, FRAME)
    a_area, b_area, c_area = frame.scratch, frame.scratch + AREA, frame.scratch + 2 * AREA
    out_area, mask = frame.scratch + 3 * AREA, frame.scratch + 4 * AREA
    lanes = lanes_of(record)
    blocks, src_blocks = lanes * BITS[record.dtype] // 256, lanes * BITS[record.src_dtype] // 256
    step, near = _plan(record, frame)
    if not record.src1_view:
        word = spread(record.scalar, max(BITS[record.src_dtype], 8))
        for i in range(min(step, record.repeats) * REPEAT // 8):
            pointer(b_area, np.uint64)[i] = word
    whole, first, limit, eighths, full = record.repeats - (record.tail > 0), 0, -1, 0, False
    while first < record.repeats:
        n = max(1, min(step, whole - first))
        if limit != lane_limit(record, first):
            limit = lane_limit(record, first)
            full = min(limit, leading_lanes(record)) == lanes
            eighths = 255 if full else byte_mask(mask, record, limit, BITS[record.dtype])
        if not eighths:
            break
        a, b, c, dst = a_area, b_area, c_area, frame.dst + first * record.dst_repeat * BLOCK
        if record.src_view:
            start = frame.src + first * record.src_repeat * BLOCK
            a = dense(a, start, n, src_blocks, np.int64(record.src_block), np.int64(record.src_repeat), eighths)
        if record.src1_view:
            start = frame.src1 + first * record.src1_repeat * BLOCK
            b = dense(b, start, n, src_blocks, np.int64(record.src1_block), np.int64(record.src1_repeat), eighths)
        if record.function == Function.SELECT:
            c = frame.aux + (first * lanes // 8 if record.mode == Selection.ADVANCING else 0)
        elif READS_DESTINATION[record.function]:
            c = dense(c, dst, n, blocks, np.int64(record.dst_block), np.int64(record.dst_repeat), eighths)
        direct = full and not near and record.op == Op.VECTOR and record.dst_block == 1 and record.dst_repeat == blocks
        call(frame.lanes, (dst if direct else out_area, a, b, c, n * lanes, first * lanes))
        if record.op == Op.COMPARE:
            move(frame.dst + first * lanes // 8, out_area, n * lanes // 8)
        elif not direct:
            _store(record, dst, out_area, n, blocks, mask, full)
        first += n
    return 0


def dequantise(address: int, frame_address: int) -> int:
    """`frame.lanes` scales the lanes, each by a word of its own."""
    record, frame = struct_at(address, VECTOR), struct_at(frame_address, FRAME)
    source, results, words = frame.scratch, frame.scratch + AREA, frame.scratch + 2 * AREA
    for lane in range(128):
        pointer(words, np.uint64)[lane] = pointer(frame.aux, np.uint64)[lane & 15] if record.aux_view else record.scalar
    for repeat in range(record.repeats):
        limit, src = lane_limit(record, repeat), frame.src + repeat * record.src_repeat * BLOCK
        for lane in range(limit):
            if unmasked(record, lane):
                move(source + 2 * lane, src + lane_offset(lane, 16, record.src_block), 2)
        call(frame.lanes, (results, source, words, words, limit, 0))
        for lane in range(limit):
            if unmasked(record, lane):
                move(
                    frame.dst + repeat * record.dst_repeat * BLOCK + half_block_offset(record, lane), results + lane, 1
                )
    return 0
