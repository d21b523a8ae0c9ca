"""One launch of a kernel: its cores, its memory and its findings."""

import functools
import gc
from collections import Counter
from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from npusim.check import faults, rivals
from npusim.check.faults import Severity
from npusim.check.findings import Fault, Mention
from npusim.check.sanitizer import PLANES, Sanitizer
from npusim.isa.machine import Space
from npusim.isa.stream import Buffer, CoreName, Stream
from npusim.messages.collector import Findings
from npusim.messages.findings import KernelError
from npusim.runtime.arguments import Argument
from npusim.runtime.binding import Binding
from npusim.runtime.device import Device
from npusim.runtime.executor import MOST_RECORDS, Executor
from npusim.runtime.faults import Effect, Halt
from npusim.runtime.memory import Memories
from npusim.runtime.results import Placement, Results
from npusim.runtime.run import Run
from npusim.runtime.scheduler import Scheduler

YOUNG_OBJECTS = 100_000  # between collections in a launch; otherwise its objects age, and the whole heap is searched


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
        names = []
        for block in range(self.blocks):
            names += [CoreName(True, block, block)] * self.cubes_per_block
            names += [CoreName(False, block, block * self.vectors_per_block + i) for i in range(self.vectors_per_block)]
        return names


class Launch:
    """A front end holds ONE_AT_A_TIME from before it makes one until `run` has returned."""

    def __init__(self, device: Device, name: str, grid: Grid, stream: Stream, tensors: Mapping[str, Argument]) -> None:
        self.device, self.name, self.grid, self.stream, self.tensors = device, name, grid, stream, tensors
        self.findings = Findings(device.ignore)
        self.memories = Memories(device.chip, self.stream, PLANES if device.check else (), len(tensors))
        self.sanitizer: Sanitizer | None = None
        if device.check:
            self.sanitizer = Sanitizer(self.stream, device.chip, len(tensors), device.values, grid.auto_sync)
        self.exception = ""
        """The Python error that ended the kernel, as its front end words it."""
        self.executor = Executor(self)
        self.reserved: dict[int, dict[Buffer, int]] = {}
        """For each core that has started and not finished: its buffers, with the records that reserve them."""
        self._layouts: set[tuple[Buffer, ...]] = set()
        self.binding = Binding(self, tensors)
        self.arguments = self.binding.views

    def run(self, kernel: Callable[[int], None], conclude: Callable[[bool], None]) -> Run:
        """Run `kernel` for every core, and tell `conclude` whether all came to their end.

        Raises KernelError after an error, unless the Device keeps going.
        """
        self.scheduler = Scheduler(len(self.stream.cores), functools.partial(self._run_core, kernel))
        finished, thresholds = False, gc.get_threshold()
        gc.set_threshold(max(thresholds[0], YOUNG_OBJECTS) if thresholds[0] else 0)
        try:
            for fault in self.binding.objections():
                self.report(fault, Effect.FATAL if fault.severity == "error" else Effect.NONE)
            try:
                all_ended = self.scheduler.run()
            except Exception:
                self.executor.flush()  # a fault in what was already issued may be the cause
                raise
            self.executor.flush()
            conclude(all_ended)
            finished = True
        except Halt:
            pass
        finally:
            gc.set_threshold(*thresholds)
            run = self._conclude(finished)
        if run.errors and not self.device.keep_going:
            raise KernelError(run.findings)
        return run

    def _run_core(self, kernel: Callable[[int], None], number: int) -> None:
        self.reserved[number] = {}
        if self.sanitizer:
            self.sanitizer.open(number)
        kernel(number)
        self.executor.then(functools.partial(self._close_core, number))

    def _close_core(self, number: int) -> None:
        self.note_peak(number)
        del self.reserved[number]
        self.memories.close(number)
        if self.sanitizer:
            self.sanitizer.close(number)

    def report_endless(self, record: Any) -> None:
        message = f"this launch has issued {MOST_RECORDS:,} instructions and flags, which is the limit"
        fix = "check the bounds of the loops around this line, or split the work over several launches"
        mentions, core = [(self.stream.sites[record["site"]], "")], self.stream.cores[record["core"]]
        self.fault("argument", message, fix, mentions, effect=Effect.FATAL, core=core)

    def _conclude(self, finished: bool) -> Run:
        self.executor.close()
        for core in self.reserved:
            self.note_peak(core)
        self.stream.close()
        self.binding.conclude()
        if self.sanitizer:
            self._collect(self.sanitizer, finished)
        self.memories.release()
        run = Run(
            self.name,
            self.device.chip,
            self.findings.all,
            self.executor.instructions,
            self.executor.bytes_moved,
            _peak_bytes(self._layouts),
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
        self.device._keep(run)
        return run

    def fault(
        self,
        kind: str,
        message: str,
        fix: str,
        mentions: Sequence[Mention],
        *,
        effect: Effect = Effect.NONE,
        severity: Severity = "error",
        core: object = "",
        variety: Hashable = None,
    ) -> None:
        self.report(Fault(kind, message, fix, mentions, variety, severity), effect, core)

    def report(
        self,
        fault: Fault | faults.Fault,
        effect: Effect = Effect.NONE,
        core: object = "",
        position: int | None = None,
        count: int = 1,
    ) -> None:
        """`position` is the number of the record that has the fault; by default, of the next to be issued."""
        if not self.device.check and effect in (Effect.NONE, Effect.MISBEHAVES):
            return
        sites = self.stream.sites
        if not isinstance(fault, faults.Fault):
            fault, sites = fault.as_data(sites)
        fatal = effect == Effect.FATAL
        if not any(sites[mention.site].locations for mention in fault.mentions):
            fault = fault._replace(mentions=[faults.mention(1)])
        if position is None:
            position = self.executor.issued
        finding = self.findings.add(fault, sites, self.stream.language, position, core, count, not fatal)
        if fatal or (finding and effect != Effect.NONE and not self.device.keep_going):
            raise Halt

    def _collect(self, sanitizer: Sanitizer, finished: bool) -> None:
        try:
            for incident, fault in sanitizer.incidents():
                self.report(fault, core=incident.core, position=incident.number, count=int(incident.event["count"]))
            for number, fault in rivals.losses(self.stream, max(self.device.chip.memory.values())):
                self.report(fault, core=self.stream.cores[self.stream.records()[number]["core"]], position=number)
            for found in self.binding.inspect(sanitizer) if finished else ():
                self.report(found)
        finally:
            sanitizer.release()

    def trace_undefined(self, origin: int) -> list[faults.Mention]:
        """The lines behind an undefined scalar. `origin` is one more than the number of the record that read it."""
        self.executor.flush()  # the helper thread must leave the sanitizer's tables alone
        return self.sanitizer.trace_scalar(origin - 1) if self.sanitizer and origin else []

    @functools.cached_property
    def _kinds(self) -> dict[bool, tuple[int, ...]]:
        return {cube: tuple(i for i, n in enumerate(self.stream.cores) if n.cube == cube) for cube in (False, True)}

    def cores_of_kind(self, cube: bool) -> tuple[int, ...]:
        return self._kinds[cube]

    def buffers_of(self, core: int, space: Space) -> list[Buffer]:
        return [buffer for buffer in self.reserved[core] if buffer.space == space]

    def note_peak(self, core: int) -> None:
        self._layouts.add(tuple(buffer for buffer, since in self.reserved[core].items() if since <= len(self.stream)))

    def report_progress(self) -> None:
        if self.device.progress:
            self.device.progress(self.name, len(self.scheduler.finished), len(self.stream.cores), len(self.stream))


def _peak_bytes(layouts: Iterable[tuple[Buffer, ...]]) -> dict[str, int]:
    peak = Counter[Space]()
    for buffers in layouts:
        reserved, reach = Counter[Space](), Counter[Space]()
        for buffer in sorted(buffers, key=lambda buffer: buffer.start):
            reserved[buffer.space] += max(0, buffer.end - max(buffer.start, reach[buffer.space]))
            reach[buffer.space] = max(reach[buffer.space], buffer.end)
        peak |= reserved
    return {space.name: peak[space] for space in sorted(peak)}
