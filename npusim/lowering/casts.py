"""Conversion between element types."""

from operator import index
from typing import Any

from npusim.isa.machine import REPEAT, Pipe
from npusim.isa.records import Function, Op
from npusim.lowering import masks, scalar, scratch, vector
from npusim.lowering.core import Core
from npusim.lowering.dtypes import DataType, bfloat16, float16, float32, int4, int8, int16, int32, int64, uint8, uint64
from npusim.lowering.enums import RoundMode
from npusim.lowering.fields import Immediate, converted, encode
from npusim.lowering.masks import Mask
from npusim.lowering.memo import remembered
from npusim.lowering.numbers import Number
from npusim.lowering.params import VdeqInfo
from npusim.lowering.tensors import Tensor, tensor_of
from npusim.lowering.vector import RepeatParams

SCALED = Op.VECTOR, Function.CAST_SCALED, 0
SCRATCH_REPEATS = scratch.SCRATCH_BYTES // REPEAT
EVEN_LANES = 0x5555_5555_5555_5555
SIGN_BIT = 46  # of a quantisation word
NONE = (RoundMode.CAST_NONE,)
FIVE = (RoundMode.CAST_RINT, RoundMode.CAST_FLOOR, RoundMode.CAST_CEIL, RoundMode.CAST_ROUND, RoundMode.CAST_TRUNC)
# The only conversions that the 910B has, by source and destination.
MODES: dict[DataType, dict[DataType, tuple[RoundMode, ...]]] = {
    float32: {
        float16: (*FIVE, RoundMode.CAST_ODD, *NONE),
        **dict.fromkeys((bfloat16, int16, int32, int64, float32), FIVE),
    },
    float16: {float32: NONE, int16: FIVE, int32: FIVE, **dict.fromkeys((int8, uint8, int4), FIVE + NONE)},
    bfloat16: {float32: NONE, int32: FIVE},
    **{source: {float16: NONE} for source in (int4, int8, uint8)},
    int16: {float16: FIVE + NONE, float32: NONE},
    int32: {float32: FIVE + NONE, int16: NONE, int64: NONE, float16: tuple(RoundMode)},
    int64: {float32: FIVE, int32: NONE},
}


@remembered
def cast(
    core: Core,
    dst: Tensor,
    src: Tensor,
    mode: RoundMode,
    mask: Mask,
    repeats: int | None = None,
    params: RepeatParams = None,
    set_mask: bool = True,
) -> None:
    """From int32 to float16 it multiplies by the dequantisation scale."""
    targets = MODES.get(src.dtype, {})
    if dst.dtype not in targets:
        core.fatal("type.cast", src=src.dtype, dst=dst.dtype, targets=list(targets))
    shape = vector.shape(core, dst.dtype, src.dtype, mask, repeats, params, set_mask)
    _, low, high, tail, _ = shape[0]
    if int4 in (dst.dtype, src.dtype) and (tail % 2 or (low ^ low >> 1 | high ^ high >> 1) & EVEN_LANES):
        core.fault("granularity.int4")
    if mode not in targets[dst.dtype]:
        core.fault("argument.round-mode", src=src.dtype, dst=dst.dtype, mode=RoundMode(mode), modes=targets[dst.dtype])
    elif src.dtype is int32 and dst.dtype is float16:
        vector.emit(core, SCALED, dst, src, None, shape, _factor(core))
    else:
        vector.emit(core, (Op.VECTOR, Function.CAST, mode), dst, src, None, shape)


def set_deq_factor(core: Core, scale: Number) -> None:
    """For int32 to float16. This and the next two load the same register."""
    core.set(deq_scale=encode(core, converted(core, scale, float16), float32)[0])


def set_deq_word(core: Core, scale: Number, offset: int, signed: bool) -> None:
    """For `cast_deq`, with one scale."""
    core.set(deq_scale=_word(core, scale, offset, signed))


def set_deq_words(core: Core, words: Tensor, info: VdeqInfo) -> None:
    """For `cast_deq`, with a scale for each lane of a block. The library stores them in `words`."""
    vector.require(core, "set_deq_scale", (uint64,), words)
    for i, fields in enumerate(zip(info.scale, info.offset, info.sign_mode, strict=True) if not core.cube else ()):
        scalar.write(core, words, i, _word(core, *fields))
    core.set(deq_scale=(words.view, words.address, *set(map(bool, info.sign_mode))))


def _word(core: Core, scale: Number, offset: int, signed: bool) -> int:
    bits = int.from_bytes(encode(core, scale, float32)[0], "little")
    return bits | (index(offset) & 511) << 37 | bool(signed) << SIGN_BIT


