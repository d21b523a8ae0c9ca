"""GlobalTensor and LocalTensor."""

from operator import attrgetter, index
from typing import Any, NoReturn, Self

import numpy as np

from npusim.asc.debugging import inspection
from npusim.asc.python import scalars
from npusim.asc.python.core import PythonCore, here
from npusim.asc.python.drift import Drift
from npusim.asc.python.effects import contained, repeatable_method
from npusim.asc.python.recording import note_reads
from npusim.asc.python.taints import report_mistranslation
from npusim.asc.python.tracing import Shift, shifted
from npusim.asc.shapes import ShapeInfo
from npusim.check.faults import mention
from npusim.isa.machine import Space
from npusim.isa.stream import View
from npusim.lowering import buffers, scalar
from npusim.lowering import tensors as lowered
from npusim.lowering.dtypes import BY_CODE, DataType, int32, uint32, uint64
from npusim.lowering.enums import CacheLine, CacheMode, CacheRwMode, DcciDst, Hardware, TPosition
from npusim.lowering.tensors import bytes_of, new, size_of, tensor_of

GM = Space.GM
_slice = lowered.Tensor.__getitem__


class _Unbound:
    """Stands for the view and the type of a tensor that has no memory yet."""

    def __getattr__(self, name: str) -> NoReturn:
        here().fatal("argument.unbound-tensor")


UNBOUND: Any = _Unbound()


def _read(core: PythonCore, tensor: lowered.Tensor, offset: int) -> Any:
    if core.rehearsal:
        return scalars.element(core.rehearsal.read(), tensor.dtype, core.site)
    term = core.lead and scalars.term_of(offset)
    if type(offset) is not int:
        offset = index(scalars.own_value(offset))
    word, dtype = scalar.read(core, tensor, offset), tensor.dtype
    address = tensor.address + (offset * dtype.bitwidth >> 3)
    if core.recordings:
        note_reads(core, [(tensor.view, address)])
    if core.lead:
        shift = getattr(tensor, "shift", None)
        if term := core.lead.read(tensor.view, shifted(shift, term, dtype) if term else shift, address):
            if dtype.is_int():
                return scalars.with_term(int(word.value), dtype, term)
            term.pin()
    return scalars.element(word, dtype, core.site)


class GlobalAddress:
    """A pointer into an argument."""

    __slots__ = ("address", "dtype", "shift", "view")

    def __init__(self, view: View, address: int, shift: Shift | None = None) -> None:
        self.view, self.address, self.dtype, self.shift = view, address, BY_CODE[view.dtype], shift

    def __add__(self, offset: int) -> "GlobalAddress":
        offset = scalars.number(offset, int32)  # pyasc narrows this offset; a tensor's slice keeps 64 bits
        shift, term, offset = self.shift, scalars.term_of(offset), index(scalars.own_value(offset))
        if term:
            term.keep_within(*((0, term.high) if offset >= 0 else (offset, offset)))
            shift = shifted(shift, term, self.dtype)
        address = self.address + (offset * self.dtype.bitwidth >> 3)
        if offset < 0 and shift:
            shift.offset.pin()
        if offset < 0 and address >= self.view.start:  # before the argument, any use of it is an overrun anyway
            report_mistranslation("portability.negative-offset", offset=offset)
        return GlobalAddress(self.view, address, shift)

    def _tensor(self) -> lowered.Tensor:
        tensor = tensor_of(self.view)
        tensor.address = self.address
        return tensor


class Tensor(lowered.Tensor):
    """What the two kinds share."""

    __slots__ = ("_shape_info",)

    def _refuse_slice(self) -> NoReturn:
        here().fatal("argument.tensor-slice")

    def __call__(self, index: int) -> Any:
        return _read(here(), self, index)

    def __repr__(self) -> str:
        if self.view is UNBOUND:
            return f"<{type(self).__name__} with no memory>"
        return inspection.describe(self, self.get_shape_info()._shape.padded)

    def peek(self, *shape: int) -> np.ma.MaskedArray:
        """For debugging: the current values, with the undefined ones masked. Fractal tiles come as matrices."""
        return inspection.peek(self, self.get_shape_info()._shape.padded, shape)

    def last_writer(self, *index: int) -> inspection.Writer:
        """For debugging: the call that last wrote an element, given by its offset, or by its row and column."""
        return inspection.last_writer(self, self.get_shape_info()._shape.padded, index)

    def set_shape_info(self, shape_info: ShapeInfo) -> None:
        """Attach a shape, for the calls that read one. Slices do not inherit it."""
        self._shape_info = shape_info

    def get_shape_info(self) -> ShapeInfo:
        """The shape that was attached, or an empty one."""
        return getattr(self, "_shape_info", None) or ShapeInfo()


