"""The `npusim` command. Each command has a file, which imports the simulator only when it runs."""

import sys

import typer

from npusim.cli import attention, chips, convert, explain, export, run, sweep, tune
from npusim.errors import InputError

app = typer.Typer(add_completion=False, pretty_exceptions_enable=False, rich_markup_mode=None)


@app.callback()
def npusim() -> None:
    """Simulate the Ascend 910B AI Core."""


for command in (attention, run, convert, explain, tune, sweep, export, chips):
    command.register(app)


def main() -> None:
    try:
        app(prog_name="npusim")
    except (InputError, OSError) as error:
        print(f"npusim: {error}", file=sys.stderr)
        sys.exit(2)
