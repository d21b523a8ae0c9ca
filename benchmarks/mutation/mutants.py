"""The faults that are planted. Each changes all the records of one call, or of the calls that share a flag."""

import os
from collections import defaultdict, deque
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from npusim.isa import records
from npusim.isa.machine import BITS, BLOCK
from npusim.isa.records import Op, Step
from npusim.isa.stream import Stream
from npusim.isa.traits import IS_BULK

LENGTHS = {
    Op.COPY: (records.COPY, "length"),
    Op.ND2NZ: (records.ND2NZ, "length"),
    Op.MMAD: (records.MMAD, "k"),
    Op.FIXPIPE: (records.FIXPIPE, "columns"),
}


class Mutant(NamedTuple):
    """A stream with one planted fault."""

    kind: str
    change: str
    place: str
    records: np.ndarray


def taken(original: np.ndarray, order: list[int] | slice = slice(None)) -> np.ndarray:
    """A copy of whole records. NumPy's own would drop the bytes that their common form does not name."""
    return original.view(f"V{records.SIZE}")[order].copy().view(original.dtype)


def _place(stream: Stream, site: int) -> str:
    locations = stream.sites[site].locations
    lines = " < ".join(f"{os.path.basename(file)}:{line}" for file, line, _ in locations[:2])
    return f"{lines}  {locations[0].source[:60]}" if locations else "the end of the kernel"


def _without(original: np.ndarray, removed: np.ndarray) -> np.ndarray:
    """A queue still hands its buffer over, but orders nothing."""
    changed, crossing = taken(original), np.isin(original["op"], (Op.CROSS_SET, Op.CROSS_WAIT))
    changed.view(records.FLAG.dtype)["step"][removed & crossing] = Step.NONE
    changed.view(records.FLAG.dtype)["buffer_view"][removed & crossing] = 0
    changed.view(records.FLAG.dtype)[["peer", "event_id"]][removed] = 0, 0
    changed["op"][removed] = Op.MARK
    return changed


def removals(stream: Stream) -> Iterator[Mutant]:
    """Each call that waits is taken out in turn, with the sets that it takes; and each barrier."""
    original = stream.records()
    flags, signals = original.view(records.FLAG.dtype), original.view(records.CROSS.dtype)["signal"]
    raised, pairs = defaultdict(deque), defaultdict(list)
    for number, (site, core, op, pipe, peer, event) in enumerate(
        flags[["site", "core", "op", "pipe", "peer", "event_id"]].tolist()
    ):
        if op == Op.SET_FLAG:
            raised[core, pipe, peer, event].append(number)
        elif op == Op.WAIT_FLAG:
            pairs["queue hand-over" if flags[number]["step"] else "flag pair", site] += [
                raised[core, peer, pipe, event].popleft(),
                number,
            ]
        elif op == Op.BARRIER:
            pairs["barrier", site].append(number)
        elif op == Op.CROSS_WAIT:
            crossing = (original["op"] == Op.CROSS_SET) | (original["op"] == Op.CROSS_WAIT)
            pairs["cross-core flag", site] += np.flatnonzero(crossing & (signals == signals[number])).tolist()
    for (kind, site), numbers in pairs.items():
        removed = np.isin(np.arange(len(original)), numbers)
        yield Mutant(kind, "removed", _place(stream, site), _without(original, removed))


def _lengthen(changed: np.ndarray, chosen: np.ndarray, op: Op, elements: int, size: int) -> None:
    if op in LENGTHS:
        form, field = LENGTHS[op]
        lengths = changed.view(form.dtype)[field]
        lengths[chosen] = np.maximum(lengths[chosen].astype(int) + elements * (size if field == "length" else 1), 1)
        return
    for number in np.flatnonzero(chosen):
        vector = changed.view(records.VECTOR.dtype)[number]
        lanes = 2048 // max(BITS[vector["dtype"]], BITS[vector["src_dtype"]], 16)
        if vector["counted"]:
            count = max(int(vector["repeats"]) * lanes - -int(vector["tail"]) % lanes + elements, 1)
            vector["repeats"], vector["tail"] = -(-count // lanes), count % lanes
        else:
            active = (int(vector["mask_high"]) << 64 | int(vector["mask_low"])).bit_length()
            mask = (1 << int(np.clip(min(active, lanes) + elements, 1, lanes))) - 1
            vector["mask_high"], vector["mask_low"] = divmod(mask, 1 << 64)


def shifts(stream: Stream) -> Iterator[Mutant]:
    """Each call's offsets and length move by one element and by one block, either way."""
    original = stream.records()
    working = original[IS_BULK[original["op"]]]
    for site, op, dtype in np.unique(working[["site", "op", "dtype"]]).tolist():
        chosen, size = (original["site"] == site) & (original["op"] == op), max(int(BITS[dtype]) // 8, 1)
        for unit, step in (("element", 1), ("element", -1), ("block", BLOCK // size), ("block", -BLOCK // size)):
            change = f"{'+' if step > 0 else '-'}1 {unit}"
            for operand in ("dst", "src", "src1"):
                if original[f"{operand}_view"][chosen].all():
                    changed = taken(original)
                    changed[operand][chosen] += step * size
                    yield Mutant("offset", f"{operand} {change}", _place(stream, site), changed)
            if op in (*LENGTHS, Op.VECTOR, Op.REDUCE):
                _lengthen(changed := taken(original), chosen, Op(op), step, size)
                if changed.tobytes() != original.tobytes():
                    yield Mutant("length", change, _place(stream, site), changed)
