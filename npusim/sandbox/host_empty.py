"""Makes `torch.empty` undefined on the host too, for `torch.empty(n).npu()` and for kernels that take host tensors.

Nothing tells us when the host writes its tensors. So these start as poison, and what still holds it is undefined.
"""

import ctypes
import functools
from typing import Any

import numpy as np
import torch
from torch.jit import _builtins
from torch.utils._device import _device_constructors

from npusim.host_lines import host_line
from npusim.runtime.allocation import POISON, Allocation

LARGEST = 1 << 28  # bytes; a larger tensor may count on pages that are never touched


def install() -> None:
    """Wrap `torch.empty` and its kin."""
    _device_constructors()  # `with torch.device(...)` goes by this list, which must keep the functions themselves
    for name in ("empty", "empty_like", "empty_strided"):
        _builtins._register_builtin(_poisoning(torch, name), f"aten::{name}")
    _poisoning(torch.Tensor, "new_empty")


def _poisoning(owner: Any, name: str) -> Any:
    make = getattr(owner, name)

    @functools.wraps(make)
    def empty(*args: Any, **kwargs: Any) -> Any:
        tensor = make(*args, **kwargs)
        plain = type(tensor) is torch.Tensor and tensor.is_cpu and tensor.layout == torch.strided
        if plain and "out" not in kwargs and torch._C._has_storage(tensor) and 0 < tensor.nbytes <= LARGEST:
            storage = tensor.untyped_storage()
            words = _bytes(storage)
            words[: len(words) // 2 * 2].view(np.uint16)[:] = POISON
            storage.poisoned_at = host_line()
        return tensor

    setattr(owner, name, empty)
    return empty


def _bytes(storage: torch.UntypedStorage) -> np.ndarray:
    """Not through `numpy()`, after which the tensor could not be resized."""
    return np.ctypeslib.as_array((ctypes.c_uint8 * storage.nbytes()).from_address(storage.data_ptr()))


def shadow(tensor: torch.Tensor) -> tuple[np.ndarray | None, Allocation | None]:
    """That of a tensor of the host's, if any of it is still as `torch.empty` left it, and where that was."""
    storage, size = tensor.untyped_storage(), tensor.element_size()
    if not (hasattr(storage, "poisoned_at") and tensor.numel()):
        return None, None
    whole = Allocation(_bytes(storage))
    strides = tuple(size * step for step in tensor.stride())
    part = whole.array(f"V{size}", tuple(tensor.shape), strides, size * tensor.storage_offset())
    whole.undefine_poison(slice(*whole.extent(part)), storage.poisoned_at)
    return (whole.shadow_of(part).copy(), whole) if whole.has_undefined(part) else (None, None)
