"""Device addresses. No real memory lies there, so neither side can touch the other's by mistake.

include/npusim/bridge.h has the same figures.
"""

import itertools
import threading
from dataclasses import dataclass

from npusim.errors import InputError
from npusim.isa.machine import Space
from npusim.isa.stream import Site
from npusim.runtime.allocation import Allocation

WINDOW_BITS = 32
ON_CHIP, FIRST, END = 0x0F00, 0x1000, 0x5000  # windows
MARGIN = 1 << 30  # on either side of an allocation, so that a stray pointer is still known as its own


@dataclass(eq=False)
class Region:
    """The addresses of one allocation, or of one tensor that Python passes."""

    start: int
    size: int
    allocation: Allocation | None
    """None for a tensor of Python's, which only its launch knows."""
    made_at: Site | None = None
    freed_at: Site | None = None
    is_live: bool = True


_regions: dict[int, Region] = {}  # by window
_next, _lock = FIRST, threading.Lock()


def reserve(size: int, allocation: Allocation | None = None, site: Site | None = None) -> Region:
    """Addresses come round again only after all others, so a pointer into freed memory is known for long."""
    global _next
    count = (size + 2 * MARGIN >> WINDOW_BITS) + 1
    with _lock:
        for first in itertools.chain(range(_next, END - count + 1), range(FIRST, _next)):
            windows = range(first, first + count)
            if windows.stop <= END and not any(w in _regions and _regions[w].is_live for w in windows):
                region, _next = Region((first << WINDOW_BITS) + MARGIN, size, allocation, site), windows.stop
                _regions.update(dict.fromkeys(windows, region))
                return region
    raise InputError(f"a program can hold at most {END - FIRST:,} allocations on the device at once")


def release(region: Region, site: Site | None = None) -> None:
    """It has been freed."""
    region.allocation, region.freed_at, region.is_live = None, site, False


def region_at(address: int) -> Region | None:
    """The one that this address lies in or near."""
    return _regions.get(address >> WINDOW_BITS)


def on_chip(space: Space, offset: int) -> int:
    """The pointer to a byte of a core's memory."""
    return (ON_CHIP + space << WINDOW_BITS) + offset


def space_at(address: int) -> tuple[Space, int] | None:
    """The on-chip memory that a pointer points into or near, and its offset there."""
    window = (address + (1 << WINDOW_BITS - 1) >> WINDOW_BITS) - ON_CHIP
    return (Space(window), address - on_chip(Space(window), 0)) if 0 < window < len(Space) else None
