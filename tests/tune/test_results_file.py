"""A results file answers the job that wrote it, and no other."""

import functools
import json
import shutil
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
from command_line import in_process_of_its_own

from npusim import InputError
from npusim.tune import read_results, sweep

SAMPLE = Path(__file__).parents[1] / "samples" / "0.1.0" / "journal.jsonl"
pytestmark = pytest.mark.usefixtures("empty_folder")


class Slotted:
    __slots__ = ("value",)

    def __init__(self, value):
        self.value = value

    def run(self, n):
        return 1.0, 1.0


def holding(data, n):
    return 1.0, 1.0


def in_a_keyword(value):
    return lambda n, *, value=value: (1.0, 1.0)


def in_a_class(value):
    class Config:
        size = value

    return lambda n: holding(Config, n)


JOBS = {
    "object": lambda value: functools.partial(holding, SimpleNamespace(inner=[{"size": value}])),
    "array": lambda value: functools.partial(holding, np.insert(np.zeros(5000), 2500, value)),
    "set": lambda value: functools.partial(holding, {"a", value}),
    "method": lambda value: Slotted(value).run,
    "keyword": in_a_keyword,
    "class": in_a_class,
}


def swept_with_results(function, space=None):
    return sweep(function, space or {"n": [1, 2]}, jobs=0, results="r.jsonl")


@pytest.mark.parametrize("job", JOBS.values(), ids=JOBS)
def test_the_same_job_resumes_and_another_is_refused(job):
    assert swept_with_results(job(1)) and swept_with_results(job(1))
    assert len(read_results("r.jsonl")) == 2
    with pytest.raises(InputError, match="other data"):
        swept_with_results(job(2))


def test_parameters_that_print_alike_are_told_apart():
    def all_zero(x):
        return x, np.zeros(5001)

    zeros, nearly = (np.insert(np.zeros(5000), 2500, value) for value in (0, 1))
    assert swept_with_results(all_zero, {"x": [zeros]})
    assert [trial.status for trial in swept_with_results(all_zero, {"x": [zeros, nearly]}).trials] == ["ok", "wrong"]


def test_trials_run_again_when_a_file_that_they_read_changes():
    def from_a_file(n):
        return np.load("x.npy"), np.ones(8)

    np.save("x.npy", np.ones(8))
    assert swept_with_results(from_a_file) and swept_with_results(from_a_file)
    assert len(read_results("r.jsonl")) == 2
    np.save("x.npy", np.zeros(8))
    assert not swept_with_results(from_a_file)


def test_another_process_resumes_a_job():
    for _ in range(2):
        target = f"{Path(__file__).with_name('scaling.py')}:run"
        in_process_of_its_own("sweep", target, "-p", "n=8,9", "-j", "0", "--results", "r.jsonl")
    assert len(read_results("r.jsonl")) == 2


def test_a_file_of_schema_1_opens_whole_and_is_kept_but_not_trusted():
    old = read_results(SAMPLE)
    assert [trial.status for trial in old] == ["ok", "ok", "ok", "wrong", "ok"]
    assert (old[1].params, old[1].peak_bytes) == ({"tile": 64, "fault": "tail"}, {"UB": 256})
    shutil.copy(SAMPLE, "r.jsonl")
    assert swept_with_results(JOBS["set"](1)) and swept_with_results(JOBS["set"](1))
    assert Path("r.jsonl").read_bytes().startswith(SAMPLE.read_bytes())
    assert len(read_results("r.jsonl")) == len(old) + 2


def test_a_file_of_another_release_is_continued():
    swept_with_results(JOBS["set"](1))
    heading, *trials = Path("r.jsonl").read_text().splitlines()
    earlier = json.loads(heading) | {"npusim_job": "as 0.2.0 digested it"}
    del earlier["release"]
    Path("r.jsonl").write_text("\n".join([json.dumps(earlier), *trials]))
    swept_with_results(JOBS["set"](1))
    assert len(read_results("r.jsonl")) == 2 * len(trials)


@pytest.mark.parametrize("damage", [{"time_us": "1"}, {"peak_bytes": None}, {"inputs": 3}, {"status": "k"}])
def test_a_damaged_trial_runs_again(damage):
    swept_with_results(JOBS["set"](1))
    *kept, last = Path("r.jsonl").read_text().splitlines()
    (entry := json.loads(last))["trial"].update(damage)
    Path("r.jsonl").write_text("\n".join([*kept, json.dumps(entry)]))
    assert [trial.params for trial in read_results("r.jsonl")] == [{"n": 1}]
    swept_with_results(JOBS["set"](1))
    assert [trial.params for trial in read_results("r.jsonl")] == [{"n": 1}, {"n": 2}]


@pytest.mark.parametrize("text", ["notes\n", '{"schema": 3, "npusim_job": ""}\n'])
def test_an_unknown_file_is_left_alone(text):
    Path("r.jsonl").write_text(text)
    with pytest.raises(InputError, match="name another results file"):
        swept_with_results(JOBS["set"](1))
    assert Path("r.jsonl").read_text() == text
