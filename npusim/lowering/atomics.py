"""The atomic mode: while it is on, stores to GM combine with what is there."""

from npusim.check.faults import mention
from npusim.isa.machine import Space
from npusim.isa.records import Function
from npusim.lowering.core import Core
from npusim.lowering.dtypes import BY_CODE, DataType, bfloat16, float16, float32, int8, int16, int32
from npusim.lowering.enums import AtomicDtype, AtomicOp
from npusim.lowering.tensors import Tensor

TYPES = (int8, int16, int32, float16, bfloat16, float32)
GM, MOVE = Space.GM, Function.MOVE


def set_atomic_type(core: Core, dtype: DataType) -> None:
    """The type in which stores combine."""
    if dtype not in TYPES:
        core.fatal("type.atomic", dtype=dtype, allowed=TYPES)
    core.set(atomic_type=dtype.code)


def set_atomic(core: Core, function: Function, dtype: DataType) -> None:
    """`function` is ADD, MAX or MIN."""
    set_atomic_type(core, dtype)
    core.set(atomic=function, atomic_site=core.site)


def set_atomic_add(core: Core, dtype: DataType) -> None:
    """Stores add to what is there."""
    set_atomic(core, Function.ADD, dtype)


def set_atomic_max(core: Core, dtype: DataType) -> None:
    """Stores keep the larger value."""
    set_atomic(core, Function.MAX, dtype)


def set_atomic_min(core: Core, dtype: DataType) -> None:
    """Stores keep the smaller value."""
    set_atomic(core, Function.MIN, dtype)


def set_store_config(core: Core, dtype: AtomicDtype, operation: AtomicOp) -> None:
    """It steers the scalar unit's atomic store."""
    core.set(scalar_atomics=(int(AtomicDtype(dtype)), int(AtomicOp(operation))))


def store_config(core: Core) -> tuple[int, int]:
    """The type and the operation."""
    return core.registers.scalar_atomics


def set_atomic_none(core: Core) -> None:
    """Stores overwrite again."""
    core.set(atomic=MOVE, atomic_site=0)


def store_mode(core: Core, dst: Tensor) -> tuple[Function, DataType]:
    """How a store to `dst` combines, and in which type. Every store passes here."""
    registers = core.registers
    if dst.space is GM:
        core.launch.memories.unwritten.pop(dst.view.buffer.memory, None)
    if registers.atomic is MOVE or dst.space is not GM:
        return MOVE, dst.dtype
    dtype = BY_CODE[registers.atomic_type]
    if dtype is not dst.dtype:
        turned_on = mention(registers.atomic_site, "turns-it-on")
        core.fault("type.atomic-store", turned_on, tensor=dst, holds=dst.dtype, combined=dtype)
    return registers.atomic, dtype
