"""Operands that leave their buffer, miss their boundary or do not fit their memory."""

from collections.abc import Iterable
from typing import Any

import numpy as np

from npusim.check import naming
from npusim.check.faults import Fault, Phrase, fault, mention, phrase
from npusim.isa import records
from npusim.isa.machine import ALIGNMENT, BITS, BLOCK, Space
from npusim.isa.records import OPERANDS, Function, Op
from npusim.isa.stream import Buffer, Stream, View
from npusim.isa.traits import IS_MOVE

CUBE_MEMORIES = Space.L1, Space.L0A, Space.L0B, Space.L0C, Space.BT


class Operand:
    """One access of one record, with what the author calls it."""

    def __init__(self, stream: Stream, record: Any, access: Any) -> None:
        self.record, self.write = record, bool(access["write"])
        self.start, self.end = int(access["address"]), int(access["end"])
        self.base = int(record[OPERANDS[access["operand"]]])
        self.view: View = naming.view_of(stream, record, access["operand"])
        self.buffer = self.view.buffer
        self.mention = naming.touches(record, self.view, self.start, self.end, self.write)

    @property
    def excess(self) -> Phrase:
        """How far it leaves its buffer."""
        if self.start < self.buffer.start:
            return phrase("starts-before", by=self.buffer.start - self.start)
        return phrase("ends-past", by=self.end - self.buffer.end)

    @property
    def size(self) -> Phrase:
        """That of its buffer."""
        size, dtype = self.buffer.end - self.buffer.start, self.view.dtype
        return phrase("size", size=size, count=size * 8 // BITS[dtype], dtype=naming.type_name(dtype))


def operands(stream: Stream, record: Any, accesses: np.ndarray) -> dict[int, Operand]:
    """Each operand of a record, over all its accesses."""
    found = {}
    for number in dict.fromkeys(accesses["operand"].tolist()):
        parts = accesses[accesses["operand"] == number]
        whole = parts[-1].copy()
        whole["address"], whole["end"] = parts["address"].min(), parts["end"].max()
        found[number] = Operand(stream, record, whole)
    return found


def misaligned(operand: Operand, boundary: int) -> Fault:
    """The operand does not start on a multiple of `boundary` bytes."""
    view, address = operand.view, operand.base
    bits, past = int(BITS[view.dtype]), address % boundary
    offset, mentions = (address - view.start) * 8 // bits, [operand.mention]
    if view.start % boundary:
        mentions.append(mention(view.site_id, "places-at", tensor=view, start=view.start))
        remedy = phrase("align-tensor", tensor=view, boundary=boundary, start=-(-view.start // boundary) * boundary)
    else:
        remedy = phrase("align-offset", step=boundary * 8 // bits, below=offset - past * 8 // bits)
    return fault(
        "alignment.operand",
        *mentions,
        tensor=view,
        offset=offset,
        space=view.buffer.space,
        address=address,
        past=past,
        boundary=boundary,
        remedy=remedy,
    )


def global_overrun(operand: Operand, iteration: int, rounded_up: bool = False) -> Fault:
    """`iteration` counts how often the core had run this line before. A read that is only `rounded_up` to whole blocks
    is a warning: its excess is undefined, so it is an error if it is used."""
    buffer = operand.buffer
    return fault(
        "global-overrun.operand",
        operand.mention,
        variety=(buffer.id, operand.start < buffer.start),
        severity="warning" if rounded_up else "error",
        write=operand.write,
        excess=operand.excess,
        buffer=buffer,
        size=operand.size,
        iteration=iteration,
        rounded_up=rounded_up,
    )


def local_overrun(operand: Operand, others: Iterable[Buffer], capacity: int) -> Fault:
    """The operand leaves its buffer, or its memory of `capacity` bytes. `others` are the buffers of that memory."""
    buffer, start, end, op = operand.buffer, operand.start, operand.end, operand.record["op"]
    mentions = [operand.mention, mention(buffer.site_id, "gives-size", buffer=buffer, size=buffer.end - buffer.start)]
    if buffer.start <= start and end <= buffer.end:
        return over_capacity(buffer, others, capacity)._replace(mentions=mentions)
    outside = [(start, buffer.start), (buffer.end, end)]
    reached = [other for other in others if any(max(a, other.start) < min(b, other.end) for a, b in outside)]
    mentions += [
        mention(b.site_id, "places-between", buffer=b, space=b.space, start=b.start, end=b.end) for b in reached[:1]
    ]
    whole_tile, could_grow = IS_MOVE[op] or op == Op.MMAD, start >= buffer.start and end - buffer.start <= capacity
    # The size of a tensor that the author places means nothing to the card, and the cube unit writes whole fractals.
    by_hand = buffer.generation < 0 and buffer.space in CUBE_MEMORIES
    harmless = by_hand and not reached and buffer.start <= start < buffer.end and end <= capacity
    return fault(
        "capacity.operand" if end - start > capacity and whole_tile else "local-overrun.operand",
        *mentions,
        variety=(buffer.name, harmless),
        severity="warning" if harmless else "error",
        harmless=harmless,
        write=operand.write,
        length=end - start,
        tensor=operand.view,
        buffer=buffer,
        size=operand.size,
        excess=operand.excess,
        reached=reached[:4],
        leaves_memory=end > capacity or start < 0,
        space=buffer.space,
        capacity=capacity,
        needed=end - buffer.start if could_grow else 0,
        why=_why_so_long(operand),
    )


def _why_so_long(operand: Operand) -> Phrase:
    if operand.record["op"] == Op.BRCB and operand.write:
        return phrase("brcb-writes-blocks")
    copy = operand.record.view(records.COPY.dtype)
    if copy["op"] == Op.COPY and copy["function"] != Function.CAST and copy["rows"] > 1 and copy["length"] % BLOCK:
        pitch = copy["dst_pitch" if operand.write else "src_pitch"]
        return phrase("rows-start-blocks", length=copy["length"], pitch=pitch)
    return Phrase()


def over_capacity(buffer: Buffer, others: Iterable[Buffer], capacity: int) -> Fault:
    """The buffer ends past its memory of `capacity` bytes, which also holds `others`."""
    owners = sorted({buffer, *others}, key=lambda owner: (owner.start, owner.id))
    needed, boundary = max(owner.end for owner in owners), int(ALIGNMENT[buffer.space])

    def fits(percent: int) -> bool:
        padding = sum(-(owner.end - owner.start) * percent % (100 * boundary) for owner in owners)
        return needed * percent + padding <= 100 * capacity

    return fault(
        "capacity.memory",
        mention(buffer.site_id, "ends-at", end=buffer.end),
        buffer=buffer,
        space=buffer.space,
        needed=needed,
        capacity=capacity,
        buffers=[(owner, owner.end - owner.start, owner.start) for owner in owners],
        percent=next(filter(fits, range(100 * capacity // max(needed, 1), -1, -1))),
    )
