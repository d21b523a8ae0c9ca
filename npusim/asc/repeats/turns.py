"""A turn of a long loop that would take the path of an earlier turn, on any core, follows that one's script.

The loop's integer variables are the script's inputs. All else that a turn depends on makes up its *state*, which has a
list of scripts. Each script knows the state that it leaves, so the core is brought up to date only for Python's sake.
"""

import sys
from collections.abc import Hashable, Iterable, Iterator
from itertools import count
from types import FrameType
from typing import Any, NamedTuple

from npusim.asc.buffers import TQueBind
from npusim.asc.python import loops
from npusim.asc.python.core import CURRENT, PythonCore
from npusim.asc.python.effects import LEDGER
from npusim.asc.python.scalars import Scalar, own_value, term_of, with_term
from npusim.asc.python.terms import FAR, Term
from npusim.asc.python.tracing import Lead, blocks_ahead
from npusim.asc.python.turns import Body, Turn
from npusim.asc.repeats import periods
from npusim.asc.repeats.keys import Unkeyable, is_data, key_with_addresses, must_run, state_of
from npusim.asc.repeats.scripts import Shelf, reads_plain_data, script_of
from npusim.isa.records import SIZE
from npusim.lowering.dtypes import DataType, int32
from npusim.lowering.scalar import use_cache

LEAST_TURNS = 8  # of a loop that is worth watching
LEAST_WORK = 16  # records and operations on terms in a turn: below that, running it is as quick
MOST_SCRIPTS = 32  # for one state
MOST_BYTES = 1 << 25  # in all the scripts of one loop
# A loop learns nothing without credit, and is given up once it owes CREDIT. One with many turns starts with more.
CREDIT, FOR_A_REPEAT, FOR_A_MISS, FOR_A_SCRIPT, FOR_A_FAILURE = 160, 2, 1, 4, 40
WORK_OF_A_SCRIPT = 400  # what learning one costs at the least, so a short turn needs more repeats to pay for it


def turns(body: Body, *bounds: Any) -> Iterable[Any]:
    """`range(*bounds)`, less the turns whose records it issues itself."""
    every, start = loops.span(*bounds)
    if len(every) < LEAST_TURNS or (core := CURRENT.get(None)) is None or must_run(core):
        return loops.counters(every, start)
    frame = sys._getframe(1)
    if (site := core.repeats.get(number := core.site_of(frame))) is None:
        site = core.repeats[number] = _Site(body, len(every) * len(core.launch.cores_of_kind(core.cube)))
        core.cores.at_end.append(site.forget)
    if site.periods.patience <= 0 and site.credit <= -CREDIT:
        return loops.counters(every, start)
    return _turns(core, frame, body, site, every, start)


