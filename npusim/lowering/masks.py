"""The vector unit's mask register, and which lanes and repeats a call covers."""

from collections.abc import Sequence
from operator import index
from typing import Any

from npusim.check.faults import mention
from npusim.lowering.core import Core
from npusim.lowering.dtypes import DataType
from npusim.lowering.enums import MaskMode
from npusim.lowering.fields import narrow
from npusim.lowering.state import ALL_LANES

Mask = int | Sequence[int]
"""The first n lanes of every repeat, or `[low, high]` with a bit for each lane."""
Extent = tuple[int, int, int, int, int]
"""A record's repeats, mask_low, mask_high, tail and counted."""
MOST_LANES = 1 << 24  # in counter mode; anything near this is a bit pattern taken for a count


def set_mask_count(core: Core) -> None:
    """From now on the mask is a number of elements."""
    core.set(counter_mode=core.site)


def set_mask_norm(core: Core) -> None:
    """From now on the mask has a bit for each lane."""
    core.set(counter_mode=0)


def reset_mask(core: Core) -> None:
    """All lanes."""
    load_mask(core, ALL_LANES, ALL_LANES, False)


def set_mask_length(core: Core, length: int, dtype: DataType, mode: MaskMode) -> None:
    """The mode says how to read the mask, but does not switch the unit to it."""
    length = narrow(core, "the_mask", length, 31)
    if mode == MaskMode.COUNTER:
        load_mask(core, length, 0, True)
    else:
        bits = (1 << min(length, 2048 // max(dtype.bitwidth, 16))) - 1
        load_mask(core, bits & ALL_LANES, bits >> 64, False)


def set_mask_words(core: Core, high: int, low: int, mode: MaskMode) -> None:
    """The two halves of the register."""
    load_mask(core, index(low) & ALL_LANES, index(high) & ALL_LANES, mode == MaskMode.COUNTER)


def load_mask(core: Core, low: int, high: int, is_count: bool | None) -> None:
    """`is_count` is what the author means by it, if the call tells."""
    if core.registers[:3] != (low, high, is_count):
        core.set(mask_low=low, mask_high=high, mask_is_count=is_count)


def leave_count(core: Core, count: int) -> None:
    """What gather_mask leaves behind: normal mode, with its count as the bits of the mask."""
    core.set(mask_low=count, mask_high=0, mask_is_count=None, counter_mode=0)


def whole_repeats(core: Core, repeats: int) -> Extent:
    """Of an instruction that takes no mask."""
    return narrow(core, "the_repeats", repeats, 8), ALL_LANES, ALL_LANES, 0, 0


def by_count(core: Core, lanes: int, count: Any, set_mask: bool = True) -> Extent:
    """The count form passes through counter mode, and leaves normal mode with a full mask."""
    if not set_mask:
        return by_repeats(core, lanes, 0, 1, False)
    if type(count) is not int or count >> 31:
        count = narrow(core, "count", count, 31)
    load_mask(core, ALL_LANES, ALL_LANES, False)
    if core.registers.counter_mode:
        set_mask_norm(core)
    return (count + lanes - 1) // lanes, ALL_LANES, ALL_LANES, count % lanes, 1


def by_repeats(core: Core, lanes: int, mask: Any, repeats: Any, set_mask: bool = True, repeat_bits: int = 8) -> Extent:
    """The repeat form leaves its mask in the register."""
    if not set_mask:
        pass
    elif isinstance(mask, list | tuple):
        low, high = mask if len(mask) != 1 else (*mask, 0)
        load_mask(core, index(low) & ALL_LANES, index(high) & ALL_LANES, None)
    else:
        if type(mask) is not int or not 0 <= mask <= lanes:
            mask = _odd_mask(core, mask, lanes)
        bits = (1 << mask) - 1
        load_mask(core, bits & ALL_LANES, bits >> 64, False)
    registers = core.registers
    if registers.counter_mode:
        count = _count_in_register(core)
        return (count + lanes - 1) // lanes, ALL_LANES, ALL_LANES, count % lanes, 1
    if registers.mask_is_count:
        core.fault("leftover-mode.count-as-bits", count=registers.mask_low)
    if type(repeats) is not int or repeats >> repeat_bits:
        repeats = narrow(core, "the_repeats", repeats, repeat_bits)
    return repeats, registers.mask_low, registers.mask_high, 0, 0


def _odd_mask(core: Core, mask: Any, lanes: int) -> int:
    mask = narrow(core, "the_mask", mask, 64)
    if mask > lanes and not core.registers.counter_mode:
        core.warn("argument.wide-mask", mask=mask, lanes=lanes)
    return min(mask, lanes)


def _count_in_register(core: Core) -> int:
    registers = core.registers
    count = registers.mask_low & 0xFFFFFFFF
    if registers.mask_is_count is False or registers.mask_high or registers.mask_low >= MOST_LANES:
        core.fault("leftover-mode.bits-as-count", mention(registers.counter_mode, "turns-counter-on"), count=count)
    return count
