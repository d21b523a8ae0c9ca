"""Takes down all that a lead does to its launch, in terms of the core's index."""

import operator
import struct
import sys
from collections.abc import Callable
from typing import Any, NamedTuple

from npusim.asc.python.effects import LEDGER, REWRITTEN
from npusim.asc.python.terms import FAR, Formula, Term
from npusim.isa.records import SIZE
from npusim.isa.stream import Buffer, View
from npusim.lowering import scalar
from npusim.lowering.core import Core
from npusim.lowering.dtypes import DataType
from npusim.lowering.numbers import Word
from npusim.lowering.tensors import Tensor

MOST_RECORDS = 1 << 16
MISSING = 1 << 64  # outside every type
DOUBLE = struct.Struct("d")


class Shift(NamedTuple):
    """How a tensor in GM differs from core to core."""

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


class Read(NamedTuple):
    """Of GM that nothing has written."""

    view: Term
    address: Term
    number: int = -1
    """That of its record, if this differs from core to core."""


class Stretch(NamedTuple):
    """What a core does between two signals."""

    records: range
    reads: list[Read]
    buffers: list[tuple[Buffer, int]]
    """Each with how many of the records come before it is reserved."""


class Lead:
    """Its records are numbered from its first, and those of its signals do not count."""

    def __init__(self, core: Core, sample: int) -> None:
        self.core, self.formula, self._escapes = core, Formula(core.name.number, sample), LEDGER.escapes
        self.records = bytearray()
        self.stretches: list[Stretch] = []
        self.signals: list[Signalling] = []
        self.shifts: dict[int, Shift | None] = {}
        """By record: that of its operand in GM."""
        self._reserved = 0
        self.resume()

    @property
    def issued(self) -> int:
        """The number of its next record."""
        return self.core.launch.executor.issued - self._origin

    def resume(self) -> None:
        """At its start, and after a signal."""
        launch, self._first = self.core.launch, len(self.records) // SIZE
        self._origin, self._turns = launch.executor.issued - self._first, launch.scheduler.turns
        self._copies: list[bytes] = []
        self._reads: list[Read] = []
        self._before = launch.executor.issued - launch.stream.staged
        launch.executor.tap = self._copy if self.formula.is_open else None

    def _copy(self, batch: bytes) -> None:
        self._copies.append(bytes(batch))  # before they run, which may leave results in them
        if self.issued > MOST_RECORDS:
            self.formula.close()
            self.core.launch.executor.tap = None

    def pause(self) -> None:
        """Before a signal, and at its end."""
        core, launch = self.core, self.core.launch
        launch.executor.tap = None
        if core.impurities or core.stalled or launch.scheduler.turns != self._turns or LEDGER.escapes != self._escapes:
            self.formula.close()
        if self.formula.is_open:
            self.records += b"".join([*self._copies, *core.pending])[self._before * SIZE :]
            start, reserved, self._reserved = self._origin + self._first, self._reserved, len(core.buffers)
            buffers = [(buffer, since - start) for buffer, since in [*core.buffers.items()][reserved:]]
            self.stretches.append(Stretch(range(self._first, len(self.records) // SIZE), self._reads, buffers))

    def _is_followed(self, depth: int) -> bool:
        """Whether a term may be handed to the caller so many frames up. Plain Python could tell it from an int."""
        return LEDGER.escapes == self._escapes and sys._getframe(depth + 1).f_code.co_consts[-1] is REWRITTEN

    def index(self, modulus: int = 0) -> Term:
        """For a call of the language that gives the core's index, or what is left of it."""
        term = self.formula.derive(operator.mod, self.formula.index, Term(modulus or FAR))
        if not self._is_followed(3):
            term.pin()
        return term

    def note(self, first: int, tensor: Any) -> None:
        """The records from `first` on have their operands in GM in this tensor."""
        if self.core.stalled:
            self.formula.close()
        if self.formula.is_open:
            self.shifts.update(dict.fromkeys(range(first, self.issued), tensor.shift))

    def note_reads(self, reads: list[tuple[View, int]]) -> None:
        """Those of a helper that is repeated."""
        self._reads += [Read(Term(view.id), Term(address)) for view, address in reads]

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
            return memories.view(view.buffer, base + offset, view.dtype, view.site).id

        return Shift(offset, self.formula.derive(number, base, offset))

    def read(self, tensor: Tensor, shift: Shift | None, address: int) -> Term | None:
        """The element at this address has just been read. Returns its term, unless all cores read the same."""
        memories, views, dtype = self.core.launch.memories, self.core.launch.stream.views, tensor.dtype
        if self.core.stalled or not scalar.read_constant(memories, tensor.view, address):
            self.formula.close()
        if not self.formula.is_open:
            return None
        view, number = Term(tensor.view.id), self.issued - 1
        self.shifts[number] = None
        if shift is None:
            self._reads.append(Read(view, Term(address)))
            return None

        def element(view: int, address: int) -> int:
            known = scalar.read_constant(memories, views[view], address)
            return _bits(known[1].value) if known else MISSING

        view, place = (
            shift.view or view,
            self.formula.derive(operator.add, Term(address - shift.offset.value), shift.offset),
        )
        self._reads.append(Read(view, place, number))
        term = self.formula.derive(element, view, place, -MISSING, MISSING - 1)
        if dtype.is_float() or not self._is_followed(3):
            term.pin()
        return term


def _bits(value: float) -> int:
    return value if isinstance(value, int) else int.from_bytes(DOUBLE.pack(value), "little")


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
