"""`npusim chips`: the chips, and the figures of one."""

import json
from collections.abc import Iterator
from dataclasses import asdict
from typing import Annotated, Any

from typer import Argument, Typer

from npusim import chips as known

COLUMNS = {
    **{"chip": "name", "cube cores": "cube_cores", "vector cores": "vector_cores", "MHz": "mhz"},
    **{"L2 MiB": "l2_mib", "GM GiB": "gm_gib", "HBM TB/s": "hbm_tb_s"},
}


def chips(chip: Annotated[str | None, Argument(metavar="[NAME]", help="A chip, or a .toml file.")] = None) -> None:
    """List the chips, or print all the figures of one as a chip file to edit."""
    if chip is not None:
        figures = asdict(known.load(chip))
        heading = f"# {json.dumps(figures.pop('name'))}\nschema = {known.SCHEMA}"
        print(heading, *_assignments(figures.pop("timing") | figures), sep="\n")
        return
    for name in ["", *known.names()]:
        cells = [str(getattr(known.load(name), key)) for key in COLUMNS.values()] if name else list(COLUMNS)
        print(
            cells[0].ljust(16), *(cell.rjust(13) for cell in cells[1:]), "  (default)" * (name == known.DEFAULT), sep=""
        )
    sizes = known.load(known.DEFAULT).memory
    print(f"\nA core has {', '.join(f'{name} {size >> 10} KiB' for name, size in sizes.items())}.")


def _assignments(table: dict[str, Any], prefix: str = "") -> Iterator[str]:
    for key, value in table.items():
        name = prefix + (key if key.isidentifier() else json.dumps(key))
        yield from _assignments(value, f"{name}.") if isinstance(value, dict) else [f"{name} = {json.dumps(value)}"]


def register(app: Typer) -> None:
    app.command()(chips)
