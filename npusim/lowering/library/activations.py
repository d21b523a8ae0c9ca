"""The activation functions, by the formulas of the vendor's manual."""

import math

from npusim.lowering.library.formulas import Lanes

CUBIC, SLOPE = 0.044715, math.sqrt(8 / math.pi)  # of the approximation of GELU by tanh


def _over(x: Lanes, divisor: Lanes, coarse: bool) -> Lanes:
    return x * Lanes("reciprocal", divisor) if coarse else x / divisor


def sigmoid(x: Lanes) -> Lanes:
    """1 / (1 + exp(-x))."""
    return 1 / (Lanes("exp", -x) + 1)


def swish(x: Lanes, beta: float = 1.0, coarse: bool = False) -> Lanes:
    """x sigmoid(beta x). `coarse` takes the unit's reciprocal in place of a division."""
    return _over(x, Lanes("exp", x * -beta) + 1, coarse)


def gelu(x: Lanes, coarse: bool = False) -> Lanes:
    """No exponent is positive, so float16 does not overflow."""
    y = (x * x * x * CUBIC + x) * SLOPE
    return _over(x, Lanes("exp", -abs(y)) + 1, coarse) * Lanes("exp", Lanes("mins", y, 0))


def faster_gelu(x: Lanes, coarse: bool) -> Lanes:
    """A sigmoid in place of the normal distribution."""
    return swish(x, 1.702, coarse)


def faster_gelu_v2(x: Lanes, coarse: bool) -> Lanes:
    """A clipped parabola in place of erf. In float16 the shift of its sign is lost, so 0 gives NaN, as on the card."""
    distance, shifted = Lanes("mins", abs(x * 0.7071), 1.769) - 1.769, x + 1e-12
    return x * ((distance * distance * -0.1444 + 0.5) * _over(shifted, abs(shifted), coarse) + 0.5)


def swiglu(x: Lanes, gate: Lanes, beta: float) -> Lanes:
    """Gated by Swish."""
    return x * swish(gate, beta)


def geglu(x: Lanes, gate: Lanes) -> Lanes:
    """Gated by GELU."""
    return x * (gate / (Lanes("exp", (gate * gate + 1 / CUBIC) * gate * (-CUBIC * SLOPE)) + 1))


def reglu(x: Lanes, gate: Lanes) -> Lanes:
    """Gated by ReLU."""
    return x * Lanes("relu", gate)
