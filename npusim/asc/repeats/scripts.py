"""What a lead has issued, for other runs of the same code to issue with their own addresses in GM."""

from collections.abc import Sequence
from typing import Any, Generic, TypeVar

import numpy as np

from npusim.asc.python.core import PythonCore
from npusim.asc.python.effects import LEDGER, Traits, is_plain_struct, with_helpers
from npusim.asc.python.structs import Struct
from npusim.asc.python.terms import CONSTANT, GIVEN, Term
from npusim.asc.python.tracing import Lead, Rehearsal
from npusim.asc.repeats import programs
from npusim.asc.repeats.keys import can_key
from npusim.asc.repeats.programs import Program
from npusim.isa.records import ANY, OPERANDS, SIZE, Op
from npusim.lowering.dtypes import BY_CODE
from npusim.lowering.numbers import Word, decode
from npusim.runtime.executor import BATCH

T = TypeVar("T")


def script_of(lead: Lead, results: Sequence[Term | int] = ()) -> "Script | None":
    """For a lead that has finished. None if it has failed, or if a call has touched memory without telling it."""
    if not lead.formula.is_open:
        return None
    issued, in_gm = np.frombuffer(lead.records, ANY.dtype), lead.core.launch.memories.views["memory"] > 0
    rows = {name: np.flatnonzero(in_gm[issued[f"{name}_view"]]).tolist() for name in OPERANDS}
    reads = sum(len(stretch.reads) for stretch in lead.stretches)
    if np.count_nonzero(issued["op"] == Op.SCALAR_READ) != reads or set().union(*rows.values()) - lead.shifts.keys():
        lead.formula.close()
        return None
    return Script(lead, rows, results)


class Script:
    """`rows` has the records with an operand in GM, by its name. `results` are numbers that the run leaves."""

    def __init__(self, lead: Lead, rows: dict[str, list[int]], results: Sequence[Term | int]) -> None:
        self._formula = lead.formula
        self._steps = [(*term.step, term.low, term.high, term.value) for term in lead.formula.terms]
        reads = [read for stretch in lead.stretches for read in stretch.reads]
        lines = [
            (read.number * SIZE, (buffer := read.view.buffer).start, buffer.end, buffer.memory)
            for read in reads
            if read.number >= 0
        ]
        self._types = [BY_CODE[read.view.dtype] for read in reads]
        wanted = [*(read.address for read in reads), *(read.element for read in reads), *results]
        self._wanted = np.array([*map(self._step, wanted)], int)
        self._bindings = [
            (self._step(number), self._step(offset), view.start - offset.value, view)
            for view, offset, number in lead.bindings
        ]
        patches = self._patches(lead, rows)
        self.program, self._length = Program(self._steps, patches, lines, lead.records), len(lead.records)
        self._stretches: list[Any] = []
        first = 0
        for records, reads, *rest in lead.stretches:
            parts = [slice(start * SIZE, min(start + BATCH, records.stop) * SIZE) for start in records[::BATCH]]
            tables = {read.view.buffer.memory for read in reads}
            self._stretches.append((parts, tables, slice(first, first + len(reads)), *rest))
            first += len(reads)
        del self._steps, self._formula
        lead.formula.close()

    def _step(self, term: Term | int) -> int:
        """Anything but a term of this lead is a constant."""
        if isinstance(term, Term) and term.formula is self._formula:
            return term.number
        value = term if isinstance(term, int) else term.value
        self._steps.append((GIVEN, CONSTANT, 0, CONSTANT, 0, value, value, value))
        return len(self._steps) - 1

    def _patches(self, lead: Lead, rows: dict[str, list[int]]) -> list[tuple[int, int, int, int]]:
        patches, issued = [], np.frombuffer(lead.records, ANY.dtype)
        steps = {
            shift: (self._step(shift.offset), shift.offset.value, self._step(shift.view) if shift.view else -1)
            for shift in dict.fromkeys(lead.shifts.values())
            if shift
        }
        for name, numbers in rows.items():
            place = ANY.offsets[name]
            for row, address in zip(numbers, issued[name][numbers].tolist(), strict=True):
                if shift := lead.shifts[row]:
                    step, offset, view = steps[shift]
                    patches.append((row * SIZE + place, step, address - offset, view))
        return patches

    def follow(self, core: PythonCore) -> list[int] | None:
        """Issue it, for the inputs for which its program has just held, and return its results.

        None if the core's Python has to run after all: a read may give another value by now, or other cores a turn; or
        host code has run during a signal.
        """
        launch, values, batch = core.launch, self.program.values, np.empty(self._length, np.uint8)
        for number, offset, base, view in self._bindings:
            values[number] = launch.memories.view(view.buffer, base + int(values[offset]), view.dtype, view.site).id
        programs.write_records(self.program.address, batch, core.id)
        whole, found, count = batch.data, values[self._wanted].tolist(), len(self._types)
        unwritten, escapes = launch.memories.unwritten.keys(), LEDGER.escapes
        for done, (parts, tables, reads, buffers, spaces, signal) in enumerate(self._stretches):
            is_current = LEDGER.escapes == escapes and unwritten >= tables
            if not is_current or (tables and not launch.scheduler.poll_quietly(found[reads])):
                if done:
                    elements = zip(found[count : count + reads.start], self._types, strict=False)
                    core.rehearsal = Rehearsal(core, done, [Word(decode(*element)) for element in elements])
                return None
            for space in spaces:
                launch.memories.open(core.id, space)
            core.reserve_again(buffers)
            for part in parts:
                core.emit_whole(whole[part])
            if signal:
                core.site, call, args = signal
                call(core, *args)
        return found[2 * count :]


class Shelf(Generic[T]):
    """Scripts for the same code from the same state, each with a note. The oldest make room."""

    def __init__(self, most: int) -> None:
        self.entries: list[tuple[Script, T]] = []
        self._most, self._programs = most, np.zeros(0, np.int64)

    def add(self, script: Script, note: T) -> None:
        """The latest are tried first."""
        self.entries = [(script, note), *self.entries][: self._most]
        self._programs = np.array([script.program.address for script, _ in self.entries], np.int64)

    def find(self, inputs: list[int]) -> tuple[Script, T] | None:
        """One whose path a run from these inputs would take. It must be followed before the next search."""
        place = programs.first_that_holds(self._programs, np.array(inputs, np.int64)) if self.entries else -1
        return self.entries[place] if place >= 0 else None


def reads_plain_data(core: PythonCore, traits: Traits, values: list[Any]) -> bool:
    """Whether reading these values, and the globals that some code has read, can run no code of the author's."""
    cleared = core.repeats.setdefault((reads_plain_data, LEDGER.escapes), set())
    unchecked = {*with_helpers(traits, that_have_run=True)} - cleared
    outer = [read() for each in unchecked for read in each.outer.values()]
    if not can_key(tuple(outer)) or any(isinstance(v, Struct) and not is_plain_struct(type(v)) for v in values + outer):
        return False
    cleared |= unchecked
    return True
