"""Fetching elements or blocks by offset, and packing the lanes that a pattern picks."""

from typing import Any

from npusim.asc.python import scalars
from npusim.asc.python.core import here
from npusim.asc.python.effects import repeatable
from npusim.asc.tensors import LocalTensor
from npusim.lowering import gathers, interpolation
from npusim.lowering.dtypes import uint64
from npusim.lowering.enums import GatherMaskMode
from npusim.lowering.fields import narrow
from npusim.lowering.masks import Mask
from npusim.lowering.params import GatherMaskParams, GatherRepeatParams


@repeatable
def gather(
    dst: LocalTensor,
    src: LocalTensor,
    src_offset: LocalTensor,
    src_base: int,
    count: Mask | None = None,
    repeat_times: int | None = None,
    dst_rep_stride: int = 8,
    *,
    mask: Mask | None = None,
) -> None:
    """`dst[i]` is the element `src_base + src_offset[i]` bytes into `src`."""
    first: Any = count if mask is None else mask
    gathers.gather(here(), dst, src, src_offset, src_base, first, repeat_times, dst_rep_stride)


@repeatable
def gatherb(
    dst: LocalTensor, src0: LocalTensor, offset: LocalTensor, repeat_times: int, repeat_params: GatherRepeatParams
) -> None:
    """Each repeat fetches 8 blocks, by their offsets in bytes."""
    core = here()
    pitch = narrow(core, "dst_rep_stride", repeat_params.dst_rep_stride, 8)  # pyasc passes it to a narrower constructor
    gathers.gatherb(core, dst, src0, offset, repeat_times, GatherRepeatParams(repeat_params.dst_blk_stride, pitch))


def gather_mask(
    dst: LocalTensor,
    src0: LocalTensor,
    src1_pattern: LocalTensor | int,
    reduce_mode: bool,
    mask: int,
    params: GatherMaskParams,
    gather_mask_mode: GatherMaskMode = GatherMaskMode.DEFAULT,
) -> Any:
    """Store end to end the lanes whose bit is set, and return how many there are.

    A repeat has 256 B of lanes, or with `reduce_mode`, `mask` lanes.
    """
    return scalars.number(gathers.gather_mask(here(), dst, src0, src1_pattern, reduce_mode, mask, params), uint64)


def get_gather_mask_remain_count() -> Any:
    """What the last `gather_mask` returned."""
    if (kept := here().lanes_kept) is None:
        return scalars.undefined(uint64, "count-before-gather-mask")
    return scalars.number(kept, uint64)


def bilinear_interpolation(
    dst: LocalTensor,
    src0: LocalTensor,
    src0_offset: LocalTensor,
    src1: LocalTensor,
    mask: Mask,
    h_repeat: int,
    repeat_mode: bool,
    dst_blk_stride: int,
    v_r_offset: int,
    v_repeat: int,
    shared_tmp_buffer: LocalTensor,
) -> None:
    """Each of `v_repeat` results is a weighted sum of `h_repeat` repeats, gathered block by block from `src0`.

    `src1` has a weight for each repeat, or with `repeat_mode` for each block. Results lie `v_r_offset` elements apart.
    """
    shape = h_repeat, repeat_mode, dst_blk_stride, v_r_offset, v_repeat
    interpolation.bilinear_interpolation(here(), dst, src0, src0_offset, src1, mask, *shape, shared_tmp_buffer)
