"""Which core computes which tiles: hidden ones are left out, and the rest balanced by their estimated time."""

import functools
import heapq
import math
from collections import Counter
from collections.abc import Iterator
from contextlib import suppress
from typing import NamedTuple

import numpy as np

from npusim.chips import Chip
from npusim.kernels.arithmetic import align, ceil_div
from npusim.kernels.attention.estimate import Estimate
from npusim.kernels.attention.params import FIRST, LAST, MASKED, TASK_ROW, Dropout, Mask
from npusim.kernels.attention.problem import Problem
from npusim.kernels.attention.tiling import USUAL_ROW, Shortage, Sizes, Tiling, fit, tiles

LEAST_PART = 128  # keys
PLENTY = 8  # jobs for each core
MOST_PARTS = 32  # for each core: under 4 longest jobs of work are cut 4 ways, and a cut at most doubles the count
MARGIN = 1.12  # a smaller tile makes more instructions, so it must win by more than the estimate errs


class Job(NamedTuple):
    """Some queries against a run of keys. One core does it, tile after tile."""

    sequence: int
    head: int
    heads: int
    row: int
    rows: int
    col: int
    cols: int
    part: int = -1


class Schedule(NamedTuple):
    sizes: Sizes
    starts: np.ndarray
    """Where each core's tasks begin, then where the merges begin and end."""
    tasks: np.ndarray
    parts: int
    splits: int
    """The most parts of one job."""

    @property
    def cores(self) -> int:
        return len(self.starts) - 2


