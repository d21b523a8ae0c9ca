"""`npusim run`."""

from pathlib import Path
from typing import Annotated

import typer

import npusim
from npusim.cli.session import Options, simulating, with_options
from npusim.errors import InputError
from npusim.sandbox.scripts import check_script, run_script


@with_options
def run(
    options: Options,
    script: Annotated[str, typer.Argument(metavar="SCRIPT", help="A Python or .stream file, or with -m a module.")],
    args: Annotated[list[str] | None, typer.Argument(metavar="[ARGS]...", help="Passed on to the script.")] = None,
    module: Annotated[bool, typer.Option("-m", help="Run SCRIPT as a module, as python -m does.")] = False,
) -> None:
    """Run a pyasc program, or a saved stream, on the simulator.

    Its `import asc` and `import torch_npu` give the simulator's. Options of npusim go before SCRIPT.
    """
    saved = not module and Path(script).suffix == ".stream"
    if saved and (args or options.save_streams):
        raise InputError(f"{script} is a saved stream: it takes no arguments, and is not saved again")
    if not module:
        check_script(script)
    named = [Path(word.rpartition("=")[2]) for word in [script, *(args or [])]]  # the script may read any of them
    with simulating(options, named) as session:
        if saved:
            npusim.run_stream(script, options.chip)
        else:
            run_script(script, args or [], module)
    raise typer.Exit(session.status)


def register(app: typer.Typer) -> None:
    """Add the command."""
    app.command(context_settings={"allow_interspersed_args": False})(run)
