"""The slice form of DataCopy, as the rows that the vendor's library moves for it."""

import itertools
import math
from collections.abc import Sequence
from operator import index

from npusim.isa.machine import BLOCK, MOST_ROWS, Space
from npusim.lowering import vector
from npusim.lowering.copies import PAD_ROUTES, UP_TO_32_BITS
from npusim.lowering.core import Core
from npusim.lowering.fields import at_most, narrow
from npusim.lowering.moves import emit_copy, route
from npusim.lowering.params import SliceInfo
from npusim.lowering.tensors import Shape, Tensor

MOST_DIMENSIONS = 8
MOST_LINES = 1536  # the library lists their offsets in an array of this size


def extent(core: Core, shape: Sequence[int], dimension: int) -> int:
    """One dimension of a ShapeInfo."""
    if not 0 <= index(dimension) < len(shape):
        core.fatal("argument.no-dimension", shape=shape, dimension=dimension)
    return shape[dimension]


def copy_slices(
    core: Core,
    dst: Tensor,
    src: Tensor,
    dst_slices: Sequence[SliceInfo],
    src_slices: Sequence[SliceInfo],
    rank: int,
    dst_shape: Shape,
    src_shape: Shape,
) -> None:
    """The slices go innermost first. If the source's first has no `shape_value`, the tensors' shapes stand for all."""
    if (pipe := route(core, dst, src, PAD_ROUTES, "slice_copy")) is None:
        return
    if not 1 <= index(rank) <= min(len(dst_slices), len(src_slices), MOST_DIMENSIONS):
        core.fatal("argument.slice-rank", rank=rank, most=MOST_DIMENSIONS)
    vector.require(core, "slice_copy", UP_TO_32_BITS, dst)
    shaped = not src_slices[0].shape_value
    targets, dst_runs, dst_pitch = _side(core, dst, dst_slices[:rank], Shape(*dst_shape) if shaped else None)
    sources, src_runs, src_pitch = _side(core, src, src_slices[:rank], Shape(*src_shape) if shaped else None)
    if (len(targets), dst_runs) != (len(sources), src_runs):
        core.fatal("argument.unlike-slices", src=(len(sources), *src_runs), dst=(len(targets), *dst_runs))
    for target, source in zip(targets, sources, strict=True):
        emit_copy(core, pipe, dst[target:], src[source:], *src_runs, (dst_pitch, src_pitch))


def _side(
    core: Core, tensor: Tensor, slices: Sequence[SliceInfo], shape: Shape | None
) -> tuple[list[int], tuple[int, int], int]:
    """The element at which each line starts; how many runs a line has and their bytes; and the pitch of the runs."""
    size, pitch, picks = tensor.dtype.sizeof(), 1, []
    for dimension, info in enumerate(slices):
        start, end, gap, burst, length = fields = info._read(core)
        length = length if shape is None else extent(core, shape.padded, dimension)
        run = burst if dimension else burst * BLOCK // size
        if not run or (dimension and run > 1) or not start <= end < length or (end - start + 1 + gap) % (run + gap):
            core.fatal("argument.slice", dimension=dimension, tensor=tensor, info=fields)
        picks.append(range(start * pitch, (end + 1) * pitch, (run + gap) * pitch))
        pitch *= length
    runs = picks[0]
    if tensor.space == Space.UB and runs.step * size % BLOCK and len(runs) > 1:
        core.fatal("alignment.slice", tensor=tensor)
    if math.prod(map(len, picks)) * BLOCK > core.chip.memory["UB"]:
        core.fatal("capacity.slice", tensor=tensor)
    at_most(core, "the_lines", math.prod(map(len, picks[1:])), MOST_LINES)
    lines = [runs.start + sum(offsets) for offsets in itertools.product(*reversed(picks[1:]))]
    length = int(slices[0].burst_len) * BLOCK
    gap = runs.step * size - length if len(runs) > 1 else 0
    unit = 1 if gap % BLOCK else BLOCK  # of the library's 16-bit fields
    length, gap = (narrow(core, name, n // unit, 16) * unit for name, n in (("a_length", length), ("the_gap", gap)))
    return lines, (at_most(core, "the_runs", len(runs), MOST_ROWS), length), length + gap
