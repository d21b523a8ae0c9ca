"""Reductions: a binary tree over adjacent lanes, each level rounded in the source type."""

from typing import Any

import numpy as np

from npusim.engine import numerics
from npusim.engine.elements import reader, rounder, writer
from npusim.engine.frame import FRAME
from npusim.engine.vector import AREA, CHUNK, VECTOR, byte_mask, dense
from npusim.isa.lanes import lane_limit, lanes_of, leading_lanes, reduction_shape
from npusim.isa.machine import BITS, BLOCK, Type
from npusim.isa.records import Function, Reduction
from npusim.jit.compiling import inline, routine
from npusim.jit.host_cpu import use_widest_vectors
from npusim.jit.native import call, move, pointer, struct_at


def tree(function: Function, dtype: Type) -> int:
    """The lane routine that reduces by MAX, MIN or ADD, pair by pair."""
    rounded = rounder(dtype)
    combine = {Function.MAX: numerics.maximum, Function.MIN: numerics.minimum}.get(function)
    identity = {Function.MAX: -np.inf, Function.MIN: np.inf, Function.ADD: -0.0}[function]
    combine = combine or inline(lambda a, b: rounded(a + b))
    return tree_of(reader(dtype), combine, writer(dtype), identity, (function, dtype))


def tree_of(read: Any, combine: Any, write: Any, identity: float, variant: object) -> int:
    """The routine `(out, source, mask, n, group, work)`: n lanes reduced in groups. `mask` is 0 or a `byte_mask`.

    A group of 0 adds the first lane to what `out` holds.
    """
    neutral = np.float32(identity)

    def lanes(out: int, source: int, mask: int, n: int, group: int, work: int) -> int:
        use_widest_vectors()
        level, above = work, work + 2 * AREA
        if group == 0:
            write(out, 0, combine(read(out, 0), read(source, 0)))
            return 0
        for i in range(n):
            pointer(level, np.float32)[i] = read(source, i)
        if mask:
            for i in range(n):
                value = pointer(level, np.float32)[i]
                pointer(level, np.float32)[i] = value if pointer(mask, np.uint8)[i] else neutral
        while group > 1:
            n, group = n >> 1, group >> 1
            for i in range(n):
                pair = pointer(level, np.uint64)[i]  # one load for two, or the loop would not be vectorised
                pointer(above, np.float32)[i] = combine(numerics.from_bits(pair), numerics.from_bits(pair >> 32))
            level, above = above, level
        for i in range(n):
            write(out, i, pointer(level, np.float32)[i])
        return 0

    return routine(lanes, variant)


@inline
def _first_equal(source: int, value: int, active: int, lanes: int, size: int) -> int:
    """The lowest active lane that holds the result."""
    bits, infinity = 8 * size, 0x7C00 if size == 2 else 0x7F800000
    magnitude = (1 << bits - 1) - 1
    wanted = np.int64(pointer(value, np.uint32)[0]) & (1 << bits) - 1
    for lane in range(lanes):
        found = np.int64(pointer(source + lane * size, np.uint32)[0]) & (1 << bits) - 1
        low, high = min(found & magnitude, wanted & magnitude), max(found & magnitude, wanted & magnitude)
        if pointer(active, np.uint8)[lane] and (found == wanted or high == 0 or low > infinity):
            return lane
    return 0


@inline
def _store_indexed(record: Any, dst: int, value: int, index: int, spare: int) -> None:
    size = BITS[record.dtype] // 8
    pointer(spare, np.uint32)[0] = index
    if record.mode == Reduction.INDEX:
        move(dst, spare, 4)
        return
    value_first = record.mode == Reduction.VALUE_INDEX
    move(dst + (0 if value_first else size), value, size)
    move(dst + (size if value_first else 0), spare, size)


@inline
def _best(results: int, n: int, size: int, lowest: bool) -> tuple[int, int]:
    """The first of n results to be the highest or the lowest, and a rank that orders it among others. NaN beats all."""
    sign, infinity, which, best = 1 << 8 * size - 1, 0x7C00 if size == 2 else 0x7F800000, 0, -1 << 40
    for i in range(n):
        bits = np.int64(pointer(results + i * size, np.uint32)[0])
        magnitude = bits & sign - 1
        rank = sign if magnitude > infinity else -magnitude if (bits & sign != 0) != lowest else magnitude
        if rank > best:
            which, best = i, int(rank)
    return which, best


def reduce(address: int, frame_address: int) -> int:
    """With `frame.combine` set, an index is stored as a second copy of the result: the sanitizer's marks need that."""
    record, frame = struct_at(address, VECTOR), struct_at(frame_address, FRAME)
    results, active, total, work = (
        frame.scratch + AREA,
        frame.scratch + 2 * AREA,
        frame.scratch + 3 * AREA,
        frame.scratch + 4 * AREA,
    )
    lanes, size = lanes_of(record), BITS[record.dtype] // 8
    group, stored, pitch = reduction_shape(record)
    groups, last = lanes // group, record.repeats - 1
    src_end = frame.src + (last * record.src_repeat + 7 * record.src_block + 1) * BLOCK
    step = 1 if frame.src < frame.dst + last * pitch + groups * stored and frame.dst < src_end else CHUNK
    whole, first, limit, eighths, used, full = record.repeats - (record.tail > 0), 0, -1, 0, 0, False
    best = -1 << 40
    while first < record.repeats:
        n = max(1, min(step, whole - first))
        if limit != lane_limit(record, first):
            limit, used = lane_limit(record, first), 0
            eighths, full = byte_mask(active, record, limit, np.int64(8)), min(limit, leading_lanes(record)) == lanes
            for repeat in range(1, n):
                move(active + repeat * lanes, active, lanes)
            for lane in range(lanes):
                used |= np.int64(pointer(active, np.uint8)[lane] & 1) << lane // group
        if not eighths:
            break
        start = frame.src + first * record.src_repeat * BLOCK
        source = dense(
            frame.scratch, start, n, np.int64(8), np.int64(record.src_block), np.int64(record.src_repeat), eighths
        )
        call(frame.lanes, (results, source, 0 if full else active, n * lanes, group, work))
        if record.function != Function.ADD and record.mode <= Reduction.INDEX:
            which, rank = _best(results, n, size, record.function == Function.MIN)
            if rank > best:
                result, best = results + which * size, rank
                lane = _first_equal(source + which * lanes * size, result, active, lanes, size)
                record.scalar = np.int64(pointer(result, np.uint32)[0]) & (1 << 8 * size) - 1
                record.first = (first + which) * lanes + lane
        for repeat in range(n):
            dst, result = frame.dst + (first + repeat) * pitch, results + repeat * groups * size
            if record.mode == Reduction.TOTAL:
                if first + repeat == 0:
                    move(total, result, size)
                else:
                    call(frame.lanes, (total, result, 0, 1, 0, work))
            elif stored != size or record.mode == Reduction.INDEX:
                index = _first_equal(source + repeat * lanes * size, result, active, lanes, size)
                if frame.combine:
                    index = np.int64(pointer(result, np.int8)[0])
                _store_indexed(record, dst, result, index, total)
            elif full:
                move(dst, result, groups * size)
            else:
                for i in range(groups):
                    if used >> i & 1:
                        move(dst + i * size, result + i * size, size)
        first += n
    if record.mode == Reduction.TOTAL:
        if record.dst_view:
            move(frame.dst, total, size)
        record.scalar = np.int64(pointer(total, np.uint32)[0]) & (1 << 8 * size) - 1
    return 0
