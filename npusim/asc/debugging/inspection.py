"""A tensor as text and as an array, and the line that last wrote one of its elements."""

import math
import os
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from operator import index
from typing import Any, NoReturn

import numpy as np

from npusim.asc.debugging.tiles import ORDERS, Tile, tile_of
from npusim.asc.python.core import CURRENT, PythonCore, running
from npusim.check import provenance
from npusim.errors import InputError
from npusim.isa.machine import Pipe, Space
from npusim.isa.stream import Location
from npusim.isa.traits import IS_SYNC
from npusim.lowering import contents
from npusim.lowering.printing import UNDEFINED
from npusim.lowering.tensors import Tensor
from npusim.messages import phrases
from npusim.runtime.faults import Halt

MOST_SHOWN = 1 << 22  # elements that printing looks at


def _is_live(tensor: Tensor) -> bool:
    return (core := CURRENT.get(None)) is not None and contents.is_live(core, tensor)


def _halt(pipe: int, fields: bytes) -> NoReturn:
    raise Halt


def _core_of(tensor: Tensor) -> PythonCore:
    """It runs what has been issued. If that meets an error, the launch ends at the next instruction and not here: a
    debugger would swallow the exception, and the values at the fault are the ones worth seeing."""
    if not _is_live(tensor):
        raise InputError(f"`{tensor.view.name}` can be looked at only inside its kernel, on a core that has its memory")
    core = running()
    try:
        core.launch.executor.flush()
    except Halt:
        core.emit = _halt  # type: ignore[method-assign]
    return core


def _shape_of(
    core: PythonCore, tensor: Tensor, own: tuple[int, ...], shape: Sequence[int] = ()
) -> Tile | tuple[int, ...]:
    """The given shape; or else the tile that the tensor was filled with, its `own` shape, or its length."""
    if not shape:
        return tile_of(core, tensor) or (
            own if own and math.prod(own) <= contents.room(tensor) else (contents.size(tensor),)
        )
    shape = tuple(map(index, shape))
    fits = min(shape) > 0 and math.prod(shape) <= contents.room(tensor)
    if fits and len(shape) == 2 and tensor.space in ORDERS:
        tile = Tile(*shape, pitch=known.pitch if (known := tile_of(core, tensor)) and shape[0] <= known.pitch else 0)
        if tile.positions(tensor)[-1, -1] < contents.room(tensor):
            return tile
    elif fits:
        return shape
    raise InputError(
        f"`{tensor.view.name}` has {contents.room(tensor):,} elements, which do not hold the shape {shape}"
    )


def _read(core: PythonCore, tensor: Tensor, shape: Tile | tuple[int, ...]) -> np.ma.MaskedArray:
    if isinstance(shape, Tile):
        positions = shape.positions(tensor)
        return contents.read(core, tensor, int(positions.max()) + 1)[positions]
    return contents.read(core, tensor, math.prod(shape)).reshape(shape)


def peek(tensor: Tensor, own: tuple[int, ...], shape: Sequence[int]) -> np.ma.MaskedArray:
    """Its values. `own` is the shape that is attached to it, and `shape` the one asked for; either may be empty."""
    core = _core_of(tensor)
    return _read(core, tensor, _shape_of(core, tensor, own, shape))


