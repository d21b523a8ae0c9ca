"""XNNPACK's QD8Attention, in its order of float32 operations."""

import numpy as np

from npusim.reference.plain import attention
from npusim.reference.tensors import Tensor
from npusim.tensors import as_array


def qd8_attention(
    x: Tensor, wq: Tensor, wq_scale: Tensor, wk: Tensor, wk_scale: Tensor, wv: Tensor, wv_scale: Tensor,
    wo: Tensor, wo_scale: Tensor,
) -> np.ndarray:  # fmt: skip
    """What npusim.kernels.qd8_attention should give. Each batch entry is a run of its own."""
    q, k, v = (_linear(as_array(x), *layer) for layer in ((wq, wq_scale), (wk, wk_scale), (wv, wv_scale)))
    y = attention(q, k, v, layout="BSH", heads=q.shape[-1] // k.shape[-1], scale=1.0, precision=np.float32)
    return _linear(y, wo, wo_scale)


def _linear(x: np.ndarray, weights: Tensor, scales: Tensor) -> np.ndarray:
    low, high = x.min(axis=-1, keepdims=True, initial=0), x.max(axis=-1, keepdims=True, initial=0)
    ratio = np.float32(255) / np.where(low == high, np.float32(255), high - low)
    zero = np.where((-128 + low * ratio) + (127 + high * ratio) > 0, -128 - low * ratio, 127 - high * ratio)
    zero = np.rint(zero.clip(-128, 127))
    codes = (np.rint(x * ratio) + zero).clip(-128, 127)
    sums = (codes - zero).astype(np.float64) @ as_array(weights).astype(np.float64).T  # exact
    return np.asarray(sums.astype(np.float32) * (1 / ratio) * as_array(scales))
