"""Between ND and the fractal formats. A tile is loaded, put in the other order by one Gather, and stored.

GM then sees only long bursts, which it would not if the 32-byte rows of each fractal were stored one by one.
"""

import math

import numpy as np

from npusim import asc
from npusim.asc.language.core.struct import Field, Struct
from npusim.errors import InputError
from npusim.kernels.arithmetic import align, ceil_div, smaller
from npusim.kernels.binding import bind
from npusim.kernels.conversion.rows import BLOCK, flat_bytes, load_rows, store_rows
from npusim.layouts.fractals import fractal_shape
from npusim.runtime import current_device, output

TILE_LANES = 8192
BURST = 512  # bytes; a shorter piece of GM wastes bandwidth
WIDEST_C0 = 256  # bytes


class FractalTiling(Struct):
    """Widths are in bytes. `down` and `across` count fractals."""

    matrices = Field(asc.int32)
    rows = Field(asc.int32)
    width = Field(asc.int32)
    fractal_rows = Field(asc.int32)
    fractal_width = Field(asc.int32)
    by_columns = Field(asc.int32)  # the order of the fractals
    tile_down = Field(asc.int32)
    tile_across = Field(asc.int32)


@asc.jit
def permute(
    dst: asc.LocalTensor,
    src: asc.LocalTensor,
    order: asc.LocalTensor,
    wide: asc.LocalTensor,
    lanes: int,
    lane: asc.ConstExpr[int],
) -> None:
    if lane == 1:  # Gather has no 8-bit form, but float16 holds every byte exactly
        gathered = wide[lanes:]
        asc.cast(wide, src, asc.RoundMode.CAST_NONE, lanes)
        asc.gather(gathered, wide, order, 0, lanes)
        asc.cast(dst, gathered, asc.RoundMode.CAST_NONE, lanes)
    else:
        bits = asc.uint16 if lane == 2 else asc.uint32
        asc.gather(dst.reinterpret_cast(bits), src.reinterpret_cast(bits), order, 0, lanes)


