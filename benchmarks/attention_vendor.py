"""Our kernel's simulated time on a 910B2 beside the measured time of the vendor's: a prediction beside a measurement.

python benchmarks/attention_vendor.py ../shared/calibration/attention.csv
"""

import argparse
import csv
import statistics
from pathlib import Path

import npusim
from npusim.kernels import flash_attention
from npusim.layouts.arrays import parse_dtype

TARGET = 1.25
SIZES = ("batch", "q_heads", "kv_heads", "sq", "skv", "head_dim")
GROUPS = {"decode, Sq up to 4": range(5), "Sq from 5 to 511": range(5, 512), "Sq of 512 and more": range(512, 1 << 30)}


def simulate(row: dict[str, str]) -> float:
    """With the default tiling, from an empty L2."""
    batch, heads, kv_heads, queries, keys, head_dim = (int(row[name]) for name in SIZES)
    q = npusim.placeholder((batch, queries, heads, head_dim), parse_dtype(row["dtype"]))
    k, v = (npusim.placeholder((batch, keys, kv_heads, head_dim), q.dtype) for _ in "kv")
    with npusim.Device("Ascend910B2", check=False, values=False) as device:
        flash_attention(q, k, v, layout="BSND", causal=row["causal"] == "1")
    return device.runs[-1].time_us or 0.0


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("table", type=Path, help="published timings, in the form of attention.csv")
    with parser.parse_args().table.open(newline="", encoding="utf-8") as file:
        rows = [row for row in csv.DictReader(file) if row["chip"] == "910B2" and not row["kernel"].startswith("pto")]
    for group, queries in GROUPS.items():
        ratios = []
        for row in (row for row in rows if int(row["sq"]) in queries):
            ours, vendor = simulate(row), float(row["time_us"])
            ratios.append(ours / vendor)
            shape = "B{} N{}/{} S{}x{} D{}".format(*(row[name] for name in SIZES)) + " causal" * (row["causal"] == "1")
            print(f"  {shape:42}{ours:9.1f} us simulated{vendor:9.1f} us measured{ratios[-1]:7.2f}", flush=True)
        if ratios:
            print(f"{group}: median {statistics.median(ratios):.2f}, worst {max(ratios):.2f}, of {len(ratios)} rows\n")
    print(f"The target is a median of at most {TARGET} in the first group and the last.")


if __name__ == "__main__":
    main()
