"""torch_npu's npu_fusion_attention, with its signature, defaults and outputs."""

from collections.abc import Sequence
from itertools import accumulate, pairwise
from typing import Any

import numpy as np

from npusim.check.faults import fault
from npusim.errors import InputError
from npusim.kernels.attention import params
from npusim.kernels.attention.backward.launch import Forward, differentiate
from npusim.kernels.attention.card_rules import refuse_as_the_card, warn_of_ignored
from npusim.kernels.attention.launch import launch
from npusim.kernels.attention.operands import (
    Operand,
    Tensor,
    broadcast,
    in_layout,
    new_output,
    numbers,
    real,
    starts_of,
    tensor,
    whole,
)
from npusim.kernels.attention.params import Distance
from npusim.kernels.attention.problem import MAX_LENGTH, Inputs, Problem
from npusim.kernels.attention.sparse import set_sparse_mode
from npusim.kernels.attention.tiling import Tile
from npusim.layouts.lengths import whole_numbers
from npusim.runtime.arguments import Argument, as_argument
from npusim.tensors import is_torch, with_gradient

NO_LIMIT = 2147483647
LAYOUTS = ("BSH", "SBH", "BSND", "BNSD", "TND")
SHORT_BIAS_ROWS = 1024
GRADIENTS = {
    "dq": "query",
    "dk": "key",
    "dv": "value",
    "dq_rope": "query_rope",
    "dk_rope": "key_rope",
    "d_sink": "sink",
}
Lengths = Sequence[int] | None
Results = tuple[Tensor, Tensor, Tensor, Tensor, int, int, int]


class _Omitted(float):
    """The default scale, which can be told from an explicit 1."""


DEFAULT_SCALE = _Omitted(1.0)


def npu_fusion_attention(
    query: Tensor, key: Tensor, value: Tensor, head_num: int, input_layout: str,
    pse: Tensor = None, padding_mask: Tensor = None, atten_mask: Tensor = None, scale: float = DEFAULT_SCALE,
    keep_prob: float = 1.0, pre_tockens: int = NO_LIMIT, next_tockens: int = NO_LIMIT, inner_precise: int = 0,
    prefix: Lengths = None, actual_seq_qlen: Lengths = None, actual_seq_kvlen: Lengths = None, sparse_mode: int = 0,
    gen_mask_parallel: bool = True, sync: bool = False, softmax_layout: str = "", sink: Tensor = None,
    dropout_mask: Tensor = None, seed: int = 0, offset: int = 0,
) -> Results:  # fmt: skip
    """Returns (attention_out, softmax_max, softmax_sum, softmax_out, seed, offset, numels).

    Without a dropout_mask or a seed, each call draws a seed from torch's generator, or NumPy's for arrays. The bits
    are those of `dropout_bits` for the seed and offset that it returns, and not the card's.
    """
    return npu_fusion_attention_v2(
        query, key, value, head_num, input_layout, pse=pse, padding_mask=padding_mask, atten_mask=atten_mask,
        scale=scale, keep_prob=keep_prob, pre_tokens=pre_tockens, next_tokens=next_tockens, inner_precise=inner_precise,
        prefix=prefix, actual_seq_qlen=actual_seq_qlen, actual_seq_kvlen=actual_seq_kvlen, sparse_mode=sparse_mode,
        softmax_layout=softmax_layout, sink=sink, dropout_mask=dropout_mask, seed=seed, offset=offset,
    )  # fmt: skip


