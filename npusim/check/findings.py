"""Findings as data and as text."""

import os
import re
from collections.abc import Hashable, Iterable, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal, NamedTuple

from npusim.errors import InputError
from npusim.isa.stream import Location, Site

KINDS = (
    "race",
    "event",
    "cross-core-sync",
    "cross-core-race",
    "queue",
    "alignment",
    "granularity",
    "local-overrun",
    "capacity",
    "global-overrun",
    "undefined",
    "unwritten-output",
    "integer-width",
    "overlap",
    "leftover-mode",
    "scalar-cache",
    "type",
    "fractal",
    "non-finite",
    "argument",
    "portability",
)
Severity = Literal["error", "warning", "note"]
Mention = tuple[Site | None, str]
"""A call, and what it has to do with a finding."""
SILENCER = re.compile(r"#\s*npusim:\s*ignore\[([^]]*)]")
SOURCE_WIDTH = 72


class Fault(NamedTuple):
    """A finding in the making. It is reported at the first of its mentions."""

    kind: str
    message: str
    fix: str
    mentions: Sequence[Mention]
    variety: Hashable = None
    """Keeps apart faults of one kind at the same lines."""
    severity: Severity = "error"


@dataclass(frozen=True)
class Related:
    file: str
    line: int
    source: str
    note: str


@dataclass
class Finding:
    kind: str
    severity: Severity
    message: str
    fix: str
    file: str
    line: int
    source: str = ""
    note: str = ""
    """What the line itself does."""
    related: tuple[Related, ...] = ()
    core: str = ""
    """Where it first happened."""
    count: int = 1
    _position: int = field(default=0, repr=False, compare=False)
    """The number of the record at which it first happened."""

    def to_json(self) -> dict[str, Any]:
        public = {name: value for name, value in vars(self).items() if not name.startswith("_")}
        return public | {"related": [vars(line) for line in self.related]}

    def __str__(self) -> str:
        more = f"{self.count - 1:,} more time{'s' * (self.count > 2)}" if self.count > 1 else ""
        where = ", and ".join(filter(None, (self.core, more)))
        headline, *details = self.message.split("\n")
        text = [f"{self.severity}[{self.kind}]: {headline}" + (f" ({where})" if where else "")]
        lines = [Related(self.file, self.line, self.source, self.note), *self.related] if self.file else self.related
        return "\n".join([*text, *listing(lines), *(f"  {detail}" for detail in details), f"  fix: {self.fix}"])


def listing(lines: Sequence[Related]) -> list[str]:
    """Source lines with their notes, in columns."""
    places = [f"{os.path.basename(line.file)}:{line.line}" for line in lines]
    sources = [_shorten(line.source) for line in lines]
    return [
        f"  {place:{max(map(len, places))}}  {source:{max(map(len, sources))}}  {line.note}".rstrip()
        for place, source, line in zip(places, sources, lines, strict=True)
    ]


def _shorten(source: str) -> str:
    return source if len(source) <= SOURCE_WIDTH else source[: SOURCE_WIDTH - 3] + "..."


class KernelError(Exception):
    """A launch had a finding of severity "error". `findings` holds all of that launch's."""

    def __init__(self, findings: Sequence[Finding]) -> None:
        super().__init__(list(findings))
        self.findings = list(findings)

    def __str__(self) -> str:
        return "\n" + "\n".join(str(finding) for finding in self.findings if finding.severity == "error")


def known_kinds(kinds: Iterable[str]) -> frozenset[str]:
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

    def add(self, fault: Fault, position: int, core: object, count: int, silenceable: bool) -> Finding | None:
        """`position` is the number of the record at which it happened. Returns None if the author has silenced it."""
        kind, message, fix, mentions, variety, severity = fault
        located = [(site.locations, note) for site, note in mentions if site is not None and site.locations]
        key = kind, severity, variety, tuple(locations[0] for locations, _ in located)
        if key in self._seen and (silenceable or self._seen[key]):
            if finding := self._seen[key]:
                finding.count += count
            return finding
        lines = list(dict.fromkeys(line for locations, note in located for line in with_callers(locations, note)))
        if silenceable and (kind in self.ignore or any(silences(line.source, kind) for line in lines)):
            if severity == "error":
                self.ignored.add(kind)
            self._seen[key] = None
            return None
        first, *related = lines or [Related("", 0, "", "")]
        finding = Finding(
            kind,
            severity,
            message,
            fix,
            first.file,
            first.line,
            first.source,
            first.note,
            tuple(related),
            str(core),
            count,
            position,
        )
        self._seen[key] = finding
        return finding


def with_callers(locations: tuple[Location, ...], note: str) -> list[Related]:
    return [Related(*location, "  called from here" if i else note) for i, location in enumerate(locations)]


def silences(source: str, kind: str) -> bool:
    comment = SILENCER.search(source)
    return comment is not None and kind in re.split(r"[\s,]+", comment[1])
