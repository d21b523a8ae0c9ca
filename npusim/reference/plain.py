"""Attention as flash_attention, Composable Kernel and FlashInfer define it."""

from typing import Any

import numpy as np

from npusim.reference.softmax import Observer, Place, Rule, attend, dropout
from npusim.reference.tensors import Batch, Lengths, Tensor
from npusim.tensors import as_array


def attention(
    q: Tensor,
    k: Tensor,
    v: Tensor,
    *,
    layout: str | int,
    heads: int | None = None,
    seq_lens: Lengths = None,
    kv_seq_lens: Lengths = None,
    causal: bool = False,
    mask: Tensor = None,
    scale: float | None = None,
    window: int | None = None,
    bias: Tensor = None,
    soft_cap: float | None = None,
    score_change: Rule | None = None,
    dropout_mask: Tensor = None,
    keep_prob: float = 1.0,
    precision: Any = np.float64,
    observer: Observer | None = None,
) -> np.ndarray:
    """What npusim.kernels.flash_attention should give, in float64.

    score_change: a function (scores, place) that returns new scores; `place` has sequence, head, i and j.
    precision: the type to compute in. In q's own type, this is the baseline of flash-attention's error ratio.
    observer: how `attention_grad` sees the probabilities.
    """
    batch = Batch(q, k, v, layout, heads, seq_lens, kv_seq_lens, precision)
    factor = batch.head_dim**-0.5 if scale is None else float(scale)
    hidden, added = _full(mask, batch), _full(bias, batch)

    def logits(s: np.ndarray, at: Place) -> np.ndarray:
        z = s * factor
        if added is not None:
            z += at.of(added).astype(z.dtype)
        if soft_cap is not None:
            z = soft_cap * np.tanh(z / soft_cap)
        if score_change is not None:
            z = np.array(score_change(z, at), z.dtype)
        if causal:
            z[at.j > at.own_key] = -np.inf
        if window is not None:
            z[at.j <= at.own_key - min(window, at.keys + at.queries)] = -np.inf
        if hidden is not None:
            z[at.of(hidden) != 0] = -np.inf
        return z

    weights = None if dropout_mask is None else dropout(batch, as_array(dropout_mask), keep_prob)
    for _ in attend(batch, logits, precision, weights=weights, observer=observer):
        pass
    return batch.result


def ck_attention(
    q: Tensor,
    k: Tensor,
    v: Tensor,
    *,
    layout: str = "BNSD",
    scale: float | None = None,
    bias: Tensor = None,
    precision: Any = np.float32,
) -> np.ndarray:
    """Composable Kernel's cpu_attention_ref: float32 throughout, and NaN for a row whose bias is all -inf."""
    batch = Batch(q, k, v, layout, None, None, None, precision)
    factor, added = batch.head_dim**-0.5 if scale is None else float(scale), _full(bias, batch)

    def logits(s: np.ndarray, at: Place) -> np.ndarray:
        return s * factor if added is None else s * factor + at.of(added).astype(s.dtype)

    for _ in attend(batch, logits, precision, empty=np.nan):
        pass
    return batch.result


def flashinfer_attention(
    q: Tensor,
    k: Tensor,
    v: Tensor,
    *,
    seq_lens: Lengths = None,
    kv_seq_lens: Lengths = None,
    sm_scale: float | None = None,
    causal: bool = False,
    custom_mask: Tensor = None,
    mask_indptr: Lengths = None,
    window_left: int | None = None,
    logits_soft_cap: float | None = None,
    alibi_slopes: Tensor = None,
    precision: Any = np.float32,
) -> np.ndarray:
    """FlashInfer's DefaultAttention on TND tensors, with exact tanh and exp."""
    batch = Batch(q, k, v, "TND", None, seq_lens, kv_seq_lens, precision)
    sigma, cap = batch.head_dim**-0.5 if sm_scale is None else float(sm_scale), logits_soft_cap
    slopes = None if alibi_slopes is None else as_array(alibi_slopes).astype(np.float32)
    packed_sizes = [(queries * keys + 7) // 8 for queries, keys in batch.lengths]
    starts = np.cumsum([0, *packed_sizes]) if mask_indptr is None else as_array(mask_indptr)

    def logits(t: np.ndarray, at: Place) -> np.ndarray:
        if slopes is not None:
            t = sigma * t + slopes[at.head] * (at.j - at.i).astype(t.dtype)
        if cap:  # this scales by sigma whether or not ALiBi already has
            z = cap * np.tanh(t * (sigma / cap))
        else:
            z = t if slopes is not None else sigma * t
        if custom_mask is not None:
            z[~at.bits(as_array(custom_mask), 8 * int(starts[at.sequence]))] = -np.inf
        if window_left is not None and 0 <= window_left < at.keys:
            z[at.j < at.own_key - window_left] = -np.inf
        if causal:
            z[at.j > at.own_key] = -np.inf
        return z

    for _ in attend(batch, logits, precision):
        pass
    return batch.result


def _full(x: Tensor, batch: Batch) -> np.ndarray | None:
    return None if x is None else np.broadcast_to(as_array(x), batch.scores_shape)
