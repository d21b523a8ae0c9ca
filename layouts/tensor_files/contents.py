"""What a tensor file holds, and what goes into a new one."""

import json
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from npusim.errors import InputError
from npusim.layouts.moves import Conversion

Shape = tuple[int, ...]
SCHEMA = 1


class Held(NamedTuple):
    """The matrices that a tensor of fractals holds. Its own shape cannot tell them from their padding."""

    layout: str
    shape: Shape

    def text(self) -> str:
        """As it is stored beside the tensor."""
        return json.dumps({"schema": SCHEMA, **self._asdict()})

    @classmethod
    def parse(cls, text: str | bytes, name: str) -> "Held":
        """The inverse of `text`. `name` is the tensor's."""
        try:
            record = json.loads(text)
            if record["schema"] == SCHEMA:
                return cls(str(record["layout"]), tuple(record["shape"]))
        except (ValueError, TypeError, KeyError):
            pass
        raise InputError(f"the stored shape of {name} is damaged, or from a later npusim: {text!r:.100}")


@dataclass(frozen=True)
class Contents:
    """A file that has been read."""

    tensors: dict[str, np.ndarray]
    held: dict[str, Held] = field(default_factory=dict)
    others: dict[str, str] = field(default_factory=dict)
    """What is no tensor, with the reason."""
    rest: Any = None
    """What a file of the same kind needs to carry the others over."""


class Output(NamedTuple):
    """A file to write."""

    tensors: dict[str, Conversion]
    held: dict[str, Held]
    origin: Contents | None
    """The file that they came from, if it is of the same kind."""
    fill: Callable[[Conversion, np.ndarray], object]
    """Runs a conversion straight into the file's mapped bytes."""
