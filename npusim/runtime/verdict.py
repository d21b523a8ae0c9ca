"""Passed, failed or not checked. The terminal, JSON, HTML, pytest, sweeps and the exit status all take it from here."""

import math
import os
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from numbers import Real
from typing import Any, Literal, Protocol

from npusim.errors import InputError, RefusedLaunch
from npusim.messages.findings import Finding

MOST_REASONS = 8  # from launches, and from the script


class Launched(Protocol):
    """What a verdict needs to know of a Run."""

    kernel: str
    findings: list[Finding]
    finished: bool
    checked: bool
    has_values: bool
    ignored: frozenset[str]
    exception: str

    @property
    def time_us(self) -> float | None:
        """None if it was not timed."""


@dataclass(frozen=True)
class Verdict:
    """The outcome of some launches, with its reasons. Print it for a summary."""

    failures: tuple[str, ...] = ()
    """What went wrong."""
    unchecked: tuple[str, ...] = ()
    """What nothing looked at."""
    evidence: tuple[str, ...] = ()
    """What a pass rests on."""
    status: int = 0
    """The exit status: 1 for a failure, unless that is only the script's own status. What is not checked gives 0."""

    @classmethod
    def of(
        cls,
        runs: Sequence[Launched],
        refusals: Iterable[RefusedLaunch] = (),
        *,
        script_failures: Iterable[str] = (),
        comparison: Mapping[str, Any] | None = None,
        exit_status: int = 0,
        subject: str = "script",
        max_time_us: float | None = None,
    ) -> "Verdict":
        """`script_failures` are those outside any launch. `comparison` has "passed" and perhaps "max_abs_error".

        `max_time_us` is a budget for the simulated time of all the launches together.
        """
        refusals = list(refusals)
        failures = _of_launches(runs, refusals)
        # An exception that ends a launch often ends the script too.
        told = {run.exception for run in runs} | {f"{refusal.place}{refusal}" for refusal in refusals}
        headlines = (each.partition("\n")[0] for each in script_failures if each not in told)
        failures += [f"the {subject} failed: {headline}" for headline in dict.fromkeys(headlines)][:MOST_REASONS]
        evidence = [tally(runs)] if runs else []
        if comparison is not None:
            error = comparison.get("max_abs_error")
            largest = "" if error is None else f" (largest error {error:.3g})"
            if comparison["passed"]:
                evidence.append(f"the result matches the reference{largest}")
            else:
                failures.append(f"the result does not match the reference{largest}")
        if max_time_us is not None:
            within, reason = _against_budget(runs, checked_budget(max_time_us))
            if within or not exit_status or failures:  # else the script's own status is the news
                (evidence if within else failures).append(reason)
        status = 1 if failures else exit_status
        failures = failures or [f"the {subject} exited with status {exit_status}"] * bool(exit_status)
        unchecked = _unchecked(runs) if runs or failures else ("no kernel was launched",)
        return cls(tuple(failures), unchecked, tuple(evidence), status)

    @property
    def outcome(self) -> Literal["passed", "failed", "not checked"]:
        """A failure counts even where other things went unchecked."""
        return "failed" if self.failures else "not checked" if self.unchecked else "passed"

    @property
    def reasons(self) -> tuple[str, ...]:
        """Why the outcome is what it is."""
        return self.failures + self.unchecked or self.evidence

    def __str__(self) -> str:
        if len(self.reasons) > 1 and self.failures:
            return "\n  ".join([f"{self.outcome}:", *self.reasons])
        return f"{self.outcome}: {'; '.join(self.reasons)}"

    def to_json(self) -> dict[str, Any]:
        """The value of "verdict" in a JSON file."""
        return {"outcome": self.outcome, "failures": list(self.failures), "unchecked": list(self.unchecked)}


def tally(runs: Sequence[Launched]) -> str:
    """As in "stopped early, 1 error, 2 warnings"."""
    severities = [finding.severity for run in runs for finding in run.findings]
    counts = {kind: severities.count(kind) for kind in ("error", "warning", "note")}
    parts = [f"{count:,} {kind}{'s' * (count > 1)}" for kind, count in counts.items() if count]
    nothing = "no findings" if all(run.checked for run in runs) else "checks off"
    return ", ".join(["stopped early"] * any(not run.finished for run in runs) + (parts or [nothing]))


def checked_budget(max_time_us: object) -> float:
    """Refuses one that no time could exceed, or none could meet."""
    if isinstance(max_time_us, bool) or not isinstance(max_time_us, Real) or not 0 < float(max_time_us) < math.inf:
        raise InputError(f"a time budget is a number of microseconds above 0, not {max_time_us!r}")
    return float(max_time_us)


def _against_budget(runs: Sequence[Launched], max_time_us: float) -> tuple[bool, str]:
    times, budget = [run.time_us for run in runs], f"the budget of {max_time_us:,.10g} us"
    if not runs or None in times:
        untimed = f"{runs[times.index(None)].kernel} was not timed" if runs else "no kernel was launched"
        return False, f"{untimed}, so {budget} is not met"
    total = sum(time or 0 for time in times)
    took = f"{runs[0].kernel if len(runs) == 1 else f'{len(runs):,} launches'} took {total:,.3f} us"
    return total <= max_time_us, f"{took}, {'within' if total <= max_time_us else 'over'} {budget}"


def _of_launches(runs: Sequence[Launched], refusals: Iterable[RefusedLaunch]) -> list[str]:
    """Launches that fail alike share a line."""
    numbers: dict[tuple[str, str], list[int]] = {}
    for number, run in enumerate(runs):
        if failure := _failure(run):
            numbers.setdefault((run.kernel, failure), []).append(number)
    lines = []
    for (kernel, failure), (first, *others) in numbers.items():
        which = f" (launch {first}{f' and {len(others):,} more' * bool(others)})" * (len(runs) > 1)
        lines.append(f"{kernel}{which} {failure}")
    lines += dict.fromkeys(f"a launch was refused: {refusal.place}{refusal}" for refusal in refusals)
    if len(lines) > MOST_REASONS:
        lines[MOST_REASONS:] = [f"and {len(lines) - MOST_REASONS:,} more"]
    return lines


def _failure(run: Launched) -> str:
    parts = []
    if errors := [finding for finding in run.findings if finding.severity == "error"]:
        first = errors[0]
        place = f" at {os.path.basename(first.file)}:{first.line}" * bool(first.file)
        parts.append(f"has an error ({first.kind}){place}" + f" and {len(errors) - 1:,} more" * (len(errors) > 1))
    if run.exception:
        parts.append(f"stopped at {run.exception}")
    elif not run.finished:
        parts.append("stopped early")
    return ", and ".join(parts)


def _unchecked(runs: Sequence[Launched]) -> tuple[str, ...]:
    ignored = ", ".join(sorted({kind for run in runs for kind in run.ignored}))
    lacking = {
        "the checks were off": sum(not run.checked for run in runs),
        "no values were computed (timing only), so results are meaningless": sum(not run.has_values for run in runs),
        f"findings were ignored ({ignored})": sum(bool(run.ignored) for run in runs),
    }
    return tuple(
        reason + f" in {count:,} of {len(runs):,} launches" * (count < len(runs))
        for reason, count in lacking.items()
        if count
    )
