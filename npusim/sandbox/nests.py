"""The values in an operator's arguments and results. torch's own helpers take longer than most operators do."""

from collections.abc import Callable
from typing import Any


def leaves(nest: Any) -> list[Any]:
    """The values in nested lists, tuples and dictionaries."""
    if isinstance(nest, (list, tuple, dict)):
        return [leaf for part in (nest.values() if isinstance(nest, dict) else nest) for leaf in leaves(part)]
    return [nest]


def mapped(function: Callable[[Any], Any], nest: Any) -> Any:
    """The same nest, with a function applied to each value."""
    if isinstance(nest, (list, tuple)):
        return type(nest)([mapped(function, part) for part in nest])
    if isinstance(nest, dict):
        return {key: mapped(function, part) for key, part in nest.items()}
    return function(nest)
