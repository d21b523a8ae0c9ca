"""The templates of the report and of a notebook's summary."""

import linecache
import os
from pathlib import Path
from typing import Any

import jinja2

from npusim.isa.stream import Location
from npusim.messages.phrases import counted
from npusim.runtime.verdict import tally
from npusim.viz.scene import PIPE_JOBS
from npusim.viz.units import byte_size, duration, percent

CONTEXT = 2  # lines either side of a finding's


def render(name: str, **values: Any) -> str:
    """Every value is escaped."""
    return _TEMPLATES.get_template(name).render(values)


def excerpt(place: Location) -> list[tuple[int, str]]:
    """A line with its neighbours, each with its number."""
    source = linecache.getlines(place.file)
    if not place.source.startswith(linecache.getline(place.file, place.line).strip() or "\n"):
        source = []  # the file has been edited since
    numbers = range(max(place.line - CONTEXT, 1), min(place.line + CONTEXT, len(source)) + 1)
    return [(number, source[number - 1].rstrip()) for number in numbers] or [(place.line, place.source)]


def place(location: Location) -> str:
    """As in "add.py:31"."""
    return f"{os.path.basename(location.file)}:{location.line}" if location.file else "no line"


_TEMPLATES = jinja2.Environment(
    loader=jinja2.FileSystemLoader(Path(__file__).parent), autoescape=True, trim_blocks=True, lstrip_blocks=True
)
_TEMPLATES.globals |= {each.__name__: each for each in (byte_size, counted, duration, excerpt, percent, place, tally)}
_TEMPLATES.globals |= {"jobs": PIPE_JOBS}
