"""A long loop whose turns come to repeat, but for their addresses in GM, is issued many periods at a time.

Once the core is back in a state that it has had, one period is run with a drifting counter (`python/drift.py`), which
tells how long the repeating lasts. The next gives the step of each address. The last is run again, for its variables.
"""

import contextlib
from collections.abc import Generator, Hashable, Iterable
from types import FrameType
from typing import Any

import numpy as np

from npusim.asc.python import loops
from npusim.asc.python.core import PythonCore
from npusim.asc.python.drift import Horizon, drifting
from npusim.asc.python.effects import LEDGER, with_helpers
from npusim.asc.python.recording import Recording
from npusim.asc.python.scalars import Scalar
from npusim.asc.python.terms import Term
from npusim.asc.python.turns import Body
from npusim.asc.repeats.keys import Unkeyable, can_key, hides_code, state_of
from npusim.isa import records
from npusim.isa.validation import FAR
from npusim.lowering import memo
from npusim.lowering.dtypes import int32
from npusim.runtime.executor import BATCH

LEAST_TURNS = 12  # of a loop that is worth watching
LONGEST = 16  # turns in a period, and before the first
ATTEMPTS = 4  # at one run of a loop
PATIENCE = 3  # runs of a loop that may skip nothing; each that skips allows one more
RUN_ANYWAY = 2  # periods within the horizon


class Record:
    """How a loop has fared in this launch."""

    def __init__(self, body: Body) -> None:
        reached = with_helpers(body.traits)  # code of the author's own could tell a drifting number from an int
        may_drift = all(not each.foreign and can_key(tuple(read() for read in each.outer.values())) for each in reached)
        self.patience = PATIENCE * may_drift


def skip(
    core: PythonCore, frame: FrameType, body: Body, record: Record, every: range, start: Term | None
) -> Generator[Any, None, range]:
    """Yields the counters of the turns that have to run meanwhile, and returns the turns that are left."""
    if len(every) < LEAST_TURNS or record.patience <= 0:
        return every
    loop = _Loop(core, frame, body, every, start)
    record.patience -= 1
    with contextlib.suppress(Unkeyable):
        for _ in range(ATTEMPTS):
            if not (period := (yield from loop.find_period())) or (skipped := (yield from loop.skip(period))) is None:
                break
            record.patience += 2 * skipped
    return loop.left


class _Loop:
    def __init__(self, core: PythonCore, frame: FrameType, body: Body, every: range, start: Term | None) -> None:
        self.core, self.frame, self.body, self.left, self.start = core, frame, body, every, start

    def advance(self, count: int) -> range:
        taken, self.left = self.left[:count], self.left[count:]
        return taken

    def take(self, count: int) -> Iterable[Any]:
        return loops.counters(self.advance(count), self.start)

    def state(self) -> Hashable:
        """All that the next turn can depend on, but its counter. After an effect it never comes back."""
        core = self.core
        values: list[Any] = [*map(self.frame.f_locals.get, self.body.inputs)]
        if any(hides_code(type(value), self.body.traits.attributes) for value in values):
            raise Unkeyable
        return LEDGER.effects, core.impurities, state_of(core, values)

    def find_period(self) -> Generator[int, None, int]:
        seen: dict[Hashable, int] = {}
        while len(seen) < LONGEST and len(self.left) >= LEAST_TURNS // 2:
            if (state := self.state()) in seen:
                return len(seen) - seen[state]
            if len(seen) == 1:
                effects = LEDGER.effects  # the first turn often has one of its own
            elif seen and effects != LEDGER.effects:
                break
            seen[state] = len(seen)
            yield from self.take(1)
        return 0

    def skip(self, period: int) -> Generator[Any, None, bool | None]:
        """Whether it has skipped any turns; None if there is no point in trying again."""
        state, horizon = self.state(), Horizon(len(self.left) // period - 1)
        if horizon.periods <= RUN_ANYWAY or period > LONGEST:
            return None
        slope = self.left.step * period
        marks = {i: drifting(i, slope, int32, horizon, loops.counter(i, self.start)) for i in self.advance(period)}
        counters = [Scalar(i, int32, mark) for i, mark in marks.items()]
        first = yield from self.record(counters)
        if first is None or self.state() != state or not horizon.stretch:
            return None
        if horizon.stretch > 1:
            return (yield from self.skip(period * horizon.stretch))
        if horizon.periods <= RUN_ANYWAY:
            yield from self.take((horizon.periods + 1) * period)
            return False
        second = yield from self.record(self.take(period))
        count = horizon.periods - RUN_ANYWAY
        if second is None or self.state() != state or not _extrapolate(self.core, first, second, count):
            return None
        self.advance(count * period)
        yield from self.take(period)
        return True

    def record(self, counters: Iterable[Any]) -> Generator[Any, None, bytes | None]:
        recording = Recording(self.core)
        yield from counters
        return recording.parts[0] if recording.finish() and not (recording.signals or recording.reads) else None


def _extrapolate(core: PythonCore, first: bytes, second: bytes, count: int) -> bool:
    """Issue the `count` periods that follow these two, unless they differ in more than addresses in GM."""
    if len(first) != len(second):
        return False
    moves, same = [], bytearray(first)
    for place, _, address in memo.operands_in_gm(core, second):
        moves.append((place, address, address - memo.ADDRESS.unpack_from(first, place)[0]))
        memo.ADDRESS.pack_into(same, place, address)
    if same != second or any(abs(address + count * step) > FAR for _, address, step in moves):
        return False
    if core.lead:
        core.lead.repeat(len(second) // records.SIZE, count)
    together = min(count, max(1, BATCH * records.SIZE // max(len(second), 1)))
    places, addresses, steps = np.array(moves, "<i8").reshape(-1, 3).T
    periods, batch = np.arange(together)[:, None], np.tile(np.frombuffer(second, np.uint8), together)
    where = (periods * len(second) + places).reshape(-1, 1) + np.arange(memo.ADDRESS.size)
    for done in range(0, count if second else 0, together):
        batch[where] = (addresses + steps * (periods + done + 1)).reshape(-1, 1).view(np.uint8)
        core.emit_whole(batch[: (count - done) * len(second)].tobytes())
    return True
