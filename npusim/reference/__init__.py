"""Attention in plain NumPy, and the comparison. Nothing here loads the simulator or shares code with a kernel."""

from npusim.reference.cases import Case, load_case
from npusim.reference.comparison import Comparison, assert_close, compare
from npusim.reference.decoder import (
    add_rms_norm,
    rms_norm,
    rms_norm_grad,
    rotary_mul,
    rotary_mul_grad,
    swiglu,
    swiglu_grad,
)
from npusim.reference.fusion import fusion_attention
from npusim.reference.gradients import Gradients, attention_grad, fusion_attention_grad
from npusim.reference.plain import attention, ck_attention, flashinfer_attention
from npusim.reference.qd8 import qd8_attention
from npusim.reference.serving import infer_attention, paged_attention, reshape_and_cache
from npusim.reference.softmax import Place
from npusim.reference.verdicts import judge, reference_results
from npusim.reference.xqa import xqa_attention

__all__ = [
    "Case",
    "Comparison",
    "Gradients",
    "Place",
    "add_rms_norm",
    "assert_close",
    "attention",
    "attention_grad",
    "ck_attention",
    "compare",
    "flashinfer_attention",
    "fusion_attention",
    "fusion_attention_grad",
    "infer_attention",
    "judge",
    "load_case",
    "paged_attention",
    "qd8_attention",
    "reference_results",
    "reshape_and_cache",
    "rms_norm",
    "rms_norm_grad",
    "rotary_mul",
    "rotary_mul_grad",
    "swiglu",
    "swiglu_grad",
    "xqa_attention",
]
