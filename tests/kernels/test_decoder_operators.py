"""RMSNorm, SwiGLU and rotary embedding: kernels against references, and references against torch's autograd."""

import ml_dtypes
import numpy as np
import pytest
from attention_calls import normal

import npusim
from npusim import kernels, reference
from npusim.tensors import like

torch = pytest.importorskip("torch")
F16, BF16, F32 = np.float16, ml_dtypes.bfloat16, np.float32
RANDOM = np.random.default_rng(0)


@pytest.fixture(autouse=True)
def no_finding():
    with npusim.Device() as device:
        yield
    assert [str(finding) for run in device.runs for finding in run.findings] == []


def check(operator, formula, arrays, values, gradients):
    """`operator` and `formula` give tuples of results. `gradients` is our reference, of the results' gradients."""
    ours = [like(x, torch.empty(0)).requires_grad_() for x in arrays]
    wide = [x.detach().double().requires_grad_() for x in ours]
    results, expected = operator(*ours), formula(*wide)
    slopes = [normal(np.random.default_rng(1), result.shape, arrays[0].dtype) for result in results]
    torch.autograd.backward(results, [like(slope, ours[0]) for slope in slopes])
    torch.autograd.backward(expected, [torch.from_numpy(slope.astype(float)) for slope in slopes])
    found = zip([*results, *(x.grad for x in ours)], [*expected, *(x.grad for x in wide)], strict=True)
    for (actual, truth), plain in zip(found, [*values, *gradients(*slopes)], strict=True):
        np.testing.assert_allclose(plain, truth.detach(), rtol=1e-9, atol=1e-11)
        reference.assert_close(actual, plain, terms=np.sqrt(np.mean(plain**2)))


def normed(x, gamma):
    return torch.nn.functional.rms_norm(x, gamma.shape, gamma, 0.01)


@pytest.mark.parametrize(
    ("shape", "axes", "dtype", "gamma_dtype"),
    [((301, 3), 1, F16, F32), ((2, 33, 5, 27), 2, BF16, BF16), ((3, 2049), 1, F32, F32), ((2, 18433), 1, F16, F16),
     ((6500, 24), 1, F32, F32), ((40,), 1, F32, F32)],
)  # fmt: skip
def test_rms_norm(shape, axes, dtype, gamma_dtype):
    x, gamma = normal(RANDOM, shape, dtype), normal(RANDOM, shape[-axes:], gamma_dtype)
    y, rstd = reference.rms_norm(x, gamma, 0.01)
    reference.assert_close(kernels.npu_rms_norm(x, gamma, 0.01)[1], rstd)
    check(
        lambda *leaves: kernels.npu_rms_norm(*leaves, 0.01)[:1], lambda *leaves: [normed(*leaves)], [x, gamma], [y],
        lambda dy: reference.rms_norm_grad(dy, x, gamma, 0.01),
    )  # fmt: skip


@pytest.mark.parametrize(("shape", "dtype"), [((3, 50, 72), F16), ((3, 9001), F32)])
def test_add_rms_norm(shape, dtype):
    (x1, x2), gamma = normal(RANDOM, (2, *shape), dtype), normal(RANDOM, shape[-1], dtype)
    y, _, x = reference.add_rms_norm(x1, x2, gamma, 0.01)

    def gradients(dy, d_total):
        dx, d_gamma = reference.rms_norm_grad(dy, x, gamma, 0.01)
        return dx + d_total, dx + d_total, d_gamma

    check(
        lambda *leaves: kernels.npu_add_rms_norm(*leaves, 0.01)[::2], lambda a, b, g: [normed(a + b, g), a + b],
        [x1, x2, gamma], [y, x], gradients,
    )  # fmt: skip


@pytest.mark.parametrize(
    ("shape", "dim", "dtype"), [((50, 2, 202), -1, F16), ((3, 6, 35), 1, BF16), ((2, 30001), 0, F32), ((6,), 0, F32)]
)
def test_swiglu(shape, dim, dtype):
    x = normal(RANDOM, shape, dtype) * dtype(3)
    x.flat[:2] = -200, 100  # exp overflows on the way

    def formula(x):
        a, b = x.chunk(2, dim)
        return [torch.nn.functional.silu(a) * b]

    check(
        lambda x: [kernels.npu_swiglu(x, dim)], formula, [x], [reference.swiglu(x, dim)],
        lambda dy: [reference.swiglu_grad(dy, x, dim)],
    )  # fmt: skip


