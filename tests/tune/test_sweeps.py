import runpy
import shlex
from pathlib import Path

import pytest
from command_line import in_process_of_its_own, run_npusim

from npusim.tune import sweep, swept

FILE = Path(__file__).with_name("scaling.py")
run = runpy.run_path(str(FILE))["run"]


def swept_with(fault):
    return sweep(run, {"n": range(1, 20000), "buffers": [2], "fault": [fault]}, tiles=[200], cores=3, jobs=0)


def test_a_sound_kernel_passes():
    result = swept_with("")
    assert result.passed and len(result.trials) > 100 and all(trial.compared for trial in result.trials)


def test_a_planted_tail_fault_is_found_and_shrunk():
    [failure] = swept_with("tail").failures
    assert (failure.status, failure.params["n"]) == ("wrong", 65)


def test_a_planted_ring_fault_is_found_shrunk_and_repeated():
    """Three cores with two buffers of 200 each hold 1,200 elements."""
    result = swept_with("ring")
    [failure] = result.failures
    assert (failure.kind, failure.params["n"]) == ("local-overrun", 1201)
    assert "local-overrun" in in_process_of_its_own(*shlex.split(result.command(failure.params))[1:], status=1)


@swept({"n": range(1, 300)}, tiles=[200], cores=3)
def test_the_pytest_form(n):
    return run(n)


def test_the_pytest_form_fails_with_the_smallest_shape():
    with pytest.raises(AssertionError, match="the smallest is n=65"):
        swept({"n": range(1, 300)})(lambda n: run(n, fault="tail"))()


def test_attention(capsys):
    flags = "--batch 1 --heads 1 --head-dim 16 --causal -p seq=1..18 -p kv_seq=17,65 -j 0"
    assert "passed" in run_npusim(capsys, f"sweep attention {flags}")
