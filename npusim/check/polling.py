"""Order that cores make by polling GM, judged from the records alone.

A read is shown none of the small stores that nothing orders before it. While its core repeats the same idle turn, they
are revealed one at a time, and each orders what had finished before it. So a loop ends knowing no more than it waited
for. Its reads are no races if a revealed store changed its course; any other read stays one.
"""

import bisect
import ctypes
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from npusim.check import lineage, state
from npusim.check.clocks import SEEN
from npusim.check.events import Event
from npusim.check.history import READ
from npusim.check.small_stores import STORE
from npusim.check.state import Pool
from npusim.check.visibility import Series, Store, Stores, Window
from npusim.isa import footprint, records
from npusim.isa.machine import BITS, PIPES, Pipe, Space
from npusim.isa.records import Function, Op

if TYPE_CHECKING:
    from npusim.check.sanitizer import Sanitizer

PATIENCE = 37  # equal turns before a line is first shown anything, so that a loop of a few reads is no wait
MOST_BUSY_TURNS = 200  # after which a loop that is not idle sees the true bytes, so that it ends and its race is told
LONGEST_TURN = 1024  # records
LOOKAHEAD = 64  # stores of one series that are searched for one that takes a flag down again
Turn = tuple[tuple[int, int, int, int], ...]
"""The site, op, destination and source of each record of a core, from one fetch of a flag to the next."""


class Notice(NamedTuple):
    """A fault of a polling loop: its read, the store that has to do with it, and the flag's address."""

    kind: Event
    number: int
    other: int
    address: int


@dataclass(eq=False)
class Poll:
    """One line of one core that fetches one range of GM."""

    window: Window
    site: int
    number: int = -1
    """Of its latest fetch."""
    turn: Turn = ()
    repeats: int = 0
    busy_turns: int = 0
    looks: dict[int, np.ndarray] = field(default_factory=dict)
    """The bytes that the turn looks at, by the site of the read from GM. Empty unless the turn is idle."""
    looked: Any = False


class Reveal(NamedTuple):
    number: int
    store: Store
    turn: Turn
    sites: set[int]
    polls: list[tuple[Poll, int, np.ndarray]]
    """All those in the turn, each with its latest fetch and the bytes looked at. The first fetched the store."""
    clock: np.ndarray
    """What the core knew afterwards."""


@dataclass
class Waiter:
    """A core that may be polling."""

    polls: dict[tuple[int, int, int, int], Poll] = field(default_factory=dict)
    idle: dict[Poll, None] = field(default_factory=dict)
    reveals: list[Reveal] = field(default_factory=list)
    choice: tuple[Poll, Store] | None = None
    chosen_at: int = -1


