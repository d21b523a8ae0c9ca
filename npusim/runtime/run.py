"""What is known of one launch."""

from dataclasses import dataclass, field
from typing import Any

from npusim.check.findings import Finding
from npusim.chips import Chip
from npusim.isa.stream import Stream


@dataclass(eq=False)
class Run:
    kernel: str
    chip: Chip = field(repr=False)
    findings: list[Finding]
    instructions: dict[str, int]
    """By pipe, over all cores; flags and barriers are not counted."""
    bytes_moved: dict[str, int]
    """By route, such as "GM->UB"."""
    peak_bytes: dict[str, int]
    """By memory: the most that one core had reserved."""
    finished: bool
    """False if a fault or an exception ended the launch early."""
    _stream: Stream = field(repr=False)
    _timed: bool = field(repr=False)
    """Whether the Device asks for simulated time."""
    time_us: float | None = None

    @property
    def errors(self) -> list[Finding]:
        return [finding for finding in self.findings if finding.severity == "error"]

    def to_json(self) -> dict[str, Any]:
        return {
            "kernel": self.kernel,
            "chip": self.chip.name,
            "time_us": self.time_us,
            "instructions": self.instructions,
            "bytes_moved": self.bytes_moved,
            "peak_bytes": self.peak_bytes,
            "findings": [finding.to_json() for finding in self.findings],
        }
