"""Add a `predicted_us` column to a table of published timings, by simulating each row.

python benchmarks/predict.py TABLE.csv OUT.csv

The cell stays empty where we have no such chip or kernel. No measured column is read. docs/timing.md has the method.
"""

import argparse
import csv
import sys
from collections.abc import Iterator
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import calibration
from calibration.estimates import microseconds
from calibration.rows import Row

from npusim import InputError, KernelError
from npusim.files import check_outputs, replacing

COLUMN = "predicted_us"


def predict(row: Row) -> tuple[float | None, str]:
    """The time, and what the reader should know about it."""
    try:
        time = microseconds(calibration.estimate(row), row["metric"], row["timer"])
    except (InputError, KernelError, ValueError, TypeError, ArithmeticError, LookupError) as error:
        return None, f"left empty: {str(error).splitlines()[0].split(': choose one of')[0]}"
    return time, f"simulated without {'; '.join(row.unread)!r}" if row.unread else ""


def read_table(path: Path) -> tuple[list[str], list[dict[str, str]]]:
    with path.open(newline="", encoding="utf-8-sig") as file:
        reader = csv.DictReader(file)
        rows, columns = list(reader), list(reader.fieldnames or ())
    if "chip" not in columns or not {"op", "q_heads", "program"} & set(columns):
        raise InputError(f"{path} needs a column chip, and one of op, q_heads and program")
    if long := [number for number, row in enumerate(rows, 2) if None in row]:
        raise InputError(f"{path}:{long[0]} has more cells than there are columns")
    return columns, rows


def predictions(path: Path, rows: list[dict[str, str]], jobs: int | None = None) -> Iterator[float | None]:
    with ProcessPoolExecutor(jobs) as pool:
        for number, (time, remark) in enumerate(pool.map(predict, map(Row, rows)), 2):
            if remark:
                print(f"{path.name}:{number}: {remark}", file=sys.stderr)
            yield time


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("table", type=Path)
    parser.add_argument("out", type=Path)
    parser.add_argument("--jobs", type=int, help="processes; one for each CPU by default")
    options = parser.parse_args()
    try:
        check_outputs([options.out], [options.table])
        columns, rows = read_table(options.table)
        times = list(predictions(options.table, rows, options.jobs))
        with replacing(options.out) as scratch, scratch.open("w", newline="", encoding="utf-8") as file:
            writer = csv.DictWriter(file, list(dict.fromkeys([*columns, COLUMN])))
            writer.writeheader()
            writer.writerows(row | {COLUMN: time and round(time, 3)} for row, time in zip(rows, times, strict=True))
    except (InputError, OSError, ValueError, csv.Error) as error:
        parser.exit(2, f"{parser.prog}: {error}\n")
    print(f"{options.out}: predicted {len(times) - times.count(None)} of {len(times)} rows")


if __name__ == "__main__":
    main()
