"""Notes which results are infinite or NaN, so that one in an output can be traced to where it was made."""

from typing import Any

import numpy as np

from npusim.check.events import Event, log
from npusim.check.shadow import memory_of
from npusim.check.state import Pool, make_room, pool_at
from npusim.isa.footprint import access_at
from npusim.isa.machine import BITS, Space, Type
from npusim.isa.records import DST, Op
from npusim.isa.traits import IS_BULK
from npusim.jit.compiling import inline, internal
from npusim.jit.native import pointer

FINITE, INFINITE, NAN = range(3)
# The pool holds an entry for each record with such a result: its number, a count, then a byte for each element that it
# wrote, in the order of its accesses, padded to 8. Past this size only the numbers are kept.
MOST_BYTES = 1 << 25


@inline
def is_watched(op: int, dtype: int, space: int) -> bool:
    """Other records only move what was watched on its way in."""
    typed = Type.FLOAT16 <= dtype <= Type.FLOAT32 and op != Op.COMPARE and IS_BULK[op]
    return typed and space != Space.L0A and space != Space.L0B


@inline
def _exceeds(start: int, count: int, word: Any, limit: int) -> bool:
    largest, words = word(0), pointer(start, word)
    for i in range(count):
        largest = max(largest, word(words[i] << 1))  # without the sign
    return largest >= 2 * limit


@internal
def note_compared_nan(state: Any, record: Any, count: int) -> None:
    """For a comparison by NE that is about to run. Undefined lanes are no NaN."""
    size = BITS[record.dtype] // 8
    sign, infinity, memory = 1 << 8 * size - 1, 0x7C00 if size == 2 else 0x7F800000, memory_of(state, record, DST)
    for i in range(count):
        access = access_at(state.accesses, i)
        for piece in range(0 if access.write else access.count * access.outer_count):
            start = access.address + piece % access.count * access.stride + piece // access.count * access.outer_stride
            for address in range(start, start + access.length, size):
                is_nan = np.int64(pointer(memory.values + address, np.uint32)[0]) & sign - 1 > infinity
                if is_nan and not pointer(memory.shadow + address, np.uint8)[size - 1]:
                    log(state, Event.NAN_COMPARED, access.operand, address, -1, -1)
                    return


@inline
def note_non_finite(state: Any, record: Any, memory: Any, count: int) -> None:
    """`memory` holds the record's destination. Undefined lanes count as finite."""
    host = memory.values
    size, found, elements = BITS[record.dtype] // 8, False, 0
    infinity = 0x7C00 if record.dtype == Type.FLOAT16 else 0x7F80 if size == 2 else 0x7F800000
    for i in range(count):
        access = access_at(state.accesses, i)
        if access.write:
            elements += access.length // size * access.count * access.outer_count
            for outer in range(access.outer_count):
                for inner in range(access.count):
                    start = host + access.address + inner * access.stride + outer * access.outer_stride
                    if size == 2:
                        found |= _exceeds(start, access.length >> 1, np.uint16, infinity)
                    else:
                        found |= _exceeds(start, access.length >> 2, np.uint32, infinity)
    pool = pool_at(state, Pool.NON_FINITE)
    elements *= pool.used + elements <= MOST_BYTES
    if not found or not make_room(state, pool, pool.used + 24 + elements):
        return
    head, out = pointer(pool.data + pool.used, np.int64), pool.data + pool.used + 16
    head[0], head[1] = state.number, elements
    found = elements == 0
    for i in range(count if elements else 0):
        access = access_at(state.accesses, i)
        for piece in range(access.count * access.outer_count if access.write else 0):
            start = (
                host
                + access.address
                + piece % access.count * access.stride
                + piece // access.count * access.outer_stride
            )
            for j in range(access.length // size):
                magnitude = (
                    pointer(start, np.uint16)[j] & 0x7FFF if size == 2 else pointer(start, np.uint32)[j] & 0x7FFFFFFF
                )
                made = np.int64(magnitude >= infinity) + np.int64(magnitude > infinity)
                made *= pointer(start - host + memory.shadow, np.uint8)[j * size + size - 1] == 0
                pointer(out, np.uint8)[j] = made
                found |= made != 0
            out += access.length // size
    pool.used += (16 + (elements + 7 & -8)) * found
