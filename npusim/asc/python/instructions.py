"""Makes the public calls of the language."""

import functools
import inspect
from collections.abc import Callable
from typing import Any, Concatenate, ParamSpec, TypeVar

from npusim.asc.python.core import here
from npusim.asc.python.effects import repeatable
from npusim.lowering.core import Core
from npusim.lowering.memo import recall, tensors_in_gm

P = ParamSpec("P")
F = TypeVar("F", bound=Callable[..., Any])


def titled(function: F, name: str, doc: str | None = None) -> F:
    """Name a function that a factory made, for `help` and for tracebacks."""
    function.__name__ = function.__qualname__ = name
    function.__code__ = function.__code__.replace(co_name=name, co_qualname=name)
    function.__doc__ = " ".join(filter(None, (doc, function.__doc__)))
    return function


def instruction(issue: Callable[Concatenate[Core, P], None]) -> Callable[P, None]:
    """From a function that takes the running core first. A repeated call skips even the choice among its forms."""

    def public(*args: P.args, **named: P.kwargs) -> None:
        if not (lead := (core := here()).lead) or not (in_gm := tensors_in_gm((*args, *named.values()))):
            return recall(core, issue, args, named)
        first = lead.issued
        recall(core, issue, args, named)
        return lead.note(first, in_gm[0].shift) if len(in_gm) == 1 else None

    functools.update_wrapper(titled(public, issue.__name__), issue)
    signature = inspect.signature(issue)
    public.__signature__ = signature.replace(parameters=list(signature.parameters.values())[1:])  # type: ignore[attr-defined]
    return repeatable(public)


def vector_form(count: Any, mask: Any, repeats: Any, params: Any, is_set_mask: bool) -> tuple[Any, Any, Any, bool]:
    """`(count[, is_set_mask])` or `(mask, repeat_times, repeat_params[, is_set_mask])`, as the lowering takes both."""
    first = count if mask is None else mask
    if params is not None:
        return first, repeats, params, is_set_mask
    if not isinstance(repeats, bool | None):
        raise TypeError("a mask and repeat_times need repeat_params too")
    return first, None, None, is_set_mask and repeats is not False
