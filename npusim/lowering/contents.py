"""What a tensor's memory holds at this moment."""

import numpy as np

from npusim.check.provenance import row_of
from npusim.check.shadow import shadow_of
from npusim.engine import scalar
from npusim.isa.machine import CACHE_LINE, SPACES, Space
from npusim.lowering.core import Core
from npusim.lowering.tensors import Tensor


def is_live(core: Core, tensor: Tensor) -> bool:
    """Whether the core has this tensor's memory. A vector core has no L1, and a cube core no UB."""
    if core.launch.stream.views[tensor.view.id : tensor.view.id + 1] != [tensor.view]:
        return False
    return row_of(tensor.view.buffer, core.id) in core.launch.memories.storage


def room(tensor: Tensor) -> int:
    """The elements from the tensor's start to the end of its buffer."""
    buffer = tensor.view.buffer
    return (buffer.end - tensor.address) * 8 // tensor.dtype.bitwidth * (buffer.start <= tensor.address < buffer.end)


def size(tensor: Tensor) -> int:
    """The elements that the author gave it, or else all that there is room for."""
    given = (tensor.end - tensor.address) * 8 // tensor.dtype.bitwidth
    return min(given, room(tensor)) if given > 0 else room(tensor)


def read(core: Core, tensor: Tensor, count: int) -> np.ma.MaskedArray:
    """A copy of the first elements, which must fit the buffer. The undefined ones are masked."""
    planes, dtype = core.launch.memories.storage[row_of(tensor.view.buffer, core.id)], tensor.dtype
    span = slice(tensor.address, tensor.address + (count * dtype.bitwidth + 7) // 8)
    values = _through_cache(core, planes["values"][span]) if tensor.space == Space.GM else planes["values"][span].copy()
    shadow = shadow_of(planes, span) if "shadow" in planes and core.launch.device.values else np.zeros_like(values)
    if dtype.bitwidth == 4:
        values, shadow = (np.stack([part & 15, part >> 4], axis=1).ravel()[:count] for part in (values, shadow))
    values = values.view(dtype.numpy)
    return np.ma.MaskedArray(values, shadow.view(f"u{values.itemsize}") != 0, fill_value=dtype.numpy.type(0))


def _through_cache(core: Core, host: np.ndarray) -> np.ndarray:
    """A copy of GM, with what this core's set_value has so far left in its scalar cache."""
    values = host.copy()
    if planes := core.launch.memories.storage.get(core.id * SPACES + Space.GM):
        lines = planes["values"].view([("head", scalar.LINE), ("data", np.uint8, CACHE_LINE)])
        for head, data in lines[lines["head"]["dirty"] != 0]:
            places = head["host"] - host.ctypes.data + np.arange(head["length"])
            inside = (places >= 0) & (places < len(values))
            values[places[inside]] = data[: head["length"]][inside]
    return values
