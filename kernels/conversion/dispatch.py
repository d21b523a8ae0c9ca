"""`convert`, which checks a conversion as the host does and then launches the kernel for it."""

from typing import Any

import numpy as np

from npusim.errors import InputError
from npusim.kernels.conversion.fractals import convert_fractals
from npusim.kernels.conversion.sequences import convert_sequences
from npusim.layouts.arrays import Array, as_numpy, converted
from npusim.layouts.conversions import describe, format_name
from npusim.layouts.fractals import FRACTALS, shapes_of
from npusim.layouts.masks import FORMS


def convert(x: Array, source: str | int, target: str | int, **options: Any) -> Array:
    """`npusim.layouts.convert` as a kernel on the current device. The result is never a view.

    "paged" is a layout too, as in `npusim convert`, with the options of `to_paged` and `from_paged`.
    """
    old, new = format_name(source), format_name(target)
    if old in FORMS:
        raise InputError("the conversion kernels move layouts and fractal formats; masks are converted on the host")
    src = as_numpy(x)
    described = describe(src, old, new, **options)
    src, dst = np.ascontiguousarray(src), np.zeros(described.shape, described.dtype)
    if not dst.size:
        return converted(dst, x)
    if old == new:
        convert_sequences(src.reshape(1, 1, 1, -1), dst.reshape(1, 1, 1, -1), "BSND", "BSND", {})
    elif old in FRACTALS:
        stored = shapes_of(src, old, options.get("shape"), options.get("c0"))[1]
        convert_fractals(src.reshape(stored), dst, old, new, stored[-1])
    elif new in FRACTALS:
        convert_fractals(src, dst, old, new, options.get("c0"))
    else:
        convert_sequences(src, dst, old, new, options)
    return converted(dst, x)
