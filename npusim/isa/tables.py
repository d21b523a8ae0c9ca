"""The tables through which numba code finds the memory behind an operand."""

import ctypes
from typing import Any, NamedTuple

import numpy as np

from npusim.isa.machine import SPACES
from npusim.jit.compiling import inline
from npusim.jit.native import struct_at


def int64_struct(*names: str) -> np.dtype:
    """A structured dtype with these fields."""
    return np.dtype([(name, np.int64) for name in names])


def structure(dtype: np.dtype) -> Any:
    """An `int64_struct` as a ctypes class, whose fields Python reads and writes quickly."""
    return type("Fields", (ctypes.Structure,), {"_fields_": [(name, ctypes.c_int64) for name in dtype.names or ()]})


# A view, with the facts of its buffer. `memory` is a row of the memory table for GM, and -1 on the chip.
VIEW = int64_struct("space", "buffer", "start", "end", "memory", "queued", "generation", "dtype", "by_pointer")
# Addresses from `low` to `high` exist. Each plane is the host address that stands for address 0: `values` holds the
# bytes, and the others are the sanitizer's. Row `core * SPACES + space` is on the chip, where the row for GM is the
# core's scalar cache; the allocations in GM follow.
MEMORY = int64_struct("low", "high", "read_only", "values", "shadow", "marks", "history")
VIEW_SIZE, MEMORY_SIZE = VIEW.itemsize, MEMORY.itemsize


class Plane(NamedTuple):
    """One array for each memory, with an element for every `grain` bytes."""

    name: str
    dtype: type
    grain: int
    fresh: int | None
    """What it holds where nothing was put: outside an argument, and on the chip at the start. None is junk."""
    summary: bool = False
    """Its elements are flags that may safely be set without cause."""


@inline
def view_at(views: int, view: int) -> Any:
    """A row of the table of views."""
    return struct_at(views + view * VIEW_SIZE, VIEW)


@inline
def memory_row(view: Any, core: int) -> int:
    """The number of the memory that a view lies in, for this core."""
    return view.memory if view.memory >= 0 else core * SPACES + view.space


@inline
def memory_at(memories: int, row: int) -> Any:
    """A row of the table of memories."""
    return struct_at(memories + row * MEMORY_SIZE, MEMORY)
