"""A fault as data: a rule, its fields and its sites. `messages` puts it into words."""

from collections.abc import Hashable, Mapping, Sequence
from typing import Any, Literal, NamedTuple

Severity = Literal["error", "warning", "note"]


class Phrase(NamedTuple):
    """A part of a message: the name of its words, and the fields that they take. It may be a field itself."""

    name: str = ""
    fields: Mapping[str, Any] = {}


class Mention(NamedTuple):
    """A call, by the number of its site, and what it has to do with a fault."""

    site: int
    note: Phrase = Phrase()


def mention(site: int, note: str = "", /, **fields: Any) -> Mention:
    """A Mention whose note is the phrase of this name."""
    return Mention(site, Phrase(note, fields))


class Fault(NamedTuple):
    """A broken rule. It is reported at the first of its mentions."""

    rule: str
    """Its kind, a dot and a name, such as "alignment.operand"."""
    fields: Mapping[str, Any]
    """Numbers, names, Phrases and lists of those: what JSON can hold."""
    mentions: Sequence[Mention]
    variety: Hashable = None
    """Keeps apart faults of one kind at the same lines."""
    severity: Severity = "error"

    @property
    def kind(self) -> str:
        """One of the kinds of docs/findings.md."""
        return self.rule.partition(".")[0]
