"""What an analysis of a kernel read from the program around it, so that its result is reused only while that holds."""

from collections.abc import Hashable
from enum import Enum
from types import BuiltinFunctionType, FunctionType, MethodType, ModuleType
from typing import Any

import numpy as np

DEEPEST = 8  # objects within objects
ABSENT = object()
ATOMS = frozenset({int, bool, str, bytes, type(None)})


def is_ours(value: Any) -> bool:
    """Whether it is a part of the language, which does not change."""
    name = value.__name__ if isinstance(value, ModuleType) else getattr(value, "__module__", "")
    return isinstance(name, str) and name.startswith(("npusim.asc", "npusim.lowering"))


def snapshot(value: Any, depth: int = 0) -> Hashable:
    """Equal for two values only if no kernel can tell them apart. It does not follow later changes to the value."""
    kind: Any = type(value)
    if kind in ATOMS:
        return kind, value
    if isinstance(value, float | np.generic):
        return kind, repr(value)
    if isinstance(value, type | Enum | ModuleType | FunctionType | BuiltinFunctionType | MethodType):
        return kind, value
    if depth == DEEPEST:
        return object()
    if isinstance(value, np.ndarray):
        return value.dtype, value.shape, value.tobytes()
    if isinstance(value, tuple | list | set | frozenset | dict):
        parts = value.items() if isinstance(value, dict) else value
    elif hasattr(value, "__dict__") and not hasattr(value, "__wrapped__"):
        parts = vars(value).items()
    else:
        return (kind, value) if isinstance(value, Hashable) else object()
    return kind, *[snapshot(part, depth + 1) for part in parts]


class Assumptions:
    """Reads globals and attributes, and can tell later whether each would read the same.

    deep: whether the insides of the values matter too, or only which objects they are.
    """

    def __init__(self, deep: bool) -> None:
        self._deep = deep
        self._read: dict[tuple[int, str], tuple[Any, str, Any]] = {}
        self._insides: dict[tuple[int, str], tuple[Any, str, Any]] = {}

    def read(self, owner: Any, name: str) -> Any:
        """An entry of a dict of globals, or an attribute. ABSENT if it has no such name."""
        value = read_now(owner, name)
        if not (isinstance(owner, ModuleType | type) and is_ours(owner)):
            kept: Any = snapshot(value) if self._deep else None
            if not self._deep or (type(kept) is tuple and kept[-1] is value):  # it has no insides that matter
                self._read[id(owner), name] = owner, name, value
            else:
                self._insides[id(owner), name] = owner, name, kept
        return value

    def hold(self) -> bool:
        """Whether nothing that was read has changed."""
        for owner, name, old in self._read.values():
            if (new := read_now(owner, name)) is not old and not _is_equal(new, old):
                return False
        return all(snapshot(read_now(owner, name)) == old for owner, name, old in self._insides.values())


def _is_equal(new: Any, old: Any) -> bool:
    """A bound method, and a number from a property, is a new object each time."""
    by_value = isinstance(old, int | float | str | bytes | MethodType | BuiltinFunctionType) and type(new) is type(old)
    return by_value and bool(new == old)


def read_now(owner: Any, name: str) -> Any:
    """As `Assumptions.read`, but nothing is assumed."""
    if type(owner) is dict:
        return owner.get(name, ABSENT)
    try:
        return getattr(owner, name)
    except Exception:  # an empty cell, or a property: if the kernel gets there, it fails with the cause
        return ABSENT
