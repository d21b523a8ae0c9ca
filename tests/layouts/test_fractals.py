import ml_dtypes
import numpy as np
import pytest
from by_index import fractals, random_bits
from hypothesis import given, settings
from hypothesis import strategies as st

from npusim import layouts
from npusim.errors import InputError

C0 = {np.int8: 32, ml_dtypes.float8_e5m2: 32, ml_dtypes.bfloat16: 16, np.float32: 8, np.int64: 4, ml_dtypes.int4: 64}
SIZES = st.one_of(st.integers(0, 70), st.sampled_from([16, 32, 64, 300]))


@pytest.mark.parametrize("name", ["NZ", "ZZ", "ZN"])
@settings(max_examples=150)
@given(st.lists(st.integers(1, 2), max_size=2), SIZES, SIZES, st.sampled_from(list(C0)))
def test_agrees_with_the_offset_formulas_and_returns(name, lead, rows, cols, dtype):
    x = random_bits((*lead, rows, cols), dtype)
    got = layouts.convert(x, "ND", name)
    assert (got.dtype, got.shape[-2:]) == (x.dtype, (16, C0[dtype]))
    assert got.tobytes() == fractals(x, name, C0[dtype]).tobytes()
    for stored, shape in ((got, (rows, cols)), (got.ravel(), x.shape)):
        back = layouts.convert(stored, name, "ND", shape=shape)
        assert (back.shape, back.tobytes()) == (x.shape, x.tobytes())


@pytest.mark.parametrize("name", ["NZ", "ZZ", "ZN"])
def test_a_matrix_that_threads_share(name):
    x = random_bits((1030, 2500), np.float16)
    got = layouts.convert(x, "nd", name.lower())
    assert got.tobytes() == fractals(x, name, 16).tobytes()
    assert layouts.convert(got, name, "ND").tobytes() == np.pad(x, [(0, 10), (0, 12)]).tobytes()


def test_l0c_has_16_columns_of_float32():
    x = random_bits((20, 40), np.float32)
    got = layouts.convert(x, "ND", "FRACTAL_NZ", c0=16)
    assert (got.shape, got.tobytes()) == ((3, 2, 16, 16), fractals(x, "NZ", 16).tobytes())
    assert layouts.convert(got, "NZ", "ND", shape=(20, 40)).tobytes() == x.tobytes()


def test_one_strip_is_a_view_both_ways():
    x = np.zeros((64, 16), np.float16)
    assert np.shares_memory(layouts.convert(layouts.convert(x, "ND", "NZ"), "NZ", "ND"), x)


@pytest.mark.parametrize(
    ("shape", "source", "target", "options", "message"),
    [
        ((5,), "ND", "NZ", {}, "2 axes"),
        ((512,), "NZ", "ND", {}, "needs shape"),
        ((2, 1, 16, 16), "NZ", "ND", {"shape": (32, 16)}, r"is \(1, 2, 16, 16\) in NZ"),
        ((2, 1, 16, 16), "NZ", "ZN", {}, "through ND"),
    ],
)
def test_bad_input_is_named(shape, source, target, options, message):
    with pytest.raises(InputError, match=message):
        layouts.convert(np.zeros(shape, np.float16), source, target, **options)


@pytest.mark.parametrize("lead", [(), (1,), (3,)])
@pytest.mark.parametrize("c0", [8, 16])
def test_strips_say_their_own_c0(lead, c0):
    """vllm-ascend keeps NZ as [..., columns / c0, rows, c0]."""
    matrices = random_bits((*lead, 48, 32), np.int32)
    strips = np.ascontiguousarray(matrices.reshape(*lead, 48, -1, c0).swapaxes(-2, -3))
    np.testing.assert_array_equal(layouts.convert(strips, "NZ", "ND", shape=(48, 32)), matrices, strict=True)


def test_a_last_axis_that_may_be_c0_is_asked_about():
    matrix = random_bits((48, 32), np.int32)
    rows = layouts.convert(matrix, "ND", "NZ", c0=16).reshape(-1, 16)
    with pytest.raises(InputError, match="c0 of 16 or 8"):
        layouts.convert(rows, "NZ", "ND", shape=(48, 32))
    assert np.array_equal(layouts.convert(rows, "NZ", "ND", shape=(48, 32), c0=16), matrix)
