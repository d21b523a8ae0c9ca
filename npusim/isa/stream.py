"""The records of one launch, with the tables that they point into."""

import tempfile
from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from npusim.isa import records
from npusim.isa.machine import Space, Type

SPILL_BYTES = 1 << 23


class Location(NamedTuple):
    file: str
    line: int
    source: str


class Site(ABC):
    """A call in the author's kernel, reached by one chain of callers."""

    @property
    @abstractmethod
    def locations(self) -> tuple[Location, ...]:
        """The call itself, then its callers."""

    @property
    @abstractmethod
    def subject(self) -> str:
        """The author's name for what the call makes or sets up; empty if it has none."""


class CoreName(NamedTuple):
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

    @property
    def name(self) -> str:
        return self.label if self.site is None else (self.site.subject or "buffer") + self.label


@dataclass(slots=True, eq=False)
class View:
    """A buffer under one of the author's names, with element 0 at `start`."""

    id: int
    buffer: Buffer
    start: int
    dtype: Type
    site: Site | None
    bypass_l2: int = 0
    """Which accesses pass L2 by: 1 for reads, 2 for writes, or both."""

    @property
    def name(self) -> str:
        return (self.site and self.site.subject) or self.buffer.name


class Stream:
    """Records lie in an order in which they could have run: every set comes before the wait that it releases."""

    def __init__(self, cores: list[CoreName]) -> None:
        self.cores = cores
        self.sites: list[Site] = []
        self.buffers = [Buffer(0, Space.GM, 0, 0, None)]
        self.views = [View(0, self.buffers[0], 0, Type.UINT8, None)]  # view 0 stands for an absent operand
        self._file = tempfile.SpooledTemporaryFile(SPILL_BYTES)
        self._records = np.empty(0, records.ANY.dtype)
        self._count = 0

    def __len__(self) -> int:
        return self._count

    def extend(self, batch: np.ndarray) -> None:
        self._file.write(batch.view(np.uint8).data)
        self._count += len(batch)

    def records(self) -> np.ndarray:
        """All records so far, read-only. View them with the `dtype` of a form for that form's fields."""
        if len(self._records) < self._count:
            if self._count * records.SIZE > SPILL_BYTES:
                self._file.flush()
                self._records = np.asarray(np.memmap(self._file, records.ANY.dtype, "r"))
            else:
                self._file.seek(0)
                self._records = np.frombuffer(self._file.read(), records.ANY.dtype)
        return self._records

    def close(self) -> None:
        self.records()
        self._file.close()
