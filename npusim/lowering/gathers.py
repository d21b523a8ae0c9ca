"""Fetching elements or blocks by offset, and packing the lanes that a pattern picks."""

from npusim.check.faults import Phrase
from npusim.isa.machine import Pipe
from npusim.isa.records import VECTOR, Gathering, Op
from npusim.lowering import masks, vector
from npusim.lowering.core import Core
from npusim.lowering.dtypes import B16_B32, uint16, uint32
from npusim.lowering.fields import at_most, narrow
from npusim.lowering.masks import Mask
from npusim.lowering.memo import remembered
from npusim.lowering.params import GatherMaskParams, GatherRepeatParams
from npusim.lowering.state import ALL_LANES
from npusim.lowering.tensors import Tensor, places

# Which of every four lanes each built-in pattern keeps.
PATTERNS = {1: 0b0101, 2: 0b1010, 3: 0b0001, 4: 0b0010, 5: 0b0100, 6: 0b1000, 7: 0b1111}
EVEN, ODD, FIRST_OF_FOUR, ALL = 1, 2, 3, 7


@remembered
def gather(
    core: Core,
    dst: Tensor,
    src: Tensor,
    offsets: Tensor,
    base: int,
    mask: Mask,
    repeats: int | None = None,
    dst_repeat: int = 8,
) -> None:
    """`dst[i]` is the element `base + offsets[i]` bytes into `src`. Without `repeats`, `mask` is a count."""
    dtype = vector.require(core, "gather", B16_B32, dst, src)
    vector.require(core, "gather_offset", (uint32,), offsets)
    lanes, base = vector.lanes_of(dtype, dtype), narrow(core, "src_base", base, 32)
    if base % dtype.sizeof():
        core.fatal("alignment.gather-base", base=base, dtype=dtype)
    if repeats is None:
        extent, pitch = masks.by_count(core, lanes, mask), 8
    else:
        extent, pitch = masks.by_repeats(core, lanes, mask, repeats), narrow(core, "dst_rep_stride", dst_repeat, 16)
    shape = extent, (1, 0, 1, pitch, 0, 0)
    vector.emit(core, (Op.GATHER, 0, Gathering.ELEMENTS), dst, src, offsets, shape, (base.to_bytes(8, "little"), 0))


@remembered
def gatherb(core: Core, dst: Tensor, src: Tensor, offsets: Tensor, repeats: int, params: GatherRepeatParams) -> None:
    """Each repeat fetches 8 blocks, by their offsets in bytes."""
    vector.require(core, "gatherb", B16_B32, dst, src)
    vector.require(core, "gatherb_offset", (uint32,), offsets)
    block, repeat = params._read(core)
    shape = masks.whole_repeats(core, repeats), (block or 1, 0, 1, repeat, 0, 0)
    vector.emit(core, (Op.GATHER, 0, Gathering.BLOCKS), dst, src, offsets, shape)


def gather_mask(
    core: Core, dst: Tensor, src: Tensor, pattern: Tensor | int, counted: bool, mask: int, params: GatherMaskParams
) -> int:
    """Store end to end the lanes whose bit is set, and return how many there are.

    A repeat has 256 B of lanes, or if `counted`, `mask` lanes.
    """
    dtype, mask = vector.require(core, "gather_mask", B16_B32, dst, src), narrow(core, "the_mask", mask, 32)
    block, repeats, stride, pattern_stride = params._read(core)
    lanes = at_most(core, "the_mask", mask, masks.MOST_LANES - 1) if counted else vector.lanes_of(dtype, dtype)
    bits, given, kept = 0, None, 0
    if isinstance(pattern, Tensor):
        given, call = pattern, Phrase("gather-mask-pattern", {"dtype": dtype})
        vector.require(core, call, (uint16 if dtype.bitwidth == 16 else uint32,), pattern)
    elif pattern in PATTERNS:
        bits = PATTERNS[pattern]
        kept = repeats * (lanes // 4 * bits.bit_count() + (bits % (1 << lanes % 4)).bit_count())
    else:
        core.fatal("argument.pattern", pattern=pattern)
    masks.leave_count(core, mask)
    if vector.is_here(core) and repeats and lanes:
        kind = Op.GATHER, Pipe.V, 0, Gathering.PACKED, dtype.code, dtype.code
        shape = repeats, ALL_LANES, ALL_LANES, 0, 0, 1, block, 0, 0, stride, pattern_stride
        extras = (bits * (ALL_LANES // 15)).to_bytes(8, "little"), 0, lanes, kept * dtype.sizeof()
        core.emit(Pipe.V, VECTOR.pack(*kind, *places(dst, src, given, None), *shape, *extras))
        if given:
            kept = int(vector.result(core, VECTOR)["reach"]) // dtype.sizeof()
    core.lanes_kept = kept
    return kept
