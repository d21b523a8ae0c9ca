"""Vector instructions that place values without arithmetic: fills, broadcast and copy."""

from typing import Any

from npusim.asc import masks, scalars, vector
from npusim.asc.dtypes import B16_B32, FLOATS, int16, int32
from npusim.asc.masks import Mask
from npusim.asc.params import BrcbRepeatParams, CopyRepeatParams, at_most, narrow
from npusim.asc.repeats import repeatable
from npusim.asc.tensors import LocalTensor
from npusim.isa.records import Function, Op
from npusim.runtime.core import ALL_LANES, Core, here


def _fill(
    core: Core,
    function: Function,
    dst: LocalTensor,
    value: Any,
    first: Any,
    repeats: Any,
    strides: tuple[Any, Any],
    is_set_mask: bool,
) -> None:
    lanes = vector.lanes_of(dst.dtype, dst.dtype)
    if repeats is None or isinstance(repeats, bool):  # the count form always sets the mask
        extent, block, repeat = masks.by_count(core, lanes, first), 1, 8
    else:
        extent = masks.by_repeats(core, lanes, first, repeats, is_set_mask)
        block = narrow(core, "the block stride", strides[0], 16)
        repeat = narrow(core, "the repeat stride", strides[1], 8)
    shape = extent, (block, 0, 0, repeat, 0, 0)
    vector.emit(core, (Op.VECTOR, function, 0), dst, None, None, shape, scalars.encode(value, dst.dtype))


@repeatable(takes_scalar=True)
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
    strides = dst_block_stride, dst_repeat_stride
    vector.require(core, "duplicate", B16_B32, dst)
    _fill(core, Function.DUPLICATE, dst, scalar, count if mask is None else mask, repeat_times, strides, is_set_mask)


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
    core, strides = here(), (dst_blk_stride, dst_rep_stride)
    vector.require(core, "create_vec_index", (*FLOATS, int16, int32), dst)
    _fill(core, Function.INDEX, dst, first_value, count if mask is None else mask, repeat_times, strides, True)


@repeatable()
def brcb(core: Core, dst: LocalTensor, src0: LocalTensor, repeat_times: int, repeat_params: BrcbRepeatParams) -> None:
    """Each repeat fills 8 blocks, each with one of 8 consecutive elements."""
    vector.require(core, "brcb", B16_B32, dst, src0)
    block, repeat = repeat_params._read(core)
    masks.load_mask(core, ALL_LANES, ALL_LANES, False)
    extent = narrow(core, "the repeat count", repeat_times, 8), ALL_LANES, ALL_LANES, 0, 0
    vector.emit(core, (Op.BRCB, 0, 0), dst, src0, None, (extent, (block, 0, 0, repeat, 0, 0)))


def copy(
    dst: LocalTensor,
    src: LocalTensor,
    mask: Mask,
    repeat_time: int,
    repeat_params: CopyRepeatParams,
    is_set_mask: bool = True,
) -> None:
    """A masked copy inside UB. In counter mode the count is that of each repeat."""
    core = here()
    lanes = vector.lanes_of(*[vector.require(core, "copy", B16_B32, dst, src)] * 2)
    dst_block, src_block, *pitches = repeat_params._read(core)
    dst_repeat, src_repeat = (at_most(core, "the repeat size", pitch, 4095) for pitch in pitches)
    kind, strides = (Op.VECTOR, Function.MOVE, 0), (dst_block, src_block, 0, dst_repeat, src_repeat, 0)
    extent = masks.by_repeats(core, lanes, mask, repeat_time, is_set_mask)
    if not core.modes.counter_mode:
        vector.emit(core, kind, dst, src, None, (extent, strides))
        return
    count = min(core.modes.mask_low, core.launch.device.chip.memory["UB"])
    for first in range(0, count, lanes):
        bits = (1 << min(lanes, count - first)) - 1
        extent = narrow(core, "the repeat count", repeat_time, 8), bits & ALL_LANES, bits >> 64, 0, 1
        vector.emit(core, kind, dst[first * dst_block :], src[first * src_block :], None, (extent, strides))
