"""Judging what the user's function returns: each of its outputs against its own reference."""

from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

import numpy as np

from npusim.errors import InputError
from npusim.reference import Comparison, compare
from npusim.runtime import Run

_FORMS = "(result, expected), a list of such pairs, or a check"


class Judgement(NamedTuple):
    right: bool
    text: str


def judged(returned: Any) -> Judgement | None:
    """None if the function gave nothing to judge by. Otherwise the first output that is wrong, or all of them."""
    if callable(returned):
        return judged(returned()) or Judgement(True, "")  # it has made its own assertions
    if returned is None or isinstance(returned, Run):
        return None
    if isinstance(returned, bool | np.bool_):
        return Judgement(bool(returned), "" if returned else "the check returned False")
    texts = []
    for name, comparison in _comparisons(returned, ""):
        texts.append(f"output {name.strip('.')}: {comparison}" if name else str(comparison))
        if not comparison:
            return Judgement(False, texts[-1])
    if not texts:
        raise InputError(f"the function must return {_FORMS}, but it returned no output")
    return Judgement(True, texts[0] + f"; likewise {len(texts) - 1:,} more" * (len(texts) > 1))


def _comparisons(returned: Any, name: str) -> Iterator[tuple[str, Comparison]]:
    if isinstance(returned, Comparison):
        yield name, returned
    elif isinstance(returned, tuple) and len(returned) == 2 and not isinstance(returned[0], Comparison):
        yield from _matched(returned[0], returned[1], name)
    elif (parts := _parts(returned)) is not None:
        for key, part in parts.items():
            yield from _comparisons(part, f"{name}.{key}")
    else:
        raise InputError(f"the function must return {_FORMS}, not {type(returned).__name__}")


def _matched(result: Any, expected: Any, name: str) -> Iterator[tuple[str, Comparison]]:
    if (results := _parts(result)) is None:
        yield name, compare(result, expected)
        return
    wanted = _parts(list(expected) if getattr(expected, "ndim", 0) else expected) or {}
    if results.keys() != wanted.keys():
        raise InputError(f"the results are {list(results)}, but the expected values are {list(wanted)}")
    for key in results:
        yield from _matched(results[key], wanted[key], f"{name}.{key}")


def _parts(value: Any) -> dict[Any, Any] | None:
    """None for one tensor, which a list of numbers is too."""
    if isinstance(value, Mapping):
        return dict(value)
    if isinstance(value, tuple) or (isinstance(value, list) and not (value and all(map(np.isscalar, value)))):
        return dict(enumerate(value))
    return None
