"""Wrong outputs fail and right ones pass, whatever their size, scale and type."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from ml_dtypes import bfloat16

from npusim.errors import InputError
from npusim.reference import compare

TYPES = [np.float16, bfloat16, np.float32]
SEEDS = st.integers(0, 2**32)


def softmax(x):
    powers = np.exp(x - x.max(-1, keepdims=True))
    return powers / powers.sum(-1, keepdims=True, dtype=np.promote_types(x.dtype, np.float32)).astype(x.dtype)


def planted(right, random):
    """Each fault in the whole output, and in one row of it."""
    rows, width = right.shape
    tile = min(width // 2, 128)
    start, row = tile * random.integers(width // tile), random.integers(rows)
    faults = {
        "zeros": 0 * right,
        "a constant": np.full_like(right, right.mean()),
        "3% too large": 1.03 * right,
        "3% too small": 0.97 * right,
        "shifted": np.roll(right, 1, -1),
        "a tile missing": np.where((np.arange(width) - start) // tile == 0, 0, right),
    }
    yield from faults.items()
    for name, wrong in faults.items():
        yield f"{name} in one row", np.where(np.arange(rows)[:, None] == row, wrong, right)


def check(computed, expected, dtype, random):
    assert (comparison := compare(computed.astype(dtype), expected)), str(comparison)
    assert [name for name, wrong in planted(expected, random) if compare(wrong.astype(dtype), expected)] == []


@pytest.mark.parametrize("dtype", TYPES)
@pytest.mark.parametrize("width", [8, 9, 33, 128, 203, 1024, 4096, 32768])
@pytest.mark.parametrize("sharpness", [0.1, 1, 2])
def test_softmax(dtype, width, sharpness):
    random = np.random.default_rng(width)
    x = (sharpness * random.standard_normal((3, width))).astype(dtype)
    check(softmax(x.astype(np.float32)), softmax(x.astype(np.float64)), dtype, random)


@settings(max_examples=60)
@given(st.sampled_from(TYPES), st.integers(8, 600), st.integers(1, 2000), st.integers(-9, 6), SEEDS)
def test_products_whose_rows_differ_in_scale(dtype, width, depth, exponent, seed):
    random = np.random.default_rng(seed)
    a = random.standard_normal((4, depth)) * 2.0 ** (exponent + np.arange(0, 8, 2)[:, None]) / depth**0.5
    a, b = a.astype(np.float32), random.standard_normal((depth, width), np.float32)
    check(a @ b, a.astype(np.float64) @ b, dtype, random)


@settings(max_examples=60)
@given(st.sampled_from(TYPES), st.integers(16, 128), st.integers(1, 3000), SEEDS)
def test_attention_with_rounded_probabilities(dtype, width, keys, seed):
    random = np.random.default_rng(seed)
    seen = np.arange(keys) < np.array([[1], [3], [40], [keys]])
    p, v = np.exp(random.standard_normal((4, keys)) - 4) * seen, random.standard_normal((keys, width))
    total = p.sum(-1, keepdims=True)
    check(p.astype(dtype).astype(float) @ v / total, p @ v / total, dtype, random)


@pytest.mark.parametrize("sharpness", [1, 3])
def test_a_softmax_with_every_step_in_float16_passes(sharpness):
    x = (sharpness * np.random.default_rng(0).standard_normal((8, 2048))).astype(np.float16)
    assert compare(softmax(x), softmax(x.astype(np.float64)))


@pytest.mark.parametrize("dtype", TYPES)
@pytest.mark.parametrize("huge", [6e4, -1e4, -np.inf])
def test_outliers_and_mask_fills_hide_nothing(dtype, huge):
    expected = np.random.default_rng(0).uniform(1, 2, 256)
    expected[slice(5, 6) if huge > 0 else slice(1, None, 2)] = huge
    actual = expected.astype(dtype)
    assert compare(actual, expected)
    actual[6] = 0
    assert np.flatnonzero(compare(actual, expected).outside).tolist() == [6]


@pytest.mark.parametrize("dtype", [bfloat16, np.float32])
def test_the_small_end_of_a_long_ramp_counts(dtype):
    expected = np.arange(1_000_000.0)
    assert compare(expected.astype(dtype), expected)
    assert not compare(np.where(expected < 8, 0, expected).astype(dtype), expected)


def test_the_vanishing_tail_of_a_float32_formula_passes():
    def gelu(x):
        return x * (1 + np.tanh(0.8 * x + 0.036 * x**3)) / 2

    x = np.linspace(-8, 8, 4096, dtype=np.float32)
    assert compare(gelu(x), gelu(x.astype(np.float64)))


def test_integers_are_exact_and_complex_numbers_refused():
    assert not compare(np.int64([2**60 + 1]), np.int64([2**60]))
    assert compare(np.int32([7]), [8], atol=1)
    with pytest.raises(InputError, match="real"):
        compare(np.complex64([1j]), np.complex64([2j]))


@pytest.mark.parametrize("shape", [(), (0,), (0, 9), (9, 0), (1,), (40, 1), (40, 8)])
def test_small_and_empty_shapes(shape):
    expected = np.full(shape, 1e-3)
    assert compare(expected.astype(np.float16), expected)
    assert compare(np.zeros(shape, np.float16), expected).wrong == expected.size
