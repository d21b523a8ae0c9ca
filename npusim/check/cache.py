"""The scalar unit's cache of GM, which is coherent with nothing else: stale lines, and lines that cores share."""

from typing import Any

import numpy as np

from npusim.check.clocks import finished
from npusim.check.events import Event, log
from npusim.check.history import CACHED, IN_GM, NODE, WRITE, WRITE_BACK, last_write
from npusim.check.small_stores import keep_store
from npusim.check.state import LINE_COUNT, LINE_WORDS, LINES, STATE, usage_of
from npusim.engine import scalar
from npusim.isa import records
from npusim.isa.footprint import ACCESS
from npusim.isa.machine import BITS, CACHE_LINE, PIPES, SPACES
from npusim.isa.records import Op
from npusim.isa.tables import memory_at, view_at
from npusim.jit.compiling import inline, internal
from npusim.jit.native import address_of, call, struct_at

ANY, SCALAR = records.ANY.dtype, records.SCALAR.dtype
HELD_HEAD, HELD_SIZE = scalar.HEAD, scalar.HEAD + CACHE_LINE  # of a line's bytes, as the engine keeps them
# `owner` is a view of the line's argument. `dirty` has a bit for each byte written here, and `doubtful` for each that
# another was writing while we fetched it.
LINE = np.dtype(
    [(name, np.int32) for name in ("owner", "length", "fetched", "unused")]
    + [(name, np.int64) for name in ("start", "dirty", "doubtful")]
)
assert LINE.itemsize == 4 * LINE_WORDS


@inline
def _line_at(state: Any, index: int) -> Any:
    return struct_at(state.core + 4 * (LINES + index % LINE_COUNT * LINE_WORDS), LINE)


@inline
def is_cached(state: Any, record: Any, row: int) -> bool:
    """Whether the line of a scalar record is in the cache."""
    line = _line_at(state, record.cache_set)
    return line.owner != 0 and line.start == record.line and view_at(state.views, line.owner).memory == row


@internal
def _report_missed_write(state: Any, line: Any, bytes_: int, kind: Event) -> None:
    """Look among these bytes for one that the cached copy may not have seen written."""
    memory, entry = memory_at(state.memories, view_at(state.views, line.owner).memory), struct_at(state.entry, NODE)
    for i in range(line.length):
        if (bytes_ & ~line.dirty) >> i & 1:
            node = last_write(state, memory, line.start + i)
            foreign = node.mask and not (node.core == entry.core and node.traits & CACHED)
            if foreign and (node.number > line.fetched or line.doubtful >> i & 1):
                log(state, kind, 0, line.start + i, node.number, node.site)
                return


@internal
def _touch(state: Any, line: Any, first: int, end: int, kind: int) -> None:
    view, entry, access = view_at(state.views, line.owner), struct_at(state.entry, NODE), struct_at(state.copy, ACCESS)
    entry.kind, entry.buffer, entry.traits = kind, view.buffer, entry.traits & ~CACHED | IN_GM
    access.address, access.length, access.count, access.outer_count = line.start + first, end - first, 1, 1
    call(state.touch, (address_of(state), address_of(memory_at(state.memories, view.memory)), state.copy))


@internal
def _drop(state: Any, record: Any, index: int) -> None:
    """A dirty line is written back whole."""
    line, at_exit = _line_at(state, index), record.mode != 0
    if line.dirty:
        if state.width > PIPES and not at_exit:
            first, end = 0, np.int64(line.length)
            while not line.dirty >> first & 1:
                first += 1
            while end > first and not line.dirty >> end - 1 & 1:
                end -= 1
            held = memory_at(state.memories, record.core * SPACES).values + index % LINE_COUNT * HELD_SIZE + HELD_HEAD
            row = view_at(state.views, line.owner).memory
            keep_store(state, record, row, line.start + first, end - first, held + first)
        _report_missed_write(state, line, np.int64(-1), Event.SHARED_LINE)
        for i in range(0 if at_exit else line.length):  # nobody may count on the write-back at exit
            if line.dirty >> i & 1:
                _touch(state, line, i, i + 1, np.int64(WRITE))
        _touch(state, line, np.int64(0), np.int64(line.length), np.int64(WRITE_BACK))
    line.owner = line.dirty = line.doubtful = 0


def follow_cache(state_address: int, address: int) -> int:
    """A scalar record in GM, whose own access has been judged."""
    state, record = struct_at(state_address, STATE), struct_at(address, SCALAR)
    reads = record.op == Op.SCALAR_READ
    view, offset = (record.src_view, record.src - record.line) if reads else (record.dst_view, record.dst - record.line)
    line, row = _line_at(state, record.cache_set), view_at(state.views, view).memory
    hit, dropper, index = is_cached(state, record, row), struct_at(address, ANY), np.int64(record.cache_set)
    if record.op == Op.CACHE_CLEAN:
        for i in range(0 if view else LINE_COUNT):
            _drop(state, dropper, i)
        if hit:
            _drop(state, dropper, index)
        return 0
    written = usage_of(state, row).high != 0  # if not, there is no need to search the reads of all cores for a write
    if not hit:
        _drop(state, dropper, index)
        line.owner, line.start, line.length, line.fetched = view, record.line, record.line_length, state.number
        for i in range(line.length if written else 0):
            node = last_write(state, memory_at(state.memories, row), line.start + i)
            if node.mask and not finished(state, node, struct_at(state.entry, NODE)):
                line.doubtful |= 1 << i
    bytes_ = ((1 << BITS[record.dtype] // 8) - 1) << offset
    if not reads:
        line.dirty |= bytes_
    elif hit and written:
        _report_missed_write(state, line, bytes_, Event.STALE_LINE)
    return 0
