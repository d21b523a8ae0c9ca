"""Arithmetic, lane by lane. Each instruction has a count form, and a form with a mask, repeats and strides."""

from typing import Any, Protocol, cast, overload

from npusim.asc.python.instructions import instruction, titled, vector_form
from npusim.asc.tensors import LocalTensor
from npusim.lowering import elementwise
from npusim.lowering.core import Core
from npusim.lowering.masks import Mask
from npusim.lowering.params import BinaryRepeatParams, UnaryRepeatParams


class Unary(Protocol):
    """The forms of `(dst, src, ...)`."""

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
    """The forms of `(dst, src0, src1, ...)`."""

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
    """The forms of `(dst, src, scalar, ...)`."""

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


def _unary(name: str, doc: str) -> Unary:
    def issue(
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
        elementwise.unary(core, name, dst, src, *vector_form(count, mask, repeat_times, repeat_params, is_set_mask))

    return cast(Unary, instruction(titled(issue, name, doc)))


def _binary(name: str, doc: str) -> Binary:
    def issue(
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
        form = vector_form(count, mask, repeat_times, repeat_params, is_set_mask)
        elementwise.binary(core, name, dst, src0, src1, *form)

    return cast(Binary, instruction(titled(issue, name, doc)))


def _with_scalar(name: str, doc: str) -> WithScalar:
    def issue(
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
        form = vector_form(count, mask, repeat_times, repeat_params, is_set_mask)
        elementwise.with_scalar(core, name, dst, src, scalar, *form, round_en)

    return cast(WithScalar, instruction(titled(issue, name, doc)))


abs = _unary("abs", "dst = |src|")
bitwise_not = _unary("bitwise_not", "dst = ~src")
exp = _unary("exp", "dst = e ** src")
ln = _unary("ln", "dst = the natural logarithm of src")
reciprocal = _unary("reciprocal", "dst = 1 / src, to about 9 bits")
relu = _unary("relu", "dst = max(src, 0)")
rsqrt = _unary("rsqrt", "dst = 1 / sqrt(src), to about 9 bits")
sqrt = _unary("sqrt", "dst = the square root of src")

add = _binary("add", "dst = src0 + src1")
add_relu = _binary("add_relu", "dst = max(src0 + src1, 0)")
add_relu_cast = _binary("add_relu_cast", "dst = max(src0 + src1, 0), in a narrower type")
bitwise_and = _binary("bitwise_and", "dst = src0 & src1")
bitwise_or = _binary("bitwise_or", "dst = src0 | src1")
div = _binary("div", "dst = src0 / src1")
fused_mul_add = _binary("fused_mul_add", "dst = dst * src0 + src1")
fused_mul_add_relu = _binary("fused_mul_add_relu", "dst = max(dst * src0 + src1, 0)")
max = _binary("max", "dst = the larger of src0 and src1")
min = _binary("min", "dst = the smaller of src0 and src1")
mul = _binary("mul", "dst = src0 * src1")
mul_add_dst = _binary("mul_add_dst", "dst += src0 * src1")
mul_cast = _binary("mul_cast", "dst = src0 * src1, as 8-bit integers")
sub = _binary("sub", "dst = src0 - src1")
sub_relu = _binary("sub_relu", "dst = max(src0 - src1, 0)")
sub_relu_cast = _binary("sub_relu_cast", "dst = max(src0 - src1, 0), in a narrower type")

adds = _with_scalar("adds", "dst = src + scalar")
axpy = _with_scalar("axpy", "dst += src * scalar")
leaky_relu = _with_scalar("leaky_relu", "dst = src, times the scalar where it is negative")
maxs = _with_scalar("maxs", "dst = the larger of src and the scalar")
mins = _with_scalar("mins", "dst = the smaller of src and the scalar")
muls = _with_scalar("muls", "dst = src * scalar")
shift_left = _with_scalar("shift_left", "dst = src << scalar")
shift_right = _with_scalar("shift_right", "dst = src >> scalar; with round_en, a signed result is rounded")
