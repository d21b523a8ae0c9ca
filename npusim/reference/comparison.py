"""Comparing a kernel's result with a reference: every element is bounded, and NaN fails."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from itertools import pairwise, product
from typing import Any

import numpy as np

from npusim.errors import InputError
from npusim.reference import tolerance
from npusim.reference.tensors import Lengths, Tensor, layout_name
from npusim.tensors import as_array

PIECE = 1 << 18  # elements at a time


@dataclass(frozen=True)
class Comparison:
    """`first` is the index of the first wrong element, and `where` names its batch, head, row, column and tile.

    `atol` follows the data: it is that of the first wrong element, or else the largest. `outside` marks the wrong ones.
    `error_ratio` is the largest error over that of plain attention in the same type. flash-attention's tests allow 2.
    """

    size: int
    wrong: int
    max_abs_error: float
    atol: float
    rtol: float
    error_ratio: float | None = None
    first: tuple[int, ...] | None = None
    where: dict[str, int] | None = None
    values: tuple[float, float] | None = None
    outside: np.ndarray | None = field(default=None, repr=False, compare=False)

    @property
    def passed(self) -> bool:
        """Whether every element is within its bound."""
        return not self.wrong

    def __bool__(self) -> bool:
        return self.passed

    def __str__(self) -> str:
        bound = f"{self.atol:.2g} + {self.rtol:.2g} |expected|"
        figures = f"largest error {self.max_abs_error:.2g}"
        figures += "" if self.error_ratio is None else f", flash-attention error ratio {self.error_ratio:.2f}"
        if self.first is None or self.values is None:
            return f"all {self.size:,} elements within {bound}; {figures}"
        place = ", ".join(f"{name} {index}" for name, index in (self.where or {}).items()) or f"index {self.first}"
        first = f"the first, at {place}, is {self.values[0]:.6g} but should be {self.values[1]:.6g}"
        return f"{self.wrong:,} of {self.size:,} elements outside {bound}; {figures}; {first}"

    def to_json(self) -> dict[str, Any]:
        """The `comparison` of a results file. An error that is not finite becomes None."""

        def finite(x: float | None) -> float | None:
            return x if x is not None and math.isfinite(x) else None

        figures = {"max_abs_error": finite(self.max_abs_error), "error_ratio": finite(self.error_ratio)}
        counts = {"elements": self.size, "wrong": self.wrong, "atol": self.atol, "rtol": self.rtol}
        return {"passed": self.passed, **figures, **counts, "first_wrong": self.first, "where": self.where}


def compare(
    actual: Tensor,
    expected: Tensor,
    *,
    atol: float | None = None,
    rtol: float | None = None,
    equal_nan: bool = False,
    baseline: Tensor = None,
    terms: Tensor = None,
    layout: str | int | None = None,
    heads: int | None = None,
    seq_lens: Lengths = None,
    tile_rows: int | None = None,
) -> Comparison:
    """Check |actual - expected| <= atol + rtol |expected| everywhere.

    rtol defaults to 2^-9 for a float16 result, 2^-7 for bfloat16, 0 for integers and 2e-5 otherwise. atol defaults
    to twice rtol times the typical size of the expected values nearby. In float32, where large scores cost more than
    the last rounding does, it is at least four times the baseline's error. Neither default lets a stretch of a row
    be off by 3%.
    equal_nan: let NaN pass where NaN is expected.
    baseline: plain attention in the result's type, for the error ratio.
    terms: the size of each element if its terms had not cancelled, where the expected values do not show it.
    layout, heads, seq_lens, tile_rows: to name the place of a wrong element.
    """
    got, want = as_array(actual), as_array(expected)
    if got.shape != want.shape:
        raise InputError(f"cannot compare a result of shape {got.shape} with one of shape {want.shape}")
    if unreal := [x.dtype for x in (got, want) if not np.can_cast(x.dtype, np.float64, "same_kind")]:
        raise InputError(f"only real numbers can be compared, not {unreal[0]}")
    if not all(0 <= given < math.inf for given in (atol, rtol) if given is not None):
        raise InputError(f"atol and rtol must be finite and not negative, not {atol} and {rtol}")
    plain_error = 0.0 if baseline is None else _largest(as_array(baseline) - want)
    rtol = tolerance.default_rtol(got.dtype) if rtol is None else rtol
    least = 4 * plain_error * (got.dtype == np.float32)
    sizes = None if terms is None else np.broadcast_to(as_array(terms), want.shape)
    comparison = _measure(got, want, sizes, atol if atol is not None or rtol else 0.0, rtol, least, equal_nan)

    where = None
    if comparison.first is not None and layout is not None:
        where = _place(comparison.first, got.shape, layout_name(layout), heads, seq_lens)
        where |= {"tile": where["row"] // tile_rows} if tile_rows else {}
    return replace(comparison, where=where, error_ratio=comparison.max_abs_error / plain_error if plain_error else None)


def _measure(
    got: np.ndarray, want: np.ndarray, terms: np.ndarray | None,
    atol: float | None, rtol: float, least: float, equal_nan: bool,
) -> Comparison:  # fmt: skip
    width = got.shape[-1] if got.ndim and got.shape[-1] >= tolerance.SHORTEST_ROW else max(got.size, 1)
    found, wanted = got.reshape(-1, width), want.reshape(-1, width)
    outside, largest, shown, first = np.zeros(found.shape, bool), 0.0, atol or 0.0, None
    whole_numbers = got.dtype.kind in "iu" and want.dtype.kind in "iu"  # float64 cannot tell the largest apart
    for piece in _pieces(*found.shape):
        a, b = found[piece].astype(np.float64), wanted[piece].astype(np.float64)
        with np.errstate(invalid="ignore", over="ignore"):
            if atol is None:
                sizes = tolerance.sizes_of(b)
                sizes = sizes if terms is None else np.fmax(sizes, terms.reshape(-1, width)[piece])
                allowed = tolerance.bounds(b, sizes, got.dtype, rtol, least)
            else:
                allowed = atol + rtol * np.abs(b)
            same = found[piece] == wanted[piece] if whole_numbers else (a == b) | equal_nan & np.isnan(a) & np.isnan(b)
            error = np.where(same, 0, np.maximum(np.abs(a - b), whole_numbers))
            outside[piece] = bad = ~(same | ((error <= allowed) & np.isfinite(b)))
            largest = float(np.maximum(largest, error.max()))
            if first is None:
                if bad.any():
                    first = piece[0].start * width + piece[1].start + int(bad.argmax())
                if atol is None:
                    atols = np.where(np.abs(b) < tolerance.SENTINEL, allowed - rtol * np.abs(b), 0)
                    shown = max(shown, float(atols.max())) if first is None else float(atols.flat[bad.argmax()])
    if first is None:
        return Comparison(got.size, 0, largest, shown, rtol)
    index = tuple(map(int, np.unravel_index(first, got.shape)))
    values, marks = (float(got[index]), float(want[index])), outside.reshape(got.shape)
    return Comparison(got.size, int(outside.sum()), largest, shown, rtol, None, index, None, values, marks)


def _pieces(rows: int, width: int) -> Iterator[tuple[slice, slice]]:
    """Whole rows, or parts of one row. They are of about one size, so that none is too small to show its scale."""

    def parts(length: int, step: int) -> list[slice]:
        count = max(length // step, 1)
        return [slice(*ends) for ends in pairwise(length * part // count for part in range(count + 1)) if length]

    return product(parts(rows, max(PIECE // width, 1)), parts(width, PIECE))


def assert_close(actual: Tensor, expected: Tensor, **options: Any) -> None:
    """As `compare`, but a mismatch raises AssertionError."""
    if not (comparison := compare(actual, expected, **options)):
        raise AssertionError(str(comparison))


def _largest(x: np.ndarray) -> float:
    return float(np.abs(x).max(initial=0, where=np.isfinite(x)))


def _place(
    index: tuple[int, ...], shape: tuple[int, ...], layout: str, heads: int | None, seq_lens: Lengths
) -> dict[str, int]:
    if layout in ("TND", "NTD"):  # the output of either is TND
        token, head, column = index
        ends = np.cumsum([shape[0]] if seq_lens is None else seq_lens)
        batch = int(np.searchsorted(ends, token, side="right"))
        row = token - (int(ends[batch - 1]) if batch else 0)
    elif layout == "BNSD":
        batch, head, row, column = index
    else:
        batch, row = index[1::-1] if layout == "SBH" else index[:2]
        head, column = index[2:] if len(index) == 4 else divmod(index[2], shape[2] // (heads or 1))
    return {"batch": batch, "head": head, "row": row, "column": column}
