"""The timing model's error on the tables that predict.py has filled in, as in docs/timing.md.

python benchmarks/timing_error.py PREDICTED.csv...
"""

import argparse
import csv
import itertools
import statistics
from collections import defaultdict
from collections.abc import Iterable
from pathlib import Path

Cells = dict[str, str]
TIED = 1.03
FAR = 0.3
PER_US = {"us": 1, "ticks_50MHz": 50}
KINDS = {
    **dict.fromkeys(("matmul", "batch_matmul", "matmul_gelu"), "matmul"),
    **dict.fromkeys(("rms_norm", "layer_norm"), "norms"),
    **{"softmax": "softmax", "transpose": "transpose"},
}


def judged(rows: Iterable[Cells]) -> list[Cells]:
    return [row for row in rows if row.get("trust", "A") in "AB" and row["chip"].startswith("910")]


def kind_of(row: Cells) -> str:
    if "program" in row:
        return "micro programs"
    if "variant" in row:
        return f"tuning, {row['source']}"
    if "q_heads" in row:
        return "attention, PTO's JIT" if row["source"] == "pto-isa-jit" else "attention, others"
    return KINDS.get(row["op"], "elementwise")


def errors(rows: Iterable[Cells]) -> dict[str, list[float | None]]:
    """By kind of row: predicted over measured, less 1. None where nothing is predicted."""
    kinds = defaultdict(list)
    for row in judged(rows):
        time = row["predicted_us"]
        kinds[kind_of(row)].append(float(time) / measured_us(row) - 1 if time else None)
    if tuning := [error for kind, found in kinds.items() if kind.startswith("tuning") for error in found]:
        kinds["tuning, all"] = tuning
    return kinds


def measured_us(row: Cells) -> float:
    return float(row["time_us"]) if "time_us" in row else float(row["value"]) / PER_US[row["unit"]]


def rankings(rows: Iterable[Cells]) -> dict[str, bool]:
    """For each pair of predicted variants that are not tied, the faster first: whether it is predicted to be."""
    variants = [row for row in judged(rows) if "variant" in row and row["predicted_us"]]
    return {
        f"{a['group']}: {a['variant']} before {b['variant']}": float(a["predicted_us"]) < float(b["predicted_us"])
        for a, b in itertools.permutations(variants, 2)
        if a["group"] == b["group"] and float(a["value"]) * TIED < float(b["value"])
    }


def report(rows: list[Cells]) -> None:
    print(f"| Rows | Predicted | Median error | Median bias | Off by over {FAR:.0%} |\n| --- | --- | --- | --- | --- |")
    for kind, found in errors(rows).items():
        if known := [error for error in found if error is not None]:
            middle = f"{statistics.median(map(abs, known)):.1%} | {statistics.median(known):+.1%}"
            print(f"| {kind} | {len(known)} of {len(found)} | {middle} | {sum(abs(e) > FAR for e in known)} |")
    if pairs := rankings(rows):
        covered = [bool(row["predicted_us"]) for row in judged(rows) if "variant" in row]
        print(f"\nTuning: {sum(covered)} of {len(covered)} rows predicted, and {sum(pairs.values())} of {len(pairs)}")
        print("pairs ranked rightly.", *(f"\nMissed {pair}" for pair, right in pairs.items() if not right))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("tables", type=Path, nargs="+")
    texts = [path.read_text(encoding="utf-8") for path in parser.parse_args().tables]
    report([row for text in texts for row in csv.DictReader(text.splitlines())])
