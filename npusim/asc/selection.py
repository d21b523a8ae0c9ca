"""Compare, which makes a bit for each lane, and Select, which chooses by such bits."""

from operator import index
from typing import Any, overload

from npusim.asc import borrowing, masks, scalars, vector
from npusim.asc.dtypes import FLOATS, DataType, int32, uint8, uint32
from npusim.asc.enums import CMPMODE, SelMode
from npusim.asc.masks import Mask
from npusim.asc.params import BinaryRepeatParams, UnaryRepeatParams, narrow
from npusim.asc.tensors import LocalTensor
from npusim.asc.unsupported import refuse
from npusim.isa.machine import BLOCK, Pipe, Space
from npusim.isa.records import COPY, Function, Op, Selection
from npusim.runtime.core import ALL_LANES, Core, here
from npusim.runtime.faults import Effect

DENSE: vector.Strides = 1, 1, 1, 8, 8, 8
REGISTER_BYTES = 16
REUSING, ADVANCING = ((Op.VECTOR, Function.SELECT, mode) for mode in (Selection.REUSED, Selection.ADVANCING))


def _register(core: Core, dtype: DataType) -> LocalTensor:
    """The compare-mask register. We keep it in the last block of UB, so that it is checked like any other bytes."""
    start = core.launch.device.chip.memory["UB"] - BLOCK
    if borrowing.owner(core, start, start + BLOCK):
        refuse(core, "the compare-mask register with UB full")
    core.registers["compare mask"] = True
    return borrowing.borrow(core, "the compare-mask register", start, start + BLOCK, dtype)


def _move_register(core: Core, dst: LocalTensor, src: LocalTensor) -> None:
    code, operands = src.dtype.code, (dst.view.id, dst.address, src.view.id, src.address)
    core.emit(Pipe.V, COPY.pack(Op.COPY, Pipe.V, 0, 0, code, code, *operands, 0, 1, REGISTER_BYTES, 0, 0, 0, 0, 0, b""))


def set_cmp_mask(src: LocalTensor) -> None:
    if (core := here()).has(Pipe.V, Space.UB):
        _move_register(core, _register(core, src.dtype), src)


def get_cmp_mask(dst: LocalTensor) -> None:
    if (core := here()).has(Pipe.V, Space.UB):
        _move_register(core, dst, _register(core, dst.dtype))


def _first_of_register(core: Core, dtype: DataType) -> Any:
    core.flags.order(Pipe.V, Pipe.S)
    value = _register(core, dtype)._read(core, 0)
    core.flags.order(Pipe.S, Pipe.V)
    return value


def _compare(
    core: Core, dst: LocalTensor, src: LocalTensor, other: Any, mode: CMPMODE, count: Any, repeats: Any, params: Any
) -> None:
    """The 910B ignores the mask here: every repeat yields all its bits, packed end to end."""
    tensors = (other,) if isinstance(other, LocalTensor) else ()
    dtype = vector.require(
        core, f"compare {CMPMODE(mode).name}", (*FLOATS, int32) if mode == CMPMODE.EQ else FLOATS, src, *tensors
    )
    lanes, strides = vector.lanes_of(dtype, dtype), DENSE
    if params is None:
        repeats, rest = divmod(narrow(core, "count", count, 31), lanes)
        if rest:
            size = f"{count} {dtype} are {count * dtype.sizeof()} B"
            message = f"compare works on whole repeats of 256 B, but {size}: the last {rest} are dropped"
            core.fault("granularity", message, f"round the count up to {(repeats + 1) * lanes}", effect=Effect.NONE)
    else:
        repeats, strides = narrow(core, "the repeat count", repeats, 8), vector.strides_of(core, params)
    shape = (repeats, ALL_LANES, ALL_LANES, 0, 0), strides
    scalar = vector.NO_SCALAR if tensors else scalars.encode(other, dtype)
    vector.emit(core, (Op.COMPARE, 0, mode), dst, src, other if tensors else None, shape, scalar, dtype=dtype)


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
    _compare(core, dst, src0, src1, cmp_mode, count, repeat_times, repeat_params)


def _compare_to_register(
    core: Core,
    src0: LocalTensor,
    src1: LocalTensor,
    cmp_mode: CMPMODE,
    mask: Mask,
    repeat_params: BinaryRepeatParams,
    is_set_mask: bool = True,
) -> None:
    dtype = vector.require(core, "compare into the register", FLOATS, src0, src1)
    masks.by_repeats(core, vector.lanes_of(dtype, dtype), mask, 1, is_set_mask)
    if core.has(Pipe.V, Space.UB):
        _compare(core, _register(core, uint8), src0, src1, cmp_mode, None, 1, repeat_params)


