"""Sums, maxima and minima: over pairs, blocks, repeats or a whole tensor."""

from typing import Any

from npusim.isa.machine import Pipe
from npusim.isa.records import Function, Op, Reduction
from npusim.lowering import buffers, masks, scalar, vector
from npusim.lowering.core import Core
from npusim.lowering.dtypes import FLOATS, uint16, uint32
from npusim.lowering.fields import narrow
from npusim.lowering.masks import Extent, Mask
from npusim.lowering.memo import remembered
from npusim.lowering.numbers import Word
from npusim.lowering.state import ALL_LANES
from npusim.lowering.tensors import Tensor

VALUE_LANES = 0x5555_5555_5555_5555  # where the values are among (value, index) pairs
DENSE = 1, 1, 8
STRIDES = "dst_rep_stride", "src_blk_stride", "src_rep_stride"


def _lanes(core: Core, dst: Tensor, src: Tensor) -> int:
    return 2048 // vector.require(core, "a_reduction", FLOATS, dst, src).bitwidth


def _strides(core: Core, *strides: int) -> list[int]:
    return [narrow(core, name, stride, 16) for name, stride in zip(STRIDES, strides, strict=True)]


def _emit(
    core: Core, function: Function, mode: int, dst: Tensor, src: Tensor, extent: Extent, strides: Any = DENSE
) -> None:
    dst_repeat, src_block, src_repeat = strides
    shape = extent, (0, src_block, 0, dst_repeat, src_repeat, 0)
    vector.emit(core, (Op.REDUCE, function, mode), dst, src, None, shape)


@remembered
def reduce_groups(
    core: Core,
    function: Function,
    groups: Reduction,
    dst: Tensor,
    src: Tensor,
    mask: Mask,
    repeats: int,
    dst_repeat: int,
    src_block: int,
    src_repeat: int,
    set_mask: bool = True,
) -> None:
    """One result for each pair, block or repeat. `dst_repeat` counts the results of whole repeats."""
    extent = masks.by_repeats(core, _lanes(core, dst, src), mask, repeats, set_mask)
    _emit(core, function, groups, dst, src, extent, _strides(core, dst_repeat, src_block, src_repeat))


def _over(count: int, lanes: int, mask: int = ALL_LANES) -> Extent:
    return -(-count // lanes), mask, mask, count % lanes, 0


def _through_scalar_unit(core: Core) -> None:
    """In the vendor's library the scalar unit stores the one result, between flags of its own."""
    for source, target in ((Pipe.V, Pipe.S), (Pipe.S, Pipe.V), (Pipe.S, Pipe.MTE3)):
        core.flags.order(source, target)


def _whole_extent(
    core: Core, lanes: int, mask: Any, repeats: Any, stride: Any, set_mask: bool = True
) -> tuple[Extent, Any]:
    if stride is None:
        return masks.by_count(core, lanes, mask, set_mask), DENSE
    return masks.by_repeats(core, lanes, mask, repeats, repeat_bits=31), _strides(core, 1, 1, stride)


def reduce_sum(
    core: Core,
    dst: Tensor,
    src: Tensor,
    work: Tensor,
    mask: Mask,
    repeats: int | None = None,
    stride: int | None = None,
    set_mask: bool = True,
) -> None:
    """Into `dst[0]`. Without a stride, `mask` is a count."""
    lanes = _lanes(core, dst, src)
    extent, strides = _whole_extent(core, lanes, mask, repeats, stride, set_mask)
    if not extent[0] or (core.cube and not core.has(Pipe.V, dst.space)):
        return
    if stride is None:
        _emit(core, Function.ADD, Reduction.TOTAL, dst, src, extent)
        _through_scalar_unit(core)
        return
    _emit(core, Function.ADD, Reduction.VALUE, work, src, extent, strides)
    left = extent[0]
    while left > lanes:
        core.flags.barrier(Pipe.V)
        _emit(core, Function.ADD, Reduction.VALUE, work, work, _over(left, lanes))
        left = -(-left // lanes)
    core.flags.barrier(Pipe.V)
    _emit(core, Function.ADD, Reduction.VALUE, dst, work, _over(left, lanes))


def reduce_extreme(
    core: Core,
    function: Function,
    dst: Tensor,
    src: Tensor,
    work: Tensor,
    indexed: bool,
    mask: Mask,
    repeats: int | None = None,
    stride: int | None = None,
) -> None:
    """The maximum or minimum into `dst[0]`, and if `indexed`, its place into `dst[1]`."""
    lanes = _lanes(core, dst, src)
    extent, strides = _whole_extent(core, lanes, mask, repeats, stride)
    if not extent[0] or (core.cube and not core.has(Pipe.V, dst.space)):
        return
    # Each level holds (value, index) pairs. Only the search for the index needs the earlier ones kept.
    _emit(core, function, Reduction.VALUE_INDEX, work, src, extent, strides)
    levels, left = [work], 2 * extent[0]
    while left > (2 if indexed else lanes):
        levels.append(levels[-1][left + -left % (lanes // 8) :] if indexed else work)
        core.flags.barrier(Pipe.V)
        _emit(core, function, Reduction.VALUE_INDEX, levels[-1], levels[-2], _over(left, lanes, VALUE_LANES))
        left = 2 * -(-left // lanes)
    if indexed:
        core.flags.order(Pipe.V, Pipe.S)
        dtype, pair = uint16 if lanes == 128 else uint32, 0
        words = [buffers.reinterpret(core, tensor, dtype) for tensor in (dst, *levels)]
        best = scalar.read(core, words[-1], 0)
        for level in words[:1:-1]:
            pair = (pair * lanes + int(scalar.read(core, level, 2 * pair + 1).value) % lanes) // 2
        lane = scalar.read(core, words[1], 2 * min(pair, extent[0] - 1) + 1).value
        scalar.write(core, words[0], 0, best)
        place = int(lane) + pair * strides[2] * lanes // 8
        scalar.write(core, words[0], 1, Word(place, best.origin))  # the place of an undefined value is undefined
    else:
        core.flags.barrier(Pipe.V)
        _emit(core, function, Reduction.VALUE, dst, work, _over(left, lanes, VALUE_LANES))
    _through_scalar_unit(core)
