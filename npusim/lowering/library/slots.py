"""Double buffers of the cube core, which remember what they hold."""

from collections.abc import Hashable
from dataclasses import dataclass

from npusim.isa.machine import Pipe, Space
from npusim.lowering.core import Core
from npusim.lowering.dtypes import DataType
from npusim.lowering.enums import TPosition
from npusim.lowering.issuer import Flag
from npusim.lowering.tensors import SPACES, Tensor, tensor_of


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
        self._tensors: dict[tuple[int, DataType, int], Tensor] = {}
        self._slot_at = {slot.start: slot for slot in self._halves}
        core.at_exit.append(self._drain)

    def holds(self, key: Hashable) -> bool:
        return any(slot.key == key for slot in self._halves)

    def take(self, dtype: DataType, count: int, key: Hashable = None, double: bool = True) -> Tensor:
        """The slot that holds `key`, or else the one that has rested longest, ready for the filling pipe."""
        length = count * dtype.sizeof()
        if length > self.size:
            self.core.fatal("capacity.matmul-tile", matrix=self.name, length=length, space=self._space, size=self.size)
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

    def release(self, tensor: Tensor) -> None:
        """The draining pipe has been given its last work on this tensor."""
        slot = self._slot_at[tensor.address]
        self._wait(slot)
        slot.freed = self.core.flags.take(self.pipes[1], self.pipes[0])
        self.core.flags.set(slot.freed)

    @property
    def _space(self) -> Space:
        return SPACES[self.position]

    def _wait(self, slot: Slot) -> None:
        if slot.freed:
            self.core.flags.wait(slot.freed)
            self.core.flags.release(slot.freed)
            slot.freed = None

    def _drain(self) -> None:
        for slot in self._halves:
            self._wait(slot)

    def _tensor(self, start: int, dtype: DataType, length: int) -> Tensor:
        key = start, dtype, length
        if key not in self._tensors:
            buffer = self.core.reserve(self._space, start, start + length, self.position, f" for Matmul's {self.name}")
            self._tensors[key] = tensor_of(self.core.view(buffer, start, dtype, named=False))
        return self._tensors[key]
