"""Softmax and RMSNorm along the last axis, in float32.

A tile holds whole rows. With several, each instruction takes 64 columns of all of them, a repeat for each row. A row
too long for a repeat stride to step over is a tile by itself, and the repeats run along it.
"""

from dataclasses import dataclass

from npusim import asc
from npusim.asc import GlobalAddress, LocalTensor
from npusim.errors import InputError
from npusim.kernels.arithmetic import align, ceil_div, smaller
from npusim.kernels.attention.operands import FLOATS, Tensor, new_output, real, tensor
from npusim.kernels.basic.formulas import Formula
from npusim.kernels.basic.tiles import block_count, convert, converted, load_rows, store_rows
from npusim.kernels.binding import bind
from npusim.runtime import current_device
from npusim.runtime.arguments import Argument
from npusim.runtime.transfers import packed
from npusim.tensors import without_gradient

LANES = 64
MOST_REPEATS = 255
MOST_ROWS = 120
LONGEST_STRIDE = 255 * 8  # floats
ROW_FLOATS = LANES + 1 + 8  # for each row: its lanes folded together, its value, and that value spread over a block


@dataclass(frozen=True)
class Plan:
    rows: int
    columns: int
    pitch: int
    tile_rows: int
    buffers: int
    epsilon: float | None
    """None for softmax."""


# These two are not jit functions, because pyasc builds each of those for one constant only.
def reduce_rows(
    maximum: bool, dst: LocalTensor, x: LocalTensor, lanes: LocalTensor, rows: int, columns: int, pitch: int
) -> None:
    """Each row's maximum or sum."""
    if pitch > LONGEST_STRIDE:
        (asc.reduce_max if maximum else asc.reduce_sum)(dst, x, lanes, columns)
        return
    stride = pitch // 8
    if columns > LANES:
        asc.adds(lanes, x, 0.0, LANES, rows, asc.UnaryRepeatParams(1, 1, 8, stride))
        strides = asc.BinaryRepeatParams(1, 1, 1, 8, 8, stride)
        for column in range(LANES, columns, LANES):
            (asc.max if maximum else asc.add)(lanes, lanes, x[column:], min(LANES, columns - column), rows, strides)
        x, stride = lanes, 8
    if maximum:
        asc.whole_reduce_max(dst, x, min(columns, LANES), rows, 1, 1, stride, asc.ReduceOrder.ORDER_ONLY_VALUE)
    else:
        asc.whole_reduce_sum(dst, x, min(columns, LANES), rows, 1, 1, stride)


