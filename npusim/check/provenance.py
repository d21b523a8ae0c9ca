"""A walk back through the stream, from some bytes to the instructions that made them."""

import ctypes
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from npusim.check import lineage, naming
from npusim.check.faults import Mention
from npusim.isa import footprint, records
from npusim.isa.footprint import ACCESS, MAX_ACCESSES, access_at
from npusim.isa.machine import SPACES
from npusim.isa.records import DST, Op, Step
from npusim.isa.stream import Buffer, Stream, View
from npusim.isa.tables import int64_struct
from npusim.isa.traits import IS_SYNC
from npusim.jit.compiling import inline, routine
from npusim.jit.native import call, pointer, struct_at

ANY, FLAG, SIZE = records.ANY.dtype, records.FLAG.dtype, records.SIZE
SEARCH = int64_struct("records", "places", "wanted", "accesses", "footprint")
MOST_LINKS = 5000  # in one walk


class Link(NamedTuple):
    """Bytes that one record wrote, and that the bytes asked about depend on."""

    number: int
    record: Any
    view: View
    addresses: np.ndarray
    reader: "Link | None"
    """A later link that used them."""

    @property
    def mention(self) -> Mention:
        """Its call, noted with what it writes."""
        span = int(self.addresses[0]), int(self.addresses[-1]) + 1
        return naming.touches(self.record, self.view, *span, True)

    def chain(self) -> Iterator["Link"]:
        """From this link to the one where the walk began."""
        link: Link | None = self
        while link:
            yield link
            link = link.reader


class Wanted(NamedTuple):
    """Bytes whose writer a walk has yet to find, with the link that read them."""

    view: View
    addresses: np.ndarray
    reader: Link | None


def row_of(buffer: Buffer, core: int) -> int:
    """The row of the memory table that holds a buffer, for this core."""
    return buffer.memory if buffer.memory >= 0 else core * SPACES + buffer.space


@inline
def _holds_any(addresses: Any, count: int, start: int, end: int) -> bool:
    low, high = 0, count
    while low < high:
        middle = (low + high) // 2
        low, high = (middle + 1, high) if addresses[middle] < start else (low, middle)
    return low < count and addresses[low] < end


def _previous_writer(search_address: int, before: int) -> int:
    """The latest earlier record that writes a wanted byte, or allocates the buffer that holds one; else -1."""
    search = struct_at(search_address, SEARCH)
    for number in range(before - 1, -1, -1):
        address = search.records + number * SIZE
        record, flag = struct_at(address, ANY), struct_at(address, FLAG)
        allocates = (record.op == Op.MARK or record.op == Op.WAIT_FLAG) and flag.step == Step.ALLOC
        if IS_SYNC[record.op] and not allocates:
            continue
        place = pointer(search.places + 32 * (flag.buffer_view if allocates else record.dst_view), np.int64)
        wanted = pointer(
            search.wanted + 16 * (place[0] if place[0] >= 0 else record.core * SPACES + place[1]), np.int64
        )
        addresses, count = pointer(wanted[0], np.int64), wanted[1]
        if allocates and _holds_any(addresses, count, place[2], place[3]):
            return number
        for i in range(call(search.footprint, (address, search.accesses)) if count and not allocates else 0):
            access = access_at(search.accesses, i)
            if access.write and _holds_any(addresses, count, access.address, access.end):
                for piece in range(access.count * access.outer_count):
                    start = access.address + piece % access.count * access.stride
                    start += piece // access.count * access.outer_stride
                    if _holds_any(addresses, count, start, start + access.length):
                        return number
    return -1


class Walk:
    """Iterating gives the links, latest first. It goes on past a link only if `follow` is called on it."""

    def __init__(self, stream: Stream, view: View, core: int, addresses: np.ndarray, before: int) -> None:
        self.stream, self._records, self._before = stream, stream.records(), before
        self.wanted: dict[int, list[Wanted]] = {}
        """By row of the memory table. What is left at the end was never written."""
        self._table = np.zeros((len(stream.cores) * SPACES + len(stream.buffers), 2), np.int64)
        self._sorted: dict[int, np.ndarray] = {}
        self.complete = True
        self.want(view, core, addresses, None)

    def want(self, view: View, core: int, addresses: np.ndarray, reader: Link | None) -> None:
        """Look for the writers of these bytes too."""
        row = row_of(view.buffer, core)
        self.wanted.setdefault(row, []).append(Wanted(view, addresses, reader))
        self._publish(row, np.union1d(self._sorted.get(row, addresses), addresses))

    def _publish(self, row: int, addresses: np.ndarray) -> None:
        self._sorted[row] = addresses = np.ascontiguousarray(addresses, np.int64)
        self._table[row] = addresses.ctypes.data, len(addresses)

    def follow(self, link: Link, reader: Link | None = None) -> lineage.Sources:
        """Want the sources of a link, on behalf of `reader` if that is not the link itself."""
        sources = lineage.sources(link.record, footprint.accesses(self._records, link.number), link.addresses)
        for operand, addresses in sources.items():
            if operand != lineage.PADDING:
                view = naming.view_of(self.stream, link.record, operand)
                self.want(view, int(link.record["core"]), addresses, reader or link)
        return sources

    def __iter__(self) -> Iterator[Link]:
        buffers = (view.buffer for view in self.stream.views)
        places = np.array([(b.memory, b.space, b.start, b.end) for b in buffers], np.int64)
        scratch = np.empty(MAX_ACCESSES, ACCESS)
        arrays = self._records, places, self._table, scratch
        search = np.array([*(array.ctypes.data for array in arrays), footprint.footprint_routine()], np.int64)
        previous, number = ctypes.CFUNCTYPE(*[ctypes.c_int64] * 3)(routine(_previous_writer)), self._before
        for _ in range(MOST_LINKS):
            if not any(self.wanted.values()) or (number := previous(search.ctypes.data, number)) < 0:
                return
            yield self._claim(number)
        self.complete = False
        self.wanted.clear()  # these were not shown to be unwritten

    def _claim(self, number: int) -> Link:
        record = self._records[number]
        allocates = IS_SYNC[record["op"]]
        view = (
            self.stream.views[record.view(FLAG)["buffer_view"]]
            if allocates
            else naming.view_of(self.stream, record, DST)
        )
        row = row_of(view.buffer, int(record["core"]))
        addresses = self._sorted[row]
        written = (view.buffer.start <= addresses) & (addresses < view.buffer.end) & allocates
        for access in () if allocates else footprint.accesses(self._records, number):
            if access["write"]:
                written |= lineage.locate(lineage.pieces(access), access["length"], addresses)[0]
        self._publish(row, addresses[~written])
        claimed, reader, left = addresses[written], None, []
        for wanted in self.wanted[row]:
            taken = np.isin(wanted.addresses, claimed, assume_unique=True)
            reader = wanted.reader if taken.any() else reader
            if not taken.all():
                left.append(wanted._replace(addresses=wanted.addresses[~taken]))
        self.wanted[row] = left
        return Link(number, record, view, claimed, reader)

    def unwritten(self) -> list[Wanted]:
        """Once the walk has ended: the bytes that no record wrote."""
        return [wanted for row in self.wanted.values() for wanted in row]


def last_writer(stream: Stream, view: View, core: int, address: int, before: int | None = None) -> Link | None:
    """The record that last wrote a byte. It may be the allocation that made the byte undefined."""
    return next(iter(Walk(stream, view, core, np.array([address]), len(stream) if before is None else before)), None)
