"""Softmax along the rows of a matrix: plain, logarithmic, in its flash forms, and its gradient."""

import math
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from npusim.check.faults import Phrase
from npusim.isa.machine import Pipe
from npusim.isa.records import Function, Reduction
from npusim.lowering import masks, scalar, vector
from npusim.lowering.core import Core
from npusim.lowering.dtypes import FLOATS, DataType, float16, float32, uint16, uint32
from npusim.lowering.library import sizes
from npusim.lowering.library.rows import PER_BLOCK, Rows, passes
from npusim.lowering.library.sizes import LANES, SIDE
from npusim.lowering.library.temporaries import Temp, keep_apart, library, require, require_rows, working
from npusim.lowering.library.unit import Grid, Unit, per_block
from npusim.lowering.numbers import Number
from npusim.lowering.reductions import reduce_groups
from npusim.lowering.tensors import Tensor

PARTS = 8  # that the third flash form cuts a row into


class Layout(NamedTuple):
    """What a call says of its matrix."""

    shape: tuple[Sequence[int], Sequence[int]]
    """With padding, and without."""
    tiling: tuple[int, int, int]
    """Its rows, their pitch, and how many are in hand at a time."""
    basic: bool = False
    fractal: bool = False
    checks_tiling: bool = True
    """If so, a tiling for another shape is replaced."""


def _matrix(core: Core, name: str, src: Tensor, layout: Layout) -> tuple[int, int, int, int]:
    """Its rows with padding and without, and its columns without and with."""
    (padded, original), (tiled_height, tiled_pitch, _) = layout.shape, layout.tiling
    if not (padded and all(padded)):
        (core.error if min(tiled_height, tiled_pitch) > 0 else core.fatal)(
            "argument.softmax-shape", call=name, tensor=src
        )
        padded = original = tiled_height, tiled_pitch
    height, pitch, width = math.prod(padded[:-1]), padded[-1], (original or padded)[-1]
    require_rows(core, name, src.dtype, height, width, pitch)
    if layout.fractal and pitch % SIDE:
        core.fatal("fractal.softmax", columns=pitch)
    if not (layout.checks_tiling or layout.fractal):
        holds = tiled_height > 0 and tiled_pitch == pitch
        require(core, name, holds, "argument.library-tiling", tiled=(tiled_height, tiled_pitch), given=(height, pitch))
        height = tiled_height
    if layout.basic and not layout.fractal and not sizes.fits_basic_block(height, width, pitch, src.dtype.sizeof()):
        least = 8 * per_block(src.dtype)
        core.error("argument.library-basic-block", call=name, rows=height, width=width, least=least, most=2048 - LANES)
    return height, min(height, math.prod((original or padded)[:-1])), width, pitch


def _rows(
    core: Core,
    name: str,
    form: str,
    layout: Layout,
    temp: Temp,
    matrices: Sequence[Tensor],
    statistics: Sequence[Tensor | None],
    dense: bool = False,
) -> Iterator[Rows]:
    """The passes of one call. `form` is one of sizes.softmax_row, or "simple". The first matrix is the source."""
    dtype, given = (
        vector.require(core, name, FLOATS, *matrices),
        [tensor for tensor in statistics if tensor is not None],
    )
    height, original, width, pitch = _matrix(core, name, matrices[0], layout)
    size, sum_size = dtype.sizeof(), (given[0].dtype if given else dtype).sizeof()
    row = least = sizes.softmax_row(form.replace("simple", "plain"), pitch, size, sum_size)
    if form == "v2":
        least = sizes.softmax_flash_v2((height, pitch), size, sum_size, layout.basic, dense).least
        row = sizes.softmax_row("v2 basic" if layout.basic else form, pitch, size, sum_size)
    elif form in ("plain", "simple") and dtype is float32 and not layout.fractal:  # it works in its result
        row, least = (sizes.softmax_row("v2", pitch, 4, 4), least) if form == "plain" else (0, 0)
    spans = [(tensor, height * pitch) for tensor in matrices]
    spans += [(tensor, original * (1 if dense else per_block(tensor.dtype))) for tensor in given]
    with working(core, name, temp, least, *spans) as work:
        shared = 4 * pitch * (form == "v3")  # of what its tiler counts for each row, one serves all
        step, rows = work.room // row if row else height, height if form == "v2" else original
        if layout.tiling[:2] == (height, pitch) and not layout.fractal:
            step, rows = layout.tiling[2], height
            require(core, name, step > 0, "argument.library-no-rows")
            work.follow_tiling(min(step, rows) * (row - shared) + shared)
        else:
            work.used = max(1, min(step, rows)) * row
        copies = 3 if form in ("grad", "front") else int(dtype is float16 or layout.fractal)
        yield from passes(work, rows, width, pitch, step, copies, height * layout.fractal)


