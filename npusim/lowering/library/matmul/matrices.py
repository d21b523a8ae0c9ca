"""Matrices in GM, and their way through L1 into the fractal order of L0A and L0B."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

from npusim.isa.machine import BLOCK, INDEX_SHARE, Pipe
from npusim.lowering import copies, loads, sparse
from npusim.lowering.buffers import reinterpret
from npusim.lowering.core import Core
from npusim.lowering.dtypes import DataType
from npusim.lowering.memo import remembered
from npusim.lowering.params import (
    DataCopyParams,
    InitConstValueParams,
    LoadData2DParams,
    LoadData2dTransposeParams,
    Nd2NzParams,
)
from npusim.lowering.tensors import Tensor

SIDE = 16  # rows of a fractal
WIDEST = 0xFFFF  # the largest pitch that a copy's fields hold
INDEX_BYTES = BLOCK // INDEX_SHARE  # for a row of a sparse fractal


def up(size: int, multiple: int) -> int:
    """The next multiple."""
    return -(-size // multiple) * multiple


def c0_of(dtype: DataType) -> int:
    """The elements in a row of a fractal."""
    return 8 * BLOCK // dtype.bitwidth


def square_of(dtype: DataType) -> int:
    """The side of the squares that a load transposes."""
    return max(SIDE, c0_of(dtype))


def padded(dtype: DataType, turned: bool, outer: int, k: int) -> tuple[int, int]:
    """The sides of a part of a factor, in whole fractals or squares."""
    square = square_of(dtype)
    return (up(outer, square), up(k, square)) if turned else (up(outer, SIDE), up(k, c0_of(dtype)))


def bytes_in(dtype: DataType, turned: bool, outer: int, k: int) -> int:
    """What such a part takes."""
    outer, k = padded(dtype, turned, outer, k)
    return outer * k * dtype.bitwidth // 8


@dataclass(frozen=True, eq=False)
class Matrix:
    """`pitch` is the length of a stored row; in the fractal format, the number of stored rows."""

    tensor: Tensor
    pitch: int
    fractal: bool = False

    def at(self, row: int, column: int, group: int) -> Tensor:
        """`group` columns lie together in the fractal format."""
        if self.fractal:
            return self.tensor[column * self.pitch + row * group :]
        return self.tensor[row * self.pitch + column :]


class Part(NamedTuple):
    """Of a factor, in elements."""

    first: int
    outer: int
    first_k: int
    k: int


@dataclass(frozen=True, eq=False)
class Factor:
    """A or B. Its *outer* axis is M or N. L0 wants K along the rows' length, so one stored otherwise is `turned`."""

    dtype: DataType
    source: Matrix | Any
    """Or the number that every element is."""
    turned: bool
    indices: Matrix | None = None
    """Of a sparse B, whose `source` has half the columns."""
    fetcher: Callable[[Tensor, Part], None] | None = None
    """The author's own copy to L1."""

    def shifted(self, offset: int) -> "Factor":
        """The matrix that lies so many elements further on."""
        return replace(self, source=replace(self.source, tensor=self.source.tensor[offset:]))


class Panel(NamedTuple):
    """A part of a factor in L1, as columns of fractals that have `height` rows."""

    tensor: Tensor
    part: Part
    height: int
    indices: Tensor | None = None


