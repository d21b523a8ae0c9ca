"""Whether writer and reader agree on what bytes are: their type, their fractal pitch, and the unit flag."""

from typing import Any

from npusim.check.events import Event, log
from npusim.check.history import LARGE_MMAD, UNIT_FLAG, UNTYPED, last_write
from npusim.check.state import UNIT_FLAGS, UNIT_TILES, table
from npusim.isa import records
from npusim.isa.machine import BITS, BLOCK, FRACTAL, Space, Type
from npusim.isa.records import AUX, DST, SRC, SRC1, Arrangement, Function, Op, Reduction
from npusim.isa.tables import view_at
from npusim.isa.traits import COMPUTES
from npusim.jit.compiling import inline, internal
from npusim.jit.native import struct_at

ANY, COPY, ND2NZ, MMAD, FIXPIPE = (getattr(records, name).dtype for name in ("ANY", "COPY", "ND2NZ", "MMAD", "FIXPIPE"))
LOAD_TRANSPOSED, WINDOW = records.LOAD_TRANSPOSED.dtype, records.WINDOW.dtype
SMALL_MMAD = 10  # tiles of 16 x 16; below it, the next Mmad can start before this one has finished
FLIP = 3


@inline
def _computes(record: Any) -> bool:
    moves = (
        record.function == Function.MOVE or record.function == Function.DUPLICATE or record.function == Function.SELECT
    )
    return COMPUTES[record.op] and not (record.op == Op.VECTOR and moves)


