"""The counters between cores."""

from collections import defaultdict, deque
from collections.abc import Sequence
from dataclasses import dataclass, field

from npusim.check.faults import Fault, mention
from npusim.isa.machine import COUNTER_LIMIT, CROSS_FLAGS, Pipe
from npusim.isa.records import CROSS, Op
from npusim.isa.stream import CoreName
from npusim.lowering.issuer import Issuer
from npusim.runtime.faults import Effect
from npusim.runtime.launch import Launch

SOFTWARE = CROSS_FLAGS  # the counter that stands for a barrier made by polling GM
SET, WAIT, SCALAR = int(Op.CROSS_SET), int(Op.CROSS_WAIT), int(Pipe.S)  # an enum's members are slow to look up
_pack = CROSS.packer("function", "mode", "dtype", "src_dtype")


@dataclass(eq=False, slots=True)
class Signal:
    """One rise of a counter, which happens once every sender has set the flag."""

    id: int
    slot: int
    senders: Sequence[int]
    waits_left: int
    sets: dict[int, int] = field(default_factory=dict)
    """The site of each sender that has set it."""


class Counters:
    """Those of all the cores of a launch."""

    def __init__(self, launch: Launch) -> None:
        self.launch, self.names = launch, launch.stream.cores
        self.raised: dict[tuple[int, int], deque[Signal]] = defaultdict(deque)
        """By receiving core and flag id."""
        self.forming: dict[tuple[Sequence[int], Sequence[int], int], deque[Signal]] = defaultdict(deque)
        """By senders, receivers and flag id."""
        self.waiting: dict[int, tuple[int, int]] = {}
        """By core: the flag id, and the site."""
        self.unawaited: dict[tuple[int, int], deque[tuple[int, int]]] = defaultdict(deque)
        """By core and flag id: the mode and site of each of its own sets that it has yet to wait for."""
        self.last_waits: dict[tuple[int, int], int] = {}
        """The site, by core and flag id."""
        self.passed_by: dict[int, list[int]] = defaultdict(list)
        """By cube core: the sites at which it has passed a barrier of the vector cores."""
        self.left_in_gm: set[Signal] = set()
        """The signals in software that would outlive the launch, if no core took them."""
        self.spinning_at: dict[int, int] = {}
        self.may_be_left: set[int] = set()
        """Flags that the vendor's own code sets whether or not anything waits."""
        self._signals = self._slots = 0
        self._free_slots: list[int] = []

    def parties(self, core: Issuer, mode: int) -> tuple[Sequence[int], Sequence[int]]:
        """The cores that must all set a flag in this mode, and those whose counter then rises."""
        if mode == 0:
            return (self.launch.cores_of_kind(core.cube),) * 2
        cubes = self.launch.grid.cubes_per_block
        size = cubes + self.launch.grid.vectors_per_block
        first = core.name.block * size
        cube, vectors = (*range(first, first + cubes),), (*range(first + cubes, first + size),)  # quick to hash
        if mode == 1:
            return vectors, vectors
        return (cube, vectors) if core.cube else (vectors, cube)

    def note_mode(self, core: Issuer, flag_id: int, mode: int, receives: bool) -> None:
        """The core is about to set the flag. It may change the mode only once its earlier sets are waited for."""
        unawaited = self.unawaited[core.id, flag_id]
        if unawaited and (earlier := unawaited[-1])[0] != mode:
            said = mention(earlier[1], "earlier-set")
            core.error("cross-core-sync.mode-change", said, flag_id=flag_id, mode=mode, earlier=earlier[0])
        if receives:
            unawaited.append((mode, core.site))

    def post(self, core: Issuer, takers: int = 1) -> Signal:
        """A signal in software, after the core's earlier stores. Nobody knows yet which cores will `take` it."""
        if Pipe.MTE3 in core.stalled:
            core.report_stall()
        self.set(core, Pipe.MTE3, SOFTWARE, (core.id,), (core.id,))
        signal = self.raised[core.id, SOFTWARE].pop()
        signal.waits_left = takers
        return signal

    def take(self, core: Issuer, signal: Signal) -> None:
        """The core goes on after what came before that signal."""
        self.left_in_gm.discard(signal)
        self.raised[core.id, SOFTWARE].appendleft(signal)
        self.wait(core, SOFTWARE)

    def set(self, core: Issuer, pipe: Pipe, flag_id: int, senders: Sequence[int], receivers: Sequence[int]) -> None:
        """`core` is one of the senders."""
        if core.stalled and core.hold(pipe, self.set, core, pipe, flag_id, senders, receivers):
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
        core.emit(pipe, _pack(SET, pipe, flag_id, signal.id, len(senders), signal.slot))
        if len(signal.sets) == len(senders):
            forming.popleft()
            for receiver in reversed(receivers):
                self.raised[receiver, flag_id].append(signal)
                if receiver in self.waiting and self.waiting[receiver][0] == flag_id:
                    del self.waiting[receiver]
                    self.launch.scheduler.wake(receiver)

    def wait(self, core: Issuer, flag_id: int) -> None:
        """Other cores run until the counter has risen."""
        raised = self.raised[core.id, flag_id]
        if not raised:
            self.waiting[core.id] = flag_id, core.site
            self.launch.scheduler.block()
        signal, self.last_waits[core.id, flag_id] = raised.popleft(), core.site
        if unawaited := self.unawaited.get((core.id, flag_id)):
            unawaited.popleft()
        fields = flag_id, signal.id, len(signal.senders), signal.slot
        core.emit(SCALAR, _pack(WAIT, SCALAR, *fields))
        signal.waits_left -= 1
        if not signal.waits_left:
            self._free_slots.append(signal.slot)

    def spin(self, core: Issuer) -> None:
        """The core is in a loop that gets nowhere until another core does something."""
        self.spinning_at[core.id] = core.site
        self.launch.scheduler.spin()

    def _is_from_cube_to_pair(self, signal: Signal, receiver: int) -> bool:
        from_cube = self.names[signal.senders[0]].cube and not self.names[receiver].cube
        return from_cube and self.launch.grid.vectors_per_block == 2

    def _take_slot(self) -> int:
        if self._free_slots:
            return self._free_slots.pop()
        self._slots += 1
        return self._slots - 1

    def conclude(self, all_ended: bool) -> None:
        """No core can go on."""
        if all_ended:
            self._report_leftovers()
            self._report_passes()
            return
        for core in self.launch.scheduler.spinning:
            fault = Fault("cross-core-sync.endless-loop", {}, [mention(self.spinning_at[core])])
            self.launch.report(fault, Effect.FATAL, self.names[core])
        self._report_deadlock()

    def _report_deadlock(self) -> None:
        names, mentions = self.names, []
        groups: dict[tuple[int, int], list[int]] = defaultdict(list)
        for core, wait in sorted(self.waiting.items()):
            groups[wait].append(core)
        waits = []
        for (flag_id, site), cores in groups.items():
            absent = {core: self._yet_to_set(core, flag_id) for core in cores}
            waiting, awaited = [names[core] for core in cores], sorted(set().union(*absent.values()))
            mentions.append(mention(site, "wait-for-counter", cores=waiting, flag_id=flag_id, absent=awaited))
            waits.append(
                {"flag_id": flag_id, "cores": [(names[core], absent[core][:2]) for core in cores], "absent": awaited}
            )
        finished = [names[core] for core in self.launch.scheduler.finished]
        fields = {"count": len(self.waiting), "finished": finished, "waits": waits}
        self.launch.report(Fault("cross-core-sync.deadlock", fields, mentions), Effect.FATAL)

    def _yet_to_set(self, core: int, flag_id: int) -> list[CoreName]:
        """The cores whose sets would end this core's wait."""
        names = self.names
        absent = [
            names[sender]
            for (senders, receivers, number), forming in self.forming.items()
            if number == flag_id and forming and core in receivers
            for sender in senders
            if sender not in forming[0].sets
        ]
        if absent or flag_id == SOFTWARE:
            return absent
        # Modes 0 and 1 need the core's own set, which can no longer come. That leaves the other side of its block.
        return [name for name in names if name.block == names[core].block and name.cube != names[core].cube]

    def _report_passes(self) -> None:
        """By the manual, cube cores take no part in such a barrier. In the library's source they meet each other."""
        passes = [self.passed_by[core] for core in self.launch.cores_of_kind(True)]
        if len(set(map(len, passes))) > 1:
            site = max(passes, key=len)[-1]
            self.launch.report(Fault("cross-core-sync.some-cubes", {}, [mention(site)], severity="note"))

    def _report_leftovers(self) -> None:
        """The counters are not cleared between launches, so a set that no wait took releases a wait of the next."""
        names = self.names
        for (core, flag_id), signals in self.raised.items():
            if signals and flag_id not in self.may_be_left:
                fields = {"flag_id": flag_id, "count": len(signals), "limit": COUNTER_LIMIT}
                mentions = [mention(next(iter(signals[-1].sets.values())))]
                if waited := self.last_waits.get((core, flag_id)):
                    mentions.append(mention(waited, "waits-less-often"))
                fault = Fault("cross-core-sync.left-raised", fields | {"waits": bool(waited)}, mentions)
                # A cube core can only signal both its vector cores, and may mean just the one that waits.
                if not waited and signals[-1].waits_left == 1 and self._is_from_cube_to_pair(signals[-1], core):
                    fault = fault._replace(severity="warning")
                self.launch.report(fault, core=names[core])
        for signal in sorted(self.left_in_gm, key=lambda signal: signal.id):
            ((core, site),) = signal.sets.items()
            fault = Fault("cross-core-sync.left-in-workspace", {}, [mention(site)], severity="warning")
            self.launch.report(fault, core=names[core])
        for (senders, _, flag_id), signals in self.forming.items():
            if signals and flag_id not in self.may_be_left:
                sets, (core, site) = signals[-1].sets, next(iter(signals[-1].sets.items()))
                sides = {"more": [names[c] for c in sets], "fewer": [names[c] for c in senders if c not in sets]}
                fault = Fault("cross-core-sync.uneven-sets", {"flag_id": flag_id, **sides}, [mention(site)])
                self.launch.report(fault, core=names[core])
