"""The other vector functions of the high-level API in C++, against NumPy."""

import numpy as np
import pytest
from cpp_library import Bench, close, rule_broken, temp
from ml_dtypes import bfloat16

from npusim.lowering.library import sizes, tilers

RNG = np.random.default_rng(5)
BENCH = Bench("""
constexpr CumSumConfig DOWN = {false, false, true};
constexpr TransDataConfig TO_IMAGES = {DataFormat::NCDHW, DataFormat::NDC1HWC0};
constexpr TransDataConfig FROM_IMAGES = {DataFormat::NDC1HWC0, DataFormat::NCDHW};
constexpr TransDataConfig TO_WEIGHTS = {DataFormat::NCDHW, DataFormat::FRACTAL_Z_3D};
constexpr TransDataConfig FROM_WEIGHTS = {DataFormat::FRACTAL_Z_3D, DataFormat::NCDHW};
""")
floats = pytest.mark.parametrize("dtype", [np.float16, np.float32])


def normal(shape, dtype, spread=2.0):
    return RNG.normal(0, spread, shape).astype(dtype)


def padded(x, *units):
    return np.pad(x, [(0, -length % unit) for length, unit in zip(x.shape, units, strict=True)])


def sigmoid(x):
    return 1 / (1 + np.exp(-x))


def gelu(x):
    return x / 2 * (1 + np.tanh(np.sqrt(2 / np.pi) * (x + 0.044715 * x**3)))


# Python's tests cover the range of each maths function. Here x and y are b and c, and x is positive.
LANES = {
    "Sin(a, b)": lambda x, y: np.sin(x),
    "Cos(a, b, d)": lambda x, y: np.cos(x),
    "Tanh(a, c, d, 300)": lambda x, y: np.tanh(y),
    "Floor(a, c, 300)": lambda x, y: np.floor(y),
    "Log(a, b)": lambda x, y: np.log(x),
    "Log2(a, b, d)": lambda x, y: np.log2(x),
    "Log10(a, b, 300)": lambda x, y: np.log10(x),
    "Exp<T, 10>(a, c, d, 300)": lambda x, y: np.exp(y),
    "Exp<T, 0>(a, c, 300)": lambda x, y: np.exp(y),
    "Power(a, b, c)": lambda x, y: x**y,
    "Power(a, c, (T)3, d)": lambda x, y: y**3,
    "Power(a, (T)1.5f, c, 300)": lambda x, y: 1.5**y,
    "Fmod(a, c, b, d)": lambda x, y: np.fmod(y, x),
    "Axpy(a, c, (T)2.5f, d, 300)": lambda x, y: 1 + 2.5 * y,
    "ClampMax(a, c, d, (T)1, 300)": lambda x, y: np.minimum(y, 1),
    "ClampMin(a, c, (T)-1, 300)": lambda x, y: np.maximum(y, -1),
    "Sigmoid(a, c)": lambda x, y: sigmoid(y),
    "Silu(a, c, 300)": lambda x, y: y * sigmoid(y),
    "Swish(a, c, 300, (T)1.5f)": lambda x, y: y * sigmoid(1.5 * y),
    "Gelu(a, c, d, 300)": lambda x, y: gelu(y),
    "Gelu<T, true>(a, c, 300)": lambda x, y: gelu(y),
    "FasterGelu(a, c, 300)": lambda x, y: y * sigmoid(1.702 * y),
    "FasterGeluV2(a, c, d, 300)": lambda x, y: (
        y * (np.sign(y) * (0.5 - 0.1444 * (np.minimum(abs(y) * 0.7071, 1.769) - 1.769) ** 2) + 0.5)
    ),
    "GeGLU(a, b, c, d)": lambda x, y: x * gelu(y),
    "SwiGLU(a, b, c, 0.5f, 300)": lambda x, y: x * y * sigmoid(y / 2),
    "ReGlu(a, b, c, d, 300)": lambda x, y: x * np.maximum(y, 0),
}
LANE_CASES = {statement: BENCH.case(statement, "TTTB") for statement in LANES}
REGLU = BENCH.case("ReGlu(a, b, c, 300)", "bbb")
XOR = BENCH.case("Xor(a, b, c); ReduceXorSum(d, b, c, 300)", "ssss")


@floats
@pytest.mark.parametrize("statement", LANES)
def test_lane_by_lane(statement, dtype):
    x, y = RNG.uniform(0.5, 3, 300).astype(dtype), normal(300, dtype, 1.5)
    close(LANE_CASES[statement](x * 0 + 1, x, y, temp(2048))[0], LANES[statement](x.astype(float), y.astype(float)))


