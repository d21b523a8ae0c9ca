"""A launch as HTML: one offline page with zoom and hover, or a still summary for a notebook."""

import base64
import io
import linecache
import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import jinja2
import numpy as np
from matplotlib.image import imsave

from npusim.files import replacing
from npusim.messages.diagnosis import Diagnosis
from npusim.messages.findings import Finding, Related
from npusim.messages.phrases import counted
from npusim.runtime import Run
from npusim.runtime.verdict import Verdict
from npusim.timing.profile import CUBE_COLUMNS, VECTOR_COLUMNS, LineTime
from npusim.viz import raster
from npusim.viz.activity import Cores, source_line, source_lines
from npusim.viz.lanes import Lanes
from npusim.viz.memories import CURVES, Occupancy, State
from npusim.viz.plots import plot
from npusim.viz.scene import PIPE_JOBS, Scene
from npusim.viz.units import byte_size

MOST_RECTANGLES = 150_000  # that a page holds one by one, which makes about 8 MB
OVERVIEW_COLUMNS = 4096
OVERVIEW_LINE = 15  # pixels
MOST_LINES = 30
CONTEXT = 2  # lines either side of a finding's

_TEMPLATES = jinja2.Environment(
    loader=jinja2.FileSystemLoader(Path(__file__).parent), autoescape=True, trim_blocks=True
)
_TEMPLATES.policies["json.dumps_kwargs"] = {"separators": (",", ":"), "default": np.ndarray.tolist}


def write_report(
    run: Run | None,
    path: str | os.PathLike[str],
    *,
    core: Cores = None,
    comparison: Mapping[str, Any] | None = None,
    verdict: Verdict | None = None,
) -> None:
    """Write one HTML file that needs no network. Without a run, it holds only the verdict.

    verdict: that of the whole program. By default it is the run's own, with the `comparison`, which has "passed" and
    perhaps "max_abs_error".
    """
    verdict = verdict or Verdict.of([run] if run else [], comparison=comparison)
    if run is None:
        page = _TEMPLATES.get_template("frame.html").render(verdict=verdict)
    else:
        scene = Scene(run, core)
        page = _TEMPLATES.get_template("report.html").render(
            run=run,
            scene=scene,
            verdict=verdict,
            data=_data(scene),
            lines=_costliest(run.diagnosis) if run.diagnosis else [],
            pipe_columns={"aic": CUBE_COLUMNS, "aiv": VECTOR_COLUMNS},
            jobs=PIPE_JOBS,
            **{helper.__name__: helper for helper in (byte_size, counted, excerpt, source_line)},
        )
    with replacing(path) as scratch:
        scratch.write_text(page, encoding="utf-8", errors="replace")


def notebook_html(run: Run) -> str:
    """What Jupyter shows of a Run: its verdict, findings and occupancy plot, with no script."""
    picture = _uri(plot(run)._repr_png_())
    return _TEMPLATES.get_template("notebook.html").render(run=run, verdict=run.verdict, picture=picture)


def _costliest(diagnosis: Diagnosis) -> list[LineTime]:
    """Most pipes stall most of the time, at no cost: only the stalls of the limiting one count."""

    def cost(line: LineTime) -> float:
        limits = f"{'cube' if line.cube else 'vector'} {line.pipe}" == diagnosis.limiting_pipe
        return max(line.busy_us, line.critical_us) + line.stall_us * limits

    return sorted(filter(cost, diagnosis.lines), key=cost, reverse=True)[:MOST_LINES]


def excerpt(place: Finding | Related) -> list[tuple[int, str]]:
    source = linecache.getlines(place.file)
    if not place.source.startswith(linecache.getline(place.file, place.line).strip() or "\n"):
        source = []  # the file has been edited since
    numbers = range(max(place.line - CONTEXT, 1), min(place.line + CONTEXT, len(source)) + 1)
    return [(number, source[number - 1].rstrip()) for number in numbers] or [(place.line, place.source)]


