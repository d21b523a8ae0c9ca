"""Plant faults in our kernels one at a time, and count those that the sanitizer reports. See docs/findings.md.

python benchmarks/mutate.py [--survivors]
"""

import argparse
from collections import Counter
from concurrent.futures import ProcessPoolExecutor

from mutation.subjects import SUBJECTS
from mutation.trials import Trial, Verdict

COLUMNS = {
    "Wrong, reported": Verdict(True, True),
    "Wrong, not reported": Verdict(False, True),
    "Right, reported": Verdict(True, False),
    "Right, not reported": Verdict(False, False),
}


def judge_all(name: str) -> list[tuple[str, str, Verdict]]:
    trial = Trial(SUBJECTS[name])
    return [(each.kind, f"{name}: {each.change} at {each.place}", trial.judge(each)) for each in trial.mutants()]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--survivors", action="store_true", help="list each mutant that is wrong and not reported")
    listing = parser.parse_args().survivors
    with ProcessPoolExecutor() as pool:
        results = [result for results in pool.map(judge_all, SUBJECTS) for result in results]
    counts = Counter((kind, verdict) for kind, _, verdict in results)
    print(f"| Mutation | {' | '.join(COLUMNS)} |\n|{' --- |' * (len(COLUMNS) + 1)}")
    for kind in dict.fromkeys(kind for kind, _, _ in results):
        print(f"| {kind} | {' | '.join(str(counts[kind, verdict]) for verdict in COLUMNS.values())} |")
    for kind, what, verdict in results if listing else ():
        if verdict == (False, True):
            print(f"{kind}: {what}")


if __name__ == "__main__":
    main()
