"""The serving operators agree with their references, with no finding."""

import ml_dtypes
import numpy as np
import pytest
from attention_calls import normal, tilings
from hypothesis import given, settings
from hypothesis import strategies as st
from serving_calls import CAUSAL, TRIANGLE, agree, call, check, clean, drawn, pool, shuffled_table

from npusim import kernels, reference
from npusim.kernels import Tiling
from npusim.kernels.serving.inference import infer_attention

BF16 = ml_dtypes.bfloat16
RANDOM = np.random.default_rng(1)
MIXED = [1, 40, 0, 1, 5, 3], [37, 40, 9, 0, 133, 1]  # decode, prefill, no query, no key, a chunk, and padding
WINDOW = {"sparse_mode": 4, "atten_mask": TRIANGLE, "pre_tokens": 20, "next_tokens": 0}
MLA = {"kv_heads": 1, "width": 512, "rope": 64}


def as_v2(arguments):
    names = {"num_heads": "num_query_heads", "scale": "softmax_scale", "actual_seq_lengths": "actual_seq_qlen"}
    names |= {"actual_seq_lengths_kv": "actual_seq_kvlen"}
    names |= {f"{side}_antiquant_scale": f"dequant_scale_{side}" for side in ("key", "value")}
    return {names.get(name, name): value for name, value in arguments.items()} | {"return_softmax_lse": True}


@pytest.mark.parametrize("mask", [{}, CAUSAL, WINDOW], ids=["full", "causal", "window"])
@pytest.mark.parametrize("pages", [{}, {"page_size": 16}, {"page_size": 48, "axes": 4}], ids=["dense", "BSH", "BNSD"])
def test_a_batch_that_mixes_prefill_and_decode(pages, mask):
    check(call("TND", *MIXED, **pages, **mask))


@pytest.mark.parametrize("layout", ["BSH", "BSND", "BNSD", "BNSD_BSND", "BSH_BNSD", "BSND_BNSD", "NTD", "NTD_TND"])
def test_each_layout_with_actual_lengths_and_zeros_past_them(layout):
    check(call(layout, [19, 0, 4], [30, 7, 0], dtype=BF16, **CAUSAL))


@settings(max_examples=25)
@given(
    lengths=st.lists(st.tuples(st.sampled_from([0, 1, 2, 17, 35]), st.integers(0, 150)), min_size=1, max_size=3),
    layout=st.sampled_from(["TND", "TND_NTD", "BSH", "BNSD_NBSD"]),
    heads=st.sampled_from([(1, 1), (2, 2), (6, 2), (20, 1)]),
    pages=st.sampled_from([(0, 3), (5, 3), (16, 5), (24, 4), (48, 5), (128, 3)]),
    widths=st.sampled_from([(16, 0), (48, 16), (144, 32)]),
    mask=st.sampled_from([{}, CAUSAL, WINDOW | {"next_tokens": 2}]),
    tile=tilings,
)
def test_any_pages_and_any_tiling(lengths, layout, heads, pages, widths, mask, tile):
    q_lens, kv_lens = zip((2, 40), *lengths, strict=True)
    options = {"rope": widths[1], "page_size": pages[0], "axes": pages[1]}
    check(call(layout, q_lens, kv_lens, *heads, widths[0], **options, **mask), infer_attention, tile=tile)


@pytest.mark.parametrize(
    ("layout", "q_lens", "heads", "more"),
    [
        ("BNSD_NBSD", [1, 1, 1], 128, {"axes": 4}),
        ("BSND_NBSD", [1, 1, 1], 16, {"axes": 5, "dtype": BF16}),
        ("TND_NTD", [2, 1, 3], 8, {"axes": 4, **CAUSAL}),
        ("BSND", [2, 1, 2], 8, {"axes": 4, "atten_mask": np.arange(3 * 2 * 300).reshape(3, 2, 300) % 3 == 1}),
    ],
)
def test_paged_mla_whose_values_are_its_keys(layout, q_lens, heads, more):
    arguments = call(layout, q_lens, [200, 0, 77], heads, **MLA, page_size=128, **more)
    arguments["value"] = arguments["key"]
    agree(clean(kernels.npu_fused_infer_attention_score_v2, **as_v2(arguments)), arguments)


def test_mla_prefill_with_rope_columns_apart_or_joined():
    arguments = call("TND", [30, 5], [30, 50], 2, 2, 128, rope=64, dtype=BF16, **CAUSAL)
    check(arguments)
    joined = {name: np.concatenate([arguments[name], arguments.pop(f"{name}_rope")], 2) for name in ("query", "key")}
    check(arguments | joined)


