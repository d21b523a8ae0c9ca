"""A tensor: a type, and an address in a buffer."""

from operator import index
from typing import Any, NamedTuple, NoReturn, Self, TypeVar, overload

from npusim.isa.machine import Space
from npusim.isa.stream import View
from npusim.lowering.dtypes import BY_CODE, DataType
from npusim.lowering.enums import TPosition

SPACES = {
    **dict.fromkeys((TPosition.VECIN, TPosition.VECOUT, TPosition.VECCALC), Space.UB),
    **dict.fromkeys((TPosition.A1, TPosition.B1, TPosition.C1, TPosition.TSCM), Space.L1),
    **dict.fromkeys((TPosition.GM, TPosition.CO2), Space.GM),
    **{TPosition.A2: Space.L0A, TPosition.B2: Space.L0B, TPosition.CO1: Space.L0C},
    **{TPosition.C2: Space.BT, TPosition.C2PIPE2GM: Space.FB},
}
GM = Space.GM
new = object.__new__


class Shape(NamedTuple):
    """What an author can attach to a tensor: its dimensions, with padding and without."""

    padded: tuple[int, ...] = ()
    original: tuple[int, ...] = ()


class Tensor:
    """An operand of a call. A front end's own tensors may derive from it."""

    __slots__ = ("address", "bypass_l2", "dtype", "end", "space", "view")
    dtype: DataType
    view: View
    space: Space
    address: int
    end: int
    """Of the size that the author gave; only the buffer bounds an access."""
    bypass_l2: int
    """As in a record. On the card it is a part of the address, so slices inherit it."""

    def __getitem__(self, start: slice | int) -> Self:
        """`tensor[i:]`, or `tensor[i]`, which means the same."""
        if type(start) is slice:
            if start.stop is not None or start.step is not None:
                self._refuse_slice()
            start = start.start
        if type(start) is not int:
            start = 0 if start is None else self._offset(start)
        part = new(type(self))
        part.dtype = dtype = self.dtype
        part.address = self.address + (start * dtype.bitwidth >> 3)
        part.view, part.space = self.view, self.space
        part.end, part.bypass_l2 = self.end, self.bypass_l2
        return part

    __iter__ = None  # or Python would iterate through __getitem__ for ever

    def _offset(self, start: Any) -> int:
        return index(start)

    def _refuse_slice(self) -> NoReturn:
        raise IndexError("a tensor's slice has only a start")

    @property
    def _key(self) -> tuple[object, ...]:
        """All that a call's records take from it, but for an address in GM."""
        return self.view, self.bypass_l2 if self.space is GM else self.address


T = TypeVar("T", bound=Tensor)


@overload
def tensor_of(view: View, end: int | None = None) -> Tensor: ...
@overload
def tensor_of(view: View, end: int | None, kind: type[T]) -> T: ...
def tensor_of(view: View, end: int | None = None, kind: type[Tensor] = Tensor) -> Tensor:
    """The tensor that starts a view. By default it runs to the end of the buffer."""
    tensor, buffer = new(kind), view.buffer
    tensor.dtype, tensor.view, tensor.space = BY_CODE[view.dtype], view, buffer.space
    tensor.address, tensor.end, tensor.bypass_l2 = view.start, buffer.end if end is None else end, 0
    return tensor


def size_of(tensor: Tensor) -> int:
    """The elements that the author gave it."""
    return max(0, tensor.end - tensor.address) * 8 // tensor.dtype.bitwidth


def bytes_of(count: int, dtype: DataType) -> int:
    """What so many elements take."""
    return count * dtype.bitwidth + 7 >> 3


def places(*operands: Tensor | None) -> list[int]:
    """The view and address of each operand, as a record has them."""
    return [part for tensor in operands for part in ((0, 0) if tensor is None else (tensor.view.id, tensor.address))]
