"""Softmax and RMS normalisation, which work along each row of a matrix in UB."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from operator import index
from typing import Any

from npusim.check.faults import Phrase
from npusim.isa.machine import BLOCK, Pipe, Space
from npusim.isa.records import Function, Reduction
from npusim.lowering import masks, vector
from npusim.lowering.core import Core
from npusim.lowering.dtypes import FLOATS, float16, float32
from npusim.lowering.elementwise import instruction
from npusim.lowering.fields import converted
from npusim.lowering.fills import brcb
from npusim.lowering.library import temporaries
from npusim.lowering.library.formulas import convert, duplicate, issue
from npusim.lowering.numbers import Number
from npusim.lowering.params import BinaryRepeatParams, BrcbRepeatParams, UnaryRepeatParams
from npusim.lowering.reductions import reduce_groups
from npusim.lowering.tensors import Shape, Tensor, size_of

LANES, PER_BLOCK = 64, 8  # of float32
MOST = 255  # repeats, and blocks in a stride
SIDE = 16  # columns of a fractal


@dataclass(frozen=True)
class Rows:
    """`count` rows of float32, `pitch` apart, and working memory for them."""

    core: Core
    count: int
    pitch: int
    work: Tensor
    """For each row a repeat, in which to gather its lanes; then a block for each; then the caller's."""

    @staticmethod
    def needs(count: int) -> int:
        return count * LANES + -(-count // PER_BLOCK) * PER_BLOCK * (PER_BLOCK + 1)

    @property
    def spare(self) -> Tensor:
        return self.work[self.needs(self.count) :]

    def _strips(self, width: int) -> Iterator[tuple[int, int, int, int]]:
        """The first column, lanes, repeats and repeat stride of calls that cover the rows up to `width`."""
        column = 0
        while column < width:
            along = max(1, min((width - column) // LANES, MOST)) if self.count == 1 else 1
            stride = PER_BLOCK if self.count == 1 else self.pitch // PER_BLOCK
            yield column, min(LANES, width - column), along * self.count, stride
            column += along * LANES

    def reduce(self, src: Tensor, width: int, maximum: bool = False) -> Tensor:
        """The sum or maximum of each row, filling a block."""
        core, lanes, step = self.core, self.work, PER_BLOCK * (self.count > 1)
        blocks = lanes[self.count * LANES :]
        values = blocks[-(-self.count // PER_BLOCK) * LANES :]
        issue(core, duplicate, lanes, -math.inf if maximum else 0, self.count * LANES)
        for column, mask, repeats, stride in self._strips(width):
            params = BinaryRepeatParams(1, 1, 1, step, stride, step)
            issue(
                core,
                instruction("max") if maximum else instruction("add"),
                lanes,
                src[column:],
                lanes,
                mask,
                repeats,
                params,
            )
        function = Function.MAX if maximum else Function.ADD
        issue(core, reduce_groups, function, Reduction.VALUE, values, lanes, LANES, self.count, 1, 1, 8)
        issue(core, brcb, blocks, values, -(-self.count // PER_BLOCK), BrcbRepeatParams())
        return blocks

    def by_row(self, lower: Any, dst: Tensor, src: Tensor, blocks: Tensor) -> None:
        """Combine each row with the value in its block."""
        for column, mask, repeats, stride in self._strips(self.pitch):
            params = BinaryRepeatParams(1, 1, 0, stride, stride, int(self.count > 1))
            lower(self.core, dst[column:], src[column:], blocks, mask, repeats, params)
        self.core.flags.barrier(Pipe.V)

    def by_column(self, lower: Any, dst: Tensor, src: Tensor, row: Tensor) -> None:
        for column, mask, repeats, stride in self._strips(self.pitch):
            params = BinaryRepeatParams(1, 1, 1, stride, stride, stride * (self.count == 1))
            lower(self.core, dst[column:], src[column:], row[column:], mask, repeats, params)
        self.core.flags.barrier(Pipe.V)


def _groups(
    core: Core, name: str, shape: tuple[int, int], copies: int, temp: Tensor | None, operands: list[temporaries.Span]
) -> Iterator[tuple[int, Rows]]:
    """As many rows at a time as there is room for, given so many spare `copies` of each; and the first's number."""
    (height, pitch), dtype = shape, operands[0][0].dtype
    if pitch * dtype.sizeof() % BLOCK:
        core.fatal("alignment.library-rows", call=name, pitch=pitch, dtype=dtype, length=pitch * dtype.sizeof())
    most = min(height, MOST if pitch <= MOST * PER_BLOCK else 1)
    needs = [Rows.needs(count) + copies * count * pitch for count in range(1, most + 1)]
    work = temporaries.memory(core, name, temp, operands, float32, needs[0], needs[-1])
    step = max(1, sum(need <= size_of(work) for need in needs))
    masks.set_mask_norm(core)
    for first in range(0, height, step):
        yield first, Rows(core, min(step, height - first), pitch, work)
    temporaries.leave(core, temp, 4 * needs[step - 1])
    masks.reset_mask(core)


def _matrix(core: Core, src: Tensor, shape: Shape, tiled: tuple[int, int]) -> tuple[int, int, int]:
    """Its rows, their length, and their length without padding."""
    if shape.padded:
        return math.prod(shape.padded[:-1]), shape.padded[-1], shape.original[-1]
    height, pitch = map(index, tiled)
    (core.error if min(height, pitch) > 0 else core.fatal)("argument.softmax-shape", tensor=src)
    return height, pitch, pitch


def softmax(
    core: Core,
    dst: Tensor,
    sum: Tensor,
    max: Tensor,
    src: Tensor,
    shape: Shape,
    tiled: tuple[int, int],
    temp_buffer: Tensor | None,
    data_format_nz: bool,
) -> None:
    """Along the last axis of `shape`. `sum` and `max` get a block for each row, filled with its value.

    Without a shape, it goes on after the error by the rows and columns of the tiling.
    """
    dtype = vector.require(core, "softmax", FLOATS, dst, src)
    per_row = (
        BLOCK
        // vector.require(
            core, Phrase("softmax-sums", {"dtype": dtype}), dict.fromkeys((dtype, float32)), sum, max
        ).sizeof()
    )
    height, pitch, width = _matrix(core, src, shape, tiled)
    if not (height and pitch and core.has(Pipe.V, Space.UB)):
        return
    if data_format_nz and pitch % SIDE:
        core.fatal("fractal.softmax", columns=pitch)
    operands = [(src, height * pitch), (dst, height * pitch), (sum, height * per_row), (max, height * per_row)]
    staged = dtype is float16 or bool(data_format_nz)
    for first, rows in _groups(core, "softmax", (height, pitch), staged, temp_buffer, operands):
        x, y = (rows.spare,) * 2 if staged else (src[first * pitch :], dst[first * pitch :])
        if data_format_nz:
            _move_fractals(rows, src[first * SIDE :], height, inwards=True)
        elif staged:
            convert(core, x, src[first * pitch :], rows.count * pitch)
        rows.by_row(instruction("sub"), y, x, _keep(rows, max[first * per_row :], rows.reduce(x, width, maximum=True)))
        issue(core, instruction("exp"), y, y, rows.count * pitch)
        rows.by_row(instruction("div"), y, y, _keep(rows, sum[first * per_row :], rows.reduce(y, width)))
        if data_format_nz:
            _move_fractals(rows, dst[first * SIDE :], height, inwards=False)
        elif staged:
            convert(core, dst[first * pitch :], y, rows.count * pitch)


def _keep(rows: Rows, dst: Tensor, blocks: Tensor) -> Tensor:
    convert(rows.core, dst, blocks, BLOCK // dst.dtype.sizeof(), rows.count, UnaryRepeatParams(1, 0, 1, 1))
    return blocks


def _move_fractals(rows: Rows, matrix: Tensor, height: int, inwards: bool) -> None:
    """Between columns of fractals and the spare rows."""
    plain, fractal = rows.pitch // PER_BLOCK * (rows.count > 1), SIDE * matrix.dtype.sizeof() // BLOCK
    for column in range(0, rows.pitch, SIDE):
        ends = [(rows.spare[column:], plain), (matrix[column * height :], fractal)]
        (dst, dst_stride), (src, src_stride) = ends if inwards else ends[::-1]
        convert(rows.core, dst, src, SIDE, rows.count, UnaryRepeatParams(1, 1, dst_stride, src_stride))


def rmsnorm(
    core: Core, dst: Tensor, src: Tensor, gamma: Tensor, epsilon: Number, tiling: Any, temp_buffer: Tensor | None
) -> None:
    """src / sqrt(mean(src^2) + epsilon) * gamma, along each row. `tiling` has the fields of an RmsNormTiling."""
    dtype = vector.require(core, "rmsnorm", FLOATS, dst, src, gamma)
    height = index(tiling.loop_round * tiling.main_bs_length + tiling.tail_bs_length)
    pitch, width = index(tiling.h_length), index(tiling.original_h_length)
    if height <= 0 or not 0 < width <= pitch:
        core.fatal("argument.rmsnorm-tiling", height=height, width=width, pitch=pitch)
    if not core.has(Pipe.V, Space.UB):
        return
    temporaries.keep_apart(core, "rmsnorm", (dst, height * pitch), (gamma, pitch), "overlap.library-gamma")
    operands = [(src, height * pitch), (dst, height * pitch), (gamma, pitch)]
    for first, rows in _groups(core, "rmsnorm", (height, pitch), 1 + (dtype is float16), temp_buffer, operands):
        count, x, y, out = rows.count * pitch, src[first * pitch :], rows.spare, dst[first * pitch :]
        if dtype is float16:
            convert(core, y[count:], x, count)
            x = y[count:]
        issue(core, instruction("mul"), y, x, x, count)
        factors, lanes = rows.reduce(y, width), rows.count * PER_BLOCK
        issue(core, instruction("muls"), factors, factors, tiling.reciprocal_of_h_length, lanes)
        issue(core, instruction("adds"), factors, factors, converted(core, epsilon, dtype), lanes)
        issue(core, instruction("ln"), factors, factors, lanes)  # the unit's rsqrt is too coarse
        issue(core, instruction("muls"), factors, factors, -0.5, lanes)
        issue(core, instruction("exp"), factors, factors, lanes)
        rows.by_row(instruction("mul"), y, x, factors)
        if dtype is float16:
            convert(core, x, gamma, pitch)
            rows.by_column(instruction("mul"), y, y, x)
            convert(core, out, y, count)
        else:
            rows.by_column(instruction("mul"), out, y, gamma)
