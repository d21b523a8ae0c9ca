"""What a lead has issued, for other runs of the same code to issue with their own addresses in GM."""

from typing import Any

import numpy as np

from npusim.asc.python.core import PythonCore
from npusim.asc.python.effects import LEDGER, Traits, is_plain_struct, with_helpers
from npusim.asc.python.structs import Struct
from npusim.asc.python.terms import Term
from npusim.asc.python.tracing import Lead, Rehearsal
from npusim.asc.repeats.keys import can_key
from npusim.isa.records import ANY, OPERANDS, SIZE, Op
from npusim.lowering.memo import HEADER
from npusim.runtime.executor import BATCH

WORD = np.dtype("<i8")


class Script:
    """Made once its lead has finished, with an open formula."""

    def __init__(self, lead: Lead) -> None:
        self.formula, self._records = lead.formula, lead.records
        self._reads = [read for stretch in lead.stretches for read in stretch.reads]
        self._moving = [
            (slice(read.number * SIZE + HEADER, (read.number + 1) * SIZE), read)
            for read in self._reads
            if read.number >= 0
        ]
        self._stretches, first = [], 0
        for records, reads, *rest in lead.stretches:
            parts = [slice(start * SIZE, min(start + BATCH, records.stop) * SIZE) for start in records[::BATCH]]
            self._stretches.append((parts, {read.row for read in reads}, slice(first, first + len(reads)), *rest))
            first += len(reads)
        issued = np.frombuffer(lead.records, ANY.dtype)
        in_gm = lead.core.launch.memories.views["memory"] > 0
        rows = {name: np.flatnonzero(in_gm[issued[f"{name}_view"]]).tolist() for name in OPERANDS}
        reads_all = np.count_nonzero(issued["op"] == Op.SCALAR_READ) == len(self._reads)
        if reads_all and all(lead.shifts.keys() >= {*each} for each in rows.values()):
            fields: dict[str, dict[int, Term]] = {}
            for name, numbers in rows.items():
                shifts = {row: shift for row in numbers if (shift := lead.shifts[row])}
                fields[name] = {row: shift.offset for row, shift in shifts.items()}
                fields[f"{name}_view"] = {row: shift.view for row, shift in shifts.items() if shift.view}
            self.formula.settle()
            self._locate(issued, {name: terms for name, terms in fields.items() if terms})
        else:  # some call that does not tell the lead has touched memory
            self.formula.close()

    def _locate(self, issued: np.ndarray, fields: dict[str, dict[int, Term]]) -> None:
        """Each field, in some records, holds a term plus a distance. All their bytes will be written in one go."""
        places: dict[Term, int] = {}
        self._which = np.array([places.setdefault(t, len(places)) for f in fields.values() for t in f.values()], int)
        self._terms, parts, done = [*places], [np.zeros((2, 0), int)], 0
        held = [np.zeros(0, WORD)]
        for name, terms in fields.items():
            rows, within = np.array([*terms])[:, None], np.arange(ANY.dtype[name].itemsize)
            words = np.arange(done, done := done + len(rows))[:, None]
            parts.append(
                np.reshape([rows * SIZE + ANY.offsets[name] + within, words * WORD.itemsize + within], (2, -1))
            )
            held.append(issued[name][rows[:, 0]])
        self._targets, self._sources = np.concatenate(parts, axis=1)
        self._distances = np.concatenate(held) - self._values()

    def _values(self) -> np.ndarray:
        return np.array([term.value for term in self._terms], WORD)[self._which]

    def follow(self, core: PythonCore) -> bool:
        """Issue it, for the inputs for which its formula has just held.

        False if the core's Python has to run after all: a read may give another value by now, or other cores a turn.
        """
        launch, whole = core.launch, memoryview(core.stamped(self._records))
        if self._terms:
            values = (self._values() + self._distances).view(np.uint8)
            np.frombuffer(whole, np.uint8)[self._targets] = values[self._sources]
        unwritten = launch.memories.unwritten.keys()
        for place, read in self._moving:
            whole[place] = read.known[0]
        addresses, known = [read.address for read in self._reads], [read.known for read in self._reads]
        for done, (parts, rows, reads, buffers, spaces, signal) in enumerate(self._stretches):
            if rows and not (unwritten >= rows and launch.scheduler.poll_quietly(addresses[reads])):
                if done:
                    core.rehearsal = Rehearsal(core, done, [word for _, word in known[: reads.start]])
                return False
            for space in spaces:
                launch.memories.open(core.id, space)
            for buffer, distance in buffers:
                launch.reserve(core.id, buffer, launch.executor.issued + distance)
            for part in parts:
                core.emit_whole(whole[part])
            if signal:
                core.site, call, args = signal
                call(core, *args)
        return True


def reads_plain_data(core: PythonCore, traits: Traits, values: list[Any]) -> bool:
    """Whether reading these values, and the globals that some code has read, can run no code of the author's."""
    cleared = core.repeats.setdefault((reads_plain_data, LEDGER.escapes), set())
    unchecked = {*with_helpers(traits, that_have_run=True)} - cleared
    outer = [read() for each in unchecked for read in each.outer.values()]
    if not can_key(tuple(outer)) or any(isinstance(v, Struct) and not is_plain_struct(type(v)) for v in values + outer):
        return False
    cleared |= unchecked
    return True