def apply_to_rows(
    instruction: Formula, x: LocalTensor, values: LocalTensor, spread: LocalTensor, rows: int, pitch: int
) -> None:
    """Combine each row with its own value, in place."""
    asc.brcb(spread, values, ceil_div(rows, 8), asc.BrcbRepeatParams(1, 8))
    if pitch > LONGEST_STRIDE:
        instruction(x, x, spread, LANES, pitch // LANES, asc.BinaryRepeatParams(1, 1, 0, 8, 8, 0))
        return
    strides = asc.BinaryRepeatParams(1, 1, 0, pitch // 8, pitch // 8, 1)
    for column in range(0, pitch, LANES):
        instruction(x[column:], x[column:], spread, min(LANES, pitch - column), rows, strides)


@asc.jit  # npusim: ignore[portability]
def rowwise_kernel(x: GlobalAddress, weight: GlobalAddress, z: GlobalAddress, plan: asc.ConstExpr[Plan]) -> None:
    x_gm, z_gm, size, slots = bind(x), bind(z), plan.tile_rows * plan.pitch, align(plan.tile_rows, 8)
    pipe, x_in, z_out = asc.TPipe(), asc.TQue(asc.TPosition.VECIN, 1), asc.TQue(asc.TPosition.VECOUT, 1)
    work, for_rows = asc.TBuf(asc.TPosition.VECCALC), asc.TBuf(asc.TPosition.VECCALC)
    pipe.init_buffer(x_in, plan.buffers, size * x.dtype.sizeof())
    pipe.init_buffer(z_out, plan.buffers, size * x.dtype.sizeof())
    pipe.init_buffer(work, (1 if plan.epsilon is None else 3) * size * 4)
    pipe.init_buffer(for_rows, slots * ROW_FLOATS * 4)
    wide, lanes = work.get(asc.float32), for_rows.get(asc.float32)
    squares, weights, values, spread = (
        wide[size:],
        wide[2 * size :],
        lanes[slots * LANES :],
        lanes[slots * (LANES + 1) :],
    )
    if plan.epsilon is not None:
        staged = x_in.alloc_tensor(x.dtype)
        load_rows(staged, bind(weight), 1, plan.columns, plan.columns, plan.pitch)
        x_in.enque(staged)
        staged = x_in.deque(x.dtype)
        for row in range(plan.tile_rows):
            convert(weights[row * plan.pitch :], staged, plan.pitch)
        x_in.free_tensor(staged)

    for row in range(asc.get_block_idx() * plan.tile_rows, plan.rows, asc.get_block_num() * plan.tile_rows):
        rows, start = smaller(plan.tile_rows, plan.rows - row), asc.number(row, asc.int64) * plan.columns
        count = rows * plan.pitch
        x_tile = x_in.alloc_tensor(x.dtype)
        load_rows(x_tile, x_gm[start:], rows, plan.columns, plan.columns, plan.pitch)
        x_in.enque(x_tile)

        x_tile = x_in.deque(x.dtype)
        tile = converted(wide, x_tile, count)
        if plan.epsilon is None:
            reduce_rows(True, values, tile, lanes, rows, plan.columns, plan.pitch)
            apply_to_rows(asc.sub, tile, values, spread, rows, plan.pitch)
            asc.exp(tile, tile, count)
            reduce_rows(False, values, tile, lanes, rows, plan.columns, plan.pitch)
        else:
            asc.mul(squares, tile, tile, count)
            reduce_rows(False, values, squares, lanes, rows, plan.columns, plan.pitch)
            asc.muls(values, values, 1 / plan.columns, rows)
            asc.adds(values, values, plan.epsilon, rows)
            asc.sqrt(values, values, rows)
            asc.mul(tile, tile, weights, count)
        apply_to_rows(asc.div, tile, values, spread, rows, plan.pitch)
        z_tile = z_out.alloc_tensor(x.dtype)
        convert(z_tile, tile, count)
        z_out.enque(z_tile)
        x_in.free_tensor(x_tile)

        z_tile = z_out.deque(x.dtype)
        store_rows(z_gm[start:], z_tile, rows, plan.columns, plan.columns, plan.pitch)
        z_out.free_tensor(z_tile)


def softmax(x: Tensor, *, cores: int | None = None) -> Tensor:
    """Softmax along the last axis, on the current device. A row must fit in UB."""
    source = packed(tensor(x, "x", FLOATS))
    return without_gradient(_launch(x, source, source, None, cores), "softmax", x)


def rms_norm(x: Tensor, weight: Tensor, epsilon: float = 1e-6, *, cores: int | None = None) -> Tensor:
    """x * weight / sqrt(mean(x^2) + epsilon) along the last axis, on the current device. A row must fit in UB."""
    source = packed(tensor(x, "x", FLOATS))
    weights = packed(tensor(weight, "weight", (source.dtype,)))
    if weights.shape != source.shape[-1:]:
        raise InputError(f"weight must have the shape {source.shape[-1:]} of x's last axis, not {weights.shape}")
    return without_gradient(_launch(x, source, weights, real(epsilon, "epsilon"), cores), "rms_norm", x, weight)


def _launch(given: Tensor, x: Argument, weight: Argument, epsilon: float | None, cores: int | None) -> Tensor:
    if not x.ndim:
        raise InputError("x must have at least one axis")
    out, result = new_output(x.shape, x.dtype, given)
    if not x.size:
        return result
    columns, rows = x.shape[-1], x.size // x.shape[-1]
    pitch = align(columns, 16 if align(columns, 16) <= LONGEST_STRIDE else LANES)
    room, work = current_device().chip.memory["UB"] - 8 * ROW_FLOATS * 4, 4 if epsilon is None else 12
    buffers = 2 if pitch * (work + 4 * x.dtype.itemsize) <= room else 1
    each = work + 2 * buffers * x.dtype.itemsize
    if pitch > (longest := min(room // each // LANES, MOST_REPEATS) * LANES):
        raise InputError(f"a row of {columns:,} elements does not fit in UB: this kernel takes up to {longest:,}")
    blocks = block_count(cores, rows)
    fitting = 1 if pitch > LONGEST_STRIDE else max(room // (pitch * each + ROW_FLOATS * 4), 1)
    plan = Plan(rows, columns, pitch, min(fitting, MOST_ROWS, -(-rows // blocks)), buffers, epsilon)
    rowwise_kernel[min(blocks, -(-rows // plan.tile_rows))](x, weight, out, plan)
    return result
