"""`npusim tune`: search a kernel's parameters for the least simulated time."""

import functools
from collections.abc import Callable, Sequence
from dataclasses import dataclass, fields
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Exit, Option, Typer

from npusim.cli.flags import gathering
from npusim.cli.jobs import Job, Target, add_group, file_of, load_function, with_job
from npusim.cli.workload import Workload, with_workload
from npusim.errors import InputError
from npusim.files import replacing

if TYPE_CHECKING:
    from npusim.tune import Tuning


@dataclass(frozen=True)
class Search:
    csv: Annotated[Path | None, Option(metavar="FILE", help="Write a row for each candidate.")] = None
    plot: Annotated[Path | None, Option(metavar="FILE", help="Draw time against buffer use: .png, .svg or .pdf.")] = (
        None
    )
    top: Annotated[int, Option(min=1, metavar="N", help="Rows of the table, besides the trade-offs.")] = 10
    values: Annotated[bool, Option("--values", help="Compute and compare values for every candidate.")] = False
    timing_only: Annotated[bool, Option("--timing-only", help="Do not run the winner with values.")] = False

    def check(self, job: Job, inputs: Sequence[Path | None]) -> None:
        job.check_files(inputs, [self.csv, self.plot])
        if self.values and self.timing_only:
            raise InputError("--values cannot be combined with --timing-only")
        if self.plot:
            from npusim.viz.figures import check_picture

            check_picture(self.plot)


with_search = gathering("search", Search)


@with_job
@with_search
def file(target: Target, job: Job, search: Search) -> None:
    """Tune a kernel of your own.

    FUNCTION takes the parameters, launches the kernel, and returns (result, expected).
    """
    search.check(job, [file_of(target)])
    if not (space := job.space()):
        raise InputError("name the values to try, as --param tile=256,512")
    raise Exit(_search(load_function(target), space, job, search).verdict.status)


@with_job
@with_search
@with_workload
def attention(workload: Workload, job: Job, search: Search) -> None:
    """Tune the tiling of flash attention.

    --param replaces the values tried for rows, cols, ahead, kv_buffers, vector_buffers, splits or cores.
    """
    search.check(job, workload.inputs)
    given = job.space()
    from npusim.cli import attention_jobs
    from npusim.kernels import Tiling

    names = [field.name for field in fields(Tiling)]
    if unknown := given.keys() - set(names):
        raise InputError(f"a tiling has no {min(unknown)!r}: choose from {', '.join(names)}")
    function = functools.partial(attention_jobs.with_tiling, attention_jobs.portable(workload))
    pinned = {name: values[0] for name, values in given.items() if len(values) == 1}
    tuning = _search(function, attention_jobs.tilings(workload, job.chip) | given, job, search, pinned)
    if (best := tuning.best) and (
        chosen := [f"{name}={value}" for name, value in best.params.items() if value is not None]
    ):
        print(f"use it: --tile {','.join(chosen)}")
    raise Exit(tuning.verdict.status)


def _search(
    function: Callable[..., Any],
    space: dict[str, Sequence[Any]],
    job: Job,
    search: Search,
    default: dict[str, Any] | None = None,
) -> "Tuning":
    from npusim.tune import tune
    from npusim.tune.tables import write_csv
    from npusim.viz.figures import save

    with job.running() as settings:
        tuning = tune(
            function, space, values=search.values, check_best=not search.timing_only, default=default, **settings
        )
    print(tuning.table(search.top))
    job.write_json(tuning.to_json())
    if search.csv:
        with replacing(search.csv) as scratch, scratch.open("w", newline="", encoding="utf-8") as table:
            write_csv(tuning.ranked + tuning.dropped, table)
    if search.plot:
        save(tuning.plot(), search.plot)
    return tuning


def register(app: Typer) -> None:
    add_group(app, "tune", "Search a kernel's parameters for the least simulated time.", file, attention)
