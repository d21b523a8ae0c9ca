"""What the commands that simulate have in common: their options, the Device, and all that is printed and written."""

import json
import sys
from collections.abc import Iterable, Iterator
from contextlib import chdir, contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Option

from npusim import viz
from npusim.cli.flags import Chip, gathering
from npusim.errors import InputError
from npusim.files import check_outputs, replacing
from npusim.viz.figures import check_picture

if TYPE_CHECKING:
    from npusim.runtime import Device, Run


@dataclass(frozen=True)
class Options:
    chip: Chip = None
    no_check: Annotated[bool, Option("--no-check", help="Report only the faults that would stop a real core.")] = False
    timing_only: Annotated[bool, Option("--timing-only", help="Compute no values.")] = False
    keep_going: Annotated[bool, Option("--keep-going", help="Go on after an error, where the device would.")] = False
    ignore: Annotated[
        list[str] | None, Option(metavar="KIND", help="Leave out a kind of finding. May be repeated.")
    ] = None
    json: Annotated[Path | None, Option(metavar="FILE", help="Write every launch's figures and findings.")] = None

    plot: Annotated[Path | None, Option(metavar="FILE", help="Draw occupancy and pipes: .png, .svg or .pdf.")] = None
    report: Annotated[Path | None, Option(metavar="FILE", help="Write an HTML report, with zoom and hover.")] = None
    trace: Annotated[Path | None, Option(metavar="FILE", help="Write a Chrome trace, for Perfetto.")] = None
    csv: Annotated[Path | None, Option(metavar="FILE", help="Write each core's pipe times, as msprof does.")] = None
    launch: Annotated[
        str | None,
        Option(metavar="N|KERNEL", help="The launch to draw, from 0.  [default: the first to fail, or the largest]"),
    ] = None
    core: Annotated[
        str | None,
        Option(
            metavar="N|NAMES",
            help="The block to draw, or cores such as cube0,vector1.  [default: the first to fail, or the busiest]",
        ),
    ] = None

    @property
    def pictures(self) -> list[Path]:
        """The files that show one launch."""
        return [path for path in (self.plot, self.report, self.trace, self.csv) if path is not None]


with_options = gathering("options", Options)


@dataclass
class Session:
    device: "Device"
    comparison: dict[str, Any] | None = None
    """The command's own verdict, for the JSON. A false "passed" fails the session."""
    status: int = 0
    """The exit status, once the session has ended: 1 after an error finding or a mismatch."""
    runs: list["Run"] = field(default_factory=list)


@contextmanager
def simulating(options: Options, other_files: Iterable[Path | None] = ()) -> Iterator[Session]:
    """Launch kernels inside this block. Unless Ctrl-C ends it, what ran is summed up and the files are written.

    A KernelError ends the block quietly, since its findings have been printed; other exceptions pass on.
    `other_files` are those that the command reads or writes itself, which no destination may replace.
    """
    _check(options, other_files)
    from npusim.check.findings import KernelError
    from npusim.cli.terminal import Terminal
    from npusim.runtime import Device
    from npusim.runtime.first_run import compiling_ahead

    def end_launch(run: "Run") -> None:
        session.runs.append(run)
        terminal.end_launch(run.findings)

    terminal, folder = Terminal(), Path.cwd()
    session = Session(
        Device(
            options.chip,
            check=not options.no_check,
            values=not options.timing_only,
            keep_going=options.keep_going,
            ignore=[kind.strip().lower() for kinds in options.ignore or () for kind in kinds.split(",")],
            progress=terminal.show_progress if sys.stderr.isatty() else None,
            on_run=end_launch,
        )
    )
    stopped_by: BaseException | None = None
    with compiling_ahead():
        try:
            with session.device:
                yield session
        except KernelError as error:
            terminal.end_launch(error.findings)
            session.status = 1
        except (InputError, KeyboardInterrupt) as error:
            stopped_by = error
            raise
        finally:
            if not isinstance(stopped_by, KeyboardInterrupt):
                with chdir(folder):  # a script may have left it
                    _conclude(session, options)
            if options.pictures and not session.runs and not stopped_by:
                print(
                    f"npusim: no kernel ran, so there is no {' or '.join(map(str, options.pictures))}", file=sys.stderr
                )


def _check(options: Options, other_files: Iterable[Path | None]) -> None:
    check_outputs([options.json, *options.pictures], other_files)
    if options.plot:
        check_picture(options.plot)
    if options.core is not None:
        from npusim.viz.activity import parse_cores

        parse_cores(options.core)


def _conclude(session: Session, options: Options) -> None:
    from npusim.cli.terminal import summary

    runs = session.runs
    if any(run.errors for run in runs) or not (session.comparison or {}).get("passed", True):
        session.status = 1
    if options.json:
        _write_json(session, options.json)
    if runs:
        chosen = _choose_launch(runs, options.launch)
        print(summary(runs, chosen), flush=True)
        _draw(runs[chosen], options, session.comparison)


def _choose_launch(runs: list["Run"], wanted: str | None) -> int:
    """A launch by number; or, of all or of one kernel's, the first that failed or the last of the largest."""
    numbers = [
        number for number, run in enumerate(runs) if wanted in (None, run.kernel, str(number), str(number - len(runs)))
    ]
    if not numbers:
        kernels = ", ".join(list(dict.fromkeys(run.kernel for run in runs))[:8])
        raise InputError(f"there is no launch {wanted!r}: give a number from 0 to {len(runs) - 1}, or one of {kernels}")
    failed = [number for number in numbers if runs[number].errors or not runs[number].finished]
    return failed[0] if failed else max(reversed(numbers), key=lambda number: sum(runs[number].instructions.values()))


def _draw(run: "Run", options: Options, comparison: dict[str, Any] | None) -> None:
    if options.plot:
        viz.plot(run, options.plot, core=options.core)
    if options.report:
        viz.write_report(run, options.report, core=options.core, comparison=comparison)
    if options.trace:
        viz.write_trace(run, options.trace, core=options.core)
    if options.csv and run.diagnosis:
        viz.write_csv(run, options.csv)
    for path in options.pictures:
        lacking = path == options.csv and not run.diagnosis
        print(f"no {path}: this launch has no simulated time" if lacking else f"wrote {path}")


def _write_json(session: Session, path: Path) -> None:
    document = {"schema": 1, "launches": [run.to_json() for run in session.runs], "comparison": session.comparison}
    document = json.loads(json.dumps(document), parse_constant=lambda name: None)  # JSON has no NaN or infinity
    with replacing(path) as scratch:
        scratch.write_text(json.dumps(document, indent=2) + "\n")
