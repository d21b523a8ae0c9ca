"""Any number of instructions as a fixed number of pixels. A pixel mixes colours by their share of its time."""

from collections.abc import Sequence

import numpy as np

from npusim.isa.machine import Pipe
from npusim.viz.activity import Activity, Window
from npusim.viz.lanes import Lanes
from npusim.viz.memories import Occupancy, State

# These differ in lightness as well as hue, so they stay apart in every kind of colour blindness.
COLOURS = {
    State.LOADING: "#0b6fb8",
    State.READY: "#a9d6ee",
    State.IN_USE: "#f0a01e",
    State.STORING: "#6b1340",
    State.IDLE: "#ececec",
}
PIPE_STATES = {
    **dict.fromkeys((Pipe.MTE2, Pipe.MTE1), State.LOADING),
    **dict.fromkeys((Pipe.M, Pipe.V, Pipe.S), State.IN_USE),
    **dict.fromkeys((Pipe.MTE3, Pipe.FIX), State.STORING),
}
CURVE_COLOURS = {"reserved": COLOURS[State.IDLE], "live": "#8494a6", "padding": "#1c1c1c"}
WAITING, CRITICAL = "#9a9a9a", "#1c1c1c"
TRACK_ROWS = 25
_BAR, _WAIT_LINE, _UNDERLINE = (5, 23), (13, 15), (1, 4)  # rows of a track

Layer = tuple[str, np.ndarray]
"""A colour, and the share of every pixel that it covers."""


def memory_map(
    memory: Occupancy, lanes: Lanes, window: Window, shape: tuple[int, int], averaged: bool = False
) -> np.ndarray:
    """RGB, with the lowest address in row 0. If `averaged`, each lane stacks its states by their share instead."""

    def row(position: np.ndarray) -> np.ndarray:
        return np.rint(position * (shape[0] / lanes.height)).astype(int)

    def covered(start: np.ndarray, end: np.ndarray, low: np.ndarray, high: np.ndarray) -> np.ndarray:
        bottom, top = np.minimum(row(lanes.position(low)), shape[0] - 1), row(lanes.position(high))
        return coverage(start, end, bottom, np.maximum(top, bottom + 1), window, shape)

    def in_state(state: State) -> Layer:
        chosen = visible & (patches["state"] == state)
        return COLOURS[state], covered(*(patches[name][chosen] for name in ("start", "end", "low", "high")))

    patches = memory.patches
    visible = (patches["end"] > window[0]) & (patches["start"] < window[1])
    reserved = np.array([(b.start, b.end, b.low, b.high) for b in memory.buffers]).reshape(-1, 4).T
    layers = [in_state(state) for state in (State.IN_USE, State.STORING, State.LOADING, State.READY)]
    shares, colours = _share_out([*layers, (COLOURS[State.IDLE], covered(*reserved))])
    for lane in lanes.lanes if averaged else ():
        _stack(shares[slice(*row(np.array([lane.bottom, lane.top])))])
    return _mix(shares, colours)


def pipe_track(
    activity: Activity, pipe: Pipe, records: np.ndarray, window: Window, width: int, averaged: bool = False
) -> np.ndarray:
    """RGB: a bar while the pipe works, underlined on the critical path, and a thin line while it waits for a flag.

    If `averaged`, the bar's height is the share of the time for which it works.
    """

    def covered(chosen: np.ndarray, rows: tuple[int, int]) -> np.ndarray:
        bottom, top = (np.full(len(chosen), row) for row in rows)
        return coverage(*activity.bars(chosen), bottom, top, window, (TRACK_ROWS, width))

    work, waits = records[activity.is_instruction[records]], records[activity.is_wait[records]]
    bars = [
        (COLOURS[PIPE_STATES[pipe]], covered(work, _BAR)),
        (CRITICAL, covered(work[activity.critical[work]], _UNDERLINE)),
    ]
    if not averaged:
        return _mix(*_share_out([*bars, (WAITING, covered(waits, _WAIT_LINE))]))
    idle = np.zeros((TRACK_ROWS, width), np.float32)
    idle[slice(*_BAR)] = 1
    shares, colours = _share_out([*bars, (COLOURS[State.IDLE], idle)])
    _stack(shares[slice(*_BAR)])
    return _mix(shares, colours)


def envelope(time: np.ndarray, values: np.ndarray, edges: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The mean and the maximum of a step function between each pair of `edges`."""
    integral = np.r_[0, np.cumsum(np.diff(time) * values[:-1])]
    steps = np.clip(np.searchsorted(time, edges, "right") - 1, 0, len(time) - 1)
    inside = np.maximum.reduceat(values, steps)[:-1]
    entered = time[steps[1:]] < edges[1:]  # the step that holds a column's right edge may have begun within it
    return np.diff(np.interp(edges, time, integral)) / np.diff(edges), np.maximum(inside, values[steps[1:]] * entered)


def coverage(
    start: np.ndarray, end: np.ndarray, bottom: np.ndarray, top: np.ndarray, window: Window, shape: tuple[int, int]
) -> np.ndarray:
    """Adds up rectangles by their corners, so that a large one costs no more than a small one."""
    if not len(start):
        return np.zeros(shape, np.float32)
    # Only the rows at which a rectangle begins or ends differ from the one before.
    edges = np.flatnonzero(np.bincount(np.r_[0, bottom, top]))
    band, columns, cells, weights = np.searchsorted(edges, np.arange(shape[0] + 1), "right") - 1, shape[1] + 2, [], []
    for time, opens in ((start, 1), (end, -1)):
        x = np.clip((time - window[0]) * (shape[1] / (window[1] - window[0])), 0, shape[1])
        column = x.astype(int)
        for row, sign in ((bottom, opens), (top, -opens)):
            cells += [band[row] * columns + column, band[row] * columns + column + 1]
            weights += [sign * (1 - (x - column)), sign * (x - column)]
    corners = np.bincount(np.concatenate(cells), np.concatenate(weights), len(edges) * columns).reshape(-1, columns)
    return np.clip(corners.cumsum(0).cumsum(1)[:, : shape[1]], 0, 1).astype(np.float32)[band[:-1]]


def _share_out(layers: Sequence[Layer]) -> tuple[np.ndarray, np.ndarray]:
    """Shares by row, column and colour, and the colours. A layer gets what those before it leave; the rest is white."""
    left, shares = np.ones_like(layers[0][1]), []
    for _, wanted in layers:
        shares.append(np.minimum(wanted, left))
        left = left - shares[-1]
    colours = [list(bytes.fromhex(colour[1:])) for colour, _ in layers]
    return np.stack([*shares, left], -1), np.array([*colours, [255] * 3], np.float32)


def _stack(shares: np.ndarray) -> None:
    """Sort the colours of each column into a stacked bar, in place."""
    tops = shares.sum(0).cumsum(-1)  # in rows, by column and colour
    shares[...] = np.diff(np.clip(tops - np.arange(len(shares))[:, None, None], 0, 1), prepend=0)


def _mix(shares: np.ndarray, colours: np.ndarray) -> np.ndarray:
    return np.rint(shares @ colours).astype(np.uint8)
