"""One launch of a kernel: its cores, its memory and its findings."""

import functools
import gc
from collections import Counter
from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from types import CodeType
from typing import Any

from npusim.check import rivals
from npusim.check.findings import Fault, Findings, KernelError, Mention, Severity
from npusim.check.sanitizer import PLANES, Sanitizer
from npusim.isa.machine import Space
from npusim.isa.stream import Buffer, CoreName, Stream
from npusim.runtime.arguments import Argument
from npusim.runtime.binding import Binding
from npusim.runtime.core import CURRENT, Core
from npusim.runtime.cross import Counters
from npusim.runtime.device import Device
from npusim.runtime.executor import MOST_RECORDS, Executor
from npusim.runtime.faults import Effect, Halt
from npusim.runtime.memory import Memories
from npusim.runtime.results import Placement, Results
from npusim.runtime.run import Run
from npusim.runtime.scheduler import Scheduler
from npusim.runtime.sites import CallSite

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

    def __init__(self, device: Device, name: str, code: CodeType, grid: Grid, tensors: Mapping[str, Argument]) -> None:
        self.device, self.name, self.grid, self.tensors = device, name, grid, tensors
        self.has_cubes, self.vectors_per_block = grid.cubes_per_block, grid.vectors_per_block
        self.stream = Stream(grid.names())
        self.root = CallSite(self.stream.sites, None, None, 0)
        self.definition = CallSite(self.stream.sites, None, code, 0)
        self.findings = Findings(device.ignore)
        self.memories = Memories(device.chip, self.stream, PLANES if device.check else (), len(tensors))
        self.sanitizer: Sanitizer | None = None
        if device.check:
            self.sanitizer = Sanitizer(self.stream, device.chip, len(tensors), device.values, grid.auto_sync)
        self.exception = ""
        """The Python error that ended the kernel, as its front end words it."""
        self.executor = Executor(self)
        self.counters = Counters(self)
        self.cores: dict[int, Core] = {}
        """Those that have started and not finished."""
        self.spinning_at: dict[int, CallSite] = {}
        self.mailboxes: dict[Hashable, Any] = {}
        """Words of GM through which cores signal to each other in software."""
        self._layouts: set[tuple[Buffer, ...]] = set()
        self.binding = Binding(self, tensors)
        self.arguments = self.binding.views

    def run(self, kernel: Callable[[Core], None]) -> Run:
        """Run `kernel` on every core. Raises KernelError after an error, unless the Device keeps going."""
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
            if not all_ended:
                self._report_deadlock()
            self.counters.report_leftovers()
            finished = True
        except Halt:
            pass
        finally:
            gc.set_threshold(*thresholds)
            run = self._conclude(finished)
        if run.errors and not self.device.keep_going:
            raise KernelError(run.findings)
        return run

    def _run_core(self, kernel: Callable[[Core], None], number: int) -> None:
        core = self.cores[number] = Core(self, number, self.stream.cores[number])
        if self.sanitizer:
            self.sanitizer.open(number)
        CURRENT.set(core)
        kernel(core)
        core.finish()
        self.executor.then(functools.partial(self._close_core, number))

    def _close_core(self, number: int) -> None:
        self.note_peak(self.cores.pop(number))
        self.memories.close(number)
        if self.sanitizer:
            self.sanitizer.close(number)

    def _report_deadlock(self) -> None:
        for core in self.scheduler.spinning:
            message = "this loop never ends: nothing that it depends on changes any more"
            fix = "check its condition; a loop that polls GM must invalidate the scalar cache before each read"
            mentions = [(self.spinning_at[core], "")]
            self.fault("cross-core-sync", message, fix, mentions, effect=Effect.FATAL, core=self.stream.cores[core])
        self.counters.report_deadlock()

    def report_endless(self, record: Any) -> None:
        message = f"this launch has issued {MOST_RECORDS:,} instructions and flags, which is the limit"
        fix = "check the bounds of the loops around this line, or split the work over several launches"
        mentions, core = [(self.stream.sites[record["site"]], "")], self.stream.cores[record["core"]]
        self.fault("argument", message, fix, mentions, effect=Effect.FATAL, core=core)

    def _conclude(self, finished: bool) -> Run:
        self.executor.close()
        for core in self.cores.values():
            self.note_peak(core)
        self.stream.close()
        self.binding.conclude()
        if self.sanitizer:
            self._collect(self.sanitizer, finished)
        self.memories.release()
        for site in self.stream.sites:
            if isinstance(site, CallSite):
                site.known_calls.clear()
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
        self, fault: Fault, effect: Effect = Effect.NONE, core: object = "", position: int | None = None, count: int = 1
    ) -> None:
        """`position` is the number of the record that has the fault; by default, of the next to be issued."""
        if not self.device.check and effect in (Effect.NONE, Effect.MISBEHAVES):
            return
        fatal = effect == Effect.FATAL
        if not any(site and site.locations for site, _ in fault.mentions):
            fault = fault._replace(mentions=[(self.definition, "")])
        if position is None:
            position = self.executor.issued
        finding = self.findings.add(fault, position, core, count, not fatal)
        if fatal or (finding and effect != Effect.NONE and not self.device.keep_going):
            raise Halt

    def _collect(self, sanitizer: Sanitizer, finished: bool) -> None:
        try:
            for incident, fault in sanitizer.incidents():
                self.report(fault, core=incident.core, position=incident.number, count=int(incident.event["count"]))
            for number, fault in rivals.losses(self.stream, max(self.device.chip.memory.values())):
                self.report(fault, core=self.stream.cores[self.stream.records()[number]["core"]], position=number)
            for fault in self.binding.inspect(sanitizer) if finished else ():
                self.report(fault)
        finally:
            sanitizer.release()

    def trace_undefined(self, origin: int) -> list[Mention]:
        """The lines behind an undefined scalar. `origin` is one more than the number of the record that read it."""
        self.executor.flush()  # the helper thread must leave the sanitizer's tables alone
        return self.sanitizer.trace_scalar(origin - 1) if self.sanitizer and origin else []

    @functools.cached_property
    def _kinds(self) -> dict[bool, tuple[int, ...]]:
        return {cube: tuple(i for i, n in enumerate(self.stream.cores) if n.cube == cube) for cube in (False, True)}

    def cores_of_kind(self, cube: bool) -> tuple[int, ...]:
        return self._kinds[cube]

    def buffers_of(self, core: int, space: Space) -> list[Buffer]:
        return [buffer for buffer in self.cores[core].buffers if buffer.space == space]

    def note_peak(self, core: Core) -> None:
        self._layouts.add(tuple(buffer for buffer, since in core.buffers.items() if since <= len(self.stream)))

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