@pytest.mark.parametrize(("layout", "q_lens"), [("BSND_NBSD", [1, 1]), ("TND_NTD", [2, 3])])
def test_mla_in_int8(layout, q_lens):
    arguments = call(layout, q_lens, [150, 9], 8, **MLA, page_size=128, axes=5, dtype=BF16, cache=np.int8)
    arguments["query"] = drawn(RANDOM, arguments["query"].shape, np.int8)
    arguments["query_rope"] = (arguments["query_rope"].astype(np.float32) * 4096).astype(BF16)
    arguments["dequant_scale_query"] = RANDOM.uniform(0.01, 0.02, arguments["query"].shape[:-1]).astype(np.float32)
    arguments |= {"key_antiquant_scale": np.float32([0.012]), "value_antiquant_scale": np.float32([0.02])}
    agree(clean(kernels.npu_fused_infer_attention_score_v2, **as_v2(arguments), query_quant_mode=3), arguments)


@pytest.mark.parametrize(
    "more", [{}, {"heads": 128, **MLA}, {"heads": 1, "kv_heads": 1}], ids=["grouped", "MLA", "one"]
)
def test_keys_that_are_split_between_cores_are_joined_again(more):
    arguments = call("BNSD", [1, 1], [600, 130], page_size=64, axes=4, **more)
    check(arguments, infer_attention, tile=Tiling(splits=5))


@pytest.mark.parametrize(("batch", "queries", "keys"), [(2, 3, 0), (2, 1, 0), (2, 0, 5), (0, 3, 5)])
def test_empty_tensors_give_zeros(batch, queries, keys):
    q, k = np.ones((batch, queries, 32), np.float16), np.ones((batch, keys, 32), np.float16)
    out, _ = clean(kernels.npu_fused_infer_attention_score, q, k, k, num_heads=2, scale=0.2)
    assert out.shape == q.shape and not out.any()


def test_a_sink_joins_the_softmax():
    arguments = call("TND", *MIXED, page_size=16, dtype=BF16, learnable_sink=normal(RANDOM, 4, BF16), **WINDOW)
    agree(clean(kernels.npu_fused_infer_attention_score_v2, **as_v2(arguments)), arguments)


def scales(shape, dtype, offsets):
    tables = {f"{side}_antiquant_scale": RANDOM.uniform(0.005, 0.02, shape).astype(dtype) for side in ("key", "value")}
    shifts = {name.replace("scale", "offset"): RANDOM.uniform(-20, 20, shape).astype(dtype) for name in tables}
    return tables | (shifts if offsets else {})


@pytest.mark.parametrize(
    ("mode", "shape", "pages"),
    [
        (0, (1,), {}),
        (0, (1, 2, 1, 96), {"page_size": 32}),
        (1, (1, 3, 160), {"page_size": 32, "axes": 4}),
        (2, (2,), {}),
        (3, (3, 2, 150), {}),
        (4, (9, 32), {"page_size": 32}),
        (5, (9, 2, 32), {"page_size": 32, "axes": 4}),
    ],
)
def test_an_int8_cache_in_each_mode(mode, shape, pages):
    tables = scales(shape, np.float16 if mode in (0, 2) else np.float32, offsets=True)
    modes = {"key_antiquant_mode": mode, "value_antiquant_mode": mode}
    check(call("BNSD", [1] * 3, [150, 0, 41], width=96, cache=np.int8, **pages, **tables, **modes), lse_bound=2e-3)


def test_one_scale_for_each_tensor_rounds_nothing():
    arguments = call("BSH", [1, 1], [150, 41], dtype=BF16, cache=np.int8)
    check(arguments | {"antiquant_scale": np.array([0.11, 0.03], BF16)})


@pytest.mark.parametrize(("queries", "width", "mask"), [(1, 128, {}), (3, 160, CAUSAL)])
def test_an_int8_cache_in_the_nz_format(queries, width, mask):
    more = {"dtype": BF16, "cache": np.int8, "page_size": 128, "axes": 5, **scales((2, 1, width), BF16, False), **mask}
    check(call("BNSD", [queries] * 3, [300, 0, 41], width=width, **more, inner_precise=1), lse_bound=2e-2)


