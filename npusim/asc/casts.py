"""Conversion between element types."""

from operator import index
from typing import Any, overload

from npusim.asc import borrowing, scalars, vector
from npusim.asc.dtypes import DataType, bfloat16, float16, float32, int4, int8, int16, int32, int64, uint8, uint64
from npusim.asc.enums import RoundMode
from npusim.asc.masks import Mask
from npusim.asc.params import BinaryRepeatParams, UnaryRepeatParams, VdeqInfo
from npusim.asc.repeats import repeatable
from npusim.asc.tensors import LocalTensor
from npusim.isa.machine import REPEAT, Pipe, Space
from npusim.isa.records import Function, Op
from npusim.runtime.core import Core, here

SCALED = Op.VECTOR, Function.CAST_SCALED, 0
SCALE = "dequantisation"  # the register
SCRATCH_REPEATS = 16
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


@overload
def cast(dst: LocalTensor, src: LocalTensor, round_mode: RoundMode, count: int) -> None: ...
@overload
def cast(
    dst: LocalTensor,
    src: LocalTensor,
    round_mode: RoundMode,
    mask: Mask,
    repeat_times: int,
    repeat_params: UnaryRepeatParams,
    is_set_mask: bool = True,
) -> None: ...
@repeatable()  # type: ignore[misc]
def cast(
    core: Core,
    dst: LocalTensor,
    src: LocalTensor,
    round_mode: RoundMode,
    count: Any = None,
    repeat_times: Any = None,
    repeat_params: Any = None,
    is_set_mask: bool = True,
    *,
    mask: Any = None,
) -> None:
    targets = MODES.get(src.dtype, {})
    if dst.dtype not in targets:
        fix = f"go through a third type: {src.dtype} converts to {', '.join(map(str, targets)) or 'nothing'}"
        core.fatal("type", f"the 910B has no cast from {src.dtype} to {dst.dtype}", fix)
    shape = vector.shape(
        core, dst.dtype, src.dtype, count if mask is None else mask, repeat_times, repeat_params, is_set_mask
    )
    if round_mode not in targets[dst.dtype]:
        message = f"{src.dtype} to {dst.dtype} has no mode {RoundMode(round_mode).name}: the device does nothing"
        core.fault("argument", message, f"use {', '.join(mode.name for mode in targets[dst.dtype])}")
    elif src.dtype is int32 and dst.dtype is float16:
        vector.emit(core, SCALED, dst, src, None, shape, _scale(core))
    else:
        vector.emit(core, (Op.VECTOR, Function.CAST, round_mode), dst, src, None, shape)


@overload
def set_deq_scale(scale: float) -> None: ...
@overload
def set_deq_scale(scale: float, offset: int, sign_mode: bool) -> None: ...
@overload
def set_deq_scale(vdeq: LocalTensor, vdeq_info: VdeqInfo) -> None: ...
def set_deq_scale(  # type: ignore[misc]
    scale: Any = None, offset: Any = None, sign_mode: Any = None, *, vdeq: Any = None, vdeq_info: Any = None
) -> None:
    """Load the one register that holds a factor for int32 to float16, a word for cast_deq, or a tensor of 16 words."""
    core = here()
    if isinstance(scale, LocalTensor) or vdeq is not None:
        words, info = vdeq or scale, vdeq_info or offset
        vector.require(core, "set_deq_scale", (uint64,), words)
        for i, fields in enumerate(zip(info.scale, info.offset, info.sign_mode, strict=True) if not core.cube else ()):
            words._write(core, i, _word(*fields))
        core.registers[SCALE] = words
    else:
        core.registers[SCALE] = (
            float(scalars.number(scale, float16)) if offset is None else _word(scale, offset, sign_mode)
        )


def _word(scale: float, offset: int, signed: bool) -> int:
    return (
        int.from_bytes(scalars.encode(scale, float32)[0], "little") | (index(offset) & 511) << 37 | bool(signed) << 46
    )


def _held(core: Core, kind: type, call: str) -> Any:
    """What the register holds; None, after a fault, if that is not what this conversion needs."""
    if isinstance(held := core.registers.get(SCALE), kind):
        return held
    core.fault("undefined", "this conversion multiplies by a scale that was never set", f"call asc.{call} first")
    return None


def _scale(core: Core) -> tuple[bytes, int]:
    return scalars.encode(_held(core, float, "set_deq_scale(1.0)") or 0.0, float32)


