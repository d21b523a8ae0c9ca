"""A call that repeats an earlier one from the same line issues the same records, without working them out again.

Loops and the other cores make nearly every call a repeat. What a call issues follows from its arguments and the core's
modes, so those are the key. Only the address in GM, which seldom repeats, is left out and filled in afresh.
"""

import functools
import inspect
import struct
from collections.abc import Callable
from itertools import repeat
from typing import Any, Concatenate, ParamSpec

from npusim.asc.tensors import GlobalTensor
from npusim.isa import records
from npusim.isa.records import Op
from npusim.runtime.core import Core, here
from npusim.runtime.executor import PARTS

P = ParamSpec("P")
MOST_KNOWN = 256  # for one line
KEY = repeat("_key")  # tensors, parameter structs and boxed numbers have one; anything else is its own
STAMP = records.ANY.offsets["op"]
PIPE = records.ANY.offsets["pipe"] - STAMP
OPERAND, ADDRESS = struct.Struct("<iq"), struct.Struct("<q")


def repeatable(
    name: str = "", takes_scalar: bool = False
) -> Callable[[Callable[Concatenate[Core, P], None]], Callable[P, None]]:
    """Makes a public instruction of a function that takes the running core first."""

    def define(issue: Callable[Concatenate[Core, P], None]) -> Callable[P, None]:
        def instruction(*args: P.args, **named: P.kwargs) -> None:
            core, values = here(), (*args, *named.values(), *named) if named else args
            key = (issue, core.cube, core.modes, *map(getattr, values, KEY, values), *map(type, values))  # 64 == 64.0
            try:
                if takes_scalar and 0 in key[3:]:  # 0.0 equals -0.0
                    key += tuple([repr(part) for part in key[3:] if part == 0])
                known = None if core.registers else core.site.known_calls.get(key)
            except (TypeError, ValueError):  # a list or an array among the arguments
                return issue(core, *args, **named)
            if known is None:
                return _learn(core, key, values, functools.partial(issue, core, *args, **named))
            issued, core.modes, in_gm = known
            for record in issued:
                core.emit(record[PIPE], record)
            if in_gm:
                which, before, after = in_gm
                core.emit(before[PIPE], before + ADDRESS.pack(values[which].address) + after)
            return None

        issue.__name__ = issue.__qualname__ = title = name or issue.__name__
        instruction.__code__ = instruction.__code__.replace(co_name=title, co_qualname=title)
        functools.update_wrapper(instruction, issue)
        signature = inspect.signature(issue)
        instruction.__signature__ = signature.replace(parameters=list(signature.parameters.values())[1:])  # type: ignore[attr-defined]
        return instruction

    return define


def _learn(core: Core, key: tuple[Any, ...], values: tuple[Any, ...], issue: Callable[[], None]) -> None:
    """Make the call, and keep what it issues unless it had a fault or leant on any other state.

    Kept are its records, the modes that it leaves, and for a last record that touches GM, which argument lies there and
    the bytes either side of its address.
    """
    executor, known_calls = core.launch.executor, core.site.known_calls
    staged, start, faults = executor.stream.staged, len(executor.pending), core.faults
    issue()
    if core.faults != faults or executor.stream.staged != staged or core.stalled or core.erases_sync or core.registers:
        return
    issued, in_gm = executor.pending[start + PARTS - 1 :: PARTS], None
    for which, tensor in enumerate(values):
        if isinstance(tensor, GlobalTensor) and issued:
            last = issued.pop()
            at = last.find(OPERAND.pack(tensor.view.id, tensor.address)) + OPERAND.size - ADDRESS.size
            if at + STAMP not in _ADDRESSES or any(record[0] < Op.SET_FLAG for record in issued):
                return
            in_gm = which, last[:at], last[at + ADDRESS.size :]
    if len(known_calls) == MOST_KNOWN:
        known_calls.clear()
    known_calls[key] = issued, core.modes, in_gm


_ADDRESSES = records.ANY.offsets["dst"], records.ANY.offsets["src"]
