"""A finding: a fault in words, with its source lines."""

import os
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

from npusim.check.faults import Mention, Severity

SOURCE_WIDTH = 72


@dataclass(frozen=True)
class Related:
    """A source line, and what it has to do with a finding."""

    file: str
    line: int
    source: str
    note: str


@dataclass
class Finding:
    """A fault of a kernel, at a line of its source, with a fix. Print it for a listing."""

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
    rule: str = ""
    """The kind, a dot and a name, such as "alignment.operand"."""
    fields: dict[str, Any] = field(default_factory=dict, repr=False)
    """What the rule's words were filled in with, as JSON."""
    _position: int = field(default=0, repr=False, compare=False)
    """The number of the record at which it first happened."""
    _other: int = field(default=-1, repr=False, compare=False)
    """That of the earlier record that has to do with it, such as the other side of a race."""
    _mentions: tuple[tuple[Mention, str], ...] = field(default=(), repr=False, compare=False)
    """Its calls, each with its note in words."""

    def to_json(self) -> dict[str, Any]:
        """Its public attributes."""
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