def compare_scalar(
    dst: LocalTensor,
    src0: LocalTensor,
    src1_scalar: float,
    cmp_mode: CMPMODE,
    count: Mask | None = None,
    repeat_times: int | None = None,
    repeat_params: UnaryRepeatParams | None = None,
    is_set_mask: bool = True,
    *,
    mask: Mask | None = None,
) -> None:
    _compare(here(), dst, src0, src1_scalar, cmp_mode, count, repeat_times, repeat_params)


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
    tensors = (src1,) if isinstance(src1, LocalTensor) else ()
    dtype = vector.require(core, "select", FLOATS, dst, src0, *tensors)
    if (sel_mode == SelMode.VSEL_TENSOR_SCALAR_MODE) == bool(tensors):
        fix = "a scalar goes with VSEL_TENSOR_SCALAR_MODE, and a tensor with the other two"
        core.fatal("argument", f"src1 does not fit {SelMode(sel_mode).name}", fix)
    scalar = vector.NO_SCALAR if tensors else scalars.encode(src1, dtype)
    shape = vector.shape(core, dtype, dtype, count if mask is None else mask, repeat_times, repeat_params, is_set_mask)
    reused = sel_mode == SelMode.VSEL_CMPMASK_SPR
    if not core.cube:
        if not reused and core.ub_end > borrowing.scratch_start(core):
            _use_scratch(core, *((uint32, scalars.encode(sel_mask.address, uint32)) if tensors else (dtype, scalar)))
        if "compare mask" in core.registers:  # the library passes its own operand through it
            borrowing.spoil(core, _register(core, uint8), REGISTER_BYTES)
            del core.registers["compare mask"]
        core.flags.barrier(Pipe.V)
    vector.emit(core, REUSING if reused else ADVANCING, dst, src0, src1 if tensors else None, shape, scalar, sel_mask)


def _use_scratch(core: Core, dtype: DataType, scalar: tuple[bytes, int]) -> None:
    """The library passes Select its scalar, or the address of its bits, through 32 elements of scratch memory."""
    start = borrowing.scratch_start(core)
    if borrowing.owner(core, start, start + 32 * dtype.sizeof()):
        scratch = borrowing.scratch(core, "select", 32 * dtype.sizeof(), dtype)
        core.flags.barrier(Pipe.V)
        shape = (1, (1 << 32) - 1, 0, 0, 0), (1, 0, 0, 8, 0, 0)
        vector.emit(core, (Op.VECTOR, Function.DUPLICATE, 0), scratch, None, None, shape, scalar)
        borrowing.spoil(core, scratch, 32 * dtype.sizeof())


def _select_scalar_in_register(
    core: Core,
    dst: LocalTensor,
    sel_mask: LocalTensor,
    src0: LocalTensor,
    repeat_times: int,
    repeat_params: BinaryRepeatParams,
) -> None:
    dtype = vector.require(core, "select", FLOATS, dst, src0)
    shape = vector.shape(core, dtype, dtype, 0, repeat_times, repeat_params, False)
    if core.has(Pipe.V, Space.UB):
        vector.emit(
            core, ADVANCING, dst, src0, None, shape, scalars.encode(_first_of_register(core, dtype), dtype), sel_mask
        )


def _select_bits_in_register(
    core: Core,
    dst: LocalTensor,
    src0: LocalTensor,
    src1: LocalTensor,
    repeat_times: int,
    repeat_params: BinaryRepeatParams,
    sel_mode: SelMode,
) -> None:
    dtype = vector.require(core, "select", FLOATS, dst, src0, src1)
    shape = vector.shape(core, dtype, dtype, 0, repeat_times, repeat_params, False)
    if sel_mode == SelMode.VSEL_TENSOR_SCALAR_MODE:
        core.fatal("argument", "two tensors do not fit VSEL_TENSOR_SCALAR_MODE", "use one of the other two modes")
    if not core.has(Pipe.V, Space.UB):
        return
    if sel_mode == SelMode.VSEL_CMPMASK_SPR:
        vector.emit(core, REUSING, dst, src0, src1, shape, aux=_register(core, uint8))
    else:
        bits = borrowing.tensor_at(core, index(_first_of_register(core, uint32)), uint8)
        vector.emit(core, ADVANCING, dst, src0, src1, shape, aux=bits)
