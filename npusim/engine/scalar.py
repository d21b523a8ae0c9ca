"""The scalar unit's accesses. In GM they pass through its write-back cache, which nothing else sees."""

import numpy as np

from npusim.engine.frame import FRAME
from npusim.isa import records
from npusim.isa.machine import BITS, CACHE_LINE
from npusim.isa.records import Op
from npusim.jit.compiling import inline
from npusim.jit.native import move, struct_at

SCALAR = records.SCALAR.dtype
SCALAR_OFFSET = records.SCALAR.offsets["scalar"]
LINES = 512  # the vendor gives the size but not the organisation; we map lines directly
LINE = np.dtype([("host", np.int64), ("length", np.int64), ("dirty", np.int64)])  # then the line's bytes
HEAD = LINE.itemsize
CACHE_BYTES = LINES * (HEAD + CACHE_LINE)


@inline
def _evict(entry: int) -> None:
    line = struct_at(entry, LINE)
    if line.dirty:
        move(line.host, entry + HEAD, line.length)
    line.host, line.dirty = 0, 0


def scalar(address: int, frame_address: int) -> int:
    """The driver of a scalar read, a scalar write or a cache write-back."""
    record, frame = struct_at(address, SCALAR), struct_at(frame_address, FRAME)
    reads = record.op == Op.SCALAR_READ
    host, offset = (frame.src, record.src - record.line) if reads else (frame.dst, record.dst - record.line)
    entry = frame.cache + record.cache_set % LINES * (HEAD + CACHE_LINE)
    line = struct_at(entry, LINE)
    if record.op == Op.CACHE_CLEAN:
        if not record.dst_view:
            for i in range(LINES):
                _evict(frame.cache + i * (HEAD + CACHE_LINE))
        elif line.host == host - offset:
            _evict(entry)
        return 0
    if record.line_length:
        if line.host != host - offset or line.length != record.line_length:
            _evict(entry)
            line.host, line.length = host - offset, record.line_length
            move(entry + HEAD, line.host, line.length)
        host = entry + HEAD + offset
        line.dirty |= not reads
    if reads:
        move(address + SCALAR_OFFSET, host, BITS[record.dtype] // 8)
    else:
        move(host, address + SCALAR_OFFSET, BITS[record.dtype] // 8)
    return 0
