"""The flags between the pipes of one core, and their ids."""

from collections.abc import Callable
from typing import Any

from npusim.check.faults import Severity, fault, mention
from npusim.isa.machine import EVENT_IDS, PIPES, Pipe
from npusim.isa.records import Op, pack_flag
from npusim.lowering.issuer import Flag, Issuer, Stall, plain
from npusim.runtime.executor import FULL
from npusim.runtime.faults import Effect

SET, WAIT, BARRIER, SCALAR, ALL = int(Op.SET_FLAG), int(Op.WAIT_FLAG), int(Op.BARRIER), Pipe.S, Pipe.ALL
ALL_TAKEN = (1 << EVENT_IDS) - 1
LOWEST_FREE = [(~taken & taken + 1).bit_length() - 1 for taken in range(ALL_TAKEN)]


class Flags:
    """Sets, waits and barriers, for the author's calls and for those that the library makes."""

    def __init__(self, core: Issuer) -> None:
        self.core, self.stalled = core, core.stalled
        self.pending: dict[Flag, tuple[int, ...]] = {}
        """The sites of each flag's sets that no wait has taken yet. A flag with none has no entry."""
        self.taken = bytearray(PIPES * PIPES)
        """For each source and destination, a bit for each id that the TPipe has handed out."""
        self._doubled: tuple[Flag, int, Callable[[Severity], None]] | None = None
        """The last flag to be set twice, the number of the record after that, and what reports it."""

    def set(self, flag: Flag, step: int = 0, view: int = 0) -> None:
        """`step` happens to the buffer behind `view`."""
        core, (source, target, number) = self.core, flag
        if self.stalled and core.hold(source, self.set, flag, step, view):
            return
        if pending := self.pending.get(flag, ()):
            self._set_again(flag, pending)
        self.pending[flag] = (*pending, core.site) if pending else (core.site,)
        batch = core.pending  # as Issuer.emit does, without a call: most records are flags
        batch += core.site_bytes[core.site], core.id_bytes, pack_flag(SET, source, target, number, step, view)
        if len(batch) >= FULL:
            core.launch.executor.submit()
        if self.stalled and target in self.stalled and self.stalled[target].flag == flag:
            core.resume(target)

    def wait(self, flag: Flag, step: int = 0, view: int = 0) -> None:
        """If the flag is not set yet, its destination stalls."""
        core, (source, target, number) = self.core, flag
        if self.stalled and core.hold(target, self.wait, flag, step, view):
            return
        if pending := self.pending.pop(flag, ()):
            if len(pending) > 1:
                self.pending[flag] = pending[1:]
                self._wait_after_two(flag)
            batch = core.pending
            batch += core.site_bytes[core.site], core.id_bytes, pack_flag(WAIT, target, source, number, step, view)
            if len(batch) >= FULL:
                core.launch.executor.submit()
            return
        self.stalled[target] = Stall(flag, core.site)
        core.hold(target, self.wait, flag, step, view)
        if target is SCALAR:
            core.report_stall()

    def _set_again(self, flag: Flag, pending: tuple[int, ...]) -> None:
        """An error, unless its wait comes at once. The vendor ships kernels that do just that."""
        core, reporter = self.core, self.core.launch.reporter
        reporter.catch_up((core.id, flag))
        core.impurities += 1
        mentions, position = (mention(core.site), mention(pending[-1], "earlier-set")), core.launch.executor.issued

        def report(severity: Severity = "error") -> None:
            found = fault("event.set-twice", *mentions, severity=severity, flag=plain(flag))
            reporter.report_unrecorded(found, Effect.NONE, core.name, position)

        reporter.postponed[core.id, flag] = report
        self._doubled = (flag, position + 1, report) if len(pending) == 1 else None

    def _wait_after_two(self, flag: Flag) -> None:
        core, reporter, doubled = self.core, self.core.launch.reporter, self._doubled
        core.impurities += 1
        if doubled and doubled[:2] == (flag, core.launch.executor.issued):
            if reporter.postponed.pop((core.id, flag), None):
                doubled[2]("warning")
        reporter.catch_up((core.id, flag))

    def order(self, source: Pipe, target: Pipe) -> None:
        """A set and its wait, on an id that is not in use: what the vendor's library does inside a call."""
        self.core.impurities += 1
        free = (number for number in range(EVENT_IDS) if (source, target, number) not in self.pending)
        flag = source, target, next(free, 0)
        self.set(flag)
        self.wait(flag)

    def barrier(self, pipe: Pipe, asked: bool = False) -> None:
        """`asked`: the author wrote it, and it is no part of a library call."""
        if pipe is ALL and self.stalled:
            self.core.report_stall()
        self.core.emit(pipe, pack_flag(BARRIER, pipe, 0, asked, 0, 0))

    def lowest(self, source: Pipe, target: Pipe) -> int:
        """The lowest id that is free."""
        if (taken := self.taken[source * PIPES + target]) == ALL_TAKEN:
            self.core.fatal("queue.no-event-id", source=source, target=target, ids=EVENT_IDS)
        return LOWEST_FREE[taken]

    def take(self, source: Pipe, target: Pipe) -> Flag:
        """The flag with that id, which is no longer free."""
        taken = self.taken[pair := source * PIPES + target]
        number = LOWEST_FREE[taken] if taken != ALL_TAKEN else self.lowest(source, target)
        self.taken[pair] = taken | 1 << number
        return source, target, number

    def is_taken(self, flag: Flag) -> bool:
        """Whether the TPipe has handed out its id."""
        return bool(self.taken[flag[0] * PIPES + flag[1]] >> flag[2] & 1)

    def release(self, flag: Flag) -> None:
        """Its id is free again."""
        self.taken[flag[0] * PIPES + flag[1]] &= ~(1 << flag[2])

    def save(self) -> tuple[bytes, frozenset[Any]]:
        """The ids that are taken, and the flags that are set."""
        return bytes(self.taken), frozenset(self.pending.items())

    def load(self, saved: tuple[bytes, frozenset[Any]]) -> None:
        """What `save` gave."""
        self.taken, self.pending = bytearray(saved[0]), dict(saved[1])

    def finish(self) -> None:
        """The kernel has returned."""
        if self.stalled:
            self.core.report_stall()
        for flag, sites in sorted(self.pending.items()):
            self.core.launch.reporter.catch_up((self.core.id, flag))
            self.core.site = sites[-1]
            self.core.error("event.left-set", flag=flag)
