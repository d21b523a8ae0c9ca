"""`printf` and the dumps. On a card they appear after the launch; here, at once."""

import math
import re
from collections.abc import Sequence
from operator import index
from typing import NamedTuple

import numpy as np

from npusim.isa.machine import ALIGNMENT, Space
from npusim.lowering import contents, system
from npusim.lowering.core import Core
from npusim.lowering.dtypes import DataType
from npusim.lowering.fields import narrow
from npusim.lowering.tensors import Tensor

UNDEFINED = "--"  # as NumPy shows a masked element
FIELD = re.compile(r"%%|%(?P<width>[-+ #0]*\d{0,3}(?:\.\d{1,2})?)l{0,2}(?P<letter>.?)", re.DOTALL)
DUMP_BYTES = 1 << 20  # for each core
DUMPED = (Space.GM, Space.UB, Space.L1, Space.L0C)


class Address(NamedTuple):
    """A pointer, as a value to print."""

    address: int


class Typed(NamedTuple):
    """A number to print; its value is None if it is undefined."""

    value: float | None
    dtype: DataType


LETTERS = {"d": int, "i": int, "u": int, "x": int, "f": float, "F": float, "s": str, "p": Address}


def printf(core: Core, text: str, values: Sequence[object]) -> None:
    """Print it now."""
    print(formatted(core, text, values), end="")


def formatted(core: Core, text: str, values: Sequence[object]) -> str:
    """As in C, with %d %i %u %x %f %s and %p, for Typed numbers, strings and Addresses."""
    left, wanted = list(values), sum(field["letter"] is not None for field in FIELD.finditer(text))
    if wanted != len(left):
        core.fatal("argument.printf-count", wanted=wanted, given=len(left))
    return FIELD.sub(lambda field: "%" if field[0] == "%%" else _formatted(core, field, left.pop(0)), text)


def _formatted(core: Core, field: re.Match[str], given: object) -> str:
    letter, value = field["letter"], given.value if isinstance(given, Typed) else given
    if letter not in LETTERS:
        core.fatal("argument.printf-field", field=field[0], letters=list(LETTERS))
    if field["width"]:
        core.warn("portability.printf-width", field=field[0], letter=letter)
    if isinstance(given, Typed) and value is None:
        return UNDEFINED
    if isinstance(given, Typed) and isinstance(value, int) and letter in "ux":
        value %= 1 << max(given.dtype.bitwidth, 32)
    if letter == "p" and isinstance(value, int | Address):
        return hex(value if isinstance(value, int) else value.address)
    if isinstance(value, LETTERS[letter]):
        return f"%{field['width']}{letter}" % value
    fits = next((other for other, kind in LETTERS.items() if isinstance(value, kind)), None)
    name = given.dtype.name if isinstance(given, Typed) else type(value).__name__
    core.warn("type.printf", field=field[0], given=name, fits=fits)
    return str(value)


def dump_tensor(core: Core, tensor: Tensor, desc: int, count: int, shape: Sequence[int] = ()) -> None:
    """Print the first `count` elements, in the order of memory. `desc` is a number to know the dump by."""
    desc, count = index(desc) % (1 << 32), narrow(core, "dump_size", count, 32)
    shape, room = tuple(shape) or (count,), contents.room(tensor)
    if not (count and contents.is_live(core, tensor)):
        return
    if max(count, math.prod(shape)) * tensor.dtype.bitwidth > 8 * DUMP_BYTES:
        core.warn("capacity.dump")
        return
    if tensor.space not in DUMPED:
        core.warn("portability.dump-memory", space=tensor.space)
    if tensor.space != Space.GM and tensor.address % (boundary := int(ALIGNMENT[tensor.space])):
        core.fault("alignment.dump", tensor=tensor, address=tensor.address, boundary=boundary)
    if count > room and tensor.space == Space.GM:
        core.error("global-overrun.dump", count=count, tensor=tensor, room=room)
    elif count > room:
        core.warn("local-overrun.dump", count=count, tensor=tensor, room=room)
    core.launch.executor.flush()
    values = contents.read(core, tensor, min(count, room))
    style = "{:f}".format if tensor.dtype.is_float() else str
    numbers = values.data.astype(float if tensor.dtype.is_float() else object).tolist()
    cells = [UNDEFINED if hidden else style(n) for n, hidden in zip(numbers, np.ma.getmaskarray(values), strict=True)]
    cells += [UNDEFINED] * (count - len(cells)) + ["-"] * (math.prod(shape) - count)
    print(
        f"DumpTensor: desc={desc}, addr={tensor.address:x}, data_type={tensor.dtype}, "
        f"position={tensor.space.name}, dump_size={count}\n{_nested(cells, shape)}"
    )


def _nested(cells: list[str], shape: tuple[int, ...]) -> str:
    if len(shape) == 1:
        return f"[{', '.join(cells[: shape[0]])}]"
    step = math.prod(shape[1:])
    return "[" + ",\n".join(_nested(cells[i * step : (i + 1) * step], shape[1:]) for i in range(shape[0])) + "]"


def print_time_stamp(core: Core, desc: int) -> None:
    """The stamp is the system cycle."""
    print(f"desc_id={index(desc)}, time_stamp={system.system_cycle(core)}")
