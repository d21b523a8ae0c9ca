"""The vector unit as the library's functions use it: instructions over vectors and matrices of any size.

Each step ends with a barrier, since the library does not rely on automatic synchronisation.
"""

from collections.abc import Iterator
from typing import Any, NamedTuple

from npusim.check.sanitizer import LIBRARY_MEMORY
from npusim.isa.machine import BLOCK, REPEAT, Pipe
from npusim.isa.records import TRANSPOSE, Function, Op, Reduction, Selection
from npusim.lowering import scratch, vector
from npusim.lowering.buffers import reinterpret
from npusim.lowering.casts import cast
from npusim.lowering.core import Core
from npusim.lowering.dtypes import DataType, bfloat16, float32
from npusim.lowering.elementwise import instruction
from npusim.lowering.enums import RoundMode
from npusim.lowering.fields import encode
from npusim.lowering.fills import brcb, fill
from npusim.lowering.gathers import ALL, gather_mask
from npusim.lowering.numbers import Number
from npusim.lowering.params import BinaryRepeatParams, BrcbRepeatParams, GatherMaskParams, UnaryRepeatParams
from npusim.lowering.reductions import reduce_groups
from npusim.lowering.tensors import Tensor, bytes_of, places
from npusim.runtime.memory import SPILL_BYTES

MOST_STRIDE = 255  # blocks
MOST_REPEATS = 240  # of the 255 that fit, so that a vector with an element for each stays aligned
BLOCKS = REPEAT // BLOCK
FUNCTIONS = {"add": Function.ADD, "max": Function.MAX, "min": Function.MIN}


def aligned(count: int, unit: int) -> int:
    """Rounded up to a multiple."""
    return count + -count % unit


def per_block(dtype: DataType) -> int:
    """Its elements in 32 B."""
    return 8 * BLOCK // dtype.bitwidth


def pieces(total: int, step: int) -> Iterator[tuple[int, int]]:
    """The start and length of each."""
    return ((first, min(step, total - first)) for first in range(0, total, step))


class Grid(NamedTuple):
    """Rows `pitch` elements apart. With a pitch of 0 all are one row; with a step of 0, each repeats a block."""

    tensor: Tensor
    pitch: int
    step: int = 1

    def at(self, row: int, column: int = 0) -> "Grid":
        """From there on."""
        return self._replace(tensor=self.tensor[row * self.pitch + column * self.step :])


