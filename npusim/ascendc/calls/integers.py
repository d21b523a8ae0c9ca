"""What the compiler's checks find in a kernel's integer arithmetic."""

import operator
import platform
import re

from npusim.ascendc.core import CppCore
from npusim.ascendc.dispatch import Needs, needs
from npusim.ascendc.narrowing import Cut
from npusim.ascendc.native import text_at
from npusim.lowering.dtypes import DataType
from npusim.lowering.numbers import wrapped

OPERATIONS = {"+": operator.add, "-": operator.sub, "*": operator.mul, "/": operator.floordiv}


@needs(Needs.NOTHING)
def overflowed(core: CppCore, sign: int, left: int, right: int, bits: int) -> None:
    """Signed arithmetic has left its type."""
    exact, dtype = OPERATIONS[chr(sign)](left, right), DataType(f"int{min(bits, 64)}")
    fields = {"left": left, "sign": chr(sign), "right": right, "exact": exact, "result": wrapped(exact, dtype)}
    (core.fatal if chr(sign) == "/" else core.fault)("integer-width.overflow", dtype=dtype, **fields)


@needs(Needs.NOTHING)
def divided_by_zero(core: CppCore, bits: int) -> None:
    """Kernels often leave the result unused. Only a CPU that traps lets us try others in its place."""
    if platform.machine() != "x86_64":
        core.error("undefined.division", used=None)
    elif core.launch.device.check:
        core.doubts.quotient(core.asking, bits)


@needs(Needs.NOTHING)
def truncated(core: CppCore, value: int, kept: int, bits: int) -> None:
    """A conversion has dropped bits. From now on, each call is looked at again."""
    core.cuts[bits, kept % (1 << bits)] = Cut(value, core.site)
    core.forget_calls((core.site, value))


@needs(Needs.NOTHING)
def out_of_bounds(core: CppCore, index: int, array: int) -> None:
    """`array` is the address of the name of its type."""
    length = re.search(r"\[(\d+)\]", text_at(array))
    core.fatal("local-overrun.array", index=index, length=int(length[1]) if length else 0)
