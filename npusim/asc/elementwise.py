"""Arithmetic, lane by lane. Each instruction has a count form, and a form with a mask, repeats and strides."""

from collections.abc import Iterable
from typing import Any, Protocol, cast, overload

from npusim.asc import scalars, vector
from npusim.asc.dtypes import FLOATS, DataType, float16, float32, int8, int16, int32, uint8, uint16, uint32
from npusim.asc.masks import Mask
from npusim.asc.params import BinaryRepeatParams, UnaryRepeatParams
from npusim.asc.repeats import repeatable
from npusim.asc.tensors import LocalTensor
from npusim.isa.records import Function, Op
from npusim.runtime.core import Core

Pairs = frozenset[tuple[DataType, DataType]]
"""The types of destination and source that an instruction takes."""


class Unary(Protocol):
    @overload
    def __call__(self, dst: LocalTensor, src: LocalTensor, count: int) -> None: ...
    @overload
    def __call__(
        self,
        dst: LocalTensor,
        src: LocalTensor,
        mask: Mask,
        repeat_times: int,
        repeat_params: UnaryRepeatParams,
        is_set_mask: bool = True,
    ) -> None: ...


class Binary(Protocol):
    @overload
    def __call__(
        self, dst: LocalTensor, src0: LocalTensor, src1: LocalTensor, count: int, is_set_mask: bool = True
    ) -> None: ...
    @overload
    def __call__(
        self,
        dst: LocalTensor,
        src0: LocalTensor,
        src1: LocalTensor,
        mask: Mask,
        repeat_times: int,
        repeat_params: BinaryRepeatParams,
        is_set_mask: bool = True,
    ) -> None: ...


class WithScalar(Protocol):
    @overload
    def __call__(
        self, dst: LocalTensor, src: LocalTensor, scalar: float, count: int, is_set_mask: bool = True
    ) -> None: ...
    @overload
    def __call__(
        self,
        dst: LocalTensor,
        src: LocalTensor,
        scalar: float,
        mask: Mask,
        repeat_times: int,
        repeat_params: UnaryRepeatParams,
        is_set_mask: bool = True,
    ) -> None: ...


def _same(*dtypes: DataType) -> Pairs:
    return frozenset((dtype, dtype) for dtype in dtypes)


def _refuse(core: Core, name: str, pairs: Pairs, given: Iterable[LocalTensor]) -> None:
    allowed = sorted(str(dst) if dst is src else f"{src} to {dst}" for dst, src in pairs)
    vector.wrong_types(core, name, (tensor.dtype for tensor in given), ", ".join(allowed))


def _unary(name: str, function: Function, pairs: Pairs) -> Unary:
    kind = Op.VECTOR, function, 0

    @repeatable(name)
    def instruction(
        core: Core,
        dst: LocalTensor,
        src: LocalTensor,
        count: Any = None,
        repeat_times: Any = None,
        repeat_params: Any = None,
        is_set_mask: bool = True,
        *,
        mask: Any = None,
    ) -> None:
        if (dst.dtype, src.dtype) not in pairs:
            _refuse(core, name, pairs, (dst, src))
        shape = vector.shape(
            core, dst.dtype, src.dtype, count if mask is None else mask, repeat_times, repeat_params, is_set_mask
        )
        vector.emit(core, kind, dst, src, None, shape)

    return cast(Unary, instruction)


def _binary(name: str, function: Function, pairs: Pairs) -> Binary:
    kind = Op.VECTOR, function, 0

    @repeatable(name)
    def instruction(
        core: Core,
        dst: LocalTensor,
        src0: LocalTensor,
        src1: LocalTensor,
        count: Any = None,
        repeat_times: Any = None,
        repeat_params: Any = None,
        is_set_mask: bool = True,
        *,
        mask: Any = None,
    ) -> None:
        if (dst.dtype, src0.dtype) not in pairs or src0.dtype is not src1.dtype:
            if function not in (Function.AND, Function.OR) or not dst.dtype is src0.dtype is src1.dtype:
                _refuse(core, name, pairs, (dst, src0, src1))
            core.warn("type", f"{name} counts 16-bit lanes, not elements of {dst.dtype}", "view the operands as uint16")
            dst, src0, src1 = (tensor.reinterpret_cast(uint16) for tensor in (dst, src0, src1))
        # The count form of these always sets the mask.
        repeats, sets = (
            (None, True)
            if repeat_params is None and isinstance(repeat_times, bool | None)
            else (repeat_times, is_set_mask)
        )
        shape = vector.shape(core, dst.dtype, src0.dtype, count if mask is None else mask, repeats, repeat_params, sets)
        vector.emit(core, kind, dst, src0, src1, shape)

    return cast(Binary, instruction)


