"""L2 and HBM, which all cores share. Transfers come here in the order of their simulated times."""

from typing import Any

import numpy as np

from npusim.isa import records
from npusim.isa.footprint import access_at, operand_view
from npusim.isa.machine import Space
from npusim.jit.compiling import inline, internal
from npusim.jit.native import call, pointer, struct_at
from npusim.timing.costs import route_of
from npusim.timing.state import LINE, RINGS, Line, line_at, place_at, record_address, ring_at, task_at

ANY, TRANSFER, ND2NZ = records.ANY.dtype, records.TRANSFER.dtype, records.ND2NZ.dtype
ND2NZ_OP = int(records.Op.ND2NZ)
PRESENT, WHOLE, DIRTY, REUSED, ARRIVING = map(int, Line)
CHUNK_BYTES, MOST_CHUNKS = 8192, 8  # long transfers take turns at L2 and HBM in parts
MOST_REQUESTS = 1 << 14  # that are looked up for one access; the rest are taken to fare alike
MIXING_CYCLES = 2000  # a write to HBM this soon after a read turns the bus round


def ring_of(slot: Any) -> Any:
    """The part of L2 that a line goes to. It takes an array too."""
    return (slot ^ slot >> 3 ^ slot >> 6 ^ slot >> 9) & RINGS - 1


_ring_of = inline(ring_of)


@inline
def _allocate(model: Any, slot: int) -> int:
    """Give a line a place in L2, evicting by the clock algorithm. Returns the bytes written back."""
    ring = ring_at(model, _ring_of(slot))
    places = pointer(ring.places, np.int32)
    while True:
        hand, ring.hand = ring.hand, ring.hand + 1 if ring.hand + 1 < ring.length else 0
        if not places[hand]:
            places[hand] = slot + 1
            return LINE if hand % 100 < model.dirty_percent else 0
        victim = line_at(model, places[hand] - 1)
        if not victim.state & REUSED:
            places[hand], dirty, victim.state = slot + 1, victim.state & DIRTY, 0
            return LINE if dirty else 0
        victim.state &= ~REUSED


@inline
def _look_up(model: Any, number: int, write: int, starts: bool, split: bool, now: float) -> Any:
    """One request to L2. It may be one that `starts` at the line's first byte, or that is `split` off a row.

    Returns whether HBM is asked, whether the line is still on its way from there, and the bytes written back.
    """
    slot, tag = number & (1 << model.line_bits) - 1, np.uint8(number >> model.line_bits)
    line = line_at(model, slot)
    if not write and not line.state & PRESENT and line.time > 0 and line.tag == tag:
        if model.never_refetch:
            return False, False, 0
        model.refetched_bytes += LINE
    stored = 0 if line.state & PRESENT else _allocate(model, slot)
    state = np.int64(line.state) if line.tag == tag else 0
    fetches = not write and not state & WHOLE
    arriving = not fetches and state & ARRIVING != 0 and now - line.time < model.gm_arrival_cycles
    if state & PRESENT:  # going on to the later parts of a line is no reuse
        state |= WHOLE | REUSED * starts
    elif write or not split:  # a row that straddles lines brings in only its own part of the first and the last
        state |= WHOLE
    state = state & ~ARRIVING | ARRIVING * (fetches or arriving)
    line.state, line.tag = state | PRESENT | DIRTY * write, tag
    return fetches, arriving, stored


