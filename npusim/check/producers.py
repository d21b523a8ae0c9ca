"""The source lines behind one element of a result, for wrong values that break no rule."""

from collections import Counter
from typing import NamedTuple

import numpy as np

from npusim.check import naming
from npusim.check.faults import Mention, Phrase, phrase
from npusim.check.provenance import Link, Walk
from npusim.isa.machine import BITS, Space
from npusim.isa.stream import Stream, View
from npusim.isa.traits import IS_SYNC


class Trace(NamedTuple):
    """What went into one element."""

    steps: list[tuple[Mention, int]]
    """Each call, the latest first, with how many of its instructions went into it."""
    inputs: list[Phrase]
    complete: bool
    """False if there were too many instructions to follow them all."""


def follow(stream: Stream, view: View, element: int) -> Trace:
    """`element` counts from the start of the argument behind `view`."""
    size = int(BITS[view.dtype]) // 8
    walk = Walk(stream, view, 0, view.start + element * size + np.arange(size), len(stream))
    latest: dict[int, Link] = {}
    counts: Counter[int] = Counter()
    for link in walk:
        if not IS_SYNC[link.record["op"]]:
            walk.follow(link)
            latest.setdefault(int(link.record["site"]), link)
            counts[int(link.record["site"])] += 1
    return Trace([(link.mention, counts[site]) for site, link in latest.items()], _inputs(walk), walk.complete)


def _inputs(walk: Walk) -> list[Phrase]:
    found: dict[tuple[bool, str], list[np.ndarray]] = {}
    for view, addresses, reader in walk.unwritten():
        buffer = view.buffer
        if reader:
            numbers = (addresses - buffer.start) * 8 // BITS[view.dtype]
            found.setdefault((buffer.space != Space.GM, buffer.name), []).append(numbers)
    inputs = []
    for (on_chip, name), parts in sorted(found.items()):
        elements = naming.indices(name, np.unique(np.concatenate(parts)), 2)
        inputs.append(phrase("unwritten-input", elements=elements) if on_chip else elements)
    return inputs
