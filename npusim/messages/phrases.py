"""Counts, ranges and lists in English. Templates have them as filters."""

import os
from collections.abc import Callable, Iterable, Sequence
from typing import Any

import numpy as np

from npusim.check import naming
from npusim.isa.machine import CROSS_FLAGS
from npusim.isa.stream import CoreName, Site


def counted(count: int, noun: str) -> str:
    """ "1 core", "1,024 cores"."""
    return f"{count:,} {noun}{'s' * (count != 1)}"


def ranges(numbers: Iterable[int]) -> str:
    """ "0 to 4, 7"."""
    runs: list[list[int]] = []
    for number in sorted(numbers):
        if runs and runs[-1][1] == number - 1:
            runs[-1][1] = number
        else:
            runs.append([number, number])
    return ", ".join(str(first) if first == last else f"{first} to {last}" for first, last in runs)


def cores(names: Iterable[Sequence[Any]]) -> str:
    """ "cube core 0 and vector cores 0 to 3", for CoreNames."""
    named, parts = [CoreName(*name) for name in names], []
    for cube, kind in ((True, "cube"), (False, "vector")):
        if numbers := {name.number for name in named if name.cube == cube}:
            parts.append(f"{kind} core{'s' * (len(numbers) > 1)} {ranges(numbers)}")
    return " and ".join(parts)


def spans(tensor: str, ranges: Iterable[Sequence[int]], more: int) -> str:
    """ "z[0:4], z[9] and 2 more ranges"."""
    text = ", ".join(f"{tensor}[{start}{f':{end}' * (end > start + 1)}]" for start, end in ranges)
    return text + (f" and {counted(more, 'more range')}" if more else "")


def indices(tensor: str, numbers: np.ndarray) -> str:
    """The same, for sorted element numbers."""
    return spans(**naming.indices(tensor, numbers).fields)


def line_of(site: Site, seen_from: Site | None = None) -> str:
    """ "line 28", with the file if it is not that of `seen_from`."""
    if not site.locations:
        return "the call"
    file, line, _ = site.locations[0]
    elsewhere = seen_from is not None and any(location.file != file for location in seen_from.locations[:1])
    return f"line {line}" + (f" of {os.path.basename(file)}" if elsewhere else "")


FILTERS: dict[str, Callable[..., str]] = {
    "n": "{:,}".format,
    "counted": counted,
    "tuple": lambda numbers: str(tuple(numbers)),
    "spans": spans,
    "cores": cores,
    "core": lambda name: cores([name]),
    "counter": lambda flag_id: f"flag {flag_id}" if flag_id < CROSS_FLAGS else "the software barrier",
    "flag": lambda flag: "{}_{} id {}".format(*flag),
}
