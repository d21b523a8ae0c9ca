"""Order that cores make by polling GM, judged from the records alone.

A read is shown none of the small stores that nothing orders before it. While its core repeats the same idle turn, they
are revealed one at a time, and each orders what had finished before it. So a loop ends knowing no more than it waited
for. `waits` judges the loops once the launch has ended.
"""

import ctypes
from collections import defaultdict
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from npusim.check import state
from npusim.check.clocks import SEEN
from npusim.check.events import Event
from npusim.check.history import READ
from npusim.check.state import Pool
from npusim.check.tables import Tables
from npusim.check.turns import Turn, bytes_read, is_idle, issued_by, turn_of
from npusim.check.visibility import Store, Stores, Window
from npusim.isa.machine import PIPES, Pipe
from npusim.isa.records import Function

PATIENCE = 37  # equal turns before a line is first shown anything, so that a loop of a few reads is no wait
MOST_BUSY_TURNS = 200  # after which a loop that is not idle sees the true bytes, so that it ends and its race is told
LONGEST_TURN = 1024  # records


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
    """A store that a polling loop was shown, at its fetch `number`."""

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
    """Decides which of the other cores' stores each read of GM sees."""

    def __init__(self, tables: Tables) -> None:
        self.tables, self.stream = tables, tables.stream
        self.revealed = 0
        """How many stores have been shown so far: a loop that is being shown some is getting somewhere."""
        self.stores = Stores(len(self.stream.cores))
        self.waiters: dict[int, Waiter] = defaultdict(Waiter)
        self._patient: set[int] = set()
        self.notices: dict[tuple[Event, int], Notice] = {}

    def refresh(self) -> None:
        """Take in the stores that have run."""
        self.stores.update(self.tables.pool(Pool.STORES), self.tables.pool(Pool.STORE_DATA))

    def fetch(self, record: Any) -> None:
        """Put into GM what this read is to see. The sanitizer puts the true bytes back once it has run."""
        fields, core = self.tables.state, int(record["core"])
        waiter, key = self.waiters[core], (int(record["site"]), fields.poll_row, fields.poll_start, fields.poll_length)
        poll = waiter.polls.get(key) or waiter.polls.setdefault(key, Poll(Window(core, *key[1:]), key[0]))
        previous, poll.number = poll.number, fields.number
        clock = self.tables.of_core(core)[state.REMOTE :].reshape(-1, PIPES)
        self.refresh()
        poll.window.update(self.stores, clock)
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
        numbers = previous + issued_by(poll.window.core, stream[previous : poll.number])
        if (turn := turn_of(stream[numbers])) != poll.turn:
            poll.turn, poll.repeats, poll.looks = turn, 0, {}
            return False
        poll.repeats += 1
        if poll.repeats == 1 and is_idle(self.stream, stream[numbers]):
            poll.looks = bytes_read(self.stream, poll.window, numbers)
            poll.looked = np.any([np.zeros(poll.window.length, bool), *poll.looks.values()], axis=0)
        if poll.looks and poll.repeats >= PATIENCE:
            self._patient.add(poll.site)
        return bool(poll.looks)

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
                self.note(Event.UNDEFINED_FLAG, poll, poll.number, store)

    def _reveal(self, waiter: Waiter, poll: Poll, store: Store, clock: np.ndarray) -> None:
        core, nodes = poll.window.core, self.tables.nodes()
        np.maximum(clock, store.clock, out=clock)
        clock[store.core, Pipe.ALL] = max(clock[store.core, Pipe.ALL], store.number + 1)
        tables = self.tables.of_core(core)
        issuer, tables[[state.SNAPSHOT, state.ALONE_SINCE]] = tables[state.CLOCKS + Pipe.S * PIPES :][:PIPES], 0
        np.maximum(issuer, clock[core], out=issuer)
        if not store.seen:  # one record may write back several lines, and only this one has been seen
            for index in self.tables.histories(poll.window.row, store.start, len(store.new)):
                while index:
                    if nodes["number"][index] == store.number and nodes["kind"][index] != READ:
                        nodes["traits"][index] |= SEEN
                    index = nodes["next"][index]
        store.seen, waiter.choice = True, None
        changed = poll.window.changed_by(store)
        sites = {site for site, looked in poll.looks.items() if (looked & changed).any()}
        polls = [(p, p.number, p.looked) for p in {poll: None} | waiter.idle]
        waiter.reveals.append(Reveal(poll.number, store, poll.turn, sites, polls, clock.copy()))
        poll.window.update(self.stores, clock)
        self.revealed += 1

    def note(self, kind: Event, poll: Poll, number: int, store: Store) -> None:
        """Keep the first fault of each kind at each line."""
        self.notices.setdefault(
            (kind, poll.site), Notice(kind, number, store.number, max(store.start, poll.window.start))
        )
