"""Compare, which makes a bit for each lane, and Select, which chooses by such bits."""

from typing import Any, overload

from npusim.asc import scalars, vector
from npusim.asc.dtypes import FLOATS, int32, uint32
from npusim.asc.enums import CMPMODE, SelMode, TPosition
from npusim.asc.masks import Mask
from npusim.asc.params import BinaryRepeatParams, UnaryRepeatParams, narrow
from npusim.asc.tensors import LocalTensor, local_tensor
from npusim.isa.machine import Pipe, Space
from npusim.isa.records import Function, Op, Selection
from npusim.isa.stream import Buffer
from npusim.runtime.core import ALL_LANES, Core, here
from npusim.runtime.faults import Effect

SCRATCH = 184 * 1024  # where the last 8 KB of UB, which the vendor's library uses, begin


def _compare(
    core: Core, dst: LocalTensor, src: LocalTensor, other: Any, mode: CMPMODE, count: Any, repeats: Any, params: Any
) -> None:
    """The 910B ignores the mask here: every repeat yields all its bits, packed end to end."""
    tensors = (other,) if isinstance(other, LocalTensor) else ()
    dtype = vector.require(
        core, f"compare {CMPMODE(mode).name}", (*FLOATS, int32) if mode == CMPMODE.EQ else FLOATS, src, *tensors
    )
    lanes, strides = vector.lanes_of(dtype, dtype), (1, 1, 1, 8, 8, 8)
    if params is None:
        repeats, rest = divmod(narrow(core, "count", count, 31), lanes)
        if rest:
            message = f"compare works on whole repeats of 256 B, but {count} {dtype} are {count * dtype.sizeof()} B: the last {rest} are dropped"
            core.fault("granularity", message, f"round the count up to {(repeats + 1) * lanes}", effect=Effect.NONE)
    else:
        repeats, strides = narrow(core, "the repeat count", repeats, 8), vector.strides_of(core, params)
    shape = (repeats, ALL_LANES, ALL_LANES, 0, 0), strides
    scalar = vector.NO_SCALAR if tensors else scalars.encode(other, dtype)
    vector.emit(core, (Op.COMPARE, 0, mode), dst, src, other if tensors else None, shape, scalar, dtype=dtype)


def compare(
    dst: LocalTensor,
    src0: LocalTensor,
    src1: LocalTensor,
    cmp_mode: CMPMODE,
    count: Mask | None = None,
    repeat_times: int | None = None,
    repeat_params: BinaryRepeatParams | None = None,
    is_set_mask: bool = True,
    *,
    mask: Mask | None = None,
) -> None:
    _compare(here(), dst, src0, src1, cmp_mode, count, repeat_times, repeat_params)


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
def select(  # type: ignore[misc]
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
    """A bit of 1 takes `src0`, and 0 takes `src1`."""
    core, tensors = here(), (src1,) if isinstance(src1, LocalTensor) else ()
    dtype = vector.require(core, "select", FLOATS, dst, src0, *tensors)
    if (sel_mode == SelMode.VSEL_TENSOR_SCALAR_MODE) == bool(tensors):
        fix = "a scalar goes with VSEL_TENSOR_SCALAR_MODE, and a tensor with the other two"
        core.fatal("argument", f"src1 does not fit {SelMode(sel_mode).name}", fix)
    scalar = vector.NO_SCALAR if tensors else scalars.encode(src1, dtype)
    shape = vector.shape(core, dtype, dtype, count if mask is None else mask, repeat_times, repeat_params, is_set_mask)
    reused = sel_mode == SelMode.VSEL_CMPMASK_SPR
    if not core.cube:
        if not reused and core.ub_end > SCRATCH:
            _use_scratch(core, *((uint32, scalars.encode(sel_mask.address, uint32)) if tensors else (dtype, scalar)))
        core.flags.barrier(Pipe.V)
    kind = Op.VECTOR, Function.SELECT, Selection.REUSED if reused else Selection.ADVANCING
    vector.emit(core, kind, dst, src0, src1 if tensors else None, shape, scalar, sel_mask)


def _use_scratch(core: Core, dtype: Any, scalar: tuple[bytes, int]) -> None:
    """The library passes Select its scalar, or the address of its bits, through 32 elements of scratch memory."""
    end = SCRATCH + 32 * dtype.sizeof()
    hit = [
        buffer for buffer in core.buffers if buffer.space == Space.UB and buffer.start < end and SCRATCH < buffer.end
    ]
    if not hit:
        return
    message = f"this select overwrites UB bytes {SCRATCH:,} to {end:,}, which belong to `{hit[0].name}`"
    core.warn(
        "overlap", message, "keep the last 8 KB of UB free in a kernel that selects", [(hit[0].site, "places it")]
    )
    memories = core.launch.memories
    buffer = memories.buffer(
        ("scratch",), lambda n: Buffer(n, Space.UB, SCRATCH, SCRATCH + 128, None, "library scratch")
    )
    scratch = local_tensor(memories.view(buffer, SCRATCH, dtype.code, None), dtype, TPosition.VECCALC, end)
    core.flags.barrier(Pipe.V)
    vector.emit(
        core,
        (Op.VECTOR, Function.DUPLICATE, 0),
        scratch,
        None,
        None,
        ((1, (1 << 32) - 1, 0, 0, 0), (1, 0, 0, 8, 0, 0)),
        scalar,
    )
