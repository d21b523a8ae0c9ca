"""An explanation of a copy, as text for a terminal and as a figure."""

import textwrap
from collections.abc import Iterator
from itertools import pairwise
from typing import TYPE_CHECKING

import numpy as np
from rich.text import Text

from npusim.isa.machine import BLOCK
from npusim.kernels.explanations import Explanation, Role, Side, Span
from npusim.messages.findings import Finding

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

# A letter and a colour of Okabe and Ito's palette.
LOOKS = {
    Role.DATA: ("#", "#A9D6EE"),
    Role.EXTRA: ("+", "#CC79A7"),
    Role.LEFT: ("L", "#009E73"),
    Role.RIGHT: ("R", "#F0E442"),
    Role.DUMMY: ("d", "#E69F00"),
    Role.DROPPED: ("?", "#D55E00"),
    Role.DISCARDED: ("x", "#999999"),
    Role.SKIPPED: (".", "#DDDDDD"),
    Role.UNWRITTEN: ("_", "#F4F4F4"),
}
OUTSIDE = "past the end of the buffer"
LONGEST_DRAWN = 4 * BLOCK  # a longer stretch of like bytes is shortened to this


def as_text(explanation: Explanation, width: int) -> Text:
    """A letter for each byte, and a bar between blocks. Runs of like blocks are folded unless all fits `width`."""
    lines = [Text(explanation.text, "bold"), *map(Text, explanation.notes)]
    for side in explanation.sides:
        lines += [Text(), Text(side.title, "bold"), *_side_lines(side, width)]
    lines += [Text()] * bool(explanation.sides)
    for role, meaning in _legend(explanation).items():
        lines.append(Text.assemble("  ", _letters(role, False, 1), f"  {meaning}"))
    if _overruns(explanation):
        lines.append(Text.assemble("  ", _letters(Role.DATA, True, 1), f"  {OUTSIDE}"))
    return Text("\n").join([*lines, Text(), *map(Text, _verdict(explanation))])


def _spans(explanation: Explanation) -> list[Span]:
    return [span for side in explanation.sides for row in side.rows.values() for span in row]


def _overruns(explanation: Explanation) -> bool:
    return any(span.outside for span in _spans(explanation))


def _legend(explanation: Explanation) -> dict[Role, str]:
    present, held = {span.role for span in _spans(explanation)}, explanation.contents
    return {role: role.value + (f": {held[role]}" if role in held else "") for role in Role if role in present}


def _verdict(explanation: Explanation) -> list[str]:
    def told(findings: list[Finding]) -> list[str]:
        texts = (f"  {f.severity}[{f.kind}]: {f.message}\nfix: {f.fix}" for f in findings)
        return [line for text in texts for line in text.replace("\n", "\n    ").splitlines()]

    lines = ["The sanitizer says:", *told(explanation.findings)]
    lines = lines if explanation.findings else ["The sanitizer has nothing against this call."]
    if explanation.later_findings:
        lines += ["If all of the destination then reaches an output, it says:", *told(explanation.later_findings)]
    return lines


