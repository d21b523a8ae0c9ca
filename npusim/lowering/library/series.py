"""The maths functions, in terms of what the vector unit has. All but the last two are worked out in float32."""

import functools
import math

import numpy as np
from numpy.polynomial import Chebyshev, Polynomial

from npusim.lowering.enums import RoundMode
from npusim.lowering.library.formulas import Lanes, constant, polynomial, where

HUGE = 4096.0  # from here, 1 is lost beside a square
BERNOULLI = (1 / 6, -1 / 30, 1 / 42, -1 / 30, 5 / 66)  # B2, B4, ...
SHIFT = 4  # the asymptotic series of the gamma functions hold from here
ERFC_REACH = 10.5  # erfc is 0 in float32 beyond


def _sqrt(x: Lanes) -> Lanes:
    return Lanes("sqrt", x)


def _exp(x: Lanes) -> Lanes:
    return Lanes("exp", x)


def _at_most(x: Lanes, limit: float) -> Lanes:
    return Lanes("mins", x, limit)


def _at_least(x: Lanes, limit: float) -> Lanes:
    return Lanes("maxs", x, limit)


def _signed_like(x: Lanes, magnitude: Lanes) -> Lanes:
    return where(x < 0, -magnitude, magnitude)


def _parity(whole: Lanes) -> Lanes:
    """1 for an even number, and -1 for an odd one."""
    return (floor(whole * 0.5) * 2 - whole) * 2 + 1


def ceil(x: Lanes) -> Lanes:
    return Lanes("round", x, RoundMode.CAST_CEIL)


def floor(x: Lanes) -> Lanes:
    return Lanes("round", x, RoundMode.CAST_FLOOR)


def round(x: Lanes) -> Lanes:
    return Lanes("round", x, RoundMode.CAST_RINT)


def trunc(x: Lanes) -> Lanes:
    return Lanes("round", x, RoundMode.CAST_TRUNC)


def frac(x: Lanes) -> Lanes:
    return x - trunc(x)


def sign(x: Lanes) -> Lanes:
    return where(x > 0, 1, where(x < 0, -1, 0))


def log(x: Lanes) -> Lanes:
    return Lanes("ln", x)


def log2(x: Lanes) -> Lanes:
    return log(x) * (1 / math.log(2))


def log10(x: Lanes) -> Lanes:
    return log(x) * (1 / math.log(10))


def fmod(x: Lanes, y: Lanes) -> Lanes:
    """By the manual's formula, which is as far from the exact remainder as the quotient's rounding takes it."""
    return x - trunc(x / y) * y


def _log1p(x: Lanes) -> Lanes:
    """The quotient makes up for what the sum rounds away."""
    total = x + 1
    return where(total.equals(1), x, log(total) * where(x < 1, x / (total - 1), 1))


def exp(x: Lanes, terms: int) -> Lanes:
    """The unit's own exp for the whole part, and so many terms of the series for the fraction."""
    if not terms:
        return _exp(x)
    whole = floor(x)
    return _exp(whole) * polynomial(x - whole, [1 / math.factorial(i) for i in range(terms + 1)])


def power(x: Lanes, y: Lanes) -> Lanes:
    size = where(abs(x).equals(1), 1, _exp(y * log(abs(x))))
    of_negative = where((y - trunc(y)).equals(0), size * _parity(y), math.nan)
    return where(y.equals(0), 1, where(x < 0, of_negative, size))


def _odd_series(x: Lanes, square: Lanes) -> Lanes:
    """sinh up to pi / 2; or sin, given the square negated."""
    return x * polynomial(square, [1 / math.factorial(i) for i in range(1, 15, 2)])


def _sine_after(x: Lanes, half_turns: Lanes) -> Lanes:
    """sin(x - pi * half_turns). Pi is taken 8 bits at a time, so that the products are exact for x up to 65,504."""
    rest = math.pi
    for _ in range(4):
        fraction, exponent = math.frexp(rest)
        piece = math.ldexp(math.trunc(fraction * 256), exponent - 8)
        x, rest = x - half_turns * piece, rest - piece
    x -= half_turns * rest
    return _odd_series(x, -(x * x))


def sin(x: Lanes) -> Lanes:
    half_turns = round(x * (1 / math.pi))
    return _sine_after(x, half_turns) * _parity(half_turns)


def cos(x: Lanes) -> Lanes:
    half_turns = round(x * (1 / math.pi) + 0.5)
    return _sine_after(x, half_turns - 0.5) * _parity(half_turns)


def tan(x: Lanes) -> Lanes:
    return sin(x) / cos(x)


def atan(x: Lanes) -> Lanes:
    size = abs(x)
    slope = Lanes("min", size, 1 / size)
    halved = slope / (_sqrt(slope * slope + 1) + 1)
    angle = halved * polynomial(halved * halved, [2 * (-1) ** i / (2 * i + 1) for i in range(9)])
    return _signed_like(x, where(size > 1, math.pi / 2 - angle, angle))


def asin(x: Lanes) -> Lanes:
    return atan(x / _sqrt((1 - x) * (x + 1)))


