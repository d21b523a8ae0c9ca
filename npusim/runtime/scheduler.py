"""Takes turns between cores, each a greenlet. The order is fixed: simulated time plays no part in it."""

import contextvars
from collections import Counter, deque
from collections.abc import Callable

from greenlet import getcurrent, greenlet

REREADS = 61  # of one element, after which a core may be waiting for another
MOST_ELEMENTS = 4096  # whose reads are counted at once


class Scheduler:
    """Calls `run` with the number of each core."""

    def __init__(self, cores: int, run: Callable[[int], None]) -> None:
        self._run = run
        self._main = getcurrent()
        self._ready = deque(range(cores))
        self._started: dict[int, greenlet] = {}
        self._idle: list[greenlet] = []
        self._current = 0
        self.turns = 0
        self._first_reads: list[int] = []  # of this turn, and not yet worth counting
        self._reads = Counter[int]()
        self.finished: list[int] = []
        self.spinning: dict[int, int] = {}
        """Cores whose loop repeats itself exactly, with the number of useful turns taken when that was seen."""

    def run(self) -> bool:
        """Run until no core can go on. True if all have finished."""
        try:
            while self._ready or self._retry_spinning():
                core = self._current = self._ready.popleft()
                if core not in self._started:
                    self._started[core] = self._idle.pop() if self._idle else greenlet(self._serve, self._main)
                    self._started[core].gr_context = contextvars.copy_context()
                self._first_reads.clear()
                self._reads.clear()
                self._started[core].switch()
                self.turns += core not in self.spinning
            return not self._started
        finally:
            for each in (*self._started.values(), *self._idle):
                each.throw()

    def _serve(self) -> None:
        """A greenlet runs one core after another, since its first frames cost more than many a core."""
        while True:
            self._run(core := self._current)
            self._idle.append(self._started.pop(core))
            self.finished.append(core)
            self._main.switch()

    def _retry_spinning(self) -> bool:
        """What a spinning core polls may have changed since."""
        self._ready.extend(core for core, turns in self.spinning.items() if turns != self.turns)
        for core in self._ready:
            del self.spinning[core]
        return bool(self._ready)

    def block(self) -> None:
        """Stop the current core until it is woken."""
        self._main.switch()

    def wake(self, core: int) -> None:
        """Let a blocked core go on."""
        self._ready.appendleft(core)  # first, so that a block's cores run together while their data is in cache

    def pause(self) -> None:
        """Let every other core have a turn."""
        self._ready.append(self._current)
        self._main.switch()

    def polled(self, address: int) -> None:
        """The scalar unit is about to read here. If it keeps doing so, in a loop of any form, the others get a turn."""
        if len(self._first_reads) < REREADS - 1 and not self._reads:
            return self._first_reads.append(address)
        self._count_first_reads()
        self._reads[address] += 1
        if self._reads[address] >= REREADS:
            self.pause()
        elif len(self._reads) > MOST_ELEMENTS:
            self._reads.clear()
        return None

    def poll_quietly(self, addresses: list[int]) -> bool:
        """As `polled` for each. False, and none is counted, if one of them might give the others a turn."""
        if len(self._first_reads) + len(addresses) < REREADS and not self._reads:
            self._first_reads += addresses
            return True
        self._count_first_reads()
        if any(self._reads[address] + count >= REREADS for address, count in Counter(addresses).items()):
            return False
        for address in addresses:
            self.polled(address)
        return True

    def have_read(self, addresses: list[int]) -> None:
        """As `polled`, for reads that are over. Their caller has seen to it that none was one too many."""
        if len(self._reads) + len(self._first_reads) + len(addresses) <= MOST_ELEMENTS:
            self._first_reads += addresses
        else:
            for address in addresses:
                self.polled(address)

    def _count_first_reads(self) -> None:
        if self._first_reads:
            self._reads.update(self._first_reads)
            self._first_reads.clear()

    def spin(self) -> None:
        """The current core can get nowhere until another does something."""
        self.spinning[self._current] = self.turns
        self._main.switch()