def test_other_types_lane_by_lane():
    x, y = normal((2, 300), bfloat16)
    close(REGLU(x, x, y)[0], x.astype(float) * np.maximum(y.astype(float), 0))
    for top in (64, 30000):
        x, y = RNG.integers(0, top, (2, 300), np.int16)
        both, *_, total = XOR(x, x, y, x[:16])
        assert (both == x ^ y).all() and total[0] == min((x ^ y).sum(), 32767)


SUMS = BENCH.case("Sum(a, c, {n[0], n[1], n[2]}); Mean<T, float>(b, c, {n[0], n[1], n[2]})", "TTT")
PATTERNS = {"Sum": np.sum, "Mean": np.mean, "Max": np.max, "Min": np.min, "Prod": np.prod, "Any": np.max, "All": np.min}
REDUCE = {
    name: BENCH.case(
        f"if (n[2]) Reduce{name}<T, Pattern::Reduce::AR>(a, b, c, n, true); "
        f"else Reduce{name}<T, Pattern::Reduce::RA>(a, b, n, true)",
        *{"Max": ["TTB"], "Min": ["TTB"], "Any": ["BBB", "ffB"], "All": ["BBB", "ffB"]}.get(name, ["ffB"]),
    )
    for name in PATTERNS
}
SPENDS = BENCH.case("ReduceSum<T, Pattern::Reduce::AR, true>(a, b, n, true); a.SetValue(b.GetValue(0) > 0, 1.0f)", "ff")
SHAPES = [(1, 3), (300, 9), (5, 700), (2, 4200), (33, 130)]


@floats
@pytest.mark.parametrize("shape", SHAPES)
def test_sums_and_means_of_rows(shape, dtype):
    x, out = RNG.uniform(0, 1, shape).astype(dtype), np.zeros(shape[0], dtype)
    stored = np.pad(x, ((0, 0), (0, -shape[1] % 16)), constant_values=9)
    total, mean, _ = SUMS(out, out, stored, n=(*stored.shape, shape[1]))
    close(total, x.astype(float).sum(1))
    close(mean, x.astype(float).mean(1))


