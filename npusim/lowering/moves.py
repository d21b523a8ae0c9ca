"""What all moves between memories share: their routes and their record."""

from npusim.isa.machine import ROUTES, Pipe, Space
from npusim.isa.records import COPY, Function, Op
from npusim.lowering.atomics import store_mode
from npusim.lowering.core import Core
from npusim.lowering.dtypes import float16, float32, int32, uint64
from npusim.lowering.tensors import Tensor, places

Padding = tuple[int, int, int, bytes]
"""Bytes written left and right of each row, their Fill, and its value."""
NO_PADDING: Padding = (0, 0, 0, b"")
TABLE_TYPES = {Space.BT: (float32, int32), Space.FB: (uint64,)}


def route(core: Core, dst: Tensor, src: Tensor, allowed: set[tuple[Space, Space]], call: str) -> Pipe | None:
    """The pipe of a move; None where it is meant for the other kind of core."""
    if (src.space, dst.space) not in allowed:
        if (src.space, dst.space) == (Space.UB, Space.L1):
            core.refuse("ub-to-l1")
        core.fatal("argument.route", call=call, src=src.space, dst=dst.space, routes=sorted(allowed))
    if (held := TABLE_TYPES.get(dst.space)) and dst.dtype not in held:
        core.fault("type.table", tensor=dst, dtype=dst.dtype, space=dst.space, allowed=held)
    if dst.dtype is not src.dtype and not (dst.space is Space.BT and (src.dtype, dst.dtype) == (float16, float32)):
        fields = {"src": src, "src_type": src.dtype, "dst": dst, "dst_type": dst.dtype}
        if dst.dtype.bitwidth == src.dtype.bitwidth and (dst.dtype.is_int() or src.dtype.is_int()):
            core.note("portability.copy-types", **fields)
        else:
            core.fault("type.copy", **fields)
    pipe = ROUTES[src.space, dst.space]
    return pipe if core.has(pipe, dst.space or src.space) else None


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
    if dst.space is Space.BT and (src.dtype, dst.dtype) == (float16, float32):
        function, dtype, source = Function.CAST, float32, float16
    if rows and length:
        kind, hint = (Op.COPY, pipe, function, 0, dtype.code, source.code), dst.bypass_l2 | src.bypass_l2
        core.emit(pipe, COPY.pack(*kind, *places(dst, src), hint, rows, length, *pitches, *padding))
