"""A call of a helper that repeats an earlier one, on any core, issues that one's records with its own GM addresses."""

import contextlib
import functools
import operator
import struct
from collections.abc import Callable, Hashable
from typing import Any

from npusim.asc.python.core import CURRENT, PythonCore, here
from npusim.asc.python.effects import LEDGER, PER_CORE, Traits
from npusim.asc.python.recording import Recording, note_reads, signal
from npusim.asc.python.scalars import Scalar, pinned
from npusim.asc.repeats.keys import Shape, Unkeyable, hides_code, is_data, key_of, must_run, shape_of
from npusim.isa import records
from npusim.isa.stream import View
from npusim.lowering import memo

LEAST_CALLS = 5  # in a helper's source, and records from its call: below that, running it is as quick
# A site is given up once its credit is gone. A call that is kept costs 1.
CREDIT, FOR_A_REPEAT, FOR_A_FAILURE = 160, 2, 40
Values = tuple[Any, ...]


class Reading:
    """What the calls at one site have read so far, besides their arguments: fields of structs, globals, the core."""

    def __init__(self, traits: frozenset[Traits] = frozenset(), credit: int = CREDIT, pins: bool = False) -> None:
        self.traits, self.credit = traits, credit
        self.pins = pins
        """Whether a lead has made a call that put no term into an address or a result. Leads then pin its terms."""
        self._readers = [reader for each in traits for reader in each.outer.values()]
        self.per_core = PER_CORE in traits
        self._attributes = set[str]().union(*(each.attributes for each in traits))
        self._fields: dict[type, list[str]] = {}

    def key(self, core: PythonCore, shape: Shape, values: Values) -> Hashable:
        """Of what that is now."""
        data = [*map(operator.call, self._readers)]
        for index in shape.structs:
            held, kind = vars(values[index]), type(values[index])
            if (fields := self._fields.get(kind)) is None:
                if hides_code(kind, self._attributes):
                    raise Unkeyable
                fields = self._fields[kind] = [name for name in kind.struct_fields if name in self._attributes]
            if len(held) != len(kind.struct_fields):
                raise Unkeyable
            data += map(pinned, map(held.get, fields)) if core.lead and self.pins else map(held.get, fields)
        return self, self.per_core and core.id, key_of(tuple(data))


Addresses = list[tuple[int, int, int]]
"""For each operand in GM: its place in some records, the argument that it lies in, and how far into that."""


class Outcome:
    """All that a call did. Most are never repeated, so its records are not looked into until it is."""

    def __init__(self, core: PythonCore, recording: Recording, shape: Shape, values: Values, result: Any) -> None:
        self.parts, self.signals, self.reads, self.result = recording.parts, recording.signals, recording.reads, result
        self.registers, self.flags = core.registers, core.flags.save()
        self.queues = [(index, values[index]._queue.save()) for index in shape.queues]
        self._tensors = [(index, values[index].view, values[index].address) for index in shape.tensors]
        self.addresses: list[Addresses] | None = None
        self.anchors: set[tuple[int, int | None, int]] = set()
        """An argument whose address must stay as it was: from that of another on its view, or from 0 if it is read."""

    def locate(self, core: PythonCore) -> list[Addresses]:
        """Those of each part; none at all if an operand lies in no argument."""
        read, parts = {view for view, _ in self.reads}, list[Addresses]()
        for issued in self.parts:
            parts.append([])
            for place, view, address in memo.operands_in_gm(core, issued):
                if not (holders := [(index, start) for index, own, start in self._tensors if own is view]):
                    return []
                (first, start), *others = holders
                parts[-1].append((place, first, address - start))
                self.anchors |= {(other, first, own - start) for other, own in others}
                if view in read:
                    self.anchors.add((first, None, start))
        return parts


