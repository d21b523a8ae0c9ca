"""A rough time for one way of cutting attention up. It only has to rank them, and is fitted to tiling searches."""

import heapq
from collections import Counter
from typing import NamedTuple

# Cycles.
TASK, OUTPUT_ROW, SCORE, CORE_START = 290, 14, 0.063, 62
LAUNCH, BARRIER, MERGE, PART, PART_ROW = 5300, 970, 2600, 200, 8
OWN_BYTES, SHARED_BYTES = 86, 5200  # a cycle: into one cube core, and through L2
FILL = 1.3  # of the first tile's time: its four stages come one after another
UNHIDDEN = 0.13  # of the stages beside the slowest


class Estimate(NamedTuple):
    width: int
    """Of a key and a value together."""
    value_dim: int
    itemsize: int
    tile_cols: int
    cores: int

    def job(self, rows: int, keys: int) -> float:
        size = self.itemsize
        stages = (
            max(rows, 16) * self.width * size**2 / 16384,
            rows * SCORE,
            (self.width + rows) * size / OWN_BYTES,
            (self.width * size + rows * (8 + 2 * size)) * self.cores / SHARED_BYTES,
        )
        per_key = (slowest := max(stages)) + UNHIDDEN * (sum(stages) - slowest)
        return max(-(-keys // self.tile_cols), 1) * (TASK + OUTPUT_ROW * rows * self.value_dim / 128) + keys * per_key

    def launch(self, jobs: Counter[tuple[int, int]], merges: Counter[tuple[int, int]]) -> float:
        """`jobs` are counted by their rows and keys, and `merges` by their rows and parts."""
        costs, loads = sorted(((self.job(*job), job) for job in jobs), reverse=True), [0.0] * self.cores
        rows, keys = costs[0][1]
        cycles = LAUNCH + CORE_START * self.cores + FILL * self.job(rows, min(keys, self.tile_cols))
        for cost, job in costs:
            rounds, rest = divmod(jobs[job], self.cores)
            cycles += rounds * cost
            for _ in range(rest):
                heapq.heapreplace(loads, loads[0] + cost)
        if merges:
            sharers = max(self.cores // merges.total(), 1)
            each = max(parts * (PART + PART_ROW * rows / sharers * self.value_dim / 128) for rows, parts in merges)
            cycles += BARRIER + -(-merges.total() // self.cores) * (MERGE + each)
        return cycles + max(loads)
