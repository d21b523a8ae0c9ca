"""The default tiling of attention beside the best that `npusim tune attention` finds.

python benchmarks/attention_tiling.py
"""

import json
import subprocess
import sys
import tempfile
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
    print("| Shape | Default | Best | Slower by | Best tiling |\n|" + " --- |" * 5)
    for shape in SHAPES:
        with tempfile.TemporaryDirectory() as folder:
            file = Path(folder, "tuning.json")
            command = [sys.executable, "-m", "npusim", "tune", "attention", *shape.split(), "--json", str(file)]
            subprocess.run(command, check=True, capture_output=True)
            tuning = json.loads(file.read_text())
        default, best = tuning["default_time_us"], tuning["best_time_us"]
        tiling = ",".join(f"{name}={value}" for name, value in tuning["best"].items() if value is not None)
        cells = (
            f"`{shape}`",
            f"{default:.1f} us",
            f"{best:.1f} us",
            f"{default / best - 1:.1%}",
            tiling or "the default",
        )
        print(f"| {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    main()
