"""Kernels written in npusim's kernel language, with their host code."""

from npusim.kernels.arithmetic import align, ceil_div
from npusim.kernels.attention.advice import AttentionWarning
from npusim.kernels.attention.flash import ck_attention, flash_attention, flashinfer_attention
from npusim.kernels.attention.fusion import dropout_bits, npu_fusion_attention, npu_fusion_attention_v2
from npusim.kernels.attention.params import Block
from npusim.kernels.attention.qd8 import qd8_attention
from npusim.kernels.attention.tiling import Tiling
from npusim.kernels.attention.xqa import xqa_attention
from npusim.kernels.basic.elementwise import cast, elementwise, swiglu
from npusim.kernels.basic.multiplication import matmul
from npusim.kernels.basic.rowwise import rms_norm, softmax
from npusim.kernels.basic.transposition import transpose
from npusim.kernels.masks import bit2int8_copy_in, bool_copy_in, expand_bits

__all__ = [
    "AttentionWarning",
    "Block",
    "Tiling",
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
    "flashinfer_attention",
    "matmul",
    "npu_fusion_attention",
    "npu_fusion_attention_v2",
    "qd8_attention",
    "rms_norm",
    "softmax",
    "swiglu",
    "transpose",
    "xqa_attention",
]
