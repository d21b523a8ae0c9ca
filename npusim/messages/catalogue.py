"""The Jinja templates in `words/`, by what they word."""

import functools
import tomllib
from pathlib import Path
from typing import Any, NamedTuple


class Catalogue(NamedTuple):
    """Each file of `words/` adds to these tables."""

    rules: dict[str, dict[str, str]]
    """The `message` and `fix` of each rule. In a file, `same_as` takes both from another rule."""
    phrases: dict[str, str]
    """Notes beside source lines, and other parts of messages."""
    terms: dict[str, str]
    """Calls and arguments that have no name of their own in the vendor's API."""
    limits: dict[str, dict[str, str]]
    """What npusim does not support: the `reason`, the `fix` and, unless it is a name of the API, `what` it is."""


@functools.cache
def catalogue() -> Catalogue:
    """Read when the first finding needs it."""
    tables: dict[str, dict[str, Any]] = {name: {} for name in Catalogue._fields}
    for path in sorted(Path(__file__).with_name("words").glob("*.toml")):
        for name, table in tomllib.loads(path.read_text(encoding="utf-8")).items():
            if twice := tables[name].keys() & table.keys():
                raise ValueError(f"{path.name} words {min(twice)!r} a second time")
            tables[name] |= table
    rules = tables["rules"]
    rules |= {name: rules[rule["same_as"]] for name, rule in rules.items() if "same_as" in rule}
    return Catalogue(**tables)
