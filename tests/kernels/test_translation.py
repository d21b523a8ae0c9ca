"""The kernels stay inside the Python that the real pyasc translates, and translates rightly."""

import numpy as np
import pytest
from attention_calls import normal, qkv
from pyasc import pyasc_python
from serving_calls import call as serving_call

from npusim import export, layouts
from npusim.kernels import Tiling, flash_attention, flash_attention_grad, flashinfer_attention, xqa_attention
from npusim.kernels.attention.fusion import fusion_attention
from npusim.kernels.serving.inference import infer_attention

RANDOM = np.random.default_rng(0)
Q, K, V = qkv(RANDOM, "BNSD", [24], [40])


def plain():
    flash_attention(Q, K, V, layout="BNSD", causal=True)


def fusion():
    fusion_attention(
        Q, K, V, 2, "BNSD", pse=normal(RANDOM, (1, 2, 24, 40), np.float16), scale=0.2, keep_prob=0.5, sparse_mode=6,
        atten_mask=layouts.compressed_mask("prefix"), prefix=[20], sink=np.zeros(2, np.float32),
        query_rope=Q, key_rope=K,
    )  # fmt: skip


def xqa():
    pool, pages = K.reshape(2, 1, 40, 32).astype(np.int8), np.int32([[[1], [0]]])
    xqa_attention(Q[:, :, :1], pool, pool, kv_lens=[37], page_table=pages, tile=Tiling(splits=2))


def serving():
    scales = {
        f"{side}_antiquant_{kind}": np.float16([0.5]) for side in ("key", "value") for kind in ("scale", "offset")
    }
    arguments = serving_call("BNSD", [1], [70], cache=np.int8, page_size=32, axes=5, rope=16, **scales)
    infer_attention(**arguments, softmax_lse_flag=True, tile=Tiling(splits=2))


def flashinfer():
    q, k, v = (x[0].swapaxes(0, 1) for x in (Q, K, V))
    shown = np.full(120, 255, np.uint8)
    flashinfer_attention(q, k, v, custom_mask=shown, window_left=9, logits_soft_cap=3.0, alibi_slopes=[0.5, 0.1])


@pytest.mark.parametrize("call", [plain, fusion, xqa, serving, flashinfer])
def test_float16_attention_becomes_a_mixed_kernel_in_ascend_c(call):
    python = pyasc_python()
    with export.recording() as launches:
        call()
    [translation] = export.translate(launches, python)
    assert [str(finding) for finding in launches[0].run.findings] == []
    assert translation.refusal == ""
    assert translation.kernel_type == "MIX_AIC_1_2"
    for instruction in ("LoadData", "Mmad", "Fixpipe", "Exp", "DataCopyPad", "CrossCoreSetFlag", "CrossCoreWaitFlag"):
        assert f"AscendC::{instruction}" in translation.source


def test_the_gradient_becomes_a_mixed_kernel_too():
    python = pyasc_python()
    with export.recording() as launches:
        flash_attention_grad(Q, K, V, Q, layout="BNSD", causal=True, soft_cap=3.0)
    [translation] = export.translate(launches[1:], python)
    assert [str(finding) for finding in launches[1].run.findings] == []
    assert (translation.refusal, translation.kernel_type) == ("", "MIX_AIC_1_2")
    assert "AscendC::SetAtomicAdd" in translation.source
