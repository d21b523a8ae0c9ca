"""The occupancy figure: each memory's bytes and map, over the pipes, on one time axis."""

import os
from collections.abc import Iterable, Sequence
from typing import Any

import matplotlib.style
import numpy as np
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.patches import Patch, Rectangle
from matplotlib.ticker import MaxNLocator, StrMethodFormatter
from matplotlib.transforms import ScaledTranslation

from npusim.errors import InputError
from npusim.runtime import Run
from npusim.viz import raster
from npusim.viz.activity import Cores, Window
from npusim.viz.figures import check_picture, save
from npusim.viz.lanes import Lanes
from npusim.viz.memories import Occupancy, State
from npusim.viz.scene import PIPE_JOBS, Scene
from npusim.viz.units import byte_size

DPI = 125
# Lengths are in inches, and `y` runs down from the top of the page.
WIDTH, MARGIN, RIGHT, GUTTER = 13.0, 0.2, 0.75, 0.16
HEADER, HEADING, FOOTER, SPACING = 0.95, 0.36, 0.42, 0.07
LINE, TRACK, CHARACTER = 0.125, 0.2, 0.064
CLOSE_UP_SHARE = 0.42
INK, GREY, ERROR = "#1c1c1c", "#666666", "#b3261e"
RESERVED, LIVE, PADDING = raster.CURVE_COLOURS.values()
LIVE_MOST = "#c3ccd6"  # up to the greatest value within a pixel
UNUSED = {"color": "#8c8c8c", "style": "italic"}
COLUMN_TITLE = {"size": 9, "ha": "center", "weight": "bold"}
STYLE = {
    "font.size": 8,
    "text.color": INK,
    "text.parse_math": False,  # a name is text, whatever it holds
    "text.hinting": "none",
    "axes.edgecolor": "#bbbbbb",
    "axes.linewidth": 0.6,
    "xtick.color": GREY,
    "ytick.color": GREY,
    "legend.frameon": False,
    "legend.fontsize": 9,
    "legend.columnspacing": 1.3,
    "legend.handlelength": 1.5,
    "legend.handletextpad": 0.5,
    "legend.borderaxespad": 0,
    "svg.fonttype": "none",
}


def plot(
    run: Run,
    path: str | os.PathLike[str] | None = None,
    *,
    core: Cores = None,
    memories: Iterable[str] | None = None,
    window: Window | None = None,
) -> Figure:
    """Draw the occupancy and the pipes of a launch, and save the figure if given a .png, .svg or .pdf `path`.

    core: a block's number, or cores by name, such as "vector3" or "cube0,vector0". By default the busiest block.
    memories: such as ["UB", "L1"]. By default all that were used.
    window: the first and last time to show. By default the whole launch, with a close-up if it is long.
    """
    if path is not None:
        check_picture(path)
    if window is not None and not (np.isfinite(window).all() and window[0] < window[1]):
        raise InputError(f"a window runs from an earlier time to a later one, not {window}")
    scene = Scene(run, core, memories)
    close_up = None if window else scene.close_up()
    with matplotlib.style.context(["default", STYLE]):
        figure = Page(scene, [window or scene.activity.window, *([close_up] if close_up else [])]).figure
        if path is not None:
            save(figure, path)
    return figure