def acos(x: Lanes) -> Lanes:
    return atan(_sqrt((1 - x) / (x + 1))) * 2


def _growing_and_fading(x: Lanes) -> tuple[Lanes, Lanes]:
    """Half of exp(|x|) and of exp(-|x|), by way of a root, which overflows later."""
    root = _exp(abs(x) * 0.5)
    growing = root * 0.5 * root
    return growing, 0.25 / growing


def sinh(x: Lanes) -> Lanes:
    growing, fading = _growing_and_fading(x)
    return where(abs(x) < 1, _odd_series(x, x * x), _signed_like(x, growing - fading))


def cosh(x: Lanes) -> Lanes:
    growing, fading = _growing_and_fading(x)
    return growing + fading


def tanh(x: Lanes) -> Lanes:
    x = _at_least(_at_most(x, 10), -10)
    return sinh(x) / cosh(x)


def asinh(x: Lanes) -> Lanes:
    size, square = abs(x), x * x
    return _signed_like(x, where(size > HUGE, log(size) + math.log(2), _log1p(size + square / (_sqrt(square + 1) + 1))))


def acosh(x: Lanes) -> Lanes:
    above = x - 1
    return where(x > HUGE, log(x) + math.log(2), _log1p(above + _sqrt(above) * _sqrt(x + 1)))


def atanh(x: Lanes) -> Lanes:
    size = abs(x)
    return _signed_like(x, _log1p(size * 2 / (1 - size)) * 0.5)


@functools.cache
def _erfc_fit() -> list[float]:
    """erfc(a) exp(a^2) / t is nearly a polynomial in t = 2 / (2 + a); these are its coefficients about t = 1/2."""

    def scaled(offset: float) -> float:
        a = 2 / (offset + 0.5) - 2
        return math.erfc(a) * math.exp(a * a) / (offset + 0.5)

    fit = Chebyshev.interpolate(np.vectorize(scaled), 10, [2 / (2 + ERFC_REACH) - 0.5, 0.5])
    return list(map(float, fit.convert(kind=Polynomial).coef))


def _tail(x: Lanes) -> Lanes:
    """erfc(|x|)."""
    size = _at_most(abs(x), ERFC_REACH)
    t = 2 / (size + 2)
    return polynomial(t - 0.5, _erfc_fit()) * t * _exp(-(size * size))


def erf(x: Lanes) -> Lanes:
    terms = [2 / math.sqrt(math.pi) * (-1) ** i / (math.factorial(i) * (2 * i + 1)) for i in range(11)]
    return where(abs(x) < 1, x * polynomial(x * x, terms), _signed_like(x, 1 - _tail(x)))


def erfc(x: Lanes) -> Lanes:
    tail = _tail(x)
    return where(x < 0, 2 - tail, tail)


def lgamma(x: Lanes) -> Lanes:
    """Stirling's series; a small number is shifted up to it, and a negative one reflected."""
    y = where(x < 0, 1 - x, x)
    small = y < SHIFT
    z = where(small, y + SHIFT, y)
    inverse = 1 / z
    terms = [b / (2 * i * (2 * i - 1)) for i, b in enumerate(BERNOULLI, 1)]
    total = (z - 0.5) * (log(z) - 1) + (math.log(2 * math.pi) - 1) / 2 + inverse * polynomial(inverse * inverse, terms)
    total -= log(where(small, functools.reduce(lambda product, i: product * (y + i), range(1, SHIFT), y), 1))
    return where(x < 0, math.log(math.pi) - log(abs(sin((x - round(x)) * math.pi))) - total, total)


def digamma(x: Lanes) -> Lanes:
    """The derivative of each step of `lgamma`."""
    y = where(x < 0, 1 - x, x)
    small = y < SHIFT
    z = where(small, y + SHIFT, y)
    inverse = 1 / z
    terms = [0, *(b / (2 * i) for i, b in enumerate(BERNOULLI, 1))]
    total = log(z) - inverse * 0.5 - polynomial(inverse * inverse, terms)
    total -= where(small, functools.reduce(lambda steps, i: steps + 1 / (y + i), range(1, SHIFT), 1 / y), 0)
    fraction = x - round(x)
    return where(x < 0, where(fraction.equals(0), math.nan, total - math.pi / tan(fraction * math.pi)), total)


def whole_power(base: Lanes, exponent: Lanes) -> Lanes:
    """Of int32, by squaring. A negative exponent leaves 0, unless the base is 1 or -1."""
    near = _at_least(_at_most(base, 2), -2)
    result = constant(1)
    for _ in range(31):
        higher = Lanes("shift_right", exponent, 1)
        result *= (exponent - higher - higher) * (base - 1) + 1
        base, exponent = base * base, higher
    distance = near * near - 1
    return result * (exponent * _at_most(distance * distance, 1) + 1)  # all that is left of the exponent is its sign


def xor(a: Lanes, b: Lanes) -> Lanes:
    both = Lanes("bitwise_and", a, b)
    return Lanes("bitwise_and", Lanes("bitwise_or", a, b), Lanes("bitwise_not", both))
