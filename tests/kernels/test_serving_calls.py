"""What the serving operators refuse, and what they warn of."""

import inspect

import numpy as np
import pytest
from serving_calls import CAUSAL, TRIANGLE, call

import npusim
from npusim import kernels
from npusim.kernels import npu_fused_infer_attention_score as infer
from npusim.kernels import npu_fused_infer_attention_score_v2 as infer_v2

PAGED = call("TND", [1, 3], [40, 16], page_size=16, block_table=np.int32([[0, 1, 2], [3, -1, 99]]))
DECODE = call("BNSD", [1, 1], [40, 16])
PREFILL = call("BNSD", [4, 4], [40, 16])
INT8 = call("BNSD", [1, 1], [40, 16], cache=np.int8)
MLA = call("BNSD", [1], [9], 4, 1, 512, rope=64)
ONE = np.float16([1])
SCALES = {"key_antiquant_scale": ONE, "value_antiquant_scale": ONE}


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (PAGED | {"block_table": np.int32([[0, 6, 2], [3, 0, 0]])}, r"block_table\[0, 1\] is 6, but the pool has 6"),
        (PAGED | {"actual_seq_lengths_kv": [40, 17]}, r"block_table\[1, 1\] is -1.*17 tokens"),
        (PAGED | {"actual_seq_lengths_kv": [40, 56]}, "is 56, but a row of block_table.*48 tokens.*not running totals"),
        (PAGED | {"block_table": np.int32([[0, 1, 2]])}, "1 rows for a batch of 2"),
        (PAGED | {"block_table": PAGED["block_table"].astype(np.int64)}, "must be int32"),
        (PAGED | {"actual_seq_lengths_kv": None}, "needs actual_seq_lengths_kv"),
        (PAGED | {"actual_seq_lengths_kv": [9]}, "has 1 entries"),
        (PAGED | {"block_size": 0}, "needs block_size"),
        (PAGED | {"block_size": 32}, r"key must be \[pages, 32, 2\*D\]"),
        (PAGED | {"key": PAGED["key"].reshape(6, 16, 2, 32)}, "merge its last two axes"),
        (PAGED | {"actual_seq_lengths": [1, 3]}, r"ends at 3; its sum is 4, so pass \[1, 4\]"),
        (PAGED | {"num_key_value_heads": 0}, "head size of 32 but key of 16"),
        (PAGED | {"sparse_mode": 3}, "needs an atten_mask"),
        (PAGED | {"atten_mask": TRIANGLE}, "0 with no atten_mask"),
        (PAGED | CAUSAL | {"atten_mask": TRIANGLE[:64, :64]}, "takes the compressed mask"),
        (PAGED | {"sparse_mode": 9}, "does not simulate sparse_mode 9"),
        (call("TND", [1], [9], page_size=8), "multiple of 16"),
        (call("BSH", [2], [9], page_size=16), "multiple of 128"),
        (call("BSH", [1], [9], page_size=16, axes=4), "pool of 3 axes"),
        (call("BNSD", [1], [9], page_size=16, axes=5), "for the NZ format"),
        (call("TND", [1], [9], width=512), "at most 256"),
        (call("BNSD", [2], [9], width=24), "multiple of 16 here"),
        (call("BNSD", [1], [9], dtype=np.float32), "float16 or bfloat16"),
        (call("BNSD", [1], [9], 128, 1), "at most 64"),
        (call("BNSD_NBSD", [1], [9]), "only for MLA"),
        (DECODE | {"num_heads": 2}, "4 heads, but num_heads says 2"),
        (DECODE | {"actual_seq_lengths_kv": [9, 41]}, r"\[1\] is 41, but the tensor has room for 40"),
        (DECODE | {"atten_mask": np.zeros((3, 40), bool)}, "B of 1 or 2"),
        (DECODE | {"inner_precise": 2}, "inner_precise of 0 or 1"),
        (DECODE | SCALES, "belongs to an int8 cache"),
        (PREFILL | {"pse_shift": np.zeros((1, 4, 4, 39), np.float16)}, "at least 40"),
        (INT8, "needs its scales"),
        (INT8 | {"key_antiquant_scale": ONE}, "go together"),
        (INT8 | SCALES | {"key_antiquant_mode": 1, "value_antiquant_mode": 1}, "must be float32"),
        (INT8 | SCALES | {"key_antiquant_scale": np.ones(32, np.float16)}, "must have the shape"),
        (call("BNSD", [2], [9], cache=np.int8, page_size=128, **SCALES), "no block_table, or the NZ format"),
        (MLA | {"key_rope": None}, "go together"),
        (call("BNSD", [1], [9], 6, 1, 512, rope=64), "not 6"),
        (call("BNSD", [1], [9], 4, 1, 512, rope=32), "64 rope columns"),
    ],
)
def test_a_call_is_refused_with_its_cause_before_any_launch(arguments, cause):
    with npusim.Device() as device, pytest.raises(npusim.InputError, match=cause):
        infer(**arguments)
    assert not device.runs


