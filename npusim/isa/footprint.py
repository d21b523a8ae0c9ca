"""Which bytes a record reads and writes. Bounds, races, occupancy and timing all take them from here."""

import ctypes
from typing import Any

import numpy as np

from npusim.isa import records
from npusim.isa.lanes import lane_limit, lane_offset, lanes_of, leading_lanes, reduction_shape, unmasked
from npusim.isa.machine import BITS, BLOCK, FRACTAL, INDEX_SHARE, REPEAT, Pipe
from npusim.isa.records import AUX, DST, SRC, SRC1, Arrangement, Function, Gathering, Initial, Op, Reduction, Selection
from npusim.isa.traits import IS_VECTOR, READS_DESTINATION
from npusim.jit.compiling import inline, internal, routine
from npusim.jit.native import address_of, pointer, struct_at

# `length` bytes at `address + i * stride + j * outer_stride`, for i < count and j < outer_count, all below `end`.
ACCESS = np.dtype(
    [
        (name, np.int64)
        for name in ("operand", "write", "address", "length", "count", "stride", "outer_count", "outer_stride", "end")
    ]
)
MAX_MATRICES = 4095
MAX_ACCESSES = 2 * MAX_MATRICES + 2
ANY, COPY, ND2NZ, VECTOR = records.ANY.dtype, records.COPY.dtype, records.ND2NZ.dtype, records.VECTOR.dtype
LOAD_TRANSPOSED, MMAD, FIXPIPE = records.LOAD_TRANSPOSED.dtype, records.MMAD.dtype, records.FIXPIPE.dtype
WINDOW, MERGE = records.WINDOW.dtype, records.MERGE.dtype
TRANSPOSE, BLOCKS = records.TRANSPOSE.dtype, records.BLOCKS.dtype
_OTHERS = records.BLOCKS.offsets["dst_others"]
_STARTS, _LENGTHS = records.MERGE.offsets["start0"], records.MERGE.offsets["length0"]
_FIRST_OPERAND = records.ANY.offsets["dst_view"]
ACCESS_SIZE = ACCESS.itemsize
READ_DST = 4  # in place of an operand: the destination, read before it is written


def footprint_routine() -> int:
    """The routine `(record, out) -> count`, which lists a record's accesses at `out`, reads first."""
    return routine(_footprint)


def accesses(stream: np.ndarray, index: int) -> np.ndarray:
    """The accesses of one record, for Python."""
    out = np.empty(MAX_ACCESSES, ACCESS)
    function = ctypes.CFUNCTYPE(*[ctypes.c_int64] * 3)(footprint_routine())
    return out[: function(stream[index:].ctypes.data, out.ctypes.data)].copy()


@inline
def access_at(out: int, index: int) -> Any:
    """One entry of a list of accesses."""
    return struct_at(out + index * ACCESS_SIZE, ACCESS)


@inline
def operand_view(record: Any, operand: int) -> int:
    """The number of an operand's view; 0 if it is absent."""
    return pointer(address_of(record) + _FIRST_OPERAND + 12 * operand, np.int32)[0]


@inline
def operand_address(record: Any, operand: int) -> int:
    """An operand's address in its view's memory."""
    return pointer(address_of(record) + _FIRST_OPERAND + 12 * operand + 4, np.int64)[0]


@inline
def _add(out: int, operand: int, address: int, length: int, inner: Any = (1, 0), outer: Any = (1, 0)) -> int:
    """Append an access, given (count, stride) for each level. Returns where the next one goes."""
    return _append(
        out,
        np.int64(operand),
        address,
        np.int64(length),
        np.int64(inner[0]),
        np.int64(inner[1]),
        np.int64(outer[0]),
        np.int64(outer[1]),
    )


