"""A matrix taken some rows at a time, in float32, with a statistic for each row."""

from collections.abc import Iterator
from typing import Any

from npusim.lowering.dtypes import float32
from npusim.lowering.library.sizes import LANES, SIDE
from npusim.lowering.library.temporaries import Work
from npusim.lowering.library.unit import MOST_REPEATS, Grid, aligned, per_block, pieces
from npusim.lowering.tensors import Tensor

PER_BLOCK = 8  # of float32
STATISTICS = 24  # that a function may make for a row
SLACK = 8192  # bytes, for rounding their number up


class Rows:
    """`count` rows from the `first`. A statistic is a Grid with a block for each row, filled with its value."""

    def __init__(self, work: Work, first: int, count: int, width: int, pitch: int, fractal_height: int) -> None:
        self.work, self.first, self.count, self.width, self.pitch = work, first, count, width, pitch
        self._fractal_height = fractal_height

    def spare(self) -> Grid:
        """Room for a copy of the rows."""
        return self.work.grid(self.count, self.pitch)

    def _plain(self, matrix: Tensor) -> Grid:
        return Grid(matrix[self.first * self.pitch :], self.pitch)

    def _in_place(self, matrix: Tensor) -> bool:
        return matrix.dtype is float32 and not self._fractal_height

    def _fractals(self, matrix: Tensor, staged: Grid) -> Iterator[tuple[Grid, Grid]]:
        for column in range(0, self.pitch, SIDE):
            yield Grid(matrix[column * self._fractal_height + self.first * SIDE :], SIDE), staged.at(0, column)

    def load(self, matrix: Tensor) -> Grid:
        """Its rows, which must not be written."""
        if self._in_place(matrix):
            return self._plain(matrix)
        if not self._fractal_height:
            return self.do("move", self.spare(), self._plain(matrix))
        for fractals, columns in self._fractals(matrix, staged := self.spare()):
            self.work.each("move", self.count, SIDE, columns, fractals)
        return staged

    def target(self, matrix: Tensor, loaded: Grid) -> Grid:
        """Where to work out its rows: over the `loaded` rows of a source of its type, if those are a copy."""
        return self._plain(matrix) if self._in_place(matrix) else loaded

    def store(self, matrix: Tensor, rows: Grid) -> None:
        """Unless they are there."""
        if self._fractal_height:
            for fractals, columns in self._fractals(matrix, rows):
                self.work.each("move", self.count, SIDE, fractals, columns)
        elif rows.tensor.address != (plain := self._plain(matrix)).tensor.address:
            self.do("move", plain, rows)

    def do(self, name: str, dst: Grid, *operands: Any) -> Grid:
        """Over the rows, with their padding. Returns `dst`."""
        return self.work.each(name, self.count, self.pitch, dst, *operands)

    def reduce(self, name: str, rows: Grid) -> Grid:
        """The statistic "add" or "max" of the columns that are no padding."""
        values = self.work.reduce(name, self.count, self.width, self.work.take(self.count), rows)
        return self.work.spread(values, 0, self.count)

    def derive(self, name: str, *operands: Any) -> Grid:
        """A new statistic, from others."""
        tensors = (operand.tensor if isinstance(operand, Grid) else operand for operand in operands)
        count = self.count * PER_BLOCK
        return Grid(self.work.do(name, count, self.work.take(count), *tensors), PER_BLOCK, 0)

    def inverse_root(self, statistic: Grid, epsilon: Any) -> Grid:
        """1 / sqrt(statistic + epsilon). The unit's rsqrt is too coarse."""
        return self.derive("div", self.derive("fill", 1), self.derive("sqrt", self.derive("adds", statistic, epsilon)))

    def read(self, tensor: Tensor, dense: bool = False) -> Grid:
        """The author's statistic, which has a block for each row, or if `dense` an element."""
        size = per_block(tensor.dtype)
        blocks = (
            self.work.spread(tensor, self.first, self.count) if dense else Grid(tensor[self.first * size :], size, 0)
        )
        if tensor.dtype is float32:
            return blocks
        copy = self.work.each(
            "move", self.count, PER_BLOCK, self.work.grid(self.count, PER_BLOCK), blocks._replace(step=1)
        )
        return copy._replace(step=0)

    def write(self, tensor: Tensor, statistic: Grid, dense: bool = False) -> None:
        """The reverse of `read`."""
        work, size = self.work, per_block(tensor.dtype)
        blocks = statistic._replace(step=int(size == PER_BLOCK))
        if not dense:
            work.each("move", self.count, size, Grid(tensor[self.first * size :], size), blocks)
            return
        if tensor.dtype is not float32:
            blocks = work.each("move", self.count, size, work.grid(self.count, size, tensor.dtype), blocks)
        work.reduce("max", self.count, 1, tensor[self.first :], blocks)


def passes(
    work: Work, height: int, width: int, pitch: int, step: int, copies: int, fractal_height: int = 0
) -> Iterator[Rows]:
    """`step` rows at a time, or as many as leave room for so many `copies` of each."""
    fit = (work.free - SLACK) // (4 * (copies * pitch + LANES + STATISTICS * PER_BLOCK))
    step, taken = max(1, min(step, fit, MOST_REPEATS)), work.taken
    for first, count in pieces(height, step):
        yield Rows(work, first, count, width, pitch, fractal_height)
        work.taken = taken


def weights(work: Work, tensor: Tensor | None, width: int) -> Grid | None:
    """A value for each column, as float32."""
    if tensor is None:
        return None
    count = aligned(width, per_block(tensor.dtype))
    return Grid(tensor if tensor.dtype is float32 else work.do("move", count, work.take(count), tensor), 0)
