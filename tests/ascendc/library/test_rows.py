"""Softmax and the norms in C++, against float64. Each runs in the least temporary memory, and in the most."""

import numpy as np
import pytest
from cpp_library import Bench, close, rule_broken, temp

from npusim.lowering.library import sizes, tilers

RNG = np.random.default_rng(3)
BENCH = Bench("""
constexpr SoftmaxConfig DENSE = {true, 0, 0, SoftmaxMode::SOFTMAX_OUTPUT_WITHOUT_BRC}, UNCHECKED = {false};
constexpr WelfordUpdateConfig IN_PLACE = {true};
""")
floats = pytest.mark.parametrize("dtype", [np.float16, np.float32])
with_sums = pytest.mark.parametrize(("dtype", "kept"), [(np.float16,) * 2, (np.float16, np.float32), (np.float32,) * 2])
rooms = pytest.mark.parametrize("room", ["least", "most"])


def case(statement, *signatures):
    """SHAPE is the tiling and the rows, pitch and length in n."""
    return BENCH.case(statement.replace("SHAPE", "TILING(SoftMaxTiling), {n[0], n[1], n[0], n[2]}"), *signatures)


def normal(shape, dtype, spread=2.0):
    return RNG.normal(0.3, spread, shape).astype(dtype)


def blocks(values, dtype):
    return np.repeat(values.reshape(-1, 1), 32 // np.dtype(dtype).itemsize, 1).astype(dtype)


def wide(*arrays):
    return [array.astype(np.float64) for array in arrays]


def fractals(x):
    return x.reshape(len(x), -1, 16).swapaxes(0, 1).reshape(x.shape)


def softmax_setup(form, x, kept, room):
    size, sum_size = x.itemsize, np.dtype(kept).itemsize
    needs = (
        sizes.softmax_flash_v2(x.shape, size, sum_size, False, False)
        if form == "v2"
        else sizes.softmax(form, x.shape, size)
    )
    length = getattr(needs, room)
    return temp(length), tilers.softmax(form, x.shape, length, size, sum_size if form[0] == "v" else size)


SOFTMAX = case("SoftMax<T>(a, b, c, d, e, SHAPE)", "TTTTB", "hffhB")
BASIC = case("SoftMax<T, false, true>(a, b, c, d, SHAPE)", "TTTT")
ALONE = case("SoftMax<T>(a, a, SHAPE)", "T")
SIMPLE = case("SimpleSoftMax<T>(a, b, c, d, e, SHAPE)", "TTTTB", "hffhB")
LOG = BENCH.case("LogSoftMax<T>(a, b, c, d, e, TILING(LogSoftMaxTiling), {n[0], n[1], n[0], n[2]})", "TTTTB")


@rooms
@with_sums
def test_softmax_and_its_simple_and_logarithmic_forms(dtype, kept, room):
    x, zeros = normal((19, 208), dtype), blocks(np.zeros(19), kept)
    work, tiling = softmax_setup("plain", x, kept, room)
    options, exact = {"n": (19, 208, 201), "tiling": tiling}, wide(x[:, :201])[0]
    sums = (powers := np.exp(exact - exact.max(1, keepdims=True))).sum(1, keepdims=True)
    y, total, peak, *_ = SOFTMAX(x * 0, zeros, zeros, x, work, **options)
    close(y[:, :201], powers / sums, 1e-3)
    close(total, sums)
    close(peak, exact.max(1, keepdims=True))
    close(SIMPLE(x * 0, total * 2, peak, x, work, **options)[0][:, :201], powers / sums / 2, 1e-3)
    close(ALONE(x, **options)[0][:, :201], powers / sums, 1e-3)
    if kept == dtype:
        close(LOG(x * 0, zeros, zeros, x, work, **options)[0][:, :201], np.log10(powers / sums))


def test_a_tiling_for_more_room_than_there_is():
    x, zeros = normal((16, 128), np.float16), blocks(np.zeros(16), np.float16)
    tiling, least = softmax_setup("plain", x, np.float16, "most")[1], softmax_setup("plain", x, np.float16, "least")[0]
    assert (
        rule_broken(SOFTMAX, x, zeros, zeros, x, least, n=(16, 128, 128), tiling=tiling) == "local-overrun.work-tiling"
    )
    SOFTMAX(x[:8], zeros, zeros, x[:8], least, n=(8, 128, 128), tiling=tiling)  # another shape gets a new tiling


@pytest.mark.parametrize(
    ("rows", "pitch", "fits"), [(8, 64, True), (8, 1984, True), (8, 2048, False), (4, 64, False), (8, 96, False)]
)
def test_the_basic_block_is_for_some_shapes(rows, pitch, fits):
    x, zeros = normal((rows, pitch), np.float32), blocks(np.zeros(rows), np.float32)
    if fits:
        close(BASIC(x, zeros, zeros, x, n=(rows, pitch, pitch))[0].sum(1), 1)
    else:
        assert rule_broken(BASIC, x, zeros, zeros, x, n=(rows, pitch, pitch)) == "argument.library-basic-block"


FLASH = {
    "v1": BENCH.case(
        "SoftmaxFlash<T>(a, b, c, a, d, b, c, e, TILING(SoftMaxTiling), n[3], {n[0], n[1], n[0], n[2]})",
        "TTTTB",
        "hffhB",
    ),
    **{
        name: case(
            f"if (n[3]) SoftmaxFlashV2<T, true{more}>(a, b, c, a, d, b, c, e, SHAPE); "
            f"else SoftmaxFlashV2<T, false{more}>(a, b, c, a, d, b, c, e, SHAPE)",
            "TTTTB",
            "hffhB",
        )
        for name, more in {"v2": "", "fractal": ", false, false, true", "dense": ", false, false, false, DENSE"}.items()
    },
}


@rooms
@with_sums
@pytest.mark.parametrize("form", FLASH)
def test_the_flash_forms_go_on_from_earlier_columns(form, dtype, kept, room):
    first, second = normal((2, 37, 80), dtype)
    shaped = (lambda values, dtype: values.ravel().astype(dtype)) if form == "dense" else blocks
    stored = fractals if form == "fractal" else np.asarray
    work, tiling = softmax_setup("update" if form == "v1" else "v2", first, kept, room)
    work = temp(16 * len(work)) if form == "dense" and room == "least" else work
    sums, factors = shaped(np.zeros(37), kept), shaped(np.zeros(37), dtype)
    _, *running, _, _ = FLASH[form](stored(first), sums, sums, factors, work, n=(37, 80, 80, 0), tiling=tiling)
    y, total, peak, factors, _ = FLASH[form](stored(second), *running, factors, work, n=(37, 80, 80, 1), tiling=tiling)
    early, late = wide(first, second)
    top = np.maximum(early, late).max(1, keepdims=True)
    exact = (before := np.exp(early - top).sum(1, keepdims=True)) + np.exp(late - top).sum(1, keepdims=True)
    close(y, stored(np.exp(late - top) / (exact if form == "v1" else 1)), 1e-2)
    close(total.reshape(37, -1), exact)
    close(peak.reshape(37, -1), top)
    close(factors.reshape(37, -1), before / exact if form == "v1" else np.exp(early.max(1, keepdims=True) - top), 1e-2)


OWN_MAXIMA = case("SoftmaxFlashV2<T, true, false, false, false, DENSE>(a, e, b, c, a, d, b, c, SHAPE)", "fffff")
UNCHECKED = case("SoftmaxFlashV2<T, false, false, false, false, UNCHECKED>(a, b, c, a, b, b, c, SHAPE)", "fff")
CONSTANT = BENCH.case(
    "constexpr SoftMaxTiling tiling = SoftMaxFlashV2TilingFunc({96, 512, 96, 512}, 2, 4, 60000, true, true); "
    "for (int i = 0; i < 16; ++i) a.SetValue(i, reinterpret_cast<const uint32_t*>(&tiling)[i])",
    "i",
)


def test_the_second_form_can_give_its_own_maxima_and_can_trust_its_tiling():
    x, ones = normal((24, 72), np.float32), np.ones(24, np.float32)
    options = {"n": (24, 72, 70), "tiling": softmax_setup("v2", x, np.float32, "most")[1]}
    *_, peak, _, own = OWN_MAXIMA(x, ones, ones * 5, ones, ones, **options)
    assert (own == x[:, :70].max(1)).all() and (peak == np.maximum(own, 5)).all()
    assert rule_broken(UNCHECKED, x, x, x, n=(24, 64, 64), tiling=options["tiling"]) == "argument.library-tiling"


def test_a_kernel_makes_the_tiling_that_the_host_would():
    assert list(CONSTANT(np.zeros(16, np.int32))[0]) == list(
        tilers.softmax("v2 basic", (96, 512), 60000, 2, 4).values()
    )


V3 = BENCH.case(
    "SoftmaxFlashV3<half, float, true>(a, b, c, d, a, e, b, c, d, f, "
    "TILING(SoftMaxTiling), {8, 512, 8, 512, 3, 8, 0.75f})",
    "hfffhB",
)
V3_FIRST = BENCH.case(
    "SoftmaxFlashV3<half, float>(a, b, c, d, a, e, b, c, d, TILING(SoftMaxTiling), {8, n[0], 8, n[0]})", "hfffh"
)


def test_the_third_flash_form():
    x, (mean, total, peak) = normal((8, 512), np.float16), RNG.uniform(1, 2, (3, 8, 1))
    work, tiling = softmax_setup("v3", x, np.float32, "least")
    given = *(blocks(each, np.float32) for each in (mean, total, peak)), blocks(mean, np.float16)
    results, (exact,) = V3(x, *given, work, tiling=tiling, notes=["portability.manual-or-library"]), wide(x)
    own = exact.mean(1, keepdims=True)
    levelled = exact - 3 * (own - exact.reshape(8, 8, 64).mean(2).repeat(64, 1))
    merged = (own + 2 * mean) / 3
    now, before = levelled + 3 * (own - merged), peak + 3 * (mean - merged)
    top = np.maximum(now.max(1, keepdims=True), before)
    sums = np.exp(before - top) * total + np.exp(now - top).sum(1, keepdims=True)
    for actual, expected in zip(results, (np.exp(now - top), merged, sums, top, np.exp(before - top)), strict=False):
        close(actual, expected)
    longer = normal((8, 1024), np.float16)
    tiling = softmax_setup("v3", longer, np.float32, "most")[1]
    close(V3_FIRST(longer, *given, n=[1024], tiling=tiling)[1], wide(longer)[0].mean(1, keepdims=True))
    assert rule_broken(V3_FIRST, longer, *given, n=[1024]) == "argument.library-tiling"
    assert rule_broken(V3_FIRST, x, *given, n=[448]) == "argument.library-flash-v3"


GRAD = BENCH.case("SoftmaxGrad<T>(a, b, c, d, TILING(SoftMaxTiling), false, {n[0], n[1], n[0], n[2]})", "TTTB")
FRONT = case("SoftmaxGradFront<T, false, true>(a, b, c, SHAPE)", "TTT")


@rooms
@floats
def test_the_gradient_of_softmax(dtype, room):
    dy, y = normal((2, 32, 144), dtype, 0.5)
    work, tiling = softmax_setup("grad", y, dtype, room)
    grad, exact = wide(dy, y)
    sums = (grad * exact).sum(1, keepdims=True)
    close(GRAD(y * 0, dy, y, work, n=(32, 144, 144), tiling=tiling)[0], (grad - sums) * exact)
    close(FRONT(blocks(np.zeros(32), dtype), fractals(dy), fractals(y), n=(32, 144, 144))[0], sums)


ADJUST = BENCH.case("c.SetValue(0, AdjustSoftMaxRes<T, float>(a, b, n[0], (T)0.5f, {4, 32, 4, 32}))", "Tfi")


@floats
def test_adjusting_the_rows_that_were_wholly_masked(dtype):
    x, peak, answer = (
        normal((4, 32), dtype),
        blocks(np.array([1, -np.inf, 2, -np.inf]), np.float32),
        np.zeros(8, np.int32),
    )
    y, _, found = ADJUST(x, peak, answer, n=[0xFF800000])
    assert found[0] and (y[::2] == x[::2]).all() and (y[1::2] == 0.5).all()
    y, _, found = ADJUST(x, peak, answer + 1, n=[0])
    assert not found[0] and (y == x).all()


def normalised(x, axis=-1, epsilon=0.125):
    mean, variance = x.mean(axis, keepdims=True), x.var(axis, keepdims=True)
    return (x - mean) / np.sqrt(variance + epsilon), mean.squeeze(axis), variance.squeeze(axis)


LAYER = BENCH.case("LayerNorm<T>(a, b, c, a, d, e, f, (T)0.125f, TILING(LayerNormTiling))", "TTTTTB")
DEEP = BENCH.case("DeepNorm<T>(a, b, c, d, e, g, f, h, (T)1.5f, (T)0.125f, TILING(DeepNormTiling))", "TTTTTTTB")
RMS = BENCH.case("RmsNorm<T>(a, a, b, c, (T)0.125f, TILING(RmsNormTiling))", "TTB")
SPENT = BENCH.case(
    "LayerNorm<T, true>(a, b, c, d, e, e, 0.125f, TILING(LayerNormTiling)); a.SetValue(d.GetValue(0) > 0, 1.0f)",
    "fffff",
)


@rooms
@floats
def test_the_norms_of_rows(dtype, room):
    (x, residual), (gamma, beta), stats = normal((2, 21, 80), dtype), normal((2, 80), dtype, 1), np.zeros(21, dtype)
    exact, size, shape = wide(x, residual, gamma, beta), x.itemsize, (3, 7, 80)
    length = getattr(sizes.layer_norm(21, 80, size, False), room)
    tiling = tilers.layer_norm((*shape, 75), length, size, False)
    y, mean, variance, *_ = LAYER(x, stats, stats, gamma, beta, temp(length), tiling=tiling)
    z, *moments = normalised(exact[0][:, :75])
    close(y[:, :75], z * exact[2][:75] + exact[3][:75])
    close(np.array([mean, variance]), moments)
    tiling = tilers.deep_norm(shape, shape, length, size, False, False)
    y, mean, variance, *_ = DEEP(x * 0, stats, stats, x, residual, gamma, beta, temp(length), tiling=tiling)
    z, *moments = normalised(1.5 * exact[0] + exact[1])
    close(y, z * exact[2] + exact[3])
    close(np.array([mean, variance]), moments)
    length = getattr(sizes.rms_norm(21, 80, size), room)
    y = RMS(x, gamma, temp(length), tiling=tilers.rms_norm(shape, shape, length, size, False))[0]
    close(y, exact[0] / np.sqrt((exact[0] ** 2).mean(1, keepdims=True) + 0.125) * exact[2])


def test_a_reused_source_is_lost_and_an_empty_tiling_is_refused():
    x = normal((8, 64), np.float32)
    assert rule_broken(SPENT, *[x] * 5, tiling=tilers.layer_norm((1, 8, 64, 64), 8192, 4, True)).startswith("undefined")
    assert rule_broken(SPENT, *[x] * 5) == "argument.library-shape"


MATRIX = BENCH.case(
    "LayerNorm<float, T>(a, b, c, d, e, f, 0.125f, g, {21, 75, 80}, TILING(LayerNormSeparateTiling))", "TffTffB"
)
NORMALIZE = BENCH.case("Normalize<T, T, false, NLCFG_NOBETA>(a, b, c, d, e, f, {}, g, 0.125f, {21, 75, 80})", "TfffTTB")


@rooms
@floats
def test_the_norm_of_a_matrix_and_its_second_half(dtype, room):
    x, (gamma, beta), stats = normal((21, 80), dtype), normal((2, 80), np.float32, 1), np.zeros(21, np.float32)
    z, mean, variance = normalised(wide(x[:, :75])[0])
    length = getattr(sizes.layer_norm_rstd(21, 75, x.itemsize, x.itemsize), room)
    tiling = tilers.layer_norm_rstd((21, 75), length, x.itemsize)
    y, *found = MATRIX(x * 0, stats, stats, x, gamma, beta, temp(length), tiling=tiling)[:3]
    close(y[:, :75], z * gamma[:75] + beta[:75])
    close(np.array(found), [mean, (variance + 0.125) ** -0.5])
    y, rstd, *_ = NORMALIZE(x * 0, stats, *np.array([mean, variance], np.float32), x, gamma.astype(dtype), temp(length))
    close(y[:, :75], z * gamma[:75].astype(dtype))
    close(rstd, (variance + 0.125) ** -0.5)


GROUP = BENCH.case("GroupNorm<T>(a, b, c, d, e, f, g, (T)0.125f, TILING(GroupNormTiling))", "TTTTTTB")
BATCH = BENCH.case("BatchNorm<T>(a, b, c, a, d, e, f, (T)0.125f, TILING(BatchNormTiling))", "TTTTTB")


@rooms
@floats
def test_the_norms_of_groups_and_of_columns(dtype, room):
    x, (gamma, beta), stats = normal((2, 21, 16), dtype), normal((2, 21), dtype, 1), np.zeros((2, 7), dtype)
    length = getattr(sizes.group_norm((2, 21, 3, 5), 7, x.itemsize, False), room)
    tiling = tilers.group_norm((2, 21, 3, 5), 7, length, x.itemsize, False)
    y, mean, variance, *_ = GROUP(x * 0, stats, stats, x, gamma, beta, temp(length), tiling=tiling)
    z, *moments = normalised(wide(x[..., :15])[0].reshape(2, 7, 45))
    close(y[..., :15], z.reshape(2, 21, 15) * gamma[:, None] + beta[:, None])
    close(np.array([mean, variance]), moments)
    x, stats = normal((21, 96), dtype), np.zeros(96, dtype)
    length = getattr(sizes.batch_norm(21, 96, x.itemsize, False), room)
    tiling = tilers.batch_norm((32, 2, 48), (21, 2, 48), length, x.itemsize, False)
    y, mean, variance, *_ = BATCH(x, stats, stats, gamma, beta, temp(length), tiling=tiling)
    z, *moments = normalised(wide(x)[0], 0)
    close(y, z * gamma[:, None] + beta[:, None])
    close(np.array([mean, variance]), moments)


BACKWARD = BENCH.case("LayerNormGrad<T>(a, b, c, d, e, f, g, (T)0.125f, TILING(LayerNormGradTiling))", "TTTTTTT")
WEIGHTS = BENCH.case("LayerNormGradBeta<T>(a, b, c, d, e, TILING(LayerNormGradBetaTiling))", "TTTTB")


@floats
def test_the_gradients_of_layer_norm(dtype):
    (x, dy), gamma, shape = normal((2, 21, 48), dtype), normal(48, dtype, 1), (3, 7, 48, 48)
    exact, grad = wide(x, dy)
    z, mean, variance = normalised(exact)
    tiling = tilers.layer_norm_grad(shape, 9000, x.itemsize, False)
    dx, kept, *_ = BACKWARD(x, x, dy, x, variance.astype(dtype), mean.astype(dtype), gamma, tiling=tiling)
    loss = lambda x: (normalised(x)[0] * gamma * grad).sum(1)  # noqa: E731
    close(dx, np.transpose([(loss(exact + step) - loss(exact - step)) / 2e-6 for step in np.eye(48) * 1e-6]), 2)
    close(kept, z)
    length = sizes.layer_norm_grad_beta(21, 48, x.itemsize).least
    d_gamma, d_beta, *_ = WEIGHTS(
        gamma, gamma, kept, dy, temp(length), tiling=tilers.layer_norm_grad_beta(shape, length, x.itemsize)
    )
    close(np.array([d_gamma, d_beta]), [(grad * kept).sum(0), grad.sum(0)], 4)


UPDATE = BENCH.case("WelfordUpdate<T, float, false, IN_PLACE>(b, c, d, e, a, f, {1, 208, n[0], 1.0f / n[1]})", "TffffB")
FINALIZE = BENCH.case(
    "WelfordFinalize(a, b, c, d, {4, 208, 4, n[0], n[1], 208 - n[0], 1.0f / 208, 1.0f / n[2]})", "ffff"
)
COUNTED = BENCH.case("WelfordFinalize(a, b, c, d, e, f, {4, 208, 0, 0, 0, 0, 0, 1.0f / n[0]})", "ffffiB")


@floats
@pytest.mark.parametrize("last", [208, 70])
def test_welford_gives_the_moments_of_a_long_row(dtype, last):
    x, state, out = normal((4, 208), dtype), np.zeros((2, 208), np.float32), np.ones(8, np.float32)
    for turn in range(4):
        state = UPDATE(
            x[turn], out.repeat(26), out.repeat(26), *state, temp(768), n=(last if turn == 3 else 208, turn + 1)
        )[1:3]
    (exact,), counts = wide(x.ravel()[: 624 + last]), (3 + (np.arange(208) < last)).astype(np.int32)
    for results in (
        FINALIZE(out, out, *state, n=(last, 3, len(exact))),
        COUNTED(out, out, *state, counts, temp(1024), n=[len(exact)]),
    ):
        close(np.array(results[:2]), np.pad([[exact.mean()], [exact.var()]], ((0, 0), (0, 7))))
