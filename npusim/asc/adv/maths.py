"""The library's functions that work lane by lane."""

from collections.abc import Callable
from dataclasses import dataclass
from operator import index
from typing import Any, Protocol

from npusim.asc import scalars, vector
from npusim.asc.adv import series, working
from npusim.asc.adv.formulas import Call, Formula
from npusim.asc.dtypes import FLOATS, DataType, float16, float32, int8, int16, int32, uint16
from npusim.asc.params import narrow
from npusim.asc.tensors import LocalTensor
from npusim.isa.machine import Pipe, Space
from npusim.runtime.core import Core, here

IN_PLACE = ("round", "trunc", "quant")  # the vendor lets these, and no others, write over their source


class Unary(Protocol):
    def __call__(
        self,
        dst: LocalTensor,
        src: LocalTensor,
        count: int | None = None,
        temp_buffer: LocalTensor | None = None,
        is_reuse_source: bool = False,
    ) -> None: ...


def _call(
    core: Core, name: str, dst: LocalTensor, sources: list[LocalTensor], count: Any, temp: LocalTensor | None
) -> Call:
    """Without a count, the whole of the first source."""
    count = sources[0].get_size() if count is None else narrow(core, "count", count, 31)
    for source in sources * (name not in IN_PLACE and not core.cube):
        working.keep_apart(core, name, (dst, count), (source, count), f"give {name} a destination of its own")
    return Call(core, name, dst, sources, count, temp)


def _run(call: Call, dtype: DataType, formula: Callable[..., Any], *constants: Any) -> None:
    if call.count and call.core.has(Pipe.V, Space.UB):
        call.run(dtype, formula, *constants)


def _unary(formula: Formula) -> Unary:
    name = formula.__name__

    def function(
        dst: LocalTensor,
        src: LocalTensor,
        count: int | None = None,
        temp_buffer: LocalTensor | None = None,
        is_reuse_source: bool = False,
    ) -> None:
        core = here()
        vector.require(core, name, FLOATS, dst, src)
        _run(_call(core, name, dst, [src], count, temp_buffer), float32, formula)

    function.__name__ = function.__qualname__ = name
    function.__code__ = function.__code__.replace(co_name=name, co_qualname=name)
    return function


ceil, floor, round, trunc = map(_unary, (series.ceil, series.floor, series.round, series.trunc))
frac, sign, log = map(_unary, (series.frac, series.sign, series.log))
sin, cos, tan = map(_unary, (series.sin, series.cos, series.tan))
asin, acos, atan = map(_unary, (series.asin, series.acos, series.atan))
sinh, cosh, tanh = map(_unary, (series.sinh, series.cosh, series.tanh))
asinh, acosh, atanh = map(_unary, (series.asinh, series.acosh, series.atanh))
erf, erfc, lgamma, digamma = map(_unary, (series.erf, series.erfc, series.lgamma, series.digamma))


def exp(
    dst: LocalTensor,
    src: LocalTensor,
    count: int,
    taylor_expand_level: int,
    temp_buffer: LocalTensor | None = None,
    is_reuse_source: bool = False,
) -> None:
    core = here()
    vector.require(core, "exp", FLOATS, dst, src)
    terms = narrow(core, "taylor_expand_level", taylor_expand_level, 8)
    _run(_call(core, "exp", dst, [src], count, temp_buffer), float32, series.exp, terms)


def power(
    dst: LocalTensor,
    src0: LocalTensor,
    src1: LocalTensor,
    count: int | None = None,
    temp_buffer: LocalTensor | None = None,
    is_reuse_source: bool = False,
) -> None:
    core = here()
    whole = vector.require(core, "power", (*FLOATS, int32), dst, src0, src1) is int32
    call = _call(core, "power", dst, [src0, src1], count, temp_buffer)
    _run(call, int32 if whole else float32, series.whole_power if whole else series.power)


def xor(
    dst: LocalTensor,
    src0: LocalTensor,
    src1: LocalTensor,
    count: int | None = None,
    temp_buffer: LocalTensor | None = None,
    is_reuse_source: bool = False,
) -> None:
    core = here()
    dtype = vector.require(core, "xor", (int16, uint16), dst, src0, src1)
    _run(_call(core, "xor", dst, [src0, src1], count, temp_buffer), dtype, series.xor)


def axpy(
    dst: LocalTensor,
    src: LocalTensor,
    scalar: float,
    count: int | None = None,
    temp_buffer: LocalTensor | None = None,
    is_reuse_source: bool = False,
) -> None:
    """dst += scalar * src, in float32."""
    core = here()
    if (dst.dtype, src.dtype) not in ((float16, float16), (float32, float16), (float32, float32)):
        vector.wrong_types(core, "axpy", (dst.dtype, src.dtype), "float16, float32, or float16 to float32")
    count = _call(core, "axpy", dst, [src], count, temp_buffer).count
    call = Call(core, "axpy", dst, [src, dst], count, temp_buffer)
    _run(call, float32, _scale_and_shift, scalars.number(scalar, src.dtype))


def _scale_and_shift(x: Any, shift: Any, scale: Any) -> Any:
    return x * scale + shift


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
    core = here()
    if dst.dtype is not int8 or src.dtype not in FLOATS:
        vector.wrong_types(core, "quant", (dst.dtype, src.dtype), "float16 or float32 to int8")
    if config and config.calc_count and config.work_local_size:
        count = index(config.calc_count)
    _run(_call(core, "quant", dst, [src], count, temp_buffer), float16, _scale_and_shift, offset, scale)
