"""torch_npu's operators for inference: attention over a cache, and the writing of that cache."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from npusim.reference.tensors import Lengths, Tensor
from npusim.tensors import as_array

NO_LIMIT = 2147483647
BLOCK = 1 << 22  # scores at a time


def infer_attention(
    query: Tensor, key: Tensor, value: Tensor, *, num_heads: int = 1, num_key_value_heads: int = 0,
    input_layout: str = "BSH", scale: float = 1.0, actual_seq_lengths: Lengths = None,
    actual_seq_lengths_kv: Lengths = None, block_table: Tensor = None, block_size: int = 0, query_rope: Tensor = None,
    key_rope: Tensor = None, pse_shift: Tensor = None, atten_mask: Tensor = None, sparse_mode: int = 0,
    pre_tokens: int = NO_LIMIT, next_tokens: int = NO_LIMIT, learnable_sink: Tensor = None,
    antiquant_scale: Tensor = None, antiquant_offset: Tensor = None, antiquant_mode: int = 0,
    key_antiquant_scale: Tensor = None, key_antiquant_offset: Tensor = None, key_antiquant_mode: int = 0,
    value_antiquant_scale: Tensor = None, value_antiquant_offset: Tensor = None, value_antiquant_mode: int = 0,
    dequant_scale_query: Tensor = None, inner_precise: int = 0, softmax_lse_flag: bool = True,
    precision: Any = np.float64,
) -> tuple[np.ndarray, np.ndarray]:  # fmt: skip
    """What npu_fused_infer_attention_score should give: the output, and the log-sum-exp whatever its flag says.

    learnable_sink, dequant_scale_query: as in the _v2 operator.
    precision: with a 16-bit type, each step is rounded to it, as a plain implementation in that type would.
    """
    layout, kv_heads = input_layout.split("_")[0], num_key_value_heads or num_heads
    wide, packed = np.promote_types(precision, np.float32), "T" in layout
    q = _by_head(as_array(query), layout, num_heads).astype(wide)
    one_query = not packed and q.shape[2] == 1
    q_spans = _spans(None if one_query else actual_seq_lengths, len(q), q.shape[2], packed)
    if key_antiquant_scale is None and antiquant_scale is not None:
        key_antiquant_scale, value_antiquant_scale = as_array(antiquant_scale)
        key_antiquant_mode = value_antiquant_mode = antiquant_mode
        if antiquant_offset is not None:
            key_antiquant_offset, value_antiquant_offset = as_array(antiquant_offset)

    def rounded(x: np.ndarray) -> np.ndarray:
        return x.astype(precision).astype(wide)

    def tokens(cache: Tensor, sequence: int) -> np.ndarray:
        """[kv heads, tokens, head size]"""
        if block_table is None:
            x = _by_head(as_array(cache), layout, kv_heads)
            item, span = _spans(actual_seq_lengths_kv, len(x), x.shape[2], packed)[sequence]
            return x[item, :, span].astype(wide)
        length = _spans(actual_seq_lengths_kv, len(q_spans), 0, False)[sequence][1].stop
        pages = as_array(cache)[as_array(block_table)[sequence, : -(-length // block_size)]]
        return _joined(pages, kv_heads)[:, :length].astype(wide)

    def dequantised(x: np.ndarray, scales: Tensor, offsets: Tensor, mode: int, sequence: int) -> np.ndarray:
        if scales is None:
            return x
        pages = None if mode < 4 else as_array(block_table)[sequence, : -(-x.shape[1] // block_size)]
        if offsets is not None:
            x = x + _for_tokens(as_array(offsets), mode, sequence, pages, x.shape)
        return x * _for_tokens(as_array(scales), mode, sequence, pages, x.shape)

    if query_rope is not None:
        q = np.concatenate([q, _by_head(as_array(query_rope), layout, num_heads).astype(wide)], axis=3)
    if dequant_scale_query is not None:  # the rope columns come divided by this scale and by the keys'
        factors = as_array(dequant_scale_query)
        q = q * _by_head(factors if layout == "BSH" else factors[..., None], layout, num_heads)
    pool = as_array(value)
    width = (
        _joined(pool[:0], kv_heads).shape[2] if block_table is not None else _by_head(pool, layout, kv_heads).shape[3]
    )
    out = np.zeros((*q.shape[:3], width), wide)
    lse = np.full((*q.shape[:3], 1), -3.4e38 if one_query else np.inf, wide)

    for sequence, (item, span) in enumerate(q_spans):
        if span.start == span.stop:
            continue
        k, v = tokens(key, sequence), tokens(value, sequence)
        if key_rope is not None:
            k = np.concatenate([k, tokens(key_rope, sequence)], axis=2)
        k = dequantised(k, key_antiquant_scale, key_antiquant_offset, key_antiquant_mode, sequence)
        v = dequantised(v, value_antiquant_scale, value_antiquant_offset, value_antiquant_mode, sequence)
        queries, keys, step = span.stop - span.start, k.shape[1], max(BLOCK // max(num_heads * k.shape[1], 1), 1)
        for top in range(0, queries, step):
            i, j = np.ogrid[top : min(top + step, queries), :keys]
            rows = slice(span.start + top, span.start + top + len(i))
            stacked = q[item, :, rows].reshape(kv_heads, -1, q.shape[3])
            z = (stacked @ k.swapaxes(1, 2)).reshape(num_heads, len(i), keys) * scale
            if pse_shift is not None:
                bias = as_array(pse_shift)
                z = z + bias[sequence % len(bias)][:, i, j].astype(wide)
            if atten_mask is not None and sparse_mode < 2:
                mask = as_array(atten_mask)
                planes = mask.reshape(-1, 1 if one_query and mask.ndim == 2 else mask.shape[-2], mask.shape[-1])
                z = np.where(planes[sequence % len(planes)][i, j] != 0, -np.inf, z)
            if atten_mask is not None and not (one_query and (query_rope is None or sparse_mode == 0)):
                ahead = j - i - (keys - queries if sparse_mode > 2 else 0)
                inside = ahead <= 0 if sparse_mode in (2, 3) else (ahead <= next_tokens) & (-ahead <= pre_tokens)
                z = np.where(inside | (sparse_mode == 1), z, -np.inf)
            sinks = np.full(num_heads, -np.inf) if learnable_sink is None else as_array(learnable_sink)
            z = np.concatenate([rounded(z), np.broadcast_to(sinks.astype(wide)[:, None, None], (*z.shape[:2], 1))], 2)
            with np.errstate(all="ignore"):  # in rows that see nothing
                top_score = z.max(axis=2, keepdims=True)
                total = top_score + np.log(np.exp(z - top_score).sum(axis=2, keepdims=True))
                p = rounded(np.where(top_score == -np.inf, 0, np.exp(z[..., :keys] - total)))
            grouped = p.reshape(kv_heads, stacked.shape[1], keys)
            out[item, :, rows] = rounded(grouped @ v).reshape(num_heads, len(i), width)
            lse[item, :, rows] = np.where(top_score == -np.inf, lse[item, :, rows], total)
    return _laid_out(out, input_layout.split("_")[-1]), _laid_out(lse, "TND" if packed else "BNSD")


def paged_attention(
    query: Tensor, key_cache: Tensor, value_cache: Tensor, scale_value: float, block_table: Tensor, context_lens: Tensor
) -> np.ndarray:
    """What _npu_paged_attention should leave in its `out`, as float64."""
    q, (k, v) = as_array(query), (as_array(cache).swapaxes(1, 2) for cache in (key_cache, value_cache))
    return infer_attention(
        q[:, None], k, v, num_heads=q.shape[1], num_key_value_heads=k.shape[1], input_layout="BSND", scale=scale_value,
        block_table=block_table, block_size=k.shape[2], actual_seq_lengths_kv=as_array(context_lens).tolist(),
    )[0][:, 0]  # fmt: skip


def reshape_and_cache(new: Tensor, cache: Tensor, slots: Tensor, *, fractal: bool = False) -> np.ndarray:
    """A copy of one cache, as _npu_reshape_and_cache should leave it; or npu_scatter_pa_kv_cache, with `fractal`."""
    result = as_array(cache).copy()
    for token, slot in zip(as_array(new), as_array(slots).tolist(), strict=True):
        if slot >= 0:
            page, row = divmod(slot, result.shape[-2 if fractal else 1])
            place = result[page, ..., row, :] if fractal else result[page, row]
            place[...] = token.reshape(place.shape)
    return result


def _by_head(x: np.ndarray, layout: str, heads: int) -> np.ndarray:
    """As [batch, heads, tokens, head size]. A packed layout is a batch of one."""
    if layout == "BSH":
        x, layout = x.reshape(*x.shape[:2], heads, x.shape[2] // heads), "BSND"
    if "T" in layout:
        x, layout = x[None], "B" + layout.replace("T", "S")
    return x.transpose([layout.index(axis) for axis in "BNSD"])


def _laid_out(x: np.ndarray, layout: str) -> np.ndarray:
    if "T" in layout:
        return _laid_out(x, "B" + layout.replace("T", "S"))[0]
    if layout == "BSH":
        return _laid_out(x, "BSND").reshape(len(x), x.shape[2], x.shape[1] * x.shape[3])
    return np.ascontiguousarray(x.transpose(["BNSD".index(axis) for axis in layout]))


def _spans(given: Lengths, batch: int, rows: int, packed: bool) -> list[tuple[int, slice]]:
    """For each sequence, its place in the batch and its tokens there."""
    numbers = [rows] if given is None else [int(number) for number in given]
    if packed:
        return [(0, slice(start, end)) for start, end in zip([0, *numbers], numbers, strict=False)]
    return [(item, slice(0, numbers[item % len(numbers)])) for item in range(batch)]


def _joined(pages: np.ndarray, heads: int) -> np.ndarray:
    """Pages of any of the three forms, one after another, as [heads, tokens, head size]."""
    if pages.ndim == 3:
        pages = _by_head(pages, "BSH", heads)
    elif pages.ndim == 5:
        count, _, strips, size, strip = pages.shape
        pages = pages.swapaxes(2, 3).reshape(count, heads, size, strips * strip)
    return pages.swapaxes(0, 1).reshape(heads, len(pages) * pages.shape[2], pages.shape[3])


def _for_tokens(table: np.ndarray, mode: int, sequence: int, pages: Any, shape: Sequence[int]) -> np.ndarray:
    """Scales or offsets, to broadcast against one sequence's [heads, tokens, head size]."""
    if mode in (0, 2):
        return table.reshape(min(table.size, shape[0]), 1, -1).astype(np.float32)
    rows = table.reshape(-1, shape[0] if mode in (3, 5) else 1, table.shape[-1])
    own = rows[sequence] if pages is None else rows[pages].swapaxes(0, 1).reshape(rows.shape[1], -1)
    return own[:, : shape[1], None]
