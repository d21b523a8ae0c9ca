"""Passed, failed or not checked. The terminal, JSON, HTML, pytest, sweeps and the exit status all take it from here."""

import os
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Literal, Protocol

from npusim.errors import RefusedLaunch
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
    ) -> "Verdict":
        """`script_failures` are those outside any launch. `comparison` has "passed" and perhaps "max_abs_error"."""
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
