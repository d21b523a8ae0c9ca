"""What a session prints: progress, findings as they come, and the figures at the end."""

import sys
import textwrap
import time
from collections import defaultdict
from collections.abc import Iterable, Sequence

from rich.console import Console
from rich.progress import BarColumn, Progress, TextColumn, TimeElapsedColumn

from npusim.messages import phrases
from npusim.messages.findings import Finding
from npusim.runtime import Run
from npusim.runtime.verdict import tally
from npusim.viz.units import byte_size, duration, percent

QUIET_SECONDS = 1.0  # a launch that is over by then shows no progress
REDRAW_SECONDS = 0.1
MOST_IN_FULL = 3  # launches
MOST_KERNELS = 12


class Terminal:
    def __init__(self) -> None:
        self._printed: set[tuple[object, ...]] = set()
        self._bar: Progress | None = None
        self._next_draw: float | None = None

    def show_progress(self, kernel: str, finished: int, cores: int, instructions: int) -> None:
        now = time.monotonic()
        self._next_draw = self._next_draw or now + QUIET_SECONDS
        if now < self._next_draw:
            return
        if self._bar is None:
            self._bar = Progress(
                *(BarColumn(), TimeElapsedColumn(), TextColumn("{task.description}", markup=False)),
                console=Console(stderr=True),
                transient=True,
                auto_refresh=False,
                redirect_stdout=sys.stdout.isatty(),
            )
            self._bar.add_task("", total=cores)
            self._bar.start()
        text = f"{kernel}: {finished} of {cores} cores done, {instructions:,} instructions"
        self._bar.update(self._bar.task_ids[0], completed=finished, description=text, refresh=True)
        self._next_draw = now + REDRAW_SECONDS

    def end_launch(self, findings: Iterable[Finding]) -> None:
        """Print the findings that no earlier launch had at the same lines."""
        if self._bar is not None:
            self._bar.stop()
        self._bar = self._next_draw = None
        new = [finding for finding in findings if _identity(finding) not in self._printed]
        self._printed.update(map(_identity, new))
        for finding in new:
            sys.stdout.flush()
            print(finding, end="\n\n", file=sys.stderr)


def _identity(finding: Finding) -> tuple[object, ...]:
    return finding.kind, finding.severity, finding.file, finding.line, *((r.file, r.line) for r in finding.related)


def summary(runs: Sequence[Run], chosen: int) -> str:
    """A few launches in full; of many, a line for each kernel and launch number `chosen` in full."""
    if len(runs) == 1:
        return _in_full(runs[0])
    if len(runs) <= MOST_IN_FULL:
        return "\n".join(f"launch {number}: {_in_full(run)}" for number, run in enumerate(runs))
    kernels = defaultdict(list)
    for run in runs:
        kernels[run.kernel].append(run)
    lines = [f"{len(runs):,} launches: {_outcome(runs)}"]
    for kernel, launches in sorted(kernels.items(), key=lambda item: -_time(item[1]))[:MOST_KERNELS]:
        lines.append(f"  {len(launches):>6,} x {kernel}: {_outcome(launches)}")
    if len(kernels) > MOST_KERNELS:
        lines.append(f"  and {phrases.counted(len(kernels) - MOST_KERNELS, 'other kernel')}")
    return "\n".join([*lines, f"launch {chosen}: {_in_full(runs[chosen])}"])


def _in_full(run: Run) -> str:
    size = run.chip.memory
    rows = {
        "instructions": [f"{pipe} {count:,}" for pipe, count in run.instructions.items()],
        "bytes moved": [f"{route} {byte_size(count)}" for route, count in run.bytes_moved.items()],
        "peak memory": [f"{name} {byte_size(n)} ({percent(n, size[name])})" for name, n in run.peak_bytes.items()],
    }
    lines = [f"{run.kernel} on {run.chip.name}, {phrases.cores(run._stream.cores)}: {_outcome([run])}"]
    lines += [f"  {title:14}{', '.join(cells)}" for title, cells in rows.items() if cells]
    if run.diagnosis:
        lines.append(textwrap.indent(str(run.diagnosis), "  "))
    return "\n".join(lines)


def _time(runs: Iterable[Run]) -> float:
    return sum(run.time_us or 0 for run in runs)


def _outcome(runs: Sequence[Run]) -> str:
    return f"{duration(_time(runs))} simulated, " * (_time(runs) > 0) + tally(runs)
