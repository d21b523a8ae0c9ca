"""npu_rotary_mul: y = x * cos + rotate(x) * sin, where rotate swaps pairs of columns and negates the first of each.

A Gather does the swap, so halves need not start on blocks, and both modes differ only in its table. A tile's rows run
along one leading axis of x. The other two are walked with those that share a tile of cos and sin innermost.
"""

import math
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from npusim import asc
from npusim.asc import GlobalAddress
from npusim.errors import InputError
from npusim.kernels.attention.operands import FLOATS, Tensor, new_output, refuse_two_devices, tensor
from npusim.kernels.basic.elementwise import cast
from npusim.kernels.basic.multiplication import matmul
from npusim.kernels.basic.staging import Grid, Staging, cores_for, my_share
from npusim.kernels.binding import bind
from npusim.kernels.decoder.calls import floats, shaped
from npusim.runtime.arguments import Argument, as_argument
from npusim.tensors import is_torch, with_gradient, without_gradient

BUFFERS = 9
WIDEST, MOST_SHARERS, MOST_SUMMED = 894, 999, 1024
# The leading axes of x that cos and sin may have, by mode and rank: 11SD, 1S1D and S11D, and more for "half".
LAYOUTS = {
    ("half", 4): ("001", "010", "100", "101", "110", "111"),
    ("half", 3): ("10", "11"),
    ("interleave", 4): ("001", "010", "100"),
    ("interleave", 3): ("10",),
}
Axis = tuple[int, int, int]  # a length, and the strides of x and of cos


@dataclass(frozen=True)
class Plan:
    grid: Grid
    along: Axis
    """That of a tile's rows."""
    outer: tuple[Axis, ...]
    """The others, innermost first."""
    run: int
    """Tiles that one core does in a row, with the same cos and sin."""
    backward: bool
    reads_other: bool

    def offsets(self, number: int) -> tuple[int, int]:
        """Of a matrix of x and of cos."""
        x = table = 0
        for length, x_stride, table_stride in self.outer:
            number, index = divmod(number, length)
            x, table = x + index * x_stride, table + index * table_stride
        return x, table

    @property
    def jobs(self) -> int:
        """How many runs there are."""
        return self.grid.down * math.prod(length for length, _, _ in self.outer) // self.run


@asc.jit  # npusim: ignore[portability]
def rotary_kernel(
    x: GlobalAddress, cos: GlobalAddress, sin: GlobalAddress, other: GlobalAddress, partners: GlobalAddress,
    signs: GlobalAddress, y: GlobalAddress, d_cos: GlobalAddress, d_sin: GlobalAddress, plan: asc.ConstExpr[Plan],
) -> None:  # fmt: skip
    """Forward, `other` is rotate(x) if that is given. Backward, x is dy, y is dx, and `other` the forward's input."""
    grid, (_, x_pitch, table_pitch), sums_tables = plan.grid, plan.along, plan.backward and plan.reads_other
    staging = Staging(asc.TPipe(), BUFFERS, grid)
    index, sign, cosines, sines, values, swapped, spare, cos_sum, sin_sum = staging.buffers
    index, whole = index.reinterpret_cast(asc.int32), grid.tile(0, 0)._replace(columns=grid.pitch)
    staging.load(index, bind(partners), whole, grid.pitch)
    staging.load(sign, bind(signs), whole, grid.pitch)
    index = index.reinterpret_cast(asc.uint32)

    for job in my_share(plan.jobs):
        run, band = divmod(job, grid.down)
        tile, (_, table_at) = grid.tile(band, 0), plan.offsets(run * plan.run)
        count = tile.count
        staging.load(cosines, bind(cos + table_at), tile, table_pitch)
        staging.load(sines, bind(sin + table_at), tile, table_pitch)
        asc.mul(sines, sines, sign, count)
        if sums_tables:
            asc.duplicate(cos_sum, 0.0, count)
            asc.duplicate(sin_sum, 0.0, count)

        for number in range(run * plan.run, (run + 1) * plan.run):
            at, _ = plan.offsets(number)
            staging.load(values, bind(x + at), tile, x_pitch)
            if sums_tables:
                staging.load(spare, bind(other + at), tile, x_pitch)
                asc.gather(swapped, spare, index, 0, count)
                asc.mul_add_dst(cos_sum, values, spare, count)
                asc.mul_add_dst(sin_sum, values, swapped, count)
            if plan.backward:  # the same steps in the other order
                asc.mul(spare, values, sines, count)
                asc.gather(swapped, spare, index, 0, count)
            else:
                if plan.reads_other:
                    staging.load(swapped, bind(other + at), tile, x_pitch)
                else:
                    asc.gather(swapped, values, index, 0, count)
                asc.mul(swapped, swapped, sines, count)
            asc.mul(values, values, cosines, count)
            asc.add(values, values, swapped, count)
            staging.store(bind(y + at), values, tile, x_pitch)

        if sums_tables:
            asc.mul(sin_sum, sin_sum, sign, count)
            staging.store(bind(d_cos + table_at), cos_sum, tile, table_pitch)
            staging.store(bind(d_sin + table_at), sin_sum, tile, table_pitch)


