"""Buffers of the cube core that one pipe fills and another drains."""

from collections.abc import Hashable
from dataclasses import dataclass, field

from npusim.isa.machine import Pipe
from npusim.lowering.core import Core
from npusim.lowering.dtypes import DataType
from npusim.lowering.enums import TPosition
from npusim.lowering.issuer import Flag
from npusim.lowering.tensors import SPACES, Tensor, tensor_of


@dataclass
class Slot:
    start: int
    key: Hashable = None
    """What it holds."""
    freed: Flag | None = None
    """Set after its last reader, and not yet waited for."""
    tensors: dict[DataType, Tensor] = field(default_factory=dict)


class Ring:
    """Slots that are taken by turns. `pipes` fill and drain them; None leaves that to unit flags."""

    def __init__(
        self, core: Core, name: str, position: TPosition, place: range, pipes: tuple[Pipe, Pipe] | None
    ) -> None:
        self.core, self.name, self.position, self.length, self.pipes = core, name, position, place.step, pipes
        self.slots = [Slot(start) for start in place]
        """The current one is the last, and the next the first."""
        self._in_use = False

    def take(self, dtype: DataType, key: Hashable = None) -> Tensor:
        """Leave the current slot, and have the next one ready for the filling pipe."""
        self._release()
        self.slots.append(slot := self.slots.pop(0))
        slot.key, self._in_use = key, True
        return self.claim(slot, dtype)

    def current(self, dtype: DataType, key: Hashable) -> Tensor | None:
        """The current slot, if it holds `key`."""
        slot = self.slots[-1]
        return slot.tensors.get(dtype) if slot.key == key else None

    def claim(self, slot: Slot, dtype: DataType) -> Tensor:
        """Have the filling pipe wait for a slot's last reader."""
        self._wait(slot)
        if dtype not in slot.tensors:
            core, end, label = self.core, slot.start + self.length, f" for Matmul's {self.name}"
            buffer = core.reserve(SPACES[self.position], slot.start, end, self.position, label)
            slot.tensors[dtype] = tensor_of(core.view(buffer, slot.start, dtype, named=False))
        return slot.tensors[dtype]

    def hand_over(self) -> None:
        """Have the draining pipe wait for what has been filled."""
        if self.pipes:
            self.core.flags.order(*self.pipes)

    def drain(self) -> None:
        """Have the filling pipe wait for every reader. The slots keep what they hold."""
        in_use = self._in_use
        self._release()
        self.settle()
        self._in_use = in_use

    def settle(self) -> None:
        """Leave no flag set."""
        for slot in self.slots:
            self._wait(slot)

    def _release(self) -> None:
        if self._in_use and self.pipes:
            flag = self.slots[-1].freed = self.core.flags.take(self.pipes[1], self.pipes[0])
            self.core.flags.set(flag)
        self._in_use = False

    def _wait(self, slot: Slot) -> None:
        if slot.freed:
            self.core.flags.wait(slot.freed)
            self.core.flags.release(slot.freed)
            slot.freed = None


def slots_at(start: int, length: int, count: int) -> range:
    """Where each starts."""
    return range(start, start + length * count, length)
