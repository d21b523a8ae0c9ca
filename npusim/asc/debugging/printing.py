"""`printf` and the dumps, which work on a card too. There they appear after the launch; here, at once."""

import math
import re
from operator import index
from typing import Any

import numpy as np

from npusim.asc import scalars, system
from npusim.asc.debugging import memory
from npusim.asc.debugging.looks import UNDEFINED
from npusim.asc.params import narrow
from npusim.asc.shapes import ShapeInfo
from npusim.asc.tensors import GlobalAddress, Tensor
from npusim.check import wording
from npusim.isa.machine import ALIGNMENT, Space
from npusim.runtime.core import Core, here
from npusim.runtime.faults import Effect

# pyasc pastes the text into C++ as it is, so the C++ compiler reads the escapes.
ESCAPES = {"\\n": "\n", "\\t": "\t", '\\"': '"', "\\\\": "\\", "%%": "%"}
FIELD = re.compile(r'\\[nt"\\]|%%|%(?P<width>[-+ #0]*\d{0,3}(?:\.\d{1,2})?)l{0,2}(?P<letter>.?)', re.DOTALL)
LETTERS = {"d": int, "i": int, "u": int, "x": int, "f": float, "F": float, "s": str, "p": GlobalAddress}
DUMP_BYTES = 1 << 20  # for each core
DUMPED = (Space.GM, Space.UB, Space.L1, Space.L0C)


def printf(desc: str, *params: Any) -> None:
    r"""As in C, with %d %i %u %x %f %s and %p. End a line with "\\n": pyasc needs both backslashes."""
    core, values = here(), list(params)
    wanted = sum(field["letter"] is not None for field in FIELD.finditer(desc))
    if wanted != len(values):
        message = f"the format has {wording.counted(wanted, 'field')} for {wording.counted(len(values), 'value')}"
        core.fatal("argument", message, "give one value for each %, and write %% for the sign itself")
    print(FIELD.sub(lambda field: ESCAPES.get(field[0]) or _formatted(core, field, values.pop(0)), desc), end="")


def _formatted(core: Core, field: re.Match[str], value: Any) -> str:
    letter = field["letter"]
    if letter not in LETTERS:
        core.fatal("argument", f"printf has no {field[0]!r}", f"use one of %{' %'.join(LETTERS)}")
    if field["width"]:
        core.warn("portability", f"a card's printf has no widths or flags, as in {field[0]}", f"write %{letter}")
    number = scalars.boxed(value)
    if isinstance(number, scalars.Scalar):
        if isinstance(number.flaw, scalars.Undefined):
            return UNDEFINED
        value = number.value
        if letter in "ux" and number.dtype.is_int():
            value %= 1 << max(number.dtype.bitwidth, 32)
    if letter == "p" and isinstance(value, int | GlobalAddress):
        return hex(value if isinstance(value, int) else value.address)
    if isinstance(value, LETTERS[letter]):
        return f"%{field['width']}{letter}" % value
    fits = next((f"%{other}" for other, kind in LETTERS.items() if isinstance(value, kind)), "asc.dump_tensor")
    given = number.dtype if isinstance(number, scalars.Scalar) else type(value).__name__
    core.warn("type", f"on a card, {field[0]} does not print this {given}", f"use {fits}")
    return str(value)


def dump_tensor(tensor: Tensor, desc: int, dump_size: int, shape_info: ShapeInfo | None = None) -> None:
    """Print the first `dump_size` elements, in the order of memory. `desc` is a number to know the dump by."""
    _dump(here(), tensor, desc, dump_size, shape_info._shape if shape_info else ())


def dump_acc_chk_point(tensor: Tensor, index: int, count_off: int, dump_size: int) -> None:
    """`dump_tensor`, from element `count_off`."""
    _dump(here(), tensor[count_off:], index, dump_size, ())


def _dump(core: Core, tensor: Tensor, desc: int, count: int, shape: tuple[int, ...]) -> None:
    desc, count, name = index(desc) % (1 << 32), narrow(core, "dump_size", count, 32), tensor.view.name
    shape = shape or (count,)
    if not (count and memory.is_live(tensor)):
        return
    if max(count, math.prod(shape)) * tensor.dtype.bitwidth > 8 * DUMP_BYTES:
        core.warn("capacity", "a core dumps at most 1 MB, so this prints nothing", "dump a part of the tensor")
        return
    if tensor.space not in DUMPED:
        core.warn("portability", f"a card cannot dump {tensor.space.name}", "dump the tile while it is in L1")
    if tensor.space != Space.GM and tensor.address % (boundary := int(ALIGNMENT[tensor.space])):
        message = f"this dump of `{name}` starts at byte {tensor.address}, which is not a multiple of {boundary}"
        core.fault("alignment", message, "start at an earlier element")
    if count > memory.room(tensor):
        message = f"this dumps {count:,} elements, and `{name}` has only {memory.room(tensor):,} from there"
        if tensor.space == Space.GM:
            core.fault("global-overrun", message, "lower dump_size", effect=Effect.NONE)
        else:
            core.warn("local-overrun", message, "lower dump_size")
    core.launch.executor.flush()
    values = memory.read(core, tensor, min(count, memory.room(tensor)))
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


def print_time_stamp(desc_id: int) -> None:
    """The stamp is that of `get_system_cycle`, which only grows. For simulated time, see the Run."""
    print(f"desc_id={index(desc_id)}, time_stamp={system.get_system_cycle()}")
