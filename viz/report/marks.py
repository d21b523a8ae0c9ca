"""Where on the timeline a finding lies, and who waits for whom in a deadlock."""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from npusim.check.faults import Mention
from npusim.isa.machine import Pipe
from npusim.isa.stream import CoreName
from npusim.messages import phrases
from npusim.messages.findings import Finding
from npusim.viz.report.balance import Balance

MOST_WAITERS = 96  # that are drawn, of one line


class Mark(NamedTuple):
    """One of a finding's lines, on one core's pipe."""

    mention: int
    """Its place among the finding's; -1 for what a deadlock waits for."""
    core: int
    pipe: int
    start: float
    end: float
    kind: str
    """ "ran": the very instruction. "latest": the line's last before the finding. "reached": the line issued none
    here. "waits": for ever. "awaited": what would have ended that wait."""


class Wait(NamedTuple):
    """In words: `who` waits at a mention's line for `what`, which `whom` would have to give."""

    mention: int
    who: str
    what: str
    whom: str
    whose_state: str


class Marked:
    """A finding with its `marks`. Each of the `links` joins two of them."""

    def __init__(self, finding: Finding, balance: Balance) -> None:
        self.finding, self._balance, self._last = finding, balance, balance.window[1]
        self._cores = {name: core for core, name in enumerate(balance.names)}
        self._core = next((core for name, core in self._cores.items() if str(name) == finding.core), None)
        self.marks: list[Mark] = []
        self.links: list[tuple[int, int]] = []
        self.waits: list[Wait] = []
        self._unclaimed = [number for number in (finding._position, finding._other) if number >= 0]
        if finding.rule == "cross-core-sync.deadlock" and "waits" in finding.fields:  # an old saved stream has none
            self._between_cores(finding.fields["waits"], finding.fields["finished"])
        elif finding.rule == "event.deadlock" and self._core is not None:
            self._between_pipes(self._core)
        else:
            for place, (mention, _) in enumerate(finding._mentions):
                self.marks += self._marks_of(place, mention)
            if finding.kind.endswith("race") and [mark.kind for mark in self.marks[:2]] == ["ran", "ran"]:
                self.links.append((1, 0))

    def _marks_of(self, place: int, mention: Mention) -> Iterator[Mark]:
        records, named = self._balance.run._stream.records(), mention.note.fields.get("core")
        core = self._cores.get(CoreName(*named)) if isinstance(named, list | tuple) else None
        for number in self._unclaimed:
            if number < len(records) and records[number]["site"] == mention.site:
                wanted = self._core if core is None and number == self.finding._position else core
                if wanted in (None, records[number]["core"]):
                    self._unclaimed.remove(number)
                    yield self._at(place, number, "ran")
                    return
        core = self._core if core is None else core
        if core is not None and not place and self.finding._position >= len(records) and not self._balance.run.finished:
            yield self._reached(place, core)
            return
        earlier = np.flatnonzero(records["site"][: self.finding._position + 1] == mention.site)
        own = earlier[records["core"][earlier] == core] if core is not None else earlier
        if len(own) or (len(earlier) and place):
            yield self._at(place, int((own if len(own) else earlier)[-1]), "latest")
        elif core is not None and not place:
            yield self._reached(place, core)

    def _at(self, place: int, number: int, kind: str) -> Mark:
        core = int(self._balance.run._stream.records()[number]["core"])
        activity = self._balance.activities[core]
        at = np.searchsorted(activity.number, [number])
        start, end = activity.bars(at)
        return Mark(place, core, int(activity.pipe[at[0]]), float(start[0]), float(end[0]), kind)

    def _reached(self, place: int, core: int) -> Mark:
        activity = self._balance.activities[core]
        time = float(activity.end[activity.number < self.finding._position].max(initial=activity.window[0]))
        return Mark(place, core, Pipe.S, time, time, "reached")

    def _still(self, place: int, core: int, pipe: Pipe) -> int:
        """Add the mark of a pipe that does nothing more, unless it has one, and give its place."""
        for index, mark in enumerate(self.marks):
            if (mark.core, mark.pipe) == (core, pipe):
                return index
        activity = self._balance.activities[core]
        ends = activity.end if pipe == Pipe.S else activity.end[activity.pipe == pipe]
        since = float(ends.max(initial=max(self._balance.loads[core].start, self._balance.window[0])))
        self.marks.append(Mark(place, core, pipe, since, self._last, "waits" if place >= 0 else "awaited"))
        return len(self.marks) - 1

    def _between_cores(self, groups: list[dict[str, Any]], finished: list[Any]) -> None:
        done, drawn = {CoreName(*name) for name in finished}, []
        for place, group in enumerate(groups):
            for name, awaited in group["cores"][:MOST_WAITERS]:
                drawn.append((self._still(place, self._cores[CoreName(*name)], Pipe.S), awaited))
            waiters = [CoreName(*name) for name, _ in group["cores"]]
            absent = {CoreName(*name) for name in group["absent"]}
            states = {"finished without setting it": absent & done, "waiting too": absent - done}
            whom = [(phrases.cores(names), state) for state, names in states.items() if names]
            what = phrases.FILTERS["counter"](group["flag_id"])
            for each in whom or [("no core", "has set it")]:
                self.waits.append(Wait(place, phrases.cores(waiters), what, *each))
        for waiter, awaited in drawn:
            others = (self._cores[CoreName(*name)] for name in awaited)
            self.links += [(waiter, self._still(-1, core, Pipe.S)) for core in others]

    def _between_pipes(self, core: int) -> None:
        flags = {0: self.finding.fields["flag"]}
        for place, (mention, _) in enumerate(self.finding._mentions):
            if mention.note.name == "waits-for-flag":
                flags[place] = mention.note.fields["flag"]
        waiters = [self._still(place, core, Pipe[flag[1]]) for place, flag in flags.items()]
        for waiter, (place, flag) in zip(waiters, flags.items(), strict=True):
            awaited = self._still(-1, core, Pipe[flag[0]])
            state = "waiting too" if awaited in waiters else "has no set left to run"
            self.links.append((waiter, awaited))
            self.waits.append(Wait(place, flag[1], phrases.FILTERS["flag"](flag), flag[0], state))
