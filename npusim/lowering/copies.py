"""DataCopy and DataCopyPad."""

from npusim.isa.machine import BLOCK, MOST_ROWS, ROUTES, Pipe, Space
from npusim.isa.records import ND2NZ, Fill, Op
from npusim.lowering.core import Core
from npusim.lowering.dtypes import DataType, float16, float32
from npusim.lowering.fields import at_most, encode, narrow
from npusim.lowering.memo import remembered
from npusim.lowering.moves import Padding, emit_copy, route
from npusim.lowering.numbers import Number
from npusim.lowering.params import (
    DataCopyExtParams,
    DataCopyPadExtParams,
    DataCopyPadParams,
    DataCopyParams,
    Nd2NzParams,
    Nz2NdParamsFull,
)
from npusim.lowering.tensors import Tensor, places

GM, UB, L1 = Space.GM, Space.UB, Space.L1
COPY_ROUTES = {route for route in ROUTES if not {Space.L0A, Space.L0B, Space.L0C, Space.INDEX} & set(route)}
ENHANCED_ROUTES = {route for route in COPY_ROUTES if route[1] not in (Space.BT, Space.FB)}
PAD_ROUTES = {(GM, UB), (UB, GM)}
UNITS = {Space.BT: 64, Space.FB: 128}  # of a length and a destination gap, where it is not a block


