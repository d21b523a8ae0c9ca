"""Stands in for `torch_npu`. Importing it makes "npu" a device of torch, in every thread and for autograd too."""

import sys
from typing import Any

import torch
from torch.utils import backend_registration

from npusim.errors import InputError
from npusim.sandbox import npu

HAS_HOOKS = hasattr(backend_registration, "_setup_privateuseone_for_python_backend")


def __getattr__(name: str) -> Any:
    """torch_npu's operators are whatever `npusim.kernels` exports under such a name."""
    if not name.lstrip("_").startswith("npu_"):
        raise AttributeError(name)
    from npusim import kernels

    return getattr(kernels, name)


class _Operators(torch._ops._OpNamespace):
    """`torch.ops.npu`, where torch_npu's operators live beside any that the script defines."""

    def __getattr__(self, name: str) -> Any:
        try:
            return __getattr__(name)
        except AttributeError:
            return super().__getattr__(name)


def require_backend(*ignored: Any, **options: Any) -> None:
    """Older versions of torch take no device that is written in Python."""
    if not HAS_HOOKS:
        raise InputError(f"tensors on the card need torch 2.10 or later, and this is {torch.__version__}")


def _register() -> list[torch.library.Library]:
    backend_registration._setup_privateuseone_for_python_backend("npu", npu)
    from npusim.sandbox import amp, host_empty, operators, storage

    def new_storage(kind: type, *args: Any, **options: Any) -> Any:
        """torch has no allocator for the card, and asks for one when it copies or loads a whole storage."""
        if torch.device(options.get("device") or "cpu").type == "npu":
            return storage.new_storage(*args or [0])
        return torch._C.StorageBase.__new__(kind, *args, **options)

    torch.UntypedStorage.__new__ = staticmethod(new_storage)
    torch.Tensor.pin_memory = lambda tensor, device=None: tensor.clone()
    torch.autograd.set_multithreading_enabled(False)  # so that a kernel in a backward pass runs on the caller's Device
    host_empty.install()
    torch.npu.amp = sys.modules["torch.npu.amp"] = amp
    torch.ops.npu = _Operators("npu")
    return [*operators.register(), *amp.register()]


if HAS_HOOKS:
    _LIBRARIES = _register()
else:
    torch.npu = sys.modules["torch.npu"] = npu
    torch.Tensor.npu = torch.nn.Module.npu = require_backend