class Page:
    """Lays the panels out from top to bottom, in a column for each window."""

    def __init__(self, scene: Scene, windows: list[Window]) -> None:
        self.scene, self.windows = scene, windows
        labels = [f"{lane.label}  {lane.size}" for _, lanes in scene.memories for lane in lanes.lanes]
        self.left = MARGIN + CHARACTER * max([24, *map(len, labels)])
        room = WIDTH - self.left - RIGHT
        self.widths = [room] if len(windows) == 1 else [room * (1 - CLOSE_UP_SHARE) - GUTTER, room * CLOSE_UP_SHARE]
        panels = sum(HEADING + _curve_height(m) + lanes.height * LINE + 2 * SPACING for m, lanes in scene.memories)
        self.height = HEADER + panels + HEADING + max(len(scene.pipes), 1) * TRACK + FOOTER
        self.figure = Figure((WIDTH, self.height), DPI)
        self.y = HEADER
        self._first: list[Axes] = []
        self._header()
        for memory, lanes in scene.memories:
            self._heading(
                memory.memory, f"{memory.core} · {scene.reserved_caption(memory)}", scene.peak_caption(memory)
            )
            self._curves(memory)
            self._map(memory, lanes)
        self._pipes()

    def _text(self, x: float, y: float, text: str, **style: Any) -> None:
        self.figure.text(x / WIDTH, 1 - y / self.height, text, va="center_baseline", **style)

    def _row(self, name: str, height: float, top: float) -> list[Axes]:
        """The next panel in every column, with `top` as its greatest y."""
        row, x = [], self.left
        for column, (width, window) in enumerate(zip(self.widths, self.windows, strict=True)):
            box = x / WIDTH, 1 - (self.y + height) / self.height, width / WIDTH, height / self.height
            shared = self._first[column] if self._first else None
            axes = self.figure.add_axes(
                box, label=name + " close-up" * column, sharex=shared, xlim=window, ylim=(0, top)
            )
            axes.xaxis.set_visible(False)
            axes.yaxis.set_visible(False)
            row.append(axes)
            x += width + GUTTER
        for start, end in self.windows[1:]:
            row[0].add_patch(
                Rectangle((start, 0), end - start, top, fill=False, ec=INK, lw=0.7, ls=(0, (2, 2)), zorder=4)
            )
        self._first = self._first or row
        self.y += height + SPACING
        return row

    def _header(self) -> None:
        run = self.scene.run
        self._text(MARGIN, 0.25, run.kernel, size=14, weight="bold")
        self._text(MARGIN, 0.5, self.scene.subtitle, size=9, color=GREY)
        if run.errors or not run.finished:
            first = [f"error[{e.kind}] at {os.path.basename(e.file)}:{e.line}" for e in run.errors[:1]]
            problem = ", ".join(first + ["drawn as far as it got"] * (not run.finished))
            self._text(MARGIN, 0.72, problem, size=9, color=ERROR, weight="bold")
        states = [Patch(fc=colour, ec="#bbbbbb", lw=0.4, label=str(state)) for state, colour in raster.COLOURS.items()]
        curves = [
            Line2D([], [], color=INK, lw=0.8, ls="--", label="capacity"),
            Patch(fc=RESERVED, ec=GREY, lw=0.6, label="reserved"),
            Patch(fc=LIVE, label="live"),
            Patch(fc=PADDING, label="padding"),
            Line2D([], [], color=INK, marker="v", ms=5, ls="", label="peak"),
        ]
        self._legend(0.25, states)
        self._legend(0.5, curves)
        if len(self.windows) > 1:
            self._text(self.left + self.widths[0] / 2, HEADER - 0.08, "whole launch", **COLUMN_TITLE)
            self._text(
                WIDTH - RIGHT - self.widths[1] / 2, HEADER - 0.08, "close-up of the dotted frame", **COLUMN_TITLE
            )

    def _legend(self, y: float, handles: Sequence[Artist]) -> None:
        anchor = (WIDTH - RIGHT) / WIDTH, 1 - y / self.height
        self.figure.legend(handles=handles, loc="right", bbox_to_anchor=anchor, ncols=len(handles))

    def _heading(self, title: str, first: str, second: str = "") -> None:
        self._text(MARGIN, self.y + HEADING - 0.13, title, size=12, weight="bold")
        self._text(self.left, self.y + HEADING - (0.26 if second else 0.11), first, color=GREY)
        self._text(self.left, self.y + HEADING - 0.11, second)
        self.y += HEADING

    def _curves(self, memory: Occupancy) -> None:
        limit, note = self.scene.ceiling(memory)
        row = self._row(f"{memory.memory} bytes, {memory.core}", _curve_height(memory), limit * 1.12)
        self.y -= SPACING / 2
        for axes, width, window in zip(row, self.widths, self.windows, strict=True):
            edges = np.linspace(*window, round(width * DPI) + 1)
            live, most = raster.envelope(memory.time, memory.live, edges)
            taken, padding = (raster.envelope(memory.time, y, edges) for y in (memory.reserved, memory.padding))
            _area(axes, edges, taken[1], fc=RESERVED, ec=GREY, lw=0.5)
            for values, colour in ((most, LIVE_MOST), (live, LIVE), (padding[0], PADDING)):
                _area(axes, edges, values, fc=colour, lw=0)
            axes.axhline(memory.capacity, color=INK, lw=0.8, ls="--")
            axes.spines[["top", "left", "right"]].set_visible(False)
            if memory.peak.bytes and window[0] <= memory.peak.time <= window[1]:
                axes.plot(memory.peak.time, memory.peak.bytes, marker=7, ms=6, color=INK, clip_on=False, zorder=5)
        _beside(row[0], 0, limit, note, color=GREY)
        _beside(row[-1], 1, limit, byte_size(limit), color=GREY)

    def _map(self, memory: Occupancy, lanes: Lanes) -> None:
        row = self._row(f"{memory.memory} map, {memory.core}", lanes.height * LINE, lanes.height)
        self.y += SPACING / 2
        for axes, width, window in zip(row, self.widths, self.windows, strict=True):
            shape = round(lanes.height * LINE * DPI), round(width * DPI)
            _image(axes, raster.memory_map(memory, lanes, window, shape), window, lanes.height)
            axes.hlines([lane.bottom for lane in lanes.lanes if lane.bottom], *window, color="white", lw=1.2)
            if memory.peak.bytes:
                axes.axvline(memory.peak.time, color=INK, lw=0.7)
        used = {memory.buffers[place] for place in np.flatnonzero(np.bincount(memory.patches["buffer"]))}
        for lane in lanes.lanes:
            owns = any(buffer.name in memory.peak.owners for buffer in lane.buffers)
            middle = (lane.bottom + lane.top) / 2
            _beside(row[0], 0, middle, lane.size, color=GREY, size=7)
            style = {"weight": "bold"} if owns else {} if used.intersection(lane.buffers) else UNUSED
            _beside(row[0], 0, middle, lane.label, gap=40, **style)
            _beside(row[-1], 1, lane.bottom, f"{lane.low:#x}", color=GREY, size=6.5)

    def _pipes(self) -> None:
        scene, activity, count = self.scene, self.scene.activity, max(len(self.scene.pipes), 1)
        self._heading("Pipes", "")
        self._text(WIDTH - RIGHT + 0.05, self.y - 0.11, "busy" if activity.timed else "count", color=GREY)
        if activity.timed:
            lines = {"waiting for a flag": (raster.WAITING, 1), "critical path": (raster.CRITICAL, 2)}
            self._legend(self.y - 0.11, [Line2D([], [], color=c, lw=lw, label=name) for name, (c, lw) in lines.items()])
        row = self._row("pipes", count * TRACK, count)
        for axes, width, window in zip(row, self.widths, self.windows, strict=True):
            tracks = [raster.pipe_track(activity, *track[1:], window, round(width * DPI)) for track in scene.pipes]
            if tracks:
                _image(axes, np.concatenate(tracks[::-1]), window, count)
            for level, (core, pipe, records) in enumerate(scene.pipes[::-1]):
                self._name_instructions(axes, level, records, window, width, raster.PIPE_STATES[pipe])
                if level and core != scene.pipes[-level][0]:
                    axes.axhline(level, color="#bbbbbb", lw=0.6)
            axes.xaxis.set_visible(True)
            axes.xaxis.set_major_locator(MaxNLocator(round(width), steps=[1, 2, 5, 10], integer=not activity.timed))
            axes.xaxis.set_major_formatter(StrMethodFormatter("{x:,.10g}"))
            axes.set_xlabel(scene.axis_title, color=GREY)
        for level, (core, pipe, records) in enumerate(scene.pipes[::-1]):
            _beside(row[0], 0, level + 0.55, PIPE_JOBS[pipe], color=GREY, size=7)
            _beside(row[0], 0, level + 0.55, scene.pipe_label(core, pipe), gap=40)
            _beside(row[-1], 1, level + 0.55, scene.pipe_share(pipe, records))

    def _name_instructions(
        self, axes: Axes, level: int, records: np.ndarray, window: Window, width: float, state: State
    ) -> None:
        activity, scale = self.scene.activity, width / (window[1] - window[0])
        start, end = (np.clip(times, *window) for times in activity.bars(records))
        inches = (end - start) * scale * activity.is_instruction[records]
        axes.vlines(start[inches > 4 / DPI], level + 0.2, level + 1, color="white", lw=0.5)
        wide = np.flatnonzero(inches > 3 * CHARACTER)
        names, places = activity.mnemonics(records[wide])
        for i, name in zip(wide, (names[place] for place in places), strict=True):
            if inches[i] > (len(name) + 1) * CHARACTER:
                colour = INK if state == State.IN_USE else "white"
                axes.text((start[i] + end[i]) / 2, level + 0.55, name, size=6.5, color=colour, ha="center", va="center")


def _curve_height(memory: Occupancy) -> float:
    return {"UB": 0.7, "L1": 0.5}.get(memory.memory, 0.32)


def _area(axes: Axes, edges: np.ndarray, values: np.ndarray, **style: Any) -> None:
    changes = np.flatnonzero(np.r_[True, np.abs(np.diff(values)) > 0.5])
    axes.fill_between(np.r_[edges[changes], edges[-1]], np.r_[values[changes], values[-1]], step="post", **style)


def _image(axes: Axes, pixels: np.ndarray, window: Window, top: float) -> None:
    axes.imshow(pixels, extent=(*window, 0, top), origin="lower", aspect="auto", interpolation="none")


def _beside(axes: Axes, side: int, y: float, text: str, gap: float = 4, **style: Any) -> None:
    """A label `gap` points to the left (side 0) or the right (side 1) of a panel."""
    offset = axes.get_yaxis_transform() + ScaledTranslation(
        (gap if side else -gap) / 72, 0, axes.figure.dpi_scale_trans
    )
    axes.text(side, y, text, transform=offset, ha="left" if side else "right", va="center_baseline", **style)
