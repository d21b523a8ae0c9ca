"""Which core this is, and the constants of its chip."""

from dataclasses import dataclass
from typing import Any

from npusim.asc.dtypes import DataType, int16, int32, int64, uint64
from npusim.asc.scalars import number, undefined
from npusim.isa.machine import BLOCK
from npusim.runtime.core import here, running
from npusim.runtime.faults import Effect


@dataclass(frozen=True)
class Property:
    name: str
    dtype: DataType


DEFAULT_C0_SIZE = Property("DEFAULT_C0_SIZE", int32)
ONE_BLK_SIZE = Property("ONE_BLK_SIZE", int16)
TOTAL_L1_SIZE = Property("TOTAL_L1_SIZE", int32)
TOTAL_L0C_SIZE = Property("TOTAL_L0C_SIZE", int32)
MESSAGE_BYTES = 128  # at the top of L1, which the vendor's library keeps for itself


def property(prop: Property) -> Any:
    """One of Ascend C's constants, as a run-time number."""
    memory = running().launch.device.chip.memory
    sizes = {TOTAL_L1_SIZE: memory["L1"] - MESSAGE_BYTES, TOTAL_L0C_SIZE: memory["L0C"]}
    return number({DEFAULT_C0_SIZE: BLOCK, ONE_BLK_SIZE: BLOCK, **sizes}[prop], prop.dtype)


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


def get_arch_version(core_version: int) -> None:
    """Ascend C writes the version into its argument; pyasc passes a copy, so nothing can be seen of it."""


def get_system_cycle() -> Any:
    """A stand-in that only grows: the records issued so far. Simulated time is worked out after the launch."""
    core = here()
    message = "here the system cycle only counts instructions: it grows, but its differences are not times"
    core.fault("portability", message, "take times from the Run, or from --trace", effect=Effect.NONE, severity="note")
    return number(core.launch.executor.issued, int64)


def get_program_counter() -> Any:
    return undefined(int64, "asks for an address in the machine code", "do not compute with it: npusim has none")


def trap() -> None:
    here().fatal("argument", "the kernel called trap()", "see the condition that led here")
