"""The shapes at which kernels break."""

import itertools
import math
import random
from bisect import bisect_left, bisect_right
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from npusim.isa.machine import MOST_ROWS

MOST_REPEATS = 255
LAPS = range(1, 10)  # a ring has at most 8 buffers, so the ninth tile of a core wraps any


def edges(sizes: range, tiles: Iterable[int], cores: int) -> list[int]:
    """The sizes on and either side of each boundary, in rising order.

    Powers of two cover the 32-byte block and the 256-byte repeat of every type, and the usual tiles.
    """
    sizes = sizes if sizes.step > 0 else sizes[::-1]
    marks = {times << power for times in (1, 3) for power in range(sizes[-1].bit_length())}
    marks |= {MOST_REPEATS * 64, MOST_REPEATS * 128, MOST_ROWS}
    for tile in tiles:
        marks |= {tile * lap * width for lap in LAPS for width in (1, cores)} | {tile * (cores - 1)}
    places = {0, 1, 2, len(sizes) - 2, len(sizes) - 1}
    for mark in marks:
        places |= set(range(bisect_left(sizes, mark) - 1, bisect_right(sizes, mark) + 1))
    return [sizes[place] for place in sorted(places) if 0 <= place < len(sizes)]


def combine(values: Mapping[str, Sequence[Any]], count: int, seed: int) -> list[dict[str, Any]]:
    """Every combination if there are at most `count`. Otherwise about so many, in which each value comes up evenly.

    The first and the last value of all parameters always come together, for the least and the most work.
    """
    lengths = [len(options) for options in values.values()]
    places: Iterable[tuple[int, ...]] = itertools.product(*map(range, lengths))
    if math.prod(lengths) > count:
        shuffle, count = random.Random(seed).sample, max(count, *lengths)
        columns = [[place for _ in range(0, count, n) for place in shuffle(range(n), n)][:count] for n in lengths]
        places = sorted({(0,) * len(lengths), tuple(n - 1 for n in lengths), *zip(*columns, strict=True)})
    return [{name: values[name][place] for name, place in zip(values, row, strict=True)} for row in places]