class _Site:
    """What a launch has learnt of one loop."""

    def __init__(self, body: Body, turns: int) -> None:
        self.periods, self.room = periods.Record(body), MOST_BYTES
        self.credit = min(max(turns // 2, CREDIT), 4 * CREDIT)
        self.states: dict[Hashable, Shelf[_Top]] = {}
        self.keys: dict[Hashable, int] = {}
        """Short ones for the long keys of the variables that turns leave alone."""

    def forget(self) -> None:
        """Its cycles would otherwise wait for a collection."""
        for scripts in self.states.values():
            scripts.entries.clear()


def _turns(
    core: PythonCore, frame: FrameType, body: Body, site: _Site, left: range, start: Term | None
) -> Iterator[Any]:
    left = yield from periods.skip(core, frame, body, site.periods, left, start)
    while len(left) >= LEAST_TURNS and any(recording.is_whole for recording in core.recordings):
        yield from loops.counters(left[:1], start)  # the whole call of a helper may yet be kept
        left = left[1:]
    if len(left) < LEAST_TURNS or site.credit <= -CREDIT or (core.lead and len(core.lead.inputs) > 1):
        yield from loops.counters(left, start)
        return
    if lead := core.lead:  # cores that differ in a single turn would each need a lead
        lead.formula.close()
        lead.finish()
    yield from _Loop(core, frame, body, site).turns(left)


class _Top(NamedTuple):
    """How things stand at the top of a turn."""

    scripts: "Shelf[_Top]"
    """Each with how things stand after it."""
    types: dict[str, DataType]
    """Of the integer variables, by their names."""
    others: dict[str, Any]
    """The other variables that turns change."""
    escapes: int
    uses_cache: bool
    registers: Any
    flags: Any
    queues: list[Any]


class _Loop:
    """One run of a loop."""

    def __init__(self, core: PythonCore, frame: FrameType, body: Body, site: _Site) -> None:
        self.core, self.frame, self.body, self.site = core, frame, body, site
        self.numbers = body.run_time
        """The variables that may be integers."""
        self.queues: dict[str, TQueBind] = {}
        self.fixed: int | None = None
        self.effects = 0
        self.integers: list[int] = []
        self.top: _Top | None = None
        self.is_behind = False
        """Whether the core and the variables lack what the last scripts have done."""

    def turns(self, every: range) -> Iterator[Any]:
        core, site = self.core, self.site
        self.look()
        for done, counter in enumerate(every[:-1] if self.body.leaves_variables else every):
            top = self.top if self.top and self.top.escapes == LEDGER.escapes else None
            found = top and top.scripts.find([core.name.number, counter, *self.integers])
            if found and (integers := found[0].follow(core)) is not None:
                self.top, self.integers, self.is_behind = found[1], integers, True
                site.credit += FOR_A_REPEAT
                continue
            site.credit -= FOR_A_MISS
            if site.credit <= -CREDIT:
                yield self.turn(counter)
                yield from every[done + 1 :]
                return
            if found or not top or min(site.credit, site.room) <= 0:
                yield self.turn(counter)
                self.look()
            else:
                yield from self.learn(counter, every)
        if isinstance(last := self.turn(every[-1]), Turn):
            last.is_done = not self.body.leaves_variables
        if self.body.leaves_variables or self.top:
            yield last

    def look(self) -> list[Any]:
        """Find `top` and `integers` from the core and its variables. Returns those that are integers."""
        core, held, self.top = self.core, self.frame.f_locals, None
        found = {name: held.get(name) for name in self.numbers}
        integers = {name: own for name, value in found.items() if _is_integer(own := own_value(value))}
        types = {name: int32 if type(own) is int else own.dtype for name, own in integers.items()}
        others = {name: held[name] for name in self.body.carried if name in held and name not in integers}
        self.numbers = [name for name in self.numbers if name in integers or name in self.body.carried]
        self.integers = [own if type(own) is int else own.value for own in integers.values()]
        try:
            if self.fixed is None or self.effects != LEDGER.effects:
                self.classify({name: held.get(name) for name in self.body.inputs if name not in self.numbers})
            state = state_of(core, [*others.values(), *self.queues.values()])
        except Unkeyable:
            self.site.credit -= FOR_A_FAILURE
            return []
        if all(map(is_data, others.values())):
            key = LEDGER.escapes, core.cube, core.uses_cache, self.fixed, state, *others, *types.items()
            scripts = self.site.states.get(key) or self.site.states.setdefault(key, Shelf(MOST_SCRIPTS))
            queues = [each._queue.save() for each in self.queues.values()]
            saved = core.uses_cache, core.registers, core.flags.save(), queues
            self.top = _Top(scripts, types, others, LEDGER.escapes, *saved)
        return [found[name] for name in integers]

    def classify(self, steady: dict[str, Any]) -> None:
        """For the variables that the loop does not assign. But for queues, only an effect can change them."""
        self.fixed = None
        self.queues = {name: steady.pop(name) for name, value in [*steady.items()] if isinstance(value, TQueBind)}
        key = *self.queues, key_with_addresses([*steady.values()]), *steady
        self.fixed, self.effects = self.site.keys.setdefault(key, len(self.site.keys)), LEDGER.effects

    def catch_up(self) -> None:
        """Bring the core up to date."""
        if self.is_behind and (top := self.top):
            self.is_behind = False
            if top.uses_cache:
                use_cache(self.core)
            self.core.load(top.registers)
            self.core.flags.load(top.flags)
            for queue, saved in zip(self.queues.values(), top.queues, strict=True):
                queue._queue.load(saved)

    def turn(self, counter: int, terms: Iterable[Term] = ()) -> Any:
        """What Python needs to run a turn."""
        if not (top := self.top):
            return counter
        self.catch_up()
        marks = iter(terms)
        types, values = {self.body.counter: int32} | top.types, [counter, *self.integers]
        numbers = zip(types.items(), values, strict=True)
        return Turn(top.others | {name: with_term(value, dtype, next(marks, None)) for (name, dtype), value in numbers})

    def learn(self, counter: int, every: range) -> Iterator[Any]:
        core, site, before = self.core, self.site, self.top
        assert before
        least = len(every) * blocks_ahead(core) + 10 * len(before.scripts.entries)  # a poor sample is not used again
        distance = next(n for n in count(least) if all(n % prime for prime in (2, 3, 5, 7)))
        toggles = [name in self.body.carried for name in before.types]  # if 0 or 1, they mostly choose a buffer
        samples = [n if toggle and n in (0, 1) else 2 * n + 1 for n, toggle in zip(self.integers, toggles, strict=True)]
        self.catch_up()
        lead = Lead(core, [(counter, counter + distance * every.step), *zip(self.integers, samples, strict=True)])
        for term, dtype in zip(lead.inputs[1:], (int32, *before.types.values()), strict=True):
            term.keep_within(dtype.low, dtype.high)
        yield self.turn(counter, lead.inputs[1:])
        lead.finish()
        results = [term_of(each) or own for each, own in zip(self.look(), self.integers, strict=False)]
        work = len(lead.records) // SIZE + lead.formula.uses
        if work >= LEAST_WORK and not lead.has_effect and self.top and self.top.escapes == before.escapes:
            inputs = [*map(self.frame.f_locals.get, self.body.inputs)]
            if reads_plain_data(core, self.body.traits, inputs) and (script := script_of(lead, results)):
                before.scripts.add(script, self.top)
                site.credit -= max(FOR_A_SCRIPT, FOR_A_REPEAT * WORK_OF_A_SCRIPT // work)
                site.room -= len(lead.records)
                return
        lead.formula.close()
        site.credit -= FOR_A_FAILURE


def _is_integer(value: Any) -> bool:
    if type(value) is Scalar:
        return value.taint is None and value.dtype.is_int() and value.dtype is not int32 and abs(value.value) <= FAR
    return type(value) is int and int32.low <= value <= int32.high
