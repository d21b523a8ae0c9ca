"""The gradients as calls of their own: torch_npu's npu_fusion_attention_grad, and one for flash_attention."""

from typing import Any

import numpy as np

from npusim.errors import InputError
from npusim.kernels.attention.backward.launch import Forward, launch_backward
from npusim.kernels.attention.flash import state_flash
from npusim.kernels.attention.fusion import DEFAULT_SCALE, NO_LIMIT, Lengths, refuse_unsupported, state_fusion
from npusim.kernels.attention.launch import launch
from npusim.kernels.attention.operands import Tensor, new_output, whole
from npusim.kernels.attention.tiling import Tile
from npusim.runtime.arguments import as_argument


def npu_fusion_attention_grad(
    query: Tensor, key: Tensor, value: Tensor, dy: Tensor, head_num: int, input_layout: str, *,
    pse: Tensor = None, padding_mask: Tensor = None, atten_mask: Tensor = None, softmax_max: Tensor = None,
    softmax_sum: Tensor = None, softmax_in: Tensor = None, attention_in: Tensor = None,
    scale_value: float = DEFAULT_SCALE,
    keep_prob: float = 1.0, pre_tockens: int = NO_LIMIT, next_tockens: int = NO_LIMIT, inner_precise: int = 0,
    seed: int = 0, offset: int = 0, numels: int = 0, prefix: Lengths = None, actual_seq_qlen: Lengths = None,
    actual_seq_kvlen: Lengths = None, sparse_mode: int = 0, gen_mask_parallel: bool = True, sync: bool = False,
    softmax_layout: str = "", sink: Tensor = None,
) -> tuple[Tensor, ...]:  # fmt: skip
    """Returns (dq, dk, dv, dpse, dsink), from the forward's arguments and results. `attention_in` is its output.

    The card leaves anything in dpse, and we leave NaN.
    """
    call = dict(locals())
    call["pre_tokens"], call["next_tokens"] = call.pop("pre_tockens"), call.pop("next_tockens")
    dq, dk, dv, dpse, _, _, dsink = npu_fusion_attention_grad_v2(**call)
    return dq, dk, dv, dpse, dsink


def npu_fusion_attention_grad_v2(
    query: Tensor, key: Tensor, value: Tensor, dy: Tensor, head_num: int, input_layout: str, *,
    pse: Tensor = None, padding_mask: Tensor = None, atten_mask: Tensor = None, softmax_max: Tensor = None,
    softmax_sum: Tensor = None, softmax_in: Tensor = None, attention_in: Tensor = None, query_rope: Tensor = None,
    key_rope: Tensor = None, scale_value: float = DEFAULT_SCALE, keep_prob: float = 1.0, pre_tokens: int = NO_LIMIT,
    next_tokens: int = NO_LIMIT, inner_precise: int = 0, seed: int = 0, offset: int = 0, numels: int = 0,
    prefix: Lengths = None, actual_seq_qlen: Lengths = None, actual_seq_kvlen: Lengths = None, sparse_mode: int = 0,
    gen_mask_parallel: bool = True, sync: bool = False, pse_type: int = 1, q_start_idx: Any = None,
    kv_start_idx: Any = None, softmax_layout: str = "", sink: Tensor = None,
) -> tuple[Tensor, ...]:  # fmt: skip
    """As npu_fusion_attention_grad, for npu_fusion_attention_v2: (dq, dk, dv, dpse, dq_rope, dk_rope, dsink)."""
    call = dict(locals())
    refuse_unsupported(input_layout, padding_mask)
    given = {name: call.pop(name) for name in ("attention_in", "softmax_max", "softmax_sum", "dy")}
    if lacking := [name for name, result in given.items() if result is None]:
        raise InputError(f"the gradient needs {' and '.join(lacking)}: pass what npu_fusion_attention returned")
    for name in ("padding_mask", "softmax_in", "scale_value", "numels", "gen_mask_parallel", "sync"):
        del call[name]
    forward, _ = state_fusion(**call, scale=scale_value, as_card=True, is_gradient=True)
    if keep_prob < 1 and whole(numels, "numels") < (scores := int(forward.problem.score_counts.sum())):
        raise InputError(
            f"numels is {numels:,}, but the dropout mask must cover {scores:,} scores: "
            "pass the seed, offset and numels that npu_fusion_attention returned"
        )
    found = launch_backward(forward, given)
    found.setdefault("d_sink", new_output([0], np.float32, query)[1])
    if pse is not None:
        found["dpse"] = new_output(as_argument(pse).shape, as_argument(pse).dtype, query, tokens=0)[1]
    return tuple(found.get(name) for name in ("dq", "dk", "dv", "dpse", "dq_rope", "dk_rope", "d_sink"))


def flash_attention_grad(
    q: Tensor, k: Tensor, v: Tensor, d_out: Tensor, *, tile: Tile = None, **options: Any
) -> tuple[Tensor, Tensor, Tensor]:
    """(dq, dk, dv) of flash_attention with these options, for the gradient `d_out` of its result. It launches both."""
    found = forward_and_backward(state_flash(q, k, v, **options), d_out, tile)
    return found["dq"], found["dk"], found["dv"]


def forward_and_backward(forward: Forward, d_out: Tensor, tile: Tile) -> dict[str, Tensor]:
    """Launch a call and then its gradient, and return the gradients by name."""
    launch(forward.problem, tile)
    forward.problem.faults.clear()
    return launch_backward(forward, forward.results | {"d_out": d_out}, tile)
