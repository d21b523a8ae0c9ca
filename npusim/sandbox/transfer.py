"""Stands in for `torch_npu.contrib.transfer_to_npu`. Importing it sends what a script asks of CUDA to the card."""

import functools
from collections.abc import Callable
from typing import Any

import torch
from torch.utils._device import _device_constructors

from npusim.sandbox import card, npu

_LIKE = ("empty", "full", "ones", "rand", "randint", "randn", "zeros")
_NEW = ("empty", "empty_strided", "full", "ones", "tensor", "zeros")


def _renamed(value: Any) -> Any:
    if isinstance(value, str | torch.device) and str(value).partition(":")[0] == "cuda":
        return type(value)(str(value).replace("cuda", "npu"))
    return value


def _redirect(owner: Any, name: str) -> None:
    function: Callable[..., Any] = getattr(owner, name)

    @functools.wraps(function)
    def redirected(*args: Any, **kwargs: Any) -> Any:
        return function(*map(_renamed, args), **{key: _renamed(value) for key, value in kwargs.items()})

    setattr(owner, name, redirected)


def _transfer() -> None:
    card.require_backend()
    # Asking for torch's own list first also keeps `with torch.device(...)` working, which goes by that list.
    factories = {made.__name__ for made in _device_constructors() if hasattr(torch, made.__name__)}
    for name in (*factories, *(f"{kind}_like" for kind in _LIKE), "normal", "load", "set_default_device"):
        _redirect(torch, name)
    for name in ("to", *(f"new_{kind}" for kind in _NEW)):
        _redirect(torch.Tensor, name)
    for name in ("to", "to_empty"):
        _redirect(torch.nn.Module, name)
    for owner in (torch.autocast, torch.amp.GradScaler):
        _redirect(owner, "__init__")
    for owner in (torch.Tensor, torch.nn.Module):
        _redirect(owner, "npu")
        owner.cuda = owner.npu
    torch.Tensor.is_cuda = torch.Tensor.is_npu
    for name in vars(npu).keys() & set(torch.cuda.__all__):
        setattr(torch.cuda, name, getattr(npu, name))


_transfer()
