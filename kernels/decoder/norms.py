"""npu_rms_norm and npu_add_rms_norm: y = x * rstd * gamma, where rstd = 1 / sqrt(mean(x^2) + epsilon) of each row.

A row takes two passes, one for its mean and one to apply that. If it fits in a tile, it is loaded only once.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np

from npusim import asc
from npusim.asc import GlobalAddress, LocalTensor
from npusim.errors import InputError
from npusim.kernels.arithmetic import align, ceil_div
from npusim.kernels.attention.operands import Tensor, new_output, real, refuse_two_devices
from npusim.kernels.basic.rowwise import LANES, apply_to_rows, reduce_rows
from npusim.kernels.basic.staging import ROW_VALUES, Grid, Staging, Tile, cores_for, my_share
from npusim.kernels.basic.tiles import block_count
from npusim.kernels.binding import bind
from npusim.kernels.decoder.calls import floats, shaped
from npusim.runtime.arguments import Argument
from npusim.tensors import with_gradient, without_gradient

FLOAT32 = np.dtype(np.float32)
BUFFERS, GRAD_BUFFERS = 3, 4


@dataclass(frozen=True)
class Plan:
    grid: Grid
    adds: bool
    epsilon: float = 0.0
    strips: Grid | None = None
    """For gamma's gradient: the same matrix, in a strip of columns for each core."""


class Rows:
    """In a kernel: a mean and a factor for each row of a tile."""

    def __init__(self, pipe: asc.TPipe, height: int) -> None:
        room, slots = asc.TBuf(asc.TPosition.VECCALC), align(height, 8)
        pipe.init_buffer(room, slots * ROW_VALUES * 4)
        self.mean = room.get(asc.float32)
        self.rstd, self.part, self.lanes, self.spread = (self.mean[slots * at :] for at in (1, 2, 3, 3 + LANES))

    def add_to_mean(self, x: LocalTensor, tile: Tile, columns: int) -> None:
        """A row's first tile starts it afresh."""
        reduce_rows(False, self.part, x, self.lanes, tile.rows, tile.columns, tile.pitch)
        (asc.axpy if tile.column else asc.muls)(self.mean, self.part, 1 / columns, tile.rows)

    def scale(self, x: LocalTensor, factors: LocalTensor, tile: Tile) -> None:
        """In place."""
        apply_to_rows(asc.mul, x, factors, self.spread, tile.rows, tile.pitch)


@asc.jit  # npusim: ignore[portability]
def rms_norm_kernel(
    x1: GlobalAddress, x2: GlobalAddress, gamma: GlobalAddress, y: GlobalAddress, rstd: GlobalAddress,
    total: GlobalAddress, plan: asc.ConstExpr[Plan],
) -> None:  # fmt: skip
    pipe, grid, width = asc.TPipe(), plan.grid, plan.grid.columns
    staging, rows = Staging(pipe, BUFFERS, grid), Rows(pipe, grid.height)
    x, weights, spare = staging.buffers

    def load(tile: Tile) -> None:
        staging.load(x, bind(x1), tile, width)
        if plan.adds:
            staging.load(spare, bind(x2), tile, width)
            asc.add(x, x, spare, tile.count)

    if grid.across == 1:
        staging.load(weights, bind(gamma), grid.tile(0, 0), 0)
    for band in my_share(grid.down):
        tiles = [grid.tile(band, index) for index in range(grid.across)]
        for tile in tiles:
            load(tile)
            if plan.adds:
                staging.store(bind(total), x, tile, width)
            asc.mul(spare, x, x, tile.count)
            rows.add_to_mean(spare, tile, width)
        asc.adds(rows.mean, rows.mean, plan.epsilon, tile.rows)
        asc.sqrt(rows.mean, rows.mean, tile.rows)
        asc.duplicate(rows.rstd, 1.0, tile.rows)
        asc.div(rows.rstd, rows.rstd, rows.mean, tile.rows)  # Rsqrt has too few bits
        staging.store(bind(rstd), rows.rstd, tile.of_rows, 0)

        for tile in tiles:
            if grid.across > 1:
                load(tile)
                staging.load(weights, bind(gamma), tile, 0)
            rows.scale(x, rows.rstd, tile)
            asc.mul(x, x, weights, tile.count)
            staging.store(bind(y), x, tile, width)


