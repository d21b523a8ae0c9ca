"""Runs batches of records, and deals with whatever makes the numba loop come back."""

import ctypes
from collections import deque
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

import numba
import numpy as np

from npusim import recycling
from npusim.check import bounds
from npusim.check.faults import Fault, fault, mention
from npusim.check.sanitizer import Sanitizer
from npusim.check.shadow import shadow_of
from npusim.engine import routines
from npusim.engine.frame import FRAME, scratch_bytes
from npusim.host import usable_cores
from npusim.isa.footprint import ACCESS, MAX_ACCESSES, footprint_routine
from npusim.isa.machine import BLOCK, PIPES, SPACES, Pipe, Space
from npusim.isa.records import SIZE, SRC1, Op
from npusim.isa.tables import structure
from npusim.isa.validation import validation_routine
from npusim.jit.compiling import routine
from npusim.runtime.faults import Effect, Halt
from npusim.runtime.memory import Memories
from npusim.runtime.replay import MACHINE, Stop, replay
from npusim.runtime.replay_thread import DEPTH, ReplayThread
from npusim.runtime.reporting import Reporter
from npusim.runtime.reservations import Reservations

BATCH, PARTS = 512, 3
FULL = BATCH * PARTS
MOST_RECORDS = 1 << 26  # in one launch; they take 8 GiB of temporary file
Machine = structure(MACHINE)
LARGEST_WINDOW = 1 << 28  # bytes; an access that strays over more than this ends the launch


