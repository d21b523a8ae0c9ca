"""The vector unit's mask register."""

from typing import Any, overload

from npusim.asc.python.core import here
from npusim.asc.python.effects import repeatable
from npusim.lowering import (
    masks,
)
from npusim.lowering.core import Core
from npusim.lowering.dtypes import DataType
from npusim.lowering.enums import MaskMode


@repeatable
def set_mask_count() -> None:
    """From now on the mask is a number of elements."""
    masks.set_mask_count(here())


@repeatable
def set_mask_norm() -> None:
    """From now on the mask has a bit for each lane."""
    masks.set_mask_norm(here())


@repeatable
def reset_mask() -> None:
    """Turn all lanes on."""
    masks.reset_mask(here())


@overload
def set_vector_mask(length: int, dtype: DataType, mode: MaskMode) -> None: ...
@overload
def set_vector_mask(mask_high: int, mask_low: int, dtype: DataType, mode: MaskMode) -> None: ...
@repeatable
def set_vector_mask(*args: Any, **named: Any) -> None:
    """The mode says how to read the mask, but does not switch the unit to it."""
    form: Any = masks.set_mask_length if len(args) + len(named) == 3 else _set_words
    form(here(), *args, **named)


def _set_words(core: Core, mask_high: int, mask_low: int, dtype: DataType, mode: MaskMode) -> None:
    masks.set_mask_words(core, mask_high, mask_low, mode)
