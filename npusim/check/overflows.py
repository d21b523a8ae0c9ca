"""Results that leave the finite numbers on the way. A later step can turn one into a finite value that is wrong."""

from collections import defaultdict
from collections.abc import Iterator

import numpy as np

from npusim.check import lineage, wording
from npusim.check.non_finite import is_watched
from npusim.check.origins import NonFinite, may_overflow
from npusim.check.provenance import Link, Walk
from npusim.isa import footprint
from npusim.isa.machine import BITS, Space, Type
from npusim.isa.records import DST
from npusim.isa.traits import IS_SYNC

MOST_RECORDS, MOST_LANES = 2, 3  # that are traced, for each line


def find(log: NonFinite) -> Iterator[tuple[int, int]]:
    """For each line that makes an infinity or a NaN of finite operands: such a record, and the element's address."""
    for numbers in _suspects(log).values():
        made = (
            (link.number, int(link.addresses[0]))
            for number in _spread(np.array(numbers), MOST_RECORDS)
            for link in _lanes(log, number)
            if _has_finite_sources(log, link)
        )
        if found := next(made, None):
            yield found


def _suspects(log: NonFinite) -> dict[int, list[int]]:
    """By site, the records with more such elements than their sources last got. The rest most likely hand on a mask."""
    stream, by_site = log.stream.records(), defaultdict(list)
    numbers, latest = [number for number in log.entries if number < len(stream)], dict[tuple[int, int], int]()
    fields = stream[numbers][["site", "core", "dst_view", "src_view", "src1_view"]].tolist()
    for number, (site, core, *views) in zip(numbers, fields, strict=True):
        target, *sources = ((core, log.stream.views[view].buffer.id) for view in views if view)
        count = log.count(number)
        if count > sum(latest.get(source, 0) for source in set(sources)):
            by_site[site].append(number)
        latest[target] = count
    return by_site


def _spread(items: np.ndarray, most: int) -> list[int]:
    return list(items[np.linspace(0, len(items) - 1, min(most, len(items)), dtype=int)].tolist())


def _lanes(log: NonFinite, number: int) -> Iterator[Link]:
    record = log.stream.records()[number]
    if not may_overflow(record, 0):
        return
    view, size = wording.view_of(log.stream, record, DST), int(BITS[record["dtype"]]) // 8
    writes = (access for access in footprint.accesses(log.stream.records(), number) if access["write"])
    addresses = np.concatenate([lineage.whole(lineage.pieces(a), a["length"])[::size] for a in writes])
    link = Link(number, record, view, addresses, None)
    for address in _spread(addresses[log.classes(link) > 0], MOST_LANES):
        yield link._replace(addresses=np.array([address]))


def _has_finite_sources(log: NonFinite, lane: Link) -> bool:
    walk = Walk(log.stream, lane.view, int(lane.record["core"]), lane.addresses[:0], lane.number)
    walk.wanted.clear()
    walk.follow(lane)
    for link in walk:
        record = link.record
        if IS_SYNC[record["op"]]:
            return False
        if is_watched.py_func(record["op"], record["dtype"], link.view.buffer.space):
            if log.classes(link).any():
                return False
        elif link.view.buffer.space in (Space.L0A, Space.L0B):
            walk.follow(link)
        elif lane.record["src_dtype"] >= Type.FLOAT16:
            return False  # it may be a constant, given by its bits
    return True
