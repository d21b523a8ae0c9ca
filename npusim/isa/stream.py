"""The records of one launch, with the tables that they point into."""

import tempfile
from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import IO, Any, NamedTuple

import numpy as np

from npusim import recycling
from npusim.isa import records
from npusim.isa.machine import Space, Type

ARENA_BYTES = 1 << 25


class Location(NamedTuple):
    """A line of the author's source, with its text."""

    file: str
    line: int
    source: str


class Site(ABC):
    """A call in the author's kernel, reached by one chain of callers."""

    id: int
    """Its number, once a Stream has it."""

    @property
    @abstractmethod
    def locations(self) -> tuple[Location, ...]:
        """The call itself, then its callers."""

    @property
    @abstractmethod
    def subject(self) -> str:
        """The author's name for what the call makes or sets up; empty if it has none."""


class CoreName(NamedTuple):
    """Which core of a launch it is."""

    cube: bool
    block: int
    number: int
    """Among the cores of its kind: what `get_block_idx` gives there."""

    def __str__(self) -> str:
        return f"{'cube' if self.cube else 'vector'} core {self.number}"


@dataclass(slots=True, eq=False)
class Buffer:
    """Bytes with one owner: an argument, a TBuf, one buffer of a queue, or a tensor placed by hand."""

    id: int
    space: Space
    start: int
    end: int
    site: Site | None
    label: str = ""
    """An argument's name, or what tells the buffers of one queue apart."""
    memory: int = -1
    """For an argument, the allocation in GM that it lies in. Arguments that overlap share one."""
    queued: bool = False
    generation: int = -1
    """How often the core's TPipe had been reset when it made this buffer; -1 if no TPipe did."""
    position: int = 0
    """The TPosition that the author named."""

    @property
    def site_id(self) -> int:
        """0 if no call made it."""
        return self.site.id if self.site else 0

    @property
    def name(self) -> str:
        """What the author calls it."""
        return self.label if not (self.site and self.site.id) else (self.site.subject or "buffer") + self.label


@dataclass(slots=True, eq=False)
class View:
    """A buffer under one of the author's names, with element 0 at `start`."""

    id: int
    buffer: Buffer
    start: int
    dtype: Type
    site: Site | None
    extent: tuple[int, int] | None = None
    """The bytes that the author gave the tensor, where they are just a part of its buffer."""
    by_pointer: bool = False
    """It is reached through a plain pointer, which the compiler's auto-sync does not follow."""

    @property
    def site_id(self) -> int:
        """0 if no call made it."""
        return self.site.id if self.site else 0

    @property
    def name(self) -> str:
        """What the author calls it."""
        return (self.site and self.site.subject) or self.buffer.name


class Stream:
    """Records lie in an order in which they could have run: every set comes before the wait that it releases."""

    def __init__(self, cores: list[CoreName], language: str) -> None:
        self.cores, self.language = cores, language
        self.sites: list[Site] = []
        """Site 0 is no place, and site 1 the kernel's definition."""
        self.stamps: list[bytes] = []
        """For each site, its number as a record has it."""
        self.buffers = [Buffer(0, Space.GM, 0, 0, None)]
        self.views = [View(0, self.buffers[0], 0, Type.UINT8, None)]  # view 0 stands for an absent operand
        self.count = self.staged = 0
        """The records that have run, and those that lie here, ready to."""
        self._arena = recycling.empty(ARENA_BYTES, np.uint8)  # the host gives it pages as they are touched
        self._first = self._saved = 0  # the number of the arena's first record, and of the first that the file lacks
        self._file: IO[bytes] | None = None
        self._records = np.empty(0, records.ANY.dtype)

    def __len__(self) -> int:
        return self.count

    def add_site(self, site: Site) -> int:
        """Give it its number."""
        site.id = len(self.sites)
        self.sites.append(site)
        self.stamps.append(site.id.to_bytes(4, "little"))
        return site.id

    @property
    def origin(self) -> int:
        """The address that record 0 would have, for those in the arena."""
        return self._arena.ctypes.data - self._first * records.SIZE

    def has_room(self, size: int) -> bool:
        """Whether this many more bytes fit in the arena."""
        return (self.staged - self._first) * records.SIZE + size <= ARENA_BYTES

    def stage(self, batch: bytes) -> None:
        """Append records that have yet to run."""
        start = (self.staged - self._first) * records.SIZE
        self._arena.data[start : start + len(batch)] = batch
        self.staged += len(batch) // records.SIZE

    def spill(self) -> None:
        """Empty the arena into a temporary file. All its records must have run."""
        self._save()
        self._first, self._records = self.count, self._records[:0]

    def _save(self) -> IO[bytes]:
        self._file = self._file or tempfile.TemporaryFile()
        self._file.write(self._part(self._saved, self.count).data)
        self._file.flush()
        self._saved = self.count
        return self._file

    def _part(self, first: int, end: int) -> np.ndarray:
        return self._arena[(first - self._first) * records.SIZE : (end - self._first) * records.SIZE]

    def recent(self, number: int) -> Any:
        """A record that is still in the arena."""
        return self._part(number, number + 1).view(records.ANY.dtype)[0]

    def records(self) -> np.ndarray:
        """All that have run, read-only. View them with the `dtype` of a form for that form's fields."""
        if len(self._records) < self.count:
            held = np.memmap(self._save(), mode="r") if self._file else self._part(0, self.count)
            self._records = np.asarray(held).view(records.ANY.dtype)
            self._records.flags.writeable = False
        return self._records

    def close(self) -> None:
        """Keep the records that have run, and give up the arena."""
        self.records()
        if self._file:
            self._file.close()
        elif self._records.nbytes < ARENA_BYTES // 8:
            self._records = np.frombuffer(self._records.tobytes(), records.ANY.dtype)
        del self._arena
