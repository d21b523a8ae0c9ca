"""One event of the sanitizer, with the records and operands that it involves."""

import functools
from typing import Any

import numpy as np

from npusim.check.bounds import Operand, operands
from npusim.check.events import Event
from npusim.isa import footprint, records
from npusim.isa.machine import CACHE_LINE
from npusim.isa.records import DST, Op
from npusim.isa.stream import Stream
from npusim.isa.traits import IS_BULK


class Incident:
    """`record` met the fault, and `other_record` is the earlier one that has to do with it, if any."""

    def __init__(self, stream: Stream, event: Any, tainted: np.ndarray) -> None:
        self.stream, self.event, self.tainted = stream, event, tainted
        self.kind, self.address = Event(event["kind"]), int(event["address"])
        self.number, self._operand = int(event["number"]), int(event["operand"])
        self.other = int(event["other"])
        if self.kind == Event.SHARED_LINE:
            self.number, self.other, self._operand = self._cached(self.number), self._cached(self.other), DST
        elif stream.records()[self.number]["op"] == Op.CACHE_CLEAN:
            self.number, self._operand = self._cached(self.number), DST
        if self.other >= 0 and stream.records()[self.other]["op"] == Op.CACHE_CLEAN:
            self.other = self._cached(self.other)
        self.record, self.other_record = stream.records()[self.number], stream.records()[self.other]
        self.site, self.other_site = int(self.record["site"]), int(self.other_record["site"])
        self.core, self.other_core = stream.cores[self.record["core"]], stream.cores[self.other_record["core"]]

    def _cached(self, number: int) -> int:
        """A write-back stands for the scalar write that made its line dirty."""
        scalars = self.stream.records()[: number + 1].view(records.SCALAR.dtype)
        writes = (
            (scalars["op"] == Op.SCALAR_WRITE) & (scalars["core"] == scalars[-1]["core"]) & (scalars["line_length"] > 0)
        )
        found = np.flatnonzero(writes & (scalars["line"] // CACHE_LINE == self.address // CACHE_LINE))
        return int(found[-1]) if not IS_BULK[scalars[-1]["op"]] and len(found) else number

    def _operands(self, number: int) -> dict[int, Operand]:
        stream = self.stream.records()
        return operands(self.stream, stream[number], footprint.accesses(stream, number))

    def operand(self, which: int) -> Operand:
        """One of the record's operands; its first, if it has no such one."""
        found = self._operands(self.number)
        return found.get(which) or next(iter(found.values()))

    @functools.cached_property
    def later(self) -> Operand:
        """The operand that met the fault."""
        return self.operand(self._operand)

    @functools.cached_property
    def earlier(self) -> Operand:
        """The other record's operand on the same bytes; its destination, if that is one of them."""
        memory = self.later.buffer.space, self.later.buffer.memory
        return max(
            self._operands(self.other).values(),
            key=lambda o: ((o.buffer.space, o.buffer.memory) == memory, o.start <= self.address < o.end, o.write),
        )

    def swap(self) -> None:
        """Tell of a race with its accesses the other way round, which is as possible."""
        self.later, self.earlier = self.earlier, self.later
        self.record, self.other_record = self.other_record, self.record
        self.site, self.other_site = self.other_site, self.site
        self.core, self.other_core = self.other_core, self.core
