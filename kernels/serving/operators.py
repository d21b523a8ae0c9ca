"""torch_npu's attention operators for inference, with their signatures, defaults and outputs."""

import functools
import inspect
import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import replace
from typing import Any

from npusim.errors import InputError
from npusim.kernels.attention.fusion import DEFAULT_SCALE, NO_LIMIT
from npusim.kernels.attention.operands import FLOATS, Tensor, refuse_two_devices, tensor
from npusim.kernels.attention.problem import Problem
from npusim.kernels.serving.call import Call, Lengths, refuse_unsimulated
from npusim.kernels.serving.card_rules import MOST_HEADS, refuse_as_the_card, refuse_sizes
from npusim.kernels.serving.inference import new_workspace, problem_of, run
from npusim.kernels.serving.keys import Keys
from npusim.layouts.lengths import positive, whole_numbers
from npusim.runtime.arguments import Argument
from npusim.runtime.transfers import packed
from npusim.tensors import is_torch

Arguments = dict[str, Any]
Names = Mapping[str, str]
"""For those fields of Call that an operator has under another name, that name."""

_V2 = {
    **{"actual_seq_lengths": "actual_seq_qlen", "actual_seq_lengths_kv": "actual_seq_kvlen"},
    **{"num_heads": "num_query_heads", "scale": "softmax_scale", "softmax_lse_flag": "return_softmax_lse"},
    **{f"{x}_antiquant_{kind}": f"dequant_{kind}_{x}" for x in ("key", "value") for kind in ("scale", "offset")},
    **{f"{x}_antiquant_mode": f"{x}_quant_mode" for x in ("key", "value")},
}
_PROMPT = {"scale": "scale_value"}
_INCRE = {"scale": "scale_value", "actual_seq_lengths_kv": "actual_seq_lengths"}
_PAGED = {
    **{"key": "key_cache", "value": "value_cache", "scale": "scale_value"},
    **{"num_key_value_heads": "num_kv_heads", "actual_seq_lengths_kv": "context_lens"},
}
_UNSIMULATED = {
    name: reason
    for reason, names in {
        "pass query in a 16-bit type": "dequant_scale1 deq_scale1 quant_scale1 dequant_scale2 deq_scale2",
        "quantise the output afterwards": "quant_scale2 quant_offset2 quant_scale_out quant_offset_out",
        "pad on the right, or hide the padding with atten_mask": "query_padding_size kv_padding_size",
        "share its pages through a block_table": "key_shared_prefix value_shared_prefix actual_shared_prefix_len",
        "the operator only reserves it on this chip": "padding_mask key_rope_antiquant_scale dequant_scale_key_rope "
        "quant_scale_p query_dtype key_dtype value_dtype query_rope_dtype key_rope_dtype key_shared_prefix_dtype "
        "value_shared_prefix_dtype dequant_scale_query_dtype dequant_scale_key_dtype dequant_scale_value_dtype "
        "dequant_scale_key_rope_dtype",
        "the output has the type of query, or of query_rope": "out_dtype",
    }.items()
    for name in names.split()
}


def npu_fused_infer_attention_score(
    query: Tensor, key: Tensor, value: Tensor, *, pse_shift: Tensor = None, atten_mask: Tensor = None,
    actual_seq_lengths: Lengths = None, actual_seq_lengths_kv: Lengths = None, dequant_scale1: Tensor = None,
    quant_scale1: Tensor = None, dequant_scale2: Tensor = None, quant_scale2: Tensor = None,
    quant_offset2: Tensor = None, antiquant_scale: Tensor = None, antiquant_offset: Tensor = None,
    key_antiquant_scale: Tensor = None, key_antiquant_offset: Tensor = None, value_antiquant_scale: Tensor = None,
    value_antiquant_offset: Tensor = None, block_table: Tensor = None, query_padding_size: Tensor = None,
    kv_padding_size: Tensor = None, key_shared_prefix: Tensor = None, value_shared_prefix: Tensor = None,
    actual_shared_prefix_len: Lengths = None, query_rope: Tensor = None, key_rope: Tensor = None,
    key_rope_antiquant_scale: Tensor = None, num_heads: int = 1, scale: float = DEFAULT_SCALE,
    pre_tokens: int = NO_LIMIT, next_tokens: int = NO_LIMIT, input_layout: str = "BSH", num_key_value_heads: int = 0,
    sparse_mode: int = 0, inner_precise: int = 0, block_size: int = 0, antiquant_mode: int = 0,
    key_antiquant_mode: int = 0, value_antiquant_mode: int = 0, softmax_lse_flag: bool = False,
) -> tuple[Tensor, Tensor]:  # fmt: skip
    """Prefill and decode, with or without pages. Returns (attention_out, softmax_lse).

    `.out(..., out=[attention_out, softmax_lse], workspace=None)` writes into the caller's tensors.
    """
    return _run(dict(locals()), {})


