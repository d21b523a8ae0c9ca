"""What the vector instructions share: their call forms, their types and their record."""

from collections.abc import Collection, Iterable
from typing import Any, NoReturn

from npusim.asc import masks
from npusim.asc.dtypes import DataType
from npusim.asc.masks import Extent
from npusim.asc.params import BinaryRepeatParams, UnaryRepeatParams
from npusim.asc.tensors import Tensor
from npusim.isa.machine import Pipe, Space
from npusim.isa.records import VECTOR, Form
from npusim.runtime.core import Core

Strides = tuple[int, ...]
"""Block strides of dst, src and src1, then their repeat strides."""
Shape = tuple[Extent, Strides]
NO_SCALAR = (b"", 0)
V = int(Pipe.V)


def lanes_of(dst: DataType, src: DataType) -> int:
    return 2048 // max(dst.bitwidth, src.bitwidth, 16)


def shape(core: Core, dst: DataType, src: DataType, first: Any, repeats: Any, params: Any, is_set_mask: bool) -> Shape:
    """Read `(count)` or `(mask, repeat_times, repeat_params)`."""
    lanes = lanes_of(dst, src)
    if params is None:
        if repeats is not None and not isinstance(repeats, bool):
            raise TypeError("a mask and repeat_times need repeat_params too")
        pitch, src_pitch = lanes * dst.bitwidth >> 8, lanes * src.bitwidth >> 8
        extent = masks.by_count(core, lanes, first, is_set_mask and repeats is not False)
        return extent, (1, 1, 1, pitch, src_pitch, src_pitch)
    return masks.by_repeats(core, lanes, first, repeats, is_set_mask), strides_of(core, params)


def strides_of(core: Core, params: Any) -> Strides:
    if type(params) is BinaryRepeatParams:
        return params._read(core)
    if type(params) is not UnaryRepeatParams:
        raise TypeError(f"expected UnaryRepeatParams or BinaryRepeatParams, not {type(params).__name__}")
    dst_block, src_block, dst_repeat, src_repeat = params._read(core)
    return dst_block, src_block, 0, dst_repeat, src_repeat, 0


def emit(
    core: Core,
    kind: tuple[int, int, int],
    dst: Tensor,
    src: Tensor | None,
    src1: Tensor | None,
    shape: Shape,
    scalar: tuple[bytes, int] = NO_SCALAR,
    aux: Tensor | None = None,
    *,
    dtype: DataType | None = None,
) -> None:
    """`kind` is the op, function and mode. `dtype` replaces that of `dst`."""
    (op, function, mode), (extent, strides) = kind, shape
    if not extent[0] or (core.cube and not core.has(Pipe.V, Space.UB)):
        return
    dtype = dtype or dst.dtype
    # fmt: off
    core.emit(V, VECTOR.pack(
        op, V, function, mode, dtype.code, (dtype if src is None else src.dtype).code, dst.view.id, dst.address,
        *((0, 0) if src is None else (src.view.id, src.address)),
        *((0, 0) if src1 is None else (src1.view.id, src1.address)),
        *((0, 0) if aux is None else (aux.view.id, aux.address)),
        *extent, *strides, *scalar, 0, 0,
    ))
    # fmt: on


def result(core: Core, form: Form) -> Any:
    """The record just issued, once it has run: some instructions leave a count in theirs."""
    if Pipe.V in core.stalled:
        message = "this call's result is needed now, but the vector unit is still waiting for a flag"
        core.fatal("event", message, "set that flag before this call")
    core.launch.executor.flush()
    return core.launch.executor.last.view(form.dtype)


def wrong_types(core: Core, name: str, given: Iterable[DataType], allowed: str) -> NoReturn:
    fix = f"it takes {allowed}; convert with asc.cast, or view the bits with reinterpret_cast"
    core.fatal("type", f"the 910B has no {name} on {', '.join(map(str, given))}", fix)


def require(core: Core, name: str, allowed: Collection[DataType], first: Tensor, *others: Tensor) -> DataType:
    """All the tensors must have one of the allowed types, and the same."""
    dtype = first.dtype
    for other in others:
        if other.dtype is not dtype:
            break
    else:
        if dtype in allowed:
            return dtype
    wrong_types(
        core, name, (t.dtype for t in (first, *others)), f"one type throughout, of {', '.join(map(str, allowed))}"
    )
