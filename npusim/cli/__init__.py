"""The `npusim` command. Each command has a file, which imports the simulator only when it runs."""

import importlib
import importlib.util
import sys

import typer

from npusim.errors import InputError

app = typer.Typer(add_completion=False, pretty_exceptions_enable=False, rich_markup_mode=None)


@app.callback()
def npusim() -> None:
    """Simulate the Ascend 910B AI Core."""


for name in ("attention", "run", "convert", "explain", "tune", "sweep", "export", "chips"):
    if importlib.util.find_spec(f"npusim.cli.{name}"):
        importlib.import_module(f"npusim.cli.{name}").register(app)


def main() -> None:
    try:
        app(prog_name="npusim")
    except (InputError, OSError) as error:
        print(f"npusim: {error}", file=sys.stderr)
        sys.exit(2)
