"""Attention in any layout, and two conventions that need little more: Composable Kernel's and FlashInfer's."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from npusim.errors import InputError
from npusim.kernels.attention import params
from npusim.kernels.attention.advice import advise_on_mask
from npusim.kernels.attention.backward.launch import Forward, differentiate
from npusim.kernels.attention.fusion import set_statistics
from npusim.kernels.attention.launch import launch
from npusim.kernels.attention.operands import (
    BYTES,
    FLOATS,
    Operand,
    Tensor,
    broadcast,
    numbers,
    real,
    starts_of,
    tensor,
    whole,
)
from npusim.kernels.attention.params import Distance, Mask
from npusim.kernels.attention.problem import UNLIMITED, Inputs, Problem
from npusim.kernels.attention.tiling import Tile
from npusim.layouts.lengths import positive, whole_numbers
from npusim.runtime.arguments import as_argument
from npusim.tensors import wants_gradient, with_gradient, without_gradient

Lengths = Sequence[int] | None


def flash_attention(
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
    tile: Tile = None,
    window: int | None = None,
    bias: Tensor = None,
    soft_cap: float | None = None,
    score_change: Callable[..., None] | None = None,
    dropout_mask: Tensor = None,
    keep_prob: float = 1.0,
) -> Tensor:
    """softmax(q k^T * scale) v on the current device, as a tensor of q's kind and type.

    heads: query heads. BSH and SBH need it; elsewhere it is checked.
    seq_lens, kv_seq_lens: plain lengths of the sequences in TND and NTD_TND. The second defaults to the first.
    causal, window: query i of Sq stands at key i + Skv - Sq. It sees nothing later, and the last `window` keys.
    mask, bias: broadcast to [batch, heads, queries, keys]. True hides. A row that sees nothing gives 0.
    scale: 1 / sqrt(head size) by default. The bias is added after it, and soft_cap * tanh(x / soft_cap) comes next.
    score_change: a jit function (scores, scratch, block) that then changes the scores in UB.
    dropout_mask: a bit for each score, lowest first; 1 keeps.
    tile: (queries, keys), or a Tiling.
    """
    call = {name: value for name, value in locals().items() if name != "tile"}
    forward = state_flash(**call, keeps_statistics=wants_gradient(q, k, v, bias))
    launch(forward.problem, tile)

    def backward(saved: dict[str, Any], wanting: list[str], d_out: Tensor) -> dict[str, Tensor]:
        names = {"dq": "q", "dk": "k", "dv": "v"} | ({"d_bias": "bias"} if "bias" in wanting else {})
        return differentiate(state_flash, saved, d_out, tile, names)  # torch sums d_bias over the broadcast axes

    return with_gradient([forward.out], call | forward.results, backward)[0]


def state_flash(
    q: Tensor, k: Tensor, v: Tensor, *, layout: str | int, heads: int | None = None, seq_lens: Lengths = None,
    kv_seq_lens: Lengths = None, causal: bool = False, mask: Tensor = None, scale: float | None = None,
    window: int | None = None, bias: Tensor = None, soft_cap: float | None = None,
    score_change: Callable[..., None] | None = None, dropout_mask: Tensor = None, keep_prob: float = 1.0,
    keeps_statistics: bool = True,
) -> Forward:  # fmt: skip
    """A call of flash_attention, checked and ready to launch. Its gradient needs the statistics."""
    inputs = Inputs.of(q, k, v, layout, heads)
    problem, out = _ragged(inputs, seq_lens, kv_seq_lens)
    problem.set_scale(scale)
    _set_band(problem, causal, None if window is None else positive(window, "window") - 1)
    if mask is not None:
        hidden = tensor(mask, "mask", BYTES)
        problem.operands[params.MASK] = broadcast(hidden, "mask", problem.scores_shape)
        problem.use(mask=Mask.BYTES)
        advise_on_mask(problem, hidden, "mask")
    if bias is not None:
        _set_bias(problem, bias)
    if soft_cap is not None:
        problem.set_soft_cap(soft_cap)
    if score_change is not None and not callable(score_change):
        raise InputError("score_change must be a jit function of (scores, scratch, block)")
    problem.use(score_change=score_change)
    if not 0 < real(keep_prob, "keep_prob") <= 1 or (keep_prob < 1) != (dropout_mask is not None):
        raise InputError("dropout needs both a dropout_mask and a keep_prob above 0 and below 1")
    if dropout_mask is not None:
        problem.set_dropout(dropout_mask, keep_prob)
    return Forward(inputs, problem, out, *(set_statistics(problem, inputs) if keeps_statistics else (None, None)))


def ck_attention(
    q: Tensor,
    k: Tensor,
    v: Tensor,
    *,
    layout: str = "BNSD",
    scale: float | None = None,
    bias: Tensor = None,
    out: Tensor = None,
    tile: Tile = None,
) -> Tensor:
    """Composable Kernel's attention. All tensors, `out` included, may be views with any batch, head and row strides.

    The bias is not scaled, and broadcasts. A row whose bias is all -inf gives NaN.
    """
    inputs = Inputs.of(q, k, v, layout, None)
    target = None if out is None else tensor(out, "out", [inputs.q.data.dtype])
    problem, result = inputs.problem(out=target)
    if target is not None and target.array is not None and target.size:
        written = problem.operands[params.OUT].data.array
        repeats = any(count > 1 and not step for count, step in zip(target.shape, target.array.strides, strict=True))
        if repeats or not target.array.flags.writeable or not np.may_share_memory(written, target.array):
            raise InputError("out must be writable, with positive strides and the elements of a row side by side")
    problem.set_scale(scale)
    problem.use(zero_empty_rows=False)
    if bias is not None:
        _set_bias(problem, bias)
    launch(problem, tile)
    return without_gradient(result if out is None else out, "ck_attention", q, k, v, bias)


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
    tile: Tile = None,
) -> Tensor:
    """FlashInfer's DefaultAttention on [tokens, heads, head size] tensors, with plain lengths.

    custom_mask: a bit for each (query, key), lowest first; 1 shows. Sequence b's bits start at byte mask_indptr[b].
    window_left: keys seen before the query's own; negative for no limit.
    alibi_slopes: one for each query head, times j - i. With a soft cap, sm_scale is applied twice, as upstream.
    """
    problem, out = _ragged(Inputs.of(q, k, v, "TND", None), seq_lens, kv_seq_lens)
    problem.set_scale(sm_scale)
    _set_band(problem, causal, None if window_left is None or whole(window_left, "window_left") < 0 else window_left)
    if custom_mask is not None:
        _set_bit_mask(problem, custom_mask, mask_indptr)
    if alibi_slopes is not None:
        slopes = numbers(alibi_slopes, "alibi_slopes")
        if slopes.shape != (problem.heads,):
            raise InputError(
                f"alibi_slopes needs one slope for each of {problem.heads} heads, not shape {slopes.shape}"
            )
        problem.operands[params.SLOPES] = Operand(as_argument(slopes), 0, 1, 0)
        problem.use(distance=Distance.SIGNED)
    if logits_soft_cap:  # upstream, 0 is off
        problem.set_soft_cap(logits_soft_cap, 1.0 if alibi_slopes is None else problem.constants["scale"])
    launch(problem, tile)
    return without_gradient(out, "flashinfer_attention", q, k, v, alibi_slopes)


def _ragged(inputs: Inputs, seq_lens: Lengths, kv_seq_lens: Lengths) -> tuple[Problem, Tensor]:
    if seq_lens is None and kv_seq_lens is None:
        return inputs.problem()
    if not inputs.packed:
        raise InputError(f"sequence lengths belong to the TND and NTD_TND layouts, not to {inputs.layout}")
    queries = _lengths([inputs.q.shape[2]] if seq_lens is None else seq_lens, "seq_lens", inputs.q.shape[2])
    return inputs.problem(
        queries, _lengths(queries if kv_seq_lens is None else kv_seq_lens, "kv_seq_lens", inputs.k.shape[2])
    )


def _lengths(given: Sequence[int], name: str, tokens: int) -> list[int]:
    lengths = whole_numbers(given, name)
    if sum(lengths) != tokens:
        totals = lengths[-1:] == [tokens] and lengths == sorted(lengths)
        hint = "; these look like running totals, but plain lengths are needed" if totals else ""
        raise InputError(f"{name} adds up to {sum(lengths)} tokens, but the tensor has {tokens}{hint}")
    return lengths


def _set_band(problem: Problem, causal: bool, keys_before: int | None) -> None:
    own_key = problem.kv_lens - problem.q_lens
    if causal:
        problem.right = own_key
    if keys_before is not None:
        problem.left = own_key - min(keys_before, UNLIMITED)
    problem.use(band=bool(causal) or keys_before is not None)


def _set_bias(problem: Problem, bias: Tensor) -> None:
    problem.operands[params.BIAS] = broadcast(tensor(bias, "bias", FLOATS), "bias", problem.scores_shape)
    problem.use(bias=True)


def _set_bit_mask(problem: Problem, custom_mask: Tensor, mask_indptr: Lengths) -> None:
    bits = tensor(custom_mask, "custom_mask", [np.dtype(np.uint8)], [1])
    sizes = (problem.q_lens * problem.kv_lens + 7) // 8
    starts = starts_of(sizes).tolist() if mask_indptr is None else whole_numbers(mask_indptr, "mask_indptr")
    if len(starts) not in (problem.batch, problem.batch + 1):
        raise InputError(f"mask_indptr has {len(starts)} entries for {problem.batch} sequences")
    for sequence, (start, size) in enumerate(zip(starts, sizes.tolist(), strict=False)):
        if start + size > bits.size:
            raise InputError(
                f"sequence {sequence} needs bytes {start} to {start + size} of custom_mask, which has {bits.size}"
            )
    origins = 8 * np.array(starts[: problem.batch], np.int64)
    problem.operands[params.MASK] = Operand(bits, origins, 0, problem.kv_lens)
    problem.tensors["bits"] = bits
    problem.constants["bit_count"] = 8 * bits.size
    problem.use(mask=Mask.BITS)