def npu_rotary_mul(input: Tensor, r1: Tensor, r2: Tensor, rotary_mode: str = "half", rotate: Tensor = None) -> Tensor:
    """input * r1 + rotate(input) * r2, for cosines r1 and sines r2.

    rotary_mode: "half" pairs column i with i + D / 2, and "interleave" pairs neighbours.
    rotate: a [D, D] matrix to multiply by instead. With it there is no gradient.
    """
    refuse_two_devices(locals())
    x, cos, sin = _checked(input, r1, r2, rotary_mode)
    if rotate is not None:
        matrix = shaped(rotate, "rotate, like input,", x.shape[-1:] * 2, [x.dtype])
        shape = (math.prod(x.shape[:-1]), x.shape[-1])
        rows = replace(x, shape=shape, array=None if x.array is None else x.array.reshape(shape))
        y, *_ = _launch(input, x, cos, sin, as_argument(matmul(rows, matrix, dtype=np.float32)), None, backward=False)
        return without_gradient(y, "npu_rotary_mul with a rotate matrix", input, r1, r2)

    def backward(saved: dict[str, Any], wanting: list[str], dy: Tensor) -> dict[str, Tensor]:
        gradients = _gradients(dy, **saved, rotary_mode=rotary_mode, of_tables=wanting != ["input"])
        return dict(zip(("input", "r1", "r2"), gradients, strict=True))

    y, *_ = _launch(input, x, cos, sin, None, rotary_mode, backward=False)
    return with_gradient([y], {"input": input, "r1": r1, "r2": r2}, backward)[0]


def npu_rotary_mul_backward(
    grad: Tensor, input: Tensor, r1: Tensor, r2: Tensor, rotary_mode: str = "half"
) -> tuple[Tensor, Tensor, Tensor]:
    """Returns (dx, dr1, dr2).

    Unless a torch r1 or r2 requires a gradient, the card leaves anything in the last two, and we leave NaN.
    """
    refuse_two_devices(locals())
    of_tables = any(not is_torch(table) or table.requires_grad for table in (r1, r2))
    dx, d_cos, d_sin = _gradients(grad, input, r1, r2, rotary_mode, of_tables)
    return without_gradient(dx, "npu_rotary_mul_backward", grad, r1, r2), d_cos, d_sin


def _gradients(grad: Tensor, input: Tensor, r1: Tensor, r2: Tensor, rotary_mode: str, of_tables: bool) -> list[Tensor]:
    x, cos, sin = _checked(input, r1, r2, rotary_mode)
    if of_tables and x.size > MOST_SUMMED * cos.size:
        raise InputError(f"for the gradients of r1 and r2, B * N may be {MOST_SUMMED:,}, not {x.size // cos.size:,}")
    dy = _in_type(shaped(grad, "grad, like input,", x.shape, FLOATS), x.dtype)
    return _launch(input, dy, cos, sin, x if of_tables else None, rotary_mode, backward=True)


