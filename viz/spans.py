"""Follows each on-chip byte of one core from its write to its last read.

The core's memories are laid end to end and cut into cells at every address where an access begins or ends, so that the
bytes of a cell share one history. A span is the part of one access whose cells were last touched by the same record.
"""

from typing import Any, NamedTuple

import numpy as np

from npusim.isa import records
from npusim.isa.footprint import ACCESS, MAX_ACCESSES, footprint_routine, operand_view
from npusim.isa.machine import BITS, BLOCK, FRACTAL, Space
from npusim.isa.records import DST, SIZE, SRC, SRC1, Function, Op
from npusim.jit.compiling import entry, inline, internal
from npusim.jit.native import call, struct_at
from npusim.runtime.memory import capacities
from npusim.viz.activity import Activity

# `record` and `previous` index the Activity; `previous` is -1 for bytes that nothing has touched. The span's `bytes`
# lie from `low` to `high`, with small gaps if there are fewer.
SPAN = np.dtype(
    [(name, np.int32) for name in ("record", "previous", "view", "write", "low", "high", "bytes", "padding")]
)
ANY, COPY, ND2NZ, MMAD = records.ANY.dtype, records.COPY.dtype, records.ND2NZ.dtype, records.MMAD.dtype
PADDING = 2  # in place of an access's `write`: these bytes only fill up a block or a fractal
MOST_PADDINGS = 6  # entries for one record
GAPS_PER_BUFFER = 8  # a gap is too small to draw if this many fit into its buffer


class Source(NamedTuple):
    records: int
    footprint: int
    chosen: np.ndarray
    number: np.ndarray
    end: np.ndarray
    origin: np.ndarray
    """By view: where its memory begins among the core's, or -1 in GM."""
    bridge: np.ndarray
    """By view: the widest gap inside a span."""
    accesses: np.ndarray


class Cells(NamedTuple):
    at: np.ndarray
    """By address: the cell that holds it."""
    start: np.ndarray
    last: np.ndarray
    """Of the records that touched the cell, the one that ends last."""
    padded_by: np.ndarray
    span_after: np.ndarray
    """By record, plus one: the latest span whose `previous` it is."""


