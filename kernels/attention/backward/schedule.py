"""Which core computes which tiles of the gradient, and where their sums lie.

Tiles lie on one grid, so that those of a row share their queries and those of a column their keys. Each core takes a
run of the visible ones in reading order, which leaves few cores with a part in any one sum.
"""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from itertools import accumulate, chain
from typing import NamedTuple

import numpy as np

from npusim.kernels.arithmetic import align
from npusim.kernels.attention.backward.sums import NEW_KEYS, UNIT, sums_size
from npusim.kernels.attention.params import FIRST, KEY, KEY_ROPE, MASKED, QUERY, QUERY_ROPE, TASK_ROW, VALUE
from npusim.kernels.attention.problem import Problem
from npusim.kernels.attention.schedule import Job, is_masked, jobs_of, table_row

# The estimate, in cycles. It only has to balance the cores and rank the tiles.
TASK, OWN_BYTES, SHARED_BYTES = 1500, 170, 2160
FILL = 2.5  # tiles: the stages start one after another, and large slots crowd the inputs out of L2
Row = tuple[int, ...]


class Band(NamedTuple):
    """The queries or the keys of a tile: `rows` rows of each of `heads` heads."""

    sequence: int
    head: int
    heads: int
    row: int
    rows: int


class Schedule(NamedTuple):
    cores: int
    starts: np.ndarray
    """Where each core's tasks begin; then each gradient's strips; then what differentiate_sink reads."""
    tasks: np.ndarray
    sums: int
    """How many floats they take."""


class Sums:
    """Those of all queries, or of all keys: for each band, a copy for each core that meets it."""

    def __init__(self, widths: dict[int, int], start: int, meetings: Iterable[tuple[Band, int]]) -> None:
        self.widths, self.cores = widths, defaultdict[Band, list[int]](list)
        for band, core in dict.fromkeys(meetings):
            self.cores[band].append(core)
        sizes = (self.size(band) * len(cores) for band, cores in self.cores.items())
        *firsts, self.end = accumulate(sizes, initial=start)
        self.firsts = dict(zip(self.cores, firsts, strict=True))

    def size(self, band: Band) -> int:
        """Of one copy."""
        return sum(sums_size(band.heads * band.rows, width) for width in self.widths.values())

    def of(self, band: Band, core: int) -> int:
        """Where a core's copy lies."""
        return self.firsts[band] + self.size(band) * self.cores[band].index(core)

    def strips(self, band: Band, floats: int) -> Iterator[tuple[int, Row]]:
        """Each operand with rows for add_up, of at most so many floats."""
        at, copies, step = self.firsts.get(band, 0), len(self.cores.get(band, ())), self.size(band)
        for operand, width in self.widths.items():
            for head in range(band.head, band.head + band.heads) if width else ():
                for top in range(0, band.rows, height := floats // align(width)):
                    rows = min(height, band.rows - top)
                    strip = Job(band.sequence, head, 1, band.row + top, rows, 0, 0, _word(at, step))
                    yield operand, table_row(strip, 0, copies, 0)
                    at += sums_size(rows, width)


def visible_tiles(problem: Problem, rows: int, cols: int) -> list[Job]:
    """In reading order."""
    keys = problem.kv_lens.tolist()
    return [
        job._replace(col=col, cols=min(cols, keys[job.sequence] - col))
        for job in jobs_of(problem, rows, problem.band().tolist())
        for col in range(job.col // cols * cols, job.col + job.cols if job.cols else 0, cols)
    ]


def balance(problem: Problem, tiles: list[Job], most_cores: int) -> tuple[list[int], float]:
    """The core of each tile, and the cycles that the slowest will take."""
    if not tiles:
        return [], 0.0
    cores, size = min(most_cores, len(tiles)), problem.dtype.itemsize
    rows, cols = np.array([(tile.heads * tile.rows, tile.cols) for tile in tiles]).T
    both, value = problem.head_dim + problem.rope_dim, problem.value_dim
    loaded = size * (2 * rows * (both + value) + cols * (2 * both + value))
    moved = rows * cols * (16 + 4 * size) + loaded + 4 * (rows * both + cols * (both + value))
    cycles = TASK + moved * max(1 / OWN_BYTES, cores / SHARED_BYTES)
    shares = (np.cumsum(cycles) - cycles / 2) * cores // cycles.sum()
    owners = np.unique(shares, return_inverse=True)[1]
    return owners.tolist(), float(np.bincount(owners, cycles).max() + FILL * cycles.max())


def schedule(problem: Problem, rows: int, cols: int, floats: int, most_cores: int) -> Schedule:
    """For tiles of `rows` by `cols`, and strips of at most `floats`."""
    tiles, group, bands = visible_tiles(problem, rows, cols), problem.heads // problem.kv_heads, problem.band().tolist()
    owners, _ = balance(problem, tiles, most_cores)
    queries = [Band(*tile[:5]) for tile in tiles]
    keys = [Band(tile.sequence, tile.head // group, 1, tile.col, tile.cols) for tile in tiles]
    query_sums = Sums({QUERY: problem.head_dim, QUERY_ROPE: problem.rope_dim}, 0, zip(queries, owners, strict=True))
    key_widths = {KEY: problem.head_dim, VALUE: problem.value_dim, KEY_ROPE: problem.rope_dim}
    key_sums = Sums(key_widths, query_sums.end, zip(keys, owners, strict=True))

    cores, begun = max(owners, default=0) + 1, set[int]()
    shares: list[list[Row]] = [[] for _ in range(cores)]
    for tile, core, query_band, key_band in zip(tiles, owners, queries, keys, strict=True):
        query_at, key_at = query_sums.of(query_band, core), key_sums.of(key_band, core)
        flags = FIRST * (query_at not in begun) + NEW_KEYS * (key_at not in begun)
        flags += MASKED * is_masked(problem, tile, bands[tile.sequence])
        shares[core].append(table_row(tile._replace(part=_word(query_at, key_at)), tile.col, tile.cols, flags))
        begun |= {query_at, key_at}

    strips: dict[int, list[Row]] = {operand: [] for operand in (QUERY, KEY, VALUE, QUERY_ROPE, KEY_ROPE)}
    for operand, strip in chain(
        *(query_sums.strips(Band(*job[:5]), floats) for job in jobs_of(problem, rows, bands)),
        *(key_sums.strips(band, floats) for band in _bands(problem.kv_lens, range(problem.kv_heads), cols)),
    ):
        strips[operand].append(strip)
    sinks = [
        [table_row(Job(*band, 0, 0), 0, 0, 0) for band in _bands(problem.q_lens, [head], rows // 2)]
        for head in range(problem.heads if problem.variant.sink else 0)
    ]

    starts = list(accumulate(map(len, [*shares, *strips.values()]), initial=0))
    starts += [len(sinks), *accumulate(map(len, sinks), initial=starts[-1])]
    table = np.array([*chain(*shares, *strips.values(), *sinks)], TASK_ROW).view(np.int64)
    return Schedule(cores, np.array(starts, np.int32), table, key_sums.end)


def _bands(lengths: np.ndarray, heads: Iterable[int], height: int) -> Iterator[Band]:
    for sequence, length in enumerate(lengths.tolist()):
        for head in heads:
            for row in range(0, length, height):
                yield Band(sequence, head, 1, row, min(height, length - row))


def _word(low: int, high: int) -> int:
    """As read_sums reads it."""
    return low // UNIT | high // UNIT << 32
