"""Keeps what a launch was given and what it left behind."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from npusim.asc.launching.compiler import AROUND_LAUNCH, Call
from npusim.export.packing import pack
from npusim.runtime import Run
from npusim.runtime.allocation import Allocation, owner_of
from npusim.runtime.arguments import Argument, as_argument, element_type, is_tensor, is_workspace


@dataclass(frozen=True, eq=False)
class Recorded:
    """One launch, with all that an export needs to repeat it on a card."""

    run: Run
    blocks: int
    arguments: dict[str, Any] = field(repr=False)
    """The run-time arguments in order, with tensors as they were before the launch."""
    results: dict[str, np.ndarray] = field(repr=False)
    """The tensors that the launch changed, or that were marked as outputs. Workspaces are left out."""
    packed: bytes = field(repr=False)
    strided: tuple[str, ...] = ()
    """The tensors whose storage, which the kernel saw, is not their elements in order."""
    shared: dict[str, dict[str, Any]] = field(default_factory=dict)
    """For tensors that overlap: `with` names the lowest of them, `offset` counts bytes from it, and `on_card`."""


@contextmanager
def recording(wanted: Callable[[str], bool] = lambda kernel: True) -> Iterator[list[Recorded]]:
    """Record the launches made inside this block. `wanted` is asked before each, with the kernel's name."""
    launches: list[Recorded] = []

    def record(call: Call, launch: Callable[[], Run]) -> Run:
        if not wanted(call.kernel.fn.__name__):
            return launch()
        given = {name: value for name, value in call.arguments.items() if name not in call.kernel.constants}
        tensors = {name: as_argument(value) for name, value in given.items() if is_tensor(value)}
        before = {name: _snapshot(name, tensor) for name, tensor in tensors.items()}
        types = {name: np.empty(0, element_type(t.dtype, name).name.lower()) for name, t in tensors.items()}
        packed = pack((call.kernel, call.arguments | types, call.options))
        run = launch()
        results = {}
        for name, tensor in tensors.items():
            old, new = before[name].array, tensor.array
            if old is not None and new is not None and (tensor.role == "output" or old.tobytes() != new.tobytes()):
                results[name] = new.copy()
        strided = tuple(name for name, t in tensors.items() if t.array is not None and not t.array.flags.c_contiguous)
        launches.append(Recorded(run, call.blocks, given | before, results, packed, strided, _shared(tensors)))
        return run

    token = AROUND_LAUNCH.set(record)
    try:
        yield launches
    finally:
        AROUND_LAUNCH.reset(token)


def _shared(tensors: dict[str, Argument]) -> dict[str, dict[str, Any]]:
    arrays = {name: tensor.array for name, tensor in tensors.items() if tensor.array is not None and tensor.size}
    shared, first, end = dict[str, dict[str, Any]](), "", 0
    for name, array in sorted(arrays.items(), key=lambda item: item[1].ctypes.data):
        if array.ctypes.data >= end:
            first = name
        else:
            place = {"with": first, "offset": 0, "on_card": isinstance(owner_of(array), Allocation)}
            shared |= {first: place, name: place | {"offset": array.ctypes.data - arrays[first].ctypes.data}}
        end = max(end, array.ctypes.data + array.nbytes)
    return shared


def _snapshot(name: str, tensor: Argument) -> Argument:
    return replace(tensor, array=None if tensor.array is None or is_workspace(name, tensor) else tensor.array.copy())