@asc.jit  # npusim: ignore[portability]
def rms_norm_grad_kernel(
    dy: GlobalAddress, x: GlobalAddress, gamma: GlobalAddress, rstd: GlobalAddress, d_total: GlobalAddress,
    dx: GlobalAddress, d_gamma: GlobalAddress, plan: asc.ConstExpr[Plan],
) -> None:  # fmt: skip
    """With n = x * rstd and g = dy * gamma, dx = rstd * (g - n * mean(g * n)). d_gamma is the sum of dy * n."""
    pipe, grid, strips, width = asc.TPipe(), plan.grid, plan.strips or plan.grid, plan.grid.columns
    staging, rows = Staging(pipe, GRAD_BUFFERS, grid, strips), Rows(pipe, max(grid.height, strips.height))
    normed, slope, weights, spare = staging.buffers

    def load(tile: Tile) -> None:
        staging.load(rows.rstd, bind(rstd), tile.of_rows, 0)
        staging.load(normed, bind(x), tile, width)
        rows.scale(normed, rows.rstd, tile)
        staging.load(slope, bind(dy), tile, width)

    def load_weighted(tile: Tile) -> None:
        load(tile)
        if grid.across > 1:
            staging.load(weights, bind(gamma), tile, 0)
        asc.mul(slope, slope, weights, tile.count)

    if grid.across == 1:
        staging.load(weights, bind(gamma), grid.tile(0, 0), 0)
    for band in my_share(grid.down):
        tiles = [grid.tile(band, index) for index in range(grid.across)]
        for tile in tiles:
            load_weighted(tile)
            asc.mul(spare, slope, normed, tile.count)
            rows.add_to_mean(spare, tile, width)
        for tile in tiles:
            if grid.across > 1:
                load_weighted(tile)
            rows.scale(normed, rows.mean, tile)
            asc.sub(slope, slope, normed, tile.count)
            rows.scale(slope, rows.rstd, tile)
            if plan.adds:  # the sum was a result too
                staging.load(spare, bind(d_total), tile, width)
                asc.add(slope, slope, spare, tile.count)
            staging.store(bind(dx), slope, tile, width)

    # One core sums a column from top to bottom, so the result does not depend on which core is first.
    for index in my_share(strips.across):
        first = strips.tile(0, index)
        asc.duplicate(spare, 0.0, first.count)
        for band in range(strips.down):
            load(tile := strips.tile(band, index))
            asc.mul_add_dst(spare, slope, normed, tile.count)
        left = first.rows
        while half := left // 2:
            left -= half
            asc.add(spare, spare, spare[left * first.pitch :], half * first.pitch)
        staging.store(bind(d_gamma), spare, first._replace(rows=1), 0)


def npu_rms_norm(self: Tensor, gamma: Tensor, epsilon: float = 1e-6) -> tuple[Tensor, Tensor]:
    """Returns (y, rstd), over the last axes, which are those of gamma. gamma has x's type, or float32."""
    refuse_two_devices(locals())
    x = floats(self, "self", may_be_empty=True)
    y, rstd, _ = _launch(self, x, None, _weights(gamma, x, FLOAT32), epsilon)

    def backward(saved: dict[str, Any], wanting: list[str], dy: Tensor) -> dict[str, Tensor]:
        return dict(zip(("self", "gamma"), npu_rms_norm_backward(dy, **saved), strict=True))

    return with_gradient([y], {"self": self, "gamma": gamma, "rstd": rstd}, backward)[0], rstd


