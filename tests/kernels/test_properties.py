"""Random combinations of shapes, layouts, tiles and features, each against the reference and the sanitizer."""

from itertools import accumulate, product

import ml_dtypes
import numpy as np
import pytest
from attention_calls import EDGES, FLOATS, LAYOUTS, check, normal, qkv, tilings
from hypothesis import given, settings
from hypothesis import strategies as st

from npusim import layouts
from npusim.kernels import Tiling, dropout_bits

seeds = st.integers(0, 2**32 - 1).map(np.random.default_rng)
HEAD_DIMS = [1, 7, 8, 16, 24, 33, 64, 80, 129]


def pick(random, choices):
    return choices[random.integers(len(choices))]


def sometimes(random, value):
    return value if random.random() < 0.3 else None


def lengths(random, layout, choices):
    """Of one to three sequences, which differ only in a packed layout."""
    count = random.integers(1, 4 if "T" in layout else 3)
    if "T" in layout:
        return [[pick(random, choices) for _ in range(count)] for _ in "qk"]
    return [[pick(random, choices)] * count for _ in "qk"]


def heads(random):
    return pick(random, [(1, 1), (2, 2), (2, 1), (3, 1), (4, 2)])


@settings(max_examples=60)
@given(seeds, tilings)
def test_flash_attention(random, tile):
    layout, dtype, (n, kv_heads) = pick(random, LAYOUTS), pick(random, FLOATS), heads(random)
    q_lens, kv_lens = lengths(random, layout, [0, *EDGES])
    q, k, v = qkv(random, layout, q_lens, kv_lens, n, kv_heads, pick(random, HEAD_DIMS), pick(random, HEAD_DIMS), dtype)

    def broadcastable():
        return [pick(random, [1, size]) for size in (len(q_lens), n, max(q_lens))] + [max(kv_lens)]

    features = {
        "causal": random.random() < 0.4,
        "window": sometimes(random, pick(random, EDGES)),
        "mask": sometimes(random, random.random(broadcastable()) < 0.2),
        "bias": sometimes(random, normal(random, broadcastable(), pick(random, FLOATS))),
        "soft_cap": sometimes(random, 2.0),
    }
    if "T" in layout:
        features |= {"seq_lens": q_lens, "kv_seq_lens": kv_lens}
    if random.random() < 0.3:
        features |= {"keep_prob": 0.75, "dropout_mask": dropout_bits(n * int(np.dot(q_lens, kv_lens)), 0.75)}
    check("flash", tile, q=q, k=k, v=v, layout=layout, heads=n, **features)


@pytest.mark.parametrize("dtype", [np.float16, np.float32])
@pytest.mark.parametrize(("head_dim", "value_dim"), [(1, 512), (192, 128), (257, 255), (512, 511), (1024, 1024)])
def test_wide_heads(head_dim, value_dim, dtype):
    q, k, v = qkv(np.random.default_rng(0), "BNSD", [70], [300], 1, 1, head_dim, value_dim, dtype)
    check("flash", Tiling(cores=1), q=q, k=k, v=v, layout="BNSD", causal=True)


@pytest.mark.parametrize("tile", [(128, 512), (128, 1024), (256, 384), (144, 592)])
@pytest.mark.parametrize("extra", [-1, 1])
def test_one_either_side_of_large_tiles(tile, extra):
    random, (queries, keys) = np.random.default_rng(0), (size + extra for size in tile)
    q, k, v = qkv(random, "BSND", [queries], [keys], 1, 1, 64)
    mask = random.random((queries, keys)) < 0.2 if extra > 0 else None
    check("flash", Tiling(*tile, splits=1), q=q, k=k, v=v, layout="BSND", causal=True, mask=mask)


@pytest.mark.parametrize("dtype", [np.float16, np.float32])
@pytest.mark.parametrize("row_stride", [520, 4096, 65536])
def test_row_strides_beyond_each_field_of_a_copy(row_stride, dtype):
    random, room = np.random.default_rng(0), np.zeros((1, 1, 150, row_stride), dtype)
    q, k, v = (room[..., start : start + 40] for start in (0, 48, 101))
    room[..., :150] = normal(random, (150, 150), dtype)
    check("ck", Tiling(cores=1), q=q, k=k, v=v)


