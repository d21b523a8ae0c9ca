"""Saving a matplotlib figure. Checking a name does not load matplotlib."""

import os
from pathlib import Path
from typing import TYPE_CHECKING, Any

from npusim.errors import InputError
from npusim.files import check_writable, replacing

if TYPE_CHECKING:
    from matplotlib.figure import Figure

FORMATS = (".png", ".svg", ".pdf")


def check_picture(path: str | os.PathLike[str]) -> None:
    check_writable(Path(path))
    if Path(path).suffix.lower() not in FORMATS:
        raise InputError(f"cannot draw {path}: its name must end in one of {', '.join(FORMATS)}")


def save(figure: "Figure", path: str | os.PathLike[str]) -> None:
    check_picture(path)
    with replacing(path) as scratch:
        quickly: dict[str, Any] = {"pil_kwargs": {"compress_level": 3}} if scratch.suffix.lower() == ".png" else {}
        figure.savefig(scratch, **quickly)
