"""What the timing model's numba functions share. All times are in core cycles.

Each record of the stream has a task, which says what it costs and what it waits for. A task only ever waits for earlier
records, so no stream can deadlock here. The model is one struct with the addresses of all its arrays.
"""

from enum import IntEnum
from typing import Any

import numpy as np

from npusim.isa import records
from npusim.isa.machine import PIPES
from npusim.jit.compiling import inline
from npusim.jit.native import struct_at

NONE = -1  # in place of a record's index
LINE = 512  # bytes; GM is served in aligned units of this size
RINGS = 8  # parts of L2, each with its own order of eviction
RECENT = 32  # accesses that a core remembers, to find which instruction another depends on
RECORD_SIZE = records.SIZE


class Kind(IntEnum):
    """Those up to TRANSFER are instructions."""

    LOCAL = 0  # its cost is known beforehand
    TRANSFER = 1  # to or from GM: its cost depends on L2 and on the other cores
    SET = 2
    WAIT = 3
    BARRIER = 4
    CROSS_SET = 5
    CROSS_WAIT = 6
    MARK = 7


class Order(IntEnum):
    """How an instruction follows earlier ones, besides the flags."""

    FREE = 0
    DRAINED = 1  # after a barrier that the compiler inserts
    AFTER = 2  # after the end of its `link`
    TRAILING = 3  # close behind its `link`, by the unit flag


class Unit(IntEnum):
    """The rows of `[vector.instructions]` in a chip file."""

    OTHER = 0
    MUL = 1
    MAX = 2
    CAST = 3
    EXP = 4
    DIV = 5
    AXPY = 6
    FUSED = 7
    REDUCE_SUM = 8
    REDUCE_MAX = 9
    REDUCE_BLOCK = 10
    GATHER = 11
    GATHER_BLOCKS = 12
    GATHER_MASK = 13
    SORT = 14
    MERGE = 15


class Line(IntEnum):
    """The bits of a line's state in L2."""

    PRESENT = 1
    WHOLE = 2
    DIRTY = 4
    REUSED = 8
    ARRIVING = 16  # HBM was asked for it at the line's `time`


def _struct(**fields: str) -> np.dtype:
    """Each keyword is a NumPy type, and its value the names of the fields of that type."""
    return np.dtype([(name, kind) for kind, names in fields.items() for name in names.split()], align=True)


# `work` keeps the pipe from starting another instruction, and `latency` follows it. `conflict` and `padding` are parts
# of `work`. Since the end of the instruction before, the pipe was `idle`, then `busy`. `end` is negative until known.
# `link` is a wait's set, the previous set of a signal, or see Order. `cause` is what the task last waited for.
# `refetched` counts the bytes that it reads from HBM although L2 has held them before.
TASK = _struct(
    float64="start end",
    float32="issue work latency conflict padding busy idle critical refetched",
    int32="next_in_core next_in_pipe link cause site core",
    uint8="kind pipe order",
)
# `next` is the record that the scalar unit issues next, and `awaited` a cross-core set that has not happened yet.
# `woken` tells that an event to advance it is in the heap, which has room for only one.
CORE = _struct(float64="start end", int64="first tail next awaited woken last place cube ended")
# `head` is the next task to run and `oldest` the first whose place in the queue has not been given to another.
# A transfer is served in `chunks` equal parts, each of which costs the four `chunk_` times.
PIPE = _struct(
    float64="free drained worked sustained chunk_own chunk_sustained chunk_l2 chunk_hbm",
    int64="head tail oldest queued holder last chunks",
)
EVENT = _struct(float64="time", int64="core pipe")
SIGNAL = _struct(int64="signal last_set")
SEEN = _struct(int64="index pipe space low high write")
# `base` is where the view's allocation starts, with all of GM laid end to end.
PLACE = _struct(int64="space base")
ROUTE = _struct(float64="bytes sustained piece split interval latency")
UNIT = _struct(float64="narrow wide latency")
# `time` and `core` are of the last request, and `crowd` counts the cores that came close before it.
L2_LINE = _struct(float32="time", uint8="tag core state crowd")
# `places` holds one more than each line's slot, and 0 for what earlier kernels left.
RING = _struct(int64="places length hand")
MODEL = _struct(
    int64="""
        records count tasks cores core_count block_size running place_count started pipes events event_count
        signals signal_count flags seen seen_count scalar_lines places accesses footprint routes units works auto_sync
        lines line_bits rings dirty_percent never_refetch issue_depth
    """,
    float64="""
        launch_overhead launch_stagger launch_startup issue_vector issue_other issue_flag issue_queue
        scalar_read scalar_write scalar_miss work_folded sync_flag sync_barrier sync_cross_core sync_unit_flag
        vector_interval vector_read_write_conflict cube_macs cube_interval cube_latency
        gm_hbm_read gm_hbm_write gm_hbm_mixed_write gm_hbm_row_bytes gm_hbm_latency gm_l2_rate gm_l2_usable
        gm_l2_least_bytes gm_same_line_cycles gm_same_line_cost gm_bypass_cost
        gm_same_line_hbm_cost gm_same_line_wait gm_same_line_most gm_arrival_cycles gm_l2_spread
        hbm_peak l2_peak hbm_free l2_free hbm_read_at hbm_read_bytes hbm_written_bytes
        hbm_busy l2_busy refetched_bytes
    """,
)


def _element_of(table: str, dtype: np.dtype) -> Any:
    """A numba function `(model, index)` that gives an element of one of the model's arrays."""
    size = dtype.itemsize

    def element(model: Any, index: int) -> Any:
        return struct_at(model[table] + index * size, dtype)

    element.__qualname__ += f"_{table}"
    return inline(element)


task_at = _element_of("tasks", TASK)
core_at = _element_of("cores", CORE)
event_at = _element_of("events", EVENT)
signal_at = _element_of("signals", SIGNAL)
seen_at = _element_of("seen", SEEN)
place_at = _element_of("places", PLACE)
route_at = _element_of("routes", ROUTE)
unit_at = _element_of("units", UNIT)
line_at = _element_of("lines", L2_LINE)
ring_at = _element_of("rings", RING)
PIPE_SIZE = PIPE.itemsize


@inline
def pipe_at(model: Any, core: Any, pipe: int) -> Any:
    """Pipes belong to a place on the chip, which one core after another takes."""
    return struct_at(model.pipes + (core.place * PIPES + pipe) * PIPE_SIZE, PIPE)


@inline
def record_address(model: Any, index: int) -> int:
    """Where the record with this number lies."""
    return model.records + index * RECORD_SIZE
