"""One launch of a kernel: its cores, its memory and its findings."""

import functools
import gc
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from npusim import chips
from npusim.check import aliasing, carving
from npusim.check.faults import Fault, Mention
from npusim.check.sanitizer import PLANES, Sanitizer
from npusim.isa.stream import Buffer, CoreName, Stream
from npusim.messages.findings import KernelError
from npusim.runtime.arguments import Argument
from npusim.runtime.binding import Binding
from npusim.runtime.device import Device
from npusim.runtime.executor import Executor
from npusim.runtime.faults import Effect, Halt
from npusim.runtime.memory import Memories
from npusim.runtime.reporting import Reporter
from npusim.runtime.reservations import Reservations
from npusim.runtime.results import Placement, Results
from npusim.runtime.run import Run
from npusim.runtime.saved.recorder import Recorder
from npusim.runtime.scheduler import Scheduler

YOUNG_OBJECTS = 100_000  # between collections in a launch; otherwise its objects age, and the whole heap is searched


@contextmanager
def few_collections() -> Iterator[None]:
    """For as long as the objects of a launch live."""
    thresholds = gc.get_threshold()
    gc.set_threshold(max(thresholds[0], YOUNG_OBJECTS) if thresholds[0] else 0)
    try:
        yield
    finally:
        gc.set_threshold(*thresholds)


@dataclass(frozen=True)
class Grid:
    """Which cores a launch has, and what the compiler did for them."""

    blocks: int
    cubes_per_block: int
    vectors_per_block: int
    hardware_sync: bool
    """Whether cross-core flags work."""
    auto_sync: bool

    def names(self) -> list[CoreName]:
        """All cores, block by block, each cube core before its vector cores."""
        names = []
        for block in range(self.blocks):
            names += [CoreName(True, block, block)] * self.cubes_per_block
            names += [CoreName(False, block, block * self.vectors_per_block + i) for i in range(self.vectors_per_block)]
        return names