def _held(core: Core, kind: type, arguments: int) -> Any:
    """What the register holds; None, after a fault, if that is not what this conversion needs."""
    if isinstance(held := core.registers.deq_scale, kind):
        return held
    core.fault("undefined.deq-scale", arguments=arguments)
    return None


def _factor(core: Core) -> Immediate:
    return _held(core, bytes, 1) or b"", 0


@remembered
def cast_deq(
    core: Core,
    dst: Tensor,
    src: Tensor,
    mask: Mask,
    repeats: int | None,
    params: RepeatParams,
    set_mask: bool,
    by_lane: bool,
    high_half: bool,
) -> None:
    """Scale int32 to float16, or int16 to bytes. Those fill half of each block."""
    if (dst.dtype, src.dtype) == (float16, int32):
        shape = vector.shape(core, float16, int32, mask, repeats, params, set_mask)
        vector.emit(core, SCALED, dst, src, None, shape, _factor(core))
        return
    if dst.dtype not in (int8, uint8) or src.dtype is not int16:
        vector.wrong_types(core, "cast_deq", (dst.dtype, src.dtype), (int32, float16), (int16, (int8, uint8)))
    shape, word, words = vector.shape(core, int16, int16, mask, repeats, params, set_mask), 0, None
    if (held := _held(core, *((tuple, 2) if by_lane else (int, 3)))) is not None:
        if by_lane:
            words = tensor_of(held[0])
            words.address, *signs = held[1:]
        else:
            word, signs = held, [bool(held >> SIGN_BIT & 1)]
        if any(signed != dst.dtype.is_signed() for signed in signs):
            core.warn("type.sign-mode", dtype=dst.dtype, signed=dst.dtype.is_signed())
    kind = Op.DEQUANTISE, 0, bool(high_half)
    vector.emit(core, kind, dst, src, None, shape, (word.to_bytes(8, "little"), 0), words)


def add_deq_relu(
    core: Core,
    dst: Tensor,
    src0: Tensor,
    src1: Tensor,
    mask: Mask,
    repeats: int | None = None,
    params: RepeatParams = None,
    set_mask: bool = True,
) -> None:
    """Add int32, scale the sum to float16, and zero what is negative.

    The library works in its scratch memory and in both sources, which do not survive.
    """
    if (dst.dtype, src0.dtype, src1.dtype) != (float16, int32, int32):
        vector.wrong_types(core, "add_deq_relu", (dst.dtype, src0.dtype, src1.dtype), (int32, float16))
    (total, low, high, tail, counted), strides = vector.shape(core, float16, int32, mask, repeats, params, set_mask)
    if not (total and low and vector.is_here(core)):
        return
    (dst_block, src0_block, src1_block, *pitches), factor = strides, _factor(core)
    used = min(total * REPEAT, scratch.SCRATCH_BYTES)
    sums = scratch.take(core, "add_deq_relu", used, int32)
    for start in range(0, total, SCRATCH_REPEATS):
        count = min(SCRATCH_REPEATS, total - start)
        extent = count, low, high, tail if start + count == total else 0, counted
        operands = zip((dst, src0, src1), pitches, strict=True)
        out, a, b = (tensor[start * pitch * 256 // tensor.dtype.bitwidth :] for tensor, pitch in operands)
        core.flags.barrier(Pipe.V)
        vector.emit(
            core, (Op.VECTOR, Function.ADD, 0), sums, a, b, (extent, (1, src0_block, src1_block, 8, *pitches[1:]))
        )
        lanes = 64 * (count - 1) + (extent[3] or low.bit_length())
        scratch.clobber(core, a, 4 * lanes)
        scratch.clobber(core, b, 2 * lanes)
        core.flags.barrier(Pipe.V)
        vector.emit(core, SCALED, out, sums, None, (extent, (dst_block, 1, 0, pitches[0], 8, 0)), factor)
        core.flags.barrier(Pipe.V)
        # Halves have twice the lanes in a repeat, so the mask keeps to the first 64.
        in_place = (count, low, 0, *extent[3:]), (dst_block, dst_block, 0, pitches[0], pitches[0], 0)
        vector.emit(core, (Op.VECTOR, Function.RELU, 0), out, out, None, in_place)
    if core.registers.compare_mask_used or scratch.owner(core, sums.address, sums.end):
        scratch.clobber(core, sums, used)
    core.flags.barrier(Pipe.V)
    if params is not None:
        masks.set_mask_norm(core)
        if not set_mask:
            masks.reset_mask(core)
