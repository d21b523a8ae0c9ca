"""The values of a call as Python objects, and its answer as words. include/npusim/call.h is the other side."""

import ctypes
import functools
import re
import struct
from collections.abc import Callable, Iterator
from typing import Any

from npusim.ascendc.native import VALUE, Exchange, literal_at, text_at
from npusim.lowering import enums, params
from npusim.lowering.dtypes import DataType

WORD, DOUBLE = struct.Struct("<Q"), struct.Struct("<d")
ALL_BITS = (1 << 64) - 1
Value = tuple[int, int, int, int]
"""A kind, the address of a label, and two words."""


def values_of(exchange: Exchange) -> list[Value]:
    """Those of its call."""
    return [*VALUE.iter_unpack(bytes(exchange.values)[exchange.mark * VALUE.size : exchange.count * VALUE.size])]


class Reader:
    """Reads the values that mean the same on the host and on a core. A method has the name of a kind's letter."""

    def __init__(self) -> None:
        self._left: Iterator[Value] = iter(())
        self.values: list[Value] = []
        """Those of the current call."""

    def arguments(self, values: list[Value]) -> tuple[list[Any], dict[str, Any]]:
        """The positional ones, and those that follow a keyword."""
        self.values = values
        self._left, args, named = iter(self.values), [], {}
        for kind, label, first, second in self._left:
            if kind == KEYWORD:
                named[literal_at(label)] = self._next()
            else:
                args.append(getattr(self, METHODS[kind])(label, first, second))
        return args, named

    def _next(self) -> Any:
        kind, *words = next(self._left)
        return getattr(self, METHODS[kind])(*words)

    def _none(self, label: int, first: int, second: int) -> None:
        return None

    def _bool(self, label: int, first: int, second: int) -> bool:
        return bool(first)

    def _signed(self, label: int, first: int, second: int) -> int:
        return first - (first >> 63 << 64)

    def _unsigned(self, label: int, first: int, second: int) -> int:
        return first

    def _float(self, label: int, first: int, second: int) -> float:
        return float(DOUBLE.unpack(WORD.pack(first))[0])

    def _type(self, label: int, first: int, second: int) -> DataType:
        return type_at(label)

    def _text(self, label: int, first: int, second: int) -> str | None:
        return text_at(label) if label else None

    def _bytes(self, label: int, first: int, second: int) -> bytes:
        return ctypes.string_at(first, second)

    def _member(self, label: int, first: int, second: int) -> Any:
        number = self._signed(label, first, second)
        return _members(label).get(number, number)

    def _list(self, label: int, first: int, second: int) -> tuple[Any, ...]:
        return tuple(self._next() for _ in range(first))

    def _struct(self, label: int, first: int, second: int) -> Any:
        make, names = fields_at(label)
        return make(**dict(zip(names, self._list(label, first, second), strict=True)))


KEYWORD = ord("k")
METHODS = {
    ord(letter): f"_{name}"
    for letter, name in {
        **{"n": "none", "b": "bool", "i": "signed", "u": "unsigned", "f": "float", "t": "type", "s": "text"},
        **{"x": "bytes", "e": "member", "l": "list", "r": "struct"},
        **{"h": "handle", "L": "local", "G": "global", "p": "pointer"},
    }.items()
}


@functools.cache
def type_at(label: int) -> DataType:
    """The type of a number, a tensor or a pointer."""
    return DataType(literal_at(label))


@functools.cache
def _members(label: int) -> dict[int, Any]:
    """The two languages number some enumerations differently, so members are matched by name."""
    name, _, listed = literal_at(label).partition(":")
    known, numbers, number = getattr(getattr(enums, name, None), "__members__", {}), dict[str, int](), -1
    for member, _, value in (entry.replace(" ", "").partition("=") for entry in listed.split(",")):
        numbers[member] = number = numbers[value] if value in numbers else int(value, 0) if value else number + 1
    return {number: known.get(member, member) for member, number in reversed(numbers.items())}


@functools.cache
def fields_at(label: int) -> tuple[Callable[..., Any], list[str]]:
    """A struct's class, or dict if the lowering has none, and the names of its fields."""
    name, _, listed = literal_at(label).partition(":")
    names = [
        re.sub(r"(?<=[a-z\d])(?=[A-Z])|(?<=[A-Z])(?=[A-Z][a-z])", "_", field.strip()) for field in listed.split(",")
    ]
    return getattr(params, name, dict), [field.lower() for field in names]


def word_of(answer: float | None) -> int:
    """A number, as Answer::As reads it."""
    return int(WORD.unpack(DOUBLE.pack(answer))[0]) if isinstance(answer, float) else int(answer or 0) & ALL_BITS