@pytest.mark.parametrize("axis", [0, 1])
@pytest.mark.parametrize("shape", SHAPES)
@pytest.mark.parametrize(
    ("name", "dtype"),
    [*((name, np.float32) for name in PATTERNS), ("Min", np.float16), ("Any", np.uint8), ("All", np.uint8)],
)
def test_reductions_along_either_axis(name, dtype, shape, axis):
    chance = 0.7 / shape[axis] if name == "Any" else 1 - 0.7 / shape[axis]
    x = (RNG.random(shape) < chance if name in ("Any", "All") else RNG.uniform(0.97, 1.03, shape)).astype(dtype)
    stored = np.pad(x, ((0, 0), (0, -shape[1] % (32 // x.itemsize))), constant_values=7)
    work = temp(sizes.reduce(name.lower(), shape, x.itemsize, bool(axis), False).least)
    y, exact = (
        REDUCE[name](np.zeros(shape[1 - axis], dtype), stored, work, n=(*shape, axis))[0],
        PATTERNS[name](x.astype(float), axis),
    )
    close(y.astype(np.float32), exact)


def test_a_reduction_that_may_use_its_source_loses_it():
    assert rule_broken(SPENDS, *normal((2, 512), np.float32), n=(2, 256)).startswith("undefined")


RUNNING = BENCH.case("if (n[2]) CumSum(a, b, c, d, {n[0], n[1]}); else CumSum<T, DOWN>(a, b, c, {n[0], n[1]})", "TTTB")


@floats
@pytest.mark.parametrize("axis", [0, 1])
def test_running_sums(axis, dtype):
    x = normal((37, 48), dtype)
    y, last, *_ = RUNNING(x * 0, x[0], x, temp(sizes.cum_sum(x.shape, x.itemsize, True).least), n=(*x.shape, axis))
    assert (y == x.astype(np.float32).cumsum(axis).astype(dtype)).all() and (last == y[-1]).all()


TOP = {
    False: BENCH.case(
        "TopK<T, false, true>(a, b, c, {}, d, e, n[0], TILING(TopkTiling), {(int)n[1], (int)n[2], 99}, n[3])", "TiT?B"
    ),
    True: BENCH.case(
        "TopK<T, true, false, false, TopKMode::TOPK_NSMALL>(a, b, c, d, {}, n[0], "
        "TILING(TopkTiling), {(int)n[1], 32, 32}, n[3])",
        "TiTi",
    ),
}


@floats
@pytest.mark.parametrize("largest", [False, True])
@pytest.mark.parametrize(("small", "shape", "k"), [(False, (3, 672), 37), (True, (250, 32), 5)])
def test_top_k(small, shape, k, largest, dtype):
    x, labels = RNG.integers(-40, 40, shape).astype(dtype), RNG.integers(0, 1 << 20, shape, np.int32)
    outs = [
        np.zeros((shape[0], k if small else k + -k % (32 // np.dtype(kind).itemsize)), kind)
        for kind in (dtype, np.int32)
    ]
    others = (
        [labels] if small else [np.array([False, True, False]), temp(sizes.top_k(*shape, False, False, largest).least)]
    )
    options = {"n": (k, *shape, largest), "tiling": tilers.top_k(*shape, k, x.itemsize, small, small, largest)}
    values, indices, *_ = TOP[small](*outs, x, *others, **options)
    order = np.argsort(-x if largest else x, axis=1, kind="stable")[:, :k]
    assert (values[:, :k] == np.take_along_axis(x, order, 1)).all()
    assert (
        indices[:, :k] == (np.take_along_axis(labels, order, 1) if small else np.where([[0], [1], [0]], 99, order))
    ).all()
    assert rule_broken(TOP[small], *outs, x, *others, n=options["n"]) == "argument.library-top-k-tiling"


QUANT = {
    "AscendQuant(a, b, 2.5f, 0.5f)": (2.5, 0.5),
    "AscendQuant(a, b, e, c, (decltype(c.GetValue(0)))0.5f)": (None, 0.5),
    "AscendQuant(a, b, c, d, 96, 96, 960)": (None, None),
}
QUANT_CASES = {statement: BENCH.case(statement, "cTTTB") for statement in QUANT}
DEQUANT = BENCH.case("AscendDequant(a, b, c, d, DequantParams{n[0], n[1], n[2]})", "hiQB", "fifB", "bibB", "bifB")
DEQUANT_ALL = BENCH.case("AscendDequant(a, b, c, 100); AscendDequant(d, b, 0.5f, DequantParams{3, 40, 40})", "fiff")
ANTI = {
    transposed: BENCH.case(
        f"AscendAntiQuant<int8_t, T, {int(transposed)}>(a, b, c, d, n[0], {{n[1], n[2], n[1], n[2]}})", "hchh", "bcbb"
    )
    for transposed in (False, True)
}
ANTI_WHOLE = BENCH.case(
    "AscendAntiQuant<int4b_t, T, false>(a, b.ReinterpretCast<int4b_t>(), (T)3, (T)0.5f, 64)", "hB", "bB"
)


@floats
@pytest.mark.parametrize("statement", QUANT)
def test_quantising(statement, dtype):
    x, vectors = normal((10, 96), dtype, 30), normal((2, 96), dtype)
    scale, offset = (
        np.float16(vector if given is None else given) for given, vector in zip(QUANT[statement], vectors, strict=True)
    )
    y = QUANT_CASES[statement](np.zeros(x.shape, np.int8), x, *vectors, temp(512))[0]
    assert (y == np.clip(np.rint(x.astype(np.float16) * scale + offset), -128, 127)).all()


@pytest.mark.parametrize(
    ("dtype", "kind"), [(np.float16, np.uint64), (np.float32,) * 2, (bfloat16,) * 2, (bfloat16, np.float32)]
)
def test_dequantising(dtype, kind):
    x, scales = RNG.integers(-900, 900, (7, 88), np.int32), normal(83, bfloat16).astype(np.float32)
    given = scales.view(np.uint32).astype(kind) + (5 << 40) if kind is np.uint64 else scales.astype(kind)
    out = np.zeros((7, 88 if dtype is np.float32 else 96), dtype)
    close(DEQUANT(out, x, given, temp(sizes.dequant(x.shape).least), n=(7, 88, 83))[0][:, :83], x[:, :83] * scales)
    close(DEQUANT(out, x, given, temp(8192), n=(1, 96, 48))[0].ravel()[:96], x.ravel()[:96] * np.tile(scales[:48], 2))


def test_dequantising_by_a_count_and_by_a_scalar():
    x, scales = RNG.integers(-900, 900, (3, 40), np.int32), normal(40, np.float32)
    counted, *_, halved = DEQUANT_ALL(np.zeros(120, np.float32), x, scales, np.zeros((3, 40), np.float32))
    close(counted, np.append((x * scales).ravel()[:100], np.zeros(20)))
    close(halved, x / 2)


@pytest.mark.parametrize("dtype", [np.float16, bfloat16])
@pytest.mark.parametrize(
    ("transposed", "groups"), [(False, (1, 192)), (False, (4, 192)), (True, (64, 1)), (True, (64, 3))]
)
def test_restoring_weights(transposed, groups, dtype):
    x, (offset, scale) = RNG.integers(-128, 128, (64, 192), np.int8), RNG.integers(-8, 8, (2, *groups)) / 4
    y = ANTI[transposed](
        np.zeros(x.shape, dtype),
        x,
        offset.astype(dtype),
        scale.astype(dtype),
        n=(x.shape[transposed], *groups),
        notes=["portability.manual-or-library"] * (min(groups) > 1),
    )[0]
    offset, scale = (np.kron(each, np.ones((64 // groups[0], 192 // groups[1]))) for each in (offset, scale))
    close(y, (x + offset) * scale)
    nibbles = RNG.integers(-8, 8, 256)
    close(
        ANTI_WHOLE(np.zeros(256, dtype), (nibbles[::2] & 15 | (nibbles[1::2] & 15) << 4).astype(np.uint8))[0],
        (nibbles + 3) / 2,
    )


BROADCAST = BENCH.case(
    "if (n[4]) Broadcast<T, 2, 1>(a, b, n, n + 2, c); else Broadcast<T, 2, 0>(a, b, n, n + 2)", "TTB", "ccB"
)
PAD = BENCH.case("Pad(a, b, {(uint16_t)n[0], (uint16_t)n[1], -3}, TILING(PadTiling))", "TT")
UNPAD = BENCH.case("UnPad(a, b, {0, 3}, TILING(UnPadTiling))", "TT")
ARANGE = BENCH.case("Arange(a, (T)-5, (T)2, n[0])", "T", "s", "i")


@pytest.mark.parametrize("dtype", [np.float16, np.float32, np.int8])
@pytest.mark.parametrize(
    ("source", "target"),
    [
        ((1, 1), (3, 333)),
        ((5, 7), (5, 7)),
        ((1, 160), (9, 160)),
        ((260, 1), (260, 32)),
        ((37, 1), (37, 139)),
        ((2, 1), (2, 4160)),
    ],
)
def test_broadcast(source, target, dtype):
    x, work = normal(source, dtype, 30), temp(sizes.broadcast(source, target, np.dtype(dtype).itemsize).least)
    assert (BROADCAST(np.zeros(target, dtype), x, work, n=(*target, *source, source[1] == 1))[0] == x).all()


def test_a_broadcast_along_the_wrong_axis_or_of_ragged_rows():
    x = np.zeros(512, np.float32)
    assert rule_broken(BROADCAST, x, x, temp(4096), n=(8, 16, 8, 1, 0)) == "argument.library-broadcast"
    assert rule_broken(BROADCAST, x, x, temp(4096), n=(8, 12, 1, 12, 0)) == "alignment.library-rows"


@floats
def test_padding_and_unpadding(dtype):
    x, out = normal((32, 27), dtype), np.zeros((32, 32), dtype)
    y = PAD(out, x, n=(2, 3), tiling=tilers.pad(x.shape, x.shape))[0]
    assert (y == np.pad(x, ((0, 0), (2, 3)), constant_values=-3)).all()
    assert (UNPAD(out[:, :29], y, tiling=tilers.pad(y.shape, y.shape))[0] == y[:, :29]).all()
    assert (PAD(out, y, n=(0, 6), tiling=tilers.pad(y.shape, (32, 26)))[0] == np.where(np.arange(32) < 26, y, -3)).all()
    assert rule_broken(PAD, out, x, n=(2, 2), tiling=tilers.pad(x.shape, x.shape)) == "argument.library-padding"


@pytest.mark.parametrize("count", [3, 1000])
@pytest.mark.parametrize("dtype", [np.float16, np.float32, np.int16, np.int32])
def test_a_progression(dtype, count):
    assert (
        ARANGE(np.zeros(1008, dtype), n=[count])[0] == np.where(np.arange(1008) < count, np.arange(1008) * 2 - 5, 0)
    ).all()


TRANSPOSE = BENCH.case("Transpose(a, b, c, (TransposeType)n[0], TILING(ConfusionTransposeTiling))", "TTB")


def fractals(x, rows=16):
    """The last two axes as columns of fractals."""
    x = padded(x, *[1] * (x.ndim - 2), rows, 16)
    return x.reshape(*x.shape[:-1], -1, 16).swapaxes(-2, -3)


@floats
@pytest.mark.parametrize("size", [32, 20])
@pytest.mark.parametrize("kind", range(1, 8))
def test_the_transposes_of_attention(kind, size, dtype):
    heads = padded(normal((2, 3, 30, size), dtype), 1, 1, 16, 1)
    swapped = heads.swapaxes(1, 2)
    joined, matrix = swapped.reshape(2, 32, -1), heads[0, 0, :, :16].repeat(3, 1)
    source, target = {
        1: (fractals(heads), padded(swapped, 1, 1, 1, 16)),
        2: (fractals(heads), fractals(swapped, 1)),
        3: (fractals(joined), fractals(heads)),
        4: (fractals(joined), padded(heads, 1, 1, 1, 16)),
        5: (fractals(heads), padded(joined, 1, 1, 16)),
        6: (fractals(heads), fractals(joined)),
        7: (matrix, matrix.T),
    }[kind]
    shape = matrix.shape if kind == 7 else (2, 3, 30, size)
    work, tiling = (
        temp(sizes.transpose(kind, shape, heads.itemsize).least),
        tilers.transpose(kind, shape, heads.itemsize),
    )
    assert (TRANSPOSE(target * 0 + 1, source, work, n=[kind], tiling=tiling)[0] == target).all()


PLAIN, OTHER = (
    "MakeLayout(MakeShape(3, 20, 2, 3, 5), MakeStride())",
    "MakeLayout(MakeShape(1, 2, 3, 4, 5, 6), MakeStride())",
)
TRANS_DATA = {
    name: BENCH.case(
        f"auto x = {first}; auto y = {second}; "
        f"TransData<{name}>(a, b, TransDataParams<decltype(x), decltype(y)>{{x, y}})",
        "hh",
    )
    for kind in ("IMAGES", "WEIGHTS")
    for name, first, second in ((f"TO_{kind}", PLAIN, OTHER), (f"FROM_{kind}", OTHER, PLAIN))
}


@pytest.mark.parametrize("kind", ["IMAGES", "WEIGHTS"])
def test_the_formats_of_convolution(kind):
    x = normal((3, 20, 2, 15), np.float16)
    split = padded(x, 16 if kind == "WEIGHTS" else 1, 16, 1, 1).reshape(-1, 2, 16, 2, 15)
    packed, plain = split.transpose((3, 1, 4, 0, 2) if kind == "WEIGHTS" else (0, 3, 1, 4, 2)), padded(x, 1, 1, 1, 16)
    assert (TRANS_DATA[f"TO_{kind}"](packed * 0 + 1, plain)[0] == packed).all()
    assert (TRANS_DATA[f"FROM_{kind}"](plain * 0 + 1, packed)[0] == plain).all()


SELECT = BENCH.case(
    "Select(a, b, (T)7, c, d, {6, 48, 64}); Select<T, bool, false>(e, (T)7, b, f, d, {6, 48, 64})", "TT?BT?"
)
DROP_OUT = BENCH.case("DropOutBitModeInit(d); DropOut(a, b, c, d, 0.5f, {6, 64, n[0]})", "TTBB")
FILL = BENCH.case(
    "GlobalTensor<int32_t> far; far.SetGlobalBuffer((int32_t*)workspace); "
    "Fill(far, 5, 9); PipeBarrier<PIPE_ALL>(); DataCopy(a, far, 8)",
    "i",
)


@floats
def test_masks_of_bytes_and_of_bits(dtype):
    x, mask = normal((6, 64), dtype), RNG.random((6, 64)) < 0.5
    first, *_, second, kept = SELECT(x[:, :48], x[:, :48], mask, temp(2048), x[:, :48], mask)
    assert (first == np.where(mask, 7, x)[:, :48]).all() and (second == np.where(mask, x, 7)[:, :48]).all()
    assert (kept == mask).all()
    for given in (mask.astype(np.uint8), np.packbits(mask, axis=1, bitorder="little")):
        assert (DROP_OUT(x, x, given, temp(512), n=given.shape[1:])[0] == x * mask * 2).all()


def test_filling_global_memory():
    assert list(FILL(np.arange(8, dtype=np.int32))[0]) == [9] * 5 + [5, 6, 7]
