"""The line of the scalar cache that a scalar record in GM goes through."""

from npusim.isa import records
from npusim.isa.machine import CACHE_LINE
from npusim.jit.compiling import inline
from npusim.jit.native import struct_at

SCALAR = records.SCALAR.dtype


def cache_line(start: int, end: int, memory: int, address: int) -> tuple[int, int, int]:
    """For an address in the argument from `start` to `end` of an allocation: its line's start, length and set."""
    line = address // CACHE_LINE * CACHE_LINE
    first, last = max(line, start), min(line + CACHE_LINE, end)
    return first, last - first, (line // CACHE_LINE + 61 * memory) % 0x10000


_cache_line = inline(cache_line)


def fill_in_line(address: int, start: int, end: int, memory: int) -> int:
    """For compiled code: that of the read whose record lies at this address."""
    read = struct_at(address, SCALAR)
    read.line, read.line_length, read.cache_set = _cache_line(start, end, memory, read.src)
    return 0
