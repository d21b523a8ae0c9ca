"""Double buffers of the cube core, which remember what they hold."""

from collections.abc import Hashable
from dataclasses import dataclass

from npusim.asc.dtypes import DataType
from npusim.asc.enums import TPosition
from npusim.asc.tensors import SPACES, LocalTensor, local_tensor
from npusim.isa.machine import Pipe
from npusim.runtime.core import Core
from npusim.runtime.flags import Flag


@dataclass
class Slot:
    start: int
    key: Hashable = None
    freed: Flag | None = None
    """Set once the last reader has finished, and not yet waited for."""


class Slots:
    """`size` bytes that one pipe fills and another drains: in halves by turns, or whole for what is larger."""

    def __init__(self, core: Core, name: str, position: TPosition, start: int, size: int, pipes: tuple[Pipe, Pipe]):
        self.core, self.name, self.position, self.size, self.pipes = core, name, position, size, pipes
        self._halves = [Slot(start), Slot(start + size // 2)]
        self.whole = False
        self._ids = core.tpipe._ids(*reversed(pipes))
        self._tensors: dict[tuple[int, DataType, int], LocalTensor] = {}
        self._slot_at = {slot.start: slot for slot in self._halves}
        core.at_exit.append(self._drain)

    def holds(self, key: Hashable) -> bool:
        return any(slot.key == key for slot in self._halves)

    def take(self, dtype: DataType, count: int, key: Hashable = None, double: bool = True) -> LocalTensor:
        """The slot that holds `key`, or else the one that has rested longest, ready for the filling pipe."""
        length = count * dtype.sizeof()
        if length > self.size:
            message = f"a tile of Matmul's {self.name} takes {length:,} B, and {self._space} has {self.size:,} B for it"
            self.core.fatal("capacity", message, "lower the tiling's base_m, base_n or base_k")
        whole = length > self.size // 2 or not double
        if whole != self.whole:
            self._drain()
            self.whole, self._halves = whole, [Slot(start) for start in self._slot_at]
            self._slot_at = {slot.start: slot for slot in self._halves}
        if not whole and (key is None or self._halves[0].key != key):
            self._halves.reverse()
        slot = self._halves[0]
        slot.key = key
        self._wait(slot)
        return self._tensor(slot.start, dtype, length)

    def hand_over(self) -> None:
        self.core.flags.order(*self.pipes)

    def release(self, tensor: LocalTensor) -> None:
        """The draining pipe has been given its last work on this tensor."""
        slot = self._slot_at[tensor.address]
        self._wait(slot)
        slot.freed = self._ids.take(self.core)
        self.core.flags.set(slot.freed)

    @property
    def _space(self) -> str:
        return SPACES[self.position].name

    def _wait(self, slot: Slot) -> None:
        if slot.freed:
            self.core.flags.wait(slot.freed)
            self._ids.release(slot.freed[2])
            slot.freed = None

    def _drain(self) -> None:
        for slot in self._halves:
            self._wait(slot)

    def _tensor(self, start: int, dtype: DataType, length: int) -> LocalTensor:
        key = start, dtype, length
        if key not in self._tensors:
            buffer = self.core.reserve(SPACES[self.position], start, start + length, f" for Matmul's {self.name}")
            view = self.core.launch.memories.view(buffer, start, dtype.code, None)
            self._tensors[key] = local_tensor(view, dtype, self.position, buffer.end)
        return self._tensors[key]
