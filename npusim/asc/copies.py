"""DataCopy and DataCopyPad."""

from typing import Any, overload

from npusim.asc import scalars
from npusim.asc.atomics import store_mode
from npusim.asc.dtypes import DataType, float16, float32
from npusim.asc.params import (
    DataCopyExtParams,
    DataCopyPadExtParams,
    DataCopyPadParams,
    DataCopyParams,
    Nd2NzParams,
    Nz2NdParamsFull,
    at_most,
    narrow,
)
from npusim.asc.tensors import Tensor
from npusim.isa.machine import BLOCK, ROUTES, Pipe, Space
from npusim.isa.records import COPY, ND2NZ, Fill, Function, Op
from npusim.runtime.core import Core, here
from npusim.runtime.faults import Effect

MOST_ROWS = 4095
GM, UB, L1 = Space.GM, Space.UB, Space.L1
COPY_ROUTES = {route for route in ROUTES if not {Space.L0A, Space.L0B, Space.L0C} & set(route)}
PAD_ROUTES = {(GM, UB), (UB, GM)}
UNITS = {Space.BT: 64, Space.FB: 128}  # of a length and a destination gap, where it is not a block
Padding = tuple[int, int, int, bytes]
"""Bytes written left and right of each row, their Fill, and its value."""
NO_PADDING: Padding = (0, 0, 0, b"")


def route(core: Core, dst: Tensor, src: Tensor, allowed: set[tuple[Space, Space]], name: str) -> Pipe | None:
    """The pipe of a move; None where it is meant for the other kind of core."""
    if (src.space, dst.space) not in allowed:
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
        operands = dst.view.id, dst.address, src.view.id, src.address
        core.emit(
            pipe,
            COPY.pack(Op.COPY, pipe, function, 0, dtype.code, source.code, *operands, rows, length, *pitches, *padding),
        )


