"""RMSNorm, SwiGLU and rotary embedding as torch_npu defines them, with their gradients, in float64."""

import numpy as np

from npusim.reference.tensors import Tensor
from npusim.tensors import as_array


def rms_norm(x: Tensor, gamma: Tensor, epsilon: float = 1e-6) -> tuple[np.ndarray, np.ndarray]:
    """(y, rstd), over the last axes, which are those of gamma."""
    x, gamma = _wide(x, gamma)
    rstd = (np.mean(x * x, axis=tuple(range(-gamma.ndim, 0)), keepdims=True) + epsilon) ** -0.5
    return x * rstd * gamma, rstd


def rms_norm_grad(dy: Tensor, x: Tensor, gamma: Tensor, epsilon: float = 1e-6) -> tuple[np.ndarray, np.ndarray]:
    """(dx, dgamma)."""
    (dy, x, gamma), (_, rstd) = _wide(dy, x, gamma), rms_norm(x, gamma, epsilon)
    through_rstd = np.mean(dy * gamma * x, axis=tuple(range(-gamma.ndim, 0)), keepdims=True) * rstd**3
    return dy * gamma * rstd - x * through_rstd, _summed(dy * x * rstd, gamma.shape)


def add_rms_norm(x1: Tensor, x2: Tensor, gamma: Tensor, epsilon: float = 1e-6) -> tuple[np.ndarray, ...]:
    """(y, rstd, x1 + x2). The gradient of x1 and of x2 is rms_norm_grad's dx plus that of the sum."""
    x = np.add(*_wide(x1, x2))
    return *rms_norm(x, gamma, epsilon), x


def swiglu(x: Tensor, dim: int = -1) -> np.ndarray:
    """silu(a) * b, where a and b are the halves of x along `dim`."""
    a, b = np.split(_wide(x)[0], 2, axis=dim)
    return a * _sigmoid(a) * b


def swiglu_grad(dy: Tensor, x: Tensor, dim: int = -1) -> np.ndarray:
    """dx."""
    dy, x = _wide(dy, x)
    a, b = np.split(x, 2, axis=dim)
    return np.concatenate([dy * b * _sigmoid(a) * (1 + a * _sigmoid(-a)), dy * a * _sigmoid(a)], axis=dim)


def rotary_mul(x: Tensor, cos: Tensor, sin: Tensor, rotary_mode: str = "half") -> np.ndarray:
    """x * cos + rotate(x) * sin. The mode is "half" or "interleave"."""
    x, cos, sin = _wide(x, cos, sin)
    return x * cos + _rotated(x, rotary_mode) * sin


def rotary_mul_grad(
    dy: Tensor, x: Tensor, cos: Tensor, sin: Tensor, rotary_mode: str = "half"
) -> tuple[np.ndarray, ...]:
    """(dx, dcos, dsin). A quarter turn's transpose is its negative."""
    dy, x, cos, sin = _wide(dy, x, cos, sin)
    dx = dy * cos - _rotated(dy * sin, rotary_mode)
    return dx, _summed(dy * x, cos.shape), _summed(dy * _rotated(x, rotary_mode), sin.shape)


def _wide(*tensors: Tensor) -> list[np.ndarray]:
    return [as_array(x).astype(np.float64) for x in tensors]


def _sigmoid(x: np.ndarray) -> np.ndarray:
    return np.exp(-np.logaddexp(0, -x))


def _rotated(x: np.ndarray, mode: str) -> np.ndarray:
    if mode == "interleave":
        return np.stack([-x[..., 1::2], x[..., ::2]], axis=-1).reshape(x.shape)
    first, second = np.split(x, 2, axis=-1)
    return np.concatenate([-second, first], axis=-1)


def _summed(x: np.ndarray, shape: tuple[int, ...]) -> np.ndarray:
    """Over the axes along which a tensor of this shape was repeated."""
    padded = (1,) * (x.ndim - len(shape)) + shape
    return x.sum(axis=tuple(axis for axis, length in enumerate(padded) if length == 1)).reshape(shape)
