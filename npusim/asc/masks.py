"""The vector unit's mask register, and which lanes and repeats a call covers."""

from collections.abc import Sequence
from operator import index
from typing import Any, overload

from npusim.asc.dtypes import DataType
from npusim.asc.enums import MaskMode
from npusim.asc.params import narrow
from npusim.runtime.core import ALL_LANES, Core, here

Mask = int | Sequence[int]
"""The first n lanes of every repeat, or `[low, high]` with a bit for each lane."""
Extent = tuple[int, int, int, int, int]
"""A record's repeats, mask_low, mask_high, tail and counted."""
MOST_LANES = 1 << 24  # in counter mode; anything near this is a bit pattern taken for a count


def set_mask_count() -> None:
    core = here()
    core.set_modes(counter_mode=core.site)


def set_mask_norm() -> None:
    here().set_modes(counter_mode=None)


def reset_mask() -> None:
    load_mask(here(), ALL_LANES, ALL_LANES, False)


@overload
def set_vector_mask(length: int, dtype: DataType, mode: MaskMode) -> None: ...
@overload
def set_vector_mask(mask_high: int, mask_low: int, dtype: DataType, mode: MaskMode) -> None: ...
def set_vector_mask(*args: Any, **named: Any) -> None:
    """The mode says how to read the mask, but does not switch the unit to it."""
    form: Any = _set_length if len(args) + len(named) == 3 else _set_words
    form(here(), *args, **named)


def _set_length(core: Core, length: int, dtype: DataType, mode: MaskMode) -> None:
    length = narrow(core, "the mask", length, 31)
    if mode == MaskMode.COUNTER:
        load_mask(core, length, 0, True)
    else:
        load_mask(core, *_leading(length, 2048 // max(dtype.bitwidth, 16)), False)


def _set_words(core: Core, mask_high: int, mask_low: int, dtype: DataType, mode: MaskMode) -> None:
    load_mask(core, index(mask_low) & ALL_LANES, index(mask_high) & ALL_LANES, mode == MaskMode.COUNTER)


def load_mask(core: Core, low: int, high: int, is_count: bool | None) -> None:
    if core.modes[:3] != (low, high, is_count):
        core.set_modes(mask_low=low, mask_high=high, mask_is_count=is_count)


def leave_count(core: Core, count: int) -> None:
    """What gather_mask leaves behind: normal mode, with its count as the bits of the mask."""
    load_mask(core, count, 0, None)
    core.set_modes(counter_mode=None)


def _leading(count: int, lanes: int) -> tuple[int, int]:
    bits = (1 << min(count, lanes)) - 1
    return bits & ALL_LANES, bits >> 64


def by_count(core: Core, lanes: int, count: Any, is_set_mask: bool = True) -> Extent:
    """The count form passes through counter mode, and leaves normal mode with a full mask."""
    if not is_set_mask:
        return by_repeats(core, lanes, 0, 1, False)
    if type(count) is not int or count >> 31:
        count = narrow(core, "count", count, 31)
    load_mask(core, ALL_LANES, ALL_LANES, False)
    if core.modes.counter_mode:
        core.set_modes(counter_mode=None)
    return (count + lanes - 1) // lanes, ALL_LANES, ALL_LANES, count % lanes, 1


def by_repeats(
    core: Core, lanes: int, mask: Any, repeats: Any, is_set_mask: bool = True, repeat_bits: int = 8
) -> Extent:
    """The repeat form leaves its mask in the register."""
    if not is_set_mask:
        pass
    elif isinstance(mask, list | tuple):
        low, high = mask if len(mask) != 1 else (*mask, 0)
        load_mask(core, index(low) & ALL_LANES, index(high) & ALL_LANES, None)
    else:
        if type(mask) is not int or not 0 <= mask <= lanes:
            mask = _odd_mask(core, mask, lanes)
        bits = (1 << mask) - 1
        load_mask(core, bits & ALL_LANES, bits >> 64, False)
    modes = core.modes
    if modes.counter_mode:
        count = _count_in_register(core)
        return (count + lanes - 1) // lanes, ALL_LANES, ALL_LANES, count % lanes, 1
    if modes.mask_is_count:
        message = f"the mask holds a count of {modes.mask_low}, but the unit is in normal mode and takes it as bits"
        core.fault("leftover-mode", message, "call asc.set_mask_count() first; every count-form call turns it off")
    if type(repeats) is not int or repeats >> repeat_bits:
        repeats = narrow(core, "the repeat count", repeats, repeat_bits)
    return repeats, modes.mask_low, modes.mask_high, 0, 0


def _odd_mask(core: Core, mask: Any, lanes: int) -> int:
    mask = narrow(core, "the mask", mask, 64)
    if mask > lanes and not core.modes.counter_mode:
        message = f"the mask is {mask}, but a repeat of this type has {lanes} lanes, so it covers only those"
        core.warn("argument", message, f"use a mask of at most {lanes}, and more repeats")
    return min(mask, lanes)


def _count_in_register(core: Core) -> int:
    modes = core.modes
    count = modes.mask_low & 0xFFFFFFFF
    if modes.mask_is_count is False or modes.mask_high or modes.mask_low >= MOST_LANES:
        message = f"the mask is still in counter mode, so its bits are taken as a count of {count:,} elements"
        fix = "call asc.set_mask_norm() and asc.reset_mask() once the counted work is done; pass a count as [n, 0]"
        core.fault("leftover-mode", message, fix, [(modes.counter_mode, "turns counter mode on")])
    return count
