"""The library's functions that work lane by lane. Without a count, they cover the whole of the first source."""

from collections.abc import Callable
from typing import Any

from npusim.lowering import vector
from npusim.lowering.core import Core
from npusim.lowering.dtypes import FLOATS, DataType, float16, float32, int8, int16, int32, uint16
from npusim.lowering.fields import converted, narrow
from npusim.lowering.library import series, temporaries
from npusim.lowering.library.formulas import Call
from npusim.lowering.numbers import Number, word_of
from npusim.lowering.tensors import Tensor, size_of

IN_PLACE = ("round", "trunc", "quant")  # the vendor lets these, and no others, write over their source


def _call(core: Core, name: str, dst: Tensor, sources: list[Tensor], count: int | None, work: Tensor | None) -> Call:
    count = size_of(sources[0]) if count is None else narrow(core, "count", count, 31)
    for source in sources * (name not in IN_PLACE and not core.cube):
        temporaries.keep_apart(core, name, (dst, count), (source, count), "overlap.library-result")
    return Call(core, name, dst, sources, count, work)


def _run(call: Call, dtype: DataType, formula: Callable[..., Any], *constants: Any) -> None:
    if call.count and vector.is_here(call.core):
        call.run(dtype, formula, *constants)


def unary(core: Core, name: str, dst: Tensor, src: Tensor, count: int | None, work: Tensor | None) -> None:
    """The function of this name in `series`."""
    vector.require(core, name, FLOATS, dst, src)
    _run(_call(core, name, dst, [src], count, work), float32, getattr(series, name))


def exp(core: Core, dst: Tensor, src: Tensor, count: int, terms: int, work: Tensor | None) -> None:
    """With so many terms of its series."""
    vector.require(core, "exp", FLOATS, dst, src)
    terms = narrow(core, "taylor_expand_level", terms, 8)
    _run(_call(core, "exp", dst, [src], count, work), float32, series.exp, terms)


def power(core: Core, dst: Tensor, base: Tensor, exponent: Tensor, count: int | None, work: Tensor | None) -> None:
    """Of floating-point numbers, or of int32."""
    whole = vector.require(core, "power", (*FLOATS, int32), dst, base, exponent) is int32
    call = _call(core, "power", dst, [base, exponent], count, work)
    _run(call, int32 if whole else float32, series.whole_power if whole else series.power)


def xor(core: Core, dst: Tensor, src0: Tensor, src1: Tensor, count: int | None, work: Tensor | None) -> None:
    """Of 16-bit integers."""
    dtype = vector.require(core, "xor", (int16, uint16), dst, src0, src1)
    _run(_call(core, "xor", dst, [src0, src1], count, work), dtype, series.xor)


def axpy(core: Core, dst: Tensor, src: Tensor, scale: Number, count: int | None, work: Tensor | None) -> None:
    """dst += scale * src, in float32."""
    if (src.dtype, dst.dtype) not in (allowed := ((float16, float16), (float32, float32), (float16, float32))):
        vector.wrong_types(core, "axpy", (dst.dtype, src.dtype), *allowed)
    count = _call(core, "axpy", dst, [src], count, work).count
    _run(Call(core, "axpy", dst, [src, dst], count, work), float32, _scale_and_shift, converted(core, scale, src.dtype))


def _scale_and_shift(x: Any, shift: Any, scale: Any) -> Any:
    return x * scale + shift


def quant(
    core: Core, dst: Tensor, src: Tensor, scale: Number, offset: Number, count: int | None, work: Tensor | None
) -> None:
    """src * scale + offset, rounded to int8. As in the vendor's library, even float32 is worked out in float16."""
    if dst.dtype is not int8 or src.dtype not in FLOATS:
        vector.wrong_types(core, "quant", (dst.dtype, src.dtype), (FLOATS, int8))
    _run(_call(core, "quant", dst, [src], count, work), float16, _scale_and_shift, word_of(offset), word_of(scale))
