"""The turns of a loop, as they show in one core's records."""

from collections import defaultdict

import numpy as np

from npusim.check import lineage
from npusim.check.visibility import Window
from npusim.isa import footprint, records
from npusim.isa.machine import BITS, Space
from npusim.isa.records import Op
from npusim.isa.stream import Stream
from npusim.isa.traits import IS_ACCESS

Turn = tuple[tuple[int, int, int, int], ...]
"""The site, op, destination and source of each record of a core, from one fetch of a flag to the next."""


def issued_by(core: int, part: np.ndarray) -> np.ndarray:
    """Where a core's instructions and flags lie among these records."""
    return np.flatnonzero((part["core"] == core) & (part["op"] != Op.MARK))


def turn_of(part: np.ndarray) -> Turn:
    """What has to be equal in two turns of a loop that waits."""
    return tuple(part[["site", "op", "dst", "src"]].tolist())


def is_idle(stream: Stream, turn: np.ndarray) -> bool:
    """Whether these records give the scalar unit something to branch on, and do nothing that others could see."""
    targets = np.unique(turn["dst_view"][IS_ACCESS[turn["op"]]]).tolist()
    stores = any(view and stream.views[view].buffer.space == Space.GM for view in targets)
    return not stores and (turn["op"] == Op.SCALAR_READ).any() and not (turn["op"] == Op.CROSS_SET).any()


def bytes_read(stream: Stream, window: Window, numbers: np.ndarray) -> dict[int, np.ndarray]:
    """Which bytes of a fetch, the first of these records, they go on to read."""
    issued, looks = stream.records(), defaultdict[int, np.ndarray](lambda: np.zeros(window.length, bool))
    fetch, views = issued[numbers[0]], stream.views
    if fetch["op"] == Op.SCALAR_READ:
        reads = issued[numbers]
        inside = (window.start <= reads["src"]) & (reads["src"] < window.start + window.length)
        reads = reads[(reads["op"] == Op.SCALAR_READ) & inside]
        for site, view, address in reads[["site", "src_view", "src"]].tolist():
            if views[view].buffer.memory == window.row:
                looks[site][address - window.start :][: BITS[views[view].dtype] // 8] = True
        return dict(looks)
    later = issued["op"][numbers[1:]]
    for number in numbers[1:][IS_ACCESS[later] & (later != Op.SCALAR_WRITE)].tolist():
        for access in footprint.accesses(issued, number):
            view = views[issued[number][f"{records.OPERANDS[access['operand']]}_view"]]
            if not access["write"] and view.buffer.space == Space.UB:
                addresses = lineage.whole(lineage.pieces(access), access["length"])
                copied = lineage.sources(fetch, access, addresses).get(records.SRC, addresses[:0])
                looks[int(fetch["site"])][copied - window.start] = True
    return dict(looks)
