"""Sizes, times and outcomes as people read them."""

from collections.abc import Sequence

from npusim.check.wording import counted
from npusim.runtime import Run


def byte_size(count: float) -> str:
    for unit, scale in (("GiB", 1 << 30), ("MiB", 1 << 20), ("KiB", 1 << 10)):
        if count >= scale:
            return f"{count / scale:.1f}".removesuffix(".0") + f" {unit}"
    return f"{count:.0f} B"


def percent(part: float, whole: float) -> str:
    return "<1%" if 0 < part < whole / 100 else f"{part / whole:.0%}"


def duration(microseconds: float, unit: str = "us") -> str:
    return f"{microseconds:,.{2 if microseconds < 100 else 1 if microseconds < 1000 else 0}f} {unit}"


def outcome(runs: Sequence[Run]) -> str:
    """As in "stopped early, 1 error, 2 warnings"."""
    severities = [finding.severity for run in runs for finding in run.findings]
    counts = [counted(severities.count(kind), kind) for kind in ("error", "warning", "note") if kind in severities]
    return ", ".join(["stopped early"] * any(not run.finished for run in runs) + (counts or ["no findings"]))
