"""SelectWithBytesMask and DropOut."""

import numpy as np

from npusim.isa.machine import BLOCK
from npusim.lowering import vector
from npusim.lowering.casts import cast
from npusim.lowering.core import Core
from npusim.lowering.dtypes import FLOATS, float16, float32, int16, uint8, uint16
from npusim.lowering.enums import CMPMODE, RoundMode
from npusim.lowering.library import sizes
from npusim.lowering.library.temporaries import Temp, Work, library, working
from npusim.lowering.library.unit import Grid, aligned, pieces
from npusim.lowering.numbers import Number, Word, word_of
from npusim.lowering.params import Params, params
from npusim.lowering.selection import compare
from npusim.lowering.tensors import Tensor, size_of

LANES = 128  # of float16 in a repeat
# How a mask of each width becomes float16, so that it can be compared with 0.
AS_HALF = {8: (uint8, RoundMode.CAST_NONE), 16: (int16, RoundMode.CAST_NONE), 32: (float32, RoundMode.CAST_ODD)}
BYTES_PADDED, BYTES, BITS, BITS_PADDED = range(1, 5)


@params("III")
class SelectWithBytesMaskShapeInfo(Params):
    """Rows, and the elements in a row of the source and of the mask."""

    first_axis: int = 0
    src_last_axis: int = 0
    mask_last_axis: int = 0


@params("III")
class DropOutShapeInfo(Params):
    """Rows, the elements in a row of the source, and the bytes in one of the mask."""

    first_axis: int = 0
    src_last_axis: int = 0
    mask_last_axis: int = 0


def _compact(work: Work, dst: Tensor, mask: Tensor, rows: int, kept: int, pitch: int) -> None:
    """Close up rows of `kept` bytes that lie `pitch` bytes apart."""
    if kept % 2 or pitch % BLOCK:
        work.core.fault("granularity.mask-rows", kept=kept, pitch=pitch)
    work.pack(rows, kept // 2, work.view(dst, uint16), Grid(work.view(mask, uint16), pitch // 2))


def _step(work: Work, total: int, bytes_each: int) -> int:
    """How many elements pass through the temporary memory at once."""
    return max(1, min(aligned(total, 2 * LANES), work.room // bytes_each, work.free // 8) // (2 * LANES)) * 2 * LANES


@library
def select_with_bytes_mask(
    core: Core,
    dst: Tensor,
    src0: Tensor | Number,
    src1: Tensor | Number,
    mask: Tensor,
    temp: Temp,
    shape: tuple[int, ...],
    reuses_mask: bool,
) -> None:
    """A mask element of 0 takes `src0`, and any other `src1`. One of the two is a scalar.

    Mask rows that are longer than the source's are closed up: in place if `reuses_mask`.
    """
    name, swapped = "select_with_bytes_mask", not isinstance(src0, Tensor)
    src, scalar = (src1, src0) if swapped else (src0, src1)
    if not isinstance(src, Tensor) or isinstance(scalar, Tensor):
        raise TypeError("one source must be a tensor, and the other a scalar")
    vector.require(core, name, FLOATS, dst, src)
    (rows, columns, mask_columns), total, size = shape, size_of(src), mask.dtype.sizeof()
    if total != rows * columns or size_of(mask) != rows * mask_columns or mask_columns < columns:
        core.fatal("argument.mask-shape", values=total, mask=size_of(mask), shape=shape)
    least = sizes.select((rows, columns), (rows, mask_columns), size, reuses_mask).least
    with working(core, name, temp, least, (dst, total), (src, total), (mask, rows * mask_columns)) as work:
        work.barrier()
        if mask_columns > columns:
            closed = mask if reuses_mask else work.take(total, mask.dtype)
            _compact(work, closed, mask, rows, columns * size, mask_columns * size)
            mask = closed
        as_type, rounding = AS_HALF[mask.dtype.bitwidth]
        step, mask = _step(work, total, 2), work.view(mask, as_type)
        halves, bits = work.take(step, float16), work.take(step // 8, uint8)
        for first, count in pieces(total, step):
            if count % LANES:  # compare takes whole repeats
                work.do("fill", LANES, halves[count - count % LANES :], 0)
            cast(core, halves, mask[first:], rounding, count)
            work.barrier()
            compare(core, bits, halves, 0, CMPMODE.NE if swapped else CMPMODE.EQ, aligned(count, LANES))
            work.barrier()
            work.select(count, dst[first:], bits, src[first:], scalar)


@library
def drop_out(
    core: Core, dst: Tensor, src: Tensor, mask: Tensor, temp: Temp, keep: Number, shape: tuple[int, ...], mode: int
) -> None:
    """Keep what the mask marks, times `1 / keep`.

    Modes 1 and 2 have a byte for each value, and 3 and 4 a bit; 1 and 4 have padded rows, which are closed up in
    place. Mode 0 guesses from the shape, and takes short rows of bits for bytes.
    """
    vector.require(core, "drop_out", FLOATS, dst, src)
    vector.require(core, "drop_out_mask", (uint8,), mask)
    rows, columns, mask_columns = shape
    padded = BYTES_PADDED if columns < mask_columns else BITS_PADDED
    mode, total = mode or {mask_columns: BYTES, 8 * mask_columns: BITS}.get(columns, padded), rows * columns
    if mode not in (BYTES_PADDED, BYTES, BITS, BITS_PADDED):
        core.fatal("argument.drop-out-mode", mode=mode)
    least = sizes.drop_out(total).least * (mode < BITS)
    with working(core, "drop_out", temp, least, (dst, total), (src, total), (mask, rows * mask_columns)) as work:
        if mode in (BYTES_PADDED, BITS_PADDED):
            _compact(work, mask, mask, rows, columns if mode == BYTES_PADDED else -(-columns // 8), mask_columns)
        if mode < BITS:
            _multiply_by_bytes(work, dst, src, mask, total)
        else:
            work.barrier()
            work.select(total, dst, mask, src, 0)
        share, origin = word_of(keep)
        with np.errstate(all="ignore"):
            work.do("muls", total, dst, dst, Word(float(np.float32(1) / np.float32(share)), origin))


def _multiply_by_bytes(work: Work, dst: Tensor, src: Tensor, mask: Tensor, total: int) -> None:
    step = _step(work, total, 2 if dst.dtype is float16 else 6)
    halves, wide = work.take(step, float16), work.take(step)
    for first, count in pieces(total, step):
        factors = work.do("move", count, halves, mask[first:])
        work.do(
            "mul",
            count,
            dst[first:],
            factors if dst.dtype is float16 else work.do("move", count, wide, factors),
            src[first:],
        )


@library
def prepare_bit_mode(core: Core, temp: Temp) -> None:
    """DropOutBitModeInit, which passes the 0 that DropOut will select through a repeat of its temporary memory."""
    with working(core, "drop_out_bit_mode_init", temp, 2 * LANES) as work:
        work.used = 2 * LANES
