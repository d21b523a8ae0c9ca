import numpy as np
import pytest
from oracle.memory import bits_of
from rig import B16_B32, FLOATS, Rig

from npusim import asc

NUMBERS, WORDS = (*FLOATS, "int16", "int32"), ("int16", "uint16")
WIDENING, NARROWING = (*FLOATS, "float16 float32"), ("float32 float16", "float16 int8", "int16 int8")
# The types of each instruction: one, or the source's and the destination's.
UNARY = {
    **dict.fromkeys(("abs", "exp", "ln", "reciprocal", "rsqrt", "sqrt"), FLOATS),
    "relu": (*FLOATS, "int32"),
    "bitwise_not": WORDS,
}
BINARY = {
    **dict.fromkeys(("add", "sub", "mul", "max", "min"), NUMBERS),
    **dict.fromkeys(("div", "fused_mul_add", "fused_mul_add_relu"), FLOATS),
    **dict.fromkeys(("bitwise_and", "bitwise_or"), WORDS),
    **dict.fromkeys(("add_relu", "sub_relu"), (*FLOATS, "int16")),
    **dict.fromkeys(("add_relu_cast", "sub_relu_cast"), NARROWING),
    "mul_add_dst": WIDENING,
    "mul_cast": ("float16 int8", "float16 uint8"),
}
WITH_SCALAR = {
    **dict.fromkeys(("adds", "muls", "maxs", "mins"), NUMBERS),
    **dict.fromkeys(("shift_left", "shift_right"), (*WORDS, "int32", "uint32")),
    "leaky_relu": FLOATS,
    "axpy": WIDENING,
}
FIVE = "RINT FLOOR CEIL ROUND TRUNC"
CASTS = {
    "float32 float16": f"{FIVE} ODD NONE",
    **dict.fromkeys((f"float32 {dtype}" for dtype in ("bfloat16", "int16", "int32", "int64", "float32")), FIVE),
    **dict.fromkeys(("float16 int16", "float16 int32", "bfloat16 int32", "int64 float32"), FIVE),
    **dict.fromkeys(
        ("float16 int8", "float16 uint8", "float16 int4", "int16 float16", "int32 float32"), f"{FIVE} NONE"
    ),
    **dict.fromkeys((f"{dtype} float32" for dtype in ("float16", "bfloat16", "int16")), "NONE"),
    **dict.fromkeys((f"{dtype} float16" for dtype in ("int4", "int8", "uint8")), "NONE"),
    **dict.fromkeys(("int32 int16", "int32 int64", "int64 int32"), "NONE"),
}
STEPS = {"exp": 1, "ln": 1}  # from the correctly rounded result; all others give that result
SIZE = 10240  # bytes that any of these strides stay inside


def each(table):
    return pytest.mark.parametrize(("name", "types"), [(name, types) for name in table for types in table[name]])


def operands(rig, types, sources):
    source, *_, target = types.split() * 2
    return rig.tensor(target, SIZE), *(rig.tensor(source, SIZE) for _ in range(sources))


