"""The occupancy figure: each memory's bytes and map, over the pipes, on one time axis."""

import os
from collections.abc import Iterable
from typing import Any

import matplotlib.style
import numpy as np
from matplotlib.axes import Axes
from matplotlib.lines import Line2D
from matplotlib.patches import Patch
from matplotlib.ticker import MaxNLocator, StrMethodFormatter

from npusim.errors import InputError
from npusim.runtime import Run
from npusim.viz import raster
from npusim.viz.activity import Activity, Cores, Window
from npusim.viz.figures import check_picture, save
from npusim.viz.lanes import Lanes
from npusim.viz.memories import Occupancy, State
from npusim.viz.page import DPI, GREY, INK, MARGIN, RIGHT, RULE, STYLE, WIDTH, Page, Panel, Picture, text_width
from npusim.viz.scene import PIPE_JOBS, Scene, View, subtitle
from npusim.viz.units import byte_size

HEADER, HEADING, FOOTER, SPACING, TRACK = 0.85, 0.52, 0.45, 0.035, 0.21  # inches
COLUMN_TITLES, PIPES_HEADING = 0.15, 0.38
LINE, ROOMY_LINE = 0.135, 0.18  # a lane's least height, where there are many and where there are few
FEW_LINES = 20
OWNERS_WIDTH = 125  # characters of a caption
CHARACTER, LEAST_NAMES = 0.064, 1.1  # widths
NAME_GAP = 42  # points, which leave room for a size or a job beside a name
BAR_MIDDLE = 0.55  # of a track
ERROR = "#b3261e"
RESERVED, LIVE, PADDING = raster.CURVE_COLOURS.values()
LIVE_MOST = "#c3ccd6"  # up to the greatest value within a pixel
UNUSED = {"color": "#8c8c8c", "style": "italic"}


def plot(
    run: Run,
    path: str | os.PathLike[str] | None = None,
    *,
    core: Cores = None,
    memories: Iterable[str] | None = None,
    window: Window | None = None,
) -> Picture:
    """Draw the occupancy and the pipes of a launch, and save the figure if given a .png, .svg or .pdf `path`.

    core: a block's number, or cores by name, such as "vector3" or "cube0,vector0". By default the block of the
        first error, or else the busiest.
    memories: such as ["UB", "L1"]. By default all that were used.
    window: the first and last time to show. By default the whole launch, with a close-up if it is long.
    """
    if path is not None:
        check_picture(path)
    if window is not None and not (np.isfinite(window).all() and window[0] < window[1]):
        raise InputError(f"a window runs from an earlier time to a later one, not {window}")
    scene = Scene(run, core, memories)
    first, last = scene.activity.window
    if window is not None and (window[1] <= first or last <= window[0]):
        raise InputError(f"the window {window} lies outside the launch: {first:,.6g} to {last:,.6g} {scene.unit}")
    with matplotlib.style.context(["default", STYLE]):
        figure = _draw(scene, scene.views() if window is None else [View((window[0], window[1]))])
        if path is not None:
            save(figure, path)
    return figure


def _draw(scene: Scene, views: list[View]) -> Picture:
    widths = [text_width(lane.label, weight="bold") for _, lanes in scene.memories for lane in lanes.lanes]
    line = LINE if sum(lanes.height for _, lanes in scene.memories) > FEW_LINES else ROOMY_LINE
    panels = sum(HEADING + _curve_height(memory) + SPACING + lanes.height * line for memory, lanes in scene.memories)
    height = HEADER + panels + PIPES_HEADING + max(len(scene.pipes), 1) * TRACK + FOOTER
    height += COLUMN_TITLES * (len(views) > 1)
    page = Page(height, MARGIN + max([LEAST_NAMES, *widths]) + NAME_GAP / 72, views)
    _header(page, scene)
    for memory, lanes in scene.memories:
        page.y += HEADING
        page.text(MARGIN, -0.27, memory.memory, size=12, weight="bold")
        page.text(MARGIN + 0.55, -0.27, memory.core, color=GREY)
        page.text(page.left, -0.29, scene.reserved_caption(memory), color=GREY)
        page.text(page.left, -0.14, scene.peak_caption(memory, OWNERS_WIDTH))
        _curves(page, memory, *scene.ceiling(memory))
        page.y += SPACING
        _map(page, memory, lanes, lanes.height * line)
    _pipes(page, scene)
    return page.figure


