"""`convert`, which picks the conversion that two names call for."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from npusim.errors import InputError
from npusim.layouts import fractals, masks, paging, sequences
from npusim.layouts.arrays import Array, as_numpy, converted
from npusim.layouts.formats import AXES, spelling
from npusim.layouts.lengths import Lengths
from npusim.layouts.moves import Conversion, rearranged

_FAMILIES = {
    "an attention layout": (*AXES, "PAGED"),
    "a matrix format": ("ND", *fractals.FRACTALS),
    "a mask": masks.FORMS,
}
_LENGTHS = ("heads", "seq_lens", "cu_seq_lens")


def convert(
    x: Array,
    source: str | int,
    target: str | int,
    *,
    heads: int | None = None,
    seq_lens: Lengths = None,
    cu_seq_lens: Lengths = None,
    pad_to: int | None = None,
    shape: Sequence[int] | None = None,
    c0: int | None = None,
) -> Array:
    """`x` in another layout, bit for bit: contiguous, and a view of `x` where no byte has to move.

    Between any two of BSH, SBH, BSND, BNSD, TND and NTD: `heads` splits the H of BSH and SBH, and is checked elsewhere.
    Packing and unpacking take `seq_lens`, plain lengths, or `cu_seq_lens`, running totals; without either, packing
    keeps every row. Unpacking pads with zeros to `pad_to` rows, or to the longest sequence.

    Between ND and NZ, ZZ or ZN: the last two axes are padded with zeros to whole fractals of 16 by `c0` elements,
    32 bytes by default. On the way back, `shape` is the matrix without its padding; without `shape` the
    padding stays.
    """
    if "PAGED" in (format_name(source), format_name(target)):
        raise InputError("a paged cache comes with a page table: use to_paged and from_paged")
    options = {"heads": heads, "seq_lens": seq_lens, "cu_seq_lens": cu_seq_lens, "pad_to": pad_to}
    return converted(describe(as_numpy(x), source, target, **options, shape=shape, c0=c0).result(), x)


def format_name(name: str | int) -> str:
    if isinstance(name, int):
        return spelling(name)
    spelled = str(name).strip().upper().removeprefix("FRACTAL_").replace("NTD_TND", "NTD")
    known = [member for family in _FAMILIES.values() for member in family]
    if spelled not in known:
        raise InputError(f"unknown layout {name!r}: choose from {', '.join(known)}")
    return spelled


def family_of(name: str) -> str:
    """What kind of thing a layout describes, in words."""
    return next(kind for kind, family in _FAMILIES.items() if name in family)


def describe(x: np.ndarray, source: str | int, target: str | int, **options: Any) -> Conversion:
    """Any conversion, not yet run. An option that it would ignore is an error."""
    old, new = format_name(source), format_name(target)
    kinds = family_of(old), family_of(new)
    if kinds[0] != kinds[1]:
        raise InputError(f"cannot convert {old}, {kinds[0]}, to {new}, {kinds[1]}")

    def take(*names: str) -> dict[str, Any]:
        for name, value in options.items():
            if value is not None and name not in names:
                raise InputError(f"{name} (--{name.replace('_', '-')}) does not apply to converting {old} to {new}")
        return {name: options.get(name) for name in names}

    if old in masks.FORMS:
        return masks.describe(x, old, new, **take("shape", "mask_dtype"))
    if old in AXES and new in AXES:
        return sequences.describe(x, old, new, **take(*_LENGTHS, "pad_to"))
    if old == new:
        take("shape")
        return rearranged(x, x, x.shape)
    if "PAGED" in (old, new):
        page_layout = options.pop("page_layout", None) or "BNSD"
        if new == "PAGED":
            given = take(*_LENGTHS, "page_size", "page_table", "pages")
            return paging.describe_to(x, old, page_layout=page_layout, **given)[0]
        return paging.describe_from(x, new, page_layout=page_layout, **take(*_LENGTHS, "page_table", "pad_to"))
    if old == "ND":
        return fractals.describe_to(x, new, **take("c0"))
    if new == "ND":
        return fractals.describe_from(x, old, **take("shape", "c0"))
    raise InputError(f"cannot convert {old} to {new} directly: go through ND")
