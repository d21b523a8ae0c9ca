"""The everyday operators agree with NumPy, and run without an error or a warning."""

import math

import ml_dtypes
import numpy as np
import pytest

import npusim
from npusim.kernels.basic.elementwise import cast, elementwise, swiglu
from npusim.kernels.basic.multiplication import matmul
from npusim.kernels.basic.rowwise import rms_norm, softmax
from npusim.kernels.basic.transposition import transpose

BF16 = ml_dtypes.bfloat16
TOLERANCE = {np.float32: 1e-5, np.float16: 2e-3, BF16: 1.6e-2}


@pytest.fixture(autouse=True)
def clean_runs():
    with npusim.Device() as device:
        yield
    assert [str(finding) for run in device.runs for finding in run.findings if finding.severity != "note"] == []


def normal(shape, dtype=np.float32, seed=0):
    return (np.random.default_rng(seed).standard_normal(shape) * 3).astype(dtype)


def exact(x):
    return x.astype(np.float64)


def assert_close(result, expected, dtype):
    assert result.dtype == dtype
    np.testing.assert_allclose(exact(result), expected, rtol=TOLERANCE[dtype], atol=TOLERANCE[dtype])


@pytest.mark.parametrize(
    ("name", "function"),
    {
        "sigmoid": lambda x: 1 / (1 + np.exp(-x)),
        "silu": lambda x: x / (1 + np.exp(-x)),
        "fast_gelu": lambda x: x / (1 + np.exp(-1.702 * x)),
        "gelu": lambda x: x * (1 + np.vectorize(math.erf)(x / math.sqrt(2))) / 2,
        "gelu_tanh": lambda x: x * (1 + np.tanh(math.sqrt(2 / math.pi) * (x + 0.044715 * x**3))) / 2,
        "exp": np.exp,
    }.items(),
)
def test_functions_of_one_tensor(name, function):
    x = normal(20_011)
    assert_close(elementwise(name, x, cores=2), function(exact(x)), np.float32)


@pytest.mark.parametrize(
    ("shape", "other", "dtype"),
    [
        ((3, 7001), (3, 7001), np.float16),
        ((300, 37), (37,), BF16),
        ((3, 9001), (9001,), np.float32),
        ((4, 19, 101), (1, 19, 1), np.float16),
        ((5, 3001), (), np.float32),
        ((1,), (1,), np.float32),
    ],
)
def test_broadcasting(shape, other, dtype):
    x, y = normal(shape, dtype), np.asarray(normal(other, dtype, seed=1))
    assert_close(elementwise("mul", x, y, cores=3), exact(x) * exact(y), dtype)


def test_integers_and_mixed_types():
    x, y = normal(999, np.int8), normal(999, np.int8, seed=1)
    np.testing.assert_array_equal(elementwise("maximum", x, y), np.maximum(x, y))
    x, y = normal(999), normal(999, BF16, seed=1)
    np.testing.assert_array_equal(elementwise("add", x, y), x + y.astype(np.float32))


@pytest.mark.parametrize(
    ("source", "target"),
    [(np.float32, BF16), (BF16, np.float16), (np.int64, np.int32), (bool, np.float32), (np.float32, np.int32)],
)
def test_cast(source, target):
    x = normal((7, 501), source)
    np.testing.assert_array_equal(cast(x, target), x.astype(np.float32).astype(target), strict=True)


def test_swiglu():
    x = normal((50, 2, 202), np.float16)
    a, b = np.split(exact(x), 2, axis=-1)
    assert_close(swiglu(x, cores=2), a / (1 + np.exp(-a)) * b, np.float16)


@pytest.mark.parametrize(
    ("shape", "dtype"), [((301, 3), np.float16), ((2, 33, 131), BF16), ((5, 2049), np.float32), ((2, 9000), np.float32)]
)
def test_softmax_and_rms_norm(shape, dtype):
    x, weight = normal(shape, dtype), normal(shape[-1], dtype, seed=1)
    powers = np.exp(exact(x))
    assert_close(softmax(x, cores=2), powers / powers.sum(-1, keepdims=True), dtype)
    scale = np.sqrt((exact(x) ** 2).mean(-1, keepdims=True) + 0.1)
    assert_close(rms_norm(x, weight, 0.1, cores=2), exact(x) * exact(weight) / scale, dtype)


@pytest.mark.parametrize(
    ("shape", "axes"),
    [
        ((131, 257), None),
        ((3, 5, 7, 33), (0, 2, 3, 1)),
        ((3, 4, 5, 6), None),
        ((9, 4, 21), (1, 0, 2)),
        ((1, 9000), None),
    ],
)
@pytest.mark.parametrize("dtype", [np.float16, np.float32])
def test_transpose(shape, axes, dtype):
    x = normal(shape, dtype)
    np.testing.assert_array_equal(transpose(x, axes, cores=3), x.transpose(axes), strict=True)


@pytest.mark.parametrize("dtype", [np.float16, np.float32])
@pytest.mark.parametrize("flip_a", [False, True])
@pytest.mark.parametrize("flip_b", [False, True])
@pytest.mark.parametrize(("m", "k", "n"), [(1, 48, 5), (300, 592, 275), (33, 37, 50)])
def test_matmul(m, k, n, flip_a, flip_b, dtype):
    k += -k % 16 * (flip_a and dtype == np.float32)
    a, b = normal((2, m, k), dtype), normal((2, k, n), dtype, seed=1)
    given = [x.swapaxes(1, 2).copy() if flip else x for x, flip in ((a, flip_a), (b, flip_b))]
    result = matmul(*given, transpose_a=flip_a, transpose_b=flip_b, dtype=np.float32, cores=2)
    np.testing.assert_allclose(result, exact(a) @ exact(b), atol=2e-3)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: elementwise("cosh", normal(4)), "no elementwise function 'cosh'"),
        (lambda: elementwise("add", normal(4)), "takes two tensors"),
        (lambda: elementwise("add", normal((2, 3, 4)), normal((2, 1, 4))), "adjacent axes"),
        (lambda: cast(normal(4), np.float64), "not float64"),
        (lambda: swiglu(normal(5)), "must be even"),
        (lambda: softmax(normal(100_000)), "does not fit in UB"),
        (lambda: transpose(normal((2, 3)), (0, 0)), "not a permutation"),
        (lambda: matmul(normal((2, 3)), normal((4, 2))), "cannot multiply"),
    ],
)
def test_bad_input(call, message):
    with pytest.raises(npusim.InputError, match=message):
        call()