@internal
def _append(out: int, operand: int, address: int, length: int, count: int, stride: int, outer: int, leap: int) -> int:
    if length <= 0 or count <= 0 or outer <= 0:
        return out
    address += min(0, (count - 1) * stride) + min(0, (outer - 1) * leap)
    stride, leap = abs(stride), abs(leap)
    if count == 1 or (outer > 1 and leap < stride):
        count, stride, outer, leap = outer, leap, count, stride
    # Pieces that touch become one, so that dense operands cost one step in every pass.
    if outer > 1 and leap == count * stride:
        count, outer = count * outer, 1
    for _ in range(2):
        if stride <= length or count == 1:
            length, count, stride, outer = length + (count - 1) * stride, outer, leap, 1
    access = struct_at(out, ACCESS)
    access.operand, access.write = operand & 3, operand == DST
    access.address, access.length = address, length
    access.count, access.stride, access.outer_count, access.outer_stride = count, stride, outer, leap
    access.end = address + length + (count - 1) * stride + (outer - 1) * leap
    return out + ACCESS_SIZE


@internal
def _lanes(out: int, record: Any, operand: int, bits: int, block_stride: int, repeat_stride: int) -> int:
    """The active lanes of one operand of a vector record."""
    address, pitch, jump = operand_address(record, operand & 3), repeat_stride * BLOCK, block_stride * BLOCK
    leading, whole = leading_lanes(record), record.repeats - (record.tail > 0)
    if block_stride == 1 and leading * bits == 8 * pitch and not record.tail:  # the usual case, which has no gaps
        return _add(out, operand, address, whole * pitch, (1, pitch))
    for first, repeats in ((0, whole), (whole, record.repeats - whole)):
        start, limit = address + first * pitch, lane_limit(record, first)
        if leading >= 0:
            length = (min(leading, limit) * bits + 7) >> 3
            out = _add(out, operand, start, BLOCK, (length >> 5, jump), (repeats, pitch))
            out = _add(out, operand, start + (length >> 5) * jump, length & 31, (repeats, pitch))
            continue
        run = 0
        for lane in range(limit):
            run = run + 1 if unmasked(record, lane) else 0
            if run and (lane + 1 == limit or (lane + 1) * bits % 256 == 0 or not unmasked(record, lane + 1)):
                offset = lane_offset(lane + 1 - run, bits, block_stride)
                out, run = _add(out, operand, start + offset, (run * bits + 7) >> 3, (repeats, pitch)), 0
    return out


