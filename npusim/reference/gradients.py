"""The gradients of attention, by the chain rule over whole rows of probabilities."""

from typing import Any

import numpy as np

from npusim.errors import InputError
from npusim.reference import tolerance
from npusim.reference.comparison import Comparison, compare
from npusim.reference.fusion import fusion_attention, plain_lengths
from npusim.reference.plain import attention
from npusim.reference.softmax import Place, Rule
from npusim.reference.tensors import Batch, Lengths, Tensor, layout_name, sequences
from npusim.tensors import as_array


class Gradients(dict[str, np.ndarray]):
    """In float64 and by name: dq, dk and dv, and where the call has those dq_rope, dk_rope and d_sink.

    The terms of a gradient cancel, wholly so for a query that sees one key. `terms` has, for each element, the root of
    the sum of their squares, which is what rounding errors follow.
    """

    def __init__(self) -> None:
        self.terms: dict[str, np.ndarray] = {}

    def compare(self, name: str, actual: Tensor, dtype: Any = None) -> Comparison:
        """Compare a kernel's gradient with ours. `dtype` is that of q, if the gradient has another."""
        rtol = tolerance.default_rtol(np.dtype(dtype or as_array(actual).dtype))
        return compare(actual, self[name], terms=self.terms[name], rtol=rtol)


def attention_grad(q: Tensor, k: Tensor, v: Tensor, d_out: Tensor, **options: Any) -> Gradients:
    """Of `attention` with these options, for the gradient `d_out` of its result."""
    if options.get("score_change") is not None:
        raise InputError("the reference has no gradient through a score_change")
    q_lens, kv_lens = options.get("seq_lens"), options.get("kv_seq_lens")
    inputs = {"dq": q, "dk": k, "dv": v}
    chain = _Chain(inputs, d_out, options["layout"], options.get("heads"), q_lens, kv_lens)
    chain.scale, chain.cap = options.get("scale"), options.get("soft_cap")
    attention(q, k, v, **options, observer=chain)
    return chain.finish()


def fusion_attention_grad(
    query: Tensor, key: Tensor, value: Tensor, dy: Tensor, head_num: int, input_layout: str, **options: Any
) -> Gradients:
    """Of `fusion_attention` with these options, for the gradient `dy` of its output."""
    packed = layout_name(input_layout) in ("TND", "NTD")
    q_lens, kv_lens = (plain_lengths(options.get(f"actual_seq_{x}len")) if packed else None for x in ("q", "kv"))
    inputs = {"dq": query, "dk": key, "dv": value}
    inputs |= {"dq_rope": options.get("query_rope"), "dk_rope": options.get("key_rope"), "d_sink": options.get("sink")}
    chain = _Chain(inputs, dy, input_layout, head_num, q_lens, kv_lens)
    chain.scale = options.get("scale", 1.0)
    fusion_attention(query, key, value, head_num, input_layout, **options, precision=np.float64, observer=chain)
    return chain.finish()


class _Chain:
    """Sees each block of probabilities, and adds its part to the gradients and to the squares of their terms."""

    scale: float | None = None
    cap: float | None = None

    def __init__(
        self, inputs: dict[str, Tensor], d_out: Tensor, layout: str | int, heads: int | None,
        q_lens: Lengths, kv_lens: Lengths,
    ) -> None:  # fmt: skip
        layout, kv_lens = layout_name(layout), q_lens if kv_lens is None else kv_lens
        shapes = {name: as_array(x).shape for name, x in inputs.items() if x is not None}
        self.sums = {name: np.zeros((2, *shape)) for name, shape in shapes.items()}
        self.underflows = as_array(inputs["dq"]).dtype == np.float16
        self.d_out = sequences(as_array(d_out), layout.replace("NTD", "TND"), heads, q_lens)
        of_keys = (heads * shapes["dk"][-1] // shapes["dq"][-1] if heads else None), kv_lens
        self.views = {
            name: [sequences(x, layout, *((heads, q_lens) if name.startswith("dq") else of_keys)) for x in both]
            for name, both in self.sums.items()
            if name != "d_sink"
        }

    def __call__(self, batch: Batch, at: Place, z: np.ndarray, p: np.ndarray, weights: Rule | None) -> None:
        kv_head = at.head // (batch.heads // len(batch.k[at.sequence]))
        q, out, d_out = (x[at.sequence][at.head, at.rows].astype(float) for x in (batch.q, batch.out, self.d_out))
        k, v = (x[at.sequence][kv_head].astype(float) for x in (batch.k, batch.v))
        kept = np.ones_like(p) if weights is None else weights(np.ones_like(p), at)

        d_p = kept * (d_out @ v.T)
        mean = (p * d_p).sum(axis=1, keepdims=True)
        inner = scale = batch.head_dim**-0.5 if self.scale is None else float(self.scale)
        if self.cap is not None:
            inner = inner * (1 - np.square(np.where(p > 0, z, 0) / self.cap))
        d_s = inner * p * (d_p - mean)

        # The mean errs as the output does, and alike for all of a row's keys.
        mean_terms = (d_out**2 * (out**2 + (kept * p) ** 2 @ v**2)).sum(axis=1, keepdims=True)
        d_s_terms = self._squares(d_s, abs(scale)) + (inner * p) ** 2 * mean_terms
        self._add("dq", at, at.head, at.rows, d_s @ k, d_s_terms @ k**2 + mean_terms * ((inner * p) @ k) ** 2)
        self._add("dk", at, kv_head, slice(None), d_s.T @ q, d_s_terms.T @ q**2)
        self._add("dv", at, kv_head, slice(None), (kept * p).T @ d_out, self._squares(kept * p, 1.0).T @ d_out**2)
        if "d_sink" in self.sums:
            share = 1 - p.sum(axis=1, keepdims=True)
            self.sums["d_sink"][:, at.head] += -(share * mean).sum(), (share**2 * mean_terms).sum()

    def _squares(self, x: np.ndarray, unit: float) -> np.ndarray:
        """Rounded to float16, a subnormal number errs as much as the smallest normal one, or by all of itself."""
        least = np.minimum(unit * 2.0**-14, np.abs(x) * 2.0**11) if self.underflows else 0.0
        return np.maximum(np.abs(x), least) ** 2

    def _add(self, name: str, at: Place, head: int, rows: slice, *parts: np.ndarray) -> None:
        for index, part in enumerate(parts):
            target = self.views[name][index][at.sequence][head, rows]
            target += part[:, : target.shape[1]]
            if f"{name}_rope" in self.views:
                self.views[f"{name}_rope"][index][at.sequence][head, rows] += part[:, target.shape[1] :]

    def finish(self) -> Gradients:
        gradients = Gradients()
        for name, (values, squares) in self.sums.items():
            gradients[name], gradients.terms[name] = values, np.sqrt(squares)
        return gradients
