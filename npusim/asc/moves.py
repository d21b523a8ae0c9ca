"""What all moves between memories share: their routes and their record."""

from npusim.asc.atomics import store_mode
from npusim.asc.dtypes import float16, float32
from npusim.asc.tensors import Tensor
from npusim.asc.unsupported import refuse
from npusim.isa.machine import ROUTES, Pipe, Space
from npusim.isa.records import COPY, Function, Op
from npusim.runtime.core import Core
from npusim.runtime.faults import Effect

Padding = tuple[int, int, int, bytes]
"""Bytes written left and right of each row, their Fill, and its value."""
NO_PADDING: Padding = (0, 0, 0, b"")


def route(core: Core, dst: Tensor, src: Tensor, allowed: set[tuple[Space, Space]], name: str) -> Pipe | None:
    """The pipe of a move; None where it is meant for the other kind of core."""
    if (src.space, dst.space) not in allowed:
        if (src.space, dst.space) == (Space.UB, Space.L1):
            refuse(core, "a copy from UB to L1")
        routes = ", ".join(f"{a.name} to {b.name}" for a, b in sorted(allowed))
        core.fatal(
            "argument", f"{name} cannot move data from {src.space.name} to {dst.space.name}", f"it moves {routes}"
        )
    if dst.dtype is not src.dtype and not (dst.space is Space.BT and (src.dtype, dst.dtype) == (float16, float32)):
        _mixed_types(core, dst, src)
    pipe = ROUTES[src.space, dst.space]
    return pipe if core.has(pipe, dst.space or src.space) else None


def _mixed_types(core: Core, dst: Tensor, src: Tensor) -> None:
    message = (
        f"`{src.view.name}` holds {src.dtype} but `{dst.view.name}` holds {dst.dtype}, and a copy converts nothing"
    )
    if dst.dtype.bitwidth == src.dtype.bitwidth and (dst.dtype.is_int() or src.dtype.is_int()):
        fix = "Ascend C wants one type on both sides: use reinterpret_cast"
        core.fault("portability", message, fix, effect=Effect.NONE, severity="note")
    else:
        core.fault("type", message, "give both the same type, and convert with asc.cast or on the host")


def emit_copy(
    core: Core,
    pipe: Pipe,
    dst: Tensor,
    src: Tensor,
    rows: int,
    length: int,
    pitches: tuple[int, int],
    padding: Padding = NO_PADDING,
) -> None:
    """`pitches` are those of the destination and the source."""
    function, dtype = store_mode(core, dst)
    source = dtype
    if dst.space is Space.BT and src.dtype is float16:
        function, dtype, source = Function.CAST, float32, float16
    if rows and length:
        operands = dst.view.id, dst.address, src.view.id, src.address, dst.bypass_l2 | src.bypass_l2
        core.emit(
            pipe,
            COPY.pack(Op.COPY, pipe, function, 0, dtype.code, source.code, *operands, rows, length, *pitches, *padding),
        )
