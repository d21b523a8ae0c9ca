"""What the commands that simulate have in common: their options, the Device, and all that is printed and written."""

import functools
import inspect
import json
import sys
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Option

from npusim.errors import InputError
from npusim.files import check_writable, replacing

if TYPE_CHECKING:
    from npusim.runtime import Device, Run


@dataclass(frozen=True)
class Options:
    chip: Annotated[str | None, Option(metavar="NAME", help="A chip, or a .toml file.  [default: Ascend910B1]")] = None
    no_check: Annotated[bool, Option("--no-check", help="Report only the faults that would stop a real core.")] = False
    timing_only: Annotated[bool, Option("--timing-only", help="Compute no values.")] = False
    keep_going: Annotated[bool, Option("--keep-going", help="Go on after an error, where the device would.")] = False
    ignore: Annotated[
        list[str] | None, Option(metavar="KIND", help="Leave out a kind of finding. May be repeated.")
    ] = None
    json: Annotated[Path | None, Option(metavar="FILE", help="Write every launch's figures and findings.")] = None

    @property
    def destinations(self) -> list[Path]:
        return [path for path in (self.json,) if path is not None]


def with_options(command: Callable[..., None]) -> Callable[..., None]:
    """Give a command a flag for each field of Options. They arrive together, in its parameter `options`."""
    shared = inspect.signature(Options).parameters
    own = [parameter for parameter in inspect.signature(command).parameters.values() if parameter.name != "options"]
    parameters = [parameter.replace(kind=parameter.KEYWORD_ONLY) for parameter in (*own, *shared.values())]

    @functools.wraps(command)
    def gather(**arguments: Any) -> None:
        options = Options(**{name: arguments.pop(name) for name in shared})
        command(options=options, **arguments)

    gather.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
    gather.__annotations__ = {parameter.name: parameter.annotation for parameter in parameters}
    return gather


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
    """Launch kernels inside this block. However it ends, what ran is summed up and the files are written.

    A KernelError ends the block quietly, since its findings have been printed; other exceptions pass on.
    `other_files` are those that the command reads or writes itself, which no destination may replace.
    """
    _check_destinations(options, other_files)
    from npusim.check.findings import KernelError
    from npusim.cli.terminal import Terminal, summary
    from npusim.runtime import Device

    terminal = Terminal()

    class Watched(Device):
        def _keep(self, run: "Run") -> None:
            super()._keep(run)
            session.runs.append(run)
            terminal.end_launch(run.findings)

    device = Watched(
        options.chip,
        check=not options.no_check,
        values=not options.timing_only,
        keep_going=options.keep_going,
        ignore=[kind.strip().lower() for kinds in options.ignore or () for kind in kinds.split(",")],
        progress=terminal.show_progress if sys.stderr.isatty() else None,
    )
    session, folder, refused = Session(device), Path.cwd(), False  # a script may change the folder
    try:
        with device:
            yield session
    except KernelError as error:
        terminal.end_launch(error.findings)
        session.status = 1
    except (InputError, KeyboardInterrupt):
        refused = not session.runs
        raise
    finally:
        if any(run.errors for run in session.runs) or not (session.comparison or {}).get("passed", True):
            session.status = 1
        if options.json and not refused:
            _write_json(session, folder / options.json)
        if session.runs:
            print(summary(session.runs, _most_telling(session.runs)))


def _check_destinations(options: Options, other_files: Iterable[Path | None]) -> None:
    taken = {path.resolve() for path in other_files if path is not None}
    for path in options.destinations:
        check_writable(path)
        if path.resolve() in taken:
            raise InputError(f"{path} is named twice: give each output a file of its own")
        taken.add(path.resolve())


def _most_telling(runs: list["Run"]) -> int:
    """The first launch that failed, or else the last of those with the most instructions."""
    failed = [number for number, run in enumerate(runs) if run.errors or not run.finished]
    return failed[0] if failed else max(range(len(runs)), key=lambda i: (sum(runs[i].instructions.values()), i))


def _write_json(session: Session, path: Path) -> None:
    document = {"schema": 1, "launches": [run.to_json() for run in session.runs], "comparison": session.comparison}
    document = json.loads(json.dumps(document), parse_constant=lambda name: None)  # JSON has no NaN or infinity
    with replacing(path) as scratch:
        scratch.write_text(json.dumps(document, indent=2) + "\n")
