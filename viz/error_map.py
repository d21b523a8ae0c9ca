"""The picture of a Difference: the error of every row, and of every element of the worst head."""

import textwrap

import matplotlib.style
import numpy as np
from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.colors import LinearSegmentedColormap, ListedColormap, LogNorm
from matplotlib.figure import Figure
from matplotlib.patches import Patch
from matplotlib.ticker import FuncFormatter, MaxNLocator

from npusim.viz.differences import Difference
from npusim.viz.page import DPI, INK, RULE, STYLE

MOST_CELLS = 256, 960  # down and across; a cell shows the worst of what it covers, so no wrong element is lost
RIGHT, NOT_FINITE = "#d5e6f2", INK
PADDING = -1.0
REDS = LinearSegmentedColormap.from_list("wrong", colormaps["YlOrRd"](np.linspace(0.35, 1, 8)))


def error_map(difference: Difference) -> Figure:
    """Wrong elements are coloured by their error. The others are pale, and padding is white."""
    lengths, starts, heads = difference.lengths, difference.starts, difference.got.shape[1]
    errors = np.zeros(difference.got.shape, np.float32)
    with np.errstate(invalid="ignore", over="ignore"):
        found, wanted = (x[difference.wrong].astype(np.float64) for x in (difference.got, difference.want))
        errors[difference.wrong] = np.nan_to_num(np.abs(found - wanted), nan=np.inf, posinf=np.inf).clip(1e-37)
    by_row = errors.max(axis=2)
    tokens = np.arange(len(errors))
    batch = np.searchsorted(starts, tokens, "right") - 1
    lanes, rows = batch[:, None] * heads + np.arange(heads), (tokens - starts[batch])[:, None]
    worst = int(np.bincount(lanes.ravel(), difference.wrong.sum(axis=2).ravel() + 1e-9).argmax())
    shown, head = divmod(worst, heads)
    matrix = errors[starts[shown] : starts[shown + 1], head]
    finite = by_row[np.isfinite(by_row) & (by_row > 0)]
    top = float(finite.max()) if finite.size else 1.0
    norm = LogNorm(min(float(finite.min(initial=top)), top / 100), top, clip=True)

    with matplotlib.style.context(["default", STYLE, {"font.size": 9}]):
        figure = Figure((11, 7.5), DPI, layout="constrained")
        above, below = figure.subplots(2)
        _draw(above, lanes, rows, by_row, (len(lengths) * heads, int(lengths.max())), norm)
        above.set(xlabel="row", title="The largest error of each row")
        above.yaxis.set_major_formatter(FuncFormatter(lambda y, _: "batch {}, head {}".format(*divmod(int(y), heads))))
        for edge in range(heads, len(lengths) * heads, heads) if len(lengths) <= 32 else ():
            above.axhline(edge - 0.5, color=INK, lw=0.5)
        _draw(below, np.arange(matrix.shape[1]), np.arange(len(matrix))[:, None], matrix, matrix.shape[::-1], norm)
        below.set(xlabel="row", ylabel="column", title=f"Each element of batch {shown}, head {head}")
        if finite.size:
            figure.colorbar(above.images[-1], ax=[above, below], label="|got - want|, where it is outside the bound")
        keys = {"within the bound": RIGHT, "NaN or infinite": NOT_FINITE, "padding, not compared": "white"}
        handles = [Patch(fc=colour, ec=RULE, label=label) for label, colour in keys.items()]
        figure.legend(handles=handles, loc="outside lower center", ncols=3)
        comparison = difference.comparison
        title = f"{difference.name}: {comparison.wrong:,} of {comparison.size:,} elements differ"
        lines = [title, *(text for _, text in difference.patterns)]
        figure.suptitle("\n".join(textwrap.fill(line, 120) for line in lines), size=11)
    return figure


def _draw(axes: Axes, y: np.ndarray, x: np.ndarray, errors: np.ndarray, shape: tuple[int, ...], norm: LogNorm) -> None:
    down, across = map(min, shape, MOST_CELLS)
    cells = np.full((down, across), PADDING, np.float32)
    np.maximum.at(cells.reshape(-1), (y * down // shape[0] * across + x * across // shape[1]).ravel(), errors.ravel())
    extent = -0.5, shape[1] - 0.5, shape[0] - 0.5, -0.5
    layers = [(cells == 0, ListedColormap([RIGHT])), (np.isinf(cells), ListedColormap([NOT_FINITE]))]
    for chosen, colours in [*layers, (np.isfinite(cells) & (cells > 0), REDS)]:
        values = np.ma.array(np.where(np.isfinite(cells) & (cells > 0), cells, 1), mask=~chosen)
        axes.imshow(values, colours, norm, aspect="auto", interpolation="nearest", extent=extent)
    axes.xaxis.set_major_locator(MaxNLocator(12, integer=True, steps=[1, 2, 4, 8, 10], min_n_ticks=1))
    axes.yaxis.set_major_locator(MaxNLocator(16, integer=True, steps=[1, 2, 4, 8, 10], min_n_ticks=1))