def npu_fusion_attention_v2(
    query: Tensor, key: Tensor, value: Tensor, head_num: int, input_layout: str, *,
    pse: Tensor = None, padding_mask: Tensor = None, atten_mask: Tensor = None,
    query_rope: Tensor = None, key_rope: Tensor = None, scale: float = DEFAULT_SCALE, keep_prob: float = 1.0,
    pre_tokens: int = NO_LIMIT, next_tokens: int = NO_LIMIT, inner_precise: int = 0, prefix: Lengths = None,
    actual_seq_qlen: Lengths = None, actual_seq_kvlen: Lengths = None, sparse_mode: int = 0,
    gen_mask_parallel: bool = True, sync: bool = False, pse_type: int = 1,
    q_start_idx: Any = None, kv_start_idx: Any = None, softmax_layout: str = "", sink: Tensor = None,
    dropout_mask: Tensor = None, seed: int = 0, offset: int = 0,
) -> Results:  # fmt: skip
    """As npu_fusion_attention, with pse_type, start indices for its slopes, and extra columns of query and key."""
    refuse_unsupported(input_layout, padding_mask)
    return fusion_attention(
        query, key, value, head_num, input_layout, pse=pse, atten_mask=atten_mask, query_rope=query_rope,
        key_rope=key_rope, scale=scale, keep_prob=keep_prob, pre_tokens=pre_tokens, next_tokens=next_tokens,
        inner_precise=inner_precise, prefix=prefix, actual_seq_qlen=actual_seq_qlen, actual_seq_kvlen=actual_seq_kvlen,
        sparse_mode=sparse_mode, pse_type=pse_type, q_start_idx=q_start_idx, kv_start_idx=kv_start_idx,
        softmax_layout=softmax_layout, sink=sink, dropout_mask=dropout_mask, seed=seed, offset=offset, as_card=True,
    )  # fmt: skip


def refuse_unsupported(input_layout: str, padding_mask: Tensor) -> None:
    """What neither the operator nor its gradient takes."""
    if str(input_layout).upper() not in LAYOUTS:
        hint = "; flash_attention takes NTD_TND" if "NTD" in str(input_layout).upper() else ""
        raise InputError(f"input_layout must be one of {', '.join(LAYOUTS)}, not {input_layout!r}{hint}")
    if padding_mask is not None:
        raise InputError("the operator does not support padding_mask: hide the padding with atten_mask")


def fusion_attention(
    query: Tensor, key: Tensor, value: Tensor, head_num: int, input_layout: str, *, tile: Tile = None, **options: Any
) -> Results:
    """The operator, with a choice of tile and the NTD_TND layout besides. The options are those of `state_fusion`."""
    call = {"query": query, "key": key, "value": value, "head_num": head_num, "input_layout": input_layout, **options}
    forward, seed = state_fusion(**call)
    launch(forward.problem, tile)

    def backward(saved: dict[str, Any], wanting: list[str], d_out: Tensor) -> dict[str, Tensor]:
        if "pse" in wanting:
            raise NotImplementedError("the card's npu_fusion_attention computes no gradient for pse: detach it")
        return differentiate(lambda **call: state_fusion(**call)[0], saved, d_out, tile, names=GRADIENTS)

    [out] = with_gradient([forward.out], call | {"seed": seed} | forward.results, backward)
    unused, numels = new_output([0], forward.problem.dtype, query)[1], int(forward.problem.score_counts.sum())
    return out, forward.softmax_max, forward.softmax_sum, unused, seed, options.get("offset", 0), numels