@pytest.mark.parametrize(
    "operator", [infer, infer_v2, kernels.npu_prompt_flash_attention, kernels.npu_incre_flash_attention]
)
def test_no_optional_argument_is_ignored(operator):
    """Given nonsense, each is refused, and by the name that this operator has for it."""
    q = np.zeros((1, 1, 16), np.float16)
    names = [name for name, each in inspect.signature(operator).parameters.items() if each.default is None]
    for name in {*names} - {"actual_seq_lengths", "actual_seq_qlen"}:  # with one query, the card ignores these too
        with pytest.raises(npusim.InputError, match=name):
            operator(q, q, q, **{name: np.zeros((2, 3), np.complex64)})


def test_a_workspace_or_an_output_that_does_not_fit():
    out = [np.empty((4, 4, 32), np.float16), np.empty(1, np.float16)]
    with pytest.raises(npusim.InputError, match="workspace has 64 bytes"):
        infer.out(**PAGED, out=out, workspace=np.empty(64, np.uint8))
    with pytest.raises(npusim.InputError, match="log-sum-exp in out must be float32"):
        infer.out(**PAGED, out=out, softmax_lse_flag=True)
    with pytest.raises(npusim.InputError, match=r"out must have the shape \(4, 4, 32\)"):
        infer.out(**PAGED, out=[out[0][:3], out[1]])


@pytest.mark.parametrize(
    ("slots", "cause"),
    [([0, 32], r"slot_indices\[1\] is 32, but 2 pages of 16"), ([7, 7], "both 7"), ([1], "agree in their tokens")],
)
def test_bad_slots_leave_the_cache_as_it_was(slots, cause):
    new, caches = np.ones((2, 1, 16), np.float16), np.zeros((2, 2, 16, 1, 16), np.float16)
    with pytest.raises(npusim.InputError, match=cause):
        kernels._npu_reshape_and_cache(new, new, *caches, np.int32(slots))
    assert not caches.any()


@pytest.mark.parametrize(
    ("arguments", "advice"),
    [
        ({name: value for name, value in DECODE.items() if name != "scale"}, "scale was left at its default"),
        (DECODE | {"sparse_mode": 4, "atten_mask": TRIANGLE, "pre_tokens": 3}, "ignores sparse_mode 4"),
        (PAGED | CAUSAL | {"pre_tokens": 3}, "ignores pre_tokens"),
        (PAGED | {"pre_tokens": 3}, "nothing is hidden"),
    ],
)
def test_a_suspicious_call_is_warned_of(arguments, advice):
    with pytest.warns(kernels.AttentionWarning, match=advice):
        infer(**arguments)


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (PAGED | CAUSAL | {"atten_mask": 1 - TRIANGLE}, "its inverse"),
        (PREFILL | {"atten_mask": np.zeros((4, 40), bool), "next_tokens": 0}, "outside pre_tokens and next_tokens"),
        (DECODE | {"atten_mask": np.arange(80).reshape(2, 40) >= 40}, "hides whole rows"),
    ],
)
def test_a_result_that_would_depend_on_the_cards_tiles_is_an_error(arguments, cause):
    with pytest.raises(npusim.KernelError, match=cause):
        infer(**arguments)
