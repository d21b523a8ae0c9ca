"""One attention call, in the terms that all variants share."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from npusim.check.faults import Fault
from npusim.errors import InputError
from npusim.kernels.attention import params
from npusim.kernels.attention.operands import (
    FLOATS,
    Operand,
    Strided,
    Tensor,
    in_layout,
    new_output,
    real,
    starts_of,
    tensor,
)
from npusim.kernels.attention.params import Dropout, Variant
from npusim.layouts.formats import PACKED, spelling
from npusim.layouts.lengths import positive
from npusim.layouts.sequences import shape_of
from npusim.runtime.arguments import Argument

MAX_HEAD_DIM = 1024
MAX_LENGTH = 1 << 24  # positions are compared as float32
UNLIMITED = 1 << 26


@dataclass
class Problem:
    q_lens: np.ndarray
    kv_lens: np.ndarray
    heads: int
    kv_heads: int
    head_dim: int
    value_dim: int
    dtype: np.dtype
    operands: dict[int, Operand]
    """By their index in the view table."""
    rope_dim: int = 0
    variant: Variant = field(default_factory=Variant)
    constants: dict[str, Any] = field(default_factory=dict)
    """Fields of TilingData."""
    tensors: dict[str, Any] = field(default_factory=dict)
    """Further arguments of the kernel."""
    # Row i sees at most left <= j - i <= right, and j < prefix; each is a number, or an array by sequence.
    # Tiles outside are skipped. The variant says how the rest is hidden.
    left: Any = -UNLIMITED
    right: Any = UNLIMITED
    prefix: Any = 0
    mask_from: Any = 0
    """The first key that a full mask covers."""
    bias_rows: int = 0
    """If not 0, the bias holds only so many last rows."""
    padded_rows: int = 0
    """Each sequence's output has so many rows, and those past its queries are filled as if they saw nothing."""
    workspace: Argument | None = None
    """The caller's bytes, to use in place of fresh ones."""
    faults: list[Fault] = field(default_factory=list)
    """Of the call: warnings, and errors where the card's result would not be ours."""

    def __post_init__(self) -> None:
        if not self.kv_heads or not self.heads or self.heads % self.kv_heads:
            raise InputError(f"{self.heads} query heads cannot share {self.kv_heads} key/value heads evenly")
        for size in (self.head_dim, self.value_dim):
            if not 1 <= size <= MAX_HEAD_DIM:
                raise InputError(f"the head size must be 1 to {MAX_HEAD_DIM}, not {size}")
        if (longest := max(self.longest)) > MAX_LENGTH:
            raise InputError(f"a sequence may have {MAX_LENGTH:,} tokens, not {longest:,}")

    @property
    def batch(self) -> int:
        return len(self.q_lens)

    @property
    def longest(self) -> tuple[int, int]:
        return int(self.q_lens.max(initial=0)), int(self.kv_lens.max(initial=0))

    @property
    def scores_shape(self) -> tuple[int, int, int, int]:
        return self.batch, self.heads, *self.longest

    @property
    def score_counts(self) -> np.ndarray:
        return self.heads * self.q_lens * self.kv_lens

    def band(self) -> np.ndarray:
        """(left, right, prefix) of each sequence."""
        limits = [np.broadcast_to(limit, self.batch) for limit in (self.left, self.right, self.prefix)]
        return np.stack(limits, axis=1).clip(-UNLIMITED, UNLIMITED).astype(np.int64)

    def use(self, **parts: Any) -> None:
        self.variant = replace(self.variant, **parts)

    def set_scale(self, scale: float | None) -> None:
        self.constants["scale"] = self.head_dim**-0.5 if scale is None else real(scale, "scale")

    def set_soft_cap(self, cap: float, inner_scale: float = 1.0) -> None:
        if real(cap, "the soft cap") <= 0:
            raise InputError(f"the soft cap must be above 0, not {cap}")
        self.use(soft_cap=True)
        self.constants |= {"cap": float(cap), "cap_scale": inner_scale / float(cap)}

    def set_dropout(self, bits: Tensor, keep_prob: float) -> None:
        """The mask holds [heads, queries, keys] of each sequence in turn, lowest bit first, 1 to keep."""
        packed, total = tensor(bits, "dropout_mask", [np.dtype(np.uint8)], [1]), int(self.score_counts.sum())
        if 8 * packed.size < total:
            raise InputError(f"dropout_mask has {8 * packed.size:,} bits, but there are {total:,} scores")
        # bit2int8_copy_in needs rows that start on bytes, and has 16 bits for the gap between them.
        aligned = not (self.kv_lens % 8).any() and self.longest[1] < 8 << 16
        self.use(dropout=Dropout.ALIGNED if aligned else Dropout.EXPANDED)
        origins = starts_of(self.score_counts)
        self.operands[params.DROPOUT] = Operand(packed, origins, self.q_lens * self.kv_lens, self.kv_lens)
        self.tensors["bits"] = packed
        self.constants |= {"bit_count": total, "out_scale": 1 / keep_prob}


