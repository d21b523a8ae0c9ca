"""Which loops did wait for a flag in GM, and whether another schedule could have ended them otherwise.

A loop waited if a store that it was shown changed its course. Its reads of that flag are then no races.
"""

import bisect
from collections.abc import Iterator
from typing import Any

import numpy as np

from npusim.check.events import Event
from npusim.check.polling import LONGEST_TURN, Notice, Polling, Reveal
from npusim.check.small_stores import STORE
from npusim.check.state import Pool
from npusim.check.turns import bytes_read, is_idle, issued_by, turn_of
from npusim.check.visibility import Series, Store, Window
from npusim.isa.machine import Pipe
from npusim.isa.records import Function, Op
from npusim.isa.traits import IS_BULK

LOOKAHEAD = 64  # stores of one series that are searched for one that takes a flag down again


class Waits:
    """Judges the polling loops of a launch that has ended."""

    def __init__(self, polling: Polling) -> None:
        self.polling, self.stream = polling, polling.stream
        self._sites: set[int] = set()

    def conclude(self) -> list[Notice]:
        """Once the launch has ended: settle which lines poll, and give the faults of their loops."""
        stream = self.stream.records()
        for core, waiter in self.polling.waiters.items():
            if not waiter.reveals:
                continue
            self.polling.refresh()
            numbers, wait = issued_by(core, stream), list[Reveal]()
            following = [*(reveal.number for reveal in waiter.reveals[1:]), len(stream)]
            for reveal, next_one in zip(waiter.reveals, following, strict=True):
                wait = [*wait, reveal] if wait and set(wait[-1].turn) == set(reveal.turn) else [reveal]
                at, length = int(np.searchsorted(numbers, reveal.number)), len(reveal.turn)
                ahead = numbers[at : at + 2 * length]
                if len(ahead) and ahead[-1] < next_one and turn_of(stream[ahead]) != 2 * reveal.turn:
                    self._sites.update(*(each.sites for each in wait if not _is_data(each.store, reveal.store)))
                    self._find_first_read(numbers[: np.searchsorted(numbers, wait[0].number)], wait[0])
                    self._judge_flags(wait)
                    self._judge_cargo(reveal, numbers[at : at + LONGEST_TURN])
                    wait = []
        return list(self.polling.notices.values())

    def _find_first_read(self, numbers: np.ndarray, reveal: Reveal) -> None:
        """A loop may make its first read on a line of its own, before it begins."""
        stream, length, end = self.stream.records(), len(reveal.turn), len(numbers)
        while end >= length and stream["site"][numbers[end - length]] == reveal.turn[0][0]:
            end -= length
        for start in range(end - 1, max(end - length, 0) - 1, -1):
            if (first := turn_of(stream[numbers[start : start + 1]])[0])[1:] == reveal.turn[0][1:]:
                between = stream[numbers[start:end]]
                same = stream["src_view"][[numbers[start], reveal.number]].tolist()
                if is_idle(self.stream, between) and len({self.stream.views[view].buffer for view in same}) == 1:
                    if set(between["op"].tolist()) == {op for _, op, _, _ in reveal.turn}:
                        self._sites.add(first[0])
                return

    def _unseen(self, window: Window, number: int, clock: np.ndarray) -> Iterator[tuple[Series, int, Store]]:
        """Of each series, the stores that could have landed before a fetch and were not shown to it."""
        pipe = self.stream.records()["pipe"][number]
        for series in self.polling.stores.meeting(window.row, window.start, window.length):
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
                could_end = position == 0 or (changed & awaited).any()
                if could_end and not all(store.implies(each.store) for each in wait):
                    self.polling.note(Event.OTHER_STORE, poll, number, store)
                elif shown and _undoes(window, store, shown[-1], looked):
                    self.polling.note(Event.MISSED_FLAG, poll, number, store)

    def _judge_cargo(self, reveal: Reveal, numbers: np.ndarray) -> None:
        """Bytes that were copied along with a flag are not ordered by it."""
        (poll, number, looked), after = reveal.polls[0], self.stream.records()[numbers]
        if after["op"][0] != Op.COPY:
            return
        overwrites = np.flatnonzero(IS_BULK[after["op"]] & (after["dst"] == after["dst"][0]))[1:2]
        end = int(overwrites[0]) if len(overwrites) else len(after)
        if end < len(after) and after["site"][end] == poll.site and is_idle(self.stream, after[:end]):
            return  # it has only moved on to another flag
        used = bytes_read(self.stream, poll.window, numbers[:end]).get(poll.site, looked) & ~looked
        for _, _, store in self._unseen(poll.window, number, reveal.clock):
            if (poll.window.changed_by(store) & used).any():
                self.polling.note(Event.CROSS_RACE, poll, number, store)

    def excuses(self, event: Any) -> bool:
        """Whether an event is only a poll meeting its flag's store, or the turn before it."""
        if not self._sites or event["other"] < 0:
            return False
        later, earlier = self.stream.records()[[event["number"], event["other"]]]
        if event["kind"] == Event.RACE:  # the next turn depends on what that read gave
            return earlier["op"] == Op.SCALAR_READ and later["op"] == Op.COPY and later["site"] in self._sites
        if event["kind"] not in (Event.CROSS_RACE, Event.NOT_FLUSHED, Event.STALE_LINE):
            return False
        small = self.polling.tables.pool(Pool.STORES).view(STORE)["number"]
        return later["core"] != earlier["core"] and any(
            read["site"] in self._sites and (write["pipe"] == Pipe.S or number in small)
            for read, write, number in ((later, earlier, event["other"]), (earlier, later, event["number"]))
        )

    def early_flag(self, number: int, other: int) -> Store | None:
        """The flag that the core of one record had waited for, if that of an earlier one raised it too soon."""
        later, earlier = self.stream.records()[[number, other]]
        reveals = self.polling.waiters[later["core"]].reveals if later["core"] in self.polling.waiters else ()
        flags = (each.store for each in reveals if each.number < number and each.sites & self._sites)
        return next((flag for flag in flags if flag.core == earlier["core"] and flag.number > other), None)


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
