"""Puts the sanitizer's events into words."""

from collections.abc import Callable
from typing import Any

import numpy as np

from npusim.check import races, wording
from npusim.check.events import Event
from npusim.check.findings import Fault
from npusim.check.incident import Incident
from npusim.check.origins import undefined_origin
from npusim.isa import records
from npusim.isa.machine import BITS, BLOCK, CACHE_LINE, COUNTER_LIMIT, Space
from npusim.isa.records import DST, Op


def _counter(incident: Incident) -> Fault:
    stream, event, core = incident.stream, incident.event, incident.record["core"]
    cross = stream.records()[: event["last"] + 1].view(records.CROSS.dtype)
    flag_id, signal = cross[-1]["flag_id"], cross[-1]["signal"]
    unseen = cross[event["last_other"] :]
    ahead = int(((unseen["op"] == Op.CROSS_WAIT) & (unseen["core"] == core) & (unseen["flag_id"] == flag_id)).sum())
    sender = cross[(cross["op"] == Op.CROSS_SET) & (cross["signal"] == signal)][-1]
    message = f"up to {ahead} sets of flag {flag_id} can be outstanding, but its counter holds {COUNTER_LIMIT}"
    fix = f"have the receiver answer on another flag at least every {COUNTER_LIMIT} sets, or use more flags"
    mentions = [
        (stream.sites[sender["site"]], f"nothing holds {stream.cores[sender['core']]} back"),
        (incident.site, f"{stream.cores[core]} may not have got here yet"),
    ]
    return Fault("cross-core-sync", message, fix, mentions)


def _unit_flag(incident: Incident) -> Fault:
    if incident.record["op"] == Op.MMAD:
        message = "this mmad waits for a unit flag that no fixpipe has cleared, so it would hang"
    else:
        message = "this fixpipe waits for a unit flag that no mmad has raised, so it would hang"
    fix = "use unit_flag 2 on every mmad of a tile but the last, 3 on the last, and 3 on the fixpipe of the whole tile"
    return Fault("event", message, fix, [incident.later.mention])


def _freed(incident: Incident) -> Fault:
    message = f"`{incident.later.view.name}` is used after it was freed"
    mentions = [incident.later.mention, (incident.other_site, "frees it")]
    return Fault("queue", message, "move free_tensor behind its last use", mentions)


def _reset(incident: Incident) -> Fault:
    view = incident.later.view
    message = f"`{view.name}` is from before the TPipe was reset, so its bytes may belong to another buffer now"
    mentions = [incident.later.mention, (incident.other_site, "resets it"), (view.site, f"makes `{view.name}`")]
    return Fault("queue", message, "call init_buffer again after the reset, and take a new tensor", mentions)


def _not_flushed(incident: Incident) -> Fault:
    message = f"`{incident.later.view.name}` was written, but only into the scalar cache of {incident.other_core}"
    fix = (
        f"after {wording.line_of(incident.other_site, incident.site)}, call asc.data_cache_clean_and_invalid on that "
        "element: barriers and flags flush nothing. Or store it from UB with data_copy_pad"
    )
    return Fault("scalar-cache", message, fix, [incident.later.mention, incident.earlier.mention])


def _stale_line(incident: Incident) -> Fault:
    message = f"`{incident.later.view.name}` is read from a line that was cached before this element was written"
    fix = "call asc.data_cache_clean_and_invalid on the element before reading it, or load it into UB"
    return Fault("scalar-cache", message, fix, [incident.later.mention, incident.earlier.mention])


def _shared_line(incident: Incident) -> Fault:
    later, earlier = incident.later, incident.earlier
    who = wording.cores({incident.core, incident.other_core})
    message = (
        f"two writes to one {CACHE_LINE} B line of `{later.buffer.name}` can undo each other, by {who}\n"
        "The scalar cache writes back whole lines, so it does not help that the bytes differ."
    )
    fix = f"keep different writers {CACHE_LINE} B apart, or store from UB with data_copy_pad"
    return Fault("scalar-cache", message, fix, [later.mention, earlier.mention])


def _overlap(incident: Incident) -> Fault:
    source, target, op = incident.later, incident.operand(DST), incident.record["op"]
    both = f"{source.mention[1]}, and {target.verb} {wording.elements(target.view, target.start, target.end)}"
    at = wording.elements(source.view, incident.address, incident.address + BLOCK)
    fix = "put the result in a buffer of its own"
    if incident.kind == Event.READS_RESULT:
        message = f"an earlier repeat overwrites {at} before a later one reads it"
        if op == Op.VECTOR and not incident.record.view(records.VECTOR.dtype)["dst_repeat"]:
            fix = "only add, sub, mul, max and min may accumulate, and only through src1: pass the destination there"
    elif op == Op.VECTOR:
        message = f"source and destination overlap at {at}, but do not coincide"
    else:
        message = f"source and destination overlap at {at}, which this instruction does not allow"
    return Fault("overlap", message, fix, [(incident.site, both)])


