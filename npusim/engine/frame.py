"""What a driver `(record, frame)` is given beside its record."""

import numpy as np

# Host addresses: of the four operands, of scratch memory, of the core's scalar cache, and of two lane routines.
FRAME = np.dtype([(name, np.int64) for name in ("dst", "src", "src1", "aux", "scratch", "cache", "lanes", "combine")])
SLACK = 1024  # bytes either side of each on-chip memory: dense loops read whole repeats, masked-off lanes included


def scratch_bytes(l0a: int) -> int:
    """Enough for every driver; Mmad needs most, when it widens an int4 operand that fills L0A."""
    return (1 << 21) + 10 * l0a