class Polling:
    def __init__(self, sanitizer: "Sanitizer") -> None:
        self.sanitizer, self.stream = sanitizer, sanitizer.stream
        self.revealed = 0
        """How many stores have been shown so far: a loop that is being shown some is getting somewhere."""
        self._stores = Stores(len(self.stream.cores))
        self._waiters: dict[int, Waiter] = defaultdict(Waiter)
        self._patient: set[int] = set()
        self._sites: set[int] = set()
        self._notices: dict[tuple[Event, int], Notice] = {}

    def _refresh(self) -> None:
        self._stores.update(self.sanitizer.pool(Pool.STORES), self.sanitizer.pool(Pool.STORE_DATA))

    def fetch(self, record: Any) -> None:
        """Put into GM what this read is to see. The sanitizer puts the true bytes back once it has run."""
        fields, core = self.sanitizer.state, int(record["core"])
        waiter, key = self._waiters[core], (int(record["site"]), fields.poll_row, fields.poll_start, fields.poll_length)
        poll = waiter.polls.get(key) or waiter.polls.setdefault(key, Poll(Window(core, *key[1:]), key[0]))
        previous, poll.number = poll.number, fields.number
        clock = self.sanitizer.tables(core)[state.REMOTE :].reshape(-1, PIPES)
        self._refresh()
        poll.window.update(self._stores, clock)
        if self._repeats(poll, previous) and (not waiter.reveals or waiter.reveals[-1].number <= previous):
            waiter.idle[poll] = None
            if waiter.chosen_at <= previous and poll.repeats > 1:  # by now, the loop's other polls are idle too
                waiter.idle = {p: None for p in waiter.idle if p.looks and p.number > previous}
                waiter.choice, waiter.chosen_at = self._choose(waiter), poll.number
            if waiter.choice and waiter.choice[0] is poll:
                self._reveal(waiter, *waiter.choice, clock)
        memory = np.frombuffer((ctypes.c_uint8 * fields.poll_length).from_address(fields.poll_host), np.uint8)
        self._saved = memory.copy()
        poll.busy_turns = 0 if poll.looks else poll.busy_turns + 1
        if poll.busy_turns < MOST_BUSY_TURNS:
            poll.window.show(memory)
        fields.polled, fields.poll_saved = fields.number + 1, self._saved.ctypes.data

    def _repeats(self, poll: Poll, previous: int) -> bool:
        """Whether the core has gone round idly once more, and often enough."""
        if previous < 0 or poll.number - previous > LONGEST_TURN:  # or other cores have run meanwhile
            return False
        stream = self.stream.records()
        numbers = previous + _issued_by(poll.window.core, stream[previous : poll.number])
        if (turn := _turn(stream[numbers])) != poll.turn:
            poll.turn, poll.repeats, poll.looks = turn, 0, {}
            return False
        poll.repeats += 1
        if poll.repeats == 1 and self._is_idle(stream[numbers]):
            poll.looks = self._looks(poll.window, numbers)
            poll.looked = np.any([np.zeros(poll.window.length, bool), *poll.looks.values()], axis=0)
        if poll.looks and poll.repeats >= PATIENCE:
            self._patient.add(poll.site)
        return bool(poll.looks)

    def _is_idle(self, turn: np.ndarray) -> bool:
        """Whether these records give the scalar unit something to branch on, and do nothing that others could see."""
        targets = np.unique(turn["dst_view"][turn["op"] < Op.CACHE_CLEAN]).tolist()
        stores = any(view and self.stream.views[view].buffer.space == Space.GM for view in targets)
        return not stores and (turn["op"] == Op.SCALAR_READ).any() and not (turn["op"] == Op.CROSS_SET).any()

    def _looks(self, window: Window, numbers: np.ndarray) -> dict[int, np.ndarray]:
        """Which bytes of a fetch, the first of these records, they go on to read."""
        stream, looks = self.stream.records(), defaultdict[int, np.ndarray](lambda: np.zeros(window.length, bool))
        fetch, views = stream[numbers[0]], self.stream.views
        if fetch["op"] == Op.SCALAR_READ:
            reads = stream[numbers]
            inside = (window.start <= reads["src"]) & (reads["src"] < window.start + window.length)
            reads = reads[(reads["op"] == Op.SCALAR_READ) & inside]
            for site, view, address in reads[["site", "src_view", "src"]].tolist():
                if views[view].buffer.memory == window.row:
                    looks[site][address - window.start :][: BITS[views[view].dtype] // 8] = True
            return dict(looks)
        for number in numbers[1:][stream["op"][numbers[1:]] < Op.SCALAR_WRITE].tolist():
            for access in footprint.accesses(stream, number):
                view = views[stream[number][f"{records.OPERANDS[access['operand']]}_view"]]
                if not access["write"] and view.buffer.space == Space.UB:
                    addresses = lineage.whole(lineage.pieces(access), access["length"])
                    copied = lineage.sources(fetch, access, addresses).get(records.SRC, addresses[:0])
                    looks[int(fetch["site"])][copied - window.start] = True
        return dict(looks)

    def _choose(self, waiter: Waiter) -> tuple[Poll, Store] | None:
        """The store to show next: each word's first before any word's second, and older ones first. Between lines of
        the loop the later store goes first, so that data that is read beside its flag is not taken for one."""
        heads = []
        for poll in waiter.idle if any(poll.site in self._patient for poll in waiter.idle) else ():
            for series, position in poll.window.unseen.items():
                store = series[position]
                self._check_defined(poll, store)
                if (changed := poll.window.changed_by(store) & poll.looked).any():
                    site = next(site for site, looked in poll.looks.items() if (looked & changed).any())
                    heads.append((position * (store.function == Function.MOVE), store.number, site, poll, store))
        if not heads:
            return None
        level = min(head[0] for head in heads)
        heads = sorted((head for head in heads if head[0] == level), key=lambda head: head[1])
        first_of_site = {site: (poll, store) for _, _, site, poll, store in reversed(heads)}
        return max(first_of_site.values(), key=lambda choice: choice[1].number)

    def _check_defined(self, poll: Poll, store: Store) -> None:
        here, there = poll.window.shared(store)
        for i in np.flatnonzero(poll.looked[here]).tolist() if store.undefined else ():
            if there.start + i < 64 and store.undefined >> there.start + i & 1:
                self._note(Event.UNDEFINED_FLAG, poll, poll.number, store)

    def _reveal(self, waiter: Waiter, poll: Poll, store: Store, clock: np.ndarray) -> None:
        core, nodes = poll.window.core, self.sanitizer.nodes()
        np.maximum(clock, store.clock, out=clock)
        clock[store.core, Pipe.ALL] = max(clock[store.core, Pipe.ALL], store.number + 1)
        tables = self.sanitizer.tables(core)
        issuer, tables[state.SNAPSHOT] = tables[state.CLOCKS + Pipe.S * PIPES :][:PIPES], 0
        np.maximum(issuer, clock[core], out=issuer)
        if not store.seen:  # one record may write back several lines, and only this one has been seen
            for index in self.sanitizer.histories(poll.window.row, store.start, len(store.new)):
                while index:
                    if nodes["number"][index] == store.number and nodes["kind"][index] != READ:
                        nodes["traits"][index] |= SEEN
                    index = nodes["next"][index]
        store.seen, waiter.choice = True, None
        changed = poll.window.changed_by(store)
        sites = {site for site, looked in poll.looks.items() if (looked & changed).any()}
        polls = [(p, p.number, p.looked) for p in {poll: None} | waiter.idle]
        waiter.reveals.append(Reveal(poll.number, store, poll.turn, sites, polls, clock.copy()))
        poll.window.update(self._stores, clock)
        self.revealed += 1

    def conclude(self) -> list[Notice]:
        """Once the launch has ended: settle which lines poll, and give the faults of their loops."""
        stream = self.stream.records()
        for core, waiter in self._waiters.items():
            if not waiter.reveals:
                continue
            self._refresh()
            numbers, wait = _issued_by(core, stream), list[Reveal]()
            following = [*(reveal.number for reveal in waiter.reveals[1:]), len(stream)]
            for reveal, next_one in zip(waiter.reveals, following, strict=True):
                wait = [*wait, reveal] if wait and set(wait[-1].turn) == set(reveal.turn) else [reveal]
                at, length = int(np.searchsorted(numbers, reveal.number)), len(reveal.turn)
                ahead = numbers[at : at + 2 * length]
                if len(ahead) and ahead[-1] < next_one and _turn(stream[ahead]) != 2 * reveal.turn:
                    self._sites.update(*(each.sites for each in wait if not _is_data(each.store, reveal.store)))
                    self._find_first_read(numbers[: np.searchsorted(numbers, wait[0].number)], wait[0])
                    self._judge_flags(wait)
                    self._judge_cargo(reveal, numbers[at : at + LONGEST_TURN])
                    wait = []
        return list(self._notices.values())

    def _find_first_read(self, numbers: np.ndarray, reveal: Reveal) -> None:
        """A loop may make its first read on a line of its own, before it begins."""
        stream, length, end = self.stream.records(), len(reveal.turn), len(numbers)
        while end >= length and stream["site"][numbers[end - length]] == reveal.turn[0][0]:
            end -= length
        for start in range(end - 1, max(end - length, 0) - 1, -1):
            if (first := _turn(stream[numbers[start : start + 1]])[0])[1:] == reveal.turn[0][1:]:
                between = stream[numbers[start:end]]
                same = stream["src_view"][[numbers[start], reveal.number]].tolist()
                if self._is_idle(between) and len({self.stream.views[view].buffer for view in same}) == 1:
                    if set(between["op"].tolist()) == {op for _, op, _, _ in reveal.turn}:
                        self._sites.add(first[0])
                return

    def _unseen(self, window: Window, number: int, clock: np.ndarray) -> Iterator[tuple[Series, int, Store]]:
        """Of each series, the stores that could have landed before a fetch and were not shown to it."""
        pipe = self.stream.records()["pipe"][number]
        for series in self._stores.meeting(window.row, window.start, window.length):
            if series.core != window.core:
                first = bisect.bisect_left(range(len(series)), True, key=lambda i: not series[i].known_to(clock))
                for position in range(first, min(first + LOOKAHEAD, len(series))):
                    if series[position].clock[window.core, pipe] > number:
                        break
                    yield series, position, series[position]

    def _judge_flags(self, wait: list[Reveal]) -> None:
        """In another schedule, other stores could have ended this wait, or have kept it from ending."""
        last = wait[-1]
        for poll, number, looked in last.polls:
            window = poll.window
            shown = [each.store for each in wait if each.polls[0][0] is poll]
            awaited = np.any([np.zeros(window.length, bool), *map(window.changed_by, shown)], axis=0)
            for _, position, store in self._unseen(window, number, last.clock):
                if not (changed := window.changed_by(store) & looked).any():
                    continue
                rival = position == 0 or (changed & awaited).any()
                if rival and not all(store.implies(each.store) for each in wait):
                    self._note(Event.RIVAL_FLAG, poll, number, store)
                elif shown and _undoes(window, store, shown[-1], looked):
                    self._note(Event.MISSED_FLAG, poll, number, store)

    def _judge_cargo(self, reveal: Reveal, numbers: np.ndarray) -> None:
        """Bytes that were copied along with a flag are not ordered by it."""
        (poll, number, looked), after = reveal.polls[0], self.stream.records()[numbers]
        if after["op"][0] != Op.COPY:
            return
        overwrites = np.flatnonzero((after["op"] < Op.SCALAR_READ) & (after["dst"] == after["dst"][0]))[1:2]
        end = int(overwrites[0]) if len(overwrites) else len(after)
        if end < len(after) and after["site"][end] == poll.site and self._is_idle(after[:end]):
            return  # it has only moved on to another flag
        used = self._looks(poll.window, numbers[:end]).get(poll.site, looked) & ~looked
        for _, _, store in self._unseen(poll.window, number, reveal.clock):
            if (poll.window.changed_by(store) & used).any():
                self._note(Event.CROSS_RACE, poll, number, store)

    def _note(self, kind: Event, poll: Poll, number: int, store: Store) -> None:
        self._notices.setdefault(
            (kind, poll.site), Notice(kind, number, store.number, max(store.start, poll.window.start))
        )

    def excuses(self, event: Any) -> bool:
        """Whether an event is only a poll meeting its flag's store, or the turn before it."""
        if not self._sites or event["other"] < 0:
            return False
        later, earlier = self.stream.records()[[event["number"], event["other"]]]
        if event["kind"] == Event.RACE:  # the next turn depends on what that read gave
            return earlier["op"] == Op.SCALAR_READ and later["op"] == Op.COPY and later["site"] in self._sites
        if event["kind"] not in (Event.CROSS_RACE, Event.NOT_FLUSHED, Event.STALE_LINE):
            return False
        small = self.sanitizer.pool(Pool.STORES).view(STORE)["number"]
        return later["core"] != earlier["core"] and any(
            read["site"] in self._sites and (write["pipe"] == Pipe.S or number in small)
            for read, write, number in ((later, earlier, event["other"]), (earlier, later, event["number"]))
        )

    def early_flag(self, number: int, other: int) -> Store | None:
        """The flag that the core of one record had waited for, if that of an earlier one raised it too soon."""
        later, earlier = self.stream.records()[[number, other]]
        reveals = self._waiters[later["core"]].reveals if later["core"] in self._waiters else ()
        flags = (each.store for each in reveals if each.number < number and each.sites & self._sites)
        return next((flag for flag in flags if flag.core == earlier["core"] and flag.number > other), None)


def _issued_by(core: int, part: np.ndarray) -> np.ndarray:
    return np.flatnonzero((part["core"] == core) & (part["op"] != Op.MARK))


def _turn(part: np.ndarray) -> Turn:
    return tuple(part[["site", "op", "dst", "src"]].tolist())


def _is_data(store: Store, flag: Store) -> bool:
    """Whether a store is among what a flag tells of, so that a loop need not wait for it."""
    return store.core == flag.core and store.start != flag.start and store.known_to(flag.clock)


def _undoes(window: Window, store: Store, flag: Store, looked: np.ndarray) -> bool:
    """Whether a store gives the bytes of a flag the value that they had before it."""
    if store.function != Function.MOVE or flag.function != Function.MOVE:
        return False
    (here, there), (flag_here, flag_there) = window.shared(store), window.shared(flag)
    before, after = np.full((2, window.length), -1)
    before[flag_here], after[here] = flag.old[flag_there], store.new[there]
    word = window.changed_by(flag) & looked
    return bool((before[word] == after[word]).all())
