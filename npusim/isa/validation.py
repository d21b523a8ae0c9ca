"""Whether a record's fields are within the ranges that the passes rely on."""

from typing import Any

from npusim.isa import records
from npusim.isa.footprint import (
    BLOCKS,
    COPY,
    FIXPIPE,
    LOAD_TRANSPOSED,
    MAX_MATRICES,
    MERGE,
    MMAD,
    ND2NZ,
    TRANSPOSE,
    VECTOR,
    WINDOW,
    operand_address,
    operand_view,
)
from npusim.isa.lanes import lanes_of
from npusim.isa.machine import BITS, CACHE_LINE, CROSS_FLAGS, EVENT_IDS, PIPES, Type
from npusim.isa.records import MODES, Arrangement, Fill, Function, Gathering, Initial, Op, Quant, Reduction
from npusim.isa.traits import IS_SCALAR, IS_SYNC, IS_VECTOR, PIPE_BITS
from npusim.jit.compiling import inline, routine
from npusim.jit.native import struct_at

ANY, SCALAR, FLAG, CROSS = records.ANY.dtype, records.SCALAR.dtype, records.FLAG.dtype, records.CROSS.dtype
FAR = 1 << 60  # no address is further from 0, so that sums cannot wrap
WIDE = 1 << 40  # nor any pitch
TYPES, FUNCTIONS = len(Type), len(Function)


def validation_routine() -> int:
    """The routine `(record, views, cores) -> bool`, given how many views and cores there are."""
    return routine(_well_formed)


@inline
def _within(limit: int, values: Any) -> bool:
    fits = True
    for value in values:
        fits &= 0 <= value <= limit
    return fits


@inline
def _copy(copy: Any) -> bool:
    size = (BITS[copy.src_dtype] + 7) // 8
    padded = copy.left or copy.right
    if copy.function == Function.MOVE:
        shaped = copy.fill != Fill.FIRST_ELEMENT or not padded or (copy.left == 0 and copy.length + copy.right >= 8)
    else:
        wider = BITS[copy.src_dtype] * (2 if copy.function == Function.CAST else 1)
        shaped = not padded and BITS[copy.dtype] == wider and wider >= 8 and copy.length % size == 0
    sized = _within(WIDE, (copy.length, copy.right, abs(copy.dst_pitch), abs(copy.src_pitch)))
    return shaped and sized and 0 <= copy.rows <= 0xFFFF and (copy.src_view != 0 or copy.length == 0)


@inline
def _mmad(mmad: Any) -> bool:
    sized = _within(4095, (mmad.m, mmad.n, mmad.k)) and min(mmad.m, mmad.n, mmad.k) > 0
    covered = mmad.k * BITS[mmad.src_dtype] <= 256 * mmad.a_fractals <= WIDE
    if mmad.function == Function.SPARSE:
        sized &= mmad.src_dtype == Type.INT8 and mmad.m > 1 and mmad.k % 64 == 0 and mmad.mode != Initial.BIAS
    return sized and covered and BITS[mmad.src_dtype] <= BITS[mmad.dtype] == 32 and mmad.mode <= Initial.BIAS


@inline
def _fixpipe(fixpipe: Any) -> bool:
    pitches = fixpipe.src_matrix, fixpipe.dst_matrix, fixpipe.dst_pitch, fixpipe.dst_group
    sized = _within(WIDE, pitches) and fixpipe.group > 0 and fixpipe.matrices <= MAX_MATRICES
    typed = BITS[fixpipe.src_dtype] == 32 and (32 if fixpipe.mode == Quant.NONE else 8) <= BITS[fixpipe.dtype] <= 32
    return sized and typed and fixpipe.function != Function.CAST


@inline
def _vector(vector: Any) -> bool:
    bits, src_bits = BITS[vector.dtype], BITS[vector.src_dtype]
    fits = 0 < vector.repeats and vector.tail < lanes_of(vector) and _within(WIDE, (vector.first, vector.reach))
    if vector.op == Op.DEQUANTISE:
        return fits and bits == 8 and src_bits == 16 and vector.mode < 2 and vector.src_view != 0
    if vector.op == Op.GATHER:
        fits &= vector.mode <= Gathering.PACKED and (vector.mode != Gathering.PACKED or vector.first < 1 << 24)
    if vector.op != Op.VECTOR or vector.function in (Function.MOVE, Function.DUPLICATE, Function.SELECT):
        fits &= bits == src_bits and 16 <= bits <= 32
    if vector.op == Op.REDUCE:
        fits &= vector.mode <= Reduction.TOTAL and vector.src_view != 0
        fits &= vector.dst_view != 0 or vector.mode == Reduction.TOTAL
    if vector.op == Op.COMPARE or vector.op == Op.BRCB or (vector.op == Op.GATHER and vector.mode):
        fits &= vector.tail == 0 and not ~(vector.mask_low & vector.mask_high) and vector.function == Function.MOVE
    return fits and (vector.function != Function.CAST_SCALED or src_bits == 32)


