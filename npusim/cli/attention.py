"""`npusim attention`: run flash attention, and compare it with a reference."""

from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Exit, Option, Typer

from npusim.cli.process import collecting_seldom
from npusim.cli.session import Options, Session, simulating, with_options
from npusim.cli.workload import Workload, with_workload
from npusim.errors import InputError
from npusim.files import check_outputs, replacing

if TYPE_CHECKING:
    from npusim.kernels import Tiling
    from npusim.reference import Case, Comparison
    from npusim.runtime import Run

_AGAINST = {"reference": "the reference", "expected": "the case's expected values"}


@with_options
@with_workload
@collecting_seldom()
def attention(
    workload: Workload,
    options: Options,
    tile: Annotated[
        str | None, Option(metavar="MxN", help="Queries by keys of a tile; settings may follow, as 128x512,ahead=3.")
    ] = None,
    output: Annotated[Path | None, Option(metavar="OUT.npz", help="Write the kernel's results, as float32.")] = None,
    backward: Annotated[
        bool, Option("--backward", help="flash, fusion: also run the gradient, for a random one of the output.")
    ] = False,
) -> None:
    """Run flash attention on the simulated chip, and compare it with a reference."""
    if output is not None:
        check_outputs([output], workload.inputs)
        if output.suffix.lower() != ".npz" and (output.is_file() or not output.exists()):
            raise InputError(f"--output writes an .npz archive of several arrays: name it {output.stem}.npz")
        if options.timing_only:
            raise InputError("--timing-only computes no values, so there is nothing for --output")
    from npusim.cli.inputs import make_case
    from npusim.kernels.attention.tiling import Tiling
    from npusim.kernels.families import run_family

    tiling, case = Tiling.of(tile), make_case(workload, values=not options.timing_only)
    if backward and case.family not in ("flash", "fusion"):
        raise InputError(f"--backward needs the flash or the fusion family: {case.family} has no gradient")
    with simulating(options, [*workload.inputs, output]) as session:
        if backward:
            results, gradients = _train(case, tiling, workload.seed)
        else:
            results, gradients = run_family(case.family, case.arguments, tiling), {}
        _add_figures(session)
        if output is not None:
            _save(output, results | gradients)
        if not options.timing_only:
            comparisons = _compare(case, results, gradients, tiling.rows)
            session.comparison = _to_json(comparisons)
            session.remarks += _remarks(comparisons, results, gradients, session.runs)
    raise Exit(session.status)


def _train(case: "Case", tiling: "Tiling", seed: int) -> tuple[dict[str, Any], dict[str, Any]]:
    """The forward's results; and the gradients, with `d_out`, the random one that they start from."""
    import numpy as np

    from npusim.kernels.attention.flash import state_flash
    from npusim.kernels.attention.fusion import state_fusion
    from npusim.kernels.attention.gradients import forward_and_backward

    forward = state_fusion(**case.arguments)[0] if case.family == "fusion" else state_flash(**case.arguments)
    d_out = out = forward.out
    if isinstance(out, np.ndarray):
        d_out = np.asarray(np.random.default_rng([seed, 1]).standard_normal(out.shape, np.float32), out.dtype)
    gradients = {"d_out": d_out} | forward_and_backward(forward, d_out, tiling)
    return forward.results if case.family == "fusion" else {"out": out}, gradients


def _add_figures(session: Session) -> None:
    """The tiling and the rate of the launch that did the attention, and of the one that did its gradient."""
    from npusim.kernels.attention.summary import SUMMARIES

    runs = [run for run in session.runs if run in SUMMARIES]
    for run, entry, label in zip(runs, ("attention", "backward"), ("", "backward: "), strict=False):
        session.entries[entry] = figures = SUMMARIES[run].figures(run)
        session.remarks.append(f"{label}tiling {SUMMARIES[run].tiling}")
        if figures["tflops"] is not None:
            peak = f"{figures['share_of_peak']:.1%} of the chip's peak of {figures['peak_tflops']:.0f}"
            session.remarks.append(f"{label}{figures['tflops']:.3g} TFLOPS simulated, {peak}")
        if label and run.time_us and runs[0].time_us:
            figures["over_forward"] = run.time_us / runs[0].time_us
            session.remarks.append(f"{label}{figures['over_forward']:.2f} times the forward's simulated time")


def _save(path: Path, results: dict[str, Any]) -> None:
    import numpy as np

    with replacing(path) as scratch, scratch.open("wb") as file:
        np.savez(file, **{name: result.astype(np.float32) for name, result in results.items()})


def _compare(
    case: "Case", results: dict[str, Any], gradients: dict[str, Any], tile_rows: int | None
) -> dict[tuple[str, str], "Comparison"]:
    from rich.console import Console

    from npusim.reference.verdicts import judge, judge_gradients

    with Console(stderr=True).status("comparing with the reference"):
        comparisons = judge(case, results, tile_rows)
        return comparisons | (judge_gradients(case, gradients["d_out"], gradients) if gradients else {})


def _to_json(comparisons: dict[tuple[str, str], "Comparison"]) -> dict[str, Any]:
    """The figures of the output against the reference, with a verdict over all the comparisons."""
    details = [{"result": name, "against": source, **each.to_json()} for (name, source), each in comparisons.items()]
    return comparisons["out", "reference"].to_json() | {"passed": all(comparisons.values()), "details": details}


def _remarks(
    comparisons: dict[tuple[str, str], "Comparison"],
    results: dict[str, Any],
    gradients: dict[str, Any],
    runs: list["Run"],
) -> list[str]:
    lines = []
    for (name, source), comparison in comparisons.items():
        lines.append(f"{name} {'matches' if comparison else 'DIFFERS from'} {_AGAINST[source]}: {comparison}")
        if comparison.first is not None and runs:
            with suppress(InputError):  # the result is a copy of what the kernel wrote
                run = runs[0 if gradients and name in results else -1]
                lines.append(str(run.producers((results | gradients)[name], comparison.first)))
    return lines


def register(app: Typer) -> None:
    app.command()(attention)
