"""Tiling keys that stand for template arguments, from the text of ASCENDC_TPL_ARGS_DECL and ASCENDC_TPL_SEL."""

import re
from collections.abc import Sequence
from typing import NamedTuple

from npusim.errors import InputError

ITEM = re.compile(r"\(\s*(uint|number|type|cores|struct)\s*,((?:[^()]|\([^()]*\))*)\)")
RANGES, LIST = 0, 1
INVALID = (1 << 64) - 1


class Parameter(NamedTuple):
    """`values` is None where a tensor's type or format decides."""

    kind: str
    name: str
    bits: int
    values: list[int] | None


class TemplateKeys:
    """Each parameter has some bits of the key, from the lowest up: a uint's place in its list, or else the value."""

    def __init__(self, declared: str, selected: str) -> None:
        self.parameters = _parameters(declared)
        self._selections = [found for text in selected.split(";") if (found := _parameters(text))]

    def key_of(self, values: Sequence[int]) -> int:
        """INVALID if a value is not among those declared."""
        key = shift = 0
        if len(values) != len(self.parameters):
            raise InputError(f"GET_TPL_TILING_KEY has {len(values)} values for {len(self.parameters)} parameters")
        for (kind, _, bits, allowed), value in zip(self.parameters, values, strict=True):
            if allowed is not None and value not in allowed:
                return INVALID
            key, shift = key | (allowed.index(value) if allowed and kind == "uint" else value) << shift, shift + bits
        return key

    def values_of(self, key: int) -> dict[str, int]:
        """By parameter."""
        values, left = {}, key
        for kind, name, bits, allowed in self.parameters:
            left, part = divmod(left, 1 << bits)
            if key == INVALID or (allowed and kind == "uint" and part >= len(allowed)):
                raise InputError(f"the tiling key {key:#x} has a value that ASCENDC_TPL_ARGS_DECL does not list")
            values[name] = allowed[part] if allowed and kind == "uint" else part
        return values

    def selection(self, key: int) -> list[Parameter]:
        """The ASCENDC_TPL_ARGS_SEL that has this key. The toolkit builds no kernel for any other."""
        values = self.values_of(key)
        for selection in self._selections:
            if all(
                each.values is None or values[each.name] in each.values for each in selection if each.name in values
            ):
                return selection
        listed = ", ".join(f"{name}={value}" for name, value in values.items())
        raise InputError(f"no ASCENDC_TPL_ARGS_SEL has {listed}, so a card has no kernel for this tiling")


def _parameters(text: str) -> list[Parameter]:
    found = []
    for kind, fields in ITEM.findall(text):
        name, bits, *words = (word.strip() for word in fields.split(","))
        values = None if any(re.match("input|output", word) for word in words) else [*map(_number, filter(None, words))]
        found.append(Parameter(kind, name, _number(bits), _listed(values) if values and kind == "uint" else values))
    return found


def _number(word: str) -> int:
    try:
        return ("false", "true").index(word) if word.isalpha() else int(word.strip("() ").rstrip("uUlL"), 0)
    except ValueError:
        raise InputError(f"a template parameter's value must be a number or a macro for one, not {word!r}") from None


def _listed(words: list[int]) -> list[int]:
    """A mode; then, unless it is a plain list, a count of ranges and their ends; then single values."""
    mode, *rest = words
    count = 0 if mode == LIST else rest.pop(0)
    ends = rest[: 2 * count]
    ranges = [value for first, last in zip(ends[::2], ends[1::2], strict=False) for value in range(first, last + 1)]
    return ranges + rest[2 * count :] * (mode != RANGES)
