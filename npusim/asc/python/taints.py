"""The marks on run-time numbers that have gone wrong, and the faults that come of using those."""

import sys
from dataclasses import dataclass
from typing import Any

from npusim.asc.python.core import CURRENT, running
from npusim.asc.python.drift import Drift
from npusim.asc.python.terms import Term
from npusim.check.faults import Mention, Phrase, mention

ADDRESS, BRANCH, VALUE = map(Phrase, ("as-address", "as-branch", "as-value"))


@dataclass(frozen=True, eq=False)
class Wrapped:
    """An integer that left its type. It is whole again once later steps bring it back to `exact`."""

    exact: int
    site: int
    story: Phrase
    signed: bool
    name: str = ""
    """That of the argument or field which was given it, if that is how it came about."""
    in_struct: bool = False


@dataclass(frozen=True, eq=False)
class Undefined:
    """A number with no meaning. `origin` is one more than the index of the record that read it, if one did."""

    site: int
    story: Phrase
    origin: int = 0


Taint = Wrapped | Undefined | Drift | Term


def in_kernel() -> bool:
    """Host code uses helpers and structs too, and gets no findings."""
    return CURRENT.get(None) is not None


def current_site() -> int:
    """The author's line; while the arguments are being passed, that of the kernel's definition."""
    core = running()
    site = core.site_of(sys._getframe(1))
    return site if core.launch.stream.sites[site].locations else 1


def report(taint: Taint, use: Phrase) -> None:
    """A tainted number has reached a place where it matters."""
    if isinstance(taint, Drift | Term):
        return taint.pin()
    core, site = running(), current_site()
    if isinstance(taint, Undefined):
        core.site, fix = site, Phrase(f"{taint.story.name}-fix")
        traced = core.launch.trace_undefined(taint.origin)
        core.fault("undefined.scalar", Mention(taint.site, taint.story), *traced, use=use, fix=fix)
        return None
    core.site, previous = taint.site, core.site
    fields = {"name": taint.name, "in_struct": taint.in_struct, "below_zero": not taint.signed and taint.exact < 0}
    tell = core.fault if use is ADDRESS else core.warn  # hashes and counters may mean it
    tell("integer-width.scalar", mention(site, "uses-it", use=use), story=taint.story, **fields)
    core.site = previous
    return None


def report_mistranslation(rule: str, **fields: Any) -> None:
    """One that only the values of a run reveal."""
    core = running()
    core.site = core.site_of(sys._getframe(1))
    core.error(rule, mention(1), **fields)  # the kernel's first line may have a comment that silences it
