"""Whether the strides of a destination make an instruction write the same bytes twice."""

from typing import Any

import numpy as np

from npusim.isa import records
from npusim.isa.footprint import square_fractals
from npusim.isa.machine import BITS, BLOCK, FRACTAL
from npusim.isa.records import Function, Gathering, Op, Reduction
from npusim.jit.compiling import inline, internal
from npusim.jit.native import struct_at

ANY, VECTOR, ND2NZ, FIXPIPE, LOAD_TRANSPOSED, BLOCKS = (
    getattr(records, name).dtype for name in ("ANY", "VECTOR", "ND2NZ", "FIXPIPE", "LOAD_TRANSPOSED", "BLOCKS")
)


@internal
def _meet(width: int, rows: int, pitch: int, columns: int, step: int, planes: int, leap: int) -> bool:
    """Whether any two pieces of `width` bytes meet, on a grid with a count and a stride for each of three axes."""
    if rows > 1 and pitch < width:
        return True
    for plane in range(planes):
        for column in range(1 - columns if plane else 1, columns):
            distance = abs(plane * leap + column * step)
            if distance < (rows - 1) * pitch + width and (rows == 1 or (distance + width - 1) % pitch < 2 * width - 1):
                return True
    return False


@inline
def _grid(width: int, rows: Any, columns: Any, planes: Any = (1, 0)) -> bool:
    counts = np.int64(rows[0]), np.int64(columns[0]), np.int64(planes[0])
    strides = np.int64(rows[1]), np.int64(columns[1]), np.int64(planes[1])
    return _meet(np.int64(width), counts[0], strides[0], counts[1], strides[1], counts[2], strides[2])


@internal
def writes_twice(address: int) -> bool:
    """For all but elementwise records, which may do so to accumulate."""
    op, vector = struct_at(address, ANY).op, struct_at(address, VECTOR)
    if op == Op.ND2NZ:
        nd = struct_at(address, ND2NZ)
        columns = (nd.length + BLOCK - 1) // BLOCK, nd.dst_column
        return nd.rows > 0 and _grid(BLOCK, (nd.rows, nd.dst_pitch), columns, (nd.matrices, nd.dst_matrix))
    if op == Op.FIXPIPE:
        fix = struct_at(address, FIXPIPE)
        groups = (np.int64(fix.columns) + fix.group - 1) // fix.group, fix.dst_group
        matrices = np.int64(fix.matrices) if fix.function == Function.MOVE else 1  # atomics may add them up
        width = np.int64(min(fix.group, fix.columns)) * BITS[fix.dtype] // 8
        return _grid(width, (fix.rows, fix.dst_pitch), groups, (matrices, fix.dst_matrix))
    if op == Op.LOAD_TRANSPOSED:
        load = struct_at(address, LOAD_TRANSPOSED)
        return _grid(FRACTAL, (load.squares, load.dst_pitch), (square_fractals(BITS[load.dtype]), load.dst_piece))
    if op == Op.BRCB or (op == Op.GATHER and vector.mode == Gathering.BLOCKS):
        return _grid(1, (vector.repeats, vector.dst_repeat), (8, vector.dst_block))
    if op == Op.TRANSPOSE_BLOCKS:
        return struct_at(address, BLOCKS).repeats > 1 and struct_at(address, BLOCKS).dst_repeat == 0
    strided = (op == Op.REDUCE and vector.mode != Reduction.TOTAL) or op == Op.DEQUANTISE
    strided |= op == Op.GATHER and vector.mode == Gathering.ELEMENTS
    return strided and vector.repeats > 1 and vector.dst_repeat == 0
