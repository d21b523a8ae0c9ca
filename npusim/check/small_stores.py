"""Keeps the stores to GM that are small enough to be flags, and notices a read that may be polling one.

Each is kept with the bytes before and after it, and with what its core knew to have finished. `polling` does the rest.
"""

from typing import Any

import numpy as np

from npusim.check.clocks import CLOCK_SIZE, S, clock_of, finished_elsewhere
from npusim.check.history import CACHED, READ, SMALL, node_at
from npusim.check.state import REMOTE, SNAPSHOT, Pool, make_room, pool_at, table
from npusim.isa import records
from npusim.isa.machine import BITS, BLOCK, PIPES, Space, Type
from npusim.isa.records import Function, Op
from npusim.isa.tables import int64_struct, memory_at, view_at
from npusim.isa.traits import IS_SCALAR
from npusim.jit.compiling import inline, internal
from npusim.jit.native import move, pointer, set_bytes, struct_at

ANY, COPY, SCALAR = records.ANY.dtype, records.COPY.dtype, records.SCALAR.dtype
SCALAR_OFFSET = records.SCALAR.offsets["scalar"]
MOST_BYTES, MOST_INTEGER_BYTES = 256, 4096  # of a copy that may raise flags; the second is also what a poll may span
MOST_KEPT = 1 << 27  # bytes; later stores order nothing
# `undefined` has a bit for each of the first 64 bytes that was so before. In STORE_DATA, its clock for other cores
# lies at `remote`; and that for its own pipes at `at`, followed by the old bytes and then the new.
STORE = int64_struct(
    "number", "core", "pipe", "row", "start", "length", "function", "dtype", "undefined", "remote", "at"
)
STORE_SIZE = STORE.itemsize


@inline
def is_small(state: Any, address: int) -> bool:
    """Whether a record's access to GM, if it has one, may raise or poll a flag."""
    record = struct_at(address, COPY)
    if state.width <= PIPES or record.op != Op.COPY:
        return state.width > PIPES and IS_SCALAR[record.op]
    integer, source = Type.INT32 <= record.dtype <= Type.UINT64, view_at(state.views, record.src_view).space
    target = view_at(state.views, record.dst_view).space
    if not (record.src_view and (integer or state.values)):
        return False
    if source == Space.GM:
        span = (record.rows - 1) * record.src_pitch + record.length
        return target == Space.UB and record.src_pitch >= 0 and span <= MOST_INTEGER_BYTES
    most = MOST_INTEGER_BYTES if integer else MOST_BYTES
    return source == Space.UB and target == Space.GM and record.rows == 1 and record.length <= most


@internal
def keep_store(state: Any, record: Any, row: int, start: int, length: int, source: int) -> None:
    """The record in hand is about to store the bytes at `source`. Without those, only its place is kept."""
    stores, data, memory = pool_at(state, Pool.STORES), pool_at(state, Pool.STORE_DATA), memory_at(state.memories, row)
    size, snapshot = CLOCK_SIZE + (2 * length + 7 & -8), table(state, SNAPSHOT)
    if stores.used + data.used > MOST_KEPT or not make_room(state, stores, stores.used + STORE_SIZE):
        return
    if not make_room(state, data, data.used + 4 * state.width + size):
        return
    if not snapshot[0]:
        move(data.data + data.used, state.core + 4 * REMOTE, 4 * state.width)
        snapshot[0], data.used = data.used + 1, data.used + 4 * state.width
    store, at = struct_at(stores.data + stores.used, STORE), data.data + data.used
    store.number, store.core, store.pipe, store.dtype = state.number, record.core, record.pipe, record.dtype
    store.row, store.start, store.length, store.remote, store.at = row, start, length, snapshot[0] - 1, data.used
    store.function = record.function
    for i in range(min(length, 64) if state.values else 0):
        if pointer(memory.marks, np.uint8)[start + i >> 5] and pointer(memory.shadow, np.uint8)[start + i]:
            store.undefined |= 1 << i
    clock = pointer(at, np.int32)
    for pipe in range(PIPES):
        clock[pipe] = max(clock_of(state, record.pipe)[pipe], clock_of(state, S)[pipe])
    clock[S] = state.number
    move(at + CLOCK_SIZE, memory.values + start, length)
    if source:
        move(at + CLOCK_SIZE + length, source, length)
    else:
        store.function, store.dtype = Function.ADD.value, Type.UINT8.value
        set_bytes(at + CLOCK_SIZE + length, 0, length)
    stores.used, data.used = stores.used + STORE_SIZE, data.used + size


@inline
def note_store(state: Any, address: int) -> None:
    """A small record is about to run. A cached scalar write is a store only when its line is written back."""
    record = struct_at(address, ANY)
    view = view_at(state.views, record.dst_view)
    if not record.dst_view or view.space != Space.GM or state.noted == state.number + 1:
        return
    state.noted, length, source = state.number + 1, np.int64(0), np.int64(0)
    if record.op == Op.COPY:
        length = struct_at(address, COPY).length
        source = pointer(state.frame, np.int64)[records.SRC]
    elif record.op == Op.SCALAR_WRITE and not struct_at(address, SCALAR).line_length:
        length, source = np.int64(BITS[record.dtype] // 8), np.int64(address + SCALAR_OFFSET)
    elif record.op == Op.SCALAR_WRITE and state.values:  # by then, the shadow would no longer tell
        length = (
            BITS[record.dtype] // 8 * (pointer(memory_at(state.memories, view.memory).shadow, np.uint8)[record.dst] > 0)
        )
    if length:
        keep_store(state, record, view.memory, record.dst, np.int64(length), source)


@internal
def meets_a_store(state: Any, core: int, row: int, start: int, end: int) -> bool:
    """Whether another core's small store to these bytes may not have landed. If so, they are named in the state."""
    memory, last = memory_at(state.memories, row), 0
    for block in range(start >> 5, end + 31 >> 5):
        index = np.int64(pointer(memory.history, np.int32)[block])
        low, high = max(start - block * BLOCK, 0), min(end - block * BLOCK, BLOCK)
        index, last = index * (index != last), index * (low == 0)
        while index:
            node = node_at(state, index)
            stored = node.kind < READ and node.traits & (SMALL | CACHED) == SMALL and node.core != core
            if stored and node.mask & (1 << high) - (1 << low) and not finished_elsewhere(state, node):
                state.poll_row, state.poll_start, state.poll_length = row, start, end - start
                state.poll_host = memory.values + start
                return True
            index = node.next
    return False


@inline
def restore_memory(state: Any) -> None:
    """A poll has run on the older bytes that it was shown."""
    if state.poll_saved:
        move(state.poll_host, state.poll_saved, state.poll_length)
        state.poll_saved = 0
