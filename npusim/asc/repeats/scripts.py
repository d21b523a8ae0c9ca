"""A core that would take the path of an earlier one issues that one's records, with its own addresses in GM."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from npusim.asc.python.core import PythonCore
from npusim.asc.python.effects import LEDGER, Traits, with_helpers
from npusim.asc.python.terms import Formula, Term
from npusim.asc.python.tracing import Lead, Rehearsal
from npusim.asc.repeats.keys import can_key, hides_code, must_run
from npusim.isa import records
from npusim.isa.machine import Space
from npusim.lowering import memo, scalar, system
from npusim.lowering.numbers import Word
from npusim.runtime.executor import BATCH

LEAST_CORES = 3  # of a kind that are yet to start, for a lead to be worth its cost
SHARE = 8  # at first, one core in so many may lead; each that follows allows one more
MOST_SCRIPTS = 8  # for each kind of core


class Column(NamedTuple):
    """A field of some records, which holds a term plus a distance."""

    name: str
    rows: np.ndarray
    terms: np.ndarray
    """Their places in a Script's own list."""
    distances: np.ndarray


class Script:
    """What a lead has done."""

    def __init__(self, lead: Lead) -> None:
        self._lead, self._terms = lead, dict[Term, int]()
        self._columns: list[Column] = []
        self.is_whole = False
        """Whether the lead has accounted for each read, and for each operand in GM."""
        issued = np.frombuffer(lead.records, records.ANY.dtype)
        in_gm = lead.core.launch.memories.views["memory"] > 0
        for name in records.OPERANDS:
            rows = np.flatnonzero(in_gm[issued[f"{name}_view"]]).tolist()
            if not lead.shifts.keys() >= {*rows}:
                return
            shifts = {row: shift for row in rows if (shift := lead.shifts[row])}
            self._add(issued, name, {row: shift.offset for row, shift in shifts.items()})
            self._add(issued, f"{name}_view", {row: shift.view for row, shift in shifts.items() if shift.view})
        reads = np.count_nonzero(issued["op"] == records.Op.SCALAR_READ)
        self.is_whole = reads == sum(len(stretch.reads) for stretch in lead.stretches)

    def _add(self, issued: np.ndarray, name: str, terms: dict[int, Term]) -> None:
        if terms:
            places = np.array([self._terms.setdefault(term, len(self._terms)) for term in terms.values()])
            rows = np.array([*terms])
            self._columns.append(Column(name, rows, places, issued[name][rows] - self._values()[places]))

    def _values(self) -> np.ndarray:
        return np.array([term.value for term in self._terms])

    def suits(self, core: PythonCore) -> bool:
        """Whether this core would do the same. If so, it must `follow` before another asks."""
        return self._lead.formula.holds_for(core.name.number)

    def follow(self, core: PythonCore) -> bool:
        """False if the core has to run after all, since a read may give another value now, or others a turn."""
        lead, launch, batch = self._lead, core.launch, bytearray(self._lead.records)
        issued, values = np.frombuffer(batch, records.ANY.dtype), self._values()
        issued["core"] = core.id
        for name, rows, terms, distances in self._columns:
            issued[name][rows] = values[terms] + distances
        if (reads := self._read(core, batch)) is None:
            return False
        whole, unwritten = memoryview(batch), launch.memories.unwritten
        for done, (stretch, (rows, addresses, _)) in enumerate(zip(lead.stretches, reads, strict=True)):
            if addresses:
                if not (unwritten.keys() >= rows and launch.scheduler.poll_quietly(addresses)):
                    if done:
                        core.rehearsal = Rehearsal(core, done, [word for *_, words in reads[:done] for word in words])
                    return False
                launch.memories.open(core.id, Space.GM)
            for buffer, distance in stretch.buffers:
                launch.reserve(core.id, buffer, launch.executor.issued + distance)
            for start in stretch.records[::BATCH]:
                core.emit_whole(whole[start * records.SIZE : min(start + BATCH, stretch.records.stop) * records.SIZE])
            if done < len(lead.signals):
                core.site, call, args = lead.signals[done]
                call(core, *args)
        return True

    def _read(self, core: PythonCore, batch: bytearray) -> list[tuple[set[int], list[int], list[Word]]] | None:
        """For each stretch: the allocations that it reads, and its addresses and elements. Their records go in."""
        memories, views, reads = core.launch.memories, core.launch.stream.views, []
        for stretch in self._lead.stretches:
            rows, addresses, words = set(), [], []
            for view, address, number in stretch.reads:
                if not (known := scalar.read_constant(memories, views[view.value], address.value)):
                    return None
                if number >= 0:
                    batch[number * records.SIZE + memo.HEADER : (number + 1) * records.SIZE] = known[0]
                rows.add(views[view.value].buffer.memory)
                addresses.append(address.value)
                words.append(known[1])
            reads.append((rows, addresses, words))
        return reads


