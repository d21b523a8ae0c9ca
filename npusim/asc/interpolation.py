"""BilinearInterpolation, built from basic instructions as in Ascend C."""

from npusim.asc import vector
from npusim.asc.dtypes import float16
from npusim.asc.elementwise import add, adds, mul
from npusim.asc.gathers import gatherb
from npusim.asc.masks import Mask
from npusim.asc.params import BinaryRepeatParams, BrcbRepeatParams, GatherRepeatParams, UnaryRepeatParams
from npusim.asc.spreading import brcb
from npusim.asc.tensors import LocalTensor
from npusim.isa.machine import Pipe, Space
from npusim.runtime.core import here

LANES = 128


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
    core = here()
    vector.require(core, "bilinear_interpolation", (float16,), dst, src0, src1)
    if not core.has(Pipe.V, Space.UB):
        return
    repeats, terms = h_repeat * v_repeat, shared_tmp_buffer.reinterpret_cast(float16)
    weights = terms[repeats * LANES :]
    gatherb(terms, src0, src0_offset, repeats, GatherRepeatParams())
    brcb(weights, src1, src1.get_size() // 8, BrcbRepeatParams())
    core.flags.barrier(Pipe.V)
    mul(
        terms,
        weights,
        terms,
        LANES,
        repeats,
        BinaryRepeatParams(*((1, 1, 1, 8, 8, 8) if repeat_mode else (1, 0, 1, 8, 1, 8))),
    )
    core.flags.barrier(Pipe.V)
    for row in range(v_repeat):
        total = terms[row * h_repeat * LANES :]
        add(total, total[LANES:], total, mask, h_repeat - 1, BinaryRepeatParams(1, 1, 1, 0, 8, 0))
    core.flags.barrier(Pipe.V)
    adds(dst, terms, 0, mask, v_repeat, UnaryRepeatParams(dst_blk_stride, 1, v_r_offset // 16, 8 * h_repeat))
