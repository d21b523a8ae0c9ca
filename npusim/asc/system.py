"""Which core this is."""

from typing import Any

from npusim.asc.dtypes import int64, uint64
from npusim.asc.scalars import number
from npusim.isa.machine import BLOCK
from npusim.runtime.core import here, running


def get_block_idx() -> int:
    """On the vector cores of a 1:2 kernel, this runs to twice `get_block_num()`."""
    return running().name.number


def get_block_num() -> int:
    return running().launch.grid.blocks


def _ratio() -> int:
    return 1 if running().cube else running().launch.grid.vectors_per_block


def get_sub_block_idx() -> Any:
    return number(running().name.number % _ratio(), int64)


def get_task_ratio() -> Any:
    return number(_ratio(), int64)


def get_sub_block_num() -> Any:
    return number(_ratio(), uint64)


def ascend_is_aic() -> bool:
    return running().cube


def ascend_is_aiv() -> bool:
    return not running().cube


def get_data_block_size_in_bytes() -> int:
    return BLOCK


def trap() -> None:
    here().fatal("argument", "the kernel called trap()", "see the condition that led here")
