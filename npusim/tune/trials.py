"""One call of the user's function on a device of its own, and what came of it."""

import traceback
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from typing import Any, Literal, NamedTuple

import numpy as np

from npusim.check.findings import Finding, KernelError
from npusim.errors import InputError
from npusim.layouts.arrays import as_numpy
from npusim.reference import Comparison, compare
from npusim.runtime import Device, Run

Function = Callable[..., Any]
Params = Mapping[str, Any]
Status = Literal["ok", "rejected", "error", "wrong", "exception", "timeout", "lost"]


class Request(NamedTuple):
    params: Params
    chip: str | None
    values: bool
    timing: bool


@dataclass(frozen=True)
class Trial:
    """How one set of parameters fared.

    status: "ok"; "rejected" if the function raised InputError; "error" after an error finding, whose `kind` is given;
        "wrong" if the values differ from the reference; "exception"; "timeout"; or "lost" if its process died.
    reason: in one line. `details` has the findings or the traceback.
    time_us: of all its launches together.
    peak_bytes: by memory, the most that one core had reserved.
    compared: whether its values were compared with a reference.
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

    @property
    def ok(self) -> bool:
        return self.status == "ok"

    @property
    def buffer_bytes(self) -> int:
        return sum(self.peak_bytes.values())

    @property
    def label(self) -> str:
        return " ".join(f"{name}={value}" for name, value in self.params.items()) or "the defaults"

    @property
    def verdict(self) -> str:
        return f"{self.status}[{self.kind}]" if self.kind else self.status


def run_trial(function: Function, request: Request) -> Trial:
    params, runs = request.params, list[Run]()
    try:
        with Device(request.chip, values=request.values, timing=request.timing, on_run=runs.append):
            returned = function(**params)
            if errors := [finding for run in runs for finding in run.errors]:  # on a device that kept going
                return _faulty(params, errors)
            comparison = _judged(returned) if request.values else None
    except KernelError as error:
        return _faulty(params, [finding for finding in error.findings if finding.severity == "error"])
    except InputError as error:
        return Trial(params, "exception" if runs else "rejected", reason=str(error))
    except (Exception, SystemExit) as error:
        return _raised(params, error, request.values)
    if comparison is not None and not comparison:
        return Trial(params, "wrong", reason=str(comparison) if comparison is not False else "the check returned False")
    if not runs and request.timing:
        return Trial(params, "rejected", reason="the function launched no kernel")
    memories = dict.fromkeys(memory for run in runs for memory in run.peak_bytes)
    return Trial(
        params,
        "ok",
        reason=str(comparison) if isinstance(comparison, Comparison) else "",
        time_us=sum(run.time_us or 0.0 for run in runs) if request.timing else None,
        peak_bytes={memory: max(run.peak_bytes.get(memory, 0) for run in runs) for memory in memories},
        warnings=sum(finding.severity == "warning" for run in runs for finding in run.findings),
        compared=comparison is not None,
    )


def _judged(returned: Any) -> Comparison | bool | None:
    """None if the function gave nothing to judge by."""
    if callable(returned):
        verdict = _judged(returned())
        return True if verdict is None else verdict  # it has made its own assertions
    if returned is None or isinstance(returned, Run):
        return None
    if isinstance(returned, Comparison | bool | np.bool_):
        return returned if isinstance(returned, Comparison) else bool(returned)
    if not isinstance(returned, tuple) or len(returned) != 2:
        raise InputError(f"the function must return (result, expected) or a check, not {type(returned).__name__}")
    exact: dict[str, Any] = {"atol": 0, "rtol": 0} if as_numpy(returned[0]).dtype.kind in "biu" else {}
    return compare(*returned, **exact)


def _faulty(params: Params, errors: list[Finding]) -> Trial:
    reason = errors[0].message.partition("\n")[0]
    return Trial(params, "error", errors[0].kind, reason, "\n".join(map(str, errors)))


def _raised(params: Params, error: BaseException, values: bool) -> Trial:
    frames = error.__traceback__ and error.__traceback__.tb_next  # without our own
    details = "".join(traceback.format_exception(type(error), error, frames)).rstrip()
    trial = Trial(params, "exception", type(error).__name__, str(error).strip().partition("\n")[0], details)
    if not isinstance(error, AssertionError):
        return trial
    reason = trial.reason or "an assertion failed"
    if values:
        return replace(trial, status="wrong", kind="", reason=reason)
    return replace(trial, reason=f"{reason} (the search computes no values: return the check, or pass --values)")
