"""TensorRT-LLM's XQA: decoding against a key/value cache."""

from collections.abc import Sequence
from dataclasses import replace

import ml_dtypes
import numpy as np

from npusim.errors import InputError
from npusim.kernels.attention import params
from npusim.kernels.attention.launch import launch
from npusim.kernels.attention.operands import BYTES, FLOATS, Operand, Tensor, in_layout, new_output, real, tensor
from npusim.kernels.attention.params import Cache, Mask
from npusim.kernels.attention.problem import UNLIMITED, Problem
from npusim.kernels.attention.tiling import Tile
from npusim.layouts.lengths import positive, whole_numbers
from npusim.runtime.arguments import Argument, as_argument, is_tensor
from npusim.tensors import without_gradient

_QUANTISED = {np.dtype(np.int8): Cache.INT8, np.dtype(ml_dtypes.float8_e4m3fn): Cache.FP8}


def xqa_attention(
    q: Tensor,
    k: Tensor,
    v: Tensor,
    *,
    kv_lens: Sequence[int],
    page_table: Tensor = None,
    cache_indir: Tensor = None,
    spec_mask: Tensor = None,
    sliding_window: int | None = None,
    q_scale: float = 1.0,
    kv_scale: float = 1.0,
    tile: Tile = None,
) -> Tensor:
    """Attention of q [batch, heads, 1, head size] over the first kv_lens[b] tokens of each sequence's cache.

    k, v: [batch, kv heads, capacity, head size] in q's type, int8 or float8_e4m3fn. With a page table, the first axis
        counts pages and the third the tokens of one.
    page_table: [batch, 2, pages], K's pages and then V's.
    cache_indir: [batch, capacity], the beam that wrote each token.
    spec_mask: [batch, queries, queries]. The last tokens are drafts and queries too; true shows a draft to a query.
    sliding_window: only so many last tokens are seen.
    q_scale, kv_scale: what q, and k and v, are multiplied by.
    """
    query = tensor(q, "q", FLOATS[:2], [4])
    key = tensor(k, "k", [query.dtype, *_QUANTISED], [4])
    value = tensor(v, "v, like k,", [key.dtype], [4])
    (batch, heads, queries, width), (slots, kv_heads, capacity, _) = query.shape, key.shape
    if key.shape != value.shape or key.shape[3] != width:
        raise InputError(f"k {key.shape} and v {value.shape} must have one shape, and q's head size of {width}")
    if page_table is None and slots != batch:
        raise InputError(f"the cache holds {slots} sequences but q has {batch}; a pool of pages needs a page_table")
    lengths = whole_numbers(kv_lens, "kv_lens")
    if len(lengths) != batch:
        raise InputError(f"kv_lens has {len(lengths)} entries for a batch of {batch}")
    pages = None if page_table is None else _table(page_table, "page_table", (batch, 2), "[batch, 2, pages]")
    beams = None if cache_indir is None else _table(cache_indir, "cache_indir", (batch,), "[batch, capacity]")
    window = UNLIMITED if sliding_window is None else min(positive(sliding_window, "sliding_window"), UNLIMITED)
    for sequence, length in enumerate(lengths):
        _check_tokens(sequence, length, window, key, pages, beams)

    keys, values = (in_layout(_signed_bytes(x), "the cache", "BNSD") for x in (key, value))
    if min(keys.strides[2], values.strides[2]) < width:  # a copy cannot step back
        keys, values = (in_layout(_signed_bytes(_dense(x)), "the cache", "BNSD") for x in (key, value))
    out, result = new_output(query.shape, query.dtype, q)
    operands = {
        params.QUERY: in_layout(query, "q", "BNSD").by_batch(batch),
        params.KEY: keys.by_batch(batch),
        params.VALUE: values.by_batch(batch),
        params.OUT: in_layout(out, "out", "BNSD").by_batch(batch),
    }
    problem = Problem(
        np.full(batch, queries), np.array(lengths, np.int64), heads, kv_heads, width, width, query.dtype, operands
    )
    problem.use(cache=_QUANTISED.get(key.dtype, Cache.PLAIN), paged=pages is not None, beams=beams is not None)
    problem.set_scale(real(q_scale, "q_scale") * real(kv_scale, "kv_scale") * width**-0.5)
    problem.constants |= {"out_scale": float(kv_scale), "page_stride": keys.strides[0]}
    problem.constants |= {"value_page_stride": values.strides[0], "page_lists": 2}
    problem.left = problem.kv_lens - window  # with one query, skipping is all the hiding needed
    if pages is not None:
        problem.tensors["page_table"] = pages.astype(np.int32)
        problem.constants |= {"run": max(capacity, 1), "page_size": capacity, "max_pages": pages.shape[2]}
    if beams is not None:
        problem.tensors["cache_indir"] = beams.astype(np.int32)
        problem.constants |= {"run": 1, "history": beams.shape[1]}
    if pages is not None or beams is not None:
        operands |= {index: replace(operands[index], origin=0) for index in (params.KEY, params.VALUE)}
    if spec_mask is not None or queries > 1:
        _set_drafts(problem, queries, spec_mask, sliding_window)
    launch(problem, tile)
    return without_gradient(result, "xqa_attention", q, k, v)


