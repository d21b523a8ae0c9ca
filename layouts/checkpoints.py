"""Which tensors of a file a conversion is for, and which matrices a file of fractals holds."""

from fnmatch import fnmatchcase
from pathlib import Path

import numpy as np

from npusim.errors import InputError
from npusim.layouts.fractals import FRACTALS, ROWS, fractal_shape, held_shape, may_be_padded
from npusim.layouts.tensor_files import listing
from npusim.layouts.tensor_files.contents import Contents, Shape
from npusim.layouts.tensor_files.raw_files import bytes_of


def choose(contents: Contents, wanted: list[str] | None, old: str, new: str, path: Path) -> list[str]:
    """The tensors that are named, or match a pattern; by default, all.

    A pattern passes over those that cannot be meant: vectors have no fractals, and only fractals come back from them.
    """
    tensors, chosen = contents.tensors, []

    def can_be_meant(name: str) -> bool:
        if name in contents.held:
            return contents.held[name].layout == old
        if old in FRACTALS and contents.held:
            return False
        return tensors[name].ndim >= 2 or not {old, new}.intersection(FRACTALS)

    if not tensors:
        raise InputError(next(iter(contents.others.values()), f"{path} holds no tensor"))
    for pattern in wanted or ["*"]:
        if pattern in contents.others:
            raise InputError(contents.others[pattern])
        if pattern in tensors:
            chosen.append(pattern)
        elif matches := [name for name in tensors if fnmatchcase(name, pattern)]:
            chosen += list(filter(can_be_meant, matches)) or matches  # if none can, the conversion says why
        else:
            raise InputError(f"{path} has no tensor {pattern!r}; it holds {listing(list(tensors))}")
    for name in chosen:
        if name in contents.held and contents.held[name].layout != old:
            raise InputError(f"{name} in {path} is in {contents.held[name].layout}, not in {old}")
    return list(dict.fromkeys(chosen))


def unpadded_shape(contents: Contents, name: str, layout: str) -> Shape | None:
    """The shape of the matrices that fractals hold, where the user gave none. None if they have no padding."""
    if name in contents.held:
        return contents.held[name].shape
    if may_be_padded(contents.tensors[name], layout):
        whole = ",".join(map(str, held_shape(layout, contents.tensors[name].shape)[-2:]))
        raise InputError(
            f"it ends in zeros that may be padding: give the rows and columns with --shape, at most {whole}, "
            "or pass --keep-padding"
        )
    return None


def stored_fractals(size: int, layout: str, shape: Shape, dtype: np.dtype, c0: int | None) -> Shape:
    """The shape of a raw file of `size` bytes whose fractals hold matrices of `shape`."""
    stored = fractal_shape(layout, shape, dtype, c0)
    widths = (c0,) if c0 else (stored[-1], ROWS)  # L0C's fractals are square
    if len(shape) >= 4 and shape[-2] == ROWS and shape[-1] in widths and bytes_of(shape, dtype) == size:
        given, batch = (",".join(map(str, each)) for each in (shape, stored))
        raise InputError(
            f"--shape {given} could mean two things. If these are the fractals, give it as --stored-shape; "
            f"if it is a batch of {ROWS} by {shape[-1]} matrices, add --stored-shape {batch}"
        )
    return stored