@dataclass(frozen=True)
class Inputs:
    """q, k and v in one layout, checked against each other."""

    layout: str
    q: Strided
    k: Strided
    v: Strided
    source: Tensor

    @classmethod
    def of(cls, q: Tensor, k: Tensor, v: Tensor, layout: str | int, heads: int | None) -> "Inputs":
        name, query = spelling(layout), tensor(q, "q", FLOATS)
        key, value = tensor(k, "k, like q,", [query.dtype]), tensor(v, "v, like q,", [query.dtype])
        if name == "BSH" and query.ndim == 4 and isinstance(layout, int):
            name = "BSND"  # the enumeration has one entry for both
        if heads is None and name in ("BSH", "SBH"):
            raise InputError(f"the {name} layout needs the number of query heads")
        queries = in_layout(query, "q", name, heads if heads is None else positive(heads, "the number of heads"))
        _, count, rows, width = queries.shape
        if heads not in (None, count):
            other = {"BNSD": "BSND", "BSND": "BNSD", "TND": "NTD_TND", "NTD": "TND"}[name]
            hint = f"; the {other} layout would fit" if rows == heads else ""
            raise InputError(f"read as {name}, q of shape {query.shape} has {count} heads, not {heads}{hint}")
        kv_heads = key.shape[-1] // width if key.ndim and width else 0
        keys, values = in_layout(key, "k", name, kv_heads), in_layout(value, "v", name, kv_heads)
        if keys.shape[3] != width or keys.shape[0] != queries.shape[0]:
            raise InputError(f"q {query.shape} and k {key.shape} must agree in batch and head size ({name} layout)")
        if values.shape[:3] != keys.shape[:3]:
            raise InputError(f"k {key.shape} and v {value.shape} may differ only in head size ({name} layout)")
        return cls(name, queries, keys, values, q)

    @property
    def packed(self) -> bool:
        return self.layout in PACKED

    def operand(self, x: Strided, lengths: np.ndarray) -> Operand:
        return x.by_lengths(lengths) if self.packed else x.by_batch(len(lengths))

    def problem(
        self, q_lens: Sequence[int] | None = None, kv_lens: Sequence[int] | None = None, out: Argument | None = None
    ) -> tuple[Problem, Tensor]:
        """The problem, and the tensor that will hold its result. The lengths default to the tensors' own."""
        (batch, heads, rows, width), (_, kv_heads, keys, value_dim) = self.q.shape, self.v.shape
        queries = np.array([rows] * batch if q_lens is None else q_lens, np.int64)
        lengths = np.array([keys] * batch if kv_lens is None else kv_lens, np.int64)
        if len(queries) != len(lengths):
            raise InputError(f"there are {len(queries)} query sequences but {len(lengths)} key sequences")
        layout = "TND" if self.packed else self.layout
        shape, result = shape_of(layout, batch, rows, heads, value_dim), None
        if out is None:
            out, result = new_output(shape, self.q.data.dtype, self.source, int(queries.sum()) if self.packed else None)
        elif out.shape != shape:
            raise InputError(f"out must have the shape {shape}, not {out.shape}")
        operands = {
            params.QUERY: self.operand(self.q, queries),
            params.KEY: self.operand(self.k, lengths),
            params.VALUE: self.operand(self.v, lengths),
            params.OUT: self.operand(in_layout(out, "out", layout, heads), queries),
        }
        return Problem(queries, lengths, heads, kv_heads, width, value_dim, out.dtype, operands), result
