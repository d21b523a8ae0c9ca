"""Takes down all that a lead does to its launch, in terms of the numbers that it started from."""

import operator
import struct
import sys
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from npusim.asc.python.effects import LEDGER, REWRITTEN
from npusim.asc.python.terms import FAR, WIDEST, Formula, Term
from npusim.isa.machine import Space
from npusim.isa.records import SIZE
from npusim.isa.stream import Buffer, View
from npusim.lowering import scalar, system
from npusim.lowering.dtypes import DataType
from npusim.lowering.numbers import Word
from npusim.runtime.memory import Memories

MOST_RECORDS = 1 << 16
DOUBLE = struct.Struct("d")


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
    return Shift(count.formula.offset(shift and shift.offset, count, dtype.sizeof()), shift and shift.view)


class Signalling(NamedTuple):
    """A call that involves other cores. It answers nothing, so a repeat can make it again between its records."""

    site: int
    call: Callable[..., None]
    args: tuple[Any, ...]


class Read:
    """Of an element in GM that nothing has written. `known` has its record and its value."""

    __slots__ = ("address", "known", "memories", "number", "row")

    def __init__(self, memories: Memories, view: View, address: int) -> None:
        self.memories, self.row, self.number = memories, view.buffer.memory, -1
        """The last is that of its record, if this differs from one run to another."""
        self.fetch(view.id, address)

    def fetch(self, view: int, address: int) -> int:
        """As the function of a term: the element, or a float's bits."""
        self.address = address
        self.known: Any = scalar.read_constant(self.memories, self.memories.stream.views[view], address)
        if not self.known:
            return WIDEST
        value = self.known[1].value
        return value if type(value) is int else int.from_bytes(DOUBLE.pack(value), "little")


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
        index = core.name.number, core.name.number + blocks_ahead(core) * system.task_ratio(core)
        self.core, self.formula, self._impurities = core, Formula([index, *inputs]), core.impurities
        self.records = bytearray()
        self.stretches: list[Stretch] = []
        self.shifts: dict[int, Shift | None] = {}
        """By record: that of its operand in GM."""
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
            start, reserved = self._origin + self._first, [*core.buffers.items()][self._buffers :]
            buffers = [(buffer, since - start) for buffer, since in reserved]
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
        term = self.formula.derive(operator.mod, self.formula.inputs[0], Term(modulus or FAR))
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
        """Those of a helper that is repeated."""
        self._reads += [Read(self.core.launch.memories, view, address) for view, address in reads]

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
        memories, base = self.core.launch.memories, Term(view.start - offset.value)

        def number(base: int, offset: int) -> int:
            return int(memories.view(view.buffer, base + offset, view.dtype, view.site).id)

        return Shift(offset, self.formula.derive(number, base, offset))

    def read(self, view: View, shift: Shift | None, address: int) -> Term | None:
        """The element at this address has just been read. Returns its term, unless it is the same in every run."""
        read, derive = Read(self.core.launch.memories, view, address), self.formula.derive
        if self.core.stalled or not read.known:
            self.formula.close()
        if not self.formula.is_open:
            return None
        self._reads.append(read)
        self.shifts[number := self.issued - 1] = None
        if shift is None:
            return None
        read.number, base = number, address - shift.offset.value
        term = derive(
            lambda view, offset: read.fetch(view, base + offset), shift.view or Term(view.id), shift.offset,
            -WIDEST, WIDEST - 1,
        )  # fmt: skip
        if not self._is_followed():
            term.pin()
        return term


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
