"""`npusim attention`: run flash attention, and compare it with a reference."""

import gc
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Exit, Option, Typer

from npusim.cli.session import Options, Session, simulating, with_options
from npusim.cli.workload import Workload, with_workload
from npusim.errors import InputError
from npusim.files import check_outputs, replacing

if TYPE_CHECKING:
    from npusim.reference import Case, Comparison
    from npusim.runtime import Run

_AGAINST = {"reference": "the reference", "expected": "the case's expected values"}


@with_options
@with_workload
def attention(
    workload: Workload,
    options: Options,
    tile: Annotated[
        str | None, Option(metavar="MxN", help="Queries by keys of a tile; settings may follow, as 128x512,ahead=3.")
    ] = None,
    output: Annotated[Path | None, Option(metavar="OUT.npz", help="Write the kernel's results, as float32.")] = None,
) -> None:
    """Run flash attention on the simulated chip, and compare it with a reference."""
    if output is not None:
        check_outputs([output], workload.files)
        if output.suffix.lower() != ".npz" and (output.is_file() or not output.exists()):
            raise InputError(f"--output writes an .npz archive of several arrays: name it {output.stem}.npz")
        if options.timing_only:
            raise InputError("--timing-only computes no values, so there is nothing for --output")
    from npusim.cli.inputs import make_case
    from npusim.kernels.attention.tiling import Tiling
    from npusim.kernels.families import run_family

    gc.freeze()  # all those modules stay, and searching them for garbage takes a sixth of a short run
    tiling, case = Tiling.of(tile), make_case(workload, values=not options.timing_only)
    with simulating(options, [*workload.files, output]) as session:
        results = run_family(case.family, case.arguments, tiling)
        _add_figures(session)
        if output is not None:
            _save(output, results)
        if not options.timing_only:
            comparisons = _compare(case, results, tiling.rows)
            session.comparison = _to_json(comparisons)
            session.remarks += _remarks(comparisons, results, session.runs)
    raise Exit(session.status)


def _add_figures(session: Session) -> None:
    """The tiling and the rate of the launch that did the attention."""
    from npusim.kernels.attention.summary import SUMMARIES

    for run in session.runs:
        if (summary := SUMMARIES.get(run)) is not None:
            session.entries["attention"] = figures = summary.figures(run)
            session.remarks.append(f"tiling {summary.tiling}")
            if figures["tflops"] is not None:
                peak = f"{figures['share_of_peak']:.1%} of the chip's peak of {figures['peak_tflops']:.0f}"
                session.remarks.append(f"{figures['tflops']:.3g} TFLOPS simulated, {peak}")


def _save(path: Path, results: dict[str, Any]) -> None:
    import numpy as np

    with replacing(path) as scratch, scratch.open("wb") as file:
        np.savez(file, **{name: result.astype(np.float32) for name, result in results.items()})


def _compare(case: "Case", results: dict[str, Any], tile_rows: int | None) -> dict[tuple[str, str], "Comparison"]:
    from rich.console import Console

    from npusim.reference import judge

    with Console(stderr=True).status("comparing with the reference"):
        return judge(case, results, tile_rows)


def _to_json(comparisons: dict[tuple[str, str], "Comparison"]) -> dict[str, Any]:
    """The figures of the output against the reference, with a verdict over all the comparisons."""
    details = [{"result": name, "against": source, **each.to_json()} for (name, source), each in comparisons.items()]
    return comparisons["out", "reference"].to_json() | {"passed": all(comparisons.values()), "details": details}


def _remarks(comparisons: dict[tuple[str, str], "Comparison"], results: dict[str, Any], runs: list["Run"]) -> list[str]:
    lines = []
    for (name, source), comparison in comparisons.items():
        lines.append(f"{name} {'matches' if comparison else 'DIFFERS from'} {_AGAINST[source]}: {comparison}")
        if comparison.first is not None and runs:
            with suppress(InputError):  # the result is a copy of what the kernel wrote
                lines.append(str(runs[-1].producers(results[name], comparison.first)))
    return lines


def register(app: Typer) -> None:
    app.command()(attention)
