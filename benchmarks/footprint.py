"""How long the command takes to start and to search, and the memory of a long run. docs/performance.md has the method.

python benchmarks/footprint.py
"""

import json
import os
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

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
        print(f"The first `npusim attention` ever       {run('attention', cache)[0]:6.1f} s   under 20", flush=True)
        later = {"run of the demo, with its plot": (f"attention --plot {cache}/p.png", 3), "`--help`": ("--help", 0.5)}
        for what, (flags, target) in later.items():
            seconds = statistics.median(run(flags, cache)[0] for _ in range(7))
            print(f"{f'A later {what}':40}{seconds:6.2f} s   under {target}", flush=True)
        found = Path(cache, "search.json")
        seconds, _ = run(f"tune attention --heads 8 --seq 2048 --json {found}", cache)
        ended = sum(candidate["status"] == "ok" for candidate in json.loads(found.read_text())["candidates"])
        print(f"Search at N8 S2048, candidates a minute {60 * ended / seconds:6.0f}     at least 200", flush=True)
        seconds, resident = run(f"attention --heads {HEADS} --seq {SEQ} --head-dim {DIM}", cache)
    beyond = (resident - 4 * HEADS * SEQ * DIM * 2) / 1e9
    print(f"B1 N{HEADS} S{SEQ} D{DIM} checked and compared in {seconds:.0f} s: {beyond:.2f} GB beyond its tensors")


if __name__ == "__main__":
    main()
