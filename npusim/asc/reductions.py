"""Sums, maxima and minima: over pairs, blocks, repeats or a whole tensor."""

from collections.abc import Callable
from typing import Any

from npusim.asc import masks, vector
from npusim.asc.dtypes import FLOATS, uint16, uint32
from npusim.asc.enums import ReduceOrder
from npusim.asc.masks import Extent, Mask
from npusim.asc.params import Params, params
from npusim.asc.repeats import repeatable
from npusim.asc.scalars import Scalar
from npusim.asc.tensors import LocalTensor
from npusim.isa.machine import Pipe
from npusim.isa.records import Function, Op, Reduction
from npusim.runtime.core import ALL_LANES, Core, here

VALUE_LANES = 0x5555_5555_5555_5555  # where the values are among (value, index) pairs
DENSE = 1, 1, 8


@params("HHH")
class _Strides(Params):
    dst_rep_stride: int
    src_blk_stride: int
    src_rep_stride: int


def _lanes(core: Core, dst: LocalTensor, src: LocalTensor) -> int:
    return 2048 // vector.require(core, "reduction", FLOATS, dst, src).bitwidth


def _emit(
    core: Core, function: Function, mode: int, dst: LocalTensor, src: LocalTensor, extent: Extent, strides: Any = DENSE
) -> None:
    dst_repeat, src_block, src_repeat = strides
    shape = extent, (0, src_block, 0, dst_repeat, src_repeat, 0)
    vector.emit(core, (Op.REDUCE, function, mode), dst, src, None, shape)


def _reduce(
    core: Core, kind: tuple[Function, int], dst: LocalTensor, src: LocalTensor, repeats: Any, strides: tuple[int, ...]
) -> None:
    """`repeats` is the mask, the repeat count and is_set_mask."""
    extent = masks.by_repeats(core, _lanes(core, dst, src), *repeats)
    _emit(core, *kind, dst, src, extent, _Strides(*strides)._read(core))


def _by_block(function: Function) -> Callable[..., None]:
    @repeatable()
    def block_reduce(
        core: Core,
        dst: LocalTensor,
        src: LocalTensor,
        repeat: int,
        mask: Mask,
        dst_rep_stride: int,
        src_blk_stride: int,
        src_rep_stride: int,
        is_set_mask: bool = True,
    ) -> None:
        """One result for each block. `dst_rep_stride` counts groups of 8 results."""
        strides = dst_rep_stride, src_blk_stride, src_rep_stride
        _reduce(core, (function, Reduction.BLOCK), dst, src, (mask, repeat, is_set_mask), strides)

    return block_reduce


def _by_repeat(function: Function) -> Callable[..., None]:
    @repeatable()
    def whole_reduce(
        core: Core,
        dst: LocalTensor,
        src: LocalTensor,
        mask: Mask,
        repeat_time: int,
        dst_rep_stride: int,
        src_blk_stride: int,
        src_rep_stride: int,
        order: ReduceOrder = ReduceOrder.ORDER_VALUE_INDEX,
        is_set_mask: bool = True,
    ) -> None:
        """One result for each repeat. By default it is a pair: the value, then its lane as raw bits."""
        strides = dst_rep_stride, src_blk_stride, src_rep_stride
        _reduce(core, (function, ReduceOrder(order)), dst, src, (mask, repeat_time, is_set_mask), strides)

    return whole_reduce


block_reduce_sum, block_reduce_max, block_reduce_min = map(_by_block, (Function.ADD, Function.MAX, Function.MIN))
whole_reduce_max, whole_reduce_min = map(_by_repeat, (Function.MAX, Function.MIN))


@repeatable()
def whole_reduce_sum(
    core: Core,
    dst: LocalTensor,
    src: LocalTensor,
    mask: Mask,
    repeat_time: int,
    dst_rep_stride: int,
    src_blk_stride: int,
    src_rep_stride: int,
    is_set_mask: bool = True,
) -> None:
    strides = dst_rep_stride, src_blk_stride, src_rep_stride
    _reduce(core, (Function.ADD, Reduction.VALUE), dst, src, (mask, repeat_time, is_set_mask), strides)


