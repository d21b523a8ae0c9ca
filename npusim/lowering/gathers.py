"""Fetching elements or blocks by offset, and packing the lanes that a pattern picks."""

from npusim.check.faults import Phrase
from npusim.isa.machine import Pipe
from npusim.isa.records import VECTOR, Gathering, Op
from npusim.lowering import masks, vector
from npusim.lowering.core import Core
from npusim.lowering.dtypes import B16_B32, uint16, uint32
from npusim.lowering.fields import narrow
from npusim.lowering.masks import Mask
from npusim.lowering.memo import remembered
from npusim.lowering.params import GatherMaskParams, GatherRepeatParams
from npusim.lowering.ranges import within
from npusim.lowering.state import ALL_LANES
from npusim.lowering.tensors import Tensor, places

# Which of every four lanes each built-in pattern keeps.
PATTERNS = {1: 0b0101, 2: 0b1010, 3: 0b0001, 4: 0b0010, 5: 0b0100, 6: 0b1000, 7: 0b1111}
EVEN, ODD, FIRST_OF_FOUR, ALL = 1, 2, 3, 7
RANGES = {"the_mask": (1, masks.MOST_LANES - 1)}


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
    _keep_apart(core, "gather", dst, src, base)

    def issue(first: int, mask: Mask, repeats: int, pitch: int = 8) -> None:
        shape = masks.by_repeats(core, lanes, mask, repeats), (1, 0, 1, pitch, 0, 0)
        kind, added = (Op.GATHER, 0, Gathering.ELEMENTS), (base.to_bytes(8, "little"), 0)
        vector.emit(core, kind, dst[first:], src, offsets[first:], shape, added)

    if repeats is not None:
        issue(0, mask, repeats, narrow(core, "dst_rep_stride", dst_repeat, 16))
        return
    # The library makes masked calls of a count: it neither sets the mask's mode nor restores the mask.
    whole, tail = divmod(count := narrow(core, "count", mask, 31), lanes)
    if whole > 255:
        core.fault("integer-width.gather-count", count=count, most=256 * lanes - 1, done=whole % 256 * lanes + tail)
    if whole % 256:
        issue(0, lanes, whole % 256)
    if tail:
        issue(whole * lanes, tail, 1)


def _keep_apart(core: Core, call: str, dst: Tensor, src: Tensor, base: int = 0) -> None:
    if dst.address == src.address + base and dst.space is src.space and not core.cube:
        core.fault("overlap.in-place", call=call, tensor=dst)


@remembered
def gatherb(core: Core, dst: Tensor, src: Tensor, offsets: Tensor, repeats: int, params: GatherRepeatParams) -> None:
    """Each repeat fetches 8 blocks, by their offsets in bytes."""
    vector.require(core, "gatherb", (uint16, uint32), dst, src)
    vector.require(core, "gatherb_offset", (uint32,), offsets)
    _keep_apart(core, "gatherb", dst, src)
    block, repeat = params._read(core)
    masks.reset_mask(core)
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
    lanes = within(core, RANGES, the_mask=mask)[0] if counted else vector.lanes_of(dtype, dtype)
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
