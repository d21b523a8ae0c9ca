"""The vendor's operators, whose tilings are not published: npusim's own kernels stand in for them."""

import math
from collections.abc import Callable
from dataclasses import replace

import numpy as np

from calibration.estimates import DIRTY, Estimate, Term, extrapolated, launches, with_l2
from calibration.rows import Row, dtype_of, shape_of
from npusim import InputError, asc, placeholder
from npusim.kernels.arithmetic import align, ceil_div
from npusim.kernels.basic import formulas
from npusim.kernels.basic.elementwise import cast, elementwise, swiglu
from npusim.kernels.basic.multiplication import matmul_kernel, plan_matmul
from npusim.kernels.basic.rowwise import rms_norm, softmax
from npusim.kernels.basic.tiles import block_count
from npusim.kernels.basic.transposition import transpose
from npusim.kernels.binding import bind
from npusim.runtime import current_device
from npusim.runtime.arguments import Argument

MOST_L2_FILLS = 2  # the inputs of one launch are at most so many times L2
MOST_BLOCKS = 1600
MOST_STEPS = 24_000  # Mmads that one launch simulates
ZEROS_TILE = 8192  # float32
Operator = Callable[..., object]


@asc.jit
def zeros_kernel(z: asc.GlobalAddress, tile: int, tiles: int) -> None:
    zeros = asc.LocalTensor(asc.float32, asc.TPosition.VECOUT, 0, tile)
    asc.duplicate(zeros, 0.0, tile)
    asc.set_flag(asc.HardEvent.V_MTE3, 0)
    asc.wait_flag(asc.HardEvent.V_MTE3, 0)
    for number in range(asc.get_block_idx(), tiles, asc.get_block_num()):
        asc.data_copy(bind(z + asc.number(number, asc.int64) * tile), zeros, tile)


def _zeros(x: Argument, cores: int | None) -> None:
    tile = min(align(ceil_div(x.nbytes, 4)), ZEROS_TILE)
    tiles = ceil_div(x.nbytes, 4 * tile)
    zeros_kernel[block_count(cores, tiles)](placeholder(tiles * tile, np.float32), tile, tiles)


def _around(x: Argument, axis: int) -> tuple[int, int, int]:
    axis %= x.ndim
    return math.prod(x.shape[:axis]), x.shape[axis], math.prod(x.shape[axis + 1 :])


def _softmax(x: Argument, axis: int, cores: int | None) -> None:
    """Along another axis than the last, it lies between two transposes."""
    shape = _around(x, axis)
    if shape[2] == 1:
        softmax(placeholder(shape[:2], x.dtype), cores=cores)
    else:
        transpose(softmax(transpose(placeholder(shape, x.dtype), (0, 2, 1))), (0, 2, 1))


