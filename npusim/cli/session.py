"""What the commands that simulate have in common: their options, the Device, and all that is printed and written."""

import json
import sys
from collections.abc import Iterable, Iterator, Sequence
from contextlib import chdir, contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Option

from npusim import viz
from npusim.cli.flags import Chip, gathering
from npusim.files import check_outputs, replacing
from npusim.viz.figures import check_picture

if TYPE_CHECKING:
    from npusim.messages.findings import Finding
    from npusim.runtime import Device, Run
    from npusim.runtime.launch_log import LaunchLog
    from npusim.runtime.verdict import Verdict


@dataclass(frozen=True)
class Options:
    """The flags of every command that simulates."""

    chip: Chip = None
    no_check: Annotated[bool, Option("--no-check", help="Report only the faults that would stop a real core.")] = False
    timing_only: Annotated[bool, Option("--timing-only", help="Compute no values.")] = False
    keep_going: Annotated[bool, Option("--keep-going", help="Go on after an error, where the device would.")] = False
    ignore: Annotated[
        list[str] | None, Option(metavar="KIND", help="Leave out a kind of finding. May be repeated.")
    ] = None
    max_time_us: Annotated[
        float | None, Option(metavar="US", help="Fail if the launches together take more simulated time.")
    ] = None
    json: Annotated[Path | None, Option(metavar="FILE", help="Write every launch's figures and findings.")] = None
    save_streams: Annotated[
        Path | None, Option(metavar="FOLDER", help="Save each launch as a .stream file, which npusim run replays.")
    ] = None

    plot: Annotated[Path | None, Option(metavar="FILE", help="Draw occupancy and pipes: .png, .svg or .pdf.")] = None
    report: Annotated[Path | None, Option(metavar="FILE", help="Write an HTML report of every launch.")] = None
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
    """One command's Device, and what has happened on it."""

    device: "Device"
    log: "LaunchLog"
    comparison: dict[str, Any] | None = None
    """The command's comparison with a reference. A false "passed" fails the session."""
    remarks: list[str] = field(default_factory=list)
    """The command's own lines, printed between the figures and the verdict."""
    entries: dict[str, Any] = field(default_factory=dict)
    """The command's own entries in the JSON."""

    @property
    def runs(self) -> list["Run"]:
        """Every launch so far."""
        return self.log.runs

    @property
    def verdict(self) -> "Verdict":
        """On all that has happened so far."""
        return self.log.verdict(self.comparison)

    @property
    def status(self) -> int:
        """The exit status, once the session has ended."""
        return self.verdict.status


@contextmanager
def simulating(options: Options, other_files: Iterable[Path | None] = ()) -> Iterator[Session]:
    """Launch kernels inside this block. Unless Ctrl-C ends it, what ran is summed up and the files are written.

    A KernelError ends the block quietly, since its findings have been printed; other exceptions pass on.
    `other_files` are those that the command reads or writes itself, which no destination may replace.
    """
    _check(options, other_files)
    from npusim.cli.terminal import Terminal
    from npusim.messages.findings import KernelError
    from npusim.runtime import Device
    from npusim.runtime.first_run import compiling_ahead
    from npusim.runtime.launch_log import LaunchLog

    terminal, folder = Terminal(), Path.cwd()
    log = LaunchLog(lambda run: terminal.end_launch(run.findings), lambda finding: terminal.end_launch([finding]))
    log.max_time_us = options.max_time_us
    session = Session(
        Device(
            options.chip,
            check=not options.no_check,
            values=not options.timing_only,
            keep_going=options.keep_going,
            ignore=[kind.strip().lower() for kinds in options.ignore or () for kind in kinds.split(",")],
            streams=options.save_streams,
            progress=terminal.show_progress if sys.stderr.isatty() else None,
            log=log,
        ),
        log,
    )
    stopped_by: BaseException | None = None
    with compiling_ahead():
        try:
            with session.device.as_default():
                yield session
        except KernelError as error:
            terminal.end_launch(error.findings)
            if not log.holds(error):
                log.faults.append(_describe(error))
        except BaseException as error:
            stopped_by = error
            log.faults.append(_describe(error))
            raise
        finally:
            if isinstance(stopped_by, Exception | None):
                with chdir(folder):  # a script may have left it
                    _conclude(session, options, quietly=stopped_by is not None and not session.runs)


def _describe(error: BaseException) -> str:
    from npusim.asc.python.tracebacks import describe  # a C++ program that passes never loads the Python front end

    return describe(error)


def _check(options: Options, other_files: Iterable[Path | None]) -> None:
    check_outputs([options.json, *options.pictures], other_files)
    if options.max_time_us is not None:
        from npusim.runtime.verdict import checked_budget

        checked_budget(options.max_time_us)
    if options.plot:
        check_picture(options.plot)
    if options.core is not None:
        from npusim.viz.activity import parse_cores

        parse_cores(options.core)


def _conclude(session: Session, options: Options, quietly: bool) -> None:
    """`quietly` leaves the terminal to the one line of an error that came before any launch."""
    from npusim.cli.terminal import summary
    from npusim.viz.activity import choose_launch

    runs, verdict = session.runs, session.verdict
    if options.json:
        _write_json(session, options.json)
    if runs:
        chosen = choose_launch(runs, options.launch)
        print(summary(runs, chosen), flush=True)
        _draw(session, chosen, options)
    else:
        if options.report:  # or an earlier run's page would stand for this one
            viz.write_report(None, options.report, verdict=verdict, findings=session.log.findings)
        if (absent := [str(path) for path in options.pictures if path != options.report]) and not quietly:
            print(f"npusim: no kernel ran, so there is no {' or '.join(absent)}", file=sys.stderr)
    if not quietly:
        print(*session.remarks, verdict, sep="\n", flush=True)


def _draw(session: Session, chosen: int, options: Options) -> None:
    run, verdict, findings = session.runs[chosen], session.verdict, session.log.findings
    if options.plot:
        viz.plot(run, options.plot, core=options.core)
    if options.report:
        viz.write_report(
            session.runs, options.report, launch=chosen, core=options.core, verdict=verdict, findings=findings
        )
    if options.trace:
        viz.write_trace(run, options.trace, core=options.core)
    if options.csv and run.diagnosis:
        viz.write_csv(run, options.csv)
    for path in options.pictures:
        lacking = path == options.csv and not run.diagnosis
        print(f"no {path}: this launch has no simulated time" if lacking else f"wrote {path}")


def _write_json(session: Session, path: Path) -> None:
    with replacing(path) as scratch:
        text = json_text(session.verdict, session.runs, session.comparison, session.log.findings, **session.entries)
        scratch.write_text(text, encoding="utf-8")


def json_text(
    verdict: "Verdict",
    runs: Sequence["Run"] = (),
    comparison: dict[str, Any] | None = None,
    findings: Sequence["Finding"] = (),
    **entries: Any,
) -> str:
    """What --json writes. `findings` are those that belong to no launch."""
    document = {
        "schema": 1,
        "verdict": verdict.to_json(),
        "launches": [run.to_json() for run in runs],
        "comparison": comparison,
        **entries,
    } | ({"findings": [finding.to_json() for finding in findings]} if findings else {})
    document = json.loads(json.dumps(document), parse_constant=lambda name: None)  # JSON has no NaN or infinity
    return json.dumps(document, indent=2) + "\n"