@asc.jit  # npusim: ignore[portability]
def move_fractals(
    src: asc.GlobalAddress,
    dst: asc.GlobalAddress,
    offsets: asc.GlobalAddress,
    tiling: FractalTiling,
    from_nd: asc.ConstExpr[bool],
    lane: asc.ConstExpr[int],
) -> None:
    """`offsets` is the order of one tile's lanes, which have `lane` bytes."""
    src_gm, dst_gm, offsets_gm = bind(src), bind(dst), bind(offsets)
    tile_rows, tile_width = tiling.tile_down * tiling.fractal_rows, tiling.tile_across * tiling.fractal_width
    tile_bytes = tile_rows * tile_width
    lanes = tile_bytes // lane
    pipe = asc.TPipe()
    loaded, permuted = asc.TQue(asc.TPosition.VECIN, 1), asc.TQue(asc.TPosition.VECOUT, 1)
    order_buffer, wide_buffer = asc.TBuf(asc.TPosition.VECCALC), asc.TBuf(asc.TPosition.VECCALC)
    pipe.init_buffer(loaded, 2, tile_bytes)
    pipe.init_buffer(permuted, 2, tile_bytes)
    pipe.init_buffer(order_buffer, 4 * lanes)
    pipe.init_buffer(wide_buffer, 4 * lanes if lane == 1 else BLOCK)
    order, wide = order_buffer.get(asc.uint32), wide_buffer.get(asc.float16)
    asc.data_copy(order, offsets_gm, lanes)  # the first tile's deque waits for this too

    fractal = asc.number(tiling.fractal_rows * tiling.fractal_width, asc.int64)
    down, across = ceil_div(tiling.rows, tiling.fractal_rows), ceil_div(tiling.width, tiling.fractal_width)
    tiles_down, tiles_across = ceil_div(down, tiling.tile_down), ceil_div(across, tiling.tile_across)
    for tile in range(asc.get_block_idx(), tiling.matrices * tiles_down * tiles_across, asc.get_block_num()):
        matrix = asc.number(tile // tiles_across // tiles_down, asc.int64)
        top, left = tile // tiles_across % tiles_down * tiling.tile_down, tile % tiles_across * tiling.tile_across
        high, broad = smaller(down - top, tiling.tile_down), smaller(across - left, tiling.tile_across)
        row, column = top * tiling.fractal_rows, left * tiling.fractal_width
        rows, width = smaller(tiling.rows - row, tile_rows), smaller(tiling.width - column, tile_width)
        in_matrix = (matrix * tiling.rows + row) * tiling.width + column
        # Among the fractals, the tile is some runs of adjacent ones.
        if tiling.by_columns == 1:
            runs, run, ub_run, gm_run = broad, high, tiling.tile_down, down
            in_fractals = ((matrix * across + left) * down + top) * fractal
        else:
            runs, run, ub_run, gm_run = high, broad, tiling.tile_across, across
            in_fractals = ((matrix * down + top) * across + left) * fractal

        before = loaded.alloc_tensor(asc.uint8)
        if from_nd:
            if rows * width < high * broad * fractal:
                asc.pipe_barrier(asc.PipeID.PIPE_V)  # an earlier Gather read this buffer
                asc.duplicate(before.reinterpret_cast(asc.uint16), 0, tile_bytes // 2)
                zeroed = pipe.fetch_event_id(asc.HardEvent.V_MTE2)
                asc.set_flag(asc.HardEvent.V_MTE2, zeroed)
                asc.wait_flag(asc.HardEvent.V_MTE2, zeroed)
            load_rows(before, src_gm[in_matrix:], rows, width, tile_width, tiling.width)
        else:
            load_rows(before, src_gm[in_fractals:], runs, fractal * run, fractal * ub_run, fractal * gm_run)
        loaded.enque(before)

        before, after = loaded.deque(asc.uint8), permuted.alloc_tensor(asc.uint8)
        permute(after, before, order, wide, lanes, lane)
        permuted.enque(after)
        loaded.free_tensor(before)

        after = permuted.deque(asc.uint8)
        if from_nd:
            store_rows(dst_gm[in_fractals:], after, runs, fractal * run, fractal * ub_run, fractal * gm_run)
        else:
            store_rows(dst_gm[in_matrix:], after, rows, width, tile_width, tiling.width)
        permuted.free_tensor(after)


def convert_fractals(src: np.ndarray, dst: np.ndarray, old: str, new: str, c0: int | None) -> None:
    """Fill `dst`. One of the two formats is ND."""
    name, matrices, fractals = (new, src, dst) if old == "ND" else (old, dst, src)
    c0 = fractals.shape[-1] if fractals.ndim >= 4 else fractal_shape(name, matrices.shape, src.dtype, c0)[-1]
    size = src.itemsize
    if c0 * size % BLOCK or c0 * size > WIDEST_C0:
        raise InputError(f"on the chip, c0 spans 1 to 8 whole blocks of {BLOCK} bytes, not {c0 * size} bytes")
    rows, width = matrices.shape[-2], matrices.shape[-1] * size
    fractal_rows, fractal_width, lane = (c0, 16 * size, min(size, 4)) if name == "ZN" else (16, c0 * size, 4)
    down, across = ceil_div(rows, fractal_rows), ceil_div(width, fractal_width)

    most = TILE_LANES * lane // (fractal_rows * fractal_width)
    group = ceil_div(BLOCK, fractal_width)  # a tile's rows must be whole blocks
    tile_down = min(down, max(1, most // align(min(across, ceil_div(BURST, fractal_width)), group)))
    tile_across = min(align(across, group), most // tile_down // group * group)
    tiling = FractalTiling(
        matrices=math.prod(matrices.shape[:-2]),
        rows=rows,
        width=width,
        fractal_rows=fractal_rows,
        fractal_width=fractal_width,
        by_columns=int(name == "NZ"),
        tile_down=tile_down,
        tile_across=tile_across,
    )
    order = _lane_order(name, tiling, size, lane)
    offsets = (order if old == "ND" else np.argsort(order)).astype(np.uint32) * max(lane, 2)
    tiles = tiling.matrices * ceil_div(down, tile_down) * ceil_div(across, tile_across)
    cores = min(tiles, current_device().chip.vector_cores)
    move_fractals[cores](flat_bytes(src), output(flat_bytes(dst)), offsets, tiling, old == "ND", lane)


def _lane_order(name: str, tiling: FractalTiling, size: int, lane: int) -> np.ndarray:
    """For each lane of a tile of fractals, its place in the same tile in ND."""
    shape = tiling.tile_down, tiling.fractal_rows, tiling.tile_across, tiling.fractal_width // lane
    lanes = np.arange(math.prod(shape)).reshape(shape)
    if name == "ZN":
        return lanes.reshape(*shape[:3], 16, size // lane).transpose(0, 2, 3, 1, 4).ravel()
    return lanes.transpose((2, 0, 1, 3) if name == "NZ" else (0, 2, 1, 3)).ravel()
