"""How long the command takes to start, and the memory of a long run. docs/performance.md has the method.

python benchmarks/footprint.py
"""

import os
import statistics
import subprocess
import sys
import tempfile
import time

HEADS, SEQ, DIM = 8, 8192, 128


def run(flags: str, cache: str) -> tuple[float, int]:
    """Seconds, and the most bytes that were resident."""
    start, command = time.perf_counter(), [sys.executable, "-m", "npusim", *flags.split()]
    child = subprocess.Popen(command, stdout=subprocess.DEVNULL, env=os.environ | {"NUMBA_CACHE_DIR": cache})
    _, status, usage = os.wait4(child.pid, 0)
    assert status == 0, flags
    return time.perf_counter() - start, usage.ru_maxrss * 1024


def main() -> None:
    with tempfile.TemporaryDirectory() as cache:
        print(f"The first `npusim attention` ever   {run('attention', cache)[0]:6.1f} s   under 30", flush=True)
        for flags, target in (("attention", 3), ("--help", 0.5)):
            seconds = statistics.median(run(flags, cache)[0] for _ in range(5))
            print(f"{f'A later `npusim {flags}`':36}{seconds:6.2f} s   under {target}", flush=True)
        seconds, resident = run(f"attention --heads {HEADS} --seq {SEQ} --head-dim {DIM}", cache)
    beyond = (resident - 4 * HEADS * SEQ * DIM * 2) / 1e9
    print(f"B1 N{HEADS} S{SEQ} D{DIM} checked and compared in {seconds:.0f} s: {beyond:.2f} GB beyond its tensors")


if __name__ == "__main__":
    main()
