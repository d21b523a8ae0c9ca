"""Tensors: a type, and an address in a buffer."""

from operator import attrgetter, index
from typing import Any, NoReturn, Self

import numpy as np

from npusim.asc import scalars
from npusim.asc.debugging import looks
from npusim.asc.dtypes import BY_CODE, DataType, int32, uint32, uint64
from npusim.asc.enums import CacheLine, CacheMode, CacheRwMode, DcciDst, Hardware, TPosition
from npusim.asc.params import narrow
from npusim.asc.shapes import ShapeInfo
from npusim.isa.machine import ALIGNMENT, CACHE_LINE, Pipe, Space
from npusim.isa.records import SCALAR, Op
from npusim.isa.stream import View
from npusim.runtime.core import Core, here

SPACES = {
    **dict.fromkeys((TPosition.VECIN, TPosition.VECOUT, TPosition.VECCALC), Space.UB),
    **dict.fromkeys((TPosition.A1, TPosition.B1, TPosition.C1, TPosition.TSCM), Space.L1),
    **dict.fromkeys((TPosition.GM, TPosition.CO2), Space.GM),
    **{TPosition.A2: Space.L0A, TPosition.B2: Space.L0B, TPosition.CO1: Space.L0C},
    **{TPosition.C2: Space.BT, TPosition.C2PIPE2GM: Space.FB},
}
AT_EXIT = 1  # the mode of the cache write-back that ends a kernel
MOST_KNOWN_READS = 4096
S, GM, IN_GM = Pipe.S, Space.GM, TPosition.GM
new = object.__new__


class _Unbound:
    """Stands for the view and the type of a tensor that has no memory yet."""

    def __getattr__(self, name: str) -> NoReturn:
        fix = "give a GlobalTensor its memory with set_global_buffer, and take a LocalTensor from a queue or a TBuf"
        here().fatal("argument", "this tensor has no memory behind it", fix)


UNBOUND: Any = _Unbound()


def local_space(core: Core, position: TPosition) -> Space:
    if SPACES.get(position, GM) == GM:
        core.fatal("argument", f"{position!r} is not a position on the chip", "use VECIN, VECOUT, VECCALC, A1, B1, ...")
    return SPACES[position]


class GlobalAddress:
    """A pointer into an argument."""

    __slots__ = ("address", "dtype", "view")

    def __init__(self, view: View, address: int) -> None:
        self.view, self.address, self.dtype = view, address, BY_CODE[view.dtype]

    def __add__(self, offset: int) -> "GlobalAddress":
        offset = index(scalars.number(offset, int32))  # pyasc narrows this offset; a tensor's slice keeps 64 bits
        return GlobalAddress(self.view, self.address + (offset * self.dtype.bitwidth >> 3))