def _header(page: Page, scene: Scene) -> None:
    run = scene.run
    page.text(MARGIN, 0.25, run.kernel, size=14, weight="bold")
    page.text(MARGIN, 0.5, subtitle(run), size=9, color=GREY)
    problems = [f"error[{error.kind}] at {os.path.basename(error.file)}:{error.line}" for error in run.errors[:1]]
    page.text(MARGIN, 0.7, ", ".join(problems + ["drawn as far as it got"] * (not run.finished)), size=9, color=ERROR)
    page.legend(0.25, [Patch(fc=colour, ec=RULE, lw=0.4, label=str(state)) for state, colour in raster.COLOURS.items()])
    curves = [
        Line2D([], [], color=INK, lw=0.8, ls="--", label="capacity"),
        Patch(fc=RESERVED, ec=GREY, lw=0.6, label="reserved"),
        Patch(fc=LIVE, label="live"),
        *[Patch(fc=LIVE_MOST, label="at most")] * (len(page.views) > 1),
        Patch(fc=PADDING, label="padding"),
        Line2D([], [], color=INK, marker="v", ms=5, ls="", label="peak, owners in bold"),
    ]
    page.legend(0.5, curves)
    page.y += HEADER
    if len(page.views) > 1:
        page.y += COLUMN_TITLES
        whole = "whole launch" + ", as shares of the time" * (page.views[0].steps > 0)
        for (x, _), title in zip(page.columns, (whole, "close-up of the dotted frame"), strict=True):
            page.text(x, 0, title, size=9, weight="bold")


def _curve_height(memory: Occupancy) -> float:
    return {"UB": 0.7, "L1": 0.5}.get(memory.memory, 0.32)


def _curves(page: Page, memory: Occupancy, ceiling: int, note: str) -> None:
    row = page.row(f"{memory.memory} bytes, {memory.core}", _curve_height(memory), ceiling * 1.12)
    for axes, window, _, columns, _ in row:
        edges = np.linspace(*window, columns + 1)
        live, most = raster.envelope(memory.time, memory.live, edges)
        _area(axes, edges, raster.envelope(memory.time, memory.reserved, edges)[1], fc=RESERVED, ec=GREY, lw=0.5)
        _area(axes, edges, most, fc=LIVE_MOST, lw=0)
        _area(axes, edges, live, fc=LIVE, lw=0)
        _area(axes, edges, raster.envelope(memory.time, memory.padding, edges)[0], fc=PADDING, lw=0)
        axes.axhline(memory.capacity, color=INK, lw=0.8, ls="--")
        axes.spines[["top", "left", "right"]].set_visible(False)
        if memory.peak.bytes and window[0] <= memory.peak.time <= window[1]:
            axes.plot(memory.peak.time, memory.peak.bytes, marker=7, ms=6, color=INK, clip_on=False, zorder=5)
    row.label(0, ceiling, note, color=GREY)
    row.label(1, ceiling, byte_size(ceiling), color=GREY)


def _area(axes: Axes, edges: np.ndarray, values: np.ndarray, **style: Any) -> None:
    changes = np.flatnonzero(np.diff(np.rint(values), prepend=-1))
    axes.fill_between(np.r_[edges[changes], edges[-1]], np.r_[values[changes], values[-1]], step="post", **style)


