"""Vector instructions that place values without arithmetic: fills, broadcast and copy."""

from typing import Any

from npusim.asc.python.core import here
from npusim.asc.python.effects import repeatable
from npusim.asc.python.instructions import instruction
from npusim.asc.tensors import LocalTensor
from npusim.lowering import fills
from npusim.lowering.core import Core
from npusim.lowering.masks import Mask
from npusim.lowering.params import BrcbRepeatParams, CopyRepeatParams


@instruction
def duplicate(
    core: Core,
    dst: LocalTensor,
    scalar: float,
    count: Mask | None = None,
    repeat_times: int | None = None,
    dst_block_stride: int = 1,
    dst_repeat_stride: int = 8,
    is_set_mask: bool = True,
    *,
    mask: Mask | None = None,
) -> None:
    """`(dst, scalar, count)`, or `(dst, scalar, mask, repeat_times, dst_block_stride, dst_repeat_stride)`."""
    form = *_extent(count, mask, repeat_times), dst_block_stride, dst_repeat_stride, is_set_mask
    fills.fill(core, "duplicate", dst, scalar, *form)


def create_vec_index(
    dst: LocalTensor,
    first_value: float,
    count: Mask | None = None,
    repeat_times: int | None = None,
    dst_blk_stride: int = 1,
    dst_rep_stride: int = 8,
    *,
    mask: Mask | None = None,
) -> None:
    """`first_value`, `first_value + 1`, and so on. Ascend C has it; pyasc does not."""
    form = *_extent(count, mask, repeat_times), dst_blk_stride, dst_rep_stride
    fills.fill(here(), "create_vec_index", dst, first_value, *form)


def _extent(count: Any, mask: Any, repeats: Any) -> tuple[Any, Any]:
    """After a count, the place of the repeats may hold `is_set_mask`."""
    return count if mask is None else mask, None if isinstance(repeats, bool) else repeats


@instruction
def brcb(core: Core, dst: LocalTensor, src0: LocalTensor, repeat_times: int, repeat_params: BrcbRepeatParams) -> None:
    """Each repeat fills 8 blocks, each with one of 8 consecutive elements."""
    fills.brcb(core, dst, src0, repeat_times, repeat_params)


@repeatable
def copy(
    dst: LocalTensor,
    src: LocalTensor,
    mask: Mask,
    repeat_time: int,
    repeat_params: CopyRepeatParams,
    is_set_mask: bool = True,
) -> None:
    """A masked copy inside UB. In counter mode the count is that of each repeat."""
    fills.copy(here(), dst, src, mask, repeat_time, repeat_params, is_set_mask)
