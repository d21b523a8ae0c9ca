"""DataCopy and DataCopyPad."""

from npusim.isa.machine import BLOCK, MOST_ROWS, ROUTES, Pipe, Space
from npusim.isa.records import ND2NZ, Fill, Op
from npusim.lowering import vector
from npusim.lowering.core import Core
from npusim.lowering.dtypes import B16_B32, DataType, float32, int4, int8, uint8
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
from npusim.lowering.ranges import within
from npusim.lowering.tensors import Tensor, places

GM, UB, L1 = Space.GM, Space.UB, Space.L1
COPY_ROUTES = {route for route in ROUTES if not {Space.L0A, Space.L0B, Space.L0C, Space.INDEX} & set(route)}
ENHANCED_ROUTES = {route for route in COPY_ROUTES if route[1] not in (Space.BT, Space.FB)}
PAD_ROUTES = {(GM, UB), (UB, GM)}
UNITS = {Space.BT: 64, Space.FB: 128}  # of a length and a destination gap, where it is not a block
UP_TO_32_BITS = (*B16_B32, int8, uint8)
ND2NZ_RANGES = {
    "nd_num": (0, 4095),
    "n_value": (0, 16384),
    "src_d_value": (1, 65535),
    "dst_nz_c0_stride": (1, 16384),
    "dst_nz_n_stride": (1, 16384),
}
NZ2ND_RANGES = {
    "nd_num": (0, 4095),
    "n_value": (1, 8192),
    "d_value": (1, 8192),
    "src_nd_matrix_stride": (1, 512),
    "src_n_stride": (0, 4096),
    "dst_d_stride": (1, 65535),
    "dst_nd_matrix_stride": (1, 65535),
}


@remembered
def copy_count(core: Core, dst: Tensor, src: Tensor, count: int) -> None:
    """The whole blocks of `count` elements."""
    if core.deputy and dst.space is L1:
        core.deputy(copy_count, dst, src, count)
        return
    if (pipe := route(core, dst, src, COPY_ROUTES, "data_copy")) is None:
        return
    unit = UNITS.get(dst.space, BLOCK)
    bits = (src if unit != BLOCK or dst.space is GM else dst).dtype.bitwidth
    if bits == 4:
        core.note("portability.manual-or-library", point="int4-count")
    asked = narrow(core, "count", count, 32) * max(bits >> 3, 1)
    if asked % unit:
        core.error("granularity.copy-count", asked=asked, unit=unit, can_pad=(src.space, dst.space) in PAD_ROUTES)
    emit_copy(core, pipe, dst, src, 1, narrow(core, "the_blocks", asked // unit, 16) * unit, (0, 0))


@remembered
def copy_blocks(core: Core, dst: Tensor, src: Tensor, params: DataCopyParams) -> None:
    """Rows of whole blocks, with gaps between them."""
    if core.deputy and dst.space is L1:
        core.deputy(copy_blocks, dst, src, params)
        return
    if (pipe := route(core, dst, src, COPY_ROUTES, "data_copy")) is None:
        return
    (rows, blocks, src_gap, dst_gap), unit = params._read(core), UNITS.get(dst.space, BLOCK)
    if unit != BLOCK and rows > 1:
        core.note("portability.manual-or-library", point="table-gaps")
    written = blocks * unit * (2 if dst.space is Space.BT and dst.dtype.bitwidth > src.dtype.bitwidth else 1)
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
    if core.deputy and dst.space is L1:
        core.deputy(copy_nd2nz, dst, src, params)
        return
    if (pipe := route(core, dst, src, {(GM, L1), (GM, UB)}, "nd2nz_copy")) is None:
        return
    matrices, rows, columns, src_matrix, src_pitch, c0_stride, n_stride, dst_matrix = params._read(core)
    vector.require(core, "nd2nz_copy", UP_TO_32_BITS if dst.space is UB else (*UP_TO_32_BITS, int4), dst)
    size, code = max(dst.dtype.bitwidth // 8, 1), dst.dtype.code
    if not (matrices and rows and columns):
        return
    matrices, rows, c0_stride = within(core, ND2NZ_RANGES, nd_num=matrices, n_value=rows, dst_nz_c0_stride=c0_stride)
    if rows > 1 or n_stride:  # the vendor's own CATLASS gives a single row no strides
        _, n_stride = within(core, ND2NZ_RANGES, src_d_value=src_pitch or int(rows == 1), dst_nz_n_stride=n_stride)
    if dst.space is UB:
        _nd2nz_in_software(core, dst, src, params)
        return
    if matrices > 1 and dst_matrix > 16384:
        core.note("portability.manual-or-library", point="matrix-stride")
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
    wraps = (columns - 1) // group * c0_stride * c0 > 0xFFFF  # it keeps that offset in 16 bits
    if is_float or matrices > 1 or strided or wraps or columns % c0:
        core.error("portability.nd2nz-into-ub")
    for _ in range(matrices):
        for i, first in enumerate(range(0, columns, group)):
            length = min(group, columns - first) * size
            gap = max(n_stride - 2, 0) if is_float else max(n_stride // BLOCK - 1, 0)
            if is_float and length < 64:
                gap = (64 - length) // BLOCK
            padding = (0, -length % BLOCK, Fill.FIRST_ELEMENT, b"")
            for row in range(0, rows, 255):
                target = dst[dst_matrix + (i * c0_stride * c0 & 0xFFFF) + row * group :]
                source = src[src_matrix + first + row * columns :]
                pitches = length + padding[1] + gap * BLOCK, src_pitch * size
                emit_copy(core, Pipe.MTE2, target, source, min(255, rows - row), length, pitches, padding)


@remembered
def copy_nz2nd(core: Core, dst: Tensor, src: Tensor, params: Nz2NdParamsFull) -> None:
    """Columns of fractals, as matrices in GM."""
    if (pipe := route(core, dst, src, {(UB, GM)}, "nz2nd_copy")) is None:
        return
    matrices, rows, columns, src_matrix, src_rows, dst_pitch, dst_matrix = params._read(core)
    size = dst.dtype.sizeof()
    if size not in (2, 4):
        core.fatal("type.nz2nd", dtype=dst.dtype)
    matrices, rows, columns = within(core, NZ2ND_RANGES, nd_num=matrices, n_value=rows, d_value=columns)
    within(core, NZ2ND_RANGES, src_n_stride=src_rows, dst_d_stride=dst_pitch)
    if matrices > 1:
        within(core, NZ2ND_RANGES, src_nd_matrix_stride=src_matrix, dst_nd_matrix_stride=dst_matrix)
    elif src_matrix:
        within(core, NZ2ND_RANGES, src_nd_matrix_stride=src_matrix)
    else:  # it moves the right bytes, but the vendor's debug build stops
        core.warn("argument.below-range", field="src_nd_matrix_stride", value=0, least=1)
    if columns % 16:
        core.error("granularity.nz2nd", columns=columns)
    for matrix in range(matrices):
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
    if isinstance(params, DataCopyPadExtParams) and params.dtype is not dtype:
        core.error("type.padding", given=params.dtype, dtype=dtype)
    value = core.registers.pad_value
    if is_pad:
        if isinstance(params, DataCopyPadParams):
            value = narrow(core, "padding_value", params.padding_value, 64).to_bytes(8, "little")
        else:
            value, _ = encode(core, params.padding_value, dtype)
        core.set(pad_value=None)  # the library leaves it in the register, but the manual calls that random
    if dtype.bitwidth == 64 and value and any(value) and (is_pad or left or right):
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
