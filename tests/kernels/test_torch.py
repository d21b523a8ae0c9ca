"""Agreement with torch's scaled_dot_product_attention, which shares nothing with our kernels or references."""

import pytest

from npusim import reference
from npusim.kernels import (
    ck_attention,
    flash_attention,
    flashinfer_attention,
    npu_fusion_attention,
    npu_fusion_attention_v2,
    xqa_attention,
)
from npusim.kernels.attention.fusion import fusion_attention

torch = pytest.importorskip("torch")
QUERIES, KEYS = 37, 150
AFTER_OWN_KEY = torch.arange(KEYS) - torch.arange(QUERIES)[:, None] - (KEYS - QUERIES)
TRIANGLE = torch.ones(2048, 2048, dtype=torch.bool).triu(1)


def normal(*shape, dtype=torch.float16):
    return torch.randn(shape, generator=torch.Generator().manual_seed(sum(shape))).to(dtype)


def qkv(dtype=torch.float16, kv_heads=2):
    k, v = normal(2, 2, kv_heads, KEYS, 48, dtype=dtype)
    return normal(2, 4, QUERIES, 48, dtype=dtype), k, v


def sdpa(q, k, v, mask=None, **options):
    mask = mask if mask is None or mask.dtype == torch.bool else mask.double()
    return torch.nn.functional.scaled_dot_product_attention(
        q.double(), k.double(), v.double(), mask, enable_gqa=True, **options
    )


def agree(out, expected, dtype=torch.float16):
    assert isinstance(out, torch.Tensor) and out.dtype == dtype
    reference.assert_close(out, expected)


@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16, torch.float32])
@pytest.mark.parametrize(
    ("ours", "theirs"),
    [
        ({}, {}),
        ({"causal": True, "scale": 0.3}, {"mask": AFTER_OWN_KEY <= 0, "scale": 0.3}),
        ({"causal": True, "window": 20}, {"mask": (AFTER_OWN_KEY <= 0) & (AFTER_OWN_KEY > -20)}),
        ({"mask": normal(2, 1, 1, KEYS) > 0}, {"mask": normal(2, 1, 1, KEYS) <= 0}),
        ({"bias": normal(4, QUERIES, KEYS)}, {"mask": normal(4, QUERIES, KEYS)}),
    ],
)
def test_flash_attention_and_its_reference(dtype, ours, theirs):
    q, k, v = qkv(dtype)
    expected = sdpa(q, k, v, **theirs)
    agree(flash_attention(q, k, v, layout="BNSD", **ours), expected, dtype)
    reference.assert_close(reference.attention(q, k, v, layout="BNSD", **ours), expected, rtol=1e-12)


@pytest.mark.parametrize(
    ("layout", "arrange"),
    [
        ("BSND", lambda x: x.transpose(1, 2)),
        ("BSH", lambda x: x.transpose(1, 2).flatten(2)),
        ("SBH", lambda x: x.permute(2, 0, 1, 3).flatten(2)),
        ("TND", lambda x: x.transpose(1, 2).flatten(0, 1)),
    ],
)
@pytest.mark.parametrize(
    ("ours", "theirs"),
    [
        ({"sparse_mode": 2}, {"is_causal": True}),
        ({"sparse_mode": 4, "pre_tockens": 30, "next_tockens": 2}, {"mask": (AFTER_OWN_KEY + 14).abs() <= 16}),
    ],
)
def test_fusion_attention(layout, arrange, ours, theirs):
    q, k, v = qkv()
    if layout == "TND":
        ours = ours | {"actual_seq_qlen": [QUERIES, 2 * QUERIES, 0], "actual_seq_kvlen": [KEYS, 2 * KEYS, 0]}
    out, *_ = npu_fusion_attention(*map(arrange, (q, k, v)), 4, layout, atten_mask=TRIANGLE, scale=0.1, **ours)
    agree(out, arrange(sdpa(q, k, v, scale=0.1, **theirs)))


def test_fusion_statistics_give_the_log_sum_exp():
    q, k, v = qkv(kv_heads=4)
    _, row_max, row_sum, unused, seed, offset, numels = npu_fusion_attention(q, k, v, 4, "BNSD", scale=0.1, seed=7)
    expected = (0.1 * q.double() @ k.double().mT).logsumexp(-1, keepdim=True).expand(2, 4, QUERIES, 8)
    agree(row_max + row_sum.log(), expected, torch.float32)
    assert (unused.numel(), seed, offset, numels) == (0, 7, 0, 2 * 4 * QUERIES * KEYS)


def test_a_sink_is_a_key_with_no_value_and_rope_is_more_columns():
    (q, k, v), sink = qkv(), normal(4, dtype=torch.float32) + 3
    rope = {"query_rope": q[..., 32:], "key_rope": k[..., 32:]}
    out, *_ = fusion_attention(q[..., :32], k[..., :32], v[..., :32], 4, "BNSD", scale=0.1, sink=sink, **rope)
    k, v = (torch.nn.functional.pad(x, (0, 0, 0, 1)) for x in (k, v))
    bias = torch.nn.functional.pad(sink.view(4, 1, 1), (KEYS, 0))
    agree(out, sdpa(q, k, v[..., :32], bias, scale=0.1))


def test_the_last_1024_rows_of_an_alibi_bias_stand_for_all():
    q, k, v = normal(3, 1, 1, 1100, 16)
    distance = torch.arange(1100) - torch.arange(1100)[:, None]
    alibi = (distance / 64).half()[None, None]
    out, *_ = npu_fusion_attention_v2(
        q, k, v, 1, "BNSD", pse=alibi[:, :, -1024:], pse_type=0, atten_mask=TRIANGLE, sparse_mode=2, scale=0.25
    )
    agree(out, sdpa(q, k, v, alibi.masked_fill(distance > 0, -torch.inf)))


def test_xqa():
    (q, k, v), lengths = qkv(), torch.tensor([KEYS, 70])
    age = lengths.view(2, 1, 1, 1) - torch.arange(KEYS)
    out = xqa_attention(q[:, :, :1], k, v, kv_lens=lengths, sliding_window=100)
    agree(out, sdpa(q[:, :, :1], k, v, (age > 0) & (age <= 100)))


def test_ck_writes_into_a_strided_output_and_nowhere_else():
    (q, k, v), bias, room = qkv(kv_heads=4), normal(KEYS), torch.zeros(2, QUERIES, 4, 64, dtype=torch.float16)
    ck_attention(q[..., :20], k[..., :20], v, bias=bias, out=room.transpose(1, 2)[..., 3:51])
    agree(room.transpose(1, 2)[..., 3:51], sdpa(q[..., :20], k[..., :20], v, bias[None]))
    assert not room[..., :3].any() and not room[..., 51:].any()


def test_flashinfer():
    (q, k, v), slopes = (x[0] for x in qkv()), torch.tensor([0.5, 0.1, 0.02, 0.0])
    out = flashinfer_attention(*(x.transpose(0, 1) for x in (q, k, v)), causal=True, alibi_slopes=slopes)
    bias = (slopes.view(4, 1, 1) * AFTER_OWN_KEY).masked_fill(AFTER_OWN_KEY > 0, -torch.inf)
    agree(out.transpose(0, 1), sdpa(q, k, v, bias))
