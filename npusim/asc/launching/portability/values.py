"""What a name holds while pyasc translates. A constant stands for itself, and the rest for what only the card knows."""

from dataclasses import dataclass
from typing import Any

from npusim.check.faults import Phrase, phrase

BIT = "bool"  # the type of a comparison


class Abstract:
    """A value that is no constant while pyasc translates."""

    pass


UNKNOWN = Abstract()
"""Perhaps a constant, perhaps not. No rule applies to it."""


@dataclass(eq=False)
class Number(Abstract):
    """A run-time number."""

    dtype: str = ""
    """Empty if we cannot tell."""
    folded: int | float | None = None
    """Its value, if it follows from constants. pyasc inlines the helpers, and then works such numbers out."""
    same_as: "Number | None" = None
    """What is left of it once pyasc has dropped an operation that does nothing, such as `+ 0`."""


@dataclass(eq=False)
class Handle(Abstract):
    """A tensor, a queue, a struct or another object of the language."""

    cls: type
    dtype: str = ""
    bindings: int = 0
    """How often set_global_buffer has been called on it."""
    bound_in_helper: bool = False


@dataclass(eq=False)
class Instance(Abstract):
    """An object of the author's own class, made inside the kernel."""

    cls: type


@dataclass(eq=False)
class Method(Abstract):
    """A function with the object that it was looked up on."""

    owner: Any
    function: Any


def is_constant(value: Any) -> bool:
    """Whether it is known in full while pyasc translates."""
    if isinstance(value, tuple | list):
        return all(map(is_constant, value))
    return not isinstance(value, Abstract)


def at_run_time(value: Any) -> Abstract | None:
    """What a value becomes when it has to exist on the card; None if it cannot."""
    if isinstance(value, int | float):
        return Number(BIT if isinstance(value, bool) else "int32" if isinstance(value, int) else "float32")
    return value if isinstance(value, Number | Handle) or value is UNKNOWN else None


def differ(a: Any, b: Any) -> bool:
    """Whether two run-time values certainly have different types."""
    if a is UNKNOWN or b is UNKNOWN:
        return False
    if type(a) is not type(b) or (isinstance(a, Handle) and a.cls is not b.cls):
        return True
    return bool(a.dtype and b.dtype and a.dtype != b.dtype)


def describe(value: Any) -> Phrase | str:
    """Its class, as the subject of a rule."""
    if value is None:
        return "None"
    name = (value.cls if isinstance(value, Handle | Instance) else type(value)).__name__
    return phrase("of-class", name=name)
