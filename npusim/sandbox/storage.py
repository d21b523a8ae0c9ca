"""Tensors on the card: each storage stands for an Allocation, whose bytes torch's CPU code reaches through a twin."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import torch

from npusim.host_lines import host_line
from npusim.runtime.allocation import Allocation
from npusim.runtime.arguments import card_array

CARD, HOST = torch.device("npu", 0), torch.device("cpu")
WITHOUT_DATA = torch._C.DispatchKeySet(torch._C.DispatchKey.CPU)
"""Sends an operator that only arranges sizes and strides to the CPU's code for it, which serves any device."""
_POINT = torch.ops.aten.set_.source_Storage_storage_offset


def on_card(value: object) -> bool:
    """Whether this is a tensor on the card."""
    return isinstance(value, torch.Tensor) and value.device == CARD


def allocation_of(tensor: Any) -> Allocation:
    """That of a tensor on the card."""
    return tensor.untyped_storage().allocation


def bytes_of(tensor: torch.Tensor) -> np.ndarray:
    """A tensor on the card as an array of the same bytes, whether or not NumPy knows its type."""
    return card_array(tensor, np.dtype(f"V{tensor.element_size()}"))


def new_storage(size: int) -> torch.UntypedStorage:
    """Undefined bytes, since the card's allocator hands out what earlier tensors have left."""
    storage: Any = _stand_for(torch.UntypedStorage(size, device=HOST), blank=True)
    storage.allocation.origin = host_line()
    return storage


def _stand_for(host: torch.UntypedStorage, blank: bool) -> torch.UntypedStorage:
    storage: Any = torch._C._construct_storage_from_data_pointer(host.data_ptr(), CARD, host.nbytes())
    values = torch.empty(0, dtype=torch.uint8, device=HOST).set_(host).numpy()  # which also forbids resizing
    storage.host, storage.allocation = host, Allocation(values, blank=blank)
    return storage


def point(tensor: torch.Tensor, storage: Any, offset: int, shape: Sequence[int], strides: Sequence[int]) -> Any:
    """Make a tensor a view of a storage of its own device."""
    return _POINT.redispatch(WITHOUT_DATA, tensor, storage, offset, shape, strides)


def empty_like(model: torch.Tensor) -> Any:
    """An undefined tensor on the card, laid out as a tensor of the meta device is."""
    return _laid_out(model, new_storage(model.untyped_storage().nbytes()))


def adopt(result: torch.Tensor) -> Any:
    """Move a tensor that nothing else holds to the card, without a copy."""
    return _laid_out(result, _stand_for(result.untyped_storage(), blank=False))


def twin(tensor: Any) -> Any:
    """The same bytes as a tensor of the CPU."""
    return _laid_out(tensor, tensor.untyped_storage().host)


def _laid_out(model: torch.Tensor, storage: torch.UntypedStorage) -> Any:
    if storage.device == HOST:
        tensor = torch.empty(0, dtype=model.dtype, device=HOST)
    else:
        tensor = torch._C._acc.create_empty_tensor((0,), model.dtype)
    point(tensor, storage, model.storage_offset(), model.shape, model.stride())
    if model.is_conj() or model.is_neg():
        torch._C._set_conj(tensor, model.is_conj())
        torch._C._set_neg(tensor, model.is_neg())
    return tensor
