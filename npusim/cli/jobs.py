"""What `npusim tune` and `npusim sweep` share: their flags, the user's function, progress and the JSON file."""

import json
import math
import os
import re
import runpy
import sys
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument, Option, Typer
from typer.core import TyperGroup

from npusim.cli.flags import Chip, gathering
from npusim.cli.lists import values_of
from npusim.errors import InputError
from npusim.files import check_outputs, replacing

if TYPE_CHECKING:
    from npusim.tune.runner import Settings

LOG_SECONDS = 10
Target = Annotated[str, Argument(metavar="FILE.py:FUNCTION", help="A function that launches the kernel.")]


@dataclass(frozen=True)
class Job:
    param: Annotated[
        list[str] | None,
        Option(
            "--param", "-p", metavar="NAME=VALUES", help="A list such as 1,2,4, or 1..100, or 16..256:16. Repeat it."
        ),
    ] = None
    chip: Chip = None
    jobs: Annotated[
        int | None, Option("--jobs", "-j", help="Worker processes; 0 runs all in this one.  [default: the cores]")
    ] = None
    scheduler: Annotated[str | None, Option(metavar="ADDRESS", help="Run on this Dask cluster instead.")] = None
    timeout: Annotated[float, Option(metavar="SECONDS", help="Give up on a trial after this long.")] = 120
    results: Annotated[
        Path | None, Option(metavar="FILE.jsonl", help="Keep each trial here as it ends, and resume from it.")
    ] = None
    json: Annotated[Path | None, Option(metavar="FILE", help="Write the outcome and every trial.")] = None

    def check_files(self, inputs: Iterable[Path | None], outputs: Iterable[Path | None] = ()) -> None:
        """The function may read any file that a parameter names."""
        values = [value for values in self.space().values() if isinstance(values, list) for value in values]
        named = [Path(text) for text in (self.chip, *values) if isinstance(text, str) and os.path.isfile(text)]
        check_outputs([self.results, self.json, *outputs], [*inputs, *named])

    def space(self) -> dict[str, Sequence[Any]]:
        space = {}
        for text in self.param or ():
            name, _, values = (
                part.strip() for part in re.sub("\N{FULLWIDTH EQUALS SIGN}", "=", text, count=1).partition("=")
            )
            if not (name := name.replace("-", "_")).isidentifier() or not values:
                raise InputError(f"--param takes NAME=VALUES, such as tile=256,512 or n=1..4096, not {text!r}")
            if name in space:
                raise InputError(f"--param {name} is given twice: list its values together, as {name}=1,2")
            space[name] = values_of(values)
        return space

    @contextmanager
    def running(self) -> Iterator["Settings"]:
        """The settings for `tune` or `sweep`, and the words for an interruption."""
        where: Settings = {"jobs": self.jobs, "scheduler": self.scheduler, "timeout": self.timeout}
        try:
            with _progress() as progress:
                yield {**where, "chip": self.chip, "results": self.results, "progress": progress}
        except KeyboardInterrupt:
            advice = "the same command resumes it" if self.results else "with --results FILE a job can be resumed"
            print(f"stopped: {advice}", file=sys.stderr)
            raise

    def write_json(self, document: dict[str, Any]) -> None:
        if self.json:
            with replacing(self.json) as scratch:
                scratch.write_text(json.dumps(document, indent=2, default=str) + "\n")


with_job = gathering("job", Job)


@contextmanager
def _progress() -> Iterator[Callable[[str, int, int | None], None]]:
    """A bar for each stage on a terminal, and a line now and then in a log."""
    from rich.console import Console
    from rich.progress import MofNCompleteColumn, Progress

    console, stages, logged = Console(stderr=True), {}, -math.inf
    bar = Progress(*Progress.get_default_columns(), MofNCompleteColumn(), console=console, transient=True)

    def show(stage: str, done: int, total: int | None) -> None:
        nonlocal logged
        if stage not in stages:
            stages[stage] = bar.add_task(stage, total=total)
            if done and total:
                console.print(f"{stage}: {done:,} of {total:,} are in the results file")
        bar.update(stages[stage], completed=done)
        if not console.is_terminal and time.monotonic() > logged + LOG_SECONDS:
            logged = time.monotonic()
            console.print(f"{stage}: {done:,}" + (f" of {total:,}" if total else ""))

    with bar if console.is_terminal else nullcontext():
        yield show


def file_of(target: str) -> Path:
    path = Path(re.sub(r"::?\w*$", "", target))
    if not path.is_file():
        raise InputError(f"there is no file {path}: name FILE.py:FUNCTION, or attention")
    return path


def load_function(target: str) -> Callable[..., Any]:
    """Run the file as an import would, with the simulator for `asc`."""
    from npusim.asc.python import tracebacks
    from npusim.sandbox import install

    path, name = file_of(target), target.rpartition(":")[2]
    install()
    sys.path.insert(0, str(path.resolve().parent))
    try:
        names = runpy.run_path(str(path.absolute()), run_name="<job>")
    except (Exception, SystemExit) as error:
        raise InputError(f"cannot load {path}: {tracebacks.last_line(error)}{type(error).__name__}: {error}") from None
    if not callable(names.get(name)):
        own = [key for key, value in names.items() if type(value) is type(file_of) and value.__module__ == "<job>"]
        raise InputError(
            f"name a function of {path}, as {path}:FUNCTION; it has {', '.join(own) or 'none but kernels'}"
        )
    return getattr(names[name], "unswept", names[name])


class _FileByDefault(TyperGroup):
    def parse_args(self, context: Any, args: list[str]) -> list[str]:
        named = not args or args[0] in (*self.commands, "--help")
        return super().parse_args(context, args if named else ["file", *args])


def add_group(app: Typer, name: str, summary: str, *commands: Callable[..., None]) -> None:
    """`commands` are `file` and `attention`. The word `file` may be left out."""
    examples = f"\b\nnpusim {name} FILE.py:FUNCTION --param NAME=VALUES ...\nnpusim {name} attention [SHAPE FLAGS]"
    group = Typer(cls=_FileByDefault, help=f"{summary}\n\n{examples}", no_args_is_help=True)
    for command in commands:
        group.command()(command)
    app.add_typer(group, name=name)