def npu_add_rms_norm(x1: Tensor, x2: Tensor, gamma: Tensor, epsilon: float = 1e-6) -> tuple[Tensor, Tensor, Tensor]:
    """Returns (y, rstd, x) for x = x1 + x2. All three tensors have one type."""
    refuse_two_devices(locals())
    first = floats(x1, "x1")
    second = shaped(x2, "x2, like x1,", first.shape, [first.dtype])
    y, rstd, x = _launch(x1, first, second, _weights(gamma, first), epsilon)

    def backward(saved: dict[str, Any], wanting: list[str], dy: Tensor, d_total: Tensor) -> dict[str, Tensor]:
        dx, d_gamma = _launch_gradient(dy, saved["x"], saved["gamma"], saved["rstd"], d_total)
        return {"x1": dx, "x2": dx.clone(), "gamma": d_gamma}

    y, x = with_gradient([y, x], {"gamma": gamma, "rstd": rstd, "x": x}, backward, unsaved={"x1": x1, "x2": x2})
    return y, rstd, x


def npu_rms_norm_backward(dy: Tensor, self: Tensor, gamma: Tensor, rstd: Tensor) -> tuple[Tensor, Tensor]:
    """Returns (dx, dgamma). dgamma is float32."""
    refuse_two_devices(locals())
    dx, d_gamma = _launch_gradient(dy, self, gamma, rstd, None)
    return without_gradient(dx, "npu_rms_norm_backward", dy, self, gamma), d_gamma


def _weights(gamma: Tensor, x: Argument, *other_types: np.dtype) -> Argument:
    weights = floats(gamma, "gamma", [x.dtype, *other_types], may_be_empty=True)
    if weights.shape != x.shape[-weights.ndim :]:
        raise InputError(f"gamma must have the shape of the last axes of x, {x.shape}, not {weights.shape}")
    return weights


def _rstd_shape(x: Argument, gamma: Argument) -> tuple[int, ...]:
    return x.shape[: -gamma.ndim] + (1,) * gamma.ndim


def _launch(source: Tensor, x1: Argument, x2: Argument | None, gamma: Argument, epsilon: float) -> list[Tensor]:
    shapes = [(x1.shape, x1.dtype), (_rstd_shape(x1, gamma), FLOAT32), (x1.shape if x2 else [0], x1.dtype)]
    outputs, results = zip(*(new_output(shape, dtype, source) for shape, dtype in shapes), strict=True)
    if (epsilon := real(epsilon, "epsilon")) < 0:
        raise InputError(f"epsilon must not be negative, not {epsilon}")
    if x1.size:
        rows = x1.size // gamma.size
        grid = Grid.of(rows, gamma.size, BUFFERS, cores_for(x1.size))
        rms_norm_kernel[block_count(None, grid.down)](x1, x2 or x1, gamma, *outputs, Plan(grid, bool(x2), epsilon))
    return list(results)


def _launch_gradient(dy: Tensor, source: Tensor, gamma: Tensor, rstd: Tensor, d_total: Tensor) -> tuple[Tensor, Tensor]:
    x = floats(source, "self", may_be_empty=True)
    weights, slope = _weights(gamma, x, FLOAT32), shaped(dy, "dy, like self,", x.shape, [x.dtype])
    factors = shaped(rstd, "rstd", _rstd_shape(x, weights), [FLOAT32])
    extra = slope if d_total is None else floats(d_total, "the sum's gradient")
    (dx_out, dx), (gamma_out, d_gamma) = (
        new_output(x.shape, x.dtype, source),
        new_output(weights.shape, FLOAT32, source),
    )
    if x.size:
        rows, columns, cores = x.size // weights.size, weights.size, cores_for(x.size)
        grid = Grid.of(rows, columns, GRAD_BUFFERS, cores)
        strips = Grid.of(rows, columns, GRAD_BUFFERS, widest=min(align(ceil_div(columns, cores)), grid.pitch))
        rms_norm_grad_kernel[min(cores, max(grid.down, strips.across))](
            slope, x, weights, factors, extra, dx_out, gamma_out, Plan(grid, d_total is not None, strips=strips)
        )
    return dx, d_gamma
