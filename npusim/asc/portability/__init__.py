"""Finds the Python that pyasc would refuse or translate wrongly.

Before a launch, we walk the kernel's syntax tree as pyasc's translator does: constants are worked out, and run-time
values are known only by type. Nothing is reported where we cannot tell which of the two a value is.
"""

import linecache
from collections.abc import Hashable, Mapping
from typing import Any
from weakref import WeakKeyDictionary

import numpy as np

from npusim.asc.portability import language, rules
from npusim.asc.portability.functions import walk_kernel
from npusim.asc.portability.state import Jitted, Line, Problem, Walk
from npusim.asc.portability.values import Handle, Number, at_run_time
from npusim.asc.structs import Struct
from npusim.asc.tensors import GlobalAddress
from npusim.check.findings import silences
from npusim.runtime.launch import Launch

__all__ = ["report"]

_PROBLEMS: WeakKeyDictionary[Jitted, dict[Hashable, list[Problem]]] = WeakKeyDictionary()


def report(launch: Launch, kernel: Jitted, arguments: Mapping[str, Any], options: Mapping[str, Any]) -> None:
    """`arguments` are those that the caller gave. As in pyasc, each set of types and constants is walked once."""
    if not launch.device.check or "portability" in launch.device.ignore or language.is_ours(kernel):
        return
    code = kernel.fn.__code__
    if silences(linecache.getline(code.co_filename, code.co_firstlineno), "portability"):  # it is not meant for pyasc
        return
    values = {name: v if name in kernel.constants else _abstract(launch, name, v) for name, v in arguments.items()}
    has_kernel_type = options.get("kernel_type") is not None or bool(options.get("matmul_cube_only"))
    known, key = _PROBLEMS.setdefault(kernel, {}), (repr(values), has_kernel_type)
    if key not in known:
        walk = Walk(has_kernel_type)
        for name, value in values.items():
            if name not in kernel.constants and (dtype := getattr(value, "dtype", "")) in language.ADDITIONS:
                first = kernel.definition.lineno if kernel.definition else code.co_firstlineno
                walk.report(rules.ADDITION, dtype, Line(code.co_filename, first))
        walk_kernel(walk, kernel, values)
        known[key] = list(walk.problems.values())
    for rule, subject, line, earlier in known[key]:
        message, fix = rule.message.replace("{}", subject), rule.fix.replace("{}", subject)
        mentions = [(line, ""), (earlier, "the first call")]
        launch.fault("portability", message, fix, mentions, severity=rule.severity, variety=message)


def _abstract(launch: Launch, name: str, value: Any) -> Any:
    if name in launch.arguments:
        return Handle(GlobalAddress, launch.arguments[name].dtype.name.lower())
    if isinstance(value, Struct):
        return Handle(type(value))
    if isinstance(value, bool | np.bool_):
        return Number("int8")
    return at_run_time(value) or Number(value.dtype.name)
