"""Normalisation: of rows, of groups of channels and of columns; its gradient; and Welford's running moments.

A tiling arrives as its rows, their length without padding and with, the rows in hand at a time, the factor that makes
a sum a mean, and the temporary bytes that it was made for.
"""

from collections.abc import Iterator
from typing import Any, NamedTuple

from npusim.lowering import vector
from npusim.lowering.core import Core
from npusim.lowering.dtypes import FLOATS, DataType, float16, float32, int32
from npusim.lowering.fields import converted
from npusim.lowering.library import sizes
from npusim.lowering.library.rows import PER_BLOCK, Rows, passes, weights
from npusim.lowering.library.sizes import LANES, SIDE
from npusim.lowering.library.temporaries import Temp, Work, keep_apart, library, require, require_rows, working
from npusim.lowering.library.unit import Grid, aligned, per_block, pieces
from npusim.lowering.numbers import Number
from npusim.lowering.tensors import Tensor


class Tiling(NamedTuple):
    """What all these functions take from theirs."""

    height: int
    width: int
    pitch: int
    step: int
    factor: float
    room: int


def _tiling(core: Core, name: str, dtype: DataType, fields: tuple[Any, ...], basic: bool = False) -> Tiling:
    height, width, pitch, step, *_ = tiling = Tiling(*fields)
    require_rows(core, name, dtype, height, width, pitch)
    require(core, name, step > 0, "argument.library-no-rows")
    if basic and not sizes.fits_basic_block(height, width, pitch):
        core.error("argument.library-basic-block", call=name, rows=height, width=width, least=LANES, most=2048 - LANES)
    return tiling


def _passes(work: Work, tiling: Tiling, copies: int) -> Iterator[Rows]:
    work.follow_tiling(tiling.room)
    return passes(work, *tiling[:4], copies)


def _scale_and_shift(rows: Rows, y: Grid, gamma: Grid | None, beta: Grid | None, columns: int) -> Grid:
    for name, operand in (("mul", gamma), ("add", beta)):
        if operand is not None:
            rows.work.each(name, rows.count, columns, y, y, operand)
    return y


def _moments(rows: Rows, x: Grid, y: Grid, factor: float) -> tuple[Grid, Grid]:
    """The mean and the variance. It leaves x - mean in `y`, and divides before it adds, so that no sum overflows."""
    spare = rows.spare()
    rows.do("sub", y, x, mean := rows.reduce("add", rows.do("muls", spare, x, factor)))
    return mean, rows.reduce("add", rows.do("muls", spare, rows.do("mul", spare, y, y), factor))


@library
def rms_norm(
    core: Core,
    dst: Tensor,
    src: Tensor,
    gamma: Tensor,
    epsilon: Number,
    fields: tuple[Any, ...],
    temp: Temp,
    basic: bool,
) -> None:
    """src / sqrt(mean(src^2) + epsilon) * gamma, along each row."""
    dtype = vector.require(core, "rmsnorm", FLOATS, dst, src, gamma)
    height, _, pitch, step, factor, _ = tiling = _tiling(core, "rmsnorm", dtype, (*fields, 0), basic)
    least = sizes.rms_norm(height, pitch, dtype.sizeof()).least
    tiling = tiling._replace(room=sizes.rms_room(min(step, height), pitch, dtype.sizeof()))
    keep_apart(core, "rmsnorm", (dst, height * pitch), (gamma, pitch), "overlap.library-gamma")
    with working(core, "rmsnorm", temp, least, (src, height * pitch), (dst, height * pitch), (gamma, pitch)) as work:
        scales = weights(work, gamma, pitch)
        for rows in _passes(work, tiling, 2):
            sums = rows.reduce("add", rows.do("mul", rows.spare(), x := rows.load(src), x))
            factors = rows.inverse_root(rows.derive("muls", sums, factor), converted(core, epsilon, dtype))
            rows.store(
                dst, _scale_and_shift(rows, rows.do("mul", rows.target(dst, x), x, factors), scales, None, pitch)
            )