@inline
def describe(state: Any, address: int, entry: Any) -> None:
    """Note in `entry` what the record writes. A move or a fill may use any type's view, so it tells nothing."""
    record = struct_at(address, ANY)
    entry.dtype, entry.pitch, entry.groups = UNTYPED, 0, 0
    if _computes(record):
        indexed = record.op == Op.REDUCE and record.mode <= Reduction.INDEX and record.mode != Reduction.VALUE
        converts = record.function == Function.CAST or record.op != Op.VECTOR
        if record.op != Op.COMPARE and not indexed and (record.dtype >= Type.FLOAT16 or converts):
            entry.dtype = record.dtype  # other integer results may be a float's bits, made on purpose
    elif (
        (record.op == Op.COPY or record.op == Op.ND2NZ)
        and record.src_view
        and view_at(state.views, record.src_view).space == Space.GM
    ):
        entry.dtype = record.dtype
    if record.op == Op.ND2NZ:
        nd = struct_at(address, ND2NZ)
        if nd.matrices == 1 and nd.dst_pitch == BLOCK and nd.length > BLOCK:
            entry.pitch, entry.groups = nd.dst_column // BLOCK, (nd.length + BLOCK - 1) // BLOCK
    elif record.op == Op.LOAD_TRANSPOSED or record.op == Op.LOAD_WINDOW:
        plain = record.op == Op.LOAD_WINDOW and record.mode == Arrangement.ZZ and struct_at(address, WINDOW).blocks == 1
        if not plain and view_at(state.views, record.dst_view).space == Space.L0A:
            entry.pitch = 16
    elif record.op == Op.MMAD:
        mmad = struct_at(address, MMAD)
        entry.pitch, entry.groups = (mmad.m + 15) // 16 * 16, (mmad.n + 15) // 16
        entry.traits |= UNIT_FLAG * (mmad.unit_flag != 0) | LARGE_MMAD * ((mmad.m // 16) * (mmad.n // 16) >= SMALL_MMAD)
        if mmad.unit_flag:
            _use_unit_flags(state, mmad.dst, mmad.dst + entry.pitch * entry.groups * 64, False, mmad.unit_flag == FLIP)
    elif record.op == Op.FIXPIPE and struct_at(address, FIXPIPE).unit_flag:
        fixpipe = struct_at(address, FIXPIPE)
        entry.traits |= UNIT_FLAG
        for matrix in range(fixpipe.matrices):
            for group in range((fixpipe.columns + 15) // 16):
                start = fixpipe.src + matrix * fixpipe.src_matrix + group * fixpipe.src_rows * 64
                _use_unit_flags(state, start, start + fixpipe.rows * 64, True, fixpipe.unit_flag == FLIP)


@internal
def _use_unit_flags(state: Any, start: int, end: int, full: bool, flip: bool) -> None:
    """An Mmad waits until its tiles are empty, and a Fixpipe until they are full."""
    flags = table(state, UNIT_FLAGS)
    for tile in range(start >> 10, min(end + 1023 >> 10, UNIT_TILES)):
        if flags[tile] != full:
            log(state, Event.UNIT_FLAG, SRC if full else DST, tile << 10, -1, -1)
        flags[tile] = full != flip


@inline
def clear_unit_flags(state: Any) -> None:
    """Every tile of L0C counts as empty."""
    flags = table(state, UNIT_FLAGS)
    for tile in range(UNIT_TILES):
        flags[tile] = 0


@inline
def _pass_pitch_on(state: Any, load: Any, writer: Any, entry: Any) -> None:
    """A load that runs on from one group of columns into the next keeps their pitch. Others just give fractals."""
    space = view_at(state.views, load.dst_view).space
    if space == Space.L0A or space == Space.L0B:
        if load.src_pitch == FRACTAL and load.dst_pitch == FRACTAL and load.rows * 16 > writer.pitch:
            entry.pitch = writer.pitch
        elif space == Space.L0A:
            entry.pitch = 16


@inline
def _pitch_differs(address: int, operand: int, writer: Any) -> bool:
    record, pitch = struct_at(address, ANY), writer.pitch * BLOCK
    if record.op == Op.FIXPIPE:
        fixpipe = struct_at(address, FIXPIPE)
        return operand == SRC and fixpipe.columns > 16 and fixpipe.src_rows != writer.pitch
    if record.op == Op.MMAD:
        mmad = struct_at(address, MMAD)
        if operand == SRC or operand == SRC1:
            read = (mmad.n + 15) // 16 * 16 if operand == SRC1 else 1 if mmad.m == 1 else 16
            depth = mmad.k // 2 if operand == SRC1 and mmad.function == Function.SPARSE else mmad.k
            return depth * BITS[mmad.src_dtype] > 8 * BLOCK and read != writer.pitch
        return operand == DST and mmad.n > 16 and writer.groups > 1 and (mmad.m + 15) // 16 * 16 != writer.pitch
    if record.op == Op.COPY and struct_at(address, COPY).length == FRACTAL:
        steps, stride = struct_at(address, COPY).rows, struct_at(address, COPY).src_pitch
    elif record.op == Op.LOAD_TRANSPOSED and BITS[record.dtype] == 16:
        steps, stride = struct_at(address, LOAD_TRANSPOSED).squares, struct_at(address, LOAD_TRANSPOSED).src_pitch
    else:
        return False
    # A load that skips fractals is stepping from one group of columns to the next.
    skips = steps > 1 and stride > FRACTAL and stride != pitch and pitch > 0
    return skips and (steps == writer.groups or (stride % pitch != 0 and pitch % stride != 0))


@inline
def _steps_across_bands(state: Any, memory: Any, access: Any, writer: Any) -> bool:
    """Whether a load goes from one band of rows to the next, each a copy of its own from the same line."""
    if access.count < 2 or not 0 < writer.groups * writer.pitch * BLOCK <= access.stride:
        return False
    other = last_write(state, memory, access.address + access.stride)
    return other.site == writer.site and other.number != writer.number and other.pitch > 0


@inline
def compare_formats(state: Any, address: int, access: Any, memory: Any, entry: Any) -> None:
    """With the writer of the first byte that an operand reads. Later lanes may be padding, left over from anything.

    `entry` describes the record in hand, whose writes are yet to be noted.
    """
    record, writer = struct_at(address, ANY), last_write(state, memory, access.address)
    dtype = record.dtype if access.operand == DST else record.src_dtype
    stores = record.op == Op.COPY and view_at(state.views, record.dst_view).space == Space.GM
    if (stores or _computes(record)) and access.operand != AUX and dtype >= Type.FLOAT16 and dtype != writer.dtype:
        # Integers of 8 and 16 bits often carry floats that the host has no type for.
        if writer.dtype != UNTYPED and writer.dtype >= Type.INT32 and not (stores and writer.dtype < Type.FLOAT16):
            log(state, Event.TYPE, access.operand, access.address, writer.number, writer.site)
    elif record.op == Op.VECTOR and record.function in (Function.CAST, Function.CAST_SCALED) and dtype >= Type.INT32:
        # An integer may be a float's bits on purpose, but not those of two.
        if writer.dtype != UNTYPED and writer.dtype >= Type.FLOAT16 and BITS[writer.dtype] != BITS[dtype]:
            log(state, Event.TYPE, access.operand, access.address, writer.number, writer.site)
    if writer.pitch and _pitch_differs(address, access.operand, writer):
        if record.op == Op.MMAD or record.op == Op.FIXPIPE or not _steps_across_bands(state, memory, access, writer):
            log(state, Event.PITCH, access.operand, access.address, writer.number, writer.site)
    if writer.pitch > 1 and record.op == Op.COPY:  # a pitch of 1 makes a plain copy, which may hold anything
        _pass_pitch_on(state, struct_at(address, COPY), writer, entry)
