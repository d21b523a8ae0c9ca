"""Conversion between element types."""

from typing import Any, overload

from npusim.asc.python.core import here
from npusim.asc.python.instructions import instruction, vector_form
from npusim.asc.tensors import LocalTensor
from npusim.lowering import casts
from npusim.lowering.core import Core
from npusim.lowering.enums import RoundMode
from npusim.lowering.masks import Mask
from npusim.lowering.params import BinaryRepeatParams, UnaryRepeatParams, VdeqInfo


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
@instruction  # type: ignore[misc]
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
    """Convert each element. From int32 to float16 it multiplies by the factor of `set_deq_scale`."""
    casts.cast(core, dst, src, round_mode, *vector_form(count, mask, repeat_times, repeat_params, is_set_mask))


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
    if isinstance(scale, LocalTensor) or vdeq is not None:
        casts.set_deq_words(here(), vdeq or scale, vdeq_info or offset)
    elif offset is None:
        casts.set_deq_factor(here(), scale)
    else:
        casts.set_deq_word(here(), scale, offset, sign_mode)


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
    casts.cast_deq(core, dst, src, mask, repeat_times, repeat_params, is_set_mask, is_vec_deq, half_block)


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
    """Add int32, scale the sum to float16, and zero what is negative. Both sources are overwritten."""
    form = vector_form(count, mask, None if repeat_params is None else repeat_times, repeat_params, is_set_mask)
    casts.add_deq_relu(here(), dst, src0, src1, *form)
