"""Phrases that findings share."""

import os
from collections.abc import Iterable
from typing import Any

import numpy as np

from npusim.isa.machine import BITS, Pipe, Type
from npusim.isa.records import OPERANDS
from npusim.isa.stream import CoreName, Site, Stream, View


def type_name(dtype: int) -> str:
    return Type(dtype).name.lower()


def view_of(stream: Stream, record: Any, operand: int) -> View:
    return stream.views[record[f"{OPERANDS[operand]}_view"]]


def elements(view: View, start: int, end: int) -> str:
    """The bytes from `start` to `end`, as the author would index them."""
    bits = int(BITS[view.dtype])
    return f"{view.name}[{(start - view.start) * 8 // bits}:{-((view.start - end) * 8 // bits)}]"


def touches(record: Any, view: View, start: int, end: int, write: bool) -> str:
    return f"{Pipe(record['pipe']).name} {'writes' if write else 'reads'} {elements(view, start, end)}"


def line_of(site: Site | None, seen_from: Site | None = None) -> str:
    """ "line 28", with the file if it is not that of `seen_from`."""
    if site is None or not site.locations:
        return "the call"
    file, line, _ = site.locations[0]
    elsewhere = seen_from is not None and seen_from.locations and seen_from.locations[0].file != file
    return f"line {line}" + (f" of {os.path.basename(file)}" if elsewhere else "")


def counted(count: int, noun: str) -> str:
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


def cores(names: Iterable[CoreName]) -> str:
    """ "cube core 0 and vector cores 0 to 3"."""
    names, parts = list(names), []
    for cube, kind in ((True, "cube"), (False, "vector")):
        if numbers := {name.number for name in names if name.cube == cube}:
            parts.append(f"{kind} core{'s' * (len(numbers) > 1)} {ranges(numbers)}")
    return " and ".join(parts)


def flag_name(flag: tuple[Pipe, Pipe, int]) -> str:
    return f"{flag[0].name}_{flag[1].name} id {flag[2]}"


def flag_call(function: str, flag: tuple[Pipe, Pipe, int]) -> str:
    return f"asc.{function}(asc.HardEvent.{flag[0].name}_{flag[1].name}, {flag[2]})"


def spans(name: str, bounds: np.ndarray, most: int = 4) -> str:
    """ "z[0:4], z[9]", for the start and end of each range of elements."""
    text = ", ".join(f"{name}[{start}{f':{end}' * (end > start + 1)}]" for start, end in bounds[:most].tolist())
    return text + (f" and {counted(len(bounds) - most, 'more range')}" if len(bounds) > most else "")


def indices(name: str, numbers: np.ndarray, most: int = 4) -> str:
    """The same, for sorted element numbers."""
    starts = np.flatnonzero(np.diff(numbers, prepend=numbers[:1] - 2) != 1)
    return spans(name, np.stack([numbers[starts], np.roll(numbers, 1)[np.roll(starts, -1)] + 1], 1), most)
