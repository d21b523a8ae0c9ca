"""DataCopy and DataCopyPad."""

from collections.abc import Sequence
from operator import index
from typing import Any, overload

from npusim.asc import cube, scalars, slices
from npusim.asc.dtypes import DataType, float16, float32
from npusim.asc.moves import Padding, emit_copy, route
from npusim.asc.params import (
    DataCopyCO12DstParams,
    DataCopyEnhancedParams,
    DataCopyExtParams,
    DataCopyPadExtParams,
    DataCopyPadParams,
    DataCopyParams,
    Nd2NzParams,
    Nz2NdParamsFull,
    SliceInfo,
    at_most,
    narrow,
)
from npusim.asc.repeats import repeatable
from npusim.asc.tensors import Tensor
from npusim.isa.machine import BLOCK, MOST_ROWS, ROUTES, Pipe, Space
from npusim.isa.records import ND2NZ, Fill, Op
from npusim.runtime.core import Core, here
from npusim.runtime.faults import Effect

GM, UB, L1 = Space.GM, Space.UB, Space.L1
COPY_ROUTES = {route for route in ROUTES if not {Space.L0A, Space.L0B, Space.L0C} & set(route)}
PAD_ROUTES = {(GM, UB), (UB, GM)}
UNITS = {Space.BT: 64, Space.FB: 128}  # of a length and a destination gap, where it is not a block


@overload
def data_copy(dst: Tensor, src: Tensor, count: int) -> None: ...
@overload
def data_copy(
    dst: Tensor, src: Tensor, repeat_params: DataCopyParams, enhanced_params: DataCopyEnhancedParams | None = None
) -> None: ...
@overload
def data_copy(
    dst: Tensor, src: Tensor, intri_params: DataCopyParams, enhanced_params: DataCopyEnhancedParams
) -> None: ...
@overload
def data_copy(
    dst: Tensor, src: Tensor, intri_params: Nd2NzParams | Nz2NdParamsFull | DataCopyCO12DstParams
) -> None: ...
@overload
def data_copy(
    dst: Tensor, src: Tensor, slice_list1: Sequence[SliceInfo], slice_list2: Sequence[SliceInfo], dim_value: int
) -> None: ...
@repeatable()  # type: ignore[misc]
def data_copy(
    core: Core,
    dst: Tensor,
    src: Tensor,
    count: Any = None,
    enhanced_params: Any = None,
    dim_value: Any = None,
    *,
    repeat_params: Any = None,
    intri_params: Any = None,
    slice_list1: Any = None,
    slice_list2: Any = None,
) -> None:
    """Move whole 32-byte blocks. The slice lists are the destination's, then the source's, innermost first."""
    form = repeat_params or intri_params or slice_list1 or count
    if isinstance(form, Nd2NzParams):
        return _nd2nz(core, dst, src, form)
    if isinstance(form, Nz2NdParamsFull):
        return _nz2nd(core, dst, src, form)
    if isinstance(form, DataCopyCO12DstParams):
        return cube.copy_out(core, dst, src, form)
    if dim_value is not None:
        if (pipe := route(core, dst, src, PAD_ROUTES, "data_copy of slices")) is not None:
            for row in slices.rows(core, dst, src, form, slice_list2 or enhanced_params, index(dim_value)):
                emit_copy(core, pipe, *row)
        return None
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
        moved = f"{asked // unit * unit:,} B are moved"
        message = f"{asked:,} B are asked for, but data_copy moves whole {unit} B blocks: {moved}"
        fix = f"use data_copy_pad with a block_len of {asked:,} B; rounding up would touch the bytes that follow"
        fix = fix if (src.space, dst.space) in PAD_ROUTES else "round the count up"
        core.fault("granularity", message, fix, effect=Effect.NONE)
    blocks = narrow(core, "the length in blocks", asked // unit, 16)
    return emit_copy(core, pipe, dst, src, 1, blocks * unit, (0, 0))


def _nd2nz(core: Core, dst: Tensor, src: Tensor, params: Nd2NzParams) -> None:
    if (pipe := route(core, dst, src, {(GM, L1), (GM, UB)}, "data_copy with Nd2NzParams")) is None:
        return
    matrices, rows, columns, src_matrix, src_pitch, c0_stride, n_stride, dst_matrix = params._read(core)
    matrices, rows = at_most(core, "nd_num", matrices, 4095), at_most(core, "n_value", rows, 16384)
    c0_stride = at_most(core, "dst_nz_c0_stride", c0_stride, 16384)
    n_stride = at_most(core, "dst_nz_n_stride", n_stride, 16384)
    size, code = max(dst.dtype.bitwidth // 8, 1), dst.dtype.code
    if not (matrices and rows and columns):
        return
    if dst.space is UB:
        _nd2nz_in_software(core, dst, src, params)
        return
    operands = dst.view.id, dst.address, src.view.id, src.address, src.bypass_l2
    source = src_matrix * size, src_pitch * size
    target = dst_matrix * size, c0_stride * BLOCK, n_stride * BLOCK
    core.emit(
        pipe, ND2NZ.pack(Op.ND2NZ, pipe, 0, 0, code, code, *operands, matrices, rows, columns * size, *source, *target)
    )


def _nd2nz_in_software(core: Core, dst: Tensor, src: Tensor, params: Nd2NzParams) -> None:
    """Into UB, the vendor's library loops over padded copies. We follow its code, and fail where its manual differs."""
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
        core.fault("portability", message, "use one data_copy_pad for each group of columns", effect=Effect.NONE)
    for _ in range(matrices):
        for i, first in enumerate(range(0, columns, group)):
            length = min(group, columns - first) * size
            gap = max(n_stride - 2, 0) if is_float else max(n_stride // BLOCK - 1, 0)
            if is_float and length < 64:
                gap = (64 - length) // BLOCK
            padding = (0, -length % BLOCK, Fill.FIRST_ELEMENT, b"")
            for row in range(0, rows, 255):
                target = dst[dst_matrix + i * c0_stride * c0 + row * group :]
                source = src[src_matrix + first + row * columns :]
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


@repeatable()
def data_copy_pad(
    core: Core,
    dst: Tensor,
    src: Tensor,
    data_copy_params: DataCopyParams | DataCopyExtParams,
    pad_params: DataCopyPadParams | DataCopyPadExtParams | None = None,
    *,
    nd2nz_params: Nd2NzParams | None = None,
) -> None:
    """Move rows of any number of bytes. In UB each row starts a new block, and gaps there count blocks."""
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
        core.set_modes(pad_value=None)  # whether it stays in the register for later copies is not documented
        if dtype.bitwidth == 64 and any(value):
            core.fault("argument", "64-bit types can be padded only with 0", "set padding_value to 0")
    after = right + -(left + length + right) % BLOCK
    if not (left or right):
        return 0, after, Fill.FIRST_ELEMENT, b""
    if length % BLOCK == 0 and not left and right < BLOCK and length:
        message = f"rows of {length} B are whole blocks already, so with this padding they take {length + after} B each"
        core.warn("granularity", message, "set right_padding to 0 for such rows")
    return (left, after, Fill.UNDEFINED, b"") if value is None else (left, after, Fill.VALUE, value)


def set_pad_value(padding_value: Any, pos: Any = None) -> None:
    """Load the value for copies that ask for padding with `is_pad` false. Its own type gives its bits."""
    here().set_modes(pad_value=scalars.encode(padding_value, scalars.boxed(padding_value).dtype)[0])