def extent(rig, *tensors, params=None):
    """A count, or a mask, repeats and strides. There are now and then more repeats than the engine takes at once."""
    bits = [bits_of(tensor.dtype) for tensor in tensors]
    lanes, repeats = 2048 // max(*bits, 16), rig.pick(1, 2, 3, 18)
    count, mask = rig.between(1, repeats * lanes), rig.mask(lanes)
    if 4 in bits:  # whole bytes
        count, mask = count + count % 2, rig.pick(lanes, 6, [0xF0C, 0x3 << 40])
    if params is None and rig.pick(True, False, False):
        return (count,)
    blocks, pitches = zip(*(rig.strides(lanes * width // 256, not i) for i, width in enumerate(bits)), strict=True)
    params = params or (asc.UnaryRepeatParams if len(tensors) == 2 else asc.BinaryRepeatParams)
    return mask, repeats, params(*blocks, *pitches)


def rigs(*case, count=6):
    return (Rig(*case, seed) for seed in range(count))


@each(UNARY)
def test_unary(name, types):
    for rig in rigs(name, types):
        tensors = operands(rig, types, 1)
        getattr(rig, name)(*tensors, *extent(rig, *tensors))
        rig.check(tensors[0], STEPS.get(name, 0))


@each(BINARY)
def test_binary(name, types):
    for rig in rigs(name, types):
        tensors = operands(rig, types, 2)
        getattr(rig, name)(*tensors, *extent(rig, *tensors))
        rig.check(tensors[0])


@each(WITH_SCALAR)
def test_with_a_scalar(name, types):
    for rig in rigs(name, types):
        dst, src = operands(rig, types, 1)
        scalar = rig.between(0, bits_of(src.dtype)) if "shift" in name else rig.values(src.dtype, 1).item()
        named = {"round_en": rig.pick(True, False)} if name == "shift_right" else {}
        getattr(rig, name)(dst, src, scalar, *extent(rig, dst, src), **named)
        rig.check(dst)


@each({types: modes.split() for types, modes in CASTS.items()})
def test_cast(name, types):
    for rig in rigs(name, types, count=3):
        dst, src = operands(rig, name, 1)
        rig.cast(dst, src, asc.RoundMode[f"CAST_{types}"], *extent(rig, dst, src))
        rig.check(dst)


@pytest.mark.parametrize("name", ["exp", "ln", "sqrt", "rsqrt", "reciprocal"])
def test_functions_of_every_float16(name):
    for half in np.arange(1 << 16, dtype=np.uint16).view(np.float16).reshape(2, -1):
        rig = Rig()
        x = rig.tensor("float16", half)
        getattr(rig, name)(x, x, len(half))
        rig.check(x, STEPS.get(name, 0))


def test_exp_over_the_whole_range_of_float32():
    rig = Rig()
    x = rig.tensor("float32", np.r_[rig.random.uniform(-105, 90, 30000), rig.random.uniform(-1, 1, 10000)])
    rig.exp(x, x, 40000)
    rig.check(x, STEPS["exp"])


@pytest.mark.parametrize("mode", CASTS["float32 float16"].split())
def test_float16_rounding_either_side_of_ties(mode):
    rig = Rig(mode)
    halves = np.r_[:64, 1000:1050, 0x7BF0:0x7C00, rig.random.integers(0, 0x7C00, 1000)].astype(np.uint16)
    low = halves.view(np.float16).astype(np.float32)
    ties = (low + np.ldexp(np.float32(1), np.maximum(halves.astype(int) >> 10, 1) - 26)).astype(np.float32)
    values = np.r_[low, ties, np.nextafter(ties, np.float32(0)), np.nextafter(ties, np.float32(np.inf))]
    dst, src = rig.tensor("float16", 4 * len(values)), rig.tensor("float32", np.r_[values, -values])
    rig.cast(dst, src, asc.RoundMode[f"CAST_{mode}"], 2 * len(values))
    rig.check(dst)


@pytest.mark.parametrize("name", ["cast", "add_deq_relu"])
def test_scaling_int32_to_float16(name):
    for rig in rigs(name):
        tensors = operands(rig, "int32 float16", 1 if name == "cast" else 2)
        rig.set_deq_scale(rig.pick(1.0, 0.3, -(2.0**-14)))
        getattr(rig, name)(*tensors, *[asc.RoundMode.CAST_NONE] * (name == "cast"), *extent(rig, *tensors))
        rig.check(tensors[0])


@pytest.mark.parametrize("by_lane", [False, True])
@pytest.mark.parametrize("dtype", ["int8", "uint8"])
def test_cast_deq(dtype, by_lane):
    for rig in rigs(dtype, by_lane):
        dst, src = operands(rig, f"int16 {dtype}", 1)
        words = [(rig.pick(1.0, 0.37, -2.5), rig.between(-200, 200), dtype == "int8") for _ in range(16)]
        if by_lane:
            rig.set_deq_scale(rig.tensor("uint64", 128), asc.VdeqInfo(*zip(*words, strict=True)))
        else:
            rig.set_deq_scale(*words[0])
        rig.cast_deq(
            dst, src, *extent(rig, dst.as_type("int16"), src), is_vec_deq=by_lane, half_block=rig.pick(True, False)
        )
        rig.check()


@each({"duplicate": B16_B32, "create_vec_index": NUMBERS})
def test_fills(name, types):
    for rig in rigs(name, types):
        dst = rig.tensor(types, SIZE)
        mask, repeats, strides = extent(rig, dst, params=lambda *strides: strides)
        if name == "create_vec_index" and isinstance(mask, int):
            mask = max(mask, 16)
        getattr(rig, name)(dst, rig.between(0, 3000), *rig.pick((rig.between(1, 2000),), (mask, repeats, *strides)))
        rig.check()


@pytest.mark.parametrize("dtype", ["bfloat16", "float32"])
def test_copy(dtype):
    for rig in rigs(dtype):
        tensors = operands(rig, dtype, 1)
        rig.copy(*tensors, *extent(rig, *tensors, params=asc.CopyRepeatParams))
        rig.check()


@pytest.mark.parametrize("mode", asc.CMPMODE)
@pytest.mark.parametrize("dtype", [*FLOATS, "int32"])
def test_compare(dtype, mode):
    for rig in rigs(dtype, int(mode)):
        dst, *sources = operands(rig, f"{dtype} uint8", rig.between(1, 2))
        shape = extent(rig, sources[0], *sources)
        if len(sources) == 1:
            rig.compare_scalar(dst, *sources, rig.between(-1, 1), mode, *shape)
        else:
            rig.compare(dst, *sources, mode, *shape)
        if dtype == "int32" and mode != asc.CMPMODE.EQ:
            assert rig.run().findings == [("type", "error")]
        else:
            drops = len(shape) == 1 and shape[0] * bits_of(dtype) % 2048 != 0
            rig.check(findings=[("granularity", "error")] * drops)


@pytest.mark.parametrize("mode", asc.SelMode)
@pytest.mark.parametrize("dtype", FLOATS)
def test_select(dtype, mode):
    for rig in rigs(dtype, int(mode), count=10):
        (dst, first, second), bits = operands(rig, dtype, 2), rig.tensor("uint8", 512)
        shape = extent(rig, dst, first, second)
        rig.select(dst, bits, first, -2.5 if mode == asc.SelMode.VSEL_TENSOR_SCALAR_MODE else second, mode, *shape)
        rig.check()


@pytest.mark.parametrize("dtype", FLOATS)
def test_in_place(dtype):
    for rig in rigs(dtype, count=10):
        x, y = operands(rig, dtype, 1)
        mask, repeats, strides = extent(rig, x, x, y, params=asc.BinaryRepeatParams)
        strides.src0_blk_stride, strides.src0_rep_stride = strides.dst_blk_stride, strides.dst_rep_stride
        getattr(rig, rig.pick("sub", "max", "mul_add_dst"))(x, x, y, mask, repeats, strides)
        rig.check(x)


@pytest.mark.parametrize("name", ["add", "max"])
def test_accumulating_over_repeats(name):
    for rig in rigs(name):
        total, x = operands(rig, "float32", 1)
        getattr(rig, name)(total, x, total, rig.mask(64), 20, asc.BinaryRepeatParams(1, 1, 1, 0, 8, 0))
        rig.check(total)


def test_illegal_overlap_runs_repeat_by_repeat_and_is_reported():
    rig = Rig()
    x = rig.tensor("int32", SIZE)
    rig.adds(x[64:], x, 1, 64 * 20)
    rig.check(findings=[("overlap", "error")])
