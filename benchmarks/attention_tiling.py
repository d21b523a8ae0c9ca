"""The default tiling of attention beside the best that `npusim tune attention` finds, and how fast that search is.

python benchmarks/attention_tiling.py
"""

import json
import subprocess
import sys
import tempfile
import time
from pathlib import Path

SHAPES = [
    "--heads 8 --seq 2048",
    "--heads 2 --seq 1024",
    "--batch 2 --heads 16 --seq 512 --causal",
    "--heads 12 --seq 1500 --head-dim 64",
    "--batch 4 --heads 8 --seq 128 --dtype bf16",
    "--heads 8 --kv-heads 2 --seq 1024 --head-dim 256 --causal",
    "--batch 8 --heads 32 --kv-heads 8 --seq 1 --kv-seq 4096",
    "--heads 8 --kv-heads 1 --seq 4 --kv-seq 16384",
    "--heads 4 --seq 777 --head-dim 80 --dtype fp32",
    "--heads 8 --layout TND --seq-lens 700,30,1200,256 --causal",
]


def main() -> None:
    print("| Shape | Default | Best | Slower by | Best tiling | Candidates a minute |\n|" + " --- |" * 6)
    for shape in SHAPES:
        with tempfile.TemporaryDirectory() as folder:
            start, file = time.perf_counter(), Path(folder, "tuning.json")
            command = [sys.executable, "-m", "npusim", "tune", "attention", *shape.split(), "--json", str(file)]
            subprocess.run(command, check=True, capture_output=True)
            minutes, tuning = (time.perf_counter() - start) / 60, json.loads(file.read_text())
        default, best = tuning["default_time_us"], tuning["best_time_us"]
        ended = sum(candidate["status"] == "ok" for candidate in tuning["candidates"])
        tiling = ",".join(f"{name}={value}" for name, value in tuning["best"].items() if value is not None)
        cells = (
            f"`{shape}`",
            f"{default:.1f} us",
            f"{best:.1f} us",
            f"{default / best - 1:.1%}",
            tiling or "the default",
        )
        print(f"| {' | '.join(cells)} | {ended / minutes:.0f} |", flush=True)


if __name__ == "__main__":
    main()
