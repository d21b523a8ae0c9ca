"""The device's arithmetic. Floats are worked on as float64, where one more rounding cannot change a float32."""

import math

import ml_dtypes
import numpy as np

from oracle.memory import bits_of, numpy_type

WHOLE = {
    "NONE": np.rint,
    "RINT": np.rint,
    "FLOOR": np.floor,
    "CEIL": np.ceil,
    "TRUNC": np.trunc,
    "ROUND": lambda x: np.copysign(np.floor(abs(x)) + (abs(x) % 1 >= 0.5), x),
    "ODD": lambda x: np.copysign(np.floor(abs(x)) + ((abs(x) % 1 > 0) & (np.floor(abs(x)) % 2 == 0)), x),
}


def is_float(dtype):
    return "float" in dtype


def wide(values):
    return values.astype(np.int64 if values.dtype.kind in "iu" else np.float64)


def limits(dtype):
    low = -(1 << bits_of(dtype) - 1) if dtype.startswith("int") else 0
    return low, low + (1 << bits_of(dtype)) - 1


def rounded(x, dtype, mode="RINT"):
    """As a result of this type holds it: floats are rounded, and integers wrap."""
    if not is_float(dtype):
        return wide(np.asarray(x).astype(dtype))
    info, x = ml_dtypes.finfo(numpy_type(dtype)), np.asarray(x, np.float64)
    step = np.ldexp(1.0, np.maximum(np.frexp(x)[1] - 1, info.minexp) - info.nmant)
    result = WHOLE[mode](x / step) * step
    inwards = {"FLOOR": x > 0, "CEIL": x < 0, "TRUNC": True, "ODD": True}.get(mode, False)
    beyond = np.where(inwards & np.isfinite(x), float(info.max), np.inf)
    return np.where(abs(result) > float(info.max), np.copysign(beyond, x), result)


def _as_float64(integer):
    """Bits that do not fit leave a trace in the last one that does."""
    excess = max(abs(integer).bit_length() - 53, 0)
    return math.copysign((abs(integer) >> excess | (abs(integer) % (1 << excess) > 0)) << excess, integer)


def converted(x, source, dtype, mode="RINT"):
    """Cast. Integer results saturate, and NaN gives 0."""
    if source == dtype == "float32":
        return WHOLE[mode](x) + 0.0
    if is_float(dtype):
        return rounded(x if is_float(source) else [_as_float64(int(i)) for i in x], dtype, mode)
    low, high = limits(dtype)
    whole = np.nan_to_num(WHOLE[mode](x)) if is_float(source) else x
    return np.array([min(max(int(i), low), high) for i in whole], np.int64)


def larger(a, b):
    """NaN wins, and +0 beats -0."""
    return np.where(a == b, np.where(np.signbit(a), b, a), np.maximum(a, b))


def smaller(a, b):
    return np.where(a == b, np.where(np.signbit(a), a, b), np.minimum(a, b))


@np.vectorize
def reciprocal(x):
    if x == 0 or not math.isfinite(x):
        return np.divide(1, x)
    m, e = math.frexp(abs(x))
    return math.copysign((2**19 // (2 * math.floor(512 * m) + 1) + 1) // 2 * 2.0 ** (-e - 8), x)


@np.vectorize
def rsqrt(x):
    if x <= 0 or not math.isfinite(x):
        return 1 / np.sqrt(x)
    e = math.frexp(x)[1]
    e += e % 2
    q = math.floor(512 * x / 2.0**e)
    a = 2 * q + 1 if q < 256 else 4 * (q // 2) + 2
    return (math.isqrt((2**28 - 1) // a) + 1) // 2 * 2.0 ** (-e // 2 - 8)


def quantised(x, words, source, dtype):
    """Scale by 64-bit words, as Fixpipe and CastDeq do."""
    words = np.asarray(words, np.int64)
    if source == "int32":
        x = np.where(words >> 36 & 1, np.clip(x >> (words >> 32 & 15) + 1, -32768, 32767), x)
    scale = (words & 0xFFFFE000).astype(np.uint32).view(np.float32)
    scaled = rounded(rounded(x, "float32") * scale, "float32")
    if is_float(dtype):
        return rounded(scaled, dtype)
    offset = (words >> 37 & 255) - (words >> 37 & 256)
    code = np.rint(np.clip(np.nan_to_num(scaled), -256, 255)).astype(np.int64) + offset
    return np.where(words >> 46 & 1, np.clip(code, -128, 127), np.clip(code, 0, 255))