@pytest.mark.filterwarnings("error")
@settings(max_examples=45)
@given(seeds, tilings)
def test_fusion_attention(random, tile):
    mode, dtype, (n, kv_heads) = int(random.integers(9)), pick(random, FLOATS), heads(random)
    layout = "TND" if mode > 6 else pick(random, LAYOUTS[: 4 if mode == 5 else 5])
    (q_lens, kv_lens), pse_type = lengths(random, layout, EDGES), pick(random, [None, None, 0, 1, 2, 3])
    if pse_type in (2, 3):
        kv_lens = q_lens
    elif layout == "TND" and mode in (3, 7):
        kv_lens = np.maximum(q_lens, kv_lens).tolist()
    head_dim, batch, sides = pick(random, HEAD_DIMS), len(q_lens), (max(q_lens), max(kv_lens))
    value_dim = min(head_dim, pick(random, HEAD_DIMS))
    q, k, v = qkv(random, layout, q_lens, kv_lens, n, kv_heads, head_dim, value_dim, dtype)

    call = {"sparse_mode": mode, "scale": head_dim**-0.5, "inner_precise": 2}
    if mode in (0, 4):
        call |= {"pre_tokens": pick(random, [0, *EDGES]), "next_tokens": pick(random, [0, *EDGES])}
    elif mode > 6:
        call |= {"pre_tokens": 200, "next_tokens": 0 if mode == 7 else max(q_lens[0] - kv_lens[0], 3)}
    elif mode in (5, 6):
        call["prefix"] = [random.integers(max(b - a, 0), b + 1) for a, b in zip(q_lens, kv_lens, strict=True)]
    if mode == 0:
        band = {name: call[name] for name in ("pre_tokens", "next_tokens")}
        call["atten_mask"] = layouts.dense_mask(0, *sides, **band)
    elif mode == 1:
        call["atten_mask"] = (random.random(sides) < 0.3) & ~np.eye(*sides, dtype=bool)
    elif mode == 5:
        call["atten_mask"] = layouts.dense_mask(5, q_lens, kv_lens, prefix=call["prefix"])
    else:
        call["atten_mask"] = layouts.compressed_mask("prefix" if mode == 6 else "causal")

    if pse_type in (2, 3):
        slopes = random.random(pick(random, [(n,), (batch, n)]), np.float32) / 8
        call |= {"pse": slopes, "pse_type": pse_type, "q_start_idx": sometimes(random, [5])}
    elif pse_type is not None and mode < 7:
        shape = pick(random, [(batch, n, *sides), (1, n, *sides), (batch, n, 1, sides[1])])
        call |= {"pse": normal(random, shape, dtype), "pse_type": pse_type}
    if layout == "TND":
        call |= {"actual_seq_qlen": list(accumulate(q_lens)), "actual_seq_kvlen": list(accumulate(kv_lens))}
        call["softmax_layout"] = pick(random, ["", "TND"])
    if random.random() < 0.3:
        call |= {"keep_prob": 0.75, "dropout_mask": dropout_bits(n * int(np.dot(q_lens, kv_lens)), 0.75)}
    if random.random() < 0.2:
        call["query_rope"], call["key_rope"], _ = qkv(random, layout, q_lens, kv_lens, n, kv_heads, 24, None, dtype)
    call["sink"] = sometimes(random, normal(random, n, np.float32))
    check("fusion", tile, query=q, key=k, value=v, head_num=n, input_layout=layout, **call)


@settings(max_examples=30)
@given(seeds, tilings)
def test_xqa(random, tile):
    dtype, (n, kv_heads), head_dim = pick(random, FLOATS[:2]), heads(random), pick(random, [*HEAD_DIMS, 256])
    batch, queries, capacity = random.integers(1, 4), pick(random, [1, 1, 1, 2, 9]), 144
    call = {"kv_lens": [max(pick(random, [0, *EDGES]), queries * (queries > 1)) for _ in range(batch)]}
    shape = [batch, kv_heads, capacity, head_dim]
    if page := pick(random, [0, 0, 1, 12, 16, 48]):
        shape[0], shape[2] = batch * capacity // page, page
        call["page_table"] = np.stack([random.permutation(shape[0]).reshape(batch, -1) for _ in "kv"], axis=1)
    cache = pick(random, [dtype, np.int8, ml_dtypes.float8_e4m3fn])
    k, v = ((normal(random, shape, np.float32) * 24).clip(-127, 127).astype(cache) for _ in "kv")
    call["cache_indir"] = sometimes(random, random.integers(batch, size=(batch, capacity)))
    if queries > 1:
        call["spec_mask"] = (random.random((batch, queries, queries)) < 0.5) | np.eye(queries, dtype=bool)
    else:
        call["sliding_window"] = sometimes(random, pick(random, EDGES))
    q = normal(random, (batch, n, queries, head_dim), dtype)
    check("xqa", tile, q=q, k=k, v=v, q_scale=0.7, kv_scale=1 / 24, **call)


@pytest.mark.parametrize(("mask", "window", "cap", "alibi"), list(product([False, True], repeat=4)))
def test_all_sixteen_flashinfer_variants(mask, window, cap, alibi):
    random, q_lens, kv_lens = np.random.default_rng([mask, window, cap, alibi]), [17, 0, 1, 9], [35, 4, 21, 3]
    q, k, v = qkv(random, "TND", q_lens, kv_lens, 2, 1)
    call = {
        "custom_mask": random.integers(256, size=100, dtype=np.uint8) if mask else None,
        "mask_indptr": [20, 0, 3, 9] if mask else None,
        "window_left": 12 if window else -1,
        "logits_soft_cap": 1.5 if cap else None,
        "alibi_slopes": np.float32([0.25, 0.03]) if alibi else None,
        "causal": random.random() < 0.5,
    }
    check("flashinfer", Tiling(16, 16, cores=2), q=q, k=k, v=v, seq_lens=q_lens, kv_seq_lens=kv_lens, **call)


@pytest.mark.parametrize(
    ("batch", "tokens", "features", "n", "head_dim"), [(1, 1, 1, 1, 1), (2, 33, 70, 3, 9), (1, 129, 530, 2, 72)]
)
def test_qd8_attention(batch, tokens, features, n, head_dim):
    random, call = np.random.default_rng(0), {}
    shapes = [(n * head_dim, features), (head_dim, features), (head_dim, features), (features, n * head_dim)]
    for name, shape in zip(["wq", "wk", "wv", "wo"], shapes, strict=True):
        call[name] = random.integers(-127, 128, shape, np.int8)
        call[f"{name}_scale"] = random.uniform(0.5, 1, shape[0]).astype(np.float32) / np.float32(80 * shape[1] ** 0.5)
    check("xnnpack", x=normal(random, (batch, tokens, features), np.float32), **call)