class Unit:
    """An operation is named as in `elementwise`, or is "fill", or "move", which also converts."""

    def __init__(self, core: Core) -> None:
        self.core, start = core, core.launch.memories.spill_start
        self._spill = scratch.unnamed(core, LIBRARY_MEMORY, start, start + SPILL_BYTES, float32)
        self.taken = 0
        """Bytes of working memory. To give some back, restore an earlier value."""

    @property
    def free(self) -> int:
        """Bytes of working memory."""
        return SPILL_BYTES - self.taken

    def take(self, count: int, dtype: DataType = float32) -> Tensor:
        """Working memory."""
        if (length := aligned(bytes_of(count, dtype), BLOCK)) > self.free:
            self.core.refuse("library-rows")
        tensor = self.view(self._spill, dtype)
        tensor.address += self.taken
        self.taken += length
        return tensor

    def grid(self, rows: int, pitch: int, dtype: DataType = float32) -> Grid:
        """A matrix in working memory."""
        return Grid(self.take(rows * pitch, dtype), pitch)

    def view(self, tensor: Tensor, dtype: DataType) -> Tensor:
        """The same bytes as another type."""
        return reinterpret(self.core, tensor, dtype, named=False)

    def barrier(self) -> None:
        """Between two steps."""
        self.core.flags.barrier(Pipe.V)

    def do(self, name: str, count: int, dst: Tensor, *operands: Any) -> Tensor:
        """Over so many elements. Returns `dst`."""
        self._issue(name, dst, operands, (count,))
        self.barrier()
        return dst

    def _issue(self, name: str, dst: Tensor, operands: Any, extent: tuple[Any, ...]) -> None:
        core, src = self.core, operands[0]
        if name == "fill":
            strides = [(params.dst_blk_stride, params.dst_rep_stride) for params in extent[2:]]
            fill(core, "duplicate", dst, src, *extent[:2], *sum(strides, ()))
        elif name != "move":
            instruction(name)(core, dst, *operands, *extent)
        elif dst.dtype is not src.dtype:
            cast(core, dst, src, RoundMode.CAST_RINT if dst.dtype is bfloat16 else RoundMode.CAST_NONE, *extent)
        else:
            mask, repeats, params = (*extent, None, None)[:3]
            shape = vector.shape(core, dst.dtype, dst.dtype, mask, repeats, params, True)
            vector.emit(core, (Op.VECTOR, Function.MOVE, 0), dst, src, None, shape)

    def each(self, name: str, rows: int, width: int, dst: Grid, *operands: Grid | Number) -> Grid:
        """Over so many rows and columns. Returns `dst`."""
        grids = [dst, *(operand for operand in operands if isinstance(operand, Grid))]
        scalars = [operand for operand in operands if not isinstance(operand, Grid)]
        if all(grid.step and (grid.pitch == width or rows == 1) for grid in grids):
            self.do(name, rows * width, *(grid.tensor for grid in grids), *scalars)
            return dst
        form: Any = BinaryRepeatParams if len(grids) == 3 else UnaryRepeatParams
        strided = grids if len(grids) > 1 else grids * 2
        for row, column, lanes, repeats, strides in _strips(rows, width, strided):
            out, *sources = (grid.at(row, column).tensor for grid in grids)
            params = form(*(grid.step for grid in strided), *strides)
            self._issue(name, out, [*sources, *scalars], (lanes, repeats, params))
        self.barrier()
        return dst

    def select(self, count: int, dst: Tensor, bits: Tensor, then: Tensor, otherwise: Tensor | Number) -> None:
        """The instruction alone. The vendor's Select also takes scratch memory, which the caller accounts for."""
        core, second = self.core, otherwise if isinstance(otherwise, Tensor) else None
        value = vector.NO_SCALAR if isinstance(otherwise, Tensor) else encode(core, otherwise, dst.dtype)
        shape = vector.shape(core, dst.dtype, dst.dtype, count, None, None, True)
        vector.emit(core, (Op.VECTOR, Function.SELECT, Selection.ADVANCING), dst, then, second, shape, value, bits)
        self.barrier()

    def fold_columns(self, name: str, rows: int, width: int, src: Grid) -> tuple[Grid, int]:
        """Combine the columns of each row until a repeat holds them. Returns those, and how many there are."""
        if width <= (lanes := BLOCKS * per_block(src.tensor.dtype)):
            return src, width
        folded, whole = self.grid(rows, lanes, src.tensor.dtype), width // lanes
        self.each(
            *((name, rows, lanes, folded, src, src.at(0, lanes)) if whole > 1 else ("move", rows, lanes, folded, src))
        )
        if rows < whole - 2:
            for row in range(rows):
                total, rest = Grid(folded.at(row).tensor, 0), Grid(src.at(row, 2 * lanes).tensor, lanes)
                self._accumulate(name, whole - 2, lanes, total, rest)
            self.barrier()
        for strip in range(2 if rows >= whole - 2 else whole, whole):
            self.each(name, rows, lanes, folded, src.at(0, strip * lanes), folded)
        if width % lanes:
            self.each(name, rows, width % lanes, folded, src.at(0, whole * lanes), folded)
        return folded, lanes

    def _accumulate(self, name: str, count: int, lanes: int, total: Grid, src: Grid) -> None:
        for first, repeats in pieces(count, MOST_REPEATS):
            if first:
                self.barrier()
            operands = src.at(first).tensor, total.tensor
            self._issue(name, total.tensor, operands, (lanes, repeats, BinaryRepeatParams(1, 1, 1, 0, BLOCKS, 0)))

    def fold_rows(self, name: str, rows: int, width: int, src: Grid) -> Grid:
        """Combine all rows into one, half against half."""
        folded = self.grid(-(-rows // 2), aligned(width, per_block(src.tensor.dtype)), src.tensor.dtype)
        while rows > 1:
            half, kept = rows // 2, -(-rows // 2)
            self.each(name, half, width, folded, src, src.at(kept))
            if half < kept and src is not folded:
                self.each("move", 1, width, folded.at(half), src.at(half))
            src, rows = folded, kept
        return Grid(src.tensor, 0)

    def reduce(self, name: str, rows: int, width: int, dst: Tensor, src: Grid, stride: int = 1) -> Tensor:
        """An element for each row, `stride` apart: its sum, maximum or minimum. Returns `dst`."""
        taken = self.taken
        src, width = self.fold_columns(name, rows, width, src)
        for first, count in pieces(rows, MOST_REPEATS):
            operands = dst[first * stride :], src.at(first).tensor, width, count
            pitch = src.pitch // per_block(dst.dtype)
            reduce_groups(self.core, FUNCTIONS[name], Reduction.VALUE, *operands, stride, 1, pitch)
        self.barrier()
        self.taken = taken
        return dst

    def spread(self, values: Tensor, first: int, count: int) -> Grid:
        """Rows that each repeat one of the values, from the `first` on."""
        size = per_block(values.dtype)
        skipped = first % size
        blocks = self.take(aligned(skipped + count, BLOCKS) * size, values.dtype)
        for start, length in pieces(skipped + count, MOST_REPEATS * BLOCKS):
            source = values[first - skipped + start :]
            brcb(self.core, blocks[start * size :], source, -(-length // BLOCKS), BrcbRepeatParams())
        self.barrier()
        return Grid(blocks[skipped * size :], size, 0)

    def pack(self, rows: int, width: int, dst: Tensor, src: Grid, pattern: int = ALL) -> Tensor:
        """Of the first `width` columns, those in the pattern go end to end. Returns `dst`."""
        params = GatherMaskParams(1, rows, src.pitch // per_block(dst.dtype), 0)
        gather_mask(self.core, dst, src.tensor, pattern, True, width, params)
        self.barrier()
        return dst

    def transpose(self, matrices: int, rows: int, columns: int, dst: Tensor, src: Tensor) -> Tensor:
        """Of matrices that lie end to end. Returns `dst`."""
        kind = Op.TRANSPOSE, Pipe.V, 0, 0, dst.dtype.code, dst.dtype.code
        self.core.emit(Pipe.V, TRANSPOSE.pack(*kind, *places(dst, src), matrices, rows, columns))
        self.barrier()
        return dst


def _strips(rows: int, width: int, grids: list[Grid]) -> Iterator[tuple[int, int, int, int, list[int]]]:
    """The row, column, lanes, repeats and repeat strides of instructions that cover a matrix: as few as will do."""
    sizes = [per_block(grid.tensor.dtype) for grid in grids]
    lanes, pitches = BLOCKS * min(sizes), [grid.pitch // size for grid, size in zip(grids, sizes, strict=True)]
    whole, rest = divmod(width, lanes)
    downwards = max(pitches) <= MOST_STRIDE
    along = whole if rows < whole or not downwards else 0
    strides = [grid.step * lanes // size for grid, size in zip(grids, sizes, strict=True)]
    for row in range(rows if along else 0):
        for first, repeats in pieces(whole, MOST_REPEATS):
            yield row, first * lanes, lanes, repeats, strides
    for column in range(along * lanes, width, lanes):
        for row, repeats in pieces(rows, MOST_REPEATS if downwards else 1):
            yield row, column, lanes if column < width - rest else rest, repeats, pitches if downwards else strides
