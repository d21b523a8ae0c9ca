"""Takes down all that a lead does to its launch, in terms of the numbers that it started from."""

import sys
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from npusim.asc.python.effects import LEDGER, REWRITTEN
from npusim.asc.python.terms import CONSTANT, FAR, GIVEN, READ, Formula, Term
from npusim.isa.machine import Space
from npusim.isa.records import SIZE
from npusim.isa.stream import Buffer, View
from npusim.lowering import scalar, system
from npusim.lowering.dtypes import BY_CODE, DataType
from npusim.lowering.numbers import Word

MOST_RECORDS = 1 << 16


class Shift(NamedTuple):
    """How a tensor in GM differs from one run to another."""

    offset: Term
    """In bytes: a part of its address."""
    view: Term | None = None
    """The number of its view, if that starts at such an address."""


def shifted(shift: Shift | None, count: Term, dtype: DataType) -> Shift | None:
    """That of a tensor which starts `count` elements later."""
    if dtype.bitwidth % 8:
        count.pin()
        return shift
    formula = count.formula
    formula.offsets += 1
    offset = formula.derive("mul", count, dtype.bitwidth // 8)
    return Shift(formula.derive("add", shift.offset, offset), shift.view) if shift else Shift(offset)


class Signalling(NamedTuple):
    """A call that involves other cores. It answers nothing, so a repeat can make it again between its records."""

    site: int
    call: Callable[..., None]
    args: tuple[Any, ...]


class Read(NamedTuple):
    """Of an element in GM that nothing has written."""

    view: View
    address: Term | int
    element: Term | int
    """Its bits, with their sign if it is an integer."""
    number: int = -1
    """That of its record, if the address is a term."""


class Stretch(NamedTuple):
    """What a core does up to a signal, or to the end."""

    records: range
    reads: list[Read]
    buffers: list[tuple[Buffer, int]]
    """Each with how many of the records come before it is reserved."""
    spaces: list[Space]
    """The memories that it is the first to use."""
    signal: Signalling | None


def blocks_ahead(core: Any) -> int:
    """Far enough on for other work, at a distance that few periods divide. The last block often has less work."""
    left = core.launch.grid.blocks - core.name.block - 1
    return next((prime for prime in (17, 13, 11, 7, 5, 3) if prime < left * 3 / 4), 1)


class Lead:
    """Starts when it is made. Its records are numbered from its first, and those of its signals do not count.

    Its formula's first input is the core's index. `inputs` has the value and the sample of each other one.
    """

    def __init__(self, core: Any, inputs: Sequence[tuple[int, int]] = ()) -> None:
        index = core.name.number, core.name.number + (blocks_ahead(core) + 1) * system.task_ratio(core) - 1
        self.core, self.formula, self._impurities = core, Formula([index, *inputs]), core.impurities
        self.inputs = self.formula.inputs
        self.records = bytearray()
        self.stretches: list[Stretch] = []
        self.shifts: dict[int, Shift | None] = {}
        """By record: that of its operand in GM."""
        self.bindings: list[tuple[View, Term, Term]] = []
        """The views that it has made at shifted addresses, each with that offset and with the term of its number."""
        self.has_effect = False
        core.cores.at_end.append(self.formula.forget)
        LEDGER.leads += not core.has_led
        core.lead, core.has_led = self, True
        self.resume()

    @property
    def issued(self) -> int:
        """The number of its next record."""
        return int(self.core.launch.executor.issued - self._origin)

    def resume(self) -> None:
        """At its start, and after a signal."""
        core, launch, self._first = self.core, self.core.launch, len(self.records) // SIZE
        self._origin, self._before = launch.executor.issued - self._first, launch.executor.waiting
        self._turns, self._effects, self._escapes = launch.scheduler.turns, LEDGER.effects, LEDGER.escapes
        self._buffers, self._opened = len(core.buffers), len(launch.memories.opened)
        self._copies: list[bytes] = []
        self._reads: list[Read] = []
        launch.executor.tap = self._copy if self.formula.is_open else None

    def _copy(self, batch: bytes) -> None:
        self._copies.append(bytes(batch))  # before they run, which may leave results in them
        if self.issued > MOST_RECORDS:
            self.formula.close()
            self.core.launch.executor.tap = None

    def pause(self, signal: Signalling | None) -> None:
        """Before a signal."""
        core, launch = self.core, self.core.launch
        launch.executor.tap = None
        self.has_effect |= LEDGER.effects != self._effects
        counts = core.impurities, launch.scheduler.turns, LEDGER.escapes
        if core.stalled or counts != (self._impurities, self._turns, self._escapes):
            self.formula.close()
        if self.formula.is_open:
            self.records += b"".join([*self._copies, *core.pending])[self._before * SIZE :]
            buffers = core.reserved_after(self._buffers, self._origin + self._first)
            spaces = launch.memories.open_on(core.id) if len(launch.memories.opened) != self._opened else []
            issued = range(self._first, len(self.records) // SIZE)
            self.stretches.append(Stretch(issued, self._reads, buffers, spaces, signal))

    def finish(self) -> None:
        """If its formula is still open then, all is taken down."""
        self.pause(None)
        self.core.lead = None

    def _is_followed(self) -> bool:
        """Whether the call of the language may hand a term to its caller. Plain Python could tell it from an int."""
        return LEDGER.escapes == self._escapes and sys._getframe(4).f_code.co_consts[-1] is REWRITTEN

    def index(self, modulus: int) -> Term:
        """For a call of the language that gives the core's index, or what is left of it."""
        term = self.formula.derive("mod", self.inputs[0], modulus or FAR)
        if not self._is_followed():
            term.pin()
        return term

    def note(self, first: int, shift: Shift | None) -> None:
        """The records from `first` on have their operands in GM in a tensor with this shift."""
        if self.core.stalled:
            self.formula.close()
        if self.formula.is_open:
            self.shifts.update(dict.fromkeys(range(first, self.issued), shift))

    def note_reads(self, reads: list[tuple[View, int]]) -> None:
        """At addresses that are the same in every run."""
        for view, address in reads:
            self._reads.append(Read(view, address, element := self._element(view, address)))
            if abs(element) > FAR:
                self.formula.close()

    def repeat(self, length: int, times: int) -> None:
        """The last `length` records are about to be issued so many more times, at other addresses."""
        if (end := self.issued) + length * times > MOST_RECORDS:
            self.formula.close()
        for number in range(end - length, end) if self.formula.is_open else ():
            if number in self.shifts:
                later = range(number + length, end + length * times, length)
                self.shifts.update(dict.fromkeys(later, self.shifts[number]))

    def bind(self, view: View, offset: Term) -> Shift:
        """That of a tensor whose view has just been made."""
        self.bindings.append((view, offset, number := self.formula.add((GIVEN, CONSTANT, 0, CONSTANT, 0), view.id, 0)))
        return Shift(offset, number)

    def _element(self, view: View, address: int) -> int:
        dtype, values = BY_CODE[view.dtype], self.core.launch.memories.storage[view.buffer.memory]["values"]
        return int.from_bytes(values.data[address : address + dtype.sizeof()], "little", signed=_is_signed(dtype))

    def read(self, view: View, shift: Shift | None, address: int) -> Term | None:
        """The element at this address has just been read. Returns its term, unless it is the same in every run."""
        memories, formula, dtype = self.core.launch.memories, self.formula, BY_CODE[view.dtype]
        if self.core.stalled or address % dtype.sizeof() or not scalar.read_constant(memories, view, address):
            formula.close()
        if not formula.is_open:
            return None
        self.shifts[number := self.issued - 1] = shift
        if shift is None:
            self.note_reads([(view, address)])
            return None
        buffer, size = view.buffer, dtype.sizeof()
        place = formula.derive("add", shift.offset, address - shift.offset.value)
        wrapped = (place.sample - buffer.start) % (buffer.end - buffer.start)  # so it stays in its column of a table
        place.sample = min(buffer.start + wrapped, buffer.end - size)
        place.keep_within(buffer.start, buffer.end - size)
        host, size = int(memories.table["values"][buffer.memory]), -size if _is_signed(dtype) else size
        step = READ, place.number, host, CONSTANT, size
        term = formula.add(step, self._element(view, address), self._element(view, place.sample), -FAR * (size < 0))
        self._reads.append(Read(view, place, term, number))
        if not self._is_followed():
            term.pin()
        return term


def _is_signed(dtype: DataType) -> bool:
    return dtype.is_int() and dtype.is_signed()


class Rehearsal:
    """Brings a core's own Python to where a script has left the core. Until then, nothing that it issues counts."""

    def __init__(self, core: Any, signals: int, words: list[Word]) -> None:
        self._core, self._signals, self._words = core, signals, iter(words)
        core.pending = []

    def read(self) -> Word:
        """The element as it was then."""
        scalar.use_cache(self._core)
        return next(self._words)

    def signal(self) -> None:
        """It has been made already."""
        self._signals -= 1
        if not self._signals:
            self._core.pending, self._core.rehearsal = self._core.launch.executor.pending, None