@remembered
def copy_count(core: Core, dst: Tensor, src: Tensor, count: int) -> None:
    """The whole blocks of `count` elements."""
    if (pipe := route(core, dst, src, COPY_ROUTES, "data_copy")) is None:
        return
    unit = UNITS.get(dst.space, BLOCK)
    asked = narrow(core, "count", count, 32) * (src if unit != BLOCK or dst.space is GM else dst).dtype.bitwidth >> 3
    if asked % unit:
        core.error("granularity.copy-count", asked=asked, unit=unit, can_pad=(src.space, dst.space) in PAD_ROUTES)
    emit_copy(core, pipe, dst, src, 1, narrow(core, "the_blocks", asked // unit, 16) * unit, (0, 0))


@remembered
def copy_blocks(core: Core, dst: Tensor, src: Tensor, params: DataCopyParams) -> None:
    """Rows of whole blocks, with gaps between them."""
    if (pipe := route(core, dst, src, COPY_ROUTES, "data_copy")) is None:
        return
    (rows, blocks, src_gap, dst_gap), unit = params._read(core), UNITS.get(dst.space, BLOCK)
    written = blocks * unit * (2 if dst.space is Space.BT and src.dtype is float16 else 1)
    pitches = written + dst_gap * unit, blocks * unit + src_gap * BLOCK
    emit_copy(core, pipe, dst, src, at_most(core, "block_count", rows, MOST_ROWS), blocks * unit, pitches)


@remembered
def copy_enhanced(core: Core, dst: Tensor, src: Tensor, params: DataCopyParams) -> None:
    """With DataCopyEnhancedParams, which change nothing. This form cannot fill the bias table or Fixpipe's buffer."""
    if (src.space, dst.space) == (L1, Space.L0C):
        core.refuse("l1-to-l0c")
    if route(core, dst, src, ENHANCED_ROUTES, "enhanced_copy") is not None:
        copy_blocks(core, dst, src, params)


@remembered
def copy_nd2nz(core: Core, dst: Tensor, src: Tensor, params: Nd2NzParams) -> None:
    """Matrices in GM, as columns of fractals."""
    if (pipe := route(core, dst, src, {(GM, L1), (GM, UB)}, "nd2nz_copy")) is None:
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
    source = matrices, rows, columns * size, src_matrix * size, src_pitch * size
    target = dst_matrix * size, c0_stride * BLOCK, n_stride * BLOCK
    core.emit(pipe, ND2NZ.pack(Op.ND2NZ, pipe, 0, 0, code, code, *places(dst, src), src.bypass_l2, *source, *target))


def _nd2nz_in_software(core: Core, dst: Tensor, src: Tensor, params: Nd2NzParams) -> None:
    """Into UB, the vendor's library loops over padded copies. We follow its code, and fail where its manual differs."""
    matrices, rows, columns, src_matrix, src_pitch, c0_stride, n_stride, dst_matrix = params._read(core)
    size, is_float = dst.dtype.sizeof(), dst.dtype is float32
    c0 = BLOCK // size
    group = 16 if is_float else c0
    strided = src_matrix or dst_matrix or n_stride > 1 or (rows > 255 and src_pitch != columns)
    if is_float or matrices > 1 or strided or columns % c0:
        core.error("portability.nd2nz-into-ub")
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


def copy_nz2nd(core: Core, dst: Tensor, src: Tensor, params: Nz2NdParamsFull) -> None:
    """Columns of fractals, as matrices in GM."""
    if (pipe := route(core, dst, src, {(UB, GM), (L1, GM)}, "nz2nd_copy")) is None:
        return
    matrices, rows, columns, src_matrix, src_rows, dst_pitch, dst_matrix = params._read(core)
    size = dst.dtype.sizeof()
    if size not in (2, 4):
        core.fatal("type.nz2nd", dtype=dst.dtype)
    rows, columns = at_most(core, "n_value", rows, 8192), at_most(core, "d_value", columns, 8192)
    if columns % 16:
        core.error("granularity.nz2nd", columns=columns)
    for matrix in range(at_most(core, "nd_num", matrices, 4095)):
        for first in range(0, columns, 16):
            length = min(16, columns - first) * size
            for row in range(0, rows, MOST_ROWS):
                target = dst[matrix * dst_matrix + row * dst_pitch + first :]
                source = src[matrix * src_matrix * 256 + first * src_rows + row * 16 :]
                pitches = dst_pitch * size, length + -length % BLOCK
                emit_copy(core, pipe, target, source, min(MOST_ROWS, rows - row), length, pitches)


@remembered
def copy_pad(
    core: Core,
    dst: Tensor,
    src: Tensor,
    params: DataCopyParams | DataCopyExtParams,
    pad_params: DataCopyPadParams | DataCopyPadExtParams | None = None,
) -> None:
    """Rows of any number of bytes. In UB each row starts a new block, and gaps there count blocks."""
    if (pipe := route(core, dst, src, PAD_ROUTES, "data_copy_pad")) is None:
        return
    rows, length, src_gap, dst_gap = params._read(core)
    rows, length = at_most(core, "block_count", rows, MOST_ROWS), at_most(core, "block_len", length, (1 << 21) - 1)
    if length % (size := dst.dtype.sizeof()):
        core.error("granularity.block-len", length=length, dtype=dst.dtype, size=size)
    if (pad_params is None) != (dst.space is GM):
        core.fatal("argument.pad-params")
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
        core.fault("argument.long-padding", length=max(left, right), most=BLOCK // dtype.sizeof(), dtype=dtype)
        left, right = min(left, BLOCK), min(right, BLOCK)
    value = core.registers.pad_value
    if is_pad:
        if isinstance(params, DataCopyPadParams):
            value = narrow(core, "padding_value", params.padding_value, 64).to_bytes(8, "little")
        else:
            value, _ = encode(core, params.padding_value, dtype)
        core.set(pad_value=None)  # whether it stays in the register for later copies is not documented
        if dtype.bitwidth == 64 and any(value):
            core.fault("argument.wide-padding")
    after = right + -(left + length + right) % BLOCK
    if not (left or right):
        return 0, after, Fill.FIRST_ELEMENT, b""
    if length % BLOCK == 0 and not left and right < BLOCK and length:
        core.warn("granularity.needless-padding", length=length, padded=length + after)
    return (left, after, Fill.UNDEFINED, b"") if value is None else (left, after, Fill.VALUE, value)


@remembered
def set_pad_value(core: Core, value: Number, dtype: DataType) -> None:
    """For copies that ask for padding with `is_pad` false."""
    core.set(pad_value=encode(core, value, dtype)[0])