def describe(tensor: Tensor, own: tuple[int, ...]) -> str:
    """What `print` shows of it."""
    name, place = tensor.view.name, f"{tensor.space.name} byte {tensor.address}"
    if not _is_live(tensor):
        return f"<{type(tensor).__name__} {name}: {tensor.dtype} at {place}>"
    core = _core_of(tensor)
    shape, remarks = _shape_of(core, tensor, own), _caveats(core)
    lengths = shape[:2] if isinstance(shape, Tile) else shape
    if isinstance(shape, Tile):
        place += f", stored as {ORDERS[tensor.space]} fractals"
    elif math.prod(shape) > MOST_SHOWN:
        shape, place = (MOST_SHOWN,), f"{place}, of which the first {MOST_SHOWN:,}"
    elif tensor.space in ORDERS:
        place += ", in the order of memory; peek(rows, columns) reads fractals"
    values = _read(core, tensor, shape)
    if len(undefined := np.flatnonzero(np.ma.getmaskarray(values))):
        which = phrases.indices(name, undefined) if values.ndim == 1 else phrases.counted(len(undefined), "element")
        remarks.append(f"undefined ({UNDEFINED}): {which}")
    heading = f"{name}: {tensor.dtype}[{', '.join(map(str, lengths))}] at {place}"
    return "\n".join([heading, _aligned(values), *remarks])


def _caveats(core: PythonCore) -> list[str]:
    """Why the values may not be what the author expects."""
    device, sites = core.launch.device, core.launch.stream.sites
    caveats = [
        f"{Pipe(pipe).name} still waits at {phrases.line_of(sites[stall.site])}: what it was given since has not run"
        for pipe, stall in core.stalled.items()
    ]
    if core.emit is _halt:
        caveats.append("the launch has stopped at an error: these are the values just before it")
    if not device.values:
        caveats.append("this launch is only timed, so it computes no values but integers")
    elif not device.check:
        caveats.append("checks are off, so undefined elements are not marked")
    return caveats


def _aligned(values: np.ma.MaskedArray) -> str:
    """NumPy prints a masked array as ragged Python objects. This keeps its columns, and its print options."""
    data, mask = values.data.ravel(), np.ma.getmaskarray(values).ravel()
    cells: dict[int, str] = {}

    def lay_out(cell: Callable[[Any], str]) -> str:
        return np.array2string(np.arange(values.size).reshape(values.shape), formatter={"int": cell})

    lay_out(lambda i: cells.setdefault(i, UNDEFINED if mask[i] else str(data[i])))
    width = max(map(len, cells.values()), default=0)
    return lay_out(lambda i: cells[i].rjust(width))


@dataclass(frozen=True, repr=False)
class Writer:
    """The answer of `last_writer`. It prints as a sentence, with the lines below it."""

    message: str
    locations: tuple[Location, ...] = ()
    """The call that wrote the element, then its callers. Empty if the kernel has not written it."""

    def __repr__(self) -> str:
        lines = [f"  {os.path.basename(file)}:{line}  {source}" for file, line, source in self.locations]
        return "\n".join([self.message, *lines[:1], *(f"{line}  (called from here)" for line in lines[1:])])


def last_writer(tensor: Tensor, own: tuple[int, ...], place: Sequence[int]) -> Writer:
    """Of one element."""
    core, place = _core_of(tensor), tuple(map(index, place))
    stream, element = core.launch.stream, f"{tensor.view.name}[{', '.join(map(str, place))}]"
    shape = (contents.room(tensor),) if len(place) == 1 else _shape_of(core, tensor, own)
    lengths = shape[:2] if isinstance(shape, Tile) else shape
    if len(place) != len(lengths) or not all(0 <= i < length for i, length in zip(place, lengths, strict=True)):
        raise InputError(f"there is no {element}: the shape is {tuple(lengths)}")
    offset = shape.positions(tensor)[place] if isinstance(shape, Tile) else np.ravel_multi_index(place, shape)
    link = provenance.last_writer(
        stream, tensor.view, core.id, tensor.address + int(offset) * tensor.dtype.bitwidth // 8
    )
    if link is None:
        return Writer(f"{element} has not been written {'by this launch' if tensor.space == Space.GM else 'yet'}")
    site = stream.sites[link.record["site"]]
    if IS_SYNC[link.record["op"]]:
        return Writer(f"{element} has not been written since its buffer was allocated, at {phrases.line_of(site)}")
    writer = f"{Pipe(link.record['pipe']).name} of {stream.cores[link.record['core']]}"
    return Writer(f"{element} was last written by {writer}", site.locations)
