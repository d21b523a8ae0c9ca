"""Sums, maxima and minima: over pairs, blocks, repeats or a whole tensor."""

from collections.abc import Callable
from typing import Any

from npusim.asc.python.core import here
from npusim.asc.python.instructions import instruction, titled
from npusim.asc.tensors import LocalTensor
from npusim.isa.records import Function, Reduction
from npusim.lowering import reductions
from npusim.lowering.core import Core
from npusim.lowering.enums import (
    ReduceOrder,
)
from npusim.lowering.masks import Mask


def _by_block(name: str, function: Function) -> Callable[..., None]:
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
        reductions.reduce_groups(core, function, Reduction.BLOCK, dst, src, mask, repeat, *strides, is_set_mask)

    return instruction(titled(block_reduce, name))


def _by_repeat(name: str, function: Function) -> Callable[..., None]:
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
        reductions.reduce_groups(
            core, function, Reduction(ReduceOrder(order)), dst, src, mask, repeat_time, *strides, is_set_mask
        )

    return instruction(titled(whole_reduce, name))


block_reduce_sum = _by_block("block_reduce_sum", Function.ADD)
block_reduce_max = _by_block("block_reduce_max", Function.MAX)
block_reduce_min = _by_block("block_reduce_min", Function.MIN)
whole_reduce_max = _by_repeat("whole_reduce_max", Function.MAX)
whole_reduce_min = _by_repeat("whole_reduce_min", Function.MIN)


@instruction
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
    """One sum for each repeat."""
    strides = dst_rep_stride, src_blk_stride, src_rep_stride
    reductions.reduce_groups(core, Function.ADD, Reduction.VALUE, dst, src, mask, repeat_time, *strides, is_set_mask)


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


@instruction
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
    """One sum for each two adjacent lanes."""
    strides = dst_rep_stride, src_blk_stride, src_rep_stride
    reductions.reduce_groups(core, Function.ADD, Reduction.PAIR, dst, src, mask, repeat_time, *strides, is_set_mask)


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
    first: Any = count if mask is None else mask
    reductions.reduce_sum(here(), dst, src, shared_tmp_buffer, first, repeat_time, src_rep_stride)


def _extreme(name: str, function: Function) -> Callable[..., None]:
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
        indexed = bool(cal_index or (src_rep_stride is None and repeat_time))
        form: Any = count if mask is None else mask, repeat_time, src_rep_stride
        reductions.reduce_extreme(here(), function, dst, src, shared_tmp_buffer, indexed, *form)

    return titled(reduce_extreme, name)


reduce_max, reduce_min = _extreme("reduce_max", Function.MAX), _extreme("reduce_min", Function.MIN)
