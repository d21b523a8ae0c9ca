"""The wording for operands that leave their buffer, miss their boundary or do not fit their memory."""

from collections.abc import Iterable
from typing import Any

import numpy as np

from npusim.check import wording
from npusim.check.findings import Fault, Mention
from npusim.isa import records
from npusim.isa.machine import BITS, BLOCK
from npusim.isa.records import OPERANDS, Function, Op
from npusim.isa.stream import Buffer, Stream, View
from npusim.isa.traits import IS_MOVE


class Operand:
    """One access of one record, with what the author calls it."""

    def __init__(self, stream: Stream, record: Any, access: Any) -> None:
        self.record, self.write = record, bool(access["write"])
        self.start, self.end = int(access["address"]), int(access["end"])
        self.base = int(record[OPERANDS[access["operand"]]])
        self.view: View = wording.view_of(stream, record, access["operand"])
        self.buffer = self.view.buffer
        self.verb = "writes" if self.write else "reads"
        self.mention: Mention = (
            stream.sites[record["site"]],
            wording.touches(record, self.view, self.start, self.end, self.write),
        )

    @property
    def excess(self) -> str:
        if self.start < self.buffer.start:
            return f"starts {self.buffer.start - self.start:,} B before"
        return f"ends {self.end - self.buffer.end:,} B past"

    @property
    def size(self) -> str:
        size = self.buffer.end - self.buffer.start
        return f"{size:,} B ({size * 8 // BITS[self.view.dtype]:,} {wording.type_name(self.view.dtype)})"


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
    view, address, space = operand.view, operand.base, operand.buffer.space.name
    bits, past = int(BITS[view.dtype]), address % boundary
    offset = (address - view.start) * 8 // bits
    message = f"`{view.name}` at element {offset} is {space} address {address}, {past} B past a {boundary} B boundary"
    mentions = [operand.mention]
    if view.start % boundary:
        mentions.append((view.site, f"places `{view.name}` at byte {view.start}"))
        fix = f"start `{view.name}` on a multiple of {boundary} B, such as {-(-view.start // boundary) * boundary}"
    else:
        below = offset - past * 8 // bits
        step = boundary * 8 // bits
        fix = f"use an offset that is a multiple of {step} elements, such as {below} or {below + step}"
    return Fault("alignment", message, fix, mentions)


def global_overrun(operand: Operand, turn: int) -> Fault:
    """`turn` counts how often the core had run this line before."""
    message = (
        f"the {'write' if operand.write else 'read'} {operand.excess} `{operand.buffer.name}`, which has {operand.size}"
    )
    if turn:
        message += f", on iteration {turn:,}"
    fix = "check the offset, and shorten the last tile to what is left (data_copy_pad moves any number of bytes)"
    return Fault(
        "global-overrun", message, fix, [operand.mention], (operand.buffer.id, operand.start < operand.buffer.start)
    )


def local_overrun(operand: Operand, others: Iterable[Buffer], capacity: int) -> Fault:
    buffer, space = operand.buffer, operand.buffer.space.name
    mentions = [operand.mention, (buffer.site, f"gives `{buffer.name}` {buffer.end - buffer.start:,} B")]
    if buffer.start <= operand.start and operand.end <= buffer.end:
        return over_capacity(buffer, others, capacity)._replace(mentions=mentions)
    message = (
        f"this {operand.verb} {operand.end - operand.start:,} B of `{operand.view.name}`, whose buffer has "
        f"{operand.size}: it {operand.excess} the buffer"
    )
    outside = [(operand.start, buffer.start), (buffer.end, operand.end)]
    hit = [other for other in others if any(max(a, other.start) < min(b, other.end) for a, b in outside)]
    if hit:
        message += f" and reaches {', '.join(f'`{other.name}`' for other in hit[:4])}"
        mentions.append((hit[0].site, f"places `{hit[0].name}` at {space} bytes {hit[0].start:,} to {hit[0].end:,}"))
    if operand.end > capacity or operand.start < 0:
        message += f"\nIt also leaves {space}, which has {capacity:,} B; the core would stop with an exception."
    fix = "check the offset, count and strides"
    if operand.start >= buffer.start and operand.end - buffer.start <= capacity:
        fix = f"give `{buffer.name}` {operand.end - buffer.start:,} B, or reduce the offset, count or stride"
    whole_tile = IS_MOVE[operand.record["op"]] or operand.record["op"] == Op.MMAD
    kind = "capacity" if operand.end - operand.start > capacity and whole_tile else "local-overrun"
    return Fault(kind, message + _why_so_long(operand), fix, mentions, buffer.name)


def _why_so_long(operand: Operand) -> str:
    if operand.record["op"] == Op.BRCB and operand.write:
        return "\nEach repeat of brcb writes 8 blocks of 32 B, however few rows there are."
    copy = operand.record.view(records.COPY.dtype)
    if copy["op"] == Op.COPY and copy["function"] != Function.CAST and copy["rows"] > 1 and copy["length"] % BLOCK:
        pitch = copy["dst_pitch" if operand.write else "src_pitch"]
        return (
            f"\nOn the chip every row starts a new 32 B block, so these rows of {copy['length']} B lie {pitch} B apart."
        )
    return ""


def over_capacity(buffer: Buffer, others: Iterable[Buffer], capacity: int) -> Fault:
    space = buffer.space.name
    owners = sorted({buffer, *others}, key=lambda owner: (owner.start, owner.id))
    width = max(len(owner.name) for owner in owners)
    table = [f"  {o.name:{width}}  {o.end - o.start:>9,} B  at {o.start:>9,}" for o in owners]
    message = "\n".join([f"with `{buffer.name}`, {space} needs {buffer.end:,} B but has {capacity:,} B", *table])
    percent = 100 * capacity // max(buffer.end, 1)
    fix = f"free {buffer.end - capacity:,} B of {space}: shrink the tiles to {percent}% or less, or use fewer buffers"
    return Fault("capacity", message, fix, [(buffer.site, f"ends at byte {buffer.end:,}")])
