"""One core while its kernel runs, and what the cores of a launch share."""

from collections.abc import Callable, Hashable
from typing import Any

from npusim.check import bounds
from npusim.isa.machine import CUBE_PIPES, VECTOR_PIPES, Pipe, Space, Type
from npusim.isa.records import Function, Step
from npusim.isa.stream import Buffer, View
from npusim.lowering.counters import Counters, Signal
from npusim.lowering.dtypes import DataType
from npusim.lowering.flags import Flags
from npusim.lowering.issuer import Issuer
from npusim.lowering.state import SCRATCH_BYTES, Layout, Registers
from npusim.lowering.tensors import Tensor
from npusim.runtime.faults import Effect
from npusim.runtime.launch import Launch, few_collections
from npusim.runtime.run import Run

UB, RESERVE, BYTES = Space.UB, Step.RESERVE, Type.UINT8  # an enum's members are slow to look up
AT_START = Registers()
MOST_KNOWN = 1 << 16  # calls that one launch remembers
Known = dict[Hashable, Any]
"""The calls that have been lowered on one kind of core with one value of the registers."""


class Cores:
    """Those of one launch."""

    def __init__(self, launch: Launch) -> None:
        self.launch, self.counters = launch, Counters(launch)
        self.running: dict[int, Core] = {}
        self.greeters: dict[int, Core] = {}
        """The cube cores that have let their vector cores register Matmul objects. Some may have finished."""
        self.mailboxes: dict[Hashable, Signal] = {}
        """Words of GM through which cores signal to each other in software."""
        self.groups: dict[Hashable, Any] = {}
        """What the cores of each GroupBarrier have signalled."""
        self.known: dict[tuple[bool, Registers], Known] = {}
        self.known_count = 0
        self.at_end: list[Callable[[], None]] = []
        self.queue_views: dict[tuple[Buffer, int, DataType], View] = {}
        """By the site that takes the buffer from its queue. It saves time, and is no state."""

    @few_collections()
    def run(self, make: Callable[["Cores", int], "Core"]) -> Run:
        """Run each core that `make` gives. Raises KernelError after an error, unless the Device keeps going."""

        made: list[Core] = []

        def run_core(number: int) -> None:
            core = self.running[number] = make(self, number)
            made.append(core)
            try:
                core.run()
            except Exception:
                self.launch.reporter.catch_up()  # one of those may be the cause
                raise
            del self.running[number]

        try:
            return self.launch.run(run_core, self.counters.conclude)
        finally:
            for cleanup in (self.forget, *self.at_end):
                cleanup()
            for part in (*made, self.launch):  # their cycles would keep the launch's memory until a collection
                vars(part).clear()

    def remember(self, known: Known, key: Hashable, outcome: Any) -> None:
        """Add to one of the tables."""
        if self.known_count == MOST_KNOWN:
            self.forget()
        self.known_count += 1
        known[key] = outcome

    def forget(self) -> None:
        """Drop the calls that are remembered."""
        for known in self.known.values():
            known.clear()
        self.known_count = 0


