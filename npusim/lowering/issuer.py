"""Issues the records and the faults of one core."""

import operator
from collections import deque
from collections.abc import Callable, Hashable
from dataclasses import dataclass, field
from enum import Enum
from typing import Any, NoReturn

import numpy as np

from npusim.check.faults import Fault, Mention, Phrase, Severity, mention
from npusim.isa.machine import Pipe
from npusim.isa.records import FLAG, SIZE, Op, pack_flag
from npusim.isa.stream import Buffer, View
from npusim.lowering.dtypes import DataType
from npusim.lowering.tensors import Tensor
from npusim.runtime.executor import FULL
from npusim.runtime.faults import Effect
from npusim.runtime.launch import Launch

Flag = tuple[Pipe, Pipe, int]
"""Source pipe, destination pipe and id."""
MOST_HELD = 1024  # a pipe's queue is far shorter; past it, the scalar unit stalls too and the set never comes
CORE_WORD = FLAG.offsets["core"] // 4
MARK = Op.MARK  # an enum's members are slow to look up


@dataclass
class Stall:
    """A pipe that waits for a flag which is not set yet, and the calls that it has been given since."""

    flag: Flag
    site: int
    held: deque[tuple[int, Callable[..., None], tuple[Any, ...]]] = field(default_factory=deque)


def plain(value: Any) -> Any:
    """A field of a fault as data: tensors, types and enumerations go by their names."""
    if isinstance(value, Tensor):
        return value.view.name
    if isinstance(value, Enum | DataType | View | Buffer):
        return value.name
    if isinstance(value, Phrase):
        return Phrase(value.name, {name: plain(part) for name, part in value.fields.items()})
    if isinstance(value, list | tuple):
        return [plain(part) for part in value]
    return value if isinstance(value, str | int | float | None) else operator.index(value)


class Issuer:
    """A wait may be issued before its set. Its pipe then stalls, and that pipe's records are held back until the set
    comes, so that the stream stays an order in which the core could have run."""

    def __init__(self, launch: Launch, number: int) -> None:
        self.launch, self.id, self.name = launch, number, launch.stream.cores[number]
        self.cube = self.name.cube
        self.site = 0
        """The number of the call that is being made. The front end sets it."""
        self.id_bytes, self.site_bytes, self.pending = (
            number.to_bytes(4, "little"),
            launch.stream.stamps,
            launch.executor.pending,
        )
        self.stalled: dict[int, Stall] = {}
        self.impurities = 0
        """Counts the times that a call has depended on more than its arguments and the registers."""

    def emit(self, pipe: int, fields: bytes) -> None:
        """Issue a record: `fields` is what a Form packs."""
        if self.stalled and self.hold(pipe, self.emit, pipe, fields):
            return
        pending = self.pending
        pending += self.site_bytes[self.site], self.id_bytes, fields
        if len(pending) >= FULL:
            self.launch.executor.submit()

    def emit_whole(self, batch: bytes | bytearray | memoryview) -> None:
        """Issue records that have their sites and cores already. No pipe may be stalled."""
        if batch:
            self.launch.executor.take(batch)

    def stamped(self, records: bytes | bytearray) -> bytearray:
        """A copy of whole records, as this core's."""
        batch = bytearray(records)
        np.frombuffer(batch, "<i4")[CORE_WORD :: SIZE // 4] = self.id
        return batch

    def mark(self, step: int, view: int = 0, pipe: int = Pipe.S) -> None:
        """Issue a step in the life of a buffer or of the core."""
        self.emit(pipe, pack_flag(MARK, pipe, 0, 0, step, view))

    def hold(self, pipe: int, issue: Callable[..., None], *arguments: Any) -> bool:
        """If `pipe` is stalled, keep this call for when it resumes."""
        if (stall := self.stalled.get(pipe)) is None:
            return False
        stall.held.append((self.site, issue, arguments))
        if len(stall.held) > MOST_HELD:
            self.report_stall()
        return True

    def resume(self, pipe: int) -> None:
        """The flag that `pipe` waits for has been set."""
        site = self.site
        for held_site, issue, arguments in self.stalled.pop(pipe).held:
            self.site = held_site
            issue(*arguments)
        self.site = site

    def report_stall(self) -> NoReturn:
        """The scalar unit can go no further, so the stalled pipes wait for ever."""
        first, *others = self.stalled.values()
        source, target, number = first.flag
        self.launch.executor.flush()
        flags = self.launch.stream.records().view(FLAG.dtype)
        mine = flags[(flags["core"] == self.id) & (flags["op"] == Op.SET_FLAG) & (flags["event_id"] == number)]
        sets = int(((mine["pipe"] == source) & (mine["peer"] == target)).sum())
        related = [mention(stall.site, "waits-for-flag", flag=stall.flag) for stall in others]
        stuck = self.stalled[source].held if source in self.stalled else ()
        late = [site for site, _, arguments in stuck if arguments[0] == first.flag]
        related += [mention(site, "would-set-flag", pipe=source) for site in late[:1]]
        self.site = first.site
        self.fatal("event.deadlock", *related, flag=first.flag, sets=sets)

    def report(
        self,
        rule: str,
        related: tuple[Mention, ...],
        fields: dict[str, Any],
        effect: Effect,
        severity: Severity = "error",
        variety: Hashable = None,
        note: Phrase | None = None,
    ) -> None:
        """A fault of the current call. The methods below name the usual effects."""
        self.impurities += 1
        if effect != Effect.NONE or self.launch.device.check:
            self.launch.executor.flush()  # an earlier fault comes first
        mentions = [Mention(site, plain(said)) for site, said in (Mention(self.site, note or Phrase()), *related)]
        fault = Fault(rule, {name: plain(value) for name, value in fields.items()}, mentions, variety, severity)
        self.launch.report(fault, effect, self.name)

    def note(self, rule: str, /, *related: Mention, **fields: Any) -> None:
        """Worth knowing, and no fault."""
        self.report(rule, related, fields, Effect.NONE, "note")

    def warn(self, rule: str, /, *related: Mention, **fields: Any) -> None:
        """Most likely a mistake, though the card's results may be right."""
        self.report(rule, related, fields, Effect.NONE, "warning")

    def error(self, rule: str, /, *related: Mention, **fields: Any) -> None:
        """The launch fails, but runs on to its end."""
        self.report(rule, related, fields, Effect.NONE)

    def fault(self, rule: str, /, *related: Mention, **fields: Any) -> None:
        """The card would go on, wrongly. The launch stops, unless the Device keeps going."""
        self.report(rule, related, fields, Effect.MISBEHAVES)

    def fatal(self, rule: str, /, *related: Mention, **fields: Any) -> NoReturn:
        """The card would hang or stop, and so does the launch."""
        self.report(rule, related, fields, Effect.FATAL)
        raise AssertionError("a fatal fault ends the launch")

    def refuse(self, limit: str) -> NoReturn:
        """The kernel needs what npusim does not simulate; `limit` is its name in the messages."""
        self.fatal("argument.unsupported", limit=limit)
