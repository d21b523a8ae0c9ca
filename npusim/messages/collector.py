"""Turns a launch's faults into findings: it folds repeats, and leaves out what the author has silenced."""

import re
from collections.abc import Hashable, Iterable, Sequence
from typing import Any

from npusim.check.faults import KINDS, Fault, as_json
from npusim.errors import InputError
from npusim.isa.stream import Location, Site
from npusim.messages.findings import Finding, Related
from npusim.messages.writer import Words, word

SILENCER = re.compile(r"(?:#|//)\s*npusim:\s*ignore\[([^]]*)]")


def known_kinds(kinds: Iterable[str]) -> frozenset[str]:
    """The kinds that a user has named. Raises InputError if one does not exist."""
    kinds = frozenset([kinds] if isinstance(kinds, str) else kinds)
    if unknown := sorted(kinds - set(KINDS)):
        raise InputError(f"unknown kind of finding {unknown[0]!r}: choose from {', '.join(KINDS)}")
    return kinds


class Findings:
    """Collects a launch's findings. Repeats of one fault at the same lines are folded into a count."""

    def __init__(self, ignore: frozenset[str] = frozenset()) -> None:
        self.ignore = ignore
        self.ignored = set(ignore)
        """The kinds that are left out, and those of errors that a comment silenced."""
        self._seen: dict[Hashable, Finding | None] = {}

    @property
    def all(self) -> list[Finding]:
        """In the order in which they happened."""
        found = sorted(filter(None, self._seen.values()), key=lambda finding: finding._position)
        # An overflow that reaches an output has been told of with its consequence.
        graver = [f for f in found if f.kind == "non-finite" and f.severity != "note"]
        told = {(f.file, f.line) for f in graver} | {(line.file, line.line) for f in graver for line in f.related}
        return [f for f in found if (f.kind, f.severity) != ("non-finite", "note") or (f.file, f.line) not in told]

    def add(
        self,
        fault: Fault,
        sites: Sequence[Site],
        language: str,
        position: int = 0,
        core: object = "",
        count: int = 1,
        silenceable: bool = True,
        words: Words | None = None,
        other: int = -1,
    ) -> Finding | None:
        """`position` and `other` number the record at which it happened and an earlier one. None if it is silenced."""
        kind, calls = fault.kind, [sites[mention.site].locations for mention in fault.mentions]
        key = kind, fault.severity, fault.variety, tuple(locations[0] for locations in calls if locations)
        if key in self._seen and (silenceable or self._seen[key]):
            if finding := self._seen[key]:
                finding.count += count
            return finding
        sources = (location.source for locations in calls for location in locations)
        if silenceable and (kind in self.ignore or any(silences(source, kind) for source in sources)):
            if fault.severity == "error":
                self.ignored.add(kind)
            self._seen[key] = None
            return None
        finding = self._seen[key] = finding_of(fault, sites, language, words)
        finding.core, finding.count, finding._position, finding._other = str(core), count, position, other
        return finding


def finding_of(fault: Fault, sites: Sequence[Site], language: str, words: Words | None = None) -> Finding:
    """One fault in words: its rule's, or those that it was saved with."""
    message, fix, notes = words or word(fault, language, sites)
    lines = dict.fromkeys(
        line
        for mention, note in zip(fault.mentions, notes, strict=True)
        for line in _with_callers(sites[mention.site].locations, note)
    )
    first, *related = lines or [Related("", 0, "", "")]
    fields = _with_places(as_json(fault.fields), sites)
    finding = Finding(
        fault.kind, fault.severity, message, fix, **vars(first), related=tuple(related), rule=fault.rule, fields=fields
    )
    finding._mentions = tuple(zip(fault.mentions, notes, strict=True))
    return finding


def _with_callers(locations: tuple[Location, ...], note: str) -> list[Related]:
    return [Related(*location, "  called from here" if i else note) for i, location in enumerate(locations)]


def _with_places(value: Any, sites: Sequence[Site], name: str = "") -> Any:
    """The number of a site means nothing outside its launch, so a finding has the file and line instead."""
    if isinstance(value, dict):
        return {key: _with_places(part, sites, key) for key, part in value.items()}
    if isinstance(value, list):
        return [_with_places(part, sites) for part in value]
    if name.endswith("site"):
        return next(({"file": file, "line": line} for file, line, _ in sites[value].locations), None)
    return value


def silences(source: str, kind: str) -> bool:
    """Whether a line has the comment that silences this kind."""
    comment = SILENCER.search(source)
    return comment is not None and kind in re.split(r"[\s,]+", comment[1])
