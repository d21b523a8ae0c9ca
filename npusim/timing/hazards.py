"""What each of the author's barriers orders that nothing else does.

The stream is followed with all of them taken out. Where two instructions of a core then touch the same bytes in no
order, the last barrier between them is needed for that pair of pipes. Bytes are told apart coarsely, by the last few
spans that each pipe has touched in each buffer and a few round all the older ones. So a barrier may be kept without
need, but is never dropped wrongly.
"""

from typing import Any

import numpy as np

from npusim.isa import records
from npusim.isa.footprint import access_at, operand_view
from npusim.isa.machine import PIPES, Pipe, Space
from npusim.isa.tables import int64_struct
from npusim.jit.compiling import entry, inline, internal
from npusim.jit.native import call, pointer, struct_at
from npusim.timing.state import MODEL, NONE, Kind, core_at, place_at, record_address, task_at
from npusim.timing.tasks import flag_number

ANY, FLAG = records.ANY.dtype, records.FLAG.dtype
SCALAR, ALL = int(Pipe.S), int(Pipe.ALL)
ANY_GM = 0  # the group that stands for all that another core could see
SPANS, SWEEPS = 7, 3  # kept of a pipe's reads of a group, and of its writes; the first few each cover many
FLAG_BYTES = 4096  # a store that is no longer may be a flag, which another core polls
# By view: `groups` joins the buffers that overlap, and `polled` marks those in GM that another core could read.
# By site: `judged`, and `needs` with bit `source * PIPES + target`.
# By record: the instruction that it `follows`, `because` of the barrier at a site.
# `known[p, q]` is the index up to which the work of pipe q has ended before pipe p goes on; `posted` has a row like it
# for each flag. `dropped[p]` is the last barrier of pipe p that was taken out, and `phases[p]` its last set.
SEARCH = int64_struct(
    "model", "groups", "polled", "judged", "needs", "follows", "because", "uses", "known", "posted", "dropped", "phases"
)
# The `last` read or write of a span by a pipe, and the last `before` a barrier that was taken out.
USE = int64_struct("core", "last", "before", "low", "high", "phase")
USE_SIZE = USE.itemsize


@inline
def _row(table: int, row: int) -> Any:
    return pointer(table + row * PIPES * 8, np.int64)


@inline
def _use(search: Any, group: int, pipe: int, slot: int) -> Any:
    return struct_at(search.uses + ((group * PIPES + pipe) * 2 * SPANS + slot) * USE_SIZE, USE)


@inline
def _join(into: Any, other: Any) -> None:
    for pipe in range(PIPES):
        into[pipe] = max(into[pipe], other[pipe])


@internal
def _require_order(search: Any, index: int, group: int, low: int, high: int, write: int) -> None:
    """Record `index` must follow the uses of these bytes that it conflicts with."""
    model = struct_at(search.model, MODEL)
    task, dropped = task_at(model, index), _row(search.dropped, 0)
    known, follows = _row(search.known, task.pipe), pointer(search.follows, np.int32)
    for pipe in range(ALL):
        barrier = max(dropped[ALL], dropped[pipe]) if pipe == task.pipe else dropped[ALL]
        implied = pipe in (SCALAR, np.int64(task.pipe)) if task.kind == Kind.CROSS_SET else pipe == task.pipe == SCALAR
        if barrier <= known[pipe] or implied:
            continue
        latest = NONE
        for slot in range((1 - write) * SPANS, 2 * SPANS):
            use = _use(search, group, pipe, slot)
            if use.core == task.core + 1 and use.low < high and low < use.high:
                latest = max(latest, use.last if use.last < barrier else use.before)
        if latest > known[pipe]:
            site, known[pipe] = task_at(model, barrier).site, barrier
            pointer(search.needs, np.int64)[site] |= 1 << pipe * PIPES + task.pipe
            if follows[index] == NONE or task_at(model, latest).end > task_at(model, follows[index]).end:
                follows[index], pointer(search.because, np.int32)[index] = latest, site


@inline
def _before(use: Any, barrier: int) -> int:
    return use.last if use.last < barrier else use.before


