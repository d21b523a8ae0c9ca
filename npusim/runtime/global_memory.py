"""The global memory of a Device: its allocations by address, and what launches left undefined in the host's arrays."""

import bisect
import threading
import weakref
from typing import NamedTuple

import numpy as np

from npusim.errors import InputError
from npusim.isa.machine import BLOCK
from npusim.isa.stream import Location
from npusim.runtime.allocation import WORD, Allocation, lazy_zeros, owner_of
from npusim.runtime.arguments import LARGEST

ALIGNMENT = 512  # of an allocation's address, in bytes


class _Leftover(NamedTuple):
    """A range of the host's addresses, as a launch left it."""

    address: int
    values: np.ndarray
    shadow: np.ndarray
    owner: weakref.ref
    """Once it has gone, the addresses are another array's."""


class GlobalMemory:
    """An address is that of the bytes in this process, so compiled code can use it as a pointer."""

    def __init__(self) -> None:
        self._allocations: list[Allocation] = []  # by address
        self._leftovers: list[_Leftover] = []
        self._lock = threading.Lock()

    def allocate(self, size: int, origin: Location | None = None) -> Allocation:
        """`size` undefined bytes, which stay until they are freed. `origin` is the line that asks for them."""
        if not 0 < size <= LARGEST:
            raise InputError(f"an allocation has 1 to {LARGEST:,} bytes, not {size:,}")
        room = lazy_zeros(size + ALIGNMENT, np.uint8)
        allocation = Allocation(room[-room.ctypes.data % ALIGNMENT :][:size], blank=True, origin=origin)
        with self._lock:
            bisect.insort(self._allocations, allocation, key=_address)
        return allocation

    def free(self, address: int) -> None:
        """Give up the allocation that starts here."""
        if (allocation := self.find(address)) is None or allocation.address != address:
            raise InputError(f"cannot free {address:#x}: no allocation starts there, or it is free already")
        with self._lock:
            del self._allocations[bisect.bisect_left(self._allocations, address, key=_address)]

    def find(self, address: int) -> Allocation | None:
        """The allocation that this address lies in, or just past."""
        with self._lock:
            after = bisect.bisect_right(self._allocations, address, key=_address)
            found = self._allocations[after - 1] if after else None
        return found if found and address <= found.address + found.size else None

    def bytes_at(self, address: int, size: int) -> np.ndarray:
        """Bytes of one allocation, as an array on the card: for the copies of `transfers`, or as an argument."""
        if (allocation := self.find(address)) is None:
            raise InputError(f"{address:#x} is in no allocation of global memory")
        if not 0 <= size <= (room := allocation.address + allocation.size - address):
            raise InputError(f"{size:,} B do not fit at {address:#x}, where the allocation has {room:,} B left")
        return allocation.array(np.uint8, (size,), (1,), address - allocation.address)

    def recall(self, host: np.ndarray, copy: Allocation) -> None:
        """Undefine those bytes of `copy` that a launch left undefined in `host`, unless the host has written them."""
        if origin := getattr(owner_of(host), "poisoned_at", None):  # or that the sandbox's torch.empty did
            copy.undefine_poison(slice(None), origin)
        for leftover, theirs, ours in self._overlapping(host):
            kept = _untouched(host, ours, leftover.values[theirs], leftover.shadow[theirs])
            if kept.any():
                part = copy.values[ours]
                copy.undefine(part, copy.shadow_of(part) | kept[:, None])

    def forget(self, host: np.ndarray) -> None:
        """A launch has had these bytes of the host's, so what earlier ones left there no longer holds."""
        for leftover, theirs, _ in self._overlapping(host):
            leftover.shadow[theirs] = 0
            if not leftover.shadow.any():
                self._leftovers = [other for other in self._leftovers if other is not leftover]

    def remember(self, host: np.ndarray, copy: Allocation) -> None:
        """Keep the shadow of `copy`, which has gone back into `host`."""
        if copy.all_defined or not len(marked := np.flatnonzero(copy.planes()["marks"])):
            return
        span = slice(marked[0] * BLOCK, min((marked[-1] + 1) * BLOCK, len(host)))
        shadow, values, owner = copy.planes()["shadow"][span], host[span], owner_of(host)
        if not type(owner).__weakrefoffset__:  # such as a bytearray: the last array that leads to it stands in
            owner = host.base
        self._leftovers.append(_Leftover(values.ctypes.data, values.copy(), shadow, weakref.ref(owner, self._drop)))

    def _drop(self, owner: weakref.ref) -> None:
        self._leftovers = [leftover for leftover in self._leftovers if leftover.owner is not owner]

    def _overlapping(self, host: np.ndarray) -> list[tuple[_Leftover, slice, slice]]:
        """Each leftover in these bytes, with the shared range as it counts them and as `host` does."""
        found = []
        for leftover in self._leftovers:
            theirs, ours = leftover.address, host.ctypes.data
            start, end = max(theirs, ours), min(theirs + len(leftover.shadow), ours + len(host))
            if start < end and leftover.owner() is not None:
                found.append((leftover, slice(start - theirs, end - theirs), slice(start - ours, end - ours)))
        return found


def _untouched(host: np.ndarray, span: slice, before: np.ndarray, shadow: np.ndarray) -> np.ndarray:
    """What is left of the shadow of a span of an array, now that the host may have written there.

    Nothing tells us of the host's writes, and one may repeat the value that was there. So it is taken to have written
    every zero, an array of one value, and all from the first changed word to the last, with any more of their values.
    """
    lead = host[span].ctypes.data % WORD
    now, then, undefined = (
        np.pad(part, (lead, -(lead + len(part)) % WORD)).view(np.uint32) for part in (host[span], before, shadow)
    )
    written = now & undefined == 0
    if len(changed := np.flatnonzero((now != then) & (undefined != 0))):
        written |= np.isin(now, now[changed[[0, -1]]])
        written[changed[0] : changed[-1]] = True
    elif len(host) > 2 * WORD and np.array_equal(host[2 * WORD :], host[: -2 * WORD]):
        written[:] = True
    return np.where(written, np.uint32(0), undefined).view(np.uint8)[lead : lead + len(shadow)]


def _address(allocation: Allocation) -> int:
    return allocation.address
