"""npu_fusion_attention. This computes what a legal call means; it does not check the call."""

from typing import Any

import numpy as np

from npusim.errors import InputError
from npusim.reference.softmax import Observer, Place, attend, dropout
from npusim.reference.tensors import Batch, Lengths, Tensor, layout_name
from npusim.tensors import as_array

FLT_MAX = np.finfo(np.float32).max
NO_LIMIT = 2147483647


def fusion_attention(
    query: Tensor, key: Tensor, value: Tensor, head_num: int, input_layout: str, *,
    pse: Tensor = None, atten_mask: Tensor = None, query_rope: Tensor = None, key_rope: Tensor = None,
    scale: float = 1.0, keep_prob: float = 1.0, pre_tokens: int = NO_LIMIT, next_tokens: int = NO_LIMIT,
    inner_precise: int = 0, prefix: Lengths = None, actual_seq_qlen: Lengths = None, actual_seq_kvlen: Lengths = None,
    sparse_mode: int = 0, pse_type: int = 1, q_start_idx: Any = None, kv_start_idx: Any = None,
    softmax_layout: str = "", sink: Tensor = None, dropout_mask: Tensor = None, precision: Any = np.float32,
    observer: Observer | None = None,
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:  # fmt: skip
    """(attention_out, softmax_max, softmax_sum) for npu_fusion_attention_v2's arguments, not rounded to their type.

    A fully masked row is always repaired, whatever `inner_precise` says, since it has no other defined result.
    """
    packed = layout_name(input_layout) in ("TND", "NTD")
    lengths = [plain_lengths(totals) if packed else None for totals in (actual_seq_qlen, actual_seq_kvlen)]
    batch = Batch(query, key, value, input_layout, head_num, lengths[0], lengths[1], precision)
    if query_rope is not None:
        rope = Batch(query_rope, key_rope, key_rope, input_layout, head_num, lengths[0], lengths[1], precision)
        batch.q = [np.concatenate(pair, axis=2) for pair in zip(batch.q, rope.q, strict=True)]
        batch.k = [np.concatenate(pair, axis=2) for pair in zip(batch.k, rope.k, strict=True)]
    with_queries = [sequence for sequence, (queries, _) in enumerate(batch.lengths) if queries]
    split = {7: with_queries[-1:], 8: with_queries[:1]}.get(sparse_mode, [])
    pre, following, factor = min(pre_tokens, NO_LIMIT), min(next_tokens, NO_LIMIT), float(scale)
    shift = int(np.sum(0 if kv_start_idx is None else kv_start_idx) - np.sum(0 if q_start_idx is None else q_start_idx))

    def visible(at: Place) -> np.ndarray:
        if sparse_mode in (0, 1, 5):
            return at.of(np.broadcast_to(as_array(atten_mask), batch.scores_shape)) == 0
        if sparse_mode == 4 or at.sequence in split:
            return (at.own_key - pre <= at.j) & (at.j <= at.own_key + following)
        if sparse_mode == 6 and prefix is not None:
            return (at.j <= at.own_key) | (at.j < int(prefix[at.sequence]))
        return at.j <= (at.i if sparse_mode in (2, 8) else at.own_key)

    def logits(s: np.ndarray, at: Place) -> np.ndarray:
        if pse is None:
            z = s * factor
        elif pse_type < 2:
            bias = _bias(as_array(pse), batch, at).astype(s.dtype)
            z = (s + bias) * factor if pse_type == 1 else s * factor + bias
        else:
            slope = np.broadcast_to(as_array(pse), batch.scores_shape[:2])[at.sequence, at.head]
            distance = np.abs(at.j - at.i + shift).astype(s.dtype)
            z = s * factor - slope * (distance if pse_type == 2 else np.sqrt(distance))
        return z if atten_mask is None else np.where(visible(at), z, -np.inf)

    if keep_prob < 1 and dropout_mask is None:
        raise InputError("the reference needs the dropout_mask: npusim.kernels.dropout_bits gives a seed's")
    weights = dropout(batch, as_array(dropout_mask), keep_prob) if keep_prob < 1 else None
    stats = [np.zeros((2, batch.heads, queries, 8), batch.result.dtype) for queries, _ in batch.lengths]
    for at, row_max, row_sum in attend(
        batch, logits, precision, weights=weights, sink=None if sink is None else as_array(sink), observer=observer
    ):
        unseen = row_max == -np.inf
        stats[at.sequence][:, at.head, at.rows] = (
            np.where(unseen, -FLT_MAX, row_max),
            np.where(unseen, FLT_MAX, row_sum),
        )

    if not packed:
        both = np.stack(stats, axis=1)
    elif softmax_layout == "TND":
        both = np.concatenate(stats, axis=2).swapaxes(1, 2)
    else:  # declared [tokens, heads, 8], but holding one [heads, queries, 8] block after another
        both = np.concatenate([block.reshape(2, -1) for block in stats], axis=1).reshape(2, -1, batch.heads, 8)
    return batch.result, both[0], both[1]


def plain_lengths(totals: Lengths) -> Lengths:
    return None if totals is None else np.diff([0, *np.trim_zeros(as_array(totals), "b")]).tolist()


def _bias(pse: np.ndarray, batch: Batch, at: Place) -> np.ndarray:
    if pse.ndim == 1:  # TND: one [heads, queries or 1, keys] block after another
        per_query = pse.size == sum(batch.heads * queries * keys for queries, keys in batch.lengths)
        start = sum(
            batch.heads * (queries if per_query else 1) * keys for queries, keys in batch.lengths[: at.sequence]
        )
        row = at.head * at.queries + at.i if per_query else at.head
        return pse[start + row * at.keys + at.j]
    if pse.shape[2] == 1024 and (batch.packed or at.queries > 1024):  # the last rows of a causal ALiBi bias
        table = pse[at.sequence % len(pse), at.head]
        row, col = at.i + 1024 - at.queries, at.j + table.shape[1] - at.keys
        down = np.maximum(-row, 0)
        return table[row + down, np.minimum(col + down, table.shape[1] - 1)]
    return at.of(np.broadcast_to(pse, batch.scores_shape))