def follow(activity: Activity, core: int) -> np.ndarray:
    sizes = [0, *capacities(activity.run.chip).values()]
    origins, buffers = np.cumsum([0, *sizes]), [view.buffer for view in activity.stream.views]
    source = Source(
        activity.records.ctypes.data,
        footprint_routine(),
        np.flatnonzero((activity.core == core) & activity.is_instruction),
        activity.number,
        activity.end,
        np.array([-1 if buffer.space == Space.GM else origins[buffer.space] for buffer in buffers], np.int64),
        np.array([(buffer.end - buffer.start) // GAPS_PER_BUFFER for buffer in buffers], np.int64),
        np.empty(MAX_ACCESSES + MOST_PADDINGS, ACCESS),
    )
    cuts = np.zeros(origins[-1] + 1, np.bool_)
    _cut(source, cuts)
    at, start = np.cumsum(cuts, dtype=np.int32) - 1, np.flatnonzero(cuts)
    room = 4 * len(source.chosen)
    while True:
        last, padded_by, span_after = (np.full(n, -1) for n in (len(start), len(start), len(activity.number) + 1))
        spans = np.empty(room + 1, SPAN)
        count = _follow(source, Cells(at, start, last, padded_by, span_after), spans)
        if count <= room:
            return spans[:count]
        room *= 4


@internal
def _pad(accesses: np.ndarray, count: int, operand: int, address: int, length: int, inner: Any, outer: Any) -> int:
    if length <= 0:
        return count
    access = accesses[count]
    access.operand, access.write, access.address, access.length = operand, PADDING, address, length
    access.count, access.stride = inner
    access.outer_count, access.outer_stride = outer
    return count + 1


@inline
def _padding(address: int, out: np.ndarray) -> int:
    """List the bytes of a record's operands that carry no element, and count the entries."""
    op, count, once = struct_at(address, ANY).op, np.int64(0), (np.int64(1), np.int64(0))
    dst, src, src1, sixteen = np.int64(DST), np.int64(SRC), np.int64(SRC1), np.int64(16)
    if op == Op.COPY:
        copy = struct_at(address, COPY)
        rows = np.int64(copy.rows), copy.dst_pitch
        count = _pad(out, count, dst, copy.dst, np.int64(copy.left), rows, once)
        count = _pad(out, count, dst, copy.dst + copy.left + copy.length, copy.right, rows, once)
    elif op == Op.ND2NZ:
        nz = struct_at(address, ND2NZ)
        tail = nz.dst + nz.length // BLOCK * nz.dst_column + nz.length % BLOCK
        rows, matrices = (np.int64(nz.rows), nz.dst_pitch), (np.int64(nz.matrices), nz.dst_matrix)
        count = _pad(out, count, dst, tail, -nz.length % BLOCK, rows, matrices)
    elif op == Op.MMAD:
        mmad = struct_at(address, MMAD)
        m, n, k = mmad.m, mmad.n, (mmad.k * BITS[mmad.src_dtype] + 7) // 8  # k in bytes
        m1, n1, k1 = (m + 15) // 16, (n + 15) // 16, (k + BLOCK - 1) // BLOCK
        a_row, b_row, c_column = mmad.a_fractals * FRACTAL, n1 * FRACTAL, m1 * 1024
        if m > 1:  # a single row is read as a plain vector
            below, beside = m // 16 * a_row + m % 16 * BLOCK, k // BLOCK * FRACTAL + k % BLOCK
            count = _pad(out, count, src, mmad.src + below, -m % 16 * BLOCK, (k1, FRACTAL), once)
            count = _pad(out, count, src, mmad.src + beside, -k % BLOCK, (sixteen, BLOCK), (m1, a_row))
        if mmad.function == Function.SPARSE:
            k, k1 = k // 2, k1 // 2
        beside, below = n // 16 * FRACTAL + n % 16 * BLOCK, k // BLOCK * b_row + k % BLOCK
        count = _pad(out, count, src1, mmad.src1 + beside, -n % 16 * BLOCK, (k1, b_row), once)
        count = _pad(out, count, src1, mmad.src1 + below, -k % BLOCK, (16 * n1, BLOCK), once)
        count = _pad(out, count, dst, mmad.dst + m * 64, -m % 16 * 64, (n1, c_column), once)
        count = _pad(out, count, dst, mmad.dst + n // 16 * c_column + n % 16 * 4, -n % 16 * 4, (16 * m1, 64), once)
    return int(count)


@internal
def _list_accesses(source: Source, address: int) -> int:
    """Padding first, then reads, then writes."""
    count = _padding(address, source.accesses)
    return count + call(source.footprint, (address, source.accesses[count:].ctypes.data))


@entry
def _cut(source: Source, cuts: np.ndarray) -> None:
    for record in source.chosen:
        address = source.records + source.number[record] * SIZE
        for number in range(_list_accesses(source, address)):
            access = source.accesses[number]
            origin = source.origin[operand_view(struct_at(address, ANY), access.operand)]
            for outer in range(access.outer_count if origin >= 0 else 0):
                for inner in range(access.count):
                    low = origin + access.address + outer * access.outer_stride + inner * access.stride
                    cuts[low] = cuts[low + access.length] = True


@entry
def _follow(source: Source, cells: Cells, spans: np.ndarray) -> int:
    """Returns the number of spans, or the length of `spans` if they do not fit."""
    count = 0
    for record in source.chosen:
        address = source.records + source.number[record] * SIZE
        for number in range(_list_accesses(source, address)):
            access, first = source.accesses[number], count
            view = operand_view(struct_at(address, ANY), access.operand)
            origin = source.origin[view]
            for outer in range(access.outer_count if origin >= 0 else 0):
                for inner in range(access.count):
                    piece = origin + access.address + outer * access.outer_stride + inner * access.stride
                    for cell in range(cells.at[piece], cells.at[piece + access.length]):
                        if access.write == PADDING:
                            cells.padded_by[cell] = record
                            continue
                        if access.write and cells.padded_by[cell] != record:
                            cells.padded_by[cell] = -1
                        low, high, previous = (
                            cells.start[cell] - origin,
                            cells.start[cell + 1] - origin,
                            cells.last[cell],
                        )
                        span = spans[max(cells.span_after[previous + 1], 0)]
                        if cells.span_after[previous + 1] < first or not 0 <= low - span.high <= source.bridge[view]:
                            if count + 1 == len(spans):
                                return len(spans)
                            span, cells.span_after[previous + 1], count = spans[count], count, count + 1
                            span.record, span.previous, span.view, span.write = record, previous, view, access.write
                            span.low, span.bytes, span.padding = low, 0, 0
                        span.high = high
                        span.bytes += high - low
                        span.padding += (high - low) * (cells.padded_by[cell] >= 0)
                        if previous < 0 or source.end[record] >= source.end[previous]:
                            cells.last[cell] = record
    return count
