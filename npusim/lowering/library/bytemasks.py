"""SelectWithBytesMask and DropOut."""

import numpy as np

from npusim.isa.machine import BLOCK, Pipe
from npusim.lowering import vector
from npusim.lowering.buffers import reinterpret
from npusim.lowering.casts import cast
from npusim.lowering.core import Core
from npusim.lowering.dtypes import FLOATS, float16, float32, int16, uint8, uint16
from npusim.lowering.elementwise import binary, with_scalar
from npusim.lowering.enums import CMPMODE, RoundMode, SelMode
from npusim.lowering.fills import fill
from npusim.lowering.gathers import ALL, gather_mask
from npusim.lowering.numbers import Number, Word, word_of
from npusim.lowering.params import GatherMaskParams, Params, params
from npusim.lowering.selection import compare, select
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


def _compact(core: Core, dst: Tensor, mask: Tensor, rows: int, kept: int, pitch: int) -> None:
    """Close up rows of `kept` bytes that lie `pitch` bytes apart."""
    if kept % 2 or pitch % BLOCK:
        core.fault("granularity.mask-rows", kept=kept, pitch=pitch)
    words = [reinterpret(core, tensor, uint16) for tensor in (dst, mask)]
    gather_mask(core, words[0], words[1], ALL, True, kept // 2, GatherMaskParams(1, rows, pitch // BLOCK, 0))
    core.flags.barrier(Pipe.V)


def _room(core: Core, work: Tensor, bytes_each: float, unit: int) -> int:
    """How many elements can pass through `work`, a tensor of bytes, at once."""
    if (count := int(size_of(work) / bytes_each) // unit * unit) < unit:
        core.fatal("local-overrun.work", tensor=work, least=round(bytes_each * unit))
    return count


def select_with_bytes_mask(
    core: Core,
    dst: Tensor,
    src0: Tensor | Number,
    src1: Tensor | Number,
    mask: Tensor,
    work: Tensor,
    info: SelectWithBytesMaskShapeInfo,
    reuses_mask: bool,
) -> None:
    """A mask element of 0 takes `src0`, and any other `src1`. One of the two is a scalar.

    Mask rows that are longer than the source's are closed up: in place if `reuses_mask`.
    """
    swapped = not isinstance(src0, Tensor)
    src, scalar = (src1, src0) if swapped else (src0, src1)
    if not isinstance(src, Tensor) or isinstance(scalar, Tensor):
        raise TypeError("one source must be a tensor, and the other a scalar")
    vector.require(core, "select_with_bytes_mask", FLOATS, dst, src)
    rows, columns, mask_columns = shape = info._read(core)
    total, size, work = size_of(src), mask.dtype.sizeof(), reinterpret(core, work, uint8)
    if total != rows * columns or size_of(mask) != rows * mask_columns or mask_columns < columns:
        core.fatal("argument.mask-shape", values=total, mask=size_of(mask), shape=shape)
    if not vector.is_here(core):
        return
    core.flags.barrier(Pipe.V)
    if mask_columns > columns:
        closed = mask if reuses_mask else reinterpret(core, work, mask.dtype)
        _compact(core, closed, mask, rows, columns * size, mask_columns * size)
        mask, work = closed, work if reuses_mask else work[total * size + -(total * size) % BLOCK :]
    as_type, rounding = AS_HALF[mask.dtype.bitwidth]
    step, mask = _room(core, work, 2 + 1 / 8, 2 * LANES), reinterpret(core, mask, as_type)
    halves, bits = reinterpret(core, work, float16), work[2 * step :]
    for first in range(0, total, step):
        count = min(step, total - first)
        if count % LANES:  # compare takes whole repeats
            fill(core, "duplicate", halves[count - count % LANES :], 0, LANES)
            core.flags.barrier(Pipe.V)
        cast(core, halves, mask[first:], rounding, count)
        core.flags.barrier(Pipe.V)
        compare(core, bits, halves, 0, CMPMODE.NE if swapped else CMPMODE.EQ, count + -count % LANES)
        select(core, dst[first:], bits, src[first:], scalar, SelMode.VSEL_TENSOR_SCALAR_MODE, count)
        core.flags.barrier(Pipe.V)


def drop_out(
    core: Core, dst: Tensor, src: Tensor, mask: Tensor, work: Tensor, keep: Number, info: DropOutShapeInfo, mode: int
) -> None:
    """Keep what the mask marks, times `1 / keep`.

    Modes 1 and 2 have a byte for each value, and 3 and 4 a bit; 1 and 4 have padded rows, which are closed up in
    place. Mode 0 guesses from the shape, and takes short rows of bits for bytes.
    """
    vector.require(core, "drop_out", FLOATS, dst, src)
    vector.require(core, "drop_out_mask", (uint8,), mask)
    rows, columns, mask_columns = info._read(core)
    padded = BYTES_PADDED if columns < mask_columns else BITS_PADDED
    mode, total = mode or {mask_columns: BYTES, 8 * mask_columns: BITS}.get(columns, padded), rows * columns
    if mode not in (BYTES_PADDED, BYTES, BITS, BITS_PADDED):
        core.fatal("argument.drop-out-mode", mode=mode)
    if not vector.is_here(core):
        return
    if mode in (BYTES_PADDED, BITS_PADDED):
        _compact(core, mask, mask, rows, columns if mode == BYTES_PADDED else -(-columns // 8), mask_columns)
    if mode in (BITS, BITS_PADDED):
        select(core, dst, mask, src, 0, SelMode.VSEL_TENSOR_SCALAR_MODE, total)
    else:
        _multiply_by_bytes(core, dst, src, mask, reinterpret(core, work, uint8), total)
    core.flags.barrier(Pipe.V)
    share, origin = word_of(keep)
    with np.errstate(all="ignore"):
        with_scalar(core, "muls", dst, dst, Word(float(np.float32(1) / np.float32(share)), origin), total)
    core.flags.barrier(Pipe.V)


def _multiply_by_bytes(core: Core, dst: Tensor, src: Tensor, mask: Tensor, work: Tensor, total: int) -> None:
    step = _room(core, work, 2 if dst.dtype is float16 else 6, BLOCK)
    halves = reinterpret(core, work, float16)
    factors = halves if dst.dtype is float16 else reinterpret(core, work[2 * step :], float32)
    for first in range(0, total, step):
        count = min(step, total - first)
        cast(core, halves, mask[first:], RoundMode.CAST_NONE, count)
        core.flags.barrier(Pipe.V)
        if factors is not halves:
            cast(core, factors, halves, RoundMode.CAST_NONE, count)
            core.flags.barrier(Pipe.V)
        binary(core, "mul", dst[first:], factors, src[first:], count)
        core.flags.barrier(Pipe.V)
