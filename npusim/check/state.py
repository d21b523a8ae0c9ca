"""What the sanitizer's numba routines keep between records."""

from enum import IntEnum
from typing import Any

import numpy as np

from npusim.isa.machine import COUNTER_LIMIT, CROSS_FLAGS, EVENT_IDS, PIPES, SPACES
from npusim.isa.tables import int64_struct, structure
from npusim.jit.compiling import inline, internal
from npusim.jit.native import address_of, call, pointer, set_bytes, struct_at


class Pool(IntEnum):
    """Arrays that grow. They follow the state in memory."""

    NODES = 0
    SIGNALS = 1  # a clock for each slot of a cross-core signal
    WRITE_RACES = 2
    TAINTED = 3  # a byte for each record: whether it wrote undefined bytes
    NON_FINITE = 4
    STORES = 5  # those that may raise a flag in GM
    STORE_DATA = 6


class Part(IntEnum):
    """Routines that are compiled when a kernel first needs them. `before` asks for one by returning it."""

    SHADOW = 1
    CACHE = 2
    OVERLAP = 3
    OUT_OF_MEMORY = 4
    POLL = 5  # no routine: the choice of what a read sees of other cores' flags


POOL = int64_struct("data", "used", "capacity")
STATE = int64_struct(
    *("views", "memories", "accesses", "frame", "values", "auto_sync"),
    *("cores", "core_count", "width"),  # `width` counts the entries of a clock over all cores; 0 if they cannot meet
    *("number", "site", "core", "known", "entry", "operand", "conflicts", "conflict_count"),  # of the record in hand
    *("serial", "fresh", "pinned", "free_node", "usage", "scalar_accesses", "events", "event_count"),
    *("copy", "shadow_frame", "shadow_index", "shadow_routines", "stamps"),
    *("touch", "cache", "overlap", "reallocate", "exhausted"),
    *("noted", "polled"),  # one more than the number of the last small store, and of the last poll
    *("poll_row", "poll_start", "poll_length", "poll_host", "poll_saved"),  # the last is a copy of the true bytes
)
STATE_SIZE, POOL_SIZE = STATE.itemsize, POOL.itemsize
Fields = structure(STATE)

# How the kernel has used each allocation in GM. Its writes lie between `low` and `high`.
USAGE = int64_struct("read", "low", "high")
USAGE_SIZE = USAGE.itemsize

# Each core has these tables of int32, one after another.
CLOCKS = 0  # [pipe, other pipe]: every record of the other pipe below this number has finished
FLAGS = CLOCKS + PIPES * PIPES  # for each flag: the sets that are pending, then the clocks of two
FLAG_WORDS = 1 + 2 * PIPES
WAITS = FLAGS + PIPES * PIPES * EVENT_IDS * FLAG_WORDS  # for each counter: its waits so far, then the latest ones
WAIT_WORDS = 1 + COUNTER_LIMIT
BUFFERS = WAITS + CROSS_FLAGS * WAIT_WORDS  # for each buffer of a queue: its id, its last step, and that step's number
BUFFER_SLOTS = 256
UNIT_FLAGS = BUFFERS + 3 * BUFFER_SLOTS  # for each 1024 B of L0C
UNIT_TILES = 1024
RESETS = UNIT_FLAGS + UNIT_TILES  # how many, and the number of the last
CUBE = RESETS + 2  # 1 on a cube core
SNAPSHOT = CUBE + 1  # one more than where STORE_DATA holds REMOTE as it is now, or 0
ALONE_SINCE = SNAPSHOT + 1  # none of its records has a lower number; 0 once it has heard from another core
LINES = ALONE_SINCE + 1  # the scalar cache
LINE_WORDS, LINE_COUNT = 10, 512
REMOTE = LINES + LINE_WORDS * LINE_COUNT  # [core, pipe]: as CLOCKS, and the same for all pipes of this core


@inline
def table(state: Any, start: int) -> Any:
    """One of the tables of the core in hand."""
    return pointer(state.core + 4 * start, np.int32)


@inline
def pool_at(state: Any, pool: int) -> Any:
    """One of the arrays that grow, by its Pool."""
    return struct_at(address_of(state) + STATE_SIZE + pool * POOL_SIZE, POOL)


@inline
def usage_of(state: Any, row: int) -> Any:
    """How the launch has used an allocation in GM, by its row of the memory table."""
    return struct_at(state.usage + (row - state.core_count * SPACES) * USAGE_SIZE, USAGE)


@inline
def make_room(state: Any, pool: Any, size: int) -> bool:
    """Let a pool hold `size` bytes. It may move; new bytes are zero."""
    return size <= pool.capacity or _grow(state, pool, size)


@internal
def _grow(state: Any, pool: Any, size: int) -> bool:
    size = max(size, 2 * pool.capacity, 4096)
    data = call(state.reallocate, (pool.data, size))
    if not data:
        state.exhausted = 1
        return False
    set_bytes(data + pool.capacity, 0, size - pool.capacity)
    pool.data, pool.capacity = data, size
    return True
