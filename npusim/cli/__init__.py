"""The `npusim` command. Each command has a file, which imports the simulator only when it runs."""

import sys
from typing import Annotated

import typer

from npusim.cli import attention, chips, compare, convert, diff, explain, export, run, sweep, tune
from npusim.cli.process import escape_what_logs_cannot_hold, termination_as_interrupt
from npusim.errors import InputError
from npusim.version import __version__

app = typer.Typer(add_completion=False, pretty_exceptions_enable=False, rich_markup_mode=None)


def _print_version(wanted: bool) -> None:
    if wanted:
        print(f"npusim {__version__}")
        raise typer.Exit


@app.callback()
def npusim(
    version: Annotated[
        bool, typer.Option("--version", callback=_print_version, is_eager=True, help="Print the version.")
    ] = False,
) -> None:
    """Simulate the Ascend 910B AI Core."""


for command in (attention, run, convert, diff, explain, tune, sweep, compare, export, chips):
    command.register(app)


def main() -> None:
    """Run the command line. Bad input ends in one line and status 2."""
    escape_what_logs_cannot_hold()
    try:
        with termination_as_interrupt():
            app(prog_name="npusim")
    except (InputError, OSError, MemoryError) as error:
        cause = "out of memory. " * isinstance(error, MemoryError)
        print(f"npusim: {cause}{error}", file=sys.stderr)
        sys.exit(2)
