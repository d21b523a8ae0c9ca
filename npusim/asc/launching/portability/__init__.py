"""Finds which of a kernel's Python pyasc would translate, and which it would refuse or translate wrongly.

Before a launch, we walk the kernel's syntax tree as pyasc's translator does: constants are worked out, and run-time
values are known only by type. Nothing is reported where we cannot tell which of the two a value is.
"""

from collections.abc import Hashable, Mapping
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from npusim.asc.launching.portability import language, rules
from npusim.asc.launching.portability.functions import walk_kernel
from npusim.asc.launching.portability.state import Jitted, Line, Problem, Walk
from npusim.asc.launching.portability.values import Handle, Number, at_run_time
from npusim.asc.python.assumptions import Assumptions, snapshot
from npusim.asc.python.structs import Struct
from npusim.asc.tensors import GlobalAddress
from npusim.check.faults import fault, mention
from npusim.messages.collector import silences
from npusim.runtime.arguments import Argument, element_type
from npusim.runtime.launch import Launch

__all__ = ["Translation", "report", "translate"]

MOST_KNOWN = 256  # translations of one kernel


class Translation(NamedTuple):
    """What pyasc would make of a kernel."""

    problems: list[Problem]
    calls: frozenset[str]
    """The functions of the language that the translated code calls, even on a path that does not run."""
    unsure: frozenset[str]
    """Those that it may call besides, in Python that we could not follow."""
    assumptions: Assumptions


def translate(
    kernel: Jitted,
    arguments: Mapping[str, Any],
    tensors: Mapping[str, Argument],
    options: Mapping[str, Any],
    known: dict[Hashable, Translation],
) -> Translation:
    """`arguments` are those that the caller gave. `known` holds this kernel's earlier translations."""
    values = {name: v if name in kernel.constants else _abstract(name, v, tensors) for name, v in arguments.items()}
    has_kernel_type = options.get("kernel_type") is not None or bool(options.get("matmul_cube_only"))
    key = *values, *((v.cls, v.dtype) if type(v) is Handle else snapshot(v) for v in values.values()), has_kernel_type
    if (translation := known.get(key)) and translation.assumptions.hold():
        return translation
    walk, code = Walk(has_kernel_type, Assumptions(deep=True)), kernel.fn.__code__
    for name, value in values.items():
        if name not in kernel.constants and (dtype := getattr(value, "dtype", "")) in language.ADDITIONS:
            first = kernel.definition.lineno if kernel.definition else code.co_firstlineno
            walk.report(rules.ADDITION, dtype, Line(code, first))
    walk_kernel(walk, kernel, values)
    unsure = walk.step_aside().calls - walk.calls
    if len(known) == MOST_KNOWN:
        known.clear()
    known[key] = Translation([*walk.problems.values()], frozenset(walk.calls), frozenset(unsure), walk.assumptions)
    return known[key]


def report(launch: Launch, kernel: Jitted, problems: list[Problem]) -> None:
    """A comment on the kernel's first line silences them all, for a kernel that is not meant for pyasc."""
    code = kernel.fn.__code__
    if silences(Line(code, code.co_firstlineno).locations[0].source, "portability"):
        if any(problem.rule.severity == "error" for problem in problems):
            launch.findings.ignored.add("portability")
        return
    for rule, subject, line, earlier in problems:
        mentions = [mention(launch.stream.add_site(replace(line)))]
        if earlier:
            mentions.append(mention(launch.stream.add_site(replace(earlier)), "first-call"))
        variety = rule.name, str(subject)
        launch.report(fault(rule.name, *mentions, variety=variety, severity=rule.severity, subject=subject))


def _abstract(name: str, value: Any, tensors: Mapping[str, Argument]) -> Any:
    if name in tensors:
        return Handle(GlobalAddress, element_type(tensors[name].dtype, name).name.lower())
    if isinstance(value, Struct):
        return Handle(type(value))
    if isinstance(value, bool | np.bool_):
        return Number("int8")
    return at_run_time(value) or Number(value.dtype.name)