def npu_fused_infer_attention_score_v2(
    query: Tensor, key: Tensor, value: Tensor, *, query_rope: Tensor = None, key_rope: Tensor = None,
    pse_shift: Tensor = None, atten_mask: Tensor = None, actual_seq_qlen: Lengths = None,
    actual_seq_kvlen: Lengths = None, block_table: Tensor = None, dequant_scale_query: Tensor = None,
    dequant_scale_key: Tensor = None, dequant_offset_key: Tensor = None, dequant_scale_value: Tensor = None,
    dequant_offset_value: Tensor = None, dequant_scale_key_rope: Tensor = None, quant_scale_out: Tensor = None,
    quant_offset_out: Tensor = None, quant_scale_p: Tensor = None, learnable_sink: Tensor = None,
    num_query_heads: int = 1, num_key_value_heads: int = 0, softmax_scale: float = DEFAULT_SCALE,
    pre_tokens: int = NO_LIMIT, next_tokens: int = NO_LIMIT, input_layout: str = "BSH", sparse_mode: int = 0,
    block_size: int = 0, query_quant_mode: int = 0, key_quant_mode: int = 0, value_quant_mode: int = 0,
    inner_precise: int = 0, return_softmax_lse: bool = False, query_dtype: Any = None, key_dtype: Any = None,
    value_dtype: Any = None, query_rope_dtype: Any = None, key_rope_dtype: Any = None,
    key_shared_prefix_dtype: Any = None, value_shared_prefix_dtype: Any = None, dequant_scale_query_dtype: Any = None,
    dequant_scale_key_dtype: Any = None, dequant_scale_value_dtype: Any = None,
    dequant_scale_key_rope_dtype: Any = None, out_dtype: Any = None,
) -> tuple[Tensor, Tensor]:  # fmt: skip
    """As npu_fused_infer_attention_score under other names, with a sink for each head, and MLA in int8."""
    return _run(dict(locals()), _V2)


def npu_prompt_flash_attention(
    query: Tensor, key: Tensor, value: Tensor, *, padding_mask: Tensor = None, atten_mask: Tensor = None,
    pse_shift: Tensor = None, actual_seq_lengths: Lengths = None, deq_scale1: Tensor = None,
    quant_scale1: Tensor = None, deq_scale2: Tensor = None, quant_scale2: Tensor = None, quant_offset2: Tensor = None,
    num_heads: int = 1, scale_value: float = DEFAULT_SCALE, pre_tokens: int = NO_LIMIT, next_tokens: int = 0,
    input_layout: str = "BSH", num_key_value_heads: int = 0, actual_seq_lengths_kv: Lengths = None,
    sparse_mode: int = 0,
) -> Tensor:  # fmt: skip
    """Prefill. `next_tokens` is 0 by default, but without an atten_mask nothing is hidden."""
    arguments = dict(locals())
    _check_layout(input_layout, ("BSH", "BSND", "BNSD", "BNSD_BSND", "TND"))
    tensor(key, "key", FLOATS)
    return _run(arguments | {"prompt": True}, _PROMPT)[0]


def npu_incre_flash_attention(
    query: Tensor, key: Tensor, value: Tensor, *, padding_mask: Tensor = None, atten_mask: Tensor = None,
    pse_shift: Tensor = None, actual_seq_lengths: Lengths = None, antiquant_scale: Tensor = None,
    antiquant_offset: Tensor = None, block_table: Tensor = None, dequant_scale1: Tensor = None,
    quant_scale1: Tensor = None, dequant_scale2: Tensor = None, quant_scale2: Tensor = None,
    quant_offset2: Tensor = None, kv_padding_size: Tensor = None, num_heads: int = 1,
    scale_value: float = DEFAULT_SCALE, input_layout: str = "BSH", num_key_value_heads: int = 0, block_size: int = 0,
    inner_precise: int = 1,
) -> Tensor:  # fmt: skip
    """Decode: one query for each sequence. Its `actual_seq_lengths` are those of the keys."""
    arguments = dict(locals())
    _check_layout(input_layout, ("BSH", "BSND", "BNSD"))
    if (rows := Call(query, key, value, num_heads, input_layout=input_layout).q.shape[2]) != 1:
        raise InputError(f"the operator takes one query for each sequence, not {rows}: use npu_prompt_flash_attention")
    return _run(arguments, _INCRE)[0]


def _npu_paged_attention(
    query: Tensor, key_cache: Tensor, value_cache: Tensor, num_kv_heads: int, num_heads: int, scale_value: float,
    block_table: Tensor, context_lens: Tensor, out: Tensor, *, workspace: Tensor = None,
) -> None:  # fmt: skip
    """Decode query [batch, heads, head size] into `out`, from caches [pages, page size, kv heads, head size].

    context_lens: each sequence's tokens, in a tensor on the host.
    """
    arguments = dict(locals())
    with _spelt(_PAGED):
        run(*_paged_problem(arguments), (tensor(out, "out", FLOATS), None), workspace)


