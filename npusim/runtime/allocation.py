"""A piece of global memory, and which of its bits are undefined. It outlives the launches that use it."""

import mmap
import tempfile
from typing import Any, NamedTuple

import numpy as np

from npusim import recycling
from npusim.check.faults import Fault
from npusim.isa.machine import BLOCK
from npusim.isa.stream import Location

SPARSE_FROM = 1 << 30  # bytes from which a plane lies in a sparse file, since the host may refuse that much memory
POISON = 0x7FD5  # what fresh memory holds: repeated, it is a NaN in every floating-point type
WORD = 4  # bytes that are compared together to tell whether the host has written them


def lazy_zeros(count: int, dtype: type) -> np.ndarray:
    """Zeros that take up memory only where they are touched."""
    if (size := count * np.dtype(dtype).itemsize) < SPARSE_FROM:  # np.zeros may clear recycled pages at once
        return (
            np.frombuffer(mmap.mmap(-1, size, access=mmap.ACCESS_COPY), dtype) if size >> 16 else np.zeros(count, dtype)
        )
    with tempfile.TemporaryFile() as file:
        return np.asarray(np.memmap(file, dtype, "w+", shape=count))


def busy_zeros(count: int, dtype: type) -> np.ndarray:
    """Zeros of which most are likely to be touched, unless there are very many."""
    return (recycling.zeros if count * np.dtype(dtype).itemsize <= recycling.LARGEST // 4 else lazy_zeros)(count, dtype)


def _poison(address: int, size: int) -> np.ndarray:
    """The bytes that stand for undefined ones from this address on."""
    return np.full(size // 2 + 1, POISON, np.uint16).view(np.uint8)[address % 2 :][:size]


class Use(NamedTuple):
    """What a launch did to an allocation."""

    written: range
    """From the first byte that it wrote to the last."""
    read: bool


class Allocation:
    """Bytes of GM. An array that `array` gives, and any view of it, leads back here through `owner_of`."""

    def __init__(self, values: np.ndarray, *, blank: bool = False, origin: Location | None = None) -> None:
        """`values` are its bytes. `blank`: none of them is defined yet."""
        self.values, self.size, self.address = values, len(values), values.ctypes.data
        self.origin = origin
        """The host's line that left it undefined."""
        self.writer = ""
        """The kernel that last wrote to it."""
        self.use: Use | None = None
        """By the last checked launch that had it."""
        self.doubts: list[Fault] = []
        """What launches would have reported of it, had it been an output."""
        self.gets_junk = True
        """Whether blank bytes are filled with poison. If not they are zeros, and undefined all the same."""
        self._blank = blank
        self._planes: dict[str, np.ndarray] | None = None  # not needed while all of it is defined, or none

    @property
    def __array_interface__(self) -> dict[str, Any]:
        return self.values.__array_interface__

    def array(self, dtype: Any, shape: tuple[int, ...], strides: tuple[int, ...], start: int) -> np.ndarray:
        """Elements from byte `start` on, with strides in bytes."""
        return np.ndarray(shape, dtype, np.asarray(self), min(start, self.size), strides)

    def planes(self, about_to_undefine: bool = False) -> dict[str, np.ndarray]:
        """The sanitizer's `shadow`, a bit for each bit, and `marks`, which is set for each block that may have any."""
        if self._planes is None:
            blocks = self.size // BLOCK + BLOCK
            shadow = (busy_zeros if about_to_undefine or self._blank else lazy_zeros)(self.size + BLOCK, np.uint8)
            self._planes = {"shadow": shadow, "marks": busy_zeros(blocks, np.uint8)}
            if self._blank:
                if self.gets_junk:
                    self.values[:] = _poison(self.address, self.size)
                self._planes["shadow"][: self.size] = 255
                self._planes["marks"][:] = 1
                self._blank = False
        return self._planes

    def extent(self, part: np.ndarray) -> tuple[int, int]:
        """From the first byte of some of its elements to the end of the last."""
        start = part.ctypes.data - self.address
        if part.flags.c_contiguous or not part.size:
            return start, start + part.nbytes
        reaches = [(count - 1) * step for count, step in zip(part.shape, part.strides, strict=True)]
        return start + sum(min(r, 0) for r in reaches), start + sum(max(r, 0) for r in reaches) + part.itemsize

    @property
    def all_defined(self) -> bool:
        """True only where that is known without looking."""
        return self._planes is None and not self._blank

    def has_undefined(self, part: np.ndarray) -> bool:
        """Whether any bit of these elements is undefined."""
        if self._planes is None or not part.size:
            return self._blank and part.size > 0
        return bool(self._marks_of(part).any() and self.shadow_of(part).any())

    def shadow_of(self, part: np.ndarray) -> np.ndarray:
        """The shadow of these elements, with a further axis for the bytes of each."""
        shadow, start = self.planes()["shadow"], part.ctypes.data - self.address
        return np.ndarray((*part.shape, part.itemsize), np.uint8, shadow, start, (*part.strides, 1))

    def prepare_write(self, part: np.ndarray) -> None:
        """Call this before the host writes these elements: the others get their junk now, if they have none yet."""
        if self._blank and not self._is_all(part):
            self.planes()
        self._blank = False

    def define(self, part: np.ndarray) -> None:
        """These elements have been given values."""
        if self._is_all(part):
            self._planes, self._blank = None, False
        elif self.has_undefined(part):
            self.shadow_of(part)[...] = 0

    def undefine(self, part: np.ndarray, shadow: np.ndarray | int = 255, source: "Allocation | None" = None) -> None:
        """Set the shadow of these elements. `source` is where their undefined bits come from."""
        if source:
            self.origin, self.writer = source.origin, source.writer
        if part.size:
            self.planes(about_to_undefine=True)
            self.shadow_of(part)[...] = shadow
            self._marks_of(part)[:] = 1

    def undefine_poison(self, span: slice, origin: Location) -> None:
        """For memory of the host's that this line filled with poison: undefine the words that still hold it."""
        values = self.values[span]
        values = values[-values.ctypes.data % WORD :]
        words = values[: len(values) // WORD * WORD].view(np.uint32)
        if (poisoned := words == POISON * 0x10001).any():
            self.undefine(words, self.shadow_of(words) | poisoned[:, None] * np.uint8(255))
            self.origin = origin

    def _is_all(self, part: np.ndarray) -> bool:
        return part.nbytes == self.size and self.extent(part) == (0, self.size)

    def _marks_of(self, part: np.ndarray) -> np.ndarray:
        start, end = self.extent(part)
        return self.planes()["marks"][start // BLOCK : -(-end // BLOCK)]


def owner_of(array: np.ndarray) -> Any:
    """What keeps an array's bytes alive: an Allocation if they are on the card, or else an object of the host's."""
    owner: Any = array
    while (base := owner.obj if isinstance(owner, memoryview) else getattr(owner, "base", None)) is not None:
        owner = base
    return owner.untyped_storage() if hasattr(owner, "untyped_storage") else owner  # torch's tensors come and go