def _side_lines(side: Side, width: int) -> Iterator[Text]:
    starts = {label: f"{row[0].start:,}" for label, row in side.rows.items() if row}
    labels = {
        label: f"  {label:{max(map(len, starts))}} at {start:>{max(map(len, starts.values()))}} "
        for label, start in starts.items()
    }
    longest = max((row[-1].end - row[0].start for row in side.rows.values() if row), default=0)
    fold = max(map(len, labels.values()), default=0) + -(-longest // BLOCK) * (BLOCK + 1) >= width
    for label, row in side.rows.items():
        yield Text(labels[label]) + _strip(row, fold) if row else Text(f"  ... {label}")
    if first := side.rows.get("row 0"):
        parts = (f"{span.end - span.start:,} B {span.role.value}" + f" ({OUTSIDE})" * span.outside for span in first)
        yield Text(f"  row 0 is {' + '.join(parts)}")


def _letters(role: Role, outside: bool, count: int) -> Text:
    letter, colour = LOOKS[role]
    return Text("!" * count, "bold red") if outside else Text(letter * count, "dim" if letter in "._" else colour)


def _strip(row: list[Span], fold: bool) -> Text:
    """Blocks are counted from the start of the row."""
    strip, origin = Text(), row[0].start
    for span in row:
        at, end = span.start - origin, span.end - origin
        while at < end:
            strip += "|" * (at % BLOCK == 0)
            blocks = (end - at) // BLOCK if fold and at % BLOCK == 0 else 0
            count = blocks * BLOCK or min(end - at, BLOCK - at % BLOCK)
            mark = _letters(span.role, span.outside, 2 if blocks else count)
            strip += mark + f" {blocks:,} block{'s' * (blocks > 1)} " + mark if blocks else mark
            at += count
    return strip + "|" * ((row[-1].end - origin) % BLOCK == 0)


def as_figure(explanation: Explanation) -> "Figure":
    from matplotlib.figure import Figure
    from matplotlib.patches import Patch

    words = [*explanation.notes, *_verdict(explanation)]
    words = [part for line in words for part in textwrap.wrap(line, 140, subsequent_indent="    ")]
    heights = [0.36 * len(side.rows) + 0.3 for side in explanation.sides] + [0.19 * len(words) + 0.1]
    figure = Figure((11, sum(heights) + 0.6 * len(heights) + 0.5), layout="constrained")
    figure.suptitle("\n".join(textwrap.wrap(explanation.text, 120)), family="monospace", size=10)
    *pictures, caption = figure.subplots(len(heights), squeeze=False, height_ratios=heights)[:, 0]
    for axes, side in zip(pictures, explanation.sides, strict=True):
        _draw_side(axes, side)
    caption.set_axis_off()
    caption.text(0, 1, "\n".join(words), va="top", size=9).set_in_layout(False)
    keys = [Patch(fc=LOOKS[role][1], ec="#444444", label=meaning) for role, meaning in _legend(explanation).items()]
    keys += [Patch(fc="white", ec="#B00000", hatch="///", label=OUTSIDE)] * _overruns(explanation)
    if keys:
        figure.legend(handles=keys, loc="outside lower center", ncols=4, frameon=False, fontsize=9)
    return figure


def _draw_side(axes: "Axes", side: Side) -> None:
    rows = list(side.rows.values())
    edges = sorted({0, *(edge - row[0].start for row in rows for span in row for edge in (span.start, span.end))})
    places = np.cumsum([0, *(min(end - start, LONGEST_DRAWN) for start, end in pairwise(edges))])
    for y, row in enumerate(rows):
        for span in row:
            left, right = np.interp([span.start - row[0].start, span.end - row[0].start], edges, places)
            edge, hatch = ("#B00000", "///") if span.outside else ("#444444", None)
            axes.barh(y, right - left, 0.8, left, color=LOOKS[span.role][1], ec=edge, lw=0.6, hatch=hatch)
            if right - left > places[-1] / 40:
                box = {"fc": LOOKS[span.role][1], "ec": "none", "pad": 1}
                axes.text(
                    (left + right) / 2, y, f"{span.end - span.start:,} B", ha="center", va="center", size=8, bbox=box
                )
    shortened = False
    for start, end in pairwise(edges):
        blocks = range(start + -start % BLOCK, end + 1, BLOCK)
        shortened |= end - start > LONGEST_DRAWN
        for block in blocks if end - start <= LONGEST_DRAWN else {start, end} & {*blocks[:1], *blocks[-1:]}:
            axes.axvline(float(np.interp(block, edges, places)), color="#222222", lw=0.7, ls=":")
    axes.set_xticks(places, [f"{edge:,}" for edge in edges], size=8)
    labels = [f"{label} at {row[0].start:,}" if row else f"... {label}" for label, row in side.rows.items()]
    axes.set_yticks(range(len(rows)), labels, size=8)
    axes.set(xlim=(0, max(places[-1], BLOCK)), ylim=(len(rows) - 0.4, -0.6))
    scale = "; long stretches are shortened" * shortened
    axes.set_xlabel(f"bytes from the start of the row (dotted: 32-byte blocks{scale})", size=8)
    axes.set_title(side.title, loc="left", size=10, weight="bold")
    axes.spines[["top", "right"]].set_visible(False)
