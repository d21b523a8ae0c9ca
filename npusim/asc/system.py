"""Which core this is, and the constants of its chip."""

from dataclasses import dataclass
from typing import Any

from npusim.asc.python import scalars
from npusim.asc.python.core import here, running
from npusim.asc.python.effects import LEDGER, PER_CORE, repeatable
from npusim.isa.machine import BLOCK
from npusim.lowering import system
from npusim.lowering.dtypes import DataType, int16, int32, int64, uint64


@dataclass(frozen=True)
class Property:
    """Names one of the constants."""

    name: str
    dtype: DataType


DEFAULT_C0_SIZE = Property("DEFAULT_C0_SIZE", int32)
ONE_BLK_SIZE = Property("ONE_BLK_SIZE", int16)
TOTAL_L1_SIZE = Property("TOTAL_L1_SIZE", int32)
TOTAL_L0C_SIZE = Property("TOTAL_L0C_SIZE", int32)


def property(prop: Property) -> Any:
    """One of Ascend C's constants, as a run-time number."""
    sizes = {TOTAL_L1_SIZE: system.usable_l1(running()), TOTAL_L0C_SIZE: running().chip.memory["L0C"]}
    return scalars.number({DEFAULT_C0_SIZE: BLOCK, ONE_BLK_SIZE: BLOCK, **sizes}[prop], prop.dtype)


def _index(value: int, dtype: DataType, modulus: int = 0) -> Any:
    lead = running().lead
    LEDGER.entered.add(PER_CORE)
    return scalars.with_term(value, dtype, lead.index(modulus) if lead else None)


@repeatable
def get_block_idx() -> int:
    """On the vector cores of a 1:2 kernel, this runs to twice `get_block_num()`."""
    return _index(running().name.number, int32)


@repeatable
def get_block_num() -> int:
    """The blocks of the launch."""
    return running().launch.grid.blocks


@repeatable
def get_sub_block_idx() -> Any:
    """Which of its block's vector cores this is."""
    return _index(system.sub_block_index(running()), int64, system.task_ratio(running()))


@repeatable
def get_task_ratio() -> Any:
    """How many cores of this one's kind a block has."""
    return scalars.number(system.task_ratio(running()), int64)


@repeatable
def get_sub_block_num() -> Any:
    """The same, unsigned."""
    return scalars.number(system.task_ratio(running()), uint64)


@repeatable
def ascend_is_aic() -> bool:
    """Whether this is a cube core."""
    return running().cube


@repeatable
def ascend_is_aiv() -> bool:
    """Whether this is a vector core."""
    return not running().cube


def get_data_block_size_in_bytes() -> int:
    """The unit of UB and L1."""
    return BLOCK


def get_arch_version(core_version: int) -> None:
    """Ascend C writes the version into its argument; pyasc passes a copy, so nothing can be seen of it."""


def get_system_cycle() -> Any:
    """A stand-in that only grows: the records issued so far. Simulated time is worked out after the launch."""
    return scalars.number(system.system_cycle(here()), int64)


def get_program_counter() -> Any:
    """Undefined, since there is no machine code."""
    return scalars.undefined(int64, "program-counter")


def trap() -> None:
    """Stop the kernel with an error."""
    system.trap(here())
