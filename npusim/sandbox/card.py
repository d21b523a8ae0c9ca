"""Stands in for `torch_npu`. Importing it makes "npu" a device of torch, whose tensors stay on the CPU."""

import re
import sys
from collections.abc import Callable
from typing import Any

import torch
from torch.overrides import TorchFunctionMode

from npusim.sandbox import npu

OPERATORS = ("npu_fusion_attention", "npu_fusion_attention_v2")


def __getattr__(name: str) -> Any:
    if name not in OPERATORS:
        raise AttributeError(name)
    from npusim import kernels

    return getattr(kernels, name)


def _names_card(value: Any) -> bool:
    return isinstance(value, str) and re.fullmatch(r"npu(:\d+)?", value) is not None


def _moved(tensor: torch.Tensor, to_card: bool) -> torch.Tensor:
    """A move between host and card copies, so that a kernel's writes do not show in the host's tensor."""
    if getattr(tensor, "_on_card", False) != to_card:
        tensor = tensor.clone()
        tensor._on_card = to_card
    return tensor


class OnTheCpu(TorchFunctionMode):
    def __torch_function__(
        self, func: Callable[..., Any], types: Any, args: tuple[Any, ...] = (), kwargs: dict[str, Any] | None = None
    ) -> Any:
        kwargs = kwargs or {}
        device = kwargs.get("device")
        if _names_card(device) or type(device) is int:
            kwargs = kwargs | {"device": "cpu"}
        elif any(map(_names_card, args)):
            args = tuple("cpu" if _names_card(value) else value for value in args)
        else:
            result = func(*args, **kwargs)
            return _moved(result, False) if func is torch.Tensor.cpu else result
        result = func(*args, **kwargs)
        if args and result is args[0]:
            return _moved(result, True)
        if isinstance(result, torch.Tensor):
            result._on_card = True
        return result


torch.npu = sys.modules["torch.npu"] = npu
torch.Tensor.npu = lambda tensor, *args, **kwargs: _moved(tensor, True)
torch.Tensor.is_npu = True
torch.nn.Module.npu = lambda module, device=None: module
OnTheCpu().__enter__()
