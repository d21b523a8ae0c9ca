"""Where infinities and NaNs come from. A later step can turn one into a finite value that is wrong."""

from collections import defaultdict
from collections.abc import Iterator
from typing import Any

import numpy as np

from npusim.check import lineage, naming
from npusim.check.non_finite import INFINITE, NAN, is_watched
from npusim.check.provenance import Link, Walk
from npusim.isa import footprint, records
from npusim.isa.machine import BITS, Space, Type
from npusim.isa.records import DST, Function, Op
from npusim.isa.stream import Stream, View
from npusim.isa.traits import COMPUTES, IS_SYNC

MOST_RECORDS, MOST_LANES = 2, 3  # that are traced, for each line


class NonFinite:
    """The results that the sanitizer found infinite or NaN while the kernel ran."""

    def __init__(self, stream: Stream, pool: np.ndarray) -> None:
        self.stream, self._pool = stream, pool
        self.entries: dict[int, tuple[int, int]] = {}
        """By record: where its classes start in the pool, and how many there are."""
        words, at = pool.view(np.int64), 0
        while at < len(words):
            number, count = words[at : at + 2].tolist()
            self.entries[number] = 8 * at + 16, count
            at += 2 + (count + 7) // 8

    def count(self, number: int) -> int:
        """How many elements of a record's result are not finite, if that was kept."""
        start, count = self.entries[number]
        return int(np.count_nonzero(self._pool[start : start + count]))

    def classes(self, link: Link) -> np.ndarray:
        """For each byte of a link: NAN, INFINITE, or 0 if its element is finite."""
        start, count = self.entries.get(link.number, (0, 0))
        found = np.full(len(link.addresses), INFINITE * (start > 0))
        size = int(BITS[link.record["dtype"]]) // 8
        for access in footprint.accesses(self.stream.records(), link.number) if count else ():
            if access["write"] and (elements := access["length"] // size):
                starts = lineage.pieces(access)
                inside, piece, offset = lineage.locate(starts, elements * size, link.addresses)
                found[inside] = self._pool[start + piece * elements + offset // size]
                start += len(starts) * elements
        return found

    def makers(self, view: View, address: int) -> tuple[list[tuple[Link, int]], bool]:
        """For an element of an argument: the instruction that first left the finite numbers, then any that made it NaN,
        then the store. Empty if it only hands on an input or a constant. Then whether the inputs were finite."""
        walk, bad = Walk(self.stream, view, 0, np.array([address]), len(self.stream)), []
        for link in walk:
            record = link.record
            if IS_SYNC[record["op"]]:
                continue
            if not is_watched.py_func(record["op"], record["dtype"], link.view.buffer.space):
                walk.follow(link, link.reader)
            elif (classes := self.classes(link)).any():
                link = link._replace(addresses=link.addresses[classes > 0])
                bad.append((link, int(classes.max())))
                walk.follow(link)
        classes_by_record = {link.number: made for link, made in bad}
        loaded = [
            classes_by_record.get(wanted.reader.number, NAN)
            for wanted in walk.unwritten()
            if wanted.view.buffer.space == Space.GM and wanted.reader
        ]
        if not bad or NAN in loaded:
            return [], False
        first_nan = [step for step in bad[1:] if step[1] == NAN][-1:] if bad[0][1] == NAN else []
        steps = first_nan if loaded else [bad[-1], *first_nan]
        causes = {link.number: (link, made) for link, made in steps if may_overflow(link.record, made)}
        return [*causes.values(), bad[0]] if causes else [], not loaded


def may_overflow(record: Any, made: int) -> bool:
    """Whether a record computes, and is not just handing on a constant."""
    if record["op"] != Op.VECTOR:
        return bool(COMPUTES[record["op"]] or (record["op"] == Op.COPY and record["function"]))
    if record["function"] in (Function.MOVE, Function.DUPLICATE, Function.SELECT):
        return False
    if record["src1_view"] or record["src_dtype"] not in (Type.FLOAT16, Type.FLOAT32):
        return True
    scalar = np.array([record.view(records.VECTOR.dtype)["scalar"]]).view(naming.type_name(record["src_dtype"]))[0]
    return bool(np.isfinite(scalar) or (made == NAN and not np.isnan(scalar)))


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
    view, size = naming.view_of(log.stream, record, DST), int(BITS[record["dtype"]]) // 8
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
    # Bytes on the chip that no record wrote could hold anything.
    return all(wanted.view.buffer.space == Space.GM for wanted in walk.unwritten())
