"""A call that repeats an earlier one issues the same records, without working them out again.

Loops and the other cores make nearly every call a repeat. What an instruction issues follows from its arguments and
the core's registers, so those are the key. Only the address in GM, which seldom repeats, is left out and filled in.
"""

import functools
import operator
import struct
from collections.abc import Callable, Iterator
from itertools import compress, repeat
from typing import Any, Concatenate, ParamSpec

import numpy as np

from npusim.isa import records
from npusim.isa.machine import Space
from npusim.isa.records import Op
from npusim.isa.stream import View
from npusim.isa.traits import IS_SYNC
from npusim.lowering.core import Core
from npusim.runtime.executor import PARTS

P = ParamSpec("P")
KEY = repeat("_key")  # tensors, parameter structs and boxed numbers have one; anything else is its own
FLOATS, SPACE, NOTHING = repeat((float, np.floating)), repeat("space"), repeat(None)
HEADER = records.ANY.offsets["op"]
PIPE = records.ANY.offsets["pipe"] - HEADER
ADDRESS = struct.Struct("<q")
PLACES = [records.ANY.offsets[name] for name in records.OPERANDS]
OPERANDS = struct.Struct(
    f"<{HEADER}xB{records.ANY.offsets['dst_view'] - HEADER - 1}x{'iq' * len(PLACES)}{records.SIZE - PLACES[-1] - 8}x"
)
"""A record's opcode, and the view and address of each operand."""
SYNC_OPS, GM = {op for op in Op if IS_SYNC[op]}, Space.GM
EACH_GM = repeat(GM)
REMEMBERED: set[Callable[..., Any]] = set()
"""The calls whose records follow from their arguments and the registers."""
SIGNED = object()  # in place of an entry whose key holds a floating-point zero, since 0.0 equals -0.0


def recall(core: Core, lower: Callable[..., None], args: tuple[Any, ...], named: dict[str, Any]) -> None:
    """The same as `lower(core, *args, **named)`."""
    values = (*args, *named.values(), *named) if named else args
    key = (lower, *map(getattr, values, KEY, values), *map(type, values))  # 64 equals 64.0
    try:
        known = core.known.get(key)
    except (TypeError, ValueError):  # a list or an array among the arguments
        return lower(core, *args, **named)
    if known is SIGNED:
        known = core.known.get(key := (*key, *_signs(key)))
    if known is None:
        return _learn(core, key, lower, args, named)
    issued, core.registers, core.known, in_gm = known
    for record in issued:
        core.emit(record[PIPE], record)
    if in_gm:
        which, before, after = in_gm
        core.emit(before[PIPE], before + ADDRESS.pack(values[which].address) + after)
    return None


def remembered(lower: Callable[Concatenate[Core, P], None]) -> Callable[Concatenate[Core, P], None]:
    """For a call whose records follow from its arguments and the registers."""

    @functools.wraps(lower)
    def call(core: Core, /, *args: P.args, **named: P.kwargs) -> None:
        recall(core, lower, args, named)

    REMEMBERED.add(call)
    return call


def _signs(key: tuple[Any, ...]) -> list[str]:
    return [repr(part) for part in key if isinstance(part, float | np.floating) and part == 0]


def _learn(
    core: Core, key: tuple[Any, ...], lower: Callable[..., None], args: tuple[Any, ...], named: dict[str, Any]
) -> None:
    """Make the call, and keep what it issues unless it had a fault or depended on any other state.

    Kept are its records, the registers that it leaves, and for a last record that touches GM, which argument lies
    there and the bytes either side of its address.
    """
    executor, known = core.launch.executor, core.known
    staged, start, impurities = executor.stream.staged, len(core.pending), core.impurities
    lower(core, *args, **named)
    if core.impurities != impurities or executor.stream.staged != staged or core.stalled:
        return
    issued, in_gm, values = core.pending[start + PARTS - 1 :: PARTS], None, (*args, *named.values())
    if issued and (tensors := tensors_in_gm(values)):
        which, last = next(i for i, value in enumerate(values) if value is tensors[0]), issued.pop()
        operands = [(place - HEADER, view, at) for place, view, at in operands_in_gm(core, bytes(HEADER) + last)]
        is_alone = len(tensors) == len(operands) == 1 and all(record[0] == Op.BARRIER for record in issued)
        if not (is_alone and operands[0][1:] == (values[which].view, values[which].address)):
            return
        in_gm = which, last[: operands[0][0]], last[operands[0][0] + ADDRESS.size :]
    if any(map(isinstance, key, FLOATS)) and (signs := _signs(key)) and type(key[-1]) is not str:
        known[key], key = SIGNED, (*key, *signs)
    core.cores.remember(known, key, (issued, core.registers, core.known, in_gm))


def tensors_in_gm(values: tuple[Any, ...]) -> list[Any]:
    """Those among a call's arguments."""
    return [*compress(values, map(operator.is_, map(getattr, values, SPACE, NOTHING), EACH_GM))]


def operands_in_gm(core: Core, issued: bytes) -> Iterator[tuple[int, View, int]]:
    """For each such operand of these records: where its address lies in them, its view, and that address."""
    views = core.launch.stream.views
    for number, (op, *operands) in enumerate(OPERANDS.iter_unpack(issued)):
        if op not in SYNC_OPS:
            for place, view, address in zip(PLACES, operands[::2], operands[1::2], strict=True):
                if view and views[view].buffer.space is GM:
                    yield number * records.SIZE + place, views[view], address
