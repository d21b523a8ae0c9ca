"""Calls that are refused with their remedy, suspicious ones that get a warning, and their silent twins."""

import warnings

import numpy as np
import pytest
from attention_calls import normal, qkv

import npusim
from npusim import layouts, reference
from npusim.errors import InputError
from npusim.kernels import (
    AttentionWarning,
    dropout_bits,
    flash_attention,
    flashinfer_attention,
    npu_fusion_attention,
    npu_fusion_attention_v2,
    xqa_attention,
)

RANDOM = np.random.default_rng(0)
TRIANGLE = layouts.compressed_mask("causal")
LATER = np.triu(np.ones((20, 20), bool), 1)
Q, K, V = qkv(RANDOM, "BNSD", [20, 20], [20, 20], heads=4, head_dim=16)
PADDED = {"query": Q, "key": K, "value": V, "head_num": 4, "input_layout": "BNSD", "scale": 0.25}
PACKED = {
    **dict(zip(("query", "key", "value"), qkv(RANDOM, "TND", [30], [30], heads=4, head_dim=16), strict=True)),
    **{"input_layout": "TND", "actual_seq_qlen": [22, 30], "actual_seq_kvlen": [22, 30]},
}
BAND = {"sparse_mode": 4, "atten_mask": TRIANGLE, "pre_tokens": 5}


def fusion(**changes):
    """The findings of a launch."""
    call = {name: value for name, value in (PADDED | changes).items() if value is not None}
    with npusim.Device() as device:
        npu_fusion_attention_v2(**call)
    return [finding for finding in device.runs[0].findings if finding.severity != "note"]


REFUSED = {
    "F50 additive mask": ({"atten_mask": LATER * np.float16(-1e4)}, "atten_mask must be bool or uint8"),
    "F51 decreasing": (PACKED | {"actual_seq_qlen": [22, 8]}, r"decreases; its sum is 30, so pass \[22, 30\]"),
    "F51 short": (PACKED | {"actual_seq_kvlen": [8, 22]}, r"ends at 22; its sum is 30, so pass \[8, 30\]"),
    "F52": ({"atten_mask": np.zeros((2, 1, 1, 20), bool)}, r"\[B,N,Sq,Skv\], \[B,1,Sq,Skv\], .* does not broadcast"),
    "F54": ({"query": Q.swapaxes(1, 2)}, "has 20 heads, not 4; the BSND layout would fit"),
    "lengths past the tensor": (PACKED | {"actual_seq_kvlen": [22, 31]}, "within the 30 tokens, but it ends at 31"),
    "unequal lists": (PACKED | {"actual_seq_qlen": [22, 30, 0]}, "equally many entries"),
    "lengths outside TND": ({"actual_seq_qlen": [20, 40], "actual_seq_kvlen": [20, 40]}, "refuses BNSD"),
    "pse_type alone": ({"pse_type": 0}, "without a pse, pse_type must be 1"),
    "pse of four axes in TND": (PACKED | {"pse": np.zeros((2, 4, 22, 22), np.float16)}, "flatten it"),
    "one mask in mode 5": ({"sparse_mode": 5, "prefix": [4, 4], "atten_mask": LATER}, "a mask for each sequence"),
    "empty rows in TND": (PACKED | BAND | {"actual_seq_kvlen": [25, 30], "next_tokens": 2}, "of at least 3, not 2"),
    "negative band in TND": (PACKED | BAND | {"pre_tokens": -2, "next_tokens": 4}, "pre_tockens cannot be negative"),
    "rope": ({"query_rope": Q, "key_rope": K}, "need bfloat16 and the TND layout and an atten_mask;"),
    "no lengths": (PACKED | {"actual_seq_qlen": None}, "TND needs actual_seq_qlen"),
    "NTD_TND": ({"input_layout": "NTD_TND"}, "flash_attention takes NTD_TND"),
    "padding_mask": ({"padding_mask": LATER}, "hide the padding with atten_mask"),
    "mixed types": ({"key": K.astype(np.float32)}, "must be float16, not float32"),
    "uneven groups": ({"key": K[:, :3], "value": V[:, :3]}, "4 query heads cannot share 3"),
    "wide values": ({"value": np.tile(V, 2)}, "pad query and key with zeros"),
    "full mask in mode 3": ({"sparse_mode": 3, "atten_mask": LATER}, r"triu\(ones\(2048, 2048\), 1\)"),
    "compressed mask in mode 0": ({"atten_mask": TRIANGLE}, "sparse modes 2 to 4 take the compressed mask"),
    "empty band": (BAND | {"pre_tokens": -1, "next_tokens": -1}, "leave nothing visible"),
    "mode 5 in TND": (PACKED | {"sparse_mode": 5}, "use 6"),
    "mode 7 outside TND": ({"sparse_mode": 7}, "only for TND"),
    "mode 7 reach": (PACKED | BAND | {"sparse_mode": 7, "next_tokens": 0}, "pre_tockens of at least 8"),
    "tall TND in mode 3": (PACKED | BAND | {"sparse_mode": 3, "actual_seq_kvlen": [8, 30]}, "22 queries and 8 keys"),
    "cumulative prefix": (
        {"sparse_mode": 6, "atten_mask": layouts.compressed_mask("prefix"), "prefix": [15, 30]},
        r"prefix\[1\] must be 0 to 20",
    ),
    "pse shape": ({"pse": np.zeros((2, 1, 20, 20), np.float16)}, r"pse must be \[B,N,Sq,Skv\]"),
    "slopes shape": ({"pse": np.ones(3, np.float32), "pse_type": 2}, r"slopes must be \[N\] or \[B,N\]"),
    "keep_prob": ({"keep_prob": 0.0}, "above 0 and at most 1"),
    "short dropout mask": ({"keep_prob": 0.5, "dropout_mask": np.zeros(16, np.uint8)}, "128 bits, but there are 3,200"),
}
SUSPICIOUS = {
    "F50": ({"atten_mask": ~LATER, "inner_precise": 2}, "may be inverted", {"atten_mask": LATER}),
    "F53": ({"scale": None}, "pass scale=0.25000", {"scale": 1.0}),
    "F55": (BAND | {"next_tokens": -1}, "pass the key length, 20", BAND | {"next_tokens": 20}),
    "no mask": ({"sparse_mode": 3}, "nothing is hidden", {"sparse_mode": 3, "atten_mask": TRIANGLE}),
    "lengths outside TND": ({"actual_seq_kvlen": [9, 20]}, "ignored in the BNSD layout", PACKED),
}
WRONG_ON_THE_CARD = {
    "inverted triangle": (BAND | {"atten_mask": ~TRIANGLE}, "its inverse", BAND),
    "narrow band": ({"atten_mask": LATER, "pre_tokens": 3}, "skipped", {"atten_mask": LATER, "next_tokens": 0}),
    "empty row": (
        {"atten_mask": LATER | (np.arange(20) == 3)[:, None]},
        "inner_precise=2",
        {"atten_mask": LATER | (np.arange(20) == 3)[:, None], "inner_precise": 2},
    ),
}


