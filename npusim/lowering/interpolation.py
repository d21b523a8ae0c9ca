"""BilinearInterpolation, built from basic instructions as in Ascend C."""

from npusim.isa.machine import Pipe
from npusim.lowering import buffers, vector
from npusim.lowering.core import Core
from npusim.lowering.dtypes import float16
from npusim.lowering.elementwise import binary, with_scalar
from npusim.lowering.fills import brcb
from npusim.lowering.gathers import gatherb
from npusim.lowering.masks import Mask
from npusim.lowering.params import BinaryRepeatParams, BrcbRepeatParams, GatherRepeatParams, UnaryRepeatParams
from npusim.lowering.tensors import Tensor, size_of

LANES = 128


def bilinear_interpolation(
    core: Core,
    dst: Tensor,
    src: Tensor,
    offsets: Tensor,
    weights: Tensor,
    mask: Mask,
    terms: int,
    by_block: bool,
    dst_block: int,
    dst_pitch: int,
    results: int,
    work: Tensor,
) -> None:
    """Each of the results is a weighted sum of `terms` repeats, gathered block by block from `src`.

    There is a weight for each repeat, or for each block. Results lie `dst_pitch` elements apart.
    """
    vector.require(core, "bilinear_interpolation", (float16,), dst, src, weights)
    if not vector.is_here(core):
        return
    repeats, products = terms * results, buffers.reinterpret(core, work, float16)
    spread = products[repeats * LANES :]
    gatherb(core, products, src, offsets, repeats, GatherRepeatParams())
    brcb(core, spread, weights, size_of(weights) // 8, BrcbRepeatParams())
    core.flags.barrier(Pipe.V)
    strides = BinaryRepeatParams() if by_block else BinaryRepeatParams(1, 0, 1, 8, 1, 8)
    binary(core, "mul", products, spread, products, LANES, repeats, strides)
    core.flags.barrier(Pipe.V)
    for row in range(results):
        total = products[row * terms * LANES :]
        binary(core, "add", total, total[LANES:], total, mask, terms - 1, BinaryRepeatParams(1, 1, 1, 0, 8, 0))
    core.flags.barrier(Pipe.V)
    with_scalar(
        core, "adds", dst, products, 0, mask, results, UnaryRepeatParams(dst_block, 1, dst_pitch // 16, 8 * terms)
    )
