"""Fetching elements or blocks by offset, and packing the lanes that a pattern picks."""

from typing import Any

from npusim.asc import masks, scalars, vector
from npusim.asc.dtypes import B16_B32, uint16, uint32, uint64
from npusim.asc.enums import GatherMaskMode
from npusim.asc.masks import Mask
from npusim.asc.params import GatherMaskParams, GatherRepeatParams, at_most, narrow
from npusim.asc.tensors import LocalTensor
from npusim.isa.machine import Pipe, Space
from npusim.isa.records import VECTOR, Gathering, Op
from npusim.runtime.core import ALL_LANES, here

# Which of every four lanes each built-in pattern keeps.
PATTERNS = {1: 0b0101, 2: 0b1010, 3: 0b0001, 4: 0b0010, 5: 0b0100, 6: 0b1000, 7: 0b1111}
ALL = 7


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
    core = here()
    dtype = vector.require(core, "gather", B16_B32, dst, src)
    vector.require(core, "gather offset", (uint32,), src_offset)
    lanes, base = vector.lanes_of(dtype, dtype), narrow(core, "src_base", src_base, 32)
    if base % dtype.sizeof():
        message = f"src_base is {base} B, which is not a whole number of {dtype} elements"
        core.fatal("alignment", message, "give it in bytes")
    if repeat_times is None:
        extent, pitch = masks.by_count(core, lanes, count), 8
    else:
        extent = masks.by_repeats(core, lanes, count if mask is None else mask, repeat_times)
        pitch = narrow(core, "dst_rep_stride", dst_rep_stride, 16)
    shape = extent, (1, 0, 1, pitch, 0, 0)
    vector.emit(core, (Op.GATHER, 0, Gathering.ELEMENTS), dst, src, src_offset, shape, (base.to_bytes(8, "little"), 0))


def gatherb(
    dst: LocalTensor, src0: LocalTensor, offset: LocalTensor, repeat_times: int, repeat_params: GatherRepeatParams
) -> None:
    """Each repeat fetches 8 blocks, by their offsets in bytes."""
    core = here()
    vector.require(core, "gatherb", B16_B32, dst, src0)
    vector.require(core, "gatherb offset", (uint32,), offset)
    block, repeat = repeat_params._read(core)
    extent = narrow(core, "the repeat count", repeat_times, 8), ALL_LANES, ALL_LANES, 0, 0
    vector.emit(core, (Op.GATHER, 0, Gathering.BLOCKS), dst, src0, offset, (extent, (block or 1, 0, 1, repeat, 0, 0)))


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
    core = here()
    dtype, mask = vector.require(core, "gather_mask", B16_B32, dst, src0), narrow(core, "the mask", mask, 32)
    block, repeats, stride, pattern_stride = params._read(core)
    lanes = at_most(core, "the mask", mask, masks.MOST_LANES - 1) if reduce_mode else vector.lanes_of(dtype, dtype)
    if isinstance(src1_pattern, LocalTensor):
        vector.require(
            core, f"gather_mask of {dtype} with a pattern", (uint16 if dtype.bitwidth == 16 else uint32,), src1_pattern
        )
        pattern, bits, kept = (src1_pattern.view.id, src1_pattern.address), 0, 0
    elif src1_pattern in PATTERNS:
        pattern, bits = (0, 0), PATTERNS[src1_pattern]
        kept = repeats * (lanes // 4 * bits.bit_count() + (bits % (1 << lanes % 4)).bit_count())
    else:
        core.fatal("argument", f"there is no pattern {src1_pattern}", "use 1 to 7, or a tensor of bits")
    masks.leave_count(core, mask)
    if core.has(Pipe.V, Space.UB) and repeats and lanes:
        kind = Op.GATHER, Pipe.V, 0, Gathering.PACKED, dtype.code, dtype.code
        operands = dst.view.id, dst.address, src0.view.id, src0.address, *pattern, 0, 0
        shape = repeats, ALL_LANES, ALL_LANES, 0, 0, 1, block, 0, 0, stride, pattern_stride
        word = (bits * (ALL_LANES // 15)).to_bytes(8, "little")
        core.emit(Pipe.V, VECTOR.pack(*kind, *operands, *shape, word, 0, lanes, kept * dtype.sizeof()))
        if isinstance(src1_pattern, LocalTensor):
            kept = int(vector.result(core, VECTOR)["reach"]) // dtype.sizeof()
    core.registers["lanes kept"] = scalars.number(kept, uint64)
    return core.registers["lanes kept"]


def get_gather_mask_remain_count() -> Any:
    if (kept := here().registers.get("lanes kept")) is None:
        return scalars.undefined(uint64, "reads the count before any gather_mask", "call asc.gather_mask first")
    return kept
