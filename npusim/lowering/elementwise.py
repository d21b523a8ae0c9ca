"""Arithmetic, lane by lane."""

from collections.abc import Callable, Iterable
from typing import Any, NoReturn

from npusim.isa.records import Function, Op
from npusim.lowering import buffers, vector
from npusim.lowering.core import Core
from npusim.lowering.dtypes import FLOATS, DataType, float16, float32, int8, int16, int32, uint8, uint16, uint32
from npusim.lowering.fields import encode
from npusim.lowering.masks import Mask
from npusim.lowering.memo import remembered
from npusim.lowering.numbers import Number, word_of
from npusim.lowering.tensors import Tensor
from npusim.lowering.vector import RepeatParams

Pairs = frozenset[tuple[DataType, DataType]]
"""The types of destination and source that an instruction takes."""


def _same(*dtypes: DataType) -> Pairs:
    return frozenset((dtype, dtype) for dtype in dtypes)


_FLOATS = _same(*FLOATS)
_NUMBERS = _FLOATS | _same(int16, int32)
_WORDS = _same(int16, uint16)
_INTEGERS = _WORDS | _same(int32, uint32)
_WIDENING = _FLOATS | {(float32, float16)}
_NARROWING = frozenset({(float16, float32), (int8, float16), (int8, int16)})

UNARY = {
    "abs": (Function.ABS, _FLOATS),
    "bitwise_not": (Function.NOT, _WORDS),
    "exp": (Function.EXP, _FLOATS),
    "ln": (Function.LN, _FLOATS),
    "reciprocal": (Function.RECIPROCAL, _FLOATS),
    "relu": (Function.RELU, _FLOATS | _same(int32)),
    "rsqrt": (Function.RSQRT, _FLOATS),
    "sqrt": (Function.SQRT, _FLOATS),
}
BINARY = {
    "add": (Function.ADD, _NUMBERS),
    "add_relu": (Function.ADD_RELU, _FLOATS | _same(int16)),
    "add_relu_cast": (Function.ADD_RELU, _NARROWING),
    "bitwise_and": (Function.AND, _WORDS),
    "bitwise_or": (Function.OR, _WORDS),
    "div": (Function.DIV, _FLOATS),
    "fused_mul_add": (Function.FUSED_MUL_ADD, _FLOATS),
    "fused_mul_add_relu": (Function.FUSED_MUL_ADD_RELU, _FLOATS),
    "max": (Function.MAX, _NUMBERS),
    "min": (Function.MIN, _NUMBERS),
    "mul": (Function.MUL, _NUMBERS),
    "mul_add_dst": (Function.MUL_ADD_DST, _WIDENING),
    "mul_cast": (Function.MUL, frozenset({(int8, float16), (uint8, float16)})),
    "sub": (Function.SUB, _NUMBERS),
    "sub_relu": (Function.SUB_RELU, _FLOATS | _same(int16)),
    "sub_relu_cast": (Function.SUB_RELU, _NARROWING),
}
WITH_SCALAR = {
    "adds": (Function.ADD, _NUMBERS),
    "axpy": (Function.MUL_ADD_DST, _WIDENING),
    "leaky_relu": (Function.LEAKY_RELU, _FLOATS),
    "maxs": (Function.MAX, _NUMBERS),
    "mins": (Function.MIN, _NUMBERS),
    "muls": (Function.MUL, _NUMBERS),
    "shift_left": (Function.SHIFT_LEFT, _INTEGERS),
    "shift_right": (Function.SHIFT_RIGHT, _INTEGERS),
}


def _refuse(core: Core, name: str, pairs: Pairs, given: Iterable[Tensor]) -> NoReturn:
    allowed = sorted((src.name, dst.name) for dst, src in pairs)
    vector.wrong_types(core, name, (tensor.dtype for tensor in given), *allowed)


@remembered
def unary(
    core: Core,
    name: str,
    dst: Tensor,
    src: Tensor,
    mask: Mask,
    repeats: int | None = None,
    params: RepeatParams = None,
    set_mask: bool = True,
) -> None:
    """One of UNARY."""
    function, pairs = UNARY[name]
    if (dst.dtype, src.dtype) not in pairs:
        _refuse(core, name, pairs, (dst, src))
    shape = vector.shape(core, dst.dtype, src.dtype, mask, repeats, params, set_mask)
    vector.emit(core, (Op.VECTOR, function, 0), dst, src, None, shape)


@remembered
def binary(
    core: Core,
    name: str,
    dst: Tensor,
    src0: Tensor,
    src1: Tensor,
    mask: Mask,
    repeats: int | None = None,
    params: RepeatParams = None,
    set_mask: bool = True,
) -> None:
    """One of BINARY. Their count form always sets the mask."""
    function, pairs = BINARY[name]
    if (dst.dtype, src0.dtype) not in pairs or src0.dtype is not src1.dtype:
        if (
            function not in (Function.AND, Function.OR)
            or params is not None
            or not dst.dtype is src0.dtype is src1.dtype
        ):
            _refuse(core, name, pairs, (dst, src0, src1))
        core.warn("type.bitwise-lanes", call=name, dtype=dst.dtype)
        dst, src0, src1 = (buffers.reinterpret(core, tensor, uint16) for tensor in (dst, src0, src1))
    shape = vector.shape(core, dst.dtype, src0.dtype, mask, repeats, params, set_mask or params is None)
    vector.emit(core, (Op.VECTOR, function, 0), dst, src0, src1, shape)


@remembered
def with_scalar(
    core: Core,
    name: str,
    dst: Tensor,
    src: Tensor,
    scalar: Number,
    mask: Mask,
    repeats: int | None = None,
    params: RepeatParams = None,
    set_mask: bool = True,
    rounds: bool = False,
) -> None:
    """One of WITH_SCALAR. `rounds` is for a signed shift to the right."""
    function, pairs = WITH_SCALAR[name]
    if (dst.dtype, src.dtype) not in pairs:
        _refuse(core, name, pairs, (dst, src))
    if function in (Function.SHIFT_LEFT, Function.SHIFT_RIGHT):
        scalar = word_of(scalar)
        if not (scalar.origin or 0 <= scalar.value <= src.dtype.bitwidth):
            core.fault("argument.shift", call=name, by=scalar.value, dtype=src.dtype, bits=src.dtype.bitwidth)
        if rounds and function == Function.SHIFT_RIGHT and src.dtype.is_signed():
            function = Function.SHIFT_RIGHT_ROUNDED
    shape = vector.shape(core, dst.dtype, src.dtype, mask, repeats, params, set_mask)
    vector.emit(core, (Op.VECTOR, function, 0), dst, src, None, shape, encode(core, scalar, src.dtype))


def instruction(name: str) -> Callable[..., None]:
    """The call of this name, which takes the core and then the operands."""
    lower: Any = unary if name in UNARY else binary if name in BINARY else with_scalar
    return lambda core, *operands: lower(core, name, *operands)
