"""What the host's processor does quickly, and numba has no words for."""

import platform
from typing import Any

from llvmlite import ir
from numba import types
from numba.extending import intrinsic

from npusim.jit.internals import cpu_features, set_attribute

FEATURES = cpu_features()
CONVERTS_HALVES = {"+avx", "+f16c"} <= FEATURES or platform.machine() in ("arm64", "aarch64")
"""Without it, LLVM would call a library function that is not there."""


@intrinsic
def from_half(typing: Any, bits: Any) -> Any:
    """The bits of a float16 as a float32, by the host's own instruction."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.fpext(builder.bitcast(args[0], ir.HalfType()), ir.FloatType())

    return types.float32(types.uint16), generate


@intrinsic
def to_nearest_half(typing: Any, value: Any) -> Any:
    """A float32 as the bits of the nearest float16, by the host's own instruction."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.bitcast(builder.fptrunc(args[0], ir.HalfType()), ir.IntType(16))

    return types.uint16(types.float32), generate


@intrinsic
def use_widest_vectors(typing: Any) -> Any:
    """For the loops of the function that calls this. LLVM would keep to half of AVX-512's width."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        set_attribute(builder.function, '"prefer-vector-width"="512"')
        return context.get_dummy_value()

    return types.none(), generate
