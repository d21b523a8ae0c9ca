"""Which core computes which tiles of the gradient, and where their sums lie.

Tiles lie on one grid, so that those of a row share their queries and those of a column their keys. Each core takes a
run of the visible ones in reading order, which leaves few cores with a part in any one sum.
"""

from collections import defaultdict, deque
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
FILL = 1.25  # tiles: the stages start one after another
Row = tuple[int, ...]


class Band(NamedTuple):
    """The queries or the keys of a tile: `rows` rows of each of `heads` heads."""

    sequence: int
    head: int
    heads: int
    row: int
    rows: int
    of_keys: bool = False


class Schedule(NamedTuple):
    cores: int
    starts: np.ndarray
    """Where each core's tasks begin; each task's strips, and the shared ones; and what differentiate_sink reads."""
    tasks: np.ndarray
    sums: int
    """How many floats they take."""


class Sums:
    """Where the bands' sums lie. One that cores share has a copy for each, and any other frees its room when done."""

    def __init__(self, problem: Problem, ahead: int, meetings: list[tuple[int, int, Band]]) -> None:
        """A meeting is a task, its core, and one of its bands."""
        self.widths = (
            {QUERY: problem.head_dim, QUERY_ROPE: problem.rope_dim},
            {KEY: problem.head_dim, VALUE: problem.value_dim, KEY_ROPE: problem.rope_dim},
        )
        self.cores, self.firsts, self.end = defaultdict[Band, list[int]](list), dict[Band, int](), 0
        for core, band in dict.fromkeys(meeting[1:] for meeting in meetings):
            self.cores[band].append(core)
        self.ends = {band: task for task, _, band in meetings if len(self.cores[band]) == 1}
        """The last task of each band that is not shared."""
        vacant = defaultdict[tuple[int, int], deque[tuple[int, int]]](deque)
        for task, core, band in meetings:
            rooms = vacant[core, size := self.size(band) * len(self.cores[band])]
            if band not in self.firsts:
                if band in self.ends and rooms and rooms[0][0] < task:
                    self.firsts[band] = rooms.popleft()[1]
                else:
                    self.firsts[band], self.end = self.end, self.end + size
            if self.ends.get(band) == task:  # V2 reads it after V1 of this later task
                rooms.append((task + ahead, self.firsts[band]))

    def size(self, band: Band) -> int:
        """Of one copy."""
        return sum(sums_size(band.heads * band.rows, width) for width in self.widths[band.of_keys].values())

    def of(self, band: Band, core: int) -> int:
        """Where a core's copy lies."""
        return self.firsts[band] + self.size(band) * self.cores[band].index(core)

    def strips(self, band: Band, floats: int) -> Iterator[Row]:
        """For add_up, each of at most so many floats."""
        at, copies, step = self.firsts.get(band, 0), len(self.cores[band]), self.size(band)
        for operand, width in self.widths[band.of_keys].items():
            for head in range(band.head, band.head + band.heads) if width else ():
                for top in range(0, band.rows, height := floats // align(width)):
                    rows = min(height, band.rows - top)
                    strip = Job(band.sequence, head, 1, band.row + top, rows, 0, 0, _word(at, step))
                    yield table_row(strip, 0, copies, operand)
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


def schedule(problem: Problem, rows: int, cols: int, ahead: int, floats: int, most_cores: int) -> Schedule:
    """For tiles of `rows` by `cols`, and strips of at most `floats`."""
    tiles, group, limits = (
        visible_tiles(problem, rows, cols),
        problem.heads // problem.kv_heads,
        problem.band().tolist(),
    )
    owners, _ = balance(problem, tiles, most_cores)
    pairs = [(_queries(tile), Band(tile.sequence, tile.head // group, 1, tile.col, tile.cols, True)) for tile in tiles]
    sums = Sums(problem, ahead, [(task, core, band) for task, core in enumerate(owners) for band in pairs[task]])

    cores, met = max(owners, default=0) + 1, set[tuple[Band, int]]()
    shares: list[list[Row]] = [[] for _ in range(cores)]
    strips: list[list[Row]] = []
    for task in sorted(range(len(tiles)), key=owners.__getitem__):
        tile, core, (queries, keys) = tiles[task], owners[task], pairs[task]
        flags = FIRST * ((queries, core) not in met) + NEW_KEYS * ((keys, core) not in met)
        flags += MASKED * is_masked(problem, tile, limits[tile.sequence])
        met |= {(queries, core), (keys, core)}
        places = _word(sums.of(queries, core), sums.of(keys, core))
        shares[core].append(table_row(tile._replace(part=places), tile.col, tile.cols, flags))
        strips.append([row for band in pairs[task] if sums.ends.get(band) == task for row in sums.strips(band, floats)])

    every_band = chain(
        map(_queries, jobs_of(problem, rows, limits)), _bands(problem.kv_lens, range(problem.kv_heads), cols, True)
    )
    strips.append([row for band in every_band if band not in sums.ends for row in sums.strips(band, floats)])
    sinks = [
        [table_row(Job(*band[:5], 0, 0), 0, 0, 0) for band in _bands(problem.q_lens, [head], rows // 2, False)]
        for head in range(problem.heads if problem.variant.sink else 0)
    ]

    starts = list(accumulate(map(len, [*shares, *strips]), initial=0))
    starts += [len(sinks), *accumulate(map(len, sinks), initial=starts[-1])]
    table = np.array([*chain(*shares, *strips, *sinks)], TASK_ROW).view(np.int64)
    return Schedule(cores, np.array(starts, np.int32), table, sums.end)


def _queries(job: Job) -> Band:
    return Band(job.sequence, job.head, job.heads, job.row, job.rows)


def _bands(lengths: np.ndarray, heads: Iterable[int], height: int, of_keys: bool) -> Iterator[Band]:
    for sequence, length in enumerate(lengths.tolist()):
        for head in heads:
            for row in range(0, length, height):
                yield Band(sequence, head, 1, row, min(height, length - row), of_keys)


def _word(low: int, high: int) -> int:
    """As read_sums reads it."""
    return low // UNIT | high // UNIT << 32