class Tensor:
    __slots__ = ("_shape_info", "address", "bypass_l2", "dtype", "end", "position", "space", "view")
    dtype: DataType
    view: View
    space: Space
    position: TPosition
    address: int
    end: int
    """Of the size that the author gave; only the buffer bounds an access."""
    bypass_l2: int
    """As in a record. On the card it is a part of the address, so slices inherit it."""

    def __getitem__(self, start: slice | int) -> Self:
        """`tensor[i:]`, or `tensor[i]`, which means the same."""
        if type(start) is slice:
            if start.stop is not None or start.step is not None:
                here().fatal("argument", "a tensor's slice has only a start", "write tensor[start:], and pass a count")
            start = start.start
        if type(start) is not int:
            start = 0 if start is None else index(start)
        part = new(type(self))
        part.dtype = dtype = self.dtype
        part.address = self.address + (start * dtype.bitwidth >> 3)
        part.view, part.space = self.view, self.space
        part.position, part.end, part.bypass_l2 = self.position, self.end, self.bypass_l2
        return part

    __iter__ = None  # or Python would iterate through __getitem__ for ever

    def __call__(self, index: int) -> Any:
        return self._read(here(), index)

    def __repr__(self) -> str:
        if self.view is UNBOUND:
            return f"<{type(self).__name__} with no memory>"
        return looks.describe(self)

    def peek(self, *shape: int) -> np.ma.MaskedArray:
        """For debugging: the current values, with the undefined ones masked. Fractal tiles come as matrices."""
        return looks.peek(self, shape)

    def last_writer(self, *index: int) -> looks.Writer:
        """For debugging: the call that last wrote an element, given by its offset, or by its row and column."""
        return looks.last_writer(self, index)

    def set_shape_info(self, shape_info: ShapeInfo) -> None:
        self._shape_info = shape_info

    def get_shape_info(self) -> ShapeInfo:
        return getattr(self, "_shape_info", None) or ShapeInfo()

    def _place(self, core: Core, offset: int) -> tuple[int, ...]:
        """The view and address of one element, then the cache line that holds it."""
        address, buffer = self.address + index(offset) * self.dtype.sizeof(), self.view.buffer
        if self.space != GM:
            if self.space != Space.UB or core.cube:
                message = f"the scalar unit of {core.name} cannot reach {self.space.name}"
                core.fatal("argument", message, "get_value and set_value work on GM, and on UB in a vector core")
            return self.view.id, address, 0, 0, 0
        if not buffer.start <= address < buffer.end:
            return self.view.id, address, 0, 0, 0
        _use_cache(core)
        line = address // CACHE_LINE * CACHE_LINE
        first, last = max(line, buffer.start), min(line + CACHE_LINE, buffer.end)
        return self.view.id, address, first, last - first, (line // CACHE_LINE + 61 * buffer.memory) % 0x10000

    def _read(self, core: Core, offset: int) -> Any:
        """Where nothing can have changed the element, there is no need to wait for earlier records to run."""
        if type(offset) is not int:
            offset = index(offset)
        core.launch.scheduler.polled(self.address + offset)
        reads, key = core.launch.memories.unwritten.get(self.view.buffer.memory), (self.view, self.address, offset)
        if reads and core.uses_cache and (known := reads.get(key)):
            core.emit(S, known[0])
            return known[1]
        place, dtype = self._place(core, offset), self.dtype
        fields = SCALAR.pack(Op.SCALAR_READ, S, 0, 0, dtype.code, dtype.code, 0, 0, *place, b"", 0)
        core.emit(S, fields)
        _, start, line, line_length, _ = place
        if reads is not None and line_length and (end := start + dtype.sizeof()) <= line + line_length:
            if len(reads) == MOST_KNOWN_READS:
                reads.clear()
            held = core.launch.memories.storage[self.view.buffer.memory]["values"].data[start:end]
            reads[key] = fields, scalars.decode(int.from_bytes(held, "little"), dtype, None)
            return reads[key][1]
        core.launch.executor.flush()
        result, flaw = core.launch.executor.last.view(SCALAR.dtype), None
        if result["origin"]:
            fix = "write this element before reading it"
            flaw = scalars.Undefined(core.site, "reads an undefined element", fix, int(result["origin"]))
        return scalars.decode(int(result["scalar"]), self.dtype, flaw)

    def _write(self, core: Core, offset: int, value: Any) -> None:
        (view, address, *line), code = self._place(core, offset), self.dtype.code
        bits = scalars.encode(value, self.dtype)
        core.launch.memories.unwritten.pop(self.view.buffer.memory, None)
        core.emit(Pipe.S, SCALAR.pack(Op.SCALAR_WRITE, Pipe.S, 0, 0, code, code, view, address, 0, 0, *line, *bits))


def _use_cache(core: Core) -> None:
    if not core.uses_cache:
        core.uses_cache = True
        core.launch.memories.open(core.id, Space.GM)
        core.at_exit.append(
            lambda: core.emit(Pipe.S, SCALAR.pack(Op.CACHE_CLEAN, Pipe.S, 0, AT_EXIT, *[0] * 9, b"", 0))
        )


class GlobalTensor(Tensor):
    __slots__ = ()
    _key = property(attrgetter("view", "dtype", "bypass_l2"))

    def __init__(self) -> None:
        self.dtype = self.view = UNBOUND
        self.space, self.position, self.address, self.end, self.bypass_l2 = GM, IN_GM, 0, -1, 0

    def set_global_buffer(self, buffer: GlobalAddress, buffer_size: int | None = None) -> None:
        core, self.dtype, self.address, self.bypass_l2 = here(), buffer.dtype, buffer.address, 0
        self.view = core.launch.memories.view(buffer.view.buffer, buffer.address, buffer.dtype.code, core.site)
        self.end = -1 if not buffer_size else self.address + index(buffer_size) * self.dtype.sizeof()

    def get_size(self) -> Any:
        core = here()
        if self.end >= 0:
            return scalars.number(max(0, self.end - self.address) // self.dtype.sizeof(), uint64)
        message = f"`{self.view.name}` was given no size, so get_size returns anything"
        fix = "pass the size to set_global_buffer"
        core.fault("undefined", message, fix, [(self.view.site, "binds it without a size")])
        return scalars.number(0, uint64)

    def get_phy_addr(self, offset: int = 0) -> GlobalAddress:
        return GlobalAddress(self.view, self[offset:].address)

    def get_value(self, offset: int) -> Any:
        return self._read(here(), offset)

    def set_value(self, offset: int, value: Any) -> None:
        self._write(here(), offset, value)

    def set_l2_cache_hint(
        self, mode: CacheMode = CacheMode.CACHE_MODE_NORMAL, rw_mode: CacheRwMode = CacheRwMode.RW
    ) -> None:
        """It changes the time that later accesses take, and no value."""
        self.bypass_l2 &= ~int(rw_mode)
        self.bypass_l2 |= int(rw_mode) if mode == CacheMode.CACHE_MODE_DISABLE else 0


class LocalTensor(Tensor):
    __slots__ = ()
    _key = property(attrgetter("view", "dtype", "address"))

    def __init__(
        self, dtype: DataType = UNBOUND, pos: TPosition | None = None, addr: int | None = None, tile_size: int = 0
    ) -> None:
        """With a position or an address: `tile_size` elements at byte `addr`, placed by hand."""
        self.dtype, self.position, self.bypass_l2 = dtype, TPosition.VECIN if pos is None else pos, 0
        if pos is None and addr is None and not tile_size:
            self.view, self.space, self.address, self.end = UNBOUND, Space.UB, 0, 0
            return
        core = here()
        self.space = local_space(core, self.position)
        self.address = narrow(core, "addr", 0 if addr is None else addr, 32)
        self.end = self.address + (narrow(core, "tile_size", tile_size, 32) * dtype.bitwidth + 7 >> 3)
        buffer = core.reserve(self.space, self.address, self.end)
        self.view = core.launch.memories.view(buffer, self.address, dtype.code, core.site)

    def _become(self, other: "LocalTensor") -> None:
        self.dtype, self.view, self.space = other.dtype, other.view, other.space
        self.position, self.address, self.end, self.bypass_l2 = other.position, other.address, other.end, 0

    def reinterpret_cast(self, dtype: DataType) -> "LocalTensor":
        core, other = here(), self[0:]
        other.dtype = dtype
        other.view = core.launch.memories.view(self.view.buffer, self.address, dtype.code, core.site)
        other.view.extent = self.view.extent
        return other

    def get_value(self, index: int) -> Any:
        return self._read(here(), index)

    def set_value(self, index: int, value: Any) -> None:
        self._write(here(), index, value)

    def get_size(self) -> int:
        return max(0, self.end - self.address) * 8 // self.dtype.bitwidth

    def get_length(self) -> Any:
        return scalars.number(max(0, self.end - self.address), uint32)

    def set_size(self, size: int = 0) -> None:
        self.end = self.address + (index(size) * self.dtype.bitwidth + 7 >> 3)

    def set_buffer_len(self, data_len: int) -> None:
        self.end = self.address + index(data_len)

    def set_user_tag(self, tag: int = 0) -> None:
        """A number that stays with the buffer as it passes through a queue."""
        here().library.setdefault("tags", {})[self.view.buffer] = scalars.number(tag, int32)

    def get_user_tag(self) -> Any:
        return here().library.get("tags", {}).get(self.view.buffer, -1)

    def get_position(self) -> int:
        return int(self.position)

    def get_phy_addr(self, offset: int = 0) -> Any:
        return scalars.number(self[offset:].address, uint64)

    def set_addr_with_offset(self, src: "LocalTensor", offset: int) -> None:
        self._become(src[offset:].reinterpret_cast(src.dtype if self.dtype is UNBOUND else self.dtype))


def local_tensor(view: View, dtype: DataType, position: TPosition, end: int) -> LocalTensor:
    tensor = new(LocalTensor)
    tensor.dtype, tensor.view, tensor.space = dtype, view, view.buffer.space
    tensor.position, tensor.address, tensor.end, tensor.bypass_l2 = position, view.start, end, 0
    return tensor


class LocalMemAllocator:
    """Places tensors one after another, without a TPipe."""

    def __init__(self, hard: Hardware = Hardware.UB) -> None:
        self._boundary, self._next = int(ALIGNMENT[hard]), 0

    def get_cur_addr(self) -> Any:
        return scalars.number(self._next, uint32)

    def alloc(self, pos: TPosition, data_type: DataType, tile_size: int) -> LocalTensor:
        tensor = LocalTensor(data_type, pos, self._next, tile_size)
        self._next = -(-tensor.end // self._boundary) * self._boundary
        return tensor


def data_cache_clean_and_invalid(entire_type: CacheLine, dst: Any = None, dcci_dst: Any = None) -> None:
    """Write back and drop the scalar cache's line at `dst`, or all its lines. Also `(entire_type, dcci_dst, dst)`."""
    core = here()
    if isinstance(dst, DcciDst):
        dst, dcci_dst = dcci_dst, dst
    if dst.space != Space.GM or dcci_dst == DcciDst.CACHELINE_UB:
        return
    _use_cache(core)
    view, address, *line = (0,) * 5 if entire_type == CacheLine.ENTIRE_DATA_CACHE else dst._place(core, 0)
    code = dst.dtype.code
    core.emit(Pipe.S, SCALAR.pack(Op.CACHE_CLEAN, Pipe.S, 0, 0, code, code, view, address, 0, 0, *line, b"", 0))
