"""Looks for Python that pyasc refuses or mistranslates with no finding from npusim. Exits with 1 if it finds some.

python benchmarks/fuzz.py [--first 0] [--count 200] [--python .venv-pyasc/bin/python] [--keep FOLDER]
"""

import argparse
import sys
import tempfile
from collections import Counter
from pathlib import Path

from differential.comparing import compare
from differential.programs import HEAD, program

BATCH = 200  # kernels in one compile


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--first", type=int, default=0, help="the seed of the first kernel")
    parser.add_argument("--count", type=int, default=BATCH, help="of kernels")
    parser.add_argument("--python", default=".venv-pyasc/bin/python", help="one that has pyasc")
    parser.add_argument("--keep", type=Path, help="a folder for the Python and the C++ of each kernel")
    options = parser.parse_args()
    seeds, tally, misses = range(options.first, options.first + options.count), Counter[str](), 0
    with tempfile.TemporaryDirectory() as scratch:
        (folder := options.keep or Path(scratch)).mkdir(parents=True, exist_ok=True)
        for start in range(0, len(seeds), BATCH):
            programs = {f"k{seed}": program(seed) for seed in seeds[start : start + BATCH]}
            report = compare(programs, options.python, folder)
            for name in sorted(report.misses, key=lambda name: len(programs[name])):
                print(programs[name].removeprefix(HEAD), report.misses[name], "\n", sep="", flush=True)
            tally, misses = tally + report.tally, misses + len(report.misses)
    print(*(f"{count:6,} {outcome}" for outcome, count in tally.most_common()), sep="\n")
    return int(bool(misses))


if __name__ == "__main__":
    sys.exit(main())