def _data(scene: Scene) -> dict[str, Any]:
    """What report.js draws. Up to the time `exact` every rectangle is there; a longer launch has overviews too."""
    activity = scene.activity
    drawn = activity.is_instruction | (activity.is_wait & (activity.end > activity.start))
    starts = np.concatenate([activity.start[drawn], *(memory.patches["start"] for memory, _ in scene.memories)])
    long = len(starts) > MOST_RECTANGLES
    exact = float(np.partition(starts, MOST_RECTANGLES)[MOST_RECTANGLES]) if long else activity.window[1]
    kept = drawn & (activity.start <= exact)
    for memory, _ in scene.memories:
        kept[memory.patches["record"][memory.patches["start"] <= exact]] = True
    place = np.cumsum(kept) - 1
    mnemonics, mnemonic = activity.mnemonics(np.flatnonzero(kept))
    lines, line = np.unique(source_lines(activity.stream), return_inverse=True)
    colours = {str(state): colour for state, colour in raster.COLOURS.items()} | raster.CURVE_COLOURS
    return {
        "timed": activity.timed,
        "unit": scene.unit,
        "window": activity.window,
        "exact": exact,
        "colours": colours | {"waiting": raster.WAITING},
        "legend": [item for item in colours.items() if item[0] != "reserved"],
        "states": [str(state) for state in State],
        "views": [view.name for view in activity.stream.views],
        "lines": lines,
        "mnemonics": mnemonics,
        "records": {
            "start": _rounded(activity.start[kept]),
            "end": _rounded(activity.end[kept]),
            "bar": _rounded(activity.bars(np.flatnonzero(kept))[0]),
            "critical": activity.critical[kept].astype(int),
            "line": line[activity.site[kept]],
            "mnemonic": mnemonic,
        },
        "memories": [_memory(scene, memory, lanes, exact, place) for memory, lanes in scene.memories],
        "pipes": [
            {
                "state": str(raster.PIPE_STATES[pipe]),
                "work": place[records[(kept & activity.is_instruction)[records]]],
                "waits": place[records[(kept & activity.is_wait)[records]]],
                "overview": long
                and _png(raster.pipe_track(activity, pipe, records, activity.window, OVERVIEW_COLUMNS)),
            }
            for _, pipe, records in scene.pipes
        ],
    }


def _memory(scene: Scene, memory: Occupancy, lanes: Lanes, exact: float, place: np.ndarray) -> dict[str, Any]:
    window, patches = scene.activity.window, memory.patches[memory.patches["start"] <= exact]
    curves = {name: getattr(memory, name)[memory.time <= exact] for name in ("time", *CURVES)}
    overview = None
    if exact < window[1]:
        edges = np.linspace(exact, window[1], OVERVIEW_COLUMNS + 1)
        for name in CURVES:
            means = np.rint(raster.envelope(memory.time, getattr(memory, name), edges)[0]).astype(int)
            curves[name] = np.r_[curves[name], means, 0]
        curves["time"] = np.r_[curves["time"], edges]
        shape = round(lanes.height * OVERVIEW_LINE), OVERVIEW_COLUMNS
        overview = _png(raster.memory_map(memory, lanes, window, shape))
    return {
        "capacity": memory.capacity,
        "ceiling": scene.ceiling(memory)[0],
        "peak": {"time": memory.peak.time, "bytes": memory.peak.bytes},
        "curves": curves | {"time": _rounded(curves["time"])},
        "buffers": [buffer._asdict() for buffer in memory.buffers],
        "addresses": lanes.addresses,
        "levels": np.array(lanes.positions) / lanes.height,
        "patches": {name: patches[name] for name in ("low", "high", "bytes", "state", "buffer", "view")}
        | {"start": _rounded(patches["start"]), "end": _rounded(patches["end"]), "record": place[patches["record"]]},
        "overview": overview,
    }


def _rounded(times: np.ndarray) -> np.ndarray:
    return times.round(4)  # finer than a cycle


def _png(pixels: np.ndarray) -> str:
    file = io.BytesIO()
    imsave(file, pixels, format="png", origin="lower")
    return _uri(file.getvalue())


def _uri(png: bytes) -> str:
    return "data:image/png;base64," + base64.b64encode(png).decode()
