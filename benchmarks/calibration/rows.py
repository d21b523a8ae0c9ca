"""One row of a table of measurements, without the measurements."""

import re
from collections.abc import Mapping
from typing import TypeVar

import ml_dtypes
import numpy as np

from npusim import InputError

T = TypeVar("T")
DESCRIBING = {
    *("chip", "kernel", "op", "dtype", "inputs", "shape", "params", "block_dim", "cores", "l2", "metric", "timer"),
    *("name", "program", "variant", "layout", "batch", "q_heads", "kv_heads", "sq", "skv", "head_dim", "causal"),
}
FLOATS = {"fp16": np.float16, "bf16": ml_dtypes.bfloat16, "fp32": np.float32}


class Row:
    def __init__(self, cells: Mapping[str, str | None]) -> None:
        self.cells = {column: (cell or "").strip() for column, cell in cells.items() if column in DESCRIBING}
        self._parts = [part.strip() for part in re.split(";", f"{self['shape']};{self['params']}") if part.strip()]
        self.unread = [part for part in self._parts if part in self["params"]]
        """The parameters that nobody has asked about."""

    def __getitem__(self, column: str) -> str:
        return self.cells.get(column, "")

    def number(self, column: str) -> int:
        if not self[column].isdecimal() or not int(self[column]):
            raise InputError(f"{column} must be a whole number above 0, not {self[column]!r}")
        return int(self[column])

    def choose(self, column: str, known: Mapping[str, T]) -> T:
        if self[column] not in known:
            raise InputError(f"no kernel for the {column} {self[column]!r}")
        return known[self[column]]

    @property
    def chip(self) -> str:
        """Where only the family is known, its commonest member with enough cores."""
        if self["chip"] == "910_93xx":
            return "910_9382"
        if self["chip"] in ("910B", "910B/910_93xx"):
            return "910B3" if self["cores"] in ("20", "40") else "910B1"
        return self["chip"]

    @property
    def dtypes(self) -> list[np.dtype]:
        return [dtype_of(name) for name in self["dtype"].split("/")]

    def says(self, pattern: str) -> re.Match[str] | None:
        """The first match among the parameters."""
        matches = {part: match for part in self._parts if (match := re.search(pattern, part, re.IGNORECASE))}
        self.unread = [part for part in self.unread if part not in matches]
        return next(iter(matches.values()), None)

    def values(self, key: str, *default: int) -> tuple[int, ...]:
        """The numbers of a parameter such as `tile=64x256`, `ub_x=0/98304`, `dst=0x4000` or `perm=[1 0]`."""
        if match := self.says(rf"^{key}=(\[.*\]|\S+)"):
            return tuple(int(text, 0) for text in re.findall(r"\b0x[0-9a-fA-F]+|-?\d+", match[1]))
        if not default:
            raise InputError(f"the row does not give {key}")
        return default

    def value(self, key: str, *default: int) -> int:
        return self.values(key, *default)[0]

    def count(self, pattern: str, default: int) -> int:
        """The number in a phrase such as "1000 calls"."""
        return int(match[1]) if (match := self.says(pattern)) else default


def dtype_of(name: str) -> np.dtype:
    if name not in FLOATS and not re.fullmatch(r"bool|u?int(8|16|32|64)", name):
        raise InputError(f"no kernel for the type {name!r}")
    return np.dtype(FLOATS.get(name, name))


def shape_of(text: str) -> tuple[int, ...]:
    return tuple(map(int, re.findall(r"\d+", text)))
