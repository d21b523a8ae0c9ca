"""Softmax and RMS normalisation, which work along each row of a matrix in UB."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from operator import index
from typing import Any

from npusim.asc import elementwise, scalars, vector
from npusim.asc.adv import working
from npusim.asc.adv.formulas import convert, issue
from npusim.asc.adv.tiling import RmsNormTiling, SoftmaxTiling
from npusim.asc.dtypes import FLOATS, float16, float32
from npusim.asc.enums import ReduceOrder
from npusim.asc.masks import reset_mask, set_mask_norm
from npusim.asc.params import BinaryRepeatParams, BrcbRepeatParams, UnaryRepeatParams
from npusim.asc.reductions import whole_reduce_max, whole_reduce_sum
from npusim.asc.spreading import brcb, duplicate
from npusim.asc.tensors import LocalTensor
from npusim.isa.machine import BLOCK, Pipe, Space
from npusim.runtime.core import Core, here
from npusim.runtime.faults import Effect

LANES, PER_BLOCK = 64, 8  # of float32
MOST = 255  # repeats, and blocks in a stride
SIDE = 16  # columns of a fractal


@dataclass(frozen=True)
class Rows:
    """`count` rows of float32, `pitch` apart, and working memory for them."""

    core: Core
    count: int
    pitch: int
    work: LocalTensor
    """For each row a repeat, in which to gather its lanes; then a block for each; then the caller's."""

    @staticmethod
    def needs(count: int) -> int:
        return count * LANES + -(-count // PER_BLOCK) * PER_BLOCK * (PER_BLOCK + 1)

    @property
    def spare(self) -> LocalTensor:
        return self.work[self.needs(self.count) :]

    def _strips(self, width: int) -> Iterator[tuple[int, int, int, int]]:
        """The first column, lanes, repeats and repeat stride of calls that cover the rows up to `width`."""
        column = 0
        while column < width:
            along = max(1, min((width - column) // LANES, MOST)) if self.count == 1 else 1
            stride = PER_BLOCK if self.count == 1 else self.pitch // PER_BLOCK
            yield column, min(LANES, width - column), along * self.count, stride
            column += along * LANES

    def reduce(self, src: LocalTensor, width: int, maximum: bool = False) -> LocalTensor:
        """The sum or maximum of each row, filling a block."""
        core, lanes, step = self.core, self.work, PER_BLOCK * (self.count > 1)
        blocks = lanes[self.count * LANES :]
        values = blocks[-(-self.count // PER_BLOCK) * LANES :]
        issue(core, duplicate, lanes, -math.inf if maximum else 0, self.count * LANES)
        for column, mask, repeats, stride in self._strips(width):
            params = BinaryRepeatParams(1, 1, 1, step, stride, step)
            issue(
                core, elementwise.max if maximum else elementwise.add, lanes, src[column:], lanes, mask, repeats, params
            )
        if maximum:
            issue(core, whole_reduce_max, values, lanes, LANES, self.count, 1, 1, 8, ReduceOrder.ORDER_ONLY_VALUE)
        else:
            issue(core, whole_reduce_sum, values, lanes, LANES, self.count, 1, 1, 8)
        issue(core, brcb, blocks, values, -(-self.count // PER_BLOCK), BrcbRepeatParams())
        return blocks

    def by_row(self, instruction: Any, dst: LocalTensor, src: LocalTensor, blocks: LocalTensor) -> None:
        """Combine each row with the value in its block."""
        for column, mask, repeats, stride in self._strips(self.pitch):
            params = BinaryRepeatParams(1, 1, 0, stride, stride, int(self.count > 1))
            instruction(dst[column:], src[column:], blocks, mask, repeats, params)
        self.core.flags.barrier(Pipe.V)

    def by_column(self, instruction: Any, dst: LocalTensor, src: LocalTensor, row: LocalTensor) -> None:
        for column, mask, repeats, stride in self._strips(self.pitch):
            params = BinaryRepeatParams(1, 1, 1, stride, stride, stride * (self.count == 1))
            instruction(dst[column:], src[column:], row[column:], mask, repeats, params)
        self.core.flags.barrier(Pipe.V)


def _groups(
    core: Core, name: str, shape: tuple[int, int], copies: int, temp: LocalTensor | None, operands: list[working.Span]
) -> Iterator[tuple[int, Rows]]:
    """As many rows at a time as there is room for, given so many spare `copies` of each; and the first's number."""
    (height, pitch), dtype = shape, operands[0][0].dtype
    if pitch * dtype.sizeof() % BLOCK:
        message = f"{name} needs rows of whole 32 B blocks, but {pitch} {dtype} are {pitch * dtype.sizeof()} B"
        core.fatal("alignment", message, "pad the rows, and give their true length as the original one")
    most = min(height, MOST if pitch <= MOST * PER_BLOCK else 1)
    needs = [Rows.needs(count) + copies * count * pitch for count in range(1, most + 1)]
    work = working.memory(core, name, temp, operands, float32, needs[0], needs[-1])
    step = max(1, sum(need <= work.get_size() for need in needs))
    set_mask_norm()
    for first in range(0, height, step):
        yield first, Rows(core, min(step, height - first), pitch, work)
    working.leave(core, temp, 4 * needs[step - 1])
    reset_mask()


def _matrix(core: Core, src: LocalTensor, tiling: SoftmaxTiling) -> tuple[int, int, int]:
    """Its rows, their length, and their length without padding."""
    info = src.get_shape_info()
    if info._shape:
        return math.prod(info._shape[:-1]), info._shape[-1], info._original[-1]
    message = f"softmax takes its shape from `{src.view.name}`, which has none"
    fix = "call set_shape_info(asc.ShapeInfo(asc.array(asc.int32, (rows, columns)))) on it"
    if tiling.src_m <= 0 or tiling.src_k <= 0:
        core.fatal("argument", message, fix)
    core.fault("argument", message, fix, effect=Effect.NONE)
    return index(tiling.src_m), index(tiling.src_k), index(tiling.src_k)


def softmax(
    dst: LocalTensor,
    sum: LocalTensor,
    max: LocalTensor,
    src: LocalTensor,
    tiling: SoftmaxTiling,
    temp_buffer: LocalTensor | None = None,
    reuse_source: bool = False,
    basic_block: bool = False,
    data_format_nz: bool = False,
) -> None:
    """Along the last axis of `src`'s ShapeInfo. `sum` and `max` get a block for each row, filled with its value."""
    core = here()
    dtype = vector.require(core, "softmax", FLOATS, dst, src)
    per_row = BLOCK // vector.require(core, f"softmax of {dtype} with sums", {dtype, float32}, sum, max).sizeof()
    height, pitch, width = _matrix(core, src, tiling)
    if not (height and pitch and core.has(Pipe.V, Space.UB)):
        return
    if data_format_nz and pitch % SIDE:
        core.fatal("fractal", f"a matrix of fractals cannot have {pitch} columns", "pad them to a multiple of 16")
    operands = [(src, height * pitch), (dst, height * pitch), (sum, height * per_row), (max, height * per_row)]
    staged = dtype is float16 or bool(data_format_nz)
    for first, rows in _groups(core, "softmax", (height, pitch), staged, temp_buffer, operands):
        x, y = (rows.spare,) * 2 if staged else (src[first * pitch :], dst[first * pitch :])
        if data_format_nz:
            _move_fractals(rows, src[first * SIDE :], height, inwards=True)
        elif staged:
            convert(core, x, src[first * pitch :], rows.count * pitch)
        rows.by_row(elementwise.sub, y, x, _keep(rows, max[first * per_row :], rows.reduce(x, width, maximum=True)))
        issue(core, elementwise.exp, y, y, rows.count * pitch)
        rows.by_row(elementwise.div, y, y, _keep(rows, sum[first * per_row :], rows.reduce(y, width)))
        if data_format_nz:
            _move_fractals(rows, dst[first * SIDE :], height, inwards=False)
        elif staged:
            convert(core, dst[first * pitch :], y, rows.count * pitch)


def _keep(rows: Rows, dst: LocalTensor, blocks: LocalTensor) -> LocalTensor:
    convert(rows.core, dst, blocks, BLOCK // dst.dtype.sizeof(), rows.count, UnaryRepeatParams(1, 0, 1, 1))
    return blocks


def _move_fractals(rows: Rows, matrix: LocalTensor, height: int, inwards: bool) -> None:
    """Between columns of fractals and the spare rows."""
    plain, fractal = rows.pitch // PER_BLOCK * (rows.count > 1), SIDE * matrix.dtype.sizeof() // BLOCK
    for column in range(0, rows.pitch, SIDE):
        ends = [(rows.spare[column:], plain), (matrix[column * height :], fractal)]
        (dst, dst_stride), (src, src_stride) = ends if inwards else ends[::-1]
        convert(rows.core, dst, src, SIDE, rows.count, UnaryRepeatParams(1, 1, dst_stride, src_stride))


def rmsnorm(
    dst: LocalTensor,
    src: LocalTensor,
    gamma: LocalTensor,
    epsilon: float,
    tiling: RmsNormTiling,
    temp_buffer: LocalTensor | None = None,
    basic_block: bool = False,
) -> None:
    """src / sqrt(mean(src^2) + epsilon) * gamma, along each row."""
    core = here()
    dtype = vector.require(core, "rmsnorm", FLOATS, dst, src, gamma)
    height = index(tiling.loop_round * tiling.main_bs_length + tiling.tail_bs_length)
    pitch, width = index(tiling.h_length), index(tiling.original_h_length)
    if height <= 0 or not 0 < width <= pitch:
        message = f"the tiling describes {height} rows of {width} elements, {pitch} apart"
        core.fatal("argument", message, "set its loop_round, main_bs_length, h_length and original_h_length")
    if not core.has(Pipe.V, Space.UB):
        return
    working.keep_apart(core, "rmsnorm", (dst, height * pitch), (gamma, pitch), "keep gamma out of the destination")
    operands = [(src, height * pitch), (dst, height * pitch), (gamma, pitch)]
    for first, rows in _groups(core, "rmsnorm", (height, pitch), 1 + (dtype is float16), temp_buffer, operands):
        count, x, y, out = rows.count * pitch, src[first * pitch :], rows.spare, dst[first * pitch :]
        if dtype is float16:
            convert(core, y[count:], x, count)
            x = y[count:]
        issue(core, elementwise.mul, y, x, x, count)
        factors, lanes = rows.reduce(y, width), rows.count * PER_BLOCK
        issue(core, elementwise.muls, factors, factors, tiling.reciprocal_of_h_length, lanes)
        issue(core, elementwise.adds, factors, factors, scalars.number(epsilon, dtype), lanes)
        issue(core, elementwise.ln, factors, factors, lanes)  # the unit's rsqrt is too coarse
        issue(core, elementwise.muls, factors, factors, -0.5, lanes)
        issue(core, elementwise.exp, factors, factors, lanes)
        rows.by_row(elementwise.mul, y, x, factors)
        if dtype is float16:
            convert(core, x, gamma, pitch)
            rows.by_column(elementwise.mul, y, y, x)
            convert(core, out, y, count)
        else:
            rows.by_column(elementwise.mul, out, y, gamma)
