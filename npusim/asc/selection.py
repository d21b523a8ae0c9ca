"""Compare, which makes a bit for each lane, and Select, which chooses by such bits."""

from typing import Any, overload

from npusim.asc.python.core import here
from npusim.asc.python.effects import repeatable
from npusim.asc.python.instructions import vector_form
from npusim.asc.tensors import LocalTensor
from npusim.lowering import selection
from npusim.lowering.core import Core
from npusim.lowering.enums import CMPMODE, SelMode
from npusim.lowering.masks import Mask
from npusim.lowering.params import BinaryRepeatParams, UnaryRepeatParams


def set_cmp_mask(src: LocalTensor) -> None:
    """Load the compare-mask register from 16 bytes."""
    selection.set_cmp_mask(here(), src)


def get_cmp_mask(dst: LocalTensor) -> None:
    """Store the 16 bytes of the compare-mask register."""
    selection.get_cmp_mask(here(), dst)


@overload
def compare(dst: LocalTensor, src0: LocalTensor, src1: LocalTensor, cmp_mode: CMPMODE, count: int) -> None: ...
@overload
def compare(
    dst: LocalTensor,
    src0: LocalTensor,
    src1: LocalTensor,
    cmp_mode: CMPMODE,
    mask: Mask,
    repeat_times: int,
    repeat_params: BinaryRepeatParams,
    is_set_mask: bool = True,
) -> None: ...
@overload
def compare(
    src0: LocalTensor,
    src1: LocalTensor,
    cmp_mode: CMPMODE,
    mask: Mask,
    repeat_params: BinaryRepeatParams,
    is_set_mask: bool = True,
) -> None: ...
@repeatable
def compare(*args: Any, **named: Any) -> None:
    """Without `dst`, one repeat's bits go to the compare-mask register."""
    tensors = sum(isinstance(value, LocalTensor) for value in (*args, *named.values()))
    form: Any = _compare_to_register if tensors == 2 else _compare_tensors
    form(here(), *args, **named)


def _compare_tensors(
    core: Core,
    dst: LocalTensor,
    src0: LocalTensor,
    src1: LocalTensor,
    cmp_mode: CMPMODE,
    count: Any = None,
    repeat_times: Any = None,
    repeat_params: Any = None,
    is_set_mask: bool = True,
    *,
    mask: Any = None,
) -> None:
    selection.compare(core, dst, src0, src1, cmp_mode, count, repeat_times, repeat_params)


def _compare_to_register(
    core: Core,
    src0: LocalTensor,
    src1: LocalTensor,
    cmp_mode: CMPMODE,
    mask: Mask,
    repeat_params: BinaryRepeatParams,
    is_set_mask: bool = True,
) -> None:
    selection.compare_to_register(core, src0, src1, cmp_mode, mask, repeat_params, is_set_mask)


@repeatable
def compare_scalar(
    dst: LocalTensor,
    src0: LocalTensor,
    src1_scalar: float,
    cmp_mode: CMPMODE,
    count: Any = None,
    repeat_times: int | None = None,
    repeat_params: UnaryRepeatParams | None = None,
    is_set_mask: bool = True,
    *,
    mask: Mask | None = None,
) -> None:
    """`compare`, with one number for the second source."""
    selection.compare(here(), dst, src0, src1_scalar, cmp_mode, count, repeat_times, repeat_params)


@overload
def select(
    dst: LocalTensor, sel_mask: LocalTensor, src0: LocalTensor, src1: LocalTensor | float, sel_mode: SelMode, count: int
) -> None: ...
@overload
def select(
    dst: LocalTensor,
    sel_mask: LocalTensor,
    src0: LocalTensor,
    src1: LocalTensor | float,
    sel_mode: SelMode,
    mask: Mask,
    repeat_times: int,
    repeat_params: BinaryRepeatParams,
    is_set_mask: bool = True,
) -> None: ...
@overload
def select(
    dst: LocalTensor, sel_mask: LocalTensor, src0: LocalTensor, repeat_times: int, repeat_params: BinaryRepeatParams
) -> None: ...
@overload
def select(
    dst: LocalTensor,
    src0: LocalTensor,
    src1: LocalTensor,
    repeat_times: int,
    repeat_params: BinaryRepeatParams,
    sel_mode: SelMode,
) -> None: ...
@repeatable
def select(dst: LocalTensor, *args: Any, **named: Any) -> None:
    """A bit of 1 takes `src0`, and 0 takes `src1`.

    The forms without a mask use the mask as it stands, and take what they lack from the compare-mask register: the
    scalar, the bits, or the address of the bits.
    """
    given = len(args) + len(named)
    form: Any = _select
    if given == 4:
        form = _select_scalar_in_register
    elif given == 5 and ("repeat_params" in named or (len(args) > 3 and type(args[3]) is BinaryRepeatParams)):
        form = _select_bits_in_register
    form(here(), dst, *args, **named)


def _select(
    core: Core,
    dst: LocalTensor,
    sel_mask: LocalTensor,
    src0: LocalTensor,
    src1: Any,
    sel_mode: SelMode,
    count: Any = None,
    repeat_times: Any = None,
    repeat_params: Any = None,
    is_set_mask: bool = True,
    *,
    mask: Any = None,
) -> None:
    form = vector_form(count, mask, repeat_times, repeat_params, is_set_mask)
    selection.select(core, dst, sel_mask, src0, src1, sel_mode, *form)


def _select_scalar_in_register(
    core: Core,
    dst: LocalTensor,
    sel_mask: LocalTensor,
    src0: LocalTensor,
    repeat_times: int,
    repeat_params: BinaryRepeatParams,
) -> None:
    selection.select_scalar_in_register(core, dst, sel_mask, src0, repeat_times, repeat_params)


def _select_bits_in_register(
    core: Core,
    dst: LocalTensor,
    src0: LocalTensor,
    src1: LocalTensor,
    repeat_times: int,
    repeat_params: BinaryRepeatParams,
    sel_mode: SelMode,
) -> None:
    selection.select_bits_in_register(core, dst, src0, src1, repeat_times, repeat_params, sel_mode)
