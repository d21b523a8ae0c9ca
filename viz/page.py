"""A matplotlib figure laid out by hand, from top to bottom: a layout engine would take longer than all the drawing.

Lengths are in inches, and `y` runs down from the top.
"""

import io
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.font_manager import FontProperties, get_font_names
from matplotlib.textpath import text_to_path
from matplotlib.transforms import ScaledTranslation

from npusim.viz.activity import Window
from npusim.viz.scene import View

DPI = 125
WIDTH, MARGIN, RIGHT, GUTTER = 13.0, 0.2, 0.75, 0.16
CLOSE_UP_SHARE = {False: 0.5, True: 0.72}  # of the width, by whether the whole launch is averaged
INK, GREY, RULE = "#1c1c1c", "#666666", "#bbbbbb"
CHINESE_FONTS = {"Noto Sans CJK SC", "Noto Sans CJK JP", "WenQuanYi Zen Hei", "PingFang SC", "Microsoft YaHei"}
STYLE = {
    "font.family": ["DejaVu Sans", *sorted(CHINESE_FONTS.intersection(get_font_names()))],  # for authors' names
    "font.size": 8,
    "text.color": INK,
    "text.parse_math": False,  # a name is text, whatever it holds
    "text.hinting": "none",
    "axes.edgecolor": RULE,
    "axes.linewidth": 0.6,
    "legend.frameon": False,
    "legend.fontsize": 9,
    "legend.columnspacing": 1.3,
    "legend.handlelength": 1.5,
    "legend.handletextpad": 0.5,
    "legend.borderaxespad": 0,
    "svg.fonttype": "none",
}


def text_width(text: str, **font: Any) -> float:
    return text_to_path.get_text_width_height_descent(text, FontProperties(**font), ismath=False)[0] / 72


class Picture(Figure):
    def _repr_png_(self) -> bytes:
        """A notebook shows a plain Figure only once pyplot has been used."""
        file = io.BytesIO()
        self.savefig(file, format="png")
        return file.getvalue()


class Panel(NamedTuple):
    axes: Axes
    window: Window
    inches: float
    columns: int
    """Pixels across, or steps if it is `averaged`."""
    averaged: bool

    def show(self, pixels: np.ndarray) -> None:
        extent = *self.window, *self.axes.get_ylim()
        self.axes.imshow(pixels, extent=extent, origin="lower", aspect="auto", interpolation="none")


class Row(list[Panel]):
    def label(self, side: int, y: float, text: str, gap: float = 4, **style: Any) -> None:
        """Text `gap` points to the left (side 0) or the right (side 1) of the row."""
        axes = self[-side].axes
        shift = ScaledTranslation((gap if side else -gap) / 72, 0, axes.figure.dpi_scale_trans)
        style |= {"ha": "left" if side else "right", "va": "center_baseline"}
        axes.text(side, y, text, transform=axes.get_yaxis_transform() + shift, **style)


class Page:
    """Has a column for each view. The panels of a column share their time axis."""

    def __init__(self, height: float, left: float, views: Sequence[View]) -> None:
        self.figure = Picture((WIDTH, height), DPI)
        self.height, self.left, self.views, self.y = height, left, views, 0.0
        room = WIDTH - left - RIGHT
        close_up = room * CLOSE_UP_SHARE[views[0].steps > 0]
        self.columns = (
            [(left, room - close_up - GUTTER), (left + room - close_up, close_up)] if views[1:] else [(left, room)]
        )

    def text(self, x: float, below: float, text: str, **style: Any) -> None:
        self.figure.text(x / WIDTH, 1 - (self.y + below) / self.height, text, va="center_baseline", **style)

    def legend(self, below: float, handles: Sequence[Artist]) -> None:
        anchor = (WIDTH - RIGHT) / WIDTH, 1 - (self.y + below) / self.height
        self.figure.legend(handles=handles, loc="right", bbox_to_anchor=anchor, ncols=len(handles))

    def row(self, name: str, height: float, top: float) -> Row:
        """The next panel of each column, with values from 0 to `top`."""
        self.y += height
        row, first_row = Row(), self.figure.axes[: len(self.views)]
        for (x, width), view in zip(self.columns, self.views, strict=True):
            shared = first_row[len(row)] if first_row else None
            box = x / WIDTH, 1 - self.y / self.height, width / WIDTH, height / self.height
            label = f"{name}, close-up" if row else name
            axes = self.figure.add_axes(box, label=label, sharex=shared, xlim=view.window, ylim=(0, top))
            axes.xaxis.set_visible(False)
            axes.yaxis.set_visible(False)
            row.append(Panel(axes, view.window, width, view.steps or round(width * DPI), view.steps > 0))
        for close_up in self.views[1:]:
            row[0].axes.axvspan(*close_up.window, fill=False, ec=INK, lw=0.7, ls=(0, (2, 2)), zorder=4)
        return row
