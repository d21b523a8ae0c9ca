"""The fault behind each of the sanitizer's events."""

from collections.abc import Callable
from typing import Any

import numpy as np

from npusim.check import naming, races
from npusim.check.events import Event
from npusim.check.faults import Fault, fault, mention, phrase
from npusim.check.incident import Incident
from npusim.check.origins import undefined_origin
from npusim.isa import records
from npusim.isa.machine import BITS, BLOCK, CACHE_LINE, COUNTER_LIMIT, Space
from npusim.isa.records import DST, Op
from npusim.isa.stream import Stream


def _counter(incident: Incident) -> Fault:
    stream, event = incident.stream, incident.event
    cross = stream.records()[: event["last"] + 1].view(records.CROSS.dtype)
    core, flag_id = cross[-1][["core", "flag_id"]].tolist()  # the latest repeat has the count, and the first the cores
    unseen = cross[max(event["last_other"], 0) :]
    ahead = int(((unseen["op"] == Op.CROSS_WAIT) & (unseen["core"] == core) & (unseen["flag_id"] == flag_id)).sum())
    sender = cross[(cross["op"] == Op.CROSS_SET) & (cross["signal"] == cross[event["number"]]["signal"])][-1]
    return fault(
        "cross-core-sync.counter",
        mention(sender["site"], "runs-ahead", core=stream.cores[sender["core"]]),
        mention(incident.site, "lags-behind", core=incident.core),
        outstanding=ahead,
        flag_id=flag_id,
        limit=COUNTER_LIMIT,
    )


def _unit_flag(incident: Incident) -> Fault:
    call = "mmad" if incident.record["op"] == Op.MMAD else "fixpipe"
    return fault("event.unit-flag", incident.later.mention, call=call)


def _freed(incident: Incident) -> Fault:
    later = incident.later
    return fault("queue.used-after-free", later.mention, mention(incident.other_site, "frees-it"), tensor=later.view)


def _reset(incident: Incident) -> Fault:
    view = incident.later.view
    related = mention(incident.other_site, "resets-it"), mention(view.site_id, "makes-tensor", tensor=view)
    return fault("queue.used-after-reset", incident.later.mention, *related, tensor=view)


def _not_flushed(incident: Incident) -> Fault:
    mentions, view = (incident.later.mention, incident.earlier.mention), incident.later.view
    core, site = incident.other_core, incident.other_site
    return fault("scalar-cache.not-flushed", *mentions, tensor=view, other_core=core, other_site=site)


def _stale_line(incident: Incident) -> Fault:
    later = incident.later
    return fault("scalar-cache.stale-line", later.mention, incident.earlier.mention, tensor=later.view)


def _shared_line(incident: Incident) -> Fault:
    mentions, buffer = (incident.later.mention, incident.earlier.mention), incident.later.buffer
    cores = sorted({incident.core, incident.other_core})
    return fault("scalar-cache.shared-line", *mentions, line_size=CACHE_LINE, buffer=buffer, cores=cores)


def _overlap(incident: Incident) -> Fault:
    source, target, vector = incident.later, incident.operand(DST), incident.record["op"] == Op.VECTOR
    written = naming.elements(target.view, target.start, target.end)
    both = mention(incident.site, "also-writes", access=source.mention.note, write=target.write, elements=written)
    at = naming.elements(source.view, incident.address, incident.address + BLOCK)
    if incident.kind == Event.READS_RESULT:
        accumulates = vector and not incident.record.view(records.VECTOR.dtype)["dst_repeat"]
        return fault("overlap.reads-result", both, elements=at, accumulates=accumulates)
    return fault("overlap.operands", both, elements=at, may_coincide=vector)


def _overwrites_itself(incident: Incident) -> Fault:
    target, op = incident.later, incident.record["op"]
    if op == Op.ND2NZ:
        nd = incident.record.view(records.ND2NZ.dtype)
        plain = nd["matrices"] == 1 and nd["dst_pitch"] == BLOCK
        remedy = phrase("widen-c0-stride", rows=nd["rows"]) if plain else phrase("widen-nz-strides")
        return fault("fractal.overwrites-itself", target.mention, tensor=target.view, remedy=remedy)
    remedy = phrase({Op.FIXPIPE: "widen-dst-stride", Op.LOAD_TRANSPOSED: "widen-gaps"}.get(op, "give-strides"))
    return fault("overlap.overwrites-itself", target.mention, tensor=target.view, remedy=remedy)


