"""TensorRT-LLM's XQA, in its one-pass and tiled forms, with their roundings."""

from collections.abc import Sequence
from typing import Any

import ml_dtypes
import numpy as np

from npusim.errors import InputError
from npusim.reference.tensors import Tensor
from npusim.tensors import as_array


def xqa_attention(
    q: Tensor,
    k: Tensor,
    v: Tensor,
    *,
    kv_lens: Sequence[int],
    page_table: Tensor = None,
    cache_indir: Tensor = None,
    spec_mask: Tensor = None,
    sliding_window: int | None = None,
    q_scale: float = 1.0,
    kv_scale: float = 1.0,
    x_scale: float = 1.0,
    p_dtype: Any = None,
    tile_size: int | None = None,
) -> np.ndarray:
    """What npusim.kernels.xqa_attention should give: float32, rounded to q's type.

    p_dtype, x_scale: probabilities are divided by x_scale and rounded to this type, q's by default.
    tile_size: tokens of a tile, or None for the one-pass form.
    """
    q, k, v = as_array(q), as_array(k), as_array(v)
    p_type = np.dtype(q.dtype if p_dtype is None else p_dtype)
    if p_type.kind in "iu":
        raise InputError("integer probabilities would be truncated: with an int8 cache, keep them in q's type")
    largest = float(ml_dtypes.finfo(p_type).max)
    (_, heads, queries, width), (_, kv_heads, page_size, _) = q.shape, k.shape
    factor, one = np.float32(q_scale * kv_scale / width**0.5), np.float32(1)
    out = np.zeros(q.shape, np.float32)

    for sequence, length in enumerate(map(int, kv_lens)):
        tokens = np.arange(0 if sliding_window is None else max(length - sliding_window, 0), length)
        if not len(tokens):
            continue
        owners = sequence if cache_indir is None else as_array(cache_indir)[sequence, tokens]
        if page_table is None:
            keys, values = k[owners, :, tokens], v[owners, :, tokens]
        else:
            pages = as_array(page_table)[owners, :, tokens // page_size]
            keys, values = k[pages[:, 0], :, tokens % page_size], v[pages[:, 1], :, tokens % page_size]
        keys, values = (x.astype(np.float32).swapaxes(0, 1)[:, None] for x in (keys, values))
        grouped = q[sequence].astype(np.float32).reshape(kv_heads, heads // kv_heads, queries, width)
        z = grouped @ keys.swapaxes(2, 3) * factor
        if spec_mask is not None:
            z[..., -queries:] = np.where(as_array(spec_mask)[sequence], z[..., -queries:], -np.inf)

        row_max = np.full((*z.shape[:3], 1), np.finfo(np.float32).min)
        row_sum, acc = np.zeros_like(row_max), np.zeros_like(grouped)
        tiles = tokens // (tile_size or length)  # they are aligned to token 0, not to the window
        for tile in np.split(np.arange(len(tokens)), np.flatnonzero(np.diff(tiles)) + 1):
            new_max = np.maximum(row_max, z[..., tile].max(axis=3, keepdims=True))
            decay, p = np.exp(row_max - new_max), np.exp(z[..., tile] - new_max)
            rounded = np.minimum(p * (one / np.float32(x_scale)), largest).astype(p_type).astype(np.float32)
            row_max, row_sum = new_max, decay * row_sum + p.sum(axis=3, keepdims=True)  # of p before rounding
            acc = decay * acc + rounded @ values[:, :, tile]
        acc *= np.float32(x_scale * kv_scale) / np.where(row_sum == 0, one, row_sum)
        out[sequence] = acc.reshape(heads, queries, width).astype(q.dtype)
    return out