def _require_sums(core: Core, name: str, dtype: DataType, *sums: Tensor | None) -> None:
    if given := [tensor for tensor in sums if tensor is not None]:
        vector.require(
            core, Phrase("softmax-sums", {"call": name, "dtype": dtype}), dict.fromkeys((dtype, float32)), *given
        )


def _exponentials(rows: Rows, dst: Tensor, x: Grid, peak: Grid) -> Grid:
    y = rows.do("sub", rows.target(dst, x), x, peak)
    return rows.do("exp", y, y)


@library
def softmax(
    core: Core,
    dst: Tensor,
    total: Tensor | None,
    peak: Tensor | None,
    src: Tensor,
    layout: Layout,
    temp: Temp,
    log: bool = False,
) -> None:
    """`total` and `peak` get a block for each row, filled with its value. The vendor's logarithm is to base 10."""
    name, layout = "log_softmax" if log else "softmax", Layout(*layout)
    _require_sums(core, name, src.dtype, total, peak)
    for rows in _rows(core, name, "plain", layout, temp, (src, dst), (total, peak)):
        if log and not rows.first:
            keep_apart(core, name, *((tensor, math.prod(layout.shape[0])) for tensor in (dst, src)))  # type: ignore[arg-type]
        y = _exponentials(rows, dst, x := rows.load(src), maxima := rows.reduce("max", x))
        rows.do("div", y, y, sums := rows.reduce("add", y))
        if log:
            rows.do("muls", y, rows.do("ln", y, y), 1 / math.log(10))
        rows.store(dst, y)
        if total is not None and peak is not None:
            rows.write(peak, maxima)
            rows.write(total, sums)


@library
def simple(core: Core, dst: Tensor, total: Tensor, peak: Tensor, src: Tensor, layout: Layout, temp: Temp) -> None:
    """With each row's sum and maximum given."""
    _require_sums(core, "simple_softmax", src.dtype, total, peak)
    for rows in _rows(core, "simple_softmax", "simple", Layout(*layout), temp, (src, dst), (total, peak)):
        y = _exponentials(rows, dst, rows.load(src), rows.read(peak))
        rows.store(dst, rows.do("div", y, y, rows.read(total)))


@library
def flash(
    core: Core,
    version: int,
    dst: Tensor,
    total: Tensor,
    peak: Tensor,
    src: Tensor,
    layout: Layout,
    temp: Temp,
    dense: bool,
    factors: Tensor | None = None,
    old_total: Tensor | None = None,
    old_peak: Tensor | None = None,
    own_peak: Tensor | None = None,
) -> None:
    """Goes on from the old sums and maxima, if there are any; `factors` then rescale what came before.

    The first version divides by the sums, and the second leaves that to the author.
    `own_peak` gets the maxima of `src` alone.
    """
    name, form = ("softmax_flash_v2", "v2") if version == 2 else ("softmax_flash", "update" if factors else "plain")
    _require_sums(core, name, src.dtype, total, peak, old_total, old_peak)
    statistics = total, peak, factors, old_total, old_peak, own_peak
    for rows in _rows(core, name, form, Layout(*layout), temp, (src, dst), statistics, dense):
        maxima = rows.reduce("max", x := rows.load(src))
        if own_peak is not None:
            rows.write(own_peak, maxima, dense)
        if old_peak is not None:
            maxima = rows.derive("max", before := rows.read(old_peak, dense), maxima)
        sums = rows.reduce("add", y := _exponentials(rows, dst, x, maxima))
        if factors is not None and old_total is not None:
            shrunk = rows.derive("exp", rows.derive("sub", before, maxima))
            sums = rows.derive("add", carried := rows.derive("mul", shrunk, rows.read(old_total, dense)), sums)
            rows.write(factors, shrunk if version == 2 else rows.derive("div", carried, sums), dense)
        rows.store(dst, y if version == 2 else rows.do("div", y, y, sums))
        rows.write(peak, maxima, dense)
        rows.write(total, sums, dense)


def _level(rows: Rows, x: Grid, gain: float) -> Grid:
    """Shift each eighth of a row by how far one of eight partial means lies from the row's, and return that.

    As on the card, a partial mean is not that of its eighth once a row is longer than 512.
    """
    work, part = rows.work, rows.width // PARTS
    lanes, means = work.grid(rows.count, LANES), work.grid(rows.count, PARTS)
    for row in range(rows.count):
        reduce_groups(
            work.core, Function.ADD, Reduction.BLOCK, lanes.at(row).tensor, x.at(row).tensor, LANES, PARTS, 1, 1, 8
        )
    work.barrier()
    for column in range(PARTS * LANES, rows.width, LANES):
        work.each("add", rows.count, LANES, lanes, x.at(0, column), lanes)
    reduce_groups(work.core, Function.ADD, Reduction.BLOCK, means.tensor, lanes.tensor, LANES, rows.count, 1, 1, 8)
    work.barrier()
    means = rows.derive("muls", means, 1 / part)
    totals = work.reduce("add", rows.count, PARTS, work.take(rows.count), means._replace(step=1))
    mean = rows.derive("muls", work.spread(totals, 0, rows.count), 1 / PARTS)
    shifts = work.spread(rows.derive("muls", rows.derive("sub", mean, means), gain).tensor, 0, rows.count * PARTS)
    for i in range(PARTS):
        columns = x.at(0, i * part)
        work.each("sub", rows.count, part, columns, columns, Grid(shifts.at(i).tensor, PARTS * PER_BLOCK, 0))
    return mean


