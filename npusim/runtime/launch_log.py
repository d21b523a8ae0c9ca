"""The launches of a whole command or test, which its verdict is given on."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any

from npusim.errors import RefusedLaunch
from npusim.messages.findings import Finding, KernelError
from npusim.runtime.run import Run
from npusim.runtime.verdict import Verdict


@dataclass(eq=False)
class LaunchLog:
    """Every launch on a Device and on those inside it, in any thread, whether or not its caller caught its error."""

    on_run: Callable[[Run], None] | None = None
    on_finding: Callable[[Finding], None] | None = None
    runs: list[Run] = field(default_factory=list)
    refusals: list[RefusedLaunch] = field(default_factory=list)
    faults: list[str] = field(default_factory=list)
    """What went wrong outside any launch."""
    exit_status: int = 0
    """The script's own."""
    subject: str = "script"
    """What the verdict calls it."""
    findings: list[Finding] = field(default_factory=list)
    """Those in a C++ program's own calls."""
    max_time_us: float | None = None
    """A budget for all the launches together."""

    def verdict(self, comparison: Mapping[str, Any] | None = None) -> Verdict:
        """On all of it, and on a comparison with a reference if there was one."""
        return Verdict.of(
            self.runs,
            self.refusals,
            script_failures=self.faults,
            comparison=comparison,
            exit_status=self.exit_status,
            subject=self.subject,
            max_time_us=self.max_time_us,
        )

    def holds(self, error: BaseException) -> bool:
        """Whether this is the KernelError or the refusal of something that is logged here."""
        noted = isinstance(error, KernelError) and any(str(finding) in self.faults for finding in error.findings)
        return noted or error in self.refusals or self.run_of(error) is not None

    def run_of(self, error: BaseException) -> Run | None:
        """The launch that raised this KernelError."""
        first = error.findings[0] if isinstance(error, KernelError) and error.findings else None
        return next((run for run in reversed(self.runs) if run.findings and run.findings[0] is first), None)

    def note(self, finding: Finding) -> None:
        """A finding that belongs to no launch."""
        self.findings.append(finding)
        if finding.severity == "error":
            self.faults.append(str(finding))
        if self.on_finding:
            self.on_finding(finding)

    def add(self, run: Run) -> None:
        """Called as each launch ends."""
        self.runs.append(run)
        if self.on_run:
            self.on_run(run)
