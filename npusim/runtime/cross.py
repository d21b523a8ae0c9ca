"""The counters between cores."""

from collections import defaultdict, deque
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

from npusim.check import wording
from npusim.check.findings import Mention
from npusim.isa.machine import COUNTER_LIMIT, CROSS_FLAGS, Pipe
from npusim.isa.records import CROSS, Op
from npusim.runtime.core import Core
from npusim.runtime.faults import Effect
from npusim.runtime.sites import CallSite

if TYPE_CHECKING:
    from npusim.runtime.launch import Launch

SOFTWARE = CROSS_FLAGS  # the counter that stands for a barrier made by polling GM


@dataclass(eq=False)
class Signal:
    """One rise of a counter, which happens once every sender has set the flag."""

    id: int
    slot: int
    senders: Sequence[int]
    waits_left: int
    sets: dict[int, CallSite] = field(default_factory=dict)


class Counters:
    def __init__(self, launch: "Launch") -> None:
        self.launch = launch
        self.raised: dict[tuple[int, int], deque[Signal]] = defaultdict(deque)
        """By receiving core and flag id."""
        self.forming: dict[tuple[Sequence[int], Sequence[int], int], deque[Signal]] = defaultdict(deque)
        """By senders, receivers and flag id."""
        self.waiting: dict[int, tuple[int, CallSite]] = {}
        self._signals = self._slots = 0
        self._free_slots: list[int] = []

    def parties(self, core: Core, mode: int) -> tuple[Sequence[int], Sequence[int]]:
        """The cores that must all set a flag in this mode, and those whose counter then rises."""
        launch, size = self.launch, self.launch.has_cubes + self.launch.vectors_per_block
        if mode == 0:
            return (launch.cores_of_kind(core.cube),) * 2
        first = core.name.block * size
        cube, vectors = range(first, first + launch.has_cubes), range(first + launch.has_cubes, first + size)
        if mode == 1:
            return vectors, vectors
        return (cube, vectors) if core.cube else (vectors, cube)

    def set(self, core: Core, pipe: Pipe, flag_id: int, senders: Sequence[int], receivers: Sequence[int]) -> None:
        if core.stalled and core.flags.hold(pipe, self.set, core, pipe, flag_id, senders, receivers):
            return
        forming = self.forming[senders, receivers, flag_id]
        if not forming or core.id in forming[-1].sets:
            forming.append(Signal(self._signals, self._take_slot(), senders, len(receivers)))
            self._signals += 1
        position = len(forming) - 1
        while position and core.id not in forming[position - 1].sets:
            position -= 1
        signal = forming[position]
        signal.sets[core.id] = core.site
        core.emit(pipe, CROSS.pack(Op.CROSS_SET, pipe, 0, 0, 0, 0, flag_id, signal.id, len(senders), signal.slot))
        if len(signal.sets) == len(senders):
            forming.popleft()
            for receiver in reversed(receivers):
                self.raised[receiver, flag_id].append(signal)
                if receiver in self.waiting and self.waiting[receiver][0] == flag_id:
                    del self.waiting[receiver]
                    self.launch.scheduler.wake(receiver)

    def wait(self, core: Core, flag_id: int) -> None:
        raised = self.raised[core.id, flag_id]
        if not raised:
            self.waiting[core.id] = flag_id, core.site
            self.launch.scheduler.block()
        signal = raised.popleft()
        core.emit(
            Pipe.S, CROSS.pack(Op.CROSS_WAIT, Pipe.S, 0, 0, 0, 0, flag_id, signal.id, len(signal.senders), signal.slot)
        )
        signal.waits_left -= 1
        if not signal.waits_left:
            self._free_slots.append(signal.slot)

    def _take_slot(self) -> int:
        if self._free_slots:
            return self._free_slots.pop()
        self._slots += 1
        return self._slots - 1

    def report_deadlock(self) -> None:
        names = self.launch.stream.cores
        groups: dict[tuple[int, CallSite], list[int]] = defaultdict(list)
        for core, wait in sorted(self.waiting.items()):
            groups[wait].append(core)
        mentions: list[Mention] = []
        for (flag_id, site), cores in groups.items():
            note = f"{wording.cores(names[core] for core in cores)} wait{'s' * (len(cores) == 1)} for {_flag(flag_id)}"
            absent = {
                sender
                for (senders, receivers, number), forming in self.forming.items()
                if number == flag_id and forming and any(core in receivers for core in cores)
                for sender in senders
                if sender not in forming[0].sets
            }
            mentions.append(
                (site, note + (f", not set by {wording.cores(names[c] for c in absent)}" if absent else ""))
            )
        message = f"deadlock: {wording.counted(len(self.waiting), 'core')} would wait for ever"
        if finished := [names[core] for core in self.launch.scheduler.finished]:
            message += f"\nAlready finished: {wording.cores(finished)}."
        fix = "give each wait a set on every path; idle cores too must reach a barrier of all cores"
        self.launch.fault("cross-core-sync", message, fix, mentions, effect=Effect.FATAL)

    def report_leftovers(self) -> None:
        """The counters are not cleared between launches, so a set that no wait took releases a wait of the next."""
        names = self.launch.stream.cores
        for (core, flag_id), signals in self.raised.items():
            if signals:
                message = (
                    f"{_flag(flag_id)} is raised {wording.counted(len(signals), 'time')} more than it is waited for"
                )
                if len(signals) > COUNTER_LIMIT:
                    message += f", and its counter holds {COUNTER_LIMIT}"
                else:
                    message += ", so a wait in the next kernel would not wait"
                fix = f"add the missing asc.cross_core_wait_flag({flag_id}, ...) before the kernel ends"
                site = next(iter(signals[-1].sets.values()))
                self.launch.fault("cross-core-sync", message, fix, [(site, "")], core=names[core])
        for (senders, _, flag_id), signals in self.forming.items():
            if signals:
                sets = signals[-1].sets
                message = (
                    f"{_flag(flag_id)} is set more often by {wording.cores(names[c] for c in sets)} than by "
                    f"{wording.cores(names[c] for c in senders if c not in sets)}, and the next kernel would count it"
                )
                fix = "set it equally often on all of these cores, and wait for it before the kernel ends"
                core, site = next(iter(sets.items()))
                self.launch.fault("cross-core-sync", message, fix, [(site, "")], core=names[core])


def _flag(flag_id: int) -> str:
    return "the software barrier" if flag_id == SOFTWARE else f"flag {flag_id}"