def _overwrites_itself(incident: Incident) -> Fault:
    target, op = incident.later, incident.record["op"]
    message = f"this writes the same bytes of `{target.view.name}` more than once, so results are lost"
    if op == Op.ND2NZ:
        rows = incident.record.view(records.ND2NZ.dtype)["rows"]
        return Fault("fractal", message, f"make dst_nz_c0_stride at least n_value, {rows}", [target.mention])
    fix = "make dst_stride span what it steps over" if op == Op.FIXPIPE else "give the destination strides above 0"
    return Fault("overlap", message, fix, [target.mention])


def _type(incident: Incident) -> Fault:
    later, earlier = incident.later, incident.earlier
    written, used = wording.type_name(earlier.record["dtype"]), wording.type_name(later.view.dtype)
    message = f"`{later.view.name}` is used as {used}, but its bytes were written as {written}"
    fix = "convert with asc.cast; to move the bits as they are, view them as integers of the same width"
    return Fault(
        "type", message, fix, [later.mention, (earlier.mention[0], f"writes them as {written}")], None, "warning"
    )


def _rows_apart(record: Any) -> int:
    """From one group of columns to the next, as a record that handles fractals has it."""
    if record["op"] == Op.MMAD:
        return -(-int(record.view(records.MMAD.dtype)["m"]) // 16) * 16
    if record["op"] == Op.FIXPIPE:
        return int(record.view(records.FIXPIPE.dtype)["src_rows"])
    if record["op"] == Op.ND2NZ:
        return int(record.view(records.ND2NZ.dtype)["dst_column"]) // BLOCK
    return (
        int(record.view((records.COPY if record["op"] == Op.COPY else records.LOAD_TRANSPOSED).dtype)["src_pitch"])
        // BLOCK
    )


def _pitch(incident: Incident) -> Fault:
    later, earlier = incident.later, incident.earlier
    written, read = _rows_apart(earlier.record), _rows_apart(later.record)
    message = f"`{later.view.name}` was written with a pitch of {written} rows, but is read with a pitch of {read}"
    fix = f"make the two agree: src_stride counts fractals of 16 rows, so it should be {written / 16:g}"
    if later.buffer.space == Space.L0C:
        message += "\nMmad has no destination stride: it spaces groups of 16 columns by its own m, rounded up to 16."
        fix = f"use one mmad for the whole tile, or a tile for each mmad, read with a src_stride of {written}"
    return Fault("fractal", message, fix, [later.mention, (earlier.mention[0], f"writes it {written} rows apart")])


def _undefined_offset(incident: Incident) -> Fault:
    offsets, record = incident.later, incident.record
    addresses = np.arange(offsets.start, offsets.end, int(BITS[offsets.view.dtype]) // 8)
    origin = undefined_origin(
        incident.stream, incident.tainted, offsets.view, int(record["core"]), addresses, incident.number
    )
    message = f"undefined bytes of `{offsets.view.name}` choose what is gathered\n{origin.story}".rstrip()
    return Fault("undefined", message, origin.fix, [offsets.mention, *origin.mentions])


def _overflow(incident: Incident) -> Fault:
    result = incident.operand(DST)
    element = wording.elements(result.view, incident.address, incident.address + 1)
    message = (
        f"finite operands give an infinity or a NaN in {element}\n"
        "A later step can turn it into a finite value, which may not be the right one."
    )
    fix = "if this is not meant, scale or clamp the operand, guard the divisor, or use a wider type"
    return Fault("non-finite", message, fix, [result.mention], None, "note")


WORDING: dict[int, Callable[[Incident], Fault]] = {
    Event.RACE: races.inside_core,
    Event.THROUGH_QUEUE: races.through_queue,
    Event.CROSS_RACE: races.between_cores,
    Event.SAME_VALUES: races.same_values,
    Event.COUNTER: _counter,
    Event.UNIT_FLAG: _unit_flag,
    Event.FREED: _freed,
    Event.RESET: _reset,
    Event.NOT_FLUSHED: _not_flushed,
    Event.STALE_LINE: _stale_line,
    Event.SHARED_LINE: _shared_line,
    Event.READS_RESULT: _overlap,
    Event.SHIFTED: _overlap,
    Event.OVERWRITES_ITSELF: _overwrites_itself,
    Event.TYPE: _type,
    Event.PITCH: _pitch,
    Event.UNDEFINED_OFFSET: _undefined_offset,
    Event.RIVAL_FLAG: races.rival_flag,
    Event.MISSED_FLAG: races.missed_flag,
    Event.UNDEFINED_FLAG: races.undefined_flag,
    Event.OVERFLOW: _overflow,
}
