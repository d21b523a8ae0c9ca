"""A core's tensors and pointers as the lowering's operands."""

from typing import Any, NoReturn

from npusim.ascendc import addresses
from npusim.ascendc.native import literal_at
from npusim.ascendc.running import Running
from npusim.ascendc.values import Reader, type_at
from npusim.check.faults import mention
from npusim.isa.machine import Space
from npusim.isa.stream import Buffer, Site, View
from npusim.lowering.core import Core
from npusim.lowering.dtypes import DataType
from npusim.lowering.enums import TPosition
from npusim.lowering.tensors import SPACES, Tensor, tensor_of

LOW = (1 << 32) - 1
POSITIONS = {space: position for position, space in reversed(SPACES.items())} | {Space.UB: TPosition.VECCALC}


class Operands(Reader):
    """Reads a call that a core makes."""

    def __init__(self, core: Core, running: Running) -> None:
        super().__init__()
        self.core, self.running, self.views = core, running, core.launch.stream.views
        self.handles: list[Any] = [None]
        """The objects that C++ holds by number."""
        self.in_gm: list[tuple[int, Tensor]] = []
        """The operands of the current call that lie in GM, each with its pointer."""
        self.names: dict[int, Site] = {}
        """By their offsets, the pointers that the author has declared into UB that no buffer holds."""

    def at(self, pointer: int, dtype: DataType, memory: Space | None = None, by_pointer: bool = True) -> Tensor:
        """What a pointer points to. A small number is an offset in `memory`. Not `by_pointer` if a tensor holds it."""
        core = self.core
        if place := addresses.space_at(pointer) or (memory and pointer <= LOW and (memory, pointer)):
            if memory not in (None, place[0]):
                core.fatal("argument.pointer-memory", given=place[0], wanted=memory)
            return self._on_chip(*place, dtype, by_pointer)
        if not (buffer := self.running.buffer_at(pointer)):
            self._refuse(pointer)
        if memory not in (None, Space.GM):
            core.fatal("argument.pointer-memory", given=Space.GM, wanted=memory)
        return self._in_gm(core.launch.memories.view(buffer, buffer.start, dtype.code, None, by_pointer), pointer)

    def _refuse(self, pointer: int) -> NoReturn:
        core, region = self.core, addresses.region_at(pointer)
        if region and region.freed_at:
            sites = {"makes-allocation": region.made_at, "frees-allocation": region.freed_at}
            core.fatal("global-overrun.freed", *(mention(self.running.adopt(s), n) for n, s in sites.items() if s))
        core.fatal("argument.not-on-device", address=pointer)

    def _in_gm(self, view: View, pointer: int) -> Tensor:
        tensor = tensor_of(view)
        tensor.address = pointer - self.running.origins[view.buffer]
        self.in_gm.append((pointer, tensor))
        return tensor

    def _on_chip(self, space: Space, offset: int, dtype: DataType, by_pointer: bool = False) -> Tensor:
        """In the latest buffer that holds the byte. Memory that the author manages alone is one buffer."""
        core = self.core
        holders = [buffer for buffer in core.buffers if buffer.space is space and buffer.start <= offset < buffer.end]
        if buffer := next((buffer for buffer in reversed(holders) if buffer.site_id), None):
            start, site = buffer.start, None
        else:
            named = (start for start in self.names if start <= offset and space is Space.UB)
            buffer, start = self._whole(space), max(named, default=0)
            site = self.names.get(start) if space is Space.UB else None
        tensor = tensor_of(core.launch.memories.view(buffer, start, dtype.code, site, by_pointer))
        tensor.address = offset
        return tensor

    def _whole(self, space: Space) -> Buffer:
        core = self.core
        site, core.site = core.site, 0  # every call finds the same buffer
        buffer = core.reserve(space, 0, core.launch.memories.capacity[space], POSITIONS[space], space.name)
        core.site = site
        return buffer

    def _handle(self, label: int, number: int, second: int) -> Any:
        if number >= len(self.handles):
            self.core.fatal("undefined.object")
        return self.handles[number]

    def _pointer(self, label: int, pointer: int, memory: int) -> Tensor:
        return self.at(pointer, type_at(label), Space[literal_at(memory)] if memory else None)

    def _view(self, number: int, dtype: DataType) -> View:
        if number >= len(self.views):
            self.core.fatal("undefined.object")
        view = self.views[number]
        if view.dtype != dtype.code:
            view = self.core.launch.memories.view(view.buffer, view.start, dtype.code, view.site)
        return view

    def _local(self, label: int, place: int, more: int) -> Tensor:
        offset, dtype = (place & LOW) - (place & 1 << 31) * 2, type_at(label)
        if not more:
            self.core.fatal("argument.unbound-tensor")
        if more & LOW:
            tensor = tensor_of(self._view(more & LOW, dtype))
        else:
            tensor = self._on_chip(Space(more >> 32), offset, dtype)
        tensor.address, tensor.end = offset, offset + (place >> 32)
        return tensor

    def _global(self, label: int, pointer: int, more: int) -> Tensor:
        dtype = type_at(label)
        tensor = (
            self._in_gm(self._view(more & LOW, dtype), pointer)
            if more & LOW
            else self.at(pointer, dtype, Space.GM, False)
        )
        tensor.bypass_l2 = more >> 32
        return tensor
