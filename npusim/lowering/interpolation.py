"""BilinearInterpolation, built from basic instructions as in Ascend C."""

import itertools

from npusim.isa.machine import BLOCK, Pipe
from npusim.lowering import buffers, masks, vector
from npusim.lowering.core import Core
from npusim.lowering.dtypes import float16, uint16
from npusim.lowering.elementwise import binary, with_scalar
from npusim.lowering.fields import narrow
from npusim.lowering.fills import brcb
from npusim.lowering.gathers import gatherb
from npusim.lowering.masks import Mask
from npusim.lowering.params import BinaryRepeatParams, BrcbRepeatParams, GatherRepeatParams, UnaryRepeatParams
from npusim.lowering.ranges import within
from npusim.lowering.tensors import Tensor, size_of

LANES = 128
RANGES = {"h_repeat": (1, 255), "v_repeat": (1, 255), "v_r_offset": (128, 65534)}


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
    within(core, RANGES, h_repeat=terms, v_repeat=results, v_r_offset=dst_pitch)
    if dst_pitch % 16:
        core.fault("alignment.result-pitch", pitch=dst_pitch)
    repeats, products = narrow(core, "the_terms", terms * results, 8), buffers.reinterpret(core, work, float16)
    if not repeats:
        return
    _keep_sources_apart(core, src, (offsets, repeats * BLOCK), (weights, repeats * (16 if by_block else 2)))
    spread = products[repeats * LANES :]
    words = buffers.reinterpret(core, products, uint16)
    gatherb(core, words, buffers.reinterpret(core, src, uint16), offsets, repeats, GatherRepeatParams())
    brcb(core, spread, weights, size_of(weights) // 8, BrcbRepeatParams())
    core.flags.barrier(Pipe.V)
    masks.set_mask_norm(core)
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
    lanes = core.registers.mask_high << 64 | core.registers.mask_low
    blocks = {block * dst_block for block in range(8) if lanes >> 16 * block & 0xFFFF}
    if any(block + row * dst_pitch // 16 in blocks for block in blocks for row in range(1, results)):
        core.fault("overlap.results", tensor=dst)


def _keep_sources_apart(core: Core, src: Tensor, *others: tuple[Tensor, int]) -> None:
    """Each of the others has so many bytes. In a buffer that they share, only the start of `src` is known."""
    carved = any(tensor.view.buffer is src.view.buffer for tensor, _ in others)
    for (a, a_bytes), (b, b_bytes) in itertools.combinations(
        [(src, BLOCK if carved else 2 * size_of(src)), *others], 2
    ):
        if a.address < b.address + b_bytes and b.address < a.address + a_bytes:
            core.fault("overlap.sources", call="bilinear_interpolation", first=a, second=b)