@pytest.mark.parametrize(("changes", "message", "twin"), WRONG_ON_THE_CARD.values(), ids=WRONG_ON_THE_CARD)
def test_a_call_whose_result_depends_on_the_cards_tiles_fails(changes, message, twin):
    with pytest.raises(npusim.KernelError, match=message) as caught:
        fusion(**changes)
    assert caught.value.findings[0].file == __file__
    assert fusion(**twin) == []


@pytest.mark.parametrize(("changes", "message"), REFUSED.values(), ids=REFUSED)
def test_the_operator_refuses(changes, message):
    with pytest.raises(InputError, match=message):
        fusion(**changes)


@pytest.mark.parametrize(("changes", "message", "twin"), SUSPICIOUS.values(), ids=SUSPICIOUS)
def test_a_suspicious_call_gets_a_warning_at_its_line_and_its_twin_none(changes, message, twin):
    with pytest.warns(AttentionWarning, match=message) as caught:
        [finding] = fusion(**changes)
    assert (finding.kind, finding.severity, finding.file) == ("argument", "warning", __file__)
    assert (caught[0].filename, caught[0].lineno) == (__file__, finding.line)
    with warnings.catch_warnings(action="error"):
        assert fusion(**twin) == []


def test_the_default_scale_is_1():
    with pytest.warns(AttentionWarning):
        out, *_ = npu_fusion_attention(Q, K, V, 4, "BNSD")
    reference.assert_close(out, reference.attention(Q, K, V, layout="BNSD", scale=1))


def test_dropout_from_a_seed_uses_the_bits_that_the_seed_stands_for():
    with pytest.warns(AttentionWarning, match="a card ignores seed"):
        out, *_, numels = npu_fusion_attention(**PADDED, keep_prob=0.8, seed=5, offset=16)
    bits = dropout_bits(numels, 0.8, 5, 16)
    reference.assert_close(out, reference.fusion_attention(**PADDED, keep_prob=0.8, dropout_mask=bits)[0])
    assert np.unpackbits(bits).mean() == pytest.approx(0.8, abs=0.03)
    assert not np.array_equal(bits, dropout_bits(numels, 0.8, 6, 16))


