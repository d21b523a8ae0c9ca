"""Lane routines `(out, a, b, c, n, first)`: n results from dense arrays.

`c` is the old destination, or the bits of a Select. `first` numbers the first lane within its instruction.
"""

import operator
from collections.abc import Callable
from typing import Any

import numpy as np

from npusim.engine import numerics
from npusim.engine.elements import converter, is_float, reader, rounder, unchanged, writer
from npusim.isa.machine import BITS, Type
from npusim.isa.records import Comparison, Function
from npusim.isa.traits import READS_DESTINATION
from npusim.jit.compiling import inline, routine
from npusim.jit.host_cpu import use_widest_vectors
from npusim.jit.native import pointer

ZERO = np.float32(0)


@inline
def _larger(a: int, b: int) -> int:
    return max(a, b)


@inline
def _smaller(a: int, b: int) -> int:
    return min(a, b)


def _formula(function: Function, dtype: Type, source: Type) -> Callable[..., Any]:
    """The result for sources a and b and old destination c. Each step of a compound is rounded, as on the device."""
    floating = is_float(source)
    larger, smaller = (numerics.maximum, numerics.minimum) if floating else (_larger, _smaller)
    zero: Any = ZERO if floating else 0
    rounded = rounder(dtype if READS_DESTINATION[function] else source)
    width = int(BITS[source])
    sign = -(1 << width - 1) if source in (Type.INT16, Type.INT32) else 0
    formulas: dict[Function, Callable[..., Any]] = {
        Function.ADD: lambda a, b, c: a + b,
        Function.SUB: lambda a, b, c: a - b,
        Function.MUL: (lambda a, b, c: a * b) if dtype == source else (lambda a, b, c: rounded(a * b)),
        Function.DIV: lambda a, b, c: a / b,
        Function.MAX: lambda a, b, c: larger(a, b),
        Function.MIN: lambda a, b, c: smaller(a, b),
        Function.AND: lambda a, b, c: a & b,
        Function.OR: lambda a, b, c: a | b,
        Function.ADD_RELU: lambda a, b, c: larger(rounded(a + b), zero),
        Function.SUB_RELU: lambda a, b, c: larger(rounded(a - b), zero),
        Function.LEAKY_RELU: lambda a, b, c: a if a >= zero else a * b,
        Function.SHIFT_LEFT: lambda a, b, c: (a << (b & 63)) & ~sign | a & sign,
        Function.SHIFT_RIGHT: lambda a, b, c: a >> (b & 63),
        Function.SHIFT_RIGHT_ROUNDED: lambda a, b, c: (a + (1 << (b & 63) >> 1)) >> (b & 63),
        Function.EXP: lambda a, b, c: numerics.exp(a),
        Function.LN: lambda a, b, c: np.float32(np.log(np.float64(a))),
        Function.SQRT: lambda a, b, c: np.sqrt(a),
        Function.RSQRT: lambda a, b, c: numerics.rsqrt(a),
        Function.RECIPROCAL: lambda a, b, c: numerics.reciprocal(a),
        Function.ABS: lambda a, b, c: abs(a),
        Function.RELU: lambda a, b, c: larger(a, zero),
        Function.NOT: lambda a, b, c: ~a,
        Function.MUL_ADD_DST: lambda a, b, c: rounded(a * b) + c,
        Function.FUSED_MUL_ADD: lambda a, b, c: rounded(a * c) + b,
        Function.FUSED_MUL_ADD_RELU: lambda a, b, c: larger(rounded(a * c) + b, zero),
    }
    return formulas[function]


def elementwise(function: Function, dtype: Type, source: Type, mode: int = 0) -> int:
    """The lane routine that applies a function to dense elements."""
    if function in (Function.MOVE, Function.DUPLICATE, Function.SELECT):
        return _choose(function, int(BITS[dtype]))
    read, read_b, read_old, write = reader(source), reader(source), reader(dtype), writer(dtype, mode)
    convert = unchanged
    if function == Function.CAST:
        formula, convert = inline(lambda a, b, c: a), converter(dtype, source, mode)
    elif function == Function.CAST_SCALED:
        formula, read_b = inline(lambda a, b, c: np.float32(a) * b), reader(Type.FLOAT32)
    else:
        formula = inline(_formula(function, dtype, source))
        convert = unchanged if dtype == source else converter(dtype, source)

    def lanes(out: int, a: int, b: int, c: int, n: int, first: int) -> int:
        use_widest_vectors()
        for i in range(n):
            write(out, i, convert(formula(read(a, i), read_b(b, i), read_old(c, i))))
        return 0

    return routine(lanes, (function, dtype, source, mode))


def _choose(function: Function, width: int) -> int:
    """The functions that pass bits on untouched, NaN payloads included."""
    word = getattr(np, f"uint{width}")
    fixed = {Function.MOVE: 0xFF, Function.DUPLICATE: 0}.get(function, -1)

    def lanes(out: int, a: int, b: int, c: int, n: int, first: int) -> int:
        results, ones, zeros = pointer(out, word), pointer(a, word), pointer(b, word)
        for start in range(0, n, 32):
            bits = pointer(c, np.uint32)[start >> 5] if fixed < 0 else np.uint32(fixed * 0x01010101)
            for i in range(32):
                one, zero = ones[start + i], zeros[start + i]
                results[start + i] = one if np.uint32(bits & np.uint32(1 << i)) else zero
        return 0

    return routine(lanes, (function, width))


def comparison(mode: Comparison, source: Type) -> int:
    """The lane routine that compares dense elements, giving a bit for each."""
    read = reader(source)
    # Unlike IEEE 754, "not equal" is false for NaN too.
    holds = inline(lambda a, b: (a < b) | (a > b)) if mode == Comparison.NE else getattr(operator, mode.name.lower())

    def lanes(out: int, a: int, b: int, c: int, n: int, first: int) -> int:
        for start in range(0, n, 32):
            bits = np.uint32(0)
            for i in range(32):
                bits = np.uint32(bits | np.uint32(1 << i) * np.uint32(holds(read(a, start + i), read(b, start + i))))
            pointer(out, np.uint32)[start >> 5] = bits
        return 0

    return routine(lanes, (mode, source))


def scaling(dtype: Type, source: Type) -> int:
    """Fixpipe's quantisation, with a 64-bit word for each column in `b`."""
    read, write = reader(source), writer(dtype)
    shifts, to_half = source == Type.INT32, dtype == Type.FLOAT16

    def lanes(out: int, a: int, b: int, c: int, n: int, first: int) -> int:
        for i in range(n):
            word, value = pointer(b, np.int64)[i], np.float32(read(a, i))
            if shifts and word >> 36 & 1:
                value = np.float32(min(max(np.int64(read(a, i)) >> (word >> 32 & 15) + 1, -32768), 32767))
            value *= numerics.from_bits(word & 0xFFFFE000)
            if to_half:
                write(out, i, value)
            else:
                code = np.int64(np.rint(min(max(value, -256), 255))) if value == value else 0
                code += (word >> 37 & 511 ^ 256) - 256
                write(out, i, min(max(code, -128), 127) if word >> 46 & 1 else min(max(code, 0), 255))
        return 0

    return routine(lanes, (dtype, source))
