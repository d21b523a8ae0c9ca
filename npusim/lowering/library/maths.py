"""The library's functions that work lane by lane. Without a count, they cover the whole of the first source."""

from collections.abc import Sequence
from typing import Any

from npusim.lowering import vector
from npusim.lowering.core import Core
from npusim.lowering.dtypes import FLOATS, DataType, bfloat16, float16, float32, int16, int32, uint16
from npusim.lowering.fields import converted, narrow
from npusim.lowering.library import activations, series, sizes
from npusim.lowering.library.formulas import Formula, Lanes, constant, evaluate
from npusim.lowering.library.temporaries import Temp, keep_apart, library, working
from npusim.lowering.numbers import Number
from npusim.lowering.tensors import Tensor, size_of

IN_PLACE = (
    "round",
    "trunc",
    "ascend_quant",
    "gelu",
    "faster_gelu",
    "faster_gelu_v2",
)  # no others may overwrite their source


def apply(
    core: Core,
    name: str,
    dst: Tensor,
    sources: Sequence[Tensor],
    count: int,
    temp: Temp,
    needs: sizes.Bytes,
    formula: tuple[DataType, Formula, *tuple[Any, ...]],
    spends: bool = False,
) -> None:
    """`formula` is the type to work in, the function and its constants. If it `spends` its source, that is lost."""
    for source in () if name in IN_PLACE else sources[:1] if name == "axpy" else sources:
        keep_apart(core, name, (dst, count), (source, count))
    with working(core, name, temp, needs.least, *((tensor, count) for tensor in (dst, *sources))) as work:
        if name == "power":
            work.use_select()
        if count:
            step = count * work.room // needs.most if work.room < needs.most else count
            evaluate(work, formula[0], step, count, dst, sources, *formula[1:])
            if spends:
                work.spend((sources[0], count), (dst, count))


def count_of(core: Core, src: Tensor, count: int | None) -> int:
    """The elements that a call covers."""
    return size_of(src) if count is None else narrow(core, "count", count, 31)


def _tabled(
    core: Core,
    name: str,
    dst: Tensor,
    sources: list[Tensor],
    count: int | None,
    temp: Temp,
    *formula: Any,
    reuse: bool = False,
) -> None:
    """For a function in sizes.COPIES."""
    family = "gelu" if "gelu" in name else "clamp" if "clamp" in name else name
    count, size = count_of(core, sources[0], count), sources[0].dtype.sizeof()
    spends = reuse and size == 4 and len(sizes.COPIES[family]) > 2
    apply(core, name, dst, sources, count, temp, sizes.lanes(family, count, size, reuse), formula, spends)


@library
def unary(core: Core, name: str, dst: Tensor, src: Tensor, count: int | None, temp: Temp, reuse: bool = False) -> None:
    """The function of this name in `series`. `reuse` lets it work in its source."""
    vector.require(core, name, FLOATS, dst, src)
    _tabled(core, name, dst, [src], count, temp, float32, getattr(series, name), reuse=reuse)


@library
def exp(core: Core, dst: Tensor, src: Tensor, count: int, terms: int, temp: Temp, reuse: bool = False) -> None:
    """With so many terms of its series; with none, it is the unit's own instruction."""
    dtype = vector.require(core, "exp", FLOATS, dst, src)
    if terms := narrow(core, "taylor_expand_level", terms, 8):
        _tabled(core, "exp", dst, [src], count, temp, float32, series.exp, terms, reuse=reuse)
    else:
        apply(core, "exp", dst, [src], count_of(core, src, count), temp, sizes.Bytes(0, 0), (dtype, series.exp, 0))


def _with_constant(x: Lanes, function: Formula, value: Any, comes_first: bool) -> Lanes:
    return function(constant(value), x) if comes_first else function(x, constant(value))


@library
def power(
    core: Core, dst: Tensor, base: Tensor | Number, exponent: Tensor | Number, count: int | None, temp: Temp
) -> None:
    """Of floating-point numbers, or of int32. One of the two may be a scalar."""
    sources = [operand for operand in (base, exponent) if isinstance(operand, Tensor)]
    dtype, count = vector.require(core, "power", (*FLOATS, int32), dst, *sources), count_of(core, sources[0], count)
    formula: Any = (int32, series.whole_power) if dtype is int32 else (float32, series.power)
    for first, operand in ((True, base), (False, exponent)):
        if not isinstance(operand, Tensor):
            formula = formula[0], _with_constant, formula[1], converted(core, operand, dtype), first
    needs = sizes.power(count, len(sources) == 2, dtype is int32, dtype.sizeof())
    apply(core, "power", dst, sources, count, temp, needs, formula)


@library
def binary(
    core: Core, name: str, dst: Tensor, src0: Tensor, src1: Tensor, count: int | None, temp: Temp, *beta: float
) -> None:
    """Xor, Fmod, or a gated activation."""
    types = {"xor": (int16, uint16), "reglu": (*FLOATS, bfloat16)}.get(name, FLOATS)
    dtype = vector.require(core, name, types, dst, src0, src1)
    formula = getattr(activations if name.endswith("glu") else series, name)
    _tabled(core, name, dst, [src0, src1], count, temp, dtype if name == "xor" else float32, formula, *beta)


@library
def activation(
    core: Core,
    name: str,
    dst: Tensor,
    src: Tensor,
    count: int | None,
    temp: Temp,
    precise: bool = False,
    *constants: Any,
) -> None:
    """One of `activations`, in the source's own type unless it is `precise`."""
    dtype = vector.require(core, name, FLOATS, dst, src)
    formula = activations.swish if name == "silu" else getattr(activations, name)
    _tabled(core, name, dst, [src], count, temp, float32 if precise else dtype, formula, *constants)


def _limited(x: Lanes, instruction: str, limit: Any) -> Lanes:
    return Lanes(instruction, x, limit)


@library
def clamp(core: Core, name: str, dst: Tensor, src: Tensor, limit: Number, count: int, temp: Temp) -> None:
    """`name` is "clamp_max" or "clamp_min"."""
    dtype = vector.require(core, name, FLOATS, dst, src)
    instruction = "mins" if name == "clamp_max" else "maxs"
    _tabled(core, name, dst, [src], count, temp, dtype, _limited, instruction, converted(core, limit, dtype))


def scale_and_shift(x: Any, shift: Any, scale: Any) -> Any:
    """A formula."""
    return x * scale + shift


@library
def axpy(core: Core, dst: Tensor, src: Tensor, scale: Number, count: int | None, temp: Temp) -> None:
    """dst += scale * src, in float32."""
    if (src.dtype, dst.dtype) not in (allowed := ((float16, float16), (float32, float32), (float16, float32))):
        vector.wrong_types(core, "axpy", (dst.dtype, src.dtype), *allowed)
    count, formula = count_of(core, src, count), (float32, scale_and_shift, converted(core, scale, src.dtype))
    apply(core, "axpy", dst, [src, dst], count, temp, sizes.lanes("axpy", count, dst.dtype.sizeof()), formula)
