"""Runs kernels both ways, and tells where npusim's findings disagree with what pyasc really does."""

import os
import re
import sys
from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from types import ModuleType
from typing import Any

import numpy as np

import npusim
from differential.programs import SLOTS
from npusim import ascendc, export
from npusim.asc.launching.portability import rules
from npusim.ascendc.module import Module
from npusim.ascendc.toolchain import CompileError

INPUTS = [(5, 2, 7, 3, 1.5), (-6, 3, -9, -4, -0.75), (0, -1, 1 << 33, 100, 0.0), (2, 2, 0, 0, 40.25)]  # a, b, w, h, f
PAIR, CONSTANT = {"p": 4, "q": -3}, 3
UNDEFINED = ("undefined.division", "integer-width.overflow")  # C++ reports the step, and Python only a use of it
# pyasc may get through these: the compiler refuses the first two, and the crash needs a later use of the variable.
NOT_ALWAYS_REFUSED = (rules.NAN_CONSTANT.name, rules.RESERVED_FIELD.name, rules.KEPT_COUNTER.name)
Result = tuple[list[npusim.Finding], str]
"""The errors and warnings of a launch, and what it stored."""


@dataclass
class Report:
    tally: Counter[str] = field(default_factory=Counter)
    """How many kernels had each outcome."""
    misses: dict[str, str] = field(default_factory=dict)
    """By kernel: what pyasc does that no finding foretold, or the other way round."""

    def miss(self, name: str, outcome: str, details: object) -> None:
        self.tally[outcome] += 1
        self.misses[name] = f"{outcome}: {details}"


def launch(kernel: Any, numbers: tuple[Any, ...], *rest: Any) -> Result:
    (a, b, w, h, f), z, r = numbers, np.arange(2 * SLOTS), np.arange(SLOTS, dtype=np.float32)
    with npusim.Device(keep_going=True, timing=False):
        run = kernel[1](z, r, a, b, np.int64(w), np.int16(h), f, *rest)
    return [finding for finding in run.findings if finding.severity != "note"], f"{z.tolist()} {r.tolist()}"


def compare(programs: Mapping[str, str], python: str | os.PathLike[str], folder: Path) -> Report:
    """`programs` are modules, each by the name of its kernel. `python` has the real pyasc."""
    report, launches, results = Report(), {}, {}
    for name, text in programs.items():
        (file := folder / f"{name}.py").write_text(text)
        try:
            launches[name], results[name] = _in_python(file)
        except (
            ArithmeticError,
            LookupError,
            NameError,
            TypeError,
            ValueError,
            AttributeError,
        ):  # its author would see that
            report.tally["raises in Python"] += 1
    sources = {}
    for name, translation in zip(launches, export.translate([*launches.values()], python), strict=True):
        found = [finding for finding in results[name][0][0] if finding.kind == "portability"]
        warnings = [finding for finding in found if finding.severity == "warning"]
        if translation.refusal and not any(findings for findings, _ in results[name]):
            report.miss(name, "refused without a finding", translation.refusal[-300:])
        elif translation.refusal:
            report.tally["refused, and reported"] += 1
        elif warnings and not any(finding.rule in NOT_ALWAYS_REFUSED for finding in warnings):
            report.miss(name, "accepted despite a finding", warnings[0])
        elif all(findings for findings, _ in results[name]):
            report.tally["reported"] += 1
        else:
            sources[name] = translation.source
    module = _compiled(sources, folder, report)
    for name in (name for name in sources if name not in report.misses):
        for numbers, (findings, stored) in zip(INPUTS, results[name], strict=True):
            other = ([], stored) if findings else launch(module[name], numbers, PAIR, np.zeros(1, np.uint64))
            if other != ([], stored) and not any(finding.rule in UNDEFINED for finding in other[0]):
                details = [f"with a, b, w, h, f = {numbers}", f"Python {stored}", f"C++    {other[1]}", *other[0][:1]]
                report.miss(name, "differs without a finding", "\n".join(map(str, details)))
                break
        else:
            report.tally["the same"] += 1
    return report


def _in_python(file: Path) -> tuple[export.Recorded, list[Result]]:
    module = sys.modules[file.stem] = ModuleType(file.stem)  # where an export looks for the source of a class
    try:
        module.__file__ = str(file)
        exec(compile(file.read_text(), file, "exec"), vars(module))
        kernel, rest = getattr(module, file.stem), (module.Pair(**PAIR), CONSTANT)
        with export.recording() as recorded:
            first = launch(kernel, INPUTS[0], *rest)
        return recorded[0], [first, *(launch(kernel, numbers, *rest) for numbers in INPUTS[1:])]
    finally:
        del sys.modules[file.stem]


def _compiled(sources: Mapping[str, str], folder: Path, report: Report) -> Module:
    """All in one unit, and again without those that do not compile."""
    while True:
        parts = ['#include "kernel_operator.h"']
        for name in (name for name in sources if name not in report.misses):
            (folder / f"{name}.cpp").write_text(re.sub(r'#include .*|extern "C"', "", sources[name]))
            parts.append(f'namespace in_{name} {{\n#include "{name}.cpp"\n}}')
        (folder / "all.cpp").write_text("\n".join(parts))
        try:
            return ascendc.load(folder / "all.cpp")
        except CompileError as error:
            broken = dict(reversed(re.findall(r"(\w+)\.cpp:\d+: error: (.*\n.*)", str(error))))
            if not broken.keys() & sources.keys():
                raise
            for name in broken.keys() & sources.keys():
                report.miss(name, "does not compile, without a finding", broken[name])
