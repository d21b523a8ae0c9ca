"""Elementwise functions in vector instructions. Each puts f(x) or f(x, y) in z, and leaves x and y as they are."""

import math
from collections.abc import Callable

from npusim import asc
from npusim.asc import LocalTensor

# gelu(x) = x * sigmoid(x * p(x^2)). For the tanh form p follows from its definition. For the exact form it is a
# least-squares fit, which is within 4e-6 of gelu everywhere once x^2 is capped.
TANH_0, TANH_1 = -2 * math.sqrt(2 / math.pi), -2 * math.sqrt(2 / math.pi) * 0.044715
ERF_0, ERF_1, ERF_2, ERF_3, ERF_4 = -1.5956563, -0.072937526, 0.00024968758, 6.1169093e-05, -2.2385745e-06
LARGEST_SQUARE = 36.0


@asc.jit
def over_one_plus_exp(z: LocalTensor, numerator: LocalTensor, count: int) -> None:
    """z = numerator / (1 + exp(z)). Where exp overflows, the 0 that this gives is right."""
    asc.exp(z, z, count)  # npusim: ignore[non-finite]
    asc.adds(z, z, 1.0, count)
    asc.div(z, numerator, z, count)


@asc.jit
def sigmoid(z: LocalTensor, x: LocalTensor, scratch: LocalTensor, count: int) -> None:
    asc.duplicate(scratch, 1.0, count)
    asc.muls(z, x, -1.0, count)
    over_one_plus_exp(z, scratch, count)


@asc.jit
def silu(z: LocalTensor, x: LocalTensor, scratch: LocalTensor, count: int) -> None:
    asc.muls(z, x, -1.0, count)
    over_one_plus_exp(z, x, count)


@asc.jit
def fast_gelu(z: LocalTensor, x: LocalTensor, scratch: LocalTensor, count: int) -> None:
    asc.muls(z, x, -1.702, count)
    over_one_plus_exp(z, x, count)


@asc.jit
def gelu_tanh(z: LocalTensor, x: LocalTensor, scratch: LocalTensor, count: int) -> None:
    asc.mul(z, x, x, count)
    asc.muls(z, z, TANH_1, count)
    asc.adds(z, z, TANH_0, count)
    asc.mul(z, z, x, count)
    over_one_plus_exp(z, x, count)


@asc.jit
def gelu(z: LocalTensor, x: LocalTensor, scratch: LocalTensor, count: int) -> None:
    asc.mul(scratch, x, x, count)
    asc.mins(scratch, scratch, LARGEST_SQUARE, count)
    asc.muls(z, scratch, ERF_4, count)
    add_and_multiply(z, ERF_3, scratch, count)
    add_and_multiply(z, ERF_2, scratch, count)
    add_and_multiply(z, ERF_1, scratch, count)
    add_and_multiply(z, ERF_0, x, count)
    over_one_plus_exp(z, x, count)


@asc.jit
def add_and_multiply(z: LocalTensor, term: float, factor: LocalTensor, count: int) -> None:
    asc.adds(z, z, term, count)
    asc.mul(z, z, factor, count)


@asc.jit
def swiglu(z: LocalTensor, x: LocalTensor, y: LocalTensor, count: int) -> None:
    silu(z, x, y, count)
    asc.mul(z, z, y, count)


Formula = Callable[..., None]
# Those that are one instruction work in any type that it has. The others work in float32.
UNARY: dict[str, Formula] = {"abs": asc.abs, "exp": asc.exp, "log": asc.ln, "relu": asc.relu, "sqrt": asc.sqrt}
BINARY: dict[str, Formula] = {
    **{"add": asc.add, "sub": asc.sub, "mul": asc.mul, "div": asc.div},
    **{"maximum": asc.max, "minimum": asc.min},
}
ACTIVATIONS: dict[str, Formula] = {f.fn.__name__: f for f in (sigmoid, silu, gelu, gelu_tanh, fast_gelu)}
ON_INTEGERS = ("add", "sub", "mul", "maximum", "minimum")
