"""How far a result may lie from its expected value. docs/attention.md gives the rule and its reasons."""

from collections.abc import Callable

import ml_dtypes
import numpy as np

RTOLS = {"float16": 2**-9, "bfloat16": 2**-7, "float32": 2e-5}
SHORTEST_ROW = 8  # fewer elements tell too little of their size
WINDOW = 32
MOST = 0.025  # of a window's largest value: an error of 3% is still above it after rounding to bfloat16
NOISE = 2**-20  # what float32 steps leave in a row's smallest values, such as the tail of 1 + erf(x)
MASK_FILL, SENTINEL = -9900.0, 1e30


def default_rtol(dtype: np.dtype) -> float:
    """Integers are exact."""
    return 0.0 if dtype.kind in "biu" else RTOLS.get(dtype.name, RTOLS["float32"])


def sizes_of(expected: np.ndarray) -> np.ndarray:
    """Magnitudes, with 0 for what is not data: infinities, NaN, and the huge numbers that stand for a mask."""
    data = np.where(np.abs(expected) < SENTINEL, expected, 0)
    return np.abs(np.where(data <= min(MASK_FILL, 0.99 * data.min(initial=0)), 0, data))


def bounds(expected: np.ndarray, sizes: np.ndarray, dtype: np.dtype, rtol: float, least: float) -> np.ndarray:
    """The error allowed in each element of some rows. `least` is an absolute error that is known to be fair.

    A sum that cancels keeps the error of its terms, so an element gets a share of its neighbours' size too.
    """
    rows, width = expected.shape
    if rows > 1 and (expected == expected[:, :1]).all():  # one number for each row, repeated
        column = bounds(expected[:, :1].T, sizes[:, :1].T, dtype, rtol, least)
        return np.broadcast_to(column.T, expected.shape)
    if width < SHORTEST_ROW:
        typical = of_row = 2 * _largest(sizes)
    else:
        of_row = _typical(sizes)
        # Values that are all alike have not cancelled, and only their differences tell them from a constant.
        spread = np.ptp(np.copysign(sizes, expected))
        typical = np.minimum(np.maximum(of_row, _by_window(_typical, sizes)), spread)
    allowed = rtol * np.abs(expected) + np.maximum(2 * rtol * typical, least)
    most = max(MOST, 3 * rtol) * np.maximum(_by_window(_largest, sizes), np.abs(expected))
    step = float(ml_dtypes.finfo(dtype).smallest_subnormal) if dtype.kind not in "biu" else 0.0
    return np.asarray(np.minimum(allowed, np.maximum(most, NOISE * np.minimum(of_row, 1))) + step)


def _largest(sizes: np.ndarray) -> np.ndarray:
    return np.asarray(sizes.max(axis=-1, keepdims=True))


def _typical(sizes: np.ndarray) -> np.ndarray:
    """The root mean square of those that are not 0, unless a few outliers make it."""
    count = np.count_nonzero(sizes, axis=-1, keepdims=True)
    upper_quartile = np.take_along_axis(np.sort(sizes), sizes.shape[-1] - 1 - count // 4, axis=-1)
    mean_square = np.square(sizes).sum(axis=-1, keepdims=True) / np.maximum(count, 1)
    return np.asarray(np.minimum(np.sqrt(mean_square), 8 * upper_quartile))


def _by_window(measure: Callable[[np.ndarray], np.ndarray], sizes: np.ndarray) -> np.ndarray:
    """For each element, the measure of its window. The last window of a row takes the remainder too."""
    rows, width = sizes.shape
    whole = max(width // WINDOW - 1, 0)
    first = measure(sizes[:, : whole * WINDOW].reshape(rows, whole, WINDOW))[..., 0]
    measures = np.concatenate([first, measure(sizes[:, whole * WINDOW :])], axis=1)
    return np.repeat(measures, [WINDOW] * whole + [width - whole * WINDOW], axis=1)