@overload
def cast_deq(
    dst: LocalTensor, src: LocalTensor, count: int, is_vec_deq: bool = True, half_block: bool = True
) -> None: ...
@overload
def cast_deq(
    dst: LocalTensor,
    src: LocalTensor,
    mask: Mask,
    repeat_times: int,
    repeat_params: UnaryRepeatParams,
    is_set_mask: bool = True,
    is_vec_deq: bool = True,
    half_block: bool = True,
) -> None: ...
def cast_deq(dst: LocalTensor, src: LocalTensor, *args: Any, **named: Any) -> None:
    """Scale int32 to float16, or int16 to bytes. Those fill half of each block: the high half with `half_block`."""
    repeated = any(isinstance(value, UnaryRepeatParams) for value in (*args, *named.values()))
    form: Any = _cast_deq if repeated else _cast_deq_counted
    form(here(), dst, src, *args, **named)


def _cast_deq_counted(
    core: Core, dst: LocalTensor, src: LocalTensor, count: int, is_vec_deq: bool = True, half_block: bool = True
) -> None:
    _cast_deq(core, dst, src, count, None, None, True, is_vec_deq, half_block)


def _cast_deq(
    core: Core,
    dst: LocalTensor,
    src: LocalTensor,
    mask: Mask,
    repeat_times: Any,
    repeat_params: Any,
    is_set_mask: bool = True,
    is_vec_deq: bool = True,
    half_block: bool = True,
) -> None:
    if (dst.dtype, src.dtype) == (float16, int32):
        shape = vector.shape(core, float16, int32, mask, repeat_times, repeat_params, is_set_mask)
        vector.emit(core, SCALED, dst, src, None, shape, _scale(core))
        return
    if dst.dtype not in (int8, uint8) or src.dtype is not int16:
        vector.wrong_types(core, "cast_deq", (dst.dtype, src.dtype), "int32 to float16, and int16 to int8 or uint8")
    shape = vector.shape(core, int16, int16, mask, repeat_times, repeat_params, is_set_mask)
    words = _held(core, LocalTensor, "set_deq_scale(vdeq, vdeq_info)") if is_vec_deq else None
    word = 0 if is_vec_deq else _held(core, int, "set_deq_scale(scale, offset, sign_mode)") or 0
    vector.emit(
        core, (Op.DEQUANTISE, 0, bool(half_block)), dst, src, None, shape, (word.to_bytes(8, "little"), 0), words
    )


def add_deq_relu(
    dst: LocalTensor,
    src0: LocalTensor,
    src1: LocalTensor,
    count: Mask | None = None,
    repeat_times: int | None = None,
    repeat_params: BinaryRepeatParams | None = None,
    is_set_mask: bool = True,
    *,
    mask: Mask | None = None,
) -> None:
    """Add int32, scale the sum to float16, and zero what is negative. The sums pass through library scratch."""
    core = here()
    if (dst.dtype, src0.dtype, src1.dtype) != (float16, int32, int32):
        vector.wrong_types(core, "add_deq_relu", (dst.dtype, src0.dtype, src1.dtype), "int32 to float16")
    first, repeats = count if mask is None else mask, None if repeat_params is None else repeat_times
    (total, low, high, tail, counted), strides = vector.shape(
        core, float16, int32, first, repeats, repeat_params, is_set_mask
    )
    dst_block, src0_block, src1_block, *pitches = strides
    for start in range(0, total if core.has(Pipe.V, Space.UB) else 0, SCRATCH_REPEATS):
        repeats = min(SCRATCH_REPEATS, total - start)
        extent = repeats, low, high, tail if start + repeats == total else 0, counted
        out, a, b = (
            t[start * pitch * 256 // t.dtype.bitwidth :] for t, pitch in zip((dst, src0, src1), pitches, strict=True)
        )
        sums = borrowing.scratch(core, "add_deq_relu", repeats * REPEAT, int32)
        core.flags.barrier(Pipe.V)
        vector.emit(
            core, (Op.VECTOR, Function.ADD, 0), sums, a, b, (extent, (1, src0_block, src1_block, 8, *pitches[1:]))
        )
        core.flags.barrier(Pipe.V)
        vector.emit(core, SCALED, out, sums, None, (extent, (dst_block, 1, 0, pitches[0], 8, 0)), _scale(core))
        core.flags.barrier(Pipe.V)
        # Halves have twice the lanes in a repeat, so the mask keeps to the first 64.
        extent = repeats, low, 0, *extent[3:]
        vector.emit(
            core,
            (Op.VECTOR, Function.RELU, 0),
            out,
            out,
            None,
            (extent, (dst_block, dst_block, 0, pitches[0], pitches[0], 0)),
        )
        if borrowing.owner(core, sums.address, sums.end):
            borrowing.spoil(core, sums, repeats * REPEAT)
