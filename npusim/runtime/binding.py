"""Which global memory a launch works on: its arguments, and allocations that it meets by their address.

A tensor on the card is handed over as its address. An array of the host's is treated as pyasc treats it: each argument
gets a copy of its own, and after the launch every copy goes back in one piece, in the order of the arguments.
"""

import functools
import itertools
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from npusim.check import naming
from npusim.check.faults import Fault, fault, mention
from npusim.check.outputs import Contents
from npusim.check.sanitizer import Sanitizer
from npusim.check.state import Pool
from npusim.isa.machine import Space, Type
from npusim.isa.stream import Buffer, View
from npusim.runtime.allocation import Allocation, Use, busy_zeros, lazy_zeros, owner_of
from npusim.runtime.arguments import Argument, element_type, is_workspace
from npusim.runtime.device import Device
from npusim.runtime.executor import Executor
from npusim.runtime.saved.recorder import Recorder

LARGEST_INSPECTED = 1 << 32  # bytes of a placeholder whose contents are looked at when the kernel ends


@dataclass
class _Place:
    """Where an argument is during the launch."""

    allocation: Allocation
    part: np.ndarray
    """Its elements in the allocation."""
    host: np.ndarray | None = None
    """The host's bytes, if they are the host's. Where no other argument shares them, they serve as the copy."""
    inherits: bool = False
    """Whether the host's bytes came with undefined ones."""