@inline
def _vector(out: int, record: Any) -> int:
    bits, src_bits, lanes = BITS[record.dtype], BITS[record.src_dtype], lanes_of(record)
    if record.op == Op.GATHER and record.mode == Gathering.PACKED:
        return _packed(out, record)
    if record.op == Op.GATHER:
        if record.mode == Gathering.BLOCKS:
            out = _add(out, SRC1, record.src1, record.repeats * BLOCK)
        else:
            out = _lanes(out, record, np.int64(SRC1), np.int64(32), np.int64(1), lanes // 8)
        out = _add(out, SRC, record.src + record.first, record.reach)
    else:
        if record.src_view:
            out = _lanes(out, record, np.int64(SRC), src_bits, np.int64(record.src_block), np.int64(record.src_repeat))
        if record.src1_view:
            block, repeat = np.int64(record.src1_block), np.int64(record.src1_repeat)
            out = _lanes(out, record, np.int64(SRC1), src_bits, block, repeat)
    if record.op == Op.COMPARE:
        return _add(out, DST, record.dst, record.repeats * lanes // 8)
    if record.op == Op.REDUCE:
        return _results(out, record) if record.dst_view else out
    if record.op == Op.DEQUANTISE:
        return _half_blocks(out, record)
    if record.function == Function.SELECT:
        last = lane_limit(record, record.repeats - 1)
        if leading_lanes(record) >= 0:
            last = min(last, leading_lanes(record))
        needed = (record.repeats - 1) * lanes + last
        out = _add(out, AUX, record.aux, ((min(needed, lanes) if record.mode == Selection.REUSED else needed) + 7) >> 3)
    block, repeat = np.int64(record.dst_block), np.int64(record.dst_repeat)
    if READS_DESTINATION[record.function]:
        out = _lanes(out, record, np.int64(READ_DST), bits, block, repeat)
    return _lanes(out, record, np.int64(DST), bits, block, repeat)


@inline
def _results(out: int, record: Any) -> int:
    """A reduction writes a result for each group that has an active lane."""
    group, stored, pitch = reduction_shape(record)
    leading, whole = leading_lanes(record), record.repeats - (record.tail > 0)
    for first, repeats in ((0, whole), (whole, record.repeats - whole)):
        start, limit = record.dst + first * pitch, lane_limit(record, first)
        if leading >= 0:
            out = _add(out, DST, start, (min(leading, limit) + group - 1) // group * stored, (repeats, pitch))
            continue
        done = -1
        for lane in range(limit):
            if unmasked(record, lane) and lane // group != done:
                done = lane // group
                out = _add(out, DST, start + done * stored, stored, (repeats, pitch))
    return out


@inline
def _packed(out: int, record: Any) -> int:
    length, jump = record.first * BITS[record.dtype] // 8, record.src_block * BLOCK
    repeats = record.repeats, record.src_repeat * BLOCK
    out = _add(out, SRC, record.src, BLOCK, (length >> 5, jump), repeats)
    out = _add(out, SRC, record.src + (length >> 5) * jump, length & 31, repeats)
    if record.src1_view:
        out = _add(out, SRC1, record.src1, (record.first + 7) >> 3, (record.repeats, record.src1_repeat * BLOCK))
    return _add(out, DST, record.dst, record.reach)


@inline
def half_block_offset(record: Any, lane: int) -> int:
    """The byte, inside its repeat, of a DEQUANTISE's result."""
    return (lane >> 4) * record.dst_block * BLOCK + 16 * record.mode + (lane & 15)


@inline
def _half_blocks(out: int, record: Any) -> int:
    out = _add(out, AUX, record.aux, 128 if record.aux_view else 0)
    pitch, whole = record.dst_repeat * BLOCK, record.repeats - (record.tail > 0)
    for first, repeats in ((0, whole), (whole, record.repeats - whole)):
        run, limit = 0, lane_limit(record, first)
        for lane in range(limit):
            run = run + 1 if unmasked(record, lane) else 0
            if run and (lane + 1 == limit or lane & 15 == 15 or not unmasked(record, lane + 1)):
                start = record.dst + first * pitch + half_block_offset(record, lane + 1 - run)
                out, run = _add(out, DST, start, run, (repeats, pitch)), 0
    return out


@inline
def merge_list(record: Any, number: int) -> tuple[Any, Any]:
    """Where one list of a MERGE starts, from `src`, and how many entries it has."""
    start = pointer(address_of(record) + _STARTS, np.int32)[number]
    return np.int64(start), np.int64(pointer(address_of(record) + _LENGTHS, np.uint16)[number])


@inline
def merge_bytes(record: Any) -> int:
    """The size of one repeat's result, which is also the step from one repeat's lists to the next's."""
    return 8 * (np.int64(record.length0) + record.length1 + record.length2 + record.length3)


@inline
def _merge(out: int, record: Any) -> int:
    for number in range(4):
        start, length = merge_list(record, number)
        out = _add(out, SRC, record.src + start, 8 * length, (record.repeats, merge_bytes(record)))
    return _add(out, DST, record.dst, record.repeats * merge_bytes(record))


@inline
def block_offset(record: Any, operand: int, number: int) -> int:
    """Where one of the 16 blocks of a TRANSPOSE_BLOCKS starts, from its operand."""
    return pointer(address_of(record) + _OTHERS + 30 * operand, np.int16)[number - 1] * BLOCK if number else 0


@inline
def _blocks(out: int, record: Any) -> int:
    length = 16 if BITS[record.dtype] == 8 else BLOCK
    for i in range(32):
        operand = SRC if i < 16 else DST
        half, stride = (record.mode & 1, record.src_repeat) if i < 16 else (record.mode >> 1 & 1, record.dst_repeat)
        start = operand_address(record, operand) + block_offset(record, operand, i & 15) + half * (BLOCK - length)
        out = _add(out, operand, start, length, (record.repeats, stride * BLOCK))
    return out


@inline
def window_fractals(record: Any) -> tuple[Any, Any]:
    """Rows and columns of fractals in what a LOAD_WINDOW writes."""
    stripes, blocks, pieces = (record.rows + 15) // 16, np.int64(record.blocks), max(BITS[record.dtype] // 16, 1)
    if record.mode == Arrangement.ZZ:
        return stripes, blocks
    if record.mode == Arrangement.ZZ_TRANSPOSED:
        return (blocks + pieces - 1) // pieces, stripes * pieces
    return (record.rows * pieces + 15) // 16, (blocks + pieces - 1) // pieces


@inline
def _window(out: int, record: Any) -> int:
    taps, pixels = np.int64(record.filter_h) * record.filter_w, np.int64(record.height) * record.width
    plane, last = record.first_block // taps, (np.int64(record.first_block) + record.blocks - 1) // taps
    first, count = np.int64(0), pixels
    if taps == 1 and record.places == pixels and record.across == record.width and record.top + record.left == 0:
        if record.stride_h == 1 and record.stride_w == 1:  # a plain matrix
            first, count = np.int64(record.first_row), min(np.int64(record.rows), pixels - record.first_row)
    out = _add(
        out, SRC, record.src + (plane * pixels + first) * BLOCK, count * BLOCK, (last - plane + 1, pixels * BLOCK)
    )
    rows, columns = window_fractals(record)
    return _add(out, DST, record.dst, rows * columns * FRACTAL)


@inline
def _copy(out: int, record: Any) -> int:
    written = record.length * (2 if record.function == Function.CAST else 1) + record.left + record.right
    if record.src_view:
        out = _add(out, SRC, record.src, record.length, (record.rows, record.src_pitch))
    return _add(out, DST, record.dst, written, (record.rows, record.dst_pitch))


@inline
def _nd2nz(out: int, record: Any) -> int:
    out = _add(
        out, SRC, record.src, record.length, (record.rows, record.src_pitch), (record.matrices, record.src_matrix)
    )
    columns = (record.length + BLOCK - 1) // BLOCK, record.dst_column
    for matrix in range(record.matrices):
        out = _add(out, DST, record.dst + matrix * record.dst_matrix, BLOCK, (record.rows, record.dst_pitch), columns)
    return out


@inline
def square_fractals(bits: int) -> int:
    """Fractals in the square that a transposing load turns as one."""
    return 1 if bits == 16 else 4 if bits == 4 else 2


@inline
def _load_transposed(out: int, record: Any) -> int:
    pieces = square_fractals(BITS[record.dtype])
    out = _add(out, SRC, record.src, pieces * FRACTAL, (record.squares, record.src_pitch))
    return _add(out, DST, record.dst, FRACTAL, (pieces, record.dst_piece), (record.squares, record.dst_pitch))


@inline
def _mmad(out: int, record: Any) -> int:
    m1, n1, k_bytes = (record.m + 15) // 16, (record.n + 15) // 16, (record.k * BITS[record.src_dtype] + 7) // 8
    k1 = (k_bytes + BLOCK - 1) // BLOCK
    if record.m == 1:
        out = _add(out, SRC, record.src, k_bytes)
    else:
        out = _add(out, SRC, record.src, k1 * FRACTAL, (m1, record.a_fractals * FRACTAL))
    if record.function == Function.SPARSE:
        k1 //= 2
        out = _add(out, AUX, record.aux, record.n * BLOCK // INDEX_SHARE, (k1, n1 * FRACTAL // INDEX_SHARE))
    out = _add(out, SRC1, record.src1, k1 * n1 * FRACTAL)
    if record.mode == Initial.BIAS:
        out = _add(out, AUX, record.aux, n1 * 64)
    if record.mode == Initial.DESTINATION:
        out = _add(out, READ_DST, record.dst, m1 * n1 * 1024)
    return _add(out, DST, record.dst, m1 * n1 * 1024)


@inline
def _fixpipe(out: int, record: Any) -> int:
    size, columns, rows = BITS[record.dtype] // 8, np.int64(record.columns), np.int64(record.rows)
    matrices, src_group = (record.matrices, record.src_matrix), record.src_rows * 64
    out = _add(out, SRC, record.src, rows * 64, (columns // 16, src_group), matrices)
    out = _add(out, SRC, record.src + columns // 16 * src_group, columns % 16 * 4, (rows, 64), matrices)
    if record.aux_view:
        out = _add(out, AUX, record.aux, columns * 8)
    groups, rest = columns // record.group, columns % record.group * size
    for matrix in range(record.matrices):
        start = record.dst + matrix * record.dst_matrix
        out = _add(out, DST, start, record.group * size, (rows, record.dst_pitch), (groups, record.dst_group))
        out = _add(out, DST, start + groups * record.dst_group, rest * rows)
    return out


def _footprint(address: int, first: int) -> int:
    record, out = struct_at(address, ANY), first
    if record.op == Op.COPY:
        out = _copy(out, struct_at(address, COPY))
    elif record.op == Op.ND2NZ:
        out = _nd2nz(out, struct_at(address, ND2NZ))
    elif record.op == Op.LOAD_TRANSPOSED:
        out = _load_transposed(out, struct_at(address, LOAD_TRANSPOSED))
    elif record.op == Op.LOAD_WINDOW:
        out = _window(out, struct_at(address, WINDOW))
    elif record.op == Op.MMAD:
        out = _mmad(out, struct_at(address, MMAD))
    elif record.op == Op.FIXPIPE:
        out = _fixpipe(out, struct_at(address, FIXPIPE))
    elif record.op == Op.BRCB:
        brcb = struct_at(address, VECTOR)
        out = _add(out, SRC, brcb.src, brcb.repeats * BITS[brcb.dtype])
        out = _add(out, DST, brcb.dst, BLOCK, (8, brcb.dst_block * BLOCK), (brcb.repeats, brcb.dst_repeat * BLOCK))
    elif record.op == Op.SORT:
        scores = 32 * struct_at(address, VECTOR).repeats
        out = _add(out, SRC, record.src, scores * BITS[record.dtype] // 8)
        out = _add(_add(out, SRC1, record.src1, scores * 4), DST, record.dst, scores * 8)
    elif record.op == Op.MERGE:
        out = _merge(out, struct_at(address, MERGE))
    elif record.op == Op.TRANSPOSE:
        shape = struct_at(address, TRANSPOSE)
        length = np.int64(shape.matrices) * shape.rows * shape.columns * BITS[record.dtype] // 8
        out = _add(_add(out, SRC, record.src, length), DST, record.dst, length)
    elif record.op == Op.TRANSPOSE_BLOCKS:
        out = _blocks(out, struct_at(address, BLOCKS))
    elif record.op == Op.SCALAR_READ:
        out = _add(out, SRC, record.src, BITS[record.dtype] // 8)
    elif record.op == Op.SCALAR_WRITE:
        out = _add(out, DST, record.dst, BITS[record.dtype] // 8)
    elif IS_VECTOR[record.op]:
        out = _vector(out, struct_at(address, VECTOR))
    return (out - first) // ACCESS_SIZE


@inline
def alignment(record: Any, operand: int, usual: int) -> int:
    """The boundary that an operand must start on, where `usual` is that of its memory."""
    if record.op == Op.SCALAR_READ or record.op == Op.SCALAR_WRITE:
        return 1
    if operand == SRC and record.op == Op.MERGE:
        return 8
    if record.op == Op.COPY and record.pipe == Pipe.V and struct_at(address_of(record), COPY).length == 16:
        return 16  # to or from the compare-mask register
    if operand == DST and record.op == Op.MMAD:
        return 1024
    if operand == DST and record.op == Op.FIXPIPE and struct_at(address_of(record), FIXPIPE).dst_group:
        return BLOCK
    if operand == DST and record.op == Op.REDUCE and record.mode != Reduction.PAIR:
        group, stored, _ = reduction_shape(struct_at(address_of(record), VECTOR))
        return stored * (REPEAT * 8 // BITS[record.dtype] // group)
    return usual