def state_fusion(
    query: Tensor, key: Tensor, value: Tensor, head_num: int, input_layout: str, *,
    pse: Tensor = None, atten_mask: Tensor = None, query_rope: Tensor = None, key_rope: Tensor = None,
    scale: float = DEFAULT_SCALE, keep_prob: float = 1.0, pre_tokens: int = NO_LIMIT, next_tokens: int = NO_LIMIT,
    inner_precise: int = 0, prefix: Lengths = None, actual_seq_qlen: Lengths = None, actual_seq_kvlen: Lengths = None,
    sparse_mode: int = 0, pse_type: int = 1, q_start_idx: Any = None, kv_start_idx: Any = None,
    softmax_layout: str = "", sink: Tensor = None, dropout_mask: Tensor = None, seed: int = 0, offset: int = 0,
    as_card: bool = False, is_gradient: bool = False,
) -> tuple[Forward, int]:  # fmt: skip
    """The call, checked and ready to launch, and its seed. `as_card` adds the rules of card_rules.

    The gradient is given the forward's seed, and never draws one.
    """
    call = locals() | {"is_seeded": as_card and not is_gradient and bool(seed or offset)}
    inputs = Inputs.of(query, key, value, input_layout, whole(head_num, "head_num"))
    if inputs.packed:
        q_lens, kv_lens = _packed_lengths(inputs, actual_seq_qlen, actual_seq_kvlen)
        problem, out = inputs.problem(q_lens, kv_lens)
    else:
        problem, out = inputs.problem()
    _check_limits(problem, inputs)
    problem.set_scale(scale)
    if scale is DEFAULT_SCALE and problem.head_dim > 1:
        problem.faults.append(
            fault("argument.default-scale", severity="warning", scale="scale", usual=problem.head_dim**-0.5)
        )
    if inner_precise not in (0, 1, 2):
        raise InputError(f"inner_precise must be 0, 1 or 2, not {inner_precise!r}")

    limits = whole(pre_tokens, "pre_tockens"), whole(next_tokens, "next_tockens")
    set_sparse_mode(problem, inputs.layout, sparse_mode, atten_mask, *limits, prefix, inner_precise == 2)
    if pse_type not in range(4):
        raise InputError(f"pse_type must be 0 to 3, not {pse_type!r}")
    if pse is not None and pse_type < 2:
        _set_bias(problem, inputs.packed, sparse_mode, tensor(pse, "pse, like the query,", [problem.dtype]))
        problem.constants["bias_scale"] = problem.constants["scale"] if pse_type == 1 else 1.0
    elif pse_type >= 2:
        shift = _start(kv_start_idx, "kv_start_idx") - _start(q_start_idx, "q_start_idx")
        _set_slopes(problem, pse, pse_type, shift, split=sparse_mode in (7, 8))
    if query_rope is not None or key_rope is not None:
        _set_rope(problem, inputs, query_rope, key_rope)
    if sink is not None:
        problem.tensors["sink"] = logits = numbers(tensor(sink, "sink", [np.dtype(np.float32)]), "sink")
        if logits.shape != (problem.heads,):
            raise InputError(f"sink needs one logit for each of {problem.heads} heads, not shape {logits.shape}")
        problem.use(sink=True)

    numels = int(problem.score_counts.sum())
    if not 0 < real(keep_prob, "keep_prob") <= 1:
        raise InputError(f"keep_prob must be above 0 and at most 1, not {keep_prob}")
    if as_card:
        refuse_as_the_card(problem, inputs, call)
    warn_of_ignored(problem, inputs, call)
    if keep_prob < 1:
        if as_card and dropout_mask is None and not (seed or offset or is_gradient):
            seed = _draw_seed(query)
        bits = dropout_bits(numels, keep_prob, seed, offset) if dropout_mask is None else dropout_mask
        problem.set_dropout(bits, keep_prob)
    return Forward(inputs, problem, out, *set_statistics(problem, inputs, softmax_layout)), seed


def _draw_seed(query: Tensor) -> int:
    if not is_torch(query):
        return int(np.random.randint(1, 2**31))
    import torch

    return int(torch.randint(1, 2**62, (), device="cpu"))