def _checked(input: Tensor, r1: Tensor, r2: Tensor, mode: str) -> tuple[Argument, Argument, Argument]:
    if mode not in ("half", "interleave"):
        raise InputError(f'rotary_mode must be "half" or "interleave", not {mode!r}')
    x = floats(tensor(input, "input", FLOATS, (3, 4)), "input", may_be_empty=True)
    cos = floats(r1, "r1", may_be_empty=True)
    sin, (*leading, width) = shaped(r2, "r2, like r1,", cos.shape, FLOATS), x.shape
    if width % 2 or width > WIDEST:
        raise InputError(f"the last axis of input must be even and at most {WIDEST}, not {width}")
    shapes = [
        (*(length if kept == "1" else 1 for length, kept in zip(leading, layout, strict=True)), width)
        for layout in LAYOUTS[mode, x.ndim]
    ]
    if cos.shape not in shapes:
        choices = " or ".join(map(str, dict.fromkeys(shapes)))
        raise InputError(
            f"in {mode} mode with an input of shape {x.shape}, r1 and r2 must be {choices}, not {cos.shape}"
        )
    sharers = [length for length, own in zip(x.shape, cos.shape, strict=True) if own != length]
    if (count := math.prod(sharers) if mode == "interleave" else max(sharers, default=1)) > MOST_SHARERS:
        axes = "B * N" if mode == "interleave" else "B and N"
        raise InputError(f"in {mode} mode {axes} must be at most {MOST_SHARERS}, not {count:,}: split the batch")
    return x, _in_type(cos, x.dtype), _in_type(sin, x.dtype)


def _in_type(x: Argument, dtype: np.dtype) -> Argument:
    """torch_npu casts to the input's type before it calls the operator."""
    return x if x.dtype == dtype else as_argument(cast(x, dtype))


def _launch(
    source: Tensor, x: Argument, cos: Argument, sin: Argument, other: Argument | None, mode: str | None, backward: bool
) -> list[Tensor]:
    """[y, d_cos, d_sin]. Without a mode, `other` is rotated already."""
    sums_tables = backward and other is not None
    made = [new_output(x.shape, x.dtype, source)]
    made += [new_output(cos.shape if backward else [0], x.dtype, source, None if sums_tables else 0) for _ in "cs"]
    outputs, results = zip(*made, strict=True)
    if x.size:
        plan = _plan(x.shape, cos.shape, backward, other is not None)
        tables = _tables(plan.grid, mode)
        rotary_kernel[min(cores_for(x.size), plan.jobs)](x, cos, sin, other or x, *tables, *outputs, plan)
    return list(results)


def _plan(shape: tuple[int, ...], table: tuple[int, ...], backward: bool, reads_other: bool) -> Plan:
    sums_tables, cores = backward and reads_other, cores_for(math.prod(shape))
    axes: list[Axis] = [
        (length, math.prod(shape[at + 1 :]), math.prod(table[at + 1 :]) if table[at] == length else 0)
        for at, length in enumerate(shape[:-1])
    ]
    # Rows that share their cos would have to be summed, so for its gradient they go in tiles of their own.
    along = max((axis for axis in axes if axis[2] or not sums_tables), default=(1, shape[-1], shape[-1]))
    if along in axes:
        axes.remove(along)
    sharers, matrices = math.prod(axis[0] for axis in axes if not axis[2]), math.prod(axis[0] for axis in axes)
    run = sharers if sums_tables or along[0] * matrices >= 16 * cores * sharers else 1
    grid = Grid.of(along[0], shape[-1], BUFFERS, -(-cores * run // matrices))
    return Plan(grid, along, tuple(sorted(axes, key=lambda axis: axis[2])), run, backward, reads_other)


def _tables(grid: Grid, mode: str | None) -> tuple[np.ndarray, np.ndarray]:
    """For each element of a tile, its partner's offset in bytes and its sign. The padding is its own partner."""
    partners, signs = np.arange(grid.pitch), np.ones(grid.pitch, np.float32)
    if mode is not None:
        columns = np.arange(grid.columns)
        first, second = columns.reshape(2, -1) if mode == "half" else columns.reshape(-1, 2).T
        partners[first], partners[second], signs[first] = second, first, -1
    offsets = 4 * (partners + grid.pitch * np.arange(grid.height)[:, None])
    return offsets.astype(np.int32), np.tile(signs, grid.height)
