"""A fault as data: a rule, its fields and its sites. `messages` puts it into words."""

import math
from collections.abc import Hashable, Mapping, Sequence
from enum import Enum
from typing import Any, Literal, NamedTuple

import numpy as np

from npusim.isa.stream import Buffer, View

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


class Phrase(NamedTuple):
    """A part of a message: the name of its words, and the fields that they take. It may be a field itself."""

    name: str = ""
    fields: Mapping[str, Any] = {}


class Mention(NamedTuple):
    """A call, by the number of its site, and what it has to do with a fault."""

    site: int
    note: Phrase = Phrase()


class Fault(NamedTuple):
    """A broken rule. It is reported at the first of its mentions."""

    rule: str
    """Its kind, a dot and a name, such as "alignment.operand"."""
    fields: Mapping[str, Any]
    """Numbers, names, Phrases and lists of those: what JSON can hold. The name of a site ends in "site"."""
    mentions: Sequence[Mention]
    variety: Hashable = None
    """Keeps apart faults of one kind at the same lines."""
    severity: Severity = "error"

    @property
    def kind(self) -> str:
        """One of the kinds of docs/findings.md."""
        return self.rule.partition(".")[0]


def plain(value: Any) -> Any:
    """A field as data: enumerations, views and buffers go by their names, and NumPy's numbers become Python's."""
    if isinstance(value, Enum | View | Buffer):
        return value.name
    if isinstance(value, Phrase):
        return value
    if isinstance(value, list | tuple):
        return [plain(part) for part in value]
    return value.tolist() if isinstance(value, np.generic | np.ndarray) else value


def phrase(name: str, /, **fields: Any) -> Phrase:
    """A Phrase with plain fields."""
    return Phrase(name, {key: plain(value) for key, value in fields.items()})


def mention(site: int, note: str = "", /, **fields: Any) -> Mention:
    """A Mention whose note is the phrase of this name."""
    return Mention(int(site), phrase(note, **fields))


def fault(
    rule: str, /, *mentions: Mention, variety: Hashable = None, severity: Severity = "error", **fields: Any
) -> Fault:
    """A Fault with plain fields."""
    return Fault(rule, {key: plain(value) for key, value in fields.items()}, mentions, variety, severity)


def as_json(value: Any) -> Any:
    """Fields as JSON. A Phrase is an object with its name under "phrase"; an infinity or a NaN is its text."""
    if isinstance(value, Phrase):
        return {"phrase": value.name, **as_json(value.fields)}
    if isinstance(value, Mapping):
        return {key: as_json(part) for key, part in value.items()}
    if isinstance(value, list | tuple):
        return [as_json(part) for part in value]
    value = plain(value)
    return str(value) if isinstance(value, float) and not math.isfinite(value) else value


def from_json(value: Any) -> Any:
    """The fields that `as_json` was given."""
    if isinstance(value, dict):
        fields = {key: from_json(part) for key, part in value.items()}
        return Phrase(fields.pop("phrase"), fields) if "phrase" in fields else fields
    return [from_json(part) for part in value] if isinstance(value, list) else value