def _dense(x: Argument) -> Argument:
    return x if x.array is None else as_argument(np.ascontiguousarray(x.array))


def _signed_bytes(x: Argument) -> Argument:
    if x.dtype not in _QUANTISED:
        return x
    return Argument(x.shape, np.dtype(np.int8), None if x.array is None else x.array.view(np.int8))


def _table(given: Tensor, name: str, leading: tuple[int, ...], form: str) -> np.ndarray:
    table = as_argument(given).array if is_tensor(given) else None
    if table is None or table.dtype.kind not in "iu":
        raise InputError(f"{name} must be an array of integers, with its values even in a timing run")
    if table.shape[:-1] != leading:
        raise InputError(f"{name} must have the shape {form} for a batch of {leading[0]}, not {table.shape}")
    return table


def _check_tokens(
    sequence: int, length: int, window: int, cache: Argument, pages: np.ndarray | None, beams: np.ndarray | None
) -> None:
    """Every token that will be read must lie inside the cache. Other entries of the tables may hold anything."""
    slots, _, capacity, _ = cache.shape
    room = {"the cache": capacity} if pages is None else {"page_table": pages.shape[2] * capacity}
    room |= {} if beams is None else {"cache_indir": beams.shape[1]}
    for name, limit in room.items():
        if length > limit:
            raise InputError(f"kv_lens[{sequence}] is {length}, but {name} has room for {limit} tokens")
    tokens = np.arange(max(length - window, 0), length)
    owners = np.full(len(tokens), sequence) if beams is None else beams[sequence, tokens]
    if beams is not None and (bad := np.flatnonzero((owners < 0) | (owners >= len(beams)))).size:
        raise InputError(
            f"cache_indir[{sequence}, {tokens[bad[0]]}] is {owners[bad[0]]}, but there are {len(beams)} beams"
        )
    if pages is not None and len(tokens):
        used = pages[owners, :, tokens // capacity]
        if (outside := np.argwhere((used < 0) | (used >= slots))).size:
            token, side = outside[0]
            entry = f"page_table[{owners[token]}, {side}, {tokens[token] // capacity}]"
            raise InputError(f"{entry} is {used[token, side]}, but the pool has {slots} pages")


def _set_drafts(problem: Problem, queries: int, spec_mask: Tensor, sliding_window: int | None) -> None:
    if spec_mask is None:
        raise InputError(f"XQA takes one query for each sequence; {queries} need a spec_mask")
    if sliding_window is not None:
        raise InputError("speculative decoding takes no sliding window")
    mask, shape = tensor(spec_mask, "spec_mask", BYTES), (problem.batch, queries, queries)
    if mask.shape != shape:
        raise InputError(f"spec_mask must have the shape {shape}, not {mask.shape}")
    if (problem.kv_lens < queries).any():
        raise InputError(f"kv_lens counts the {queries} draft tokens too, so it cannot hold {problem.kv_lens.min()}")
    problem.mask_from = problem.kv_lens - queries
    origins = np.arange(problem.batch) * queries * queries - problem.mask_from
    problem.operands[params.MASK] = Operand(_dense(mask), origins, 0, queries)
    problem.use(mask=Mask.DRAFT)
