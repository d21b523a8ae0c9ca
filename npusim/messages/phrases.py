"""Counts, ranges and lists in English. Templates have them as filters."""

from collections.abc import Callable, Iterable, Sequence
from typing import Any

from npusim.isa.machine import CROSS_FLAGS
from npusim.isa.stream import CoreName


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


FILTERS: dict[str, Callable[..., str]] = {
    "n": "{:,}".format,
    "counted": counted,
    "cores": cores,
    "core": lambda name: cores([name]),
    "counter": lambda flag_id: f"flag {flag_id}" if flag_id < CROSS_FLAGS else "the software barrier",
    "flag": lambda flag: "{}_{} id {}".format(*flag),
}
