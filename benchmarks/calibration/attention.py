"""Attention rows. PTO's kernel is rebuilt from its published tiling; npusim's own stands in for the others."""

import math
from typing import Any

import numpy as np

from calibration.estimates import DIRTY, Estimate, launches, scaled, with_l2
from calibration.pto import pto_attention
from calibration.rows import Row
from npusim import placeholder
from npusim.kernels import flash_attention

MOST_SCORES = 1 << 27  # that one launch simulates
SHORTEST = 2048  # sequences are not cut below this


def _tensor(layout: str, batch: int, heads: int, length: int, width: int, dtype: np.dtype) -> Any:
    sizes = {"B": batch, "N": heads, "S": length, "D": width, "H": heads * width}
    return placeholder([sizes[axis] for axis in layout], dtype)


def call(row: Row) -> Estimate:
    """A call with too many scores is made smaller, and its time scaled by their number."""
    batch, heads, kv_heads, queries, keys, width = (
        row.number(column) for column in ("batch", "q_heads", "kv_heads", "sq", "skv", "head_dim")
    )
    dtype, causal, scores = row.dtypes[0], row["causal"] == "1", batch * queries * keys
    if row["kernel"].startswith("pto") and batch == heads == 1 and not causal:
        keys //= math.gcd(1 << (scores // MOST_SCORES).bit_length() >> 1 or 1, keys // 256 or 1)
        q, k = (placeholder((length, width), dtype) for length in (queries, keys))
        return scaled(with_l2(launches(lambda: pto_attention(q, k, k, q)), True), scores / queries / keys)
    while batch * heads * queries * keys > MOST_SCORES and (batch > 1 or min(queries, keys) >= 2 * SHORTEST):
        batch, queries, keys = (batch // 2, queries, keys) if batch > 1 else (1, queries // 2, keys // 2)
    layout = row["layout"] if row["layout"] in ("BSND", "BSH", "SBH") else "BNSD"
    q, k = (_tensor(layout, batch, *sizes, width, dtype) for sizes in ((heads, queries), (kv_heads, keys)))
    estimate = launches(lambda: flash_attention(q, k, k, layout=layout, heads=heads, causal=causal))
    estimate = with_l2(estimate, row["l2"] in ("warm", "in_model"), DIRTY.get(row["l2"], 0))
    return scaled(estimate, scores / (batch * queries * keys))