@library
def layer_norm(
    core: Core,
    dst: Tensor,
    mean: Tensor,
    variance: Tensor,
    src: Tensor,
    gamma: Tensor,
    beta: Tensor,
    epsilon: Number,
    fields: tuple[Any, ...],
    temp: Temp,
    reuse: bool,
    basic: bool = False,
    alpha: Number = 1,
    residual: Tensor | None = None,
) -> None:
    """With a `residual` it is DeepNorm, of alpha * src + residual. Its `rstd` is the variance too."""
    name, others = ("layer_norm", []) if residual is None else ("deep_norm", [residual])
    dtype = vector.require(core, name, FLOATS, dst, mean, variance, src, gamma, beta, *others)
    height, _, pitch, _, factor, _ = tiling = _tiling(core, name, dtype, fields, basic)
    least, count = sizes.layer_norm(height, pitch, dtype.sizeof(), reuse).least, height * pitch
    if others and not reuse:
        keep_apart(core, name, (dst, count), (src, count))
    spans = [(tensor, count) for tensor in (dst, src, *others)] + [(mean, height), (variance, height)]
    with working(core, name, temp, least, *spans, (gamma, pitch), (beta, pitch)) as work:
        scales, shifts = weights(work, gamma, pitch), weights(work, beta, pitch)
        for rows in _passes(work, tiling, 3):
            y = rows.target(dst, x := rows.load(src))
            if residual is not None:
                x = rows.do("add", y, rows.load(residual), rows.do("muls", rows.spare() if y is not x else y, x, alpha))
            means, variances = _moments(rows, x, y, factor)
            rows.do("mul", y, y, rows.inverse_root(variances, epsilon))
            rows.store(dst, _scale_and_shift(rows, y, scales, shifts, pitch))
            rows.write(mean, means, dense=True)
            rows.write(variance, variances, dense=True)
        if reuse and dtype is float32:
            work.spend((src, count), (dst, count))