class Core(Issuer):
    """The state that the vendor's API keeps on a core. A front end derives its own, which can `run` a kernel."""

    has_qualifier = False
    """The kernel's kind comes from `__vector__` or `__cube__`, and not from a kernel type."""

    def __init__(self, cores: Cores, number: int) -> None:
        super().__init__(cores.launch, number)
        self.cores, self.counters, self.chip = cores, cores.counters, cores.launch.device.chip
        self.queue_views = cores.queue_views
        self.pipes = CUBE_PIPES if self.cube else VECTOR_PIPES
        self.load(AT_START)
        self.flags = Flags(self)
        self.layout: Layout | None = None
        """That of the TPipe, while there is one."""
        self.buffers = cores.launch.reservations.held[number]
        """Those reserved now, in order, each with the number of the record that reserves it."""
        self.ub_end = self.resets = 0
        self.lanes_kept: int | None = None
        self.entries_merged: list[int] | None = None
        """What the last GatherMask and the last merge counted. No instruction depends on them."""
        self.sendings: dict[Hashable, Any] = {}
        """Its sets of cross-core flags that have had no fault, by their arguments. It saves time, and is no state."""
        self.tags: dict[Buffer, int] = {}
        self.system_workspace: Tensor | None = None
        self.uses_cache = self.had_turn = self.pipe_destroyed = False
        self.round = 0
        """Of the cores' turns, as its UB workspace should have it; 0 before it is known."""
        self.at_exit: list[Callable[[], None]] = []
        self.deputy: Callable[[Callable[..., None], Tensor, Tensor, Any], None] | None = None
        """On a vector core that its cube core serves: has that one make a copy into L1."""
        self.library: dict[type, Any] = {}
        """The objects of the high-level library, one of each class. No single instruction depends on them."""

    def run(self) -> None:
        """The kernel, and then `finish`."""
        raise NotImplementedError

    def load(self, registers: Registers) -> None:
        """Replace the registers."""
        self.registers, self.known = registers, self.cores.known.setdefault((self.cube, registers), {})

    def set(self, **changes: Any) -> None:
        """Change some of the registers."""
        self.load(self.registers._replace(**changes))

    def has(self, pipe: Pipe, space: Space) -> bool:
        """Both kinds of core run the same text, and what is meant for the other kind compiles to nothing."""
        if (space != UB) == self.cube:
            return True
        grid = self.launch.grid
        if not (grid.vectors_per_block if self.cube else grid.cubes_per_block):
            self.fault("argument.missing-core", pipe=pipe, cube=not self.cube)
        return False

    def view(self, buffer: Buffer, start: int, dtype: DataType, named: bool = True) -> View:
        """Bytes of a buffer as a tensor. If `named`, it goes by the name that the current call gives it."""
        return self.launch.memories.view(
            buffer, start, dtype.code, self.launch.stream.sites[self.site] if named else None
        )

    def reserve(
        self,
        space: Space,
        start: int,
        end: int,
        position: int,
        label: str = "",
        queued: bool = False,
        piped: bool = False,
    ) -> Buffer:
        """Take bytes of an on-chip memory, in the name of the current call."""
        launch, site, generation = self.launch, self.site, self.resets if piped else -1
        buffer = launch.memories.buffer(
            (site, position, start, end, label, generation),
            lambda number: Buffer(
                number, space, start, end, launch.stream.sites[site], label, -1, queued, generation, position
            ),
        )
        if (space != UB) != self.cube:
            return buffer
        if space == UB and end > self.ub_end:
            self.ub_end = end
            self.note_ub_end()
        if buffer in self.buffers:
            return buffer
        if end > launch.memories.capacity[space] and (self.id, space) not in launch.reporter.postponed:
            self._overfill(buffer)
        launch.reserve(self.id, buffer, launch.executor.issued)
        self.mark(RESERVE, launch.memories.view(buffer, start, BYTES, None).id)
        return buffer

    def reserved_after(self, count: int, first: int) -> list[tuple[Buffer, int]]:
        """Its buffers but for the first `count`, each with how many records from number `first` on come before it."""
        return [(buffer, since - first) for buffer, since in [*self.buffers.items()][count:]]

    def reserve_again(self, buffers: list[tuple[Buffer, int]]) -> None:
        """What `reserved_after` gave on another core, whose records this one is about to issue."""
        for buffer, distance in buffers:
            self.launch.reserve(self.id, buffer, self.launch.executor.issued + distance)

    def note_ub_end(self) -> None:
        """Bring the registers up to date with it."""
        if self.ub_end > self.launch.memories.capacity[UB] - SCRATCH_BYTES:
            self.set(holds_scratch=True)

    def _overfill(self, buffer: Buffer) -> None:
        """The kernel runs on until it uses the missing bytes, so that the advice can count its later buffers too."""
        launch, space = self.launch, buffer.space
        launch.executor.flush()  # an earlier fault comes first
        position = launch.executor.issued
        self.impurities += 1

        def report() -> None:
            fault = bounds.over_capacity(
                buffer, launch.reservations.of(self.id, space), launch.memories.capacity[space]
            )
            launch.reporter.report_unrecorded(fault, Effect.STOPS, self.name, position)

        launch.reporter.postponed[self.id, space] = report

    def report_overfill(self) -> None:
        """No more buffers will join those that it has."""
        if self.launch.reporter.postponed:
            self.launch.reporter.catch_up(*((self.id, space) for space in Space))

    def reset_buffers(self) -> None:
        """Give up the buffers of the core's TPipe."""
        self.report_overfill()
        self.launch.executor.flush()  # faults name their neighbours from the buffers of the time
        self.launch.release_buffers(self.id)
        self.resets += 1
        self.mark(Step.RESET)

    def finish(self) -> None:
        """The kernel has returned."""
        self.report_overfill()
        self.site = 0
        for cleanup in self.at_exit:
            cleanup()
        self.flags.finish()
        registers = self.registers
        if registers.atomic != Function.MOVE:
            self.site = registers.atomic_site
            self.error("leftover-mode.atomic-at-end")
        if registers.counter_mode:
            self.site = registers.counter_mode
            self.error("leftover-mode.counter-at-end")
        self.site = 0
        self.mark(Step.END)
