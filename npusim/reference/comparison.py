"""Comparing a kernel's result with a reference: every element is bounded, and NaN fails."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np

from npusim.errors import InputError
from npusim.reference.tensors import Lengths, Tensor, array, layout_name

TOLERANCES = {"float16": 2**-9, "bfloat16": 2**-6, "float32": 2e-5}
PIECE = 1 << 20  # elements at a time


@dataclass(frozen=True)
class Comparison:
    """`first` is the index of the first wrong element, and `where` names its batch, head, row, column and tile.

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

    @property
    def passed(self) -> bool:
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
    layout: str | int | None = None,
    heads: int | None = None,
    seq_lens: Lengths = None,
    tile_rows: int | None = None,
) -> Comparison:
    """Check |actual - expected| <= atol + rtol |expected| everywhere.

    rtol defaults to 2^-9 for a float16 result, 2^-6 for bfloat16 and 2e-5 otherwise. atol defaults to rtol, and grows
    with results beyond 4, since the error of a weighted sum follows its largest terms. In float32, where large scores
    cost more than the last rounding does, it is at least four times the baseline's error.
    equal_nan: let NaN pass where NaN is expected.
    baseline: plain attention in the result's type, for the error ratio.
    layout, heads, seq_lens, tile_rows: to name the place of a wrong element.
    """
    got, want = array(actual), array(expected)
    if got.shape != want.shape:
        raise InputError(f"cannot compare a result of shape {got.shape} with one of shape {want.shape}")
    plain_error = 0.0 if baseline is None else _largest(array(baseline) - want)
    rtol = TOLERANCES.get(got.dtype.name, TOLERANCES["float32"]) if rtol is None else rtol
    if atol is None:
        atol = max(rtol * max(1.0, _largest(want) / 4), 4 * plain_error * (got.dtype == np.float32))

    flat, wrong, first, largest = (got.reshape(-1), want.reshape(-1)), 0, None, 0.0
    for start in range(0, got.size, PIECE):
        a, b = (x[start : start + PIECE].astype(np.float64) for x in flat)
        with np.errstate(invalid="ignore"):
            same = (a == b) | (equal_nan & np.isnan(a) & np.isnan(b))
            error = np.where(same, 0, np.abs(a - b))
            bad = ~(same | ((error <= atol + rtol * np.abs(b)) & np.isfinite(b)))
            largest = float(np.maximum(largest, error.max()))
        if first is None and bad.any():
            first = start + int(bad.argmax())
        wrong += int(bad.sum())

    ratio = largest / plain_error if plain_error else None
    if first is None:
        return Comparison(got.size, 0, largest, atol, rtol, ratio)
    index = tuple(map(int, np.unravel_index(first, got.shape)))
    where = None if layout is None else _place(index, got.shape, layout_name(layout), heads, seq_lens)
    if where and tile_rows:
        where["tile"] = where["row"] // tile_rows
    return Comparison(
        got.size, wrong, largest, atol, rtol, ratio, index, where, (float(got[index]), float(want[index]))
    )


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