def _npu_paged_attention_get_workspace(
    query: Tensor, key_cache: Tensor, value_cache: Tensor, num_kv_heads: int, num_heads: int, scale_value: float,
    block_table: Tensor, context_lens: Tensor, out: Tensor,
) -> Tensor:  # fmt: skip
    """A workspace for _npu_paged_attention."""
    arguments = dict(locals())
    with _spelt(_PAGED):
        return new_workspace(*_paged_problem(arguments))


def _check_layout(layout: str, accepted: Sequence[str]) -> None:
    if layout not in accepted:
        raise InputError(f"input_layout must be one of {', '.join(accepted)}, not {layout!r}")


@contextmanager
def _spelt(names: Names) -> Iterator[None]:
    """An error names the arguments as the operator that was called does."""
    try:
        yield
    except InputError as error:
        raise InputError(re.sub(r"\w+", lambda word: names.get(word[0], word[0]), str(error))) from None


def _problem(arguments: Arguments, names: Names) -> tuple[Call, Problem]:
    refuse_unsimulated(arguments, _UNSIMULATED)
    fields = {theirs: ours for ours, theirs in names.items()}
    given = {fields.get(name, name): value for name, value in arguments.items() if name not in _UNSIMULATED}
    refuse_two_devices({name: value for name, value in given.items() if not name.startswith("actual_")})
    call = Call(**given)
    keys = Keys.of(call)
    refuse_as_the_card(call, keys)
    problem, scale = problem_of(call, keys), names.get("scale", "scale")
    problem.faults = [each._replace(fields={**each.fields, "scale": scale}) for each in problem.faults]
    return call, problem


def _run(
    arguments: Arguments, names: Names, out: Sequence[Tensor] = (None, None), workspace: Tensor = None
) -> tuple[Tensor, Tensor]:
    with _spelt(names):
        return run(*_problem(arguments, names), out, workspace)


def _paged_problem(arguments: Arguments) -> tuple[Call, Problem]:
    lengths = arguments.pop("context_lens")
    refuse_two_devices(arguments)
    if is_torch(lengths) and lengths.device.type != "cpu":
        raise InputError("the operator reads context_lens on the host: pass context_lens.cpu()")
    query, lengths = tensor(arguments["query"], "query", FLOATS, [3]), whole_numbers(lengths, "context_lens")
    if len(lengths) != query.shape[0]:
        raise InputError(f"context_lens has {len(lengths)} entries, but query has {query.shape[0]} tokens")
    heads = positive(arguments["num_kv_heads"], "num_kv_heads")
    key, value = (_flat_pages(arguments[name], name, query, heads) for name in ("key_cache", "value_cache"))
    call = Call(
        arguments["query"], key, value, arguments["num_heads"], heads, "TND", arguments["scale_value"],
        range(1, len(lengths) + 1), lengths, arguments["block_table"], key.shape[1],
    )  # fmt: skip
    keys = Keys.of(call)
    refuse_sizes(call, keys, MOST_HEADS)
    return call, problem_of(call, keys)


def _flat_pages(cache: Tensor, name: str, query: Argument, heads: int) -> Argument:
    pool = tensor(cache, f"{name}, like query,", [query.dtype], [4])
    if pool.shape[2] != heads:
        raise InputError(f"{name} must be [pages, page size, {heads} heads, head size], not {pool.shape}")
    pool, shape = packed(pool), (*pool.shape[:2], heads * pool.shape[3])
    return replace(pool, shape=shape, array=None if pool.array is None else pool.array.reshape(shape))


def _add_variants(operator: Any, names: Names) -> Callable[..., Tensor]:
    """Give the operator its `.out`, and return its workspace query."""

    def arguments(*args: Any, **kwargs: Any) -> Arguments:
        bound = inspect.signature(operator).bind(*args, **kwargs)
        bound.apply_defaults()
        return bound.arguments

    def into(*args: Any, out: Sequence[Tensor], workspace: Tensor = None, **kwargs: Any) -> tuple[Tensor, Tensor]:
        """The operator, with its two results in the tensors of `out`."""
        if not isinstance(out, list | tuple) or len(out) != 2:
            raise InputError("out must list two tensors: [attention_out, softmax_lse]")
        given = arguments(*args, **kwargs)
        refuse_two_devices({"query": given["query"], "out[0]": out[0], "out[1]": out[1], "workspace": workspace})
        return _run(given, names, out, workspace)

    @functools.wraps(operator, assigned=(), updated=())
    def get_max_workspace(*args: Any, **kwargs: Any) -> Tensor:
        """A workspace for the operator's `.out`, with these arguments and any lengths."""
        with _spelt(names):
            return new_workspace(*_problem(arguments(*args, **kwargs), names))

    operator.out, operator.default = into, operator
    return get_max_workspace


_npu_fused_infer_attention_score_get_max_workspace = _add_variants(npu_fused_infer_attention_score, {})
_npu_fused_infer_attention_score_v2_get_max_workspace = _add_variants(npu_fused_infer_attention_score_v2, _V2)