def dropout_bits(count: int, keep_prob: float, seed: int = 0, offset: int = 0) -> np.ndarray:
    """The dropout mask that a seed stands for here, rounded up to 128 bits. It is not the device's stream."""
    random = np.random.default_rng([whole(seed, "seed") % 2**64, whole(offset, "offset") % 2**64])
    packed = np.empty(-(-count // 128) * 16, np.uint8)
    for piece in np.array_split(packed, len(packed) // 2**20 + 1):
        piece[:] = np.packbits(random.random(8 * len(piece), np.float32) < keep_prob, bitorder="little")
    return packed


def _packed_lengths(inputs: Inputs, q_totals: Lengths, kv_totals: Lengths) -> list[list[int]]:
    lists = []
    for name, given, x in (("actual_seq_qlen", q_totals, inputs.q), ("actual_seq_kvlen", kv_totals, inputs.k)):
        if given is None:
            raise InputError(f"TND needs {name}: where each sequence ends, such as [3, 7] for lengths 3 and 4")
        totals, tokens = whole_numbers(given, name), x.shape[2]
        says_padded = totals[-1:] == [0]
        while totals and not totals[-1]:  # unused batch slots
            totals.pop()
        lengths = [end - start for start, end in pairwise([0, *totals])]
        are_plain = sum(lengths) < tokens == sum(totals) and not says_padded  # otherwise the last tokens are padding
        if min(lengths, default=0) < 0 or sum(lengths) > tokens or are_plain:
            fault = "decreases" if min(lengths, default=0) < 0 else f"ends at {sum(lengths)}"
            fix = f"; its sum is {tokens}, so pass {list(accumulate(totals))}" if sum(totals) == tokens else ""
            fix += ", or end both lists with a 0 if the rest is padding" * are_plain * (min(lengths, default=0) >= 0)
            raise InputError(f"{name} must hold running totals within the {tokens} tokens, but it {fault}{fix}")
        lists.append(lengths)
    return lists


def _check_limits(problem: Problem, inputs: Inputs) -> None:
    limits = {
        "the batch size": (problem.batch, 2048 if inputs.packed else 2 << 20),
        "head_num": (problem.heads, 256),
        "the query length": (inputs.q.shape[2], 1 << 20),
        "the key length": (inputs.k.shape[2], 1 << 20),
        "the head size": (problem.head_dim, 768),
    }
    for name, (size, most) in limits.items():
        if not 1 <= size <= most:
            raise InputError(f"the operator needs {name} to be 1 to {most:,}, not {size:,}; flash_attention takes more")
    if problem.value_dim > problem.head_dim:
        sizes = f"the value's head size, {problem.value_dim}, to be at most the key's, {problem.head_dim}"
        raise InputError(f"the operator needs {sizes}: pad query and key with zeros, or use flash_attention")


def _set_bias(problem: Problem, packed: bool, sparse_mode: int, pse: Argument) -> None:
    batch, heads, queries, keys = problem.scores_shape
    q_lens, kv_lens = problem.q_lens, problem.kv_lens
    if sparse_mode in (7, 8):
        raise InputError(f"sparse_mode {sparse_mode} takes no bias as pse: use slopes, with pse_type 2 or 3")
    if not (q_lens.all() and kv_lens.all()):
        raise InputError("a batch with an empty sequence cannot take a pse: leave that sequence out")
    short = [(count, heads, SHORT_BIAS_ROWS, keys) for count in (batch, 1)]
    full = [(count, heads, rows, keys) for rows in (queries, 1) for count in (batch, 1)]
    if pse.shape in short and (packed or queries > SHORT_BIAS_ROWS):
        if (q_lens != kv_lens).any() or (problem.band()[:, 1:] > 0).any():
            raise InputError(f"a pse of only {SHORT_BIAS_ROWS} rows needs a causal mask and as many queries as keys")
        table = broadcast(pse, "pse", short[0])  # each sequence ends in the table's bottom right corner
        origins = table.origin + (SHORT_BIAS_ROWS - q_lens) * table.row_stride + keys - kv_lens
        operand = Operand(table.data, origins, table.head_stride, table.row_stride)
        problem.use(short_bias=True)
        problem.bias_rows = SHORT_BIAS_ROWS
    elif pse.shape in full:
        operand = broadcast(pse, "pse", problem.scores_shape)
    elif packed and pse.shape == (problem.score_counts.sum(),):
        operand = Operand(pse, starts_of(problem.score_counts), q_lens * kv_lens, kv_lens)
    elif packed and pse.shape == (heads * kv_lens.sum(),):
        operand = Operand(pse, starts_of(heads * kv_lens), kv_lens, 0)
    else:
        shapes = " or ".join(map(str, dict.fromkeys(full)))
        raise InputError(f"pse must be [B,N,Sq,Skv] or [B,N,1,Skv], where B may be 1, here {shapes}, not {pse.shape}")
    problem.operands[params.BIAS] = operand
    problem.use(bias=True)


def _start(index: Any, name: str) -> int:
    """The operator takes a list of one."""
    values = [0] if index is None else np.ravel(index).tolist() or [0]
    if len(values) > 1 or abs(whole(values[0], name)) > MAX_LENGTH:
        raise InputError(f"{name} must be one position, of at most {MAX_LENGTH:,}, not {index!r}")
    return values[0]


def _set_slopes(problem: Problem, pse: Tensor, pse_type: int, shift: int, split: bool) -> None:
    if pse is None:
        raise InputError(f"pse_type {pse_type} needs float32 slopes as pse")
    slopes = tensor(pse, f"with pse_type {pse_type}, pse", [np.dtype(np.float32)])
    if slopes.shape not in ((problem.heads,), (problem.batch, problem.heads)):
        raise InputError(f"slopes must be [N] or [B,N], here {(problem.batch, problem.heads)}, not {slopes.shape}")
    if not split and (problem.q_lens != problem.kv_lens).any():
        raise InputError(f"pse_type {pse_type} needs as many queries as keys: pass the bias itself, with pse_type 0")
    origins = np.arange(problem.batch) * problem.heads * (slopes.ndim - 1)
    problem.operands[params.SLOPES] = Operand(slopes, origins, 1, 0)
    problem.constants |= {"slope_scale": -1.0, "distance_shift": shift}
    problem.use(distance=Distance.ABSOLUTE if pse_type == 2 else Distance.ROOT)


def _set_rope(problem: Problem, inputs: Inputs, query_rope: Tensor, key_rope: Tensor) -> None:
    if query_rope is None or key_rope is None:
        raise InputError("query_rope and key_rope go together")
    q = in_layout(tensor(query_rope, "query_rope", [problem.dtype]), "query_rope", inputs.layout, problem.heads)
    k = in_layout(tensor(key_rope, "key_rope", [problem.dtype]), "key_rope", inputs.layout, problem.kv_heads)
    if q.shape[:3] != inputs.q.shape[:3] or k.shape != (*inputs.k.shape[:3], q.shape[3]):
        shapes = f"{as_argument(query_rope).shape} and {as_argument(key_rope).shape}"
        raise InputError(f"query_rope and key_rope, {shapes}, must be like query and key, with one head size")
    problem.operands[params.QUERY_ROPE] = inputs.operand(q, problem.q_lens)
    problem.operands[params.KEY_ROPE] = inputs.operand(k, problem.kv_lens)
    problem.rope_dim = q.shape[3]
    problem.use(rope=True)


def set_statistics(problem: Problem, inputs: Inputs, softmax_layout: str = "") -> tuple[Tensor, Tensor]:
    """Have the kernel store each row's max and sum, in the tensors that this returns."""
    if softmax_layout not in ("", "TND") or (softmax_layout and not inputs.packed):
        raise InputError(f'softmax_layout must be "", or "TND" with the TND layout, not {softmax_layout!r}')
    heads, lengths = problem.heads, problem.q_lens
    shape = (inputs.q.shape[2], heads, 8) if inputs.packed else (problem.batch, heads, inputs.q.shape[2], 8)
    tokens = int(lengths.sum()) if inputs.packed else None
    maxima, softmax_max = new_output(shape, np.float32, inputs.source, tokens)
    sums, softmax_sum = new_output(shape, np.float32, inputs.source, tokens)
    # Whatever its declared shape, the memory holds [heads, queries, 8] of each sequence unless TND is asked for.
    strides = (8, 8 * heads) if softmax_layout else (8 * lengths, 8)
    problem.operands[params.STATS] = Operand(maxima, starts_of(8 * heads * lengths), *strides)
    problem.tensors["softmax_sum"] = sums
    problem.use(stats=True)
    return softmax_max, softmax_sum
