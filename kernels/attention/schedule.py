"""Which core computes which tiles: hidden ones are left out, and the rest balanced by their estimated time."""

import heapq
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from npusim.kernels.arithmetic import align, ceil_div
from npusim.kernels.attention.params import FIRST, LAST, MASKED, TASK_ROW, Dropout, Mask
from npusim.kernels.attention.problem import Problem
from npusim.kernels.attention.tiling import Sizes

# Rough cycles, which only need to rank plans.
TASK_CYCLES, MERGE_CYCLES, PART_CYCLES, PART_ROW_CYCLES = 1000, 4000, 600, 20
LEAST_PART = 256  # keys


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
    starts: np.ndarray
    """Where each core's tasks begin, then where the merges begin and end."""
    tasks: np.ndarray
    parts: int

    @property
    def cores(self) -> int:
        return len(self.starts) - 2


def schedule(problem: Problem, sizes: Sizes, cores: int, splits: int | None) -> Schedule:
    band = problem.band().tolist()
    whole = list(_jobs(problem, sizes, band))
    longest = max(job.cols for job in whole)
    if splits:
        limits = [align(ceil_div(longest, splits))]
    else:
        limits = [longest]
        if sum(job.cols for job in whole) < 4 * cores * longest:  # else there is enough to balance already
            limits += [n for ways in (2, 3, 4, 6, 8, 12, cores) if (n := align(longest // ways, 128)) >= LEAST_PART]

    plans = []
    for limit in limits:
        jobs, merges = _split(whole, limit)
        cycles, shares = _balance(problem, sizes, jobs, cores)
        if merges:
            per_merge = max(job.cols * (PART_CYCLES + PART_ROW_CYCLES * job.heads * job.rows) for job in merges)
            cycles += MERGE_CYCLES + ceil_div(len(merges), len(shares)) * per_merge
        plans.append((cycles, shares, merges))
    _, shares, merges = min(plans, key=lambda plan: plan[0])

    mask_from = np.broadcast_to(problem.mask_from, problem.batch).tolist()
    starts, tasks = [0], list[tuple[int, ...]]()
    for share in shares:
        for job in share:
            tasks += _tasks(problem, job, sizes.cols, band[job.sequence], mask_from[job.sequence])
        starts.append(len(tasks))
    tasks += [_row(job, job.col, job.cols, 0) for job in merges]
    table = np.array(tasks, TASK_ROW).view(np.int64)
    return Schedule(np.array([*starts, len(tasks)], np.int32), table, sum(job.cols for job in merges))


def _jobs(problem: Problem, sizes: Sizes, band: list[list[int]]) -> Iterator[Job]:
    group = problem.heads // problem.kv_heads
    grain = 8 if problem.variant.dropout is Dropout.ALIGNED else 1
    for sequence, (queries, keys) in enumerate(zip(problem.q_lens.tolist(), problem.kv_lens.tolist(), strict=True)):
        left, right, prefix = band[sequence]
        stacked = max(sizes.rows // max(queries, 1), 1)
        for kv_head in range(problem.kv_heads):
            for member in range(0, group, stacked):
                head, heads = kv_head * group + member, min(stacked, group - member)
                for row in range(0, queries, sizes.rows):
                    rows = min(sizes.rows, queries - row)
                    first = max(row + left, 0) // grain * grain
                    end = min(-(-max(row + rows + right, prefix) // grain) * grain, keys)
                    yield Job(sequence, head, heads, row, rows, first, max(end - first, 0))


def _split(whole: list[Job], limit: int) -> tuple[list[Job], list[Job]]:
    """Jobs of at most `limit` keys, and for each job that was cut a merge, whose `cols` counts its parts."""
    jobs, merges, parts = list[Job](), list[Job](), 0
    for job in whole:
        if job.cols <= limit:
            jobs.append(job)
            continue
        step = align(ceil_div(job.cols, ceil_div(job.cols, limit)))
        cuts = range(0, job.cols, step)
        merges.append(job._replace(cols=len(cuts), part=parts))
        jobs += [
            job._replace(col=job.col + cut, cols=min(step, job.cols - cut), part=parts + index)
            for index, cut in enumerate(cuts)
        ]
        parts += len(cuts)
    return jobs, merges


def _balance(problem: Problem, sizes: Sizes, jobs: list[Job], cores: int) -> tuple[float, list[list[Job]]]:
    """Give the longest job left to the least busy core, until none is left."""
    width, itemsize = problem.head_dim + problem.rope_dim + problem.value_dim, problem.dtype.itemsize

    def cycles(job: Job) -> float:
        rows = job.heads * job.rows
        cube, vector, memory = rows * width * itemsize**2 / 16384, rows / 16, width * itemsize / 64
        return TASK_CYCLES * (1 + job.cols // sizes.cols) + job.cols * max(cube, vector, memory)

    shares: list[list[Job]] = [[] for _ in range(min(cores, len(jobs)))]
    loads = [(0.0, core) for core in range(len(shares))]
    for job in sorted(jobs, key=cycles, reverse=True):
        load, core = loads[0]
        shares[core].append(job)
        heapq.heapreplace(loads, (load + cycles(job), core))
    return max(loads)[0], [sorted(share) for share in shares]  # in order, cores meet the same keys in L2


def _tasks(problem: Problem, job: Job, tile_cols: int, band: list[int], mask_from: int) -> Iterator[tuple[int, ...]]:
    left, right, prefix = band
    full_mask = problem.variant.mask not in (Mask.NONE, Mask.COMPRESSED)
    end = job.col + job.cols
    border = min(max(mask_from, job.col), end)  # no tile lies half under the mask
    cuts = [*range(job.col, border, tile_cols), *range(border, end, tile_cols)] or [job.col]
    for col, stop in zip(cuts, [*cuts[1:], end], strict=True):
        on_edge = stop > max(job.row + right + 1, prefix) or col < job.row + job.rows - 1 + left
        masked = col >= mask_from if full_mask else on_edge
        flags = FIRST * (col == job.col) + LAST * (stop == end) + MASKED * masked
        yield _row(job, col, stop - col, flags)


def _row(job: Job, col: int, cols: int, flags: int) -> tuple[int, ...]:
    return job.sequence, job.head, job.row, col, job.heads, job.rows, cols, flags, job.part
