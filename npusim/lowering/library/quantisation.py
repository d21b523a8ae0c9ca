"""Between floating-point numbers and the integers that stand for them."""

from collections.abc import Sequence
from typing import Any

from npusim.lowering import vector
from npusim.lowering.core import Core
from npusim.lowering.dtypes import FLOATS, DataType, bfloat16, float16, float32, int4, int8, int32, uint64
from npusim.lowering.gathers import EVEN
from npusim.lowering.library import maths, sizes
from npusim.lowering.library.temporaries import Temp, Work, keep_apart, library, require, require_rows, working
from npusim.lowering.library.unit import Grid, aligned, per_block, pieces
from npusim.lowering.numbers import Number, word_of
from npusim.lowering.tensors import Tensor, size_of

# The types of scale that each result of AscendDequant takes.
SCALES = {float16: (uint64,), float32: (float32, bfloat16), bfloat16: (float32, bfloat16)}


def _require_quant(core: Core, dst: Tensor, src: Tensor) -> None:
    if dst.dtype is not int8 or src.dtype not in FLOATS:
        vector.wrong_types(core, "ascend_quant", (dst.dtype, src.dtype), (FLOATS, int8))


@library
def quant(core: Core, dst: Tensor, src: Tensor, scale: Number, offset: Number, count: int | None, temp: Temp) -> None:
    """src * scale + offset, rounded to int8. As in the vendor's library, even float32 is worked out in float16."""
    _require_quant(core, dst, src)
    count, formula = maths.count_of(core, src, count), (float16, maths.scale_and_shift, word_of(offset), word_of(scale))
    maths.apply(core, "ascend_quant", dst, [src], count, temp, sizes.lanes("quant", count, 2), formula)


def _row(work: Work, values: Tensor, count: int, dtype: DataType) -> Grid:
    return Grid(values if values.dtype is dtype else work.do("move", count, work.take(count, dtype), values), 0)


