"""What a walk through a kernel remembers."""

import ast
import itertools
from collections import Counter
from collections.abc import Hashable
from dataclasses import dataclass, field
from types import CodeType, FunctionType
from typing import Any, NamedTuple, Protocol, TypeGuard

from npusim.asc.launching.portability import rules
from npusim.asc.launching.portability.rules import Rule
from npusim.asc.python.assumptions import Assumptions
from npusim.asc.python.effects import is_helper
from npusim.asc.python.sites import source_lines
from npusim.check.faults import Phrase
from npusim.isa.stream import Location, Site

SPARE_TURNS = 512  # of static_range in a whole kernel, beyond the first few of each loop
SPARE_CALLS = 32  # of helpers that are walked again for other constants, in a whole kernel
BINDING = object()
"""The key of the place that set_global_buffer stores to."""


class Jitted(Protocol):
    """What `asc.jit` makes."""

    fn: FunctionType
    constants: set[str]

    @property
    def definition(self) -> ast.FunctionDef | None:
        """Its syntax tree; None if it has no source."""


def is_jitted(value: Any) -> TypeGuard[Jitted]:
    """The compiler imports this package, so its class cannot be named here."""
    return is_helper(value)


@dataclass(unsafe_hash=True)
class Line(Site):
    """A line of a function. A translation outlives its launch, so a Stream is given a copy to number."""

    code: CodeType
    number: int

    @property
    def locations(self) -> tuple[Location, ...]:
        """The line, with no callers."""
        text = "".join(source_lines(self.code)[self.number - 1 : self.number])
        return (Location(self.code.co_filename, self.number, text.strip()),)

    @property
    def subject(self) -> str:
        """Empty: it makes no tensor."""
        return ""


class Problem(NamedTuple):
    """A broken rule. `earlier` is a helper's first call, where that has to do with it."""

    rule: Rule
    subject: Phrase | str
    line: Line
    earlier: Line | None


@dataclass(eq=False)
class Region:
    """A block that pyasc turns into a branch or a loop on the card, and gives a scope of its own."""

    loop: bool
    start: int
    entry: dict[str, Any]
    read: set[str] = field(default_factory=set)
    """The names that it read while they still had their value from `entry`."""
    assigned: dict[str, ast.AST] = field(default_factory=dict)
    counter: tuple[str, Any] | None = None
    """The name and the value of a loop's."""


@dataclass
class Place:
    """An attribute or an item of a Python object, which exists only while pyasc translates."""

    owner: Any
    value: Any
    stored: int = -1
    regions: tuple[Region, ...] = ()
    read: int = -1
    store: tuple[str, Line] | None = None
    escaping: Rule = rules.STALE_PLACE
    """What a load breaks, outside the regions of the store."""


@dataclass
class Helper:
    """A jit function as pyasc translated it, at its first call."""

    function: Jitted
    arguments: dict[str, Any]
    line: Line
    result: Any = None
    finished: bool = False
    binds: tuple[str, ...] = ()
    """The parameters on which it calls set_global_buffer."""
    results: dict[tuple[Any, ...], Any] = field(default_factory=dict)
    """By the folded values of its arguments."""


class Walk:
    """The state that all the functions of one kernel share."""

    def __init__(self, has_kernel_type: bool, assumptions: Assumptions) -> None:
        self.has_kernel_type, self.assumptions = has_kernel_type, assumptions
        self.calls: set[str] = set()
        """The functions of the language that pyasc translates a call of."""
        self.aside: Walk | None = None
        """Goes through the code of which we cannot tell whether pyasc translates it."""
        self.is_aside = False
        self.seen_blindly: set[FunctionType] = set()
        self.visits = Counter[FunctionType]()
        """Of each plain function."""
        self.spare_turns, self.spare_calls = SPARE_TURNS, SPARE_CALLS
        self.is_repeat = False
        """Whether this goes through a helper again, only to see what follows from its constants."""
        self.problems: dict[Hashable, Problem] = {}
        self.helpers: dict[str, Helper] = {}
        self.regions: list[Region] = []
        self.clock = itertools.count()
        self.opaque: dict[int, Any] = {}
        """Lists and dicts that a method may have changed."""
        self.lists: dict[int, tuple[list[Any], int]] = {}
        """Those that the kernel makes, each with the time at which it does."""
        self._places: dict[Hashable, Place] = {}

    def report(self, rule: Rule, subject: object, line: Line, earlier: Line | None = None) -> None:
        """Keep a rule's first problem at each line; of notes and rules for the whole kernel, for each subject."""
        once = rule.severity == "note" or rule is rules.VECTOR_ONLY or rule is rules.LAZY_ANNOTATIONS
        key = (rule, str(subject)) if once else (rule, line)
        self.problems.setdefault(
            key, Problem(rule, subject if isinstance(subject, Phrase) else str(subject), line, earlier)
        )

    def step_aside(self) -> "Walk":
        """The walk that takes the code which pyasc may not translate."""
        if self.aside is None and not self.is_aside:
            self.aside = Walk(self.has_kernel_type, self.assumptions)
            self.aside.is_aside = True
        return self.aside or self

    def holds(self, owner: Any, key: Hashable) -> bool:
        """Whether this attribute or item has been loaded or stored."""
        return (id(owner), key) in self._places

    def load(self, owner: Any, key: Hashable, initial: Any = None) -> Any:
        """The value of an attribute or item; `initial`, if none has been stored."""
        place = self._places.setdefault((id(owner), key), Place(owner, initial))
        place.read = next(self.clock)
        if place.store and any(region not in self.regions for region in place.regions):
            self.report(place.escaping, *place.store)
        return place.value

    def store(self, owner: Any, key: Hashable, value: Any, store: tuple[str, Line] | None = None) -> None:
        """The author's own objects are never changed: the kernel has yet to run with them."""
        old = self._places.get((id(owner), key))
        in_loop, escaping = (rules.STALE_BINDING, rules.BOUND_INSIDE) if key is BINDING else (rules.STALE_PLACE,) * 2
        if store and old and any(r.loop and old.stored < r.start < old.read for r in self.regions):
            self.report(in_loop, *store)
        self._places[id(owner), key] = Place(owner, value, next(self.clock), tuple(self.regions), -1, store, escaping)

    def use(self, *values: Any) -> None:
        """These are given to a call, or indexed. pyasc keeps a GlobalTensor's binding as it does an attribute."""
        for value in values:
            if self.holds(value, BINDING):
                self.load(value, BINDING)
