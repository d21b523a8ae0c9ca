"""The vector functions of asc.adv, against float64."""

import numpy as np
import pytest
import torch

import npusim
from npusim import asc
from npusim.asc import adv

ALL = asc.PipeID.PIPE_ALL
RNG = np.random.default_rng(7)
WIDE = np.concatenate(
    [RNG.uniform(-12, 12, 900), np.geomspace(1e-4, 6e4, 200), -np.geomspace(1e-4, 6e4, 200), [0, 1, -1]]
)
OF_TORCH = ("frac", "erf", "erfc", "lgamma", "digamma")
REFERENCES = {
    **{name: getattr(np, name) for name in "ceil floor round trunc sign log sin cos tan sinh cosh tanh".split()},
    **{f"a{name}": getattr(np, f"arc{name}") for name in "sin cos tan sinh cosh tanh".split()},
    **{name: lambda x, name=name: getattr(torch.tensor(x), name)().numpy() for name in OF_TORCH},
}
NEAR_ROOTS = ("lgamma", "digamma")  # their error is absolute there
floats = pytest.mark.parametrize("dtype", [np.float16, np.float32])


@asc.jit(auto_sync=False)
def kernel(workspace, body: asc.ConstExpr, arrays: asc.ConstExpr):
    whole, pipe, start, places = asc.GlobalTensor(), asc.TPipe(), 0, []
    whole.set_global_buffer(workspace)
    for array in arrays:
        buffer, length = asc.TBuf(), -(-array.nbytes // 32) * 32
        pipe.init_buffer(buffer, length)
        asc.data_copy(buffer.get(asc.uint8), whole[start:], length)
        places.append((buffer, start, length, buffer.get(asc.DataType(array.dtype.name), array.size)))
        start += length
    asc.pipe_barrier(ALL)
    body(*(place[-1] for place in places))
    asc.pipe_barrier(ALL)
    for buffer, start, length, _ in places:
        asc.data_copy(whole[start:], buffer.get(asc.uint8), length)


def in_ub(body, *arrays):
    """Run `body` on copies of the arrays in UB, and return what they hold afterwards."""
    parts = [np.pad(array.ravel().view(np.uint8), (0, -array.nbytes % 32)) for array in arrays]
    memory = np.concatenate(parts)
    with npusim.Device(ignore=["portability", "non-finite", "type"]):
        run = kernel[1](memory, body, arrays)
    assert not run.findings, "\n".join(map(str, run.findings))
    parts = np.split(memory, np.cumsum([len(part) for part in parts]))
    return [part[: a.nbytes].view(a.dtype).reshape(a.shape) for part, a in zip(parts, arrays, strict=False)]


def fault_of(body, *arrays):
    with pytest.raises(npusim.KernelError) as caught:
        in_ub(body, *arrays)
    return caught.value.findings[0]


def assert_close(actual, exact, atol=0.0):
    with np.errstate(all="ignore"):
        expected = exact.astype(actual.dtype)
    rtol = 1e-3 if actual.dtype == np.float16 else 1e-5
    np.testing.assert_allclose(actual, expected, rtol=rtol, atol=max(atol, float(np.finfo(actual.dtype).tiny)))


@floats
@pytest.mark.parametrize("name", REFERENCES)
def test_maths_over_the_whole_range(name, dtype):
    x = (WIDE / (12 if name in ("asin", "acos", "atanh") else 1)).astype(dtype)
    with np.errstate(all="ignore"):
        exact = REFERENCES[name](x.astype(np.float64))
    assert_close(in_ub(getattr(adv, name), np.zeros_like(x), x)[0], exact, 5e-6 * (name in NEAR_ROOTS))


@pytest.mark.parametrize("name", ["tanh", "atan", "erf", "erfc", "asinh", "cosh", "sinh", "floor", "log"])
def test_infinities_and_nan(name):
    x = np.array([np.inf, -np.inf, np.nan], np.float32)
    with np.errstate(all="ignore"):
        assert_close(in_ub(getattr(adv, name), np.zeros_like(x), x)[0], REFERENCES[name](x.astype(np.float64)))


@pytest.mark.parametrize("temp_bytes", [1280, 4096, 60000])
def test_only_count_elements_are_written_whatever_the_temp(temp_bytes):
    x, temp = WIDE.astype(np.float32), np.zeros(temp_bytes, np.uint8)
    y, kept, _ = in_ub(lambda y, x, temp: adv.atan(y, x, 1001, temp), np.full_like(x, 7), x, temp)
    assert_close(y, np.append(np.arctan(x[:1001].astype(np.float64)), [7] * (len(x) - 1001)))
    assert (kept == x).all()


@pytest.mark.parametrize("terms", [0, 2, 12])
def test_exp_takes_so_many_terms(terms):
    x = RNG.uniform(-20, 20, 100).astype(np.float32)
    whole, fraction = np.divmod(x.astype(np.float64), 1)
    exact = np.exp(whole) * (1 + fraction + fraction**2 / 2 if terms == 2 else np.exp(fraction))
    assert_close(in_ub(lambda y, x: adv.exp(y, x, 100, terms), np.zeros_like(x), x)[0], exact)


@floats
def test_power(dtype):
    x, y = np.array(np.meshgrid([-3, -1, -0.5, 0, 0.3, 1, 2, 7.5], [-3, -2, -0.5, 0, 1, 1.7, 4]), dtype)
    with np.errstate(all="ignore"):
        assert_close(in_ub(adv.power, np.zeros_like(x), x, y)[0], x.astype(np.float64) ** y)


def test_power_of_integers():
    x, y = np.array(np.meshgrid([-7, -2, -1, 0, 1, 2, 3], [-3, -2, 0, 1, 2, 5, 11]), np.int32)
    expected = np.where(y >= 0, x ** abs(y), (abs(x) == 1) * x ** abs(y))
    np.testing.assert_array_equal(in_ub(adv.power, np.zeros_like(x), x, y)[0], expected)


@pytest.mark.parametrize("dtype", [np.int16, np.uint16])
def test_xor(dtype):
    x, y = RNG.integers(0, 1 << 16, (2, 300)).astype(dtype)
    np.testing.assert_array_equal(in_ub(adv.xor, np.zeros_like(x), x, y)[0], x ^ y)


@pytest.mark.parametrize(("target", "source"), [(np.float16, np.float16), (np.float32, np.float16), (np.float32,) * 2])
def test_axpy(target, source):
    y, x = RNG.uniform(1, 2, 200).astype(target), RNG.uniform(1, 2, 200).astype(source)
    assert_close(in_ub(lambda y, x: adv.axpy(y, x, 2.5), y, x)[0], y + 2.5 * x.astype(np.float64))


@floats
def test_quant_works_in_half_and_saturates(dtype):
    x = RNG.uniform(-90, 90, 700).astype(dtype)
    expected = np.clip(np.rint(x.astype(np.float16) * np.float16(1.7) + np.float16(0.9)), -128, 127)
    y, _ = in_ub(lambda y, x: adv.quant(y, x, 1.7, 0.9), np.zeros(700, np.int8), x)
    np.testing.assert_array_equal(y, expected)


def test_overlap_is_an_error_where_the_vendor_forbids_it():
    x = np.full(4096, 1.5, np.float16)
    for body in (
        lambda x: adv.tanh(x, x),
        lambda x: adv.sin(x[64:], x, 128),
        lambda x: adv.power(x, x[1024:], x, 64),
        lambda x: adv.cos(x, x[64:], 64, x[64:]),
    ):
        finding = fault_of(body, x)
        assert (finding.kind, finding.file, finding.line) == ("overlap", __file__, body.__code__.co_firstlineno)
    assert (in_ub(lambda x: adv.round(x, x), x)[0] == 2).all()
    assert (in_ub(lambda x: adv.floor(x[64:], x, 64), x)[0][64:128] == 1).all()


def test_no_room_to_work_in():
    x, filler = np.ones(64, np.float32), np.zeros(191 * 1024, np.uint8)
    assert fault_of(lambda y, x, _: adv.erf(y, x), x, x, filler).kind == "capacity"


def test_the_temp_buffer_is_left_undefined():
    def body(y, x, temp):
        adv.sin(y, x, temp_buffer=temp)
        asc.pipe_barrier(ALL)
        y[temp.get_value(0) :]

    x = np.ones(64, np.float32)
    assert fault_of(body, x, x, np.zeros(8192, np.uint8)).kind == "undefined"


def softmax_of(shape, width, fractal=False, in_place=False):
    def body(y, total, peak, x):
        x.set_shape_info(asc.ShapeInfo(shape, (*shape[:-1], width)))
        adv.softmax(x if in_place else y, total, peak, x, adv.SoftmaxTiling(), data_format_nz=fractal)

    return body


@pytest.mark.parametrize(("dtype", "kept"), [(np.float16, np.float16), (np.float16, np.float32), (np.float32,) * 2])
@pytest.mark.parametrize("form", ["plain", "in_place", "fractal"])
@pytest.mark.parametrize(("rows", "pitch", "width"), [(1, 16, 3), (300, 16, 16), (9, 208, 200), (3, 4112, 4100)])
def test_softmax(rows, pitch, width, form, dtype, kept):
    x = RNG.normal(0, 3, (rows, pitch)).astype(dtype)
    x[:, width:] = 12  # padding, which must not count
    blocks = np.zeros((rows, 32 // np.dtype(kept).itemsize), kept)
    stored = x.reshape(rows, -1, 16).swapaxes(0, 1).copy() if form == "fractal" else x
    body = softmax_of((1, rows, pitch), width, form == "fractal", form == "in_place")
    y, total, peak, source = in_ub(body, np.zeros_like(stored), blocks, blocks, stored)
    y = {"plain": y, "in_place": source, "fractal": y.swapaxes(0, 1).reshape(rows, pitch)}[form]
    exact = x[:, :width].astype(np.float64)
    assert_close(y[:, :width], torch.tensor(exact).softmax(1).numpy())
    assert_close(peak, blocks + exact.max(1, keepdims=True))
    assert_close(total, blocks + np.exp(exact - exact.max(1, keepdims=True)).sum(1, keepdims=True))


def test_softmax_needs_a_shape_of_whole_blocks():
    x = np.ones(64, np.float32)
    assert "set_shape_info" in fault_of(lambda *tensors: adv.softmax(*tensors, adv.SoftmaxTiling()), x, x, x, x).fix
    assert fault_of(softmax_of((2, 12), 12), x, x, x, x).kind == "alignment"


@floats
@pytest.mark.parametrize(("rows", "pitch", "width"), [(1, 16, 16), (70, 80, 75), (3, 4096, 4096)])
def test_rmsnorm(rows, pitch, width, dtype):
    x, gamma = RNG.normal(0, 2, (rows, pitch)).astype(dtype), RNG.normal(1, 1, pitch).astype(dtype)
    tiling = adv.RmsNormTiling(h_length=pitch, original_h_length=width, reciprocal_of_h_length=1 / width)
    tiling.main_bs_length, tiling.loop_round, tiling.tail_bs_length = 4, *divmod(rows, 4)
    y = in_ub(lambda y, x, gamma: adv.rmsnorm(y, x, gamma, 0.125, tiling), np.zeros_like(x), x, gamma)[0]
    exact = x[:, :width].astype(np.float64)
    assert_close(y[:, :width], exact / np.sqrt((exact**2).mean(1, keepdims=True) + 0.125) * gamma[:width])


@floats
def test_concat_sort_and_extract(dtype):
    def body(values, order, scores, indices, pairs, alias):
        adv.concat(alias, scores, pairs, 2)
        asc.sort32(pairs, alias, indices, 1)
        asc.pipe_barrier(ALL)
        adv.extract(values, order, pairs, 1)

    scores, indices = RNG.permutation(32).astype(dtype), np.arange(64, dtype=np.uint32)
    values, order, *_ = in_ub(body, scores, indices, scores, indices, np.zeros(256, dtype), scores * 0)
    np.testing.assert_array_equal(values, np.arange(32)[::-1])
    np.testing.assert_array_equal(order[:32], np.argsort(-scores))
