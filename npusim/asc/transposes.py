"""Transposing inside UB."""

from collections.abc import Sequence
from operator import index
from typing import Any

from npusim.asc import borrowing, vector
from npusim.asc.dtypes import B16_B32, DataType, float16, int8, uint8, uint64
from npusim.asc.enums import TransposeType
from npusim.asc.params import TransDataTo5HDParams, TransposeParamsExt, at_most
from npusim.asc.tensors import LocalTensor
from npusim.isa.machine import BLOCK, Pipe, Space
from npusim.isa.records import BLOCKS, TRANSPOSE, Op
from npusim.runtime.core import Core, here

TYPES = (*B16_B32, int8, uint8)
Blocks = Sequence[LocalTensor] | Sequence[int] | LocalTensor
"""Sixteen tensors, their addresses, or a uint64 tensor that holds the addresses."""


def transpose(
    dst: LocalTensor,
    src: LocalTensor,
    shared_tmp_buffer: LocalTensor | None = None,
    params: TransposeParamsExt | None = None,
) -> None:
    """A 16 x 16 tile of a 16-bit type; or, with `params`, between NCHW and NHWC."""
    core = here()
    if params is None or params.transpose_type == TransposeType.TRANSPOSE_ND2ND_B16:
        vector.require(core, "transpose", [dtype for dtype in TYPES if dtype.bitwidth == 16], dst, src)
        _emit(core, dst, src, 1, 16, 16)
        return
    size = vector.require(core, "transpose", TYPES, dst, src).sizeof()
    to_nhwc = params.transpose_type == TransposeType.TRANSPOSE_NCHW2NHWC
    if shared_tmp_buffer is None or not (to_nhwc or params.transpose_type == TransposeType.TRANSPOSE_NHWC2NCHW):
        fix = "use TRANSPOSE_ND2ND_B16, or TRANSPOSE_NCHW2NHWC or TRANSPOSE_NHWC2NCHW with a shared_tmp_buffer"
        core.fatal("argument", f"transpose cannot do {TransposeType(params.transpose_type).name} like this", fix)
    images, channels, height, width = params._read(core)
    channels, pixels = at_most(core, "c_size", channels, 4095), at_most(core, "h_size * w_size", height * width, 4095)
    if pixels * size % BLOCK:
        message = f"each channel has {pixels * size} B, which is not a whole number of 32 B blocks"
        core.fault("granularity", message, "pad h_size * w_size")
    if _emit(core, dst, src, images, *((channels, pixels) if to_nhwc else (pixels, channels))):
        stripes = channels + 2 if to_nhwc else 2 * channels + 1
        borrowing.spoil(core, shared_tmp_buffer, stripes * (32 if size == 1 else 16) * BLOCK)


def _emit(core: Core, dst: LocalTensor, src: LocalTensor, *shape: int) -> bool:
    if not (core.has(Pipe.V, Space.UB) and all(shape)):
        return False
    code, operands = dst.dtype.code, (dst.view.id, dst.address, src.view.id, src.address)
    core.emit(Pipe.V, TRANSPOSE.pack(Op.TRANSPOSE, Pipe.V, 0, 0, code, code, *operands, *shape))
    return True


def trans_data_to_5hd(
    dst_list: Blocks | None = None,
    src_list: Blocks | None = None,
    params: TransDataTo5HDParams | None = None,
    dtype: DataType = float16,
    *,
    dst: LocalTensor | None = None,
    src: LocalTensor | None = None,
) -> None:
    """Transpose 16 blocks into 16 blocks, each anywhere in UB. `dtype` is that of blocks given by address."""
    core, sides = here(), (dst_list if dst is None else dst, src_list if src is None else src)
    if params is None:
        raise TypeError("params is missing")
    dst_high, src_high, repeats, *strides = params._read(core)
    if not (core.has(Pipe.V, Space.UB) and repeats):
        return
    targets, sources = (_tensors(core, side, dtype) for side in sides)
    code = vector.require(core, "trans_data_to_5hd", TYPES, *targets, *sources).code
    operands, others = list[int](), list[bytes]()
    for tensors, stride in zip((targets, sources), strides, strict=True):
        skipped = stride * BLOCK if repeats == 1 else 0  # a single repeat starts one stride on
        whole = borrowing.spanning(core, [(t, skipped + ((repeats - 1) * stride + 1) * BLOCK) for t in tensors])
        operands += whole.view.id, whole.address + skipped
        distances = [(tensor.address - whole.address) // BLOCK for tensor in tensors[1:]]
        others.append(b"".join(distance.to_bytes(2, "little", signed=True) for distance in distances))
    halves = 2 * dst_high + src_high
    fields = *operands, repeats, *strides, *others
    core.emit(Pipe.V, BLOCKS.pack(Op.TRANSPOSE_BLOCKS, Pipe.V, 0, halves, code, code, *fields))


def _tensors(core: Core, blocks: Any, dtype: DataType) -> list[LocalTensor]:
    if isinstance(blocks, LocalTensor):
        vector.require(core, "list of addresses", (uint64,), blocks)
        core.flags.order(Pipe.V, Pipe.S)
        blocks = [blocks._read(core, i) for i in range(16)]
    if len(blocks) != 16:
        core.fatal("argument", f"a list has {len(blocks)} blocks", "give 16 on each side")
    tensors = [b if isinstance(b, LocalTensor) else borrowing.tensor_at(core, index(b), dtype) for b in blocks]
    for i, tensor in enumerate(tensors):
        if tensor.address % BLOCK:
            message = (
                f"block {i} of a list is at UB address {tensor.address}, {tensor.address % BLOCK} B past a boundary"
            )
            core.fatal("alignment", message, "start every block on a multiple of 32 B")
    return tensors
