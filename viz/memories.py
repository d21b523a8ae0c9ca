"""The occupancy of a core's memories, as numbers."""

from dataclasses import dataclass, field
from enum import IntEnum
from functools import cached_property
from typing import NamedTuple

import numpy as np

from npusim.errors import InputError
from npusim.isa.machine import Pipe, Space
from npusim.isa.records import FLAG, Op, Step
from npusim.isa.stream import Buffer
from npusim.messages import phrases
from npusim.runtime import Run
from npusim.viz.activity import Activity, Cores, choose_cores
from npusim.viz.spans import follow


class State(IntEnum):
    """What the bytes of a buffer are doing. All but IDLE count as live."""

    IDLE = 0
    LOADING = 1
    READY = 2
    IN_USE = 3
    STORING = 4

    def __str__(self) -> str:
        return self.name.lower().replace("_", " ")


class Reservation(NamedTuple):
    """A buffer: bytes `low` to `high`, reserved from `start` to `end`."""

    name: str
    low: int
    high: int
    start: float
    end: float


class Peak(NamedTuple):
    """The first moment with the most live bytes."""

    time: float
    bytes: int
    owners: dict[str, int]
    """Live bytes by buffer, largest first."""


_FIELDS = {"start": "f8", "end": "f8", "low": "i4", "high": "i4", "bytes": "i4", "state": "u1", "buffer": "i4"}
_OF_SPAN = ("view", "record", "previous", "padding")
PATCH = np.dtype([*_FIELDS.items(), *((name, "i4") for name in _OF_SPAN)])
CURVES = ("reserved", "live", "padding")
_COMPUTING = [Pipe.S, Pipe.V, Pipe.M]


@dataclass(frozen=True, eq=False)
class Occupancy:
    """One memory of one core. `reserved[i]`, `live[i]` and `padding[i]` hold from `time[i]` to `time[i + 1]`."""

    memory: str
    core: str
    capacity: int
    unit: str
    """Of every time here: "us", or "instructions" for a run without simulated time."""
    time: np.ndarray = field(repr=False)
    reserved: np.ndarray = field(repr=False)
    live: np.ndarray = field(repr=False)
    """Being written, or still to be read."""
    padding: np.ndarray = field(repr=False)
    """The live bytes that only fill up a block or a fractal."""
    peak: Peak
    buffers: list[Reservation] = field(repr=False)
    patches: np.ndarray = field(repr=False)
    """The map: from `start` to `end`, `bytes` between addresses `low` and `high` of a `buffer` are in `state`."""
    sites: list[int] = field(repr=False)
    """By buffer: the call that reserved it."""

    @cached_property
    def mean_live(self) -> float:
        """Live bytes, averaged over time."""
        return float(np.diff(self.time) @ self.live[:-1] / ((self.time[-1] - self.time[0]) or 1))


def occupancy(run: Run, memory: str = "UB", core: Cores = None) -> Occupancy:
    """How a memory (UB, L1, L0A, L0B, L0C, BT or FB) was used, on the core of `core` that has one."""
    space, names = space_named(memory), run._stream.cores
    cores = choose_cores(run, core)
    owners = [number for number in cores if names[number].cube == (space != Space.UB)]
    if len(owners) != 1:
        problem = "more than one" if owners else "no"
        raise InputError(f"there is {problem} {space.name} in {phrases.cores(names[number] for number in cores)}")
    return occupancies(Activity(run, owners), owners[0], [space])[0]


def space_named(memory: str) -> Space:
    on_chip = {space.name: space for space in Space if space not in (Space.GM, Space.INDEX)}
    if memory.upper() not in on_chip:
        raise InputError(f"unknown memory {memory!r}: choose from {', '.join(on_chip)}")
    return on_chip[memory.upper()]


def occupancies(activity: Activity, core: int, spaces: list[Space] | None = None) -> list[Occupancy]:
    """By default, of every memory in which the core reserved something."""
    spans, views = follow(activity, core), activity.stream.views
    reserved = _reservations(activity, core)
    span_spaces = np.array([view.buffer.space for view in views], np.uint8)[spans["view"]]
    return [
        _measure(
            activity, core, space, spans[span_spaces == space], {b: t for b, t in reserved.items() if b.space == space}
        )
        for space in spaces or sorted({buffer.space for buffer in reserved})
    ]