def _swiglu(x: Argument, axis: int, cores: int | None) -> None:
    rows = _around(x, axis)[0]
    swiglu(placeholder((rows, x.size // rows), x.dtype), cores=cores)


def _transpose(x: Argument, order: tuple[int, ...], cores: int | None) -> None:
    if x.dtype.itemsize == 8:
        x, order = placeholder((*x.shape, 2), np.int32), (*order, x.ndim)
    transpose(x, order, cores=cores)


def _permutation(shape: tuple[int, ...], result: tuple[int, ...]) -> tuple[int, ...]:
    """The first that gives the result's shape and moves something."""
    if sorted(shape) != sorted(result):
        raise InputError(f"{result} is not a permutation of {shape}")
    order: list[int] = []
    for length in result:
        order.append(next(axis for axis, own in enumerate(shape) if own == length and axis not in order))
    return tuple(order) if order != sorted(order) else (*order[:-2], *order[:-3:-1])


def _operator(row: Row, shape: tuple[int, ...]) -> Operator:
    """It is called with the inputs, and the keyword `cores`."""
    name, axis, out = row["op"], row.value("dim", -1), row.says(r"out_dtype=(\w+)")
    row.says("epsilon|^out=")
    if name == "gelu" and (form := row.says(r"approximate=(\w+)")) and form[1] == "tanh":
        name = "gelu_tanh"
    if name in formulas.UNARY | formulas.BINARY | formulas.ACTIVATIONS:
        return lambda *inputs, cores: elementwise(name, *sorted(inputs, key=lambda x: -x.size), cores=cores)
    if name == "transpose":
        order = row.values("perm") if row.says("^perm=") else _permutation(shape, row.values("out"))
        return lambda x, *_, cores: _transpose(x, order, cores)
    operators: dict[str, Operator] = {
        "cast": lambda x, cores: cast(x, dtype_of(out[1] if out else ""), cores=cores),
        "softmax": lambda x, cores: _softmax(x, axis, cores),
        "swiglu": lambda x, cores: _swiglu(x, axis, cores),
        "rms_norm": rms_norm,
        "zeros": _zeros,
    }
    return row.choose("op", operators)


def _vector(row: Row, inputs: list[Argument]) -> Estimate:
    """A large input is cut short along its first long axis, unless the operator works along that one."""
    x = max(inputs, key=lambda x: x.size)
    operator, per_block = _operator(row, x.shape), row.count(r"(\d+) elements per block", 0)
    axis = next((axis for axis, length in enumerate(x.shape) if length >= 64), 0)
    share = MOST_L2_FILLS * (current_device().chip.l2_mib << 20) / sum(each.nbytes for each in inputs)
    if per_block:
        share = min(share, MOST_BLOCKS * per_block / x.size)

    def simulate(length: int) -> Estimate:
        cut = []
        for each in inputs:
            shape, own = list(each.shape), axis - x.ndim + each.ndim
            if own >= 0 and shape[own] == x.shape[axis]:
                shape[own] = length
            cut.append(placeholder(shape, each.dtype))
        blocks = ceil_div(x.size // x.shape[axis] * length, per_block) if per_block else int(row["block_dim"] or 0)
        first, *later = launches(lambda: operator(*cut, cores=blocks or None))
        return [first, *with_l2(later, ["x"])]

    whole = row["op"] in ("softmax", "swiglu", "rms_norm") and axis == row.value("dim", -1) % x.ndim
    return extrapolated(simulate, x.shape[axis], x.shape[axis] * (1 if whole else share))


def _matmul(row: Row, a: Argument, b: Argument) -> Estimate:
    m, n, k = (row.value(key) for key in "mnk")
    flips = bool(row.value("trans_a", a.shape[-1] != k)), bool(row.value("trans_b", b.shape[-1] != n))
    out = row.says(r"out_dtype=(\w+)")
    row.says("^out=")
    batches, blocks = a.size // (m * k), block_count(int(row["block_dim"] or 0) or None, m * n, cube=True)
    c = placeholder((batches, m, n), dtype_of(out[1]) if out else a.dtype)
    plan = plan_matmul(batches, m, n, k, *flips, a.dtype.itemsize, blocks)

    def simulate(rounds: int) -> Estimate:
        some = replace(plan, tiles=min(rounds * blocks, plan.tiles))
        return launches(lambda: matmul_kernel[min(blocks, plan.tiles)](a, b, c, some))

    steps = blocks * ceil_div(k, plan.product.step)
    return extrapolated(simulate, ceil_div(plan.tiles, blocks), MOST_STEPS / steps)


def call(row: Row) -> Estimate:
    dtypes, multiplies = row.dtypes, row["op"] in ("matmul", "batch_matmul")
    shapes = [shape_of(text) or (1,) for text in row["inputs"].split(";")]
    inputs = [placeholder(shape, dtypes[min(i, len(dtypes) - 1)]) for i, shape in enumerate(shapes)]
    estimate = _matmul(row, *inputs[:2]) if multiplies else _vector(row, inputs)
    fits = sum(x.nbytes for x in inputs) <= current_device().chip.l2_mib << 20
    if row["l2"] == "in_model":
        # An activation has just been made. Weights and their gradients, which have one or two axes, have not.
        return with_l2(estimate, ["a"] if multiplies else fits and inputs[0].ndim >= 3, DIRTY["in_model"])
    if row["l2"] == "flushed":
        return [Term(run.with_l2(run._in_l2, DIRTY["flushed"]), weight) for run, weight in estimate]
    return with_l2(estimate, True) if row["l2"] == "warm" and fits else estimate
