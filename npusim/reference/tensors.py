"""Tensors of any layout as one [heads, tokens, head size] view for each sequence."""

from collections.abc import Sequence
from itertools import accumulate
from typing import Any

import numpy as np

from npusim.errors import InputError
from npusim.tensors import as_array

Tensor = Any  # a NumPy array or a torch tensor
Lengths = Sequence[int] | None
_NUMBERED = {1: "BSH", 2: "SBH", 3: "BNSD", 4: "TND", 5: "NTD"}


def layout_name(layout: str | int) -> str:
    name = _NUMBERED.get(layout, "") if isinstance(layout, int) else layout.strip().upper().replace("NTD_TND", "NTD")
    if name not in (*_NUMBERED.values(), "BSND"):
        raise InputError(f"unknown layout {layout!r}")
    return name


def sequences(x: np.ndarray, layout: str, heads: int | None = None, lengths: Lengths = None) -> list[np.ndarray]:
    if layout in ("TND", "NTD"):
        by_head = x.swapaxes(0, 1) if layout == "TND" else x
        lengths = [by_head.shape[1]] if lengths is None else [int(length) for length in lengths]
        if sum(lengths) != by_head.shape[1]:
            raise InputError(f"the lengths add up to {sum(lengths)} tokens, but the tensor has {by_head.shape[1]}")
        return [by_head[:, end - length : end] for length, end in zip(lengths, accumulate(lengths), strict=True)]
    if x.ndim == 3:
        if not heads:
            raise InputError(f"the {layout} layout needs the number of heads")
        x = x.reshape(*x.shape[:2], heads, x.shape[2] // heads)
    return list(x.transpose({"BNSD": (0, 1, 2, 3), "SBH": (1, 2, 0, 3)}.get(layout, (0, 2, 1, 3))))


class Batch:
    """q, k, v and a zeroed output, each also as a list of sequences."""

    def __init__(
        self, q: Tensor, k: Tensor, v: Tensor, layout: str | int, heads: int | None,
        q_lens: Lengths, kv_lens: Lengths, precision: Any,
    ) -> None:  # fmt: skip
        q, k, v, name = as_array(q), as_array(k), as_array(v), layout_name(layout)
        kv_heads = heads * k.shape[-1] // q.shape[-1] if heads else None
        kv_lens = q_lens if kv_lens is None else kv_lens
        self.q = sequences(q, name, heads, q_lens)
        self.k, self.v = sequences(k, name, kv_heads, kv_lens), sequences(v, name, kv_heads, kv_lens)
        self.packed = name in ("TND", "NTD")
        flat = q.ndim == 3 and not self.packed
        self.heads: int = heads if flat and heads else q.shape[{"BNSD": 1, "NTD": 0}.get(name, -2)]
        self.head_dim = q.shape[-1] // self.heads if flat else q.shape[-1]
        leading = q.shape[1::-1] if name == "NTD" else q.shape[:-1]
        width = v.shape[-1] * q.shape[-1] // k.shape[-1]
        self.result = np.zeros((*leading, width), np.promote_types(precision, np.float32))
        self.out = sequences(self.result, name.replace("NTD", "TND"), heads, q_lens)
        self.lengths = [(q.shape[1], k.shape[1]) for q, k in zip(self.q, self.k, strict=True)]
        self.scores_shape = (len(self.q), self.heads, *np.max([(0, 0), *self.lengths], axis=0))