class Executor:
    """Takes the records that cores issue, and has them validated, checked and run. `progress` follows each batch."""

    def __init__(
        self,
        memories: Memories,
        reservations: Reservations,
        sanitizer: Sanitizer | None,
        reporter: Reporter,
        values: bool,
        progress: Callable[[], None],
    ) -> None:
        self.stream, self.memories, self._reservations = memories.stream, memories, reservations
        self._sanitizer, self._reporter, self._progress = sanitizer, reporter, progress
        self.halted_by = b""
        """The record whose fault ended the launch, if one did. It has not run."""
        self.pending: list[Any] = []
        """Records that are not yet in the stream, each in PARTS parts. Cores append, and submit a full batch."""
        self._uncounted = 0  # in the parts that hold many records
        self.tap: Callable[[bytes], None] | None = None
        """It is shown the records as they enter the stream."""
        self.accesses = recycling.empty(MAX_ACCESSES, ACCESS)
        self.frame = np.zeros(1, FRAME)
        self._threaded = min(usable_cores(), numba.config.NUMBA_NUM_THREADS) > 1
        self._thread: ReplayThread | None = None
        self._actions = deque[tuple[int, Callable[[], None]]]()
        self._views: np.ndarray | None = None
        self._scratch = recycling.empty(scratch_bytes(memories.chip.memory["L0A"]), np.uint8)
        self._counts = np.zeros(PIPES + SPACES * SPACES, np.int64)
        self._replay = ctypes.CFUNCTYPE(ctypes.c_int64, ctypes.c_int64)(routine(replay))
        self.frame["scratch"] = -(-self._scratch.ctypes.data // 64) * 64
        self.machine = Machine(
            memories=self.memories.table.ctypes.data,
            cores=len(self.stream.cores),
            accesses=self.accesses.ctypes.data,
            frame=self.frame.ctypes.data,
            counts=self._counts.ctypes.data,
            well_formed=validation_routine(),
            footprint=footprint_routine(),
            routine_index=routines.VALUES.index.ctypes.data,
            routines=routines.VALUES.rows.ctypes.data,
            values=values,
            excused=-1,
        )
        self._overrun_sites: set[int] = set()
        if sanitizer:
            self.machine.sanitizer = sanitizer.address
            self.machine.before, self.machine.after = sanitizer.hooks
            for name in ("memories", "accesses", "frame"):
                setattr(sanitizer.state, name, getattr(self.machine, name))

    @property
    def issued(self) -> int:
        """How many records have been issued, run or not."""
        return self.stream.staged + self.waiting

    @property
    def waiting(self) -> int:
        """How many of them are pending."""
        return len(self.pending) // PARTS + self._uncounted

    def submit(self) -> None:
        """Get the pending records run: by the replay thread, if the host has a second core."""
        if not self._threaded:
            return self.flush()
        self._stage()
        thread = self._thread = self._thread or ReplayThread(self.machine, routine(replay))
        if len(thread.ends) == DEPTH:
            self._advance(thread.wait())
            if self.machine.stopped:
                return self.flush()
        thread.give(self.stream.staged)
        return self._progress()

    def take(self, batch: bytes | bytearray | memoryview) -> None:
        """Issue whole records."""
        self._append(batch)
        if self.waiting >= BATCH:
            self.submit()

    def _append(self, batch: bytes | bytearray | memoryview) -> None:
        self.pending += batch, b"", b""
        self._uncounted += len(batch) // SIZE - 1

    def flush(self) -> None:
        """Run all that has been issued."""
        self._stage()
        if self.stream.count < self.stream.staged:
            self._catch_up()
            self._progress()

    def run(self, issued: memoryview) -> None:
        """Run whole records, however many."""
        for start in range(0, len(issued), BATCH * SIZE):
            self._append(issued[start : start + BATCH * SIZE])
            self.flush()

    def then(self, action: Callable[[], None]) -> None:
        """Call `action` once all that has been issued has run."""
        if self.issued < BATCH:  # too small a launch to be worth a thread
            self.flush()
        else:
            self.submit()
        self._actions.append((self.issued, action))
        self._advance(self.stream.count)

    @contextmanager
    def changing_memories(self) -> Iterator[None]:
        """Inside, allocations can be added to a launch that is running."""
        self.flush()
        yield
        self.machine.memories = self.memories.table.ctypes.data
        if sanitizer := self._sanitizer:
            sanitizer.state.memories = self.machine.memories
            sanitizer.allow_allocations(len(self.memories.table) - len(self.stream.cores) * SPACES)

    def close(self) -> None:
        """Drop what has not run."""
        if self._thread:
            self._thread.close()
        self._actions.clear()
        self.stream.count = self.machine.next

    @property
    def last(self) -> Any:
        """The record that ran last, with the result of a scalar read."""
        return self.stream.recent(self.stream.count - 1)

    def _stage(self) -> None:
        machine, stream, is_whole = self.machine, self.stream, self._uncounted and len(self.pending) == PARTS
        batch = self.pending[0] if is_whole else b"".join(self.pending)
        if stream.staged > MOST_RECORDS:
            self._catch_up()  # an earlier fault comes first
            record = stream.recent(stream.staged - 1)
            found = fault("argument.too-many-records", mention(record["site"]), most=MOST_RECORDS)
            self._reporter.report_unrecorded(found, Effect.FATAL, stream.cores[record["core"]], self.issued)
        if self._views is not self.memories.views or not stream.has_room(len(batch)):  # a table is about to move
            self._catch_up()
            if not stream.has_room(len(batch)):
                stream.spill()
            self._views = self.memories.views
            machine.origin, machine.views = stream.origin, self._views.ctypes.data
            if self._sanitizer:
                self._sanitizer.state.views = machine.views
        machine.view_count = len(stream.views)
        stream.stage(batch)
        self.pending.clear()
        self._uncounted = 0
        if self.tap:
            self.tap(batch)

    def _catch_up(self) -> None:
        while self._thread and self._thread.ends:
            self._thread.wait()
        self.machine.stopped = 0
        self._run_until(self.stream.staged)
        self._advance(self.stream.staged)

    def _advance(self, count: int) -> None:
        """The records up to here have run, unless the replay thread has met a Stop."""
        if not self.machine.stopped:
            self.stream.count = count
            while self._actions and self._actions[0][0] <= count:
                self._actions.popleft()[1]()

    def _run_until(self, end: int) -> None:
        machine = self.machine
        while machine.next < end:
            machine.end = end
            if stop := self._replay(ctypes.addressof(machine)):
                self.stream.count = machine.next
                record = self.stream.recent(machine.next)
                try:
                    self._handle(Stop(stop), record)
                except Halt:
                    self.halted_by = ctypes.string_at(machine.origin + machine.next * SIZE, SIZE)
                    raise

    def _handle(self, stop: Stop, record: Any) -> None:
        if stop == Stop.UNCOMPILED:
            routines.VALUES.add(record)
            return
        if stop == Stop.SANITIZER and self._sanitizer:
            self._sanitizer.supply(self.machine.request, record)
            return
        if stop == Stop.MALFORMED:
            site = record["site"] if 0 <= record["site"] < len(self.stream.sites) else 0
            self._reporter.report(fault("argument.malformed", mention(site)), Effect.FATAL, "", self.machine.next)
        operand = bounds.Operand(self.stream, record, self.accesses[self.machine.access])
        if record["op"] == Op.GATHER and stop in (Stop.OVERRUN, Stop.MISALIGNED_OFFSET):
            self._check_offsets(record)
        if stop == Stop.OVERRUN:
            self._overrun(record)
            return
        if stop == Stop.MISALIGNED:
            found = bounds.misaligned(operand, self.machine.boundary)
        elif stop == Stop.MISALIGNED_OFFSET:
            found = fault("alignment.gather-offset", operand.mention)
        elif stop == Stop.READ_ONLY:
            found = fault("argument.read-only", operand.mention, buffer=operand.buffer)
        else:
            found = fault("argument.out-of-reach", operand.mention, tensor=operand.view, space=operand.buffer.space)
        self._report(record, found, Effect.FATAL)

    def _check_offsets(self, record: Any) -> None:
        """A gather has gone astray. Undefined offsets are the likeliest cause."""
        offsets = bounds.operands(self.stream, record, self.accesses[: self.machine.access_count]).get(SRC1)
        planes = self.memories.storage.get(record["core"] * SPACES + Space.UB, {})
        if offsets and self.machine.values and "shadow" in planes:
            if offsets.end <= offsets.buffer.end and shadow_of(planes, slice(offsets.start, offsets.end)).any():
                found = fault("undefined.gather-offsets", offsets.mention, tensor=offsets.view)
                self._report(record, found, Effect.FATAL)

    def _report(self, record: Any, found: Fault, effect: Effect) -> None:
        self._reporter.report(found, effect, self.stream.cores[record["core"]], self.machine.next)

    def _overrun(self, record: Any) -> None:
        """Report every operand that leaves its buffer; then, if the launch goes on, run the record all the same."""
        machine, stray = self.machine, None
        for operand in bounds.operands(self.stream, record, self.accesses[: machine.access_count]).values():
            buffer = operand.buffer
            if buffer.space == Space.GM:
                if operand.start < buffer.start or operand.end > buffer.end:
                    self._global_overrun(record, operand)
                    stray = operand
                continue
            capacity = self.memories.capacity[buffer.space]
            outside = operand.start < 0 or operand.end > capacity
            if outside or operand.start < buffer.start or operand.end > buffer.end:
                found = bounds.local_overrun(operand, self._reservations.of(record["core"], buffer.space), capacity)
                effect = Effect.MISBEHAVES if found.severity == "error" else Effect.NONE
                self._report(record, found, Effect.FATAL if outside else effect)
        machine.excused = machine.next
        if stray is not None:
            with self.memories.window(stray.buffer.memory, stray.start, stray.end, stray.buffer):
                self._run_until(machine.next + 1)

    def _global_overrun(self, record: Any, operand: bounds.Operand) -> None:
        first_time = record["site"] not in self._overrun_sites
        self._overrun_sites.add(record["site"])
        found, buffer = bounds.global_overrun(operand, self._iterations(record) if first_time else 0), operand.buffer
        rounded_up = buffer.start <= operand.start < buffer.end and operand.end - buffer.end < BLOCK
        if operand.end - operand.start > LARGEST_WINDOW:
            self._report(record, found, Effect.FATAL)
        elif rounded_up and not operand.write and record["op"] != Op.SCALAR_READ:
            self._report(record, bounds.global_overrun(operand, found.fields["iteration"], True), Effect.NONE)
        else:
            self._report(record, found, Effect.STOPS)

    def _iterations(self, record: Any) -> int:
        """How often the core has run this record's call before."""
        earlier = self.stream.records()
        same = [earlier[name] == record[name] for name in ("site", "core", "op", "src_view")]  # a library has one site
        return int(np.logical_and.reduce(same).sum())

    @property
    def instructions(self) -> dict[str, int]:
        """Those that have run, by pipe."""
        return {pipe.name: int(self._counts[pipe]) for pipe in Pipe if self._counts[pipe]}

    @property
    def bytes_moved(self) -> dict[str, int]:
        """By route, such as "GM->UB"."""
        routes = self._counts[PIPES:].reshape(SPACES, SPACES)
        return {f"{a.name}->{b.name}": int(routes[a, b]) for a in Space for b in Space if routes[a, b]}
