"""Transposing inside UB."""

from collections.abc import Sequence
from operator import index
from typing import Any

from npusim.isa.machine import BLOCK, Pipe
from npusim.isa.records import BLOCKS, TRANSPOSE, Op
from npusim.lowering import scalar, scratch, vector
from npusim.lowering.core import Core
from npusim.lowering.dtypes import B16_B32, DataType, bfloat16, float16, int8, int16, uint8, uint16, uint64
from npusim.lowering.enums import TransposeType
from npusim.lowering.fields import at_most
from npusim.lowering.params import TransDataTo5HDParams, TransposeParamsExt
from npusim.lowering.tensors import Tensor, places

TYPES = (*B16_B32, int8, uint8)
LISTED = tuple(dtype for dtype in TYPES if dtype is not bfloat16)  # by the manual
ADDRESS = (1 << 32) - 1  # the bits of a pointer that place it in UB
Blocks = Sequence[Tensor] | Sequence[int] | Tensor
"""Sixteen tensors, their addresses, or a uint64 tensor that holds the addresses."""


def transpose(
    core: Core, dst: Tensor, src: Tensor, work: Tensor | None = None, params: TransposeParamsExt | None = None
) -> None:
    """A 16 x 16 tile of a 16-bit type; or, with `params`, between NCHW and NHWC."""
    if params is None or params.transpose_type == TransposeType.TRANSPOSE_ND2ND_B16:
        vector.require(core, "transpose", [dtype for dtype in TYPES if dtype.bitwidth == 16], dst, src)
        vector.expect(core, "transpose", (float16, int16, uint16) if params is None else (uint16,), dst)
        if params is None or params._read(core)[2:] == (16, 16):
            _emit(core, dst, src, 1, 16, 16)
        else:
            core.fault("argument.tile-size", height=params.h_size, width=params.w_size)
        return
    size = vector.require(core, "transpose", TYPES, dst, src).sizeof()
    to_nhwc = params.transpose_type == TransposeType.TRANSPOSE_NCHW2NHWC
    if work is None or not (to_nhwc or params.transpose_type == TransposeType.TRANSPOSE_NHWC2NCHW):
        core.fatal("argument.transpose-type", kind=TransposeType(params.transpose_type))
    images, channels, height, width = params._read(core)
    channels, pixels = at_most(core, "c_size", channels, 4095), at_most(core, "the_pixels", height * width, 4095)
    if pixels * size % BLOCK:
        core.fault("granularity.transpose", length=pixels * size)
    vector.expect(core, "transpose", LISTED, dst)
    if dst.address == src.address and images * channels * pixels and not core.cube:
        core.fault("overlap.in-place", call="transpose_of_channels", tensor=dst)
    # A single channel is only copied.
    if _emit(core, dst, src, images, *((channels, pixels) if to_nhwc else (pixels, channels))) and channels > 1:
        stripes = channels + 2 if to_nhwc else 2 * channels + 1
        scratch.clobber(core, work, stripes * (32 if size == 1 else 16) * BLOCK)


def _emit(core: Core, dst: Tensor, src: Tensor, *shape: int) -> bool:
    if not (vector.is_here(core) and all(shape)):
        return False
    code = dst.dtype.code
    core.emit(Pipe.V, TRANSPOSE.pack(Op.TRANSPOSE, Pipe.V, 0, 0, code, code, *places(dst, src), *shape))
    return True


def trans_data_to_5hd(core: Core, dst: Blocks, src: Blocks, params: TransDataTo5HDParams, dtype: DataType) -> None:
    """Transpose 16 blocks into 16 blocks, each anywhere in UB. `dtype` is that of blocks given by address."""
    dst_high, src_high, repeats, *strides = params._read(core)
    if not (vector.is_here(core) and repeats):
        return
    targets, sources = _tensors(core, dst, dtype), _tensors(core, src, dtype)
    code = vector.require(core, "trans_data_to_5hd", TYPES, *targets, *sources).code
    vector.expect(core, "trans_data_to_5hd", LISTED, targets[0])
    operands, others = list[int](), list[bytes]()
    for tensors, stride in zip((targets, sources), strides, strict=True):
        skipped = stride * BLOCK if repeats == 1 else 0  # a single repeat starts one stride on
        whole = scratch.spanning(core, [(t, skipped + ((repeats - 1) * stride + 1) * BLOCK) for t in tensors])
        operands += whole.view.id, whole.address + skipped
        distances = [(tensor.address - whole.address) // BLOCK for tensor in tensors[1:]]
        others.append(b"".join(distance.to_bytes(2, "little", signed=True) for distance in distances))
    kind = Op.TRANSPOSE_BLOCKS, Pipe.V, 0, 2 * dst_high + src_high, code, code
    core.emit(Pipe.V, BLOCKS.pack(*kind, *operands, repeats, *strides, *others))


def _tensors(core: Core, blocks: Any, dtype: DataType) -> list[Tensor]:
    if isinstance(blocks, Tensor):
        vector.require(core, "address_list", (uint64,), blocks)
        core.flags.order(Pipe.V, Pipe.S)
        blocks = [scalar.read_address(core, blocks, i) for i in range(16)]
    if len(blocks) != 16:
        core.fatal("argument.block-list", count=len(blocks))
    tensors = [b if isinstance(b, Tensor) else scratch.tensor_at(core, index(b) & ADDRESS, dtype) for b in blocks]
    for number, tensor in enumerate(tensors):
        if tensor.address % BLOCK:
            core.fatal("alignment.block-list", number=number, address=tensor.address, past=tensor.address % BLOCK)
    return tensors
