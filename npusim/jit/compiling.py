"""The four ways in which a function of the simulator becomes machine code."""

import hashlib
from collections.abc import Callable
from typing import Any

from numba import int64

from npusim.jit.internals import compile_callback, compile_entry, compile_helper

_ROUTINES: dict[object, Any] = {}  # keeps the machine code alive


def inline(function: Callable[..., Any]) -> Any:
    """A small function that only other numba functions call."""
    return compile_helper(function, inline=True)


def internal(function: Callable[..., Any]) -> Any:
    """A larger function that only other numba functions call."""
    return compile_helper(function, inline=False)


def entry(function: Callable[..., Any]) -> Any:
    """A function that Python calls. It cannot allocate: the caller brings the arrays."""
    return compile_entry(function)


def routine(function: Callable[..., Any], variant: object = "") -> int:
    """The address of `function`, compiled for `native.call`: it takes integers and returns one.

    `variant` must tell apart all closures that share the function's code.
    """
    key = function.__code__, variant
    if key not in _ROUTINES:
        if variant:  # a file and symbol for each variant, so that no two processes or closures meet in one
            function.__qualname__ += "_" + hashlib.sha256(repr(variant).encode()).hexdigest()[:16]
        compiled = compile_callback(function, int64(*[int64] * function.__code__.co_argcount))
        _ROUTINES.setdefault(key, compiled)  # another thread may be running its own by now
    return int(_ROUTINES[key].address)
