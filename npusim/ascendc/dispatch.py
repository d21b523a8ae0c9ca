"""Finds the Python function behind a call's name, and says what of the core's state its effect depends on."""

import functools
import importlib
from collections.abc import Callable
from enum import IntEnum
from typing import Any, TypeVar

from npusim.ascendc.native import literal_at
from npusim.lowering import buffers, memo, queues, sync, system

F = TypeVar("F", bound=Callable[..., Any])


class Needs(IntEnum):
    """With its arguments and the buffers, either of the first two decides all that a call does. It is remembered."""

    REGISTERS = 0
    FLAGS = 1
    """The core's flags and queues."""
    ANYTHING = 2
    NOTHING = 3
    """It neither reads nor changes those. It is not remembered, since it depends on memory or on other cores."""
    LAYOUT = 4
    """It sets up buffers, by its arguments, both of the first two, and what has been set up before."""
    OTHER_CORES = 5
    """As NOTHING, unless an argument has been cut short, or other cores act for this one while it waits."""


_ON_FLAGS: list[Callable[..., Any]] = [
    *(sync.set_flag, sync.wait_flag, sync.pipe_barrier, sync.alloc_event_id, sync.fetch_event_id),
    *(sync.set_flag_between, sync.wait_flag_between, queues.deque_in_place),
    *(sync.release_event_id, queues.alloc_tensor, queues.enque, queues.deque, queues.free_tensor),
]
_ON_REGISTERS: list[Callable[..., Any]] = [buffers.carve, buffers.place, buffers.reinterpret, system.init_soc_state]
_NEEDS = dict.fromkeys(_ON_FLAGS, Needs.FLAGS) | dict.fromkeys(_ON_REGISTERS, Needs.REGISTERS)
_NEEDS |= dict.fromkeys((buffers.init_buf, buffers.init_queue, buffers.close_pipe), Needs.LAYOUT)
_NEEDS |= dict.fromkeys((sync.cross_core_set_flag, sync.cross_core_wait_flag), Needs.OTHER_CORES)
SETTERS = ("masks", "atomics")  # modules of the lowering that only change registers


def needs(what: Needs) -> Callable[[F], F]:
    """For a function of npusim.ascendc.calls. Without it, Needs.ANYTHING."""

    def mark(function: F) -> F:
        _NEEDS[function] = what
        return function

    return mark


@functools.cache
def function_at(name: int) -> tuple[Callable[..., Any], Needs]:
    """By the address of the call's name."""
    module, _, attribute = literal_at(name).rpartition(".")
    package = "npusim." + (module.replace(".", ".calls.", 1) if module.startswith("ascendc.") else f"lowering.{module}")
    function = getattr(importlib.import_module(package), attribute)
    is_pure = function in memo.REMEMBERED or module in SETTERS
    return function, _NEEDS.get(function, Needs.REGISTERS if is_pure else Needs.ANYTHING)