@pytest.mark.parametrize(
    ("shape", "table", "mode", "dtype"),
    [((2, 3, 70, 64), (1, 1, 70), "half", F16), ((2, 37, 3, 10), (2, 37, 1), "half", BF16),
     ((5, 2, 3, 894), (5, 2, 3), "half", F32), ((2, 1, 9, 24), (1, 1, 1), "interleave", F32),
     ((130, 4, 18), (130, 1), "interleave", F16), ((2, 3, 1, 32), (2, 1, 1), "half", F32)],
)  # fmt: skip
def test_rotary_mul(shape, table, mode, dtype):
    x, (cos, sin) = normal(RANDOM, shape, dtype), normal(RANDOM, (2, *table, shape[-1]), dtype)
    unit, turn = np.eye(shape[-1] // 2), np.array([[0, 1], [-1, 0]])
    matrix = np.kron(turn, unit) if mode == "half" else np.kron(unit, turn)
    y = reference.rotary_mul(x, cos, sin, mode)
    check(
        lambda *leaves: [kernels.npu_rotary_mul(*leaves, mode)], lambda x, c, s: [x * c + x @ torch.tensor(matrix) * s],
        [x, cos, sin], [y], lambda dy: reference.rotary_mul_grad(dy, x, cos, sin, mode),
    )  # fmt: skip
    reference.assert_close(kernels.npu_rotary_mul(x, cos, sin, rotate=matrix.astype(dtype)), y)


def test_constant_tables_of_another_type_get_no_gradient():
    x, (cos, sin) = torch.randn(1, 2, 9, 16).half(), torch.rand(2, 1, 1, 9, 16)
    dx, d_cos, _ = kernels.npu_rotary_mul_backward(x, x, cos, sin)
    reference.assert_close(dx, reference.rotary_mul_grad(x, x, cos.half(), sin.half())[0])
    assert d_cos.shape == cos.shape and d_cos.isnan().all()


def ones(*shape, dtype=F16):
    return np.ones(shape, dtype)


@pytest.mark.parametrize(
    ("name", "arguments", "cause"),
    [
        ("rms_norm", (ones(4, 8), ones(4)), "last axes of x"),
        ("rms_norm", (ones(4, 8), ones(8, dtype=BF16)), "gamma must be float16 or float32"),
        ("rms_norm", (ones(4, 8, dtype=float), ones(8)), "not float64"),
        ("rms_norm", (ones(4, 8), ones(8), -1.0), "must not be negative"),
        ("rms_norm_backward", (ones(4, 8), ones(4, 8), ones(8), ones(4, dtype=F32)), r"shape \(4, 1\)"),
        ("add_rms_norm", (ones(4, 8), ones(8), ones(8)), "x2, like x1, must have the shape"),
        ("add_rms_norm", (ones(4, 8), ones(4, 8), ones(8, dtype=F32)), "gamma must be float16, not"),
        ("add_rms_norm", (ones(0, 8), ones(0, 8), ones(8)), "no empty tensor"),
        ("swiglu", (ones(3, 8), 0), "must be even"),
        ("swiglu", (ones(3, 8), 2), "dim must be -2 to 1"),
        ("swiglu", (ones(4, 8).T,), "contiguous"),
        ("rotary_mul", (ones(4, 8), ones(4, 8), ones(4, 8)), "3 or 4 axes"),
        ("rotary_mul", (ones(2, 3, 7), ones(2, 1, 7), ones(2, 1, 7)), "must be even"),
        ("rotary_mul", (ones(2, 3, 896), ones(2, 1, 896), ones(2, 1, 896)), "at most 894"),
        ("rotary_mul", (ones(2, 3, 4, 8), ones(4, 8), ones(4, 8)), r"must be \(1, 1, 4, 8\) or"),
        ("rotary_mul", (ones(2, 3, 4, 8), *[ones(2, 1, 4, 8)] * 2, "interleave"), "in interleave mode with"),
        ("rotary_mul", (ones(40, 25, 2, 8), *[ones(1, 1, 2, 8)] * 2, "interleave"), "at most 999"),
        ("rotary_mul", (ones(2, 3, 8), ones(2, 1, 8), ones(2, 1, 8), "quarter"), "rotary_mode must be"),
        ("rotary_mul_backward", (*[ones(40, 26, 2, 8)] * 2, *[ones(1, 1, 2, 8)] * 2), "may be 1,024"),
    ],
)
def test_refusals(name, arguments, cause):
    with pytest.raises(npusim.InputError, match=cause):
        getattr(kernels, f"npu_{name}")(*arguments)
