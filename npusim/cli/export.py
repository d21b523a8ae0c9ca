"""`npusim export`."""

import itertools
from pathlib import Path
from typing import Annotated

import typer
from typer import Argument, Option

from npusim.cli.flags import Chip
from npusim.cli.session import Options, simulating
from npusim.errors import InputError
from npusim.sandbox.scripts import check_script, run_script


def export(
    script: Annotated[str, Argument(metavar="SCRIPT", help="A pyasc program, or `attention` for npusim's own kernel.")],
    args: Annotated[list[str] | None, Argument(metavar="[ARGS]...", help="For it, or for npusim attention.")] = None,
    output: Annotated[Path, Option("--output", "-o", metavar="FOLDER", help="Gets a folder for each kernel.")] = Path(
        "exported"
    ),
    python: Annotated[
        str | None,
        Option(metavar="PATH", envvar="NPUSIM_PYASC", help="A Python that has pyasc 1.1.1.  [default: this one]"),
    ] = None,
    launch: Annotated[
        int | None, Option(min=0, metavar="N", help="Export launch N, from 0, and not each kernel's first.")
    ] = None,
    chip: Chip = None,
) -> None:
    """Write kernels as Ascend C, with their inputs and expected outputs.

    Runs the program on the simulator, and hands its kernels to the real pyasc translator. `npusim run FOLDER`
    then compiles a result, and compares it with the Python.
    """
    if script != "attention":
        check_script(script)
    if output.exists() and not output.is_dir():
        raise InputError(f"cannot export into {output}: it is not a folder")
    from npusim.export import recording, translate, write
    from npusim.export.bundle import CAVEAT

    folder, python = output.absolute(), str(Path(python).absolute()) if python and "/" in python else python
    translate([], python)  # find out that pyasc is missing before the run, not after it
    numbers, seen = itertools.count(), set[str]()

    def wanted(kernel: str) -> bool:
        first = kernel not in seen
        seen.add(kernel)
        return first if launch is None else next(numbers) == launch

    with recording(wanted) as launches:
        status = _run(script, args or [], chip)
    if status:
        typer.echo("npusim: nothing was exported, since the run failed", err=True)
        raise typer.Exit(status)
    if not launches:
        raise InputError(
            f"{script} launched no kernel" if not seen else f"the last launch is number {next(numbers) - 1}"
        )
    for recorded in launches:
        write(recorded, folder / recorded.run.kernel, python)
        print(f"wrote {output / recorded.run.kernel}: {recorded.run.kernel}.cpp, build.sh, launch.json and the data")
    print(CAVEAT)


def _run(script: str, args: list[str], chip: str | None) -> int:
    if script == "attention":
        return run_script("npusim", [script, *args, *(["--chip", chip] if chip else [])], module=True)
    status = 0
    with simulating(Options(chip=chip)) as session:
        status = run_script(script, args)
    return session.status or status


def register(app: typer.Typer) -> None:
    app.command(context_settings={"ignore_unknown_options": True})(export)
