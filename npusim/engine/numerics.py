"""The device's floating-point arithmetic, one number at a time, in forms that LLVM can vectorise.

16-bit floats are converted by the host's own instructions where it has them, and else by bit arithmetic, which covers
every rounding mode.
"""

import math
from typing import Any

import numpy as np
from numpy import float32, int32, uint32

from npusim.isa.records import Rounding
from npusim.jit.compiling import inline
from npusim.jit.host_cpu import CONVERTS_HALVES, from_half, to_nearest_half
from npusim.jit.native import reinterpret

NONE, RINT, FLOOR, CEIL, ROUND, TRUNC, ODD = (int(mode) for mode in Rounding)


@inline
def to_bits(x: Any) -> Any:
    """The bits of a float32."""
    return reinterpret(float32(x), uint32)


@inline
def from_bits(bits: Any) -> Any:
    """The float32 with these bits."""
    return reinterpret(uint32(bits), float32)


@inline
def widen_half(half: Any) -> Any:
    """The bits of a float16 as a float32."""
    if CONVERTS_HALVES:
        return from_half(half)
    body = int32((half & 0x7FFF) << 13 | (0x400000 if half & 0x7FFF > 0x7C00 else 0))  # a NaN becomes a quiet one
    normal = from_bits(body + (0x70000000 if body >= 0x0F800000 else 0x38000000))
    subnormal = from_bits(body + 0x38800000) - float32(2.0**-14)
    return from_bits(to_bits(subnormal if body < 0x00800000 else normal) | (half & 0x8000) << 16)


@inline
def _away(negative: bool, mode: int) -> bool:
    return mode == (FLOOR if negative else CEIL)


@inline
def _shorten(magnitude: Any, shift: Any, negative: bool, mode: int) -> Any:
    """`magnitude >> shift`, rounded; both below 2^31."""
    lost = uint32(uint32(uint32(1) << shift) - uint32(1))
    kept = uint32(magnitude >> shift)
    if mode == ODD:
        return uint32(kept | uint32(uint32(magnitude & lost) != 0))
    if mode <= RINT:
        bias = uint32(uint32(lost >> uint32(1)) + uint32(kept & uint32(1)))
    elif mode == ROUND:
        bias = uint32(uint32(lost >> uint32(1)) + uint32(1))
    else:
        bias = lost if _away(negative, mode) else uint32(0)
    return uint32(uint32(magnitude + bias) >> shift)


@inline
def narrow_half(x: Any, mode: int) -> Any:
    """A float32 as the bits of a float16, rounded by `mode`."""
    if CONVERTS_HALVES and mode <= RINT:
        return np.uint16(0x7FFF) if x != x else to_nearest_half(x)
    bits = to_bits(x)
    magnitude, negative = uint32(bits & 0x7FFFFFFF), int32(bits) < 0
    exponent = int32(magnitude >> 23)
    small = uint32(magnitude & 0x7FFFFF | 0x800000) if exponent else magnitude
    shift = uint32(min(max(int32(126 - exponent), int32(13)), int32(25)))
    half = _shorten(uint32(magnitude - 0x38000000) if exponent >= 113 else small, shift, negative, mode)
    overflows = mode <= RINT or mode == ROUND or _away(negative, mode) or magnitude == 0x7F800000
    half = min(half, uint32(0x7C00 if overflows else 0x7BFF))
    return np.uint16(uint32(0x7FFF) if x != x else uint32(half | bits >> 16 & 0x8000))


@inline
def narrow_bfloat(x: Any, mode: int) -> Any:
    """A float32 as the bits of a bfloat16, rounded by `mode`."""
    bits = to_bits(x)
    short = _shorten(uint32(bits & 0x7FFFFFFF), uint32(16), int32(bits) < 0, mode)
    return np.uint16(uint32(0x7FFF) if x != x else uint32(short | bits >> 16 & 0x8000))


@inline
def whole(x: Any, mode: int) -> Any:
    """A float rounded to an integer value."""
    if mode == FLOOR:
        return np.floor(x)
    if mode == CEIL:
        return np.ceil(x)
    if mode == TRUNC:
        return np.trunc(x)
    if mode == ROUND and abs(x - np.trunc(x)) == float32(0.5):
        return x + np.copysign(float32(0.5), x)
    return np.rint(x)


@inline
def integer_to_float(value: int, mode: int) -> Any:
    """An integer as a float32, rounded by `mode`."""
    if mode <= RINT:
        return float32(value)
    magnitude, scale = np.uint64(abs(value)), float32(1 if value >= 0 else -1)
    while magnitude >> np.uint64(26):  # keep 24 bits, one to round on, and one that is set if more was lost
        magnitude, scale = magnitude >> np.uint64(1) | magnitude & np.uint64(1), scale * float32(2)
    shift = uint32(2 if magnitude >> np.uint64(25) else 1 if magnitude >> np.uint64(24) else 0)
    kept = _shorten(uint32(magnitude), shift, value < 0, mode) << shift if shift else magnitude
    return float32(kept) * scale


@inline
def maximum(a: Any, b: Any) -> Any:
    """NaN wins, and +0 beats -0."""
    larger = a if (a > b) | (a != a) else b
    return from_bits(to_bits(a) & to_bits(b)) if a == b else larger


@inline
def minimum(a: Any, b: Any) -> Any:
    """NaN wins, and -0 beats +0."""
    smaller = a if (a < b) | (a != a) else b
    return from_bits(to_bits(a) | to_bits(b)) if a == b else smaller


_TAYLOR = tuple(float32(1 / math.factorial(n)) for n in range(2, 8))


@inline
def exp(x: Any) -> Any:
    """Within one unit in the last place."""
    live = x > float32(-104)  # below, the result is 0, and computing it would pass through slow subnormals
    y = (x if x < float32(89) else float32(89)) if live else float32(0)
    n = np.rint(y * float32(1 / math.log(2)))
    r = y - n * float32(355 / 512) - n * float32(math.log(2) - 355 / 512)  # the first product is exact
    c2, c3, c4, c5, c6, c7 = _TAYLOR
    square = r * r
    tail = c2 + r * c3 + square * (c4 + r * c5 + square * (c6 + r * c7))
    power = int32(n)
    first = int32(power >> 1)  # two factors, so that neither overflows
    result = (float32(1) + (r + square * tail)) * from_bits(first + 127 << 23) * from_bits(power - first + 127 << 23)
    return result if live else (x if x != x else float32(0))


@inline
def reciprocal(x: Any) -> Any:
    """The 9-bit estimate that reproduces the vendor's printed results."""
    if x == 0 or not math.isfinite(x):
        return float32(1) / x
    mantissa, exponent = math.frexp(abs(np.float64(x)))
    estimate = ((1 << 19) // (2 * int(512 * mantissa) + 1) + 1) // 2
    return float32(math.copysign(math.ldexp(float(estimate), -exponent - 8), x))


@inline
def rsqrt(x: Any) -> Any:
    """An estimate of the reciprocal square root, as coarse as `reciprocal`."""
    if x <= 0 or not math.isfinite(x):
        return float32(1) / np.sqrt(x)
    mantissa, exponent = math.frexp(np.float64(x))
    if exponent & 1:
        mantissa, exponent = mantissa / 2, exponent + 1
    q = int(512 * mantissa)
    a = 2 * q + 1 if q < 256 else 4 * (q // 2) + 2
    b = int(math.sqrt(((1 << 28) - 1) // a))
    return float32(math.ldexp(float((b + 1) // 2), -(exponent // 2) - 8))
