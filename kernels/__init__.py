"""Kernels written in npusim's kernel language, with their host code."""

from npusim.kernels.arithmetic import align, ceil_div
from npusim.kernels.attention.advice import AttentionWarning
from npusim.kernels.attention.flash import ck_attention, flash_attention, flashinfer_attention
from npusim.kernels.attention.fusion import dropout_bits, npu_fusion_attention, npu_fusion_attention_v2
from npusim.kernels.attention.gradients import (
    flash_attention_grad,
    npu_fusion_attention_grad,
    npu_fusion_attention_grad_v2,
)
from npusim.kernels.attention.params import Block
from npusim.kernels.attention.qd8 import qd8_attention
from npusim.kernels.attention.tiling import Tiling
from npusim.kernels.attention.xqa import xqa_attention
from npusim.kernels.basic.elementwise import cast, elementwise, swiglu
from npusim.kernels.basic.multiplication import matmul
from npusim.kernels.basic.rowwise import rms_norm, softmax
from npusim.kernels.basic.transposition import transpose
from npusim.kernels.decoder.norms import npu_add_rms_norm, npu_rms_norm, npu_rms_norm_backward
from npusim.kernels.decoder.rotary import npu_rotary_mul, npu_rotary_mul_backward
from npusim.kernels.decoder.swiglu import npu_swiglu, npu_swiglu_backward
from npusim.kernels.masks import bit2int8_copy_in, bool_copy_in, expand_bits
from npusim.kernels.serving.cache_writes import _npu_reshape_and_cache, npu_scatter_pa_kv_cache
from npusim.kernels.serving.operators import (
    _npu_fused_infer_attention_score_get_max_workspace,
    _npu_fused_infer_attention_score_v2_get_max_workspace,
    _npu_paged_attention,
    _npu_paged_attention_get_workspace,
    npu_fused_infer_attention_score,
    npu_fused_infer_attention_score_v2,
    npu_incre_flash_attention,
    npu_prompt_flash_attention,
)

__all__ = [
    "AttentionWarning",
    "Block",
    "Tiling",
    "_npu_fused_infer_attention_score_get_max_workspace",
    "_npu_fused_infer_attention_score_v2_get_max_workspace",
    "_npu_paged_attention",
    "_npu_paged_attention_get_workspace",
    "_npu_reshape_and_cache",
    "align",
    "bit2int8_copy_in",
    "bool_copy_in",
    "cast",
    "ceil_div",
    "ck_attention",
    "dropout_bits",
    "elementwise",
    "expand_bits",
    "flash_attention",
    "flash_attention_grad",
    "flashinfer_attention",
    "matmul",
    "npu_add_rms_norm",
    "npu_fused_infer_attention_score",
    "npu_fused_infer_attention_score_v2",
    "npu_fusion_attention",
    "npu_fusion_attention_grad",
    "npu_fusion_attention_grad_v2",
    "npu_fusion_attention_v2",
    "npu_incre_flash_attention",
    "npu_prompt_flash_attention",
    "npu_rms_norm",
    "npu_rms_norm_backward",
    "npu_rotary_mul",
    "npu_rotary_mul_backward",
    "npu_scatter_pa_kv_cache",
    "npu_swiglu",
    "npu_swiglu_backward",
    "qd8_attention",
    "rms_norm",
    "softmax",
    "swiglu",
    "transpose",
    "xqa_attention",
]