class Binding:
    """The GM of one launch. Its faults are reported at `site`, the host's call."""

    def __init__(
        self, device: Device, executor: Executor, tensors: Mapping[str, Argument], site: int, recorder: Recorder | None
    ) -> None:
        self.memories, self.memory, self.tensors = executor.memories, device.memory, tensors
        self._executor, self._call, self._recorder = executor, mention(site), recorder
        self._follows = device.check and device.values
        self._rows: dict[Allocation, int] = {}
        self._taken_in: dict[Allocation, View] = {}
        types = {name: element_type(tensor.dtype, name) for name, tensor in tensors.items()}
        self._places = {name: _place(tensor, device.values) for name, tensor in tensors.items()}
        self._sharing = _sharing(self._places)
        for name, place in self._places.items():
            if place.host is not None:
                if any(name in pair for pair in self._sharing):
                    place.part = place.host.copy()
                    place.part.flags.writeable = place.host.flags.writeable
                    place.allocation = Allocation(place.part)
                if self._follows:
                    self.memory.recall(place.host, place.allocation)
                    place.inherits = not place.allocation.all_defined
        for name, place in self._places.items():
            if self._follows and tensors[name].role == "output" and self._is_only_output(name):
                place.allocation.undefine(place.part)
        # Rows go by the order of the arguments: they pick scalar cache lines, so the host's order would sway the time.
        self.views = {name: self._view(name, at.allocation, at.part, types[name]) for name, at in self._places.items()}

    def _is_only_output(self, name: str) -> bool:
        """An output holds nothing yet, unless it is an input too. A placeholder reads as zeros."""
        place = self._places[name]
        others = (other for other in self._places.values() if other is not place)
        shared = any(o.allocation is place.allocation and np.may_share_memory(o.part, place.part) for o in others)
        return self.tensors[name].array is not None and not shared

    def _view(self, name: str, allocation: Allocation, part: np.ndarray, dtype: Type) -> View:
        if allocation not in self._rows:
            self._rows[allocation] = self.memories.add_allocation(allocation)
        if self._recorder:
            self._recorder.bind(name, allocation, part)
        (start, end), row = allocation.extent(part), self._rows[allocation]
        make = functools.partial(Buffer, space=Space.GM, start=start, end=end, site=None, label=name, memory=row)
        return self.memories.view(self.memories.buffer((name, row), make), start, dtype, None)

    def address_of(self, name: str) -> int:
        """The pointer that a kernel is given for this argument."""
        return int(self._places[name].part.ctypes.data)

    def at(self, address: int) -> tuple[View, int] | None:
        """What a bare address points into, and its address there; None if that is not global memory.

        An allocation of the Device's is taken into the launch when it is first met, even while kernels run.
        """
        around = [(view, address - self._places[name].allocation.address) for name, view in self.views.items()]
        inside = [(view, offset) for view, offset in around if view.buffer.start <= offset <= view.buffer.end]
        if inside:  # the end of one argument may be the start of the next
            return min(inside, key=lambda found: found[1] == found[0].buffer.end)
        if (allocation := self.memory.find(address)) is None:
            return None
        if allocation not in self._taken_in:
            with self._executor.changing_memories():
                name = f"allocation {len(self._taken_in)}"
                self._taken_in[allocation] = self._view(name, allocation, allocation.values, Type.UINT8)
        return self._taken_in[allocation], address - allocation.address

    def layout_faults(self) -> Iterator[Fault]:
        """What is wrong with the arguments, whatever the kernel does."""
        for name, tensor in self.tensors.items():
            if tensor.array is None or tensor.array.flags.c_contiguous:
                continue
            strides = [stride // tensor.dtype.itemsize for stride in tensor.array.strides]
            fields: dict[str, Any] = {"tensor": name, "shape": tensor.shape, "strides": strides}
            if isinstance(owner_of(tensor.array), Allocation):
                yield fault("argument.strided-on-card", self._call, variety=name, severity="note", **fields)
            else:
                yield fault("argument.strided-on-host", self._call, variety=name, **fields)

    def inspect(self, sanitizer: Sanitizer) -> Iterator[Fault]:
        """What is wrong with the arguments once the kernel has ended. A program's allocation waits for its host."""
        for name, tensor in self.tensors.items():
            if not is_workspace(name, tensor) and (tensor.array is not None or tensor.nbytes <= LARGEST_INSPECTED):
                view = self.views[name]
                declared = tensor.role == "output" and view.buffer.end - view.buffer.start == tensor.nbytes
                for found in sanitizer.inspect(view, self.memories.storage[view.buffer.memory], declared):
                    if tensor.role != "allocation" or found.kind == "non-finite":
                        yield found
                    elif tensor.array is not None and isinstance(owner := owner_of(tensor.array), Allocation):
                        owner.doubts.append(found)

    def lost_stores(self, sanitizer: Sanitizer) -> Iterator[Fault]:
        """What the kernel wrote to a host array, and a later argument's copy then overwrote."""
        for (earlier, later), (start, end) in self._sharing.items():
            view = self.views[earlier]
            written = Contents(sanitizer, view, self.memories.storage[view.buffer.memory]).written().clip(start, end)
            if len(lost := written[written[:, 0] < written[:, 1]]):
                size = self.tensors[earlier].dtype.itemsize
                elements = naming.spans(earlier, (lost + np.array([0, size - 1])) // size)
                yield fault("argument.lost-store", self._call, variety=(earlier, later), elements=elements, later=later)

    def conclude(self, kernel: str, sanitizer: Sanitizer | None) -> None:
        """Copy the host's arrays back, and keep what is undefined for later launches."""
        made_undefined = sanitizer and len(sanitizer.pool(Pool.TAINTED))
        for name, place in self._places.items():
            if place.host is None:
                continue
            if place.part is not place.host and place.host.flags.writeable:
                place.host[:] = place.part
            self.memory.forget(place.host)
            # What this launch has put into an argument that is no workspace, it reports itself.
            if place.inherits or (made_undefined and is_workspace(name, self.tensors[name])):
                self.memory.remember(place.host, place.allocation)
        arguments = [(self._places[name].allocation, view) for name, view in self.views.items()]
        for allocation, view in [*arguments, *self._taken_in.items()]:
            if sanitizer:
                usage = sanitizer.usage_of(view.buffer)
                allocation.use = Use(range(int(usage["low"]), int(usage["high"])), bool(usage["read"]))
                allocation.writer = kernel if usage["high"] else allocation.writer
        if not self._follows:  # nothing saw what the kernel wrote, so nothing may be called undefined
            parts = [(place.allocation, place.part) for place in self._places.values()]
            for allocation, part in [*parts, *((allocation, allocation.values) for allocation in self._taken_in)]:
                allocation.define(part)
        self._places, self._rows, self._taken_in = {}, {}, {}


def _place(tensor: Argument, has_values: bool) -> _Place:
    if (array := tensor.array) is None or not array.size:
        values = (busy_zeros if has_values else lazy_zeros)(tensor.nbytes, np.uint8)
        return _Place(Allocation(values), values)
    if isinstance(owner := owner_of(array), Allocation):
        return _Place(owner, array)
    if not array.flags.c_contiguous:  # the launch will not start
        values = lazy_zeros(0, np.uint8)
        return _Place(Allocation(values), values)
    values = np.asarray(array).reshape(-1).view(np.uint8)
    return _Place(Allocation(values), values, values)


def _sharing(places: Mapping[str, _Place]) -> dict[tuple[str, str], tuple[int, int]]:
    """The pairs of host arrays that overlap, in the order of the arguments, with the bytes of the first that do."""
    hosts = {name: place.allocation for name, place in places.items() if place.host is not None}
    pairs = {}
    for (earlier, first), (later, second) in itertools.combinations(hosts.items(), 2):
        offset = second.address - first.address
        if (start := max(offset, 0)) < (end := min(offset + second.size, first.size)):
            pairs[earlier, later] = start, end
    return pairs