@overload
def data_copy(dst: Tensor, src: Tensor, count: int) -> None: ...
@overload
def data_copy(dst: Tensor, src: Tensor, repeat_params: DataCopyParams, enhanced_params: Any = None) -> None: ...
@overload
def data_copy(dst: Tensor, src: Tensor, intri_params: DataCopyParams | Nd2NzParams | Nz2NdParamsFull) -> None: ...
def data_copy(  # type: ignore[misc]
    dst: Tensor,
    src: Tensor,
    count: Any = None,
    enhanced_params: Any = None,
    *,
    repeat_params: Any = None,
    intri_params: Any = None,
) -> None:
    """Move whole 32-byte blocks. The 910B ignores `enhanced_params` on these routes."""
    core, form = here(), repeat_params or intri_params or count
    if isinstance(form, Nd2NzParams):
        return _nd2nz(core, dst, src, form)
    if isinstance(form, Nz2NdParamsFull):
        return _nz2nd(core, dst, src, form)
    if (pipe := route(core, dst, src, COPY_ROUTES, "data_copy")) is None:
        return None
    unit = UNITS.get(dst.space, BLOCK)
    if isinstance(form, DataCopyParams):
        rows, blocks, src_gap, dst_gap = form._read(core)
        written = blocks * unit * (2 if dst.space is Space.BT and src.dtype is float16 else 1)
        pitches = written + dst_gap * unit, blocks * unit + src_gap * BLOCK
        return emit_copy(core, pipe, dst, src, at_most(core, "block_count", rows, MOST_ROWS), blocks * unit, pitches)
    asked = narrow(core, "count", form, 32) * (src if unit != BLOCK or dst.space is GM else dst).dtype.bitwidth >> 3
    if asked % unit:
        message = f"{asked:,} B are asked for, but data_copy moves whole {unit} B blocks: {asked // unit * unit:,} B are moved"
        fix = f"use data_copy_pad with a block_len of {asked:,} B; rounding up would touch the bytes that follow"
        core.fault(
            "granularity",
            message,
            fix if (src.space, dst.space) in PAD_ROUTES else "round the count up",
            effect=Effect.NONE,
        )
    blocks = narrow(core, "the length in blocks", asked // unit, 16)
    return emit_copy(core, pipe, dst, src, 1, blocks * unit, (0, 0))


def _nd2nz(core: Core, dst: Tensor, src: Tensor, params: Nd2NzParams) -> None:
    if (pipe := route(core, dst, src, {(GM, L1), (GM, UB)}, "data_copy with Nd2NzParams")) is None:
        return
    matrices, rows, columns, src_matrix, src_pitch, c0_stride, n_stride, dst_matrix = params._read(core)
    matrices, rows = at_most(core, "nd_num", matrices, 4095), at_most(core, "n_value", rows, 16384)
    c0_stride, n_stride = (
        at_most(core, "dst_nz_c0_stride", c0_stride, 16384),
        at_most(core, "dst_nz_n_stride", n_stride, 16384),
    )
    size, code = max(dst.dtype.bitwidth // 8, 1), dst.dtype.code
    if not (matrices and rows and columns):
        return
    if dst.space is UB:
        _nd2nz_in_software(core, dst, src, params)
        return
    operands = dst.view.id, dst.address, src.view.id, src.address
    source = src_matrix * size, src_pitch * size
    target = dst_matrix * size, c0_stride * BLOCK, n_stride * BLOCK
    core.emit(
        pipe, ND2NZ.pack(Op.ND2NZ, pipe, 0, 0, code, code, *operands, matrices, rows, columns * size, *source, *target)
    )


def _nd2nz_in_software(core: Core, dst: Tensor, src: Tensor, params: Nd2NzParams) -> None:
    """Into UB, the vendor's library loops over padded copies. We follow its code, and warn where its manual differs."""
    matrices, rows, columns, src_matrix, src_pitch, c0_stride, n_stride, dst_matrix = params._read(core)
    size, is_float = dst.dtype.sizeof(), dst.dtype is float32
    c0 = BLOCK // size
    group = 16 if is_float else c0
    if (
        is_float
        or matrices > 1
        or src_matrix
        or dst_matrix
        or n_stride > 1
        or columns % c0
        or (rows > 255 and src_pitch != columns)
    ):
        message = (
            "with these parameters the vendor's Nd2Nz copy into UB does not do what its manual says; we follow its code"
        )
        core.warn("portability", message, "use one data_copy_pad for each group of columns")
    for _ in range(matrices):
        for i, first in enumerate(range(0, columns, group)):
            length = min(group, columns - first) * size
            gap = max(n_stride - 2, 0) if is_float else max(n_stride // BLOCK - 1, 0)
            if is_float and length < 64:
                gap = (64 - length) // BLOCK
            padding = (0, -length % BLOCK, Fill.FIRST_ELEMENT, b"")
            for row in range(0, rows, 255):
                target, source = (
                    dst[dst_matrix + i * c0_stride * c0 + row * group :],
                    src[src_matrix + first + row * columns :],
                )
                pitches = length + padding[1] + gap * BLOCK, src_pitch * size
                emit_copy(core, Pipe.MTE2, target, source, min(255, rows - row), length, pitches, padding)


def _nz2nd(core: Core, dst: Tensor, src: Tensor, params: Nz2NdParamsFull) -> None:
    if (pipe := route(core, dst, src, {(UB, GM), (L1, GM)}, "data_copy with Nz2NdParamsFull")) is None:
        return
    matrices, rows, columns, src_matrix, src_rows, dst_pitch, dst_matrix = params._read(core)
    size = dst.dtype.sizeof()
    if size not in (2, 4):
        core.fatal("type", f"an Nz2Nd copy does not take {dst.dtype}", "use a 16-bit or 32-bit type")
    rows, columns = at_most(core, "n_value", rows, 8192), at_most(core, "d_value", columns, 8192)
    if columns % 16:
        core.fault("granularity", f"d_value is {columns}, not a multiple of 16", "round it up", effect=Effect.NONE)
    for matrix in range(at_most(core, "nd_num", matrices, 4095)):
        for first in range(0, columns, 16):
            length = min(16, columns - first) * size
            for row in range(0, rows, MOST_ROWS):
                target = dst[matrix * dst_matrix + row * dst_pitch + first :]
                source = src[matrix * src_matrix * 256 + first * src_rows + row * 16 :]
                pitches = dst_pitch * size, length + -length % BLOCK
                emit_copy(core, pipe, target, source, min(MOST_ROWS, rows - row), length, pitches)


def data_copy_pad(
    dst: Tensor,
    src: Tensor,
    data_copy_params: DataCopyParams | DataCopyExtParams,
    pad_params: DataCopyPadParams | DataCopyPadExtParams | None = None,
) -> None:
    """Move rows of any number of bytes. In UB each row starts a new block, and gaps there count blocks."""
    core = here()
    if (pipe := route(core, dst, src, PAD_ROUTES, "data_copy_pad")) is None:
        return
    rows, length, src_gap, dst_gap = data_copy_params._read(core)
    rows, length = at_most(core, "block_count", rows, MOST_ROWS), at_most(core, "block_len", length, (1 << 21) - 1)
    if length % (size := dst.dtype.sizeof()):
        message = f"block_len is {length:,} B, which is not a whole number of {dst.dtype} elements"
        core.fault(
            "granularity", message, f"block_len counts bytes: multiply the elements by {size}", effect=Effect.NONE
        )
    if (pad_params is None) != (dst.space is GM):
        core.fatal("argument", "data_copy_pad takes pad_params into UB, and none out of it", "add or remove them")
    if pad_params is None:
        emit_copy(core, pipe, dst, src, rows, length, (length + dst_gap, length + -length % BLOCK + src_gap * BLOCK))
        return
    padding = _padding(core, pad_params, dst.dtype, length)
    pitches = padding[0] + length + padding[1] + dst_gap * BLOCK, length + src_gap
    emit_copy(core, pipe, dst, src, rows, length, pitches, padding)


def _padding(core: Core, params: DataCopyPadParams | DataCopyPadExtParams, dtype: DataType, length: int) -> Padding:
    is_pad, *paddings = params._read(core)
    left, right = (elements * dtype.sizeof() for elements in paddings)
    if max(left, right) > BLOCK:
        fix = f"padding counts elements: at most {BLOCK // dtype.sizeof()} of {dtype}"
        core.fault("argument", f"a padding of {max(left, right)} B is more than the {BLOCK} B allowed", fix)
        left, right = min(left, BLOCK), min(right, BLOCK)
    value = core.modes.pad_value
    if is_pad:
        raw = isinstance(params, DataCopyPadParams)
        value = (
            narrow(core, "padding_value", params.padding_value, 64).to_bytes(8, "little")
            if raw
            else scalars.encode(params.padding_value, dtype)[0]
        )
        core.modes.pad_value = None  # whether it stays in the register for later copies is not documented
        if dtype.bitwidth == 64 and any(value):
            core.fault("argument", "64-bit types can be padded only with 0", "set padding_value to 0")
    after = right + -(left + length + right) % BLOCK
    if not (left or right):
        return 0, after, Fill.FIRST_ELEMENT, b""
    if length % BLOCK == 0 and not left and right < BLOCK and length:
        message = f"rows of {length} B are whole blocks already, so this padding adds a block: they take {length + after} B each"
        core.warn("granularity", message, "set right_padding to 0 for such rows")
    return (left, after, Fill.UNDEFINED, b"") if value is None else (left, after, Fill.VALUE, value)


def set_pad_value(padding_value: Any, pos: Any = None) -> None:
    """Load the value for copies that ask for padding with `is_pad` false. Its own type gives its bits."""
    here().modes.pad_value = scalars.encode(padding_value, scalars.boxed(padding_value).dtype)[0]
