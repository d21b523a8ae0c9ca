"""Happens-before. A clock holds, for each pipe, the record number below which all its work is known to have finished.

A pipe also knows all that the scalar unit knew when it issued the record. Only the scalar unit waits for other cores,
so what is known of those is one clock for the whole core. Its entry for ALL also covers the flags in GM that a
poll has seen, since those may land before older work of their pipe.
"""

from typing import Any

import numpy as np

from npusim.check.events import Event, log
from npusim.check.state import (
    ALONE_SINCE,
    CLOCKS,
    FLAG_WORDS,
    FLAGS,
    REMOTE,
    SNAPSHOT,
    WAIT_WORDS,
    WAITS,
    Pool,
    make_room,
    pool_at,
    table,
)
from npusim.isa.machine import COUNTER_LIMIT, CROSS_FLAGS, EVENT_IDS, PIPES, Pipe
from npusim.isa.records import Op
from npusim.jit.compiling import inline, internal
from npusim.jit.native import move, pointer, set_bytes
from npusim.jit.vectors import ROW, raise_row

S, V, ALL = int(Pipe.S), int(Pipe.V), int(Pipe.ALL)
CLOCK_SIZE = 4 * PIPES
assert PIPES == ROW
SEEN = 64  # the trait of a store that a poll has seen


@inline
def clock_of(state: Any, pipe: int) -> Any:
    """The vector clock of one of the running core's pipes."""
    return table(state, CLOCKS + pipe * PIPES)


@inline
def catch_up(state: Any, pipe: int) -> Any:
    """Bring a pipe's clock up to date, for a record that is issued to it now."""
    state.known = state.core + 4 * CLOCKS + pipe * CLOCK_SIZE
    raise_row(state.known, state.core + 4 * CLOCKS + S * CLOCK_SIZE)
    return pointer(state.known, np.int32)


@inline
def finished_elsewhere(state: Any, earlier: Any) -> bool:
    """Whether an access by another core is known to be over."""
    if not state.width:
        return False
    clock = table(state, REMOTE + earlier.core * PIPES)
    return earlier.number < clock[earlier.pipe] or (earlier.traits & SEEN != 0 and earlier.number < clock[ALL])


@inline
def finished(state: Any, earlier: Any, later: Any) -> bool:
    """Whether one access is over before another, of the record in hand, can start."""
    if earlier.core != later.core:
        return finished_elsewhere(state, earlier)
    known = pointer(state.known, np.int32)
    seen = earlier.traits & SEEN != 0 and earlier.number < known[ALL]
    return earlier.pipe == later.pipe == S or earlier.number < known[earlier.pipe] or seen


@internal
def insert_order(state: Any, earlier: Any, later: Any) -> None:
    """Order two accesses of one core as the compiler or the hardware does: with a barrier, or with a flag pair."""
    clock, source = clock_of(state, later.pipe), clock_of(state, earlier.pipe)
    if earlier.pipe == later.pipe == V:
        clock[V] = later.number
        return
    for pipe in range(PIPES):  # what the earlier pipe knew then is gone, but is no more than this
        clock[pipe] = max(clock[pipe], min(source[pipe], earlier.number))
    clock[earlier.pipe] = max(clock[earlier.pipe], earlier.number + 1)


@inline
def synchronise(state: Any, record: Any) -> None:
    """A set, a wait or a barrier."""
    if record.op == Op.BARRIER and record.pipe == ALL:
        for pipe in range(PIPES):
            clock_of(state, S)[pipe] = state.number
        return
    clock = catch_up(state, record.pipe)
    if record.op == Op.BARRIER:
        clock[record.pipe] = state.number
        return
    source, target = (record.pipe, record.peer) if record.op == Op.SET_FLAG else (record.peer, record.pipe)
    flag = state.core + 4 * (FLAGS + ((source * PIPES + target) * EVENT_IDS + record.event_id) * FLAG_WORDS)
    pending, first = pointer(flag, np.int32), flag + 4
    if record.op == Op.SET_FLAG:
        kept = first + CLOCK_SIZE * min(pending[0], 1)  # a flag that is set twice releases its waits in turn
        move(kept, state.known, CLOCK_SIZE)
        pointer(kept, np.int32)[record.pipe] = state.number
        pending[0] += 1
    else:
        raise_row(state.known, first)
        move(first, first + CLOCK_SIZE, CLOCK_SIZE)
        pending[0] = max(pending[0] - 1, 0)


@inline
def synchronise_cores(state: Any, record: Any) -> None:
    """A cross-core set or wait."""
    signals, size = pool_at(state, Pool.SIGNALS), 8 + 4 * state.width
    if not state.width or not make_room(state, signals, (record.slot + 1) * size):
        return
    slot, remote, own = signals.data + record.slot * size, table(state, REMOTE), record.core * PIPES
    if pointer(slot, np.int64)[0] != record.signal:
        set_bytes(slot, 0, size)
        pointer(slot, np.int64)[0] = record.signal
    signal, clock = pointer(slot + 8, np.int32), catch_up(state, record.pipe)
    if record.op == Op.CROSS_SET:
        for i in range(state.width):
            signal[i] = max(signal[i], remote[i])
        for pipe in range(PIPES):
            signal[own + pipe] = (
                state.number if pipe == S or pipe == record.pipe else max(signal[own + pipe], clock[pipe])
            )
        return
    for i in range(state.width):
        remote[i] = max(remote[i], signal[i])
    table(state, SNAPSHOT)[0] = table(state, ALONE_SINCE)[0] = 0
    for pipe in range(PIPES):
        clock[pipe] = max(clock[pipe], signal[own + pipe])
    if record.flag_id < CROSS_FLAGS:
        # The counter stays in range only if this rise had to come after the wait that took the one 15 before it.
        waits = table(state, WAITS + record.flag_id * WAIT_WORDS)
        oldest = 1 + waits[0] % COUNTER_LIMIT
        if waits[0] >= COUNTER_LIMIT and signal[own + S] <= waits[oldest]:
            log(state, Event.COUNTER, 0, 0, signal[own + S], -1)
        waits[oldest] = state.number
        waits[0] += 1
