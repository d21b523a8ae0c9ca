"""A fault whose words its maker wrote, as `runtime` still makes them."""

from collections.abc import Hashable, Sequence
from typing import Any, NamedTuple

from npusim.check import faults
from npusim.isa.stream import Site

Mention = tuple[Any, Any]


class Fault(NamedTuple):
    kind: str
    message: str
    fix: str
    mentions: Sequence[Mention]
    variety: Hashable = None
    severity: faults.Severity = "error"

    def as_data(self, known: Sequence[Site]) -> tuple[faults.Fault, list[Site]]:
        sites, mentions = list(known), []
        for site, note in self.mentions:
            if isinstance(note, faults.Phrase):
                mentions.append(faults.Mention(site, note))
            elif site:
                mentions.append(faults.mention(len(sites), "text", text=note))
                sites.append(site)
        fields = {"message": self.message, "fix": self.fix}
        return faults.Fault(self.kind, fields, mentions, self.variety, self.severity), sites