@library
def flash_v3(
    core: Core,
    dst: Tensor,
    results: Sequence[Tensor],
    src: Tensor,
    layout: Layout,
    temp: Temp,
    settings: tuple[int, int, float],
    factors: Tensor | None = None,
    *given: Tensor | None,
) -> None:
    """The second form, of scores that were shifted by their mean. `settings` are the turn, the parts and alpha.

    The `results` are the rows' sums, maxima and means, and so are those `given` to go on from.
    """
    old = [tensor for tensor in given if tensor is not None]
    name, layout, (turn, parts, alpha) = "softmax_flash_v3", Layout(*layout), settings
    vector.require(core, name, (float16,), dst, src)
    vector.require(core, Phrase("softmax-sums", {"call": name, "dtype": float16}), (float32,), *results, *old)
    (height, pitch), original = layout.shape
    fits = pitch >= PARTS * LANES and pitch % LANES == height % 8 == 0 and tuple(original) == (height, pitch)
    require(
        core,
        name,
        fits and parts == PARTS and alpha != 1 and (turn > 0 or not old),
        "argument.library-flash-v3",
        rows=height,
        width=pitch,
    )
    gain = alpha / (1 - alpha)
    if any(new.address == earlier.address for new, earlier in zip(results[1:], old[1:], strict=False)):
        core.note("portability.manual-or-library", point="flash-v3-in-place")
    for rows in _rows(core, name, "v3", layout, temp, (src, dst), (*results, factors, *old)):
        mean = own_mean = _level(rows, x := rows.load(src), gain)
        maxima = subtracted = rows.reduce("max", x)
        if old:
            old_sums, old_maxima, old_mean = map(rows.read, old)
            mean = rows.derive("muls", rows.derive("add", rows.derive("muls", old_mean, turn - 1), mean), 1 / turn)
            now, before = (rows.derive("muls", rows.derive("sub", each, mean), gain) for each in (own_mean, old_mean))
            maxima = rows.derive(
                "max", rows.derive("add", maxima, now), before := rows.derive("add", old_maxima, before)
            )
            subtracted = rows.derive("sub", maxima, now)
        sums = rows.reduce("add", y := _exponentials(rows, dst, x, subtracted))
        if factors is not None:
            rows.write(factors, shrunk := rows.derive("exp", rows.derive("sub", before, maxima)))
            sums = rows.derive("add", rows.derive("mul", shrunk, old_sums), sums)
        rows.store(dst, y)
        for tensor, statistic in zip(results, (sums, maxima, mean), strict=True):
            rows.write(tensor, statistic)


@library
def gradient(core: Core, dst: Tensor, grad: Tensor, src: Tensor, layout: Layout, temp: Temp, front: bool) -> None:
    """(grad - sum(grad * src)) * src; or if `front`, only those sums, with a block for each row."""
    name = "softmax_grad_front" if front else "softmax_grad"
    vector.require(core, name, FLOATS, dst, grad, src)
    operands = ((src, grad), (dst,)) if front else ((src, grad, dst), ())
    for rows in _rows(core, name, "front" if front else "grad", Layout(*layout), temp, *operands):
        x, dy = rows.load(src), rows.load(grad)
        sums = rows.reduce("add", products := rows.do("mul", rows.spare(), dy, x))
        if front:
            rows.write(dst, sums)
        else:
            rows.store(dst, rows.do("mul", rows.target(dst, x), rows.do("sub", products, dy, sums), x))


def adjust(
    core: Core, result: Tensor, peak: Tensor, bits: int, value: Number, shape: Sequence[int], fractal: bool, dense: bool
) -> bool:
    """Fill the rows whose maximum has these bits. Returns whether there were any."""
    name, (height, pitch), found = "adjust_softmax_res", shape, False
    if not vector.is_here(core):
        return False
    vector.require(core, name, FLOATS, result)
    word = uint16 if vector.require(core, name, FLOATS, peak) is float16 else uint32
    require_rows(core, name, result.dtype, height, pitch, pitch)
    masks.set_mask_norm(core)
    core.flags.order(Pipe.V, Pipe.S)
    unit = Unit(core)
    for row in range(height):
        place = row * (1 if dense and not fractal else per_block(word))
        if scalar.read_address(core, unit.view(peak, word), place) == bits % (1 << word.bitwidth):
            found, run = True, SIDE if fractal else pitch
            unit.each("fill", pitch // run, run, Grid(result[row * run :], height * run), value)
    masks.reset_mask(core)
    return found