def remembering(helper: Callable[..., Any], traits: Traits) -> Callable[..., Any]:
    """What other kernels should call in its place."""
    if traits.calls < LEAST_CALLS or traits.always_has_effect:
        return helper

    def call(*args: Any, **named: Any) -> Any:
        if CURRENT.get(None) is None:  # host code uses helpers for their arithmetic
            return helper(*args, **named)
        core = here()
        site = core.site
        reading = core.repeats.get(site) or core.repeats.setdefault(site, Reading())
        if reading.credit <= 0 or must_run(core):
            return helper(*args, **named)
        if core.lead and reading.pins:
            args = (*(pinned(value) if type(value) is Scalar else value for value in args),)
        values = (*args, *named.values())
        shape = shape_of(*map(type, values))
        try:
            state = call, shape, *named, *map(operator.call, shape.shallow_keyers, values), core.flags.save()
            outcome = core.known.get((state, reading.key(core, shape, values)))
        except Unkeyable:
            reading.credit, outcome, state = reading.credit - FOR_A_FAILURE, None, ()
        if outcome and _repeat(core, outcome, values):
            reading.credit += FOR_A_REPEAT
            if core.recordings:
                LEDGER.entered |= reading.traits
            if core.lead and reading.per_core:
                core.lead.index(0).pin()
            return outcome.result
        work = functools.partial(helper, *args, **named)
        return _learn(core, site, state, shape, values, work) if state else work()

    return call


def _repeat(core: PythonCore, outcome: Outcome, values: Values) -> bool:
    if outcome.addresses is None:
        outcome.addresses = outcome.locate(core)
    if not (parts := outcome.addresses):
        return False
    for index, other, gap in outcome.anchors:
        address, shift = (0, None) if other is None else (values[other].address, values[other].shift)
        if values[index].address - address != gap or values[index].shift != shift:
            return False
    batches = [*map(core.stamped, outcome.parts)]
    try:
        for batch, part in zip(batches, parts, strict=True):
            for place, index, distance in part:
                memo.ADDRESS.pack_into(batch, place, values[index].address + distance)
    except struct.error:
        return False
    if outcome.reads and not _read_again(core, outcome.reads):
        return False
    for batch, part, (site, call, args) in zip(batches, parts, outcome.signals, strict=False):
        _issue(core, batch, part, values)
        core.site = site
        signal(core, call, *args)
    core.flags.load(outcome.flags)
    for index, saved in outcome.queues:
        values[index]._queue.load(saved)
    if core.registers is not outcome.registers:
        core.load(outcome.registers)
    _issue(core, batches[-1], parts[-1], values)
    return True


def _issue(core: PythonCore, batch: bytearray, part: Addresses, values: Values) -> None:
    if lead := core.lead:
        lead.shifts |= {lead.issued + place // records.SIZE: values[index].shift for place, index, _ in part}
    core.emit_whole(batch)


def _read_again(core: PythonCore, reads: list[tuple[View, int]]) -> bool:
    """Count them, unless one could give another value now."""
    scheduler, unwritten = core.launch.scheduler, core.launch.memories.unwritten
    addresses = [address for view, address in reads if view.buffer.memory in unwritten]
    if len(addresses) < len(reads) or not core.uses_cache or not scheduler.poll_quietly(addresses):
        return False
    if core.lead:
        core.lead.note_reads(reads)
    note_reads(core, reads)
    return True


def _learn(core: PythonCore, site: int, state: Hashable, shape: Shape, values: Values, work: Callable[[], Any]) -> Any:
    """Run the helper, and keep its outcome if it did nothing else."""
    known, recording, formula = core.known, Recording(core), core.lead and core.lead.formula
    uses, offsets = (formula.uses, formula.offsets) if formula else (0, 0)
    entered, LEDGER.entered = LEDGER.entered, set()
    try:
        result = work()
    finally:
        whole = recording.finish()
        traits, LEDGER.entered = frozenset(LEDGER.entered), LEDGER.entered | entered
    reading = core.repeats[site]
    if formula and formula.uses != uses:  # a repeat would leave those terms out
        reading.pins |= whole and formula.offsets == offsets and is_data(result) and formula.is_open
        return result
    reading.credit -= FOR_A_FAILURE
    if whole and is_data(result) and sum(map(len, recording.parts)) >= LEAST_CALLS * records.SIZE:
        if not traits <= reading.traits:
            reading = core.repeats[site] = Reading(reading.traits | traits, reading.credit, reading.pins)
        with contextlib.suppress(Unkeyable):
            key, outcome = (state, reading.key(core, shape, values)), Outcome(core, recording, shape, values, result)
            core.cores.remember(known, key, outcome)
            reading.credit += FOR_A_FAILURE - 1
    return result
