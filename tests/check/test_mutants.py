"""A sample of benchmarks/mutate.py, and the suggested fixes put to the test."""

import re
import runpy
from pathlib import Path

import pytest
from mutation import mutants
from mutation.subjects import SUBJECTS
from mutation.trials import Trial

import npusim

EXAMPLES = Path(__file__).parents[2] / "examples"
FLAG = re.compile(r" *asc\.(?:set|wait)_flag\((asc\.HardEvent\.\w+), .*\n")


@pytest.mark.parametrize(("subject", "stride"), [("causal attention", 3), ("softmax", 1), ("transpose", 1)])
def test_every_missing_order_that_can_spoil_a_result_is_reported(subject, stride):
    trial = Trial(SUBJECTS[subject])
    verdicts = [(mutant, trial.judge(mutant)) for mutant in list(mutants.removals(trial.stream))[::stride]]
    assert sum(verdict.wrong for _, verdict in verdicts) >= 4
    assert [mutant.place for mutant, verdict in verdicts if verdict.wrong and not verdict.reported] == []


def test_an_offset_that_is_one_element_out_is_reported_on_the_chip():
    trial = Trial(SUBJECTS["add"])
    shifted = [m for m in mutants.shifts(trial.stream) if m.kind == "offset" and "element" in m.change]
    assert len(shifted) > 10
    assert all(trial.judge(mutant).reported for mutant in shifted)


def errors_of(source, path):
    path.write_text(source)
    with npusim.Device(keep_going=True) as device:
        runpy.run_path(str(path), run_name="__main__")
    return [error for run in device.runs for error in run.errors]


@pytest.mark.parametrize("example", ["01_add", "02_tails", "03_masks", "05_softmax"])
def test_the_suggested_fix_mends_a_missing_flag(example, tmp_path):
    source = (EXAMPLES / f"{example}.py").read_text().replace("import asc\n", "from npusim import asc\n")
    events = sorted(set(FLAG.findall(source)))
    assert events
    for event in events:
        broken = FLAG.sub(lambda match, event=event: "" if match[1] == event else match[0], source)
        errors = errors_of(broken, tmp_path / "broken.py")
        assert errors and {error.kind for error in errors} == {"race"}
        lines = broken.splitlines()
        fixes = {re.fullmatch(r"after line (\d+), add (.*) and (.*)", error.fix).groups() for error in errors}
        for number, *calls in sorted(fixes, key=lambda fix: -int(fix[0])):
            indent = re.match(" *", lines[int(number) - 1])[0]
            lines[int(number) : int(number)] = [indent + call for call in calls]
        assert errors_of("\n".join(lines), tmp_path / "mended.py") == []