@inline
def _window(window: Any) -> bool:
    bits = BITS[window.dtype]
    sized = min(window.rows, window.blocks, window.filter_h, window.filter_w) > 0 and window.across > 0
    typed = bits <= 32 and (window.mode == Arrangement.ZZ or (bits >= 16 and window.mode <= Arrangement.ZN))
    # Only places that exist are read; a window of a plain matrix starts inside it.
    return sized and typed and window.first_row < window.places and max(window.height, window.width) <= 32767


@inline
def _scalar(scalar: Any) -> bool:
    if scalar.op == Op.CACHE_CLEAN:
        return True
    offset = (scalar.src if scalar.op == Op.SCALAR_READ else scalar.dst) - scalar.line
    in_line = 0 <= offset <= scalar.line_length - BITS[scalar.dtype] // 8 and scalar.line_length <= CACHE_LINE
    return BITS[scalar.dtype] >= 8 and (scalar.line_length == 0 or in_line)


def _well_formed(address: int, views: int, cores: int) -> int:
    record = struct_at(address, ANY)
    fits = 0 <= record.core < cores and record.function < FUNCTIONS and record.mode < MODES
    fits &= record.pipe < PIPES and PIPE_BITS[record.op] >> record.pipe & 1 != 0
    for operand in range(4):
        fits &= 0 <= operand_view(record, operand) < views and -FAR <= operand_address(record, operand) <= FAR
    if not fits or record.dtype >= TYPES or record.src_dtype >= TYPES:
        return 0
    if record.op == Op.COPY:
        return _copy(struct_at(address, COPY))
    if record.op == Op.ND2NZ:
        nd = struct_at(address, ND2NZ)
        sized = 0 <= nd.matrices <= MAX_MATRICES and 0 <= nd.rows <= 0xFFFF and nd.length > 0
        return sized and _within(1 << 32, (nd.src_matrix, nd.src_pitch, nd.dst_matrix, nd.dst_column, nd.dst_pitch))
    if record.op == Op.LOAD_TRANSPOSED:
        load = struct_at(address, LOAD_TRANSPOSED)
        sized = _within(WIDE, (abs(load.src_pitch), load.dst_pitch, load.dst_piece)) and 0 <= load.squares <= 255
        return sized and BITS[load.dtype] <= 32
    if record.op == Op.LOAD_WINDOW:
        return _window(struct_at(address, WINDOW))
    if record.op == Op.MERGE:
        return 0 < struct_at(address, MERGE).repeats <= 255 and 16 <= BITS[record.dtype] <= 32
    if record.op == Op.TRANSPOSE:
        shape = struct_at(address, TRANSPOSE)
        return _within(0xFFFF, (shape.matrices, shape.rows, shape.columns)) and 8 <= BITS[record.dtype] <= 32
    if record.op == Op.TRANSPOSE_BLOCKS:
        return struct_at(address, BLOCKS).repeats > 0 and 8 <= BITS[record.dtype] <= 32
    if record.op == Op.MMAD:
        return _mmad(struct_at(address, MMAD))
    if record.op == Op.FIXPIPE:
        return _fixpipe(struct_at(address, FIXPIPE))
    if IS_VECTOR[record.op]:
        return _vector(struct_at(address, VECTOR))
    if IS_SCALAR[record.op]:
        return _scalar(struct_at(address, SCALAR))
    if record.op == Op.CROSS_SET or record.op == Op.CROSS_WAIT:
        cross = struct_at(address, CROSS)
        return cross.flag_id <= CROSS_FLAGS and 0 <= cross.slot < 1 << 20
    flag = struct_at(address, FLAG)
    known = IS_SYNC[flag.op] and flag.peer < PIPES and flag.event_id < EVENT_IDS
    return known and 0 <= flag.buffer_view < views
