"""What the vector instructions share: their call forms, their types and their record.

A call covers `mask` elements if it has no `params`; otherwise `repeats` repeats of the lanes of `mask`.
"""

from collections.abc import Collection, Iterable
from typing import Any, NoReturn

from npusim.check.faults import Phrase
from npusim.isa.machine import Pipe, Space
from npusim.isa.records import VECTOR, Form
from npusim.lowering import masks
from npusim.lowering.core import Core
from npusim.lowering.dtypes import DataType
from npusim.lowering.fields import Immediate
from npusim.lowering.masks import Extent
from npusim.lowering.params import BinaryRepeatParams, UnaryRepeatParams
from npusim.lowering.tensors import Tensor, places

Strides = tuple[int, ...]
"""Block strides of dst, src and src1, then their repeat strides."""
Shape = tuple[Extent, Strides]
RepeatParams = UnaryRepeatParams | BinaryRepeatParams | Strides | None
NO_SCALAR = (b"", 0)
V = int(Pipe.V)


def lanes_of(dst: DataType, src: DataType) -> int:
    """In one repeat."""
    return 2048 // max(dst.bitwidth, src.bitwidth, 16)


def shape(core: Core, dst: DataType, src: DataType, mask: Any, repeats: Any, params: Any, set_mask: bool) -> Shape:
    """Read either form."""
    lanes = lanes_of(dst, src)
    if params is None:
        pitch, src_pitch = lanes * dst.bitwidth >> 8, lanes * src.bitwidth >> 8
        return masks.by_count(core, lanes, mask, set_mask), (1, 1, 1, pitch, src_pitch, src_pitch)
    return masks.by_repeats(core, lanes, mask, repeats, set_mask), strides_of(core, params)


def strides_of(core: Core, params: Any) -> Strides:
    """Of either struct. The compiler's intrinsics, whose fields are wider, give the Strides themselves."""
    if type(params) is tuple:
        return params
    if type(params) is BinaryRepeatParams:
        return params._read(core)
    if type(params) is not UnaryRepeatParams:
        raise TypeError(f"expected UnaryRepeatParams or BinaryRepeatParams, not {type(params).__name__}")
    dst_block, src_block, dst_repeat, src_repeat = params._read(core)
    return dst_block, src_block, 0, dst_repeat, src_repeat, 0


def is_here(core: Core) -> bool:
    """Whether this core has the vector unit."""
    return core.has(Pipe.V, Space.UB)


def emit(
    core: Core,
    kind: tuple[int, int, int],
    dst: Tensor | None,
    src: Tensor | None,
    src1: Tensor | None,
    shape: Shape,
    scalar: Immediate = NO_SCALAR,
    aux: Tensor | None = None,
    *,
    dtype: DataType | None = None,
) -> None:
    """`kind` is the op, function and mode. `dtype` replaces that of `dst`."""
    (op, function, mode), (extent, strides) = kind, shape
    if not extent[0] or (core.cube and not is_here(core)):
        return
    dtype = dtype or dst.dtype  # type: ignore[union-attr]
    types, operands = (dtype.code, (dtype if src is None else src.dtype).code), places(dst, src, src1, aux)
    core.emit(V, VECTOR.pack(op, V, function, mode, *types, *operands, *extent, *strides, *scalar, 0, 0))


def wait(core: Core) -> None:
    """Until all that the unit has been given has run."""
    if Pipe.V in core.stalled:
        core.fatal("event.result-of-stalled-pipe")
    core.impurities += 1
    core.launch.executor.flush()


def result(core: Core, form: Form) -> Any:
    """The record just issued, once it has run: some instructions leave a count in theirs."""
    wait(core)
    return core.launch.executor.last.view(form.dtype)


def wrong_types(core: Core, call: str | Phrase, given: Iterable[DataType], *allowed: tuple[Any, Any]) -> NoReturn:
    """`allowed` are the source and destination types that the call takes. Either may be a list."""
    core.fatal("type.conversions", call=call, given=list(given), allowed=allowed)


def require(core: Core, call: str | Phrase, allowed: Collection[DataType], first: Tensor, *others: Tensor) -> DataType:
    """All the tensors must have one of the allowed types, and the same."""
    dtype = first.dtype
    for other in others:
        if other.dtype is not dtype:
            break
    else:
        if dtype in allowed:
            return dtype
    core.fatal("type.operands", call=call, given=[tensor.dtype for tensor in (first, *others)], allowed=list(allowed))


def expect(core: Core, call: str | Phrase, allowed: Collection[DataType], tensor: Tensor) -> None:
    """For an operand that the library takes as bits: only its debug build refuses another type."""
    if tensor.dtype not in allowed:
        core.warn("type.as-bits", call=call, tensor=tensor, dtype=tensor.dtype, allowed=list(allowed))