@library
def quant_channels(
    core: Core,
    dst: Tensor,
    src: Tensor,
    scale: Tensor,
    offset: Tensor | Number,
    counts: tuple[int, int, int],
    temp: Temp,
) -> None:
    """With a scale, and perhaps an offset, for each column. `counts` are those of the scales, offsets and elements."""
    name, (width, offsets, count) = "ascend_quant", counts
    _require_quant(core, dst, src)
    vector.require(core, name, FLOATS, src, scale, *([offset] if isinstance(offset, Tensor) else []))
    holds = width > 0 and width % 32 == count % width == 0 and offsets == width
    require(core, name, holds, "argument.library-channels", scales=width, offsets=offsets, count=count)
    with working(
        core, name, temp, sizes.lanes("quant", count, 2).least, (dst, count), (src, count), (scale, width)
    ) as work:
        scales = _row(work, scale, width, float16)
        shift: Any = ("add", _row(work, offset, width, float16)) if isinstance(offset, Tensor) else ("adds", offset)
        step = max(1, min(count, work.room // 2, work.free // 2) // width)
        y = work.grid(step, width, float16)
        for first, rows in pieces(count // width, step):
            x = Grid(src, width).at(first)
            work.each(
                "mul", rows, width, y, x if src.dtype is float16 else work.each("move", rows, width, y, x), scales
            )
            work.each("move", rows, width, Grid(dst, width).at(first), work.each(shift[0], rows, width, y, y, shift[1]))


@library
def dequant(
    core: Core,
    dst: Tensor,
    src: Tensor,
    scale: Tensor | Number,
    shape: tuple[int, int, int] | None,
    count: int | None,
    refolds: bool,
    temp: Temp,
) -> None:
    """src * scale. `shape` is the rows, their pitch and the columns that are scaled; without it, a row has all scales.

    If it `refolds`, a single row is cut into rows of that many columns.
    """
    name = "ascend_dequant"
    given = scale.dtype if isinstance(scale, Tensor) else float32
    if src.dtype is not int32 or given not in SCALES.get(dst.dtype, ()):
        vector.wrong_types(core, "dequant_scale", (dst.dtype, given), *((kinds, out) for out, kinds in SCALES.items()))
    scales = size_of(scale) if isinstance(scale, Tensor) else 0
    height, pitch, width = shape or (size_of(src) // max(scales, 1), scales, scales)
    require_rows(core, name, int32, height, width, pitch)
    if refolds and height == 1 and width % per_block(dst.dtype) == pitch % width == 0:
        height, pitch = pitch // width, width
    count, out = height * pitch if count is None else count, Grid(dst, aligned(pitch, per_block(dst.dtype)))
    keep_apart(core, name, (dst, count), (src, count))
    needs = sizes.dequant((height, pitch))
    with working(core, name, temp, needs.least, (dst, count), (src, count)) as work:
        factor: Any = "muls", scale
        if isinstance(scale, Tensor) and given is uint64:  # the low word of each is a float32
            factor = "mul", Grid(work.pack(1, 2 * width, work.take(width), Grid(work.view(scale, float32), 0), EVEN), 0)
        elif isinstance(scale, Tensor):
            factor = "mul", _row(work, scale, width, float32)
        step = max(1, min(height, (work.room - 4 * width) // (4 * pitch), work.free // (4 * pitch)))
        y, work.used = work.grid(step, pitch), 4 * (aligned(width, 8) + step * pitch)
        whole, rest = divmod(count, pitch)
        for first, rows, columns in [
            *((*piece, pitch) for piece in pieces(whole, step)),
            *[(whole, 1, rest)] * bool(rest),
        ]:
            work.each("move", rows, columns, y, Grid(src, pitch).at(first))
            work.each(factor[0], rows, min(width, columns), y, y, factor[1])
            work.each("move", rows, columns, out.at(first), y)


def _restore(
    work: Work, dst: Tensor, src: Tensor, shape: tuple[int, int], offset: Any, scale: Any, by_row: bool
) -> None:
    """(src + offset) * scale. Tensors hold a value for each row, or else for each column."""
    (height, width), dtype, taken = shape, float16 if dst.dtype is float16 else float32, work.taken
    step = max(1, min(work.free // 2 // (6 * width + 256), 1 << 10) // 4) * 4 if height > 1 else 1
    for first, rows in pieces(height, step):
        out, count = dst[first * width :], rows * width
        y = work.do("move", count, out if dtype is float16 else work.take(count, float16), src[first * width :])
        x = Grid(y if dtype is float16 else work.do("move", count, work.take(count), y), width)
        for name, operand in (("add", offset), ("mul", scale)):
            if not isinstance(operand, Tensor):
                if operand is not None:
                    work.each(f"{name}s", rows, width, x, x, operand)
            elif by_row:
                values = work.spread(operand, first, rows)._replace(step=1)
                if dtype is float32:
                    values = work.each("move", rows, 8, work.grid(rows, 8), values)
                work.each(name, rows, width, x, x, values._replace(step=0))
            else:
                work.each(name, rows, width, x, x, _row(work, operand, width, dtype))
        if dtype is float32:
            work.do("move", count, out, x.tensor)
        work.taken = taken


@library
def anti_quant(
    core: Core,
    dst: Tensor,
    src: Tensor,
    offset: Tensor | Number | None,
    scale: Tensor | Number,
    k: int,
    scale_shape: Sequence[int],
    transposed: bool,
    temp: Temp,
) -> None:
    """scale * (src + offset), of a matrix [k, n], or if `transposed` [n, k]. A tensor is for groups along k."""
    name, count = "ascend_anti_quant", size_of(src)
    if src.dtype not in (int8, int4) or dst.dtype not in (float16, bfloat16):
        vector.wrong_types(core, name, (dst.dtype, src.dtype), ((int8, int4), (float16, bfloat16)))
    keep_apart(core, name, (dst, count), (src, count))
    groups, n = max(scale_shape[transposed], 1), count // max(k, 1)
    if isinstance(scale, Tensor):
        require(
            core,
            name,
            k > 0 and count % k == k % groups == 0,
            "argument.library-groups",
            count=count,
            k=k,
            groups=groups,
        )
        require_rows(core, name, src.dtype if transposed else dst.dtype, n, *[k if transposed else n] * 2)
        if groups > 1 and (transposed or offset is not None):
            core.note("portability.manual-or-library", point="anti-quant-groups")
    scales = n * groups if isinstance(scale, Tensor) else 1
    least = sizes.anti_quant((k, n), scales, transposed, dst.dtype is float16).least
    with working(core, name, temp, least, (dst, count), (src, count)) as work:
        if not isinstance(scale, Tensor):
            for first, length in pieces(count, 1 << 14):
                _restore(work, dst[first:], src[first:], (1, length), offset, scale, False)
        elif transposed:
            _restore(work, dst, src, (n * groups, k // groups), offset, scale, True)
        else:
            for group, first in enumerate(range(0, count, count // groups)):
                shift = offset[group * n :] if isinstance(offset, Tensor) else None
                _restore(work, dst[first:], src[first:], (k // groups, n), shift, scale[group * n :], False)
