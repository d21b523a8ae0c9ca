"""`npusim sweep`: run a kernel against its reference at the shapes where kernels break."""

import functools
from dataclasses import replace
from typing import TYPE_CHECKING, Annotated

from typer import Exit, Option, Typer

from npusim.cli.jobs import Job, Target, add_group, file_of, load_function, with_job
from npusim.cli.lists import numbers
from npusim.cli.workload import Workload, with_workload
from npusim.errors import InputError

if TYPE_CHECKING:
    from npusim.tune import Sweep

Count = Annotated[int, Option(help="About how many shapes to try, where there are more combinations.")]


@with_job
def file(
    target: Target,
    job: Job,
    tile: Annotated[str | None, Option(metavar="384,96", help="The kernel's tile sizes, for tails and rings.")] = None,
    cores: Annotated[int | None, Option(help="The cores that it launches.  [default: all vector cores]")] = None,
    count: Count = 200,
    seed: Annotated[int, Option(help="Of the choice of combinations.")] = 0,
) -> None:
    """Sweep a kernel of your own.

    FUNCTION takes the parameters, launches the kernel, and returns (result, expected) or makes its own assertions.
    A range such as n=1..100000 is a size, of which the awkward values are tried. Of a list, every value is.
    """
    job.check_files([file_of(target)])
    space, tiles = job.space(), numbers(tile, "--tile") or ()
    if not space:
        raise InputError("name the sizes to try, as --param n=1..100000")
    from npusim.tune import sweep

    function = load_function(target)
    with job.running() as settings:
        result = sweep(function, space, tiles=tiles, cores=cores, count=count, seed=seed, **settings)
    _report(result, job)


@with_job
@with_workload
def attention(
    workload: Workload,
    job: Job,
    tile: Annotated[str | None, Option(metavar="MxN", help="The tiling, as for npusim attention.")] = None,
    count: Count = 200,
) -> None:
    """Sweep flash attention over the sizes that the flags leave open.

    --param sweeps any shape flag, such as seq=1..300 or dtype=fp16,bf16.
    """
    job.check_files([])
    from npusim.cli import attention_jobs
    from npusim.kernels import Tiling
    from npusim.tune import sweep

    space, tiling = attention_jobs.shapes(workload, job.space()), Tiling.of(tile)
    function = functools.partial(attention_jobs.with_shape, workload, tiling)
    with job.running() as settings:
        tiles = [size for size in (tiling.rows, tiling.cols) if size]
        result = sweep(function, space, tiles=tiles, count=count, seed=workload.seed, **settings)
    _report(replace(result, command=functools.partial(attention_jobs.command, workload, tile, job.chip)), job)


def _report(result: "Sweep", job: Job) -> None:
    print(result)
    job.write_json(result.to_json())
    raise Exit(result.verdict.status)


def register(app: Typer) -> None:
    add_group(app, "sweep", "Check a kernel at the shapes where kernels break.", file, attention)
