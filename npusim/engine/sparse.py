"""Mmad with 4:2 sparsity: of every four elements in a row of A, each column of B meets the two that it names."""

from typing import Any

import numpy as np

from npusim.engine.frame import FRAME
from npusim.isa import records
from npusim.isa.machine import BLOCK, FRACTAL, INDEX_SHARE
from npusim.isa.records import Initial
from npusim.jit.compiling import inline
from npusim.jit.native import pointer, struct_at

MMAD = records.MMAD.dtype
NO_INDEX = 3  # the one value of two bits that the vendor gives no meaning


@inline
def place_in_b(record: Any, row: int, column: int) -> int:
    """The offset of one element of the packed B."""
    return row // BLOCK * ((record.n + 15) // 16) * FRACTAL + column * BLOCK + row % BLOCK


@inline
def index_at(indices: int, place: int) -> int:
    """That of the element of B at this offset. The first of a byte's four is in its lowest bits."""
    byte: Any = np.int64(pointer(indices, np.uint8)[place // INDEX_SHARE])
    return byte >> place % INDEX_SHARE * 2 & 3


def mmad(address: int, frame_address: int) -> int:
    """The padding of C is left as it was; the sanitizer takes it for undefined."""
    record, frame = struct_at(address, MMAD), struct_at(frame_address, FRAME)
    depth, rows = record.k // 2, (record.m + 15) // 16 * 16
    weights, partners = pointer(frame.scratch, np.int64), pointer(frame.scratch + 8 * depth, np.int64)
    for column in range(record.n):
        for j in range(depth):
            place = place_in_b(record, j, column)
            k = j // 2 * 4 + (index_at(frame.aux, place) + j % 2) % 4  # a pair's second index counts from element 1
            weights[j], partners[j] = pointer(frame.src1, np.int8)[place], k // BLOCK * FRACTAL + k % BLOCK
        for row in range(record.m):
            a = pointer(frame.src + row // 16 * record.a_fractals * FRACTAL + row % 16 * BLOCK, np.int8)
            c = pointer(frame.dst + (column // 16 * rows + row) * 64 + column % 16 * 4, np.int32)
            total = np.int64(c[0] if record.mode == Initial.DESTINATION else 0)
            for j in range(depth):
                total += weights[j] * a[partners[j]]
            c[0] = min(max(total, np.int64(-(1 << 31))), np.int64((1 << 31) - 1))
    return 0
