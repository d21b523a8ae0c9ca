"""Conversion between element types."""

from typing import Any, overload

from npusim.asc import scalars, vector
from npusim.asc.dtypes import bfloat16, float16, float32, int4, int8, int16, int32, int64, uint8
from npusim.asc.enums import RoundMode
from npusim.asc.masks import Mask
from npusim.asc.params import UnaryRepeatParams
from npusim.asc.tensors import LocalTensor
from npusim.isa.records import Function, Op
from npusim.runtime.core import here

NONE = (RoundMode.CAST_NONE,)
FIVE = (RoundMode.CAST_RINT, RoundMode.CAST_FLOOR, RoundMode.CAST_CEIL, RoundMode.CAST_ROUND, RoundMode.CAST_TRUNC)
# The only conversions that the 910B has, by source and destination.
MODES = {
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
def cast(  # type: ignore[misc]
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
    core, targets = here(), MODES.get(src.dtype, {})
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
        if core.modes.deq_scale is None:
            core.fault(
                "undefined",
                "int32 to float16 multiplies by a scale that was never set",
                "call asc.set_deq_scale(1.0) first",
            )
        vector.emit(
            core,
            (Op.VECTOR, Function.CAST_SCALED, 0),
            dst,
            src,
            None,
            shape,
            scalars.encode(core.modes.deq_scale or 0, float32),
        )
    else:
        vector.emit(core, (Op.VECTOR, Function.CAST, round_mode), dst, src, None, shape)


def set_deq_scale(scale: float) -> None:
    """The factor of casts from int32 to float16."""
    here().modes.deq_scale = float(scalars.number(scale, float16))