class _Kind:
    """The cube cores of a launch, or its vector cores."""

    def __init__(self, cores: int) -> None:
        self.unstarted, self.credit, self.has_lead = cores, 2 + cores // SHARE, False
        self.scripts: list[Script] = []


class Scripts:
    """Those of one launch. `kernel` runs a core's Python, with these `arguments`. Without `traits`, every core does."""

    def __init__(
        self, kernel: Callable[[PythonCore], None], traits: Traits | None, arguments: Callable[[], tuple[Any, ...]]
    ) -> None:
        self._kernel, self._traits, self._arguments, self._escapes = kernel, traits, arguments, LEDGER.escapes
        self._kinds: dict[bool, _Kind] = {}
        self._formulas: list[Formula] = []
        self._pure: set[Traits] = set()

    def close(self) -> None:
        """The launch has ended. Terms have cycles, which would otherwise wait for a collection."""
        for formula in self._formulas:
            formula.close()

    def run(self, core: PythonCore) -> None:
        """Issue all the records of a core."""
        if not self._traits or LEDGER.escapes != self._escapes or must_run(core):
            return self._kernel(core)
        if (kind := self._kinds.get(core.cube)) is None:
            kind = self._kinds[core.cube] = _Kind(len(core.launch.cores_of_kind(core.cube)))
        kind.unstarted -= 1
        if script := next((script for script in kind.scripts if script.suits(core)), None):
            kind.credit += 1
            kind.scripts.sort(key=lambda each: each is not script)
            return None if script.follow(core) else self._kernel(core)
        if kind.has_lead or kind.credit <= 0 or kind.unstarted < LEAST_CORES:
            return self._kernel(core)
        kind.credit, kind.has_lead = kind.credit - 1, True
        if script := self._lead(core):
            kind.scripts, kind.has_lead = [script, *kind.scripts][:MOST_SCRIPTS], False
        return None

    def _lead(self, core: PythonCore) -> Script | None:
        lead = core.lead = Lead(core, _sample(core))
        self._formulas.append(lead.formula)
        LEDGER.leads += 1
        try:
            self._kernel(core)
        finally:
            LEDGER.leads -= 1
            lead.pause()
        return script if lead.formula.is_open and self._is_pure() and (script := Script(lead)).is_whole else None

    def _is_pure(self) -> bool:
        """Whether all that the kernel has read is plain data, so that reading it ran no code of the author's."""
        assert self._traits
        arguments, unchecked = self._arguments(), {*with_helpers(self._traits, that_have_run=True)} - self._pure
        outer = [read() for traits in unchecked for read in traits.outer.values()]
        attributes = set[str]().union(*(traits.attributes for traits in unchecked))
        if not can_key((*arguments, *outer)) or any(hides_code(type(each), attributes) for each in arguments):
            return False
        self._pure |= unchecked
        return True


def _sample(core: PythonCore) -> int:
    """A core far enough on to have other work, at a distance that few periods divide. The last often has less."""
    blocks = core.launch.grid.blocks - core.name.block - 1
    distance = next((prime for prime in (17, 13, 11, 7, 5, 3) if prime < blocks * 3 / 4), 1)
    return core.name.number + distance * system.task_ratio(core)