def _map(page: Page, memory: Occupancy, lanes: Lanes, height: float) -> None:
    row = page.row(f"{memory.memory} map, {memory.core}", height, lanes.height)
    for panel in row:
        panel.show(raster.memory_map(memory, lanes, panel.window, (round(height * DPI), panel.columns), panel.averaged))
        panel.axes.hlines([lane.bottom for lane in lanes.lanes if lane.bottom], *panel.window, color="white", lw=1.2)
        if memory.peak.bytes:
            panel.axes.axvline(memory.peak.time, color=INK, lw=0.7)
    used = {memory.buffers[place] for place in np.flatnonzero(np.bincount(memory.patches["buffer"]))}
    for lane in lanes.lanes:
        owns = any(buffer.name in memory.peak.owners for buffer in lane.buffers)
        style: dict[str, Any] = {"weight": "bold"} if owns else {} if used.intersection(lane.buffers) else UNUSED
        row.label(0, (lane.bottom + lane.top) / 2, lane.label, NAME_GAP, **style)
        row.label(0, (lane.bottom + lane.top) / 2, lane.size, color=GREY, size=7)
        row.label(1, lane.bottom, f"{lane.low:#x}", color=GREY, size=6.5)


def _pipes(page: Page, scene: Scene) -> None:
    activity, tracks = scene.activity, scene.pipes[::-1]
    page.y += PIPES_HEADING
    page.text(MARGIN, -0.13, "Pipes", size=12, weight="bold")
    page.text(WIDTH - RIGHT + 0.05, -0.12, "busy" if activity.timed else "count", color=GREY)
    if activity.timed:
        waiting = Line2D([], [], color=raster.WAITING, lw=1, label="waiting")
        critical = Line2D([], [], color=raster.CRITICAL, lw=2, label="critical path")
        page.legend(-0.12, [waiting, critical] if activity.critical.any() else [waiting])
    row = page.row("pipes", max(len(tracks), 1) * TRACK, max(len(tracks), 1))
    for panel in row:
        if tracks:
            scale = panel.window, panel.columns, panel.averaged
            panel.show(np.vstack([raster.pipe_track(activity, pipe, own, *scale) for _, pipe, own in tracks]))
        for level, (core, pipe, records) in enumerate(tracks):
            if not panel.averaged:
                colour = INK if raster.PIPE_STATES[pipe] == State.IN_USE else "white"
                _name_bars(panel, activity, records, level, colour)
            if level and core != tracks[level - 1][0]:
                panel.axes.axhline(level, color=RULE, lw=0.6)
        axis = panel.axes.xaxis
        axis.set_visible(True)
        axis.set_tick_params(colors=GREY, labelsize=8)
        axis.set_major_locator(MaxNLocator(round(panel.inches * 1.2), steps=[1, 2, 5, 10], integer=not activity.timed))
        axis.set_major_formatter(StrMethodFormatter("{x:,.10g}"))
        axis.set_label_text(scene.axis_title, color=GREY)
    for level, (core, pipe, records) in enumerate(tracks):
        row.label(0, level + BAR_MIDDLE, scene.pipe_label(core, pipe), NAME_GAP)
        row.label(0, level + BAR_MIDDLE, PIPE_JOBS[pipe], color=GREY, size=7)
        row.label(1, level + BAR_MIDDLE, scene.pipe_share(pipe, records))


def _name_bars(panel: Panel, activity: Activity, records: np.ndarray, level: int, colour: str) -> None:
    """Part the instructions that are wide enough, and name those that have room for it."""
    records = records[activity.is_instruction[records]]
    start, end = (np.clip(times, *panel.window) for times in activity.bars(records))
    inches = (end - start) * panel.inches / (panel.window[1] - panel.window[0])
    wide = np.flatnonzero(inches > 4 / DPI)
    panel.axes.vlines(start[wide], level + 0.2, level + 1, color="white", lw=0.5)
    names, places = activity.mnemonics(records[wide])
    for bar, name in zip(wide, (names[place] for place in places), strict=True):
        if inches[bar] > (len(name) + 1) * CHARACTER:
            middle = (start[bar] + end[bar]) / 2
            panel.axes.text(middle, level + BAR_MIDDLE, name, size=6.5, color=colour, ha="center", va="center")