POOL = normal(RANDOM, (6, 2, 8, 16), np.float16)
PAGES = np.int32([[[0, 1], [2, 3]], [[4, -1], [5, 99]]])  # the second sequence leaves its last entries unused
DECODE = {"q": Q[:, :, :1], "k": POOL, "v": POOL, "kv_lens": [16, 8], "page_table": PAGES}


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"kv_lens": [16, 9]}, r"page_table\[1, 0, 1\] is -1, but the pool has 6 pages"),
        ({"page_table": PAGES + 1}, r"page_table\[1, 1, 0\] is 6, but the pool has 6 pages"),
        ({"page_table": PAGES.astype(np.int64) + 2**32}, r"page_table\[0, 0, 0\] is 4294967296"),
        ({"page_table": PAGES[:, 0]}, r"the shape \[batch, 2, pages\]"),
        ({"page_table": None}, "a pool of pages needs a page_table"),
        ({"kv_lens": [17, 8]}, r"kv_lens\[0\] is 17, but page_table has room for 16"),
        ({"kv_lens": [16]}, "1 entries for a batch of 2"),
        ({"kv_lens": [16, -1]}, "kv_lens"),
        ({"k": K, "v": V, "page_table": None, "kv_lens": [20, 21]}, "the cache has room for 20"),
        ({"cache_indir": np.full((2, 16), 2)}, r"cache_indir\[0, 0\] is 2, but there are 2 beams"),
        ({"cache_indir": np.ones((2, 16), int)}, r"page_table\[1, 0, 1\] is -1"),
    ],
)
def test_a_table_that_points_outside_the_cache_is_refused(changes, message):
    with pytest.raises(InputError, match=message):
        xqa_attention(**DECODE | changes)


def test_unused_entries_of_a_page_table_may_hold_anything():
    reference.assert_close(xqa_attention(**DECODE), reference.xqa_attention(**DECODE))


@pytest.mark.parametrize(
    ("function", "arguments", "message"),
    [
        (flash_attention, {"layout": "TND", "seq_lens": [22, 30]}, "look like running totals"),
        (flash_attention, {"layout": "TND", "seq_lens": [22, 9]}, "adds up to 31 tokens, but the tensor has 30"),
        (flash_attention, {"layout": "BSH"}, "needs the number of query heads"),
        (flash_attention, {"layout": "TND", "tile": (20, 64)}, "rows must be 16 to 256, a multiple of 16"),
        (flashinfer_attention, {"custom_mask": np.zeros(113, np.uint8), "mask_indptr": [1]}, "bytes 1 to 114"),
    ],
)
def test_lengths_and_offsets_are_checked(function, arguments, message):
    with pytest.raises(InputError, match=message):
        function(PACKED["query"], PACKED["key"], PACKED["value"], **arguments)


IGNORED = {
    "window": ({"sparse_mode": 3, "atten_mask": TRIANGLE, "pre_tokens": 18}, {"pre_tokens": 19}),
    "prefix": ({"prefix": [4, 4]}, {"prefix": []}),
    "starts": ({"q_start_idx": [3]}, {"q_start_idx": [0]}),
    "dropout-mask": ({"dropout_mask": np.zeros(400, np.uint8)}, {"keep_prob": 0.5}),
    "seed": ({"keep_prob": 0.5, "seed": 3}, {"seed": 0}),
}


@pytest.mark.parametrize("name", IGNORED)
def test_an_argument_that_the_card_ignores(name):
    ignored, mended = IGNORED[name]
    with pytest.warns(AttentionWarning):
        assert [finding.rule for finding in fusion(**ignored)] == [f"argument.ignored-{name}"]
    assert fusion(**ignored | mended) == []


def test_tokens_past_the_last_sequence_are_padding():
    call = PADDED | PACKED | {"actual_seq_qlen": [10, 20, 0], "actual_seq_kvlen": [10, 20, 0]}
    out, row_max, *_ = npu_fusion_attention(**call)
    real = {name: call[name][:20] for name in ("query", "key", "value")}
    expected, expected_max, *_ = npu_fusion_attention(**call | real)
    assert np.array_equal(out[:20], expected) and np.array_equal(row_max[:20], expected_max)
    assert np.isnan(out[20:]).all()


def test_one_row_of_bias_serves_the_batch():
    row = normal(RANDOM, (1, 4, 1, 20), np.float16)
    outs = [npu_fusion_attention(**PADDED, pse=pse)[0] for pse in (row, np.tile(row, (2, 1, 20, 1)), None)]
    assert np.array_equal(outs[0], outs[1]) and not np.array_equal(outs[0], outs[2])


def test_each_call_with_dropout_draws_its_own_seed():
    np.random.seed(1)
    (first, *_, seed, offset, count), (second, *_) = (npu_fusion_attention(**PADDED, keep_prob=0.5) for _ in range(2))
    bits = dropout_bits(count, 0.5, seed, offset)
    assert np.array_equal(first, npu_fusion_attention(**PADDED, keep_prob=0.5, dropout_mask=bits)[0])
    assert not np.array_equal(first, second)