def fetch(core: Core, dst: Tensor, factor: Factor, part: Part) -> Panel:
    """GM to L1. A turned float32 factor goes in strips of 16 rows, since its squares must lie side by side."""
    (first, outer, first_k, k), source = part, factor.source
    height, padded_k = padded(factor.dtype, factor.turned, outer, k)
    if factor.indices:
        return _fetch_sparse(core, dst, source, factor.indices, part)
    if factor.turned and factor.dtype.bitwidth != 32:
        height = padded_k
    if factor.fetcher:
        factor.fetcher(dst, part)
    elif not isinstance(source, Matrix):
        loads.init_const_value(core, dst, InitConstValueParams(1, height * padded_k // c0_of(dst.dtype), 0, source))
    elif not factor.turned:
        _copy(core, dst, source, first, first_k, outer, k, height)
    elif factor.dtype.bitwidth != 32:
        _copy(core, dst, source, first_k, first, k, outer, height)
    else:
        for row in range(0, k, SIDE):
            _copy(core, dst[row * height :], source, first_k + row, first, min(SIDE, k - row), outer, SIDE)
    return Panel(dst, part, height)


def _copy(core: Core, dst: Tensor, matrix: Matrix, row: int, column: int, rows: int, columns: int, height: int) -> None:
    c0 = c0_of(dst.dtype)
    src, groups = matrix.at(row, column, c0), -(-columns // c0)
    if matrix.fractal and matrix.pitch - rows <= WIDEST:
        copies.copy_blocks(core, dst, src, DataCopyParams(groups, rows, matrix.pitch - rows, height - rows))
    elif matrix.fractal:
        for i in range(groups):
            copies.copy_blocks(core, dst[i * height * c0 :], src[i * matrix.pitch * c0 :], DataCopyParams(1, rows))
    else:
        pair = 2 if dst.dtype.bitwidth == 4 else 1  # the copy counts int4 in bytes
        length, pitch = -(-columns // pair), matrix.pitch // pair
        if pitch <= WIDEST:
            copies.copy_nd2nz(core, dst, src, Nd2NzParams(1, rows, length, 0, pitch, height, 1, 0))
        for i in range(rows * (pitch > WIDEST)):
            params = Nd2NzParams(1, 1, length, 0, 1, height, 1, 0)
            copies.copy_nd2nz(core, dst[i * c0 :], src[i * matrix.pitch :], params)


def _fetch_sparse(core: Core, dst: Tensor, kept: Matrix, indices: Matrix, part: Part) -> Panel:
    """The indices follow the elements that were kept."""
    (first, outer, first_k, k), groups, height = part, -(-part.k // sparse.DEPTH), up(part.outer, SIDE)
    _copy(core, dst, kept, first, first_k // 2, outer, k // 2, height)
    table = reinterpret(core, dst[groups * height * BLOCK :], indices.tensor.dtype, named=False)
    src = indices.at(first, first_k // sparse.DEPTH * INDEX_BYTES, INDEX_BYTES)
    copies.copy_blocks(core, table, src, DataCopyParams(groups, height // 4, (indices.pitch - height) // 4, 0))
    return Panel(dst, part, height, table)


def unpack(core: Core, dst: Tensor, panel: Panel, part: Part, turned: bool, is_a: bool) -> None:
    """L1 to L0A, where a row of fractals runs along K, or to L0B, where it runs along N."""
    place = panel.height, part.first - panel.part.first, part.outer, part.first_k - panel.part.first_k, part.k
    if panel.indices:
        _unpack_sparse(core, dst, panel.tensor, panel.indices, *place)
    else:
        (_unpack_turned if turned else _unpack_plain)(core, dst, panel.tensor, is_a, *place)


Axis = tuple[int, int, int]
"""How many pieces lie along it, and the distance between two in the source and in the destination."""


def _runs(start: int, loop: Axis, run: Axis, free: bool = True) -> Iterator[tuple[int, int, Axis]]:
    """The first source and destination of each instruction, and its axis. If `free`, as few as can be."""
    if free and loop[0] > run[0]:
        loop, run = run, loop
    for outer, inner in ((loop, run), (run, loop)):
        if free and outer[1:] == (inner[0] * inner[1], inner[0] * inner[2]):
            yield start, 0, (outer[0] * inner[0], *inner[1:])
            return
    for i in range(loop[0]):
        yield start + i * loop[1], i * loop[2], run


@remembered
def _unpack_plain(
    core: Core, dst: Tensor, src: Tensor, is_a: bool, height: int, first: int, outer: int, first_k: int, k: int
) -> None:
    c0, column = c0_of(dst.dtype), height // SIDE
    across, deep = -(-outer // SIDE), -(-k // c0)
    axes = (across, 1, deep if is_a else 1), (deep, column, 1 if is_a else across)
    for start, target, (count, stride, step) in _runs(first_k // c0 * column + first // SIDE, *axes):
        params = LoadData2DParams(start, count, stride, 0, step - 1)
        loads.load_2d(core, dst[target * SIDE * c0 :], src, params)


@remembered
def _unpack_turned(
    core: Core, dst: Tensor, src: Tensor, is_a: bool, height: int, first: int, outer: int, first_k: int, k: int
) -> None:
    c0 = c0_of(dst.dtype)
    if first % square_of(dst.dtype):
        core.refuse("matmul-inside-square")
    across, deep, fractal = -(-outer // SIDE), -(-k // c0), SIDE * c0
    outer_step, k_step = (deep, 1) if is_a else (1, across)  # in fractals of the destination
    if c0 < SIDE:  # a square is two fractals along K
        piece_gap = (across if is_a and deep == 1 else k_step) - 1  # a second one that K lacks lands behind the rest
        for i in range(-(-k // SIDE)):
            start = (first_k // SIDE + i) * (height // SIDE) + first // SIDE
            params = LoadData2dTransposeParams(start, across, 1, outer_step - 1, piece_gap)
            loads.load_transposed(core, dst[2 * i * k_step * fractal :], src, params)
        return
    pieces, column = c0 // SIDE, height // c0  # a square is one fractal, or several along the outer axis
    spills = not is_a and across % pieces > 0  # into the next row, which must then be written after it
    axes = (deep, 1, k_step), (-(-across // pieces), column, pieces * outer_step)
    for start, target, (count, stride, step) in _runs(first // c0 * column + first_k // c0, *axes, free=not spills):
        if pieces == 1:
            loads.load_2d(core, dst[target * fractal :], src, LoadData2DParams(start, count, stride, 0, step - 1, True))
            continue
        if spills and target:
            core.flags.barrier(Pipe.MTE1)
        params = LoadData2dTransposeParams(start, count, stride, step - 1, outer_step - 1)
        loads.load_transposed(core, dst[target * fractal :], src, params)


def _unpack_sparse(
    core: Core, dst: Tensor, src: Tensor, indices: Tensor, height: int, first: int, outer: int, first_k: int, k: int
) -> None:
    across, column = -(-outer // SIDE), height // SIDE
    for i in range(-(-k // sparse.DEPTH)):
        start = (first_k // sparse.DEPTH + i) * column + first // SIDE
        sparse.load(core, dst[i * across * SIDE * BLOCK :], src, indices, LoadData2DParams(start, across, 1))


def fetch_row(core: Core, dst: Tensor, src: Tensor, count: int) -> None:
    """As a matrix of one row, so that nothing past its end is read."""
    copies.copy_nd2nz(core, dst, src, Nd2NzParams(1, 1, count, 0, count, 1, 1, 0))