def repeat_reduce_sum(
    dst: LocalTensor,
    src: LocalTensor,
    repeat_time: int,
    mask: Mask,
    dst_blk_stride: int,
    src_blk_stride: int,
    dst_rep_stride: int,
    src_rep_stride: int,
    is_set_mask: bool = True,
) -> None:
    """`whole_reduce_sum` by another name; `dst_blk_stride` is unused."""
    whole_reduce_sum(dst, src, mask, repeat_time, dst_rep_stride, src_blk_stride, src_rep_stride, is_set_mask)


@repeatable()
def pair_reduce_sum(
    core: Core,
    dst: LocalTensor,
    src: LocalTensor,
    repeat_time: int,
    mask: Mask,
    dst_rep_stride: int,
    src_blk_stride: int,
    src_rep_stride: int,
    is_set_mask: bool = True,
) -> None:
    strides = dst_rep_stride, src_blk_stride, src_rep_stride
    _reduce(core, (Function.ADD, Reduction.PAIR), dst, src, (mask, repeat_time, is_set_mask), strides)


def _over(count: int, lanes: int, mask: int = ALL_LANES) -> Extent:
    return -(-count // lanes), mask, mask, count % lanes, 0


def _through_scalar_unit(core: Core) -> None:
    """In the vendor's library the scalar unit stores the one result, between flags of its own."""
    for source, target in ((Pipe.V, Pipe.S), (Pipe.S, Pipe.V), (Pipe.S, Pipe.MTE3)):
        core.flags.order(source, target)


def _whole_extent(core: Core, lanes: int, first: Any, repeats: Any, stride: Any) -> tuple[Extent, tuple[int, ...]]:
    if stride is None:
        return masks.by_count(core, lanes, first), DENSE
    return masks.by_repeats(core, lanes, first, repeats, repeat_bits=31), _Strides(1, 1, stride)._read(core)


def reduce_sum(
    dst: LocalTensor,
    src: LocalTensor,
    shared_tmp_buffer: LocalTensor,
    count: Mask | None = None,
    repeat_time: int | None = None,
    src_rep_stride: int | None = None,
    *,
    mask: Mask | None = None,
) -> None:
    """The sum of `count` elements, or of `(mask, repeat_time, src_rep_stride)`, into `dst[0]`."""
    core, work = here(), shared_tmp_buffer
    lanes = _lanes(core, dst, src)
    extent, strides = _whole_extent(core, lanes, count if mask is None else mask, repeat_time, src_rep_stride)
    if not extent[0] or (core.cube and not core.has(Pipe.V, dst.space)):
        return
    if src_rep_stride is None:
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


def _extreme(function: Function) -> Callable[..., None]:
    def reduce_extreme(
        dst: LocalTensor,
        src: LocalTensor,
        shared_tmp_buffer: LocalTensor,
        count: Mask | None = None,
        repeat_time: int | None = None,
        src_rep_stride: int | None = None,
        cal_index: bool = False,
        *,
        mask: Mask | None = None,
    ) -> None:
        """`(count, cal_index)` or `(mask, repeat_time, src_rep_stride, cal_index)`: the value, then its index."""
        core, work = here(), shared_tmp_buffer
        lanes, site = _lanes(core, dst, src), core.site
        indexed = cal_index or (src_rep_stride is None and bool(repeat_time))
        extent, strides = _whole_extent(core, lanes, count if mask is None else mask, repeat_time, src_rep_stride)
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
            word, pair = uint16 if lanes == 128 else uint32, 0
            words = [tensor.reinterpret_cast(word) for tensor in (dst, *levels)]
            core.site = site
            value = words[-1]._read(core, 0)
            for level in words[:1:-1]:
                pair = (pair * lanes + int(level._read(core, 2 * pair + 1)) % lanes) // 2
            lane = words[1]._read(core, 2 * min(pair, extent[0] - 1) + 1)
            words[0]._write(core, 0, value)
            place = (int(lane) + pair * strides[2] * lanes // 8) % (word.high + 1)
            words[0]._write(core, 1, Scalar(place, word, value.flaw))  # the place of an undefined value is undefined
        else:
            core.flags.barrier(Pipe.V)
            _emit(core, function, Reduction.VALUE, dst, work, _over(left, lanes, VALUE_LANES))
        _through_scalar_unit(core)

    return reduce_extreme


reduce_max, reduce_min = map(_extreme, (Function.MAX, Function.MIN))