def _type(incident: Incident) -> Fault:
    later, earlier = incident.later, incident.earlier
    written, used = naming.type_name(earlier.record["dtype"]), naming.type_name(later.view.dtype)
    mentions = later.mention, mention(earlier.mention.site, "writes-as", dtype=written)
    return fault("type.written-as", *mentions, severity="warning", tensor=later.view, used=used, written=written)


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


def _operand_layout(incident: Incident) -> Fault:
    """A factor of an Mmad, which its load has left in another order."""
    later, mmad = incident.later, incident.record.view(records.MMAD.dtype)
    mentions, is_left = [later.mention, incident.earlier.mention], later.buffer.space == Space.L0A
    written = 16
    if incident.other_record["op"] == Op.COPY:
        copy = _filled_by(incident.stream, incident.other)
        written = _rows_apart(copy)
        mentions.append(mention(copy["site"], "writes-apart", rows=written))
    if is_left and mmad["m"] == 1:
        return fault("fractal.one-row", *mentions, tensor=later.view, k=int(mmad["k"]))
    read = 16 if is_left else -(-int(mmad["n"]) // 16) * 16
    return fault("fractal.factor-pitch", *mentions, tensor=later.view, written=written, read=read, is_left=is_left)


def _filled_by(stream: Stream, number: int) -> Any:
    """The Nd2Nz copy that wrote the first block of this load's source."""
    load, copies = stream.records()[number], stream.records()[:number].view(records.ND2NZ.dtype)
    offset = load["src"] - copies["dst"]
    group, row = np.divmod(offset, np.maximum(copies["dst_column"], 1))
    covers = (offset >= 0) & (group * BLOCK < copies["length"]) & (row < copies["rows"].astype(np.int64) * BLOCK)
    return stream.records()[np.flatnonzero((copies["op"] == Op.ND2NZ) & (copies["core"] == load["core"]) & covers)[-1]]


def _pitch(incident: Incident) -> Fault:
    later, earlier = incident.later, incident.earlier
    if later.buffer.space in (Space.L0A, Space.L0B):
        return _operand_layout(incident)
    written, read = _rows_apart(earlier.record), _rows_apart(later.record)
    mentions = later.mention, mention(earlier.mention.site, "writes-apart", rows=written)
    return fault("fractal.pitch", *mentions, tensor=later.view, written=written, read=read, space=later.buffer.space)


def _undefined_offset(incident: Incident) -> Fault:
    offsets, record = incident.later, incident.record
    addresses = np.arange(offsets.start, offsets.end, int(BITS[offsets.view.dtype]) // 8)
    origin = undefined_origin(
        incident.stream, incident.tainted, offsets.view, int(record["core"]), addresses, incident.number
    )
    mentions = offsets.mention, *origin.mentions
    return fault("undefined.gathered", *mentions, tensor=offsets.view, origin=origin.story, remedy=origin.fix)


def _overflow(incident: Incident) -> Fault:
    result = incident.operand(DST)
    element = naming.elements(result.view, incident.address, incident.address + 1)
    return fault("non-finite.on-the-way", result.mention, severity="note", elements=element)


def _not_equal(incident: Incident) -> Fault:
    source = incident.later
    element = naming.elements(source.view, incident.address, incident.address + 1)
    return fault("non-finite.not-equal", source.mention, severity="note", elements=element)


FAULTS: dict[int, Callable[[Incident], Fault]] = {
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
    Event.NAN_COMPARED: _not_equal,
    Event.OTHER_STORE: races.other_store,
    Event.MISSED_FLAG: races.missed_flag,
    Event.UNDEFINED_FLAG: races.undefined_flag,
    Event.OVERFLOW: _overflow,
}
