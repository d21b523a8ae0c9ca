"""A core that would take the path of an earlier one follows that one's script, and runs no Python."""

from collections.abc import Callable
from typing import Any

from npusim.asc.python.core import PythonCore
from npusim.asc.python.effects import LEDGER, Traits
from npusim.asc.python.tracing import Lead
from npusim.asc.repeats.keys import can_key, must_run
from npusim.asc.repeats.scripts import Shelf, reads_plain_data, script_of

LEAST_CORES = 3  # of a kind that are yet to start, for a lead to be worth its cost
CREDIT = 2  # cores of a kind that may lead; each that follows allows one more
DEAR = 100  # terms, with which a lead counts as two
MOST_SCRIPTS = 8  # for each kind of core


class _Kind:
    """The cube cores of a launch, or its vector cores."""

    def __init__(self, cores: int) -> None:
        self.unstarted, self.credit, self.has_lead = cores, CREDIT, False
        self.scripts = Shelf[None](MOST_SCRIPTS)


class Crew:
    """The cores of one launch. `kernel` runs a core's Python, with these `arguments`. Without `traits`, all do."""

    def __init__(
        self, kernel: Callable[[PythonCore], None], traits: Traits | None, arguments: Callable[[], list[Any]]
    ) -> None:
        self._kernel, self._traits, self._arguments, self._escapes = kernel, traits, arguments, LEDGER.escapes
        self._kinds: dict[bool, _Kind] = {}

    def run(self, core: PythonCore) -> None:
        """Issue all the records of a core."""
        if not self._traits or LEDGER.escapes != self._escapes or must_run(core):
            return self._kernel(core)
        if (kind := self._kinds.get(core.cube)) is None:
            kind = self._kinds[core.cube] = _Kind(len(core.launch.cores_of_kind(core.cube)))
        kind.unstarted -= 1
        if found := kind.scripts.find([core.name.number]):
            kind.credit = max(kind.credit, 0) + 1
            return self._kernel(core) if found[0].follow(core) is None else None
        if kind.has_lead or kind.credit <= 0 or kind.unstarted < LEAST_CORES:
            return self._kernel(core)
        kind.credit, kind.has_lead, lead = kind.credit - 1, True, Lead(core)  # after a lead that fails, none follows
        self._kernel(core)
        if core.lead:
            lead.finish()
        arguments, kind.credit = self._arguments(), kind.credit - (len(lead.formula.terms) >= DEAR)
        if lead.formula.is_open and can_key(tuple(arguments)) and reads_plain_data(core, self._traits, arguments):
            if script := script_of(lead):
                kind.scripts.add(script, None)
                kind.has_lead = False
        return None