@internal
def _walk(model: Any, access: Any, place: Any, bypass: int, core: int, now: float) -> Any:
    """Ask L2 for each part of each row."""
    write = 1 if access.write else 0
    requests = splits = crowds = runs = done = missed = fetched = stored = 0
    l2 = dearer = 0.0
    for row in range(access.count * access.outer_count):
        at = place.base + access.address + row * access.stride
        if access.outer_count > 1:
            at += row // access.count * (access.outer_stride - access.count * access.stride)
        end = at + access.length
        straddles, before = (at | end) % LINE != 0 and at % LINE + access.length > LINE, fetched
        while at < end and requests < MOST_REQUESTS:
            number = at // LINE
            size, line = min(end, number * LINE + LINE) - at, line_at(model, number & (1 << model.line_bits) - 1)
            split, follows, arriving = straddles and size < LINE, line.core != core and line.time > 0, False
            met = follows and now - line.time < model.gm_same_line_cycles
            line.crowd = min(line.crowd + 1, model.gm_same_line_most) if met else 0
            if bypass:
                moved, cost = LINE if split else size, model.gm_same_line_hbm_cost if met else 1.0
                dearer += moved * (cost * (model.gm_bypass_cost if moved < LINE else 1.0) - 1)
                missed, fetched, stored = missed + size, fetched + moved * (1 - write), stored + moved * write
            else:
                l2 += (model.gm_same_line_cost if met else 1.0) * (
                    LINE if split else max(size, model.gm_l2_least_bytes)
                )
                fetches, arriving, evicted = _look_up(model, number, write, at % LINE == 0, split, now)
                missed += LINE * fetches + size * (arriving and follows)
                fetched, stored = fetched + LINE * fetches, stored + evicted
            line.time, line.core = line.time if arriving else now, core
            at, done, requests, crowds = at + size, done + size, requests + 1, crowds + line.crowd
        splits, runs = splits + straddles, runs + (fetched > before)
        if requests >= MOST_REQUESTS:
            break
    scale = float(access.length) * access.count * access.outer_count / done
    own = requests * scale, splits * scale, crowds * scale
    return (
        own,
        l2 * scale,
        missed * scale,
        fetched * scale,
        stored * scale,
        (dearer + runs * model.gm_hbm_row_bytes) * scale,
    )


@inline
def plan_transfer(model: Any, index: int, pipe: Any, core: int, now: float) -> None:
    """Look a transfer's lines up in L2, and share what it costs among its chunks."""
    address, task = record_address(model, index), task_at(model, index)
    record, total, own, l2, limited, hbm = struct_at(address, ANY), 0.0, 0.0, 0.0, 0.0, 0.0
    route, refetched = route_of(model, record), model.refetched_bytes
    for i in range(call(model.footprint, (address, model.accesses))):
        access = access_at(model.accesses, i)
        place = place_at(model, operand_view(record, access.operand))
        if place.space == Space.GM:
            size = float(access.length) * access.count * access.outer_count
            bypass = struct_at(address, TRANSFER).bypass_l2 >> access.write & 1
            walked = _walk(model, access, place, bypass, core & 255, now)
            (requests, splits, crowds), cost, missed, fetched, stored, dearer = walked
            if record.op == ND2NZ_OP:  # it moves rows one at a time, even where they adjoin
                matrices = struct_at(address, ND2NZ)
                requests = max(requests, float(matrices.matrices) * matrices.rows)
            total, own, l2 = total + size, own + requests * route.piece + splits * route.split, l2 + cost
            own += crowds * model.gm_same_line_wait
            limited += size if access.write else min(missed, size)
            if missed and not access.write:
                task.latency = route.latency + model.gm_hbm_latency
            if fetched:
                model.hbm_read_at = now
            mixed = now - model.hbm_read_at < MIXING_CYCLES
            hbm += stored / (model.gm_hbm_mixed_write if mixed else model.gm_hbm_write)
            hbm += (fetched + dearer) / model.gm_hbm_read
            model.hbm_read_bytes += fetched
            model.hbm_written_bytes += stored
    chunks = int(min(total / CHUNK_BYTES + 1, MOST_CHUNKS))
    task.work, task.refetched = max(task.work, own), model.refetched_bytes - refetched
    pipe.chunks, pipe.chunk_own, pipe.chunk_sustained = chunks, task.work / chunks, limited / route.sustained / chunks
    pipe.chunk_l2, pipe.chunk_hbm = l2 / (model.l2_peak * model.gm_l2_rate) / chunks, hbm / model.hbm_peak / chunks
    model.l2_busy += pipe.chunk_l2 * chunks
    model.hbm_busy += pipe.chunk_hbm * chunks


@inline
def serve_chunk(model: Any, pipe: Any, now: float, latency: float) -> float:
    """When a chunk that is asked for now has arrived. Queues at L2 and HBM show only where they outlast the latency."""
    pipe.sustained = max(pipe.sustained, now) + pipe.chunk_sustained
    done = max(now + pipe.chunk_own + latency, pipe.sustained)
    if pipe.chunk_l2:
        model.l2_free = max(model.l2_free, now) + pipe.chunk_l2
        done = max(done, model.l2_free)
    if pipe.chunk_hbm:
        model.hbm_free = max(model.hbm_free, now) + pipe.chunk_hbm
        done = max(done, model.hbm_free)
    return done