@pytest.mark.parametrize("layout", ["BSH", "BNSD"])
def test_incre_flash_attention(layout):
    arguments = call(layout, [1] * 3, [70, 0, 33], cache=np.int8, page_size=32, axes=len(layout))
    arguments["antiquant_scale"] = RANDOM.uniform(0.005, 0.02, (2, 64)).astype(np.float16)
    arguments["antiquant_offset"] = RANDOM.uniform(-9, 9, (2, 64)).astype(np.float16)
    arguments |= {"atten_mask": RANDOM.random((3, 96)) < 0.3, "pse_shift": normal(RANDOM, (1, 4, 1, 96), np.float16)}
    expected, _ = reference.infer_attention(**arguments)
    arguments |= {"actual_seq_lengths": arguments.pop("actual_seq_lengths_kv"), "scale_value": arguments.pop("scale")}
    reference.assert_close(clean(kernels.npu_incre_flash_attention, **arguments), expected)


@pytest.mark.parametrize(
    "more",
    [
        {},
        {"pse_shift": normal(RANDOM, (3, 4, 32, 64), np.float16)},
        {"sparse_mode": 2, "atten_mask": TRIANGLE[None, None]},
        {"atten_mask": TRIANGLE[:32, :64].astype(bool)},
        {"sparse_mode": 1, "atten_mask": np.arange(3 * 23 * 50).reshape(3, 1, 23, 50) % 3 == 1},
    ],
)
def test_prompt_flash_attention(more):
    arguments = call("BNSD_BSND", [23, 0, 9], [50, 4, 0], **more)
    expected, _ = reference.infer_attention(**arguments, next_tokens=0)
    arguments["scale_value"] = arguments.pop("scale")
    reference.assert_close(clean(kernels.npu_prompt_flash_attention, **arguments), expected)


@pytest.mark.parametrize(("dtype", "width", "value_width"), [(np.float16, 64, 64), (BF16, 24, 40)])
def test_paged_attention(dtype, width, value_width):
    lengths = np.int32([45, 0, 16, 1])
    table, pages = shuffled_table(RANDOM, lengths, 16)
    k, v = (
        pool(RANDOM, table, pages, lengths, 16, 2, size, dtype, 3).reshape(pages, 16, 2, size)
        for size in (width, value_width)
    )
    q, out = normal(RANDOM, (4, 6, width), dtype), np.full((4, 6, value_width), np.nan, dtype)
    arguments = q, k, v, 2, 6, 0.2, table, lengths, out
    clean(kernels._npu_paged_attention, *arguments, workspace=kernels._npu_paged_attention_get_workspace(*arguments))
    reference.assert_close(out, reference.paged_attention(q, k, v, 0.2, table, lengths))


@pytest.mark.parametrize(
    ("dtype", "widths", "tokens", "strip"),
    [(np.float16, (7, 33), 150, 0), (BF16, (64, 64), 3, 0), (np.int8, (64, 32), 70, 32), (BF16, (32, 16), 70, 16)],
)
def test_new_tokens_reach_their_slots_and_no_others(dtype, widths, tokens, strip):
    new = [drawn(RANDOM, (tokens, 3, width), dtype) for width in widths]
    caches = [
        drawn(RANDOM, (12, 3, size // strip, 16, strip) if strip else (12, 16, 3, size), dtype) for size in widths
    ]
    slots = RANDOM.permutation(12 * 16)[:tokens].astype(np.int32)
    slots[1::5] = -1
    expected = [reference.reshape_and_cache(*pair, slots, fractal=strip > 0) for pair in zip(new, caches, strict=True)]
    clean(kernels.npu_scatter_pa_kv_cache if strip else kernels._npu_reshape_and_cache, *new, *caches, slots)
    for cache, wanted in zip(caches, expected, strict=True):
        assert cache.tobytes() == wanted.tobytes()


def test_out_and_a_workspace_that_was_sized_for_other_lengths():
    arguments = call("TND", [1, 3], [900, 40], page_size=128, **CAUSAL)
    short = arguments | {"actual_seq_lengths_kv": [1, 1]}
    workspace = kernels._npu_fused_infer_attention_score_get_max_workspace(**short)
    workspace[:] = 0
    out = [np.empty((4, 4, 32), np.float16), np.empty((4, 4, 1), np.float32)]
    into = kernels.npu_fused_infer_attention_score.out
    results = clean(into, **arguments, softmax_lse_flag=True, workspace=workspace, out=out)
    assert results[0] is out[0] and results[1] is out[1] and workspace.any()
    agree(out, arguments)
