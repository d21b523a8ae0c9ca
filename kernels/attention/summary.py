"""What a launch of attention was asked to compute, and how it was cut up."""

from collections import Counter
from dataclasses import asdict, dataclass
from typing import Any
from weakref import WeakKeyDictionary

import numpy as np

from npusim.kernels.attention.problem import Problem
from npusim.kernels.attention.tiling import Tiling
from npusim.runtime import Run


@dataclass(frozen=True)
class Summary:
    tiling: Tiling
    """With nothing left open."""
    sequences: Counter[tuple[int, ...]]
    """By their queries, keys and band."""
    flops_per_score: int
    """Over all heads."""
    itemsize: int

    @classmethod
    def of(cls, problem: Problem, tiling: Tiling) -> "Summary":
        sequences = np.column_stack([problem.q_lens, problem.kv_lens, problem.band()]).tolist()
        terms = problem.head_dim + problem.rope_dim + problem.value_dim
        return cls(tiling, Counter(map(tuple, sequences)), 2 * problem.heads * terms, problem.dtype.itemsize)

    @property
    def flops(self) -> int:
        """Of the products, for the scores inside the band. What a full mask hides is counted."""
        scores = 0
        for (queries, keys, left, right, prefix), count in self.sequences.items():
            rows = np.arange(queries)
            first, end = (rows + left).clip(0, keys), np.maximum(rows + right + 1, prefix).clip(0, keys)
            scores += count * int((end - first).clip(0).sum())
        return scores * self.flops_per_score

    def figures(self, run: Run) -> dict[str, Any]:
        """As JSON. The rates are None where the launch has no time."""
        macs = run.chip.timing["cube"]["macs"] / (4 if self.itemsize == 4 else 1)
        flops, peak = self.flops, 2 * macs * run.chip.cube_cores * run.chip.mhz * 1e-6
        tflops = flops / run.time_us * 1e-6 if run.time_us else None
        rates = {"tflops": tflops, "peak_tflops": peak, "share_of_peak": tflops and tflops / peak}
        return {"tiling": asdict(self.tiling), "flops": flops, **rates}


SUMMARIES = WeakKeyDictionary[Run, Summary]()
"""Of each launch that finished, for as long as its Run lives."""
