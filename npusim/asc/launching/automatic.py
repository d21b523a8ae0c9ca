"""`LocalTensorAuto` and `insert_sync`: buffers and flags that pyasc's compiler supplies."""

import math
from collections.abc import Iterable
from dataclasses import dataclass, field
from operator import index
from typing import Any

import numpy as np

from npusim.asc.adv.matmul import Matmul
from npusim.asc.buffers import TBuf, TPipe
from npusim.asc.python.core import PythonCore, here
from npusim.asc.tensors import LocalTensor
from npusim.isa import records
from npusim.isa.machine import Pipe, Space
from npusim.isa.stream import Buffer
from npusim.isa.traits import IS_SYNC
from npusim.lowering.dtypes import DataType


class LocalTensorAuto(LocalTensor):
    """A tensor in UB whose buffer the compiler provides: one for each place that the call is written."""

    __slots__ = ()

    def __init__(self, dtype: DataType, shape: int | Iterable[int]) -> None:
        core = here()
        count = math.prod(map(index, shape if isinstance(shape, Iterable) else [shape]))
        length = count * dtype.bitwidth + 7 >> 3
        buffers = core.objects.setdefault(LocalTensorAuto, {})
        key = core.site, core.resets
        if key not in buffers or buffers[key][1] < length:
            buffers[key] = TBuf(), length
            _pipe(core).init_buffer(buffers[key][0], length)
        self._become(buffers[key][0].get(dtype, count))
        core.objects.setdefault(_Inserter, set()).add(self.view.buffer)


def _pipe(core: PythonCore) -> TPipe:
    if core.layout is None:
        pipe = object.__new__(TPipe)  # pyasc makes it at the kernel's start, so it must not reset the modes now
        pipe._open(core)
        pipe._implicit = True
    return core.objects[TPipe]


@dataclass
class _Use:
    """Which pipes have touched a buffer since its last writer, and which ever copied it."""

    writer: Pipe | None = None
    readers: set[Pipe] = field(default_factory=set)
    copiers: set[Pipe] = field(default_factory=set)


class _Inserter:
    """pyasc orders the pipes around whole tensors of its own or of a queue, and scalar accesses against V."""

    def __init__(self, core: PythonCore) -> None:
        self.core, self.issue = core, core.emit
        self.automatic: set[Buffer] = core.objects.setdefault(_Inserter, set())
        self.uses: dict[Buffer, _Use] = {}
        self.last: int | None = None

    def __call__(self, pipe: int, fields: bytes) -> None:
        self.core.impurities += 1  # what it adds depends on earlier calls
        record: Any = np.frombuffer(bytes(records.SIZE - len(fields)) + fields, records.ANY.dtype)[0]
        if IS_SYNC[record["op"]]:
            return self.issue(pipe, fields)
        flags, views = self.core.flags, self.core.launch.stream.views
        for name in records.OPERANDS:
            buffer = views[record[f"{name}_view"]].buffer
            if buffer.space == Space.UB and (buffer.queued or buffer in self.automatic):
                self._order(buffer, Pipe(pipe), name == "dst")
        # What pyasc puts after a call goes before the next, since a call may read its result from the last record.
        if self.last == Pipe.S:
            flags.order(Pipe.S, Pipe.V)
        elif self.last == Pipe.V:
            flags.barrier(Pipe.V)
        if pipe == Pipe.S:
            flags.order(Pipe.V, Pipe.S)
        self.last = pipe
        return self.issue(pipe, fields)

    def _order(self, buffer: Buffer, pipe: Pipe, writes: bool) -> None:
        use = self.uses.setdefault(buffer, _Use())
        if writes:
            earlier: set[Pipe | None] = {*use.readers} or {use.writer}
            use.writer, use.readers = pipe, set()
        else:
            earlier = set() if pipe in use.readers else {use.writer}
            use.readers.add(pipe)
        for source in sorted(source for source in earlier if source is not None):
            if source != pipe:
                self.core.flags.order(source, pipe)
            elif pipe in (Pipe.MTE2, Pipe.MTE3):
                self.core.flags.barrier(pipe)
        if pipe in (Pipe.MTE2, Pipe.MTE3) and pipe not in use.copiers:
            use.copiers.add(pipe)
            if len(use.copiers) == 2 and not buffer.queued and Matmul not in self.core.objects:
                self.core.error("portability.loaded-and-stored", buffer=buffer)


def insert_sync(core: PythonCore) -> None:
    """Erase the author's flags and barriers, and put in pyasc's."""
    core.erases_sync = True
    if not core.cube:
        core.emit = _Inserter(core)  # type: ignore[method-assign]