def _reservations(activity: Activity, core: int) -> dict[Buffer, list[float]]:
    """When the scalar unit took each buffer, and when it gave it up."""
    mine = activity.core == core
    marks, last = np.flatnonzero(mine & (activity.op == Op.MARK)), activity.end[mine].max(initial=activity.window[0])
    flags = activity.records.view(FLAG.dtype)
    marks = marks[np.isin(flags["step"][activity.number[marks]], [Step.RESERVE, Step.RESET])]
    if activity.start[marks].max(initial=-1) >= last:  # or the last buffers would be held for no time
        last = activity.window[1]
    times: dict[Buffer, list[float]] = {}
    piped = []
    for mark, time in zip(flags[activity.number[marks]], activity.start[marks], strict=True):
        if mark["step"] == Step.RESERVE:
            buffer = activity.stream.views[mark["buffer_view"]].buffer
            times[buffer] = [time, last]
            piped += [buffer] * (buffer.generation >= 0)
        while mark["step"] == Step.RESET and piped:
            times[piped.pop()][1] = time
    return times


def _measure(
    activity: Activity, core: int, space: Space, spans: np.ndarray, reserved: dict[Buffer, list[float]]
) -> Occupancy:
    places = {buffer: place for place, buffer in enumerate(reserved)}
    owner = np.array([places.get(view.buffer, -1) for view in activity.stream.views], np.int32)[spans["view"]]
    spans, owner = spans[owner >= 0], owner[owner >= 0]
    start, end = activity.start[spans["record"]], activity.end[spans["record"]]
    touched = np.where(spans["previous"] >= 0, activity.end[spans["previous"]], -np.inf)
    # Bytes that are read have been live since they were last touched. No moment is counted twice.
    waited = (spans["write"] == 0) & (spans["previous"] >= 0)
    since = np.minimum(np.where(waited, touched, np.maximum(start, touched)), end)

    # The pipes lag behind the scalar unit, so a buffer that it has given up may still be in use.
    taken, given_up = np.array(list(reserved.values())).reshape(-1, 2).T.copy()
    np.maximum.at(given_up, owner, end)
    buffers = [
        Reservation(buffer.name, buffer.start, buffer.end, *times)
        for buffer, *times in zip(reserved, taken.tolist(), given_up.tolist(), strict=True)
    ]

    time = np.unique(np.concatenate([activity.window, since, end, taken, given_up]))
    rises, falls = np.searchsorted(time, since), np.searchsorted(time, end)
    live, padding = (
        np.cumsum(np.bincount(rises, size, len(time)) - np.bincount(falls, size, len(time))).astype(np.int64)
        for size in (spans["bytes"], spans["padding"])
    )
    top = int(live.argmax())
    held = np.bincount(owner, spans["bytes"] * ((rises <= top) & (top < falls)), len(buffers))
    owners: dict[str, int] = {}
    for place in np.flatnonzero(held):
        owners[buffers[place].name] = owners.get(buffers[place].name, 0) + int(held[place])
    peak = Peak(float(time[top]), int(live[top]), dict(sorted(owners.items(), key=lambda item: -item[1])))

    computing = np.isin(activity.pipe, _COMPUTING)[spans["record"]]
    state = np.where(computing, State.IN_USE, np.where(spans["write"], State.LOADING, State.STORING))
    ready = np.flatnonzero(waited & (touched < start))
    patches = np.concatenate(
        [
            _patches(spans[ready], owner[ready], touched[ready], start[ready], State.READY),
            _patches(spans, owner, start, end, state),
        ]
    )
    return Occupancy(
        space.name,
        str(activity.stream.cores[core]),
        activity.run.chip.memory[space.name],
        "us" if activity.timed else "instructions",
        *(time, _reserved_bytes(buffers, time), live, padding, peak, buffers, patches),
        [buffer.site_id for buffer in reserved],
    )


def _patches(spans: np.ndarray, owner: np.ndarray, start: np.ndarray, end: np.ndarray, state: object) -> np.ndarray:
    patches = np.empty(len(spans), PATCH)
    patches["start"], patches["end"], patches["state"], patches["buffer"] = start, end, state, owner
    for name in ("low", "high", "bytes", *_OF_SPAN):
        patches[name] = spans[name]
    return patches


def _reserved_bytes(buffers: list[Reservation], time: np.ndarray) -> np.ndarray:
    """Bytes that several buffers share count once."""
    edges = np.unique([edge for buffer in buffers for edge in (buffer.low, buffer.high)])
    sizes, holders, changes = np.diff(edges), np.zeros(len(edges), int), np.zeros(len(time), np.int64)
    events = [(buffer.start, 1, buffer) for buffer in buffers] + [(buffer.end, -1, buffer) for buffer in buffers]
    for moment, step, buffer in sorted(events, key=lambda event: event[0]):
        inside = slice(*np.searchsorted(edges, (buffer.low, buffer.high)))
        changes[np.searchsorted(time, moment)] += step * sizes[inside][holders[inside] == (step < 0)].sum()
        holders[inside] += step
    return np.cumsum(changes)
