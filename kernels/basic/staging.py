"""Tiles of a matrix on their way between GM, where they have any type, and float32 buffers in UB."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

from npusim import asc
from npusim.asc import GlobalTensor, LocalTensor
from npusim.kernels.arithmetic import align, ceil_div
from npusim.kernels.basic.rowwise import LANES, LONGEST_STRIDE, MOST_ROWS, ROW_FLOATS
from npusim.kernels.basic.tiles import block_count, convert, load_rows, store_rows
from npusim.runtime import current_device

LEAST_WORK = 2048  # elements
QUEUED = 4  # buffers: two on the way in, and two on the way out
ROW_VALUES = ROW_FLOATS + 2  # floats for each row: those of rowwise.py, and two values more


class Tile(NamedTuple):
    """`rows` by `columns` elements from (row, column), which lie `pitch` apart in UB."""

    row: int
    column: int
    rows: int
    columns: int
    pitch: int

    @property
    def count(self) -> int:  # type: ignore[override]
        """With the padding."""
        return self.rows * self.pitch

    @property
    def of_rows(self) -> "Tile":
        """In a vector that has one value for each row."""
        return Tile(0, self.row, 1, self.rows, align(self.rows, 8))


@dataclass(frozen=True)
class Grid:
    """A matrix cut into tiles of at most `height` by `pitch`."""

    rows: int
    columns: int
    height: int
    pitch: int

    @classmethod
    def of(cls, rows: int, columns: int, buffers: int, cores: int = 1, widest: int | None = None) -> "Grid":
        """The largest tiles of which `buffers` fit in UB, but at least one band of rows for each core if possible."""
        size = (current_device().chip.memory["UB"] - MOST_ROWS * ROW_VALUES * 4) // (4 * (buffers + QUEUED))
        pitch = align(ceil_div(columns, ceil_div(columns, widest or size // LANES * LANES)))
        if pitch > LONGEST_STRIDE:
            return cls(rows, columns, 1, align(pitch, LANES))
        return cls(rows, columns, max(min(size // pitch, MOST_ROWS, ceil_div(rows, cores)), 1), pitch)

    @property
    def down(self) -> int:
        """How many bands of rows there are."""
        return ceil_div(self.rows, self.height)

    @property
    def across(self) -> int:
        """How many tiles a band has."""
        return ceil_div(self.columns, self.pitch)

    def tile(self, band: int, index: int) -> Tile:
        """Those at the edges are smaller."""
        row, column = band * self.height, index * self.pitch
        return Tile(row, column, min(self.height, self.rows - row), min(self.pitch, self.columns - column), self.pitch)


def cores_for(elements: int) -> int:
    """A core takes time to start, so it needs some work to be worth it."""
    return block_count(None, ceil_div(elements, LEAST_WORK))


def my_share(jobs: int) -> Iterator[int]:
    """In a kernel: the cores take turns."""
    yield from range(int(asc.get_block_idx()), jobs, int(asc.get_block_num()))


class Staging:
    """In a kernel: the queues, and `buffers` tiles of float32 to work in."""

    def __init__(self, pipe: asc.TPipe, buffers: int, *grids: Grid) -> None:
        size = max(max(grid.height * grid.pitch, align(grid.height, 8)) for grid in grids)
        self.inputs, self.outputs = asc.TQue(asc.TPosition.VECIN, 1), asc.TQue(asc.TPosition.VECOUT, 1)
        work = asc.TBuf(asc.TPosition.VECCALC)
        pipe.init_buffer(self.inputs, 2, size * 4)
        pipe.init_buffer(self.outputs, 2, size * 4)
        pipe.init_buffer(work, buffers * size * 4)
        self.buffers = [work.get(asc.float32)[number * size :] for number in range(buffers)]

    def load(self, dst: LocalTensor, src: GlobalTensor, tile: Tile, gm_pitch: int) -> None:
        """With a pitch of 0, one row is repeated."""
        rows, start = tile.rows if gm_pitch else 1, asc.number(tile.row, asc.int64) * gm_pitch + tile.column
        staged = self.inputs.alloc_tensor(src.dtype)
        load_rows(staged, src[start:], rows, tile.columns, gm_pitch if rows > 1 else tile.columns, tile.pitch)
        self.inputs.enque(staged)
        staged = self.inputs.deque(src.dtype)
        for row in range(0, tile.rows, rows):
            convert(dst[row * tile.pitch :], staged, rows * tile.pitch)
        self.inputs.free_tensor(staged)

    def store(self, dst: GlobalTensor, src: LocalTensor, tile: Tile, gm_pitch: int) -> None:
        """It is rounded to the type of `dst`."""
        staged, start = self.outputs.alloc_tensor(dst.dtype), asc.number(tile.row, asc.int64) * gm_pitch + tile.column
        convert(staged, src, tile.count)
        self.outputs.enque(staged)
        staged = self.outputs.deque(dst.dtype)
        store_rows(
            dst[start:], staged, tile.rows, tile.columns, gm_pitch if tile.rows > 1 else tile.columns, tile.pitch
        )
        self.outputs.free_tensor(staged)
