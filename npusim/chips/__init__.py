"""Chip descriptions, one TOML file each."""

import difflib
import functools
import os
import re
import tomllib
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from npusim.chips.figures import frozen
from npusim.errors import InputError

__all__ = ["DEFAULT", "SCHEMA", "Chip", "figures_of", "load", "names", "of_figures"]

DEFAULT = "Ascend910B1"
SCHEMA = 1  # also that of a file which names none
# What a file must give unless it extends a chip. Never add to this: files that users have saved lack a later figure.
REQUIRED = (
    *("cube_cores", "vector_cores", "mhz", "l2_mib", "gm_gib", "hbm_tb_s", "l2_tb_s"),
    *(f"memory.{name}" for name in ("UB", "L1", "L0A", "L0B", "L0C", "BT", "FB")),
)
FOLDER = Path(__file__).parent
LARGEST = 1 << 24  # of any figure: the simulator allocates memories and cores for real
SMALLEST_RATE = 0.001
WHOLE = {"cube_cores", "vector_cores", "mhz", "l2_mib", "gm_gib", "memory", "depth"}
RATES = {
    *("hbm_tb_s", "l2_tb_s", "macs", "bytes", "sustained"),
    *("hbm_read", "hbm_write", "hbm_mixed_write", "l2_rate", "l2_usable"),
}


@dataclass(frozen=True)
class Chip:
    """A chip's figures, all read-only."""

    name: str
    cube_cores: int
    vector_cores: int
    mhz: int
    l2_mib: int
    gm_gib: int
    hbm_tb_s: float
    l2_tb_s: float
    memory: dict[str, int]
    """Bytes of each on-chip memory of one core."""
    timing: dict[str, Any] = field(repr=False)
    """The other tables of the chip file."""

    def __post_init__(self) -> None:
        for name in ("memory", "timing"):
            object.__setattr__(self, name, frozen(getattr(self, name)))


def names() -> list[str]:
    return sorted(path.stem for path in FOLDER.glob("Ascend*.toml"))


def load(chip: str | os.PathLike[str]) -> Chip:
    """A built-in chip by name (any letter case, "Ascend" optional), or the user's own `.toml` file."""
    if Path(chip).suffix.lower() == ".toml":
        return of_figures(Path(chip).stem, _read(Path(chip)), os.fspath(chip))
    name = _full_name(os.fspath(chip))
    return _chip(name, _built_in(name))


def of_figures(name: str, figures: dict[str, Any], source: str) -> Chip:
    """A chip from the tables of a user's file. An error names `source`."""
    _check(figures, _built_in(DEFAULT), source, ())
    return _chip(name, _merge(_built_in(DEFAULT), figures))


def figures_of(chip: Chip) -> dict[str, Any]:
    """The tables that its file would have."""
    return {key: value for key, value in vars(chip).items() if key not in ("name", "timing")} | chip.timing


def _chip(name: str, figures: dict[str, Any]) -> Chip:
    tables = {key: value for key, value in figures.items() if isinstance(value, dict)}
    plain = {key: value for key, value in figures.items() if key not in tables}
    return Chip(name, **plain, memory=tables.pop("memory"), timing=tables)


def _full_name(name: str) -> str:
    for known in names():
        if known.lower() in (name.lower(), f"ascend{name.lower()}"):
            return known
    raise InputError(f"unknown chip {name!r}: choose one of {', '.join(names())}, or give a .toml file")


@functools.cache
def _built_in(name: str) -> dict[str, Any]:
    return _read(FOLDER / f"{name}.toml")


def _read(path: Path) -> dict[str, Any]:
    """A file's figures, laid over those of the built-in file that it extends."""
    try:
        text = path.read_text(encoding="utf-8-sig")
        figures = tomllib.loads(text)
    except tomllib.TOMLDecodeError as error:  # escaped, since the cause may be a character that cannot be seen
        lines = [text.split("\n")[int(number) - 1] for number in re.findall(r"at line (\d+),", str(error))]
        raise InputError(f"{path} is not TOML: {error}" + "".join(f": {line!a:.100}" for line in lines)) from None
    except (OSError, ValueError) as error:
        raise InputError(f"cannot read the chip file {path}: {error}") from None
    if type(schema := figures.pop("schema", SCHEMA)) is not int:
        raise InputError(f"{path}: schema must be a whole number, not {schema!r}")
    if schema != SCHEMA:
        raise InputError(f"{path} has schema {schema}, and this npusim reads schema {SCHEMA}: upgrade npusim")
    if (base := figures.pop("extends", None)) is None:
        return figures
    return _merge(_built_in(base if base == "_a2" else _full_name(str(base))), figures)


def _merge(base: Any, over: Any) -> Any:
    if isinstance(base, dict) and isinstance(over, dict):
        return base | {key: _merge(base.get(key), value) for key, value in over.items()}
    return over


def _check(given: Any, model: Any, file: str, keys: tuple[str, ...]) -> None:
    """The user's figures must have the form of a built-in chip's."""
    where = f"{file}: {'.'.join(keys)}"
    if isinstance(model, dict):
        if not isinstance(given, dict):
            raise InputError(f"{where} must be a table of {', '.join(model)}")
        for key in given:
            if key not in model:
                known = difflib.get_close_matches(key, model) or model
                raise InputError(f"{file}: there is no figure {'.'.join((*keys, key))!r}; try {', '.join(known)}")
        for key in model:
            name = ".".join((*keys, key))
            if key in given or isinstance(model[key], dict):
                _check(given.get(key, {}), model[key], file, (*keys, key))
            elif name in REQUIRED:
                raise InputError(f'{file}: {name} is missing; give it, or add extends = "{DEFAULT}"')
    elif isinstance(model, list):
        if not isinstance(given, list) or len(given) != len(model):
            raise InputError(f"{where} must be a list of {len(model)} numbers, not {given!r}")
        for pair in zip(given, model, strict=True):
            _check(*pair, file, keys)
    else:
        whole = bool(WHOLE.intersection(keys))
        least = 1 if whole else SMALLEST_RATE if keys[-1] in RATES else 0
        if type(given) not in ((int,) if whole else (int, float)) or not least <= given <= LARGEST:
            raise InputError(f"{where} must be a {'whole ' * whole}number from {least} to {LARGEST}, not {given!r}")
