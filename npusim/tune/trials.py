"""One call of the user's function on a device of its own, and what came of it."""

import re
import traceback
from collections.abc import Callable, Mapping
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass, field, replace
from typing import Any, Literal, NamedTuple

import numpy as np

from npusim.ascendc.toolchain import CompileError
from npusim.errors import InputError, RefusedLaunch
from npusim.isa.machine import Space, Type
from npusim.isa.records import SCALAR, Op
from npusim.messages.findings import Finding, KernelError
from npusim.runtime import Device, Run
from npusim.runtime.launch_log import LaunchLog
from npusim.tune.identity import files_read
from npusim.tune.outputs import Judgement, judged
from npusim.tune.programs import Answers

Function = Callable[..., Any]
Params = Mapping[str, Any]
Status = Literal["ok", "rejected", "error", "wrong", "refused", "exception", "timeout", "lost"]


class Request(NamedTuple):
    params: Params
    chip: str | None
    values: bool
    timing: bool
    note_inputs: bool
    programs: Answers | None = None
    """On a cluster, the C++ that the trial has asked for so far."""


@dataclass(frozen=True)
class Trial:
    """How one set of parameters fared.

    status: "ok"; "rejected" if the function raised InputError, or a static_assert of its C++ failed;
        "error" after an error finding, whose `kind` is given;
        "wrong" if the values differ from the reference; "refused" if a launch could not start; "exception";
        "timeout"; or "lost" if its process died.
    reason: in one line. `details` has the findings or the traceback.
    time_us: of all its launches together.
    peak_bytes: by memory, the most that one core had reserved.
    compared: whether its values were compared with a reference.
    unchecked: what its launches left out, such as checks that were off or findings that were ignored.
    needs_values: it ran without values, but looked at some, so its outcome and time may be false.
    inputs: the digests of the files that it read, if there is a results file.
    """

    params: Params
    status: Status
    kind: str = ""
    reason: str = ""
    details: str = field(default="", repr=False)
    time_us: float | None = None
    peak_bytes: dict[str, int] = field(default_factory=dict)
    warnings: int = 0
    compared: bool = False
    unchecked: str = ""
    needs_values: bool = False
    inputs: dict[str, str] = field(default_factory=dict, repr=False)

    @property
    def ok(self) -> bool:
        """Whether nothing went wrong. A trial that was only timed can be ok."""
        return self.status == "ok"

    @property
    def buffer_bytes(self) -> int:
        """The sum of the on-chip memories' peaks."""
        return sum(self.peak_bytes.values())

    @property
    def label(self) -> str:
        """The parameters as `name=value` words."""
        return " ".join(f"{name}={value}" for name, value in self.params.items()) or "the defaults"

    @property
    def verdict(self) -> str:
        """The status, with the kind of fault in brackets if it has one."""
        return f"{self.status}[{self.kind}]" if self.kind else self.status


def run_trial(function: Function, request: Request) -> Trial:
    """Call the function once. Whatever goes wrong is in the Trial."""
    log, judgement, error = LaunchLog(), None, None
    device = Device(request.chip, values=request.values, timing=request.timing, log=log)
    noting: AbstractContextManager[dict[str, str]] = files_read() if request.note_inputs else nullcontext({})
    with noting as inputs, device.as_default():
        try:
            returned = function(**request.params)
            judgement = judged(returned) if request.values else None
        except (Exception, SystemExit) as raised:
            error = raised
    trial = _failed(request.params, log, error) or _finished(request, log, judgement)
    # An assertion or exception after a launch may be about results that were never computed.
    blind = not request.values and bool(log.runs) and trial.status in ("wrong", "exception")
    needs_values = blind or (not request.values and any(map(_reads_results, log.runs)))
    return replace(trial, needs_values=needs_values, inputs=inputs)


def _failed(params: Params, log: LaunchLog, error: BaseException | None) -> Trial | None:
    """A launch's failure counts although the function caught it."""
    findings = [finding for run in log.runs for finding in run.errors]
    if not findings and isinstance(error, KernelError):
        findings = [finding for finding in error.findings if finding.severity == "error"]
    if findings:
        return _faulty(params, findings)
    failures = log.verdict().failures
    if log.refusals or isinstance(error, RefusedLaunch):
        return Trial(params, "refused", reason=failures[0] if failures else str(error))
    if isinstance(error, CompileError):
        return _uncompiled(params, str(error), bool(log.runs or failures))
    if isinstance(error, InputError):
        return Trial(params, "exception" if log.runs or failures else "rejected", reason=str(error))
    if error is not None:
        return _raised(params, error)
    return Trial(params, "exception", reason=failures[0], details="\n".join(failures)) if failures else None


def _finished(request: Request, log: LaunchLog, judgement: Judgement | None) -> Trial:
    params, runs = request.params, log.runs
    if judgement and not judgement.right:
        return Trial(params, "wrong", reason=judgement.text)
    if not runs and request.timing:
        return Trial(params, "rejected", reason="the function launched no kernel")
    memories = dict.fromkeys(memory for run in runs for memory in run.peak_bytes)
    # A Device of the function's own may have had timing off.
    times = (run.with_l2().time_us if run.time_us is None else run.time_us for run in runs)
    return Trial(
        params,
        "ok",
        reason=judgement.text if judgement else "",
        time_us=sum(time or 0.0 for time in times) if request.timing else None,
        peak_bytes={memory: max(run.peak_bytes.get(memory, 0) for run in runs) for memory in memories},
        warnings=sum(finding.severity == "warning" for run in runs for finding in run.findings),
        compared=judgement is not None,
        unchecked="; ".join(log.verdict().unchecked) if runs else "",
    )


def _reads_results(run: Run) -> bool:
    """Whether the scalar unit read what is only real with values: anything in UB, or what is no wide integer."""
    records = run._stream.records()
    reads = records[records["op"] == Op.SCALAR_READ].view(SCALAR.dtype)
    in_ub = any(run._stream.views[view].buffer.space == Space.UB for view in np.unique(reads["src_view"]))
    return in_ub or bool(np.any((reads["dtype"] < Type.INT16) | (reads["dtype"] > Type.UINT64)))


def _faulty(params: Params, errors: list[Finding]) -> Trial:
    reason = errors[0].message.partition("\n")[0]
    return Trial(params, "error", errors[0].kind, reason, "\n".join(map(str, errors)))


def _uncompiled(params: Params, message: str, has_launched: bool) -> Trial:
    """A static_assert is how C++ rejects a combination. Any other error is a fault of the program."""
    errors = re.findall(r"[^/\n]*: (?:fatal )?error: (?!too many errors).*", message) or message.splitlines()
    rejected = "error: static assertion failed" in errors[0] and not has_launched
    return Trial(params, "rejected" if rejected else "exception", CompileError.__name__, errors[0], message)


def _raised(params: Params, error: BaseException) -> Trial:
    frames = error.__traceback__ and error.__traceback__.tb_next  # without our own
    details = "".join(traceback.format_exception(type(error), error, frames)).rstrip()
    trial = Trial(params, "exception", type(error).__name__, str(error).strip().partition("\n")[0], details)
    if not isinstance(error, AssertionError):
        return trial
    return replace(trial, status="wrong", kind="", reason=trial.reason or "an assertion failed")