def schedule(problem: Problem, tiling: Tiling, chip: Chip) -> Schedule:
    """What the tiling leaves open is chosen by the estimate."""
    band, cores = problem.band().tolist(), min(tiling.cores or chip.cube_cores, chip.cube_cores)
    sizes, limit = _choose(problem, tiling, chip, band, cores)
    jobs, merges = _split(list(jobs_of(problem, sizes.rows, band)), limit)
    shares = _balance(_estimate(problem, sizes.cols, min(cores, len(jobs))), jobs)
    mask_from = np.broadcast_to(problem.mask_from, problem.batch).tolist()
    starts, tasks = [0], list[tuple[int, ...]]()
    for own in shares:
        for job in own:
            tasks += _tasks(problem, job, sizes.cols, band[job.sequence], mask_from[job.sequence])
        starts.append(len(tasks))
    tallest = (sizes.vector.slice - 16) // (2 + align(problem.value_dim))  # one part's rows fit a slice
    for job in merges:
        share = ceil_div(job.heads * job.rows, 2)
        height = min(ceil_div(share, max(len(shares) // len(merges), 1)), tallest)
        tasks += [table_row(job, top, job.cols, height) for top in range(0, share, height)]
    table = np.array(tasks, TASK_ROW).view(np.int64)
    parts = [job.cols for job in merges]
    return Schedule(sizes, np.array([*starts, len(tasks)], np.int32), table, sum(parts), max(parts, default=1))


def _estimate(problem: Problem, cols: int, cores: int) -> Estimate:
    width = problem.head_dim + problem.rope_dim + problem.value_dim
    return Estimate(width, problem.value_dim, problem.dtype.itemsize, cols, cores)


def _choose(problem: Problem, tiling: Tiling, chip: Chip, band: list[list[int]], cores: int) -> tuple[Sizes, int]:
    """The sizes of the best tile that fits, and the most keys of a job."""
    ranked = []
    heights, widths = tiles(problem, tiling)
    for rows in heights:
        whole = Counter((job.heads * job.rows, job.cols) for job in jobs_of(problem, rows, band))
        for limit in _limits(whole, cores, tiling.splits):
            jobs, merges = Counter[tuple[int, int]](), Counter[tuple[int, int]]()
            for (stacked, keys), count in whole.items():
                cuts = _cuts(keys, limit)
                jobs[stacked, min(cuts.step, keys)] += count * (len(cuts) - 1)
                jobs[stacked, keys - cuts[-1]] += count
                merges[stacked, len(cuts)] += count * (len(cuts) > 1)
            jobs, merges = +jobs, +merges
            for cols in widths:
                cycles = _estimate(problem, cols, min(cores, jobs.total())).launch(jobs, merges)
                small = rows < heights[0] or cols < min(widths[0], USUAL_ROW // problem.dtype.itemsize)
                ranked.append((cycles * (MARGIN if small else 1), rows, cols, limit))
        if whole.total() > PLENTY * cores:  # smaller tiles could only serve to fit
            ranked += [(math.inf, lower, widths[-1], limit) for lower in heights[heights.index(rows) + 1 :]]
            break
    for _, rows, cols, limit in sorted(ranked, key=lambda choice: choice[0]):
        with suppress(Shortage):
            return fit(problem, rows, cols, tiling, chip), limit
    return fit(problem, min(heights[-1], tiling.rows or 16), widths[-1], tiling, chip), limit


def _limits(whole: Counter[tuple[int, int]], cores: int, splits: int | None) -> list[int]:
    longest = max(max(keys for _, keys in whole), 1)
    if splits:
        return [align(ceil_div(longest, splits))]
    if sum(keys * count for (_, keys), count in whole.items()) >= 4 * cores * longest:  # enough to balance already
        return [longest]
    ways = {2, 3, 4, cores // (2 * whole.total()), cores // whole.total(), ceil_div(2 * cores, whole.total())} - {0, 1}
    return [longest] + [limit for way in sorted(ways) if (limit := align(ceil_div(longest, way))) >= LEAST_PART]


def _cuts(keys: int, limit: int) -> range:
    """Where the parts of a job start."""
    return range(0, keys, align(ceil_div(keys, ceil_div(keys, limit)))) if keys > limit else range(0, 1, keys + 1)


def jobs_of(problem: Problem, tile_rows: int, band: list[list[int]]) -> Iterator[Job]:
    group = problem.heads // problem.kv_heads
    grain = 8 if problem.variant.dropout is Dropout.ALIGNED else 1
    for sequence, (queries, keys) in enumerate(zip(problem.q_lens.tolist(), problem.kv_lens.tolist(), strict=True)):
        left, right, prefix = band[sequence]
        stacked = max(tile_rows // max(queries, 1), 1)
        for kv_head in range(problem.kv_heads):
            for member in range(0, group, stacked):
                head, heads = kv_head * group + member, min(stacked, group - member)
                for row in range(0, queries, tile_rows):
                    rows = min(tile_rows, queries - row)
                    first = max(row + left, 0) // grain * grain
                    end = min(-(-max(row + rows + right, prefix) // grain) * grain, keys)
                    yield Job(sequence, head, heads, row, rows, first, max(end - first, 0))
        for row in range(queries, problem.padded_rows, tile_rows):
            for head in range(problem.heads):
                yield Job(sequence, head, 1, row, min(tile_rows, problem.padded_rows - row), 0, 0)


def _split(whole: list[Job], limit: int) -> tuple[list[Job], list[Job]]:
    """Jobs of at most `limit` keys, and for each job that was cut a merge, whose `cols` counts its parts."""
    jobs, merges, parts = list[Job](), list[Job](), 0
    for job in whole:
        if job.cols <= limit:
            jobs.append(job)
            continue
        cuts = _cuts(job.cols, limit)
        merges.append(job._replace(cols=len(cuts), part=parts))
        jobs += [
            job._replace(col=job.col + cut, cols=min(cuts.step, job.cols - cut), part=parts + index)
            for index, cut in enumerate(cuts)
        ]
        parts += len(cuts)
    return jobs, merges


def _balance(estimate: Estimate, jobs: list[Job]) -> list[list[Job]]:
    """Give the longest job left to the least busy core, until none is left."""
    cycles = functools.cache(estimate.job)
    shares: list[list[Job]] = [[] for _ in range(estimate.cores)]
    loads = [(0.0, core) for core in range(estimate.cores)]
    for job in sorted(jobs, key=lambda job: cycles(job.heads * job.rows, job.cols), reverse=True):
        load, core = loads[0]
        shares[core].append(job)
        heapq.heapreplace(loads, (load + cycles(job.heads * job.rows, job.cols), core))
    return [sorted(share) for share in shares]  # in order, cores meet the same keys in L2


def _tasks(problem: Problem, job: Job, tile_cols: int, band: list[int], mask_from: int) -> Iterator[tuple[int, ...]]:
    end = job.col + job.cols
    border = min(max(mask_from, job.col), end)  # no tile lies half under the mask
    cuts = [*range(job.col, border, tile_cols), *range(border, end, tile_cols)] or [job.col]
    for col, stop in zip(cuts, [*cuts[1:], end], strict=True):
        masked = is_masked(problem, job._replace(col=col, cols=stop - col), band, mask_from)
        flags = FIRST * (col == job.col) + LAST * (stop == end) + MASKED * masked
        yield table_row(job, col, stop - col, flags)


def is_masked(problem: Problem, tile: Job, band: list[int], mask_from: int = 0) -> bool:
    """Whether some of its scores may be hidden."""
    if problem.variant.mask not in (Mask.NONE, Mask.COMPRESSED):
        return tile.col >= mask_from
    left, right, prefix = band
    return tile.col + tile.cols > max(tile.row + right + 1, prefix) or tile.col < tile.row + tile.rows - 1 + left


def table_row(job: Job, col: int, cols: int, flags: int) -> tuple[int, ...]:
    return job.sequence, job.head, job.row, col, job.heads, job.rows, cols, flags, job.part