@contained
class GlobalTensor(Tensor):
    """Elements in GM."""

    __slots__ = ("shift",)
    shift: Shift | None
    _key = property(attrgetter("view", "bypass_l2"))

    def __init__(self) -> None:
        self.dtype = self.view = UNBOUND
        self.space, self.address, self.end, self.bypass_l2, self.shift = GM, 0, -1, 0, None

    def __getitem__(self, start: slice | int) -> Self:
        part = _slice(self, start)
        part.shift, first = self.shift, start.start if type(start) is slice else start
        if type(first) is scalars.Scalar and (term := scalars.term_of(first)):
            part.shift = shifted(self.shift, term, self.dtype)
        return part

    def _offset(self, start: Any) -> int:
        """An address in GM may drift by whole bytes: no call's records depend on it, but to carry it."""
        start = scalars.own_value(start)
        if (
            type(start) is scalars.Scalar
            and type(drift := start.taint) is Drift
            and not drift.slope * self.dtype.bitwidth % 8
        ):
            return int(start.value)
        return index(start)

    def set_global_buffer(self, buffer: GlobalAddress, buffer_size: int | None = None) -> None:
        """Point it at an argument. The size, in elements, is only what `get_size` gives."""
        self.dtype, self.address, self.bypass_l2 = buffer.dtype, buffer.address, 0
        self.view, self.shift = (core := here()).view(buffer.view.buffer, buffer.address, buffer.dtype), None
        if core.lead and buffer.shift:
            self.shift = core.lead.bind(self.view, buffer.shift.offset)
        self.end = -1 if not buffer_size else self.address + index(buffer_size) * self.dtype.sizeof()

    def get_size(self) -> Any:
        """In elements, as given to `set_global_buffer`."""
        core = here()
        if self.end < 0:
            core.fault("undefined.global-size", mention(self.view.site_id, "binds-without-size"), tensor=self)
        return scalars.number(size_of(self), uint64)

    def get_phy_addr(self, offset: int = 0) -> GlobalAddress:
        """A pointer to an element."""
        return GlobalAddress(self.view, self[offset:].address)

    @repeatable_method
    def get_value(self, offset: int) -> Any:
        """Read an element through the scalar cache."""
        return _read(here(), self, offset)

    def set_value(self, offset: int, value: Any) -> None:
        """Write an element into the scalar cache."""
        scalar.write(here(), self, offset, value)

    def set_l2_cache_hint(
        self, mode: CacheMode = CacheMode.CACHE_MODE_NORMAL, rw_mode: CacheRwMode = CacheRwMode.RW
    ) -> None:
        """It changes the time that later accesses take, and no value."""
        self.bypass_l2 = scalar.l2_hint(self.bypass_l2, mode, rw_mode)


@contained
class LocalTensor(Tensor):
    """Elements in a memory of the core."""

    __slots__ = ()
    _key = property(attrgetter("view", "address"))

    def __init__(
        self, dtype: DataType = UNBOUND, pos: TPosition | None = None, addr: int | None = None, tile_size: int = 0
    ) -> None:
        """With a position or an address: `tile_size` elements at byte `addr`, placed by hand."""
        if pos is None and addr is None and not tile_size:
            self.dtype, self.view, self.space, self.address, self.end, self.bypass_l2 = (
                dtype,
                UNBOUND,
                Space.UB,
                0,
                0,
                0,
            )
        else:
            position, address = TPosition.VECIN if pos is None else pos, 0 if addr is None else addr
            self._become(buffers.place(here(), dtype, position, address, tile_size))

    def _become(self, other: lowered.Tensor) -> "LocalTensor":
        self.dtype, self.view, self.space = other.dtype, other.view, other.space
        self.address, self.end, self.bypass_l2 = other.address, other.end, 0
        return self

    @repeatable_method
    def reinterpret_cast(self, dtype: DataType) -> "LocalTensor":
        """The same bytes as another type."""
        return buffers.reinterpret(here(), self, dtype)

    @repeatable_method
    def get_value(self, index: int) -> Any:
        """Read an element with the scalar unit."""
        return _read(here(), self, index)

    def set_value(self, index: int, value: Any) -> None:
        """Write an element with the scalar unit."""
        scalar.write(here(), self, index, value)

    def get_size(self) -> int:
        """In elements."""
        return size_of(self)

    def get_length(self) -> Any:
        """In bytes."""
        return scalars.number(max(0, self.end - self.address), uint32)

    def set_size(self, size: int = 0) -> None:
        """In elements. Only calls that take no count go by it."""
        self.end = self.address + bytes_of(index(size), self.dtype)

    def set_buffer_len(self, data_len: int) -> None:
        """The same, in bytes."""
        self.end = self.address + index(data_len)

    def set_user_tag(self, tag: int = 0) -> None:
        """A number that stays with the buffer as it passes through a queue."""
        here().tags[self.view.buffer] = scalars.number(tag, int32)

    def get_user_tag(self) -> Any:
        """That number, or -1."""
        return here().tags.get(self.view.buffer, -1)

    def get_position(self) -> int:
        """Its TPosition."""
        return int(self.view.buffer.position)

    def get_phy_addr(self, offset: int = 0) -> Any:
        """The byte address of an element in its memory."""
        return scalars.number(self[offset:].address, uint64)

    def set_addr_with_offset(self, src: "LocalTensor", offset: int) -> None:
        """Point it at an element of another tensor, keeping its own type."""
        self._become(buffers.reinterpret(here(), src[offset:], src.dtype if self.dtype is UNBOUND else self.dtype))


class LocalMemAllocator:
    """Places tensors one after another, without a TPipe."""

    def __init__(self, hard: Hardware = Hardware.UB) -> None:
        self._memory, self._next = hard, 0

    def get_cur_addr(self) -> Any:
        """Where the next tensor will start."""
        return scalars.number(self._next, uint32)

    def alloc(self, pos: TPosition, data_type: DataType, tile_size: int) -> LocalTensor:
        """The next `tile_size` elements. As on the card, they follow the last tensor with no padding."""
        tensor = buffers.allocate(here(), self._memory, data_type, pos, self._next, tile_size)
        self._next = tensor.end
        return new(LocalTensor)._become(tensor)


def data_cache_clean_and_invalid(entire_type: CacheLine, dst: Any = None, dcci_dst: Any = None) -> None:
    """Write back and drop the scalar cache's line at `dst`, or all its lines. Also `(entire_type, dcci_dst, dst)`."""
    if isinstance(dst, DcciDst):
        dst, dcci_dst = dcci_dst, dst
    scalar.clean_cache(here(), dst, entire_type, dcci_dst)
