"""Matrices in GM, and their way through L1 into the fractal order of L0A and L0B."""

from dataclasses import dataclass, replace
from typing import Any, NamedTuple

from npusim.isa.machine import BLOCK
from npusim.lowering import copies, loads
from npusim.lowering.core import Core
from npusim.lowering.dtypes import DataType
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


def up(size: int, multiple: int) -> int:
    return -(-size // multiple) * multiple


def c0_of(dtype: DataType) -> int:
    return BLOCK // dtype.sizeof()


def square_of(dtype: DataType) -> int:
    """The side of the squares that a load transposes."""
    return max(SIDE, c0_of(dtype))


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


@dataclass(frozen=True, eq=False)
class Factor:
    """A or B. Its *outer* axis is M or N. L0 wants K along the rows' length, so one stored otherwise is `turned`."""

    dtype: DataType
    source: Matrix | Any
    """Or the number that every element is."""
    turned: bool

    def shifted(self, offset: int) -> "Factor":
        return replace(self, source=replace(self.source, tensor=self.source.tensor[offset:]))

    def padded(self, outer: int, k: int) -> tuple[int, int]:
        square = square_of(self.dtype)
        return (up(outer, square), up(k, square)) if self.turned else (up(outer, SIDE), up(k, c0_of(self.dtype)))

    def elements(self, outer: int, k: int) -> int:
        outer, k = self.padded(outer, k)
        return outer * k


class Panel(NamedTuple):
    """The part of a factor that is in L1: `outer` by `k` elements, before padding."""

    factor: Factor
    tensor: Tensor
    outer: int
    k: int


def fetch(core: Core, panel: Panel, first_outer: int, first_k: int) -> None:
    """GM to L1, as columns of fractals. A turned float32 factor goes in strips, since its squares lie side by side."""
    factor, tensor, outer, k = panel
    padded_outer, padded_k = factor.padded(outer, k)
    if not isinstance(factor.source, Matrix):
        blocks = padded_outer * padded_k // c0_of(factor.dtype)
        loads.init_const_value(core, tensor, InitConstValueParams(1, blocks, 0, factor.source))
    elif not factor.turned:
        _copy(core, tensor, factor.source, first_outer, first_k, outer, k, padded_outer)
    elif factor.dtype.bitwidth != 32:
        _copy(core, tensor, factor.source, first_k, first_outer, k, outer, padded_k)
    else:
        for row in range(0, k, SIDE):
            strip = tensor[row * padded_outer :]
            _copy(core, strip, factor.source, first_k + row, first_outer, min(SIDE, k - row), outer, SIDE)


def _copy(core: Core, dst: Tensor, matrix: Matrix, row: int, column: int, rows: int, columns: int, height: int) -> None:
    c0 = c0_of(dst.dtype)
    src = matrix.at(row, column, c0)
    if matrix.fractal:
        copies.copy_blocks(core, dst, src, DataCopyParams(-(-columns // c0), rows, matrix.pitch - rows, height - rows))
    elif matrix.pitch <= WIDEST:
        copies.copy_nd2nz(core, dst, src, Nd2NzParams(1, rows, columns, 0, matrix.pitch, height, 1, 0))
    else:
        for i in range(rows):
            copies.copy_nd2nz(
                core, dst[i * c0 :], src[i * matrix.pitch :], Nd2NzParams(1, 1, columns, 0, 1, height, 1, 0)
            )


def unpack(core: Core, dst: Tensor, panel: Panel, first_k: int, k: int, is_a: bool) -> None:
    """L1 to L0A, where a row of fractals runs along K, or to L0B, where it runs along N."""
    factor, c0 = panel.factor, c0_of(dst.dtype)
    padded_outer, padded_k = factor.padded(panel.outer, panel.k)
    across, deep, fractal = padded_outer // SIDE, -(-k // c0), SIDE * c0
    outer_step, k_step = (deep, 1) if is_a else (1, across)  # in fractals of the destination
    if not factor.turned:
        src = panel.tensor[first_k * padded_outer :]
        if is_a and 1 not in (across, deep):
            for i in range(across):
                loads.load_2d(core, dst[i * deep * fractal :], src, LoadData2DParams(i, deep, across))
        else:
            loads.load_2d(core, dst, src, LoadData2DParams(0, across * deep, 1))
    elif factor.dtype.bitwidth == 32:  # a square is two fractals along K
        piece_gap = (across if is_a and deep == 1 else k_step) - 1  # a second one that K lacks lands behind the rest
        for i in range(-(-k // SIDE)):
            params = LoadData2dTransposeParams((first_k // SIDE + i) * across, across, 1, outer_step - 1, piece_gap)
            loads.load_transposed(core, dst[2 * i * k_step * fractal :], panel.tensor, params)
    else:  # a square is one fractal, or two along the outer axis
        pieces = c0 // SIDE
        for i in range(across // pieces):
            start, target = (i * padded_k + first_k) // c0, dst[i * pieces * outer_step * fractal :]
            if pieces == 1:
                loads.load_2d(core, target, panel.tensor, LoadData2DParams(start, deep, 1, 0, k_step - 1, True))
            else:
                params = LoadData2dTransposeParams(start, deep, 1, k_step - 1, outer_step - 1)
                loads.load_transposed(core, target, panel.tensor, params)
