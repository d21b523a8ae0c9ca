"""Calls that are legal but suspicious. Each gets a finding in the launch's Run, and a warning or an error."""

import inspect
import linecache
import warnings

import numpy as np

from npusim.check.faults import fault, mention
from npusim.isa.stream import Location
from npusim.kernels.attention.problem import Problem
from npusim.messages.collector import finding_of
from npusim.messages.findings import Finding, KernelError
from npusim.runtime import Run, current_device
from npusim.runtime.arguments import Argument
from npusim.runtime.sites import FixedSite


class AttentionWarning(UserWarning):
    """An attention call that the device would run, but probably not as its author meant."""


def report_advice(problem: Problem) -> list[Finding]:
    """Warn at the line that called into npusim, and return the same as findings."""
    device = current_device()
    faults = [each for each in problem.faults if device.check or each.severity != "error"]
    if not faults or "argument" in device.ignore:
        return []
    frame, level = inspect.currentframe(), 1
    assert frame
    while frame.f_back and frame.f_globals.get("__name__", "").startswith("npusim.kernels."):
        frame, level = frame.f_back, level + 1
    file, line = frame.f_code.co_filename, frame.f_lineno
    sites = [FixedSite([Location(file, line, linecache.getline(file, line).strip())])]
    findings = [finding_of(each._replace(mentions=[mention(0)]), sites, "pyasc") for each in faults]
    for finding in findings:
        if finding.severity != "error" or device.keep_going:
            warnings.warn(f"{finding.message}; {finding.fix}", AttentionWarning, stacklevel=level)
    return sorted(findings, key=lambda finding: finding.severity != "error")


def add_findings(run: Run, findings: list[Finding]) -> None:
    """An error in the call fails the launch as one in the kernel would."""
    run.findings.extend(findings)
    if run.errors and not current_device().keep_going:
        raise KernelError(run.findings)


def advise_on_mask(problem: Problem, mask: Argument, name: str) -> None:
    """A mask that hides the whole diagonal and the whole last row looks like a causal mask of the other polarity."""
    if mask.array is None or mask.ndim < 2 or min(mask.shape[-2:]) < 2 or not mask.size:
        return
    if (
        np.diagonal(mask.array, 0, -2, -1).all()
        and mask.array[..., -1, : mask.shape[-2]].all()
        and not mask.array.all()
    ):
        problem.faults.append(fault("argument.inverted-mask", severity="warning", name=name))
