"""The atomic mode: while it is on, stores to GM combine with what is there."""

from npusim.asc.dtypes import BY_CODE, DataType, bfloat16, float16, float32, int8, int16, int32
from npusim.asc.tensors import Tensor
from npusim.isa.machine import Space
from npusim.isa.records import Function
from npusim.runtime.core import Core, here

TYPES = (int8, int16, int32, float16, bfloat16, float32)
GM, MOVE = Space.GM, Function.MOVE


def _set(core: Core, function: Function | None, dtype: DataType) -> None:
    if dtype not in TYPES:
        core.fatal("type", f"there are no atomics on {dtype}", f"use one of {', '.join(map(str, TYPES))}")
    core.set_modes(atomic_type=dtype.code)
    if function is not None:
        core.set_modes(atomic=function, atomic_site=core.site)


def set_atomic_add(dtype: DataType = float32) -> None:
    _set(here(), Function.ADD, dtype)


def set_atomic_max(dtype: DataType = float32) -> None:
    _set(here(), Function.MAX, dtype)


def set_atomic_min(dtype: DataType = float32) -> None:
    _set(here(), Function.MIN, dtype)


def set_atomic_type(dtype: DataType = float32) -> None:
    _set(here(), None, dtype)


def set_atomic_none() -> None:
    here().set_modes(atomic=Function.MOVE)


def store_mode(core: Core, dst: Tensor) -> tuple[Function, DataType]:
    """How a store to `dst` combines, and in which type. Every store passes here."""
    modes = core.modes
    if dst.space is GM:
        core.launch.memories.unwritten.pop(dst.view.buffer.memory, None)
    if modes.atomic is MOVE or dst.space is not GM:
        return MOVE, dst.dtype
    dtype = BY_CODE[modes.atomic_type]
    if dtype is not dst.dtype:
        message = f"`{dst.view.name}` holds {dst.dtype}, but the atomic mode combines its bytes as {dtype}"
        fix = f"set the mode with asc.{dst.dtype}, or turn it off with asc.set_atomic_none()"
        core.fault("type", message, fix, [(modes.atomic_site, "turns it on")])
    return modes.atomic, dtype