@library
def normalize(
    core: Core,
    dst: Tensor,
    rstd: Tensor,
    mean: Tensor,
    variance: Tensor | None,
    src: Tensor,
    gamma: Tensor | None,
    beta: Tensor | None,
    epsilon: Number,
    shape: tuple[int, int, int],
    temp: Temp,
    tiled: tuple[int, int, int] | None = None,
) -> None:
    """By the given mean and variance. Without a variance it is the LayerNorm of a matrix, which stores the mean.

    `tiled` is then its tiling's rows, columns and rows in hand.
    """
    name, (height, width, pitch) = "layer_norm" if variance is None else "normalize", shape
    dtype, given = vector.require(core, name, FLOATS, dst, src), [each for each in (gamma, beta) if each is not None]
    weight = vector.require(core, name, dict.fromkeys((dtype, float32)), *given) if given else float32
    require_rows(core, name, dtype, height, width, pitch)
    if tiled:
        holds = tiled[0] >= height and tiled[1] == width
        require(core, name, holds, "argument.library-tiling", tiled=tiled[:2], given=(height, width))
        require(core, name, tiled[2] > 0, "argument.library-no-rows")
    needs = (sizes.layer_norm_rstd if tiled else sizes.normalize)(height, width, dtype.sizeof(), weight.sizeof())
    keep_apart(core, name, (dst, height * pitch), (src, height * pitch))
    with working(core, name, temp, needs.least, (dst, height * pitch), (src, height * pitch), (mean, height)) as work:
        work.used = needs.most
        scales, shifts = weights(work, gamma, width), weights(work, beta, width)
        for rows in passes(work, height, width, pitch, tiled[2] if tiled else work.room // (8 * pitch), 2):
            y = rows.target(dst, x := rows.load(src))
            if variance is None:
                means, variances = _moments(rows, x, y, 1 / width)
                rows.write(mean, means, dense=True)
            else:
                rows.do("sub", y, x, rows.read(mean, dense=True))
                variances = rows.read(variance, dense=True)
            rows.do("mul", y, y, factors := rows.inverse_root(variances, epsilon))
            rows.store(dst, _scale_and_shift(rows, y, scales, shifts, min(pitch, aligned(width, per_block(weight)))))
            rows.write(rstd, factors, dense=True)


@library
def group_norm(
    core: Core,
    dst: Tensor,
    mean: Tensor,
    variance: Tensor,
    src: Tensor,
    gamma: Tensor,
    beta: Tensor,
    epsilon: Number,
    fields: tuple[Any, ...],
    temp: Temp,
    reuse: bool,
    groups: tuple[int, int, int],
) -> None:
    """A row of the tiling is a group. `groups` are their number in an image, their channels, and a channel's pixels."""
    name, (per_image, channels, pixels) = "group_norm", groups
    dtype = vector.require(core, name, FLOATS, dst, mean, variance, src, gamma, beta)
    height, _, pitch, _, factor, _ = tiling = _tiling(core, name, dtype, fields)
    require_rows(core, name, dtype, per_image * channels, pixels, plane := pitch // max(channels, 1))
    least, count = sizes.layer_norm(height, pitch, dtype.sizeof(), reuse).least, height * pitch
    with working(core, name, temp, least, (dst, count), (src, count), (mean, height), (variance, height)) as work:
        for rows in _passes(work, tiling, 3):
            x, spare = rows.load(src), rows.do("fill", rows.spare(), 0)
            y, planes = rows.target(dst, x), (rows.count * channels, pixels, Grid(spare.tensor, plane))
            work.each("muls", *planes, Grid(x.tensor, plane), factor)  # the padding of each channel stays 0
            rows.do("sub", y, x, means := rows.reduce("add", spare))
            work.each("mul", *planes, Grid(y.tensor, plane), Grid(y.tensor, plane))
            variances = rows.reduce("add", rows.do("muls", spare, spare, factor))
            rows.do("mul", y, y, rows.inverse_root(variances, epsilon))
            for row in range(rows.count):
                taken, group = work.taken, Grid(y.at(row).tensor, plane)
                chosen = Rows(work, (rows.first + row) % per_image * channels, channels, plane, plane, 0)
                _scale_and_shift(chosen, group, chosen.read(gamma, True), chosen.read(beta, True), plane)
                work.taken = taken
            rows.store(dst, y)
            rows.write(mean, means, dense=True)
            rows.write(variance, variances, dense=True)
        if reuse and dtype is float32:
            work.spend((src, count), (dst, count))


def _strips(work: Work, height: int, pitch: int, step: int, copies: int) -> Iterator[tuple[int, int]]:
    """The first column and the width of strips that leave room for so many copies."""
    fit, taken = work.free // (4 * copies * (height + 2)) // SIDE * SIDE, work.taken
    for strip in pieces(pitch, max(SIDE, min(aligned(step, SIDE), fit))):
        yield strip
        work.taken = taken


@library
def batch_norm(
    core: Core,
    dst: Tensor,
    mean: Tensor,
    variance: Tensor,
    src: Tensor,
    gamma: Tensor,
    beta: Tensor,
    epsilon: Number,
    fields: tuple[Any, ...],
    temp: Temp,
    basic: bool,
) -> None:
    """Down each column. `gamma` and `beta` have a value for each row, and the tiling's step counts columns."""
    name = "batch_norm"
    dtype = vector.require(core, name, FLOATS, dst, mean, variance, src, gamma, beta)
    height, _, pitch, step, factor, _ = tiling = _tiling(core, name, dtype, fields, basic)
    least = sizes.batch_norm(height, pitch, dtype.sizeof(), basic).least
    with working(
        core, name, temp, least, (dst, height * pitch), (src, height * pitch), (mean, pitch), (variance, pitch)
    ) as work:
        work.follow_tiling(tiling.room)
        whole = Rows(work, 0, height, pitch, pitch, 0)
        scales, shifts = whole.read(gamma, dense=True), whole.read(beta, dense=True)
        for first, width in _strips(work, height, pitch, step, 4):
            rows = Rows(work, 0, height, width, width, 0)
            y, spare = rows.do("move", rows.spare(), Grid(src[first:], pitch)), rows.spare()
            means = work.fold_rows("add", height, width, rows.do("muls", spare, y, factor))
            work.do("move", width, mean[first:], means.tensor)
            rows.do("mul", spare, rows.do("sub", y, y, means), y)
            variances = work.fold_rows("add", height, width, rows.do("muls", spare, spare, factor)).tensor
            work.do("move", width, variance[first:], variances)
            work.do("sqrt", width, variances, work.do("adds", width, variances, variances, epsilon))
            _scale_and_shift(rows, rows.do("div", y, y, Grid(variances, 0)), scales, shifts, width)
            rows.do("move", Grid(dst[first:], pitch), y)


@library
def layer_norm_grad(
    core: Core,
    dx: Tensor,
    normalised: Tensor,
    dy: Tensor,
    src: Tensor,
    variance: Tensor,
    mean: Tensor,
    gamma: Tensor,
    epsilon: Number,
    fields: tuple[Any, ...],
    temp: Temp,
    reuse: bool,
) -> None:
    """The gradient of LayerNorm's source, and that source as it was before gamma and beta."""
    name = "layer_norm_grad"
    dtype = vector.require(core, name, FLOATS, dx, normalised, dy, src, variance, mean, gamma)
    height, _, pitch, step, factor, _ = tiling = _tiling(core, name, dtype, fields)
    least, count = sizes.layer_norm_grad(height, pitch, dtype.sizeof(), reuse).least, height * pitch
    with working(core, name, temp, least, *((tensor, count) for tensor in (dx, normalised, dy, src))) as work:
        scales = weights(work, gamma, pitch)
        for rows in passes(work, *tiling[:3], step, 5):
            factors = rows.inverse_root(rows.read(variance, dense=True), epsilon)
            scaled = rows.do("mul", rows.spare(), rows.load(dy), scales)
            centred = rows.do("sub", rows.spare(), rows.load(src), rows.read(mean, dense=True))
            z, spare = rows.do("mul", centred, centred, factors), rows.spare()
            slope = rows.derive("muls", rows.reduce("add", rows.do("mul", spare, scaled, z)), factor)
            rows.do("sub", scaled, scaled, rows.do("mul", spare, z, slope))
            rows.do("sub", scaled, scaled, rows.derive("muls", rows.reduce("add", scaled), factor))
            rows.store(dx, rows.do("mul", scaled, scaled, factors))
            rows.store(normalised, z)
        if reuse and dtype is float32:
            work.spend((src, count), (dx, count), (normalised, count))


@library
def layer_norm_grad_beta(
    core: Core,
    d_gamma: Tensor,
    d_beta: Tensor,
    normalised: Tensor,
    dy: Tensor,
    fields: tuple[Any, ...],
    temp: Temp,
    reuse: bool,
) -> None:
    """The gradients of gamma and beta: sums down each column."""
    name = "layer_norm_grad_beta"
    dtype = vector.require(core, name, FLOATS, d_gamma, d_beta, normalised, dy)
    height, _, pitch, *_ = _tiling(core, name, dtype, fields)
    needs, count = sizes.layer_norm_grad_beta(height, pitch, dtype.sizeof()), height * pitch
    with working(
        core, name, temp, needs.least, (d_gamma, pitch), (d_beta, pitch), (normalised, count), (dy, count)
    ) as work:
        work.used = needs.most
        for first, width in _strips(work, height, pitch, pitch, 4):
            rows = Rows(work, 0, height, width, width, 0)
            z, grad = (rows.do("move", rows.spare(), Grid(tensor[first:], pitch)) for tensor in (normalised, dy))
            for result, terms in ((d_gamma, rows.do("mul", z, z, grad)), (d_beta, grad)):
                work.do("move", width, result[first:], work.fold_rows("add", height, width, terms).tensor)
        if reuse and dtype is float32:
            work.spend((dy, count), (d_gamma, pitch), (d_beta, pitch))


@library
def welford_update(
    core: Core,
    mean: Tensor,
    squares: Tensor,
    old_mean: Tensor,
    old_squares: Tensor,
    src: Tensor,
    settings: tuple[int, int, int, float],
    temp: Temp,
    reuse: bool,
    keeps_rest: bool,
) -> None:
    """One more sample for each lane. `settings` are the rows, their length, the lanes that count, and 1 / turn."""
    name, (height, pitch, count, share) = "welford_update", settings
    dtype = vector.require(core, name, FLOATS, src)
    vector.require(core, name, (float32,), mean, squares, old_mean, old_squares)
    require_rows(core, name, dtype, height, count, pitch)
    require(core, name, height == 1, "argument.library-welford-rows", rows=height)
    least = sizes.welford_update(count, dtype.sizeof(), reuse).least
    with working(
        core, name, temp, least, *((tensor, count) for tensor in (mean, squares, old_mean, old_squares, src))
    ) as work:
        step = min(max(work.room // least, 1), -(-count // LANES), work.free // (12 * LANES)) * LANES
        before, after, widened = (work.take(step) for _ in range(3))
        for new, old in ((mean, old_mean), (squares, old_squares)) if keeps_rest and count < pitch else ():
            if new.address != old.address:
                work.do("move", pitch, new, old)
        for first, n in pieces(count, step):
            x = work.do("move", n, widened, src[first:]) if dtype is float16 else src[first:]
            work.do("muls", n, after, work.do("sub", n, before, x, old_mean[first:]), share)
            work.do("sub", n, after, x, work.do("add", n, mean[first:], after, old_mean[first:]))
            work.do("add", n, squares[first:], work.do("mul", n, after, after, before), old_squares[first:])
        if reuse and dtype is float32:
            work.spend((src, count), (mean, count), (squares, count))


@library
def welford_finalize(
    core: Core,
    mean: Tensor,
    variance: Tensor,
    means: Tensor,
    squares: Tensor,
    counts: Tensor | None,
    settings: tuple[Any, ...],
    temp: Temp,
) -> None:
    """Merge the lanes. `settings` are those of WelfordFinalizePara. The rest of each result's block is 0."""
    name, (turns, width, head, head_lanes, tail, tail_lanes, per_lane, per_sample) = "welford_finalize", settings
    vector.require(core, name, (float32,), mean, variance, means, squares)
    require_rows(core, name, float32, 1, width, width)
    holds = counts is not None or (head_lanes + tail_lanes == width and bool(tail or not tail_lanes))
    require(
        core, name, holds, "argument.library-welford-lanes", head=head_lanes, tail=tail_lanes, width=width, count=tail
    )
    spans = (mean, PER_BLOCK), (variance, PER_BLOCK), (means, width), (squares, width)
    with working(core, name, temp, sizes.welford_finalize(width).least, *spans) as work:
        rows, samples = Rows(work, 0, 1, width, width, 0), work.grid(1, width)
        if counts is not None:
            vector.require(core, name, (int32,), counts)
            rows.do("move", samples, Grid(counts, width))
        else:
            rows.do("fill", samples, tail if tail_lanes else turns)
            work.do("fill", head_lanes if tail_lanes else 0, samples.tensor, head)
        spare, x = rows.spare(), Grid(means, width)
        if counts is None and not tail_lanes:
            rows.do("muls", spare, x, per_lane)
        else:
            rows.do("muls", spare, rows.do("mul", spare, x, samples), per_sample)
        rows.do("sub", spare, x, merged := rows.reduce("add", spare))
        rows.do("add", spare, rows.do("mul", spare, rows.do("mul", spare, spare, spare), samples), Grid(squares, width))
        for tensor, statistic in (
            (mean, merged),
            (variance, rows.reduce("add", rows.do("muls", spare, spare, per_sample))),
        ):
            work.do("move", 1, work.do("fill", PER_BLOCK, tensor, 0), statistic.tensor)
