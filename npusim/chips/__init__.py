"""Chip descriptions, one TOML file each."""

import os
import tomllib
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from npusim.errors import InputError

__all__ = ["DEFAULT", "Chip", "load", "names"]

DEFAULT = "Ascend910B1"
FOLDER = Path(__file__).parent
MEMORIES = ("UB", "L1", "L0A", "L0B", "L0C", "BT", "FB")
LARGEST = 1 << 24  # of any figure: the simulator allocates memories and cores for real


@dataclass(frozen=True)
class Chip:
    name: str
    cube_cores: int
    vector_cores: int
    mhz: int
    l2_mib: int
    gm_gib: int
    memory: dict[str, int]
    """Bytes of each on-chip memory of one core."""


def names() -> list[str]:
    return sorted(path.stem for path in FOLDER.glob("Ascend*.toml"))


def load(chip: str | os.PathLike[str]) -> Chip:
    """A built-in chip by name (any letter case, "Ascend" optional), or the user's own `.toml` file."""
    path = Path(chip) if Path(chip).suffix == ".toml" else _built_in(os.fspath(chip))
    figures = _read(path)
    try:
        loaded = Chip(name=path.stem, **figures)
        sizes = {memory: loaded.memory[memory] for memory in MEMORIES}
    except (TypeError, KeyError) as error:
        raise InputError(f"{path} is not a chip file: a figure is missing or unknown ({error})") from None
    for key, value in (sizes | {key: figures[key] for key in figures.keys() - {"memory"}}).items():
        if type(value) is not int or not 0 < value <= LARGEST:
            raise InputError(f"{path}: {key} must be a whole number from 1 to {LARGEST}, not {value!r}")
    return loaded


def _built_in(name: str) -> Path:
    for path in FOLDER.glob("*.toml"):
        if path.stem.lower() in (name.lower(), f"ascend{name.lower()}"):
            return path
    raise InputError(f"unknown chip {name!r}: choose one of {', '.join(names())}, or give a .toml file")


def _read(path: Path) -> dict[str, Any]:
    """A file's figures, laid over those of the built-in file that it extends."""
    try:
        figures = tomllib.loads(path.read_text(encoding="utf-8-sig"))
    except (OSError, ValueError) as error:
        raise InputError(f"cannot read the chip file {path}: {error}") from None
    return _merge(_read(_built_in(str(figures.pop("extends")))), figures) if "extends" in figures else figures


def _merge(base: Any, over: Any) -> Any:
    if isinstance(base, dict) and isinstance(over, dict):
        return base | {key: _merge(base.get(key), value) for key, value in over.items()}
    return over
