"""Two live tensors that were carved from the same bytes of one TBuf, as if each call gave new memory.

Taking a TBuf's tensor again is also the usual way to pass its data on. So the first tensor counts as lost only if the
second is read in its own right too, and either nothing had read the first's data or one instruction reads both.
"""

from collections import defaultdict
from collections.abc import Iterator
from typing import Any

import numpy as np

from npusim.check import naming
from npusim.check.faults import Fault, fault, mention
from npusim.isa.machine import BLOCK
from npusim.isa.records import OPERANDS, Function, Op
from npusim.isa.stream import Stream
from npusim.isa.traits import IS_SYNC

# An operand of a record, by the address at which it starts. `place` stands for its core, buffer and type.
USE = np.dtype([*((name, np.int64) for name in ("place", "address", "number", "writes", "view")), ("fills", bool)])


def _shared(stream: Stream, among: np.ndarray) -> np.ndarray:
    """For each of these views, a number above 0 if another of them has the same TBuf and type."""
    alike, groups = defaultdict(list), np.zeros(len(stream.views), np.int64)
    for view in (stream.views[number] for number in np.flatnonzero(among)):
        if view.buffer.generation >= 0 and not view.buffer.queued and view.site:
            alike[view.buffer, view.dtype].append(view.id)
    for number, views in enumerate(alike.values(), 1):
        groups[views] = number * (len(views) > 1)
    return groups


def _uses(stream: Stream) -> np.ndarray:
    """In order at each address. Empty unless two views of a TBuf are each both written and read."""
    issued, count = stream.records(), len(stream.views)
    if not _shared(stream, np.ones(count, bool)).any():
        return np.zeros(0, USE)
    is_work = ~IS_SYNC[issued["op"]] & (issued["op"] != Op.MARK)
    views = {name: issued[f"{name}_view"] * is_work for name in OPERANDS}
    seen = [np.bincount(column, minlength=count) > 0 for column in views.values()]
    if not _shared(stream, seen[0] & np.any(seen[1:], axis=0)).any():
        return np.zeros(0, USE)
    groups, parts = _shared(stream, np.any(seen, axis=0)), []
    for name, column in views.items():
        numbers = np.flatnonzero(groups[column])
        uses, op = np.zeros(len(numbers), USE), issued["op"][numbers]
        uses["number"], uses["view"], uses["writes"] = numbers, column[numbers], name == "dst"
        uses["place"] = groups[uses["view"]] * len(stream.cores) + issued["core"][numbers]
        uses["address"] = issued[name][numbers]
        uses["fills"] = (op == Op.VECTOR) & (issued["function"][numbers] == Function.DUPLICATE)
        uses["fills"] |= (op == Op.COPY) & (issued["src_view"][numbers] == 0)
        parts.append(uses)
    uses = np.concatenate(parts)
    return uses[np.lexsort([uses[name] for name in ("writes", "number", "address", "place")])]


def lost_writes(stream: Stream) -> Iterator[tuple[int, Fault]]:
    """For each tensor, the first read of what another has written over it, with the number of that record."""
    if not len(uses := _uses(stream)):
        return
    at, view, writes = np.arange(len(uses)), uses["view"], uses["writes"] > 0
    first = np.maximum.accumulate(at * np.r_[True, uses[["place", "address"]][1:] != uses[["place", "address"]][:-1]])
    last_write = np.maximum.accumulate(np.where(writes, at, -1))
    earlier_write = np.r_[-1, last_write[:-1]]
    # Where the tensor that wrote last took the bytes over, and the write that it replaced.
    taken = np.maximum.accumulate(at * (writes & ((earlier_write < first) | (view[earlier_write] != view))))
    lost = earlier_write[taken]
    own_reads = ~writes & (view == view[taken]) & (taken >= first)
    is_live = np.bincount(taken[own_reads], minlength=len(uses))[taken] > 0
    together = np.isin(uses["number"] * len(uses) + taken, (uses["number"] * len(uses) + taken)[own_reads])
    unread = (lost == taken - 1) & ~uses["fills"][lost]  # a fill is there to be overwritten
    found = np.flatnonzero(~writes & (lost >= first) & (view == view[lost]) & is_live & (unread | together))
    for read in found[np.unique(view[found], return_index=True)[1]]:
        yield int(uses["number"][read]), _fault(stream, *uses[[read, taken[read], lost[read]]])


def _fault(stream: Stream, read: Any, overwrite: Any, write: Any) -> Fault:
    view, other, sites = stream.views[read["view"]], stream.views[overwrite["view"]], stream.records()["site"]
    elements = naming.elements(view, read["address"], read["address"] + BLOCK)
    return fault(
        "overlap.carved-twice",
        mention(sites[read["number"]], "reads-elements", elements=elements),
        mention(sites[overwrite["number"]], "writes-there", tensor=other),
        mention(sites[write["number"]], "had-written", tensor=view),
        mention(other.site_id, "makes-tensor", tensor=other),
        tensor=view,
        other=other,
        buffer=view.buffer,
    )
