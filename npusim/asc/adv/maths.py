"""The library's functions that work lane by lane. Without a count, they cover the whole of the first source."""

from dataclasses import dataclass
from typing import Protocol

from npusim.asc.python.core import here
from npusim.asc.python.instructions import titled
from npusim.asc.tensors import LocalTensor
from npusim.lowering.library import maths, quantisation


class Unary(Protocol):
    """The form of a function of one tensor."""

    def __call__(
        self,
        dst: LocalTensor,
        src: LocalTensor,
        count: int | None = None,
        temp_buffer: LocalTensor | None = None,
        is_reuse_source: bool = False,
    ) -> None: ...


def _unary(name: str, doc: str) -> Unary:
    def function(
        dst: LocalTensor,
        src: LocalTensor,
        count: int | None = None,
        temp_buffer: LocalTensor | None = None,
        is_reuse_source: bool = False,
    ) -> None:
        maths.unary(here(), name, dst, src, count, temp_buffer, is_reuse_source)

    return titled(function, name, doc)


ceil = _unary("ceil", "Rounded up.")
floor = _unary("floor", "Rounded down.")
round = _unary("round", "Rounded to the nearest, ties to even.")
trunc = _unary("trunc", "Rounded towards zero.")
frac = _unary("frac", "The part behind the point.")
sign = _unary("sign", "-1, 0 or 1.")
log = _unary("log", "The natural logarithm.")
sin = _unary("sin", "The sine.")
cos = _unary("cos", "The cosine.")
tan = _unary("tan", "The tangent.")
asin = _unary("asin", "The inverse sine.")
acos = _unary("acos", "The inverse cosine.")
atan = _unary("atan", "The inverse tangent.")
sinh = _unary("sinh", "The hyperbolic sine.")
cosh = _unary("cosh", "The hyperbolic cosine.")
tanh = _unary("tanh", "The hyperbolic tangent.")
asinh = _unary("asinh", "The inverse hyperbolic sine.")
acosh = _unary("acosh", "The inverse hyperbolic cosine.")
atanh = _unary("atanh", "The inverse hyperbolic tangent.")
erf = _unary("erf", "The error function.")
erfc = _unary("erfc", "1 - erf.")
lgamma = _unary("lgamma", "The logarithm of |gamma|.")
digamma = _unary("digamma", "The derivative of lgamma.")


def exp(
    dst: LocalTensor,
    src: LocalTensor,
    count: int,
    taylor_expand_level: int,
    temp_buffer: LocalTensor | None = None,
    is_reuse_source: bool = False,
) -> None:
    """e ** src, with so many terms of the series for its fraction; with none, by the unit's own exp."""
    maths.exp(here(), dst, src, count, taylor_expand_level, temp_buffer, is_reuse_source)


def power(
    dst: LocalTensor,
    src0: LocalTensor,
    src1: LocalTensor,
    count: int | None = None,
    temp_buffer: LocalTensor | None = None,
    is_reuse_source: bool = False,
) -> None:
    """src0 ** src1, of floating-point numbers or of int32."""
    maths.power(here(), dst, src0, src1, count, temp_buffer)


def xor(
    dst: LocalTensor,
    src0: LocalTensor,
    src1: LocalTensor,
    count: int | None = None,
    temp_buffer: LocalTensor | None = None,
    is_reuse_source: bool = False,
) -> None:
    """src0 ^ src1, of 16-bit integers."""
    maths.binary(here(), "xor", dst, src0, src1, count, temp_buffer)


def axpy(
    dst: LocalTensor,
    src: LocalTensor,
    scalar: float,
    count: int | None = None,
    temp_buffer: LocalTensor | None = None,
    is_reuse_source: bool = False,
) -> None:
    """dst += scalar * src, in float32."""
    maths.axpy(here(), dst, src, scalar, count, temp_buffer)


@dataclass
class QuantConfig:
    """With both `calc_count` and `work_local_size` set, the first replaces the call's count."""

    calc_count: int = 0
    offset_count: int = 0
    scale_count: int = 0
    work_local_size: int = 0


def quant(
    dst: LocalTensor,
    src: LocalTensor,
    scale: float,
    offset: float,
    count: int | None = None,
    temp_buffer: LocalTensor | None = None,
    reuse_source: bool = False,
    config: QuantConfig | None = None,
) -> None:
    """src * scale + offset, rounded to int8. As in the vendor's library, even float32 is worked out in float16."""
    count = config.calc_count if config and config.calc_count and config.work_local_size else count
    quantisation.quant(here(), dst, src, scale, offset, count, temp_buffer)
