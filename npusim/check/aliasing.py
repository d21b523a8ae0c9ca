"""Tensors that were given the same bytes by mistake: one is written, another overwrites it, and the first is read.

Tensors alias on purpose too, so only two kinds collide: those of different pools, and those that overlap with
neither inside the other. Most kernels have no such pair, and then the stream is not searched.
"""

import itertools
from collections.abc import Iterator
from typing import Any

import numpy as np

from npusim.check import naming
from npusim.check.faults import Fault, fault, mention
from npusim.isa import records
from npusim.isa.footprint import ACCESS, MAX_ACCESSES, access_at, footprint_routine, operand_view
from npusim.isa.machine import BLOCK, SPACES, Space
from npusim.isa.records import OPERANDS, Function, Op
from npusim.isa.stream import Stream, View
from npusim.isa.tables import int64_struct
from npusim.jit.compiling import entry, inline
from npusim.jit.native import call, struct_at

ANY, SIZE = records.ANY.dtype, records.SIZE
# All views of one tensor have one `owner`, a number above 0. `generation` is that of its buffer.
TENSOR = int64_struct("owner", "space", "start", "end", "buffer", "generation")
# For each block: the view and record of its last write, and of the write that this one destroyed.
# `unread` tells that nothing had read that data.
CELL = int64_struct("core", "writer", "number", "unread", "lost_writer", "lost_number", "lost_unread")
# For each view, the first read through it of what another tensor wrote. `number` is one more than its record's.
LOSS = int64_struct("number", "address", "written", "other", "overwritten")


@inline
def _collide(a: Any, b: Any) -> bool:
    if a.buffer != b.buffer and a.generation >= 0 and b.generation >= 0:
        return a.generation == b.generation
    return a.start < b.start < a.end < b.end or b.start < a.start < b.end < a.end


@inline
def _write(cell: Any, tensors: Any, view: int, number: int, fills: bool) -> None:
    if tensors[cell.writer].owner != tensors[view].owner:
        destroys = cell.writer != 0 and _collide(tensors[cell.writer], tensors[view])
        cell.lost_writer, cell.lost_number, cell.lost_unread = cell.writer * destroys, cell.number, cell.unread
    cell.writer, cell.number, cell.unread = view, number, not fills  # a fill is there to be overwritten


@inline
def _is_loss(cell: Any, tensors: Any, view: int, first_block: bool) -> bool:
    """Later blocks of an operand may be padding, left over from anything."""
    if not cell.lost_writer or tensors[cell.lost_writer].owner != tensors[view].owner:
        return False
    return cell.lost_unread or (first_block and min(tensors[view].generation, tensors[cell.writer].generation) >= 0)


@entry
def _search(stream: int, numbers: Any, tensors: Any, cells: Any, losses: Any, footprint: int, accesses: int) -> None:
    for number in numbers:
        record = struct_at(stream + number * SIZE, ANY)
        fills = record.op == Op.VECTOR and record.function == Function.DUPLICATE
        fills |= record.op == Op.COPY and not record.src_view
        for i in range(call(footprint, (stream + number * SIZE, accesses))):
            access = access_at(accesses, i)
            view = operand_view(record, access.operand)
            for piece in range(access.count * access.outer_count if tensors[view].owner else 0):
                start = access.address + piece % access.count * access.stride
                start += piece // access.count * access.outer_stride
                for block in range(start >> 5, start + access.length + 31 >> 5):
                    cell, loss = cells[tensors[view].space, block], losses[view]
                    if cell.core != record.core:
                        cell.core, cell.writer, cell.lost_writer = record.core, 0, 0
                    if access.write:
                        _write(cell, tensors, view, number, fills)
                        continue
                    cell.unread = False
                    if not loss.number and _is_loss(cell, tensors, view, block == access.address >> 5):
                        loss.number, loss.address, loss.written = number + 1, block * BLOCK, cell.lost_number
                        loss.other, loss.overwritten = cell.writer, cell.number


def _place(view: View) -> tuple[int, ...]:
    buffer = view.buffer
    return buffer.space, *(view.extent or (buffer.start, buffer.end)), buffer.id, buffer.generation


def _spaces_with_collisions(places: list[tuple[int, ...]]) -> set[int]:
    """Those with two tensors that overlap in one of the two ways. `places` are sorted."""
    spaces = set()
    for space, group in itertools.groupby(places, lambda place: place[0]):
        earlier: list[tuple[int, ...]] = []
        for _, start, end, buffer, generation in group:
            earlier = [other for other in earlier if other[1] > start]
            if any((a < start and b < end) or (i != buffer and g == generation >= 0) for a, b, i, g in earlier):
                spaces.add(space)
                break
            earlier.append((start, end, buffer, generation))
    return spaces


def lost_writes(stream: Stream, largest_memory: int) -> Iterator[tuple[int, Fault]]:
    """Each fault, with the number of the record that reads the wrong data."""
    views = [view for view in stream.views if view.buffer.space != Space.GM and view.buffer.site]
    places = sorted(set(map(_place, views)))
    if not (spaces := _spaces_with_collisions(places)):
        return
    owners, tensors = {place: i for i, place in enumerate(places, 1)}, np.zeros(len(stream.views), TENSOR)
    for view in views:
        tensors[view.id] = owners[_place(view)] * (view.buffer.space in spaces), *_place(view)
    issued = stream.records()
    numbers = np.flatnonzero(np.any([tensors["owner"][issued[f"{name}_view"]] for name in OPERANDS], axis=0))
    numbers = numbers[np.argsort(issued["core"][numbers], kind="stable")]
    cells, found = np.zeros((SPACES, largest_memory // BLOCK + 1), CELL), np.zeros(len(tensors), LOSS)
    accesses = np.empty(MAX_ACCESSES, ACCESS)
    _search(issued.ctypes.data, numbers, tensors, cells, found, footprint_routine(), accesses.ctypes.data)
    for number in np.flatnonzero(found["number"]):
        yield int(found[number]["number"]) - 1, _fault(stream, stream.views[number], found[number])


def _fault(stream: Stream, view: View, loss: Any) -> Fault:
    other, issued = stream.views[loss["other"]], stream.records()
    (space, start, end, *_), (_, other_start, other_end, *_) = _place(view), _place(other)
    read, overwritten, written = issued["site"][[loss["number"] - 1, loss["overwritten"], loss["written"]]]
    return fault(
        "overlap.tensors",
        mention(read, "reads-elements", elements=naming.elements(view, loss["address"], loss["address"] + BLOCK)),
        mention(overwritten, "writes-there", tensor=other),
        mention(written, "had-written", tensor=view),
        tensor=view,
        other=other,
        space=Space(space),
        start=max(start, other_start),
        end=min(end, other_end),
        pools=view.buffer is not other.buffer and view.buffer.generation >= 0,
    )
