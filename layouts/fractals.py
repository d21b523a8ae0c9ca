"""The cube unit's formats, in which a matrix is stored as fractals of 16 rows by 32 bytes.

The first letter is the order of the fractals and the second the order within one: Z by rows, N by columns.

    NZ  [..., ceil(cols / C0), ceil(rows / 16), 16, C0]    L1, and with C0 = 16 L0C
    ZZ  [..., ceil(rows / 16), ceil(cols / C0), 16, C0]    L0A
    ZN  [..., ceil(rows / C0), ceil(cols / 16), 16, C0]    L0B
"""

import math
from collections.abc import Iterator, Sequence

import numpy as np

from npusim.errors import InputError
from npusim.layouts.arrays import is_nibble
from npusim.layouts.formats import BLOCK_BYTES
from npusim.layouts.lengths import positive, whole_numbers
from npusim.layouts.moves import Conversion, Move, rearranged

FRACTALS = ("NZ", "ZZ", "ZN")
ROWS = 16


def _c0(dtype: np.dtype, c0: int | None) -> int:
    if c0 is not None:
        return positive(c0, "c0")
    return 2 * BLOCK_BYTES if is_nibble(dtype) else max(1, BLOCK_BYTES // dtype.itemsize)


def fractal_shape(name: str, shape: Sequence[int], dtype: np.dtype, c0: int | None) -> tuple[int, ...]:
    if len(shape) < 2:
        raise InputError(f"{name} holds matrices, which need 2 axes or more, not shape {tuple(shape)}")
    c0 = _c0(dtype, c0)
    *lead, rows, cols = shape
    if name == "ZN":  # the NZ of the transpose
        rows, cols = cols, rows
    down, across = -(-rows // ROWS), -(-cols // c0)
    return (*lead, *((down, across) if name == "ZZ" else (across, down)), ROWS, c0)


def _spans(size: int, unit: int) -> Iterator[tuple[slice, slice, slice]]:
    """An axis as its whole fractals, then its last partial one: (of the matrix, which fractals, within each)."""
    whole, rest = divmod(size, unit)
    if whole:
        yield slice(0, whole * unit), slice(0, whole), slice(None)
    if rest:
        yield slice(whole * unit, size), slice(whole, whole + 1), slice(0, rest)


def _pairs(name: str, fractals: np.ndarray, matrix: np.ndarray) -> Iterator[tuple[np.ndarray, np.ndarray | None]]:
    """Matching parts of the two forms. The fractals' padding matches None."""
    if name == "ZN":
        matrix = matrix.swapaxes(-1, -2)
    *lead, rows, cols = matrix.shape
    down, across, c0 = -(-rows // ROWS), -(-cols // fractals.shape[-1]), fractals.shape[-1]
    if name == "ZZ":
        grid, unit = fractals.swapaxes(-4, -3), ROWS
    else:  # a column of fractals is one tall strip
        grid, unit = fractals.reshape(*lead, across, 1, down * ROWS, c0), down * ROWS
    for row_span, downs, inner_rows in _spans(rows, unit):
        for col_span, acrosses, inner_cols in _spans(cols, c0):
            part = grid[..., acrosses, downs, inner_rows, inner_cols]
            n_across, n_down, n_rows, n_cols = part.shape[-4:]
            split = matrix[..., row_span, col_span].reshape(*lead, n_down, n_rows, n_across, n_cols)
            yield part, np.moveaxis(split, -2, -4)
            if n_cols < c0:
                yield grid[..., acrosses, downs, inner_rows, n_cols:], None
        if inner_rows.stop:
            yield grid[..., downs, inner_rows.stop :, :], None


def describe_to(x: np.ndarray, name: str, c0: int | None) -> Conversion:
    shape = fractal_shape(name, x.shape, x.dtype, c0)
    if x.size and x.size == np.prod(shape):
        [(_, arranged)] = _pairs(name, np.broadcast_to(False, shape), x)
        assert arranged is not None
        arranged = arranged.swapaxes(-4, -3) if name == "ZZ" else arranged
        if arranged.flags.c_contiguous:
            return rearranged(x, arranged, shape)
    return Conversion(x, shape, x.dtype, lambda out: _pairs(name, out, x))


def held_shape(name: str, stored: Sequence[int]) -> tuple[int, ...]:
    """The inverse of `fractal_shape`, but for the padding."""
    if len(stored) < 4 or stored[-2] != ROWS:
        raise InputError(f"{name} has shape [..., ., ., 16, C0], not {tuple(stored)}; any other needs shape (--shape)")
    *lead, outer, inner, _, width = stored
    rows, cols = (outer * ROWS, inner * width) if name == "ZZ" else (inner * ROWS, outer * width)
    return (*lead, cols, rows) if name == "ZN" else (*lead, rows, cols)


def may_be_padded(x: np.ndarray, name: str) -> bool:
    """Whether the matrices' last row or last column is all zeros, as padding is."""
    if not math.prod(held_shape(name, x.shape)):
        return False
    strips = x.swapaxes(-4, -3) if name == "ZZ" else x
    edges = strips[..., -1, -1, :], strips[..., -1, :, :, -1]
    return not all(np.ascontiguousarray(edge).view(np.uint8).any() for edge in edges)


def shapes_of(
    x: np.ndarray, name: str, shape: Sequence[int] | None, c0: int | None
) -> tuple[tuple[int, ...], tuple[int, ...]]:
    """The shape of the matrices that `x` holds, and of their fractals.

    `x` has the fractals' axes, or has the middle two merged into strips, as vllm-ascend keeps them, or is just bytes.
    """
    given = held_shape(name, x.shape) if shape is None else tuple(whole_numbers(shape, "shape"))

    def reading(axes: int, width: int | None) -> tuple[tuple[int, ...], tuple[int, ...]]:
        wanted = x.shape[:-axes] + given if len(given) == 2 else given
        return wanted, fractal_shape(name, wanted, x.dtype, width)

    if x.ndim >= 4:
        wanted, stored = reading(4, x.shape[-1] if c0 is None else c0)
        if x.shape == stored:
            return wanted, stored
    if x.ndim >= 3 and x.shape[-1] and x.shape != given:
        wanted, stored = reading(3, x.shape[-1] if c0 is None else c0)
        strips = (*stored[:-3], stored[-3] * ROWS, stored[-1])
        if x.shape == strips and (c0 is not None or stored[-1] in (_c0(x.dtype, None), ROWS)):
            return wanted, stored
    stored = fractal_shape(name, given, x.dtype, c0)
    if x.ndim >= 4 or x.size != math.prod(stored):
        raise InputError(f"shape {given} is {stored} in {name}, but the tensor has shape {x.shape}")
    if c0 is None and x.ndim > 1 and x.shape[-1] not in (1, x.size, stored[-1]) and x.shape[-2:] != given[-2:]:
        raise InputError(f"a tensor of shape {x.shape} may have a c0 of {x.shape[-1]} or {stored[-1]}: give c0 (--c0)")
    return given, stored


def describe_from(x: np.ndarray, name: str, shape: Sequence[int] | None, c0: int | None) -> Conversion:
    """`shape` is the matrices' shape, with or without the leading axes. Without it the padding is kept."""
    wanted, stored = shapes_of(x, name, shape, c0)
    fractals = x.reshape(stored)

    def moves(out: np.ndarray) -> Iterator[Move]:
        return ((dst, src) for src, dst in _pairs(name, fractals, out) if dst is not None)

    view = None
    if x.size and x.size == np.prod(wanted) and x.flags.c_contiguous:
        same = x.reshape(wanted)
        view = same if describe_to(same, name, stored[-1]).view is not None else None
    return Conversion(x, wanted, x.dtype, moves, view)