class Launch:
    """A front end holds ONE_AT_A_TIME from before it makes one until `run` has returned.

    `site` is the number, in the stream, of the host's call; without one, the kernel's definition stands in.
    """

    def __init__(
        self, device: Device, name: str, grid: Grid, stream: Stream, tensors: Mapping[str, Argument], site: int = 1
    ) -> None:
        self.device, self.name, self.grid, self.stream, self.tensors = device, name, grid, stream, tensors
        self._recorder = Recorder(stream, tensors) if device.streams else None
        self.reporter = Reporter(device, stream, self._recorder)
        self.findings = self.reporter.findings
        self.memories = Memories(device.chip, stream, PLANES if device.check else (), len(tensors))
        self.reservations = Reservations(stream)
        self.sanitizer: Sanitizer | None = None
        if device.check:
            self.sanitizer = Sanitizer(stream, device.chip, len(tensors), device.values, grid.auto_sync)
        self.exception = ""
        """The Python error that ended the kernel, as its front end words it."""
        self._finished_cores = 0
        self.executor = Executor(
            self.memories, self.reservations, self.sanitizer, self.reporter, device.values, self._show_progress
        )
        self.binding = Binding(device, self.executor, tensors, site, self._recorder)
        self.arguments = self.binding.views

    def run(self, kernel: Callable[[int], None], conclude: Callable[[bool], None]) -> Run:
        """Run `kernel` for every core, and tell `conclude` whether all came to their end.

        Raises KernelError after an error, unless the Device keeps going.
        """
        self.scheduler = Scheduler(len(self.stream.cores), functools.partial(self._run_core, kernel))
        finished = False
        try:
            finished = self.attempt(functools.partial(self._run_cores, conclude))
        finally:
            run = self.conclude(finished)
            try:
                run.stream_file = self._save(run)
            finally:
                self.device._keep(run)
        if run.errors and not self.device.keep_going:
            raise KernelError(run.findings)
        return run

    def attempt(self, work: Callable[[], None]) -> bool:
        """Whether `work` came to its end, with no fault halting it."""
        try:
            work()
        except Halt:
            return False
        return True

    def _run_cores(self, conclude: Callable[[bool], None]) -> None:
        for fault in self.binding.layout_faults():
            self.report(fault, Effect.FATAL if fault.severity == "error" else Effect.NONE)
        try:
            all_ended = self.scheduler.run()
        except Exception:
            self.executor.flush()  # a fault in what was already issued may be the cause
            raise
        self.executor.flush()
        conclude(all_ended)

    def _run_core(self, kernel: Callable[[int], None], number: int) -> None:
        self.start_core(number)
        kernel(number)
        self.executor.then(functools.partial(self.finish_core, number))

    def start_core(self, number: int) -> None:
        """Before it issues its first record."""
        self._note("start", number)
        self.reservations.held[number] = {}
        if self.sanitizer:
            self.sanitizer.open(number, self.executor.issued)

    def finish_core(self, number: int) -> None:
        """Once its last record has run."""
        self._note("finish", number)
        self._finished_cores += 1
        self.reservations.finish(number)
        self.memories.close(number)
        if self.sanitizer:
            self.sanitizer.close(number)

    def reserve(self, core: int, buffer: Buffer, since: int) -> None:
        """The core holds this buffer from the record numbered `since` on."""
        self._note("reserve", core, buffer.id, since)
        self.reservations.held[core][buffer] = since
        self.memories.open(core, buffer.space)

    def release_buffers(self, core: int) -> None:
        """The core gives up the buffers of its TPipe."""
        self._note("release", core)
        self.reservations.release(core)

    def _note(self, what: str, *details: int) -> None:
        if self._recorder:
            self._recorder.note(what, *details)

    def report(self, fault: Fault, effect: Effect = Effect.NONE, core: object = "") -> None:
        """A fault that the front end or the lowering has found, before the next record is issued."""
        self.reporter.report_unrecorded(fault, effect, core, self.executor.issued)

    def conclude(self, finished: bool) -> Run:
        """Collect the sanitizer's findings, and let go of the memories."""
        self.executor.close()
        self.stream.close()
        self.binding.conclude(self.name, self.sanitizer)
        if self.sanitizer:
            self._collect(self.sanitizer, finished)
        self.memories.release()
        return Run(
            self.name,
            self.device.chip,
            self.findings.all,
            self.executor.instructions,
            self.executor.bytes_moved,
            self.reservations.peak_bytes(),
            finished,
            self.stream,
            Results(self.stream, {n: Placement.of(view, self.tensors[n]) for n, view in self.arguments.items()}),
            self.device.timing,
            self.grid.auto_sync,
            checked=self.device.check,
            has_values=self.device.values,
            exception=self.exception,
            ignored=frozenset(self.findings.ignored),
            _kept_going=self.device.keep_going,
        )

    def _collect(self, sanitizer: Sanitizer, finished: bool) -> None:
        report, end = self.reporter.report, self.executor.issued
        try:
            for incident, fault in sanitizer.incidents():
                count = int(incident.event["count"])
                report(fault, Effect.NONE, incident.core, incident.number, count, other=incident.other)
            aliased = aliasing.lost_writes(self.stream, max(self.device.chip.memory.values()))
            for number, fault in (*aliased, *carving.lost_writes(self.stream)):
                report(fault, Effect.NONE, self.stream.cores[self.stream.records()[number]["core"]], number)
            for fault in self.binding.inspect(sanitizer) if finished else ():
                report(fault, Effect.NONE, "", end)
            for fault in self.binding.lost_stores(sanitizer) if finished else ():
                self.reporter.report_unrecorded(fault, Effect.NONE, "", end + 1)  # the copies go back last of all
        finally:
            sanitizer.release()

    def _save(self, run: Run) -> Path | None:
        if not (self._recorder and (folder := self.device.streams)):
            return None
        device = self.device
        contents = self._recorder.contents(
            self.executor.halted_by,
            self.memories.opened,
            kernel=self.name,
            chip=device.chip.name,
            figures=chips.figures_of(device.chip),
            **vars(self.grid),
            check=bool(device.check),
            values=bool(device.values),
            keep_going=bool(device.keep_going),
            ignore=sorted(device.ignore),
            unchecked=sorted(run.ignored),
            finished=run.finished,
            exception=run.exception,
        )
        return folder.write(*contents)

    def trace_undefined(self, origin: int) -> list[Mention]:
        """The lines behind an undefined scalar. `origin` is one more than the number of the record that read it."""
        self.executor.flush()  # the replay thread must leave the sanitizer's tables alone
        return self.sanitizer.trace_scalar(origin - 1) if self.sanitizer and origin else []

    @functools.cached_property
    def _kinds(self) -> dict[bool, tuple[int, ...]]:
        return {cube: tuple(i for i, n in enumerate(self.stream.cores) if n.cube == cube) for cube in (False, True)}

    def cores_of_kind(self, cube: bool) -> tuple[int, ...]:
        """The numbers of the cube cores, or of the vector cores."""
        return self._kinds[cube]

    def _show_progress(self) -> None:
        if self.device.progress:
            self.device.progress(self.name, self._finished_cores, len(self.stream.cores), len(self.stream))
