"""Vector instructions that place values without arithmetic: fills, broadcast and copy."""

from npusim.isa.records import Function, Op
from npusim.lowering import indices, masks, vector
from npusim.lowering.core import Core
from npusim.lowering.dtypes import B16_B32, FLOATS, int16, int32
from npusim.lowering.fields import at_most, encode, narrow
from npusim.lowering.masks import Mask
from npusim.lowering.memo import remembered
from npusim.lowering.numbers import Number
from npusim.lowering.params import BrcbRepeatParams, CopyRepeatParams
from npusim.lowering.state import ALL_LANES
from npusim.lowering.tensors import Tensor

FILLS = {"duplicate": B16_B32, "create_vec_index": (*FLOATS, int16, int32)}


@remembered
def fill(
    core: Core,
    name: str,
    dst: Tensor,
    value: Number,
    mask: Mask,
    repeats: int | None = None,
    block_stride: int = 1,
    repeat_stride: int = 8,
    set_mask: bool = True,
) -> None:
    """One of FILLS: the value, or the numbers from it on. Without `repeats`, `mask` is a count, and is always set."""
    lanes, block, repeat = vector.lanes_of(*[vector.require(core, name, FILLS[name], dst)] * 2), 1, 8
    if repeats is not None:
        block = narrow(core, "the_block_stride", block_stride, 16)
        repeat = narrow(core, "the_repeat_stride", repeat_stride, 8)
    if name == "create_vec_index":
        indices.create(core, dst, value, mask, repeats, block, repeat)
        return
    extent = (
        masks.by_count(core, lanes, mask) if repeats is None else masks.by_repeats(core, lanes, mask, repeats, set_mask)
    )
    shape = extent, (block, 0, 0, repeat, 0, 0)
    vector.emit(core, (Op.VECTOR, Function.DUPLICATE, 0), dst, None, None, shape, encode(core, value, dst.dtype))


@remembered
def brcb(core: Core, dst: Tensor, src: Tensor, repeats: int, params: BrcbRepeatParams) -> None:
    """Each repeat fills 8 blocks, each with one of 8 consecutive elements."""
    vector.require(core, "brcb", B16_B32, dst, src)
    block, repeat = params._read(core)
    masks.reset_mask(core)
    vector.emit(
        core, (Op.BRCB, 0, 0), dst, src, None, (masks.whole_repeats(core, repeats), (block, 0, 0, repeat, 0, 0))
    )


@remembered
def copy(
    core: Core, dst: Tensor, src: Tensor, mask: Mask, repeats: int, params: CopyRepeatParams, set_mask: bool = True
) -> None:
    """A masked copy inside UB. In counter mode the count is that of each repeat."""
    lanes = vector.lanes_of(*[vector.require(core, "copy", B16_B32, dst, src)] * 2)
    dst_block, src_block, *pitches = params._read(core)
    dst_repeat, src_repeat = (at_most(core, "the_repeat_size", pitch, 4095) for pitch in pitches)
    kind, strides = (Op.VECTOR, Function.MOVE, 0), (dst_block, src_block, 0, dst_repeat, src_repeat, 0)
    extent = masks.by_repeats(core, lanes, mask, repeats, set_mask)
    if not core.registers.counter_mode:
        vector.emit(core, kind, dst, src, None, (extent, strides))
        return
    count = min(core.registers.mask_low, core.chip.memory["UB"])
    for first in range(0, count, lanes):
        bits = (1 << min(lanes, count - first)) - 1
        extent = narrow(core, "the_repeats", repeats, 8), bits & ALL_LANES, bits >> 64, 0, 1
        vector.emit(core, kind, dst[first * dst_block :], src[first * src_block :], None, (extent, strides))
