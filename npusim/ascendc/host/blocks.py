"""The blocks of memory that a program has been given, on the device and on the host."""

import bisect
import collections
import ctypes
import mmap
from dataclasses import dataclass, field

import numpy as np

from npusim.ascendc.addresses import Region
from npusim.ascendc.host.order import Access, Lane, Pending
from npusim.check.faults import Fault
from npusim.isa.stream import Site
from npusim.runtime import Run
from npusim.runtime.allocation import Allocation

PAGE, NO_ACCESS, READ_WRITE = mmap.PAGESIZE, 0, mmap.PROT_READ | mmap.PROT_WRITE
FIXED, NO_REPLACE = 0x10, 0x100000  # flags of mmap that Python does not name
MOST_FREED = 1024  # blocks of the host's whose addresses are kept from being used again

_libc = ctypes.CDLL(None)
_libc.mmap.restype = ctypes.c_ssize_t
_libc.mmap.argtypes = ctypes.c_void_p, ctypes.c_size_t, ctypes.c_int, ctypes.c_int, ctypes.c_int, ctypes.c_long
_libc.mprotect.argtypes = ctypes.c_void_p, ctypes.c_size_t, ctypes.c_int
_libc.munmap.argtypes = ctypes.c_void_p, ctypes.c_size_t


def map_pages(size: int, address: int = 0, protection: int = READ_WRITE, flags: int = 0) -> int:
    """The address of fresh pages, or 0."""
    return max(0, int(_libc.mmap(address, size, protection, mmap.MAP_PRIVATE | mmap.MAP_ANONYMOUS | flags, -1, 0)))


def map_file(file: int, address: int, size: int) -> None:
    """Private pages from its start take the place of those at `address`."""
    _libc.mmap(address, size, READ_WRITE, mmap.MAP_PRIVATE | FIXED, file, 0)


def unmap_pages(address: int, size: int) -> None:
    """Those of `map_pages`."""
    _libc.munmap(address, size)


def host_bytes(address: int, size: int) -> np.ndarray:
    """The program's own memory."""
    return np.frombuffer((ctypes.c_uint8 * size).from_address(address), np.uint8)  # type: ignore[call-overload]


@dataclass(eq=False)
class DeviceBlock:
    """From aclrtMalloc or GmAlloc."""

    region: Region
    allocation: Allocation
    pending: Pending
    is_shared: bool = False
    """Whether the host has pages at its address too."""
    name: str = ""
    """The parameter through which a kernel last wrote to it."""
    writer: Run | None = None
    is_consumed: bool = False
    """Whether a later kernel has read it."""
    doubts: list[tuple[Fault, Run]] = field(default_factory=list)
    """What its writers left undefined or unwritten. It counts only if the host takes those bytes."""

    @property
    def start(self) -> int:
        """Its address."""
        return self.region.start

    @property
    def size(self) -> int:
        """In bytes."""
        return self.region.size

    @property
    def made_at(self) -> Site | None:
        """The call that gave it."""
        return self.region.made_at

    @property
    def bytes(self) -> np.ndarray:
        """All of them, as an array on the card."""
        return self.allocation.array(np.uint8, (self.size,), (1,), 0)


@dataclass(eq=False)
class Pinned:
    """From aclrtMallocHost: whole pages, and then one that cannot be touched."""

    start: int
    size: int
    made_at: Site
    pending: Pending
    freed_at: Site | None = None

    @property
    def room(self) -> int:
        """The bytes of its pages."""
        return self.size + -self.size % PAGE

    def open(self, span: range) -> None:
        """Let these bytes be read and written."""
        first = span.start // PAGE * PAGE
        _libc.mprotect(self.start + first, span.stop - first, READ_WRITE)

    def close(self, access: Access) -> None:
        """Let the program crash if it gets in the way of this access, on the pages that hold nothing else."""
        span = access.span or range(self.size)
        first, end = span.start + -span.start % PAGE, self.room if span.stop == self.size else span.stop // PAGE * PAGE
        if first < end:
            _libc.mprotect(self.start + first, end - first, NO_ACCESS if access.writes else mmap.PROT_READ)


class PinnedBlocks:
    """All of a program's."""

    def __init__(self) -> None:
        self._blocks: list[Pinned] = []  # by address
        self._freed = collections.deque[Pinned]()
        self.busy: set[Pinned] = set()
        """Those with closed pages."""

    def allocate(self, size: int, site: Site) -> Pinned | None:
        """None if the machine has not that much."""
        block = Pinned(0, size, site, Pending(size))
        if size >> 48 or not (start := map_pages(block.room + PAGE)):
            return None
        block.start = start
        _libc.mprotect(start + block.room, PAGE, NO_ACCESS)
        bisect.insort(self._blocks, block, key=_start)
        return block

    def free(self, block: Pinned, site: Site) -> None:
        """Its pages go, and its addresses stay known for a while."""
        block.freed_at = site
        map_pages(block.room, block.start, NO_ACCESS, FIXED)
        self.busy.discard(block)
        self._freed.append(block)
        if len(self._freed) > MOST_FREED:
            oldest = self._freed.popleft()
            del self._blocks[bisect.bisect_left(self._blocks, oldest.start, key=_start)]
            unmap_pages(oldest.start, oldest.room + PAGE)

    def unmap(self) -> None:
        """All of them, for good."""
        while self._blocks:
            block = self._blocks.pop()
            unmap_pages(block.start, block.room + PAGE)

    def at(self, address: int) -> Pinned | None:
        """The one that this address lies in, or in the page after."""
        after = bisect.bisect_right(self._blocks, address, key=_start)
        block = self._blocks[after - 1] if after else None
        return block if block and address < block.start + block.room + PAGE else None

    def release(self, host: Lane) -> None:
        """Open the pages of all work that the host has waited for."""
        busy, self.busy = self.busy, set()
        for block in busy:
            block.open(range(block.size))
            for access in sorted(block.pending.unfinished(host), key=lambda access: access.writes):
                block.close(access)
                self.busy.add(block)


def _start(block: Pinned) -> int:
    return block.start