@internal
def _absorb(into: Any, use: Any, barrier: int) -> None:
    """Move one span into another, which may be empty."""
    if into.core != use.core:
        into.core, into.last, into.before, into.low, into.high = use.core, NONE, NONE, use.low, use.high
    into.before, into.last = max(_before(into, barrier), _before(use, barrier)), max(into.last, use.last)
    into.low, into.high, into.phase, use.core = min(into.low, use.low), max(into.high, use.high), use.phase, 0


@internal
def _note_use(search: Any, index: int, group: int, low: int, high: int, write: int) -> None:
    """A new span takes the place of the oldest, which joins a sweep. A flag or a second visit starts another sweep."""
    task, dropped = task_at(struct_at(search.model, MODEL), index), _row(search.dropped, 0)
    barrier, first, core = max(dropped[ALL], dropped[task.pipe]), write * SPANS, task.core + 1
    oldest, phase = _use(search, group, task.pipe, first + SWEEPS), _row(search.phases, 0)[task.pipe]
    for slot in range(first + SWEEPS, first + SPANS):
        use = _use(search, group, task.pipe, slot)
        if use.core != core:
            oldest = use
            break
        if use.low == low and use.high == high:
            use.before, use.last, use.phase = _before(use, barrier), index, phase
            return
        if use.last < oldest.last:
            oldest = use
    if oldest.core == core:
        sweep = _use(search, group, task.pipe, first + SWEEPS - 1)
        if sweep.core == core and (
            sweep.phase != oldest.phase or (sweep.low < oldest.high and oldest.low < sweep.high)
        ):
            for slot in range(first + 1, first + SWEEPS):
                if _use(search, group, task.pipe, slot).core == core:
                    _absorb(_use(search, group, task.pipe, slot - 1), _use(search, group, task.pipe, slot), barrier)
        _absorb(sweep, oldest, barrier)
    oldest.core, oldest.last, oldest.before, oldest.low, oldest.high = core, index, NONE, low, high
    oldest.phase = phase


@inline
def _instruction(search: Any, model: Any, index: int) -> None:
    record, whole = struct_at(record_address(model, index), ANY), (np.int64(ANY_GM), np.int64(0), np.int64(1))
    for i in range(call(model.footprint, (record_address(model, index), model.accesses))):
        access, view = access_at(model.accesses, i), operand_view(record, access_at(model.accesses, i).operand)
        span = pointer(search.groups, np.int64)[view], access.address, access.end
        _require_order(search, index, *span, access.write)
        _note_use(search, index, *span, access.write)
        if place_at(model, view).space == Space.GM:
            small = pointer(search.polled, np.uint8)[view] != 0 and access.end - access.address <= FLAG_BYTES
            if access.write and (record.pipe == SCALAR or small):
                _require_order(search, index, *whole, access.write)
            _note_use(search, index, *whole, np.int64(0))


@inline
def _follow(search: Any, model: Any, index: int) -> None:
    task, record = task_at(model, index), struct_at(record_address(model, index), FLAG)
    scalar, known = _row(search.known, SCALAR), _row(search.known, task.pipe)
    _join(known, scalar)
    if task.kind <= Kind.TRANSFER:
        _instruction(search, model, index)
    elif task.kind == Kind.SET:
        posted = _row(search.posted, flag_number(record))
        _join(posted, known)
        posted[task.pipe] = _row(search.phases, 0)[task.pipe] = index
    elif task.kind == Kind.WAIT:
        _join(known, _row(search.posted, flag_number(record)))
    elif task.kind == Kind.CROSS_SET and not pointer(search.judged, np.uint8)[task.site]:
        _require_order(search, index, np.int64(ANY_GM), np.int64(0), np.int64(1), np.int64(1))
    elif task.kind == Kind.BARRIER:
        if pointer(search.judged, np.uint8)[task.site]:
            _row(search.dropped, 0)[task.pipe] = index
        elif task.pipe == ALL:
            for pipe in range(PIPES):
                scalar[pipe] = index
        else:
            known[task.pipe] = index


@entry
def search_core(address: int, core: int) -> None:
    """`known`, `posted`, `dropped` and `phases` must be NONE."""
    search = struct_at(address, SEARCH)
    model = struct_at(search.model, MODEL)
    index = core_at(model, core).first
    while index != NONE:
        _follow(search, model, index)
        index = np.int64(task_at(model, index).next_in_core)
