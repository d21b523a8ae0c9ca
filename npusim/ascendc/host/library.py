"""The temporary bytes and the tilings of the high-level API's vector functions."""

import ctypes
from collections.abc import Callable
from typing import Any

import numpy as np

from npusim.ascendc.host.card import Card, Code, Refused
from npusim.lowering.library import sizes as rules
from npusim.lowering.library import tilers


def _ask(card: Card, function: Callable[..., Any], arguments: tuple[Any, ...]) -> Any:
    """A shape of the wrong rank, or with no elements, fails in the arithmetic: the vendor logs it and gives nothing."""
    try:
        if all(min(shape) > 0 for shape in arguments if isinstance(shape, tuple)):
            return function(*arguments)
    except (ArithmeticError, IndexError, ValueError):
        pass
    card.refuse("argument.library-tiler", shapes=[list(shape) for shape in arguments if isinstance(shape, tuple)])


def sizes(card: Card, name: str, *arguments: Any) -> tuple[int, ...]:
    """The two figures of a function in `sizes`."""
    return tuple(map(int, _ask(card, getattr(rules, name), arguments)))


def tile(card: Card, name: str, address: int, fields: str, *arguments: Any) -> None:
    """Fill in the struct at `address`, whose `fields` each have a type and a name, by a function in `tilers`."""
    if (values := _ask(card, getattr(tilers, name), arguments)) is None:
        raise Refused(Code.INVALID_PARAM)
    struct = packed(fields, values)
    ctypes.memmove(address, struct, len(struct))


def packed(fields: str, values: dict[str, float]) -> bytes:
    """A struct with these values, and 0 in its other fields."""
    declared = [field.split() for field in fields.split(",")[:-1]]
    layout = [(field, "float32" if kind == "float" else kind.removesuffix("_t")) for kind, field in declared]
    return np.array(tuple(values.get(field, 0) for field, _ in layout), np.dtype(layout, align=True)).tobytes()


def fits_basic_block(card: Card, rows: int, pitch: int) -> bool:
    """For the norms."""
    return rules.fits_basic_block(rows, pitch, pitch)


def is_basic_block(card: Card, left_over: int, pitch: int, size: int) -> bool:
    """IsBasicBlockInSoftMax, which asks only that no rows are left over."""
    return size > 0 and not left_over and rules.fits_basic_block(0, pitch, pitch, size)
