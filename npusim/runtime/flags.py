"""The flags between the pipes of one core.

A wait may be issued before its set. Its pipe then stalls, and we hold back that pipe's records until the set comes, so
that the stream stays an order in which the core could have run.
"""

from collections import defaultdict, deque
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, NoReturn

from npusim.check import wording
from npusim.check.findings import Mention
from npusim.check.wording import flag_call, flag_name
from npusim.isa.machine import EVENT_IDS, Pipe
from npusim.isa.records import FLAG, Op, pack_flag
from npusim.runtime.executor import FULL
from npusim.runtime.faults import Effect
from npusim.runtime.sites import CallSite

if TYPE_CHECKING:
    from npusim.runtime.core import Core

Flag = tuple[Pipe, Pipe, int]
"""Source pipe, destination pipe and id."""
MOST_HELD = 1024  # a pipe's queue is far shorter; past it, the scalar unit stalls too and the set never comes
SET, WAIT, BARRIER, SCALAR, ALL = int(Op.SET_FLAG), int(Op.WAIT_FLAG), int(Op.BARRIER), Pipe.S, Pipe.ALL


@dataclass
class Stall:
    flag: Flag
    site: CallSite
    held: deque[tuple[CallSite, Callable[..., None], tuple[Any, ...]]] = field(default_factory=deque)


class Flags:
    def __init__(self, core: "Core") -> None:
        self.core = core
        self.pending: dict[Flag, list[CallSite]] = defaultdict(list)
        """Where each flag was set, for the sets that no wait has taken yet."""
        self.stalled: dict[int, Stall] = {}

    def set(self, flag: Flag, step: int = 0, view: int = 0) -> None:
        core, (source, target, number) = self.core, flag
        if self.stalled and self.hold(source, self.set, flag, step, view):
            return
        pending = self.pending[flag]
        if pending:
            core.fault(
                "event",
                f"{flag_name(flag)} is set again before it was waited for; a flag is one bit, so this can hang",
                f"put {flag_call('wait_flag', flag)} between the two sets on every path, or use another id",
                [(pending[-1], "the earlier set")],
                effect=Effect.NONE,
            )
        pending.append(core.site)
        batch = core.pending  # as Core.emit does, without a call: most records are flags
        batch += core.site.stamp, core.stamp, pack_flag(SET, source, target, number, step, view)
        if len(batch) >= FULL:
            core.launch.executor.submit()
        if self.stalled and target in self.stalled and self.stalled[target].flag == flag:
            self._resume(target)

    def wait(self, flag: Flag, step: int = 0, view: int = 0) -> None:
        core, (source, target, number) = self.core, flag
        if self.stalled and self.hold(target, self.wait, flag, step, view):
            return
        if pending := self.pending[flag]:
            del pending[0]
            batch = core.pending
            batch += core.site.stamp, core.stamp, pack_flag(WAIT, target, source, number, step, view)
            if len(batch) >= FULL:
                core.launch.executor.submit()
            return
        self.stalled[target] = Stall(flag, core.site)
        self.hold(target, self.wait, flag, step, view)
        if target is SCALAR:
            self._deadlock()

    def order(self, source: Pipe, target: Pipe) -> None:
        """A set and its wait, on an id that is not in use: what the vendor's library does inside a call."""
        flag = next(
            ((source, target, i) for i in range(EVENT_IDS) if not self.pending[source, target, i]), (source, target, 0)
        )
        self.set(flag)
        self.wait(flag)

    def barrier(self, pipe: Pipe, asked: bool = False) -> None:
        """`asked`: the author wrote it, and it is no part of a library call."""
        if pipe is ALL and self.stalled:
            self._deadlock()
        self.core.emit(pipe, pack_flag(BARRIER, pipe, 0, asked, 0, 0))

    def hold(self, pipe: int, issue: Callable[..., None], *arguments: Any) -> bool:
        """If `pipe` is stalled, keep this call for when it resumes."""
        if (stall := self.stalled.get(pipe)) is None:
            return False
        stall.held.append((self.core.site, issue, arguments))
        if len(stall.held) > MOST_HELD:
            self._deadlock()
        return True

    def _resume(self, pipe: int) -> None:
        site = self.core.site
        for held_site, issue, arguments in self.stalled.pop(pipe).held:
            self.core.site = held_site
            issue(*arguments)
        self.core.site = site

    def finish(self) -> None:
        if self.stalled:
            self._deadlock()
        for flag, sites in self.pending.items():
            if sites:
                self.core.site = sites[-1]
                message = f"{flag_name(flag)} is still set when the kernel ends, and would disturb the next kernel"
                fix = f"add {flag_call('wait_flag', flag)} before the end, or set it only where a wait follows"
                self.core.fault("event", message, fix, effect=Effect.NONE)

    def _deadlock(self) -> NoReturn:
        first, *others = self.stalled.values()
        core, (source, target, number) = self.core, first.flag
        core.launch.executor.flush()
        flags = core.launch.stream.records().view(FLAG.dtype)
        mine = flags[(flags["core"] == core.id) & (flags["op"] == SET) & (flags["event_id"] == number)]
        sets = int(((mine["pipe"] == source) & (mine["peer"] == target)).sum())
        related: list[Mention] = [(s.site, f"{s.flag[1].name} waits for {flag_name(s.flag)}") for s in others]
        stuck = self.stalled[source].held if source in self.stalled else ()
        late = [site for site, issue, arguments in stuck if issue == self.set and arguments[0] == first.flag]
        related += [(site, f"would set it, but {source.name} is waiting too") for site in late[:1]]
        core.site = first.site
        core.fatal(
            "event",
            f"deadlock: {target.name} waits for {flag_name(first.flag)}, which never comes "
            f"({wording.counted(sets, 'set')}, {wording.counted(sets + 1, 'wait')})",
            f"make sure that {flag_call('set_flag', first.flag)} comes before this wait on every path",
            related,
        )
