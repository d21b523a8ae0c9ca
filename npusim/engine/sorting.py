"""Sort32 and MrgSort, on entries of 8 bytes: a score in the low bytes, and an index in the high four."""

from typing import Any

import numpy as np

from npusim.engine.frame import FRAME
from npusim.isa.footprint import MERGE, VECTOR, merge_bytes, merge_list
from npusim.isa.machine import BITS, REPEAT
from npusim.jit.compiling import inline
from npusim.jit.native import move, pointer, struct_at

EMPTY = -(1 << 40)  # below every rank


@inline
def _rank(entry: Any, bits: int) -> int:
    """An integer in the order of the score. The two zeros tie, and a NaN lies beyond the infinity of its sign."""
    magnitude = entry & (1 << bits - 1) - 1
    return -magnitude if entry >> bits - 1 & 1 else magnitude


def sort(address: int, frame_address: int) -> int:
    """Sort each 32 scores with their indices, highest first; ties keep their order."""
    frame = struct_at(frame_address, FRAME)
    sort_by(struct_at(address, VECTOR), frame, frame.src)
    return 0


def merge(address: int, frame_address: int) -> int:
    """Merge up to four sorted lists; ties go to the earlier list."""
    frame = struct_at(frame_address, FRAME)
    merge_by(struct_at(address, MERGE), frame, frame.src)
    return 0


@inline
def sort_by(record: Any, frame: Any, scores: int) -> None:
    """`sort`, with the scores at this address."""
    bits, entries = BITS[record.dtype], pointer(frame.scratch, np.int64)
    for repeat in range(record.repeats):
        for i in range(32):
            lane = 32 * repeat + i
            score = np.int64(pointer(scores + lane * bits // 8, np.uint32)[0]) & (1 << bits) - 1
            place = i
            while place and _rank(entries[place - 1], bits) < _rank(score, bits):
                entries[place], place = entries[place - 1], place - 1
            entries[place] = np.int64(pointer(frame.src1, np.uint32)[lane]) << 32 | score
        move(frame.dst + repeat * REPEAT, frame.scratch, REPEAT)


@inline
def merge_by(record: Any, frame: Any, scored: int) -> None:
    """`merge`, in the order of the entries at this address."""
    bits, step = BITS[record.dtype], merge_bytes(record)
    for repeat in range(record.repeats):
        taken = 0
        for place in range(step // 8):
            best, chosen, last, entry = EMPTY, 0, False, 0
            for number in range(4):
                (start, length), used = merge_list(record, number), taken >> 16 * number & 0xFFFF
                if used < length:
                    head = pointer(scored + repeat * step + start, np.int64)[used]
                    if _rank(head, bits) > best:
                        best, chosen, last = _rank(head, bits), number, used + 1 == length
                        entry = pointer(frame.src + repeat * step + start, np.int64)[used]
            pointer(frame.dst + repeat * step, np.int64)[place] = entry
            taken += 1 << 16 * chosen
            if last and record.suspends:
                break
        record.taken = taken
