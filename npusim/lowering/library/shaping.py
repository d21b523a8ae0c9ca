"""Functions that only place values: broadcasts, padding, progressions, and filling GM."""

from collections.abc import Sequence
from math import prod

from npusim.isa.machine import BLOCK, REPEAT, Pipe
from npusim.lowering import masks, scratch, spills, vector
from npusim.lowering.core import Core
from npusim.lowering.dtypes import B16_B32, FLOATS, float16, int8, int16, int32, uint8, uint32
from npusim.lowering.fills import fill
from npusim.lowering.gathers import gather
from npusim.lowering.library import sizes
from npusim.lowering.library.temporaries import (
    Temp,
    Work,
    keep_apart,
    library,
    require,
    require_rows,
    stack_of,
    working,
)
from npusim.lowering.library.unit import MOST_REPEATS, Grid, aligned, per_block, pieces
from npusim.lowering.numbers import Number
from npusim.lowering.tensors import Tensor

MOST_FILLED = 255 * REPEAT  # bytes that Fill stores at a time


def _repeat_columns(work: Work, dst: Tensor, src: Tensor, height: int, width: int) -> None:
    pitch, taken = aligned(width, per_block(dst.dtype)), work.taken
    staged = pitch * dst.dtype.sizeof() * (pitch > width and height > 1)
    for first, rows in pieces(height, max(1, min(MOST_REPEATS, work.free // (staged + 2 * BLOCK)) // 16) * 16):
        blocks, out = work.spread(src, first, rows), dst[first * width :]
        if staged:
            work.pack(rows, width, out, work.each("move", rows, width, work.grid(rows, pitch, dst.dtype), blocks))
        else:
            work.each("move", rows, width, Grid(out, pitch), blocks)
        work.taken = taken


@library
def broadcast(
    core: Core, dst: Tensor, src: Tensor, shape: Sequence[int], src_shape: Sequence[int], axis: int, temp: Temp
) -> None:
    """Repeat a value, a row or a column. Bytes go by way of float16."""
    dtype, count, given = (
        vector.require(core, "broadcast", (*B16_B32, int8, uint8), dst, src),
        prod(shape),
        prod(src_shape),
    )
    along = tuple(1 if i == axis else length for i, length in enumerate(shape))
    holds = count > 0 and (given in (1, count) or tuple(src_shape) == along)
    require(
        core, "broadcast", holds, "argument.library-broadcast", source=list(src_shape), target=list(shape), axis=axis
    )
    if 1 < given < count and axis == 0:
        require_rows(core, "broadcast", float16 if dtype.sizeof() == 1 else dtype, shape[0], given, given)
    keep_apart(core, "broadcast", (dst, count), (src, given))
    needs = sizes.broadcast(tuple(src_shape), tuple(shape), dtype.sizeof())
    with working(core, "broadcast", temp, needs.least, (dst, count), (src, given)) as work:
        work.used, x, y = needs.most, src, dst
        if dtype.sizeof() == 1:
            x, y = work.do("move", given, work.take(given, float16), src), work.take(count, float16)
        if given == count:
            work.do("move", count, y, x)
        elif given == 1 or axis == 1:
            _repeat_columns(work, y, x, given, count // given)
        else:
            work.each("move", shape[0], given, Grid(y, given), Grid(x, 0))
        if y is not dst:
            work.do("move", count, dst, y)


@library
def pad(
    core: Core, dst: Tensor, src: Tensor, padding: tuple[int, int, int], shape: tuple[int, int, int], temp: Temp
) -> None:
    """Pad each row to whole blocks; or where the rows already are, overwrite their filler.

    `padding` is the elements left and right, and their value. `shape` is the rows, their pitch and their length.
    """
    dtype, (left, right, value), (height, pitch, width) = vector.require(core, "pad", B16_B32, dst, src), padding, shape
    size, padded = per_block(dtype), aligned(pitch, per_block(dtype))
    require_rows(core, "pad", dtype, height, width, padded)
    holds = left + pitch + right == padded if pitch < padded else not left and right <= pitch - width <= size
    require(core, "pad", holds, "argument.library-padding", left=left, right=right, width=width, padded=padded)
    least = sizes.pad(height * pitch).least * (pitch < padded)
    with working(core, "pad", temp, least, (dst, height * padded), (src, height * pitch)) as work:
        if pitch == padded:
            work.do("move", height * pitch, dst, src)
        else:
            keep_apart(core, "pad", (dst, height * padded), (src, height * pitch))
            fill(core, "create_vec_index", offsets := work.take(padded, int32), -left, padded)
            work.barrier()
            for name, operand in (("maxs", 0), ("mins", pitch - 1), ("muls", dtype.sizeof())):
                work.do(name, padded, offsets, offsets, operand)
            for row in range(height):
                gather(core, dst[row * padded :], src, work.view(offsets, uint32), row * pitch * dtype.sizeof(), padded)
            work.barrier()
        for start, count in ((0, left), (padded - right if pitch < padded else width, right)):
            _fill_lanes(
                work, height, Grid(dst, padded).at(0, start - start % size), (1 << count) - 1 << start % size, value
            )


def _fill_lanes(work: Work, height: int, blocks: Grid, lanes: int, value: Number) -> None:
    """Some lanes of one block in each row."""
    stride = blocks.pitch // per_block(blocks.tensor.dtype)
    for first, rows in pieces(height if lanes else 0, MOST_REPEATS if stride <= 255 else 1):
        fill(work.core, "duplicate", blocks.at(first).tensor, value, (lanes, 0), rows, 1, stride if rows > 1 else 0)
    work.barrier()


@library
def unpad(core: Core, dst: Tensor, src: Tensor, dropped: int, shape: tuple[int, int]) -> None:
    """Drop the last columns, and close up the rows."""
    dtype, (height, pitch) = vector.require(core, "un_pad", B16_B32, dst, src), shape
    require_rows(core, "un_pad", dtype, height, pitch - dropped, pitch)
    require(
        core,
        "un_pad",
        dropped < per_block(dtype),
        "argument.library-unpadding",
        dropped=dropped,
        most=per_block(dtype) - 1,
    )
    with working(core, "un_pad", None, 0) as work:
        work.pack(height, pitch - dropped, dst, Grid(src, pitch))


@library
def arange(core: Core, dst: Tensor, first: Number, step: Number, count: int) -> None:
    """An arithmetic progression."""
    dtype = vector.require(core, "arange", (*FLOATS, int16, int32), dst)
    require(core, "arange", count > 0, "argument.library-shape", rows=1, width=count, pitch=count)
    with working(core, "arange", None, 0) as work:
        spare = work.take(1 << 14)
        for start, length in pieces(count, 1 << 14):
            out = spare if dtype is float16 else dst[start:]
            fill(core, "create_vec_index", out, start, length)
            work.barrier()
            work.do("adds", length, out, work.do("muls", length, out, out, step), first)
            if out is spare:
                work.do("move", length, dst[start:], out)
    if count <= per_block(dtype):  # the vendor's scalar unit writes so few, and the author may wait for that one alone
        core.flags.order(Pipe.V, Pipe.S)


def init_global_memory(core: Core, dst: Tensor, count: int, value: Number) -> None:
    """By way of the UB that the TPipe has not given out yet, so later buffers must wait for its stores."""
    if not vector.is_here(core):
        return
    dtype = vector.require(core, "fill", [dtype for dtype in B16_B32 if dtype in FLOATS or dtype.is_int()], dst)
    masks.set_mask_norm(core)
    start, room = stack_of(core), Work(core, "fill", None, BLOCK).room
    if (step := min(room, MOST_FILLED) // dtype.sizeof()) and count:
        staged = scratch.unnamed(core, "the free UB", start, start + step * dtype.sizeof(), dtype)
        spills.fill_global(core, dst, count, value, staged, step)
        core.flags.barrier(Pipe.MTE3)