def _with_scalar(name: str, function: Function, pairs: Pairs) -> WithScalar:
    shifts = function in (Function.SHIFT_LEFT, Function.SHIFT_RIGHT)

    @repeatable(name, takes_scalar=True)
    def instruction(
        core: Core,
        dst: LocalTensor,
        src: LocalTensor,
        scalar: Any,
        count: Any = None,
        repeat_times: Any = None,
        repeat_params: Any = None,
        is_set_mask: bool = True,
        *,
        mask: Any = None,
        round_en: bool = False,
    ) -> None:
        if (dst.dtype, src.dtype) not in pairs:
            _refuse(core, name, pairs, (dst, src))
        if shifts and not 0 <= scalar <= src.dtype.bitwidth:
            core.fault(
                "argument", f"{name} by {scalar} is not defined", f"shift {src.dtype} by 0 to {src.dtype.bitwidth}"
            )
        rounds = round_en and function == Function.SHIFT_RIGHT and src.dtype.is_signed()
        shape = vector.shape(
            core, dst.dtype, src.dtype, count if mask is None else mask, repeat_times, repeat_params, is_set_mask
        )
        kind = Op.VECTOR, Function.SHIFT_RIGHT_ROUNDED if rounds else function, 0
        vector.emit(core, kind, dst, src, None, shape, scalars.encode(scalar, src.dtype))

    return cast(WithScalar, instruction)


_FLOATS = _same(*FLOATS)
_NUMBERS = _FLOATS | _same(int16, int32)
_WORDS = _same(int16, uint16)
_INTEGERS = _WORDS | _same(int32, uint32)
_WIDENING = _FLOATS | {(float32, float16)}
_NARROWING = frozenset({(float16, float32), (int8, float16), (int8, int16)})

abs = _unary("abs", Function.ABS, _FLOATS)
bitwise_not = _unary("bitwise_not", Function.NOT, _WORDS)
exp = _unary("exp", Function.EXP, _FLOATS)
ln = _unary("ln", Function.LN, _FLOATS)
reciprocal = _unary("reciprocal", Function.RECIPROCAL, _FLOATS)
relu = _unary("relu", Function.RELU, _FLOATS | _same(int32))
rsqrt = _unary("rsqrt", Function.RSQRT, _FLOATS)
sqrt = _unary("sqrt", Function.SQRT, _FLOATS)

add = _binary("add", Function.ADD, _NUMBERS)
add_relu = _binary("add_relu", Function.ADD_RELU, _FLOATS | _same(int16))
add_relu_cast = _binary("add_relu_cast", Function.ADD_RELU, _NARROWING)
bitwise_and = _binary("bitwise_and", Function.AND, _WORDS)
bitwise_or = _binary("bitwise_or", Function.OR, _WORDS)
div = _binary("div", Function.DIV, _FLOATS)
fused_mul_add = _binary("fused_mul_add", Function.FUSED_MUL_ADD, _FLOATS)
fused_mul_add_relu = _binary("fused_mul_add_relu", Function.FUSED_MUL_ADD_RELU, _FLOATS)
max = _binary("max", Function.MAX, _NUMBERS)
min = _binary("min", Function.MIN, _NUMBERS)
mul = _binary("mul", Function.MUL, _NUMBERS)
mul_add_dst = _binary("mul_add_dst", Function.MUL_ADD_DST, _WIDENING)
mul_cast = _binary("mul_cast", Function.MUL, frozenset({(int8, float16), (uint8, float16)}))
sub = _binary("sub", Function.SUB, _NUMBERS)
sub_relu = _binary("sub_relu", Function.SUB_RELU, _FLOATS | _same(int16))
sub_relu_cast = _binary("sub_relu_cast", Function.SUB_RELU, _NARROWING)

adds = _with_scalar("adds", Function.ADD, _NUMBERS)
axpy = _with_scalar("axpy", Function.MUL_ADD_DST, _WIDENING)
leaky_relu = _with_scalar("leaky_relu", Function.LEAKY_RELU, _FLOATS)
maxs = _with_scalar("maxs", Function.MAX, _NUMBERS)
mins = _with_scalar("mins", Function.MIN, _NUMBERS)
muls = _with_scalar("muls", Function.MUL, _NUMBERS)
shift_left = _with_scalar("shift_left", Function.SHIFT_LEFT, _INTEGERS)
shift_right = _with_scalar("shift_right", Function.SHIFT_RIGHT, _INTEGERS)
