"""A value that C++ cuts short on its way into a field of an instruction.

The parameter structs have the vendor's narrow types, so the lowering sees only what is left. The compiler tells us of
each conversion that drops bits. That is a fault once the remainder turns up in a field of the same width.
"""

import inspect
import re
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

from npusim.ascendc.values import Value, fields_at, type_at
from npusim.check.faults import mention
from npusim.isa.stream import Location
from npusim.lowering.core import Core
from npusim.runtime.faults import Effect

INTEGERS, STRUCT, LIST, KEYWORD = (ord("i"), ord("u")), ord("r"), ord("l"), ord("k")
DATA = re.compile(r"scalar|value|first|bits|word|padding_value|init_value")  # where C's narrowing is usual: 0xFFFF
GAPS = "src_stride", "dst_stride"  # between the rows of a copy, so nothing to a copy of one row
BIT_WORK = re.compile(r">>(?!\s*\()|\^|[\w)]\s*&\s*[\w(~]")
COMMON = 16  # a remainder below this may equal a field by chance
NEAR_LINES = 40


class Cut(NamedTuple):
    """A conversion that has dropped bits."""

    value: int
    site: int


Cuts = dict[tuple[int, int], Cut]
"""By the width and the bits that were kept."""


def check(core: Core, cuts: Cuts, function: Callable[..., Any], values: Sequence[Value]) -> None:
    """Report each field of the current call that holds the remainder of a cut."""
    sites, parameters = core.launch.stream.sites, list(inspect.signature(function).parameters)[1:]
    given = list(_fields(iter(values), parameters))
    unused = GAPS if ("block_count", 16, 1) in given else ()
    for name, bits, kept in given:
        if (cut := cuts.get((bits, kept))) and not DATA.fullmatch(name) and name not in unused:
            if _leads_to(sites[cut.site].locations, sites[core.site].locations, name, kept):
                fields = {"field": name, "value": cut.value, "most": (1 << bits) - 1, "kept": kept}
                elsewhere = sites[cut.site].locations[:1] != sites[core.site].locations[:1]
                related = (mention(cut.site, "cuts-it", bits=bits),) * elsewhere
                core.report("integer-width.field", related, fields, Effect.MISBEHAVES, variety=name)
                del cuts[bits, kept]  # other fields may hold the same number by right


def _fields(values: Iterator[Value], names: Sequence[str]) -> Iterator[tuple[str, int, int]]:
    """The name, the width and the bits of each integer among the next values, one for each name."""
    for name, (kind, label, first, _) in zip(names, values, strict=False):
        if kind in INTEGERS:
            yield name, (bits := type_at(label).bitwidth), first % (1 << bits)
        elif kind == STRUCT:
            yield from _fields(values, fields_at(label)[1])
        elif kind in (LIST, KEYWORD):
            yield from _fields(values, [name] * max(first, kind == KEYWORD))


def _leads_to(cut: Sequence[Location], call: Sequence[Location], field: str, kept: int) -> bool:
    if kept >= COMMON or not cut:
        return bool(cut)
    if cut[0] in call or field.replace("_", "") in cut[0].source.lower() or "Params" in cut[0].source:
        return True
    # Or the function that cut it goes on to make the call, or to call the helper that does.
    same = call[len(call) - len(cut) :] if len(call) >= len(cut) else cut[:0]
    near = bool(same) and same[1:] == cut[1:] and 0 < same[0].line - cut[0].line <= NEAR_LINES
    return near and not BIT_WORK.search(cut[0].source)
