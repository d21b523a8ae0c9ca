"""Any permutation of axes.

A tile is read along the input's last axis, turned by a gather, and written along the output's.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from npusim import asc
from npusim.asc import GlobalAddress
from npusim.errors import InputError
from npusim.kernels.arithmetic import align, ceil_div, smaller
from npusim.kernels.attention.operands import FLOATS, Tensor, new_output, tensor
from npusim.kernels.basic.tiles import block_count, load_rows, store_rows
from npusim.kernels.binding import bind
from npusim.runtime.transfers import packed
from npusim.tensors import without_gradient

TYPES = (*FLOATS, *map(np.dtype, (np.int16, np.uint16, np.int32, np.uint32)))
TILE = 8192  # elements
SIDE = 128


class Axis(NamedTuple):
    length: int
    x_stride: int
    z_stride: int


@dataclass(frozen=True)
class Plan:
    """In x, a tile's rows step `down` and lie `across`. If it is `turned`, its rows in z step across and lie down."""

    outer: tuple[Axis, ...]
    down: Axis
    across: Axis
    height: int
    width: int
    turned: bool
    tiles: int


@asc.jit  # npusim: ignore[portability]
def transpose_kernel(x: GlobalAddress, offsets: GlobalAddress, z: GlobalAddress, plan: asc.ConstExpr[Plan]) -> None:
    x_gm, z_gm, size = bind(x), bind(z), plan.height * plan.width
    pipe, table = asc.TPipe(), asc.TQue(asc.TPosition.VECIN, 1)
    x_in, z_out = asc.TQue(asc.TPosition.VECIN, 1), asc.TQue(asc.TPosition.VECOUT, 1)
    pipe.init_buffer(x_in, 2, size * x.dtype.sizeof())
    pipe.init_buffer(z_out, 2, size * x.dtype.sizeof())
    if plan.turned:
        pipe.init_buffer(table, 1, size * 4)
        sources = table.alloc_tensor(asc.uint32)
        asc.data_copy(sources, bind(offsets), size)
        table.enque(sources)
        sources = table.deque(asc.uint32)

    down, across = ceil_div(plan.down.length, plan.height), ceil_div(plan.across.length, plan.width)
    for tile in range(asc.get_block_idx(), plan.tiles, asc.get_block_num()):
        row, column, rest = tile // across % down * plan.height, tile % across * plan.width, tile // across // down
        rows, columns = smaller(plan.height, plan.down.length - row), smaller(plan.width, plan.across.length - column)
        source = asc.number(row, asc.int64) * plan.down.x_stride + column
        target = asc.number(row, asc.int64) * plan.down.z_stride + asc.number(column, asc.int64) * plan.across.z_stride
        for axis in asc.static_range(len(plan.outer)):
            index = asc.number(rest % plan.outer[axis].length, asc.int64)
            source, target = source + index * plan.outer[axis].x_stride, target + index * plan.outer[axis].z_stride
            rest = rest // plan.outer[axis].length

        x_tile = x_in.alloc_tensor(x.dtype)
        load_rows(x_tile, x_gm[source:], rows, columns, plan.down.x_stride, plan.width)
        x_in.enque(x_tile)
        x_tile, z_tile = x_in.deque(x.dtype), z_out.alloc_tensor(x.dtype)
        if plan.turned:
            asc.gather(z_tile, x_tile, sources, 0, columns * plan.height)
        else:
            asc.data_copy(z_tile, x_tile, rows * plan.width)
        z_out.enque(z_tile)
        x_in.free_tensor(x_tile)
        z_tile = z_out.deque(x.dtype)
        if plan.turned:
            store_rows(z_gm[target:], z_tile, columns, rows, plan.across.z_stride, plan.height)
        else:
            store_rows(z_gm[target:], z_tile, rows, columns, plan.down.z_stride, plan.width)
        z_out.free_tensor(z_tile)
    if plan.turned:
        table.free_tensor(sources)


def transpose(x: Tensor, axes: Sequence[int] | None = None, *, cores: int | None = None) -> Tensor:
    """A copy of x with its axes permuted as by NumPy, made on the current device. Elements have 16 or 32 bits."""
    source = tensor(x, "x", TYPES)
    order = list(range(source.ndim))[::-1] if axes is None else [axis + source.ndim * (axis < 0) for axis in axes]
    if sorted(order) != list(range(source.ndim)):
        raise InputError(f"{axes} is not a permutation of the {source.ndim} axes of x")
    out, result = new_output([source.shape[axis] for axis in order], source.dtype, x)
    if not source.size:
        return result
    others = _merged_axes(source.shape, order)
    across = others.pop(next(i for i, axis in enumerate(others) if axis.x_stride == 1))
    down, turned = others.pop() if others else Axis(1, across.length, across.length), across.z_stride != 1
    width = min(align(across.length), max(TILE // align(down.length) // 16 * 16, SIDE) if turned else TILE)
    height = min(align(down.length), TILE // width // 16 * 16) if turned else min(down.length, TILE // width)
    tiles = math.prod(axis.length for axis in others) * -(-down.length // height) * -(-across.length // width)
    offsets = np.arange(height * width, dtype=np.uint32).reshape(height, width).T.copy() * source.dtype.itemsize
    plan = Plan(tuple(others[::-1]), down, across, height, width, turned, tiles)
    transpose_kernel[block_count(cores, tiles)](packed(source), offsets, out, plan)
    return without_gradient(result, "transpose", x)


def _merged_axes(shape: Sequence[int], order: Sequence[int]) -> list[Axis]:
    """In the output's order, with those that stay neighbours made one."""
    axes: list[Axis] = []
    for place, axis in enumerate(order):
        new = Axis(shape[axis], math.prod(shape[axis + 1 :]), math.prod(shape[later] for later in order[place + 1 :]))
        if axes and axes[-1].x_stride == new.length * new.x_stride:
            axes[-1] = new._replace(length=axes[-1].length * new.length)
        elif new.length > 1:
            axes.append(new)
    return axes or [Axis(1, 1, 1)]
