"""How fast Ascend C is compiled and run. docs/performance.md has the method.

python benchmarks/cpp_speed.py [edit] [unchanged] [--rounds 5]
"""

import argparse
import random
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

PROGRAM = Path(__file__).with_name("norms.asc")
EPSILON = "1e-5f"  # which the kernel and the host both use, so that an edit of it reaches every build


def seconds_to_result(rounds: int, edited: bool) -> float:
    """Of `npusim run` in a fresh process. One run before those that count compiles the simulator's own parts."""
    text, times = PROGRAM.read_text(), []
    assert text.count(EPSILON) == 1
    with tempfile.TemporaryDirectory() as folder:
        source = Path(folder, PROGRAM.name)
        for _ in range(rounds + 1):
            source.write_text(text.replace(EPSILON, f"{random.uniform(1, 2)}e-5f") if edited else text)
            start = time.perf_counter()
            done = subprocess.run([sys.executable, "-m", "npusim", "run", source], capture_output=True, text=True)
            times.append(time.perf_counter() - start)
            assert done.returncode == 0 and "norms: correct" in done.stdout, done.stdout + done.stderr
    return statistics.median(times[1:])


def edit(rounds: int) -> None:
    print(f"300 lines of C++, from an edit to the result {seconds_to_result(rounds, True):6.2f} s   under 5")


def unchanged(rounds: int) -> None:
    print(f"300 lines of C++, unchanged                  {seconds_to_result(rounds, False):6.2f} s   under 2")


def main() -> None:
    rows = {row.__name__: row for row in (edit, unchanged)}
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("rows", nargs="*", help=f"of {', '.join(rows)}; all by default")
    parser.add_argument("--rounds", type=int, default=5, help="the median counts")
    options = parser.parse_args()
    if unknown := set(options.rows) - rows.keys():
        parser.error(f"there is no row {min(unknown)}")
    for name in options.rows or rows:
        rows[name](options.rounds)


if __name__ == "__main__":
    main()
