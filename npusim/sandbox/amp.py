"""Stands in for `torch.npu.amp`, and makes `torch.autocast("npu")` choose types as torch does on other accelerators."""

import functools
from typing import Any

import torch

from npusim.sandbox.nests import leaves, mapped
from npusim.sandbox.operators import names_with, overload
from npusim.sandbox.storage import on_card

# Of the operators that torch casts for CUDA: those that go to 16 bits, and those that take their widest operand's
# type. The rest go to float32.
NARROW = """_convolution conv1d conv2d conv3d conv_tbc conv_transpose1d conv_transpose2d conv_transpose3d convolution
prelu addmm addmv addr matmul einsum mm mv linalg_vecdot linear addbmm baddbmm bmm chain_matmul linalg_multi_dot
lstm_cell gru_cell rnn_tanh_cell rnn_relu_cell scaled_dot_product_attention"""
WIDEST = "addcdiv addcmul atan2 bilinear cross dot vdot grid_sampler index_put tensordot scatter_add"
_KEY = torch._C.DispatchKeySet(torch._C.DispatchKey.AutocastPrivateUse1)

autocast = functools.partial(torch.autocast, "npu")
GradScaler = functools.partial(torch.amp.GradScaler, "npu")
custom_fwd = functools.partial(torch.amp.custom_fwd, device_type="npu")
custom_bwd = functools.partial(torch.amp.custom_bwd, device_type="npu")


def register() -> list[torch.library.Library]:
    """Autocast works as long as the result lasts."""
    ours, others = torch.library.Library("aten", "IMPL"), torch.library.Library("_", "IMPL")
    for name in names_with("AutocastCUDA"):
        ours.impl(name, functools.partial(_cast_and_run, name), "AutocastPrivateUse1")
    others.fallback(torch.library.fallthrough_kernel, "AutocastPrivateUse1")
    return [ours, others]


def _is_cast(value: Any) -> bool:
    return on_card(value) and value.is_floating_point() and value.dtype != torch.float64


def _cast_and_run(name: str, /, *args: Any, **kwargs: Any) -> Any:
    family, dtype = name.partition(".")[0], torch.get_autocast_dtype("npu")
    if family in WIDEST.split():
        types = [value.dtype for value in leaves((args, kwargs)) if _is_cast(value)]
        dtype = functools.reduce(torch.promote_types, types, dtype)
    elif family not in NARROW.split():
        dtype = torch.float32
    with torch._C._ExcludeDispatchKeyGuard(_KEY):
        args, kwargs = mapped(lambda value: value.to(dtype) if _is_cast(value) else value, (args, kwargs))
        return overload(name)(*args, **kwargs)
